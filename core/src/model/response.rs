//! The extension of the family: each transition's centre and odds also follow a weighted sum of the VM's signals.

use serde::{Deserialize, Serialize};

use super::{Emission, ModelError, PerPair, SIGNAL_SCALE, SIGNALS, STATES, Signals, Span};
use crate::math::{bound, exp};

/// A weight on the centre is this many times its value, and one on the odds the second.
pub const CENTRE_SCALE: f32 = 128.0;
/// See [`CENTRE_SCALE`].
pub const ODDS_SCALE: f32 = 16.0;

/// No logarithm of the odds before the tables' factors is further from 0.
pub const LOG_ODDS_BOUND: f32 = 16.0;

/// How one transition between states follows the signals.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reaction {
    /// The load after the transition, if every signal is 0.
    pub emission: Emission,
    /// The logarithm of its odds against staying, if every signal is 0. Unused for a stay.
    pub log_odds: f32,
    /// The weights on the centre, in the span's units.
    pub centre: [i8; SIGNALS],
    /// The weights on the logarithm of the odds.
    pub odds: [i8; SIGNALS],
}

impl Reaction {
    /// Fills the transitions that a model never makes.
    pub const UNUSED: Self = Self { emission: Emission::UNUSED, log_odds: 0.0, centre: [0; _], odds: [0; _] };
}

/// What takes the place of a model's emissions and base odds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Response {
    /// What the signals are measured by.
    pub span: Span,
    /// The share of the recent size of changes that is the scale of the noise in [`DRIFT`](super::DRIFT).
    pub drift: f32,
    /// Each transition's.
    pub reactions: PerPair<Reaction>,
}

/// What a response makes of one set of signals, for the transitions out of one state.
#[derive(Clone, Copy)]
pub(crate) struct Leaning {
    /// The intercept of each transition.
    pub(crate) intercepts: [f32; STATES],
    /// The base odds of each switch.
    pub(crate) odds: [f32; STATES],
}

#[inline(always)]
fn weighted(weights: &[i8; SIGNALS], signals: &Signals) -> f32 {
    let terms = weights.iter().zip(signals).map(|(&weight, &signal)| i32::from(weight).wrapping_mul(signal.into()));
    terms.fold(0, i32::wrapping_add) as f32 / SIGNAL_SCALE
}

impl Response {
    /// A stay need not be stable by itself: the signals share in it, and paths are held within the VM's range.
    pub(crate) fn check(&self) -> Result<(), ModelError> {
        for (at, reaction) in self.reactions.as_flattened().iter().enumerate() {
            reaction.emission.check((at / STATES) as u8, (at % STATES) as u8)?;
            if !(-100.0..=100.0).contains(&reaction.log_odds) {
                return Err(ModelError::Rhythm);
            }
        }
        if self.span.is_valid() && (0.0..=10.0).contains(&self.drift) { Ok(()) } else { Err(ModelError::Span) }
    }

    /// The transitions from state `from` to each of the first `states`.
    pub(crate) fn leaning(&self, from: usize, states: u8, signals: &Signals) -> Leaning {
        let mut leaning = Leaning { intercepts: [0.0; _], odds: [0.0; _] };
        let places = leaning.intercepts.iter_mut().zip(&mut leaning.odds);
        let reactions = self.reactions.get(from).into_iter().flatten().take(states.into());
        for (to, (reaction, (intercept, odds))) in reactions.zip(places).enumerate() {
            *intercept = reaction.emission.c + self.span.unit / CENTRE_SCALE * weighted(&reaction.centre, signals);
            if to != from {
                let log = reaction.log_odds + weighted(&reaction.odds, signals) / ODDS_SCALE;
                *odds = exp(bound(log, -LOG_ODDS_BOUND, LOG_ODDS_BOUND));
            }
        }
        leaning
    }
}
