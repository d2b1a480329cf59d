//! How the odds of switching state follow local time and the VM's own past.

use serde::{Deserialize, Serialize};

use super::{Calendar, Cues, Factors, PerPair, STATES};
use crate::math::{bound, exp};

/// No product of factors is further from 1 than `e` to this power.
pub const LOG_FACTOR_BOUND: f32 = 12.0;

/// The odds of each switch against staying. Base odds are indexed `[from][to]`, with the diagonal unused.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(clippy::large_enum_variant, reason = "core has no heap")]
pub enum Rhythm {
    /// The same odds at all times.
    Constant(PerPair<f32>),
    /// Hammer et al., equation 3, for two states: the logit of staying in state `i` is `γ[i][0] + γ[i][1]·t +
    /// γ[i][2]·t²`, where `t` runs from −1 at midnight to 1 at the next.
    Quadratic([[f32; 3]; 2]),
    /// Base odds, times factors that were learned for each direction.
    Learned {
        /// The base odds.
        odds: PerPair<f32>,
        /// The value of `y` whose crossings are the VM's rises and falls.
        threshold: f32,
        /// For a switch to a higher state.
        up: Factors,
        /// For a switch to a lower state.
        down: Factors,
    },
}

impl Rhythm {
    pub(super) fn base_odds(&self) -> &PerPair<f32> {
        match self {
            Self::Constant(odds) | Self::Learned { odds, .. } => odds,
            Self::Quadratic(_) => &[[1.0; STATES]; STATES],
        }
    }

    /// The factors on the odds of switching up and down, into a sample `elapsed` steps after the last.
    pub(crate) fn factors(&self, calendar: Calendar, cues: &Cues, elapsed: u16) -> [f32; 2] {
        let logs = match self {
            Self::Constant(_) => return [f32::from(elapsed); 2],
            Self::Quadratic(gamma) => {
                let t = calendar.second_of_day as f32 / 43_200.0 - 1.0;
                gamma.map(|[g0, g1, g2]| bound(-(g0 + t * (g1 + t * g2)), -40.0, 40.0))
            }
            Self::Learned { up, down, .. } => {
                let [rising, falling] = cues.cells(calendar, elapsed);
                [up.log_product(rising), down.log_product(falling)]
                    .map(|log| bound(log, -LOG_FACTOR_BOUND, LOG_FACTOR_BOUND))
            }
        };
        logs.map(|log| exp(log) * f32::from(elapsed))
    }

    pub(crate) fn threshold(&self) -> f32 {
        match self {
            Self::Learned { threshold, .. } => *threshold,
            _ => f32::MAX,
        }
    }

    pub(super) fn is_valid(&self) -> bool {
        let odds = self.base_odds().as_flattened().iter().all(|odds| (0.0..=1e6).contains(odds));
        match self {
            Self::Quadratic(gamma) => gamma.as_flattened().iter().all(|gamma| gamma.abs() <= 1000.0),
            _ => odds && self.threshold().is_finite(),
        }
    }
}
