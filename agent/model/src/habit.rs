//! What a VM did at the same local time on the days before. A filter has no room for a week, so far forecasts on a host
//! read it from the history.

use plimsoll_core::filter::NEAR_STEPS;
use plimsoll_core::forecast::Habit;
use plimsoll_core::units::Moment;

use crate::History;
use crate::evaluate::median;

/// The days that are looked back on, and how many of them must have a sample.
const DAYS: u32 = 7;
const LEAST_DAYS: usize = 3;

/// How far back from its end a history is read.
pub const HABIT_SECONDS: u32 = DAYS * DAY + 2 * HOUR;

const DAY: u32 = 86_400;
const HOUR: u32 = 3600;

/// The habit at each of the `steps` samples after the end of `history`, where it is known; none if all are near.
pub(crate) fn habits(history: &History, steps: usize) -> Vec<Option<Habit>> {
    let Some(&now) = history.moments.last().filter(|_| steps > NEAR_STEPS) else { return Vec::new() };
    let last_hour = history.moments.iter().zip(history.samples).rev().take(HOUR.div_ceil(now.step_seconds()) as usize);
    let excess = median(last_hour.map(|(&moment, cores)| cores - usual(history, moment)));
    let habit = |step: u32| {
        let usual = usual(history, now.ahead(step));
        let shifted = usual + excess;
        (!shifted.is_nan()).then_some(Habit { usual, shifted })
    };
    (1..=steps as u32).map(habit).collect()
}

/// The median at the local time of `moment` on the days before it; NaN if too few of them are known.
fn usual(history: &History, moment: Moment) -> f32 {
    let step = i64::from(moment.step_seconds());
    let first = history.moments.first().map_or(0, |first| i64::from(first.slot().0));
    let days_before = |days: u32| {
        let index = usize::try_from(i64::from(moment.slot().0) - first - i64::from(days * DAY) / step).ok()?;
        let apart = i64::from(moment.second_of_day()) - i64::from(history.moments.get(index)?.second_of_day());
        let clock_change = (apart + i64::from(DAY / 2)).rem_euclid(DAY.into()) - i64::from(DAY / 2);
        history.samples.get(index.checked_add_signed((clock_change / step) as isize)?).copied()
    };
    let known = (1..=DAYS).filter_map(days_before).filter(|cores| !cores.is_nan());
    if known.clone().count() < LEAST_DAYS { f32::NAN } else { median(known) }
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;
    use plimsoll_data::Grid;

    use super::*;

    #[test]
    fn a_habit_follows_local_time_and_needs_three_days() {
        // The clocks go forward on the last morning, and the history ends at 07:55 with a load that is 0.5 above its habit.
        let grid = Grid::starting("2026-03-24T00:00:00Z".parse().unwrap(), 300, 5 * 288 + 72).unwrap();
        let moments = grid.moments(&TimeZone::get("Europe/Oslo").unwrap());
        let load = |moment: &Moment| if moment.second_of_day() >= 8 * HOUR + 300 { 2.0 } else { 0.25 };
        let mut samples: Vec<f32> = moments.iter().map(load).collect();
        samples[5 * 288..].fill(0.75);
        let from_day = |day: usize| {
            habits(&History { samples: &samples[day * 288..], moments: &moments[day * 288..], vcpus: None }, 4)[..2]
                .to_vec()
        };
        let habit = |usual, shifted| Some(Habit { usual, shifted });
        assert_eq!(from_day(0), [habit(0.25, 0.75), habit(2.0, 2.5)]);
        assert_eq!(from_day(3), [None, None]);
    }
}
