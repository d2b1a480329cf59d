//! What is kept of one VM as time passes: its samples, and the model that was fitted to them.

use jiff::Timestamp;
use plimsoll_core::contention::Ready;
use plimsoll_core::model::Model;
use plimsoll_core::units::{Cores, Slot};
use serde::{Deserialize, Serialize};

use crate::Grid;

/// One step of one VM. A missing sample has no entry.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    /// The step ended `slot × step_seconds` after the Unix epoch.
    pub slot: Slot,
    pub usage: Cores,
    /// Usage, plus run-queue wait while the host was near saturation. Models are fitted to this.
    pub demand: Cores,
    pub ready: Option<Ready>,
    /// The memory that it took on its host at the end of the step, as the host measured it. Never the guest's own figure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory_gib: Option<f32>,
}

/// One `value` for each index of `grid`, and NaN where there is none.
pub fn series(grid: Grid, samples: &[Sample], value: impl Fn(&Sample) -> Option<f32>) -> Vec<f32> {
    let mut values = vec![f32::NAN; grid.len()];
    for (index, value) in samples.iter().filter_map(|sample| grid.index(sample.slot).zip(value(sample))) {
        values[index] = value;
    }
    values
}

/// The same, unless no sample has that `value`.
pub fn optional_series(grid: Grid, samples: &[Sample], value: impl Fn(&Sample) -> Option<f32>) -> Option<Vec<f32>> {
    samples.iter().any(|sample| value(sample).is_some()).then(|| series(grid, samples, value))
}

/// A model, and what it was fitted to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fitted {
    pub model: Model,
    /// When it was fitted.
    pub time: Timestamp,
    /// The number of samples that it was fitted to.
    pub samples: u32,
    /// Whether the fit's chains agreed.
    pub converged: bool,
}
