//! Rolls in the storm: through kills, hung reboots and an operator's changes. Each hand-over is judged by the truth.

use std::collections::BTreeMap;
use std::panic;
use std::sync::Mutex;
use std::time::Duration;

use jiff::Timestamp;
use plimsoll_act::{Course, Failure, Job, Roller, Site, Stage, Word};
use plimsoll_drivers::simulated::{Killed, Simulated, Supply};

use crate::runs::{cluster_file, unless_killed};
use crate::weather::Shared;
use crate::{START, request};

/// The faults end after so many runs, and the roll must then end within as many more.
const STORMY_RUNS: usize = 25;

struct Night {
    simulated: Simulated,
    storm: Shared,
    /// By host, how often its command may still run.
    allowed: Mutex<BTreeMap<String, i32>>,
}

impl Night {
    /// The operator's command, which reboots the host.
    fn work(&self, host: &str) -> Result<(), Failure> {
        *self.allowed.lock().unwrap().get_mut(host).unwrap() -= 1;
        assert!(self.allowed.lock().unwrap()[host] >= 0, "the command for {host} ran again without a person's word");
        let [hangs, fails, dies] = [(); 3].map(|()| self.storm.get().chance(1.5));
        self.simulated.with_world(|world| {
            assert!(world.guests.values().all(|guest| guest.host != host || guest.id == "v6"), "{host} has a guest");
            assert!(world.under_way().all(|migration| migration.route.to != host), "{host} awaits a guest");
            let others = world.machines.iter().filter(|(name, it)| *name != host && it.power == Supply::On).count();
            assert!(2 * others > world.machines.len(), "the quorum needs {host}");
            world.machines.get_mut(host).unwrap().power = Supply::Booting(world.now + if hangs { 7200 } else { 120 });
        });
        if dies {
            panic::resume_unwind(Box::new(Killed));
        }
        if fails { Err(Failure { said: "it failed".into(), was_cut_off: hangs }) } else { Ok(()) }
    }

    /// What a person says to a roll that has come to a halt.
    fn answer(&self, site: &Site) {
        let roll = site.roll().unwrap().unwrap();
        let tell = |word: &Word| drop(unless_killed(|| site.tell_roll(word, "ada")));
        for turn in roll.turns.iter().filter(|turn| matches!(turn.stage, Stage::HandedOver { .. } | Stage::Failed)) {
            let again = self.storm.get().chance(2.0);
            tell(&if again { Word::Again(turn.host.clone()) } else { Word::Done(turn.host.clone()) });
            let was_heard = site.roll().unwrap().unwrap().turns.iter().any(|it| it.stage == Stage::Emptying);
            *self.allowed.lock().unwrap().get_mut(&turn.host).unwrap() += i32::from(was_heard);
        }
        if self.storm.get().chance(0.5) {
            tell(&Word::Pause);
        } else if roll.course != Course::Going {
            tell(&Word::Resume);
        }
    }
}

/// Returns the number of moves, and whether every VM is where it began.
fn night(seed: u64, strength: f64) -> (u64, bool) {
    let (file, checker) = cluster_file(3 * seed, None);
    let storm = Shared::new(seed, 0.0, None, checker);
    let start = Timestamp::from_second(START).unwrap();
    let simulated = Simulated::new(file.parse().unwrap(), start, |_, _| 0.2).under(storm.clone());
    let allowed = Mutex::new(simulated.cluster().hosts.iter().map(|host| (host.name.clone(), 1)).collect());
    let (site, request) = (Site::in_memory(&simulated), request(&[]));
    let night = Night { simulated, storm, allowed };
    let places = || Vec::from_iter(night.simulated.guests().into_iter().map(|guest| (guest.id, guest.host)));
    let (before, job) = (
        places(),
        Job { command: vec!["patch".into()], leave: vec!["v6".into()], wait_minutes: 30.0, ..Job::default() },
    );
    site.begin_roll(&site.rehearse(&[], &job, request).unwrap(), job, "ada").unwrap();

    let work = |_: &Job, host: &str| night.work(host);
    for run in 0..2 * STORMY_RUNS {
        night.storm.get().strength = if run < STORMY_RUNS { strength } else { 0.0 };
        unless_killed(|| {
            let mut roller = Roller::take(&site, "ada", &|_| ()).unwrap().unwrap();
            roller.work = &work;
            roller.pursue(request)
        });
        let roll = site.roll().unwrap().unwrap();
        if roll.is_over() {
            let checker = night.storm.get().checker.clone();
            assert_eq!((roll.done.len(), &checker.violations[..]), (6, &[][..]), "seed {seed}");
            assert!(site.status().unwrap().standing.orders.maintenance.is_empty(), "seed {seed}");
            return (checker.changes["moves"], places() == before);
        }
        night.simulated.sleep(Duration::from_mins(10));
        night.simulated.with_world(|world| night.storm.get().mend(world));
        night.answer(&site);
    }
    panic!("seed {seed}: the roll does not end: {:?}", site.roll());
}

#[test]
fn in_a_calm_each_vm_moves_away_and_back() {
    assert_eq!(night(0, 0.0), (12, true));
}

#[test]
fn no_host_is_handed_over_unsafely_and_no_command_runs_twice() {
    for seed in 0..40 {
        println!("seed {seed}");
        night(seed, [0.03, 0.08, 0.15, 0.3][seed as usize % 4]);
    }
}
