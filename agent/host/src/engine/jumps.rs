//! Notices when the wall clock is stepped. Whether it is then right cannot be known, so samples carry its time. If it
//! is later stepped back to where the history had left off, those samples were strays, and belong there.

use std::ops::RangeInclusive;

use plimsoll_core::units::Slot;

/// How far from the end of the history strays may land: a few steps, or a small share of a long way, since a clock
/// that is wrong from boot also leaves the reboot in between.
const NEAR_STEPS: i64 = 3;
const NEAR_SHARE: i64 = 100;

/// The samples that have been stamped since the agent started, or the clock was last stepped.
pub(super) struct Stretch {
    /// What the history held before them.
    earlier: Option<RangeInclusive<Slot>>,
    slots: Option<RangeInclusive<Slot>>,
    /// The wall clock less the steady one, in seconds.
    clock_offset: i64,
}

impl Stretch {
    pub(super) fn new(earlier: Option<RangeInclusive<Slot>>, clock_offset: i64) -> Self {
        Self { earlier, slots: None, clock_offset }
    }

    /// The steps by which the clock has jumped since the last sample, if it has.
    pub(super) fn jump(&self, clock_offset: i64, step_seconds: u32) -> Option<i64> {
        let steps = ((clock_offset - self.clock_offset) as f64 / f64::from(step_seconds)).round() as i64;
        (steps.abs() >= NEAR_STEPS).then_some(steps)
    }

    pub(super) fn extend(&mut self, slot: Slot, clock_offset: i64) {
        self.slots = Some(self.slots.as_ref().map_or(slot, |slots| *slots.start())..=slot);
        self.clock_offset = clock_offset;
    }

    /// Its slots, if they lie outside the earlier history, and `jump` takes them to its end.
    pub(super) fn strays(&self, jump: i64) -> Option<RangeInclusive<Slot>> {
        let (earlier, slots) = (self.earlier.as_ref()?, self.slots.as_ref()?);
        let is_outside = slots.start() > earlier.end() || slots.end() < earlier.start();
        let gap = i64::from(slots.start().0) - i64::from(earlier.end().0);
        let lands_near = (0..=NEAR_STEPS.max(gap.abs() / NEAR_SHARE)).contains(&(gap + jump));
        (is_outside && lands_near && (gap + jump) < gap.abs()).then(|| slots.clone())
    }
}
