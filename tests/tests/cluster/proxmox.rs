//! Planning and acting on the mock Proxmox cluster, with the failures that users of similar tools have met.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Stdio;
use std::thread;

use plimsoll_tests::released::still_holds;
use plimsoll_tests::{Run, shared, wait_for};
use serde_json::{Value, json};

use crate::mock::{FILES, Fate, Moment, Pve, SECRET, Site, says};
use crate::server::Running;

/// pve2 has 12 cores and a load of 14.
fn overloaded() -> Pve {
    Pve::new(3, &[("db", "pve2", 7.0), ("web", "pve2", 7.0), ("mail", "pve1", 1.0)])
}

/// Five nodes whose load fits on one.
fn idle() -> Pve {
    let vms = [("a", "pve1"), ("b", "pve2"), ("c", "pve3"), ("d", "pve4"), ("e", "pve5")];
    Pve::new(5, &vms.map(|(name, node)| (name, node, 0.1)))
}

fn three_on_pve2() -> Pve {
    Pve::new(3, &[("a", "pve2", 0.5), ("b", "pve2", 0.5), ("c", "pve2", 0.5)])
}

fn saved(site: &Site) -> Value {
    serde_json::from_str(&site.sandbox.read("plan.json")).unwrap()
}

/// Turns the saved drain into a plan that ends with a shutdown, which a drain never has.
fn then_sleep(site: &Site, host: &str) {
    let mut plan = saved(site);
    plan["drain"] = json!([]);
    plan["steps"].as_array_mut().unwrap().push(json!({"action": "sleep", "host": host, "reason": "it is empty"}));
    site.sandbox.write("plan.json", plan.to_string());
}

#[test]
fn released_exit_codes_and_columns_hold() {
    let site = Site::new(overloaded());
    still_holds(&site.sandbox, "", include_str!("../../frozen/cluster-1.txt"));
}

#[test]
fn plan_changes_nothing_and_apply_asks_first() {
    let site = Site::new(overloaded());
    says(&site.plan("").succeeds(), &["from pve2 to pve", "pve2's risk falls from 100 % to 0 %", "4 GiB"]);
    assert!(!site.sandbox.path("cluster.state").exists());
    site.sandbox.run(&format!("plan {FILES} -o cluster.toml")).fails_with("not a plan, so it is not replaced");
    let answer = |text| {
        let input = File::open(site.sandbox.write("answer", text)).unwrap();
        Run::of(site.sandbox.command().args(["apply", "plan.json"]).stdin(input))
    };
    says(&answer("").fails_with("not confirmed"), &["1. move ", "Go ahead?"]);
    answer("no\n").fails_with("not confirmed");
    assert_eq!(site.changes().len(), 0);

    says(&answer("Yes\n").succeeds(), &["The plan is done."]);
    says(&site.apply().succeeds(), &["done already"]);
    says(&site.plan("").succeeds(), &["Nothing to do"]);
    assert_eq!(site.changes().len(), 1);
}

#[test]
fn a_stale_plan_is_refused() {
    let site = Site::new(overloaded());
    site.plan("").succeeds();
    site.pve().vm("mail").node = "pve2".into();
    site.apply().fails_with("the plan is stale");
    site.pve().vm("mail").node = "pve1".into();
    site.pve().vms.values_mut().for_each(|vm| vm.config = json!({"lock": "backup"}));
    site.apply().fails_with("it is locked (backup)");
    assert_eq!(site.changes().len(), 0);
}

#[test]
fn what_cannot_move_stays_with_its_reason_and_blocks_a_drain_whole() {
    let names = ["free", "gpu", "disk", "box", "backup", "twin"];
    let mut pve = Pve::new(3, &names.map(|name| (name, "pve2", 0.2)));
    pve.vm("gpu").preconditions = json!({"local_resources": ["hostpci0"]});
    pve.vm("disk").preconditions = json!({"local_disks": [{"volid": "local-lvm:vm-102-disk-0", "cdrom": 0}]});
    pve.vm("box").listed = json!({"type": "lxc"});
    pve.vm("backup").listed = json!({"lock": "backup"});
    pve.vm("twin").preconditions = json!({"dependent-ha-resources": ["vm:100"]});
    let site = Site::new(pve);
    let run = site.plan("--drain pve2");
    let reasons = [
        "gpu on pve2: it has a passed-through device, hostpci0",
        "disk on pve2: it has a local disk, local-lvm:vm-102-disk-0",
        "box on pve2: it is a container",
        "backup on pve2: it is locked (backup)",
        "twin on pve2: an HA rule would move vm:100 with it",
        "Nothing to do",
    ];
    says(&run.stdout, &reasons);
    run.fails_with("pve2 cannot be drained");
    assert!(!site.sandbox.path("plan.json").exists());
    site.plan("--drain pve22").fails_with("did you mean \"pve2\"?");
}

#[test]
fn a_vm_goes_only_where_its_cpu_and_its_storage_are() {
    let mut pve = Pve::new(4, &[("db", "pve2", 0.5)]);
    pve.vm("db").config = json!({"cpu": "host"});
    pve.vm("db").preconditions = json!({"not_allowed_nodes": {"pve1": {"unavailable_storages": ["ceph"]}, "pve4": {}}});
    let other =
        json!({"cpuinfo": {"cpus": 16, "model": "AMD EPYC 9124", "flags": "aes"}, "memory": {"total": 64_u64 << 30}});
    pve.canned.insert("nodes/pve3/status".into(), other.clone());
    let site = Site::new(pve);
    says(&site.plan("--drain pve2").succeeds(), &["move db from pve2 to pve4", "maintenance exit pve2"]);
    site.pve().canned.insert("nodes/pve4/status".into(), other);
    site.apply().fails_with("another CPU model (AMD EPYC 9124)");
}

#[test]
fn a_move_that_someone_else_has_under_way_keeps_its_memory_free() {
    let mut pve =
        Pve::new(3, &[("big", "pve1", 0.1), ("theirs", "pve3", 0.1), ("ours", "pve2", 0.1), ("full", "pve3", 0.1)]);
    for (name, gib) in [("big", 32), ("theirs", 24), ("ours", 24), ("full", 32)] {
        pve.vm(name).gib = gib;
    }
    let site = Site::new(pve);
    says(&site.plan("--drain pve2").succeeds(), &["move ours from pve2 to pve1"]);
    site.pve().vm("theirs").listed = json!({"lock": "migrate"});
    site.apply().fails_with("it needs 24 GiB of memory, and 4.0 GiB are free");
}

#[test]
fn an_ha_move_that_fails_after_its_task_has_ended_well_is_a_failure() {
    let mut pve = Pve::new(5, &[("db", "pve2", 0.5)]);
    pve.vm("db").fate = Fate::HaFails;
    let site = Site::new(pve).with_power();
    site.plan("--drain pve2").succeeds();
    then_sleep(&site, "pve2");
    site.apply().fails_with("its task ended well, but it is still on pve2");
    assert!(site.pve().offline().is_empty());
}

#[test]
fn a_move_that_times_out_and_lands_late_ends_the_plan_and_is_not_repeated() {
    let site = Site::new(three_on_pve2());
    site.configure("move_minutes = 0.1", |_| "power.driver = 'proxmox'".into());
    site.plan("--drain pve2").succeeds();
    then_sleep(&site, "pve2");
    let first = saved(&site)["steps"][0].clone();
    let [name, target] = ["name", "to"].map(|key| first[key].as_str().unwrap());
    site.pve().vm(name).fate = Fate::Hangs;
    site.apply().fails_with("it had not landed after 6s");

    site.pve().vm(name).fate = Fate::Lands;
    says(&site.plan(&format!("--drain {target}")).stdout, &[name]);
    assert_eq!(site.pve().vm(name).node, target);
    says(&site.plan(&format!("--drain {target}")).stdout, &[&format!("{name} on {target}: it is quarantined until")]);
    site.apply().fails_with(&format!("failed to move {name}"));
    assert_eq!((site.changes().len(), site.pve().offline().len()), (1, 0));

    says(&site.sandbox.run(&format!("release {name} --cluster cluster.toml")).succeeds(), &["may move again"]);
    says(&site.plan(&format!("--drain {target}")).succeeds(), &[&format!("move {name} from {target}")]);
}

#[test]
fn of_five_voters_one_sleeps_and_wake_brings_it_back_without_any_model() {
    let site = Site::new(idle()).with_power();
    let all = "--moves --power pve1,pve2,pve3,pve4,pve5";
    (0..3).for_each(|_| drop(site.pilot(all)));
    let asleep = site.pve().offline();
    assert!(asleep.len() == 1 && asleep != ["pve1"], "{asleep:?}");
    says(&site.plan("").succeeds(), &["quorum would not survive", "pve1 stays on: Plimsoll reaches the Proxmox API"]);

    fs::rename(site.sandbox.path("models.json"), site.sandbox.path("away.json")).unwrap();
    says(&site.sandbox.run("wake --cluster cluster.toml").succeeds(), &[&format!("{} is on", asleep[0])]);
    fs::rename(site.sandbox.path("away.json"), site.sandbox.path("models.json")).unwrap();
    site.pilot(all);
    assert!(site.pve().offline().is_empty());
}

#[test]
fn a_host_that_stops_reporting_is_left_alone() {
    let mut pve = overloaded();
    pve.nodes.insert("pve3".into(), false);
    let site = Site::new(pve).with_power();
    says(
        &site.pilot("--moves --power pve2,pve3"),
        &["pve3 is unknown, so it is left alone: Proxmox reports it offline"],
    );
    site.sandbox.run("wake --cluster cluster.toml").fails_with("pve3 does not answer");
    site.plan("--drain pve3").fails_with("pve3 cannot be drained");
    assert!(site.changes().len() == 1 && site.changes()[0].ends_with("to pve1"), "{:?}", site.changes());
}

#[test]
fn a_node_in_ha_maintenance_or_without_figures_is_no_target() {
    let mut pve = Pve::new(3, &[("db", "pve2", 0.5), ("unseen", "pve1", 0.5)]);
    pve.ha_maintenance = Some("pve3".into());
    pve.vm("unseen").listed = json!({"status": "unknown", "maxmem": null, "maxcpu": null});
    let run = Site::new(pve).plan("--drain pve2");
    says(&run.stdout, &["no figures for its guest unseen"]);
    run.fails_with("pve2 cannot be drained");
}

#[test]
fn a_node_that_serves_ceph_stays_on() {
    let site = Site::new(Pve::new(5, &[("db", "pve1", 0.5)])).with_power();
    let canned = [
        ("nodes/pve2/disks/list", json!([{"devpath": "/dev/sda", "osdid": -1}, {"devpath": "/dev/sdb", "osdid": "0"}])),
        ("nodes/pve3/ceph/mon", json!([{"name": "pve3", "host": "pve3"}])),
        ("nodes/pve4/disks/list", Value::Null),
        ("nodes/pve5/ceph/mon", json!([{"name": "pve3", "host": "pve3"}])),
    ];
    site.pve().canned.extend(canned.map(|(path, reply)| (path.into(), reply)));
    let reasons = ["pve2 stays on: it holds Ceph disks", "pve3 stays on: it runs a Ceph", "pve4 stays on: it may hold"];
    let printed = site.plan("").succeeds();
    says(&printed, &reasons);
    says(&printed, &["switch off pve5"]);
    site.pve().canned.insert("nodes/pve5/disks/list".into(), json!([{"devpath": "/dev/sdb", "osdid": 7}]));
    site.apply().fails_with("will not switch off pve5: it holds Ceph disks");
}

#[test]
fn a_question_left_unanswered_locks_nobody_out_and_the_plan_is_checked_after_it() {
    let site = Site::new(overloaded());
    site.plan("").succeeds();
    let (mut command, log) = (site.sandbox.command(), File::create(site.sandbox.path("log")).unwrap());
    let mut apply = Running::start(command.args(["apply", "plan.json"]).stdin(Stdio::piped()).stderr(log));
    wait_for("the question", || site.sandbox.read("log").find("Go ahead?"));
    site.pilot("--moves");
    apply.0.stdin.take().unwrap().write_all(b"y\n").unwrap();
    assert_eq!((apply.0.wait().unwrap().code(), site.changes().len()), (Some(1), 1));
    says(&site.sandbox.read("log"), &["the plan is stale"]);
}

#[test]
fn history_that_has_stopped_coming_moves_nothing_but_a_drain_still_works() {
    let site = Site::new(overloaded()).with_power();
    let trace = site.sandbox.read("trace.csv");
    let cutoff = (jiff::Timestamp::now() - jiff::SignedDuration::from_hours(3)).to_string();
    let old: Vec<&str> = trace.lines().filter(|row| row.starts_with("time") || **row < *cutoff).collect();
    site.sandbox.write("trace.csv", old.join("\n"));
    let printed = site.plan("").succeeds();
    says(&printed, &["pve2 is unknown, so it is left alone: its latest sample is", "cause no move: db, web, mail"]);
    assert!(!printed.contains(". move "), "{printed}");
    says(&site.plan("--drain pve1").succeeds(), &["move mail from pve1 to pve3"]);
}

#[test]
fn the_pilot_only_logs_until_moves_and_then_power_are_enabled() {
    let site = Site::new(idle()).with_power();
    says(&site.pilot(""), &["nothing to do"]);
    says(&site.pilot("--moves"), &["nothing to do"]);
    says(&site.pilot("--power pve4"), &["would move ", "would switch off pve4"]);
    assert_eq!(site.changes().len(), 0);
    site.pilot("--moves --power pve4");
    assert_eq!(site.changes().last().unwrap(), "shut down pve4");

    let entries = |log: &str| log.lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<Value>>();
    let log = entries(&site.sandbox.read("cluster.state/decisions.jsonl"));
    let events: Vec<&Value> = log.iter().map(|entry| &entry["event"]).collect();
    assert_eq!(events, ["plan", "plan", "plan", "plan", "begun", "done", "begun", "done"]);
    // Whatever reads version 1 of the log must still find each of its fields.
    let frozen = entries(include_str!("../../../agent/act/samples/decisions-1.jsonl"));
    assert_eq!(frozen.len(), 5);
    frozen.iter().zip(&log[3..]).for_each(|(frozen, written)| assert_has_the_fields_of(written, frozen));
}

#[track_caller]
fn assert_has_the_fields_of(written: &Value, frozen: &Value) {
    assert_eq!(std::mem::discriminant(written), std::mem::discriminant(frozen), "{written} is not like {frozen}");
    for (key, field) in frozen.as_object().into_iter().flatten() {
        assert_has_the_fields_of(written.get(key).unwrap_or_else(|| panic!("no {key} in {written}")), field);
    }
    if let (Some(written), Some(frozen)) = (written.get(0), frozen.get(0)) {
        assert_has_the_fields_of(written, frozen);
    }
}

#[test]
fn a_cool_down_outlives_the_pilot() {
    let site = Site::new(overloaded());
    site.pilot("--moves");
    site.pve().vms.values_mut().for_each(|vm| vm.node = "pve3".into());
    let moved = site.changes()[0].split(' ').nth(1).unwrap().to_owned();
    let other = if moved == "db" { "web" } else { "db" };
    site.pve().vm(other).preconditions = json!({"local_resources": ["usb0"]});
    says(&site.pilot("--moves"), &[&format!("move {moved} from pve3")]);
    // It has fled a saturated host once, and now stays.
    site.pve().vm(&moved).node = "pve3".into();
    says(&site.pilot("--moves"), &["short of capacity"]);
    assert_eq!(site.changes().iter().filter(|change| change.contains(&moved)).count(), 2);
}

#[test]
fn a_running_pilot_serves_metrics_and_bars_a_second_one() {
    let site = Site::new(overloaded());
    let log = File::create(site.sandbox.path("log")).unwrap();
    let arguments = format!("pilot {FILES} --moves --every 1s --listen 127.0.0.1:0");
    let _pilot = Running::start(site.sandbox.command().args(arguments.split(' ')).stderr(log));
    let address = wait_for("the address", || {
        Some(site.sandbox.read("log").split_once("http://")?.1.split_once('/')?.0.to_owned())
    });
    let token = site.sandbox.read("cluster.state/read.token");
    let page = wait_for("a cycle after the move", || {
        let (mut stream, mut page) = (TcpStream::connect(&address).unwrap(), String::new());
        write!(stream, "GET /metrics HTTP/1.0\r\nHost: {address}\r\nAuthorization: Bearer {}\r\n\r\n", token.trim())
            .unwrap();
        stream.read_to_string(&mut page).unwrap();
        page.contains("plimsoll_pilot_planned_steps{action=\"move\"} 0").then_some(page)
    });
    let series = [
        "plimsoll_pilot_steps_total{action=\"move\",outcome=\"done\"} 1",
        "plimsoll_pilot_host_state{host=\"pve2\",state=\"on\"} 1",
        "plimsoll_pilot_host_risk_ratio{host=\"pve2\"} 0",
    ];
    says(&page, &series);
    site.sandbox.run(&format!("pilot --once {FILES} --moves")).fails_with("another pilot is acting");
}

#[test]
fn a_second_apply_is_refused_while_the_first_runs() {
    let mut pve = overloaded();
    pve.vms.values_mut().for_each(|vm| vm.fate = Fate::Hangs);
    let site = Site::new(pve);
    site.plan("").succeeds();
    let _first = Running::start(site.sandbox.command().args(["apply", "plan.json", "--yes"]).stdout(Stdio::null()));
    wait_for("the move", || site.changes().pop());
    site.apply().fails_with("only one may at a time");
}

#[test]
fn what_only_forbids_a_shutdown_wakes_nobody() {
    let site = Site::new(Pve::new(7, &[("a", "pve2", 0.5), ("b", "pve3", 0.5)])).with_power();
    site.pilot("--moves --power pve7");
    assert_eq!(site.changes(), ["shut down pve7"]);
    let drain = site.plan("--drain pve2").succeeds();
    assert!(drain.contains("1. move a from pve2") && !drain.contains("stays on"), "{drain}");
    site.pve().vm("b").listed = json!({"lock": "migrate"});
    says(&site.plan("").succeeds(), &["Nothing to do", "b is migrating"]);
    site.pve().vm("b").listed = Value::Null;
    site.pve().nodes.insert("pve6".into(), false);
    says(&site.plan("").succeeds(), &["Nothing to do", "pve6 is unknown"]);
}

#[test]
fn wake_does_not_wait_for_a_slow_move_and_ends_the_plan_after_it() {
    let site = Site::new(Pve::new(7, &[("a", "pve2", 0.5), ("b", "pve2", 0.5)])).with_power();
    site.pilot("--moves --power pve7");
    site.plan("--drain pve2").succeeds();
    site.pve().vms.values_mut().for_each(|vm| vm.fate = Fate::Hangs);
    thread::scope(|scope| {
        let apply = scope.spawn(|| site.apply());
        wait_for("the move", || site.changes().get(1).cloned());
        let wake = scope.spawn(|| site.sandbox.run("wake --cluster cluster.toml"));
        wait_for("the wake", || site.pve().offline().is_empty().then_some(()));
        site.pve().vms.values_mut().for_each(|vm| vm.fate = Fate::Lands);
        apply.join().unwrap().fails_with("`plimsoll wake` has been run");
        says(&wake.join().unwrap().succeeds(), &["waiting for another run", "Every sleeping host is on"]);
    });
    assert_eq!(site.changes().len(), 3, "{:?}", site.changes());
}

#[test]
fn apply_killed_at_each_step_finishes_when_run_again() {
    let kill = |moment| {
        let site = Site::new(Pve::new(5, &[("a", "pve2", 0.5), ("b", "pve2", 0.5)])).with_power();
        site.pilot("--moves --power pve5");
        site.plan("--drain pve2").succeeds();
        // The plan wakes pve5 first, for the quorum.
        let plan = saved(&site);
        then_sleep(&site, "pve2");
        // Each run dies one change further on.
        for change in 1..=4 {
            let mut command = site.sandbox.command();
            let mut pve = site.pve();
            let apply = Running::start(command.args(["apply", "plan.json", "--yes"]).stdout(Stdio::null()));
            pve.victim = Some((apply, change, moment));
            drop(pve);
            wait_for(&format!("the kill at change {change}, {moment:?}"), || site.pve().victim.is_none().then_some(()));
        }
        site.apply().succeeds();
        let changes: Vec<String> =
            site.changes().iter().map(|change| change.split(" to ").next().unwrap().into()).collect();
        let [first, second] = [1, 2].map(|step| format!("move {}", plan["steps"][step]["name"].as_str().unwrap()));
        assert_eq!(changes, ["shut down pve5", "wake pve5", &first, &second, "shut down pve2"], "{moment:?}");
        site.sandbox.run("wake --cluster cluster.toml").succeeds();
        assert!(site.pve().offline().is_empty());
    };
    thread::scope(|scope| {
        for moment in [Moment::BeforeItTakesEffect, Moment::BeforeTheAnswer, Moment::AtTheNextRequest] {
            scope.spawn(move || kill(moment));
        }
    });
}

#[test]
fn nothing_is_planned_blind_or_against_proxmoxs_own_balancer() {
    let site = Site::new(overloaded());
    says(&site.sandbox.run("plan --cluster cluster.toml").succeeds(), &["there is no history yet"]);
    site.pve().canned.insert("cluster/options".into(), json!({"crs": {"ha": "dynamic", "ha-auto-rebalance": 1}}));
    says(&site.plan("").succeeds(), &["move "]);
    let managed = |more| json!([{"sid": "vm:100", "auto-rebalance": 0}, more]);
    site.pve().canned.insert("cluster/ha/resources".into(), managed(json!({"sid": "vm:101", "state": "stopped"})));
    says(&site.plan("").succeeds(), &["move "]);
    site.pve().canned.insert("cluster/ha/resources".into(), managed(json!({"sid": "vm:101"})));
    says(&site.plan("").succeeds(), &["Nothing to do", "ha-auto-rebalance is on"]);
    site.pve().canned.insert("access/permissions".into(), json!({"/vms": {}}));
    site.plan("").fails_with("may not see every guest");
}

#[test]
fn a_token_may_come_from_the_environment_and_is_never_shown() {
    let site = Site::new(overloaded());
    site.sandbox
        .write("cluster.toml", site.sandbox.read("cluster.toml").replace("token_file = 'token'", "token_env = 'PVE'"));
    site.plan("").fails_with("$PVE: it is not set");
    let pilot = |id: &str| {
        let mut command = site.sandbox.command();
        command.args(format!("pilot --once --moves {FILES}").split(' ')).env("PLIMSOLL_LOG", "trace");
        Run::of(command.env("PVE", format!("plimsoll@pve!{id}={SECRET}")))
    };
    let (refused, accepted) = (pilot("other").fails_with("HTTP 401"), pilot("pilot"));
    assert_eq!((accepted.code, site.changes().len()), (Some(0), 1));
    let files = ["cluster.state/decisions.jsonl", "cluster.state/state.json"].map(|name| site.sandbox.read(name));
    assert!([refused, accepted.stdout, accepted.stderr].iter().chain(&files).all(|text| !text.contains(SECRET)));
}

/// The reply was recorded for DataDog's integrations-core (BSD licence).
#[test]
#[ignore = "needs ../shared"]
fn a_recorded_reply_yields_its_one_running_vm() {
    let path = shared("data/formats/cluster-resources.json");
    let mut pve = Pve::new(0, &[("VM 100", "ip-122-82-3-112", 0.9)]);
    pve.nodes.insert("ip-122-82-3-112".into(), true);
    let reply: Value = serde_json::from_str(&fs::read_to_string(path).unwrap()).unwrap();
    pve.canned.insert("cluster/resources".into(), reply["data"].clone());
    let site = Site::new(pve);
    site.plan("").succeeds();
    assert_eq!(
        saved(&site)["hosts"][0]["vms"],
        json!([{"id": "qemu/100", "name": "VM 100", "vcpus": 2, "memory_gib": 2.0}])
    );
}
