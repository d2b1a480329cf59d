//! What a user sees of a running agent: `status`, `export`, TLS and the token.

use std::fs;
use std::process::Command;

use plimsoll_tests::agent::Agent;
use plimsoll_tests::released::still_holds;
use plimsoll_tests::{Run, Sandbox};

use crate::StandIns;

#[test]
fn a_name_stays_text_in_the_terminal_the_log_the_metrics_and_a_trace() {
    let guests = StandIns::named(&["guest==1+\"\u{1b}[2J\n2"]);
    let mut agent = Agent::running(&guests.pid_dir(), "name = 'h1'\nstep = '1s'");
    agent.wait_until("a sample", |state| state.usage.is_some());

    let status = agent.folder.run_args(["status", agent.url()]).succeeds();
    assert!(status.starts_with("Host       h1\n") && status.contains(r#"=1+"\u{1b}[2J\n2"#), "{status}");
    let json = agent.folder.run_args(["status", agent.url(), "--format", "json"]).succeeds();
    assert_eq!(serde_json::from_str::<serde_json::Value>(&json).unwrap()["vms"][0]["name"], "=1+\"\u{1b}[2J\n2");
    assert!(agent.get("/metrics").1.contains("{host=\"h1\",vm=\"=1+\\\"\u{1b}[2J\\n2\",id=\"qemu/100\"}"));
    assert!(agent.run("export").succeeds().contains(",\"'=1+\"\"\u{1b}[2J\n2\",0,qemu/100,h1,1"));
    assert!(!agent.folder.read("log").contains('\u{1b}'));

    agent.run("export -o history.csv.gz").succeeds();
    agent.run("seed history.csv.gz --step 1s").fails_with("another agent");
    assert!(agent.stop("TERM").success());
    agent.folder.run_args(["status", agent.url()]).fails_with("Is `plimsoll agent` running there?");
}

#[test]
fn released_exit_codes_and_columns_hold() {
    let guests = StandIns::named(&["a"]);
    let agent = Agent::running(&guests.pid_dir(), "step = '1s'");
    agent.wait_until("a sample", |state| state.usage.is_some());
    still_holds(&agent.folder, agent.url(), include_str!("../../frozen/agent-1.txt"));
}

#[test]
fn after_sigterm_the_one_file_holds_the_whole_history() {
    let guests = StandIns::named(&["a"]);
    let [mut agent, restored] = [(); 2].map(|()| Agent::configure(&guests.pid_dir(), "step = '1s'"));
    agent.start();
    agent.wait_until("a sample", |state| state.usage.is_some());
    assert!(agent.stop("TERM").success());
    fs::create_dir(restored.folder.path("state")).unwrap();
    fs::copy(agent.folder.path("state/history.db"), restored.folder.path("state/history.db")).unwrap();
    assert_eq!(restored.run("export").succeeds(), agent.run("export").succeeds());
}

#[test]
fn every_refusal_is_explained_in_json() {
    let guests = StandIns::named(&[]);
    let agent = Agent::running(&guests.pid_dir(), "");
    for (path, expected) in [
        ("/v2/host", 404),
        ("/v1/vms/a", 404),
        ("/v1/vms/%ff", 400),
        ("/v1/vms/a?since=monday", 400),
        ("/v1/wake", 405),
    ] {
        let (status, body) = agent.get(path);
        assert!(status == expected && body.starts_with(r#"{"error":""#), "{path}: {status} {body}");
    }
}

#[test]
#[ignore = "needs OpenSSL"]
fn tls_is_served_and_verified() {
    let guests = StandIns::named(&[]);
    let mut agent =
        Agent::configure(&guests.pid_dir(), "name = 'h1'\ntls_certificate = 'agent.crt'\ntls_key = 'agent.key'");
    agent.run("agent --check").fails_with("agent.crt");
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout agent.key -out agent.crt \
                   -subj /CN=h1 -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    Run::of(Command::new("openssl").args(request.split_whitespace()).current_dir(agent.folder.path(""))).succeeds();
    agent.run("agent --check").succeeds();
    agent.start();
    let status = |flags: &str| agent.folder.run(&format!("status {} {flags}", agent.url()));
    assert!(status("--ca-file agent.crt").succeeds().starts_with("Host       h1"));
    status("").fails_with("certificate");
}

#[test]
fn any_address_but_loopback_needs_a_token_and_tls() {
    let folder = Sandbox::new();
    folder.write("token", "0123456789abcdef");
    folder.write("short", "secret");
    // `--check` never listens.
    let check = |keys: &str| {
        folder.run_args([
            "agent".as_ref(),
            "--check".as_ref(),
            "-c".as_ref(),
            folder.write("agent.toml", keys).as_os_str(),
        ])
    };
    for keys in ["", "token_file = 'token'", "tls_certificate = 'a'\ntls_key = 'b'"] {
        check(&format!("listen = '0.0.0.0:9477'\n{keys}")).fails_with("needs both a token and TLS");
    }
    assert!(!check("token_file = 'short'").fails_with("16 or more").contains("secret"));
    check("\nlisen = '[::1]:9477'").fails_with("did you mean `listen`?");
}
