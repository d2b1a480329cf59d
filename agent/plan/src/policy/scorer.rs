//! Scores a host: from the summed scenarios of its guests to how full it is, and what that is expected to cost. The
//! search knows hosts only through a scorer, so every policy gets the same search.

use smallvec::{SmallVec, smallvec};

use super::Algorithm;
use crate::kernel::{self, Delta, Episodes, Overflow};
use crate::objective::{SPANS, UnmetRates};
use crate::outlook::{Block, CHUNK, Layout};
use crate::{Fleet, GuestId, Outlook, Settings};

/// With no forecast, a host at its limit costs this share of each hour ahead, and less by this power below it.
const COST_AT_LIMIT: f32 = 0.5;
const STEEPNESS: i32 = 8;
/// A move may fill a host to this share of a statistic's limit.
const STATISTIC_ENTRY: f32 = 0.9;

/// How a host stands. Costs are in host-hours.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct HostScore {
    /// What is held against the limit: a risk, or a share of the cores.
    pub(crate) level: f32,
    /// The cost of the unmet demand that the next plan would be too late for.
    pub(crate) near: f32,
    /// The cost of unmet demand in the hours after.
    pub(crate) far: f32,
    /// What unmet demand would cost per hour in each span, if no later plan came to help.
    pub(crate) unrelieved: [f32; SPANS],
    /// The share of the coming hours in which it overflows on most days, with the nearest hours counting most.
    pub(crate) needed_soon: f32,
    /// The part of `level` that comes from sampled paths.
    pub(crate) sampled_level: f32,
    /// The part of `near` that comes from sampled paths.
    pub(crate) sampled_near: f32,
}

impl HostScore {
    pub(crate) fn cost(self) -> f32 {
        self.near + self.far
    }

    /// Adds the costs of going from one score to another.
    pub(crate) fn add_change(&mut self, before: Self, after: Self) {
        self.near += after.near - before.near;
        self.far += after.far - before.far;
        self.needed_soon += after.needed_soon - before.needed_soon;
        self.unrelieved =
            std::array::from_fn(|span| self.unrelieved[span] + after.unrelieved[span] - before.unrelieved[span]);
    }
}

/// Weighted scenarios, and what they stand for.
pub(super) enum Term {
    /// The next minutes. The weights add up to the term's share of them.
    Near(Block, Vec<f32>),
    /// The same, from sampled paths.
    Sampled(Block, Vec<f32>),
    /// The next minutes if they follow the day's habit. It counts where it is worse than [`Term::Near`].
    Habit(Block, Vec<f32>),
    /// The coming hours if they follow the day's habit.
    Usual(Block, Vec<f32>),
    /// The hours after, with weights for each span.
    Far(Block, Vec<[[f32; CHUNK]; SPANS]>),
    /// Summed history, for a placement that nothing will correct.
    Lasting(Block, Vec<f32>),
}

impl Term {
    fn block(&self) -> Block {
        let (Self::Near(block, _)
        | Self::Sampled(block, _)
        | Self::Habit(block, _)
        | Self::Usual(block, _)
        | Self::Far(block, _)
        | Self::Lasting(block, _)) = self;
        *block
    }
}

/// A level, from a host's loads as shares of its cores, oldest first.
type Statistic<'a> = Box<dyn Fn(&[f32]) -> f32 + Send + Sync + 'a>;

enum Method<'a> {
    Expectation(Vec<Term>),
    Statistic(Statistic<'a>),
}

/// The summed scenarios of a host's guests.
#[derive(Clone)]
pub(crate) struct Sum {
    columns: Vec<i32>,
    /// The highest column of each chunk of lanes, as of the last [`Scorer::settle`]. Most chunks are too far below the
    /// host's cores for one guest to matter, and a score skips them.
    tops: Vec<i32>,
}

/// What a policy makes its [`Scorer`] from.
#[derive(Clone, Copy)]
pub struct Builder<'a> {
    fleet: &'a Fleet,
    pub(super) layout: &'a Layout,
    pub(super) settings: &'a Settings,
}

impl<'a> Builder<'a> {
    /// A level that is the weight of the scenarios that overflow.
    pub(super) fn expectation(self, terms: Vec<Term>, limit: f32) -> Scorer<'a> {
        let blocks = terms.iter().map(Term::block).collect();
        self.build(Method::Expectation(terms), blocks, limit, self.settings.tuning.entry)
    }

    /// A level that is a statistic of the last 10 hours, and must stay below 1.
    pub(super) fn statistic(self, level: impl Fn(&[f32]) -> f32 + Send + Sync + 'a) -> Scorer<'a> {
        self.build(Method::Statistic(Box::new(level)), vec![self.layout.recent], 1.0, STATISTIC_ENTRY)
    }

    /// A level that is the share of the cores in use.
    pub(crate) fn present_load(self, limit: f32) -> Scorer<'a> {
        self.build(Method::Statistic(Box::new(|loads| loads[0])), vec![self.layout.present], limit, STATISTIC_ENTRY)
    }

    fn build(self, method: Method<'a>, blocks: Vec<Block>, limit: f32, entry_share: f32) -> Scorer<'a> {
        let has_gap = matches!(self.settings.policy.algorithm(), Algorithm::Priced | Algorithm::PlaceOnly);
        let entry = if has_gap { limit * entry_share } else { limit };
        Scorer {
            method,
            blocks,
            limit,
            entry,
            sampled_share: 0.0,
            rates: UnmetRates::new(self.fleet, self.settings),
            settings: self.settings,
        }
    }
}

/// One policy's view of one outlook.
pub struct Scorer<'a> {
    method: Method<'a>,
    /// The columns that it reads.
    blocks: Vec<Block>,
    /// A host above this level is overloaded.
    pub(crate) limit: f32,
    /// A move may fill a host to this level. The gap to the limit keeps guests from bouncing.
    pub(crate) entry: f32,
    /// The weight of sampled paths in a level.
    pub(crate) sampled_share: f32,
    rates: UnmetRates,
    settings: &'a Settings,
}

impl<'a> Scorer<'a> {
    /// The scorer of the settings' policy.
    pub(crate) fn new(fleet: &'a Fleet, outlook: &'a Outlook, settings: &'a Settings) -> Self {
        let builder = Builder { fleet, layout: &outlook.layout, settings };
        if outlook.has_scenarios() { settings.policy.scorer(builder) } else { builder.present_load(1.0) }
    }

    /// Whether it knows what unmet demand to expect, and so can justify a move from a host within the limit.
    pub(crate) fn foresees(&self) -> bool {
        matches!(self.method, Method::Expectation(_))
    }

    /// The settled sum of these guests.
    pub(crate) fn sum(&self, outlook: &Outlook, guests: &[GuestId]) -> Sum {
        let len = self.blocks.iter().map(|block| block.columns().end).max().unwrap_or(0);
        let mut sum = Sum { columns: vec![0; len], tops: vec![0; len / CHUNK] };
        let guests: SmallVec<[GuestId; 128]> =
            guests.iter().copied().filter(|&guest| outlook.highest[guest] > 0).collect();
        let (fours, rest) = guests.as_chunks::<4>();
        for guests in fours {
            let rows = guests.map(|guest| outlook.row(guest));
            for block in &self.blocks {
                kernel::add_four(&mut sum.columns[block.columns()], rows.map(|row| &row[block.columns()]));
            }
        }
        rest.iter().for_each(|&guest| self.add(&mut sum, outlook.joining(guest)));
        if !guests.is_empty() {
            self.settle(&mut sum);
        }
        sum
    }

    /// Adds a guest's row to a sum, in the columns that this scorer reads.
    pub(crate) fn add(&self, sum: &mut Sum, delta: Delta<'_>) {
        self.blocks.iter().for_each(|&block| kernel::add(&mut sum.columns[block.columns()], delta.within(block)));
    }

    /// How much room a guest takes, in cores, from its size in each kind of scenario.
    pub(crate) fn size(&self, of: impl Fn(Block) -> f32) -> f32 {
        self.blocks.iter().map(|&block| of(block) / 1000.0).sum()
    }

    /// Prepares a sum that has changed for [`Scorer::score`].
    pub(crate) fn settle(&self, sum: &mut Sum) {
        for block in self.blocks.iter().filter(|_| self.foresees()) {
            kernel::find_tops(&sum.columns[block.columns()], &mut sum.tops[block.chunks()]);
        }
    }

    /// Scores a host with a settled sum as it is.
    pub(crate) fn read(&self, capacity: i32, extra: i32, sum: &Sum) -> HostScore {
        self.score(capacity, extra, sum, Delta::nothing(&sum.columns))
    }

    /// Scores a host of `capacity` millicores. Its scenarios are a settled `sum`, a `delta`, and a steady `extra` load.
    pub(crate) fn score(&self, capacity: i32, extra: i32, sum: &Sum, delta: Delta<'_>) -> HostScore {
        match &self.method {
            Method::Expectation(terms) => self.expect(terms, capacity - extra, sum, delta),
            Method::Statistic(level) => {
                let block = self.blocks[0];
                let mut shares: SmallVec<[f32; 128]> = smallvec![0.0; block.lanes];
                kernel::find_shares(&sum.columns[block.columns()], delta.within(block), extra, capacity, &mut shares);
                let level = level(&shares);
                let near = (level - self.limit).max(0.0) * capacity as f32 * self.rates.near;
                // With no forecast to price, a steep curve stands in: it makes a tight packing wait until it pays.
                let far = self.settings.tuning.lookahead_hours
                    * COST_AT_LIMIT
                    * (level / self.limit).min(1.0).powi(STEEPNESS);
                HostScore { level, near, far, unrelieved: [far; SPANS], ..HostScore::default() }
            }
        }
    }

    fn expect(&self, terms: &[Term], capacity: i32, sum: &Sum, delta: Delta<'_>) -> HostScore {
        let mut score = HostScore::default();
        let rates = self.rates;
        let tuning = &self.settings.tuning;
        for term in terms {
            let block = term.block();
            let tops = &sum.tops[block.chunks()];
            let sum = &sum.columns[block.columns()];
            let delta = delta.within(block);
            let overflow = |weights, rate: f32| {
                let Overflow { risk, unmet } = kernel::overflow(sum, tops, delta, capacity, weights, block.within);
                (risk, unmet * rate)
            };
            match term {
                Term::Near(_, weights) => (score.level, score.near) = overflow(weights, rates.near),
                Term::Sampled(_, weights) => (score.sampled_level, score.sampled_near) = overflow(weights, rates.near),
                Term::Habit(_, weights) => {
                    let (level, near) = overflow(weights, rates.near);
                    (score.level, score.near) = (score.level.max(level), score.near.max(near));
                }
                Term::Usual(_, weights) => score.needed_soon = overflow(weights, 0.0).0,
                Term::Far(_, weights) => {
                    let Episodes { unmet, growth } = kernel::episodes(sum, tops, delta, capacity, weights);
                    score.far = unmet[0] * rates.far + growth * rates.onset;
                    score.unrelieved = unmet.map(|unmet| unmet * rates.hourly);
                }
                Term::Lasting(_, weights) => {
                    let (risk, hourly) = overflow(weights, rates.hourly);
                    (score.level, score.unrelieved) = (risk, [hourly; SPANS]);
                    score.far = hourly * tuning.lookahead_hours * tuning.lasting_caution;
                }
            }
        }
        HostScore {
            level: (score.level + score.sampled_level).min(1.0),
            near: score.near + score.sampled_near,
            ..score
        }
    }

    /// `score`, with its sampled part taken from these summed `paths` instead, which have the steps of `block`.
    pub(crate) fn resample(&self, score: HostScore, capacity: i32, paths: &[i32], block: Block) -> HostScore {
        let lanes = paths.len() / block.steps;
        let weights = vec![self.sampled_share / lanes as f32; lanes];
        let tops = vec![i32::MAX; lanes / CHUNK];
        let Overflow { risk: sampled_level, unmet } =
            kernel::overflow(paths, &tops, Delta::nothing(paths), capacity, &weights, block.within);
        let sampled_near = unmet * self.rates.near;
        HostScore {
            level: score.level - score.sampled_level + sampled_level,
            near: score.near - score.sampled_near + sampled_near,
            sampled_level,
            sampled_near,
            ..score
        }
    }
}

pub(crate) fn millicores(cores: f64) -> i32 {
    (cores * 1000.0).round() as i32
}
