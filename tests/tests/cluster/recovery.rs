//! `check`, `maintenance` and `wake` at the command line, with the cluster file, the state or a certificate at fault.

use std::fs::{self, File};
use std::process::Command;
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::response::Redirect;
use axum::routing::get;
use plimsoll_http::{Access, Server, Tls, client};
use plimsoll_tests::agent::Agent;
use plimsoll_tests::{Run, Sandbox, wait_for};
use serde_json::json;
use tokio::runtime::Runtime;

use crate::mock::{FILES, Pve, Site, says};
use crate::server::Running;

const WAKE: &str = "wake --cluster cluster.toml";
const CHECK: &str = "check --cluster cluster.toml";

/// Five nodes, of which the pilot has switched off pve5.
fn asleep() -> Site {
    let site = Site::new(Pve::new(5, &[("db", "pve1", 0.5)])).with_power();
    site.pilot("--moves --power pve5");
    assert_eq!(site.pve().offline(), ["pve5"]);
    site
}

/// Serves `routes` on loopback until the runtime is dropped.
fn serve(routes: Router, tls: Option<Tls>) -> (String, Runtime) {
    let server = Server::bind(&Access { listen: "127.0.0.1:0".parse().unwrap(), token: None, tls }).unwrap();
    let (url, runtime) = (server.url(), Runtime::new().unwrap());
    runtime.spawn(server.serve(routes));
    (url, runtime)
}

#[test]
fn wake_outlives_a_broken_or_deleted_cluster_file() {
    for (typo, has_copy) in
        [(Some("cors = 12"), false), (Some("cores = 12 12"), false), (Some("[[host]"), true), (None, true)]
    {
        let site = asleep();
        match typo {
            Some(typo) => {
                drop(site.sandbox.write("cluster.toml", site.sandbox.read("cluster.toml").replace("cores = 12", typo)))
            }
            None => fs::remove_file(site.sandbox.path("cluster.toml")).unwrap(),
        }
        if !has_copy {
            fs::remove_file(site.sandbox.path("cluster.state/last-cluster.toml")).unwrap();
        }
        let run = site.sandbox.run(WAKE);
        says(&run.stderr, &["cluster.toml", "waking goes on"]);
        says(&run.succeeds(), &["pve5 is on"]);
    }
}

#[test]
fn with_the_state_lost_wake_lists_the_hosts_that_are_off_and_asks() {
    let site = asleep();
    fs::remove_dir_all(site.sandbox.path("cluster.state")).unwrap();
    says(&site.sandbox.run(WAKE).fails_with("pve5 does not answer"), &["under repair", "[y/N]"]);
    assert_eq!(site.pve().offline(), ["pve5"]);
    let yes = File::open(site.sandbox.write("answer", "y\n")).unwrap();
    says(&Run::of(site.sandbox.command().args(WAKE.split(' ')).stdin(yes)).succeeds(), &["pve5 is on"]);
}

#[test]
fn a_deleted_state_folder_lets_no_second_pilot_start() {
    let site = asleep();
    let log = File::create(site.sandbox.path("log")).unwrap();
    let arguments = format!("pilot {FILES} --moves --listen 127.0.0.1:0");
    let _pilot = Running::start(site.sandbox.command().args(arguments.split(' ')).stderr(log));
    wait_for("a cycle", || site.sandbox.read("log").contains("nothing to do").then_some(()));
    fs::rename(site.sandbox.path("cluster.state"), site.sandbox.path("gone")).unwrap();
    site.sandbox.run(&format!("pilot --once {FILES} --moves")).fails_with("another pilot is acting");
}

#[test]
fn maintenance_empties_a_host_and_keeps_it_on_until_it_is_ended() {
    let site = Site::new(Pve::new(5, &[("a", "pve5", 0.5), ("b", "pve5", 0.5)])).with_power();
    site.sandbox.run(&format!("maintenance enter pev5 {FILES}")).fails_with("did you mean \"pve5\"?");
    says(&site.sandbox.run(&format!("maintenance enter pve5 {FILES}")).succeeds(), &["pve5 is empty"]);
    site.pilot("--moves --power pve5");
    assert!(site.pve().vms.values().all(|vm| vm.node != "pve5") && site.pve().offline().is_empty());
    says(&site.sandbox.run("maintenance exit pve5 --cluster cluster.toml").succeeds(), &["back in service"]);
    site.pilot("--moves --power pve5");
    assert_eq!(site.pve().offline(), ["pve5"]);
}

#[test]
fn a_missing_agent_token_is_found_before_any_move_and_a_secret_in_its_place_is_not_shown() {
    let (site, no_guests) = (Site::new(Pve::new(2, &[("db", "pve2", 0.5)])), Sandbox::new());
    let agents = [(); 2].map(|()| Agent::running(&no_guests.path(""), "step = '1s'"));
    let configure = |token: &dyn Fn(&Agent) -> String| {
        site.configure("", |name| {
            let agent = &agents[usize::from(name == "pve2")];
            format!("agent = {{ url = '{}'{} }}", agent.url(), token(agent))
        });
    };
    configure(&|_| String::new());
    site.plan("--drain pve2").succeeds();
    site.apply().fails_with("no step was begun: the token for the agent on pve1");
    let run = site.sandbox.run(CHECK);
    says(&run.stdout, &["ok       the agent on pve1", "failed   the token for the agent on pve2", "`token_file`"]);
    run.fails_with("2 of ");

    configure(&|_| ", token_env = 'hunter2'".into());
    let run = site.sandbox.run(CHECK);
    assert!(run.code == Some(1) && !format!("{run:?}").contains("hunter2"), "{run:?}");

    configure(&|agent| format!(", token_file = {:?}", agent.token_file()));
    fs::remove_dir_all(site.sandbox.path("cluster.state")).unwrap();
    site.sandbox.run(CHECK).succeeds();
    assert!(site.changes().is_empty() && !site.sandbox.path("cluster.state").exists());
}

#[test]
#[ignore = "needs OpenSSL"]
fn a_bmcs_own_certificate_is_trusted_by_its_fingerprint_alone() {
    let site = Site::new(Pve::new(2, &[("db", "pve1", 0.5)]));
    let openssl = |line: &str| {
        Run::of(Command::new("openssl").args(line.split(' ')).current_dir(site.sandbox.path(""))).succeeds()
    };
    // As OpenBMC makes it: marked as a CA, and with no name that matches the address.
    openssl(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=bmc -keyout key.pem -out bmc.pem",
    );
    let shown = openssl("x509 -in bmc.pem -noout -fingerprint -sha256");
    let right = shown.trim().split_once('=').unwrap().1;
    let system = json!({"PowerState": "On", "Actions": {"#ComputerSystem.Reset": {"target": "/reset"}}});
    let routes = Router::new()
        .route("/redfish/v1/", get(async || Redirect::permanent("/redfish/v1")))
        .route("/redfish/v1", get(async || "{}"))
        .route("/redfish/v1/Systems", get(async || r#"{"Members": [{"@odata.id": "/1"}]}"#))
        .route("/1", get(system.to_string()));
    let (url, _bmc) =
        serve(routes, Some(Tls { certificate: site.sandbox.path("bmc.pem"), key: site.sandbox.path("key.pem") }));
    let check = |trust: &str| {
        let keys = format!("power = {{ driver = 'redfish', url = '{url}', {trust} }}");
        site.configure("", |name| if name == "pve2" { keys.clone() } else { String::new() });
        site.sandbox.run(CHECK)
    };
    for trust in ["ca_file = 'bmc.pem'".to_owned(), format!("fingerprint = '{}'", "00".repeat(32))] {
        let run = check(&trust);
        says(&run.stdout, &["failed   the power switch of pve2", &format!("set `fingerprint = \"{right}\"`")]);
        run.fails_with("1 of ");
    }
    says(&check(&format!("fingerprint = '{right}'")).succeeds(), &["ok       the power switch of pve2"]);
}

#[test]
fn a_redirect_to_another_origin_is_not_followed() {
    let (elsewhere, _other) = serve(Router::new().fallback(async || "reached"), None);
    let routes = Router::new()
        .route("/away", get(Redirect::temporary(&elsewhere)))
        .route("/loop", get(Redirect::temporary("/loop")));
    let (url, _server) = serve(routes, None);
    let (client, url) = client(&url, None, Duration::from_secs(60)).unwrap();
    for path in ["/away", "/loop"] {
        assert_eq!(client.get(url.join(path).unwrap()).send().unwrap().status(), StatusCode::TEMPORARY_REDIRECT);
    }
}

#[test]
fn a_host_that_plimsoll_switched_off_fails_no_check() {
    assert!(!asleep().sandbox.run(CHECK).succeeds().contains("switch of pve5"));
}
