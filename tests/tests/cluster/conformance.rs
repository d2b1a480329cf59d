//! Each driver against [`conforms`]. A new one adds a test here, or in a suite of its own.

use std::time::Duration;

use jiff::Timestamp;
use plimsoll_drivers::simulated::{Simulated, Supply};
use plimsoll_tests::Sandbox;
use plimsoll_tests::libvirt::{Lab, Load};

use crate::conforms::conforms;
use crate::mock::{Pve, Site};
use crate::virsh::describe;

#[test]
fn the_simulator_conforms() {
    let hosts = ["h1", "h2", "h3"].map(|name| format!("[[host]]\nname = '{name}'\ncores = 8\nmemory_gib = 64\n"));
    let text = hosts.concat() + "[[vm]]\nname = 'db'\nvcpus = 2\nmemory_gib = 4\nhost = 'h1'";
    let simulated = Simulated::new(text.parse().unwrap(), Timestamp::now(), |_, _| 0.5);
    let silence = || simulated.with_world(|world| world.machines.get_mut("h2").unwrap().power = Supply::Off);
    conforms(&simulated, simulated.cluster(), || simulated.sleep(Duration::from_secs(10)), silence);
}

#[test]
fn the_proxmox_driver_conforms_on_the_mock() {
    let site = Site::new(Pve::new(3, &[("db", "pve1", 0.5)]));
    let cluster = plimsoll_drivers::load(&site.sandbox.path("cluster.toml")).unwrap();
    let silence = || _ = site.pve().nodes.insert("pve2".into(), false);
    conforms(&*plimsoll_drivers::hypervisor(&cluster).unwrap(), &cluster, || (), silence);
}

#[test]
#[ignore = "needs libvirt and QEMU"]
fn the_libvirt_driver_conforms_on_real_daemons() {
    let (sandbox, mut lab) = (Sandbox::new(), Lab::start(2));
    lab.hosts[0].start_guest("db", 1, Load::Idle);
    let keys = "libvirt = { shared_storage = ['/tmp'], migrate_flags = ['--unsafe'] }";
    let cluster =
        plimsoll_drivers::load(&sandbox.write("cluster.toml", format!("{keys}\n{}", describe(&lab)))).unwrap();
    conforms(&*plimsoll_drivers::hypervisor(&cluster).unwrap(), &cluster, || (), || lab.hosts[1].stop_daemon());
}
