//! What a roll would do: its waves, their moves and their time, and what would block it. It changes nothing.

use std::collections::BTreeMap;

use plimsoll_data::cluster::GuestKind;
use plimsoll_site::{Examine, Guest, Route, Standing, Survey};
use serde::Serialize;

use super::{Job, MaintenanceError, Window, window};
use crate::advice::View;
use crate::plan::{Resident, Step};
use crate::{PlanError, Problem, Request, Site};

/// A wave takes at most one host in so many.
const HOSTS_FOR_EACH: usize = 5;

/// A roll that has not been run.
#[derive(Clone, Debug, Serialize)]
pub struct Rehearsal {
    /// In order.
    pub waves: Vec<Wave>,
    /// Why it would not begin.
    pub blockers: Vec<String>,
    /// When it would be felt least. None with less than a week of history.
    pub window: Option<Window>,
}

impl Rehearsal {
    /// The minutes that each turn allows for a person's work.
    pub const WORK_MINUTES: f64 = 10.0;

    /// Its moves, there and back.
    #[must_use]
    pub fn moves(&self) -> usize {
        self.waves.iter().map(|wave| 2 * wave.moves.len()).sum()
    }

    /// How long it takes.
    #[must_use]
    pub fn minutes(&self) -> f64 {
        self.waves.iter().map(|wave| wave.minutes).sum()
    }
}

/// Hosts that are out of service together.
#[derive(Clone, Debug, Serialize)]
pub struct Wave {
    /// The hosts.
    pub hosts: Vec<String>,
    /// The moves that empty them. As many bring the guests back.
    pub moves: Vec<Route>,
    /// The containers among those, which restart both ways.
    pub restarts: Vec<String>,
    /// The guests that cannot leave.
    pub staying: Vec<Resident>,
    /// For the moves both ways, ten minutes of work, and the boot.
    pub minutes: f64,
}

/// What putting one host in maintenance would come to.
#[derive(Clone, Debug, Serialize)]
pub struct Foresight {
    /// How many moves it takes.
    pub moves: usize,
    /// The guests that could not leave, each with the reason.
    pub staying: Vec<Resident>,
    /// What the cluster would lose without the host.
    pub hazards: Vec<String>,
}

impl Site {
    /// Tries the maintenance of one host, beside those that are in maintenance already.
    pub fn foresee(&self, host: &String, request: Request) -> Result<Foresight, MaintenanceError> {
        self.require_host(host)?;
        let mut state = self.folder.state()?;
        let hosts = std::slice::from_ref(host);
        let survey = self.survey(Examine::All, &mut state)?;
        let (wave, ..) = self.try_wave(&survey, &state, hosts, &Job::default(), request)?;
        let hazards = if survey.up(host).is_some() { self.hazards(&survey, &state, hosts, true)? } else { Vec::new() };
        Ok(Foresight {
            moves: wave.moves.len(),
            staying: wave.staying,
            hazards: hazards.iter().map(ToString::to_string).collect(),
        })
    }

    /// Goes through a roll over `hosts`, or over all that are in service. The host that we run on comes last.
    pub fn rehearse(&self, hosts: &[String], job: &Job, request: Request) -> Result<Rehearsal, MaintenanceError> {
        hosts.iter().try_for_each(|host| self.require_host(host))?;
        let mut state = self.folder.state()?;
        let survey = self.survey(Examine::All, &mut state)?;
        let mut waiting = Vec::<String>::new();
        for host in if hosts.is_empty() { self.in_service(&state) } else { hosts.to_vec() } {
            waiting.extend((!waiting.contains(&host)).then_some(host));
        }
        let own = self.own_hosts(Some(&survey));
        waiting.sort_by_key(|host| own.contains(host));
        let mut waves = Vec::new();
        let mut blockers = self.unfitness(&state);
        let exists =
            |word: &&String| survey.guests.iter().chain(&survey.stopped).any(|it| it.id == **word || it.name == **word);
        blockers.extend(job.leave.iter().filter(|word| !exists(word)).map(|word| format!("no guest goes by {word:?}")));
        blockers.extend(self.may_move().err().map(|error| error.to_string()));
        blockers.extend(waiting.iter().find_map(|host| super::command::find(job, host).err()));
        while !waiting.is_empty() {
            let (wave, more) = self.next_wave(&survey, &state, &waiting, job, request)?;
            waiting.drain(..wave.hosts.len());
            blockers.extend(more);
            waves.push(wave);
        }
        let gathered =
            View::live(self, &survey, &state).gather(request.recorded.map(|it| (it.trace, None)), |_| true)?;
        let window = window::quietest(&gathered.history().demand, &self.cluster, &survey, &waves);
        Ok(Rehearsal { waves, blockers, window })
    }

    fn in_service(&self, state: &Standing) -> Vec<String> {
        let hosts = self.cluster.hosts.iter().filter(|host| state.maintenance(host).is_none());
        hosts.map(|host| host.name.clone()).collect()
    }

    /// Why no host at all may have its turn.
    pub(super) fn unfitness(&self, state: &Standing) -> Vec<String> {
        let (asleep, awake): (Vec<String>, _) =
            self.in_service(state).into_iter().partition(|host| state.sleepers.contains_key(host));
        let asleep = asleep.iter().map(|host| format!("{host} is asleep; run `plimsoll wake` first"));
        asleep.chain(self.ailments(&awake).iter().map(ToString::to_string)).collect()
    }

    /// The first of `waiting`, with as many of the next as the spares allow, and what would block it.
    pub(super) fn next_wave(
        &self,
        survey: &Survey,
        state: &Standing,
        waiting: &[String],
        job: &Job,
        request: Request,
    ) -> Result<(Wave, Vec<String>), PlanError> {
        let (mut wave, blockers, _) = self.try_wave(survey, state, &waiting[..1], job, request)?;
        let own = self.own_hosts(Some(survey));
        let most = self.in_service(state).len() / HOSTS_FOR_EACH;
        let others = waiting.iter().take(most).take_while(|host| blockers.is_empty() && !own.contains(host)).count();
        for size in 2..=others {
            match self.try_wave(survey, state, &waiting[..size], job, request)? {
                (larger, blockers, true) if blockers.is_empty() => wave = larger,
                _ => break,
            }
        }
        Ok((wave, blockers))
    }

    /// Also tells whether the rest of the cluster would keep its spares and all its rules.
    fn try_wave(
        &self,
        survey: &Survey,
        state: &Standing,
        hosts: &[String],
        job: &Job,
        request: Request,
    ) -> Result<(Wave, Vec<String>, bool), PlanError> {
        let homes = BTreeMap::new();
        let request = Request { homes: Some(&homes), dispensable: &job.leave, ..request };
        let plan = self.plan_for(survey, &self.supposing(state, hosts), request)?;
        let (mut staying, mut blockers) = (Vec::new(), Vec::new());
        for view in plan.hosts.iter().filter(|view| hosts.contains(&view.name)) {
            let stuck = Vec::from_iter(view.vms.iter().filter(|vm| vm.stays.is_some()).cloned());
            let strays = job.strays(&view.name, &stuck);
            let lacks_room = |problem: &&Problem| matches!(problem, Problem::NoRoom { host, .. } if *host == view.name);
            let remedy = plan.problems.iter().find(lacks_room).filter(|_| !strays.is_empty());
            blockers.extend(strays.into_iter().chain(remedy.map(ToString::to_string)));
            staying.extend(stuck);
            let is_held = self.in_maintenance(&view.name, state);
            blockers.extend(is_held.then(|| format!("{} is in maintenance already", view.name)));
        }
        if hosts.iter().all(|host| survey.up(host).is_some()) {
            let hazards = self.hazards(survey, state, hosts, true)?;
            blockers.extend(
                hazards
                    .iter()
                    .map(|hazard| format!("if {} went down{}, {hazard}", hosts.join(" and "), self.those_held(state))),
            );
        }
        let mut moves = Vec::new();
        let mut seconds = self.limits.settle.as_secs_f64();
        for step in &plan.steps {
            if let Step::Move { route, memory_gib, .. } = step {
                let disks = survey.guests.iter().find(|guest| guest.id == route.vm).map_or(0.0, |it| it.local_disk_gib);
                seconds += 2.0 * self.cluster.rules.seconds_to_move(memory_gib + disks);
                moves.push(route.clone());
            }
        }
        let boot =
            hosts.iter().filter_map(|host| self.cluster.host(host)).map(|it| it.boot_minutes()).fold(0.0, f64::max);
        let minutes = (seconds / 60.0 + Rehearsal::WORK_MINUTES + boot).ceil();
        let is_restarted =
            |guest: &&Guest| guest.kind == GuestKind::Container && moves.iter().any(|route| route.vm == guest.id);
        let restarts = survey.guests.iter().filter(is_restarted).map(|guest| guest.name.clone()).collect();
        Ok((Wave { hosts: hosts.to_vec(), moves, restarts, staying, minutes }, blockers, plan.problems.is_empty()))
    }
}
