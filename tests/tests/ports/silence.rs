//! The risk from the board's own measurement: how good it is on real fleets, and that it outlives a real agent.

use std::io::Write;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::thread;
use std::time::Duration;

use jiff::Timestamp;
use plimsoll_core::link::Answer;
use plimsoll_tests::agent::{Agent, StandIns};
use plimsoll_tests::board::{Board, Image};
use plimsoll_tests::{Run, Sandbox, fleet, python, root, shared, wait_for};
use serde_json::Value;

/// The scorer shares no code with the product. Its baseline has the true load, which no meter can read above the cores.
fn beats_the_simple_rule_on(fleet: &str) {
    let bench = shared(&format!("bench/{fleet}"));
    let sandbox = Sandbox::new();
    let mut risk = sandbox.command();
    risk.args("risk --board --from 2013-08-24T00:00:00Z --format csv --cluster".split(' '));
    let rows = Run::of(risk.arg(bench.join("risk.toml")).arg(bench.join("trace.csv.gz"))).succeeds();
    let mut scorer = Command::new(root().join("target/scorer/bin/python"));
    scorer.arg(shared("tools/score")).arg("risk").arg(&bench).arg(sandbox.write("rows.csv", rows));
    let scores: Value = serde_json::from_str(&Run::of(&mut scorer).succeeds()).unwrap();
    println!("{fleet}: {scores}");
    assert!(scores["brier_ratio"].as_f64().unwrap() <= 0.9, "{scores}");
    assert!(scores["bands"].as_array().unwrap().iter().all(|band| band["off"] == false), "{scores}");
}

#[test]
#[ignore = "needs ../shared, QEMU and cross compilers"]
fn on_bitbrains() {
    beats_the_simple_rule_on("bitbrains");
}

#[test]
#[ignore = "needs ../shared, QEMU and cross compilers"]
fn on_azure_mixed() {
    beats_the_simple_rule_on("azure-mixed");
}

#[test]
#[ignore = "needs ../shared, QEMU and cross compilers"]
fn on_materna() {
    beats_the_simple_rule_on("materna");
}

#[test]
#[ignore = "needs QEMU and cross compilers"]
fn a_replayed_board_sees_neither_the_future_nor_demand_above_the_cores() {
    let sandbox = Sandbox::new();
    sandbox.write("cluster.toml", "host = [{ name = 'a', cores = 4 }]\nvm = [{ name = 'vm', vcpus = 8, host = 'a' }]");
    let rows = |from: usize, burst: f32, steps: usize| {
        let load =
            |step: usize| if (310..320).contains(&step) { burst } else { 2.0 + (step * step % 17) as f32 / 10.0 };
        let lines: String =
            (0..steps).map(|step| format!("{},vm,{}\n", 1_767_571_200 + 300 * step, load(step))).collect();
        sandbox.write("trace.csv", format!("time,vm,cores\n{lines}"));
        let from = Timestamp::from_second(1_767_571_200 + 300 * from as i64).unwrap();
        sandbox.run(&format!("risk trace.csv --cluster cluster.toml --board --from {from} --format csv")).succeeds()
    };
    let whole = rows(300, 4.1, 340);
    assert!(whole.contains(",yes,4.00,") && whole.lines().count() == 15, "{whole}");
    assert_eq!(rows(300, 7.9, 340), whole);
    assert!(whole.starts_with(&rows(300, 4.1, 310)));
    assert!(rows(10, 4.1, 12).contains("gives no model of the whole host"));
    sandbox.run(&format!("risk {} --board", fleet::FILES)).fails_with("cannot be used with");
}

/// Measures `halves` of a percent ten times a second, until the board is gone.
fn measure(board: &Board, halves: &Arc<AtomicU8>) {
    let mut meter = board.meter();
    let halves = Arc::clone(halves);
    thread::spawn(move || {
        while meter.write_all(&[halves.load(Ordering::Relaxed)]).is_ok() {
            thread::sleep(Duration::from_millis(100));
        }
    });
}

fn outlives_the_agent(image: Image) {
    let board = Board::running(image);
    let halves = Arc::new(AtomicU8::new(2));
    measure(&board, &halves);
    let guests = StandIns::named(&["web"]);
    let keys =
        format!("step = '1s'\nhorizon = '3s'\nown_load = 0\nfit_after = '5m'\ncontroller = '{}'", board.address());
    let mut agent = Agent::configure(&guests.pid_dir(), &keys);
    let now = Timestamp::now().as_second();
    let history: String =
        (1..600).map(|age| format!("{},web,{}\n", now - age, (age * age % 17) as f32 / 100.0)).collect();
    agent.folder.write("history.csv", format!("time,vm,cores\n{history}"));
    agent.run("seed history.csv --step 1s").succeeds();
    agent.start();
    agent.wait_until("the board to know the risk, with nothing amiss", |state| {
        let knows = state.controller.watch.as_ref().is_some_and(|watch| watch.risk.is_some());
        knows && state.controller.answering && state.problems.is_empty()
    });
    assert!(!agent.stop("KILL").success());

    let mut peer = board.peer();
    peer.hello();
    let mut is_calm =
        || Some(peer.watch()).filter(|it| it.is_shown && matches!(it.answer, Answer::Known(risk) if !risk.alert()));
    wait_for("the board to answer alone", &mut is_calm);
    drop(peer);
    let address = board.serial_address();
    let await_sensor = |state: &str| {
        let read = || Run::of(python("pldm_peer.py").arg(address.split_once(':').unwrap().1)).succeeds();
        wait_for(state, || read().contains(&format!("sensor ENABLED {state} ")).then_some(()));
    };
    await_sensor("NORMAL");
    halves.store(200, Ordering::Relaxed);
    await_sensor("UPPERWARNING");
    wait_for("the alert pin", || board.alert().then_some(()));
}

#[test]
#[ignore = "needs QEMU and cross compilers"]
fn after_the_agent_is_killed_pymctp_reads_the_alert_from_the_smallest_image() {
    outlives_the_agent(Image::Small);
}

#[test]
#[ignore = "needs QEMU and cross compilers"]
fn and_from_the_image_that_held_its_vms() {
    outlives_the_agent(Image::Mctp);
}
