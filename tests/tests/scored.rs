//! The documented targets on real fleets, checked by a scorer that shares no code with the product.

use std::path::PathBuf;
use std::process::Command;

use plimsoll_tests::{Run, Sandbox, root, shared};
use serde_json::Value;

const SPLIT: &str = "2013-08-24T00:00:00Z";

/// A benchmark fleet, with models from the days before the scored week.
struct Fitted {
    bench: PathBuf,
    sandbox: Sandbox,
}

impl Fitted {
    fn on(fleet: &str) -> Self {
        let (bench, sandbox) = (shared(&format!("bench/{fleet}")), Sandbox::new());
        for file in ["trace.csv.gz", "risk.toml", "packing.toml"].into_iter().filter(|file| bench.join(file).exists()) {
            sandbox.write(file, std::fs::read(bench.join(file)).unwrap());
        }
        sandbox.run(&format!("fit trace.csv.gz --cluster risk.toml --until {SPLIT} -o models.json")).succeeds();
        Self { bench, sandbox }
    }

    fn replay(&self, command: &str) -> String {
        self.sandbox.run(&format!("{command} trace.csv.gz --models models.json --from {SPLIT}")).succeeds()
    }

    fn score(&self, kind: &str, rows: &str) -> Value {
        let python = root().join("target/scorer/bin/python");
        assert!(python.exists(), "the scorer's packages are missing: `cargo xtask test scored` installs them");
        let mut scorer = Command::new(python);
        scorer.arg(shared("tools/score")).arg(kind).arg(&self.bench).arg(self.sandbox.write("rows.csv", rows));
        serde_json::from_str(&Run::of(&mut scorer).succeeds()).unwrap()
    }

    fn score_of(&self, command: &str) -> Value {
        self.score(command, &self.replay(&format!("{command} --cluster risk.toml --format csv")))
    }

    /// Of the VMs that vary, how many converged and how many there are.
    fn converged(&self) -> (usize, usize) {
        let models: Value = serde_json::from_str(&self.sandbox.read("models.json")).unwrap();
        let outcomes = || models["vms"].as_object().unwrap().values().map(|vm| &vm["outcome"]);
        (outcomes().filter(|it| *it == "converged").count(), outcomes().filter(|it| *it != "constant").count())
    }
}

#[track_caller]
fn at_most(scores: &Value, limits: &[(&str, f64)]) {
    for (key, most) in limits {
        assert!(scores[key].as_f64().unwrap() <= *most, "{key} is above {most}: {scores}");
    }
}

const LOSSES: [&str; 4] = ["mae_5m_ratio", "mae_15m_ratio", "pinball95_5m_ratio", "pinball95_15m_ratio"];

/// Each fleet's [`LOSSES`] and Brier ratio, at most as `docs/figures.md` gives them.
const DOCUMENTED: [(&str, [f64; 4], f64); 4] = [
    ("bitbrains", [0.853, 0.955, 0.386, 0.455], 0.770),
    ("azure", [0.119, 0.098, 0.123, 0.123], 0.146),
    ("azure-mixed", [0.602, 0.573, 0.646, 0.646], 0.421),
    ("materna", [0.779, 0.776, 0.745, 0.752], 0.703),
];

/// A figure may be this many times the documented one.
const SLACK: f64 = 1.05;

#[test]
#[ignore = "needs ../shared"]
fn forecasts_and_risks_keep_their_scores() {
    let score = |fleet| {
        let it = Fitted::on(fleet);
        (it.score_of("forecast"), it.score_of("risk"), it.converged())
    };
    let scored = std::thread::scope(|threads| {
        DOCUMENTED.map(|(fleet, ..)| threads.spawn(move || score(fleet))).map(|thread| thread.join().unwrap())
    });

    scored.iter().for_each(|(forecast, risk, converged)| println!("{forecast}\n{risk}\nconverged: {converged:?}"));

    let (mut said, mut happened, mut converged, mut varying) = (0.0, 0.0, 0, 0);
    for ((_, losses, brier), (forecast, risk, fits)) in DOCUMENTED.into_iter().zip(scored) {
        at_most(&forecast, &Vec::from_iter(LOSSES.into_iter().zip(losses.map(|loss| SLACK * loss))));
        at_most(&risk, &[("brier_ratio", SLACK * brier)]);
        let bands = risk["bands"].as_array().unwrap();
        assert!(bands.iter().all(|band| band["off"] == false), "{risk}");
        let lowest = |key: &str| bands[0][key].as_f64().unwrap();
        assert_eq!(lowest("low"), 0.0);
        (said, happened) = (said + lowest("n") * lowest("said"), happened + lowest("n") * lowest("happened"));
        (converged, varying) = (converged + fits.0, varying + fits.1);
    }
    // The scorer does not judge the band under 1 %, in which one fleet has too few overflows.
    assert!((0.5..=2.0).contains(&(said / happened)), "under 1 %: {said} overflows were stated, {happened} happened");
    assert!(converged as f64 >= 0.95 * varying as f64, "{converged} of {varying} converged");
}

/// The most that each fleet's error an hour ahead may be, as a multiple of that of the median of three.
const AN_HOUR_AHEAD: [(&str, f64); 4] = [("bitbrains", 1.02), ("azure", 0.3), ("azure-mixed", 0.9), ("materna", 1.0)];

#[test]
#[ignore = "needs ../shared"]
fn forecasts_an_hour_ahead_keep_their_scores() {
    for (fleet, most) in AN_HOUR_AHEAD {
        let bench = shared(&format!("bench/{fleet}"));
        let sandbox = Sandbox::new();
        sandbox.write("trace.csv.gz", std::fs::read(bench.join("trace.csv.gz")).unwrap());
        sandbox.write("risk.toml", std::fs::read(bench.join("risk.toml")).unwrap());
        let flags = format!("--from {SPLIT} --horizon 1h --model default --show forecasts --format json");
        let rows = sandbox.run(&format!("evaluate trace.csv.gz --cluster risk.toml {flags}")).succeeds();
        let rows: Vec<Value> = serde_json::from_str(&rows).unwrap();
        let an_hour_ahead: Vec<_> = rows.iter().filter(|row| row["minutes"] == 60).collect();
        println!("{fleet}: {}", serde_json::to_string(&an_hour_ahead).unwrap());
        let of = |method: &str| *an_hour_ahead.iter().find(|row| row["method"] == method).unwrap();
        let ours = of("default");
        at_most(ours, &[("error", most * of("median of three")["error"].as_f64().unwrap())]);
        assert!(ours["coverage"].as_f64().unwrap() >= 0.92, "{ours}");
    }
}

#[test]
#[ignore = "needs ../shared"]
fn placements_keep_their_scores_on_bitbrains() {
    let fleet = Fitted::on("bitbrains");
    let rows =
        fleet.replay("backtest --cluster packing.toml --move-minutes 0 --placements placements.csv --format json");
    let ours: Value = serde_json::from_str(&rows).unwrap();
    let theirs = fleet.score("placements", &fleet.sandbox.read("placements.csv"));
    let limits = [("hosts", 10.4), ("unmet_percent", 0.06), ("overflow_percent", 1.0), ("moves_per_day", 50.0)];
    at_most(&theirs, &limits);
    for (key, _) in limits {
        let ratio = ours[0][key].as_f64().unwrap() / theirs[key].as_f64().unwrap();
        assert!((ratio - 1.0).abs() < 0.02, "{key}: the backtest says {ours}, and the scorer {theirs}");
    }
}
