//! The cluster file.

use std::collections::BTreeMap;

use plimsoll_data::Cluster;
use plimsoll_data::cluster::{HostSize, starter};

#[test]
fn the_frozen_file_opens_and_survives_being_written() {
    let cluster: Cluster = include_str!("../frozen/cluster-v1.toml").parse().unwrap();
    assert_eq!(
        (cluster.hosts[0].cores, cluster.vm("web").unwrap().id(), cluster.rules.max_moves),
        (23.5, "qemu/100", Some(10))
    );
    assert_eq!(cluster.to_toml().unwrap().parse::<Cluster>().unwrap(), cluster);
    let libvirt: Cluster = include_str!("../frozen/cluster-libvirt-v1.toml").parse().unwrap();
    assert_eq!(libvirt.hosts[0].drivers["libvirt"].text("uri"), Some("qemu+ssh://h1.example/system"));
}

#[test]
fn mistakes_are_named_with_their_line_and_a_suggestion() {
    for (text, cause) in [
        ("[[host]]\nname = 'a'\ncoers = 4", "line 3: unknown key `coers`; did you mean `cores`?"),
        ("[[host]]\nname = 'a'\ncores = '4'", "line 3: invalid type: string \"4\", expected a number"),
        ("spare_hosts\u{a0}= 1", "U+00A0"),
        ("host = [{ name = 'a', cores = nan }]", "`cores` is NaN"),
        (
            "host = [{ name = 'alpha', cores = 4 }]\nvm = [{ name = 'v', vcpus = 1, host = 'Alpha' }]",
            "did you mean \"alpha\"",
        ),
        ("version = 2\nnew_key = 1", "this file has version 2"),
    ] {
        let error = text.parse::<Cluster>().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_starter_file_has_room_for_the_vms_that_remain_and_owns_up_to_its_guesses() {
    let trace = crate::read("time,vm,cores\n2026-03-20,gone,1\n2026-03-25,a,4.2\n2026-03-25,b,3\n").trace;
    let text =
        starter(Some(&trace), Cluster::default(), &BTreeMap::new(), HostSize { cores: Some(8.0), memory_gib: None })
            .unwrap();
    let cluster: Cluster = text.parse().unwrap();
    assert_eq!(cluster.vms.iter().map(|vm| (&*vm.name, vm.vcpus)).collect::<Vec<_>>(), [("a", 4), ("b", 3)]);
    assert_eq!(cluster.hosts.len(), 3);
    assert!(text.contains("made up") && text.contains("a guess from their highest usage: 2"), "{text}");
}

#[test]
fn a_starter_file_keeps_what_is_known_reserves_memory_and_pins_containers() {
    let trace =
        crate::read("time,vm,id,cores,vcpus,host\n2026-03-25,a,qemu/1,90,96,h1\n2026-03-25,pg,lxc/2,3,4,h2\n").trace;
    let known = "spare_hosts = 2\nhost = [{ name = 'h1', cores = 100, memory_gib = 256 }, { name = 'h2', cores = 8 }]\n\
                 vm = [{ name = 'A', vcpus = 96, memory_gib = 8 }]";
    let cluster: Cluster =
        starter(Some(&trace), known.parse().unwrap(), &BTreeMap::new(), HostSize::default()).unwrap().parse().unwrap();
    let hosts: Vec<_> = cluster.hosts.iter().map(|host| (host.cores, host.memory_reserve_gib)).collect();
    assert_eq!((cluster.spare_hosts, hosts), (2, vec![(100.0, Some(16.0)), (8.0, None)]));
    let vms: Vec<_> = cluster.vms.iter().map(|vm| (&*vm.name, vm.host.as_deref(), vm.pinned)).collect();
    assert_eq!(vms, [("A", Some("h1"), false), ("pg", Some("h2"), true)]);
}
