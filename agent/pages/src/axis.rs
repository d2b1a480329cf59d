//! Axes: how values map to positions, and which of them get a label.

use std::ops::Range;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use plotters::coord::ranged1d::{KeyPointHint, NoDefaultFormatting, Ranged, ValueFormatter};
use plotters::coord::types::RangedCoordf64;
use plotters::data::float::FloatPrettyPrinter;

const HOUR: i64 = 3600;

/// One axis of a [`Chart`](crate::Chart). Unless a range is given, it spans the data.
#[derive(Clone, Debug)]
pub struct Axis {
    pub(crate) title: String,
    kind: Kind,
    least: Option<f64>,
    most: Option<f64>,
}

#[derive(Clone, Debug)]
enum Kind {
    Linear,
    Log,
    Hours,
    Unlabelled,
    Time(TimeZone),
}

impl Axis {
    /// An evenly divided axis.
    #[must_use]
    pub fn linear(title: &str) -> Self {
        Self { title: title.to_owned(), kind: Kind::Linear, least: None, most: None }
    }

    /// A logarithmic axis. Values below `floor`, zero among them, are drawn at the floor.
    #[must_use]
    pub fn log(title: &str, floor: f64) -> Self {
        Self { kind: Kind::Log, least: Some(floor), ..Self::linear(title) }
    }

    /// An axis of seconds since the Unix epoch, labelled in local time.
    #[must_use]
    pub fn time(zone: TimeZone) -> Self {
        Self { kind: Kind::Time(zone), ..Self::linear("") }
    }

    /// One day, in hours from midnight.
    #[must_use]
    pub fn hours() -> Self {
        Self { kind: Kind::Hours, ..Self::linear("").starting_at(0.0).ending_at(24.0) }
    }

    /// An evenly divided axis whose values mean nothing to the reader.
    #[must_use]
    pub fn unlabelled() -> Self {
        Self { kind: Kind::Unlabelled, ..Self::linear("") }
    }

    /// Starts the axis at a fixed value.
    #[must_use]
    pub fn starting_at(self, least: f64) -> Self {
        Self { least: Some(least), ..self }
    }

    /// Ends the axis at a fixed value.
    #[must_use]
    pub fn ending_at(self, most: f64) -> Self {
        Self { most: Some(most), ..self }
    }

    pub(crate) fn is_labelled(&self) -> bool {
        !matches!(self.kind, Kind::Unlabelled)
    }

    /// Settles the range, leaving `margin` of it free at each open end.
    pub(crate) fn spanning(&self, values: impl Iterator<Item = f64>, margin: f64) -> Scale {
        let finite = values.filter(|value| value.is_finite());
        let (low, high) = finite.fold((f64::INFINITY, f64::NEG_INFINITY), |(a, b), v| (a.min(v), b.max(v)));
        let (low, high) = if low <= high { (low, high) } else { (0.0, 1.0) };
        let room = (high - self.least.unwrap_or(low)) * margin;
        let least = self.least.unwrap_or(low - room);
        let most = self.most.unwrap_or(if matches!(self.kind, Kind::Log) { high * 1.5 } else { high + room });
        let most = match self.kind {
            Kind::Log => most.max(least * 10.0),
            _ if most > least => most,
            _ => least + 1.0,
        };
        Scale { kind: self.kind.clone(), least, most }
    }
}

/// An axis whose range is settled.
pub(crate) struct Scale {
    kind: Kind,
    least: f64,
    most: f64,
}

impl Scale {
    /// Whole local hours or days, at the finest spacing that gives at most `count` of them.
    fn clock_ticks(&self, zone: &TimeZone, count: usize) -> Vec<f64> {
        let offset = |second| Timestamp::from_second(second).map_or(0, |at| i64::from(zone.to_offset(at).seconds()));
        let least_hours = ((self.most - self.least) / HOUR as f64 / count as f64).ceil() as i64;
        let hours = [1, 2, 3, 6, 12].into_iter().find(|&hours| hours >= least_hours);
        let spacing = hours.unwrap_or((least_hours + 23) / 24 * 24) * HOUR;
        let first = self.least as i64 / spacing * spacing;
        let ticks = (-1..=count as i64 + 2).map(|index| first + index * spacing);
        ticks.map(|local| (local - offset(local - offset(local))) as f64).collect()
    }
}

impl Ranged for Scale {
    type FormatOption = NoDefaultFormatting;
    type ValueType = f64;

    fn map(&self, value: &f64, (start, end): (i32, i32)) -> i32 {
        let warp = |value: f64| if matches!(self.kind, Kind::Log) { value.ln() } else { value };
        let share =
            (warp(value.clamp(self.least, self.most)) - warp(self.least)) / (warp(self.most) - warp(self.least));
        start + (share * f64::from(end - start)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, hint: Hint) -> Vec<f64> {
        let count = hint.max_num_points();
        let mut ticks = match &self.kind {
            _ if count == 0 => Vec::new(),
            Kind::Linear => RangedCoordf64::from(self.range()).key_points(count),
            Kind::Log => (-9..12).map(|power| 10f64.powi(power)).collect(),
            Kind::Hours => (0..=24).step_by(4).map(f64::from).collect(),
            Kind::Unlabelled => Vec::new(),
            Kind::Time(zone) => self.clock_ticks(zone, count),
        };
        ticks.retain(|tick| (self.least - 1e-12..=self.most + 1e-12).contains(tick));
        ticks
    }

    fn range(&self) -> Range<f64> {
        self.least..self.most
    }
}

impl ValueFormatter<f64> for Scale {
    fn format_ext(&self, value: &f64) -> String {
        if matches!(self.kind, Kind::Hours) {
            return format!("{value:02}:00");
        }
        let Kind::Time(zone) = &self.kind else {
            // Ticks are sums of steps, so zero may come as a tiny negative number.
            let value = if value.abs() < 1e-12 { 0.0 } else { *value };
            return FloatPrettyPrinter { allow_scientific: false, min_decimal: 0, max_decimal: 6 }.print(value);
        };
        let Ok(at) = Timestamp::from_second(*value as i64) else { return String::new() };
        let local = zone.to_datetime(at);
        local.strftime(if local.hour() == 0 { "%a %-d %b" } else { "%H:%M" }).to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(scale: &Scale, count: usize) -> Vec<String> {
        scale.key_points(count).iter().map(|tick| scale.format_ext(tick)).collect()
    }

    #[test]
    fn days_are_labelled_at_local_midnight_across_a_change_of_clocks() {
        let friday_noon = 1_382_702_400.0;
        let axis = Axis::time(TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap());
        let scale = axis.spanning([friday_noon, friday_noon + 3.0 * 86_400.0].into_iter(), 0.0);
        assert_eq!(labels(&scale, 4), ["Sat 26 Oct", "Sun 27 Oct", "Mon 28 Oct"]);
    }

    #[test]
    fn zero_has_no_sign() {
        let scale = Axis::linear("").spanning([-0.2, 0.1].into_iter(), 0.0);
        assert_eq!([-0.0, -1e-17].map(|zero| scale.format_ext(&zero)), ["0", "0"]);
    }

    #[test]
    fn zero_sits_on_the_floor_of_a_log_axis() {
        let scale = Axis::log("", 0.01).ending_at(1.0).spanning([0.0, 0.5].into_iter(), 0.0);
        assert_eq!([0.0, 0.1, 1.0].map(|value| scale.map(&value, (0, 100))), [0, 50, 100]);
        assert_eq!(labels(&scale, 8), ["0.01", "0.1", "1"]);
    }
}
