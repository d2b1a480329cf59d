//! What every command does with a closed stdout or stderr, with `-` for a file, and when it is killed.

use std::fs;
use std::io::{self, PipeWriter};
use std::process::Stdio;

use plimsoll_tests::Sandbox;

/// A pipe that nobody reads.
fn closed() -> PipeWriter {
    io::pipe().unwrap().1
}

fn simulated() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run("simulate --vms 3 --days 3 -o t.csv --write-cluster c.toml").succeeds();
    sandbox
}

#[test]
fn a_closed_stdout_or_stderr_loses_no_file() {
    let sandbox = simulated();
    for (line, file) in [
        ("fit t.csv --model ar1 -o m.json", "m.json"),
        ("backtest t.csv --cluster c.toml --policy history --report r.html", "r.html"),
        ("import t.csv -o - --write-cluster d.toml", "d.toml"),
    ] {
        let status = sandbox.command().args(line.split(' ')).stdout(closed()).stderr(closed()).status().unwrap();
        assert!(status.success() && !sandbox.read(file).is_empty(), "{line}: {status}");
    }
    assert!(sandbox.command().args(["simulate", "-o", "-"]).stdout(closed()).status().unwrap().success());
}

#[test]
fn a_dash_is_stdout() {
    let sandbox = simulated();
    assert_eq!(sandbox.run("simulate --vms 3 --days 3 -o -").succeeds(), sandbox.read("t.csv"));
    assert!(sandbox.run("import t.csv --write-cluster -").succeeds().parse::<plimsoll_data::Cluster>().is_ok());
    assert!(!sandbox.path("-").exists());
}

/// The import waits for a server that says nothing.
#[cfg(target_os = "linux")]
#[test]
fn long_work_names_its_stage_in_a_log_and_leaves_nothing_when_it_is_killed() {
    use std::io::BufRead;

    let (sandbox, server) = (Sandbox::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let line =
        format!("import http://{} --preset libvirt -o t.csv --write-cluster c.toml", server.local_addr().unwrap());
    let mut import = sandbox.command().args(line.split(' ')).stderr(Stdio::piped()).spawn().unwrap();
    let said = io::BufReader::new(import.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    import.kill().unwrap();
    import.wait().unwrap();
    assert!(said.starts_with("Fetching: 0 of 864"), "{said}");
    assert_eq!(fs::read_dir(sandbox.path("")).unwrap().count(), 0);
}
