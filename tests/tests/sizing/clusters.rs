//! Several clusters in one file.

use plimsoll_data::Cluster;
use plimsoll_tests::Sandbox;
use serde_json::json;

use super::{FLEET, Fleet, edit};

/// The even hosts are `east` and the odd ones `west`, but the last is `idle` and has no VM.
fn three() -> Sandbox {
    let sandbox = Fleet { hosts: 7, vms: 6, ..FLEET }.with(|_, _| 0.1);
    for host in 0..7 {
        let cluster = if host == 6 { "idle" } else { ["east", "west"][host % 2] };
        edit(&sandbox, &format!("name = 'h{host}'"), &format!("name = 'h{host}'\ncluster = '{cluster}'"));
    }
    sandbox
}

#[test]
fn each_is_sized_by_itself_and_the_total_is_given() {
    let sandbox = three();
    let result = super::json(&sandbox, "size", "--policy history --write-cluster new.toml --report page.html");
    let needed = |at: usize| &result["clusters"][at]["hosts_needed"];
    assert_eq!([&result["hosts_needed"], needed(0), needed(1), needed(2)], [6, 2, 2, 2]);
    let (old, new) =
        (Cluster::load(&sandbox.path("cluster.toml")).unwrap(), Cluster::load(&sandbox.path("new.toml")).unwrap());
    let cluster_of =
        |file: &Cluster, vm: &str| file.host(file.vm(vm).unwrap().host.as_ref().unwrap()).unwrap().cluster.clone();
    assert!(old.vms.iter().all(|vm| cluster_of(&old, &vm.name) == cluster_of(&new, &vm.name)));
    assert!(new.host("idle-new-1").is_some() && sandbox.read("page.html").contains("Cluster west"));
    let merged = super::json(&sandbox, "size", "--fixed --merge east,west,idle --report page.html");
    assert_eq!(merged["hosts_needed"], json!(2));
    assert!(sandbox.read("page.html").contains("Take care: this holds only once east, west and idle are one cluster"));
}

#[test]
fn a_new_vm_goes_to_the_cluster_that_is_asked_for_and_an_old_one_must_have_one() {
    let sandbox = three();
    let place = |flags| sandbox.run(&format!("place --cluster cluster.toml --vcpus 2 --memory-gib 4 {flags}"));
    assert_eq!([place("").succeeds(), place("--in west").succeeds()], ["h0\n", "h1\n"]);
    place("--in wets").fails_with("did you mean \"west\"");
    edit(&sandbox, "host = 'h0'", "");
    sandbox
        .run("size trace.csv --cluster cluster.toml --fixed")
        .fails_with("it is unknown which cluster \"vm0\" is in");
}
