//! The VMs that run on the host, each with its model, and their places in the controller.

use std::collections::BTreeMap;

use plimsoll_core::sampler::Cohort;
use plimsoll_core::units::{Cores, Slot};
use plimsoll_data::Fitted;
use plimsoll_model::{Tracker, WARM_UP_STEPS};
use plimsoll_store::{Journal, StoreError};

use crate::collect::{QemuGuest, Survey};
use crate::config::Config;
use crate::link::{Host, Vm};

pub(super) struct Resident {
    pub(super) guest: QemuGuest,
    /// None while the VM is costed cautiously.
    pub(super) fitted: Option<Fitted>,
    pub(super) cohort: Cohort,
    /// It started after the agent did, and has not been measured yet.
    is_newcomer: bool,
    seat: Seat,
}

/// What the controller holds of a VM.
#[derive(Clone, Copy, PartialEq)]
enum Seat {
    /// Nothing, or something out of date.
    Outdated,
    /// For want of a sample, a filter that takes the VM to use all of its vCPUs.
    Assumed,
    Current,
}

#[derive(Default)]
pub(super) struct Roster {
    residents: BTreeMap<String, Resident>,
    has_begun: bool,
}

impl Roster {
    /// In order of id, as a survey's guests are.
    pub(super) fn iter(&self) -> impl Iterator<Item = &Resident> {
        self.residents.values()
    }

    pub(super) fn get(&self, id: &str) -> Option<&Resident> {
        self.residents.get(id)
    }

    /// Changes a VM, if it is here. The controller follows at the next step.
    pub(super) fn change(&mut self, id: &str, change: impl FnOnce(&mut Resident)) {
        if let Some(resident) = self.residents.get_mut(id) {
            change(resident);
            resident.seat = Seat::Outdated;
        }
    }

    /// Has every VM installed anew at the next step.
    pub(super) fn outdate(&mut self) {
        self.residents.values_mut().for_each(|resident| resident.seat = Seat::Outdated);
    }

    /// Makes the roster list the guests of `survey`.
    pub(super) fn follow(&mut self, survey: &Survey, journal: &Journal) {
        let mut before = std::mem::take(&mut self.residents);
        for (guest, load) in &survey.guests {
            let mut resident = before.remove(&guest.id).unwrap_or_else(|| {
                let fitted = or_warn(journal.model(&guest.id), guest);
                tracing::info!(vm = ?guest.name, id = ?guest.id, has_model = fitted.is_some(), "found a VM");
                Resident {
                    guest: guest.clone(),
                    fitted,
                    cohort: Cohort::NONE,
                    is_newcomer: self.has_begun,
                    seat: Seat::Outdated,
                }
            });
            if resident.guest.vcpus != guest.vcpus || (resident.seat == Seat::Assumed && load.is_some()) {
                resident.seat = Seat::Outdated;
            }
            resident.is_newcomer &= load.is_none();
            resident.guest.clone_from(guest);
            self.residents.insert(guest.id.clone(), resident);
        }
        for gone in before.values() {
            tracing::info!(vm = ?gone.guest.name, id = ?gone.guest.id, "a VM has stopped or left");
        }
        self.has_begun = true;
    }

    /// Brings `host` up to date with the roster, just before the step at `now` that `survey` measured.
    pub(super) fn seat(&mut self, host: &mut Host, now: Slot, survey: &Survey, journal: &Journal, config: &Config) {
        let gone: Vec<_> = host.ids().filter(|id| !self.residents.contains_key(*id)).map(str::to_owned).collect();
        gone.iter().for_each(|id| host.remove(id));
        let before = Slot(now.0.saturating_sub(1));
        for (resident, (guest, load)) in self.residents.values_mut().zip(&survey.guests) {
            if resident.seat != Seat::Outdated {
                continue;
            }
            let all_vcpus = Cores::saturating(guest.vcpus as f32);
            let model = resident.fitted.as_ref().map(|fitted| &fitted.model);
            let mut tracker = Tracker::or_cautious(&guest.id, model, all_vcpus);
            let recent = Slot(now.0.saturating_sub(WARM_UP_STEPS as u32))..=before;
            for sample in or_warn(journal.samples(&guest.id, recent), guest) {
                tracker.observe(config.moment(sample.slot), Some(sample.demand));
            }
            // A VM that has just started must not make the whole host unknown until its first full step has passed.
            let assume = resident.is_newcomer && load.is_none() && tracker.filter().is_stale(now, config.stale_steps());
            if assume {
                tracker.observe(config.moment(before), Some(all_vcpus));
            }
            let (model, filter) = (*tracker.model(), *tracker.filter());
            // A VM that finds no room is not installed, which makes the answer incomplete.
            if host.install(&guest.id, Vm { model, filter, cohort: resident.cohort, vcpus: guest.vcpus }).is_ok() {
                resident.seat = if assume { Seat::Assumed } else { Seat::Current };
            }
        }
    }
}

/// A VM whose record cannot be read is treated as new.
pub(super) fn or_warn<T: Default>(read: Result<T, StoreError>, guest: &QemuGuest) -> T {
    read.inspect_err(|error| tracing::warn!(vm = ?guest.name, %error, "cannot read this VM's record"))
        .unwrap_or_default()
}
