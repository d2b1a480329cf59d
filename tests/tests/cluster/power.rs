//! The power drivers against BMCs that misbehave, the operator's own commands, and the controller's wake delay.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use plimsoll_tests::agent::Agent;
use plimsoll_tests::board::Board;
use plimsoll_tests::{Sandbox, wait_for};
use serde_json::{Value, json};

use crate::mock::{FILES, Pve, Site, says};
use crate::server::Server;

/// Five nodes, of which pve5 is empty and may sleep.
fn cluster() -> Site {
    Site::new(Pve::new(5, &[("db", "pve1", 0.5)]))
}

fn switch_pve5(site: &Site, acting: &str, keys: &str) {
    site.configure(acting, |name| if name == "pve5" { keys.into() } else { String::new() });
}

/// A BMC that is on, takes every reset and stays on. `action` is laid over its reset action.
/// Returns it with the resets that it was sent.
fn deaf_bmc(action: Value) -> (Server, Arc<Mutex<Vec<String>>>) {
    let resets = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&resets);
    let server = Server::start(move |call| match &*call.path {
        "/redfish/v1/" => (200, json!({"Systems": {"@odata.id": "/redfish/v1/Systems"}})),
        "/redfish/v1/Systems" => (200, json!({"Members": [{"@odata.id": "/redfish/v1/Systems/System.Embedded.1/"}]})),
        "/redfish/v1/Systems/System.Embedded.1/" => {
            let mut reset = json!({"target": "/reset"});
            reset.as_object_mut().unwrap().extend(action.as_object().cloned().unwrap());
            (200, json!({"PowerState": "On", "Actions": {"#ComputerSystem.Reset": reset}}))
        }
        "/info" => (
            200,
            json!({"Parameters": [{"Name": "ResetType", "AllowableValues": ["On", "ForceOff", "PushPowerButton"]}]}),
        ),
        _ => {
            let body: Value = serde_json::from_str(&call.body).unwrap();
            log.lock().unwrap().push(body["ResetType"].as_str().unwrap().to_owned());
            (204, Value::Null)
        }
    });
    (server, resets)
}

#[test]
fn a_bmc_that_answers_204_and_stays_on_is_reported_and_never_forced() {
    let site = cluster();
    let (elsewhere, sent_elsewhere) = deaf_bmc(json!({}));
    let allowing = |resets: &[&str]| json!({"ResetType@Redfish.AllowableValues": resets});
    for (action, sent, cause) in [
        (allowing(&["On", "ForceOff", "GracefulShutdown"]), "GracefulShutdown", "it is still on"),
        (json!({"@Redfish.ActionInfo": "/info"}), "PushPowerButton", "it is never forced off"),
        (allowing(&["On", "ForceOff"]), "", "no graceful way"),
        (json!({"target": elsewhere.url() + "/reset"}), "", "leads away from the BMC"),
    ] {
        let (bmc, resets) = deaf_bmc(action);
        let acting = format!("power_minutes = 0.01\nstate_dir = 'state {cause}'");
        switch_pve5(&site, &acting, &format!("power = {{ driver = 'redfish', url = '{}' }}", bmc.url()));
        site.sandbox.run(&format!("pilot --once {FILES} --moves --power pve5")).fails_with(cause);
        says(&site.pilot("--moves --power pve5"), &["nothing to do"]);
        assert_eq!(resets.lock().unwrap().join(" "), sent);
    }
    assert!(sent_elsewhere.lock().unwrap().is_empty());
}

#[test]
fn a_slow_boot_gets_no_second_press_and_already_on_is_no_failure() {
    for (resets, on_answers) in [(["GracefulShutdown", "On"], 409), (["PushPowerButton"; 2], 202)] {
        let site = cluster();
        let (pve, sent) = (Arc::clone(&site.pve), Arc::new(Mutex::new(Vec::new())));
        let (log, looks) = (Arc::clone(&sent), AtomicU32::new(0));
        let bmc = Server::start(move |call| {
            let (mut log, mut pve) = (log.lock().unwrap(), pve.lock().unwrap());
            match &*call.path {
                "/redfish/v1/" => (200, json!({"Systems": {"@odata.id": "/systems"}})),
                "/systems" => (200, json!({"Members": [{"@odata.id": "/systems/1"}, {"@odata.id": "/systems/2"}]})),
                "/systems/2" => {
                    // After a press, the power still reads as off for the next two looks.
                    let is_back = log.len() == 2 && (on_answers == 409 || looks.fetch_add(1, Relaxed) >= 2);
                    let on = log.is_empty() || is_back;
                    pve.nodes.insert("pve5".into(), on);
                    let reset = json!({"target": "/reset", "ResetType@Redfish.AllowableValues": resets});
                    (
                        200,
                        json!({"PowerState": if on { "On" } else { "Off" }, "Actions": {"#ComputerSystem.Reset": reset}}),
                    )
                }
                _ => {
                    log.push(serde_json::from_str::<Value>(&call.body).unwrap()["ResetType"].take());
                    (if log.len() == 1 { 200 } else { on_answers }, json!({}))
                }
            }
        });
        switch_pve5(&site, "", &format!("power = {{ driver = 'redfish', url = '{}', system = '2' }}", bmc.url()));
        says(&site.pilot("--moves --power pve5"), &["pve5 is off"]);
        says(&site.sandbox.run("wake --cluster cluster.toml").succeeds(), &["asked pve5 to switch on", "pve5 is on"]);
        assert_eq!(*sent.lock().unwrap(), resets);
    }
}

#[test]
fn the_operators_commands_switch_a_host() {
    let site = cluster();
    switch_pve5(&site, "", "power = { driver = 'command', off = ['touch', 'off; $x'], on = ['touch', 'on'] }");
    site.plan("").succeeds();
    for (command, mark, online) in
        [("apply plan.json --yes", "off; $x", false), ("wake --cluster cluster.toml", "on", true)]
    {
        std::thread::scope(|scope| {
            scope.spawn(|| {
                wait_for(mark, || site.sandbox.path(mark).exists().then_some(()));
                site.pve().nodes.insert("pve5".into(), online);
            });
            says(&site.sandbox.run(command).succeeds(), &[if online { "pve5 is on" } else { "pve5 is off" }]);
        });
    }
}

/// A cluster whose pve5 has an agent and a wake delay.
fn with_wake_delay(agent: &Agent, minutes: f64) -> Site {
    let site = cluster();
    let (url, token) = (agent.url(), agent.token_file());
    let keys = format!(
        "agent = {{ url = '{url}', token_file = {token:?} }}\nwake_after_minutes = {minutes}\npower.driver = 'proxmox'"
    );
    switch_pve5(&site, "", &keys);
    site
}

#[test]
#[ignore = "needs QEMU"]
fn the_pilot_sets_the_wake_delay_and_the_controller_presses_the_button() {
    let (board, no_guests) = (Board::start(), Sandbox::new());
    let mut agent = Agent::running(&no_guests.path(""), &format!("step = '1s'\ncontroller = '{}'", board.address()));
    agent.wait_until("the controller", |host| host.controller.answering);
    let site = with_wake_delay(&agent, 60.0);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            wait_for("the shutdown", || site.pve().offline().pop());
            board.set_power_good(false);
        });
        site.pilot("--moves --power pve5");
    });
    agent.stop("KILL");
    let figure = |name: &str| {
        let status = site.sandbox.run(&format!("controller {} --format csv", board.address())).succeeds();
        status.lines().find_map(|line| line.strip_prefix(name)?.parse::<u32>().ok())
    };
    assert!(figure("wake_seconds,").is_some_and(|left| (1800..=3600).contains(&left)));
    // Nobody waits for that hour.
    let mut peer = board.peer();
    peer.hello();
    peer.tell(&plimsoll_core::link::Request::Wake(Some(1)));
    drop(peer);
    wait_for("the press", || (figure("wakes,") == Some(1)).then_some(()));

    // The press has done the waking, so the pilot only takes note.
    site.pve().nodes.insert("pve5".into(), true);
    site.pilot("--moves --power pve5");
    assert_eq!(site.changes(), ["shut down pve5"]);
    says(&site.plan("").succeeds(), &["pve5 stays on: it is kept on", "it has just woken"]);
}

#[test]
#[ignore = "needs QEMU"]
fn the_pilot_wakes_the_host_itself_when_a_reset_has_lost_the_delay() {
    let (board, no_guests) = (Board::start(), Sandbox::new());
    let mut agent = Agent::running(&no_guests.path(""), &format!("step = '1s'\ncontroller = '{}'", board.address()));
    agent.wait_until("the controller", |host| host.controller.answering);
    let site = with_wake_delay(&agent, 0.15);
    site.pilot("--moves --power pve5");
    agent.stop("KILL");
    board.reset();
    board.set_power_good(false);
    let log = wait_for("the pilot's own wake", || {
        std::thread::sleep(std::time::Duration::from_secs(1));
        Some(site.pilot("--moves --power pve5")).filter(|_| site.pve().offline().is_empty())
    });
    says(&log, &["asked pve5 to switch on: its wake delay has run out"]);
    says(&site.sandbox.run(&format!("controller {} --format csv", board.address())).succeeds(), &["\nwakes,0"]);
}

#[test]
fn a_host_whose_wake_delay_cannot_be_set_stays_on() {
    let no_guests = Sandbox::new();
    let agent = Agent::running(&no_guests.path(""), "step = '1s'");
    let site = with_wake_delay(&agent, 60.0);
    site.sandbox
        .run(&format!("pilot --once {FILES} --moves --power pve5"))
        .fails_with("its wake delay could not be set");
    assert!(site.changes().is_empty());
}
