//! Learns from a path how each transition's centre and odds follow the signals: a ridge regression for the centre, and
//! a step of Newton's method on a ridge logistic regression for the odds.

use std::array::from_fn;
use std::hint::black_box;

use multiversion::multiversion;
use nalgebra::{DMatrix, DVector};
use plimsoll_core::model::{CENTRE_SCALE, LOG_ODDS_BOUND, ODDS_SCALE, PerPair, SIGNALS, STATES, Span};

use super::lanes::{Lanes, WIDTH};
use super::point::{Point, Prior};
use super::sweep::Sweep;
use crate::history::Transition;

/// The signals that only restate the last sample and the level, on which a centre depends directly.
const RESTATED: usize = 2;

/// The signals that are logarithms of sizes, and not distances in `y`.
const SIZES: usize = 2;

/// The prior deviation of a weight on the centre, for a distance and for a size.
const CENTRE_DEVIATIONS: (f64, f64) = (0.2, 0.04);

/// The prior deviation of the logarithm of the odds, for one standard deviation of a distance or a factor of `e` in a
/// size.
const ODDS_DEVIATION: f64 = 0.5;

/// No distance is taken to vary by less than this in `y`.
const LEAST_DEVIATION: f64 = 0.005;

/// The prior mean and precision of the logarithm of the odds where the signals are at their means.
const BASE_ODDS: (f64, f64) = (-4.0, 0.15);

/// The two switches out of a state take their steps at once, so each takes only this share of it.
const STEP_SHARE: f64 = 0.8;

/// The unknowns of either regression: the three coefficients or the base odds, and then the weights.
const UNKNOWNS: usize = SIGNALS + 1;

/// The signals of each transition, less their means.
pub(super) struct Design {
    pub(super) span: Span,
    pub(super) means: [f32; SIGNALS],
    /// Lane 0 is 1, and the signals follow.
    rows: Vec<Lanes>,
    /// The same signals, with the transitions in lanes as a [`Sweep`] has them.
    columns: Vec<[Lanes; SIGNALS]>,
    /// The prior precision of each unknown of the odds.
    odds_precisions: [f64; UNKNOWNS],
}

impl Design {
    pub(super) fn new(signals: &[[f32; SIGNALS]], span: Span) -> Self {
        let mean = |of: &dyn Fn(&[f32; SIGNALS]) -> f32| signals.iter().map(of).sum::<f32>() / signals.len() as f32;
        let means: [f32; SIGNALS] = from_fn(|at| mean(&|row| row[at]));
        let precision = |at: usize| {
            let deviation = f64::from(mean(&|row| (row[at] - means[at]).powi(2))).sqrt();
            let typical = if at < SIGNALS - SIZES { deviation + LEAST_DEVIATION / f64::from(span.unit) } else { 1.0 };
            (typical / ODDS_DEVIATION).powi(2)
        };
        let odds_precisions = from_fn(|at| at.checked_sub(1).map_or(BASE_ODDS.1, precision));
        let rows: Vec<Lanes> = signals.iter().map(|row| lanes(1.0, from_fn(|at| row[at] - means[at]))).collect();
        let length = rows.len() / WIDTH;
        let column = |row: usize| from_fn(|signal| Lanes(from_fn(|lane| rows[lane * length + row].0[signal + 1])));
        Self { span, means, columns: (0..length).map(column).collect(), rows, odds_precisions }
    }
}

fn lanes(first: f32, signals: [f32; SIGNALS]) -> Lanes {
    let mut lanes = Lanes::ZERO;
    lanes.0[0] = first;
    lanes.0[1..=SIGNALS].copy_from_slice(&signals);
    lanes
}

/// The normal equations of a weighted regression.
#[derive(Clone, Copy, Default)]
struct Equations {
    products: [Lanes; WIDTH],
    targets: Lanes,
}

impl Equations {
    fn add(&mut self, row: &Lanes, weight: f32, weighted_target: f32) {
        add(self, row, weight, weighted_target);
    }

    /// The posterior mean, under independent normal priors with these means and precisions.
    fn solve(&self, prior: impl Fn(usize) -> (f64, f64)) -> Option<DVector<f64>> {
        // Sums in single precision are a little off, which must not make the matrix indefinite.
        let entry = |row: usize, column: usize| match f64::from(self.products[row].0[column]) {
            sum if row == column => sum * (1.0 + 1e-4) + prior(row).1,
            sum => sum,
        };
        let targets = DVector::from_fn(UNKNOWNS, |at, _| f64::from(self.targets.0[at]) + prior(at).0 * prior(at).1);
        Some(DMatrix::from_fn(UNKNOWNS, UNKNOWNS, entry).cholesky()?.solve(&targets))
    }
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
fn add(equations: &mut Equations, row: &Lanes, weight: f32, weighted_target: f32) {
    // Most transitions say next to nothing about a switch that was never near.
    if weight > 1e-4 {
        let weighted = *row * weight;
        for at in 0..UNKNOWNS {
            *black_box(&mut equations.products[at]) += weighted * row.0[at];
        }
    }
    equations.targets += *row * weighted_target;
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
fn apply(weights: &Weights, design: &Design, from: usize, to: usize, sweep: &mut Sweep) {
    for (row, signals) in design.columns.iter().enumerate() {
        sweep.set_shift(row, from, to, weigh(signals, &weights.centres[from][to]) * design.span.unit);
        if from != to {
            sweep.set_leaning(row, from, to, weigh(signals, &weights.odds[from][to]).exp(LOG_ODDS_BOUND));
        }
    }
}

#[inline(always)]
fn weigh(signals: &[Lanes; SIGNALS], weights: &Lanes) -> Lanes {
    let mut sum = Lanes::ZERO;
    for (&signal, &weight) in signals.iter().zip(&weights.0[1..]) {
        sum += signal * weight;
    }
    sum
}

/// Each transition's weights, laid out as a row of a [`Design`] whose lane 0 is unused.
#[derive(Clone, Copy, Default)]
pub(super) struct Weights {
    centres: PerPair<Lanes>,
    odds: PerPair<Lanes>,
}

impl Weights {
    /// Makes `sweep` follow these weights.
    pub(super) fn apply(&self, design: &Design, point: &Point, sweep: &mut Sweep) {
        point.pairs().for_each(|(from, to)| apply(self, design, from, to, sweep));
    }

    /// Regresses each kind of transition on `path`, which `sweep` last drew.
    pub(super) fn update_centres(
        &mut self,
        design: &Design,
        transitions: &[Transition],
        path: &[[u8; 2]],
        point: &Point,
        sweep: &Sweep,
    ) {
        let mut equations = PerPair::<Equations>::default();
        for (((step, row), &[from, to]), weight) in transitions.iter().zip(&design.rows).zip(path).zip(sweep.weights())
        {
            let (from, to) = (usize::from(from), usize::from(to));
            let mut row = *row * design.span.unit;
            row.0[..=RESTATED].copy_from_slice(&[1.0, step.last - point.centres[to] as f32, step.level - step.last]);
            let weight = weight / point.pairs[from][to].scale.powi(2) as f32;
            equations[from][to].add(&row, weight, weight * (step.y - step.last));
        }
        for (from, to) in point.pairs() {
            let Prior { means, deviations, .. } = point.prior(from, to);
            let prior = |at: usize| match at {
                ..=RESTATED => (means[at], deviations[at].powi(-2)),
                _ if at < UNKNOWNS - SIZES => (0.0, CENTRE_DEVIATIONS.0.powi(-2)),
                _ => (0.0, CENTRE_DEVIATIONS.1.powi(-2)),
            };
            if let Some(solution) = equations[from][to].solve(prior) {
                (RESTATED + 1..UNKNOWNS).for_each(|at| self.centres[from][to].0[at] = solution[at] as f32);
            }
        }
    }

    /// Improves the weights on the odds, and `point`'s base odds, for `path`. `sweep` follows the weights as they are.
    pub(super) fn update_odds(&mut self, design: &Design, path: &[[u8; 2]], point: &mut Point, sweep: &Sweep) {
        let mut equations = PerPair::<Equations>::default();
        for (at, (row, &[from, reached])) in design.rows.iter().zip(path).enumerate() {
            let from = usize::from(from);
            let others = || (0..point.states).filter(|&to| to != from);
            let mut odds = [0.0; STATES];
            others().for_each(|to| odds[to] = point.pairs[from][to].odds as f32 * sweep.factor(at, from, to));
            let total = 1.0 + odds.iter().sum::<f32>();
            for to in others() {
                let chance = odds[to] / total;
                equations[from][to].add(row, chance * (1.0 - chance), f32::from(to == usize::from(reached)) - chance);
            }
        }
        for (from, to) in point.pairs().filter(|(from, to)| from != to) {
            let weights = &mut self.odds[from][to];
            let base = &mut point.pairs[from][to].odds;
            let now = |at: usize| if at == 0 { base.ln() - BASE_ODDS.0 } else { weights.0[at].into() };
            let Some(step) = equations[from][to].solve(|at| (-now(at), design.odds_precisions[at])) else { continue };
            // Far from the optimum a full step overshoots, so none is longer than two prior deviations.
            let length = step.iter().zip(design.odds_precisions).map(|(step, precision)| step * step * precision);
            let share = STEP_SHARE / (0.5 * length.sum::<f64>().sqrt()).max(0.5 * step[0].abs()).max(1.0);
            *base *= (share * step[0]).exp();
            (1..UNKNOWNS).for_each(|at| weights.0[at] += (share * step[at]) as f32);
        }
    }

    /// The mean of several estimates, rounded as core stores it.
    pub(super) fn mean(estimates: &[Self]) -> Self {
        let mean = |of: &dyn Fn(&Self) -> Lanes, scale: f32| {
            let mean = estimates.iter().fold(Lanes::ZERO, |sum, estimate| sum + of(estimate)) / estimates.len() as f32;
            lanes(0.0, stored(mean, scale).map(|weight| f32::from(weight) / scale))
        };
        Self {
            centres: from_fn(|from| from_fn(|to| mean(&|estimate| estimate.centres[from][to], CENTRE_SCALE))),
            odds: from_fn(|from| from_fn(|to| mean(&|estimate| estimate.odds[from][to], ODDS_SCALE))),
        }
    }

    /// One transition's weights on the centre and on the odds as core stores them, each with its sum at the signals'
    /// means.
    pub(super) fn for_core(&self, design: &Design, from: usize, to: usize) -> [([i8; SIGNALS], f32); 2] {
        let centre = self.centres[from][to];
        let odds = self.odds[from][to];
        let means = lanes(0.0, design.means);
        [
            (stored(centre, CENTRE_SCALE), design.span.unit * (centre * means).sum() as f32),
            (stored(odds, ODDS_SCALE), (odds * means).sum() as f32),
        ]
    }
}

fn stored(weights: Lanes, scale: f32) -> [i8; SIGNALS] {
    from_fn(|at| (scale * weights.0[at + 1]).round() as i8)
}
