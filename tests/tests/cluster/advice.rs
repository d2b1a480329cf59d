//! `size`, `rightsize`, `place` and `survey` on the mock Proxmox cluster: advice obeys all that the hypervisor knows.

use std::collections::BTreeSet;
use std::thread;

use jiff::Timestamp;
use plimsoll_data::Cluster;
use plimsoll_tests::Run;
use serde_json::{Value, json};

use crate::mock::{FILES, Pve, SECRET, Site, Vm, says};

/// An idle VM `vmN` on each node `pveN`.
pub(crate) fn quiet(nodes: usize) -> Pve {
    let names: Vec<_> = (1..=nodes).map(|n| (format!("vm{n}"), format!("pve{n}"))).collect();
    Pve::new(nodes, &Vec::from_iter(names.iter().map(|(vm, node)| (&**vm, &**node, 0.1))))
}

pub(crate) fn stopped(name: &str, node: &str, gib: u64) -> Vm {
    Vm { name: name.into(), node: node.into(), gib, listed: json!({"status": "stopped"}), ..Vm::default() }
}

pub(crate) fn with_rules(site: Site, rules: &str) -> Site {
    site.sandbox.write("cluster.toml", site.sandbox.read("cluster.toml") + rules);
    site
}

fn run_size(site: &Site, flags: &str) -> Run {
    site.sandbox
        .run(&format!("size trace.csv --cluster cluster.toml --fixed --format json --write-cluster new.toml {flags}"))
}

/// What `size` says, and the file that it writes.
struct Sized {
    json: Value,
    written: Cluster,
}

fn size(site: &Site, flags: &str) -> Sized {
    let json = serde_json::from_str(&run_size(site, flags).succeeds()).unwrap();
    Sized { json, written: Cluster::load(&site.sandbox.path("new.toml")).unwrap() }
}

impl Sized {
    fn kept(&self) -> Vec<&str> {
        self.written.hosts.iter().map(|host| &*host.name).collect()
    }

    fn host_of(&self, vm: &str) -> &str {
        self.written.vm(vm).unwrap().host.as_deref().unwrap()
    }

    #[track_caller]
    fn says(&self, parts: &[&str]) {
        says(&format!("{} {}", self.json["answer"], self.json["warnings"]), parts);
    }
}

fn place(site: &Site, flags: &str) -> Run {
    site.sandbox.run(&format!("place --cluster cluster.toml --vcpus 2 {flags}"))
}

#[test]
fn size_keeps_a_quorum_also_when_it_does_not_ask() {
    let site = Site::new(quiet(5));
    for flags in ["", "--offline"] {
        let sized = size(&site, flags);
        assert_eq!(sized.kept().len(), 3);
        sized.says(&["Quorum sets that number", "Remove each retired host"]);
    }
    size(&site, "--offline").says(&["the hypervisor was not asked", "Not looked at: storage and replicas"]);
}

#[test]
fn size_keeps_the_ceph_nodes_even_while_one_runs_a_backup() {
    let mut pve = quiet(6);
    for node in 4..=6 {
        pve.canned.insert(format!("nodes/pve{node}/disks/list"), json!([{"devpath": "/dev/sdb", "osdid": node}]));
    }
    pve.canned.insert("nodes/pve6/tasks".into(), json!([{"type": "vzdump", "upid": "UPID:pve6:1", "id": ""}]));
    let sized = size(&Site::new(pve), "");
    assert_eq!(sized.kept(), ["pve1", "pve4", "pve5", "pve6"]);
    sized.says(&["pve4, pve5 and pve6 must stay, each since it holds Ceph disks."]);
}

#[test]
fn size_leaves_a_vm_with_a_device_and_a_container_and_says_so() {
    let mut pve = quiet(6);
    // The lock will pass, and must not hide the device.
    pve.vm("vm6").config = json!({"hostpci0": "0000:01:00.0", "lock": "backup"});
    pve.vm("vm6").listed = json!({"lock": "backup"});
    pve.vm("vm5").listed = json!({"type": "lxc"});
    pve.vm("vm4").listed = json!({"lock": "backup"});
    let site = Site::new(pve);
    let sized = size(&site, "");
    assert_eq!(
        (sized.kept(), sized.host_of("vm5"), sized.host_of("vm6")),
        (vec!["pve1", "pve5", "pve6"], "pve5", "pve6")
    );
    sized.says(&[
        "pve5 must stay, since vm5 cannot move: it is a container",
        "no other can restart these VMs, then or today: vm6",
    ]);
    assert!(sized.written.vm("vm5").unwrap().pinned);

    let sized = size(&with_rules(site, "[[vm]]\nname = 'vm5'\nvcpus = 8"), "");
    assert_ne!(sized.host_of("vm5"), "pve5");
    sized.says(&["vm5 must be stopped, as a container"]);
}

#[test]
fn size_moves_a_replicated_vm_only_to_its_replica_and_retires_neither_node() {
    let mut pve = quiet(5);
    let jobs = (0..5).map(|at| json!({"guest": 100 + at, "target": format!("pve{}", (at + 1) % 5 + 1)}));
    pve.canned.insert("cluster/replication".into(), jobs.collect());
    for (id, vm) in &mut pve.vms {
        vm.config = json!({"scsi0": format!("local-lvm:vm-{id}-disk-0,size=32G")});
    }
    let sized = size(&Site::new(pve), "");
    assert_eq!((sized.kept().len(), &sized.json["moves"], &sized.json["no_failover"]), (5, &json!([]), &json!([])));
    sized.says(&["each since it holds replicas"]);
}

#[test]
fn size_obeys_the_ha_rules() {
    let mut pve = quiet(7);
    pve.vms.values_mut().for_each(|vm| vm.listed = json!({"hastate": "started"}));
    let apart = json!({"rule": "apart", "type": "resource-affinity", "affinity": "negative", "resources": "vm:100,vm:101,vm:102,vm:103"});
    let east =
        json!({"rule": "east", "type": "node-affinity", "strict": 1, "nodes": "pve6,pve7", "resources": "vm:106"});
    pve.canned.insert("cluster/ha/rules".into(), json!([apart, east]));
    let sized = size(&Site::new(pve), "");
    // The four that stay apart need a fifth host to restart on.
    assert!(sized.kept().len() == 5 && sized.kept().ends_with(&["pve6", "pve7"]), "{:?}", sized.kept());
    assert_eq!(BTreeSet::from(["vm1", "vm2", "vm3", "vm4"].map(|vm| sized.host_of(vm))).len(), 4);
    assert_eq!(sized.host_of("vm7"), "pve7");
}

#[test]
fn size_obeys_a_rule_by_tag_and_writes_it_down() {
    let mut pve = quiet(6);
    pve.vm("vm6").listed = json!({"tags": "licensed"});
    let site =
        with_rules(Site::new(pve), "[[host_rule]]\nname = 'licences'\ntags = ['licensed']\nonly_on = ['pve5', 'pve6']");
    let sized = size(&site, "");
    assert_eq!((sized.kept(), sized.host_of("vm6")), (vec!["pve1", "pve5", "pve6"], "pve6"));
    assert!(
        sized.written.host_rules[0].only_on == ["pve5", "pve6"]
            && sized.written.vm("vm6").unwrap().tags == ["licensed"]
    );
    // Without the hypervisor, any VM on those two may have the tag.
    let trace = site.sandbox.read("trace.csv").replace("vcpus\n", "vcpus,host\n");
    let with_host = |line: &str| {
        line.split(',')
            .nth(1)
            .and_then(|vm| vm.strip_prefix("vm"))
            .filter(|n| !n.is_empty())
            .map(|n| format!(",pve{n}"))
    };
    site.sandbox.write(
        "trace.csv",
        String::from_iter(trace.lines().map(|line| format!("{line}{}\n", with_host(line).unwrap_or_default()))),
    );
    let blind = size(&site, "--offline");
    assert!(["vm5", "vm6"].iter().all(|vm| ["pve5", "pve6"].contains(&blind.host_of(vm))));
}

#[test]
fn size_moves_nothing_to_a_host_in_maintenance_whoever_asked_for_that() {
    let mut pve = quiet(4);
    pve.ha_maintenance = Some("pve2".into());
    let site = Site::new(pve);
    site.sandbox.run("maintenance enter pve1 --force --no-wait --cluster cluster.toml").succeeds();
    let sized = size(&site, "");
    assert!(sized.written.vms.iter().all(|vm| ["pve3", "pve4"].contains(&vm.host.as_deref().unwrap())));
    assert_eq!(sized.kept(), ["pve1", "pve3", "pve4"]);
}

#[test]
fn size_says_where_stopped_guests_go_and_keeps_the_host_of_one_that_can_go_nowhere() {
    let site = Site::new(quiet(5));
    let local = json!({"scsi0": "local-lvm:vm-301-disk-0,size=32G"});
    site.pve()
        .vms
        .extend([(300, stopped("standby", "pve4", 48)), (301, Vm { config: local, ..stopped("archive", "pve5", 4) })]);
    let sized = size(&site, "");
    assert_eq!(sized.kept(), ["pve1", "pve2", "pve5"]);
    sized.says(&["standby from pve4 to pve1", "pve5 must stay, since archive is stopped"]);
}

#[test]
fn size_refuses_while_a_host_is_silent_unless_it_is_gone_for_good() {
    let site = Site::new(quiet(5));
    site.pve().nodes.insert("pve5".into(), false);
    run_size(&site, "").fails_with("pve5 does not answer");
    assert_ne!(size(&site, "--lose pve5").host_of("vm5"), "pve5");
}

#[test]
fn rightsize_takes_no_memory_from_a_vm_whose_use_the_host_cannot_see() {
    let mut pve = quiet(2);
    pve.vm("vm1").config = json!({"hugepages": "1024"});
    let site = Site::new(pve);
    let (mut trace, last) = ("time,vm,cores,vcpus,memory_used_gib\n".to_owned(), Timestamp::now().as_second() / 300);
    for slot in last - 40 * 288..=last {
        let time = Timestamp::from_second(slot * 300).unwrap();
        trace += &format!("{time},vm1,0.1,8,0.15\n{time},vm2,0.1,8,0.15\n");
    }
    site.sandbox.write("trace.csv", trace);
    let rows = site.sandbox.run("rightsize trace.csv --cluster cluster.toml --format csv").succeeds();
    says(&rows, &["vm1,8,1,4.00,4.00,", "vm2,8,1,4.00,2.00,"]);
}

#[test]
fn a_saved_survey_stands_in_for_a_hypervisor_that_cannot_be_reached() {
    let mut pve = quiet(5);
    pve.canned.insert("nodes/pve5/disks/list".into(), json!([{"devpath": "/dev/sdb", "osdid": 1}]));
    let site = Site::new(pve);
    site.sandbox.run("maintenance enter pve2 --no-wait --cluster cluster.toml").succeeds();
    site.sandbox.run("survey --cluster cluster.toml -o site.json").succeeds();
    assert!(!site.sandbox.read("site.json").contains(SECRET));
    let (sized, host) = (size(&site, ""), place(&site, "--memory-gib 4").succeeds());

    // Elsewhere there is neither a token nor the state.
    std::fs::remove_file(site.sandbox.path("token")).unwrap();
    std::fs::remove_dir_all(site.sandbox.path("cluster.state")).unwrap();
    let plan = |flags| site.sandbox.run(&format!("plan {FILES} {flags}"));
    let rightsize = site.sandbox.run("rightsize trace.csv --cluster cluster.toml");
    for refused in [run_size(&site, ""), place(&site, "--memory-gib 4"), plan(""), rightsize] {
        says(&refused.fails_with("cannot ask the hypervisor"), &["--survey", "--offline"]);
    }
    assert_eq!(size(&site, "--survey site.json").written, sized.written);
    assert_eq!(place(&site, "--memory-gib 4 --survey site.json").succeeds(), host);
    says(&plan("--survey site.json").succeeds(), &["move vm2 from pve2"]);
    site.sandbox.write("other.json", site.sandbox.read("site.json").replace("pve5", "pve9"));
    run_size(&site, "--survey other.json").fails_with("this survey has no host \"pve5\"");
}

const APART: &str = "[[anti_affinity]]\npatterns = ['etcd-*']";

#[test]
fn calls_of_place_side_by_side_get_answers_that_fit_together_and_stand() {
    let site = with_rules(Site::new(quiet(5)), APART);
    let names = Vec::from_iter((0..10).map(|n| format!("{}-{n}", if n < 3 { "etcd" } else { "web" })));
    let ask = |name: &String| place(&site, &format!("--memory-gib 12 --name {name}")).succeeds();
    let hosts: Vec<String> = thread::scope(|scope| {
        let calls: Vec<_> = names.iter().map(|name| scope.spawn(|| ask(name))).collect();
        calls.into_iter().map(|call| call.join().unwrap()).collect()
    });
    assert_eq!(BTreeSet::from_iter(&hosts[..3]).len(), 3);
    assert!(hosts.iter().all(|host| hosts.iter().filter(|other| *other == host).count() <= 4), "{hosts:?}");
    assert_eq!(Vec::from_iter(names.iter().map(ask)), hosts);
}

#[test]
fn place_counts_stopped_guests_and_gives_one_that_exists_its_host() {
    let site = with_rules(Site::new(quiet(3)), APART);
    site.pve().vms.extend([(300, stopped("etcd-0", "pve1", 4)), (301, stopped("etcd-1", "pve2", 4))]);
    says(
        &place(&site, "--memory-gib 4 --name etcd-2").fails_with("--ignore-stopped"),
        &[
            "pve1: it must stay apart from etcd-0",
            "pve3: after a failure, no host would be left to restart etcd-0, etcd-1",
        ],
    );
    place(&site, "--memory-gib 4 --name etcd-2 --ignore-stopped").succeeds();
    assert_eq!(
        site.sandbox.run("place --cluster cluster.toml --vcpus 8 --memory-gib 4 --name etcd-1").succeeds(),
        "pve2\n"
    );
}

#[test]
fn place_answers_just_after_guests_have_started_and_on_a_stale_history() {
    let site = Site::new(quiet(3));
    for (id, node) in [(300, "pve1"), (301, "pve2"), (302, "pve3")] {
        site.pve()
            .vms
            .insert(id, Vm { listed: json!({"uptime": 2, "cpu": 0}), ..stopped(&format!("new{id}"), node, 2) });
    }
    place(&site, "--memory-gib 2").succeeds();
    site.sandbox.write("old.csv", "time,vm,cores\n2020-01-01T00:00:00Z,vm1,1\n2020-01-01T00:05:00Z,vm1,1\n");
    place(&site, "--memory-gib 2 --trace old.csv").succeeds();
}

#[test]
fn a_node_in_ha_maintenance_is_no_spare() {
    let mut pve = Pve::new(5, &[("a", "pve1", 0.1), ("b", "pve2", 0.1), ("c", "pve3", 0.1)]);
    pve.vms.values_mut().for_each(|vm| vm.gib = 50);
    pve.ha_maintenance = Some("pve4".into());
    let site = Site::new(pve);
    site.configure("", |host| if host == "pve5" { "power.driver = 'proxmox'".into() } else { String::new() });
    says(&site.plan("").succeeds(), &["Nothing to do"]);
}

#[test]
fn a_written_file_is_sized_with_the_vms_that_have_yet_to_leave_the_retired_hosts() {
    let site = Site::new(quiet(5));
    assert_eq!(size(&site, "").kept().len(), 3);
    site.sandbox.write("cluster.toml", site.sandbox.read("new.toml"));
    assert_eq!(size(&site, "").written.vms.len(), 5);
}
