//! What a VM's recent samples say about its next one, as a few bounded numbers that a [`Response`](super::Response)
//! weighs. Like cues, signals come from samples and never from hidden states, so the forward filter stays exact.

use serde::{Deserialize, Serialize};

use super::Calendar;
use crate::math::bound;
use crate::units::Slot;

/// The number of [`Signals`].
pub const SIGNALS: usize = 14;

/// A signal is stored as this many times its value, and is held within ±8.
pub const SIGNAL_SCALE: f32 = 2048.0;

const LARGEST_SIGNAL: i32 = 8 * SIGNAL_SCALE as i32;

/// The periods that a VM may have, in steps. Shorter cycles are caught through their multiples.
pub const PERIODS: core::ops::RangeInclusive<u8> = 6..=60;

/// Whole numbers, so that a weighted sum does not depend on the order of its terms.
pub type Signals = [i16; SIGNALS];

/// The samples that a [`Trail`] keeps.
pub(super) const KEPT: usize = 64;

/// A stored `y` is this many times its value.
const STORED_SCALE: f32 = 4096.0;

/// The share of the way that an hourly offset moves toward a sample, and the most units of that way that count.
const HOURLY_RATE: f32 = 0.1;
const HOURLY_REACH: f32 = 2.0;

/// The base moves this share of the way toward a sample, but by at most the second share of the recent size of changes.
const BASE_RATE: f32 = 0.3;
const BASE_REACH: f32 = 0.1;

/// The share of the way that the recent high sinks toward a lower sample.
const HIGH_RATE: f32 = 0.05;

/// Sizes in `y` below this are not told apart.
const LEAST_SIZE: f32 = 0.01;

/// The extent of one VM's load in `y`, by which its signals are measured.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    /// Where it rests.
    pub low: f32,
    /// Its highest sample.
    pub top: f32,
    /// The distance that counts as 1 in a signal.
    pub unit: f32,
    /// The steps after which it best repeats itself: one of [`PERIODS`].
    pub period: u8,
}

impl Span {
    pub(super) fn is_valid(&self) -> bool {
        let ordered = -10.0 <= self.low && self.low <= self.top && self.top <= 10.0;
        ordered && (0.001..=10.0).contains(&self.unit) && PERIODS.contains(&self.period)
    }
}

/// The part of a [`Trail`] that changes within a horizon, and so differs from path to path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Lately {
    /// The sample before the last.
    before: f32,
    /// A level that bursts hardly move: close to a running median.
    base: f32,
    /// The highest sample, fading.
    high: f32,
    /// The hourly offset of the last sample's five minutes.
    usual: f32,
}

/// Where a VM stands at its last sample.
#[derive(Clone, Copy, Debug)]
pub struct Standing {
    /// The last `y`.
    pub last: f32,
    /// The slow level.
    pub level: f32,
    /// The recent size of changes.
    pub unrest: f32,
}

impl Lately {
    /// After the load has gone from `last` to `y`, which made the recent size of changes `unrest`.
    pub(crate) fn after(self, last: f32, y: f32, unrest: f32, usual: f32) -> Self {
        let reach = BASE_REACH * (unrest + 0.002);
        let sunk = self.high + HIGH_RATE * (y - self.high);
        Self {
            before: last,
            base: self.base + bound(BASE_RATE * (y - self.base), -reach, reach),
            high: if y > sunk { y } else { sunk },
            usual,
        }
    }
}

/// What is kept of a VM's samples for its signals.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trail {
    /// `y`, at its slot's remainder. In two halves, because serde stops at 32.
    pub(crate) samples: [[i16; KEPT / 2]; 2],
    /// By five minutes of the hour, how far above the base the load has lately been.
    pub(crate) hourly: [i16; 12],
    /// As it stands after the last sample.
    pub lately: Lately,
}

fn stored(y: f32) -> i16 {
    (y * STORED_SCALE + if y < 0.0 { -0.5 } else { 0.5 }) as i16
}

fn restored(stored: Option<&i16>) -> f32 {
    stored.map_or(0.0, |&y| f32::from(y) / STORED_SCALE)
}

/// The natural logarithm, drawn straight between powers of two.
pub(super) fn rough_log(x: f32) -> f32 {
    (x.to_bits().wrapping_sub(1.0_f32.to_bits()) as i32) as f32 * (core::f32::consts::LN_2 / 8_388_608.0)
}

impl Trail {
    /// The trail of a VM that has always been at `y`.
    #[must_use]
    pub fn new(y: f32) -> Self {
        let lately = Lately { before: y, base: y, high: y, usual: 0.0 };
        Self { samples: [[stored(y); _]; _], hourly: [0; _], lately }
    }

    pub(crate) fn is_valid(&self) -> bool {
        let Lately { before, base, high, usual } = self.lately;
        [before, base, high, usual].iter().all(|y| y.abs() <= 10.0)
    }

    /// Takes in the sample `y` at `slot`. The one before it was `last` at `seen`, which stands in for any between them.
    pub fn push(&mut self, span: &Span, (seen, last): (Slot, f32), (slot, y): (Slot, f32), at: Calendar, unrest: f32) {
        let stand_in = stored(last);
        let elapsed = slot.0.wrapping_sub(seen.0);
        if elapsed >= KEPT as u32 {
            self.samples = [[stand_in; _]; _];
        } else {
            (1..elapsed).for_each(|back| *self.sample_mut(slot.0.wrapping_sub(back)) = stand_in);
        }
        *self.sample_mut(slot.0) = stored(y);
        let usual = self.usual(at);
        let reach = HOURLY_REACH * span.unit;
        let usual = usual + HOURLY_RATE * bound(y - self.lately.base - usual, -reach, reach);
        self.hourly[at.minute_cell() % 12] = stored(usual);
        self.lately = self.lately.after(last, y, unrest, self.usual(at));
    }

    fn sample_mut(&mut self, slot: u32) -> &mut i16 {
        &mut self.samples.as_flattened_mut()[slot as usize % KEPT]
    }

    /// The sample `back` steps before `slot`, which must be among those that are kept.
    pub(crate) fn sample(&self, slot: Slot, back: u32) -> f32 {
        restored(self.samples.as_flattened().get(slot.0.wrapping_sub(back) as usize % KEPT))
    }

    /// The hourly offset at this time.
    pub(crate) fn usual(&self, at: Calendar) -> f32 {
        restored(self.hourly.get(at.minute_cell()))
    }

    /// The sample `lag` steps before `slot`. One that comes after `seen` is taken from whole periods earlier.
    fn lagged(&self, period: u32, seen: Slot, slot: Slot, lag: u32) -> f32 {
        let unseen = slot.0.saturating_sub(seen.0).saturating_sub(lag);
        let back = lag.wrapping_add(unseen.div_ceil(period.max(1)).wrapping_mul(period));
        self.sample(slot, back)
    }

    /// What the trail, whose last sample was at `seen`, holds about the sample at `slot`.
    #[must_use]
    pub fn precedent(&self, span: &Span, seen: Slot, slot: Slot, at: Calendar) -> Precedent {
        let period = u32::from(span.period);
        let lags = [period.wrapping_sub(1), period, period.wrapping_add(1)];
        Precedent { lagged: lags.map(|lag| self.lagged(period, seen, slot, lag)), usual: self.usual(at) }
    }
}

/// What a VM did at the same point of its period and of the hour. All paths share it.
#[derive(Clone, Copy, Debug)]
pub struct Precedent {
    lagged: [f32; 3],
    pub(crate) usual: f32,
}

impl Precedent {
    /// The signals for that sample, in the order of the table in `docs/model.md`.
    #[must_use]
    pub fn signals(&self, span: &Span, lately: &Lately, Standing { last, level, unrest }: Standing) -> Signals {
        let Lately { before, base, high, usual } = *lately;
        let per_unit = 1.0 / span.unit;
        let size = |y: f32| span.unit * rough_log((y.abs() + LEAST_SIZE) * per_unit);
        let positive = |y: f32| if y > 0.0 { y } else { 0.0 };
        let midway = (last - span.low) * (span.top - last) / (span.top - span.low + LEAST_SIZE);
        [
            last - span.low,
            level - last,
            before - level,
            positive(last - before),
            positive(midway),
            base - level,
            high - level,
            self.lagged[0] - base,
            self.lagged[1] - base,
            self.lagged[2] - base,
            self.usual,
            usual,
            size(unrest),
            size(last - base),
        ]
        .map(|y| ((y * (per_unit * SIGNAL_SCALE)) as i32).clamp(-LARGEST_SIGNAL, LARGEST_SIGNAL) as i16)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::units::Moment;

    const SPAN: Span = Span { low: 0.0, top: 2.0, unit: 0.5, period: 7 };

    fn calendar(slot: u32) -> Calendar {
        Moment::new(Slot(slot), 300, 0).unwrap().into()
    }

    /// A trail whose sample at each slot is a hundredth of the slot.
    fn trail_of(slots: impl Iterator<Item = u32>) -> Trail {
        let mut trail = Trail::new(0.0);
        let mut seen = (Slot(0), 0.0);
        for slot in slots {
            let sample = (Slot(slot), slot as f32 / 100.0);
            trail.push(&SPAN, seen, sample, calendar(slot), 0.0);
            seen = sample;
        }
        trail
    }

    fn lagged_slots(trail: &Trail, seen: u32, slot: u32) -> [u32; 3] {
        trail.precedent(&SPAN, Slot(seen), Slot(slot), calendar(slot)).lagged.map(|y| (100.0 * y).round() as u32)
    }

    #[test]
    fn a_lag_that_is_still_to_come_is_taken_from_whole_periods_earlier() {
        let trail = trail_of(1..=200);
        assert_eq!(lagged_slots(&trail, 200, 201), [195, 194, 193]);
        assert_eq!(lagged_slots(&trail, 200, 207), [194, 200, 199]);
        assert_eq!(lagged_slots(&trail, 200, 207 + 700), [194, 200, 199]);
    }

    #[test]
    fn the_last_sample_stands_in_for_missing_ones() {
        assert_eq!(lagged_slots(&trail_of((1..=193).chain(195..=200)), 200, 201), [195, 193, 193]);
        assert_eq!(lagged_slots(&trail_of((1..=50).chain([200])), 200, 201), [50; 3]);
    }
}
