//! Over-relaxed draws: each lands on the far side of its conditional distribution's centre, and leaves that
//! distribution as it is. A parameter that the path holds back then travels up to twice as far in a sweep.
//!
//! `relaxation` runs from 0, an independent draw, to under 1, a mirror image.

use rand::RngExt;
use rand_distr::Gamma;

use crate::mcmc::{Random, normal};

/// Below this shape, the cube root of a gamma variable is too far from normal.
const LEAST_SHAPE: f64 = 5.0;

/// The weight of fresh normal noise, beside `−relaxation` on the last distance from the centre.
pub(super) fn noise_share(relaxation: f64) -> f64 {
    (1.0 - relaxation * relaxation).sqrt()
}

/// The draw after `last` from a gamma distribution. Its cube root is nearly normal, so that is over-relaxed, and a
/// Metropolis-Hastings test makes up for the difference.
pub(super) fn gamma(shape: f64, rate: f64, last: f64, relaxation: f64, random: &mut Random) -> f64 {
    if relaxation == 0.0 || shape < LEAST_SHAPE {
        return random.sample(Gamma::new(shape, 1.0).expect("the priors keep the shape positive")) / rate;
    }
    let variance = 1.0 / (9.0 * shape);
    let centre = 1.0 - variance;
    let root = (last * rate / shape).cbrt();
    let proposal = centre - relaxation * (root - centre) + noise_share(relaxation) * variance.sqrt() * normal(random);
    // The log density of the root, less that of the normal distribution.
    let excess =
        |root: f64| (3.0 * shape - 1.0) * root.ln() - shape * root.powi(3) + 0.5 * (root - centre).powi(2) / variance;
    let is_accepted = proposal > 0.0 && random.random::<f64>().ln() < excess(proposal) - excess(root);
    if is_accepted { proposal.powi(3) * shape / rate } else { last }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;
    use crate::mcmc::mean;

    #[test]
    fn relaxed_draws_keep_the_moments_of_a_gamma_distribution_and_alternate() {
        let random = &mut Random::seed_from_u64(1);
        for shape in [LEAST_SHAPE, 40.0, 1500.0] {
            let mut last = shape / 2.0;
            let mut standardised = || {
                last = gamma(shape, 2.0, last, 0.8, random);
                (2.0 * last - shape) / shape.sqrt()
            };
            let draws: Vec<f64> = (0..200_000).map(|_| standardised()).collect();
            let moment = |power| mean(&draws.iter().map(|draw| draw.powi(power)).collect::<Vec<_>>());
            assert!(moment(1).abs() < 0.01 && (moment(2) - 1.0).abs() < 0.03, "shape {shape}");
            assert!((moment(3) - 2.0 / shape.sqrt()).abs() < 0.06, "shape {shape}: {}", moment(3));
            assert!(mean(&draws.windows(2).map(|pair| pair[0] * pair[1]).collect::<Vec<_>>()) < -0.6, "shape {shape}");
        }
    }
}
