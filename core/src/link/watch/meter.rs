//! What a board measures of its host, and the mean of that over a step.

use serde::{Deserialize, Serialize};

use crate::link::status::count;
use crate::math::bound;

/// How busy all of a host's CPUs are together, from 0 to 100 %. Scale a meter so that it reads 100 when none is idle.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(try_from = "f32")]
pub struct Utilization(f32);

/// A number that no meter of percent gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a utilization must be between 0 and 100 %")]
pub struct BadUtilization;

impl Utilization {
    /// From here on the CPUs count as all busy. Lower, it would take a host that runs steadily just under its cores
    /// for one that is over them.
    const FULL: f32 = 99.9;

    /// A meter that divides two counters overshoots a little. To refuse that would blind the watch to a full host.
    const OVERSHOOT: f32 = 110.0;

    /// The number of percent.
    #[must_use]
    pub const fn percent(self) -> f32 {
        self.0
    }

    /// Whether the CPUs were all busy, so that demand may have been any higher.
    #[must_use]
    pub fn is_full(self) -> bool {
        self.0 >= Self::FULL
    }
}

impl TryFrom<f32> for Utilization {
    type Error = BadUtilization;

    /// From a number of percent. Up to 110 counts as 100.
    fn try_from(percent: f32) -> Result<Self, BadUtilization> {
        let valid = (0.0..=Self::OVERSHOOT).contains(&percent);
        valid.then_some(Self(bound(percent, 0.0, 100.0))).ok_or(BadUtilization)
    }
}

#[derive(Debug)]
pub(super) struct Meter {
    mean: f32,
    in_step: u32,
    pub(super) measurements: u32,
}

impl Meter {
    pub(super) const NEW: Self = Self { mean: 0.0, in_step: 0, measurements: 0 };

    pub(super) fn add(&mut self, Utilization(percent): Utilization) {
        count(&mut self.measurements);
        self.in_step = self.in_step.saturating_add(1);
        // A running mean, because a sum in `f32` would stop growing.
        self.mean += (percent - self.mean) / self.in_step as f32;
    }

    /// The mean since the last call, if anything was measured.
    pub(super) fn take(&mut self) -> Option<Utilization> {
        let mean = core::mem::take(&mut self.mean);
        (core::mem::take(&mut self.in_step) > 0).then_some(Utilization(bound(mean, 0.0, 100.0)))
    }
}
