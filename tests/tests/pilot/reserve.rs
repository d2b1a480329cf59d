//! Memory, the spare and a node that joins: what matters where CPU is idle.

use plimsoll_tests::wait_for;
use serde_json::{Value, json};

use crate::mock::says;
use crate::rig::{Pilot, Receiver, cluster};
use crate::server::Server;

#[test]
fn a_shortage_of_memory_is_told_and_relieved_between_cycles() {
    let site = cluster(3, &[("web", "pve1", 0.2), ("db", "pve1", 0.2)]);
    let receiver = Receiver::start(&site.sandbox);
    let pilot = Pilot::start(&site.sandbox, "--moves --every 24h --webhook-file hook");
    let status = pilot.until("a quiet cycle", |status| status["tone"] == "good");
    assert!(status["reserve"]["lack"].is_null() && !status.to_string().contains("host.power"), "{status}");
    site.pve().used.insert("pve1".into(), 62);
    receiver.hears("pve1 is short of memory");
    says(&pilot.metrics(), &["plimsoll_pilot_host_memory_short{host=\"pve1\"} 1"]);
    wait_for("a move", || site.changes().first().cloned());
}

#[test]
fn a_lost_spare_is_told_between_cycles() {
    let site = cluster(3, &[("a", "pve1", 0.2), ("b", "pve2", 0.2), ("c", "pve3", 0.2)]);
    let receiver = Receiver::start(&site.sandbox);
    let pilot = Pilot::start(&site.sandbox, "--every 24h --webhook-file hook");
    let room = pilot.until("a reserve", |status| !status["reserve"].is_null())["reserve"]["memory_gib"].take();
    assert_eq!(room, 2.0 * 60.0 - 12.0);
    site.pve().vms.values_mut().for_each(|vm| vm.gib = 36);
    receiver.hears("N+1 is lost");
    says(&pilot.notice("spare").to_string(), &["If pve2 failed, b would stay down"]);
    says(&pilot.metrics(), &["plimsoll_pilot_spare_ok 0", "plimsoll_pilot_unprotected_vms 3"]);
}

#[test]
fn with_one_of_three_nodes_down_no_other_can_fail_however_much_room_is_left() {
    let site = cluster(3, &[("web", "pve1", 1.0)]);
    site.pve().nodes.insert("pve2".into(), false);
    let pilot = Pilot::start(&site.sandbox, "");
    says(&pilot.notice("spare").to_string(), &["quorum would not survive", "If pve1 failed, web would stay down"]);
    says(&pilot.metrics(), &["plimsoll_pilot_spare_ok 0"]);
}

#[test]
fn a_node_that_joins_is_watched_and_the_operator_is_told_how_to_list_it() {
    let site = cluster(3, &[("web", "pve1", 1.0)]);
    let pilot = Pilot::start(&site.sandbox, "");
    let mut pve = site.pve();
    pve.nodes.insert("pve4".into(), true);
    pve.vm("web").node = "pve4".into();
    drop(pve);
    says(&pilot.notice("unlisted").to_string(), &["pve4 is not in the cluster file", "add a [[host]]"]);
    assert_eq!(pilot.get("/v1/hosts/pve4")["host"]["demand_cores"], 1.0);
    says(&site.sandbox.run("check --cluster cluster.toml").succeeds(), &["the host pve4", "ignore_hosts"]);
}

#[test]
fn a_failing_reading_leaves_no_risk_and_a_first_plan_is_tried_again() {
    let site = cluster(3, &[("web", "pve1", 1.0)]);
    site.pve().refused.insert("cluster/resources".into(), (401, "no"));
    let pilot = Pilot::start(&site.sandbox, "--every 24h");
    pilot.notice("reading");
    let metrics = pilot.metrics();
    assert!(metrics.contains("reading_ok 0") && !metrics.contains("host_risk_ratio"), "{metrics}");
    site.pve().refused.clear();
    pilot.until("a plan", |status| status["tone"] == "good");
}

#[test]
fn the_board_of_a_silent_host_tells_whether_it_is_saturated_idle_or_off_and_nothing_is_done() {
    let site = cluster(7, &[("web", "pve1", 1.0)]);
    let boards = [("On", json!(100.0)), ("On", json!(2.0)), ("Off", Value::Null)].map(|(power, load)| {
        Server::start(move |call| {
            assert_eq!(call.method, "GET");
            let link = |path: &str| json!({"@odata.id": format!("/redfish/v1/{path}")});
            let sensors = ["Risk", "Load"].map(|end| {
                link(&format!(
                    "Chassis/1/Sensors/utilization_CPU_{}_{end}",
                    if end == "Risk" { "Overflow" } else { "Board" }
                ))
            });
            let reply = match call.path.trim_start_matches("/redfish/v1/") {
                "" => json!({"Systems": link("Systems")}),
                "Systems" => json!({"Members": [link("Systems/1")]}),
                "Systems/1" => json!({"PowerState": power, "Links": {"Chassis": [link("Chassis/1")]}}),
                "Chassis/1" => json!({"Sensors": link("Chassis/1/Sensors")}),
                "Chassis/1/Sensors" => json!({ "Members": sensors }),
                _ => json!({ "Reading": load }),
            };
            (200, reply)
        })
    });
    let silent = ["pve5", "pve6", "pve7"];
    let board = |host: &str| silent.iter().position(|it| *it == host).map(|at| boards[at].url());
    site.configure("", |host| {
        board(host).map(|url| format!("power = {{ driver = 'redfish', url = '{url}' }}")).unwrap_or_default()
    });
    site.pve().nodes.extend(silent.map(|host| (host.to_owned(), false)));
    let pilot = Pilot::start(&site.sandbox, "--moves");
    let status = pilot.until("three boards", |status| {
        status["hosts"].to_string().matches("Its board").count() == 3 && !status["next_plan"].is_null()
    });
    for (at, said) in (4..).zip(["on and saturated", "on and idle", "it is off"]) {
        says(&status["hosts"][at]["why"].to_string(), &[said]);
        assert_eq!(status["hosts"][at]["state"], "unknown");
    }
    assert_eq!(site.changes(), [""; 0]);
}

#[test]
fn a_node_that_dies_has_its_guests_named_and_a_sleeper_woken_between_cycles() {
    let site = cluster(5, &[("db", "pve1", 0.5), ("web", "pve2", 0.5), ("mail", "pve3", 0.5)]).with_power();
    let pilot = Pilot::start(&site.sandbox, "--moves --power pve5 --every 24h");
    pilot.plan("done");
    assert_eq!(site.pve().offline(), ["pve5"]);
    site.pve().nodes.insert("pve2".into(), false);
    wait_for("the wake", || (site.pve().offline() == ["pve2"]).then_some(()));
    says(&pilot.notice("silent").to_string(), &["It ran 1 guest, now out of sight: web"]);
}

#[test]
fn a_host_that_a_roll_works_on_is_nobody_elses_to_reboot() {
    let site = cluster(3, &[("web", "pve1", 0.5)]);
    let pilot = Pilot::start(&site.sandbox, "");
    site.sandbox.write("work", "until [ -e over ] || [ ! -e work ]; do sleep 0.1; done");
    let roll = "maintenance roll pve2 --cluster cluster.toml -- sh work";
    let _roll = crate::server::Running::start(site.sandbox.command().args(roll.split(' ')));
    let status = pilot.until("the turn", |status| status["hosts"][1]["why"] == "It is in maintenance, for the roll.");
    assert_eq!(status["hosts"][1]["is_safe_to_reboot"], false);
    site.sandbox.write("over", "");
}

#[test]
fn no_host_can_fail_that_a_ceph_pool_needs_and_a_failed_question_is_told() {
    let site = cluster(5, &[("web", "pve1", 1.0)]);
    site.pve().ceph = vec!["pve2", "pve3", "pve4"];
    for node in ["pve2", "pve3", "pve4"] {
        let pools = json!([{"pool_name": "vms", "size": 2, "min_size": 2}]);
        site.pve().canned.insert(format!("nodes/{node}/ceph/pool"), pools);
    }
    let pilot = Pilot::start(&site.sandbox, "");
    says(&pilot.notice("spare").to_string(), &["pve2 failed, Ceph's pool vms would stop"]);
    says(&pilot.metrics(), &["plimsoll_pilot_spare_ok 0"]);
    site.pve().refused.insert("nodes/pve1/ceph/osd".into(), (500, "got timeout"));
    site.pve().nodes.insert("pve5".into(), false);
    pilot.until("the doubt", |status| status["attention"].to_string().contains("whether the storage would outlast"));
}
