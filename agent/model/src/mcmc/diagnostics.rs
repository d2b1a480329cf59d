//! Split R-hat and effective sample size, as in Gelman et al., Bayesian Data Analysis, 3rd edition, section 11.4.

use serde::{Deserialize, Serialize};

use super::{Draws, mean};

/// How well a VM's chains agree, for its worst parameter.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Convergence {
    /// The largest split R-hat.
    pub r_hat: f32,
    /// The least effective sample size.
    pub effective_size: f32,
    /// Whether the starts ended in different modes. The chains then all sample the most probable one.
    pub starts_disagree: bool,
}

impl Convergence {
    pub(crate) fn of(draws: &Draws, starts_disagree: bool) -> Self {
        let each = draws.parameters().map(|(_, chains)| diagnose(chains));
        let (r_hat, size) = each.fold((1.0_f64, f64::MAX), |worst, one| (worst.0.max(one.0), worst.1.min(one.1)));
        Self { r_hat: r_hat as f32, effective_size: size as f32, starts_disagree }
    }

    /// Whether R-hat is under 1.05 and the effective sample size at least 100.
    pub fn is_reached(self) -> bool {
        self.r_hat < 1.05 && self.effective_size >= 100.0
    }
}

/// Stands for an infinite R-hat, which JSON cannot hold.
const STUCK: f64 = 99.0;

/// Split R-hat and effective sample size of one parameter.
pub(super) fn diagnose(chains: &[Vec<f64>]) -> (f64, f64) {
    let length = chains[0].len() / 2;
    let halves: Vec<&[f64]> = chains.iter().flat_map(|chain| chain.chunks_exact(length).take(2)).collect();
    let means: Vec<f64> = halves.iter().map(|half| mean(half)).collect();
    let centre = |(half, mean): (&&[f64], &f64)| half.iter().map(|x| x - mean).collect();
    let centred: Vec<Vec<f64>> = halves.iter().zip(&means).map(centre).collect();
    let n = length as f64;
    let m = halves.len() as f64;
    let covariance =
        |lag: usize| centred.iter().map(|half| dot(&half[..length - lag], &half[lag..])).sum::<f64>() / (n * m);
    let grand = mean(&means);
    let variance = covariance(0);
    let within = variance * n / (n - 1.0);
    let total = variance + means.iter().map(|mean| (mean - grand).powi(2)).sum::<f64>() / (m - 1.0);
    if within.is_nan() || within <= 0.0 {
        return (STUCK, 0.0);
    }
    // Geyer's initial monotone sequence: sum pairs of autocorrelations while they are positive, never letting them
    // rise.
    let correlation = |lag: usize| 1.0 - (within - covariance(lag)) / total;
    let mut time = -1.0;
    let mut pair = f64::MAX;
    for lag in (0..length - 1).step_by(2) {
        pair = pair.min(correlation(lag) + correlation(lag + 1));
        if pair <= 0.0 {
            break;
        }
        time += 2.0 * pair;
    }
    ((total / within).sqrt().min(STUCK), n * m / time.max(1.0))
}

/// In several sums, which the CPU can add at once.
fn dot(a: &[f64], b: &[f64]) -> f64 {
    let (a_chunks, a_rest) = a.as_chunks::<8>();
    let (b_chunks, b_rest) = b.as_chunks::<8>();
    let mut sums = [0.0; 8];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        sums = std::array::from_fn(|at| sums[at] + a[at] * b[at]);
    }
    sums.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f64>()
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;
    use crate::mcmc::{Random, normal};

    fn autoregressive_chains(a: f64) -> Vec<Vec<f64>> {
        let random = &mut Random::seed_from_u64(3);
        let mut x = 0.0;
        let mut next = || {
            x = a * x + normal(random);
            x
        };
        (0..4).map(|_| (0..10_000).map(|_| next()).collect()).collect()
    }

    #[test]
    fn effective_size_matches_the_closed_form_for_ar1() {
        for a in [0.0, 0.5, 0.9] {
            let (r_hat, size) = diagnose(&autoregressive_chains(a));
            let exact = 40_000.0 * (1.0 - a) / (1.0 + a);
            assert!(r_hat < 1.01 && (size / exact - 1.0).abs() < 0.12, "a = {a}: {r_hat}, {size} against {exact}");
        }
    }

    #[test]
    fn a_chain_elsewhere_a_trend_and_a_stuck_chain_all_fail() {
        let mut apart = autoregressive_chains(0.0);
        apart[0].iter_mut().for_each(|x| *x += 2.0);
        let trend = vec![(0..100).map(f64::from).collect::<Vec<_>>(); 4];
        for chains in [apart, trend, vec![vec![1.0; 100]; 4]] {
            assert!(diagnose(&chains).0 > 1.2);
        }
    }
}
