//! The model family. With `y = ln(cores + offset)` and a slow level `L[t] = L[t−1] + λ(y[t−2] − L[t−1])`, a VM goes
//! from state `i` to `j` with a probability that follows local time, and then
//! `y[t] = c_ij + a_ij·y[t−1] + b_ij·L[t] + s_ij·noise`.
//!
//! A model may also have a response, by which `c_ij` and the odds of each transition follow the VM's recent samples.
//! Its [`Parameters`] are a whole model without that.

mod cues;
mod noise;
mod response;
mod rhythm;
mod signals;
mod texture;
mod written;

use serde::{Deserialize, Serialize};

pub use self::cues::Factors;
#[doc(hidden)]
pub use self::cues::{Calendar, Cues, FACTOR_SCALE, TABLES};
pub use self::noise::Noise;
pub(crate) use self::noise::QUANTILES;
pub(crate) use self::response::Leaning;
#[doc(hidden)]
pub use self::response::{CENTRE_SCALE, LOG_ODDS_BOUND, ODDS_SCALE, Reaction, Response};
#[doc(hidden)]
pub use self::rhythm::LOG_FACTOR_BOUND;
pub use self::rhythm::Rhythm;
#[doc(hidden)]
pub use self::signals::{Lately, PERIODS, Precedent, SIGNAL_SCALE, SIGNALS, Signals, Span, Standing, Trail};
pub(crate) use self::texture::Texture;
use crate::math::exp;
use crate::units::Cores;

/// The most hidden states that are fitted.
pub const STATES: usize = 3;

/// The state that an adaptive model has besides: a random walk, for load that no fitted state explains.
pub const DRIFT: usize = STATES;

/// One value for each fitted state, and then one for [`DRIFT`].
pub type PerState<T> = [T; STATES + 1];

/// The probabilities of entering [`DRIFT`] in one step, and of leaving it.
const ENTER_DRIFT: f32 = 0.001;
const LEAVE_DRIFT: f32 = 0.05;

/// One value for each transition, indexed `[from][to]`.
pub type PerPair<T> = [[T; STATES]; STATES];

/// How the load follows from its past, for one transition between states.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Emission {
    /// The intercept.
    pub c: f32,
    /// The weight of the last sample.
    pub a: f32,
    /// The weight of the level.
    pub b: f32,
    /// The scale of the noise.
    pub s: f32,
}

impl Emission {
    /// Fills the transitions that a model with fewer than [`STATES`] states never makes.
    pub const UNUSED: Self = Self { c: 0.0, a: 0.0, b: 0.0, s: 1.0 };

    #[inline(always)]
    pub(crate) fn centre(&self, last: f32, level: f32) -> f32 {
        self.c + self.a * last + self.b * level
    }

    fn check(&self, from: u8, to: u8) -> Result<(), ModelError> {
        if !(1e-5..=100.0).contains(&self.s) {
            return Err(ModelError::Scale { from, to });
        }
        let finite = self.c.abs() <= 100.0 && self.a.abs() <= 10.0 && self.b.abs() <= 10.0;
        if finite { Ok(()) } else { Err(ModelError::Coefficients { from, to }) }
    }
}

/// A model's numbers before they are checked. States are ordered from the least load to the most.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parameters {
    /// The number of states in use, from 1 to [`STATES`].
    pub states: u8,
    /// Cores added before the logarithm is taken.
    pub offset: f32,
    /// The larger of the VM's vCPU count and its observed maximum. No forecast exceeds it, until a sample does.
    pub cap: Cores,
    /// λ, the share of the way that the level moves toward the load in one step.
    pub level_rate: f32,
    /// The distribution of the noise.
    pub noise: Noise,
    /// Whether the filter may enter [`DRIFT`], and tunes the odds and each state's centre and scale to recent samples.
    pub adaptive: bool,
    /// The load after each transition.
    pub emissions: PerPair<Emission>,
    /// The odds of each transition.
    pub rhythm: Rhythm,
}

/// Why [`Parameters`] are not a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says it")]
pub enum ModelError {
    #[error("a model has 1 to 3 states, not {0}")]
    States(u8),
    #[error("the offset must be between 0.001 and 100 cores")]
    Offset,
    #[error("the level's rate must be between 0 and 1")]
    LevelRate,
    #[error("the scale from state {from} to {to} must be between 0.00001 and 100")]
    Scale { from: u8, to: u8 },
    #[error("the coefficients from state {from} to {to} are not finite or are explosive")]
    Coefficients { from: u8, to: u8 },
    #[error("the odds of switching state are out of range")]
    Rhythm,
    #[error("the span, the period or the drift of the response is out of range")]
    Span,
}

/// One VM's load model, known to be finite and stable.
///
/// A text format such as JSON holds all of it. A binary format holds only the [plain](Model::plain) model.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Model {
    pub(crate) parameters: Parameters,
    pub(crate) response: Option<Response>,
}

impl TryFrom<Parameters> for Model {
    type Error = ModelError;

    fn try_from(raw: Parameters) -> Result<Self, ModelError> {
        Self::check(&raw).map(|()| Self { parameters: raw, response: None })
    }
}

impl Model {
    pub(crate) fn check(raw: &Parameters) -> Result<(), ModelError> {
        let require = |holds: bool, error| if holds { Ok(()) } else { Err(error) };
        require((1..=STATES as u8).contains(&raw.states), ModelError::States(raw.states))?;
        require((0.001..=100.0).contains(&raw.offset), ModelError::Offset)?;
        require((0.0..=1.0).contains(&raw.level_rate), ModelError::LevelRate)?;
        require(raw.rhythm.is_valid(), ModelError::Rhythm)?;
        for (from, row) in (0..STATES as u8).zip(&raw.emissions) {
            for (to, emission @ &Emission { a, b, .. }) in (0..STATES as u8).zip(row) {
                emission.check(from, to)?;
                // Only a stay repeats, so only a stay can explode. Load and level are an AR(2): these are its triangle.
                let rate = raw.level_rate;
                let trace = a + 1.0 - rate;
                let determinant = a * (1.0 - rate) - b * rate;
                let stable = from != to || (a + b <= 1.001 && determinant <= 1.001 && trace + determinant >= -1.001);
                require(stable, ModelError::Coefficients { from, to })?;
            }
        }
        Ok(())
    }

    /// The model of a VM with too little history: it stays near its last sample, but at any step may take all of its
    /// `vcpus` with a probability of about one in ten.
    #[must_use]
    pub fn cautious(vcpus: Cores) -> Self {
        const OFFSET: f32 = 0.5;
        let hold = Emission { c: 0.0, a: 1.0, b: 0.0, s: 0.05 };
        let fill = Emission { c: libm::logf(vcpus.get() + OFFSET), a: 0.0, b: 0.0, s: 0.02 };
        let fall = Emission { c: 0.0, a: 0.0, b: 1.0, s: 0.1 };
        let parameters = Parameters {
            states: 2,
            offset: OFFSET,
            cap: vcpus,
            level_rate: 0.1,
            noise: Noise::Heavy,
            adaptive: false,
            emissions: [[hold, fill, Emission::UNUSED], [fall, fill, Emission::UNUSED], [Emission::UNUSED; STATES]],
            rhythm: Rhythm::Constant([[0.0, 0.12, 0.0], [0.12, 0.0, 0.0], [0.0; STATES]]),
        };
        Self { parameters, response: None }
    }

    /// The numbers of the [plain](Model::plain) model.
    #[must_use]
    pub const fn parameters(&self) -> &Parameters {
        &self.parameters
    }

    /// The model without its response to recent samples, if it has one.
    #[must_use]
    pub const fn plain(&self) -> Self {
        Self { parameters: self.parameters, response: None }
    }

    /// The same model with this response.
    #[doc(hidden)]
    pub fn with_response(self, response: Response) -> Result<Self, ModelError> {
        response.check().map(|()| Self { response: Some(response), ..self })
    }

    /// Its response.
    #[doc(hidden)]
    #[must_use]
    pub const fn response(&self) -> Option<&Response> {
        self.response.as_ref()
    }

    /// The probability of each transition out of state `from`, with these factors on the odds of switching up and down.
    /// A response's `leaning` takes the place of the base odds.
    pub(crate) fn row(&self, from: usize, leaning: Option<&Leaning>, [up, down]: [f32; 2]) -> PerState<f32> {
        let states = usize::from(self.parameters.states);
        let (enter, leave) = if self.parameters.adaptive { (ENTER_DRIFT, LEAVE_DRIFT) } else { (0.0, 1.0) };
        let mut row = [0.0; STATES + 1];
        let mut drift = enter;
        let odds = leaning.map(|leaning| &leaning.odds).or(self.parameters.rhythm.base_odds().get(from));
        if let Some(odds) = odds.filter(|_| from < states) {
            for (to, (chance, odds)) in row.iter_mut().zip(odds).enumerate().take(states) {
                *chance = if to == from { 1.0 } else { odds * if to > from { up } else { down } };
            }
        } else {
            // Drift, or a state that only an earlier model had.
            row.iter_mut().take(states).for_each(|chance| *chance = 1.0);
            drift = 1.0 - leave;
        }
        let share = (1.0 - drift) / row.iter().sum::<f32>();
        row = row.map(|chance| chance * share);
        row[DRIFT] = drift;
        row
    }

    pub(crate) fn log_of(&self, load: Cores) -> f32 {
        libm::logf(load.get() + self.parameters.offset)
    }

    pub(crate) fn cores_of(&self, y: f32) -> Cores {
        Cores::saturating(exp(y) - self.parameters.offset)
    }
}
