//! Asks the planner about the live cluster: for a whole plan, and again about each step just before it is taken.

mod fleet;
mod forecasts;
mod judge;
mod naming;

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;
use plimsoll_core::units::Probability;
use plimsoll_data::{Trace, nearest};
use plimsoll_model::Models;
use plimsoll_model::contention::Placements;
use plimsoll_plan::{self as planner, Outlook, OutlookError, Power, Settings};

use self::fleet::Live;
pub(crate) use self::judge::judge;
use self::naming::change;
use crate::hypervisor::Examine;
use crate::inventory::{Guest, Host, Inventory, one_line};
use crate::plan::{Change, Files, HostState, HostView, Plan, Resident, Step};
use crate::site::Site;
use crate::state::State;
use crate::stored::VERSION;
use crate::{DriverError, FileError};

/// The planner takes a VM that has been silent for longer to be stale.
const RECENT: SignedDuration = SignedDuration::from_hours(2);

/// What the operator asks of a plan.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// The ceiling on a host's risk.
    pub risk: Probability,
    /// The seed of the planner's random numbers.
    pub seed: u32,
    /// Hosts to empty for maintenance. A plan that drains switches nothing off.
    pub drain: &'a [String],
    /// The hosts whose power may change. `None` is every host that has a switch.
    pub power: Option<&'a [String]>,
    /// History and models to use in place of the agents'.
    pub recorded: Option<Recorded<'a>>,
}

/// Forecasts from files.
#[derive(Clone, Copy)]
pub struct Recorded<'a> {
    /// Their paths.
    pub files: &'a Files,
    /// Recent history.
    pub trace: &'a Trace,
    /// Models fitted to it.
    pub models: &'a Models,
}

/// Why there is no plan.
#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    /// The request does not fit the cluster file.
    #[error("{0}")]
    Request(String),
    /// The history and the models cannot be used.
    #[error("{0}")]
    Forecasts(String),
    /// The cluster could not be surveyed.
    #[error(transparent)]
    Driver(#[from] DriverError),
    /// The state could not be read.
    #[error(transparent)]
    File(#[from] FileError),
}

impl Site {
    /// Looks at the cluster and makes a plan. It changes nothing, neither there nor on disk.
    pub fn plan(&self, request: Request) -> Result<Plan, PlanError> {
        self.check_request(request)?;
        let mut state = self.folder.state()?;
        let inventory = self.survey(Examine::All, &mut state)?;
        self.plan_for(&inventory, &state, request)
    }

    pub(crate) fn check_request(&self, request: Request) -> Result<(), PlanError> {
        let hosts = &self.cluster.hosts;
        let mut named = request.drain.iter().chain(request.power.unwrap_or_default());
        if let Some(name) = named.find(|name| self.cluster.host(name).is_none()) {
            let hint =
                nearest(name, hosts.iter().map(|host| &*host.name)).map(|near| format!("; did you mean {near:?}?"));
            return Err(PlanError::Request(format!(
                "the cluster file has no host {name:?}{}",
                hint.unwrap_or_default()
            )));
        }
        if let Some(host) =
            hosts.iter().find(|host| host.power.is_none() && request.power.is_some_and(|on| on.contains(&host.name)))
        {
            return Err(PlanError::Request(format!("the cluster file has no [host.power] for {}", host.name)));
        }
        if request.recorded.is_none() && hosts.iter().all(|host| host.agent.is_none()) {
            let advice = "there are no forecasts: give each host a [host.agent], or pass --trace and --models";
            return Err(PlanError::Request(advice.into()));
        }
        Ok(())
    }

    pub(crate) fn plan_for(&self, inventory: &Inventory, state: &State, request: Request) -> Result<Plan, PlanError> {
        if let (true, Some((name, Host::Silent(why)))) = (state.sleepers.is_empty(), inventory.hosts.first_key_value())
            && inventory.hosts.keys().all(|name| inventory.up(name).is_none())
        {
            return Err(DriverError::Unconfirmed(format!("no host answers; {name}: {why}")).into());
        }
        let (gathered, no_hosts);
        let (trace, usage, models, unmeasured) = match request.recorded {
            Some(Recorded { trace, models, .. }) => {
                no_hosts = BTreeMap::new();
                (trace, trace, models, &no_hosts)
            }
            None => {
                gathered = forecasts::gather(self, inventory, |_| true)?;
                (&gathered.demand, &gathered.usage, &gathered.models, &gathered.unmeasured)
            }
        };
        let mut live = Live::new(self, inventory, state, unmeasured);
        live.cluster.timezone = Some(models.timezone.clone());
        let mut notes = inventory.notes.clone();
        notes.extend(restrict(&mut live, request));
        notes.extend(self.idle_rules(inventory));
        notes.extend(hold_unmeasured(&mut live, trace));

        let settings = Settings { risk: request.risk.get(), seed: request.seed, ..Settings::default() };
        let ready = Placements::learn(usage, &live.cluster, usage.grid().count_before(live.fleet.now));
        if ready.is_empty() && live.fleet.rules.ready_limit.is_some() {
            return Err(PlanError::Forecasts(OutlookError::NoReady.to_string()));
        }
        let outlook = outlook(&live, trace, models, &settings)?.with_ready(ready);
        let answer = planner::plan(&live.fleet, &outlook, &settings);
        let mut problems = self.unknown_hosts(inventory, state, unmeasured);
        problems.extend(answer.unmet.iter().map(ToString::to_string));
        problems.extend(answer.short_of_capacity.iter().map(|&host| {
            format!(
                "short of capacity: no move that the rules allow brings {} under the limit",
                live.fleet.hosts[host].name
            )
        }));
        for blocker in &answer.blockers {
            let Some(host) = blocker.host.map(|host| &live.fleet.hosts[host]) else { continue };
            // It goes without saying why a host stays on in a drain, or is not emptied by a plan that fills it.
            let is_filled = answer.moves().any(|moved| Some(moved.to) == blocker.host);
            if !host.maintenance && (is_filled || !request.drain.is_empty()) {
                continue;
            }
            let named =
                blocker.vm.map_or_else(|| blocker.to_string(), |_| format!("{} is not emptied: {blocker}", host.name));
            if host.maintenance { &mut problems } else { &mut notes }.push(named);
        }
        let held = inventory.hold.is_some();
        problems.extend(inventory.hold.iter().map(|hold| format!("nothing is moved or switched off: {hold}")));
        let steps = answer.steps.iter().filter_map(|step| live.named(step));
        Ok(Plan {
            version: VERSION,
            made: live.fleet.now,
            cluster: self.path.clone(),
            files: request.recorded.map(|recorded| recorded.files.clone()),
            risk_limit: request.risk,
            drain: request.drain.to_vec(),
            emptying: None,
            steps: steps.filter(|step| !held || matches!(step, Step::Wake { .. })).collect(),
            problems: problems.iter().map(|text| one_line(text)).collect(),
            notes: notes.iter().map(|text| one_line(text)).collect(),
            hosts: (0..self.cluster.hosts.len())
                .map(|host| self.view(host, &live, inventory, state, &answer))
                .collect(),
        })
    }

    fn view(
        &self,
        index: usize,
        live: &Live,
        inventory: &Inventory,
        state: &State,
        answer: &planner::Plan,
    ) -> HostView {
        let host = &live.fleet.hosts[index];
        let state = match self.host_state(&host.name, inventory, state) {
            HostState::On if host.power != Power::On => HostState::Unknown,
            state => state,
        };
        let mut risk = if state == HostState::Unknown { Change::default() } else { change(answer.risks[index]) };
        if inventory.hold.is_some() {
            risk.after = risk.before;
        }
        let resident = |guest: &Guest| Resident {
            stays: live.vm(&guest.id).and_then(|vm| live.fleet.vms[vm].stuck.clone()),
            ..guest.into()
        };
        HostView { name: host.name.clone(), state, risk, vms: inventory.on(&host.name).map(resident).collect() }
    }

    fn unknown_hosts(
        &self,
        inventory: &Inventory,
        state: &State,
        unmeasured: &BTreeMap<String, String>,
    ) -> Vec<String> {
        let unknown = inventory.hosts.iter().filter_map(|(name, host)| {
            let why = match (self.host_state(name, inventory, state), state.sleepers.get(name), host) {
                (HostState::Unknown, Some(sleeper), _) => sleeper.trouble(),
                (HostState::Unknown, None, Host::Silent(why)) => why.clone(),
                _ => unmeasured.get(name)?.clone(),
            };
            Some(format!("{name} is unknown, so it is left alone: {why}"))
        });
        unknown.collect()
    }

    /// Rules that hold nothing, perhaps because of a typing error.
    fn idle_rules(&self, inventory: &Inventory) -> Vec<String> {
        let known: BTreeSet<&str> = inventory.guests.iter().flat_map(|guest| [&*guest.id, &*guest.name]).collect();
        let groups = self.cluster.affinity.iter().chain(&self.cluster.anti_affinity).flat_map(|group| &group.vms);
        let pins = self.cluster.vms.iter().filter(|vm| vm.pinned).map(|vm| vm.id());
        let missing: BTreeSet<&str> = groups.map(String::as_str).chain(pins).filter(|vm| !known.contains(vm)).collect();
        missing.iter().map(|vm| format!("a rule names {vm:?}, but no VM of that name or id is running")).collect()
    }
}

/// A VM with no recent sample counts as fully busy. That is a reason to leave it room, but no reason to move it: when
/// history stops coming in, the whole cluster would be shuffled on a guess. Only maintenance moves it all the same.
fn hold_unmeasured(live: &mut Live, trace: &Trace) -> Option<String> {
    let recent = trace.grid().count_before(live.fleet.now - RECENT);
    let (positions, mut count) = (live.positions(trace), 0);
    for (vm, position) in live.fleet.vms.iter_mut().zip(positions) {
        let Some(host) = vm.location.host().map(|host| &live.fleet.hosts[host]) else { continue };
        if position.and_then(|at| trace.vms()[at].last_sample_by(usize::MAX)) < Some(recent) && host.power == Power::On
        {
            count += 1;
            if !host.maintenance {
                vm.stuck.get_or_insert_with(|| "it has no recent history".into());
            }
        }
    }
    (count > 0)
        .then(|| format!("VMs that have no sample from the last {RECENT:#}, and so count as fully busy: {count}"))
}

/// Narrows what the planner may do to what was asked for. Returns what the operator should know of that.
fn restrict(live: &mut Live, request: Request) -> Vec<String> {
    let mut notes = Vec::new();
    for host in &mut live.fleet.hosts {
        if request.drain.contains(&host.name) && !std::mem::replace(&mut host.maintenance, true) {
            notes.push(format!("{0} then stays empty until `plimsoll maintenance exit {0}`", host.name));
        }
        if !request.drain.is_empty() && host.power == Power::On {
            host.stays_on = Some("a drain switches nothing off".into());
        }
        if request.power.is_some_and(|enabled| !enabled.contains(&host.name)) {
            host.stays_on.get_or_insert_with(|| "power is not enabled for it".into());
            if matches!(host.power, Power::Asleep | Power::Booting) {
                host.power = Power::Unknown;
                notes.push(format!("{} is not woken, since power is not enabled for it", host.name));
            }
        }
    }
    // The operator wants the host empty now, not when its VMs have cooled down.
    let drained: Vec<usize> = (0..live.fleet.hosts.len()).filter(|&host| live.fleet.hosts[host].maintenance).collect();
    let leaving = live.fleet.vms.iter_mut().filter(|vm| vm.location.host().is_some_and(|host| drained.contains(&host)));
    leaving.for_each(|vm| vm.moved = None);
    notes
}

/// The outlook for risk alone: `trace` need hold no Ready.
fn outlook(live: &Live, trace: &Trace, models: &Models, settings: &Settings) -> Result<Outlook, PlanError> {
    let mut fleet = live.fleet.clone();
    fleet.rules.ready_limit = None;
    for (vm, position) in fleet.vms.iter_mut().zip(live.positions(trace)) {
        if let Some(position) = position {
            vm.id.clone_from(&trace.vms()[position].id);
        }
    }
    Outlook::new(trace, &live.cluster, Some(models), &fleet, settings)
        .map_err(|error| PlanError::Forecasts(error.to_string()))
}
