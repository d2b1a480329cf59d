//! With an account that only reads.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use jiff::{SignedDuration, Timestamp};
use plimsoll_data::Trace;
use plimsoll_import::{ReadOptions, read};
use plimsoll_site::{Bar, Examine, Obstacle};
use plimsoll_tests::{Run, root, shared};
use serde_json::{Value, json};

use crate::mock::says;
use crate::vcenter::{PASSWORD, Vcenter, two_clusters, vm};

fn trace(path: &std::path::Path) -> Trace {
    read(path, &ReadOptions::default()).unwrap().trace
}

#[test]
#[ignore = "needs the simulator of vCenter"]
fn the_readmes_lines_lead_from_one_address_to_a_report_for_each_cluster() {
    let vcenter = two_clusters();
    let (sandbox, readme) = (&vcenter.sandbox, std::fs::read_to_string(root().join("README.md")).unwrap());
    let lines = readme.lines().filter_map(|line| line.strip_prefix("plimsoll ")?.split(" #").next());
    let line = |start: &str| lines.clone().find(|line| line.starts_with(start)).unwrap().to_owned();
    let init = line("init https://vcenter")
        .replace("https://vcenter", &vcenter.url)
        .replace("plimsoll@vsphere.local", "reader");
    says(&sandbox.run(&format!("init {}", vcenter.url)).stdout, &["Read-only"]);
    sandbox.run(&init).fails_with("the password was not sent");
    assert_eq!(vcenter.control(json!({}))["Logins"], 0);

    let found = sandbox.run(&format!("{init} --fingerprint {}", vcenter.fingerprint)).succeeds();
    says(&found, &["Hosts: 8. Running guests: 24", "DRS is automatic in west", "it lacks Resource.ColdMigrate"]);
    sandbox.run(&line("import live.toml")).succeeds();
    says(&sandbox.run(&line("size trace.csv.gz --cluster live.toml")).succeeds(), &["The 2 clusters need"]);
    says(&sandbox.read("size.html"), &["east", "west"]);
    let merged = sandbox.run("size trace.csv.gz --cluster live.toml --merge west,east").succeeds();
    says(&merged, &["east-1 and east-2 must stay, since east-vm2"]);
    says(&sandbox.run("rightsize trace.csv.gz --cluster live.toml").succeeds(), &["east-vm3"]);
    let at = Timestamp::now() - SignedDuration::from_hours(3);
    let why = sandbox.run(&format!("why east-vm3 --at {at} --trace trace.csv.gz --cluster live.toml")).succeeds();
    says(&why, &["It was not CPU contention", "1 % of the time (CPU Ready)"]);
    let seen = vcenter.control(json!({}));
    assert!(seen["Sessions"] == 0 && seen["Pages"].as_u64() > Some(5) && seen["Changes"].is_null(), "{seen}");
    assert!(!sandbox.read("live.toml").contains(PASSWORD));
}

#[test]
#[ignore = "needs ../shared, the simulator of vCenter"]
fn the_import_has_the_means_that_vcenter_keeps_and_that_pyvmomi_reads() {
    let site = trace(&shared("bench/site/trace.csv.gz"));
    let series = |vm: &plimsoll_data::Vm| {
        Vec::from_iter(vm.usage.iter().map(|&cores| if cores.is_nan() { -1.0 } else { f64::from(cores) }))
    };
    let served = BTreeMap::from_iter(site.vms().iter().take(200).map(|vm| (vm.name.clone(), series(vm))));
    let vms = served
        .iter()
        .zip(0..)
        .map(|((name, cores), n)| json!({"Name": name, "Host": n % 8, "Vcpus": 32, "Mib": 4096, "Cores": cores}));
    let vcenter = Vcenter::start(8, json!([{"Name": "site", "Vms": Value::from_iter(vms)}])).init("reader");
    vcenter.control(json!({"MostMetrics": 20}));
    vcenter.sandbox.run("import cluster.toml -o trace.csv.gz").succeeds();
    assert!((1..5).contains(&vcenter.control(json!({}))["RefusedQueries"].as_u64().unwrap()));

    let imported = trace(&vcenter.sandbox.path("trace.csv.gz"));
    let (grid, mut lengths) = (imported.grid(), BTreeSet::new());
    assert!(imported.vms().len() == 200 && grid.days() > 29.5, "{grid:?}");
    for vm in imported.vms() {
        let cores = &served[&vm.name];
        for index in (0..grid.len()).step_by(7).filter(|&index| vm.sample(index).is_some()) {
            let steps = (vm.mean_seconds(index, grid) / 300) as usize;
            let end = (grid.slot(index).0 as usize).next_multiple_of(steps);
            let ago = |slot: usize| grid.slot(grid.len() - 1).0 as usize - slot;
            let known = Vec::from_iter(
                (end + 1 - steps..=end)
                    .map(|slot| cores[cores.len() - 1 - ago(slot) % cores.len()])
                    .filter(|it| *it >= 0.0),
            );
            let mean = known.iter().sum::<f64>() / known.len() as f64;
            // Where a finer interval covers part of a mean, the rest of it is worked out from both.
            let is_on_a_seam = (index..grid.len().min(index + steps))
                .any(|later| vm.mean_seconds(later, grid) as usize != 300 * steps);
            assert!(
                is_on_a_seam || (f64::from(vm.usage[index]) - mean).abs() < 0.002,
                "{} at {}",
                vm.name,
                grid.time(index)
            );
            lengths.insert(300 * steps);
        }
    }
    assert_eq!(Vec::from_iter(lengths), [300, 1800, 7200]);

    let mut peer = Command::new(root().join("target/pyvmomi/bin/python"));
    peer.arg(root().join("tests/vcenter/peer.py")).args([vcenter.url.rsplit(':').next().unwrap(), PASSWORD]);
    let printed = Run::of(&mut peer).succeeds();
    assert!(printed.lines().count() > 200 * 270);
    for line in printed.lines() {
        let (id, figures) = line.split_once(' ').unwrap();
        let [end, mhz, ms, kib] = Vec::from_iter(figures.split(' ').map(|it| it.parse::<f64>().unwrap()))[..] else {
            panic!("{line}")
        };
        let (vm, index) = (
            &imported.vms()[imported.position(id).unwrap()],
            grid.count_before(Timestamp::from_second(end as i64).unwrap()),
        );
        let ours = [vm.usage[index], vm.ready.as_ref().unwrap()[index], vm.memory_used().unwrap()[index]];
        let theirs = [mhz / 2000.0, ms / 3000.0 / 32.0, kib / 1024.0 / 1024.0];
        assert!(
            mhz < 0.0 || ours.into_iter().zip(theirs).all(|(ours, theirs)| (f64::from(ours) - theirs).abs() < 0.01),
            "{line}: {ours:?}"
        );
    }
}

#[test]
#[ignore = "needs the simulator of vCenter"]
fn the_survey_has_rules_and_devices_leaves_out_agents_and_outlasts_its_session() {
    let with = |mut vm: Value, key: &str| (vm[key] = json!(true), vm).1;
    let vms = json!([
        vm("a", 0, 1.0),
        vm("b", 1, 1.0),
        with(vm("gpu", 1, 1.0), "Device"),
        with(vm("setup", 1, 1.0), "Cd"),
        with(vm("vCLS-1", 2, 0.1), "Agent")
    ]);
    let vcenter =
        Vcenter::start(3, json!([{"Name": "c", "Vms": vms, "Apart": ["a", "b"], "Bound": ["a"]}])).init("reader");
    let cluster = plimsoll_drivers::load(&vcenter.sandbox.path("cluster.toml")).unwrap();
    let driver = plimsoll_drivers::hypervisor(&cluster).unwrap();
    let survey = driver.survey(Examine::All, &BTreeMap::new()).unwrap();
    let guest = |name: &str| survey.guests.iter().find(|guest| guest.name == name).unwrap();
    assert_eq!((survey.guests.len(), &survey.apart), (4, &vec![vec![guest("a").id.clone(), guest("b").id.clone()]]));
    assert_eq!(guest("a").barred, [("c-3".to_owned(), Bar::Rule("the DRS rule licence".into()))].into());
    assert!(guest("a").cannot_restart.contains("c-3") && guest("b").barred.is_empty());
    assert_eq!(guest("gpu").stuck, Some(Obstacle::Device("PCI device 0".into())));
    assert_eq!((&guest("setup").stuck, &guest("b").stuck), (&Some(Obstacle::LocalCd("CD/DVD drive 1".into())), &None));

    let logins = vcenter.control(json!({"Expire": true}))["Logins"].as_u64().unwrap();
    assert_eq!(driver.survey(Examine::All, &BTreeMap::new()).unwrap(), survey);
    drop(driver);
    let after = vcenter.control(json!({}));
    assert_eq!((&after["Logins"], &after["Sessions"]), (&json!(logins + 1), &json!(0)));
}

#[test]
#[ignore = "needs the simulator of vCenter"]
fn a_wrong_password_is_tried_once_and_a_disconnected_host_is_not_empty() {
    let vcenter = two_clusters().init("reader");
    vcenter.control(json!({"Disconnect": "east-2"}));
    vcenter.sandbox.run("check --cluster cluster.toml").fails_with("checks failed");
    let imported = vcenter.sandbox.run("import cluster.toml -o trace.csv.gz");
    says(&(imported.stdout + &imported.stderr), &["east-2: vCenter reports it not responding"]);
    vcenter.sandbox.run("size trace.csv.gz --cluster cluster.toml").fails_with("east-2");

    vcenter.sandbox.write("vcenter.password", "wrong-secret");
    let checked = vcenter.sandbox.run("check --cluster cluster.toml").stdout;
    assert!(checked.contains("InvalidLogin") && !checked.contains("wrong-secret"), "{checked}");
    assert_eq!(vcenter.control(json!({}))["WrongLogins"], 1);
}

#[test]
#[ignore = "needs the simulator of vCenter"]
fn a_vm_that_cannot_be_read_keeps_its_room_and_its_host() {
    let mut unreadable = vm("lost", 3, 1.0);
    unreadable["Unreadable"] = true.into();
    let vcenter = Vcenter::start(4, json!([{"Name": "east", "Vms": [vm("web", 0, 1.0), unreadable]}])).init("reader");
    vcenter.sandbox.run("import cluster.toml -o trace.csv.gz").succeeds();
    let sized = vcenter.sandbox.run("size trace.csv.gz --cluster cluster.toml --format json").succeeds();
    let sized: serde_json::Value = serde_json::from_str(&sized).unwrap();
    assert_eq!((&sized["vms"], &sized["must_stay"]), (&json!(2), &json!(["east-4"])), "{sized}");
}
