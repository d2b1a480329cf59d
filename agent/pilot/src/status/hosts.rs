//! Each host's state and figures, and why it is on or off.

use plimsoll_act::{HostState, HostView, Phase, Step};
use plimsoll_data::cluster::HostSpec;

use super::{Facts, HostStatus, Stage};
use crate::board::Measured;
use crate::words::{count, sentence};

impl Facts<'_> {
    pub(super) fn host(&self, spec: &HostSpec) -> HostStatus {
        let name = &spec.name;
        let (sleeper, reading) = (self.standing.sleepers.get(name), self.seen.hosts.get(name));
        let view = self.seen.outlook.iter().flat_map(|outlook| &outlook.hosts).find(|view| view.name == *name);
        let phase = sleeper.map(|sleeper| sleeper.phase);
        let is_switched_off = phase.is_some_and(|phase| phase != Phase::Waking);
        let measured = reading.and_then(|reading| reading.as_ref().ok()).filter(|_| !is_switched_off);
        let (state, why) = match (sleeper, measured) {
            (_, Some(measured)) => (HostState::On, self.why_on(spec, measured, view)),
            (Some(sleeper), None) => {
                let since = self.clock(sleeper.since);
                match (&sleeper.fault, sleeper.phase) {
                    (Some(fault), _) => (HostState::Unknown, format!("it could not be woken: {fault}")),
                    (None, Phase::Stopping) => (HostState::Asleep, format!("it is shutting down, since {since}")),
                    (None, Phase::Asleep) if self.standing.maintenance.contains_key(name) => {
                        (HostState::Asleep, format!("it has been off since {since}, and stays off for maintenance"))
                    }
                    (None, Phase::Asleep) => (HostState::Asleep, format!("it is not needed, and off since {since}")),
                    (None, Phase::Waking) if view.is_some_and(|view| view.state == HostState::Unknown) => {
                        (HostState::Unknown, format!("it has not come up since it was switched on at {since}"))
                    }
                    (None, Phase::Waking) => (HostState::Booting, format!("it was switched on at {since}")),
                }
            }
            (None, None) => {
                let why = reading.and_then(|reading| reading.clone().err());
                let why = why.unwrap_or_else(|| "there is no reading of it".into());
                let is_held = self.standing.maintenance.contains_key(name);
                (HostState::Unknown, if is_held { format!("it is in maintenance, and {why}") } else { why })
            }
        };
        let planned = view.and_then(|view| view.risk.before);
        HostStatus {
            name: name.clone(),
            state,
            is_switched_off,
            in_maintenance: self.standing.maintenance.contains_key(name),
            is_saturated: measured.is_some_and(|measured| measured.saturated_since.is_some()),
            why: sentence(&why),
            vms: measured.map(|measured| measured.guests).or(sleeper.map(|_| 0)),
            cores: spec.cores,
            demand_cores: measured.and_then(|measured| measured.demand),
            memory_gib: spec.memory_gib.or(measured.and_then(|measured| measured.memory_gib)),
            allocated_gib: measured.map(|measured| measured.allocated_gib),
            used_gib: measured.and_then(|measured| measured.used_gib),
            risk: self.seen.agents.get(name).copied().or(planned).filter(|_| measured.is_some()),
        }
    }

    fn why_on(&self, spec: &HostSpec, measured: &Measured, view: Option<&HostView>) -> String {
        let name = &spec.name;
        if let Some(order) = self.standing.maintenance.get(name) {
            let asked =
                order.as_ref().map(|order| format!("since {}, as asked by {}", self.clock(order.since), order.by));
            let left = if measured.guests == 0 {
                "and empty".into()
            } else {
                format!("with {} left", count(measured.guests, "VM"))
            };
            return format!("it is in maintenance {}, {left}", asked.as_deref().unwrap_or("by the cluster file"));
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
