//! One fault or order at a time.

use std::cell::Cell;
use std::fs;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use plimsoll_act::{ApplyError, Pilot, PilotError, Plan, Request, Session, Site, Step, WakeRequest, Woken};
use plimsoll_drivers::simulated::{Call, Mishap, Simulated, Supply, Weather, World};
use plimsoll_site::Event;

use crate::{START, request};

/// Turns down the calls that `fails` picks, and notes each change with the number of moves then under way.
#[derive(Default)]
struct Script {
    fails: Option<fn(Call) -> bool>,
    changes: Vec<String>,
    most_at_once: usize,
}

#[derive(Clone, Default)]
struct Scripted(Arc<Mutex<Script>>);

impl Weather for Scripted {
    fn befall(&mut self, _: &mut World, call: Call) -> Option<Mishap> {
        self.0.lock().unwrap().fails.is_some_and(|fails| fails(call)).then_some(Mishap::Refused)
    }

    fn witness(&mut self, world: &World, call: Call) {
        let mut script = self.0.lock().unwrap();
        script.most_at_once = script.most_at_once.max(world.pending().count());
        script.changes.extend(match call {
            Call::Start(route) => Some(format!("{}>{}", route.vm, route.to)),
            Call::ShutDown(host) => Some(format!("-{host}")),
            Call::SwitchOn(host) => Some(format!("+{host}")),
            _ => None,
        });
    }
}

/// Four hosts. h1 and h2 have two idle VMs each and stay on, and h3 and h4 are empty and have a switch.
struct Lab {
    simulated: Simulated,
    script: Scripted,
    power: Vec<String>,
}

impl Lab {
    fn new(keys: &str) -> Self {
        let mut file = format!("{keys}\n");
        for host in 1..=4 {
            let power = if host > 2 { "power = { driver = 'command', on = ['on'], off = ['off'] }" } else { "" };
            file += &format!(
                "[[host]]\nname = 'h{host}'\ncores = 8\nmemory_gib = 64\nagent.url = 'http://h{host}.invalid'\n{power}\n"
            );
        }
        for (vm, host) in [("a", 1), ("b", 1), ("c", 2), ("d", 2)] {
            file += &format!("[[vm]]\nname = '{vm}'\nvcpus = 1\nmemory_gib = 8\nhost = 'h{host}'\n");
        }
        let (script, start) = (Scripted::default(), Timestamp::from_second(START).unwrap());
        let simulated = Simulated::new(file.parse().unwrap(), start, |_, _| 0.1).under(script.clone());
        Self { simulated, script, power: vec!["h3".into(), "h4".into()] }
    }

    /// With h3 and h4 switched off.
    fn asleep(site: impl FnOnce(&Simulated) -> Site) -> (Self, Pilot) {
        let lab = Self::new("");
        let mut pilot = Pilot::on(site(&lab.simulated), true, request(&lab.power)).unwrap();
        (0..3).for_each(|_| lab.cycle(&mut pilot).unwrap());
        assert!(!lab.simulated.is_on("h3") && !lab.simulated.is_on("h4"));
        lab.changes();
        (lab, pilot)
    }

    fn site(&self) -> Site {
        Site::in_memory(&self.simulated)
    }

    fn pilot(&self) -> Pilot {
        Pilot::on(self.site(), true, request(&self.power)).unwrap()
    }

    fn cycle(&self, pilot: &mut Pilot) -> Result<(), PilotError> {
        let outcome = pilot.cycle(Ok(request(&self.power)));
        self.simulated.sleep(Duration::from_mins(70));
        outcome
    }

    fn drain(&self, host: &str) -> Plan {
        self.site().plan(Request { drain: &[host.into()], ..request(&self.power) }).unwrap()
    }

    fn apply(&self, plan: &Plan) -> Result<(), String> {
        let site = self.site();
        let mut session = Session::open(&site, &|_| {}).unwrap().by("ada");
        session.admit(plan).and_then(|_| session.run(plan)).map_err(|error| error.to_string())
    }

    fn fail(&self, fails: fn(Call) -> bool) {
        self.script.0.lock().unwrap().fails = Some(fails);
    }

    /// The changes since the last call, sorted, each once.
    fn changes(&self) -> String {
        let mut changes = std::mem::take(&mut self.script.0.lock().unwrap().changes);
        changes.sort();
        changes.dedup();
        changes.join(" ")
    }

    fn guests_on(&self, host: &str) -> usize {
        self.simulated.guests().iter().filter(|guest| guest.host == host).count()
    }
}

fn wake(site: &Site, also: &[String]) -> Woken {
    site.wake(&WakeRequest { hold: SignedDuration::from_hours(1), also, by: "ada" }, &|_| {}).unwrap()
}

#[test]
fn wake_needs_no_free_disk() {
    let (lab, _) = Lab::asleep(Site::in_memory);
    lab.fail(|call| matches!(call, Call::Write(_)));
    let woken = wake(&lab.site(), &[]);
    assert!(lab.simulated.is_on("h3") && lab.simulated.is_on("h4"));
    assert_eq!((woken.count, woken.until, woken.problems.len()), (2, None, 1));
}

#[test]
fn with_its_state_lost_or_damaged_wake_names_the_hosts_that_are_off_and_wakes_those_it_is_told_to() {
    for damaged in [false, true] {
        let (lab, _) = Lab::asleep(Site::in_memory);
        let folder = tempfile::tempdir().unwrap();
        if damaged {
            fs::write(folder.path().join("state.json"), "{").unwrap();
        }
        let site = Site::simulated(&lab.simulated, folder.path());
        assert_eq!((wake(&site, &[]).unrecorded, lab.changes()), (lab.power.clone(), String::new()));
        let woken = wake(&site, &["h4".into()]);
        assert!(woken.problems[0].starts_with("h3 does not answer"), "{woken:?}");
        assert_eq!(lab.changes(), "+h4");
        assert_eq!(fs::read_to_string(folder.path().join("state.json")).unwrap() == "{", damaged);
    }
}

#[test]
fn a_pilot_that_has_lost_sight_wakes_its_own_sleepers() {
    let (mut lab, pilot) = Lab::asleep(Site::in_memory);
    drop(pilot);
    lab.power.pop();
    lab.fail(|call| matches!(call, Call::Survey | Call::Write(_)));
    lab.cycle(&mut lab.pilot()).unwrap_err();
    assert_eq!(lab.changes(), "+h3");
}

#[test]
fn a_pilot_that_cannot_plan_for_an_hour_wakes_its_sleepers() {
    let (lab, mut pilot) = Lab::asleep(Site::in_memory);
    for woken in ["", "", "+h3 +h4"] {
        pilot.cycle(Err("the trace is gone".into())).unwrap_err();
        assert_eq!(lab.changes(), woken);
        lab.simulated.sleep(Duration::from_mins(30));
    }
}

#[test]
fn a_running_pilot_restores_a_deleted_state_folder() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state");
    let (lab, mut pilot) = Lab::asleep(|simulated| Site::simulated(simulated, &path));
    Site::simulated(&lab.simulated, &path).enter_maintenance("h4", "ada").unwrap();
    lab.cycle(&mut pilot).unwrap();
    fs::remove_dir_all(&path).unwrap();
    lab.cycle(&mut pilot).unwrap();
    let status = Site::simulated(&lab.simulated, &path).status().unwrap().standing;
    assert_eq!((status.sleepers.len(), status.orders.maintenance.len()), (2, 1));
    assert!(matches!(Pilot::on(Site::simulated(&lab.simulated, &path), true, request(&[])), Err(PilotError::Rival)));
}

#[test]
fn an_applied_drain_holds_until_it_is_ended() {
    let lab = Lab::new("");
    lab.apply(&lab.drain("h3")).unwrap();
    lab.apply(&lab.drain("h2")).unwrap();
    (0..3).for_each(|_| lab.cycle(&mut lab.pilot()).unwrap());
    assert!(lab.guests_on("h2") == 0 && lab.simulated.is_on("h3"));
    assert_eq!(lab.site().status().unwrap().standing.orders.maintenance["h2"].by, "ada");
    for host in ["h2", "h3"] {
        assert!(lab.site().exit_maintenance(host, "ada").unwrap());
    }
    (0..3).for_each(|_| lab.cycle(&mut lab.pilot()).unwrap());
    assert!(!lab.simulated.is_on("h3"));
}

#[test]
fn maintenance_waits_for_no_cool_down_and_is_never_woken() {
    let lab = Lab::new("rules.cooldown_minutes = 6000");
    lab.apply(&lab.drain("h2")).unwrap();
    lab.site().exit_maintenance("h2", "ada").unwrap();
    let host = lab.simulated.guests().into_iter().find(|guest| guest.id == "c").unwrap().host;
    lab.site().enter_maintenance(&host, "ada").unwrap();
    lab.cycle(&mut lab.pilot()).unwrap();
    assert_eq!(lab.guests_on(&host), 0);

    let (lab, _) = Lab::asleep(Site::in_memory);
    lab.site().enter_maintenance("h3", "ada").unwrap();
    let problems = wake(&lab.site(), &["h3".into()]).problems;
    assert!(
        lab.changes() == "+h4" && problems[0].ends_with("it is in maintenance, so it is left alone"),
        "{problems:?}"
    );
}

#[test]
fn a_pause_stops_a_running_plan_outlives_the_pilot_and_blocks_no_wake() {
    let lab = Lab::new("");
    lab.site().enter_maintenance("h2", "ada").unwrap();
    let (mut pilot, asked) = (lab.pilot(), Cell::new(0));
    let plan = pilot.propose(Ok(request(&lab.power))).unwrap();
    let pause_after_one = || asked.replace(1) == 0 || lab.site().pause("grace").unwrap();
    assert!(matches!(pilot.carry_out(&plan, "ada", &pause_after_one), Err(PilotError::Apply(ApplyError::Paused))));
    drop(pilot);
    lab.cycle(&mut lab.pilot()).unwrap();
    assert_eq!(lab.guests_on("h2"), 1);
    let log = lab.site().decisions(100).unwrap();
    let by = |event| log.iter().find(|line| line.event == event).unwrap().by.clone().unwrap();
    assert_eq!([by(Event::Done), by(Event::Paused)], ["ada", "grace"]);

    let (lab, mut pilot) = Lab::asleep(Site::in_memory);
    lab.site().pause("grace").unwrap();
    for host in ["h1", "h2"] {
        lab.site().enter_maintenance(host, "ada").unwrap();
    }
    lab.cycle(&mut pilot).unwrap();
    let changes = lab.changes();
    assert!(changes.starts_with('+') && !changes.contains('>'), "{changes}");
}

#[test]
fn a_failed_move_is_held_against_its_target_and_one_vm_bars_only_one() {
    let lab = Lab::new("");
    lab.simulated.with_world(|world| world.machines.values_mut().for_each(|machine| machine.refuses_guests = true));
    let first_move = |plan: &Plan| match &plan.steps[0] {
        Step::Move { route, .. } => route.clone(),
        step => panic!("{step}"),
    };
    let plan = lab.drain("h2");
    let route = first_move(&plan);
    lab.apply(&plan).unwrap_err();
    let status = lab.site().status().unwrap().standing;
    assert!(status.quarantine.is_empty() && status.barred_targets.keys().eq([&route.to]));

    let mut plan = lab.drain("h2");
    plan.steps.retain(|step| matches!(step, Step::Move { route: next, .. } if next.vm == route.vm));
    assert_ne!(first_move(&plan).to, route.to);
    lab.apply(&plan).unwrap_err();
    let (site, status) = (lab.site(), lab.site().status().unwrap().standing);
    assert!(status.quarantine.keys().eq([&route.vm]) && status.barred_targets.len() == 1);
    Session::open(&site, &|_| {}).unwrap().release(&[route.to, route.vm]).unwrap();
    assert!(site.status().unwrap().standing.barred_targets.is_empty());
}

#[test]
fn moves_run_side_by_side_up_to_both_limits() {
    for (keys, at_once) in [("", 1), ("parallel_moves = 4", 1), ("parallel_moves = 4\nparallel_moves_per_host = 2", 2)]
    {
        let lab = Lab::new(&format!("[acting]\n{keys}"));
        lab.apply(&lab.drain("h2")).unwrap();
        assert_eq!((lab.guests_on("h2"), lab.script.0.lock().unwrap().most_at_once), (0, at_once), "{keys}");
    }
}

#[test]
fn two_moves_that_only_fit_one_at_a_time_do_not_start_together() {
    let lab = Lab::new(
        "acting = { parallel_moves = 4, parallel_moves_per_host = 4 }\nanti_affinity = [{ vms = ['c', 'd'] }]",
    );
    let mut plan = lab.drain("h2");
    for step in &mut plan.steps {
        if let Step::Move { route, .. } = step {
            route.to = "h3".into();
        }
    }
    lab.apply(&plan).unwrap_err();
    assert_eq!(lab.guests_on("h3"), 1);
}

/// Switches a host off just before the survey with this number.
struct Outage(&'static str, usize, Scripted);

impl Weather for Outage {
    fn befall(&mut self, world: &mut World, call: Call) -> Option<Mishap> {
        self.1 = self.1.wrapping_sub(usize::from(matches!(call, Call::Survey)));
        world.machines.get_mut(self.0).filter(|_| self.1 == 0)?.power = Supply::Off;
        None
    }

    fn witness(&mut self, world: &World, call: Call) {
        if let Call::Start(route) = call {
            assert_eq!(world.machines[&route.to].power, Supply::On, "{route:?}");
        }
        self.2.witness(world, call);
    }
}

#[test]
fn a_move_is_not_begun_on_a_check_that_aged_while_the_next_was_checked() {
    let at_once = (1..8).map(|survey| {
        let mut lab = Lab::new("acting = { parallel_moves = 2, parallel_moves_per_host = 2 }");
        let mut plan = lab.drain("h2");
        for (step, to) in plan.steps.iter_mut().zip(["h3", "h4"]) {
            let Step::Move { route, .. } = step else { panic!("a drain moves VMs") };
            route.to = to.into();
        }
        lab.simulated = lab.simulated.under(Outage("h3", survey, lab.script.clone()));
        lab.apply(&plan).ok();
        lab.script.0.lock().unwrap().most_at_once
    });
    assert_eq!(at_once.fold((9, 0), |(least, most), moves| (moves.min(least), moves.max(most))), (0, 2));
}

#[test]
fn a_plan_that_names_another_vm_than_it_moves_is_refused() {
    let lab = Lab::new("");
    let mut plan = lab.drain("h2");
    let Some(Step::Move { route, .. }) = plan.steps.last_mut() else { panic!("a drain moves VMs") };
    route.name = "scratch".into();
    assert!(lab.apply(&plan).unwrap_err().contains("it would move \"scratch\", but"));
    assert_eq!(lab.changes(), "");
}

#[test]
fn a_broken_switch_stops_apply_before_its_first_step_and_the_pilot_plans_without_it() {
    let lab = Lab::new("");
    let plan = lab.site().plan(request(&lab.power)).unwrap();
    let Some(Step::Sleep { host, .. }) = plan.steps.last() else { panic!("an empty host sleeps") };
    lab.simulated.with_world(|world| world.machines.get_mut(host).unwrap().switch_down = true);
    assert!(lab.apply(&plan).unwrap_err().starts_with(&format!("no step was begun: the power switch of {host}")));
    assert_eq!(lab.changes(), "");
    assert!(matches!(lab.cycle(&mut lab.pilot()), Err(PilotError::Unusable(_))));
    let off = lab.simulated.with_world(|world| world.machines.values().filter(|it| it.power == Supply::Off).count());
    assert!(off == 1 && lab.simulated.is_on(host));
}

#[test]
fn a_dry_pilot_proposes_what_the_acting_one_does() {
    for power in [vec![], vec!["h4".to_owned()]] {
        let lab = Lab { power, ..Lab::new("") };
        let [dry, acting] = [false, true].map(|acts| {
            let mut pilot = Pilot::on(lab.site(), acts, request(&lab.power)).unwrap();
            pilot.propose(Ok(Request { power: None, ..request(&[]) })).unwrap().steps
        });
        assert_eq!(dry, acting);
        assert_eq!(dry.iter().filter(|step| step.action() == "sleep").count(), lab.power.len());
    }
}
