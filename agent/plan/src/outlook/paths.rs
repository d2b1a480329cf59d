//! The scenarios that come from the VMs' models: core's sampler, run on filters that follow the trace.

use std::ops::Range;

use jiff::tz::TimeZone;
use plimsoll_core::filter::Filter;
use plimsoll_core::model::Model;
use plimsoll_core::sampler::{self, Cohort, Guest, vm_key};
use plimsoll_core::units::{Cores, Moment};
use plimsoll_data::Trace;
use plimsoll_model::{Models, WARM_UP_STEPS, cohorts, vector};
use rayon::prelude::*;

use super::layout::{Clock, Layout};
use super::{ACTIVE_MILLICORES, Past};

/// The paths on which the search chooses.
pub(super) const LANES: usize = 256;
/// The further paths on which a choice is confirmed.
pub(crate) const FRESH_LANES: usize = 1024;
/// The days of history in which cohorts are found.
const COHORT_DAYS: usize = 7;

#[derive(Clone, Copy)]
struct Follower {
    model: Model,
    filter: Filter,
    key: u64,
    cohort: Cohort,
}

/// Every VM's model and filter.
pub(super) struct Sampler {
    vms: Vec<Follower>,
    /// The first index that the filters have not seen.
    next: usize,
    /// The index at which cohorts are next looked for: once a day.
    regroup_at: usize,
}

impl Sampler {
    pub(super) fn new(models: &Models, trace: &Trace, pasts: &[Past]) -> Self {
        let follower = |past: &Past| {
            let id = past.position.map_or("", |position| &trace.vms()[position].id);
            let cautious = || Model::cautious(Cores::saturating(past.width as f32 / 1000.0));
            let model = models.vms.get(id).map_or_else(cautious, |fitted| fitted.model);
            Follower { model, filter: Filter::new(), key: vm_key(id), cohort: Cohort::NONE }
        };
        Self { vms: pasts.iter().map(follower).collect(), next: 0, regroup_at: 0 }
    }

    /// Takes in the samples up to and including index `at`.
    pub(super) fn advance(&mut self, trace: &Trace, zone: &TimeZone, pasts: &[Past], at: usize, clock: &Clock) {
        let end = trace.grid().len().min(at + 1);
        let unseen = self.next.max(end.saturating_sub(WARM_UP_STEPS))..end;
        let moments: Vec<Moment> = unseen.clone().map(|index| trace.grid().moment(index, zone)).collect();
        self.vms.par_iter_mut().zip(pasts).with_min_len(32).for_each(|(vm, past)| {
            let Some(history) = past.position.map(|position| &trace.vms()[position]) else { return };
            for (index, &moment) in unseen.clone().zip(&moments) {
                vm.filter.step(&vm.model, moment, history.sample(index));
            }
        });
        self.next = end;
        if at >= self.regroup_at {
            let days = end.saturating_sub(COHORT_DAYS * clock.day)..end;
            let loads =
                |past: &Past| past.position.map_or(&[][..], |position| &trace.vms()[position].usage[days.clone()]);
            let found = cohorts(&pasts.iter().map(loads).collect::<Vec<_>>());
            self.vms.iter_mut().zip(found).for_each(|(vm, cohort)| vm.cohort = cohort);
            self.regroup_at = at + clock.day;
        }
    }

    pub(super) fn source(&self, vm: usize, seed: u32, now: Moment) -> Source {
        Source::Model(Box::new(Start { vm: self.vms[vm], seed, now }))
    }
}

/// A VM's model and filter at one moment.
pub(crate) struct Start {
    vm: Follower,
    seed: u32,
    now: Moment,
}

/// Where one VM's paths come from.
pub(crate) enum Source {
    /// They all stay at so many millicores.
    Steady(i32),
    Model(Box<Start>),
}

impl Source {
    /// The paths in `lanes`, one of their `steps` after the other.
    fn draw(&self, lanes: Range<usize>, steps: usize) -> Vec<i32> {
        match self {
            Self::Steady(load) => vec![*load; lanes.len() * steps],
            Self::Model(start) => {
                let Follower { model, filter, key, cohort } = &start.vm;
                let block = |lane: usize| (lane / sampler::LANES) as u32;
                let guest = Guest { model, filter, id: *key, cohort: *cohort };
                vector::paths(guest, start.seed, start.now, steps, block(lanes.start)..block(lanes.end))
            }
        }
    }

    /// Paths that the search has not seen.
    pub(crate) fn draw_fresh(&self, steps: usize) -> Vec<i32> {
        self.draw(LANES..LANES + FRESH_LANES, steps)
    }

    /// Fills the columns of `row` that need a model, and returns the probability of being active at the horizon.
    pub(super) fn describe(&self, clock: &Clock, layout: &Layout, row: &mut [i32]) -> f32 {
        if clock.modelled().is_none() {
            return 0.0;
        }
        let paths = self.draw(0..LANES, clock.path_steps);
        row[layout.paths.columns()].copy_from_slice(&paths[..layout.paths.columns().len()]);
        let last = &paths[(clock.horizon.min(clock.path_steps) - 1) * LANES..][..LANES];
        for (rounded, load) in row[layout.rounded.columns()].iter_mut().zip(last) {
            *rounded = (load + 999) / 1000 * 1000;
        }
        last.iter().filter(|&&load| load > ACTIVE_MILLICORES).count() as f32 / LANES as f32
    }
}
