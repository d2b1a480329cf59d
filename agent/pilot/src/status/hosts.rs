//! Each host's state and figures, and why it is on or off.

use plimsoll_act::{HostView, Step};
use plimsoll_data::cluster::HostSpec;
use plimsoll_site::{Condition, HostState, Maintenance, Phase, PowerState, Sighting};

use super::{Facts, HostStatus, Stage};
use crate::board::Measured;
use crate::words::{count, sentence, told};

impl Facts<'_> {
    pub(super) fn host(&self, spec: &HostSpec) -> HostStatus {
        let name = &spec.name;
        let (sleeper, reading) = (self.standing.sleepers.get(name), self.seen.hosts.get(name));
        let view = self.seen.outlook.iter().flat_map(|outlook| &outlook.hosts).find(|view| view.name == *name);
        let is_switched_off = sleeper.is_some_and(|sleeper| sleeper.phase != Phase::Waking);
        let measured = reading.and_then(|reading| reading.as_ref().ok()).filter(|_| !is_switched_off);
        let seen = Sighting { answers: measured.is_some(), is_held: false };
        let HostState { condition, maintenance } = self.standing.host(spec, seen, &self.limits, self.now);
        let why = match (&condition, measured) {
            (_, Some(measured)) => sentence(&self.why_on(spec, maintenance.as_ref(), measured, view)),
            (Condition::Unwakeable(fault), _) => sentence(&format!("it could not be woken: {fault}")),
            (&Condition::Stopping(since), _) => format!("It is shutting down, since {}.", self.clock(since)),
            (&Condition::Asleep(since), _) if maintenance.is_some() => {
                format!("It has been off since {}, and stays off for maintenance.", self.clock(since))
            }
            (&Condition::Asleep(since), _) => format!("It is not needed, and off since {}.", self.clock(since)),
            (&Condition::Overdue(since), _) => {
                format!("It has not come up since it was switched on at {}.", self.clock(since))
            }
            (&Condition::Booting(since), _) => format!("It was switched on at {}.", self.clock(since)),
            (Condition::On | Condition::Silent, _) => match (reading.and_then(|it| it.as_ref().err()), &maintenance) {
                (Some(why), None) => told(why),
                (Some(why), Some(_)) => sentence(&format!("it is in maintenance, and {why}")),
                (None, None) => "There is no reading of it.".into(),
                (None, Some(_)) => "It is in maintenance, and there is no reading of it.".into(),
            },
        };
        // A reading is newer than the state file, and a host on its way down needs nobody's attention.
        let state = match condition {
            _ if measured.is_some() => PowerState::On,
            Condition::Stopping(_) => PowerState::Asleep,
            _ => condition.power(),
        };
        let planned = view.and_then(|view| view.risk.before);
        HostStatus {
            name: name.clone(),
            state,
            is_switched_off,
            in_maintenance: maintenance.is_some(),
            is_saturated: measured.is_some_and(|measured| measured.saturated_since.is_some()),
            why,
            vms: measured.map(|measured| measured.guests).or(sleeper.map(|_| 0)),
            cores: spec.capacity(),
            demand_cores: measured.and_then(|measured| measured.demand),
            memory_gib: spec.memory_gib.or(measured.and_then(|measured| measured.memory_gib)),
            allocated_gib: measured.map(|measured| measured.allocated_gib),
            used_gib: measured.and_then(|measured| measured.used_gib),
            risk: self.seen.agents.get(name).copied().or(planned).filter(|_| measured.is_some()),
        }
    }

    fn why_on(
        &self,
        spec: &HostSpec,
        maintenance: Option<&Maintenance>,
        measured: &Measured,
        view: Option<&HostView>,
    ) -> String {
        let name = &spec.name;
        if let Some(maintenance) = maintenance {
            let asked = match maintenance {
                Maintenance::Ordered(order) => format!("since {}, as asked by {}", self.clock(order.since), order.by),
                _ => "by the cluster file".into(),
            };
            let left = if measured.guests == 0 {
                "and empty".into()
            } else {
                format!("with {} left", count(measured.guests, "VM"))
            };
            return format!("it is in maintenance {asked}, {left}");
        }
        let pending = self.seen.course.iter().filter(|course| !matches!(course.stage, Stage::Done | Stage::Stopped));
        let sleeps = |step: &Step| matches!(step, Step::Sleep { host, .. } if host == name);
        if pending.flat_map(|course| &course.steps).any(sleeps) {
            return "it is not needed: the plan switches it off".into();
        }
        match view.and_then(|view| view.stays_on.as_ref()) {
            Some(reason) => format!("it stays on: {reason}"),
            None if measured.guests == 0 => "it is empty".into(),
            None => format!("it is on for its {}", count(measured.guests, "VM")),
        }
    }
}
