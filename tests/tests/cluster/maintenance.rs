//! `maintenance` on the mock Proxmox cluster: one host, and all in turn.

use std::collections::BTreeMap;
use std::process::Stdio;

use plimsoll_tests::{Run, wait_for};
use serde_json::{Value, json};

use crate::advice::{quiet, stopped, with_rules};
use crate::mock::{FILES, Pve, Site, says};
use crate::server::Running;

/// So many idle VMs of one size, dealt out to the nodes.
fn dealt(nodes: usize, vms: usize, gib: u64) -> Pve {
    let names: Vec<_> = (0..vms).map(|n| (format!("vm{n}"), format!("pve{}", n % nodes + 1))).collect();
    let mut pve = Pve::new(nodes, &Vec::from_iter(names.iter().map(|(vm, node)| (&**vm, &**node, 0.1))));
    pve.vms.values_mut().for_each(|vm| vm.gib = gib);
    pve
}

/// The words after `--`, if there are any, come last.
fn run(site: &Site, line: &str) -> Run {
    let (flags, command) = line.split_at(line.find(" -- ").unwrap_or(line.len()));
    site.sandbox.run(&format!("maintenance {flags} {FILES}{command}"))
}

fn places(site: &Site) -> BTreeMap<String, String> {
    site.pve().vms.values().map(|vm| (vm.name.clone(), vm.node.clone())).collect()
}

fn count_on(site: &Site, node: &str) -> usize {
    places(site).values().filter(|it| *it == node).count()
}

fn json(run: &Run) -> Value {
    serde_json::from_str(&run.stdout).unwrap()
}

#[test]
fn all_that_can_leave_does_and_the_rest_is_named_with_what_would_let_it_go() {
    let mut pve = dealt(3, 15, 8);
    pve.vms.insert(300, stopped("standby", "pve2", 4));
    let site = Site::new(pve);
    let entered = run(&site, "enter pve2");
    says(&entered.stdout, &["These still run on pve2", "shut down the 8 GiB", "memory_overcommit", "standby"]);
    entered.fails_with("a reboot would stop 1 of its guests");
    assert_eq!(count_on(&site, "pve2"), 2);

    let answer = json(&run(&site, "enter pve2 --format json"));
    assert_eq!((&answer["safe_to_reboot"], &answer["stopped"]), (&json!(false), &json!(["standby"])));
    site.pve().nodes.insert("pve2".into(), false);
    let printed = site.plan("").succeeds();
    assert!(!printed.contains("still runs") && !printed.contains("not emptied"), "{printed}");
}

#[test]
fn a_container_restarts_elsewhere_only_where_a_rule_allows_it_and_comes_back() {
    let mut pve = dealt(3, 6, 4);
    pve.vm("vm1").listed = json!({"type": "lxc", "tags": "web"});
    let site = Site::new(pve);
    let before = places(&site);
    says(&run(&site, "enter pve2").stdout, &["vm1: it is a container", "[[may_restart]]"]);
    let site = with_rules(site, "[[may_restart]]\ntags = ['web']\n");
    says(&run(&site, "enter pve2").succeeds(), &["pve2 is empty, and safe to reboot"]);
    says(&run(&site, "exit pve2 --return").succeeds(), &["with all the guests that left it"]);
    assert_eq!(places(&site), before);
    says(&site.plan("--keep 2").stdout, &["it is a container"]);
}

#[test]
fn a_vm_that_made_room_returns_too_and_a_token_that_only_watches_marks_no_host() {
    let mut pve = dealt(3, 3, 32);
    pve.vm("vm2").gib = 4;
    pve.vm("vm0").preconditions = json!({"not_allowed_nodes": {"pve3": {"unavailable_storages": ["zfs"]}}});
    let site = Site::new(pve);
    let before = places(&site);
    site.pve().granted = Some("Sys.Audit VM.Audit SDN.Audit Datastore.Audit".split(' ').map(String::from).collect());
    run(&site, "enter pve1").fails_with("pve1 was not put in maintenance");
    site.pve().granted = None;
    run(&site, "enter pve1").succeeds();
    assert_eq!(site.changes(), ["move vm1 to pve3", "move vm0 to pve2"]);
    run(&site, "exit pve1 --return").succeeds();
    assert_eq!(places(&site), before);
}

#[test]
fn a_replicated_vm_goes_to_its_replica_unasked() {
    let mut pve = quiet(3);
    pve.vm("vm2").preconditions = json!({"local_disks": [{"volid": "database:vm-101-disk-0", "replicate": 1}]});
    pve.canned.insert("cluster/replication".into(), json!([{"guest": 101, "target": "pve3"}]));
    let site = Site::new(pve);
    run(&site, "enter pve2").succeeds();
    assert_eq!(site.changes(), ["move vm2 to pve3"]);
    says(&site.pve().migrations[0], &["with-local-disks=1"]);
}

#[test]
fn a_second_host_is_refused_while_the_quorum_or_ceph_needs_it() {
    let site = Site::new(quiet(3));
    assert!(!run(&site, "enter pve2").succeeds().contains("quorum"));
    run(&site, "enter pve3").fails_with("would lose its quorum, with 1 of 3 votes left");
    site.pve().nodes.insert("pve2".into(), false);
    run(&site, "exit pve2").fails_with("it does not answer");
    run(&site, "enter pve3").fails_with("would lose its quorum");
    assert_eq!(site.changes().len(), 1);

    let site = Site::new(Pve { ceph: vec!["pve2", "pve3", "pve4"], ..quiet(7) });
    run(&site, "enter pve2").succeeds();
    run(&site, "enter pve3").fails_with("Ceph's pool vms would stop");
    run(&site, "enter pve5").succeeds();
    site.pve().refused.insert("nodes/pve6/ceph/osd".into(), (500, "got timeout"));
    run(&site, "enter pve6").fails_with("got timeout");
}

#[test]
fn a_pool_that_spreads_its_copies_by_osd_may_have_them_all_on_one_host() {
    let host =
        |name: &str| json!({"type": "host", "name": name, "children": vec![json!({"type": "osd", "status": "up"}); 2]});
    let rule = |name, by| format!("\nrule {name} {{\n\tid 0\n\tstep take default\n\tstep {by}\n\tstep emit\n}}");
    let map = rule("usual", "chooseleaf firstn 0 type host") + &rule("flat", "choose firstn 0 type osd");
    for (rule, is_safe) in [("usual", true), ("flat", false)] {
        let mut pve = Pve { ceph: vec!["pve1", "pve2", "pve3"], ..quiet(3) };
        let tree = json!({"root": {"children": (["pve1", "pve2", "pve3"].map(host))}});
        let pools = json!([{"pool_name": "vms", "size": 3, "min_size": 2, "crush_rule_name": rule}]);
        for (kind, answer) in [("osd", tree), ("pool", pools), ("crush", json!(map))] {
            pve.canned.insert(format!("nodes/pve2/ceph/{kind}"), answer);
        }
        let entered = run(&Site::new(pve), "enter pve2");
        drop(if is_safe { entered.succeeds() } else { entered.fails_with("Ceph's pool vms would stop") });
    }
}

#[test]
fn a_host_is_not_safe_to_reboot_while_nobody_can_tell_whether_it_hides_a_guest() {
    let site = Site::new(quiet(3));
    site.pve().refused.insert("cluster/metrics/export".into(), (500, "got timeout"));
    run(&site, "enter pve2").fails_with("may hold a guest that the token cannot see");
}

#[test]
fn a_host_that_serves_storage_is_refused_whatever_else_it_does() {
    let mut pve = quiet(3);
    let guest = *pve.vms.iter().find(|(_, vm)| vm.node != "pve2").unwrap().0;
    let job = json!({"id": format!("{guest}-0"), "guest": guest, "target": "pve2", "type": "local"});
    pve.canned.insert("cluster/replication".into(), json!([job]));
    pve.canned.insert("storage".into(), json!([{"storage": "nfs", "type": "nfs", "shared": 1, "server": "pve2"}]));
    let site = Site::new(pve);
    run(&site, "enter pve2").fails_with("it serves the storage nfs");
    site.pve().canned.remove("storage");
    site.pve().refused.insert("storage".into(), (500, "got timeout"));
    run(&site, "enter pve2").fails_with("it may serve storage");
}

#[test]
fn the_plan_after_a_night_of_patching_evens_out_the_memory_and_then_rests() {
    let site = Site::new(dealt(4, 16, 9));
    for node in ["pve1", "pve2", "pve3", "pve4"] {
        run(&site, &format!("enter {node}")).succeeds();
        run(&site, &format!("exit {node}")).succeeds();
    }
    for _ in 0..2 {
        site.pilot("--moves");
    }
    assert!((1..=4).all(|n| (3..=5).contains(&count_on(&site, &format!("pve{n}")))), "{:?}", places(&site));
    std::fs::remove_dir_all(site.sandbox.path("cluster.state")).unwrap();
    says(&site.plan("").succeeds(), &["Nothing to do"]);
}

#[test]
fn a_roll_runs_the_command_once_for_each_empty_host_and_puts_every_vm_back() {
    let mut pve = Pve { ceph: vec!["pve1", "pve2", "pve3"], ..dealt(3, 6, 8) };
    pve.granted = Some(
        "Sys.Audit VM.Audit SDN.Audit Datastore.Audit VM.Migrate Sys.Modify".split(' ').map(String::from).collect(),
    );
    let site = Site::new(pve);
    site.configure("runs_on = 'pve1'", |_| String::new());
    let before = places(&site);
    let rehearsal = json(&run(&site, "roll --dry-run --format json"));
    let order = Value::from_iter(rehearsal["waves"].as_array().unwrap().iter().map(|wave| wave["hosts"].clone()));
    assert_eq!((order, site.changes().len()), (json!([["pve2"], ["pve3"], ["pve1"]]), 0));

    says(&run(&site, "roll -- mkdir {host}.done").succeeds(), &["Done: pve2, pve3, pve1.", "The roll is over."]);
    assert!(site.sandbox.path("pve1.done").exists());
    assert_eq!(places(&site), before);
    let kinds =
        Vec::from_iter(site.changes().into_iter().map(|it| if it.starts_with("move") { "move".into() } else { it }));
    assert_eq!(kinds, ["move", "move", "noout true", "noout false", "move", "move"].repeat(3));
}

#[test]
fn a_failed_command_or_a_hung_reboot_stops_the_roll_with_every_other_host_in_service() {
    let site = Site::new(dealt(3, 3, 8));
    let before = places(&site);
    run(&site, "roll pve2 pve3 -- rmdir {host}").fails_with("the command for pve2 failed");
    run(&site, "roll").fails_with("a roll is under way");
    let resumed = run(&site, "roll --resume");
    says(&resumed.stdout, &["pve2 stays in maintenance"]);
    resumed.fails_with("waits for a word");
    std::fs::create_dir(site.sandbox.path("pve2")).unwrap();
    run(&site, "roll --again pve2").fails_with("the command for pve3 failed");
    says(&run(&site, "roll --cancel").succeeds(), &["maintenance exit pve3 --return"]);
    run(&site, "exit pve3 --return").succeeds();
    assert_eq!(places(&site), before);

    says(&run(&site, "roll pve2 pve3 --wait-minutes 0.01").succeeds(), &["pve2 is safe to reboot"]);
    site.pve().nodes.insert("pve2".into(), false);
    run(&site, "roll --done pve2").fails_with("pve2 is not well after 0.01 minutes");
    assert!(count_on(&site, "pve3") > 0);
    site.pve().nodes.insert("pve2".into(), true);
    says(&run(&site, "roll --done pve2").succeeds(), &["Done: pve2.", "pve3 is safe to reboot"]);
}

#[test]
fn a_roll_does_not_begin_while_a_guest_that_was_not_named_would_stay() {
    let mut pve = quiet(3);
    pve.vm("vm3").config = json!({"hostpci0": "0000:01:00"});
    let site = Site::new(pve);
    run(&site, "roll -- true").fails_with("vm3 cannot leave pve3");
    run(&site, "roll --leave vm3,vm9 -- true").fails_with("no guest goes by \"vm9\"");
    run(&site, "roll --leave vm3 -- ./no-such-script").fails_with("cannot run ./no-such-script");
    assert_eq!(site.changes(), [""; 0]);
    says(&run(&site, "roll --leave vm3 -- true").succeeds(), &["The roll is over."]);
    says(&site.sandbox.run("log --cluster cluster.toml").succeeds().to_lowercase(), &["the roll is over"]);
}

#[test]
fn a_large_cluster_goes_in_waves_that_keep_its_spare() {
    let sizes = |gib| {
        let rehearsal = json(&run(&Site::new(dealt(10, 30, gib)), "roll --dry-run --format json"));
        Vec::from_iter(
            rehearsal["waves"].as_array().unwrap().iter().map(|wave| wave["hosts"].as_array().unwrap().len()),
        )
    };
    assert_eq!(sizes(4), [2; 5]);
    // Eight hosts hold the thirty VMs, with none to spare.
    assert_eq!(sizes(15), [1; 10]);
}

#[test]
fn a_pilot_takes_over_a_roll_once_its_host_has_rebooted_and_runs_no_command_twice() {
    let site = Site::new(dealt(3, 3, 8));
    let (before, set_uptime) = (places(&site), |seconds: u32| {
        site.pve().uptime = seconds;
    });
    set_uptime(900_000);
    site.sandbox.write("work", "echo $PLIMSOLL_HOST >> runs; [ $PLIMSOLL_HOST != pve2 ] || kill -9 $PPID");
    assert_eq!(run(&site, "roll pve2 pve3 -- sh work").code, None);
    says(&run(&site, "roll --resume").succeeds(), &["The command for pve2 was started"]);

    set_uptime(60);
    let mut command = site.sandbox.command();
    command.args(format!("pilot --moves --listen 127.0.0.1:0 {FILES}").split(' '));
    let _pilot = Running::start(command.stdout(Stdio::null()).stderr(Stdio::null()));
    wait_for("the roll's end", || {
        let roll: Value = serde_json::from_str(&site.sandbox.read("cluster.state/roll.json")).unwrap();
        (roll["done"] == json!(["pve2", "pve3"])).then_some(())
    });
    assert_eq!((places(&site), &*site.sandbox.read("runs")), (before, "pve2\npve3\n"));
}

#[test]
fn a_sleeper_in_ha_maintenance_is_woken_unless_a_person_put_it_there_and_its_storage_is_awaited() {
    let mut pve = Pve { migrates_at_shutdown: true, storage_lag: 3, ..dealt(4, 8, 24) };
    pve.nodes.insert("pve5".into(), true);
    pve.vms.values_mut().for_each(|vm| vm.listed = json!({"hastate": "started"}));
    let site = Site::new(pve);
    site.configure("", |node| if node == "pve5" { "power.driver = 'proxmox'".into() } else { String::new() });
    let file = site.sandbox.read("cluster.toml").replace("settle_seconds = 0.3", "settle_seconds = 20");
    site.sandbox.write("cluster.toml", format!("spare_hosts = 0\n{}", site.sandbox.read("cluster.toml")));
    site.pve().canned.insert("cluster/ha/status/current".into(), json!([{"armed-state": "disarmed"}]));
    says(&site.plan("").succeeds(), &["HA is disarmed"]);
    site.pve().canned.clear();
    site.pilot("--moves --power pve5");
    assert_eq!(site.pve().offline(), ["pve5"]);

    site.sandbox.write("cluster.toml", format!("spare_hosts = 0\n{file}"));
    site.pve().ha_maintenance = Some("pve5".into());
    site.plan("--drain pve2").fails_with("cannot be drained");
    site.pve().ha_maintenance = None;
    run(&site, "enter pve2").succeeds();
    assert_eq!(count_on(&site, "pve5"), 2);
}
