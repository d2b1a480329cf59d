//! `[schedule]`: the hours of the week in which Plimsoll may pack and switch hosts off, and the dates on which it may not.

use std::fmt;
use std::str::FromStr;

use jiff::civil::{Date, DateTime};
use serde::{Deserialize, Serialize};

const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const DAY_MINUTES: u16 = 24 * 60;

/// `[schedule]`. Its times are local to the cluster file's zone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Schedule {
    /// When VMs may be moved without need. Left out, always.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub packing: Option<Vec<Window>>,
    /// When hosts may be switched off. Left out, always.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub power: Option<Vec<Window>>,
    /// Whether an overload is relieved, and a broken rule mended, while packing is closed.
    pub relief_anytime: bool,
    /// `[[schedule.freeze]]`: dates on which the windows stay closed.
    #[serde(rename = "freeze", skip_serializing_if = "Vec::is_empty")]
    pub freezes: Vec<Freeze>,
}

impl Default for Schedule {
    fn default() -> Self {
        Self { packing: None, power: None, relief_anytime: true, freezes: Vec::new() }
    }
}

/// What a window or a freeze is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    /// Moving VMs without need.
    Packing,
    /// Switching hosts off.
    Power,
}

impl Schedule {
    /// Whether an activity is allowed at a local time.
    pub fn allows(&self, activity: Activity, now: DateTime) -> bool {
        let windows = if activity == Activity::Packing { &self.packing } else { &self.power };
        windows.as_ref().is_none_or(|windows| windows.iter().any(|window| window.contains(now)))
            && !self.freezes.iter().any(|freeze| freeze.stops(activity, now.date()))
    }

    pub(super) fn check(&self) -> Result<(), String> {
        match self.freezes.iter().find(|freeze| freeze.until < freeze.from) {
            Some(Freeze { from, until, .. }) => Err(format!("a freeze ends on {until}, before it starts on {from}")),
            None => Ok(()),
        }
    }
}

/// Whole days on which nothing is packed or switched off.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Freeze {
    /// The first day.
    #[serde(deserialize_with = "date")]
    pub from: Date,
    /// The last day.
    #[serde(deserialize_with = "date")]
    pub until: Date,
    /// What it stops. Left out, both.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub only: Option<Activity>,
}

impl Freeze {
    fn stops(&self, activity: Activity, day: Date) -> bool {
        (self.from..=self.until).contains(&day) && self.only.is_none_or(|only| only == activity)
    }
}

/// A date in quotes, or as TOML writes one.
fn date<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Date, D::Error> {
    let value = toml::Value::deserialize(deserializer)?;
    let text =
        value.as_str().map_or_else(|| value.as_datetime().map(ToString::to_string).unwrap_or_default(), Into::into);
    Date::strptime("%Y-%m-%d", &text)
        .map_err(|_| serde::de::Error::custom(format!("{text:?} is not a date such as 2027-12-24")))
}

/// Hours of the week, such as `22:00-06:00`, `Sat,Sun` or `Mon-Fri 22:00-06:00`. The days are those on which it opens.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Window {
    text: String,
    /// From Monday on.
    days: [bool; 7],
    /// The minute of the day at which it opens.
    opens: u16,
    minutes: u16,
}

impl Window {
    fn contains(&self, now: DateTime) -> bool {
        let day = now.weekday().to_monday_zero_offset() as usize;
        let minute = now.hour() as u16 * 60 + now.minute() as u16;
        let is_open = |day: usize, minute| self.days[day] && (self.opens..self.opens + self.minutes).contains(&minute);
        is_open(day, minute) || is_open((day + 6) % 7, minute + DAY_MINUTES)
    }
}

impl FromStr for Window {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let plain = text.to_lowercase().replace(['–', '—'], "-");
        let (days, hours) = plain.split_at(plain.find(|c: char| c.is_ascii_digit()).unwrap_or(plain.len()));
        let parsed = parse_days(days.trim()).zip(parse_hours(hours.trim())).filter(|_| !plain.trim().is_empty());
        let (days, (opens, minutes)) = parsed.ok_or_else(|| {
            format!("{text:?} is not a window such as \"22:00-06:00\", \"Sat,Sun\" or \"Mon-Fri 22:00-06:00\"")
        })?;
        Ok(Self { text: text.into(), days, opens, minutes })
    }
}

fn parse_days(text: &str) -> Option<[bool; 7]> {
    let day = |word: &str| DAYS.iter().position(|day| word.trim().len() >= 2 && day.starts_with(word.trim()));
    let mut days = [text.is_empty(); 7];
    for part in text.split(',').filter(|part| !part.trim().is_empty()) {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        let (first, last) = (day(first)?, day(last)?);
        (0..=(last + 7 - first) % 7).for_each(|offset| days[(first + offset) % 7] = true);
    }
    Some(days)
}

/// The minute at which it opens, and how long it lasts.
fn parse_hours(text: &str) -> Option<(u16, u16)> {
    if text.is_empty() {
        return Some((0, DAY_MINUTES));
    }
    let minute = |time: &str| {
        let (hour, minute) = time.trim().split_once(':').unwrap_or((time.trim(), "0"));
        let (hour, minute) = (u16::from(hour.parse::<u8>().ok()?), u16::from(minute.parse::<u8>().ok()?));
        Some(hour * 60 + minute).filter(|&total| minute < 60 && total <= DAY_MINUTES)
    };
    let (opens, closes) = text.split_once('-')?;
    let (opens, closes) = (minute(opens)?, minute(closes)?);
    (opens != closes).then(|| (opens, if closes > opens { closes - opens } else { closes + DAY_MINUTES - opens }))
}

impl TryFrom<String> for Window {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Window> for String {
    fn from(window: Window) -> Self {
        window.text
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Cluster;

    #[test]
    fn a_night_belongs_to_the_day_on_which_it_opens() {
        let window: Window = "mon – FRIDAY 22:00 - 6".parse().unwrap();
        // The 2nd is a Monday.
        for (time, open) in [
            ("02T05:00", false),
            ("02T22:00", true),
            ("03T05:59", true),
            ("03T06:00", false),
            ("07T05:00", true),
            ("07T23:00", false),
        ] {
            assert_eq!(window.contains(format!("2026-03-{time}").parse().unwrap()), open, "{time}");
        }
        for text in ["", "22:00", "25:00-06:00", "Mon-Fry", "06:00-06:00", "10pm-6am", "T 1-2"] {
            assert!(text.parse::<Window>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_freeze_holds_through_its_last_day() {
        let text = "[[schedule.freeze]]\nfrom = 2026-12-20\nuntil = '2026-12-27'\nonly = 'power'";
        let schedule = text.parse::<Cluster>().unwrap().schedule;
        let allows = |activity, time: &str| schedule.allows(activity, time.parse().unwrap());
        assert!(!allows(Activity::Power, "2026-12-27T23:59") && allows(Activity::Power, "2026-12-28T00:00"));
        assert!(allows(Activity::Packing, "2026-12-24T12:00"));
    }
}
