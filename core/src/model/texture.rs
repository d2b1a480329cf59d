//! How a VM's load has lately behaved over spans of an hour or so, which says how far to trust a response that far ahead.

use super::Trail;
use super::signals::{KEPT, rough_log};
use crate::math::{bound, exp};
use crate::units::Slot;

/// The steps over which the usual change is measured: an hour, at the default step.
const CHANGE_STEPS: u32 = 12;

/// Changes in `y` below this are not told apart.
const LEAST_CHANGE: f32 = 0.002;

/// Keeps the ratio of two mean changes defined for a constant load.
const TINY_CHANGE: f32 = 1e-4;

/// What the samples of a [`Trail`] are like.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Texture {
    /// `1 − ½ × the mean change in one step / the mean change over the period`, and at least 0. It is 0 for a cycle,
    /// a half for noise around a level, and near 1 for a load that keeps its course or its plateau.
    pub(crate) persistence: f32,
    /// The geometric mean of the change in `y` over [`CHANGE_STEPS`], which a few jumps hardly raise.
    pub(crate) change: f32,
}

impl Texture {
    /// Of a trail whose last sample was at `seen`.
    pub(crate) fn of(trail: &Trail, seen: Slot, period: u8) -> Self {
        let mean_over = |lag| mean_change(trail, seen, lag, |change| change + TINY_CHANGE);
        let roughness = mean_over(1) / mean_over(period.into());
        Self {
            persistence: bound(1.0 - 0.5 * roughness, 0.0, 1.0),
            change: exp(mean_change(trail, seen, CHANGE_STEPS, |change| rough_log(change + LEAST_CHANGE))),
        }
    }

    /// Near 0 unless the persistence is near 1.
    pub(crate) fn smoothness(self) -> f32 {
        let square = self.persistence * self.persistence;
        square * square
    }
}

/// The mean `measure` of the distance between samples that are `lag` steps apart.
// One copy of the loop serves all three uses, since firmware has little room.
#[inline(never)]
fn mean_change(trail: &Trail, seen: Slot, lag: u32, measure: fn(f32) -> f32) -> f32 {
    let pairs = (KEPT as u32).saturating_sub(lag);
    let distance = |back: u32| (trail.sample(seen, back) - trail.sample(seen, back.wrapping_add(lag))).abs();
    (0..pairs).map(|back| measure(distance(back))).sum::<f32>() / pairs as f32
}
