//! Scores forecasts and risks on history that the models were not fitted on, beside rules that need no model.
//!
//! A [`Trial`] says which samples are scored. [`Trial::forecasts`] gives what a [`Method`] said about one VM, and
//! [`Losses`] sums it up. [`HostLoad`] gives a host's overflows and the simple [`RiskRule`]s, and [`Calibration`] sets
//! the risks that were said against what happened. [`Forecasts`] and [`Risks`] collect these for a fleet, and a
//! [`Verdict`] says who wins.

mod forecasts;
mod risk;
mod scores;
#[cfg(test)]
mod tests;
mod verdict;

use plimsoll_core::sampler::MAX_STEPS;
use plimsoll_core::units::Moment;
use plimsoll_data::Grid;

pub(crate) use self::forecasts::median;
pub use self::forecasts::{Case, Losses, Method};
pub use self::risk::{Band, Calibration, HostLoad, RiskRule};
pub use self::scores::{Entrant, FleetLosses, Forecasts, Risks};
pub use self::verdict::{Contest, Verdict};

/// How a history is divided, and when and how far ahead it is forecast.
#[derive(Clone, Copy, Debug)]
pub struct Trial<'a> {
    /// The moment of each sample of the whole history.
    pub moments: &'a [Moment],
    /// The index of the first forecast. Models and rules learn from the samples before it.
    pub from: usize,
    /// The steps between forecasts.
    pub every: usize,
    /// The steps that each looks ahead.
    pub horizon: usize,
    /// After this many steps without a sample, a VM's load is unknown.
    pub stale_steps: usize,
    /// The seed of the sampled paths.
    pub seed: u32,
}

impl Trial<'_> {
    /// The same, within the longest horizon of a risk.
    pub fn of_risks(self) -> Self {
        Self { horizon: self.horizon.min(MAX_STEPS), ..self }
    }

    /// The index of the last sample that each forecast may see. Its whole horizon lies within the history.
    pub fn decisions(&self) -> impl ExactSizeIterator<Item = usize> + use<> {
        (self.from..self.moments.len().saturating_sub(self.horizon)).step_by(self.every)
    }

    /// `samples`, with each gap filled by the last sample until that is stale.
    pub fn held(&self, samples: &[f32]) -> Vec<f32> {
        let mut last = f32::NAN;
        let mut age = 0;
        let hold = |&sample: &f32| {
            (last, age) = if sample.is_nan() { (last, age + 1) } else { (sample, 0) };
            if age < self.stale_steps { last } else { f32::NAN }
        };
        samples.iter().map(hold).collect()
    }
}

/// Three fifths of the samples, in whole days where that leaves a day on each side.
pub fn default_split(grid: Grid) -> usize {
    let day = (86_400 / grid.step_seconds()) as usize;
    let split = grid.len() * 3 / 5;
    if grid.len() >= 3 * day { (split + day / 2) / day * day } else { split }
}

/// The values that are not NaN, in ascending order.
fn sorted(values: impl Iterator<Item = f32>) -> Vec<f32> {
    let mut values: Vec<f32> = values.filter(|value| !value.is_nan()).collect();
    values.sort_unstable_by(f32::total_cmp);
    values
}
