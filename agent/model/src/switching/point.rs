//! A point of the default model's posterior, its priors, and the conditional draws that move it.

use std::ops::RangeInclusive;

use nalgebra::{Matrix3, Matrix4, Vector3, Vector4};
use plimsoll_core::model::{Emission, PerPair, STATES};

use super::relax::{gamma, noise_share};
use super::{LEVEL_RATE, RESOLUTION};
use crate::mcmc::{Random, normal};

/// The prior of the base odds is worth this many switches in this many steps.
pub(super) const PRIOR_SWITCHES: f64 = 0.5;
const PRIOR_STEPS: f64 = 25.0;

/// No base odds lie outside this.
pub(super) const ODDS: RangeInclusive<f64> = 1e-9..=1e6;

/// The prior of a scale is worth this many transitions.
const PRIOR_TRANSITIONS: f64 = 2.0;

/// The sums over the transitions of one kind.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    pub(super) count: f64,
    /// The chances that there were to make such a transition.
    pub(super) exposure: f64,
    /// The weighted products of the three regressors and the change.
    pub(super) products: Matrix4<f64>,
}

/// One kind of transition. The change in `y` is regressed on 1, the last sample less the centre of the state that is
/// entered, and the level less the last sample: unlike core's `c`, `a` and `b`, these are nearly uncorrelated.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pair {
    pub(super) coefficients: [f64; 3],
    pub(super) scale: f64,
    pub(super) odds: f64,
    /// The steps in which the prior has seen its switches.
    pub(super) prior_steps: f64,
}

/// The prior of one kind of transition.
pub(super) struct Prior {
    /// Of the coefficients.
    pub(super) means: [f64; 3],
    pub(super) deviations: [f64; 3],
    scale: f64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Point {
    pub(super) states: usize,
    /// Each state's mean `y`. Fixed once the mode has been chosen.
    pub(super) centres: [f64; STATES],
    /// How far `y` ranges, which sets the prior scale of a switch.
    pub(super) range: f64,
    pub(super) pairs: PerPair<Pair>,
}

impl Point {
    pub(super) fn new(states: usize, range: f64) -> Self {
        let pair = Pair { coefficients: [0.0; 3], scale: 0.1, odds: 0.02, prior_steps: PRIOR_STEPS };
        Self { states, centres: [0.0; STATES], range, pairs: [[pair; STATES]; STATES] }
    }

    /// Every `(from, to)`.
    pub(super) fn pairs(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let states = self.states;
        (0..states * states).map(move |pair| (pair / states, pair % states))
    }

    /// A stay is close to a random walk that is drawn to the level, so that a lasting shift is followed. A switch lands
    /// near its state's centre.
    pub(super) fn prior(&self, from: usize, to: usize) -> Prior {
        if from == to {
            Prior { means: [0.0; 3], deviations: [1.0, 0.03, 0.5], scale: RESOLUTION.into() }
        } else {
            Prior { means: [0.0, -1.0, 0.0], deviations: [1.0, 0.5, 0.5], scale: 0.2 * (self.range + 0.05) }
        }
    }

    /// Centres the prior of each of the base odds on its present value. With signals, base odds are those at the
    /// signals' means, where the VM may never be, so no other value suggests itself.
    pub(super) fn anchor_odds(&mut self) {
        self.pairs.as_flattened_mut().iter_mut().for_each(|pair| pair.prior_steps = PRIOR_SWITCHES / pair.odds);
    }

    /// Draws every parameter, given the path. See [`relax`](super::relax).
    pub(super) fn update(&mut self, tallies: &PerPair<Tally>, relaxation: f64, random: &mut Random) {
        self.update_emissions(tallies, relaxation, random);
        for (from, to) in self.pairs().filter(|(from, to)| from != to) {
            let pair = &mut self.pairs[from][to];
            let tally = &tallies[from][to];
            let shape = PRIOR_SWITCHES + tally.count;
            let odds = gamma(shape, pair.prior_steps + tally.exposure, pair.odds, relaxation, random);
            pair.odds = odds.clamp(*ODDS.start(), *ODDS.end());
        }
    }

    /// Draws the coefficients and scales, given the path.
    pub(super) fn update_emissions(&mut self, tallies: &PerPair<Tally>, relaxation: f64, random: &mut Random) {
        for (from, to) in self.pairs() {
            let Prior { means, deviations, scale } = self.prior(from, to);
            let pair = &mut self.pairs[from][to];
            let tally = &tallies[from][to];
            let prior = Vector3::from(deviations.map(|deviation: f64| deviation.powi(-2)));
            let data = tally.products / pair.scale.powi(2);
            let precision = data.fixed_view::<3, 3>(0, 0) + Matrix3::from_diagonal(&prior);
            if let Some(root) = precision.cholesky() {
                let mean: Vector3<f64> =
                    root.solve(&(data.fixed_view::<3, 1>(0, 3) + prior.component_mul(&Vector3::from(means))));
                let noise =
                    root.l_dirty().tr_solve_lower_triangular_unchecked(&Vector3::from_fn(|_, _| normal(random)));
                let distance = Vector3::from(pair.coefficients) - mean;
                pair.coefficients = (mean - relaxation * distance + noise_share(relaxation) * noise).into();
            }

            let [first, second, third] = pair.coefficients;
            let residual = Vector4::new(-first, -second, -third, 1.0);
            let squares = residual.dot(&(tally.products * residual)).max(0.0)
                + tally.products[0] * f64::from(RESOLUTION).powi(2)
                + PRIOR_TRANSITIONS * scale * scale;
            let shape = 0.5 * (tally.count + PRIOR_TRANSITIONS);
            let precision = gamma(shape, 0.5 * squares, pair.scale.powi(-2), relaxation, random);
            pair.scale = precision.sqrt().recip().min(10.0);
        }
    }

    /// The parameters' names, in the order of [`Point::values`].
    pub(super) fn names(&self) -> Vec<String> {
        let of = |(from, to)| {
            let names = ["shift", "reversion", "level", "log_scale", "log_odds"].into_iter();
            names.take(4 + usize::from(from != to)).map(move |name| format!("{name}({from}>{to})"))
        };
        self.pairs().flat_map(of).collect()
    }

    pub(super) fn values(&self) -> impl Iterator<Item = f64> {
        self.pairs().flat_map(|(from, to)| {
            let Pair { coefficients: [shift, reversion, level], scale, odds, .. } = self.pairs[from][to];
            [shift, reversion, level, scale.ln(), odds.ln()].into_iter().take(4 + usize::from(from != to))
        })
    }

    /// Core's emissions and base odds, from the mean of each of [`Point::values`]. Without signals a stay must be
    /// `stable`.
    pub(super) fn for_core(&self, means: &[f64], stable: bool) -> (PerPair<Emission>, PerPair<f32>) {
        let mut emissions = [[Emission::UNUSED; STATES]; STATES];
        let mut odds = PerPair::<f32>::default();
        let mut means = means.iter().map(|&mean| mean as f32);
        let mut next = || means.next().expect("there is a mean for each name");
        for (from, to) in self.pairs() {
            let shift = next();
            let mut reversion = next();
            let mut level = next();
            let s = next().exp();
            if from != to {
                odds[from][to] = next().exp();
            } else if stable {
                // The nearest stay that core accepts as stable.
                reversion = reversion.clamp(-1.0, 0.0);
                level = level.clamp(-LEVEL_RATE, (1.0 - 0.5 * LEVEL_RATE) * (2.0 + reversion));
            }
            let c = shift - reversion * self.centres[to] as f32;
            emissions[from][to] = Emission { c, a: 1.0 + reversion - level, b: level, s };
        }
        (emissions, odds)
    }
}
