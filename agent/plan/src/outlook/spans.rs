//! Every span of time that an outlook uses, in steps of the trace.

use plimsoll_core::sampler::MAX_STEPS;

use crate::{Fleet, Settings};

const HOUR: f64 = 3600.0;
/// Rises are read at no more than so many moments within the horizon.
const MOST_LOOKS: usize = 6;
/// No plan looks further past its horizon for the sake of a slow boot.
const LONGEST_LEAD: f64 = 2.0 * HOUR;

/// The steps that cover a span: at least one.
pub(crate) fn steps_in(seconds: f64, step_seconds: u32) -> usize {
    ((seconds / f64::from(step_seconds)).ceil() as usize).max(1)
}

pub(super) struct Spans {
    pub(super) step_seconds: u32,
    pub(super) horizon: usize,
    pub(super) day: usize,
    /// The steps ahead at which rises and the oracle look: through the horizon, then once more at the time that a
    /// host woken by the next plan would take its first guest.
    pub(super) checkpoints: Vec<usize>,
    /// How far the models' paths go.
    pub(super) path_steps: usize,
}

impl Spans {
    pub(super) fn new(step_seconds: u32, fleet: &Fleet, settings: &Settings) -> Self {
        let steps = |seconds: f64| steps_in(seconds, step_seconds);
        let horizon = steps(f64::from(settings.horizon_minutes) * 60.0);
        let boot_minutes = fleet.hosts.iter().map(|host| host.boot_minutes).fold(0.0, f64::max);
        // A move of the usual seconds is over within the sample in which it starts.
        let lead_seconds = (60.0 * (boot_minutes + settings.move_minutes.unwrap_or(0.0))).min(LONGEST_LEAD);
        let lead = if lead_seconds > 0.0 { steps(lead_seconds) } else { 0 };
        let looks = horizon.min(MOST_LOOKS);
        let mut checkpoints: Vec<usize> = (1..=looks).map(|look| look * horizon / looks).collect();
        checkpoints.extend((lead > 0).then_some(horizon + lead));
        Self {
            step_seconds,
            horizon,
            day: steps(24.0 * HOUR),
            checkpoints,
            path_steps: (horizon + lead).min(MAX_STEPS),
        }
    }

    pub(super) fn horizon_hours(&self) -> f32 {
        (self.horizon as f64 * f64::from(self.step_seconds) / HOUR) as f32
    }

    /// The last checkpoint.
    pub(super) fn reach(&self) -> usize {
        self.checkpoints[self.checkpoints.len() - 1]
    }
}
