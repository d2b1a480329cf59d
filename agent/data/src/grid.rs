//! The sample grid: equal steps counted from the Unix epoch. It converts between a trace's indices, core's slots and
//! moments, and wall-clock time. A stamp marks the end of its interval.

use std::ops::Range;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use plimsoll_core::units::{Moment, Slot};

use crate::Period;

/// The step of a trace unless the data or a flag says otherwise.
pub const DEFAULT_STEP_SECONDS: u32 = 300;

/// The last second of 2099. At a step of one second, slots run out in 2106.
pub const LATEST_SECOND: i64 = 4_102_444_799;

/// The last step that has ended at `time`. A time that no grid can hold counts as the nearest that one can.
pub fn slot_at(time: Timestamp, step_seconds: u32) -> Slot {
    Slot((time.as_second().clamp(0, LATEST_SECOND) / i64::from(step_seconds.max(1))) as u32)
}

/// The seconds that each of a round-robin database's rows covers, given the second at which each ends. Rows of several
/// resolutions may follow each other, and time may go back at the seam, as it does where Proxmox 8 was upgraded to 9.
pub fn interval_lengths(ends: &[i64]) -> Vec<Option<u32>> {
    let positive = |pair: &[i64]| u32::try_from(pair[1].saturating_sub(pair[0])).ok().filter(|&seconds| seconds > 0);
    let distances: Vec<Option<u32>> = ends.windows(2).map(positive).collect();
    // A distance that does not recur is a seam, or spans rows that were left out.
    let pace = |at: usize| {
        let beside = [at.wrapping_sub(1), at + 1].map(|other| distances.get(other).copied().flatten());
        distances.get(at)?.filter(|&seconds| beside.contains(&Some(seconds)))
    };
    let shortest = distances.iter().flatten().min().copied();
    (0..ends.len()).map(|row| row.checked_sub(1).and_then(pace).or(pace(row)).or(shortest)).collect()
}

/// A grid that cannot exist, or a duration that does not fit one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum GridError {
    /// A step of zero, or above a day.
    #[error("the step must be between 1 second and 1 day")]
    Step,
    /// A time that no slot stands for.
    #[error("times must lie between 1970 and 2099")]
    Range,
    /// A duration that does not fit the grid.
    #[error("{flag} is {period}, which is not a multiple of the trace's step of {step}")]
    NotAMultiple {
        /// What the duration is for.
        flag: &'static str,
        /// The duration.
        period: Period,
        /// The grid's step.
        step: Period,
    },
}

/// `len` consecutive slots. Index 0 is the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    first: Slot,
    step_seconds: u32,
    len: usize,
}

impl Grid {
    /// `len` slots from `first`.
    pub fn new(first: Slot, step_seconds: u32, len: usize) -> Result<Self, GridError> {
        if !(1..=86_400).contains(&step_seconds) {
            return Err(GridError::Step);
        }
        let last = u128::from(first.0) + len.saturating_sub(1) as u128;
        if last * u128::from(step_seconds) > LATEST_SECOND as u128 {
            return Err(GridError::Range);
        }
        Ok(Self { first, step_seconds, len })
    }

    /// `len` slots from the first one at or after `start`.
    pub fn starting(start: Timestamp, step_seconds: u32, len: usize) -> Result<Self, GridError> {
        let second = u64::try_from(start.as_second()).map_err(|_| GridError::Range)?;
        let slot = u32::try_from(second.div_ceil(step_seconds.max(1).into())).map_err(|_| GridError::Range)?;
        Self::new(Slot(slot), step_seconds, len)
    }

    /// The `len` slots that end with `last`, or as many as there have been.
    pub fn ending(last: Slot, step_seconds: u32, len: u32) -> Result<Self, GridError> {
        let first = (last.0 + 1).saturating_sub(len);
        Self::new(Slot(first), step_seconds, (last.0 + 1 - first) as usize)
    }

    /// The slot of index 0.
    pub fn first(self) -> Slot {
        self.first
    }

    /// The length of a step.
    pub fn step_seconds(self) -> u32 {
        self.step_seconds
    }

    /// The whole steps in a day.
    pub fn steps_a_day(self) -> usize {
        (86_400 / self.step_seconds) as usize
    }

    /// The number of slots.
    pub fn len(self) -> usize {
        self.len
    }

    /// Whether there are no slots.
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// The time covered, in days.
    pub fn days(self) -> f64 {
        self.len as f64 * f64::from(self.step_seconds) / 86_400.0
    }

    /// The slot of an index, which may lie past the end.
    pub fn slot(self, index: usize) -> Slot {
        Slot(self.first.0.saturating_add(u32::try_from(index).unwrap_or(u32::MAX)))
    }

    /// The index of a slot, if it is on this grid.
    pub fn index(self, slot: Slot) -> Option<usize> {
        slot.0.checked_sub(self.first.0).map(|index| index as usize).filter(|&index| index < self.len)
    }

    /// The stamp of an index, which may lie past the end.
    pub fn time(self, index: usize) -> Timestamp {
        Timestamp::from_second(i64::from(self.slot(index).0) * i64::from(self.step_seconds)).unwrap_or(Timestamp::MAX)
    }

    /// How many stamps lie before `time`: the index of an inclusive `--from`, and the end of an exclusive `--until`.
    pub fn count_before(self, time: Timestamp) -> usize {
        let since_first = u128::try_from(time.as_nanosecond() - self.time(0).as_nanosecond()).unwrap_or(0);
        since_first.div_ceil(u128::from(self.step_seconds) * 1_000_000_000).min(self.len as u128) as usize
    }

    /// An index, which may lie past the end, with its local time in `zone`.
    pub fn moment(self, index: usize, zone: &TimeZone) -> Moment {
        Moment::new(self.slot(index), self.step_seconds, zone.to_offset(self.time(index)).seconds())
            .expect("the step was checked, and jiff's offsets are under 26 hours")
    }

    /// The moment of every index.
    pub fn moments(self, zone: &TimeZone) -> Vec<Moment> {
        (0..self.len).map(|index| self.moment(index, zone)).collect()
    }

    /// The part of the grid at `indices`.
    pub(crate) fn slice(self, indices: &Range<usize>) -> Self {
        Self { first: self.slot(indices.start), len: indices.len(), ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(time: &str) -> Timestamp {
        time.parse().unwrap()
    }

    #[test]
    fn from_is_inclusive_and_until_exclusive() {
        let grid = Grid::starting(at("2026-03-01T00:00:00Z"), 300, 12).unwrap();
        let count = |time| grid.count_before(at(time));
        assert_eq!(count("2026-03-01T00:10:00Z"), 2);
        assert_eq!(count("2026-03-01T00:10:00.5Z"), 3);
        assert_eq!((count("1960-01-01T00:00:00Z"), count("2030-01-01T00:00:00Z")), (0, 12));
    }

    #[test]
    fn rows_keep_their_own_length_across_a_seam() {
        for seam in [250, 300, 310] {
            let lengths = interval_lengths(&[100, 200, 300, seam, seam + 10, seam + 20]);
            assert_eq!(lengths, [100, 100, 100, 10, 10, 10].map(Some), "{seam}");
        }
        assert_eq!(interval_lengths(&[100, 900, 1000, 1100, 5000]), [Some(100); 5]);
        assert_eq!(interval_lengths(&[100]), [None]);
    }

    #[test]
    fn moments_follow_the_clock_change() {
        let grid = Grid::starting(at("2026-03-29T00:55:00Z"), 300, 2).unwrap();
        let moments = grid.moments(&TimeZone::get("Europe/Oslo").unwrap());
        assert_eq!((moments[0].second_of_day(), moments[1].second_of_day()), (3600 + 55 * 60, 3 * 3600));
    }
}
