//! Surveys the host at each multiple of the step. In the running agent it has a thread to itself, so that no fit,
//! disk or controller can delay a sample.

use std::time::Duration;

use plimsoll_core::units::Slot;

use crate::clock::Clock;
use crate::collect::{Collector, Survey};
use crate::config::Config;

/// A wall clock that goes back by no more than this many steps is waited for.
const WAITED_OUT: u32 = 2;
/// The start of 2099: a little before the last time that a grid can hold.
const LATEST_SECOND: i64 = 4_070_908_800;

pub(crate) struct Sampler {
    collector: Collector,
    clock: Clock,
    step: Duration,
    patience: Duration,
    last: Slot,
}

impl Sampler {
    /// Takes the first reading of every counter. Its survey lists the VMs, but has no loads yet.
    pub(crate) fn start(config: &Config, clock: Clock) -> (Self, Slot, Survey) {
        let step = config.step();
        let mut collector = Collector::new(config.proc_dir.clone(), config.pid_dirs.clone(), step, clock.clone());
        let patience = (step / 2).min(Duration::from_secs(2));
        let last = slot_at(&clock, step);
        let survey = collector.survey(patience);
        (Self { collector, clock, step, patience, last }, last, survey)
    }

    /// A survey, if a step has ended since the last one or the clock has been set back.
    pub(crate) fn poll(&mut self) -> Option<(Slot, Survey)> {
        let now = slot_at(&self.clock, self.step);
        if (self.last.0.saturating_sub(WAITED_OUT)..=self.last.0).contains(&now.0) {
            return None;
        }
        self.last = now;
        Some((now, self.collector.survey(self.patience)))
    }

    /// How long to sleep before the next poll. It is short, because the wall clock may be stepped meanwhile.
    pub(crate) fn pause(&self) -> Duration {
        let into_step = self.clock.wall().as_nanosecond().rem_euclid(self.step.as_nanos() as i128);
        (self.step - Duration::from_nanos(into_step as u64)).min(Duration::from_secs(5))
    }
}

/// The last step to have ended.
pub(crate) fn slot_at(clock: &Clock, step: Duration) -> Slot {
    let seconds = clock.wall().as_second().clamp(0, LATEST_SECOND);
    Slot((seconds as u64 / step.as_secs()) as u32)
}
