//! What every hypervisor driver must do, and the simulator too. A new driver adds one test here.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use plimsoll_data::Cluster;
use plimsoll_drivers::simulated::{Simulated, Supply};
use plimsoll_site::{Examine, Host, Hypervisor, Intent, Route, Survey, Task, Whereabouts};
use plimsoll_tests::libvirt::{Lab, Load};
use plimsoll_tests::{Sandbox, wait_for};

use crate::mock::{Pve, Site};
use crate::virsh::describe;

/// The cluster has a VM called `db`, which can move from its first host to its second. `pass_time` lets a move go on,
/// and `silence` cuts the second host off.
fn conforms(driver: &dyn Hypervisor, cluster: &Cluster, pass_time: impl Fn(), silence: impl FnOnce()) {
    let hosts: Vec<&str> = cluster.hosts.iter().map(|host| &*host.name).collect();
    let (from, to) = (hosts[0], hosts[1]);
    let look = |examine| driver.survey(examine, &BTreeMap::new()).unwrap();
    let places = |survey: &Survey| BTreeSet::from_iter(survey.guests.iter().map(|it| (it.id.clone(), it.host.clone())));

    // A survey has every host and each guest once, and is the same after it has been saved.
    let whole = look(Examine::All);
    assert!(whole.hosts.keys().eq(&hosts) && !whole.partial && whole.standstill.is_none(), "{whole:?}");
    assert!(hosts.iter().all(|host| whole.up(host).is_some_and(|it| it.cpus > 0 && it.memory_gib > 0.0)));
    assert_eq!(BTreeSet::from_iter(whole.guests.iter().map(|guest| &guest.id)).len(), whole.guests.len());
    assert_eq!(serde_json::from_str::<Survey>(&serde_json::to_string(&whole).unwrap()).unwrap(), whole);
    let db = whole.on(from).find(|guest| guest.name == "db").unwrap();
    assert!(
        db.vcpus > 0 && db.memory_gib > 0.0 && !db.migrating && db.stuck.is_none() && db.barred.is_empty(),
        "{db:?}"
    );

    // A quicker look agrees with it, and says if it leaves hosts out.
    assert_eq!(places(&look(Examine::None)), places(&whole));
    let part = look(Examine::Only(&hosts[..1]));
    assert!(part.on(from).any(|guest| guest.id == db.id) && (part.partial || part.hosts.len() == hosts.len()));
    assert_eq!((driver.occupants(from), driver.occupants(to)), (Ok(vec!["db".into()]), Ok(vec![])));
    let findings = driver.check(Intent { hosts: &hosts, moves: true, switched: &[], only_asks: true });
    assert!(findings.iter().all(|finding| !finding.is_fatal()), "{findings:?}");

    // A move that was never asked for is not under way, and one that was lands.
    let route = Route { vm: db.id.clone(), name: db.name.clone(), from: from.into(), to: to.into() };
    assert_eq!((driver.task(&route, None), driver.locate(&route)), (Ok(Task::Lost), Ok(Whereabouts::On(from.into()))));
    let task = driver.start(&route).unwrap();
    let ended = wait_for("the move to end", || {
        pass_time();
        driver.task(&route, task.as_deref()).ok().filter(|task| *task != Task::Running)
    });
    assert_eq!((ended, driver.locate(&route)), (Task::Ended, Ok(Whereabouts::On(to.into()))));
    (0..2).for_each(|_| driver.complete(&route, task.as_deref()).unwrap());
    let after = look(Examine::All);
    assert_eq!(Vec::from_iter(after.guests.iter().filter(|it| it.id == db.id).map(|it| &*it.host)), [to]);

    // A silent host is neither missing nor empty.
    silence();
    let blind = look(Examine::All);
    assert!(matches!(blind.hosts[to], Host::Silent(_)) && blind.up(from).is_some(), "{blind:?}");
    assert!(driver.answers(to) != Ok(true) && driver.answers(from) == Ok(true) && driver.occupants(to).is_err());
}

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
fn the_libvirt_driver_conforms_on_real_daemons() {
    let (sandbox, mut lab) = (Sandbox::new(), Lab::start(2));
    lab.hosts[0].start_guest("db", 1, Load::Idle);
    let keys = "libvirt = { shared_storage = ['/tmp'], migrate_flags = ['--unsafe'] }";
    let cluster =
        plimsoll_drivers::load(&sandbox.write("cluster.toml", format!("{keys}\n{}", describe(&lab)))).unwrap();
    conforms(&*plimsoll_drivers::hypervisor(&cluster).unwrap(), &cluster, || (), || lab.hosts[1].stop_daemon());
}
