//! Decides when each VM is fitted, and when the host's cohorts are found again. It does no fitting itself.

use std::collections::BTreeMap;

use plimsoll_core::units::Slot;
use plimsoll_data::Fitted;
use plimsoll_net::api::FitState;

use super::roster::Roster;
use crate::config::Config;
use crate::refit::{Job, Outcome};

/// The wait after a failed fit, and the least between two searches for cohorts: an hour at the default step.
const PAUSE_STEPS: u32 = 12;

#[derive(Default)]
pub(super) struct Schedule {
    /// When each VM is next fitted. None while its fit is under way.
    due: BTreeMap<String, Option<Slot>>,
    state: FitState,
    cohorts_outdated: bool,
    cohorts_under_way: bool,
    cohorts_found: Option<Slot>,
}

impl Schedule {
    pub(super) fn state(&self) -> FitState {
        self.state
    }

    pub(super) fn is_busy(&self) -> bool {
        self.state.waiting > 0 || self.cohorts_under_way
    }

    /// The jobs to start at `now`.
    pub(super) fn jobs(&mut self, now: Slot, roster: &Roster, config: &Config) -> Vec<Job> {
        self.due.retain(|id, due| due.is_none() || roster.get(id).is_some());
        let mut jobs = Vec::new();
        for resident in roster.iter() {
            let (guest, old) = (&resident.guest, resident.fitted.as_ref());
            let due = self.due.entry(guest.id.clone()).or_insert_with(|| {
                self.cohorts_outdated = true;
                Some(old.map_or(now, |fitted| next_fit(fitted, now, config)))
            });
            if due.take_if(|due| *due <= now).is_some() {
                jobs.push(Job::Fit {
                    id: guest.id.clone(),
                    vcpus: guest.vcpus,
                    now,
                    least: least_samples(old, now, config),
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

    pub(super) fn fit_ended(&mut self, id: &str, outcome: &Outcome, now: Slot, config: &Config) {
        let due = match outcome {
            Outcome::Fitted(fitted) => {
                self.state.succeeded += 1;
                self.cohorts_outdated = true;
                next_fit(fitted, now, config)
            }
            Outcome::TooLittle { missing } => Slot(now.0 + (*missing).clamp(1, config.refit_steps)),
            Outcome::Failed(_) => {
                self.state.failed += 1;
                Slot(now.0 + PAUSE_STEPS.min(config.refit_steps))
            }
        };
        self.state.waiting -= 1;
        self.due.insert(id.to_owned(), Some(due));
    }

    pub(super) fn cohorts_ended(&mut self) {
        self.cohorts_under_way = false;
    }

    /// Has the time of these VMs' next fit worked out again, unless one is under way.
    pub(super) fn forget(&mut self, is_meant: impl Fn(&str) -> bool) {
        self.due.retain(|id, due| due.is_none() || !is_meant(id));
    }
}

/// A young VM is fitted again whenever its history has doubled.
fn next_fit(fitted: &Fitted, now: Slot, config: &Config) -> Slot {
    Slot(fitted_at(fitted, now, config) + fitted.samples.clamp(1, config.refit_steps))
}

/// A model gives way to one from far less history only when it is older than the window.
pub(super) fn least_samples(old: Option<&Fitted>, now: Slot, config: &Config) -> u32 {
    let recent = old.filter(|old| now.0 - fitted_at(old, now, config) < config.fit_window_steps);
    recent.map_or(0, |old| old.samples.min(config.fit_window_steps) / 2).max(config.fit_after_steps)
}

/// Never after `now`, whatever clock stamped the model.
fn fitted_at(fitted: &Fitted, now: Slot, config: &Config) -> u32 {
    (fitted.time.as_second() / i64::from(config.step_seconds)).clamp(0, now.0.into()) as u32
}
