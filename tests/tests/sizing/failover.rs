//! Advice costs no VM its failover, and names each that has none.

use std::collections::BTreeSet;

use plimsoll_data::Cluster;
use plimsoll_tests::Sandbox;
use serde_json::{Value, json};

use super::{FLEET, Fleet, edit};

fn size(sandbox: &Sandbox, flags: &str) -> (Value, Cluster) {
    let result = super::json(sandbox, "size", &format!("--fixed --write-cluster new.toml {flags}"));
    (result, Cluster::load(&sandbox.path("new.toml")).unwrap())
}

const APART: &str = "[[anti_affinity]]\nvms = ['vm0', 'vm1', 'vm2']";

#[test]
fn vms_that_stay_apart_by_rack_keep_a_second_host_in_each() {
    let sandbox = Fleet { rules: APART, ..FLEET }.with(|_, _| 0.1);
    edit(&sandbox, "'vm2']", "'vm2']\nby = 'rack'");
    for host in 0..6 {
        edit(&sandbox, &format!("name = 'h{host}'"), &format!("name = 'h{host}'\nrack = 'r{}'", host % 3));
    }
    let (result, _) = size(&sandbox, "");
    assert_eq!(result["hosts_needed"], 6);
    assert!(result["answer"][1].as_str().unwrap().contains("would have no host to restart on"), "{}", result["answer"]);
}

#[test]
fn copies_obey_the_rules_of_their_original() {
    let sandbox = Fleet { rules: APART, ..FLEET }.with(|_, _| 0.1);
    let (result, written) = size(&sandbox, "--add vm0=3");
    assert_eq!((&result["hosts_needed"], written.anti_affinity[0].vms.len()), (&json!(7), 3));
}

#[test]
fn a_group_that_cannot_be_kept_apart_stays_as_spread_as_it_is() {
    let rules = "[[anti_affinity]]\nname = 'front'\npatterns = ['vm*']";
    let (result, _) = size(&Fleet { hosts: 4, vms: 20, rules, ..FLEET }.with(|_, _| 0.1), "");
    assert_eq!(
        (&result["hosts_needed"], &result["moves"], &result["no_failover"]),
        (&json!(4), &json!([]), &json!([]))
    );
    assert!(result["answer"][1].as_str().unwrap().contains("the rule \"front\""), "{}", result["answer"]);
}

#[test]
fn a_vm_that_fits_one_host_alone_is_named() {
    let sandbox = FLEET.with(|_, _| 0.1);
    edit(&sandbox, "memory_gib = 64", "memory_gib = 128");
    edit(&sandbox, "memory_gib = 4\n", "memory_gib = 100\n");
    assert_eq!(size(&sandbox, "").0["no_failover"], json!(["vm0"]));
    let placed = sandbox.run("place --cluster cluster.toml --vcpus 1 --memory-gib 1");
    assert!(placed.stderr.contains("no host could restart vm0"), "{}", placed.stderr);
}

#[test]
fn two_spares_cover_any_two_hosts() {
    // Two hosts hold 40 GiB each in one piece, and only one other has such a gap.
    let sandbox = Fleet { hosts: 7, vms: 7, vm_gib: 26.0, rules: "spare_hosts = 2", ..FLEET }.with(|_, _| 0.1);
    for (vm, gib) in [(2, 1), (5, 40), (6, 40)] {
        edit(
            &sandbox,
            &format!("'vm{vm}'\nvcpus = 4\nmemory_gib = 26"),
            &format!("'vm{vm}'\nvcpus = 4\nmemory_gib = {gib}"),
        );
    }
    let placed = sandbox.run("place --cluster cluster.toml --vcpus 1 --memory-gib 1");
    assert!(placed.stderr.contains("cannot take over from a failure (N+2)"), "{}", placed.stderr);
}

#[test]
fn a_vm_that_must_be_stopped_is_not_also_moved_live() {
    let mut stopped_any = false;
    for seed in 0..12 {
        let sandbox = Fleet { hosts: 3, vms: 6, vm_gib: 29.0, rules: "spare_hosts = 0", ..FLEET }
            .with(|vm, _| if [0, 3].contains(&((vm + seed) % 6)) { 3.9 } else { 0.1 + (vm * seed % 5) as f64 / 2.0 });
        let (result, _) = size(&sandbox, "");
        let moves = result["moves"].as_array().unwrap();
        let vms = |stopped: bool| {
            BTreeSet::from_iter(moves.iter().filter(|it| it["stopped"] == stopped).map(|it| it["vm"].as_str()))
        };
        assert!(vms(true).is_disjoint(&vms(false)), "{moves:?}");
        stopped_any |= !vms(true).is_empty();
    }
    assert!(stopped_any);
}
