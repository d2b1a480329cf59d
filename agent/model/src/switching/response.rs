//! Learns a response within a mode by stochastic EM, and runs the chains that sample the other parameters.

use plimsoll_core::model::{Emission, PerPair, Reaction, Response, Span};

use super::chains::{self, Sampled};
use super::point::Point;
use super::record::Record;
use super::search::Mode;
use super::signals;
use super::tables::Tables;
use super::weights::{Design, Weights};
use crate::mcmc::{Random, mean};

/// A VM whose `y` never strays further than this has no response.
const LEAST_EXTENT: f32 = 0.03;

/// Signals are weighed from this many transitions on.
const LEAST_TRANSITIONS: usize = 256;

/// The sweeps that learn weights: those that find them, and then those that are averaged.
#[derive(Clone, Copy)]
struct Effort {
    finding: usize,
    averaged: usize,
}

const AFRESH: Effort = Effort { finding: 10, averaged: 24 };
const RESUMED: Effort = Effort { finding: 4, averaged: 24 };
const ONE_STATE: Effort = Effort { finding: 4, averaged: 4 };

/// The share of the recent size of changes that is the scale of drift. Weights make the states narrower, which leaves
/// more of a restless spell to drift.
const DRIFT: f32 = 0.8;
const DRIFT_WITHOUT_WEIGHTS: f32 = 0.7;

/// Weights must raise the log likelihood by this much for each kind of transition. Those that only fit noise give less.
const LEAST_GAIN: f64 = 7.0;

/// The searches for weights after which chains that still disagree are given up on.
const ATTEMPTS: usize = 3;

/// The chains, and the response of a VM that varies. Where weights do not pay it has none, and serves only to make the
/// filter keep the samples that far forecasts read.
pub(super) fn sample(
    record: &Record,
    mode: &mut Mode,
    last: Option<&Response>,
    random: &mut Random,
) -> (Sampled, Option<Response>) {
    let varies = record.quantile(1.0) - record.quantile(0.0) > LEAST_EXTENT;
    let span = varies.then(|| signals::span(record));
    if let Some(span) = span.filter(|_| record.transitions.len() >= LEAST_TRANSITIONS) {
        let mut weighted = mode.clone();
        if let Some((sampled, response)) = with_weights(record, span, &mut weighted, last, random) {
            *mode = weighted;
            return (sampled, Some(response));
        }
    }
    let sampled = chains::sample(&mut mode.point, &mut mode.sweep, random);
    let response = span.map(|span| without_weights(&mode.point, &sampled.means, span));
    (sampled, response)
}

/// None if weights do not pay.
///
/// Chains that part have found another way to share the load among the states than the one that the weights were
/// learned for. The search then goes on from the most probable chain, and new chains start where it ends.
fn with_weights(
    record: &Record,
    span: Span,
    mode: &mut Mode,
    last: Option<&Response>,
    random: &mut Random,
) -> Option<(Sampled, Response)> {
    let design = &Design::new(record, span);
    let plain = mode.log_likelihood;
    let mut weights = Weights::default();
    let mut effort = if mode.point.states == 1 { ONE_STATE } else { AFRESH };
    if let Some(last) = last.filter(|last| last.span.period == span.period) {
        weights = Weights::resume(last, design, &mut mode.point);
        weights.apply(design, &mode.point, &mut mode.sweep);
        effort = RESUMED;
    }
    learn(record, design, mode, &mut weights, effort, random);
    if mode.log_likelihood - plain < LEAST_GAIN * mode.point.pairs().count() as f64 {
        return None;
    }
    let mut sampled = chains::sample(&mut mode.point, &mut mode.sweep, random);
    for _ in 1..ATTEMPTS {
        if !sampled.convergence.is_reached() {
            learn(record, design, mode, &mut weights, AFRESH, random);
            sampled = chains::sample(&mut mode.point, &mut mode.sweep, random);
        }
    }
    let response = for_core(&mode.point, &sampled.means, design, &weights);
    Some((sampled, response))
}

/// Takes `mode` and `weights` on together. The tables stay as they are: learned along with the weights, they go on
/// expecting a burst that has stopped.
fn learn(
    record: &Record,
    design: &Design,
    mode: &mut Mode,
    weights: &mut Weights,
    effort: Effort,
    random: &mut Random,
) {
    let Mode { point, sweep, log_likelihood, factors, .. } = mode;
    Tables::of(*factors).apply(record, point, sweep);
    let mut all_weights = Vec::new();
    let mut heights = Vec::new();
    for done in 0..effort.finding + effort.averaged {
        weights.update(design, point, sweep);
        weights.apply(design, point, sweep);
        point.update_emissions(&sweep.tallies(point), 0.0, random);
        let height = sweep.draw(point, random);
        if done >= effort.finding {
            heights.push(height);
            all_weights.push(*weights);
        }
    }
    *log_likelihood = mean(&heights);
    *weights = Weights::mean(&all_weights);
    weights.apply(design, point, sweep);
    point.update_emissions(&sweep.tallies(point), 0.0, random);
    point.anchor_odds();
}

/// Core's response, from the mean of each of the point's values.
fn for_core(point: &Point, means: &[f64], design: &Design, weights: &Weights) -> Response {
    let mut reactions = unweighted(point, means, false);
    for (from, to) in point.pairs() {
        let [(centre, mean_shift), (odds, mean_leaning)] = weights.for_core(design, from, to);
        let Reaction { emission, log_odds, .. } = reactions[from][to];
        let emission = Emission { c: emission.c - mean_shift, ..emission };
        reactions[from][to] = Reaction { emission, log_odds: log_odds - mean_leaning, centre, odds };
    }
    Response { span: design.span, drift: DRIFT, reactions }
}

fn without_weights(point: &Point, means: &[f64], span: Span) -> Response {
    Response { span, drift: DRIFT_WITHOUT_WEIGHTS, reactions: unweighted(point, means, true) }
}

/// Each transition's law where the signals are at their means. See [`Point::for_core`].
fn unweighted(point: &Point, means: &[f64], stable: bool) -> PerPair<Reaction> {
    let (emissions, base_odds) = point.for_core(means, stable);
    let mut reactions = [[Reaction::UNUSED; _]; _];
    for (from, to) in point.pairs() {
        let log_odds = if from == to { 0.0 } else { base_odds[from][to].ln() };
        reactions[from][to] = Reaction { emission: emissions[from][to], log_odds, ..Reaction::UNUSED };
    }
    reactions
}
