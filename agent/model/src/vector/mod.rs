//! Core's sampling kernel, compiled for several instruction sets and chosen at run time. Every version gives the bits
//! that the firmware gives.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod step;

use std::iter;
use std::ops::Range;

use multiversion::multiversion;
use plimsoll_core::forecast::{Forecast, Forecaster, Habit};
use plimsoll_core::link::{Controller, Entry};
use plimsoll_core::sampler::{Estimate, Guest, LANES, Launch, Overflow, Paths, Query};
use plimsoll_core::units::{Cores, Moment};

pub use self::step::Unit;

/// The load above which a VM counts as active, unless the user says otherwise.
pub const ACTIVE_CORES: f32 = 0.25;

/// Starts at a cache line, since a vector that straddles two is slow. Core cannot ask that of a C caller's memory.
#[repr(align(64))]
struct Aligned<T>(T);

/// One VM's sampled loads over the `steps` samples after `now`, in millicores: all paths of the first step, then all of
/// the second, and so on. Each block is 64 paths; other blocks give fresh paths.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
pub fn paths(guest: Guest<'_>, seed: u32, now: Moment, steps: usize, blocks: Range<u32>) -> Vec<i32> {
    let legs: Vec<_> = Launch::legs(guest, seed, now, steps).collect();
    let Some((first, _)) = legs.first() else { return Vec::new() };
    let Aligned(paths) = &mut Aligned(Paths::new());
    paths.use_wide_step(Unit::widest().step());
    let mut loads = vec![[0; LANES]; steps * blocks.len()];
    for (at, block) in blocks.clone().enumerate() {
        paths.start(first, block);
        let launches = legs.iter().flat_map(|(launch, steps)| iter::repeat_n(launch, *steps));
        for (step, launch) in launches.enumerate() {
            paths.add_step::<true>(launch, &mut loads[step * blocks.len() + at]);
        }
    }
    loads.into_flattened()
}

/// An overflow job that suits this processor.
pub fn sampler() -> Overflow {
    let mut job = Overflow::new();
    job.use_wide_step(Unit::widest().step());
    job
}

/// The risk that a host with these VMs overflows.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
pub fn overflow(query: &Query, guests: &[Guest<'_>]) -> Estimate {
    overflow_on(Unit::widest(), query, guests)
}

/// [`overflow`], with its steps on `unit` and the rest in the instruction set of its caller.
#[inline(always)]
pub fn overflow_on(unit: Unit, query: &Query, guests: &[Guest<'_>]) -> Estimate {
    let Aligned(job) = &mut Aligned(Overflow::new());
    job.use_wide_step(unit.step());
    loop {
        if let Some(estimate) = job.advance::<true>(query, |at| guests.get(at).copied(), u32::MAX) {
            return estimate;
        }
    }
}

/// Does all the work of a controller that has a [`sampler`].
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
pub fn finish(controller: &mut Controller<Vec<Entry>, Box<Overflow>>) {
    while controller.has_work() {
        controller.work_for::<true>(u32::MAX);
    }
}

/// The forecasts of the `steps` samples after `now`, from 1,024 paths. A load above `active` counts as active.
pub fn forecast(guest: Guest<'_>, seed: u32, now: Moment, steps: usize, active: Cores) -> Vec<Forecast> {
    forecast_with(&[], guest, seed, now, steps, active)
}

/// The same, with the VM's habit at each step where that is known.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
pub(crate) fn forecast_with(
    habits: &[Option<Habit>],
    guest: Guest<'_>,
    seed: u32,
    now: Moment,
    steps: usize,
    active: Cores,
) -> Vec<Forecast> {
    let mut horizon = vec![Forecast::default(); steps];
    let mut forecaster = Forecaster::<16>::new();
    forecaster.use_wide_step(Unit::widest().step());
    forecaster.forecast_with::<true>(habits, guest, seed, now, active, &mut horizon);
    horizon
}
