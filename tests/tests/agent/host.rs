//! One host with nothing mocked, taken from idle to overloaded and back.

use std::fmt::Write;
use std::fs::{self, File};
use std::process::Command;

use jiff::Timestamp;
use plimsoll_core::units::Slot;
use plimsoll_host::api::HostState;
use plimsoll_tests::agent::Agent;
use plimsoll_tests::board::Board;
use plimsoll_tests::libvirt::{Host, Lab, Load};
use plimsoll_tests::prometheus::Prometheus;
use plimsoll_tests::{Run, root, wait_for};

const STEP: i64 = 2;
const IDLE: &str = r#"idle"}\,one"#;
const SPINNERS: [(&str, u32); 3] = [("spin-a", 1), ("spin-b", 1), ("spin-c", 2)];

#[test]
#[ignore = "needs libvirt and QEMU, Prometheus"]
fn overloading_a_real_host_raises_the_risk_and_the_alert_pin() {
    let mut lab = Lab::start(1);
    let host = &mut lab.hosts[0];
    let guests = SPINNERS.into_iter().chain([(IDLE, 1)]);
    let guests: Vec<_> = guests.map(|(name, vcpus)| (name, vcpus, host.start_guest(name, vcpus, Load::Idle))).collect();
    let board = Board::start();
    // So few cores that spinning overloads them, however little of a busy machine the guests get.
    let keys = format!(
        "name = 'h1'\nstep = '{STEP}s'\nhorizon = '6s'\nfit_after = '10m'\ncores = 0.3\nown_load = 0\n\
         risk_limit = 0.5\ncontroller = '{}'",
        board.serial_address()
    );
    let mut agent = Agent::configure(&host.pid_dir(), &keys);
    agent.folder.write("quiet.csv", quiet_history(guests.iter().map(|guest| guest.0)));
    agent.run(&format!("seed quiet.csv --step {STEP}s")).succeeds();
    agent.start();
    let prometheus = Prometheus::scraping(agent.url().trim_start_matches("http://"));
    let scraped = |query: &str| prometheus.query(query).first().map(|series| series.1);

    let alert_is = |alert| {
        move |state: &HostState| state.controller.answering && state.risk.is_some_and(|risk| risk.alert == alert)
    };
    let calm = agent.wait_until("fitted models and a low risk", |state| {
        alert_is(false)(state) && state.vms.iter().filter(|vm| vm.fitted.is_some()).count() == 4
    });
    wait_for("the pins to say calm", || (board.valid() && !board.alert()).then_some(()));
    let found: Vec<_> = calm.vms.iter().map(|vm| (vm.name.as_str(), vm.vcpus, vm.id.clone())).collect();
    assert!(guests.iter().all(|guest| found.contains(guest)), "{found:?}");

    assert_eq!([nice(&agent, "refit"), nice(&agent, "sampler")], ["19".to_owned(), nice(&agent, "plimsoll")]);

    // The guests are idle at both ends of the window, so it matters little that virsh is not read on the step.
    let before: Vec<_> = guests.iter().map(|guest| domstats(host, &guest.2)).collect();
    let first = Slot((Timestamp::now().as_second() / STEP + 1) as u32);
    SPINNERS.iter().for_each(|(name, _)| host.set_load(name, Load::Spinning));
    let overloaded = agent.wait_until("an overload", |state| alert_is(true)(state) && state.demand > state.capacity);
    wait_for("the alert pin", || (board.valid() && board.alert()).then_some(()));
    wait_for("Prometheus to see it", || scraped("plimsoll_host_risk_ratio > plimsoll_host_risk_limit_ratio"));
    SPINNERS.iter().for_each(|(name, _)| host.set_load(name, Load::Idle));
    assert!(overloaded.risk.unwrap().probability > calm.risk.unwrap().probability);
    let after: Vec<_> = guests.iter().map(|guest| domstats(host, &guest.2)).collect();

    // With libvirtd dead, samples go on.
    host.stop_daemon();
    let killed = Timestamp::now();
    let last = agent.wait_until("a step without libvirtd", |state| state.time > Some(killed) && state.usage.is_some());
    let last = Slot((last.time.unwrap().as_second() / STEP) as u32);
    for (((name, vcpus, id), before), after) in guests.iter().zip(before).zip(after) {
        let mut samples = agent.client().vm(id, Some(first)).unwrap().unwrap().samples;
        samples.retain(|sample| sample.slot <= last);
        let ran: f32 = samples.iter().map(|sample| sample.usage.get() * STEP as f32).sum();
        let waited: f32 =
            samples.iter().map(|sample| sample.ready.unwrap().get() / 100.0 * (*vcpus * STEP as u32) as f32).sum();
        let (virsh_ran, virsh_waited) = (after.0 - before.0, after.1 - before.1);
        println!("{name}: ran {ran:.2} s (virsh {virsh_ran:.2}), waited {waited:.2} s (virsh {virsh_waited:.2})");
        // A step whose reading came late has no sample, and may have held anything.
        let missing = (last.0 + 1 - first.0).saturating_sub(samples.len() as u32);
        assert!(missing < samples.len() as u32, "{name} lacks {missing} samples");
        let unknown = (missing * *vcpus * STEP as u32) as f32;
        let agrees = |ours: f32, theirs: f32, noise: f32| {
            let tolerance = noise + 0.05 * theirs;
            (-tolerance..tolerance + unknown).contains(&(theirs - ours))
        };
        assert!(agrees(ran, virsh_ran, 0.1), "{name} ran {ran} s, virsh says {virsh_ran} s");
        assert!(agrees(waited, virsh_waited, 0.25), "{name} waited {waited} s, virsh says {virsh_waited} s");
        assert!(*name == IDLE || virsh_ran + virsh_waited > 1.0, "{name} did not spin");
    }

    let settled = agent.wait_until("a low risk and predicted Ready", |state| {
        alert_is(false)(state) && state.vms.iter().all(|vm| vm.forecast.iter().any(|step| step.ready.is_some()))
    });
    wait_for("the alert pin to fall", || (board.valid() && !board.alert()).then_some(()));
    assert_eq!(settled.controller.events["disagreement"], 0);
    assert!(settled.warnings.risk.caught + settled.warnings.risk.missed > 0, "{:?}", settled.warnings);
    assert_eq!(scraped(&format!("plimsoll_vm_vcpus{{vm=`{IDLE}`}}")), Some(1.0));
    check_metrics_rules_and_dashboard(&agent, &prometheus);

    host.start_daemon();
    host.virsh(&["destroy", "spin-a"]);
    wait_for("a stopped VM's series to end", || scraped("count(plimsoll_vm_usage_cores) == 3"));
    assert!(agent.stop("TERM").success());
    wait_for("the controller to notice the silence", || (!board.valid()).then_some(()));
}

/// The nice value of one of the agent's threads.
fn nice(agent: &Agent, thread: &str) -> String {
    let tasks = fs::read_dir(format!("/proc/{}/task", agent.pid())).unwrap();
    let mut stats = tasks.filter_map(|task| fs::read_to_string(task.ok()?.path().join("stat")).ok());
    stats.find(|stat| stat.contains(&format!(" ({thread}) "))).unwrap().split(' ').nth(18).unwrap().to_owned()
}

/// Twenty minutes of next to no load, by name, up to now.
fn quiet_history<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let now = Timestamp::now().as_second() / STEP;
    let mut csv = "time,vm,cores\n".to_owned();
    for (name, seed) in names.zip(1..) {
        for slot in now - 600..now {
            let (time, cores) =
                (Timestamp::from_second(slot * STEP).unwrap(), (5 + (slot % 97) * (slot % 89 + seed) % 11) as f32);
            writeln!(csv, "{time},\"{}\",{}", name.replace('"', "\"\""), cores / 1000.0).unwrap();
        }
    }
    csv
}

/// The seconds that a guest has run, and that its vCPUs have waited.
fn domstats(host: &Host, id: &str) -> (f32, f32) {
    let stats = host.virsh(&["domstats", "--cpu-total", "--vcpu", id]);
    let seconds = |is_wanted: fn(&str) -> bool| {
        let values = stats.lines().filter_map(|line| line.trim().split_once('=')).filter(|(key, _)| is_wanted(key));
        values.map(|(_, nanoseconds)| nanoseconds.parse::<f32>().unwrap() / 1e9).sum()
    };
    (seconds(|key| key == "cpu.time"), seconds(|key| key.starts_with("vcpu.") && key.ends_with(".delay")))
}

fn check_metrics_rules_and_dashboard(agent: &Agent, prometheus: &Prometheus) {
    let page = wait_for("a full page", || Some(agent.get("/metrics").1).filter(|page| page.contains("ready_forecast")));
    let input = File::open(agent.folder.write("metrics", &page)).unwrap();
    Run::of(Command::new("promtool").args(["check", "metrics"]).stdin(input)).succeeds();

    let [rules, dashboard] =
        ["alerts.yml", "dashboard.json"].map(|name| fs::read_to_string(root().join("packaging").join(name)).unwrap());
    let words =
        [&rules, &dashboard].into_iter().flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_'));
    // The pilot's suite holds the pilot's metrics.
    for name in words.filter(|word| word.starts_with("plimsoll_") && !word.starts_with("plimsoll_pilot_")) {
        assert!(page.contains(&format!("\n{name}{{")), "the agent exports no {name}");
    }
    let dashboard: serde_json::Value = serde_json::from_str(&dashboard).unwrap();
    for target in dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap())
    {
        let query =
            target["expr"].as_str().unwrap().replace("$host", "h1").replace("$vm", ".+").replace("$__range", "1h");
        let query = query.replace("\"900\"} offset 15m", "\"6\"} offset 6s");
        wait_for(&query, || prometheus.query(&query).pop());
    }
}
