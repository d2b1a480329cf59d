//! What Proxmox does not warn of, from the plan to the request, on the mock cluster.

use serde_json::json;

use crate::mock::{Fate, Pve, Site, says};

#[test]
fn a_node_in_ha_maintenance_can_be_drained_and_a_cloud_init_drive_needs_no_flag() {
    let mut pve = Pve::new(3, &[("db", "pve2", 0.5)]);
    pve.ha_maintenance = Some("pve2".into());
    pve.vm("db").config = json!({"ide2": "local-lvm:vm-100-cloudinit,media=cdrom"});
    pve.vm("db").preconditions = json!({"local_disks": [{"volid": "local-lvm:vm-100-cloudinit", "cdrom": 1}]});
    let site = Site::new(pve);
    site.plan("--drain pve2").succeeds();
    site.apply().succeeds();
    assert_eq!(site.pve().migrations, ["with-conntrack-state=1"]);
}

#[test]
fn connections_are_carried_only_between_nodes_that_can_and_no_vm_goes_to_an_older_qemu() {
    let mut pve = Pve::new(2, &[("db", "pve1", 0.5)]);
    pve.old = vec!["pve1"];
    let site = Site::new(pve);
    site.plan("--drain pve1").succeeds();
    site.apply().succeeds();
    assert_eq!(site.pve().migrations, [""]);
    // The mock has it restarted there, on the newer machine type.
    site.sandbox
        .write("cluster.toml", site.sandbox.read("cluster.toml").replace("[acting]", "[acting]\nstate_dir = 'new'"));
    site.plan("--drain pve2").fails_with("pve2 cannot be drained");
    site.pve().vm("db").listed = json!({"running-machine": "pc-i440fx-9.2+pve1"});
    site.plan("--drain pve2").succeeds();
    site.apply().succeeds();
    assert_eq!(site.pve().migrations, ["", ""]);
}

#[test]
fn a_local_disk_moves_only_when_the_operator_allows_it() {
    let mut pve = Pve::new(3, &[("db", "pve2", 0.5)]);
    pve.vm("db").config = json!({"scsi0": "local-lvm:vm-100-disk-0,size=32G"});
    pve.vm("db").preconditions = json!({"local_disks": [{"volid": "local-lvm:vm-100-disk-0", "cdrom": 0}]});
    let site = Site::new(pve);
    says(&site.plan("--drain pve2").stdout, &["`move_local_disks = true` would let it move"]);
    site.sandbox.write("cluster.toml", format!("rules.move_local_disks = true\n{}", site.sandbox.read("cluster.toml")));
    site.plan("--drain pve2").succeeds();
    site.apply().succeeds();
    assert_eq!(site.pve().migrations, ["with-conntrack-state=1 with-local-disks=1"]);
}

#[test]
fn a_failed_move_is_told_in_the_targets_own_words() {
    let mut pve = Pve::new(2, &[("db", "pve2", 0.5)]);
    pve.vm("db").fate = Fate::IsTurnedAway;
    let site = Site::new(pve);
    site.plan("--drain pve2").succeeds();
    site.apply().fails_with("migration problems; [pve1] bridge 'vmbr0' does not exist; ERROR: online migrate failure");
}

#[test]
fn a_duty_that_arises_after_the_plan_or_cannot_be_ruled_out_stops_the_shutdown() {
    let site = Site::new(Pve::new(5, &[("db", "pve1", 0.5), ("secret", "pve1", 0.1)]));
    site.configure("", |node| if node == "pve5" { "power.driver = 'proxmox'".into() } else { String::new() });
    site.pve().vm("secret").listed = json!({"hidden": 1});
    says(&site.plan("").succeeds(), &["switch off pve5", "the token may not see qemu/101"]);

    site.pve().canned.insert("cluster/replication".into(), json!([{"guest": 100, "id": "100-0", "target": "pve5"}]));
    site.apply().fails_with("will not switch off pve5: it holds the replica of db");
    site.pve().canned.clear();
    site.pve().refused.insert("nodes/pve5/ceph/mon".into(), (500, "got timeout"));
    says(&site.apply().fails_with("will not switch off pve5: it may run a Ceph service"), &["got timeout"]);
    site.pve().refused.clear();
    site.pve().vm("secret").node = "pve5".into();
    site.apply().fails_with("qemu/101");
    assert_eq!(site.changes().len(), 0);
}

#[test]
fn sleepers_are_woken_through_another_node_when_the_first_has_died() {
    let site = Site::new(Pve::new(7, &[("db", "pve1", 0.5)])).with_power();
    let [first, second, third] = [2, 3, 4].map(|node| site.door(node));
    let file = site.sandbox.read("cluster.toml");
    let own = file.lines().find(|line| line.starts_with("url = ")).unwrap();
    let doors = format!("url = '{}'\nfallback_urls = ['{}', '{}']", first.url(), second.url(), third.url());
    site.sandbox.write("cluster.toml", file.replace(own, &doors));

    // Two of the three stay on, so that one may fail.
    site.pilot("--moves --power pve2,pve3,pve4");
    assert_eq!(site.changes(), ["shut down pve4"]);
    drop((first, third));
    site.pve().nodes.insert("pve2".into(), false);
    site.sandbox.run("wake --cluster cluster.toml");
    assert_eq!(site.changes(), ["shut down pve4", "wake pve4"]);
}
