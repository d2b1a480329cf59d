//! The AR(1) and AR(2) baselines: one state, normal noise, and the paper's offset.

use plimsoll_core::model::{Emission, Noise, Parameters, Rhythm, STATES};

use crate::History;
use crate::fitting::Posterior;
use crate::mcmc::metropolis::{self, Target};
use crate::mcmc::{Random, normal, normal_prior};
use crate::paper::{OFFSET, location_prior, scale, scale_prior};

/// Coordinates: the mean, the noise scale, and one partial autocorrelation for each lag, which keeps it stationary.
struct Autoregression {
    /// Weighted sums of products of `(y, last, second last, 1)`.
    products: [[f64; 4]; 4],
    transitions: f64,
    order: usize,
}

impl Target for Autoregression {
    fn log_density(&self, point: &[f64]) -> f64 {
        let [mean, s, a, b] = unpack(point);
        let residual = [1.0, -a, -b, -mean * (1.0 - a - b)];
        let squares: f64 = (0..16).map(|at| residual[at / 4] * residual[at % 4] * self.products[at / 4][at % 4]).sum();
        let lags: f64 = point[2..].iter().map(|&lag| normal_prior(lag, 0.0, 1.5)).sum();
        -0.5 * squares / (s * s) - self.transitions * s.ln() + location_prior(point[0]) + scale_prior(point[1]) + lags
    }

    fn names(&self) -> &[&str] {
        &["m", "sigma", "a1", "a2"][..2 + self.order]
    }

    fn parameters(&self, point: &[f64]) -> Vec<f64> {
        unpack(point).into()
    }
}

fn unpack(point: &[f64]) -> [f64; 4] {
    let second = point.get(3).map_or(0.0, |lag| lag.tanh());
    [point[0], scale(point[1]), point[2].tanh() * (1.0 - second), second]
}

pub(crate) fn fit(history: &History, order: usize, random: &mut Random) -> Posterior {
    // A level that moves all the way in one step is the second lag.
    let transitions = history.transitions(OFFSET, 1.0);
    let mut products = [[0.0; 4]; 4];
    for step in &transitions {
        let row = [step.y, step.last, step.level, 1.0].map(f64::from);
        (0..16).for_each(|at| products[at / 4][at % 4] += row[at / 4] * row[at % 4] / f64::from(step.elapsed));
    }
    let mean = products[0][3] / products[3][3];
    let start = |_| [mean, -1.0, 0.0, 0.0].iter().take(2 + order).map(|centre| centre + normal(random)).collect();
    let starts = (0..4).map(start).collect();
    let target = Autoregression { products, transitions: transitions.len() as f64, order };
    let sampled = metropolis::sample(&target, starts, random);
    let [mean, s, a, b] = [0, 1, 2, 3].map(|at| sampled.means.get(at).map_or(0.0, |&mean| mean as f32));
    let mut emissions = [[Emission::UNUSED; STATES]; STATES];
    emissions[0][0] = Emission { c: mean * (1.0 - a - b), a, b, s };
    let parameters = Parameters {
        states: 1,
        offset: OFFSET,
        cap: history.cap(),
        level_rate: 1.0,
        noise: Noise::Normal,
        adaptive: false,
        emissions,
        rhythm: Rhythm::Constant([[0.0; STATES]; STATES]),
    };
    Posterior { parameters, response: None, draws: sampled.draws, convergence: sampled.convergence }
}
