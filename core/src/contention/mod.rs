//! Predicts CPU Ready with a linear equation over a closed set of regressors (van Beek, Oikonomou and Iosup, eq. 1).
//! [`observe`] keeps each VM's [`Recent`] past, and a [`Predictor`], which the host fits, turns that and the load into
//! [`Ready`].
//!
//! Every load here is *usage*. Demand includes the wait that is being predicted, so it must never be passed. Only
//! `+ - * /` are used and host sums are integers, so every target and every order of VMs gives the same bits.

mod predictor;
mod recent;
mod regressors;
#[cfg(test)]
mod tests;

pub use predictor::Predictor;
pub use recent::{LONGEST_GAP, Reading, Recent, observe};
pub use regressors::{Guest, Regressor, Regressors, regressors};
use serde::{Deserialize, Serialize};

/// A number that the predictor cannot use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ContentionError {
    /// Not between 0 and 100.
    #[error("CPU Ready must be between 0 and 100 %")]
    Ready,
    /// Infinite or not a number.
    #[error("a coefficient of the Ready predictor must be finite")]
    Coefficient,
    /// A value in a [`Recent`] that no run of samples produces.
    #[error("a VM's record of Ready is out of range")]
    Recent,
}

/// The percentage of time that a vCPU waited for a core, averaged over a VM's vCPUs: between 0 and 100.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(try_from = "f32")]
pub struct Ready(f32);

impl Ready {
    /// Waiting all the time.
    pub const MAX: Self = Self(100.0);

    /// The nearest valid percentage. NaN becomes 100, so that it never passes as below a limit.
    #[must_use]
    pub fn saturating(percent: f32) -> Self {
        Self(crate::units::saturate(percent, Self::MAX.0))
    }

    /// The percentage.
    #[must_use]
    pub const fn get(self) -> f32 {
        self.0
    }
}

impl TryFrom<f32> for Ready {
    type Error = ContentionError;

    fn try_from(percent: f32) -> Result<Self, ContentionError> {
        let valid = (0.0..=Self::MAX.0).contains(&percent);
        valid.then_some(Self(percent)).ok_or(ContentionError::Ready)
    }
}
