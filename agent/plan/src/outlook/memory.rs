//! The peak of each guest's used memory, on which overcommit rests. Running out kills guests, so this is the highest
//! value of two weeks, and no forecast.

use std::collections::VecDeque;

use plimsoll_data::stale_steps;

use super::HISTORY_DAYS;
use super::spans::Spans;

/// With fewer days of used memory than this, a guest counts at its full size.
const LEAST_DAYS: usize = 3;

/// For each index, the highest of `used` in the days up to it. NaN where there is too little of it, or none lately.
pub(super) fn peaks(used: &[f32], spans: &Spans) -> Vec<f32> {
    let window = HISTORY_DAYS * spans.day;
    let stale = stale_steps(spans.step_seconds);
    // The samples that no later one exceeds, oldest first.
    let mut leaders = VecDeque::<usize>::new();
    let mut count = 0;
    let peak = |at: usize| {
        if used.get(at).is_some_and(|gib| !gib.is_nan()) {
            while leaders.pop_back_if(|earlier| used[*earlier] <= used[at]).is_some() {}
            leaders.push_back(at);
            count += 1;
        }
        if let Some(expired) = at.checked_sub(window).filter(|&expired| !used[expired].is_nan()) {
            leaders.pop_front_if(|oldest| *oldest == expired);
            count -= 1;
        }
        let is_known = count >= LEAST_DAYS * spans.day && leaders.back().is_some_and(|latest| at - latest < stale);
        if is_known { used[leaders[0]] } else { f32::NAN }
    };
    (0..used.len() + stale).map(peak).collect()
}
