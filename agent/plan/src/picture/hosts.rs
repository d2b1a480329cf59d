//! The hosts: what they have, what state they are in, why they stay on, and who votes.

use plimsoll_data::Cluster;
use plimsoll_data::cluster::{HostSpec, OWN_MEMORY_SHARE};
use plimsoll_site::{
    Condition, Duty, Hardware, HostState, Limits, MOST_MEMORY_USED, Maintenance, PowerState, Sighting,
};

use super::{AgentWord, Question, Readings, Sight, Sources, Switching, position};
use crate::{GuestStatus, HostId, HostStatus, PerHost, Voter};

fn hardware<'a>(sources: Sources<'a>, host: &str) -> Option<&'a Hardware> {
    sources.survey()?.up(host).or(sources.standing.sleepers.get(host).map(|sleeper| &sleeper.hardware))
}

/// Gives the hosts the memory that the cluster file leaves out.
pub(super) fn complete(cluster: &mut Cluster, sources: Sources<'_>) {
    for host in &mut cluster.hosts {
        if let (None, Some(hardware)) = (host.memory_gib, hardware(sources, &host.name)) {
            let reserve = cluster.rules.memory_reserve_gib.max(OWN_MEMORY_SHARE * hardware.memory_gib);
            host.memory_gib = Some(hardware.memory_gib);
            host.memory_reserve_gib.get_or_insert(reserve);
        }
    }
}

pub(super) fn statuses(
    sources: Sources<'_>,
    guests: &[GuestStatus],
    readings: &Readings<'_>,
    question: Question<'_>,
) -> PerHost<HostStatus> {
    let (Sources { cluster, standing, now, .. }, survey) = (sources, sources.survey());
    let limits = Limits::of(cluster);
    let state = |(id, spec): (usize, &HostSpec)| {
        let taken_on_trust = Sighting { answers: true, is_held: false };
        let seen = survey.map_or(taken_on_trust, |survey| survey.sighting(&spec.name));
        let mut state = standing.host(spec, seen, &limits, now);
        // The files are then of a time at which it was on.
        if survey.is_none() && guests.iter().any(|guest| guest.location.host() == Some(HostId(id))) {
            state.condition = Condition::On;
        }
        state
    };
    let states: Vec<HostState> = cluster.hosts.iter().enumerate().map(state).collect();
    let has_takers = guests.iter().any(|guest| !guest.takes.is_empty());
    let status = |(spec, state): (&HostSpec, &HostState)| {
        let name = &spec.name;
        let agent = readings.agents.get(&spec.name);
        let said = agent.and_then(|agent| agent.as_ref().ok());
        let is_enabled = question.switching.and_then(|it| it.enabled).is_none_or(|enabled| enabled.contains(name));
        let power = Some(state.condition.power()).filter(|&power| power == PowerState::On || is_enabled);
        let needed = survey.and_then(|survey| survey.duties.get(name).cloned());
        let duty = match question.switching {
            None => needed,
            Some(_) if power != Some(PowerState::On) => None,
            Some(switching) => (cannot_be_switched(spec, switching).or(needed))
                .or_else(|| not_now(sources, name, &states))
                .or((!is_enabled).then_some(Duty::PowerNotEnabled)),
        };
        // An agent's risk is about the VMs that it last saw, and says nothing once one of them has left.
        let is_here = |id: &String| survey.is_some_and(|survey| survey.on(name).any(|guest| guest.id == *id));
        let is_current = |said: &&AgentWord| said.vms.iter().all(is_here);
        let memory = survey.and_then(|survey| Some((survey.up(name)?.memory_gib, survey.memory_used_gib.get(name)?)));
        let drain = question.drain.contains(name).then_some(Maintenance::Drain);
        HostStatus {
            power: power.unwrap_or(PowerState::Unknown),
            maintenance: state.maintenance.clone().filter(|held| held.drains() || drain.is_none()).or(drain),
            duty,
            woken: None,
            cpus: hardware(sources, name).map(|hardware| hardware.cpus),
            capacity: said.and_then(|said| said.capacity),
            memory_free_gib: memory.map(|(installed, used)| MOST_MEMORY_USED * installed - used),
            offers: hardware(sources, name).filter(|_| has_takers).map(|it| it.offers.clone()).unwrap_or_default(),
            risk: said.filter(is_current).and_then(|said| said.risk),
            saturated: readings.saturated.contains(name),
            unmeasured: agent.and_then(|agent| agent.as_ref().err().cloned()),
        }
    };
    cluster.hosts.iter().zip(&states).map(status).collect()
}

fn cannot_be_switched(host: &HostSpec, switching: Switching<'_>) -> Option<Duty> {
    let is_own = switching.own.contains(&host.name);
    host.power.is_none().then_some(Duty::NoSwitch).or(is_own.then_some(Duty::RunsPlimsoll))
}

/// What keeps a host on for the time being.
fn not_now(sources: Sources<'_>, host: &str, states: &[HostState]) -> Option<Duty> {
    let Sources { cluster, standing, .. } = sources;
    let migrating = || sources.survey()?.guests.iter().find(|guest| guest.migrating);
    let mut routes = standing.handovers.values().map(|handover| &handover.route);
    let unsettled = routes.find(|route| route.from == host || route.to == host);
    let is_lost = |state: &HostState| {
        state.condition.power() == PowerState::Unknown && !state.maintenance.as_ref().is_some_and(Maintenance::drains)
    };
    (standing.all_on_until.map(Duty::AllKeptOn))
        .or_else(|| standing.kept_on.get(host).cloned().map(Duty::KeptOn))
        .or_else(|| migrating().map(|guest| Duty::Migration(guest.name.clone())))
        .or_else(|| unsettled.map(|route| Duty::UnsettledMove { guest: route.name.clone(), to: route.to.clone() }))
        .or_else(|| states.iter().position(is_lost).map(|lost| Duty::OtherUnknown(cluster.hosts[lost].name.clone())))
}

/// A hypervisor knows its voters better than the cluster file does. One that votes and is not asked is taken to have
/// those of the file.
pub(super) fn voters(sources: Sources<'_>) -> Vec<Voter> {
    let cluster = sources.cluster;
    if let Some(votes) = sources.survey().and_then(|survey| survey.votes.as_ref()) {
        let voter = |(name, &weight): (&String, &u32)| Voter {
            host: position(cluster, name),
            votes: weight,
            present: votes.present.contains(name),
        };
        return votes.members.iter().map(voter).collect();
    }
    let is_assumed = matches!(sources.sight, Sight::Files { hypervisor: Some(it), .. } if it.votes);
    let hosts = cluster.hosts.iter().enumerate().map(|(host, spec)| (Some(HostId(host)), spec.votes.unwrap_or(1)));
    let all = hosts.chain([(None, cluster.rules.outside_votes)]);
    let votes = cluster.rules.quorum || is_assumed && cluster.hosts.len() > 1;
    all.filter(|_| votes).map(|(host, votes)| Voter { host, votes, present: true }).collect()
}
