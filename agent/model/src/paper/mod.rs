//! The model and method of Hammer, Yazidi and Begnum: two states, independent days, and Metropolis-Hastings with the
//! states summed out. The paper's flat priors become weak proper ones, since many real VMs leave a parameter
//! unobserved.

mod likelihood;

use plimsoll_core::model::{Emission, Noise, Parameters, Rhythm, STATES};
use plimsoll_core::units::Cores;

use self::likelihood::Days;
use crate::History;
use crate::fitting::Posterior;
use crate::history::Transition;
use crate::mcmc::metropolis::{self, Target};
use crate::mcmc::{Random, mean, normal_prior};

/// Cores added before the logarithm.
pub(crate) const OFFSET: f32 = 0.01;

/// A noise scale from its coordinate. Without the floor, a run of equal samples has an unbounded likelihood.
pub(crate) fn scale(coordinate: f64) -> f64 {
    0.01 + coordinate.exp()
}

pub(crate) fn scale_prior(coordinate: f64) -> f64 {
    normal_prior(coordinate, -1.0, 1.5)
}

pub(crate) fn location_prior(mean: f64) -> f64 {
    normal_prior(mean, -1.0, 3.0)
}

/// One state's parameters, in the paper's notation (equations 2 and 3).
#[derive(Clone, Copy, Debug)]
pub(crate) struct State {
    pub(crate) m: f32,
    pub(crate) a: f32,
    /// σ₀, while the state lasts.
    pub(crate) stay: f32,
    /// σ₁, on entering it.
    pub(crate) enter: f32,
    pub(crate) gamma: [f32; 3],
}

const PER_STATE: usize = 7;

fn states(parameters: &[f64]) -> [State; 2] {
    [0, PER_STATE].map(|first| {
        let [m, a, stay, enter, gamma @ ..] =
            std::array::from_fn::<_, PER_STATE, _>(|at| parameters[first + at] as f32);
        State { m, a, stay, enter, gamma }
    })
}

/// The paper's model as a member of core's family.
pub(crate) fn parameters([idle, active]: [State; 2], cap: Cores) -> Parameters {
    let mut emissions = [[Emission::UNUSED; STATES]; STATES];
    for (to, State { m, a, stay, enter, .. }) in [idle, active].into_iter().enumerate() {
        emissions[to][to] = Emission { c: m * (1.0 - a), a, b: 0.0, s: stay };
        emissions[1 - to][to] = Emission { c: m, a: 0.0, b: 0.0, s: enter };
    }
    let rhythm = Rhythm::Quadratic([idle.gamma, active.gamma]);
    Parameters {
        states: 2,
        offset: OFFSET,
        cap,
        level_rate: 0.0,
        noise: Noise::Normal,
        adaptive: false,
        emissions,
        rhythm,
    }
}

/// For each state the coordinates are `m`, `atanh a`, the two scales' and the three γ.
impl Target for Days {
    fn log_density(&self, point: &[f64]) -> f64 {
        let prior = |state: &[f64]| {
            let gamma =
                normal_prior(state[4], 2.0, 5.0) + normal_prior(state[5], 0.0, 5.0) + normal_prior(state[6], 0.0, 5.0);
            location_prior(state[0])
                + normal_prior(state[1], 0.5, 1.0)
                + scale_prior(state[2])
                + scale_prior(state[3])
                + gamma
        };
        self.log_likelihood(&states(&self.parameters(point))) + point.chunks(PER_STATE).map(prior).sum::<f64>()
    }

    fn relabel(&self, point: &mut [f64]) {
        if point[0] > point[PER_STATE] {
            point.rotate_left(PER_STATE);
        }
    }

    #[rustfmt::skip]
    fn names(&self) -> &[&str] {
        &[
            "m(0)", "a(0)", "sigma0(0)", "sigma1(0)", "gamma00", "gamma01", "gamma02",
            "m(1)", "a(1)", "sigma0(1)", "sigma1(1)", "gamma10", "gamma11", "gamma12",
        ]
    }

    fn parameters(&self, point: &[f64]) -> Vec<f64> {
        point.chunks(PER_STATE).flat_map(|s| [s[0], s[1].tanh(), scale(s[2]), scale(s[3]), s[4], s[5], s[6]]).collect()
    }
}

/// The start that calls every sample above `split` active.
fn start(transitions: &[Transition], split: f32) -> Vec<f64> {
    let state = |active: bool| {
        let inside = |y: f32| (y > split) == active;
        let values: Vec<f64> = transitions.iter().map(|step| step.y).filter(|&y| inside(y)).map(f64::from).collect();
        let m = if values.is_empty() { f64::from(split) } else { mean(&values) };
        let spread = values.iter().map(|y| (y - m).powi(2)).sum::<f64>() / (values.len() as f64 + 1.0);
        let scale = 0.5 * (spread + 1e-4).ln();
        let exits = transitions.iter().filter(|step| inside(step.last) && !inside(step.y)).count() as f64;
        [m, 0.5, scale, scale.max(-2.0), ((values.len() as f64 + 1.0 - exits).max(1.0) / (exits + 1.0)).ln(), 0.0, 0.0]
    };
    [state(false), state(true)].concat()
}

pub(crate) fn fit(history: &History, random: &mut Random) -> Posterior {
    let transitions = history.transitions(OFFSET, 0.0);
    let mut sorted: Vec<f32> = transitions.iter().map(|step| step.y).collect();
    sorted.sort_unstable_by(f32::total_cmp);
    let quantile = |share: f32| sorted[(share * (sorted.len() - 1) as f32) as usize];
    let middle = 0.5 * (quantile(0.01) + quantile(0.995));
    let starts = [quantile(0.3), quantile(0.7), quantile(0.93), middle].map(|split| start(&transitions, split));
    let sampled = metropolis::sample(&Days::new(&transitions), starts.into(), random);
    let mut states = states(&sampled.means);
    states.sort_by(|a, b| a.m.total_cmp(&b.m));
    Posterior {
        parameters: parameters(states, history.cap()),
        response: None,
        draws: sampled.draws,
        convergence: sampled.convergence,
    }
}
