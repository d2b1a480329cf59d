//! Whether a VM's used memory shows what it needs, and how much that may be.

use super::presence::Attendance;
use super::{coarse, highest};
use crate::{Grid, Vm};

/// Used memory falls when it drops below this share of the sample before.
const FALL: f32 = 0.8;
/// What a guest holds falls when a job ends or it restarts. What it has lately touched falls many times a day.
const MOST_FALLS_A_DAY: f64 = 2.0;

/// Why a VM's used memory does not show what it needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unfit {
    /// The history has none, or not for a whole week.
    Unmeasured,
    /// It is always 0, as it is for no VM that runs.
    Zero,
    /// It rises and falls as VMware's active memory does, which is far less than a guest holds.
    Active,
}

/// Whether the used memory before `end` is a measure of need at all.
pub(super) fn check(vm: &Vm, grid: Grid, end: usize) -> Result<&[f32], Unfit> {
    let used = &vm.memory_used().ok_or(Unfit::Unmeasured)?[..end];
    let known: Vec<f32> = used.iter().copied().filter(|gib| !gib.is_nan()).collect();
    let falls = known.windows(2).filter(|pair| pair[1] < FALL * pair[0]).count();
    let days = known.len().div_ceil(grid.steps_a_day());
    if known.is_empty() {
        Err(Unfit::Unmeasured)
    } else if highest(&known) == 0.0 {
        Err(Unfit::Zero)
    } else if falls as f64 > MOST_FALLS_A_DAY * days as f64 {
        Err(Unfit::Active)
    } else {
        Ok(used)
    }
}

/// The most that it may have used before `end`, in GiB. A guest keeps what it has taken, so means vouch for the floor.
pub(super) fn ceiling(vm: &Vm, attendance: &Attendance, grid: Grid, end: usize) -> Result<f32, Unfit> {
    let used = check(vm, grid, end)?;
    if !attendance.spans_a_week(used, 0..end, grid) {
        return Err(Unfit::Unmeasured);
    }
    Ok(highest(&coarse::bounds(vm, used, coarse::floor(used.iter().copied()), grid)))
}
