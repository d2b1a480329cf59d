//! Turns the planner's answer, which has ids and typed reasons, into a plan file with names and sentences.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use plimsoll_core::contention::Ready;
use plimsoll_core::units::Probability;
use plimsoll_plan::constraint::{Pace, Stuck};
use plimsoll_plan::{
    self as planner, Evidence, Goal, GuestId, HostId, Placement, Reason, Refusal, Rule, Snapshot, Subject, Violation,
};
use plimsoll_site::{Aim, PowerState, Route, one_line};

use super::Request;
use crate::plan::{Change, HostView, Plan, Resident, Sampling, Step, Wait};
use crate::stored::VERSION;
use crate::{Problem, Reserve};

/// `path` is the cluster file's.
pub(super) fn plan(snapshot: &Snapshot, answer: &planner::Plan, path: &Path, request: Request) -> Plan {
    let fleet = snapshot.fleet;
    let before = Placement::new(snapshot);
    let packed = answer.moves().find(|moved| moved.reason == Reason::Consolidation).map(|moved| moved.from);
    Plan {
        version: VERSION,
        made: snapshot.status.now,
        cluster: path.into(),
        files: request.recorded.map(|recorded| recorded.files.clone()),
        risk_limit: request.risk,
        sampling: Some(Sampling { horizon_minutes: request.horizon_minutes, seed: request.seed }),
        steps: answer.steps.iter().filter_map(|step| named(snapshot, step)).collect(),
        problems: problems(snapshot, answer),
        notes: notes(snapshot, answer, request).iter().map(|text| one_line(text)).collect(),
        hosts: fleet.hosts.ids().map(|host| view(snapshot, &before, answer, host)).collect(),
        drain: request.drain.to_vec(),
        emptying: packed.map(|host| fleet.hosts[host].name.clone()),
        reserve: reserve(snapshot, &before),
    }
}

fn reserve(snapshot: &Snapshot, at: &Placement) -> Option<Reserve> {
    let fleet = snapshot.fleet;
    let [found] = <[_; 1]>::try_from(snapshot.reserves()).ok()?;
    let by_host = |guests: &BTreeSet<GuestId>| {
        let mut names = BTreeMap::<String, Vec<String>>::new();
        for (&guest, host) in guests.iter().filter_map(|guest| Some((guest, at.host_of(*guest)?))) {
            names.entry(fleet.hosts[host].name.clone()).or_default().push(fleet.guests[guest].name.clone());
        }
        names
    };
    let is_short = |&host: &HostId| snapshot.status.hosts[host].memory_free_gib.is_some_and(|free| free < 0.0);
    let tenths = |amount: f64| (10.0 * amount).floor() / 10.0;
    Some(Reserve {
        spare_hosts: fleet.spare_hosts,
        lack: found.lack.map(|lack| one_line(&lack.words(snapshot))),
        stranded: by_host(&found.unprotected.stranded),
        exempt: by_host(&found.unprotected.exempt),
        memory_gib: found.memory_gib.map(tenths),
        cores: tenths(found.cores),
        short_of_memory: fleet.hosts.ids().filter(is_short).map(|host| fleet.hosts[host].name.clone()).collect(),
    })
}

fn change(risk: planner::Change) -> Change {
    Change { before: risk.before.map(Probability::saturating), after: risk.after.map(Probability::saturating) }
}

fn aim(reason: Reason) -> Aim {
    match reason {
        Reason::Overload => Aim::Relief,
        Reason::Precaution => Aim::Precaution,
        Reason::Consolidation | Reason::Sharing | Reason::Frugality => Aim::Packing,
        Reason::Maintenance => Aim::Maintenance,
        Reason::Return => Aim::Return,
        Reason::Placement | Reason::Room => Aim::Room,
        Reason::Rule(Rule::Spare | Rule::Quorum) => Aim::Spare,
        Reason::Rule(Rule::Memory) => Aim::Memory,
        Reason::Rule(Rule::Affinity) => Aim::Affinity,
        Reason::Rule(Rule::AntiAffinity) => Aim::AntiAffinity,
        Reason::Rule(Rule::HostRule) => Aim::HostRule,
        Reason::Rule(_) => Aim::Rule,
    }
}

/// A first placement is no step of a plan file.
fn named(snapshot: &Snapshot, step: &planner::Step) -> Option<Step> {
    let name = |host: HostId| snapshot.fleet.hosts[host].name.clone();
    Some(match *step {
        planner::Step::Wake { host, reason } => {
            Step::Wake { host: name(host), reason: reason.to_string(), aim: Some(aim(reason)) }
        }
        planner::Step::Sleep { host } => {
            Step::Sleep { host: name(host), reason: "it is empty and not needed".into(), aim: Some(Aim::Packing) }
        }
        planner::Step::Place { .. } => return None,
        planner::Step::Move(planner::Move { guest, from, to, reason, from_risk, to_risk, ready }) => {
            let guest = &snapshot.fleet.guests[guest];
            Step::Move {
                route: Route { vm: guest.id.clone(), name: guest.name.clone(), from: name(from), to: name(to) },
                memory_gib: guest.memory_gib,
                from_risk: change(from_risk),
                to_risk: change(to_risk),
                ready: Wait { before: ready.before.map(Ready::saturating), after: ready.after.map(Ready::saturating) },
                reason: reason.to_string(),
                aim: Some(aim(reason)),
            }
        }
    })
}

fn view(snapshot: &Snapshot, before: &Placement, answer: &planner::Plan, host: HostId) -> HostView {
    let fleet = snapshot.fleet;
    let status = &snapshot.status.hosts[host];
    let resident = |&guest: &GuestId| {
        let stuck =
            [(fleet.guests[guest].pinned, Stuck::Pinned), (snapshot.status.guests[guest].stuck.is_some(), Stuck::Tied)];
        let stays = stuck.into_iter().find(|(holds, _)| *holds);
        let stays =
            stays.map(|(_, why)| Violation { subject: Subject::Departure(guest), refusal: why.into() }.cause(snapshot));
        let left = answer.left_behind.iter().find(|(left, _)| *left == guest);
        let stays = stays.or_else(|| Some(one_line(&left?.1.cause(snapshot))));
        let planner::Guest { id, name, vcpus, memory_gib, .. } = fleet.guests[guest].clone();
        Resident { id, name, vcpus, memory_gib, stays }
    };
    let blocker = answer.blockers.iter().find(|(blocked, _)| *blocked == host).map(|(_, blocker)| blocker);
    HostView {
        name: fleet.hosts[host].name.clone(),
        state: if snapshot.doubt(host).is_some() && !status.is_draining() { PowerState::Unknown } else { status.power },
        risk: change(answer.risks[host]),
        stays_on: blocker.map(|why| {
            one_line(&if why.subject.guest().is_some() { why.words(snapshot) } else { why.cause(snapshot) })
        }),
        is_held: status.maintenance == Some(plimsoll_site::Maintenance::Hypervisor),
        vms: before.guests_on(host).iter().map(resident).collect(),
    }
}

fn not_emptied(snapshot: &Snapshot, host: HostId, blocker: &Violation) -> String {
    match blocker.subject {
        Subject::Shutdown(_) => blocker.words(snapshot),
        _ => format!("{} is not emptied: {}", snapshot.fleet.hosts[host].name, blocker.words(snapshot)),
    }
}

fn is_under_way(answer: &planner::Plan, host: HostId) -> bool {
    answer
        .blockers
        .iter()
        .any(|(blocked, blocker)| *blocked == host && blocker.refusal == Refusal::Pace(Pace::UnderWay))
}

/// A small cluster has no vote to spare during any maintenance. That is a problem only if the quorum itself is at stake.
fn is_price_of_maintenance(snapshot: &Snapshot, unmet: &Violation) -> bool {
    let hosts = &snapshot.status.hosts;
    unmet.rule() == Rule::Quorum
        && hosts.iter().any(|host| host.is_draining())
        && snapshot.status.outlasts_maintenance(true).is_ok()
}

/// What was asked for or is needed, and cannot be had.
fn problems(snapshot: &Snapshot, answer: &planner::Plan) -> Vec<Problem> {
    let (fleet, status) = (snapshot.fleet, snapshot.status);
    let name = |host: HostId| &fleet.hosts[host].name;
    let doubted =
        |host| Some(Problem::Unknown { host: name(host).clone(), why: snapshot.doubt(host)?.words(snapshot, host) });
    let mut problems: Vec<Problem> =
        fleet.hosts.ids().filter(|&host| !status.hosts[host].is_draining()).filter_map(doubted).collect();
    // What a host that is down still lists need not run.
    let is_excused = |host: HostId| is_under_way(answer, host) || status.hosts[host].power != PowerState::On;
    let is_expected = |unmet: &Violation| match unmet.rule() {
        Rule::Maintenance => unmet.subject.host().is_some_and(is_excused),
        _ => is_price_of_maintenance(snapshot, unmet),
    };
    let problem =
        |rule: Rule, host: Option<HostId>, said: String| Problem::Rule { rule, host: host.map(name).cloned(), said };
    let unmet = answer.unmet.iter().filter(|unmet| !is_expected(unmet));
    problems.extend(unmet.map(|unmet| problem(unmet.rule(), unmet.subject.host(), unmet.words(snapshot))));
    for obstacle in &answer.obstacles {
        // It belongs with the rule that it keeps from being met.
        let host = obstacle.subject.guest().and_then(|guest| status.guests[guest].location.host());
        let unmet = answer.unmet.iter().find(|unmet| host.is_some() && unmet.subject.host() == host);
        problems.push(problem(unmet.unwrap_or(obstacle).rule(), host, obstacle.words(snapshot)));
    }
    let has_reserves = !answer.idle.is_empty() || status.hosts.iter().any(|host| host.power == PowerState::Asleep);
    let cause = if has_reserves { "" } else { "short of capacity: " };
    for (host, why) in &answer.overloaded {
        let said = format!("{cause}{} stays above the risk limit, as {}", name(*host), why.words(snapshot));
        problems.push(problem(Rule::Cpu, Some(*host), said));
    }
    let undrained = answer.blockers.iter().filter(|(host, _)| status.hosts[*host].is_draining() && !is_excused(*host));
    for &(host, ref blocker) in undrained {
        problems.push(problem(Rule::Maintenance, Some(host), not_emptied(snapshot, host, blocker)));
        let lacks_memory = |(guest, why): &&(GuestId, Violation)| {
            why.rule() == Rule::Memory && status.guests[*guest].location.host() == Some(host)
        };
        let gib: f64 =
            answer.left_behind.iter().filter(lacks_memory).map(|(guest, _)| fleet.guests[*guest].memory_gib).sum();
        problems.extend((gib > 0.0).then(|| Problem::NoRoom { host: name(host).clone(), gib: gib.ceil() }));
    }
    if let Goal::Keep(kept) = status.goal {
        let in_service =
            status.hosts.iter().filter(|host| host.power == PowerState::On && host.maintenance.is_none()).count();
        let left = in_service - answer.idle.len();
        problems.extend((left > kept as usize).then_some(Problem::MoreHosts { left, kept }));
    }
    problems
}

/// What else the operator should know.
fn notes(snapshot: &Snapshot, answer: &planner::Plan, request: Request) -> Vec<String> {
    let (fleet, status) = (snapshot.fleet, snapshot.status);
    let guests =
        |ids: &mut dyn Iterator<Item = GuestId>| plimsoll_data::some_of(ids.map(|guest| &*fleet.guests[guest].name));
    let is_drained = |host| is_under_way(answer, host) || answer.blockers.iter().all(|(blocked, _)| *blocked != host);
    let mut notes = Vec::new();
    if answer.unmet.iter().any(|unmet| is_price_of_maintenance(snapshot, unmet)) {
        notes.push("the quorum holds during this maintenance, with no vote to spare".into());
    }
    if let (Goal::Keep(_), false) = (status.goal, answer.idle.is_empty()) {
        let names: Vec<&str> = answer.idle.iter().map(|&host| &*fleet.hosts[host].name).collect();
        notes.push(format!("empty afterwards, and free to be switched off by hand: {}; `plimsoll maintenance enter` keeps a host empty", names.join(", ")));
    }
    notes.extend(
        request
            .drain
            .iter()
            .filter(|host| fleet.host(host).is_some_and(is_drained))
            .map(|host| format!("{host} then stays empty until `plimsoll maintenance exit {host}`")),
    );

    let is_assumed = |&guest: &GuestId| matches!(snapshot.outlook.loads[guest].evidence, Evidence::Assumed { .. });
    let assumed = guests(&mut fleet.guests.ids().filter(is_assumed));
    notes.extend(assumed.map(|names| {
        format!("with no recent sample, these VMs get room for all their vCPUs, and cause no move: {names}")
    }));
    let is_measured = |load: &planner::Load| {
        matches!(load.evidence, Evidence::Measured { .. } | Evidence::Assumed { age_seconds: Some(_) })
    };
    if status.guests.iter().any(|guest| guest.stopped.is_none()) && !snapshot.outlook.loads.iter().any(is_measured) {
        notes.push("there is no history yet: let `plimsoll pilot` collect some, give each host a [host.agent], or pass --trace".into());
    }
    let exempt = guests(&mut answer.exempt.iter().copied());
    notes.extend(exempt.map(|names| {
        format!(
            "N+{} does not cover these guests, since no other host outside maintenance could run them: {names}",
            fleet.spare_hosts
        )
    }));
    for step in &answer.steps {
        if let planner::Step::Place { guest, host } = *step {
            notes.push(format!(
                "{} has no `host`, and is taken to be on {}",
                fleet.guests[guest].name, fleet.hosts[host].name
            ));
        }
    }
    for &(host, ref blocker) in &answer.blockers {
        // It goes without saying why a host stays on in a drain, or is not emptied by a plan that fills it.
        let is_obvious =
            answer.moves().any(|moved| moved.to == host) || blocker.refusal == Refusal::Pace(Pace::NotAsked);
        let is_packing = !matches!(status.goal, Goal::Relieve | Goal::Maintain)
            && status.hosts[host].maintenance.is_none()
            && snapshot.doubt(host).is_none();
        notes.extend(
            (is_under_way(answer, host) || is_packing && !is_obvious).then(|| not_emptied(snapshot, host, blocker)),
        );
    }
    notes
}
