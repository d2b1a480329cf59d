//! Which columns a row of scenarios has, and what each stands for. Only the kinds that some policy reads take room.

use std::ops::Range;

use plimsoll_core::sampler::MAX_STEPS;
use plimsoll_core::units::Moment;

use super::paths::LANES;
use crate::{Fleet, Policy, Settings};

/// Scenarios come in multiples of this, which the kernel takes at once.
pub(crate) const CHUNK: usize = 16;

const HOUR: f64 = 3600.0;
/// Two weeks show each day of the week twice.
const PEAK_DAYS: usize = 14;
const RISE_DAYS: usize = 7;

/// The steps that cover a span: at least one.
pub(crate) fn steps_in(seconds: f64, step_seconds: u32) -> usize {
    ((seconds / f64::from(step_seconds)).ceil() as usize).max(1)
}

/// Every span that the outlook uses, in steps of the trace.
pub(super) struct Clock {
    pub(super) step_seconds: u32,
    pub(super) horizon: usize,
    pub(super) day: usize,
    /// The steps ahead at which rises and the oracle look: through the horizon, then once more at the time that a
    /// host woken by the next plan would take its first VM.
    pub(super) checkpoints: Vec<usize>,
    pub(super) path_steps: usize,
    policies: Vec<Policy>,
}

impl Clock {
    pub(super) fn new(step_seconds: u32, fleet: &Fleet, settings: &[Settings]) -> Self {
        let steps = |seconds: f64| steps_in(seconds, step_seconds);
        let horizon = steps(f64::from(settings[0].horizon_minutes) * 60.0);
        let boot_minutes = fleet.hosts.iter().map(|host| host.boot_minutes).fold(0.0, f64::max);
        let lead_seconds = (60.0 * (boot_minutes + settings[0].move_minutes)).min(2.0 * HOUR);
        let lead = if lead_seconds > 0.0 { steps(lead_seconds) } else { 0 };
        let looks = horizon.min(6);
        let mut checkpoints: Vec<usize> = (1..=looks).map(|look| look * horizon / looks).collect();
        checkpoints.extend((lead > 0).then_some(horizon + lead));
        Self {
            step_seconds,
            horizon,
            day: steps(24.0 * HOUR),
            checkpoints,
            path_steps: (horizon + lead).min(MAX_STEPS),
            policies: settings.iter().map(|settings| settings.policy).collect(),
        }
    }

    /// The first policy that needs models.
    pub(super) fn modelled(&self) -> Option<Policy> {
        self.policies.iter().copied().find(|policy| policy.needs_models())
    }

    fn any(&self, reads: impl Fn(Policy) -> bool) -> bool {
        self.policies.iter().copied().any(reads)
    }

    fn horizon_hours(&self) -> f32 {
        (self.horizon as f64 * f64::from(self.step_seconds) / HOUR) as f32
    }

    pub(super) fn reach(&self) -> usize {
        self.checkpoints[self.checkpoints.len() - 1]
    }
}

/// Adjacent columns: `lanes` scenarios for each of `steps` moments, one moment after the other.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Block {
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

    /// The columns of one of its steps.
    pub(super) fn step(self, step: usize) -> Range<usize> {
        self.start + step * self.lanes..self.start + (step + 1) * self.lanes
    }

    /// One index for each chunk of its lanes, which no other block has.
    pub(crate) fn chunks(self) -> Range<usize> {
        self.start / CHUNK..(self.start + self.lanes) / CHUNK
    }
}

/// The past moment that a scenario replays.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Origin {
    pub(crate) hours_ago: f32,
    /// How far its time of day lies after the present one, from 0 to 24.
    pub(crate) hours_ahead: f32,
    /// Whether it and the next moment with its time of day are both on working days, or both not.
    pub(crate) same_kind_of_day: bool,
}

/// The columns of a row.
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
    pub(crate) due: Block,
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
    pub(super) fn new(clock: &Clock, at: usize, moment: impl Fn(usize) -> Moment) -> Self {
        // A short history is padded to a day, so that what has not been seen yet counts as well.
        let lanes =
            |days: usize| (at.clamp(clock.day, days * clock.day) / clock.horizon).max(1).next_multiple_of(CHUNK);
        let mut len = 0;
        let mut block = |wanted: bool, lanes: usize, steps: usize, within: usize| {
            let block = Block { start: len, lanes: if wanted { lanes } else { 0 }, steps, within };
            len = block.columns().end;
            block
        };
        let (looks, within) =
            (clock.checkpoints.len(), clock.checkpoints.partition_point(|&step| step <= clock.horizon));
        let joint = clock.any(|policy| matches!(policy, Policy::Risk | Policy::History));
        let oracle = clock.any(|policy| policy == Policy::Oracle);
        let peaks = block(joint || clock.any(|policy| policy == Policy::Static), lanes(PEAK_DAYS), 1, 1);
        let rises = block(joint, lanes(RISE_DAYS), looks, within);
        let paths =
            block(clock.any(|policy| policy == Policy::Risk), LANES, clock.path_steps, clock.horizon.min(MAX_STEPS));
        let knows_the_time = clock.any(|policy| policy == Policy::Risk);
        let usual = block(knows_the_time, clock.day.div_ceil(4 * clock.horizon).next_multiple_of(CHUNK), 1, 1);
        let due = block(knows_the_time, CHUNK, looks, within);
        let rounded = block(clock.any(|policy| matches!(policy, Policy::Paper(..))), LANES, 1, 1);
        let next = block(oracle, CHUNK, looks, within);
        let later = block(oracle, clock.day.div_ceil(4).next_multiple_of(CHUNK), 1, 1);
        let statistics = clock.any(|policy| matches!(policy, Policy::NSigma(_) | Policy::CloudSim(_)));
        let recent = block(statistics, (clock.day * 10 / 24).max(30), 1, 1);
        let present = block(true, 1, 1, 1);

        let unfinished = (clock.reach() - 1) / clock.horizon;
        let now = moment(at);
        let is_weekend = [now, moment(at + clock.day)].map(Moment::is_weekend);
        let origin = |lane: usize| {
            let back = (lane + 1) * clock.horizon;
            let hours_ago = (lane + 1) as f32 * clock.horizon_hours();
            let then = at.checked_sub(back).map(&moment);
            let shift =
                then.map_or(-hours_ago, |then| (then.second_of_day() as f32 - now.second_of_day() as f32) / 3600.0);
            // The last hour of the day stands for the present as well.
            let hours_ahead = shift.rem_euclid(24.0);
            let is_tomorrow = hours_ahead < 23.0 && now.second_of_day() as f32 + 3600.0 * hours_ahead >= 86_400.0;
            let same_kind_of_day = then.is_some_and(|then| then.is_weekend() == is_weekend[usize::from(is_tomorrow)]);
            Origin { hours_ago, hours_ahead, same_kind_of_day }
        };
        let origins: Vec<_> = (0..if peaks.lanes > 0 { peaks.lanes + unfinished } else { 0 }).map(origin).collect();
        let mut precedents = vec![Vec::new(); usual.lanes];
        for (lane, origin) in origins.iter().enumerate().take(peaks.lanes).filter(|(_, origin)| origin.same_kind_of_day)
        {
            let ahead = (origin.hours_ahead / clock.horizon_hours()).round() as usize;
            precedents.get_mut(ahead).into_iter().for_each(|lanes| lanes.push(lane));
        }
        Self {
            len,
            present,
            recent,
            peaks,
            rises,
            usual,
            due,
            paths,
            rounded,
            next,
            later,
            origins,
            precedents,
            unfinished,
        }
    }
}
