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
    fn on(fleet: &str) -> Option<Self> {
        let (bench, sandbox) = (shared(&format!("bench/{fleet}"))?, Sandbox::new());
        for file in ["trace.csv.gz", "risk.toml", "packing.toml"] {
            sandbox.write(file, std::fs::read(bench.join(file)).unwrap());
        }
        sandbox.run(&format!("fit trace.csv.gz --cluster risk.toml --until {SPLIT} -o models.json")).succeeds();
        Some(Self { bench, sandbox })
    }

    fn replay(&self, command: &str) -> String {
        self.sandbox.run(&format!("{command} trace.csv.gz --models models.json --from {SPLIT}")).succeeds()
    }

    fn score(&self, kind: &str, rows: &str) -> Value {
        let python = root().join("target/scorer/bin/python");
        assert!(python.exists(), "the scorer's packages are missing: `cargo xtask test scored` installs them");
        let mut scorer = Command::new(python);
        scorer.arg(shared("tools/score").unwrap()).arg(kind).arg(&self.bench).arg(self.sandbox.write("rows.csv", rows));
        serde_json::from_str(&Run::of(&mut scorer).succeeds()).unwrap()
    }

    fn score_of(&self, command: &str) -> Value {
        self.score(command, &self.replay(&format!("{command} --cluster risk.toml --format csv")))
    }

    fn check_risk(&self, most_brier: f64) {
        let risk = self.score_of("risk");
        at_most(&risk, &[("brier_ratio", most_brier)]);
        assert!(risk["bands"].as_array().unwrap().iter().all(|band| band["off"] == false), "{risk}");
    }
}

#[track_caller]
fn at_most(scores: &Value, limits: &[(&str, f64)]) {
    for (key, most) in limits {
        assert!(scores[key].as_f64().unwrap() <= *most, "{key} is above {most}: {scores}");
    }
}

#[test]
fn the_default_model_beats_the_last_value_on_azure() {
    let Some(fleet) = Fitted::on("azure") else { return };
    at_most(&fleet.score_of("forecast"), &[("pinball95_5m_ratio", 0.85)]);
    fleet.check_risk(0.645);
}

#[test]
fn forecasts_risks_and_placements_keep_their_scores_on_bitbrains() {
    let Some(fleet) = Fitted::on("bitbrains") else { return };
    at_most(
        &fleet.score_of("forecast"),
        &[("mae_5m_ratio", 0.99), ("mae_15m_ratio", 1.1), ("pinball95_5m_ratio", 0.63), ("pinball95_15m_ratio", 0.77)],
    );
    fleet.check_risk(0.85);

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
