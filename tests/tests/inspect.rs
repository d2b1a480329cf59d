//! `plimsoll evaluate`, `plimsoll states` and `plimsoll fit --report`, as a user runs them.

use std::collections::HashMap;
use std::fmt::Write;

use plimsoll_tests::Sandbox;

const STEPS: usize = 5 * 288;
const FROM: usize = 3 * 288;
const CLUSTER: &str = r#"
host = [{ name = "h1", cores = 3 }]
vm = [{ name = "a", vcpus = 4, host = "h1" }, { name = "b", vcpus = 4, host = "h1" }]
"#;

fn stamp(step: usize) -> String {
    format!("2026-03-{:02}T{:02}:{:02}:00Z", 2 + step / 288, step % 288 / 12, step % 12 * 5)
}

/// Flips between about 0.1 and 2 cores, once in ten steps on average.
fn flipping(seed: u32) -> Vec<f64> {
    let mut state = seed;
    let mut high = false;
    let mut random = || {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        f64::from(state >> 8) / f64::from(1 << 24)
    };
    let load = |_| {
        high ^= random() < 0.1;
        (if high { 2000.0 } else { 100.0 } * (0.9 + 0.2 * random())).round() / 1000.0
    };
    (0..STEPS).map(load).collect()
}

fn sandbox(vms: &[(&str, &[f64])]) -> Sandbox {
    let mut text = String::from("time,vm,cores\n");
    for (name, loads) in vms {
        for (step, load) in loads.iter().enumerate().filter(|(_, load)| !load.is_nan()) {
            writeln!(text, "{},{name},{load}", stamp(step)).unwrap();
        }
    }
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", text);
    sandbox.write("c.toml", CLUSTER);
    sandbox
}

type Row = HashMap<String, String>;

fn rows(sandbox: &Sandbox, command: &str) -> Vec<Row> {
    let csv = sandbox.run(&format!("{command} --format csv")).succeeds();
    let mut lines = csv.lines().map(|line| line.split(',').map(String::from));
    let headers = lines.next().unwrap();
    lines.map(|cells| headers.clone().zip(cells).collect()).collect()
}

fn number(row: &Row, column: &str) -> f64 {
    row[column].parse().unwrap()
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let values: Vec<_> = values.collect();
    values.iter().sum::<f64>() / values.len() as f64
}

#[test]
fn evaluate_scores_what_forecast_and_risk_print() {
    let a = &flipping(1);
    let b = &flipping(2);
    let sandbox = sandbox(&[("a", a), ("b", b)]);
    let from = stamp(FROM);
    let files = "t.csv --cluster c.toml";
    sandbox.run(&format!("fit {files} --until {from} -o m.json")).succeeds();
    let scored = |command| {
        let timed = |row: Row| Some(((FROM..STEPS - 3).find(|&step| stamp(step) == row["time"])?, row));
        rows(&sandbox, &format!("{command} {files} --models m.json --from {from} --every 15m"))
            .into_iter()
            .filter_map(timed)
    };
    let evaluated = |table| rows(&sandbox, &format!("evaluate {files} --model default --show {table}")).pop().unwrap();

    let last_steps: Vec<_> = scored("forecast").filter(|(_, row)| number(row, "minutes") == 15.0).collect();
    let missed = |column| {
        last_steps.iter().map(move |(at, row)| if row["vm"] == "a" { a } else { b }[at + 3] - number(row, column))
    };
    let forecasts = evaluated("forecasts");
    assert_eq!(number(&forecasts, "forecasts"), last_steps.len() as f64);
    assert!((number(&forecasts, "error") - mean(missed("p50").map(f64::abs))).abs() < 1e-4);
    assert!(
        (number(&forecasts, "quantile_loss") - mean(missed("p95").map(|by| (0.95 * by).max(-0.05 * by)))).abs() < 1e-4
    );

    let overflowed = |at: usize| f64::from((at + 1..=at + 3).any(|step| a[step] + b[step] > 3.0));
    let brier = mean(scored("risk").map(|(at, row)| (number(&row, "risk") - overflowed(at)).powi(2)));
    assert!((number(&evaluated("risk"), "brier") - brier).abs() < 2e-5, "{brier}");
}

#[test]
fn evaluate_scores_the_two_hours_that_forecast_gives() {
    let loads = flipping(1);
    let sandbox = sandbox(&[("a", &loads), ("b", &[1.5; STEPS])]);
    let from = stamp(FROM);
    sandbox.run(&format!("fit t.csv --cluster c.toml --until {from} -o m.json")).succeeds();
    let flags = format!("t.csv --cluster c.toml --from {from} --every 1h --horizon 2h");
    let forecasts = rows(&sandbox, &format!("forecast {flags} --models m.json --vm a"));
    let last_steps = forecasts.iter().filter(|row| row["minutes"] == "120");
    let error = mean(
        last_steps.zip(loads[FROM + 24..].iter().step_by(12)).map(|(row, load)| (load - number(row, "p50")).abs()),
    );

    let scores = rows(&sandbox, &format!("evaluate {flags} --model default --show vms"));
    let ours = scores.iter().find(|row| row["vm"] == "a" && row["method"] == "default" && row["minutes"] == "120");
    assert!((number(ours.unwrap(), "error") - error).abs() < 1e-4, "{error}");

    let brier = rows(&sandbox, &format!("evaluate {flags} --model default --show verdict")).pop().unwrap();
    assert_eq!([&brier["measure"], &brier["minutes"]], ["Brier score", "80"]);
}

#[test]
fn evaluate_says_where_a_simple_rule_wins() {
    let every_day_the_same = flipping(1)[..288].repeat(5);
    let printed = sandbox(&[("a", &every_day_the_same)]).run("evaluate t.csv --model ar1,ar2").succeeds();
    assert!(
        printed.contains("A simple rule wins on error at 5 minutes: \"yesterday\" is 100.0 % below the ar2 model"),
        "{printed}"
    );

    // The best forecast of independent samples is their median, which neither rule gives.
    let independent: Vec<_> = flipping(1).iter().map(|&load| if load > 1.0 { load / 20.0 } else { load }).collect();
    let printed = sandbox(&[("a", &independent)]).run("evaluate t.csv --model ar1").succeeds();
    assert!(printed.contains("No simple rule beats the ar1 model"), "{printed}");
}

#[test]
fn evaluate_says_what_the_totals_hide() {
    // The model wins on one large VM. Two small ones that seldom stir favour a median, and are over-covered.
    let large: Vec<_> = flipping(1).iter().map(|&load| if load > 1.0 { load } else { load * 20.0 }).collect();
    let small: Vec<_> = (0..STEPS).map(|step| if step % 100 == 0 { 0.2 } else { 0.1 }).collect();
    let sandbox = sandbox(&[("a", &large), ("b", &small), ("c", &small)]);
    let printed = sandbox.run("evaluate t.csv --model ar1 --every 5m").succeeds();
    assert!(printed.contains("\"median of three\" wins on error at 5 minutes for 2 of 3"), "{printed}");
    assert!(printed.contains("above the ar1 model's 95th percentile, not 5 %"), "{printed}");
}

#[test]
fn evaluate_claims_nothing_of_a_host_that_never_overflows() {
    let quiet = sandbox(&[("a", &flipping(1)), ("b", &[0.1; STEPS])]);
    let printed = quiet.run("evaluate t.csv --cluster c.toml --model ar1").succeeds();
    assert!(
        printed.contains("too few to judge the ar1 model's risk: 0 seen") && !printed.contains("on Brier"),
        "{printed}"
    );
}

#[test]
fn evaluate_scores_no_risk_of_a_host_with_an_unmeasured_vm() {
    let printed = sandbox(&[("a", &flipping(1))]).run("evaluate t.csv --cluster c.toml --model ar1").succeeds();
    assert!(printed.contains("No risk could be scored"), "{printed}");
}

#[test]
fn evaluate_refuses_what_it_cannot_score() {
    let loads = flipping(1);
    sandbox(&[("a", &loads[..100])]).run("evaluate t.csv").fails_with("72 samples before");
    let sandbox = sandbox(&[("a", &loads)]);
    sandbox.run(&format!("evaluate t.csv --from {}", stamp(STEPS - 2))).fails_with("nothing to score");
    sandbox.run("evaluate t.csv --show bands").fails_with("--cluster");
    sandbox.run("evaluate t.csv --horizon 3h").fails_with("at most 24");
}

#[test]
fn states_follow_the_load_and_leave_a_gap_unknown() {
    let mut loads = flipping(1);
    loads[700] = f64::NAN;
    let sandbox = sandbox(&[("web", &loads)]);
    sandbox.run("fit t.csv --model paper -o m.json").succeeds();
    let rows = rows(&sandbox, "states t.csv --models m.json --vm web --paths 1");
    assert_eq!(rows.len(), STEPS);
    // The first sample only starts the filter, so less is known of its state.
    for (row, load) in rows.iter().zip(loads).skip(1) {
        let expected = if load.is_nan() {
            ["", ""]
        } else if load > 1.0 {
            ["high", "1.0000"]
        } else {
            ["low", "0.0000"]
        };
        assert_eq!([&row["state"], &row["p_high"], &row["path1"]], [expected[0], expected[1], expected[0]]);
    }
    sandbox.run("states t.csv --models m.json --vm wep").fails_with("did you mean `web`");
}

#[test]
fn an_output_never_replaces_another_of_the_commands_files() {
    let sandbox = sandbox(&[("a", &flipping(1))]);
    let trace = sandbox.read("t.csv");
    for outputs in ["-o ./t.csv", "-o c.toml", "-o m.json --report t.csv", "-o m.json --report ./m.json"] {
        sandbox.run(&format!("fit t.csv --cluster c.toml {outputs}")).fails_with("is given twice");
    }
    sandbox.run("contention select t.csv -o t.csv").fails_with("is given twice");
    assert_eq!([sandbox.read("t.csv"), sandbox.read("c.toml")], [&trace, CLUSTER]);
}

#[test]
fn the_report_holds_every_figure_and_keeps_names_as_text() {
    let vms: [(_, &[f64]); 3] = [("<script>", &flipping(1)), ("flat", &[0.0; STEPS]), ("young", &[1.0, 2.0])];
    let sandbox = sandbox(&vms);
    sandbox.run("fit t.csv -o m.json --report r.html --report-vm nobody").fails_with("no VM `nobody`");
    assert!(!sandbox.path("m.json").exists() && !sandbox.path("r.html").exists());

    sandbox
        .run("fit t.csv -o m.json --report r.html --report-vm <script> --report-vm flat --report-vm young")
        .succeeds();
    let page = sandbox.read("r.html");
    for figure in
        ["Total load", "most likely state", "Staying in a state", "Chain traces", "histograms", "simulated days"]
    {
        assert!(page.contains(figure), "{figure}");
    }
    for unwanted in ["<script", "NaN", "could not be drawn", "src=", "href="] {
        assert!(!page.contains(unwanted), "{unwanted}");
    }
    assert!(page.contains("<h2>&lt;script&gt;</h2>") && page.contains("2 samples; too little data"));
}
