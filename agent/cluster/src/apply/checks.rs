//! What must hold just before a step: the cluster is as the plan expects, and the step is still safe.

use std::collections::BTreeMap;

use super::{ApplyError, Session};
use crate::advice::judge;
use crate::hypervisor::{Examine, Route};
use crate::inventory::{Host, Inventory};
use crate::plan::{HostState, Plan, Resident, Step};

impl Session<'_> {
    /// Surveys the cluster afresh, and refuses the step unless everything holds.
    pub(super) fn check(&mut self, plan: &Plan, index: usize) -> Result<Inventory, ApplyError> {
        let step = &plan.steps[index];
        let refuse = |reason| ApplyError::Unsafe { step: step.title(), reason };
        let examine = match step {
            // More power endangers no VM, and may be what ends a hold.
            Step::Wake { host, .. } => {
                let inventory = self.survey(Examine::Only(&[host]))?;
                return match (inventory.up(host), self.state().sleepers.get(host)) {
                    (None, None) => Err(refuse("Plimsoll did not switch it off".into())),
                    (None, _) if self.site.in_maintenance(host) => Err(refuse("it is in maintenance".into())),
                    _ => Ok(inventory),
                };
            }
            Step::Move { route, .. } => {
                self.await_target(&route.to, plan)?;
                Examine::Move(route)
            }
            Step::Sleep { host, .. } => Examine::Host(host),
        };
        let inventory = self.survey(examine)?;
        still_fits(plan, index, &inventory)?;
        let obstacle = inventory.hold.clone().or_else(|| match step {
            Step::Move { route, .. } => self.against_move(route, &inventory),
            Step::Sleep { host, .. } => self.against_sleep(host, &inventory),
            Step::Wake { .. } => None,
        });
        obstacle.map_or_else(|| judge(self.site, &inventory, self.state(), plan, step), Err).map_err(refuse)?;
        if self.site.folder.wake_is_waiting()? {
            return Err(refuse("`plimsoll wake` has been run".into()));
        }
        Ok(inventory)
    }

    /// Waits for a host that the plan has woken, and for its agent, which starts a little after the hypervisor.
    fn await_target(&mut self, host: &str, plan: &Plan) -> Result<(), ApplyError> {
        self.await_boot(host)?;
        let site = self.site;
        if plan.hosts.iter().any(|view| view.name == host && view.state != HostState::On) {
            site.poll(site.limits.settle, |now| site.agents.read(host, &[], now).transpose().ok());
        }
        Ok(())
    }

    fn against_move(&self, route: &Route, inventory: &Inventory) -> Option<String> {
        if let Some(host) = [&route.from, &route.to].into_iter().find(|host| !self.is_on(host, inventory)) {
            return Some(format!("{host} is not on"));
        }
        let Some(guest) = inventory.on(&route.from).find(|guest| guest.id == route.vm) else {
            return Some(format!("it is not on {}", route.from));
        };
        guest.stuck.clone().or_else(|| guest.barred.get(&route.to).cloned())
    }

    fn against_sleep(&self, host: &str, inventory: &Inventory) -> Option<String> {
        if !self.is_on(host, inventory) {
            return Some("it is not on".into());
        }
        let occupied = || inventory.on(host).next().map(|guest| format!("{} is on it", guest.name));
        let quorum = || {
            let survives = inventory.votes.as_ref()?.survive_without(&[host]);
            (!survives).then(|| "the quorum would not survive one more failure".to_owned())
        };
        self.site.must_stay_on(host, inventory, self.state()).or_else(occupied).or_else(quorum)
    }

    fn is_on(&self, host: &str, inventory: &Inventory) -> bool {
        self.site.host_state(host, inventory, self.state()) == HostState::On
    }
}

/// Whether the cluster is as the plan expects after `done` steps: every host that was on and was asked still answers, and each
/// host that is still to be touched has the same guests, of the same size.
pub(super) fn still_fits(plan: &Plan, done: usize, inventory: &Inventory) -> Result<(), ApplyError> {
    let (past, future) = plan.steps.split_at(done);
    let residents = plan.hosts.iter().flat_map(|host| host.vms.iter().map(|vm| (&*vm.id, (&*host.name, vm))));
    let mut expected: BTreeMap<&str, (&str, &Resident)> = residents.collect();
    for step in past {
        if let Step::Move { route, .. } = step {
            expected.entry(&route.vm).and_modify(|(host, _)| *host = &route.to);
        }
    }
    let stale = |reason| Err(ApplyError::Stale(reason));
    for view in &plan.hosts {
        let name = view.name.as_str();
        let slept = past.iter().any(|step| matches!(step, Step::Sleep { host, .. } if host == name));
        match inventory.hosts.get(name) {
            None if inventory.partial => continue,
            None => return stale(format!("{name} is not in the cluster file")),
            Some(Host::Silent(why)) if view.state == HostState::On && !slept => {
                return stale(format!("{name} no longer answers ({why})"));
            }
            _ if !future.iter().any(|step| step.touches(name)) => continue,
            _ => {}
        }
        for guest in inventory.on(name) {
            match expected.get(&*guest.id) {
                Some((host, vm)) if *host == name && (vm.vcpus, vm.memory_gib) == (guest.vcpus, guest.memory_gib) => {}
                Some((host, _)) if *host == name => return stale(format!("{} has been resized", guest.name)),
                _ => return stale(format!("{} has come to {name}", guest.name)),
            }
        }
        let mut here = expected.values().filter(|(host, _)| *host == name);
        if let Some((_, vm)) = here.find(|(_, vm)| inventory.on(name).all(|guest| guest.id != vm.id)) {
            return stale(format!("{} no longer runs on {name}", vm.name));
        }
    }
    Ok(())
}
