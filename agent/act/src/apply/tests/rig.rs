//! A simulated cluster on a simulated clock, so that minutes pass at once and a run can die anywhere.

use std::collections::BTreeMap;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use plimsoll_core::contention::Ready;
use plimsoll_core::units::{Cores, Probability, Slot};
use plimsoll_data::{Cluster, Sample};
use plimsoll_drivers::agents::{Agents, Report};
use plimsoll_host::api::VmRecord;
use plimsoll_site::{
    Clock, Current, DriverError, Examine, Guest, Hardware, Host, Hypervisor, LastCheck, Power, Reading, Route, Survey,
    Task, Votes, Whereabouts,
};
use tempfile::TempDir;

use crate::apply::{ApplyError, Session, WakeRequest, Woken};
use crate::ledger::Folder;
use crate::plan::{Change, Files, HostView, Plan, Resident, Step, Wait};
use crate::site::{Limits, Site};
use crate::state::State;

/// How a VM's next move goes.
#[derive(Clone, Copy)]
pub(super) enum Fate {
    LandsAfter(i64),
    /// Its task ends well after a second, it starts to move after ten, and it is back at rest after ninety.
    HaFails,
}

struct Migration {
    route: Route,
    started: i64,
    fate: Fate,
}

#[derive(Default)]
pub(super) struct World {
    pub(super) now: i64,
    pub(super) placement: BTreeMap<String, String>,
    /// For each host that has been switched: whether it was switched on, and from when that holds.
    pub(super) power: BTreeMap<String, (bool, i64)>,
    pub(super) fates: BTreeMap<String, Fate>,
    migrations: Vec<Migration>,
    /// Every request that asked for a change.
    pub(super) requests: Vec<String>,
    /// The run dies when this many more moments have passed. Each call has one before its effect and one after.
    pub(super) fuse: Option<usize>,
    pub(super) ignores_shutdown: bool,
    pub(super) has_button_only: bool,
    /// Every VM's steady load, if the agents measure it.
    pub(super) load: Option<f32>,
    pub(super) ready: Option<Ready>,
    pub(super) silent_agent: Option<&'static str>,
    pub(super) agents_down: bool,
    pub(super) votes: bool,
    /// Starts on a host while its switch gets ready to shut it down.
    pub(super) latecomer: Option<String>,
    pub(super) bmc_down: bool,
    pub(super) bmc_uuid: Option<String>,
}

impl World {
    pub(super) fn is_on(&self, host: &str) -> bool {
        self.power.get(host).is_none_or(|&(on, from)| on == (self.now >= from))
    }

    fn is_moving(&self, vm: &str) -> bool {
        self.migrations.iter().filter(|migration| migration.route.vm == vm).any(|migration| match migration.fate {
            Fate::LandsAfter(seconds) => self.now < migration.started + seconds,
            Fate::HaFails => (10..90).contains(&(self.now - migration.started)),
        })
    }

    pub(super) fn pass(&mut self, seconds: i64) {
        for Migration { route, started, fate } in &self.migrations {
            if matches!(fate, Fate::LandsAfter(after) if (self.now + 1..=self.now + seconds).contains(&(started + after)))
            {
                self.placement.insert(route.vm.clone(), route.to.clone());
            }
        }
        self.now += seconds;
    }

    fn tick(&mut self) {
        if self.fuse.take_if(|left| *left == 0).is_some() {
            panic::resume_unwind(Box::new("killed"));
        }
        self.fuse = self.fuse.map(|left| left - 1);
    }
}

#[derive(Clone)]
struct Sim(Arc<Mutex<World>>, String);

impl Sim {
    fn world(&self) -> MutexGuard<'_, World> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn call<T>(&self, effect: impl FnOnce(&mut World) -> T) -> Result<T, DriverError> {
        let mut world = self.world();
        world.tick();
        let answer = effect(&mut world);
        world.tick();
        Ok(answer)
    }
}

const HOSTS: [&str; 5] = ["h1", "h2", "h3", "h4", "h5"];

impl Clock for Sim {
    fn now(&self) -> Timestamp {
        Timestamp::from_second(self.world().now).unwrap()
    }

    fn steady(&self) -> Duration {
        Duration::from_secs(self.world().now as u64)
    }

    fn sleep(&self, _: Duration) {
        self.world().pass(5);
    }
}

impl Hypervisor for Sim {
    fn survey(&self, _: Examine, _: &BTreeMap<String, Hardware>) -> Result<Survey, DriverError> {
        self.call(|world| {
            let host = |name: &str| {
                let hardware = Hardware { uuid: Some(name.into()), cpus: 8, memory_gib: 64.0, ..Hardware::default() };
                (name.into(), if world.is_on(name) { Host::Up(hardware) } else { Host::Silent("no route".into()) })
            };
            let guest = |(id, host): (&String, &String)| Guest {
                id: id.clone(),
                name: id.clone(),
                host: host.clone(),
                vcpus: 1,
                memory_gib: 8.0,
                migrating: world.is_moving(id),
                ..Guest::default()
            };
            let votes = Votes {
                members: HOSTS.map(|name| (name.into(), 1)).into(),
                present: HOSTS.into_iter().filter(|name| world.is_on(name)).map(Into::into).collect(),
            };
            let guests = world.placement.iter().map(guest).collect();
            Survey { hosts: HOSTS.map(host).into(), guests, votes: world.votes.then_some(votes), ..Survey::default() }
        })
    }

    fn answers(&self, host: &str) -> Result<bool, DriverError> {
        self.call(|world| world.is_on(host))
    }

    fn occupants(&self, host: &str) -> Result<Vec<String>, DriverError> {
        self.call(|world| world.placement.iter().filter(|(_, on)| *on == host).map(|(vm, _)| vm.clone()).collect())
    }

    fn start(&self, route: &Route) -> Result<Option<String>, DriverError> {
        self.call(|world| {
            assert!(world.is_on(&route.to) && world.placement[&route.vm] == route.from);
            world.requests.push(format!("move {}", route.vm));
            let fate = world.fates.get(&route.vm).copied().unwrap_or(Fate::LandsAfter(10));
            world.migrations.push(Migration { route: route.clone(), started: world.now, fate });
            Some((world.migrations.len() - 1).to_string())
        })
    }

    fn task(&self, route: &Route, task: Option<&str>) -> Result<Task, DriverError> {
        self.call(|world| match task.map(|task| world.migrations[task.parse::<usize>().unwrap()].fate) {
            None => Task::Lost,
            Some(Fate::LandsAfter(_)) if world.is_moving(&route.vm) => Task::Running,
            Some(_) => Task::Ended,
        })
    }

    fn locate(&self, route: &Route) -> Result<Whereabouts, DriverError> {
        let vm = &route.vm;
        self.call(
            |world| {
                if world.is_moving(vm) { Whereabouts::Moving } else { Whereabouts::On(world.placement[vm].clone()) }
            },
        )
    }

    fn abandon(&self, _: &Route) {}
}

impl Power for Sim {
    fn read(&self) -> Result<Reading, DriverError> {
        self.call(|world| Reading {
            state: Some(if world.is_on(&self.1) { Current::On } else { Current::Off }),
            may_repeat_shutdown: !world.has_button_only,
            uuid: world.bmc_uuid.clone(),
        })
    }

    fn shut_down(&self, last_check: LastCheck) -> Result<(), DriverError> {
        self.call(|world| world.placement.extend(world.latecomer.take().map(|vm| (vm, self.1.clone()))))?;
        last_check()?;
        self.switch(false)
    }

    fn switch_on(&self, again: bool) -> Result<(), DriverError> {
        if self.world().bmc_down {
            return Err(DriverError::Refused("no route to the BMC".into()));
        }
        if again && self.world().has_button_only { Ok(()) } else { self.switch(true) }
    }
}

impl Sim {
    fn switch(&self, on: bool) -> Result<(), DriverError> {
        self.call(|world| {
            let host = &self.1;
            assert!(on || world.placement.values().all(|used| used != host), "{host} was shut down with a VM on it");
            let is_coming = world.power.get(host).map_or(on, |&(wanted, _)| wanted == on);
            if !(on && is_coming) {
                world.requests.push(format!("{} {host}", if on { "on" } else { "off" }));
            }
            // Power-on means nothing to a host that is still shutting down.
            if !is_coming && (if on { !world.is_on(host) } else { !world.ignores_shutdown }) {
                world.power.insert(host.clone(), (on, world.now + 15));
            }
        })
    }
}

impl Agents for Sim {
    fn read(&self, host: &str, vms: &[(&str, Option<Slot>)], now: Timestamp) -> Option<Result<Report, DriverError>> {
        let world = self.world();
        let (usage, last) = (Cores::saturating(world.load?), (now.as_second() / 300) as u32);
        if world.silent_agent == Some(host) {
            return Some(Err(DriverError::Unconfirmed("no answer".into())));
        }
        let record = |&(id, _): &(&str, _)| VmRecord {
            id: id.into(),
            name: id.into(),
            vcpus: Some(1),
            memory_gib: None,
            step_seconds: 300,
            timezone: "UTC".into(),
            fitted: None,
            samples: (last - 99..=last)
                .map(|slot| Sample { slot: Slot(slot), usage, demand: usage, ready: world.ready, memory_gib: None })
                .collect(),
        };
        Some(Ok(Report {
            state: plimsoll_host::api::HostState { step_seconds: 300, timezone: "UTC".into(), ..Default::default() },
            records: vms.iter().map(record).collect(),
        }))
    }

    fn hand_over(&self, route: &Route) -> Result<bool, DriverError> {
        if self.world().agents_down {
            return Err(DriverError::Unconfirmed("no answer".into()));
        }
        self.call(|world| {
            assert!(world.is_on(&route.from), "the history of {} went off with its host", route.vm);
            let request = format!("hand over {}", route.vm);
            // Safe to repeat, by the agent's contract.
            if !world.requests.contains(&request) {
                world.requests.push(request);
            }
            true
        })
    }

    fn set_wake(&self, _: &str, _: Option<SignedDuration>) -> Result<(), DriverError> {
        self.call(|_| ())
    }
}

pub(super) struct Rig {
    pub(super) site: Site,
    sim: Sim,
    _folder: TempDir,
}

impl Rig {
    /// Five hosts of 64 GiB. `a`, `b` and `c`, of 8 GiB each, run on h2.
    pub(super) fn new() -> Self {
        let keys = "cores = 8\nwake_after_minutes = 480\npower = { driver = 'command', on = ['true'], off = ['true'] }";
        let host = |name| format!("[[host]]\nname = '{name}'\nagent.url = 'http://{name}.invalid'\n{keys}\n");
        let cluster: Cluster = HOSTS.map(host).concat().parse().unwrap();
        let placement = ["a", "b", "c"].map(|vm| (vm.into(), "h2".into())).into();
        let sim = Sim(Arc::new(Mutex::new(World { now: 1_800_000_000, placement, ..World::default() })), String::new());
        let (folder, world) = (TempDir::new().unwrap(), Arc::clone(&sim.0));
        let site = Site {
            path: "cluster.toml".into(),
            limits: Limits::of(&cluster),
            cluster,
            folder: Folder::on_disk(folder.path().into()),
            is_from_file: false,
            unreachable: None,
            machine: "h1.example.org".into(),
            hypervisor: Box::new(sim.clone()),
            switch: Box::new(move |host| Ok(Box::new(Sim(Arc::clone(&world), host.into())))),
            agents: Box::new(sim.clone()),
            history: Default::default(),
            clock: Box::new(sim.clone()),
        };
        Self { site, sim, _folder: folder }
    }

    /// A plan for the cluster as it is, from steps such as `a>h1`, `-h2` and `+h3`.
    pub(super) fn plan(&self, steps: &str) -> Plan {
        let mut state = self.state();
        let survey = self.site.survey(Examine::All, &mut state).unwrap();
        let step = |word: &str| match word.split_once('>') {
            Some((vm, to)) => Step::Move {
                route: Route {
                    vm: vm.into(),
                    name: vm.into(),
                    from: self.world().placement[vm].clone(),
                    to: to.into(),
                },
                memory_gib: 8.0,
                from_risk: Change::default(),
                to_risk: Change::default(),
                ready: Wait::default(),
                reason: String::new(),
            },
            None if word.starts_with('+') => Step::Wake { host: word[1..].into(), reason: String::new() },
            None => Step::Sleep { host: word[1..].into(), reason: String::new() },
        };
        let view = |name: &str| HostView {
            name: name.into(),
            state: self.site.host_state(name, &survey, &state),
            risk: Change::default(),
            stays_on: None,
            vms: survey.on(name).map(Resident::from).collect(),
        };
        let (made, steps, hosts) = (self.sim.now(), steps.split(' ').map(step).collect(), HOSTS.map(view).into());
        Plan {
            version: crate::stored::VERSION,
            drain: Vec::new(),
            emptying: None,
            made,
            cluster: self.site.path.clone(),
            files: self
                .world()
                .load
                .is_none()
                .then(|| Files { trace: "trace.csv".into(), models: Some("models.json".into()) }),
            risk_limit: Probability::saturating(0.05),
            steps,
            problems: Vec::new(),
            notes: Vec::new(),
            hosts,
        }
    }

    pub(super) fn session<T>(&self, work: impl FnOnce(&mut Session) -> Result<T, ApplyError>) -> Result<T, String> {
        let report = |_: &str| self.world().tick();
        Session::open(&self.site, &report).and_then(|mut session| work(&mut session)).map_err(|error| error.to_string())
    }

    pub(super) fn apply(&self, plan: &Plan) -> Result<(), String> {
        self.session(|session| {
            session.admit(plan).and_then(|_| session.run(plan)).and_then(|()| session.await_boots(plan))
        })
    }

    pub(super) fn wake(&self, hours: i64) -> Woken {
        self.site.wake(&WakeRequest { hold: SignedDuration::from_hours(hours), also: &[], by: "ada" }, &|_| {}).unwrap()
    }

    /// The pilot's own wakes.
    pub(super) fn tend(&self, host: &str) {
        Session::open(&self.site, &|_| {}).unwrap().wake_due(&[host.into()], None);
    }

    /// Returns false if the run ended before the fuse had burnt down.
    pub(super) fn apply_and_die(&self, plan: &Plan, fuse: usize) -> bool {
        self.world().fuse = Some(fuse);
        match panic::catch_unwind(AssertUnwindSafe(|| self.apply(plan))) {
            Ok(result) => result.unwrap(),
            Err(cause) if cause.downcast_ref() == Some(&"killed") => return true,
            Err(cause) => panic::resume_unwind(cause),
        }
        self.world().fuse = None;
        false
    }

    #[track_caller]
    pub(super) fn fails(&self, plan: &Plan, cause: &str) {
        let error = self.apply(plan).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }

    pub(super) fn world(&self) -> MutexGuard<'_, World> {
        self.sim.world()
    }

    pub(super) fn state(&self) -> State {
        self.site.folder.state().unwrap()
    }

    pub(super) fn requests(&self) -> String {
        self.world().requests.join(", ")
    }
}
