//! Folds many days into one, or many hours into one, by local time.

use std::collections::BTreeMap;

use plimsoll_core::units::Moment;

/// Weighted means of values, by their place on an axis.
#[derive(Clone, Default)]
pub(super) struct Profile {
    /// By the second of the day or hour that they stand at, the weighted sum and the weight.
    parts: BTreeMap<u32, (f64, f64)>,
}

impl Profile {
    /// The mean of `values` in each hour of the day, leaving out NaN.
    pub(super) fn of(moments: &[Moment], values: impl IntoIterator<Item = impl Into<f64>>) -> Self {
        let mut profile = Self::default();
        moments.iter().zip(values).for_each(|(&moment, value)| profile.add_by_hour(moment, value.into(), 1.0));
        profile
    }

    /// Whole hours hide the jobs that run every hour, which would drown the rhythm of the day.
    pub(super) fn add_by_hour(&mut self, moment: Moment, value: f64, weight: f64) {
        self.add(moment.second_of_day() / 3600 * 3600 + 1800, value, weight);
    }

    pub(super) fn add_by_minute(&mut self, moment: Moment, value: f64, weight: f64) {
        self.add(moment.second_of_day() % 3600 / 60 * 60, value, weight);
    }

    fn add(&mut self, second: u32, value: f64, weight: f64) {
        if !value.is_nan() {
            let part = self.parts.entry(second).or_default();
            *part = (part.0 + weight * value, part.1 + weight);
        }
    }

    /// Each part's place in hours, and its mean.
    pub(super) fn points(&self) -> impl Iterator<Item = (f64, f64)> {
        self.parts.iter().map(|(&second, (sum, weight))| (f64::from(second) / 3600.0, sum / weight))
    }

    /// Whether there are enough parts for a line.
    pub(super) fn is_drawable(&self) -> bool {
        self.parts.len() > 1
    }
}
