//! The fitted equation: what the host pushes over the link, and the answers that it gives.

use serde::{Deserialize, Serialize};

use super::regressors::{Values, served_share};
use super::{ContentionError, Guest, Ready, Regressor, Regressors, regressors};
use crate::units::{Cores, Slot};

/// One host's Ready as a linear function of the [`Regressor`]s. On the wire it is the intercept, then a weight for each.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "RawPredictor")]
pub struct Predictor {
    intercept: f32,
    weights: Values,
}

#[derive(Deserialize)]
struct RawPredictor {
    intercept: f32,
    weights: Values,
}

impl TryFrom<RawPredictor> for Predictor {
    type Error = ContentionError;

    fn try_from(RawPredictor { intercept, weights }: RawPredictor) -> Result<Self, ContentionError> {
        let finite = intercept.is_finite() && weights.iter().all(|weight| weight.is_finite());
        finite.then_some(Self { intercept, weights }).ok_or(ContentionError::Coefficient)
    }
}

impl Predictor {
    /// The equation with these terms. A regressor that is left out has no weight.
    ///
    /// # Errors
    /// If a coefficient is not finite.
    pub fn new(intercept: f32, terms: impl IntoIterator<Item = (Regressor, f32)>) -> Result<Self, ContentionError> {
        let mut weights = Values::default();
        for (regressor, weight) in terms {
            weights[regressor as usize] += weight;
        }
        RawPredictor { intercept, weights }.try_into()
    }

    /// The constant term, in percent.
    #[must_use]
    pub const fn intercept(&self) -> f32 {
        self.intercept
    }

    /// The coefficient of one regressor.
    #[must_use]
    pub const fn weight(&self, regressor: Regressor) -> f32 {
        self.weights[regressor as usize]
    }

    /// The equation's value, held within 0 to 100 %.
    #[must_use]
    pub fn apply(&self, regressors: &Regressors) -> Ready {
        let terms = self.weights.iter().zip(&regressors.0);
        Ready::saturating(terms.fold(self.intercept, |sum, (weight, value)| sum + weight * value))
    }

    /// The Ready of each of a host's VMs, in order, in a step after `now` in which they have the usage that `guests`
    /// states. `None` is *unavailable*, for the reasons that [`regressors()`] gives.
    ///
    /// `now` is the last step that was observed. The lagged regressors keep their values of `now` for any step ahead, so
    /// no prediction feeds on another and the error cannot compound.
    pub fn forecast<'a>(
        &self,
        now: Slot,
        guests: impl Iterator<Item = Guest<'a>> + Clone,
    ) -> impl Iterator<Item = Option<Ready>> {
        let next = Slot(now.0.saturating_add(1));
        regressors(next, guests).map(|regressors| Some(self.apply(&regressors?)))
    }

    /// As [`Self::forecast`], where `guests` states forecasts of *demand* on a host of `capacity`.
    ///
    /// What exceeds the capacity is waited for and not used. Taken for usage, it would lie far outside anything that the
    /// equation was fitted to, and give 0 or 100 %.
    pub fn forecast_from_demand<'a>(
        &self,
        now: Slot,
        capacity: Cores,
        guests: impl Iterator<Item = Guest<'a>> + Clone,
    ) -> impl Iterator<Item = Option<Ready>> {
        let share = served_share(Slot(now.0.saturating_add(1)), capacity, guests.clone());
        self.forecast(now, guests.map(move |guest| guest.scaled(share)))
    }
}
