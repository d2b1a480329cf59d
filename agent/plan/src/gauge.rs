//! A policy's reading of a host: from the summed scenarios of its VMs to how full it is, and what that is expected to
//! cost. The search knows hosts only through a gauge, so every policy gets the same search.

use crate::kernel::{self, Episodes, Overflow, Row};
use crate::outlook::{Block, CHUNK, Layout};
use crate::weights::{self, SPANS};
use crate::{Fleet, Outlook, Policy, Settings, statistics};

/// How a host stands. Costs are in host-hours.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Reading {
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

impl Reading {
    pub(crate) fn cost(self) -> f32 {
        self.near + self.far
    }
}

/// Weighted scenarios, and what they stand for.
enum Part {
    /// The next minutes. The weights add up to the part's share of them.
    Near(Block, Vec<f32>),
    /// The same, from sampled paths.
    Sampled(Block, Vec<f32>),
    /// The next minutes if they follow the day's habit. It counts where it is worse than [`Part::Near`].
    Due(Block, Vec<f32>),
    /// The coming hours if they follow the day's habit.
    Usual(Block, Vec<f32>),
    /// The hours after, with weights for each span.
    Far(Block, Vec<[[f32; CHUNK]; SPANS]>),
    /// Summed history, for a placement that nothing will correct.
    Forever(Block, Vec<f32>),
}

impl Part {
    fn block(&self) -> Block {
        let (Self::Near(block, _)
        | Self::Sampled(block, _)
        | Self::Due(block, _)
        | Self::Usual(block, _)
        | Self::Far(block, _)
        | Self::Forever(block, _)) = self;
        *block
    }
}

enum Scale {
    Scenarios(Vec<Part>),
    /// A statistic of these columns, as a share of the cores.
    Statistic(Block),
}

/// The summed scenarios of a host's VMs.
#[derive(Clone)]
pub(crate) struct Sum {
    columns: Vec<i32>,
    /// The highest column of each chunk of lanes, as of the last [`Gauge::settle`]. Most chunks are too far below the
    /// host's cores for one VM to matter, and a reading skips them.
    tops: Vec<i32>,
}

impl Sum {
    pub(crate) fn new(layout: &Layout) -> Self {
        Self { columns: vec![0; layout.len], tops: vec![0; layout.len / CHUNK] }
    }
}

/// One policy's view of one outlook.
pub(crate) struct Gauge {
    policy: Policy,
    scale: Scale,
    /// A host above this level is overloaded.
    pub(crate) limit: f32,
    /// A move may fill a host to this level. The gap to the limit keeps VMs from bouncing.
    pub(crate) entry: f32,
    /// The weight of sampled paths in a level.
    pub(crate) sampled_share: f32,
    /// Host-hours for each expected millicore of unmet demand.
    near_price: f32,
    far_price: f32,
    onset_price: f32,
    hourly_price: f32,
    lookahead_hours: f32,
    lasting_caution: f32,
}

impl Gauge {
    pub(crate) fn new(fleet: &Fleet, outlook: &Outlook, settings: &Settings) -> Self {
        let (layout, prices, policy) = (&outlook.layout, settings.prices, settings.policy);
        let even = |block, share| weights::scaled(block, share, std::iter::repeat(1.0));
        let sampled_share = if policy == Policy::Risk { prices.model_share } else { 0.0 };
        let (scale, limit) = match policy {
            Policy::Risk | Policy::History => {
                let mut parts = vec![
                    Part::Near(layout.rises, weights::of_rises(layout, settings, 1.0 - sampled_share)),
                    Part::Far(layout.peaks, weights::of_peaks(layout, settings)),
                ];
                parts.extend(
                    (sampled_share > 0.0).then(|| Part::Sampled(layout.paths, even(layout.paths, sampled_share))),
                );
                if policy == Policy::Risk {
                    parts.push(Part::Due(layout.due, even(layout.due, prices.habit * (1.0 - sampled_share))));
                    parts.push(Part::Usual(layout.usual, weights::of_coming_hours(layout, settings)));
                }
                (Scale::Scenarios(parts), settings.risk)
            }
            Policy::Static => {
                (Scale::Scenarios(vec![Part::Forever(layout.peaks, even(layout.peaks, 1.0))]), settings.risk)
            }
            Policy::Paper(..) => {
                (Scale::Scenarios(vec![Part::Near(layout.rounded, even(layout.rounded, 1.0))]), settings.risk)
            }
            Policy::Oracle => {
                let later = vec![[[1.0 / layout.later.lanes as f32; CHUNK]; SPANS]; layout.later.lanes / CHUNK];
                (
                    Scale::Scenarios(vec![
                        Part::Near(layout.next, even(layout.next, 1.0)),
                        Part::Far(layout.later, later),
                    ]),
                    0.0,
                )
            }
            Policy::Threshold(share) | Policy::PresentLoad(share) => (Scale::Statistic(layout.present), share),
            Policy::NSigma(_) | Policy::CloudSim(_) => (Scale::Statistic(layout.recent), 1.0),
        };
        let entry = match scale {
            _ if policy.classic().is_some() => limit,
            Scale::Scenarios(_) => limit * prices.entry,
            Scale::Statistic(_) => limit * 0.9,
        };
        let per_millicore_hour = prices.unmet / (1000.0 * fleet.mean_cores());
        Self {
            policy,
            scale,
            limit,
            entry,
            sampled_share,
            near_price: per_millicore_hour * prices.persistence_hours,
            far_price: per_millicore_hour * prices.lookahead_hours * prices.unavoidable,
            onset_price: per_millicore_hour * prices.lookahead_hours * prices.onsets,
            hourly_price: per_millicore_hour,
            lookahead_hours: prices.lookahead_hours,
            lasting_caution: prices.lasting_caution,
        }
    }

    /// Whether it knows what unmet demand to expect, and so can justify a move from a host within the limit.
    pub(crate) fn foresees(&self) -> bool {
        matches!(self.scale, Scale::Scenarios(_))
    }

    fn blocks(&self) -> impl Iterator<Item = Block> {
        let (parts, block) = match &self.scale {
            Scale::Scenarios(parts) => (parts.as_slice(), None),
            Scale::Statistic(block) => (&[][..], Some(*block)),
        };
        parts.iter().map(Part::block).chain(block)
    }

    /// Adds a VM's row to a sum, in the columns that this gauge reads.
    pub(crate) fn add(&self, sum: &mut Sum, row: Row<'_>) {
        self.blocks().for_each(|block| kernel::add(&mut sum.columns[block.columns()], row.within(block)));
    }

    /// How much room a VM takes, in cores: the root mean square of its scenarios, added over their kinds.
    pub(crate) fn bulk(&self, row: &[i32]) -> f32 {
        self.blocks().map(|block| kernel::root_mean_square(&row[block.start..][..block.lanes]) / 1000.0).sum()
    }

    /// Reads a host whose sum has changed, and prepares the sum for [`Gauge::read`].
    pub(crate) fn settle(&self, cores: f64, sum: &mut Sum) -> Reading {
        if let Scale::Scenarios(parts) = &self.scale {
            for block in parts.iter().map(Part::block) {
                kernel::find_tops(&sum.columns[block.columns()], &mut sum.tops[block.chunks()]);
            }
        }
        self.read(cores, sum, Row::nothing(&sum.columns))
    }

    /// Reads a host of `cores` whose scenarios are a settled `sum` and a `row`.
    pub(crate) fn read(&self, cores: f64, sum: &Sum, row: Row<'_>) -> Reading {
        let capacity = millicores(cores);
        let mut reading = Reading::default();
        match &self.scale {
            Scale::Scenarios(parts) => {
                for part in parts {
                    let block = part.block();
                    let (tops, sum, row) =
                        (&sum.tops[block.chunks()], &sum.columns[block.columns()], row.within(block));
                    let overflow = |weights, price: f32| {
                        let Overflow { risk, unmet } =
                            kernel::overflow(sum, tops, row, capacity, weights, block.within);
                        (risk, unmet * price)
                    };
                    match part {
                        Part::Near(_, weights) => (reading.level, reading.near) = overflow(weights, self.near_price),
                        Part::Sampled(_, weights) => {
                            (reading.sampled_level, reading.sampled_near) = overflow(weights, self.near_price);
                        }
                        Part::Due(_, weights) => {
                            let (level, near) = overflow(weights, self.near_price);
                            (reading.level, reading.near) = (reading.level.max(level), reading.near.max(near));
                        }
                        Part::Usual(_, weights) => reading.needed_soon = overflow(weights, 0.0).0,
                        Part::Far(_, weights) => {
                            let Episodes { unmet, growth } = kernel::episodes(sum, tops, row, capacity, weights);
                            reading.far = unmet[0] * self.far_price + growth * self.onset_price;
                            reading.unrelieved = unmet.map(|unmet| unmet * self.hourly_price);
                        }
                        Part::Forever(_, weights) => {
                            let (risk, hourly) = overflow(weights, self.hourly_price);
                            (reading.level, reading.far, reading.unrelieved) =
                                (risk, hourly * self.lookahead_hours * self.lasting_caution, [hourly; SPANS]);
                        }
                    }
                }
                reading.level = (reading.level + reading.sampled_level).min(1.0);
                reading.near += reading.sampled_near;
            }
            Scale::Statistic(block) => {
                let shares =
                    block.columns().map(|column| (sum.columns[column] + row.at(column)) as f32 / capacity as f32);
                reading.level = statistics::level(self.policy, shares);
                reading.near = (reading.level - self.limit).max(0.0) * capacity as f32 * self.near_price;
                // With no forecast to price, a steep curve stands in: it makes a tight packing wait until it pays.
                reading.far = self.lookahead_hours * 0.5 * (reading.level / self.limit).min(1.0).powi(8);
                reading.unrelieved = [reading.far; SPANS];
            }
        }
        reading
    }

    /// `reading`, with its sampled part taken from these summed `paths` of `steps` steps instead.
    pub(crate) fn resample(&self, reading: Reading, cores: f64, paths: &[i32], block: Block) -> Reading {
        let lanes = paths.len() / block.steps;
        let weights = vec![self.sampled_share / lanes as f32; lanes];
        let tops = vec![i32::MAX; lanes / CHUNK];
        let Overflow { risk: sampled_level, unmet } =
            kernel::overflow(paths, &tops, Row::nothing(paths), millicores(cores), &weights, block.within);
        let sampled_near = unmet * self.near_price;
        Reading {
            level: reading.level - reading.sampled_level + sampled_level,
            near: reading.near - reading.sampled_near + sampled_near,
            sampled_level,
            sampled_near,
            ..reading
        }
    }
}

pub(crate) fn millicores(cores: f64) -> i32 {
    (cores * 1000.0).round() as i32
}
