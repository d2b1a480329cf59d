//! What the host asks its controller to compute, and when to distrust it.

use serde::{Deserialize, Serialize};

use crate::sampler::{Event, MAX_STEPS, Query};
use crate::units::{Cores, Moment, Probability};

/// A controller's settings. The builders hold each number within its range; the wire refuses one outside it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Fields")]
pub struct Settings(pub(super) Fields);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Fields {
    pub(super) cores: Cores,
    pub(super) limit: Probability,
    pub(super) event: Event,
    pub(super) steps: u8,
    paths: u16,
    seed: u32,
    pub(super) stale_steps: u32,
    pub(super) silence_seconds: u32,
}

/// 31 days, which still fits 32 bits as milliseconds.
const LONGEST_SILENCE: u32 = 31 * 86_400;

impl TryFrom<Fields> for Settings {
    type Error = &'static str;

    fn try_from(raw: Fields) -> Result<Self, Self::Error> {
        let held = Self(raw)
            .with_horizon(raw.steps)
            .with_paths(raw.paths)
            .with_stale_steps(raw.stale_steps)
            .with_silence_seconds(raw.silence_seconds);
        (held.0 == raw).then_some(held).ok_or("a setting is out of range")
    }
}

impl Settings {
    /// For a host whose VMs may use `cores`. The defaults suit 5-minute steps: a limit of 5 %, 1,024 paths of 3 steps,
    /// a VM stale after 24 steps, and the host silent after 900 seconds.
    #[must_use]
    pub fn new(cores: Cores) -> Self {
        Self(Fields {
            cores,
            limit: Probability::saturating(0.05),
            event: Event::AnyStep,
            steps: 3,
            paths: 1024,
            seed: 1,
            stale_steps: 24,
            silence_seconds: 900,
        })
    }

    /// The risk above which the alert pin is high.
    #[must_use]
    pub const fn with_limit(self, limit: Probability) -> Self {
        Self(Fields { limit, ..self.0 })
    }

    /// What counts as an overflow. The correction applies only to [`Event::AnyStep`].
    #[must_use]
    pub const fn with_event(self, event: Event) -> Self {
        Self(Fields { event, ..self.0 })
    }

    /// How many steps to look ahead, from 1 to [`MAX_STEPS`].
    #[must_use]
    pub fn with_horizon(self, steps: u8) -> Self {
        Self(Fields { steps: steps.clamp(1, MAX_STEPS as u8), ..self.0 })
    }

    /// How many paths to sample, at least 1. They are rounded up to whole blocks.
    #[must_use]
    pub fn with_paths(self, paths: u16) -> Self {
        Self(Fields { paths: paths.max(1), ..self.0 })
    }

    /// The seed of the paths.
    #[must_use]
    pub const fn with_seed(self, seed: u32) -> Self {
        Self(Fields { seed, ..self.0 })
    }

    /// After how many steps without a sample a VM makes the risk unknown, at least 1.
    #[must_use]
    pub fn with_stale_steps(self, steps: u32) -> Self {
        Self(Fields { stale_steps: steps.max(1), ..self.0 })
    }

    /// How long an answer stays valid by the controller's own clock, from 1 second to 31 days.
    #[must_use]
    pub fn with_silence_seconds(self, seconds: u32) -> Self {
        Self(Fields { silence_seconds: seconds.clamp(1, LONGEST_SILENCE), ..self.0 })
    }

    /// How many steps it looks ahead.
    #[must_use]
    pub const fn horizon(self) -> u8 {
        self.0.steps
    }

    pub(super) const fn cores(self) -> Cores {
        self.0.cores
    }

    /// What the sampler is asked after the step at `now`.
    #[must_use]
    pub const fn query(self, now: Moment) -> Query {
        let Fields { seed, steps, paths, cores, event, .. } = self.0;
        Query { seed, now, steps, paths, capacity: cores, event }
    }
}
