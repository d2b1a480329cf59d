//! The quantities that cross module borders, each checked once when it is made.

use serde::{Deserialize, Serialize};

/// A number outside the range of its unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum UnitError {
    /// Not a load between 0 and [`Cores::MAX`].
    #[error("a load must be between 0 and 4096 cores")]
    Cores,
    /// Not between 0 and 1.
    #[error("a probability must be between 0 and 1")]
    Probability,
    /// A step of zero or above a day, or an offset from UTC above 26 hours.
    #[error("a step must be between 1 second and 1 day, and an offset from UTC at most 26 hours")]
    Moment,
}

/// CPU load or capacity, in physical cores: finite and not negative.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(try_from = "f32")]
pub struct Cores(f32);

impl Cores {
    /// No load.
    pub const ZERO: Self = Self(0.0);
    /// The largest load or capacity.
    pub const MAX: Self = Self(4096.0);

    /// The nearest valid load. NaN becomes [`Cores::MAX`], so that it never passes as idle.
    #[must_use]
    pub fn saturating(cores: f32) -> Self {
        Self(saturate(cores, Self::MAX.0))
    }

    /// The number of cores.
    #[must_use]
    pub const fn get(self) -> f32 {
        self.0
    }

    /// Thousandths of a core, rounded to nearest: the unit of host sums.
    #[must_use]
    pub fn millicores(self) -> i32 {
        (self.0 * 1000.0 + 0.5) as i32
    }
}

impl TryFrom<f32> for Cores {
    type Error = UnitError;

    fn try_from(cores: f32) -> Result<Self, UnitError> {
        let valid = (0.0..=Self::MAX.0).contains(&cores);
        valid.then_some(Self(cores)).ok_or(UnitError::Cores)
    }
}

/// A number between 0 and 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(try_from = "f32")]
pub struct Probability(f32);

impl Probability {
    /// The nearest valid probability. NaN becomes 1, so that it never passes as below a limit.
    #[must_use]
    pub fn saturating(probability: f32) -> Self {
        Self(saturate(probability, 1.0))
    }

    /// The probability as a number.
    #[must_use]
    pub const fn get(self) -> f32 {
        self.0
    }
}

impl TryFrom<f32> for Probability {
    type Error = UnitError;

    fn try_from(probability: f32) -> Result<Self, UnitError> {
        let valid = (0.0..=1.0).contains(&probability);
        valid.then_some(Self(probability)).ok_or(UnitError::Probability)
    }
}

pub(crate) fn saturate(value: f32, most: f32) -> f32 {
    if value <= 0.0 {
        0.0
    } else if value < most {
        value
    } else {
        most
    }
}

/// A point on the sample grid: the number of steps since the Unix epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Slot(pub u32);

const DAY: u32 = 86_400;

/// A slot together with what the host knows of its local time. Core has no clock and no time zones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "RawMoment")]
pub struct Moment {
    slot: Slot,
    step_seconds: u32,
    utc_offset_seconds: i32,
}

#[derive(Deserialize)]
struct RawMoment {
    slot: Slot,
    step_seconds: u32,
    utc_offset_seconds: i32,
}

impl TryFrom<RawMoment> for Moment {
    type Error = UnitError;

    fn try_from(raw: RawMoment) -> Result<Self, UnitError> {
        Self::new(raw.slot, raw.step_seconds, raw.utc_offset_seconds)
    }
}

impl Moment {
    /// The moment `slot × step_seconds` after the Unix epoch, in a zone that is then `utc_offset_seconds` east of UTC.
    ///
    /// # Errors
    /// If the step is zero or above a day, or the offset above 26 hours.
    pub fn new(slot: Slot, step_seconds: u32, utc_offset_seconds: i32) -> Result<Self, UnitError> {
        if (1..=DAY).contains(&step_seconds) && utc_offset_seconds.unsigned_abs() <= 26 * 3600 {
            Ok(Self { slot, step_seconds, utc_offset_seconds })
        } else {
            Err(UnitError::Moment)
        }
    }

    /// The point on the grid.
    #[must_use]
    pub const fn slot(self) -> Slot {
        self.slot
    }

    /// The length of a step.
    #[must_use]
    pub const fn step_seconds(self) -> u32 {
        self.step_seconds
    }

    /// The moment `steps` later, at the same offset from UTC.
    #[must_use]
    pub const fn ahead(self, steps: u32) -> Self {
        Self { slot: Slot(self.slot.0.saturating_add(steps)), ..self }
    }

    /// Seconds since local midnight.
    #[must_use]
    pub const fn second_of_day(self) -> u32 {
        self.second_of_week() % DAY
    }

    /// Whether it is Saturday or Sunday, locally.
    #[must_use]
    pub const fn is_weekend(self) -> bool {
        self.second_of_week() >= 5 * DAY
    }

    /// Seconds since local Monday 00:00.
    const fn second_of_week(self) -> u32 {
        const WEEK: u32 = 7 * DAY;
        let utc = match self.slot.0.checked_mul(self.step_seconds) {
            Some(seconds) => seconds,
            // After the year 2106. In two parts that fit 32 bits, because a small processor divides 64 in software.
            None => {
                let slot = self.slot.0 % WEEK;
                let high = slot.wrapping_mul(self.step_seconds >> 8) % WEEK;
                (high << 8) + slot * (self.step_seconds & 0xFF)
            }
        } % WEEK;
        // The epoch fell on a Thursday.
        (utc + 3 * DAY).wrapping_add_signed(self.utc_offset_seconds) % WEEK
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn local_time_follows_the_offset() {
        // Friday 2013-08-16T22:30:00Z is 00:30 on Saturday in Amsterdam.
        let slot = Slot(1_376_692_200 / 300);
        let (utc, amsterdam) = (Moment::new(slot, 300, 0).unwrap(), Moment::new(slot, 300, 7200).unwrap());
        assert_eq!((utc.second_of_day(), utc.is_weekend()), (81_000, false));
        assert_eq!((amsterdam.second_of_day(), amsterdam.is_weekend()), (1800, true));
    }

    #[test]
    fn the_second_of_the_week_is_that_of_wide_arithmetic() {
        for slot in [0, 604_799, 5_891_904, u32::MAX] {
            for step in [1, 255, 300, 86_399, 86_400] {
                let wide = (u64::from(slot) * u64::from(step) + 3 * 86_400) % 604_800;
                assert_eq!(u64::from(Moment::new(Slot(slot), step, 0).unwrap().second_of_week()), wide);
            }
        }
    }

    #[test]
    fn nan_is_refused_or_taken_as_the_worst() {
        assert_eq!(Cores::try_from(f32::NAN), Err(UnitError::Cores));
        assert_eq!(Cores::saturating(f32::NAN), Cores::MAX);
        assert_eq!(Probability::saturating(f32::NAN).get(), 1.0);
    }
}
