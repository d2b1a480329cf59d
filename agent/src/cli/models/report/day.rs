//! Folds many days into one, by local time.

use std::collections::BTreeMap;

use plimsoll_core::units::Moment;

/// Finer steps are averaged into parts of the day this long.
const LEAST_PART_SECONDS: u32 = 300;

pub(super) fn hour(moment: Moment) -> f64 {
    f64::from(moment.second_of_day()) / 3600.0
}

/// Weighted means by time of day.
#[derive(Clone, Default)]
pub(super) struct Profile {
    /// By the second at which the part starts, the weighted sum and the weight.
    parts: BTreeMap<u32, (f64, f64)>,
}

impl Profile {
    /// The mean of `values`, leaving out NaN.
    pub(super) fn of(moments: &[Moment], values: impl IntoIterator<Item = impl Into<f64>>) -> Self {
        let mut profile = Self::default();
        moments.iter().zip(values).for_each(|(&moment, value)| profile.add(moment, value.into(), 1.0));
        profile
    }

    pub(super) fn add(&mut self, moment: Moment, value: f64, weight: f64) {
        if !value.is_nan() {
            let part = self.parts.entry(moment.second_of_day() / LEAST_PART_SECONDS * LEAST_PART_SECONDS).or_default();
            *part = (part.0 + weight * value, part.1 + weight);
        }
    }

    /// Each part's hour and mean.
    pub(super) fn points(&self) -> impl Iterator<Item = (f64, f64)> {
        self.parts.iter().map(|(&second, (sum, weight))| (f64::from(second) / 3600.0, sum / weight))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }
}
