//! The past moments that scenarios replay, one for each horizon, and how each resembles the present.

use plimsoll_core::units::Moment;

use super::spans::Spans;

/// The past moment that a scenario replays.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Origin {
    pub(crate) hours_ago: f32,
    /// How far its time of day lies after the present one, from 0 to 24.
    pub(crate) hours_ahead: f32,
    /// Whether it and the next moment with its time of day are both on working days, or both not.
    pub(crate) same_kind_of_day: bool,
}

/// The `count` origins before the index `at`, latest first. `moment` gives the local time of an index.
pub(super) fn origins(count: usize, spans: &Spans, at: usize, moment: impl Fn(usize) -> Moment) -> Vec<Origin> {
    let now = moment(at);
    let tomorrow = moment(at + spans.day);
    let origin = |horizons_ago: usize| {
        let hours_ago = horizons_ago as f32 * spans.horizon_hours();
        // Before the trace begins, there is only the clock to go by.
        let then = at.checked_sub(horizons_ago * spans.horizon).map(&moment);
        let shift = then.map_or(-hours_ago, |then| (then.second_of_day() as f32 - now.second_of_day() as f32) / 3600.0);
        let hours_ahead = shift.rem_euclid(24.0);
        // The last hour of the day stands for the present as well.
        let is_tomorrow = hours_ahead < 23.0 && now.second_of_day() as f32 + 3600.0 * hours_ahead >= 86_400.0;
        let next_time = if is_tomorrow { tomorrow } else { now };
        Origin {
            hours_ago,
            hours_ahead,
            same_kind_of_day: then.is_some_and(|then| then.is_weekend() == next_time.is_weekend()),
        }
    };
    (1..=count).map(origin).collect()
}

/// For each of the next `horizons`, the origins at its time of day on its kind of day.
pub(super) fn precedents(horizons: usize, spans: &Spans, origins: &[Origin]) -> Vec<Vec<usize>> {
    let mut precedents = vec![Vec::new(); horizons];
    for (lane, origin) in origins.iter().enumerate().filter(|(_, origin)| origin.same_kind_of_day) {
        let ahead = (origin.hours_ahead / spans.horizon_hours()).round() as usize;
        precedents.get_mut(ahead).into_iter().for_each(|lanes| lanes.push(lane));
    }
    precedents
}
