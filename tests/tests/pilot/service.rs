//! What outlives a kill, what goes on during a migration, and who is told.

use std::net::TcpListener;

use plimsoll_tests::wait_for;
use serde_json::json;

use crate::mock::{Fate, says};
use crate::rig::{Pilot, Receiver, cluster, crowded};

#[test]
fn a_kill_loses_no_sample_pause_or_maintenance() {
    let site = crowded();
    let stored = || site.sandbox.run("import cluster.toml -o -").succeeds();
    // Killed as soon as each part of its start has begun: the store, the first reading, and the hypervisor's past.
    let exists = |file: &str| site.sandbox.path("cluster.state").join(file).exists();
    let has_a_past = |pilot: &Pilot| crate::damage::samples(pilot) > 50;
    let signs: [&dyn Fn(&Pilot) -> bool; 3] = [&|_| exists("history"), &|_| exists("seen.json"), &has_a_past];
    for sign in signs {
        let pilot = Pilot::start(&site.sandbox, "");
        wait_for("the moment to kill", || sign(&pilot).then_some(()));
    }
    let pilot = Pilot::start(&site.sandbox, "");
    pilot.plan("advice");
    // From here on, only the store has a history to import.
    site.pve().canned.clear();
    let before = stored();
    assert!(before.lines().count() > 3 * 82, "{before}");
    assert_eq!(["/v1/pause", "/v1/hosts/pve2/maintenance/enter"].map(|path| pilot.post(path).0), [200; 2]);
    drop(pilot);

    let pilot = Pilot::start(&site.sandbox, "--moves");
    pilot.plan("paused");
    let (status, after) = (pilot.get("/v1/status"), stored());
    assert_eq!((&status["paused"]["by"], &status["hosts"][1]["in_maintenance"]), (&json!("ana"), &json!(true)));
    assert!(before.lines().all(|row| after.contains(row)));
    assert_eq!(site.changes(), [""; 0]);

    site.sandbox.run("resume --cluster cluster.toml").succeeds();
    pilot.until("an empty host", |status| status["hosts"][1]["vms"] == 0);
    says(&site.sandbox.run("log --cluster cluster.toml").succeeds(), &["paused. By ana.", "Moved mail from pve2"]);
}

#[test]
fn a_verdict_outlives_a_kill_and_the_console_goes_on_during_the_migration() {
    let site = crowded();
    site.pve().vms.values_mut().for_each(|vm| vm.fate = Fate::Hangs);
    let pilot = Pilot::start(&site.sandbox, "--approve");
    let id = pilot.plan("waiting");
    assert_eq!(pilot.post("/v1/plans/0/approve").0, 409);
    assert_eq!(pilot.post(&format!("/v1/plans/{id}/reject")).0, 200);
    drop(pilot);

    let pilot = Pilot::start(&site.sandbox, "--approve");
    assert!(pilot.until("a new plan", |status| !status["next_plan"].is_null())["plan"].is_null());
    assert_eq!((pilot.post(&format!("/v1/plans/{id}/approve")).0, site.changes().len()), (409, 0));
    pilot.post("/v1/plans");
    assert_eq!(pilot.post(&format!("/v1/plans/{}/approve", pilot.plan("waiting"))).0, 200);
    drop(pilot);

    let pilot = Pilot::start(&site.sandbox, "--approve");
    let moving =
        pilot.until("the move", |status| status["plan"]["progress"][0] == "running" && !status["measured"].is_null());
    pilot.until("a reading during the move", |status| status["measured"] != moving["measured"]);
    site.pve().vms.values_mut().for_each(|vm| vm.fate = Fate::Lands);
    wait_for("the move's end", || pilot.get("/v1/log").to_string().contains("Moved ").then_some(()));
    assert_eq!(site.changes().len(), 1);
}

#[test]
fn an_approved_plan_is_checked_again() {
    let site = crowded();
    let pilot = Pilot::start(&site.sandbox, "--approve");
    let id = pilot.plan("waiting");
    site.pve().vms.values_mut().for_each(|vm| vm.gib += 1);
    assert_eq!(pilot.post(&format!("/v1/plans/{id}/approve")).0, 200);
    wait_for("the refusal", || pilot.get("/v1/log").to_string().contains("stale").then_some(()));
    pilot.plan("waiting");
    assert_eq!(site.changes(), [""; 0]);
}

#[test]
fn a_webhook_hears_of_waiting_plans_power_and_failures_and_a_pause_blocks_no_wake() {
    let site = cluster(5, &[("web", "pve1", 1.0)]).with_power();
    let receiver = Receiver::start(&site.sandbox);
    let hears = |news: &str| receiver.hears(news);
    let pilot = Pilot::start(&site.sandbox, "--approve --power pve5 --webhook-file hook");
    hears("waits for approval: switch off pve5");
    pilot.post(&format!("/v1/plans/{}/approve", pilot.plan("waiting")));
    hears("Switched off pve5");
    pilot.until("savings", |status| status["saved"]["host_hours"].as_f64() > Some(0.0));
    assert_eq!(["/v1/pause", "/v1/wake"].map(|path| pilot.post(path).0), [200; 2]);
    hears("Switched on pve5");
    site.sandbox.write("token", "plimsoll@pve!pilot=revoked");
    pilot.post("/v1/plans");
    hears("HTTP 401");
    assert!(!site.sandbox.read("pilot.log").contains("hooks/secret"));
}

#[test]
fn a_dead_receiver_stops_no_plan() {
    let (site, mute) = (crowded(), TcpListener::bind("127.0.0.1:0").unwrap());
    site.sandbox.write("hook", format!("http://{}/", mute.local_addr().unwrap()));
    let pilot = Pilot::start(&site.sandbox, "--approve --webhook-file hook");
    // The message is never answered, and is on its way from here on.
    let _held = mute.accept().unwrap();
    pilot.post(&format!("/v1/plans/{}/approve", pilot.plan("waiting")));
    pilot.plan("done");
    assert_eq!(site.changes().len(), 1);
}
