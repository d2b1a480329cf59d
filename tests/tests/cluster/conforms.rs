//! What every hypervisor driver must do, and the simulator too.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_data::Cluster;
use plimsoll_site::{Examine, Host, Hypervisor, Intent, Route, Survey, Task, Whereabouts};
use plimsoll_tests::wait_for;

/// The cluster has a VM called `db`, which can move from its first host to its second. `pass_time` lets a move go on,
/// and `silence` cuts the second host off.
pub(crate) fn conforms(driver: &dyn Hypervisor, cluster: &Cluster, pass_time: impl Fn(), silence: impl FnOnce()) {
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
