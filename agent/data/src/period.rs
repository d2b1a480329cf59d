//! Durations as people type them in flags and files, and as summaries print them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
use serde::{Deserialize, Deserializer};

use crate::{Grid, GridError};

/// A positive duration in whole seconds, such as `90s`, `15m`, `1h30m` or `7d`. A day has 24 hours.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Period(u32);

impl Period {
    /// That many seconds, and at least one.
    pub const fn from_seconds(seconds: u32) -> Self {
        Self(if seconds == 0 { 1 } else { seconds })
    }

    /// Its length in seconds.
    pub const fn seconds(self) -> u32 {
        self.0
    }

    /// Its length as the standard library's type.
    pub fn duration(self) -> Duration {
        Duration::from_secs(self.0.into())
    }

    /// As a whole number of the grid's steps. `flag` names the argument in the error.
    pub fn steps(self, grid: Grid, flag: &'static str) -> Result<usize, GridError> {
        let step = Self(grid.step_seconds());
        if !self.0.is_multiple_of(step.0) {
            return Err(GridError::NotAMultiple { flag, period: self, step });
        }
        Ok((self.0 / step.0) as usize)
    }
}

impl FromStr for Period {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let duration = text.parse().and_then(|span: Span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
        let whole = duration.ok().filter(|duration| duration.is_positive() && duration.subsec_nanos() == 0);
        let seconds = whole.and_then(|duration| u32::try_from(duration.as_secs()).ok());
        seconds.map(Self).ok_or("expected a duration such as 90s, 15m, 2h or 7d")
    }
}

impl<'de> Deserialize<'de> for Period {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

impl fmt::Display for Period {
    /// In the largest unit that divides it.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let units = [(86_400, 'd'), (3600, 'h'), (60, 'm')];
        let (length, unit) = units.into_iter().find(|(length, _)| self.0.is_multiple_of(*length)).unwrap_or((1, 's'));
        write!(f, "{}{unit}", self.0 / length)
    }
}
