//! What must hold just before a step: the cluster is as the plan expects, and the step is still safe.

use std::collections::BTreeMap;

use plimsoll_site::{Condition, Examine, Host, PowerState, Route, Survey};

use super::{ApplyError, Session};
use crate::advice::judge;
use crate::plan::{Plan, Resident, Step};

impl Session<'_> {
    /// Surveys the cluster afresh, and refuses the step unless everything holds.
    pub(super) fn check(&mut self, plan: &Plan, step: &Step) -> Result<Survey, ApplyError> {
        let refuse = |reason| ApplyError::Unsafe { step: step.title(), reason };
        let examine = match step {
            // More power endangers no VM, and may be what ends a hold.
            Step::Wake { host, .. } => {
                let survey = self.survey(Examine::Only(&[host])).unwrap_or_default();
                return match (survey.up(host), self.state().sleepers.get(host)) {
                    (None, None) => Err(refuse("Plimsoll did not switch it off".into())),
                    (None, _) if self.site.in_maintenance(host, self.state()) => {
                        Err(refuse("it is in maintenance".into()))
                    }
                    _ => Ok(survey),
                };
            }
            Step::Move { route, .. } => {
                self.await_target(route, plan).map_err(|error| refuse(error.to_string()))?;
                Examine::Move(route)
            }
            Step::Sleep { host, .. } => Examine::Host(host),
        };
        let survey = self.survey(examine)?;
        self.check_against(plan, step, &survey).map(|()| survey)
    }

    /// Refuses a move or a shutdown unless everything holds in this survey.
    pub(super) fn check_against(&self, plan: &Plan, step: &Step, survey: &Survey) -> Result<(), ApplyError> {
        let refuse = |reason| ApplyError::Unsafe { step: step.title(), reason };
        if self.obeys_pause && self.state().orders.paused.is_some() {
            return Err(ApplyError::Paused);
        }
        self.still_fits(plan, survey)?;
        let obstacle = survey.standstill.as_ref().map(ToString::to_string).or_else(|| match step {
            Step::Move { route, .. } => self.against_move(route, survey),
            Step::Sleep { host, .. } => self.against_sleep(host, survey),
            Step::Wake { .. } => None,
        });
        obstacle.map_or_else(|| judge(self.site, survey, self.state(), plan, step), Err).map_err(refuse)?;
        if self.site.folder.wake_is_waiting()? {
            return Err(refuse("`plimsoll wake` has been run".into()));
        }
        Ok(())
    }

    /// Waits for a host that the plan has woken, and for its agent and its storage, which come up a little later.
    fn await_target(&mut self, route: &Route, plan: &Plan) -> Result<(), ApplyError> {
        let (site, host) = (self.site, &route.to);
        self.await_boot(host)?;
        if plan
            .hosts
            .iter()
            .any(|view| view.name == *host && matches!(view.state, PowerState::Asleep | PowerState::Booting))
        {
            site.poll(site.limits.settle, |_| site.agents.read(host, &[], site.now()).transpose().ok());
            site.poll(site.limits.settle, |_| {
                let survey = self.survey(Examine::Move(route)).ok()?;
                let is_barred =
                    survey.on(&route.from).any(|guest| guest.id == route.vm && guest.barred.contains_key(host));
                (!is_barred && !survey.maintenance.contains(host)).then_some(())
            });
            // It was off when the plan's needs were tried.
            if site.cluster.host(&route.from).is_some_and(|source| source.agent.is_some()) {
                site.agents.accepts_changes(host)?;
            }
        }
        Ok(())
    }

    /// Whether the cluster is as the plan expects by now.
    pub(super) fn still_fits(&self, plan: &Plan, survey: &Survey) -> Result<(), ApplyError> {
        let (past, future) = self.divide(plan)?;
        let [past, future] = [past, future].map(|steps| steps.into_iter().map(|(_, step)| step).collect::<Vec<_>>());
        still_fits(plan, &past, &future, survey)
    }

    fn against_move(&self, route: &Route, survey: &Survey) -> Option<String> {
        if let Some(host) = [&route.from, &route.to].into_iter().find(|host| !self.is_on(host, survey)) {
            return Some(format!("{host} is not on"));
        }
        if self.site.in_maintenance(&route.to, self.state()) {
            return Some(format!("{} is in maintenance", route.to));
        }
        let Some(guest) = survey.on(&route.from).find(|guest| guest.id == route.vm) else {
            return Some(format!("it is not on {}", route.from));
        };
        guest.stuck.as_ref().map(ToString::to_string).or_else(|| Some(guest.barred.get(&route.to)?.words(&route.to)))
    }

    fn against_sleep(&self, host: &str, survey: &Survey) -> Option<String> {
        if !self.is_on(host, survey) {
            return Some("it is not on".into());
        }
        survey.on(host).next().map(|guest| format!("{} is on it", guest.name))
    }

    fn is_on(&self, host: &str, survey: &Survey) -> bool {
        let state = |spec| self.state().host(spec, survey.sighting(host), &self.site.limits, self.now());
        self.site.cluster.host(host).is_some_and(|spec| state(spec).condition == Condition::On)
    }
}

/// Every host that was on and was asked still answers, each host that is still to be touched has the same guests, of
/// the same size, and each VM that is still to move is the one that its step names.
fn still_fits(plan: &Plan, past: &[&Step], future: &[&Step], survey: &Survey) -> Result<(), ApplyError> {
    let residents = plan.hosts.iter().flat_map(|host| host.vms.iter().map(|vm| (&*vm.id, (&*host.name, vm))));
    let mut expected: BTreeMap<&str, (&str, &Resident)> = residents.collect();
    for step in past {
        if let Step::Move { route, .. } = step {
            expected.entry(&route.vm).and_modify(|(host, _)| *host = &route.to);
        }
    }
    let stale = |reason| Err(ApplyError::Stale(reason));
    // The id decides what moves, but the name is what a person agrees to.
    for step in future {
        if let Step::Move { route, .. } = step
            && let Some(guest) = survey.guests.iter().find(|guest| guest.id == route.vm && guest.name != route.name)
        {
            return stale(format!("it would move {:?}, but {} is called {:?}", route.name, route.vm, guest.name));
        }
    }
    for view in &plan.hosts {
        let name = view.name.as_str();
        let slept = past.iter().any(|step| matches!(step, Step::Sleep { host, .. } if host == name));
        match survey.hosts.get(name) {
            None if survey.partial => continue,
            None => return stale(format!("{name} is not in the cluster file")),
            Some(Host::Silent(why)) if view.state == PowerState::On && !slept => {
                return stale(format!("{name} no longer answers ({why})"));
            }
            _ if !future.iter().any(|step| step.touches(name)) => continue,
            _ => {}
        }
        for guest in survey.on(name) {
            match expected.get(&*guest.id) {
                Some((host, vm)) if *host == name && (vm.vcpus, vm.memory_gib) == (guest.vcpus, guest.memory_gib) => {}
                Some((host, _)) if *host == name => return stale(format!("{} has been resized", guest.name)),
                _ => return stale(format!("{} has come to {name}", guest.name)),
            }
        }
        let mut here = expected.values().filter(|(host, _)| *host == name);
        if let Some((_, vm)) = here.find(|(_, vm)| survey.on(name).all(|guest| guest.id != vm.id)) {
            return stale(format!("{} no longer runs on {name}", vm.name));
        }
    }
    Ok(())
}
