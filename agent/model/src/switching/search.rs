//! Chooses the number of states, the mode and the tables by stochastic EM: from several guesses at the path, or from the
//! path and the tables of the last fit.

use plimsoll_core::filter::Filter;
use plimsoll_core::model::{Factors, Model, Rhythm};

use super::point::Point;
use super::record::Record;
use super::sweep::Sweep;
use super::tables::Tables;
use crate::History;
use crate::mcmc::{Random, mean};

/// The cores over which a VM's load must range to be tried with a second state, and with a third. States take most of a
/// fit's time, and a quiet VM's change no host's risk.
const SECOND_STATE_CORES: f32 = 0.25;
const THIRD_STATE_CORES: f32 = 0.5;

/// After so many sweeps in all, a search is dropped if its merit is this far behind the best.
const ROUNDS: [(usize, f64); 3] = [(8, 300.0), (14, 60.0), (20, 0.0)];

/// The sweeps of a search with one state, and of one that starts from the last fit.
const SINGLE_SWEEPS: usize = 8;
const RESUMED_SWEEPS: usize = 8;

/// Searches with the same number of states that are this far apart in log likelihood have found different modes.
const MODE_GAP: f64 = 20.0;

/// A last fit suits a history whose threshold is within this share of the usual range of its own.
const THRESHOLD_SHIFT: f32 = 0.1;

/// Where a search ended.
#[derive(Clone)]
pub(super) struct Mode {
    pub(super) point: Point,
    pub(super) sweep: Sweep,
    pub(super) factors: [Factors; 2],
    pub(super) log_likelihood: f64,
    /// Whether another start with as many states was in a worse mode.
    pub(super) starts_disagree: bool,
}

/// A search under way.
struct Search {
    point: Point,
    sweep: Sweep,
    tables: Tables,
    /// The log likelihood after each sweep.
    heights: Vec<f64>,
    /// The tables after each; none with one state.
    estimates: Vec<Tables>,
}

impl Search {
    fn new(record: &Record, states: usize, path: &[[u8; 2]]) -> Self {
        let point = Point::new(states, record.range().into());
        let mut sweep = Sweep::new(&record.transitions);
        sweep.set_path(path);
        Self { point, sweep, tables: Tables::FLAT, heights: Vec::new(), estimates: Vec::new() }
    }

    /// From the path that changes state at each of the `cuts` in `y`.
    fn cut_at(record: &Record, cuts: &[f32]) -> Self {
        let state = |y: f32| cuts.iter().filter(|&&cut| y > cut).count() as u8;
        let path: Vec<_> = record.transitions.iter().map(|step| [state(step.last), state(step.y)]).collect();
        Self::new(record, cuts.len() + 1, &path)
    }

    /// Goes on until it has made so many `sweeps` in all.
    fn run(&mut self, sweeps: usize, record: &Record, random: &mut Random) {
        let Self { point, sweep, tables, heights, estimates } = self;
        tables.apply(record, point, sweep);
        while heights.len() < sweeps {
            point.centres = sweep.centres(point);
            point.update(&sweep.tallies(point), 0.0, random);
            if point.states > 1 {
                tables.update(record.cells(), sweep, point);
                tables.apply(record, point, sweep);
                estimates.push(tables.clone());
            }
            heights.push(sweep.draw(point, random));
        }
    }

    /// The mean log likelihood of its last sweeps.
    fn height(&self) -> f64 {
        mean(&self.heights[self.heights.len() - self.heights.len().div_ceil(3)..])
    }

    /// That, less the Bayesian information criterion's penalty.
    fn merit(&self, record: &Record) -> f64 {
        self.height() - 0.5 * self.point.values().count() as f64 * (record.transitions.len() as f64).ln()
    }

    fn into_mode(mut self, record: &Record, starts_disagree: bool) -> Mode {
        let factors = Tables::mean(&self.estimates[self.estimates.len() / 2..]);
        Tables::of(factors).apply(record, &self.point, &mut self.sweep);
        Mode { log_likelihood: self.height(), point: self.point, sweep: self.sweep, factors, starts_disagree }
    }
}

/// Searches from every guess, and drops those that fall behind.
pub(super) fn afresh(record: &Record, random: &mut Random) -> Mode {
    let mut single = Search::cut_at(record, &[]);
    single.run(SINGLE_SWEEPS, record, random);
    if record.extent_cores() < SECOND_STATE_CORES {
        return single.into_mode(record, false);
    }

    let threshold = record.threshold();
    let share_of_range = |share: f32| record.low() + share * record.range();
    let guesses: [&[f32]; 3] = [
        &[threshold],
        &[share_of_range(0.12), share_of_range(0.85)],
        &[record.quantile(0.5).min(threshold), record.quantile(0.8).max(threshold)],
    ];
    let tried = guesses.into_iter().filter(|cuts| cuts.len() == 1 || record.extent_cores() >= THIRD_STATE_CORES);
    let mut searches: Vec<_> = tried.map(|cuts| Search::cut_at(record, cuts)).collect();
    let mut dropped = Vec::new();
    for (sweeps, most_behind) in ROUNDS {
        searches.iter_mut().for_each(|search| search.run(sweeps, record, random));
        searches.sort_by(|a, b| b.merit(record).total_cmp(&a.merit(record)));
        let least = searches[0].merit(record) - most_behind;
        let lead = searches[0].height();
        let behind = searches.extract_if(1.., |search| search.merit(record) <= least);
        dropped.extend(behind.filter(|search| search.height() < lead - MODE_GAP).map(|search| search.point.states));
    }
    let leader = searches.swap_remove(0);
    let best = if leader.merit(record) > single.merit(record) { leader } else { single };
    let starts_disagree = dropped.contains(&best.point.states);
    best.into_mode(record, starts_disagree)
}

/// Searches on from the `last` model. None if that has one state, since only a search can tell whether one is still
/// enough, or if the load now has another range.
pub(super) fn from_last(record: &Record, history: &History, last: &Model, random: &mut Random) -> Option<Mode> {
    let Rhythm::Learned { threshold, up, down, .. } = last.parameters().rhythm else { return None };
    if (threshold - record.threshold()).abs() > THRESHOLD_SHIFT * record.range() {
        return None;
    }
    let mut search = Search::new(record, last.parameters().states.into(), &filtered_path(history, last));
    search.tables = Tables::of([up, down]);
    search.run(RESUMED_SWEEPS, record, random);
    Some(search.into_mode(record, false))
}

/// The states that the model's filter finds most likely before and after each transition, leaving drift aside.
fn filtered_path(history: &History, model: &Model) -> Vec<[u8; 2]> {
    let mut filter = Filter::new();
    let likeliest = |(moment, load)| {
        filter.step(model, moment, Some(load));
        let chances = filter.state_probabilities();
        let states = 0..model.parameters().states;
        states.max_by(|&a, &b| chances[usize::from(a)].total_cmp(&chances[usize::from(b)])).unwrap_or(0)
    };
    let states: Vec<u8> = history.present().map(likeliest).collect();
    Record::arrange(&states.array_windows().copied().collect::<Vec<_>>())
}
