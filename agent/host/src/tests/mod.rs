//! The whole agent on a made-up host and a manual clock, seen through its HTTP API.

mod faults;
mod released;

use std::fs;
use std::ops::{Deref, DerefMut};
use std::time::Duration;

use jiff::SignedDuration;
use plimsoll_core::units::{Cores, Slot};
use plimsoll_data::{Grid, Trace, Vm};
use plimsoll_http::{ClientError, Secret};

use crate::api::{Accepted, Client, HostState, VmRecord};
use crate::fake_host::{FakeHost, STEP};
use crate::{Agent, Seeded, export, seed};

/// The slot at which a fake host's clock starts.
const MONDAY: u32 = 5_908_032;

struct Rig {
    agent: Agent,
    client: Client,
    host: FakeHost,
}

impl Deref for Rig {
    type Target = FakeHost;

    fn deref(&self) -> &FakeHost {
        &self.host
    }
}

impl DerefMut for Rig {
    fn deref_mut(&mut self) -> &mut FakeHost {
        &mut self.host
    }
}

impl Rig {
    fn on(host: FakeHost, keys: &str) -> Self {
        let mut agent = Agent::start(host.config(keys), host.clock.clone()).unwrap();
        agent.tick();
        let client = Client::new(agent.url(), Some(Secret::from_file(&host.path("token")).unwrap()), None).unwrap();
        Self { agent, client, host }
    }

    fn restart(self, keys: &str) -> Self {
        drop(self.agent);
        Self::on(self.host, keys)
    }

    fn steps(&mut self, count: usize) -> HostState {
        for _ in 0..count {
            self.host.pass(STEP);
            self.agent.tick();
        }
        self.client.host().unwrap()
    }

    fn record(&self, name: &str) -> VmRecord {
        self.client.vm(&format!("id-{name}"), None).unwrap().unwrap()
    }

    /// Each stored sample, as steps since the clock started and cores.
    fn history(&self, name: &str) -> Vec<(i64, f32)> {
        let samples = self.record(name).samples.into_iter();
        samples.map(|sample| (i64::from(sample.slot.0) - i64::from(MONDAY), sample.usage.get())).collect()
    }
}

/// A host with these VMs of four vCPUs, whose PIDs are 100, 200 and so on.
fn running(vms: &[(&str, f64)]) -> FakeHost {
    let mut host = FakeHost::new();
    for (&(name, usage), pid) in vms.iter().zip((100..).step_by(100)) {
        host.start(pid, name, 4, usage, "");
    }
    host
}

/// Two days that end as the clock starts, in which each VM wobbles around one core.
fn two_days(names: &[&str]) -> Trace {
    let usage = |seed: usize| (0..576).map(|at| 0.75 + ((at * at + seed * at) % 17) as f32 / 32.0).collect();
    let vms = names.iter().enumerate().map(|(seed, &name)| Vm::new(name, usage(seed))).collect();
    Trace::new(Grid::new(Slot(MONDAY - 575), 300, 576).unwrap(), vms).unwrap()
}

fn seeded(names: &[&str]) -> Rig {
    let host = running(&names.iter().map(|&name| (name, 1.0)).collect::<Vec<_>>());
    seed(&host.config(""), host.clock.clone(), &two_days(names), None, false).unwrap();
    Rig::on(host, "")
}

fn risk(state: &HostState) -> f32 {
    state.risk.unwrap_or_else(|| panic!("{:?}", state.risk_unknown)).probability.get()
}

fn refusal<T: std::fmt::Debug>(answer: Result<T, ClientError>) -> u16 {
    match answer {
        Err(ClientError::Refused { status, .. }) => status.as_u16(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn the_hosts_own_load_comes_off_its_capacity_and_waiting_counts_once_it_is_full() {
    let mut rig = Rig::on(running(&[("a", 1.0), ("b", 3.0)]), "");
    (rig.own_load, rig.vm(200).waiting) = (2.0, 0.5);
    let roomy = rig.steps(1);
    assert_eq!([roomy.capacity, roomy.demand].map(|cores| cores.unwrap().get()), [6.0, 4.0]);
    rig.vm(100).usage = 3.0;
    let full = rig.steps(3);
    assert_eq!([full.usage, full.demand].map(|cores| cores.unwrap().get()), [6.0, 6.5]);
    assert!(full.risk.unwrap().alert && risk(&full) > risk(&roomy), "{full:?}");
    assert_eq!(rig.restart("cores = 5").steps(1).capacity, Some(Cores::saturating(5.0)));
}

#[test]
fn a_new_vm_is_costed_cautiously_until_it_has_history() {
    let mut rig = Rig::on(running(&[]), "cores = 3");
    assert!(!rig.steps(1).risk.unwrap().alert);
    rig.start(100, "new", 4, 0.25, "");
    let unmeasured = rig.steps(1);
    assert_eq!((unmeasured.vms[0].usage, unmeasured.demand), (None, None));
    assert!(unmeasured.risk.unwrap().uncorrected.get() > 0.5, "{unmeasured:?}");
    let young = rig.steps(71);
    assert!(young.vms[0].fitted.is_none() && young.vms[0].forecast[0].p95.get() > 2.0, "{young:?}");
    let fitted = rig.steps(2);
    assert!(fitted.vms[0].fitted.is_some() && fitted.vms[0].forecast[0].p95.get() < 1.0, "{fitted:?}");
    assert!(risk(&fitted) < risk(&young));
}

#[test]
fn a_vm_that_blocks_and_then_moves_has_one_gap_no_spike_and_the_same_model() {
    let (mut source, mut target) = (seeded(&["a", "b", "c"]), Rig::on(running(&[]), ""));
    source.steps(1);
    let model = source.record("b").fitted.unwrap();
    let counters = source.freeze(200);
    let blocked = source.steps(1);
    let usages: Vec<_> = blocked.vms.iter().map(|vm| vm.usage.map(Cores::get)).collect();
    assert_eq!(usages, [Some(1.0), None, Some(1.0)]);
    assert!(blocked.risk.is_some() && blocked.complete);
    fs::write(counters, "").unwrap();

    source.stop(200);
    target.steps(1);
    target.start(700, "b", 4, 1.0, "-incoming defer");
    target.steps(1);
    assert_eq!(source.steps(1).vms.len(), 2);
    let record = source.record("b");
    assert_eq!(target.client.hand_over(&record).unwrap(), Accepted { samples: 577, model: true });
    assert_eq!(target.client.hand_over(&record).unwrap().samples, 0);
    assert_eq!(target.steps(2).vms[0].fitted, Some(model.time));

    assert_eq!(source.history("a")[576..], [(1, 1.0), (2, 1.0), (3, 1.0)]);
    assert_eq!(target.history("b")[576..], [(1, 1.0), (3, 1.0), (4, 1.0)]);
    assert_eq!(target.client.models().unwrap().models["id-b"], model);
}

#[test]
fn a_record_that_does_not_fit_is_refused_and_changes_nothing() {
    let (source, target) = (seeded(&["a"]), Rig::on(running(&[]), ""));
    let record = source.record("a");
    let anonymous = Client::new(target.agent.url(), None, None).unwrap();
    let too_long_for_a_socket = VmRecord { samples: record.samples.repeat(200), ..record.clone() };
    assert_eq!([refusal(anonymous.hand_over(&too_long_for_a_socket)), refusal(anonymous.set_wake(None))], [401; 2]);
    assert_eq!(refusal(target.client.hand_over(&VmRecord { step_seconds: 60, ..record.clone() })), 422);
    assert_eq!(refusal(target.client.hand_over(&VmRecord { vcpus: Some(0), ..record.clone() })), 422);
    assert_eq!(refusal(target.client.set_wake(Some(Duration::from_secs(60)))), 409);
    assert_eq!(anonymous.vm("id-a", None).unwrap(), None);

    let mut abroad = VmRecord { id: "qemu/100".into(), timezone: "Asia/Tokyo".into(), ..record };
    abroad.samples[0].slot = Slot(u32::MAX);
    assert_eq!(target.client.hand_over(&abroad).unwrap(), Accepted { samples: 575, model: false });
    assert_eq!(anonymous.vm("qemu/100", Some(Slot(MONDAY))).unwrap().unwrap().samples.len(), 1);
}

#[test]
fn a_restart_keeps_the_models_the_record_and_the_answer() {
    let (mut steady, mut restarted) = (seeded(&["a", "b"]), seeded(&["a", "b"]));
    steady.steps(18);
    restarted.steps(18);
    let mut restarted = restarted.restart("");
    assert_eq!(restarted.client.models().unwrap(), steady.client.models().unwrap());
    let (expected, got) = (steady.steps(1), restarted.steps(1));
    assert_eq!(got.fits.succeeded, 0);
    assert!(got.warnings.risk.quiet >= 14 && (risk(&got) - risk(&expected)).abs() < 0.01, "{got:?}");
    assert_eq!(got.vms[0].predicted_ready.unwrap(), expected.vms[0].predicted_ready.unwrap());
}

#[test]
fn a_failed_fit_keeps_the_old_model() {
    let mut rig = seeded(&["a"]).restart("refit_every = '10m'");
    let before = rig.steps(1).vms[0].fitted.unwrap();
    let database = rusqlite::Connection::open(rig.path("state/history.db")).unwrap();
    // With this, the fit cannot read its history.
    database.execute_batch("ALTER TABLE sample RENAME COLUMN ready TO lost").unwrap();
    let failed = rig.steps(1);
    assert_eq!((failed.fits.failed, failed.vms[0].fitted, failed.risk.is_some()), (1, Some(before), true));
    database.execute_batch("ALTER TABLE sample RENAME COLUMN lost TO ready").unwrap();
    assert!(rig.steps(2).vms[0].fitted.unwrap() > before);
}

#[test]
fn a_stepped_clock_makes_no_spike_and_erases_nothing() {
    let mut rig = seeded(&["a"]);
    let jump = |rig: &mut Rig, steps: i64, usage| {
        rig.vm(100).usage = usage;
        rig.clock.advance(Duration::ZERO, SignedDuration::from_secs(steps * 300));
        rig.steps(1)
    };
    let year = 365 * 288;
    rig.steps(6);
    assert!(jump(&mut rig, year, 2.0).risk.is_some());
    let back = jump(&mut rig, -year - 5, 3.0);
    assert_eq!((back.vms[0].usage, back.risk.is_some()), (Some(Cores::saturating(3.0)), true));
    assert!(back.problems[0].contains("clock"), "{back:?}");
    assert_eq!(rig.steps(4).problems, [""; 0]);
    let history = rig.history("a");
    assert_eq!((history[0].0, &history[576 + 4..]), (-575, &[(5, 1.0), (6, 1.0), (7, 3.0)][..]));
}

#[test]
fn what_is_not_known_is_not_passed_off_as_low() {
    let mut rig = seeded(&["a"]);
    assert!(rig.steps(1).risk.is_some());
    fs::rename(rig.path("run"), rig.path("moved")).unwrap();
    let blind = rig.steps(1);
    assert_eq!((blind.risk, blind.demand, blind.complete), (None, None, false));
    assert_eq!(blind.risk_unknown.as_ref(), blind.problems.first());

    fs::rename(rig.path("moved"), rig.path("run")).unwrap();
    assert!(rig.steps(2).risk.is_some());
    rig.write("proc/100/task/999/stat", "unreadable");
    assert!(rig.steps(23).risk.is_some());
    assert_eq!(rig.steps(2).risk_unknown.unwrap(), "VM \"a\" has no recent sample");

    fs::remove_dir_all(rig.path("proc/100/task/999")).unwrap();
    assert!(rig.steps(2).risk.is_some());
    rig.pass(STEP * 4);
    let silent = rig.client.host().unwrap();
    assert_eq!((silent.risk, silent.problems), (None, vec!["the agent has finished no step for 1200 s".to_owned()]));
}

#[test]
fn a_seeded_trace_is_exported_as_it_was() {
    let host = running(&[("a", 1.0), ("unseen", 1.0)]);
    let (config, trace) = (host.config(""), two_days(&["a", "stranger"]));
    let sow = |trace| seed(&config, host.clock.clone(), trace, None, false);
    let expected = Seeded { vms: 1, samples: 576, out_of_range: 0, strangers: 1, unseeded: vec!["unseen".into()] };
    assert_eq!(sow(&trace).unwrap(), expected);
    assert_eq!(sow(&trace).unwrap().samples, 0);
    let ancient = Trace::new(Grid::new(Slot(1), 300, 576).unwrap(), trace.vms().to_vec()).unwrap();
    assert!(sow(&ancient).unwrap_err().to_string().contains("`retention`"));

    let exported = export(&config, &host.clock, None, None).unwrap();
    assert_eq!((exported.grid(), exported.vms().len()), (trace.grid(), 1));
    assert_eq!((exported.vms()[0].id.as_str(), &exported.vms()[0].usage), ("id-a", &trace.vms()[0].usage));
    let part = export(&config, &host.clock, Some(trace.grid().time(10)), Some(trace.grid().time(20))).unwrap();
    assert_eq!(part.vms()[0].usage, trace.vms()[0].usage[10..20]);
}
