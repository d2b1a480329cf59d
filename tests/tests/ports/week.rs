//! On each processor and over each transport, a week of a real host gives the very bits that it gives in process: from
//! the samples of its VMs, and from what its board would measure.

use std::fs::File;
use std::io::Write;
use std::process::Command;
use std::sync::OnceLock;

use jiff::tz::TimeZone;
use plimsoll_core::link::{Answer, Pace, Request, Settings};
use plimsoll_data::{Cluster, Occupancy};
use plimsoll_host::replay::{BoardReplay, tenancies};
use plimsoll_import::{ReadOptions, read_bytes};
use plimsoll_tests::board::{Board, Image};
use plimsoll_tests::linux::{Daemon, program_on_aarch64, program_on_armv7, tcp};
use plimsoll_tests::peer::Peer;
use plimsoll_tests::{Run, Sandbox, fleet, shared};

struct Week {
    files: [(&'static str, String); 3],
    in_process: String,
}

fn risk() -> String {
    format!("risk {} --from 2013-08-24T00:00:00Z --host h01 --paths 128 --format csv", fleet::FILES)
}

fn week() -> &'static Week {
    static WEEK: OnceLock<Week> = OnceLock::new();
    let bench = shared("bench/bitbrains");
    WEEK.get_or_init(|| {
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
    })
}

fn is_the_same_on<T>(start: impl FnOnce(&Sandbox) -> T, address: impl FnOnce(&T) -> String) {
    let week = week();
    let sandbox = Sandbox::new();
    week.files.iter().for_each(|(name, text)| drop(sandbox.write(name, text)));
    let controller = start(&sandbox);
    let run = sandbox.run(&format!("{} --timeout 60s --controller {}", risk(), address(&controller)));
    // That warning compares every bit, where the rows have five digits.
    assert!(!run.stderr.contains("differ"), "{}", run.stderr);
    assert_eq!(run.succeeds(), week.in_process);
}

#[test]
#[ignore = "needs ../shared, QEMU and cross compilers"]
fn in_frames_to_the_ast1030() {
    is_the_same_on(|_| Board::running(Image::Frames), Board::address);
}

#[test]
#[ignore = "needs ../shared, QEMU and cross compilers"]
fn over_mctp_to_the_ast1030() {
    is_the_same_on(|_| Board::running(Image::Mctp), Board::address);
}

#[test]
#[ignore = "needs ../shared, QEMU and cross compilers"]
fn over_ipmi_in_the_smallest_messages() {
    let start =
        |sandbox: &_| Daemon::start(sandbox, "ipmi+unix:link --enterprise 49871 --ipmi-commands 0x70/7 --ipmi-size 25");
    is_the_same_on(start, |daemon| format!("{},enterprise=49871,commands=112/7,chunk=20", daemon.address));
}

#[test]
#[ignore = "needs ../shared, QEMU and cross compilers"]
fn on_armv7() {
    is_the_same_on(|sandbox| Daemon::of(&mut program_on_armv7(sandbox, "unix:link")), |daemon| daemon.address.clone());
}

#[test]
#[ignore = "needs ../shared, QEMU and cross compilers"]
fn over_mctp_to_risc_v() {
    is_the_same_on(|_| Board::running(Image::Riscv), Board::address);
}

#[test]
#[ignore = "needs ../shared, QEMU and cross compilers"]
fn under_a_key_to_aarch64() {
    is_the_same_on(
        |sandbox| Daemon::of(&mut program_on_aarch64(sandbox, &tcp(sandbox))),
        |daemon| daemon.address.clone(),
    );
}

/// The week as a board measures it, in halves of a percent, and the watch's answers in process.
struct Watched {
    model: Vec<Request>,
    steps: Vec<(Pace, u8, Answer)>,
}

fn watched() -> &'static Watched {
    static WATCHED: OnceLock<Watched> = OnceLock::new();
    let [(_, trace), (_, cluster), _] = &week().files;
    WATCHED.get_or_init(|| {
        let cluster: Cluster = cluster.parse().unwrap();
        let demand = &read_bytes("trace.csv", trace.as_bytes(), &ReadOptions::default()).unwrap().trace;
        let occupancy = Occupancy::stale_after(demand, Some(&cluster), 24);
        let host = &tenancies(demand, &cluster, &occupancy).0[0];
        let moments = &demand.grid().moments(&TimeZone::UTC);
        let settings = &|cores| Settings::new(cores).with_paths(128);
        let replay = BoardReplay { demand, moments, settings, seed: 1, from: 11 * 288, every: 1 };
        let load = replay.load(host);
        let mut twin = replay.twin(host, &load).unwrap();
        let model = twin.watch().requests().unwrap().collect();
        let step = |index: usize| {
            let pace = replay.pace(host, index);
            let halves = (200.0 * load[index] / pace.cpus.get()).round().min(200.0);
            (pace, halves as u8, twin.step_at(pace, (halves / 2.0).try_into().ok()).answer)
        };
        let steps: Vec<_> = (replay.from..load.len()).map(step).collect();
        let is_in_doubt = |answer| matches!(answer, Answer::Known(risk) if (0.1..0.9).contains(&risk.raw().get()));
        assert!(steps.len() == 7 * 288 && steps.iter().any(|step| is_in_doubt(step.2)));
        assert!(steps.iter().any(|step| step.1 == 200), "the meter meets its cap");
        Watched { model, steps }
    })
}

fn watches_alike(mut peer: Peer, mut measure: impl FnMut(u8)) {
    let watched = watched();
    peer.hello();
    watched.model.iter().for_each(|request| peer.tell(request));
    for &(pace, halves, answer) in &watched.steps {
        assert_eq!(peer.watched_step(pace, || measure(halves)).answer, answer, "{pace:?}");
    }
}

fn board_watches_alike(image: Image) {
    let board = Board::running(image);
    let mut meter = board.meter();
    watches_alike(board.peer(), |halves| meter.write_all(&[halves]).unwrap());
}

#[test]
#[ignore = "needs ../shared, QEMU and cross compilers"]
fn as_the_smallest_image_measures_it() {
    board_watches_alike(Image::Small);
}

#[test]
#[ignore = "needs ../shared, QEMU and cross compilers"]
fn as_risc_v_measures_it() {
    board_watches_alike(Image::Riscv);
}

#[test]
#[ignore = "needs ../shared, QEMU and cross compilers"]
fn as_aarch64_measures_it() {
    let sandbox = Sandbox::new();
    Run::of(Command::new("mkfifo").arg(sandbox.path("load"))).succeeds();
    let _daemon = Daemon::of(&mut program_on_aarch64(&sandbox, "unix:link --vms 0 --load load"));
    let mut meter = File::create(sandbox.path("load")).unwrap();
    watches_alike(Peer::connect(&sandbox.path("link")), |halves| {
        writeln!(meter, "{}", f32::from(halves) / 2.0).unwrap()
    });
}
