//! Which columns a row of scenarios has, and what each stands for. Only the kinds that some policy reads take room.

use std::ops::Range;

use plimsoll_core::units::Moment;

use super::HISTORY_DAYS;
use super::origin::{Origin, origins, precedents};
use super::paths::LANES;
use super::spans::Spans;
use crate::kernel;

/// Scenarios come in multiples of this, which the kernel takes at once.
pub(crate) const CHUNK: usize = 16;

/// The blocks of a [`Layout`].
pub(super) const BLOCKS: usize = 10;

const RISE_DAYS: usize = 7;
/// How far ahead habits and the oracle look: a quarter of a day.
const PARTS_OF_A_DAY: usize = 4;
const RECENT_HOURS: usize = 10;
/// CloudSim's detectors need so many samples.
const LEAST_RECENT: usize = 30;

/// A kind of scenario that a policy may ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scenarios {
    /// The last 10 hours.
    Recent,
    /// The peaks of the last two weeks.
    Peaks,
    /// The present load, plus each change of the last week. It needs `Peaks`.
    Rises,
    /// What most days of this kind bring from this time on. It needs `Peaks`.
    Habits,
    /// The models' paths.
    Paths,
    /// The paths at exactly the horizon, in whole cores.
    Rounded,
    /// What really comes.
    Future,
}

/// Adjacent columns: `lanes` scenarios for each of `steps` moments, one moment after the other.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Block {
    /// Which of a layout's [`BLOCKS`] it is.
    pub(super) number: usize,
    pub(crate) start: usize,
    pub(crate) lanes: usize,
    pub(crate) steps: usize,
    /// How many of the steps lie within the horizon.
    pub(crate) within: usize,
}

impl Block {
    pub(crate) fn columns(self) -> Range<usize> {
        self.start..self.start + self.lanes * self.steps
    }

    /// The root mean square of a row's first step, in millicores.
    pub(crate) fn size(self, row: &[i32]) -> f32 {
        kernel::root_mean_square(&row[self.step(0)])
    }

    /// The columns of one of its steps.
    pub(super) fn step(self, step: usize) -> Range<usize> {
        self.start + step * self.lanes..self.start + (step + 1) * self.lanes
    }

    /// One index for each chunk of its lanes, which no other block has.
    pub(crate) fn chunks(self) -> Range<usize> {
        self.start / CHUNK..(self.start + self.lanes) / CHUNK
    }
}

/// The columns of a row.
#[derive(Default)]
pub(crate) struct Layout {
    pub(crate) len: usize,
    /// The latest sample.
    pub(crate) present: Block,
    /// The last 10 hours, oldest first.
    pub(crate) recent: Block,
    /// The highest load in each horizon of the last two weeks, latest first.
    pub(crate) peaks: Block,
    /// The present load plus the change that followed each moment of the last week, latest first.
    pub(crate) rises: Block,
    /// The highest load that most days of this kind reached, in each horizon of the coming hours.
    pub(crate) usual: Block,
    /// The present load plus the rise that most days of this kind saw from this time of day, in every lane.
    pub(crate) usual_rise: Block,
    /// The model's paths.
    pub(crate) paths: Block,
    /// The paths at exactly the horizon, rounded up to whole cores.
    pub(crate) rounded: Block,
    /// For the oracle: what really comes at the checkpoints, in every lane.
    pub(crate) next: Block,
    /// For the oracle: what really comes in the hours after.
    pub(crate) later: Block,
    /// Lane `i` of `peaks` starts at origin `i`, and of `rises` at origin `i + unfinished`.
    pub(crate) origins: Vec<Origin>,
    /// For each lane of `usual`, the origins at its time of day on its kind of day.
    pub(crate) precedents: Vec<Vec<usize>>,
    /// The latest origins, whose last checkpoint is yet to come.
    pub(crate) unfinished: usize,
}

impl Layout {
    /// The columns at the index `at`. `moment` gives the local time of an index.
    pub(super) fn new(kinds: &[Scenarios], spans: &Spans, at: usize, moment: impl Fn(usize) -> Moment) -> Self {
        let Spans { day, horizon, path_steps, .. } = *spans;
        // One lane for each horizon of history. A short history is repeated to fill a day.
        let lanes_of = |days: usize| (at.clamp(day, days * day) / horizon).max(1).next_multiple_of(CHUNK);
        let looks = (spans.checkpoints.len(), spans.checkpoints.partition_point(|&step| step <= horizon));
        let once = (1, 1);
        let whole_paths = (path_steps, horizon.min(path_steps));

        let (mut len, mut number) = (0, 0);
        let mut block = |kind: Option<Scenarios>, lanes: usize, (steps, within): (usize, usize)| {
            let is_read = kind.is_none_or(|kind| kinds.contains(&kind));
            let block = Block { number, start: len, lanes: if is_read { lanes } else { 0 }, steps, within };
            (len, number) = (block.columns().end.next_multiple_of(CHUNK), number + 1);
            block
        };
        // The small blocks come first, since a host's sum ends with the last block that its policy reads.
        let present = block(None, 1, once);
        let recent = block(Some(Scenarios::Recent), (day * RECENT_HOURS / 24).max(LEAST_RECENT), once);
        let next = block(Some(Scenarios::Future), CHUNK, looks);
        let later = block(Some(Scenarios::Future), day.div_ceil(PARTS_OF_A_DAY).next_multiple_of(CHUNK), once);
        let rounded = block(Some(Scenarios::Rounded), LANES, once);
        let peaks = block(Some(Scenarios::Peaks), lanes_of(HISTORY_DAYS), once);
        let rises = block(Some(Scenarios::Rises), lanes_of(RISE_DAYS), looks);
        let paths = block(Some(Scenarios::Paths), LANES, whole_paths);
        let usual =
            block(Some(Scenarios::Habits), day.div_ceil(PARTS_OF_A_DAY * horizon).next_multiple_of(CHUNK), once);
        let usual_rise = block(Some(Scenarios::Habits), CHUNK, looks);

        let unfinished = (spans.reach() - 1) / horizon;
        let origins = if peaks.lanes > 0 { origins(peaks.lanes + unfinished, spans, at, moment) } else { Vec::new() };
        let precedents = precedents(usual.lanes, spans, &origins[..peaks.lanes]);
        Self {
            len,
            present,
            recent,
            peaks,
            rises,
            usual,
            usual_rise,
            paths,
            rounded,
            next,
            later,
            origins,
            precedents,
            unfinished,
        }
    }

    /// Whether any column comes from the models.
    pub(super) fn has_paths(&self) -> bool {
        self.paths.lanes + self.rounded.lanes > 0
    }

    /// The present load alone.
    pub(super) fn bare() -> Self {
        Self { len: 1, present: Block { number: 0, start: 0, lanes: 1, steps: 1, within: 1 }, ..Self::default() }
    }
}
