//! Each host's state and figures, and why it is on or off.

use plimsoll_act::{HostView, Step};
use plimsoll_core::units::Probability;
use plimsoll_data::Cluster;
use plimsoll_data::cluster::HostSpec;
use plimsoll_site::{Condition, HostState, Maintenance, Phase, PowerState, Sighting};

use super::{Cause, Facts, HostStatus, Stage};
use crate::board::Measured;
use crate::words::{count, list, localised, sentence, told};

impl Facts<'_> {
    pub(super) fn hosts(&self, cluster: &Cluster) -> Vec<HostStatus> {
        let joined = self.seen.hosts.iter().filter(|(name, _)| cluster.host(name).is_none());
        let joined = joined.filter_map(|(name, host)| {
            let why = "It is not in the cluster file, so it is only watched.".into();
            Some(HostStatus { is_unlisted: true, why, ..self.host(&HostSpec::new(name, host.as_ref().ok()?.cores)) })
        });
        cluster.hosts.iter().map(|host| self.host(host)).chain(joined).collect()
    }

    fn view(&self, host: &str) -> Option<&HostView> {
        self.seen.outlook.iter().flat_map(|outlook| &outlook.hosts).find(|view| view.name == host)
    }

    /// What keeps a host in maintenance from being emptied.
    pub(super) fn obstacle(&self, host: &str) -> Option<&String> {
        let mut problems = self.seen.outlook.iter().flat_map(|outlook| &outlook.problems);
        let is_blocked = problems.any(|it| it.cause == Cause::Drain && it.host.as_deref() == Some(host));
        self.view(host)?.stays_on.as_ref().filter(|_| is_blocked)
    }

    fn host(&self, spec: &HostSpec) -> HostStatus {
        let name = &spec.name;
        let sleeper = self.standing.sleepers.get(name);
        let reading = self.seen.hosts.get(name);
        let view = self.view(name);
        let is_switched_off = sleeper.is_some_and(|sleeper| sleeper.phase != Phase::Waking);
        let measured = reading.and_then(|reading| reading.as_ref().ok()).filter(|_| !is_switched_off);
        let seen = Sighting { answers: measured.is_some(), is_held: self.seen.is_held(name) };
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
                (Some(why), None) => match self.seen.lost.get(name).filter(|lost| !lost.is_empty()) {
                    Some(lost) => {
                        let names = list(&Vec::from_iter(lost.iter().map(String::as_str)));
                        format!("It ran {}, now out of sight: {names}. {}", count(lost.len(), "guest"), told(why))
                    }
                    None => told(why),
                },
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
        let why = self
            .seen
            .vitals
            .get(name)
            .filter(|_| measured.is_none())
            .map_or(why.clone(), |said| format!("{why} {said}"));
        let is_saturated = measured.is_some_and(|measured| measured.saturated_since.is_some());
        let stated = [&self.seen.agents, &self.seen.risks].into_iter().find_map(|risks| risks.get(name).copied());
        let risk = if is_saturated {
            Some(Probability::saturating(1.0))
        } else {
            stated.or(view.and_then(|view| view.risk.before))
        };
        let is_empty = maintenance.is_some() && measured.is_some_and(|measured| measured.guests == 0);
        HostStatus {
            name: name.clone(),
            state,
            is_switched_off,
            in_maintenance: maintenance.is_some(),
            is_held: maintenance == Some(Maintenance::Hypervisor),
            is_saturated,
            is_short_of_memory: self.seen.short_of_memory().any(|short| short == name),
            is_safe_to_reboot: is_empty && self.seen.vacancies.get(name).is_some_and(Vec::is_empty),
            is_unlisted: false,
            why: localised(&why, &self.zone),
            vms: measured.map(|measured| measured.guests).or(sleeper.map(|_| 0)),
            cores: spec.capacity(),
            demand_cores: measured.and_then(|measured| measured.demand),
            memory_gib: spec.memory_gib.or(measured.and_then(|measured| measured.memory_gib)),
            allocated_gib: measured.map(|measured| measured.allocated_gib),
            used_gib: measured.and_then(|measured| measured.used_gib),
            risk: risk.filter(|_| measured.is_some()),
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
                Maintenance::Hypervisor => {
                    return "it is in the hypervisor's own maintenance mode, and takes no VM".into();
                }
                _ => "by the cluster file".into(),
            };
            let left = match (measured.guests, self.seen.vacancies.get(name).map(Vec::as_slice), self.obstacle(name)) {
                (0, Some([]), _) => "and empty. The cluster can do without it".into(),
                (0, Some(objections), _) => format!("and empty. But if it went down, {}", objections.join("; ")),
                (0, None, _) => "and empty. It is not yet known whether the cluster can do without it".into(),
                (guests, _, Some(why)) => format!("with {} left. It cannot be emptied: {why}", count(guests, "VM")),
                (guests, _, None) => format!("with {} left", count(guests, "VM")),
            };
            return format!("it is in maintenance {asked}, {left}");
        }
        let pending = self.seen.course.iter().filter(|course| !matches!(course.stage, Stage::Done | Stage::Stopped));
        let sleeps = |step: &Step| matches!(step, Step::Sleep { host, .. } if host == name);
        if pending.flat_map(|course| &course.steps).any(sleeps) {
            return "it is not needed: the plan switches it off".into();
        }
        match view.and_then(|view| view.stays_on.as_ref()).filter(|_| self.seen.power.contains(name)) {
            Some(reason) => format!("it stays on: {reason}"),
            None if measured.guests == 0 => "it is empty".into(),
            None => format!("it runs {}", count(measured.guests, "VM")),
        }
    }
}
