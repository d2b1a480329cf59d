//! Empties a host, or refills it: plan after plan, until none has anything left to do.

use std::collections::BTreeMap;
use std::slice;

use plimsoll_site::{Examine, Hazard, Home, PowerState, Route};
use serde::Serialize;

use super::MaintenanceError;
use crate::plan::{Plan, Resident, Step};
use crate::{ApplyError, Problem, Progress, Request, Session, Site, joined};

/// So many plans may end early. A failed move is held against its VM or target, so the next plan does without it.
const MOST_SETBACKS: usize = 3;

/// A host after all that could leave it has left.
#[derive(Clone, Debug, Serialize)]
pub struct Vacancy {
    /// Its name.
    pub host: String,
    /// Whether it is empty, and the cluster can do without it.
    pub safe_to_reboot: bool,
    /// Whether it is on.
    pub state: PowerState,
    /// The moves that were made.
    pub moved: Vec<Route>,
    /// The guests that still run on it, each with the reason.
    pub staying: Vec<Resident>,
    /// Its stopped guests, which cannot be started while it is down.
    pub stopped: Vec<String>,
    /// What the cluster would lose without it.
    pub hazards: Vec<String>,
    /// What would let more guests go.
    pub remedies: Vec<String>,
}

/// The guests that were to return to their hosts.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Homecoming {
    /// The moves that were made.
    pub moved: Vec<Route>,
    /// Those that could not return, each with the reason.
    pub away: Vec<Resident>,
}

impl Site {
    /// Moves all that can move off the hosts in maintenance, and these guests, by id, to their `homes`. Returns the
    /// moves, and a plan that shows what is left.
    pub(super) fn maintain(
        &self,
        session: &mut Session,
        homes: &BTreeMap<String, String>,
        request: Request,
    ) -> Result<(Vec<Route>, Plan), MaintenanceError> {
        let request = Request { homes: Some(homes), ..request };
        let mut moved = Vec::new();
        let mut setbacks = 0;
        loop {
            session.settle()?;
            let plan = self.plan(request)?;
            if plan.steps.is_empty() || !(session.go_on)() {
                return Ok((moved, plan));
            }
            let outcome =
                session.admit(&plan).and_then(|_| session.run(&plan)).and_then(|()| session.await_boots(&plan));
            let mut is_progress = false;
            for (step, progress) in plan.steps.iter().zip(session.progress(&plan)) {
                if let (Step::Move { route, .. }, Progress::Done) = (step, progress) {
                    // Something that takes a VM back again and again must not keep us busy for ever.
                    is_progress |= !moved.contains(route);
                    moved.push(route.clone());
                }
            }
            setbacks = if is_progress { 0 } else { setbacks + 1 };
            match outcome {
                Err(error @ (ApplyError::Stale(_) | ApplyError::Unsafe { .. } | ApplyError::Failed { .. }))
                    if setbacks < MOST_SETBACKS =>
                {
                    tracing::warn!("{error}");
                }
                Ok(()) if setbacks > MOST_SETBACKS => {
                    return Err(MaintenanceError::Refused("something else keeps undoing the moves".into()));
                }
                outcome => outcome?,
            }
        }
    }

    /// Empties a host in maintenance as far as it can be.
    pub fn vacate(&self, session: &mut Session, host: &String, request: Request) -> Result<Vacancy, MaintenanceError> {
        let (moved, plan) = self.maintain(session, &BTreeMap::new(), request)?;
        // Guests that made room for this host's are to return with them.
        for route in moved.iter().filter(|route| route.from != *host) {
            let home = Home { host: route.from.clone(), left: self.now() };
            if !self.in_maintenance(&route.from, session.state()) {
                session.ledger.state.homes.insert(route.vm.clone(), home);
            }
        }
        session.ledger.save_if_possible();
        Ok(Vacancy { moved, ..self.sealed(self.vacancy(host, &plan)?) })
    }

    /// Puts a host that has been found empty in the hypervisor's own maintenance mode, where there is one.
    #[must_use]
    pub fn sealed(&self, mut vacancy: Vacancy) -> Vacancy {
        if vacancy.safe_to_reboot
            && vacancy.state == PowerState::On
            && let Err(error) = self.seal(&vacancy.host)
        {
            vacancy.safe_to_reboot = false;
            vacancy.hazards.push(format!("its maintenance mode could not be entered: {error}"));
        }
        vacancy
    }

    /// Takes a fresh look at a host. `plan` knows why its guests stay.
    pub fn vacancy(&self, host: &String, plan: &Plan) -> Result<Vacancy, MaintenanceError> {
        let mut standing = self.folder.state()?;
        let survey = self.survey(Examine::Host(host), &mut standing)?;
        let view = plan.hosts.iter().find(|view| view.name == *host).expect("a plan shows every host");
        let is_about_it = |problem: &&Problem| matches!(problem, Problem::NoRoom { host: it, .. } if it == host);
        let mut vacancy = Vacancy {
            host: host.clone(),
            safe_to_reboot: view.state == PowerState::Asleep,
            state: view.state,
            moved: Vec::new(),
            staying: Vec::new(),
            stopped: survey
                .stopped
                .iter()
                .filter(|it| it.host == *host && !it.is_template)
                .map(|it| it.name.clone())
                .collect(),
            hazards: Vec::new(),
            remedies: plan.problems.iter().filter(is_about_it).map(ToString::to_string).collect(),
        };
        match view.state {
            PowerState::Asleep => return Ok(vacancy),
            PowerState::On if survey.up(host).is_some() => {}
            _ => {
                let why = plan.problems.iter().filter(|problem| problem.unknown_host() == Some(host));
                return Err(MaintenanceError::Refused(format!("it does not answer. {}", joined(why))));
            }
        }
        let mut hazards = self.hazards(&survey, &standing, slice::from_ref(host), false)?;
        hazards.extend(survey.guests.iter().find(|guest| guest.migrating).map(|it| Hazard::Migration(it.name.clone())));
        vacancy.hazards = hazards.iter().map(ToString::to_string).collect();
        let known = |guest| {
            let guest = Resident::from(guest);
            view.vms.iter().find(|vm| vm.id == guest.id).cloned().unwrap_or(guest)
        };
        vacancy.staying = survey.on(host).map(known).collect();
        // The cluster's list lags by some seconds, so the host itself is asked last.
        for name in self.hypervisor.occupants(host)? {
            if vacancy.staying.iter().all(|guest| guest.name != name) {
                vacancy.staying.push(Resident { id: name.clone(), name, vcpus: 0, memory_gib: 0.0, stays: None });
            }
        }
        vacancy.staying.iter_mut().for_each(|guest| _ = guest.stays.get_or_insert("it has only just come".into()));
        Ok(Vacancy { safe_to_reboot: vacancy.staying.is_empty() && hazards.is_empty(), ..vacancy })
    }

    /// Brings back the guests that left a host for its maintenance, and those that made room for them.
    pub fn refill(&self, session: &mut Session, host: &str, request: Request) -> Result<Homecoming, MaintenanceError> {
        let state = &self.folder.state()?;
        let begun = state.homes.values().filter(|home| home.host == host).map(|home| home.left).min();
        let is_due =
            |home: &Home| begun.is_some_and(|begun| home.left >= begun) && !self.in_maintenance(&home.host, state);
        let homes = state.homes.iter().filter(|(_, home)| is_due(home));
        let homes = homes.map(|(id, home)| (id.clone(), home.host.clone())).collect();
        self.bring_home(session, &homes, request)
    }

    pub(super) fn bring_home(
        &self,
        session: &mut Session,
        homes: &BTreeMap<String, String>,
        request: Request,
    ) -> Result<Homecoming, MaintenanceError> {
        let (moved, plan) = self.maintain(session, homes, request)?;
        let guests = plan.hosts.iter().flat_map(|host| host.vms.iter().map(move |vm| (&host.name, vm)));
        let away = guests.filter(|(host, vm)| homes.get(&vm.id).is_some_and(|home| home != *host));
        Ok(Homecoming { moved, away: away.map(|(_, vm)| vm.clone()).collect() })
    }
}
