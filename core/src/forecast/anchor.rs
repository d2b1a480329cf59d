//! Draws the middle of a far forecast toward where the load has lately been.
//!
//! Each step gives a path another chance to leave its plateau, so an hour ahead the paths' median lies between the
//! levels that the VM keeps to. The paths' tails are right, and stay as they are.

use core::cmp::Ordering;

use super::quantile;
use crate::filter::{Filter, NEAR_STEPS};
use crate::math::bound;
use crate::model::Model;
use crate::units::Cores;

/// The samples whose median is the usual load: two hours, at the default step.
const USUAL_SAMPLES: usize = 24;

/// The share of the paths that the median may pass on any load, and what a wholly persistent one adds. Their sum keeps
/// clear of the 5th and 95th percentiles.
const REACH: f32 = 0.15;
const PERSISTENT_REACH: f32 = 0.3;

/// The steps after the [`NEAR_STEPS`] over which the reach grows to its full size.
const GROWING_STEPS: f32 = 9.0;

/// The share of the way that a wholly smooth load's goal then goes on to its last sample.
const LAST_PULL: f32 = 0.5;

/// An even number of loads has two middle ones, which both lie within this share of the middle.
const MIDDLE: f32 = 0.01;

const MOST_MILLICORES: f32 = 1000.0 * Cores::MAX.get();

/// What the days before say about one step of a horizon, in cores.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Habit {
    /// The median load at that time of day.
    pub usual: f32,
    /// That, plus how far the last hour was above its own.
    pub shifted: f32,
}

/// Where one VM has lately been. Loads are in millicores.
#[derive(Clone, Copy, Debug)]
pub struct Anchor {
    last: f32,
    usual: f32,
    reach: f32,
    smoothness: f32,
}

impl Anchor {
    /// None for a plain model, whose filter keeps no samples.
    #[must_use]
    pub fn of(model: &Model, filter: &Filter) -> Option<Self> {
        let texture = filter.texture(model)?;
        let trail = filter.trail.as_ref()?;
        let (seen, last) = filter.last_sample()?;
        let recent: [i32; USUAL_SAMPLES] =
            core::array::from_fn(|back| model.cores_of(trail.sample(seen, back as u32)).millicores());
        Some(Self {
            last: last.millicores() as f32,
            usual: f32::midpoint(quantile(&recent, 0.5 - MIDDLE) as f32, quantile(&recent, 0.5 + MIDDLE) as f32),
            reach: REACH + PERSISTENT_REACH * texture.persistence,
            smoothness: texture.smoothness(),
        })
    }

    /// Gives the paths' `loads` at a `step` of the horizon, counted from 0, a new median: the one between their own, the
    /// last sample and the usual load, as far as that is within reach. Only the loads that it passes change.
    ///
    /// A `habit` adds two more to choose among, as far as the load is not smooth.
    #[inline(always)]
    pub fn gather(&self, step: usize, habit: Option<Habit>, loads: &mut [i32]) {
        let Some(far_steps) = step.checked_sub(NEAR_STEPS) else { return };
        let reach = self.reach * bound((far_steps as f32 + 1.0) / GROWING_STEPS, 0.0, 1.0);
        let median = quantile(loads, 0.5);
        let between = bound(median as f32, self.last.min(self.usual), self.last.max(self.usual));
        let with_habit = habit.map_or(between, |Habit { usual, shifted }| {
            let five = [median as f32, self.last, self.usual, 1000.0 * usual, 1000.0 * shifted];
            quantile(&five.map(|load| bound(load + 0.5, 0.0, MOST_MILLICORES) as i32), 0.5) as f32
        });
        let middle = with_habit + self.smoothness * (between - with_habit);
        let goal = (middle + LAST_PULL * self.smoothness * (self.last - middle) + 0.5) as i32;
        let passed = match goal.cmp(&median) {
            Ordering::Equal => return,
            Ordering::Greater => quantile(loads, 0.5 - MIDDLE)..=goal.min(quantile(loads, 0.5 + reach)),
            Ordering::Less => goal.max(quantile(loads, 0.5 - reach))..=quantile(loads, 0.5 + MIDDLE),
        };
        let goal = if goal > median { *passed.end() } else { *passed.start() };
        loads.iter_mut().for_each(|load| *load = if passed.contains(load) { goal } else { *load });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The loads 0 to 999 after an anchor has gathered them.
    fn gathered(last: f32, usual: f32, step: usize) -> [i32; 1000] {
        let mut loads = core::array::from_fn(|load| load as i32);
        Anchor { last, usual, reach: 0.25, smoothness: 0.0 }.gather(step, None, &mut loads);
        loads
    }

    #[test]
    fn the_median_goes_to_the_middle_one_of_three_and_no_further_than_its_reach() {
        let median = |last, usual| quantile(&gathered(last, usual, 11), 0.5);
        assert_eq!([median(600.0, 700.0), median(100.0, 400.0), median(100.0, 900.0)], [600, 400, 499]);
        assert_eq!([median(2000.0, 2000.0), median(0.0, 0.0)], [749, 249]);
        assert_eq!(gathered(100.0, 400.0, 11)[499..=500], [400; 2], "whichever middle load a reader takes");
    }

    #[test]
    fn a_habit_outvotes_the_model() {
        let mut loads: [i32; 1000] = core::array::from_fn(|load| load as i32);
        let anchor = Anchor { last: 400.0, usual: 600.0, reach: 0.25, smoothness: 0.0 };
        anchor.gather(11, Some(Habit { usual: 0.7, shifted: 0.65 }), &mut loads);
        assert_eq!(quantile(&loads, 0.5), 600);
    }

    #[test]
    fn the_tails_and_the_near_steps_are_left_alone() {
        let untouched: [i32; 1000] = core::array::from_fn(|load| load as i32);
        assert_eq!(gathered(2000.0, 2000.0, NEAR_STEPS - 1), untouched);
        let far = gathered(2000.0, 2000.0, 23);
        assert!(far[..489] == untouched[..489] && far[750..] == untouched[750..]);
    }
}
