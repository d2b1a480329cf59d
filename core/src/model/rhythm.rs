//! How the odds of switching state follow local time.

use serde::{Deserialize, Serialize};

use super::{PerPair, STATES};
use crate::math::exp;
use crate::units::Moment;

/// The odds of each switch against staying, as a function of local time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Rhythm {
    /// The same odds at all times: `[from][to]`, with the diagonal unused.
    Constant(PerPair<f32>),
    /// Hammer et al., equation 3, for two states: the logit of staying in state `i` is `γ[i][0] + γ[i][1]·t +
    /// γ[i][2]·t²`, where `t` runs from −1 at midnight to 1 at the next.
    Quadratic([[f32; 3]; 2]),
}

impl Rhythm {
    /// The odds of each switch into the sample at `moment`.
    pub(super) fn odds(&self, moment: Moment) -> PerPair<f32> {
        match self {
            Self::Constant(odds) => *odds,
            Self::Quadratic(gamma) => {
                let t = moment.second_of_day() as f32 / 43_200.0 - 1.0;
                let [up, down] = gamma.map(|[g0, g1, g2]| exp(-(g0 + t * (g1 + t * g2))));
                [[0.0, up, 0.0], [down, 0.0, 0.0], [0.0; STATES]]
            }
        }
    }

    pub(super) fn is_valid(&self) -> bool {
        match self {
            Self::Constant(odds) => odds.as_flattened().iter().all(|odds| (0.0..=1e6).contains(odds)),
            Self::Quadratic(gamma) => gamma.as_flattened().iter().all(|gamma| gamma.abs() <= 1000.0),
        }
    }
}
