//! The live path on a simulated cluster, with scripted agents.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use plimsoll_core::units::{Cores, Probability, Slot};
use plimsoll_data::{Cluster, Fitted, Grid, Sample, Trace, Vm};
use plimsoll_drivers::agents::{Agents, Report};
use plimsoll_drivers::simulated::Simulated;
use plimsoll_host::api::{self, Risk, VmRecord, VmState};
use plimsoll_model::{Kind, Models, fit_trace};
use plimsoll_plan::{Replay, Settings};
use plimsoll_site::{DriverError, PowerState, Route};

use super::{Recorded, Request};
use crate::{Files, Plan, Session, Site, Step};

/// The index of the latest sample.
const NOW: usize = 600;

/// Hosts of 16 cores, and VMs of 8 vCPUs: each a name, a host, its usual load and its load in the last half hour.
struct Scene {
    cluster: Cluster,
    trace: Trace,
    models: Models,
}

/// What the agent of `h1` says beyond the usual.
type Quirk = fn(&mut api::HostState);

const HEALTHY: Quirk = |_| ();
const HOT: [(&str, usize, f32, f32); 4] =
    [("web", 1, 0.5, 7.5), ("db", 1, 0.5, 7.5), ("git", 2, 0.5, 0.5), ("dns", 3, 0.5, 0.5)];

fn alerting(state: &mut api::HostState) {
    let probability = Probability::saturating(0.98);
    state.risk = Some(Risk { probability, uncorrected: probability, standard_error: 0.0, alert: true });
}

impl Scene {
    fn new(keys: &str, hosts: usize, host_keys: &str, vms: &[(&str, usize, f32, f32)]) -> Self {
        let host = |host| format!("[[host]]\nname = 'h{host}'\ncores = 16\nmemory_gib = 256\n{host_keys}\n");
        let vm = |&(name, host, ..): &(&str, usize, f32, f32)| {
            format!("[[vm]]\nname = '{name}'\nvcpus = 8\nmemory_gib = 4\nhost = 'h{host}'\n")
        };
        let text = keys.to_owned() + &(1..=hosts).map(host).chain(vms.iter().map(vm)).collect::<String>();
        let history = |(number, &(name, _, usual, recent)): (usize, &(&str, usize, f32, f32))| {
            let load =
                |at: usize| if at + 6 > NOW { recent } else { usual } + ((at + number).pow(2) % 23) as f32 / 500.0;
            Vm::new(name, (0..=NOW + 3).map(load).collect())
        };
        let grid = Grid::starting("2026-03-02T00:00:00Z".parse().unwrap(), 300, NOW + 4).unwrap();
        let trace = Trace::new(grid, vms.iter().enumerate().map(history).collect()).unwrap();
        let models = fit_trace(&trace, 0..NOW - 6, &TimeZone::UTC, Kind::Ar1, 1, &|| ());
        Self { cluster: text.parse().unwrap(), trace, models }
    }

    fn site(&self, quirk: Quirk) -> Site {
        let trace = self.trace.clone();
        let load = move |id: &str, _| trace.vms()[trace.position(id).unwrap()].usage[NOW];
        let site = Site::in_memory(&Simulated::new(self.cluster.clone(), self.trace.grid().time(NOW), load));
        Site { agents: Box::new(Scripted { trace: self.trace.clone(), models: self.models.clone(), quirk }), ..site }
    }

    fn plan(&self, quirk: Quirk) -> Plan {
        self.site(quirk).plan(Request::default()).unwrap()
    }
}

struct Scripted {
    trace: Trace,
    models: Models,
    quirk: Quirk,
}

impl Agents for Scripted {
    fn read(&self, host: &str, vms: &[(&str, Option<Slot>)], now: Timestamp) -> Option<Result<Report, DriverError>> {
        let quirk = if host == "h1" { self.quirk } else { HEALTHY };
        let sample = |id: &str, at: usize| {
            let usage = Cores::saturating(self.trace.vms()[self.trace.position(id).unwrap()].usage[at]);
            Sample {
                slot: Slot(self.trace.grid().first().0 + at as u32),
                usage,
                demand: usage,
                ready: None,
                memory_gib: None,
            }
        };
        let record = |&(id, _): &(&str, _)| VmRecord {
            id: id.into(),
            name: id.into(),
            vcpus: Some(8),
            memory_gib: None,
            step_seconds: 300,
            timezone: "UTC".into(),
            fitted: Some(Fitted { model: self.models.vms[id].model, time: now, samples: 600, converged: true }),
            samples: (0..=NOW).map(|at| sample(id, at)).collect(),
        };
        let latest = |&(id, _): &(&str, _)| -> VmState {
            let usage = sample(id, NOW).usage;
            let vm = serde_json::json!({ "id": id, "name": id, "vcpus": 8, "usage": usage, "demand": usage, "fitted": now, "forecast": [] });
            serde_json::from_value(vm).unwrap()
        };
        let (time, timezone) = (Some(self.trace.grid().time(NOW)), "UTC".into());
        let mut state = api::HostState {
            step_seconds: 300,
            timezone,
            time,
            complete: true,
            vms: vms.iter().map(latest).collect(),
            ..Default::default()
        };
        quirk(&mut state);
        Some(Ok(Report { state, records: vms.iter().map(record).collect() }))
    }

    fn hand_over(&self, _: &Route) -> Result<bool, DriverError> {
        Ok(false)
    }

    fn set_wake(&self, _: &str, _: Option<SignedDuration>) -> Result<(), DriverError> {
        Ok(())
    }
}

fn moves(plan: &Plan) -> Vec<(&str, &str, &str)> {
    let routes =
        plan.steps.iter().filter_map(|step| if let Step::Move { route, .. } = step { Some(route) } else { None });
    routes.map(|route| (&*route.name, &*route.from, &*route.to)).collect()
}

#[test]
fn a_plan_states_its_agents_risk_and_relieves_the_host() {
    let scene = Scene::new("", 3, "", &HOT);
    let site = scene.site(alerting);
    let plan = site.plan(Request::default()).unwrap();
    assert!(plan.hosts[0].state == PowerState::On && plan.hosts[0].risk.before.unwrap().get() >= 0.98, "{plan:?}");
    assert!(matches!(moves(&plan)[..], [(_, "h1", _)]), "{plan:?}");
    let mut session = Session::open(&site, &|_| ()).unwrap();
    session.admit(&plan).and_then(|_| session.run(&plan)).unwrap();
}

#[test]
fn a_host_whose_agent_is_skewed_or_blind_is_unknown_and_stops_every_shutdown() {
    let scene = Scene::new("", 5, "power = { driver = 'command', on = ['on'], off = ['off'] }", &HOT);
    let quirks: [(Quirk, &str); 3] = [
        (|state| state.time = state.time.map(|time| time + SignedDuration::from_hours(1)), "clock is 1h ahead"),
        (
            |state| state.time = state.time.map(|time| time - SignedDuration::from_hours(1)),
            "has measured nothing since",
        ),
        (|state| state.complete = false, "cannot see all its VMs"),
    ];
    for (quirk, cause) in quirks {
        let plan = scene.plan(quirk);
        assert_eq!(
            (plan.hosts[0].state, plan.hosts[0].risk.before, &plan.steps[..]),
            (PowerState::Unknown, None, &[][..])
        );
        assert!(
            plan.problems[0].unknown_host() == Some("h1") && plan.problems[0].to_string().contains(cause),
            "{plan:?}"
        );
    }
}

#[test]
fn a_host_that_needs_its_cores_for_itself_loses_its_vms() {
    let scene = Scene::new("", 3, "", &[("web", 1, 2.0, 2.0), ("db", 1, 2.0, 2.0), ("git", 2, 0.5, 0.5)]);
    assert_eq!(moves(&scene.plan(HEALTHY)), []);
    assert_eq!(moves(&scene.plan(|state| state.capacity = Some(Cores::saturating(1.5)))).len(), 2);
}

#[test]
fn a_pin_holds_however_it_is_spelled() {
    let mut scene = Scene::new("", 2, "", &[("web", 1, 9.0, 9.0), ("db", 1, 8.0, 8.0)]);
    scene.cluster.spare_hosts = 0;
    let free = moves(&scene.plan(HEALTHY))[0].0.to_owned();
    let upper = free.to_uppercase();
    for keys in
        [format!("name = '{upper}'"), format!("name = 'x'\nid = '{upper}'"), format!("name = '{free}'\nid = 'old'")]
    {
        let mut site = scene.site(HEALTHY);
        site.cluster.vms = format!("[[vm]]\n{keys}\nvcpus = 8\npinned = true").parse::<Cluster>().unwrap().vms;
        let plan = site.plan(Request::default()).unwrap();
        assert!(matches!(moves(&plan)[..], [(name, ..)] if name != free), "{keys}: {plan:?}");
    }
}

#[test]
fn idle_guests_that_the_history_lacks_move_nothing() {
    let containers = ["lxc/1", "lxc/2", "lxc/3", "lxc/4"].map(|name| (name, 1, 0.01, 0.01));
    let scene = Scene::new("", 2, "", &[&containers[..], &[("web", 1, 0.3, 0.3), ("db", 2, 0.3, 0.3)]].concat());
    let vms = scene.trace.slice(0..NOW + 1).into_vms().into_iter().filter(|vm| !vm.id.starts_with("lxc"));
    let trace = Trace::new(scene.trace.slice(0..NOW + 1).grid(), vms.collect()).unwrap();
    let recorded = Recorded { files: &Files { trace: "t".into(), models: None }, trace: &trace, models: &scene.models };
    let plan = scene.site(HEALTHY).plan(Request { recorded: Some(recorded), ..Request::default() }).unwrap();
    assert_eq!(
        (plan.hosts[0].risk.before.map(Probability::get), plan.steps, plan.problems),
        (Some(0.0), vec![], vec![])
    );
}

#[test]
fn the_live_path_and_a_replay_make_the_same_plan() {
    let hot = [("a", 1, 7.0, 7.0), ("b", 1, 6.0, 6.0), ("c", 1, 4.0, 4.0)];
    let calm = [("d", 2, 2.0, 2.0), ("e", 2, 0.3, 0.3), ("f", 3, 1.0, 1.0), ("g", 4, 0.2, 0.2), ("h", 5, 0.4, 0.4)];
    let keys = "[[anti_affinity]]\nvms = ['D', 'e']\n";
    let scene =
        Scene::new(keys, 7, "power = { driver = 'command', on = ['on'], off = ['off'] }", &[&hot[..], &calm].concat());
    let live = scene.plan(HEALTHY);
    let sleeps = live.steps.iter().filter(|step| matches!(step, Step::Sleep { .. })).count();
    assert!(moves(&live).len() >= 3 && sleeps >= 3, "it must mend, relieve and pack: {live:?}");

    let (replay, mut models) =
        (Replay::new(&scene.trace, &scene.cluster, NOW, 15).unwrap(), Some(scene.models.clone()));
    let score = replay.run(&[Settings::default()], |_| models.take()).unwrap().remove(0);
    let named = |arrival: &plimsoll_plan::Arrival| {
        (&*replay.fleet.guests[arrival.guest].name, &*replay.fleet.hosts[arrival.host].name)
    };
    let replayed: Vec<_> = score.placements[hot.len() + calm.len()..].iter().map(named).collect();
    assert_eq!(replayed, moves(&live).into_iter().map(|(name, _, to)| (name, to)).collect::<Vec<_>>());
    assert_eq!(score.hosts_on[2] as usize, 7 - sleeps);
}
