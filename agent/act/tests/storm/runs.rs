//! Seeded runs: days of faults, then a calm in which the cluster must settle, and then `wake`.

use std::collections::BTreeMap;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use plimsoll_act::{Pilot, Site, WakeRequest};
use plimsoll_drivers::simulated::{Killed, Simulated, Supply};
use rand::RngExt;

use crate::checker::Checker;
use crate::weather::{Bug, Shared};
use crate::{START, request};

const CYCLE: Duration = Duration::from_mins(15);
const CYCLES_A_DAY: usize = 96;
/// Long enough for every hold to run out, and for packing to empty one host an hour.
const CALM_CYCLES: usize = 36;
const QUIET_CYCLES: usize = 8;

/// Six hosts of 8 cores and 64 GiB, and seven VMs. The seed picks a quorum or none, and how many moves run at once.
pub(crate) fn cluster_file(seed: u64, bug: Option<Bug>) -> (String, Checker) {
    let at_once = if seed.is_multiple_of(2) { (1, 1) } else { (3, 2) };
    let mut file = format!(
        "rules = {{ quorum = {}, cooldown_minutes = 10 }}\n\
         acting = {{ quarantine_hours = 0.5, parallel_moves = {}, parallel_moves_per_host = {} }}\n",
        seed.is_multiple_of(3),
        at_once.0,
        at_once.1
    );
    for host in 1..=6 {
        file += &format!(
            "[[host]]\nname = 'h{host}'\ncores = 8\nmemory_gib = 64\nboot_minutes = 2\n\
             agent.url = 'http://h{host}.invalid'\npower = {{ driver = 'command', on = ['on'], off = ['off'] }}\n"
        );
    }
    for (vm, memory_gib) in [8, 8, 8, 24, 16, 12, 8].into_iter().enumerate() {
        let (host, pinned) = (vm % 6 + 1, vm == 6);
        file += &format!(
            "[[vm]]\nname = 'v{vm}'\nvcpus = 4\nmemory_gib = {memory_gib}\nhost = 'h{host}'\npinned = {pinned}\n"
        );
    }
    if bug != Some(Bug::NoAntiAffinity) {
        file += "[[anti_affinity]]\nvms = ['v1', 'v2']\n";
    }
    let names = |names: &[&str]| names.iter().map(ToString::to_string).collect();
    let switchable = names(&["h3", "h4", "h5", "h6"]);
    (file, Checker { switchable, pinned: names(&["v6"]), apart: names(&["v1", "v2"]), at_once, ..Checker::default() })
}

/// Every fourth hour and a half the VMs are too busy for a packed cluster.
fn load(id: &str, time: Timestamp) -> f32 {
    if id.starts_with('v') && (time.as_second() / 5400) % 4 == 0 { 3.6 } else { 0.2 }
}

struct Run {
    simulated: Simulated,
    storm: Shared,
    power: Vec<String>,
    pilot: Option<Pilot>,
}

impl Run {
    /// One cycle, with a new pilot if the last was killed. `None` if this one was killed too.
    fn cycle(&mut self) -> Option<Result<(), String>> {
        let (simulated, request) = (&self.simulated, request(&self.power));
        let pilot = self.pilot.get_or_insert_with(|| Pilot::on(Site::in_memory(simulated), true, request).unwrap());
        let outcome = unless_killed(|| pilot.cycle(Ok(request)).map_err(|error| error.to_string()));
        if outcome.is_none() {
            self.pilot = None;
        }
        outcome
    }

    /// The operator pauses or resumes, or starts or ends a maintenance.
    fn give_an_order(&self) {
        let site = Site::in_memory(&self.simulated);
        let (paused, held, host) = {
            let mut storm = self.storm.get();
            let host = format!("h{}", storm.random.random_range(2..=6));
            let pauses = storm.checker.paused || storm.random.random_bool(0.2);
            (pauses.then_some(!storm.checker.paused), storm.checker.maintenance.first().cloned(), host)
        };
        // Killed while it logs the order, it has given it all the same.
        unless_killed(|| match (paused, held) {
            (Some(true), _) => site.pause("ada"),
            (Some(false), _) => site.resume("ada"),
            (None, Some(host)) => site.exit_maintenance(&host, "ada"),
            (None, None) => site.enter_maintenance(&host, "ada"),
        });
        let status = site.status().unwrap();
        let mut storm = self.storm.get();
        storm.count("operator's changes");
        (storm.checker.paused, storm.checker.maintenance) =
            (status.standing.orders.paused.is_some(), status.standing.orders.maintenance.into_keys().collect());
    }

    fn weather(&mut self, cycles: usize) {
        for _ in 0..cycles {
            let was_killed = self.cycle().is_none();
            let restart = Duration::from_secs(self.storm.get().random.random_range(0..60));
            self.simulated.sleep(if was_killed { restart } else { CYCLE });
            self.simulated.with_world(|world| self.storm.get().stir(world));
            let is_paused = self.storm.get().checker.paused;
            let is_due = self.storm.get().random.random_bool(0.12);
            if is_paused || is_due {
                self.give_an_order();
            }
        }
    }

    /// What is amiss once the faults have stopped.
    fn settle(&mut self) -> Vec<String> {
        let (site, mut amiss) = (Site::in_memory(&self.simulated), Vec::new());
        self.storm.get().strength = 0.0;
        self.simulated.with_world(|world| self.storm.get().mend(world));
        site.resume("ada").unwrap();
        self.storm.get().checker.paused = false;
        let mut before = BTreeMap::new();
        for cycle in 0..CALM_CYCLES + QUIET_CYCLES {
            if cycle == CALM_CYCLES {
                before = self.storm.get().checker.changes.clone();
            }
            let outcome = self.cycle().expect("nothing is killed in the calm");
            amiss
                .extend(outcome.err().filter(|_| cycle >= CALM_CYCLES).map(|error| format!("it still fails: {error}")));
            self.simulated.sleep(CYCLE);
        }
        let Checker { changes, maintenance, apart, .. } = &self.storm.get().checker.clone();
        amiss.extend((before != *changes).then(|| "it does not settle".to_owned()));
        let guests = self.simulated.guests();
        let left = guests.iter().filter(|guest| maintenance.contains(&guest.host));
        amiss.extend(left.map(|guest| format!("{} is left on a host in maintenance", guest.name)));
        let ends: Vec<_> = guests.iter().filter(|guest| apart.contains(&guest.id)).map(|guest| &guest.host).collect();
        amiss.extend((ends[0] == ends[1]).then(|| "anti-affinity is not mended".to_owned()));

        for host in maintenance {
            site.exit_maintenance(host, "ada").unwrap();
        }
        self.storm.get().checker.maintenance.clear();
        site.wake(&WakeRequest { hold: SignedDuration::from_hours(1), also: &[], by: "ada" }, &|_| {}).unwrap();
        self.simulated.with_world(|world| {
            let off = world.machines.iter().filter(|(_, machine)| machine.power != Supply::On);
            amiss.extend(off.map(|(host, _)| format!("a host is off that nobody will wake: {host}")));
        });
        amiss
    }
}

pub(crate) fn unless_killed<T>(work: impl FnOnce() -> T) -> Option<T> {
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    outcome
        .map_err(|cause| {
            if !cause.is::<Killed>() {
                panic::resume_unwind(cause)
            }
        })
        .ok()
}

/// Adds what happened to `tally`, and returns the violations.
fn run(seed: u64, days: usize, bug: Option<Bug>, tally: &mut Tally) -> Vec<String> {
    let (file, checker) = cluster_file(seed, bug);
    let (power, calm) = (checker.switchable.clone(), Arc::new(AtomicBool::new(false)));
    let storm = Shared::new(seed, [0.1, 0.2, 0.3, 0.45, 0.6][seed as usize % 5], bug, checker);
    let is_calm = Arc::clone(&calm);
    let load = move |id: &str, time| if is_calm.load(Ordering::Relaxed) { 0.2 } else { load(id, time) };
    let simulated =
        Simulated::new(file.parse().unwrap(), Timestamp::from_second(START).unwrap(), load).under(storm.clone());
    // Two switches cannot tell on from off, as with Wake-on-LAN.
    simulated.with_world(|world| world.machines.values_mut().skip(4).for_each(|machine| machine.has_status = false));
    let mut run = Run { simulated, storm, power, pilot: None };
    run.weather(days * CYCLES_A_DAY);
    calm.store(true, Ordering::Relaxed);
    let amiss = run.settle();
    tally.days += (run.simulated.now().as_second() - START) as f64 / 86_400.0;
    let storm = run.storm.get();
    storm.faults.iter().for_each(|(kind, count)| *tally.faults.entry(kind).or_default() += count);
    storm.checker.changes.iter().for_each(|(kind, count)| *tally.changes.entry(kind).or_default() += count);
    storm.checker.violations.iter().chain(&amiss).map(|violation| format!("seed {seed}: {violation}")).collect()
}

#[derive(Debug, Default)]
struct Tally {
    days: f64,
    faults: BTreeMap<&'static str, u64>,
    changes: BTreeMap<&'static str, u64>,
}

#[test]
fn the_pilot_does_no_harm_in_a_storm_and_settles_after_it() {
    let mut tally = Tally::default();
    let violations: Vec<String> = (0..6).flat_map(|seed| run(seed, 2, None, &mut tally)).collect();
    println!("{tally:#?}");
    assert_eq!(violations, [""; 0]);
    assert_eq!((tally.faults.len(), tally.changes.len()), (13, 3), "some kind of fault or change never came");
}

#[test]
fn the_checker_catches_three_planted_bugs() {
    for (bug, finding) in [
        (Bug::BlindLastLook, "a host with a guest goes off"),
        (Bug::NoJournal, "a host is off that nobody will wake"),
        (Bug::NoAntiAffinity, "anti-affinity is broken"),
    ] {
        let finds = |&seed: &u64| run(seed, 1, Some(bug), &mut Tally::default()).iter().any(|it| it.contains(finding));
        println!(
            "{bug:?} is caught at seed {}",
            (1..30).find(finds).unwrap_or_else(|| panic!("{bug:?} is not caught"))
        );
    }
}

#[test]
#[ignore = "takes many minutes"]
fn a_million_faults() {
    let (mut tally, mut violations) = (Tally::default(), 0);
    for seed in 100.. {
        let found = run(seed, 7, None, &mut tally);
        found.iter().for_each(|violation| println!("{violation}"));
        violations += found.len();
        let faults: u64 = tally.faults.values().sum();
        println!("to seed {seed}: {faults} faults, {violations} violations, {tally:?}");
        if faults >= 1_000_000 {
            break;
        }
    }
    assert_eq!(violations, 0);
}
