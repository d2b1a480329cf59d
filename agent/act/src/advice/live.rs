//! Puts a survey, the stored state, the agents' word and the cluster file together as the planner's [`Snapshot`].

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_data::Cluster;
use plimsoll_data::cluster::{Group, OWN_MEMORY_SHARE, VmSpec};
use plimsoll_host::api;
use plimsoll_plan::{
    Fleet, Glimpse, Goal, GuestStatus, HostStatus, Location, Outlook, Packing, PowerState, Snapshot, StatedRisk,
    Status, Voter,
};
use plimsoll_site::{Guest, Hardware, Host, Survey, one_line};

use super::history::Gathered;
use super::{PlanError, Request};
use crate::plan::{HostState, Plan, Resident};
use crate::site::Site;
use crate::state::State;

/// A host is short of memory once more than this share of it is in use.
const MOST_MEMORY_USED: f64 = 0.95;

/// A live cluster, as one survey found it.
pub(super) struct Live<'a> {
    pub(super) site: &'a Site,
    pub(super) survey: &'a Survey,
    pub(super) state: &'a State,
    pub(super) request: Request<'a>,
    pub(super) goal: Goal,
}

impl Live<'_> {
    /// Hands the snapshot to `ask`. With nothing `gathered`, it answers only for the rules.
    pub(super) fn snapshot<T>(
        &self,
        gathered: Option<&Gathered>,
        newcomers: &[VmSpec],
        ask: impl FnOnce(&Snapshot) -> T,
    ) -> Result<T, PlanError> {
        // A migrating guest may be listed on both its hosts.
        let mut sightings = BTreeMap::<&str, Vec<&Guest>>::new();
        self.survey.guests.iter().for_each(|guest| sightings.entry(&guest.id).or_default().push(guest));
        let vms: Vec<VmSpec> = sightings.values().map(|seen| spec(seen[0])).chain(newcomers.iter().cloned()).collect();
        let fleet = Fleet::new(&self.cluster(), &vms);
        let agent = |host: &str| gathered?.agents.get(host);
        let guests = sightings
            .values()
            .map(|seen| self.guest(&fleet, seen, agent(&seen[0].host).and_then(|agent| agent.as_ref().ok())));
        let status = Status {
            now: self.site.clock.now(),
            goal: self.goal,
            hosts: fleet.hosts.map(|host| self.host(&host.name, agent(&host.name))),
            guests: guests.chain(newcomers.iter().map(|_| GuestStatus::default())).collect(),
            voters: self.voters(&fleet),
            recent_moves: self.state.recent_moves.clone(),
            packing: self
                .state
                .emptying
                .as_ref()
                .and_then(|last| Some(Packing { at: last.since, host: fleet.host(&last.host)? })),
            hold: self.survey.hold.clone(),
        };
        let settings = self.request.settings();
        let outlook = match gathered {
            Some(gathered) => Outlook::new(&gathered.history(), &fleet, &status, &settings)?,
            None => Outlook::unasked(&fleet),
        };
        Ok(ask(&Snapshot::new(&fleet, &status, &outlook, &settings)))
    }

    fn hardware(&self, host: &str) -> Option<&Hardware> {
        self.survey.up(host).or(self.state.sleepers.get(host).map(|sleeper| &sleeper.hardware))
    }

    /// The cluster file, with the memory that it leaves out and with the hypervisor's own rules.
    fn cluster(&self) -> Cluster {
        let mut cluster = self.site.cluster.clone();
        for host in &mut cluster.hosts {
            if let (None, Some(hardware)) = (host.memory_gib, self.hardware(&host.name)) {
                host.memory_gib = Some(hardware.memory_gib);
                host.memory_reserve_gib
                    .get_or_insert(cluster.rules.memory_reserve_gib.max(OWN_MEMORY_SHARE * hardware.memory_gib));
            }
        }
        let running: BTreeSet<&String> = self.survey.guests.iter().map(|guest| &guest.id).collect();
        let group = |ids: &Vec<String>| Group {
            vms: ids.iter().filter(|id| running.contains(id)).cloned().collect(),
            ..Group::default()
        };
        cluster.affinity.extend(self.survey.together.iter().map(group));
        cluster.anti_affinity.extend(self.survey.apart.iter().map(group));
        // The plan has weighed Ready, on the history of all hosts.
        cluster.rules.ready_limit.take_if(|_| self.goal == Goal::Confirm);
        cluster
    }

    fn is_switched(&self, host: &String) -> bool {
        self.request.power.is_none_or(|enabled| enabled.contains(host))
    }

    fn host(&self, name: &String, agent: Option<&Result<api::HostState, String>>) -> HostStatus {
        let Self { site, survey, state, request, .. } = *self;
        let power = match site.host_state(name, survey, state) {
            HostState::On => PowerState::On,
            HostState::Asleep if self.is_switched(name) => PowerState::Asleep,
            HostState::Booting if self.is_switched(name) => PowerState::Booting,
            _ => PowerState::Unknown,
        };
        let duty = match self.goal {
            _ if power != PowerState::On => None,
            // A person will switch the host off, so only what the cluster needs of it counts.
            Goal::Keep(_) => survey.duties.get(name).cloned(),
            _ => site
                .must_stay_on(name, survey, state)
                .or_else(|| (!self.is_switched(name)).then(|| "power is not enabled for it".into())),
        };
        let (said, installed) =
            (agent.and_then(|agent| agent.as_ref().ok()), survey.up(name).map(|hardware| hardware.memory_gib));
        HostStatus {
            power,
            maintenance: site.in_maintenance(name, state) || request.drain.contains(name),
            duty,
            closed: survey.maintenance.contains(name).then(|| format!("{name} is in HA maintenance")),
            woken: None,
            cpus: self.hardware(name).map(|hardware| hardware.cpus),
            capacity: said.and_then(|said| said.capacity).map(|cores| cores.get().into()),
            memory_free_gib: installed
                .zip(survey.memory_used_gib.get(name))
                .map(|(installed, used)| MOST_MEMORY_USED * installed - used),
            risk: said.and_then(|said| self.stated_risk(name, said)),
            saturated: request.urgent.contains(name),
            unmeasured: agent.and_then(|agent| agent.as_ref().err().cloned()),
        }
    }

    /// An agent's risk is about the VMs that it last saw, and says nothing once one of them has left.
    fn stated_risk(&self, host: &str, said: &api::HostState) -> Option<StatedRisk> {
        let is_here = |vm: &api::VmState| self.survey.on(host).any(|guest| guest.id == vm.id);
        let is_guess = said.vms.iter().any(|vm| vm.fitted.is_none() || vm.demand.is_none());
        said.risk
            .filter(|_| said.vms.iter().all(is_here))
            .map(|risk| StatedRisk { probability: risk.probability.get(), is_guess })
    }

    fn guest(&self, fleet: &Fleet, seen: &[&Guest], agent: Option<&api::HostState>) -> GuestStatus {
        let guest = seen[0];
        let ours = self.state.handovers.get(&guest.id).filter(|_| guest.migrating).map(|handover| &handover.route);
        let ends = ours.map(|route| (&route.from, &route.to)).or(seen.get(1).map(|other| (&guest.host, &other.host)));
        let moving =
            ends.and_then(|(from, to)| Some(Location::Moving { from: fleet.host(from)?, to: fleet.host(to)? }));
        // A hypervisor may not say where someone else is moving a VM.
        let at_home = fleet.host(&guest.host).map(if guest.migrating { Location::Leaving } else { Location::On });
        // An agent measures a container as part of its host's own load.
        let is_hosts_own =
            plimsoll_data::is_container(&guest.id) && agent.is_some_and(|agent| agent.capacity.is_some());
        let minute =
            self.request.present.and_then(|present| present.get(&guest.id)).map(|&cores| Glimpse::Minute(cores));
        GuestStatus {
            location: moving.or(at_home).unwrap_or(Location::Absent),
            stuck: guest.stuck.clone(),
            barred: guest.barred.iter().filter_map(|(host, why)| Some((fleet.host(host)?, why.clone()))).collect(),
            cannot_restart: guest.cannot_restart.iter().filter_map(|host| fleet.host(host)).collect(),
            moved: self.state.moved.get(&guest.id).copied(),
            uptime_seconds: guest.uptime_seconds,
            glimpse: is_hosts_own.then_some(Glimpse::HostsOwn).or(minute).or(guest.cores.map(Glimpse::Instant)),
            memory_used_gib: guest.memory_used_gib,
            local_disk_gib: guest.local_disk_gib,
        }
    }

    /// A cluster that votes must keep its quorum, and knows its voters better than the cluster file does.
    fn voters(&self, fleet: &Fleet) -> Vec<Voter> {
        let Some(votes) = &self.survey.votes else { return Voter::listed(&self.site.cluster) };
        let voter = |(name, &weight): (&String, &u32)| Voter {
            host: fleet.host(name),
            votes: weight,
            present: votes.present.contains(name),
        };
        votes.members.iter().map(voter).collect()
    }

    /// `plan`, with what only the survey and the agents know.
    pub(super) fn annotated(&self, mut plan: Plan, gathered: &Gathered) -> Plan {
        let Self { site, survey, state, .. } = *self;
        let (mut problems, mut notes) = (Vec::new(), survey.notes.clone());
        for view in &mut plan.hosts {
            let (name, found) = (&view.name, site.host_state(&view.name, survey, state));
            match (found, state.sleepers.get(name), survey.hosts.get(name)) {
                (HostState::Unknown, Some(sleeper), _) => {
                    problems.push(format!("{name} is unknown, so it is left alone: {}", sleeper.trouble()))
                }
                (HostState::Unknown, None, Some(Host::Silent(why))) => {
                    problems.push(format!("{name} is unknown, so it is left alone: {why}"))
                }
                (HostState::Asleep | HostState::Booting, ..) if !self.is_switched(name) => {
                    view.state = found;
                    notes.push(format!("{name} is not woken, since power is not enabled for it"));
                }
                _ => {}
            }
            let said = gathered.agents.get(name).into_iter().flatten().flat_map(|agent| &agent.problems);
            problems.extend(said.map(|problem| format!("the agent on {name} reports: {problem}")));
            // The checks before each step compare with the survey, in which a migrating guest may be on two hosts.
            let resident = |guest: &Guest| {
                view.vms.iter().find(|vm| vm.id == guest.id).cloned().unwrap_or_else(|| Resident::from(guest))
            };
            view.vms = survey.on(name).map(resident).collect();
        }
        problems.extend(survey.hold.iter().map(|hold| format!("nothing is moved or switched off: {hold}")));
        for step in &mut plan.steps {
            if let crate::Step::Sleep { host, reason } = step
                && let Some(stopped) = survey.stopped.get(host).filter(|stopped| !stopped.is_empty())
            {
                let names = one_line(&stopped.join(", "));
                reason
                    .push_str(&format!("; its stopped guests cannot be started or backed up until it wakes: {names}"));
            }
        }
        if survey.votes.is_some() && site.cluster.rules.outside_votes > 0 {
            notes.push("`outside_votes` is not used, since the cluster lists its own voters".into());
        }
        if self.request.recorded.is_some() && site.cluster.rules.memory_overcommit > 1.0 {
            notes.push(
                "every VM counts at its full memory: overcommit rests only on what an agent or the pilot measured"
                    .into(),
            );
        }
        plan.problems.splice(..0, problems.iter().map(|text| one_line(text)));
        plan.notes.splice(..0, notes.iter().map(|text| one_line(text)));
        plan
    }
}

fn spec(guest: &Guest) -> VmSpec {
    let Guest { id, name, vcpus, memory_gib, tags, pool, .. } = guest;
    VmSpec {
        id: Some(id.clone()),
        memory_gib: Some(*memory_gib),
        tags: tags.clone(),
        pool: pool.clone(),
        ..VmSpec::new(name, *vcpus)
    }
}
