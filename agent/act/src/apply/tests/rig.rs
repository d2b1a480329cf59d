//! The simulator under a script, so that minutes pass at once and a run can die anywhere.

use std::collections::BTreeMap;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::{SignedDuration, Timestamp};
use plimsoll_core::units::Probability;
use plimsoll_data::Cluster;
use plimsoll_drivers::simulated::{Call, Guest, Killed, Machine, Mishap, Simulated, Supply, Weather, World};
use plimsoll_site::{Examine, Route, Standing};
use tempfile::TempDir;

use crate::apply::{ApplyError, Session, WakeRequest, Woken};
use crate::plan::{Change, Files, HostView, Plan, Resident, Step, Wait};
use crate::site::Site;

const HOSTS: [&str; 5] = ["h1", "h2", "h3", "h4", "h5"];

/// How a VM's next move goes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fate {
    LandsAfter(i64),
    /// Its task ends well at once, it starts to move after ten seconds, and it is back at rest after ninety.
    HaFails,
}

#[derive(Default)]
pub(super) struct Script {
    pub(super) fates: BTreeMap<String, Fate>,
    /// Every request that asked for a change.
    pub(super) requests: Vec<String>,
    /// The run dies when this many more moments have passed. Each call has one before its effect and one after.
    pub(super) fuse: Option<usize>,
    /// Every VM's steady load, if plans rest on the agents.
    pub(super) load: Option<f32>,
    pub(super) hand_overs_fail: bool,
    /// Starts on a host while its switch gets ready to shut it down.
    pub(super) latecomer: Option<&'static str>,
    /// The migrations that have been given their fate.
    fated: u64,
}

impl Script {
    /// Whether the fuse burns down in this moment.
    fn dies(&mut self) -> bool {
        let dies = self.fuse.take_if(|left| *left == 0).is_some();
        self.fuse = self.fuse.map(|left| left - 1);
        dies
    }
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<Script>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Script> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) fn start_guest(world: &mut World, name: &str, host: &str) {
    let guest = Guest { id: name.into(), name: name.into(), host: host.into(), vcpus: 1, memory_gib: 8.0 };
    world.guests.insert(name.into(), guest);
}

impl Weather for Shared {
    fn befall(&mut self, world: &mut World, call: Call) -> Option<Mishap> {
        let mut script = self.lock();
        for (task, migration) in world.migrations.range_mut(script.fated..) {
            match script.fates.get(&migration.route.vm) {
                Some(Fate::LandsAfter(seconds)) => migration.ends = migration.starts + seconds,
                Some(Fate::HaFails) => {
                    migration.ends = migration.starts + 90;
                    migration.starts += 10;
                    migration.failure = Some("HA gave up".into());
                }
                None => {}
            }
            script.fated = task + 1;
        }
        if script.dies() {
            return Some(Mishap::KilledBefore);
        }
        if script.dies() {
            return Some(Mishap::KilledAfter);
        }
        match call {
            Call::Task(route) if script.fates.get(&route.vm) == Some(&Fate::HaFails) => Some(Mishap::Wrong),
            Call::HandOver(_) if script.hand_overs_fail => Some(Mishap::RequestLost),
            Call::Occupants(host) => {
                script.latecomer.take().into_iter().for_each(|name| start_guest(world, name, host));
                None
            }
            _ => None,
        }
    }

    fn witness(&mut self, world: &World, call: Call) {
        let requests = &mut self.lock().requests;
        match call {
            Call::Start(route) => {
                assert!(world.answers(&route.to) && world.guests[&route.vm].host == route.from);
                requests.push(format!("move {}", route.vm));
            }
            // It is safe to repeat, by the agent's contract.
            Call::HandOver(route) if !requests.contains(&format!("hand over {}", route.vm)) => {
                requests.push(format!("hand over {}", route.vm));
            }
            Call::ShutDown(host) => {
                assert!(world.guests.values().all(|guest| guest.host != host), "{host} was shut down with a VM on it");
                requests.push(format!("off {host}"));
            }
            Call::SwitchOn(host) if world.machines[host].power == Supply::Off => requests.push(format!("on {host}")),
            _ => {}
        }
    }
}

pub(super) struct Rig {
    pub(super) site: Site,
    simulated: Simulated,
    script: Shared,
    _folder: TempDir,
}

impl Rig {
    /// Five hosts of 64 GiB, of which Plimsoll runs on h1. `a`, `b` and `c`, of 8 GiB each, run on h2.
    pub(super) fn new() -> Self {
        let keys = "cores = 8\nwake_after_minutes = 480\npower = { driver = 'command', on = ['true'], off = ['true'] }";
        let host = |name| format!("[[host]]\nname = '{name}'\nagent.url = 'http://{name}.invalid'\n{keys}\n");
        let cluster: Cluster = HOSTS.map(host).concat().parse().unwrap();
        let script = Shared::default();
        let loads = script.clone();
        let load = move |_: &str, _| loads.lock().load.unwrap_or(0.0);
        let start = Timestamp::from_second(1_800_000_000).unwrap();
        let simulated = Simulated::new(cluster, start, load).under(script.clone());
        simulated.with_world(|world| {
            world.kept_steps = 100;
            ["a", "b", "c"].into_iter().for_each(|name| start_guest(world, name, "h2"));
            for machine in world.machines.values_mut() {
                machine.memory_gib = 64.0;
                machine.boot_seconds = 15;
            }
        });
        let folder = TempDir::new().unwrap();
        let site = Site { machine: "h1.example.org".into(), ..Site::simulated(&simulated, folder.path()) };
        Self { site, simulated, script, _folder: folder }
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
                    from: self.world(|world| world.guests[vm].host.clone()),
                    to: to.into(),
                },
                memory_gib: 8.0,
                from_risk: Change::default(),
                to_risk: Change::default(),
                ready: Wait::default(),
                reason: String::new(),
                aim: None,
            },
            None if word.starts_with('+') => Step::Wake { host: word[1..].into(), reason: String::new(), aim: None },
            None => Step::Sleep { host: word[1..].into(), reason: String::new(), aim: None },
        };
        let view = |name: &str| HostView {
            is_held: false,
            name: name.into(),
            state: state
                .host(self.site.cluster.host(name).unwrap(), survey.sighting(name), &self.site.limits, self.site.now())
                .condition
                .power(),
            risk: Change::default(),
            stays_on: None,
            vms: survey.on(name).map(Resident::from).collect(),
        };
        let (made, steps, hosts) = (self.simulated.now(), steps.split(' ').map(step).collect(), HOSTS.map(view).into());
        Plan {
            version: crate::stored::VERSION,
            drain: Vec::new(),
            emptying: None,
            reserve: None,
            sampling: None,
            made,
            cluster: self.site.path.clone(),
            files: self
                .script()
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
        let report = |_: &str| {
            if self.script().dies() {
                panic::resume_unwind(Box::new(Killed));
            }
        };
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
        self.script().fuse = Some(fuse);
        match panic::catch_unwind(AssertUnwindSafe(|| self.apply(plan))) {
            Ok(result) => result.unwrap(),
            Err(cause) if cause.is::<Killed>() => return true,
            Err(cause) => panic::resume_unwind(cause),
        }
        self.script().fuse = None;
        false
    }

    #[track_caller]
    pub(super) fn fails(&self, plan: &Plan, cause: &str) {
        let error = self.apply(plan).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }

    pub(super) fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock()
    }

    pub(super) fn world<T>(&self, work: impl FnOnce(&mut World) -> T) -> T {
        self.simulated.with_world(work)
    }

    pub(super) fn machine(&self, host: &str, change: impl FnOnce(&mut Machine)) {
        self.world(|world| change(world.machines.get_mut(host).unwrap()));
    }

    pub(super) fn pass(&self, seconds: i64) {
        self.world(|world| world.advance(world.now + seconds));
    }

    pub(super) fn is_on(&self, host: &str) -> bool {
        self.simulated.is_on(host)
    }

    pub(super) fn state(&self) -> Standing {
        self.site.folder.state().unwrap()
    }

    pub(super) fn requests(&self) -> String {
        self.script().requests.join(", ")
    }
}
