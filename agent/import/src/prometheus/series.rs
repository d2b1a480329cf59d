//! The times that a query is evaluated at, and the series that come back.

use std::collections::BTreeMap;

/// Equally spaced times, in seconds since the epoch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Points {
    pub(crate) start: i64,
    pub(crate) step: i64,
    pub(crate) count: usize,
}

impl Points {
    /// The multiples of `step` from `from` and before `until`.
    pub(crate) fn between(from: i64, until: i64, step: i64) -> Self {
        let ceiling = |time: i64| (time + step - 1) / step;
        Self { start: ceiling(from) * step, step, count: (ceiling(until) - ceiling(from)).max(0) as usize }
    }

    /// At most `count` points, from the one at `index`.
    pub(crate) fn part(self, index: usize, count: usize) -> Self {
        Self { start: self.time(index), count: count.min(self.count - index), ..self }
    }

    /// These points, after one more.
    pub(crate) fn with_previous(self) -> Self {
        Self { start: self.start - self.step, count: self.count + 1, ..self }
    }

    pub(crate) fn time(self, index: usize) -> i64 {
        self.start + index as i64 * self.step
    }
}

pub(crate) type Labels = BTreeMap<String, String>;

/// The answer to a query: for each set of labels, a value at each point, or NaN.
#[derive(Debug, Default)]
pub(crate) struct Matrix(pub(crate) BTreeMap<Labels, Vec<f64>>);

impl Matrix {
    /// The series with exactly these labels, as a function of the index; NaN if there is none.
    pub(crate) fn of(&self, labels: &Labels) -> impl Fn(usize) -> f64 + use<'_> {
        let values = self.0.get(labels);
        move |index| values.map_or(f64::NAN, |values| values[index])
    }

    /// How fast each counter rose between one point and the next, given when it was scraped. There is one value
    /// fewer than there are points.
    ///
    /// PromQL's `rate` needs two scrapes inside the step, and takes time without scrapes as time without load.
    pub(crate) fn rates(mut self, scraped: &Self, step: i64) -> Self {
        for (labels, values) in &mut self.0 {
            let time = scraped.of(labels);
            let rate = |index: usize| {
                let rise = values[index] - values[index - 1];
                let seconds = time(index) - time(index - 1);
                // A fall is a restart and a long wait is a gap: neither says what the load was.
                let is_known = rise >= 0.0 && seconds > 0.0 && seconds < 1.75 * step as f64;
                if is_known { rise / seconds } else { f64::NAN }
            };
            *values = (1..values.len()).map(rate).collect();
        }
        self
    }
}

/// The value of a label; empty if it has none, as in PromQL.
pub(crate) fn label<'a>(labels: &'a Labels, name: &str) -> &'a str {
    labels.get(name).map_or("", String::as_str)
}
