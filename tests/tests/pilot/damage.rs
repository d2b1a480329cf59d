//! The pilot's own files: private, and outlived when they are lost or harmed.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use plimsoll_tests::wait_for;
use reqwest::Method;
use serde_json::json;

use crate::mock::says;
use crate::rig::{Pilot, cluster, crowded};

const HISTORY: &str = "cluster.state/history/history.db";

pub(crate) fn samples(pilot: &Pilot) -> usize {
    let reply = pilot.request(Method::GET, "/v1/vms/qemu%2F100").bearer_auth(crate::rig::READING).send().unwrap();
    let history = reply.json::<serde_json::Value>().unwrap()["history"]["demand_cores"].take();
    history.as_array().map_or(0, |all| all.iter().filter(|it| it.is_number()).count())
}

#[test]
fn with_no_token_given_the_pilot_makes_one_and_keeps_its_files_private() {
    let site = crowded();
    fs::create_dir(site.sandbox.path("cluster.state")).unwrap();
    site.sandbox.write("cluster.state/decisions.jsonl", "");
    let pilot = Pilot::run(&site.sandbox, "pilot --cluster cluster.toml --listen 127.0.0.1:0");
    let token = site.sandbox.read("cluster.state/read.token");
    let status = |token: &str| pilot.request(Method::GET, "/v1/status").bearer_auth(token).send().unwrap().status();
    assert_eq!([status("none"), status(token.trim())], [401, 200]);
    says(&site.sandbox.read("pilot.log"), &[&format!("{}/#token={token}", pilot.url)]);
    wait_for("a reading", || site.sandbox.path("cluster.state/seen.json").exists().then_some(()));
    for entry in fs::read_dir(site.sandbox.path("cluster.state")).unwrap().flatten() {
        assert!(entry.metadata().map_or(true, |it| it.permissions().mode() & 0o077 == 0), "{entry:?}");
    }
}

#[test]
fn a_deleted_state_folder_loses_no_pause_and_the_history_begins_anew() {
    let site = crowded();
    let pilot = Pilot::start(&site.sandbox, "--approve");
    pilot.plan("waiting");
    pilot.post("/v1/pause");
    fs::rename(site.sandbox.path("cluster.state"), site.sandbox.path("deleted")).unwrap();
    says(&pilot.notice("upkeep").to_string(), &["The history was deleted"]);
    pilot.until("the pause", |status| status["paused"]["by"] == "ana");
    wait_for("the hypervisor's past", || (samples(&pilot) > 50).then_some(()));
}

#[test]
fn a_damaged_history_is_named_stops_no_maintenance_and_is_set_aside() {
    let site = cluster(3, &[("web", "pve1", 1.0)]);
    site.sandbox.run("pilot --once --cluster cluster.toml").succeeds();
    let whole = fs::read(site.sandbox.path(HISTORY)).unwrap();
    site.sandbox.write(HISTORY, &whole[..whole.len() / 2]);
    site.sandbox.write("cluster.state/proposal.json", "{");
    says(&site.sandbox.run("check --cluster cluster.toml").succeeds(), &["warning  the pilot's history"]);
    says(&site.sandbox.run("maintenance enter pve1 --cluster cluster.toml").succeeds(), &["safe to reboot"]);
    let pilot = Pilot::start(&site.sandbox, "--approve");
    says(&pilot.notice("upkeep").to_string(), &["was damaged", "damaged-"]);
}

#[test]
fn a_new_vm_with_an_old_number_has_no_past_but_a_renamed_one_keeps_its_own() {
    let site = cluster(3, &[("web", "pve1", 1.0)]);
    site.sandbox.run("pilot --once --cluster cluster.toml").succeeds();
    for (name, listed, has_past) in [("renamed", json!(null), true), ("new", json!({"uptime": 60}), false)] {
        (site.pve().vms.get_mut(&100).map(|vm| (vm.name, vm.listed) = (name.into(), listed))).unwrap();
        let pilot = Pilot::start(&site.sandbox, "");
        pilot.until("a plan", |status| !status["planned"].is_null());
        assert_eq!(samples(&pilot) > 3, has_past, "{name}");
    }
}

#[test]
fn a_full_log_is_set_aside_and_still_read() {
    let site = crowded();
    site.sandbox.run("pause --cluster cluster.toml").succeeds();
    let log = site.sandbox.read("cluster.state/decisions.jsonl");
    site.sandbox.write("cluster.state/decisions.jsonl", " ".repeat(33 << 20) + "\n" + &log);
    site.sandbox.run("resume --cluster cluster.toml").succeeds();
    assert_eq!(site.sandbox.read("cluster.state/decisions.jsonl").lines().count(), 1);
    says(&site.sandbox.run("log --cluster cluster.toml").succeeds(), &["is paused", "goes on"]);
}
