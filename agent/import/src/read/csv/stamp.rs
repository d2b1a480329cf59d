//! Reads one stamp as exporters, spreadsheets and people write it. What it leaves open, the clock settles.

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

use crate::read::{DateOrder, quoted};

/// Days from a spreadsheet's day 0 to the Unix epoch.
const SERIAL_EPOCH: f64 = 25_569.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Stamp {
    /// The seconds since the epoch at which a clock in UTC shows this. Day first, if the order is open.
    pub(super) wall: i64,
    /// Seconds east of UTC, if the stamp says.
    pub(super) offset: Option<i32>,
    pub(super) order: Order,
}

/// What a date shows about the order of day and month.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Order {
    /// Nothing, and it does not matter.
    Plain,
    /// It is a date in only this order.
    Proves(DateOrder),
    /// It is a different date in each order.
    Open,
}

pub(super) fn unreadable(text: &str) -> String {
    if Stamp::parse(text).is_some() {
        return format!("the time is {}, but {}", quoted(text), plimsoll_data::GridError::Range);
    }
    format!("cannot read {} as a time; write it as 2026-03-01T08:00:00Z or 2026-03-01 08:00", quoted(text))
}

/// The seconds since the epoch at which a clock in UTC shows this text, if it can be read in only one way.
pub(in crate::read) fn wall_seconds(text: &str) -> Option<i64> {
    Stamp::parse(text).filter(|stamp| stamp.order != Order::Open).map(|stamp| stamp.wall)
}

impl Stamp {
    pub(super) fn parse(text: &str) -> Option<Self> {
        if !text.contains(|c: char| c.is_ascii_digit()) {
            return None;
        }
        // Only a stamp that starts as ISO 8601 does is worth the cost of a failed parse.
        let is_iso = matches!(text.as_bytes(), [_, _, _, _, b'-', ..] | [_, _, _, _, _, _, _, _, b'T', ..]);
        is_iso.then(|| iso(text)).flatten().or_else(|| numeric(text)).or_else(|| written(text))
    }

    fn of(time: DateTime, offset: Option<i32>, order: Order) -> Self {
        let since_epoch = time.duration_since(DateTime::constant(1970, 1, 1, 0, 0, 0, 0));
        Self { wall: since_epoch.as_secs(), offset, order }
    }
}

fn iso(text: &str) -> Option<Stamp> {
    let pieces = Pieces::parse(text).ok()?;
    let offset = pieces.to_numeric_offset().map(Offset::seconds);
    Some(Stamp::of(pieces.date().to_datetime(pieces.time().unwrap_or_default()), offset, Order::Plain))
}

/// A spreadsheet's day number, `20260301080000`, or seconds since the epoch, or their thousandths and so on.
fn numeric(text: &str) -> Option<Stamp> {
    let number: f64 = text.parse().ok().or_else(|| text.replacen(',', ".", 1).parse().ok())?;
    // A spreadsheet shows 1.37631E+12 and saves only those digits.
    if text.split_once(['e', 'E']).is_some_and(|(digits, _)| digits.len() < 8) {
        return None;
    }
    if matches!(text.len(), 12 | 14) && text.starts_with("20") && !text.contains(['.', ',']) {
        return Some(Stamp::of(DateTime::strptime("%Y%m%d%H%M%S", format!("{text:0<14}")).ok()?, None, Order::Plain));
    }
    let (seconds, offset) = match number {
        30_000.0..73_000.0 => (((number - SERIAL_EPOCH) * 86_400.0).round(), None),
        1e8..1e11 => (number, Some(0)),
        1e11..1e14 => (number / 1e3, Some(0)),
        1e14..1e17 => (number / 1e6, Some(0)),
        1e17..1e20 => (number / 1e9, Some(0)),
        _ => return None,
    };
    Some(Stamp { wall: seconds as i64, offset, order: Order::Plain })
}

/// A date, then optionally a time of day and a zone; or a time of day, and then a date.
fn written(text: &str) -> Option<Stamp> {
    let clock = text.find(':').map_or(text.len(), |at| text[..at].trim_end_matches(|c: char| c.is_ascii_digit()).len());
    if clock == 0 {
        let split = |(at, _)| Some((time_of_day(text[..at].trim_end_matches(','))?, date(&text[at..])?));
        let ((time, offset), (date, order)) = text.match_indices(' ').take(3).find_map(split)?;
        return Some(Stamp::of(date.to_datetime(time), offset, order));
    }
    let (date, order) = date(text[..clock].strip_suffix('T').unwrap_or(&text[..clock]))?;
    let (time, offset) = if clock < text.len() { time_of_day(&text[clock..])? } else { (Time::midnight(), None) };
    Some(Stamp::of(date.to_datetime(time), offset, order))
}

fn date(text: &str) -> Option<(Date, Order)> {
    let named = |format, word: &str| strtime::parse(format, word.get(..3)?).ok();
    let is_weekday = |word: &str| word.starts_with(char::is_alphabetic) && named("%a", word).is_some();
    let mut words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty() && !is_weekday(word));
    let (Some(a), Some(b), Some(c), None) = (words.next(), words.next(), words.next(), words.next()) else {
        return None;
    };
    let month = |word: &str| word.parse().ok().or_else(|| named("%b", word)?.month());
    let make = |year: &str, month_word, day: &str| {
        let century = match year.len() {
            2 => 2000,
            4 => 0,
            _ => return None,
        };
        Date::new(century + year.parse::<i16>().ok()?, month(month_word)?, day.parse().ok()?).ok()
    };
    let is_word = |word: &str| word.starts_with(char::is_alphabetic);
    if a.len() == 4 && !is_word(a) {
        return Some((make(a, b, c)?, Order::Plain));
    } else if is_word(a) {
        return Some((make(c, a, b)?, Order::Plain));
    } else if is_word(b) || text.contains('.') {
        // Wherever dates are written with points, the day comes first.
        return Some((make(c, b, a)?, Order::Plain));
    }
    match (make(c, b, a), make(c, a, b)) {
        (Some(one), Some(other)) => Some((one, if one == other { Order::Plain } else { Order::Open })),
        (Some(date), None) => Some((date, Order::Proves(DateOrder::DayFirst))),
        (None, date) => Some((date?, Order::Proves(DateOrder::MonthFirst))),
    }
}

/// `8:05`, `08:05:00.5` or `8:05:00 PM`, then optionally `Z`, `UTC`, `+01:00` or `+0100 CET`.
fn time_of_day(text: &str) -> Option<(Time, Option<i32>)> {
    let (clock, rest) = text.split_at(text.find(|c| !matches!(c, '0'..='9' | ':' | '.' | ',')).unwrap_or(text.len()));
    let mut fields = clock.split(['.', ',']).next()?.split(':').map(|field| field.parse::<i8>().ok());
    let mut hour = fields.next()??;
    let minute = fields.next()??;
    let second = fields.next().unwrap_or(Some(0))?;
    let rest = rest.to_ascii_uppercase().replace('.', "");
    let mut zone = rest.trim();
    for (half, hours) in [("AM", 0), ("PM", 12)] {
        if let Some(after) = zone.strip_prefix(half) {
            hour = (1..=12).contains(&hour).then_some(hour % 12 + hours)?;
            zone = after.trim_start();
        }
    }
    let offset =
        match ["Z", "UTC", "GMT", ""].iter().find_map(|name| zone.strip_prefix(name))?.split_whitespace().next() {
            None => (!zone.is_empty()).then_some(0),
            Some(offset) => Some(strtime::parse("%z", offset.replace(':', "")).ok()?.offset()?.seconds()),
        };
    Some((Time::new(hour, minute, second, 0).ok()?, offset))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_the_same_time() {
        // 2026-03-25T20:05:00 in UTC.
        let utc = 1_774_469_100;
        let zoned = [
            "2026-03-25T20:05:00Z",
            "2026-03-25 21:05:00.250+01:00",
            "2026-03-25 21:05:00 +0100 CET",
            "2026-03-25 20:05:00 UTC",
            "20260325T200500Z",
            "Wed, 25 Mar 2026 15:05:00 -0500",
            "25/03/2026 21:05 GMT+01:00",
            "1774469100",
            "1774469100.5",
            "1774469100000",
            "1.7744691e9",
            "1774469100000000000",
        ];
        for text in zoned {
            let stamp = Stamp::parse(text).unwrap_or_else(|| panic!("{text}"));
            assert_eq!(stamp.offset.map(|offset| stamp.wall - i64::from(offset)), Some(utc), "{text}");
        }
        let local = [
            "2026-03-25 20:05",
            "2026/3/25 20:05:00",
            "25.03.2026 20:05:00",
            "25-03-2026 20:05:00",
            "3/25/2026 8:05:00\u{202f}PM",
            "3/25/26 8:05 p.m.",
            "25-Mar-26 20:05",
            "March 25, 2026, 8:05 PM",
            "8:05 PM 25 March 2026",
            "20:05:00 25.03.2026",
            "202603252005",
            "46106.836805556",
            "46106,836805556",
        ];
        for text in local {
            assert_eq!(Stamp::parse(text).map(|stamp| (stamp.wall, stamp.offset)), Some((utc, None)), "{text}");
        }
    }

    #[test]
    fn midnight_and_noon_are_twelve() {
        let hour = |text| Stamp::parse(text).unwrap().wall % 86_400 / 3600;
        assert_eq!((hour("3/25/2026 12:10 AM"), hour("3/25/2026 12:10 PM")), (0, 12));
    }

    #[test]
    fn what_is_no_certain_time_is_not_read() {
        for text in
            ["Total", "12", "08:05", "1.77447E+12", "2026-02-30 08:00", "2026-03-25 08:00 CST", "3/25/26 13:00 PM"]
        {
            assert_eq!(Stamp::parse(text), None, "{text}");
        }
    }
}
