//! vMotion and maintenance mode.

use serde_json::json;

use crate::conforms::conforms;
use crate::mock::says;
use crate::vcenter::{Vcenter, two_clusters, vm};

fn small(user: &str) -> Vcenter {
    Vcenter::start(3, json!([{"Name": "c", "Vms": [vm("db", 0, 1.0), vm("web", 2, 1.0)]}])).init(user)
}

#[test]
#[ignore = "needs the simulator of vCenter"]
fn the_driver_conforms() {
    let vcenter = small("operator");
    let cluster = plimsoll_drivers::load(&vcenter.sandbox.path("cluster.toml")).unwrap();
    conforms(
        &*plimsoll_drivers::hypervisor(&cluster).unwrap(),
        &cluster,
        || (),
        || _ = vcenter.control(json!({"Disconnect": "c-2"})),
    );
}

#[test]
#[ignore = "needs the simulator of vCenter"]
fn a_roll_puts_each_empty_host_in_maintenance_mode_and_every_vm_back() {
    let vcenter = small("operator");
    says(&vcenter.sandbox.run("maintenance roll --cluster cluster.toml -- true").succeeds(), &["The roll is over"]);
    let changes = vcenter.changes();
    let verbs = Vec::from_iter(changes.iter().map(|change| change.split(' ').next().unwrap())).join(" ");
    assert_eq!(verbs, "move enter exit move enter exit move enter exit move", "{changes:?}");
    assert_eq!([&changes[3], &changes[9]], ["move db to c-1", "move web to c-3"]);
}

#[test]
#[ignore = "needs the simulator of vCenter"]
fn a_missing_right_a_refused_move_and_a_late_failure_each_leave_the_vm_where_it_is() {
    let reader = small("reader");
    reader.sandbox.run("maintenance enter c-1 --cluster cluster.toml").fails_with("Resource.HotMigrate");
    assert_eq!(reader.changes(), [""; 0]);

    for (trouble, said, requests) in [("Refuse", "vCenter's check objects", 0), ("FailLate", "Timedout", 1)] {
        let vcenter = small("operator");
        vcenter.control(json!({ trouble: "db" }));
        let run = vcenter.sandbox.run("maintenance enter c-1 --cluster cluster.toml");
        says(&run.stdout, &["db: it is quarantined", said]);
        run.fails_with("c-1 is not empty");
        assert_eq!(vcenter.changes().len(), requests, "{trouble}");
    }
}

#[test]
#[ignore = "needs the simulator of vCenter"]
fn a_cluster_under_automatic_drs_is_only_watched_and_no_host_is_switched() {
    let vcenter = two_clusters().init("operator");
    let sandbox = &vcenter.sandbox;
    for host in ["east-1", "west-1"] {
        sandbox.run(&format!("maintenance enter {host} --no-wait --cluster cluster.toml")).succeeds();
    }
    let log = sandbox.run("pilot --once --moves --cluster cluster.toml").stderr;
    says(&log, &["west's automatic DRS is on"]);
    let changes = vcenter.changes();
    assert!(changes.len() >= 6 && changes.iter().all(|change| change.starts_with("move east-")), "{changes:?}");
    assert!(
        changes.contains(&"move east-vm2 to east-2".into()) && !changes.contains(&"move east-vm0 to east-2".into())
    );
    sandbox.run("maintenance exit west-1 --return --cluster cluster.toml").succeeds();
    sandbox.run("maintenance roll --cluster cluster.toml").fails_with("cluster.toml#east");

    sandbox.write(
        "cluster.toml",
        sandbox
            .read("cluster.toml")
            .replace("[host_defaults]", "[host_defaults]\npower = { driver = 'redfish', url = 'https://{name}' }"),
    );
    sandbox.run("check --cluster cluster.toml").fails_with("switches no vSphere host off");
}
