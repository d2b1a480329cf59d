//! Decides when each VM is fitted, and when the host's cohorts and its own model are found again.
//! It does no fitting itself.

use std::collections::BTreeMap;

use plimsoll_core::link::Pace;
use plimsoll_core::units::Slot;
use plimsoll_store::refit::Attempt;

use super::roster::Roster;
use crate::api::FitState;
use crate::config::Config;
use crate::refit::Job;

/// The least between two searches for cohorts, or two fits of the whole host for a change of its VMs: an hour at the default step.
const PAUSE_STEPS: u32 = 12;

#[derive(Default)]
pub(super) struct Schedule {
    /// When each VM is next fitted. None while its fit is under way.
    due: BTreeMap<String, Option<Slot>>,
    state: FitState,
    cohorts_outdated: bool,
    cohorts_under_way: bool,
    cohorts_found: Option<Slot>,
    whole_host: Option<WholeHostFit>,
}

/// The last fit of the whole host.
struct WholeHostFit {
    ids: Vec<String>,
    started: Slot,
    /// When the next is due. None while this one is under way.
    due: Option<Slot>,
}

impl Schedule {
    pub(super) fn state(&self) -> FitState {
        self.state
    }

    pub(super) fn is_busy(&self) -> bool {
        self.state.waiting > 0
            || self.cohorts_under_way
            || self.whole_host.as_ref().is_some_and(|fit| fit.due.is_none())
    }

    /// The jobs to start at `now`.
    pub(super) fn jobs(&mut self, now: Slot, roster: &Roster, config: &Config) -> Vec<Job> {
        self.due.retain(|id, due| due.is_none() || roster.get(id).is_some());
        let mut jobs = Vec::new();
        for resident in roster.iter() {
            let guest = &resident.guest;
            let old = resident.fitted.as_ref();
            let due = self.due.entry(guest.id.clone()).or_insert_with(|| {
                self.cohorts_outdated = true;
                Some(old.map_or(now, |fitted| config.refit.next_fit(fitted, now)))
            });
            if due.take_if(|due| *due <= now).is_some() {
                jobs.push(Job::Fit {
                    id: guest.id.clone(),
                    vcpus: guest.vcpus,
                    now,
                    least: config.refit.least_samples(old, now),
                });
            }
        }
        self.state.waiting += jobs.len();
        let rested = self.cohorts_found.is_none_or(|found| found.0.abs_diff(now.0) >= PAUSE_STEPS);
        if self.cohorts_outdated && rested && !self.is_busy() {
            let ids: Vec<_> = roster.iter().filter(|vm| vm.fitted.is_some()).map(|vm| vm.guest.id.clone()).collect();
            self.cohorts_outdated = false;
            if ids.len() > 1 {
                (self.cohorts_under_way, self.cohorts_found) = (true, Some(now));
                jobs.push(Job::Cohorts { ids, now });
            }
        }
        jobs
    }

    /// A fit of the whole host up to the step of `pace`, if one is due.
    pub(super) fn whole_host_job(&mut self, roster: &Roster, pace: Pace) -> Option<Job> {
        let now = pace.moment.slot();
        let ids: Vec<_> = roster.iter().map(|vm| vm.guest.id.clone()).collect();
        if let Some(last) = &self.whole_host {
            let has_changed = last.ids != ids && now.0.abs_diff(last.started.0) >= PAUSE_STEPS;
            let was_turned_back = now < last.started;
            if now < last.due? && !has_changed && !was_turned_back {
                return None;
            }
        }
        self.whole_host = Some(WholeHostFit { ids: ids.clone(), started: now, due: None });
        Some(Job::WholeHost { ids, vcpus: roster.iter().map(|vm| vm.guest.vcpus).sum(), pace })
    }

    pub(super) fn whole_host_ended(&mut self, attempt: &Attempt, now: Slot, config: &Config) {
        if let Some(fit) = &mut self.whole_host {
            fit.due = Some(config.refit.due_after(attempt, now));
        }
    }

    pub(super) fn fit_ended(&mut self, id: &str, attempt: &Attempt, now: Slot, config: &Config) {
        match attempt {
            Attempt::Fitted(_) => {
                self.state.succeeded += 1;
                self.cohorts_outdated = true;
            }
            Attempt::TooLittle { .. } => {}
            Attempt::Failed(_) => self.state.failed += 1,
        }
        self.state.waiting -= 1;
        self.due.insert(id.to_owned(), Some(config.refit.due_after(attempt, now)));
    }

    pub(super) fn cohorts_ended(&mut self) {
        self.cohorts_under_way = false;
    }

    /// Has the time of these VMs' next fit worked out again, unless one is under way.
    pub(super) fn forget(&mut self, is_meant: impl Fn(&str) -> bool) {
        self.due.retain(|id, due| due.is_none() || !is_meant(id));
    }
}
