//! The default model. Stochastic EM from several starts chooses the number of states, the mode and the factors on the
//! odds of switching. It then learns the weights of the response, and Gibbs chains sample every other parameter within
//! that mode.

mod chains;
mod lanes;
mod odds;
mod point;
mod signals;
mod sweep;
mod tables;
mod weights;

use plimsoll_core::model::{Emission, Factors, Noise, Parameters, Reaction, Response, Rhythm};

use self::chains::Sampled;
use self::point::Point;
use self::sweep::Sweep;
use self::tables::{Cells, Tables};
use self::weights::{Design, Weights};
use crate::History;
use crate::fitting::Posterior;
use crate::history::Transition;
use crate::mcmc::{Convergence, Random, mean};

/// Cores added before the logarithm. Below about this load, changes count by their size and not by their ratio.
const OFFSET: f32 = 0.5;
const LEVEL_RATE: f32 = 0.1;

/// The fit counts no error in `y` as smaller than this, so that it spends no state on the jitter of an idle VM. The
/// filter then narrows a quiet state's scale by itself.
const RESOLUTION: f32 = 0.01;

/// The sweeps of one search, and how many of its last are averaged.
const SEARCH_SWEEPS: usize = 30;
const SETTLED_SWEEPS: usize = 10;

/// Searches with the same number of states that end this far apart in log likelihood have found different modes.
const MODE_GAP: f64 = 20.0;

/// Signals are weighed from this many transitions on, in this many sweeps. The second half of those is averaged.
const LEAST_RESPONSE_TRANSITIONS: usize = 256;
const RESPONSE_SWEEPS: usize = 24;

/// A VM whose `y` never strays further than this has one state, and no response.
const LEAST_EXTENT: f32 = 0.03;

/// A response's states are narrower than a plain model's, and leave more of a restless spell to drift, so that is
/// wider.
const DRIFT: f32 = 0.8;

/// A response must raise the log likelihood by this much for each kind of transition. Weights that only fit noise give
/// less.
const LEAST_GAIN: f64 = 7.0;

/// The searches for a response after which chains that still disagree are given up on.
const ATTEMPTS: usize = 3;

/// Where a search ended.
#[derive(Clone)]
struct Mode {
    point: Point,
    sweep: Sweep,
    factors: [Factors; 2],
    log_likelihood: f64,
}

impl Mode {
    /// The log likelihood less the Bayesian information criterion's penalty.
    fn merit(&self, transitions: usize) -> f64 {
        self.log_likelihood - 0.5 * self.point.values().count() as f64 * (transitions as f64).ln()
    }
}

/// Searches from the path that changes state at each of the `cuts` in `y`.
fn search(transitions: &[Transition], cells: &Cells, cuts: &[f32], range: f32, random: &mut Random) -> Mode {
    let state = |y: f32| cuts.iter().filter(|&&cut| y > cut).count() as u8;
    let mut path: Vec<[u8; 2]> = transitions.iter().map(|step| [state(step.last), state(step.y)]).collect();
    let mut point = Point::new(cuts.len() + 1, range.into());
    let mut sweep = Sweep::new(transitions);
    let mut tables = Tables::FLAT;
    let mut estimates = Vec::new();
    let mut heights = Vec::new();
    let mut products = tables.products(cells);
    sweep.set_path(&path);
    sweep.set_factors([&products[0], &products[1]]);
    for left in (0..SEARCH_SWEEPS).rev() {
        let tallies = sweep.tallies(&point);
        for to in 0..point.states {
            let (count, loads) =
                tallies.iter().fold((0.0, 0.0), |sum, row| (sum.0 + row[to].count, sum.1 + row[to].loads));
            point.centres[to] = if count > 0.0 { loads / count } else { point.centres[to.saturating_sub(1)] };
        }
        point.update(&sweep.tallies(&point), random);
        if point.states > 1 {
            tables.update(cells, &products, &path, &point);
            products = tables.products(cells);
            sweep.set_factors([&products[0], &products[1]]);
        }
        let height = sweep.draw(&point, random);
        path = sweep.path();
        if left < SETTLED_SWEEPS {
            heights.push(height);
            estimates.push(tables.clone());
        }
    }
    let (factors, tables) = Tables::mean(&estimates);
    products = tables.products(cells);
    sweep.set_factors([&products[0], &products[1]]);
    Mode { point, sweep, factors, log_likelihood: mean(&heights) }
}

/// Moves `mode` and `weights` on together, by stochastic EM.
fn respond(mode: &mut Mode, weights: &mut Weights, transitions: &[Transition], design: &Design, random: &mut Random) {
    let Mode { point, sweep, log_likelihood, .. } = mode;
    let mut estimates = Vec::new();
    let mut heights = Vec::new();
    for _ in 0..RESPONSE_SWEEPS {
        let path = sweep.path();
        weights.update_centres(design, transitions, &path, point, sweep);
        weights.update_odds(design, &path, point, sweep);
        weights.apply(design, point, sweep);
        point.update_emissions(&sweep.tallies(point), random);
        heights.push(sweep.draw(point, random));
        estimates.push(*weights);
    }
    *log_likelihood = mean(&heights[RESPONSE_SWEEPS / 2..]);
    *weights = Weights::mean(&estimates[RESPONSE_SWEEPS / 2..]);
    weights.apply(design, point, sweep);
    point.update_emissions(&sweep.tallies(point), random);
    point.anchor_odds();
}

/// Learns a response from the plain model's `mode`, and samples the other parameters. None if it does not pay.
///
/// Chains that part have found another way to share the load among the states than the one that the weights were
/// learned for. The search then goes on from the most probable chain, and new chains start where it ends.
fn sample_responding(
    mut mode: Mode,
    transitions: &[Transition],
    design: &Design,
    random: &mut Random,
) -> Option<(Sampled, Response)> {
    let plain = mode.log_likelihood;
    let mut weights = Weights::default();
    let mut attempts = 0;
    loop {
        respond(&mut mode, &mut weights, transitions, design, random);
        if attempts == 0 && mode.log_likelihood - plain < LEAST_GAIN * mode.point.pairs().count() as f64 {
            return None;
        }
        let sampled = chains::sample(&mut mode.point, &mut mode.sweep, random);
        attempts += 1;
        if sampled.convergence.is_reached() || attempts == ATTEMPTS {
            let response = response(&mode.point, &sampled.means, design, &weights);
            return Some((sampled, response));
        }
    }
}

/// Core's response, from the mean of each of the point's values.
fn response(point: &Point, means: &[f64], design: &Design, weights: &Weights) -> Response {
    let (emissions, base_odds) = point.for_core(means, false);
    let mut reactions = [[Reaction::UNUSED; _]; _];
    for (from, to) in point.pairs() {
        let [(centre, mean_shift), (odds, mean_leaning)] = weights.for_core(design, from, to);
        let emission = Emission { c: emissions[from][to].c - mean_shift, ..emissions[from][to] };
        let log_odds = if from == to { 0.0 } else { base_odds[from][to].ln() - mean_leaning };
        reactions[from][to] = Reaction { emission, log_odds, centre, odds };
    }
    Response { span: design.span, drift: DRIFT, reactions }
}

pub(crate) fn fit(history: &History, random: &mut Random) -> Posterior {
    let all = history.transitions(OFFSET, LEVEL_RATE);
    // The sweep takes whole rows, so up to fifteen of the oldest transitions only set the cues.
    let first = all.len() % lanes::WIDTH;
    let transitions = &all[first..];
    let mut sorted: Vec<f32> = transitions.iter().map(|step| step.y).collect();
    sorted.sort_unstable_by(f32::total_cmp);
    let quantile = |share: f32| sorted[(share * (sorted.len() - 1) as f32) as usize];
    let low = quantile(0.05);
    let range = quantile(0.995) - quantile(0.05);
    let threshold = low + 0.3 * range;
    let cells = Cells::new(&all, first, threshold);

    let starts: [&[f32]; 4] = [
        &[],
        &[threshold],
        &[low + 0.12 * range, low + 0.85 * range],
        &[quantile(0.5).min(threshold), quantile(0.8).max(threshold)],
    ];
    let varies = quantile(1.0) - quantile(0.0) > LEAST_EXTENT;
    let tried = starts.iter().take(if varies { starts.len() } else { 1 });
    let modes: Vec<Mode> = tried.map(|cuts| search(transitions, &cells, cuts, range, random)).collect();
    let best = modes
        .iter()
        .max_by(|a, b| a.merit(transitions.len()).total_cmp(&b.merit(transitions.len())))
        .expect("one start is tried");
    let elsewhere =
        |mode: &Mode| mode.point.states == best.point.states && mode.log_likelihood < best.log_likelihood - MODE_GAP;
    let starts_disagree = modes.iter().any(elsewhere);

    let responding = (varies && transitions.len() >= LEAST_RESPONSE_TRANSITIONS).then(|| {
        let span = signals::span(transitions, low, range, quantile(1.0));
        let design = Design::new(&signals::of(&all, &span)[first..], span);
        sample_responding(best.clone(), transitions, &design, random)
    });
    let (sampled, response) = match responding.flatten() {
        Some((sampled, response)) => (sampled, Some(response)),
        None => (chains::sample(&mut { best.point }, &mut best.sweep.clone(), random), None),
    };

    // With a response, these are its laws where the signals are at their means. They hold until a filter has a trail.
    let (emissions, odds) = best.point.for_core(&sampled.means, true);
    let [up, down] = best.factors;
    let parameters = Parameters {
        states: best.point.states as u8,
        offset: OFFSET,
        cap: history.cap(),
        level_rate: LEVEL_RATE,
        noise: Noise::Heavy,
        adaptive: true,
        emissions,
        rhythm: if best.point.states > 1 {
            Rhythm::Learned { odds, threshold, up, down }
        } else {
            Rhythm::Constant(odds)
        },
    };
    let convergence = Convergence { starts_disagree, ..sampled.convergence };
    Posterior { parameters, response, draws: sampled.draws, convergence }
}
