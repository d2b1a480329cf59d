//! What a controller tells anyone who asks: its state, what it has dropped, and how long its work takes.

use serde::{Deserialize, Serialize};

use super::{Answer, Power};

/// A controller's state.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// Since the last reset.
    pub uptime_seconds: u32,
    /// The session's epoch, or zero.
    pub epoch: u32,
    /// How many VMs the table holds.
    pub capacity: u16,
    /// How many are in it.
    pub vms: u16,
    /// The present answer.
    pub answer: Answer,
    /// How long ago the last answer was reached.
    pub answer_age_seconds: Option<u32>,
    /// What the power-good pin says.
    pub power: Power,
    /// What is left of the wake delay.
    pub wake_seconds: Option<u32>,
    /// What has happened since the last reset.
    pub counters: Counters,
    /// How long the work takes.
    pub timings: Timings,
}

/// Events since the last reset. Each count wraps at 2³².
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counters {
    /// Requests answered.
    pub requests: u32,
    /// Retries, answered without taking effect again.
    pub repeats: u32,
    /// Requests refused, also for their version.
    pub refusals: u32,
    /// Frames and messages dropped without a reply.
    pub bad_frames: u32,
    /// Sessions started.
    pub sessions: u32,
    /// Steps committed.
    pub steps: u32,
    /// Assessments cut short by a change.
    pub abandoned: u32,
    /// Times that the host went silent.
    pub silences: u32,
    /// Presses of the power button.
    pub wakes: u32,
    /// Wake delays dropped because the host was on.
    pub dropped_wakes: u32,
}

/// Microseconds by the board's clock, or zero where the board does not time its work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Timings {
    /// The request before this one.
    pub last_request: u32,
    /// The longest request since the last reset.
    pub longest_request: u32,
    /// The longest slice since the last reset.
    pub longest_slice: u32,
    /// All slices of the latest assessment.
    pub assessment: u32,
}

pub(super) fn count(counter: &mut u32) {
    *counter = counter.wrapping_add(1);
}
