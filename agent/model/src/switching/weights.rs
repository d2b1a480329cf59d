//! Learns from a path how each transition's centre and odds follow the signals: a ridge regression for the centre, and
//! a step of Newton's method on a ridge logistic regression for the odds.

use std::array::from_fn;
use std::hint::black_box;

use multiversion::multiversion;
use nalgebra::{SMatrix, SVector};
use plimsoll_core::model::{CENTRE_SCALE, LOG_ODDS_BOUND, ODDS_SCALE, PerPair, Response, SIGNALS, STATES, Span};

use super::lanes::{Lanes, WIDTH, positions};
use super::point::{ODDS, Point, Prior};
use super::record::Record;
use super::signals;
use super::sweep::Sweep;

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
    /// The regressors of a centre: 1, the last sample, the level less that, and the other signals in `y`. Last comes the
    /// change that they are to explain.
    regressors: Vec<Lanes>,
    /// The signals again, with the transitions in lanes as a [`Sweep`] has them.
    columns: Vec<[Lanes; SIGNALS]>,
    /// The prior precision of each unknown of the odds.
    odds_precisions: [f64; UNKNOWNS],
}

impl Design {
    pub(super) fn new(record: &Record, span: Span) -> Self {
        let signals = Record::arrange(&signals::of(&record.all, &span));
        let mut rows: Vec<Lanes> = signals.into_iter().map(|signals| lanes(1.0, signals)).collect();
        let count = rows.len() as f32;
        let sums = rows.iter().fold(Lanes::ZERO, |sum, &row| sum + row);
        let means: [f32; SIGNALS] = from_fn(|at| sums.0[at + 1] / count);
        rows.iter_mut().for_each(|row| *row = *row - lanes(0.0, means));
        let variances = rows.iter().fold(Lanes::ZERO, |sum, &row| sum + row * row) / count;
        let precision = |at: usize| {
            let deviation = f64::from(variances.0[at + 1]).sqrt();
            let typical = if at < SIGNALS - SIZES { deviation + LEAST_DEVIATION / f64::from(span.unit) } else { 1.0 };
            (typical / ODDS_DEVIATION).powi(2)
        };
        let odds_precisions = from_fn(|at| at.checked_sub(1).map_or(BASE_ODDS.1, precision));
        let regressors = rows.iter().zip(&record.transitions).map(|(&row, step)| {
            let mut row = row * span.unit;
            row.0[..=RESTATED].copy_from_slice(&[1.0, step.last, step.level - step.last]);
            row.0[UNKNOWNS] = step.y - step.last;
            row
        });
        let column = |rows: &[Lanes; WIDTH]| from_fn(|signal| Lanes(from_fn(|lane| rows[lane].0[signal + 1])));
        let columns = rows.as_chunks().0.iter().map(column).collect();
        Self { span, means, regressors: regressors.collect(), columns, rows, odds_precisions }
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
    products: [Lanes; UNKNOWNS],
    targets: Lanes,
}

impl Equations {
    /// The posterior mean, under independent normal priors with these means and precisions.
    fn solve(&self, prior: impl Fn(usize) -> (f64, f64)) -> Option<SVector<f64, UNKNOWNS>> {
        // Sums in single precision are a little off, which must not make the matrix indefinite.
        let entry = |row: usize, column: usize| match f64::from(self.products[row].0[column]) {
            sum if row == column => sum * (1.0 + 1e-4) + prior(row).1,
            sum => sum,
        };
        let targets = SVector::from_fn(|at, _| f64::from(self.targets.0[at]) + prior(at).0 * prior(at).1);
        Some(SMatrix::<f64, UNKNOWNS, UNKNOWNS>::from_fn(entry).cholesky()?.solve(&targets))
    }
}

/// One observation of a regression: its place among the rows, its weight, and its target times that weight.
#[derive(Clone, Copy)]
struct Term {
    at: usize,
    weight: f32,
    weighted_target: f32,
}

/// The terms that are added at once, so that each sum is stored less often.
const BATCH: usize = 8;

/// Adds `terms`, whose `rows` are counted from `origin`. `black_box` does what it does in a [`Sweep`].
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
fn equate(rows: &[Lanes], origin: &Lanes, terms: &[Term], equations: &mut Equations) {
    for batch in terms.chunks(BATCH) {
        let mut values = [Lanes::ZERO; BATCH];
        let mut weighted = [Lanes::ZERO; BATCH];
        for ((value, weighted), term) in values.iter_mut().zip(&mut weighted).zip(batch) {
            *value = rows[term.at] - *origin;
            *weighted = *value * term.weight;
            *black_box(&mut equations.targets) += *value * term.weighted_target;
        }
        let weighted = *black_box(&weighted);
        let values = black_box(&values);
        for (unknown, product) in equations.products.iter_mut().enumerate() {
            let mut sum = *product;
            for at in 0..BATCH {
                sum += weighted[at] * values[at].0[unknown];
            }
            *product = sum;
            black_box(product);
        }
    }
}

/// The chance of the switch from `from` to `to` at each transition, whatever state the path is in.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
fn chances(sweep: &Sweep, point: &Point, from: usize, to: usize, chances: &mut [Lanes]) {
    let third = STATES - from - to;
    let odds = point.pairs[from][to].odds as f32;
    let third_odds = if third < point.states { point.pairs[from][third].odds as f32 } else { 0.0 };
    for (row, chance) in chances.iter_mut().enumerate() {
        let odds = sweep.factors(row, from, to) * odds;
        *black_box(chance) = odds / (odds + sweep.factors(row, from, third) * third_odds + 1.0);
    }
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
fn shift(weights: &Lanes, design: &Design, from: usize, to: usize, sweep: &mut Sweep) {
    for (row, signals) in design.columns.iter().enumerate() {
        sweep.set_shift(row, from, to, weigh(signals, weights) * design.span.unit);
    }
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
fn lean(weights: &Lanes, design: &Design, from: usize, to: usize, sweep: &mut Sweep) {
    for (row, signals) in design.columns.iter().enumerate() {
        sweep.set_leaning(row, from, to, weigh(signals, weights).exp(LOG_ODDS_BOUND));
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
        point.pairs().for_each(|(from, to)| shift(&self.centres[from][to], design, from, to, sweep));
        for (from, to) in point.pairs().filter(|(from, to)| from != to) {
            lean(&self.odds[from][to], design, from, to, sweep);
        }
    }

    /// Those of the `last` fit on the odds, which also sets `point`'s base odds. One regression finds those on the centres.
    pub(super) fn resume(last: &Response, design: &Design, point: &mut Point) -> Self {
        let mut weights = Self::default();
        for (from, to) in point.pairs().filter(|(from, to)| from != to) {
            let reaction = &last.reactions[from][to];
            let odds = lanes(0.0, reaction.odds.map(|weight| f32::from(weight) / ODDS_SCALE));
            let log_odds = f64::from(reaction.log_odds) + (odds * lanes(0.0, design.means)).sum();
            weights.odds[from][to] = odds;
            point.pairs[from][to].odds = log_odds.exp().clamp(*ODDS.start(), *ODDS.end());
        }
        weights
    }

    /// Improves the weights, and `point`'s base odds, for the path that `sweep` last drew. `sweep` follows the weights as
    /// they are.
    pub(super) fn update(&mut self, design: &Design, point: &mut Point, sweep: &Sweep) {
        let path = sweep.path();
        for from in 0..point.states {
            let departures = positions(path.iter().map(|states| usize::from(states[0]) == from));
            let arrives = |to: usize| departures.iter().map(|&at| usize::from(path[at][1]) == to).collect::<Vec<_>>();
            // Each switch's step starts from the odds as they were.
            let before = *point;
            for to in 0..point.states {
                let arrivals = arrives(to);
                let made = positions(arrivals.iter().copied()).into_iter().map(|at| departures[at]);
                self.update_centre(design, (from, to), made, &before, sweep);
                if to != from {
                    let equations = odds_equations(design, (from, to), &departures, &arrivals, &before, sweep);
                    self.step_odds(design, (from, to), &equations, &mut point.pairs[from][to].odds);
                }
            }
        }
    }

    /// Regresses the transitions of one kind, which were `made` at these places.
    fn update_centre(
        &mut self,
        design: &Design,
        (from, to): (usize, usize),
        made: impl Iterator<Item = usize>,
        point: &Point,
        sweep: &Sweep,
    ) {
        let precision = point.pairs[from][to].scale.powi(-2) as f32;
        let term = |at: usize| {
            let weight = sweep.weight(at) * precision;
            Term { at, weight, weighted_target: weight * design.regressors[at].0[UNKNOWNS] }
        };
        let mut origin = Lanes::ZERO;
        origin.0[1] = point.centres[to] as f32;
        let mut equations = Equations::default();
        equate(&design.regressors, &origin, &made.map(term).collect::<Vec<_>>(), &mut equations);
        let Prior { means, deviations, .. } = point.prior(from, to);
        let prior = |at: usize| match at {
            ..=RESTATED => (means[at], deviations[at].powi(-2)),
            _ if at < UNKNOWNS - SIZES => (0.0, CENTRE_DEVIATIONS.0.powi(-2)),
            _ => (0.0, CENTRE_DEVIATIONS.1.powi(-2)),
        };
        if let Some(solution) = equations.solve(prior) {
            (RESTATED + 1..UNKNOWNS).for_each(|at| self.centres[from][to].0[at] = solution[at] as f32);
        }
    }

    /// A step of Newton's method on the weights and the `base` odds of one kind of switch.
    fn step_odds(&mut self, design: &Design, (from, to): (usize, usize), equations: &Equations, base: &mut f64) {
        let weights = &mut self.odds[from][to];
        let now = |at: usize| if at == 0 { base.ln() - BASE_ODDS.0 } else { weights.0[at].into() };
        let Some(step) = equations.solve(|at| (-now(at), design.odds_precisions[at])) else { return };
        // Far from the optimum a full step overshoots, so none is longer than two prior deviations.
        let length = step.iter().zip(design.odds_precisions).map(|(step, precision)| step * step * precision);
        let share = STEP_SHARE / (0.5 * length.sum::<f64>().sqrt()).max(0.5 * step[0].abs()).max(1.0);
        *base *= (share * step[0]).exp();
        (1..UNKNOWNS).for_each(|at| weights.0[at] += (share * step[at]) as f32);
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

/// A transition whose outcome is this near its chance says next to nothing about the odds.
const LEAST_SURPRISE: f32 = 1e-4;

/// The equations for one kind of switch, from the `departures` out of its state and whether each `arrives` by it.
fn odds_equations(
    design: &Design,
    (from, to): (usize, usize),
    departures: &[usize],
    arrives: &[bool],
    point: &Point,
    sweep: &Sweep,
) -> Equations {
    let mut by_row = vec![Lanes::ZERO; design.columns.len()];
    chances(sweep, point, from, to, &mut by_row);
    let term = |(&at, &arrives): (&usize, &bool)| {
        let chance = by_row[at / WIDTH].0[at % WIDTH];
        Term { at, weight: chance * (1.0 - chance), weighted_target: f32::from(arrives) - chance }
    };
    let mut terms: Vec<Term> = departures.iter().zip(arrives).map(term).collect();
    terms.retain(|term| term.weighted_target.abs() > LEAST_SURPRISE);
    let mut equations = Equations::default();
    equate(&design.rows, &Lanes::ZERO, &terms, &mut equations);
    equations
}

fn stored(weights: Lanes, scale: f32) -> [i8; SIGNALS] {
    from_fn(|at| (scale * weights.0[at + 1]).round() as i8)
}
