//! A host for one new VM, from files.

use plimsoll_tests::{Run, Sandbox};

use super::{FLEET, Fleet, edit};

fn place(sandbox: &Sandbox, flags: &str) -> Run {
    sandbox.run(&format!("place --cluster cluster.toml --vcpus 2 {flags}"))
}

#[test]
fn it_prints_the_emptiest_host_or_with_history_the_quietest() {
    // h0 and h1 have two idle VMs each, and h2 has one that is busy.
    let sandbox = Fleet { hosts: 3, vms: 5, ..FLEET }.with(|vm, _| if vm == 2 { 3.9 } else { 0.1 + vm as f64 / 10.0 });
    assert_eq!(place(&sandbox, "--memory-gib 4").succeeds(), "h2\n");
    assert_eq!(place(&sandbox, "--memory-gib 4 --trace trace.csv --format json").succeeds(), "{\"host\":\"h0\"}\n");
}

#[test]
fn it_obeys_the_rules_that_select_the_new_vm() {
    let rules = "[[anti_affinity]]\nvms = ['vm0']\npatterns = ['db-*']\n[[host_rule]]\ntags = ['sql']\nnot_on = ['h1']";
    let sandbox = Fleet { hosts: 4, vms: 4, rules, ..FLEET }.with(|_, _| 0.1);
    for (flags, host) in [("", "h0\n"), ("--name db-2", "h1\n"), ("--name db-2 --tag sql", "h2\n")] {
        assert_eq!(place(&sandbox, &format!("--memory-gib 4 {flags}")).succeeds(), host);
    }
    edit(&sandbox, "name = 'h0'", "name = 'h0'\nmaintenance = true");
    assert_eq!(place(&sandbox, "--memory-gib 4").succeeds(), "h1\n");
}

#[test]
fn offline_answers_leave_out_a_host_that_was_put_in_maintenance() {
    let sandbox = Fleet { hosts: 4, vms: 4, ..FLEET }.with(|_, _| 0.1);
    for host in 0..4 {
        edit(&sandbox, &format!("name = 'h{host}'"), &format!("name = 'h{host}'\nlibvirt.uri = 'test:///h{host}'"));
    }
    assert_eq!(place(&sandbox, "--memory-gib 4 --offline").succeeds(), "h0\n");
    sandbox.run("maintenance enter h0 --no-wait --cluster cluster.toml").succeeds();
    assert_eq!(place(&sandbox, "--memory-gib 4 --offline").succeeds(), "h1\n");
    let plan = sandbox.run("plan --cluster cluster.toml --offline --trace trace.csv").succeeds();
    assert!(plan.contains("move vm0 from h0"), "{plan}");
}

#[test]
fn it_says_why_no_host_will_do() {
    let sandbox = Fleet { hosts: 2, vms: 2, vm_gib: 30.0, ..FLEET }.with(|_, _| 0.1);
    place(&sandbox, "--memory-gib 40").fails_with("h1: it needs 40 GiB of memory");
    place(&sandbox, "--memory-gib 10").fails_with("N+1");
    place(&sandbox, "--memory-gib 1 --name vm1").fails_with("already a VM");
}

#[test]
fn it_takes_no_cluster_for_empty_whose_placement_it_does_not_know() {
    let (sandbox, host) = (Sandbox::new(), "[[host]]\nname = 'h0'\ncores = 8\n");
    sandbox.write("cluster.toml", format!("spare_hosts = 0\n{host}"));
    assert_eq!(place(&sandbox, "--memory-gib 4").succeeds(), "h0\n");
    for unknown in ["libvirt.uri = 'test:///default'", "[[vm]]\nname = 'a'\nvcpus = 1"] {
        sandbox.write("cluster.toml", format!("spare_hosts = 0\n{host}{unknown}"));
        place(&sandbox, "--memory-gib 4 --offline").fails_with("it is unknown how full the hosts are");
    }
}
