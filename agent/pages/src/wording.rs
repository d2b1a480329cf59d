//! Numbers, lists and times as sentences have them, the same on a page and in the terminal.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use plimsoll_data::cluster::costs::{Costs, Energy};

/// A whole number with its thousands apart: `12,345`.
#[must_use]
pub fn whole(number: f64) -> String {
    let digits: Vec<char> = format!("{:.0}", number.abs()).chars().collect();
    let groups: Vec<String> = digits.rchunks(3).rev().map(String::from_iter).collect();
    format!("{}{}", if number < -0.5 { "-" } else { "" }, groups.join(","))
}

/// A number with one decimal, unless it is large or whole.
#[must_use]
pub fn rough(number: f64) -> String {
    if number.abs() >= 100.0 { whole(number) } else { ((number * 10.0).round() / 10.0).to_string() }
}

/// `1 host`, `2 hosts`.
#[must_use]
pub fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", whole(count as f64), if count == 1 { "" } else { "s" })
}

/// A small percentage, which reads as 0 only if it is.
#[must_use]
pub fn percent(value: f64) -> String {
    if value > 0.0 && value < 0.0005 { "under 0.001 %".into() } else { format!("{} %", (value * 1e3).round() / 1e3) }
}

/// `a, b and c`, or the first `most` and the number of the rest.
#[must_use]
pub fn listed(names: &[impl AsRef<str>], most: usize) -> String {
    let mut shown: Vec<String> = names.iter().take(most).map(|name| name.as_ref().to_owned()).collect();
    shown.extend((names.len() > most).then(|| format!("{} more", names.len() - most)));
    match shown.split_last() {
        Some((last, others @ [_, ..])) => format!("{} and {last}", others.join(", ")),
        _ => shown.concat(),
    }
}

/// An amount in the operator's currency.
#[must_use]
pub fn money(amount: f64, costs: &Costs) -> String {
    costs.currency.as_ref().map_or_else(|| whole(amount), |currency| format!("{} {currency}", whole(amount)))
}

/// A mass of CO2.
#[must_use]
pub fn co2(kg: f64) -> String {
    if kg.abs() < 1000.0 { format!("{} kg", whole(kg)) } else { format!("{} t", rough(kg / 1000.0)) }
}

/// The kWh, and their price and CO2 where those are known. All are without their sign.
#[must_use]
pub fn energy(energy: Energy, costs: &Costs) -> String {
    let price = energy.money.map(|amount| money(amount.abs(), costs));
    let known: Vec<String> = price.into_iter().chain(energy.co2_kg.map(|kg| co2(kg.abs()) + " of CO2")).collect();
    let kwh = format!("{} kWh", whole(energy.kwh.abs()));
    if known.is_empty() { kwh } else { format!("{kwh} ({})", known.join(", ")) }
}

/// `Mon 19 Aug 2013`.
#[must_use]
pub fn day(time: Timestamp, zone: &TimeZone) -> String {
    zone.to_datetime(time).strftime("%a %-d %b %Y").to_string()
}

/// `Mon 19 Aug 2013 at 10:05`.
#[must_use]
pub fn moment(time: Timestamp, zone: &TimeZone) -> String {
    format!("{} at {}", day(time, zone), zone.to_datetime(time).strftime("%H:%M"))
}

/// `35 minutes`, `2.5 hours`, `7 days`.
#[must_use]
pub fn lasting(seconds: f64) -> String {
    let units = [(86_400.0, "day"), (3600.0, "hour")];
    let (length, unit) = units.into_iter().find(|(length, _)| seconds >= *length).unwrap_or((60.0, "minute"));
    let number = rough(seconds / length);
    format!("{number} {unit}{}", if number == "1" { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_lists_read_as_prose() {
        assert_eq!([-1_234_567.4, -0.2, 999.6].map(whole), ["-1,234,567", "0", "1,000"]);
        assert_eq!([0.0, 0.0001, 0.0504].map(percent), ["0 %", "under 0.001 %", "0.05 %"]);
        assert_eq!([300.0, 3600.0, 129_600.0].map(lasting), ["5 minutes", "1 hour", "1.5 days"]);
        assert_eq!([1, 3].map(|most| listed(&["a", "b", "c"], most)), ["a and 2 more", "a, b and c"]);
        assert_eq!(listed(&["a"], 3), "a");
    }
}
