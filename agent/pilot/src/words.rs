//! Figures and times as the console and the commands word them.

use jiff::Timestamp;
use jiff::tz::TimeZone;
pub(crate) use plimsoll_pages::wording::counted as count;
use plimsoll_pages::wording::{listed, rough};

/// Thousands apart, and a decimal or two only where the number is small.
pub(crate) fn figure(number: impl Into<f64>) -> String {
    let number: f64 = number.into();
    if number.abs() < 1.0 { ((number * 100.0).round() / 100.0 + 0.0).to_string() } else { rough(number) }
}

/// A figure with its unit, or `unknown`.
pub(crate) fn amount(number: Option<impl Into<f64>>, unit: &str) -> String {
    number.map_or_else(|| "unknown".into(), |number| format!("{}\u{a0}{unit}", figure(number)).trim_end().into())
}

/// The local time, with the day unless that is today.
pub(crate) fn clock(time: Timestamp, now: Timestamp, zone: &TimeZone) -> String {
    let [local, today] = [time, now].map(|time| zone.to_datetime(time));
    local.strftime(if local.date() == today.date() { "%H:%M" } else { "%-d %b %H:%M" }).to_string()
}

/// A message with each of its stamps as a local time.
pub(crate) fn localised(message: &str, zone: &TimeZone) -> String {
    let word = |word: &str| {
        let stamp = word.trim_end_matches(|c: char| !c.is_alphanumeric());
        match stamp.parse::<Timestamp>() {
            Ok(time) => format!("{}{}", zone.to_datetime(time).strftime("%-d %b %H:%M"), &word[stamp.len()..]),
            Err(_) => word.to_owned(),
        }
    };
    message.split_inclusive(' ').map(word).collect()
}

/// A share as a whole percentage.
pub(crate) fn hundredths(share: impl Into<f64>) -> String {
    format!("{:.0}\u{a0}%", 100.0 * share.into())
}

/// A clause that starts with a word of ours, as a sentence.
pub(crate) fn sentence(clause: &str) -> String {
    let mut text = told(clause);
    text.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
    text
}

/// The same for a message that may start with a name, which keeps its case.
pub(crate) fn told(message: &str) -> String {
    message.trim_end_matches('.').to_owned() + "."
}

/// `a`, `a and b`, `a, b and 7 more`
pub(crate) fn list(names: &[&str]) -> String {
    listed(names, if names.len() > 3 { 2 } else { 3 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_and_names_read_as_people_write_them() {
        assert_eq!([0.004, 0.25, 12.34, 99.99, 1234567.8].map(figure), ["0", "0.25", "12.3", "100", "1,234,568"]);
        assert_eq!([sentence("it is empty"), told("h1 is unknown.")], ["It is empty.", "h1 is unknown."]);
        assert_eq!([list(&["a", "b", "c"]), list(&["a", "b", "c", "d"])], ["a, b and c", "a, b and 2 more"]);
    }
}
