//! The loops that read a guest's history once in each horizon, latest first. They vectorise where the horizon is known
//! at compile time, so the usual one has a copy of its own.

use multiversion::multiversion;

const USUAL_HORIZON: usize = 3;

/// Writes the highest of every `horizon` loads to `peaks`.
#[multiversion(targets("x86_64+avx2"))]
pub(super) fn find_peaks(loads: &[i32], horizon: usize, peaks: &mut [i32]) {
    let loads = &loads[loads.len() - peaks.len() * horizon..];
    if horizon == USUAL_HORIZON {
        for (peak, [a, b, c]) in peaks.iter_mut().zip(loads.as_chunks::<USUAL_HORIZON>().0) {
            *peak = *a.max(b).max(c);
        }
    } else {
        for (peak, loads) in peaks.iter_mut().zip(loads.chunks(horizon)) {
            *peak = loads.iter().copied().fold(0, i32::max);
        }
    }
    peaks.reverse();
}

/// The `present` load plus a `change`, held between nothing and `cap`.
#[inline(always)]
pub(super) fn risen((present, cap): (i32, i32), change: i32) -> i32 {
    present.wrapping_add(change).max(0).min(cap)
}

/// Writes the `present` load plus the change from `before` to `after`, at their ends and every `horizon` loads earlier.
#[multiversion(targets("x86_64+avx2"))]
pub(super) fn find_rises(before: &[i32], after: &[i32], horizon: usize, (present, cap): (i32, i32), rises: &mut [i32]) {
    let risen = |before: i32, after: i32| risen((present, cap), after.wrapping_sub(before));
    let Some((latest, earlier)) = rises.split_last_mut() else { return };
    let [before, after] = [before, after].map(|loads| &loads[loads.len() - 1 - earlier.len() * horizon..]);
    *latest = risen(before[before.len() - 1], after[after.len() - 1]);
    if horizon == USUAL_HORIZON {
        let pairs = before.as_chunks::<USUAL_HORIZON>().0.iter().zip(after.as_chunks::<USUAL_HORIZON>().0);
        for (rise, (before, after)) in earlier.iter_mut().zip(pairs) {
            *rise = risen(before[0], after[0]);
        }
    } else {
        for (rise, (before, after)) in earlier.iter_mut().zip(before.iter().zip(after).step_by(horizon)) {
            *rise = risen(*before, *after);
        }
    }
    rises.reverse();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_horizon_equals_the_plain_loop() {
        let loads: Vec<i32> = (0..400).map(|at| at * at % 97).collect();
        for horizon in 1..6 {
            let (mut peaks, mut rises) = ([0; 50], [0; 50]);
            find_peaks(&loads, horizon, &mut peaks);
            find_rises(&loads[..398], &loads, horizon, (30, 80), &mut rises);
            for (lane, end) in (0..50).map(|lane| (lane, 399 - lane * horizon)) {
                assert_eq!(Some(&peaks[lane]), loads[end + 1 - horizon..=end].iter().max());
                assert_eq!(rises[lane], (30 + loads[end] - loads[end - 2]).clamp(0, 80));
            }
        }
    }
}
