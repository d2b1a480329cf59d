//! `demo`, `simulate`, `fit` and `forecast`, as a user runs them.

use plimsoll_tests::{Run, Sandbox, root};

/// Three desktops for four days, with models from the first three.
fn fitted_office() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run("simulate --vms 3 --days 4 -o trace.csv --write-cluster cluster.toml").succeeds();
    sandbox.run("fit trace.csv --cluster cluster.toml --until 2026-01-08 -o models.json").succeeds();
    sandbox
}

/// The trace with `change` applied to the cores of each row, given its time and VM.
fn edited(trace: &str, change: impl Fn(&str, &str, &str) -> String) -> String {
    let row = |line: &str| {
        let [time, vm, cores, rest] = line.splitn(4, ',').collect::<Vec<_>>()[..] else { panic!("{line}") };
        format!("{time},{vm},{},{rest}\n", if time == "time" { cores.into() } else { change(time, vm, cores) })
    };
    trace.lines().map(row).collect()
}

#[test]
fn the_demo_says_that_it_is_simulated_and_leaves_files_that_work() {
    let sandbox = Sandbox::new();
    let said = sandbox.run("demo").succeeds();
    assert!(said.starts_with("This fleet is simulated") && said.lines().count() <= 30, "{said}");
    assert!(said.contains("can go: host-") && said.contains("EUR a year"), "{said}");
    assert!(sandbox.read("plimsoll-demo/size.html").contains("hosts are enough"));
    assert!(sandbox.read("plimsoll-demo/backtest.html").contains("<svg"));
    let forecast = sandbox.run("forecast plimsoll-demo/trace.csv --models plimsoll-demo/models.json").succeeds();
    assert_eq!(forecast.lines().count(), 1 + 60 * 3);
}

#[test]
fn the_demo_replaces_no_file_of_the_users() {
    let sandbox = Sandbox::new();
    sandbox.write("cluster.toml", "mine");
    sandbox.run("demo -o .").fails_with("cluster.toml is not the demo's own");
    assert_eq!(sandbox.read("cluster.toml"), "mine");
}

#[test]
fn later_samples_never_change_a_model_a_forecast_or_a_risk() {
    let sandbox = fitted_office();
    let cut = "2026-01-08T11:00:00Z";
    let changed = edited(&sandbox.read("trace.csv"), |time, _, cores| if time > cut { "4.2" } else { cores }.into());
    sandbox.write("changed.csv", changed);
    sandbox.write("cluster.toml", sandbox.read("cluster.toml").replace("cores = 14", "cores = 3"));
    sandbox.run("fit changed.csv --cluster cluster.toml --until 2026-01-08 -o changed.json").succeeds();
    assert_eq!(sandbox.read("changed.json"), sandbox.read("models.json"));
    for command in ["forecast", "risk"] {
        let [before, after] = ["trace.csv", "changed.csv"].map(|trace| {
            let flags = "--cluster cluster.toml --models models.json --from 2026-01-08 --format csv";
            let rows = sandbox.run(&format!("{command} {trace} {flags}")).succeeds();
            rows.lines().skip(1).map(String::from).partition::<Vec<_>, _>(|row| &row[..cut.len()] <= cut)
        });
        assert!(before.0.len() >= 45 && before.0 == after.0 && before.1 != after.1, "{command}");
    }
}

#[test]
fn output_depends_on_the_seed_and_not_on_the_thread_count() {
    let sandbox = fitted_office();
    for line in [
        "fit trace.csv --intervals -o other.json",
        "forecast trace.csv --models models.json",
        "simulate --models models.json --days 1",
    ] {
        let run = |threads, seed| {
            Run::of(sandbox.command().env("RAYON_NUM_THREADS", threads).args(line.split(' ')).args(["--seed", seed]))
                .succeeds()
        };
        let single = run("1", "1");
        assert!(single == run("3", "1") && single != run("3", "2"), "{line}");
    }
}

#[test]
fn a_refit_starts_from_earlier_models_and_never_from_later_ones() {
    let sandbox = fitted_office();
    sandbox
        .run("fit trace.csv --until 2026-01-07 --start-from models.json -o early.json")
        .fails_with("fitted on samples after");
    sandbox.run("fit trace.csv --cluster cluster.toml -o afresh.json").succeeds();
    let rows = sandbox.run("fit trace.csv --cluster cluster.toml --start-from models.json -o models.json").succeeds();
    assert_eq!(rows.matches(" converged").count(), 3, "{rows}");
    assert_ne!(sandbox.read("models.json"), sandbox.read("afresh.json"));
    sandbox.run("forecast trace.csv --models models.json").succeeds();
}

#[test]
fn a_silent_vm_is_unknown_and_one_not_yet_created_has_no_row() {
    let sandbox = fitted_office();
    let missing = |time: &str, vm: &str| {
        (vm == "desk-1" && time >= "2026-01-08T09") || (vm == "desk-2" && time < "2026-01-08T13")
    };
    sandbox.write(
        "gaps.csv",
        edited(&sandbox.read("trace.csv"), |time, vm, cores| if missing(time, vm) { "" } else { cores }.into()),
    );
    let rows = sandbox.run("forecast gaps.csv --models models.json --from 2026-01-08 --format csv").succeeds();
    assert!(rows.starts_with("time,vm,minutes,p50,p95,mean,active,ready\n"));
    let row = |start: &str| rows.lines().find_map(|row| row.strip_prefix(start));
    assert!(row("2026-01-08T10:00:00Z,desk-1,5,").unwrap().starts_with(char::is_numeric));
    assert_eq!(row("2026-01-08T12:00:00Z,desk-1,5,"), Some(",,,,"));
    assert_eq!(row("2026-01-08T12:00:00Z,desk-2,"), None);
    assert!(row("2026-01-08T13:00:00Z,desk-2,15,").is_some());
}

#[test]
fn a_vm_with_too_little_data_is_named_with_its_fallback() {
    let sandbox = Sandbox::new();
    sandbox.write("trace.csv", "time,vm,cores\n2026-01-05T00:00:00Z,new,0.1\n2026-01-05T00:05:00Z,new,0.2\n");
    let run = sandbox.run("fit trace.csv -o models.json");
    assert!(run.stderr.contains("new had too few samples; the cautious model"), "{}", run.stderr);
    assert!(run.succeeds().contains("too_little_data"));
}

#[test]
fn bad_input_is_named_and_leaves_the_old_models() {
    let sandbox = fitted_office();
    let trace = sandbox.read("trace.csv");
    let models = sandbox.read("models.json");
    sandbox.write("renamed.csv", trace.replace("desk-2", "stranger"));
    sandbox.write("typo.toml", "spare_host = 1");
    sandbox.write("cut.json", &models[..200]);
    sandbox.write("newer.json", models.replacen("\"version\":2", "\"version\":3", 1));
    sandbox.write("wild.json", models.replacen("\"offset\":0.5", "\"offset\":0.0", 1));
    for (line, cause) in [
        ("fit nowhere.csv -o models.json", "nowhere.csv"),
        ("fit trace.csv --cluster typo.toml -o models.json", "spare_hosts"),
        ("fit trace.csv --until 2020-01-01 -o models.json", "leaves no samples"),
        ("fit trace.csv -o nowhere/models.json", "nowhere/models.json"),
        ("forecast renamed.csv --models models.json", "\"stranger\" has no model"),
        ("forecast trace.csv --models cut.json", "cut.json: not a valid models file"),
        ("forecast trace.csv --models newer.json", "version 3"),
        ("forecast trace.csv --models wild.json", "the offset must be"),
        ("forecast trace.csv --models models.json --timezone Europe/Oslo", "time zone UTC"),
        ("forecast trace.csv --models models.json --step 15m", "a step of 300 s"),
        ("forecast trace.csv --models models.json --horizon 3h", "at most 24"),
        ("risk trace.csv --cluster cluster.toml --models models.json --horizon 2h", "at most 16"),
        ("forecast trace.csv --models models.json --vm desk1", "did you mean `desk-1`"),
        ("simulate --models models.json -o models.json", "given twice"),
        ("simulate --vms 100000 --days 3000", "more than a trace may hold"),
    ] {
        sandbox.run(line).fails_with(cause);
    }
    assert_eq!(sandbox.read("models.json"), models);
}

#[test]
fn models_saved_in_version_1_still_forecast() {
    let sandbox = Sandbox::new();
    for kind in ["default", "paper", "ar2"] {
        let saved = std::fs::read_to_string(root().join(format!("agent/model/samples/models-v1-{kind}.json"))).unwrap();
        sandbox.write("models.json", saved);
        sandbox.run("simulate --models models.json --days 1 -o trace.csv").succeeds();
        let forecast =
            sandbox.run("forecast trace.csv --models models.json --unit cores --timezone Europe/Oslo").succeeds();
        assert!(forecast.contains("desk-1") && !forecast.contains("unknown"), "{forecast}");
    }
}
