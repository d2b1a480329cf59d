//! Over each transport, a week of a real host gives exactly what `plimsoll risk` prints in process.

use std::process::Command;
use std::sync::OnceLock;

use plimsoll_tests::board::{Board, Image};
use plimsoll_tests::linux::{Daemon, program_on_armv7};
use plimsoll_tests::{Run, Sandbox, fleet, root, shared};

use crate::python;

struct Week {
    files: [(&'static str, String); 3],
    in_process: String,
}

fn risk() -> String {
    format!("risk {} --from 2013-08-24T00:00:00Z --host h01 --paths 128 --format csv", fleet::FILES)
}

fn week() -> Option<&'static Week> {
    static WEEK: OnceLock<Week> = OnceLock::new();
    let bench = shared("bench/bitbrains")?;
    Some(WEEK.get_or_init(|| {
        // Only one host's VMs are fitted, which keeps the test quick.
        let cluster = std::fs::read_to_string(bench.join("risk.toml")).unwrap();
        let ours = cluster.split("[[vm]]").filter(|vm| vm.contains("host = \"h01\""));
        let names: Vec<_> = ours.map(|vm| vm.split('"').nth(1).unwrap()).collect();
        let wide = Run::of(Command::new("gzip").arg("-dc").arg(bench.join("trace.csv.gz"))).succeeds();
        let wanted: Vec<_> =
            wide.lines().next().unwrap().split(',').map(|name| name == "time" || names.contains(&name)).collect();
        let cut = |line: &str| {
            line.split(',').zip(&wanted).filter(|cell| *cell.1).map(|cell| cell.0).collect::<Vec<_>>().join(",")
        };
        let sandbox = Sandbox::new();
        sandbox.write("trace.csv", wide.lines().map(cut).collect::<Vec<_>>().join("\n"));
        sandbox.write("cluster.toml", &cluster);
        sandbox.run("fit trace.csv --cluster cluster.toml --until 2013-08-24T00:00:00Z -o models.json").succeeds();

        let in_process = sandbox.run(&risk()).succeeds();
        let risks: Vec<f32> =
            in_process.lines().skip(1).map(|row| row.split(',').nth(3).unwrap().parse().unwrap()).collect();
        assert!(risks.len() == 7 * 96 && risks.iter().any(|risk| (0.1..0.9).contains(risk)));
        Week { files: ["trace.csv", "cluster.toml", "models.json"].map(|name| (name, sandbox.read(name))), in_process }
    }))
}

fn is_the_same_on<T>(start: impl FnOnce(&Sandbox) -> T, address: impl FnOnce(&T) -> String) {
    let Some(week) = week() else { return };
    let sandbox = Sandbox::new();
    week.files.iter().for_each(|(name, text)| drop(sandbox.write(name, text)));
    let controller = start(&sandbox);
    let run = sandbox.run(&format!("{} --timeout 60s --controller {}", risk(), address(&controller)));
    // That warning compares every bit, where the rows have five digits.
    assert!(!run.stderr.contains("differ"), "{}", run.stderr);
    assert_eq!(run.succeeds(), week.in_process);
}

#[test]
fn in_frames_to_the_ast1030() {
    is_the_same_on(|_| Board::running(Image::Frames), Board::address);
}

#[test]
fn over_mctp_to_the_ast1030() {
    is_the_same_on(|_| Board::running(Image::Mctp), Board::address);
}

#[test]
fn over_ipmi_in_the_smallest_messages() {
    let start = |sandbox: &_| Daemon::start(sandbox, "ipmi+unix:link --enterprise 49871 --ipmi-size 25");
    is_the_same_on(start, |daemon| format!("{},enterprise=49871,chunk=20", daemon.address));
}

#[test]
fn on_armv7() {
    is_the_same_on(|sandbox| Daemon::of(&mut program_on_armv7(sandbox, "unix:link")), |daemon| daemon.address.clone());
}

#[test]
fn a_client_written_from_the_docs_gets_the_same_corrected_risk() {
    let sandbox = Sandbox::new();
    let rows = fleet::trace();
    let without_ready = rows.lines().filter(|row| !row.contains("vm3")).map(|row| row.rsplit_once(',').unwrap().0);
    sandbox.write("trace.csv", without_ready.collect::<Vec<_>>().join("\n"));
    let vms = ["vm0", "vm1", "vm2"].map(|name| format!("{{ name = '{name}', vcpus = 4, host = 'a' }}"));
    sandbox.write("cluster.toml", format!("host = [{{ name = 'a', cores = 3.5 }}]\nvm = [{}]", vms.join(", ")));
    std::fs::copy(root().join("tests/tests/bmc/models-1.json"), sandbox.path("models.json")).unwrap();
    let _daemon = Daemon::start(&sandbox, "unix:link");
    // With one step, the history is longer than the correction's warm-up.
    for steps in [3, 1] {
        let ours = sandbox.run(&format!("risk {} --horizon {}m --format csv", fleet::FILES, 5 * steps)).succeeds();
        let ours: Vec<_> = ours.lines().nth(1).unwrap().split(',').skip(2).take(2).collect();
        let arguments = format!("link trace.csv models.json 3.5 4 {steps}");
        let theirs = Run::of(python("client.py").args(arguments.split(' ')).current_dir(sandbox.path(""))).succeeds();
        assert_eq!(theirs.trim(), ours.join(","));
        assert_ne!(ours[0], ours[1], "the correction has learned something");
    }
}
