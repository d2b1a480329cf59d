//! `plimsoll contention`, and CPU Ready in the other commands, as a user runs them.

use std::fmt::Write;

use plimsoll_tests::{Sandbox, shared};

/// Uniform between 0 and 1, and unrelated between streams: SplitMix64's output function.
fn noise(stream: u64, vm: u64, step: u64) -> f64 {
    let mut x = (stream << 40 | vm << 20 | step).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    (x ^ x >> 31) as f64 / u64::MAX as f64
}

fn stamp(step: u64) -> String {
    format!("2026-03-{:02}T{:02}:{:02}:00Z", 2 + step / 288, step % 288 / 12, step % 12 * 5)
}

/// A day of four VMs on `h1`. `rest` gives the cells from `cores` on.
fn trace(columns: &str, rest: impl Fn(u64, u64) -> Vec<f64>) -> String {
    let mut text = format!("time,vm,host,vcpus,{columns}\n");
    for (step, vm) in (0..288).flat_map(|step| (0..4).map(move |vm| (step, vm))) {
        let cells: Vec<_> = rest(vm, step).iter().map(|value| format!("{value:.4}")).collect();
        writeln!(text, "{},vm{vm},h1,2,{}", stamp(step), cells.join(",")).unwrap();
    }
    text
}

fn column<'a>(csv: &'a str, name: &str) -> Vec<&'a str> {
    let at = csv.lines().next().unwrap().split(',').position(|header| header == name).expect(name);
    csv.lines().skip(1).map(|line| line.split(',').nth(at).unwrap()).collect()
}

fn numbers(csv: &str, name: &str) -> Vec<f64> {
    column(csv, name).iter().map(|cell| cell.parse().unwrap_or(f64::NAN)).collect()
}

fn r2(truth: &[f64], said: &[f64]) -> f64 {
    let mean = truth.iter().sum::<f64>() / truth.len() as f64;
    let error: f64 = truth.iter().zip(said).map(|(truth, said)| (truth - said).powi(2)).sum();
    1.0 - error / truth.iter().map(|truth| (truth - mean).powi(2)).sum::<f64>()
}

#[test]
#[ignore = "needs ../shared"]
fn the_default_beats_the_paper_and_the_last_sample_on_recorded_waits() {
    let path = shared("bench/ready.csv");
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", std::fs::read(path).unwrap());
    let truth = numbers(&sandbox.read("t.csv"), "ready");
    let (vms, scored) = (12, 72 * 12);
    let [default, paper] = ["default", "paper"].map(|set| {
        let said = sandbox.run(&format!("contention predict t.csv --regressors {set} --format csv")).succeeds();
        r2(&truth[scored..], &numbers(&said, "ready")[scored..])
    });
    let last = r2(&truth[scored..], &truth[scored - vms..]);
    assert!(default >= 0.79 && default > paper && paper > last, "{default}, {paper}, {last}");
}

#[test]
fn select_finds_planted_regressors_and_saves_those_that_can_be_measured() {
    let sandbox = Sandbox::new();
    let rows = trace("cores,ready,disk,net,swap,fans", |vm, step| {
        let [usage, disk, net, swap, error] = [0, 1, 2, 3, 4].map(|stream| noise(stream, vm, step));
        // Fans follow the disk, so they pass step 1 and must fall at step 3.
        vec![usage, 8.0 * usage + 8.0 * disk + error, disk, net, swap, disk + 0.5 * noise(5, vm, step)]
    });
    sandbox.write("t.csv", rows);

    let step_1 = sandbox.run("contention select t.csv --show correlations --format csv").succeeds();
    let kept = |name| column(&step_1, "kept")[column(&step_1, "candidate").iter().position(|&c| c == name).unwrap()];
    assert_eq!(["usage", "disk", "fans", "net", "swap"].map(kept), ["yes", "yes", "yes", "no", "no"]);

    let choice = sandbox.run("contention select t.csv -o r.json --format csv").succeeds();
    assert_eq!(column(&choice, "regressors")[..2], ["usage + disk", "usage"]);
    assert_eq!(column(&choice, "model")[0], "linear");
    assert!(numbers(&choice, "r2")[0] > 0.98);

    let predict = |set| sandbox.run(&format!("contention predict t.csv --regressors {set} --format csv")).succeeds();
    assert!(sandbox.read("r.json").contains("\"usage\"") && !sandbox.read("r.json").contains("disk"));
    assert_ne!(predict("r.json"), predict("default"));
}

#[test]
fn select_refuses_too_many_candidates_and_writes_nothing() {
    let sandbox = Sandbox::new();
    let extras: Vec<_> = (0..13).map(|n| format!("metric{n}")).collect();
    let rows = trace(&format!("cores,ready,{}", extras.join(",")), |vm, step| {
        let echoes = (0..14).map(|stream| 5.0 * noise(99, vm, step) + noise(stream, vm, step));
        [0.5].into_iter().chain(echoes).collect()
    });
    sandbox.write("t.csv", rows);
    sandbox.run("contention select t.csv -o r.json --format csv").fails_with("13 candidates passed");
    sandbox.run("contention select t.csv --exclude metrik1").fails_with("not a candidate");
    assert!(!sandbox.path("r.json").exists());
}

#[test]
fn episodes_are_counted_per_vm_and_by_length() {
    let sandbox = Sandbox::new();
    let ready = ["1", "11", "25", "10", "12", "", "12", "13", "2"];
    let rows = ready.iter().zip(0..).map(|(ready, step)| format!("{0},db,1,{ready}\n{0},web,1,\n", stamp(step)));
    sandbox.write("t.csv", format!("time,vm,cores,ready\n{}", rows.collect::<String>()));
    let show = |table| sandbox.run(&format!("contention episodes t.csv --show {table} --format csv")).succeeds();
    assert_eq!(show("episodes").lines().nth(1), Some("db,2026-03-02T00:05:00Z,2026-03-02T00:10:00Z,10.0,25.000,yes"));
    assert_eq!(column(&show("vms"), "episodes"), ["3", ""]);
    assert_eq!(show("lengths"), "minutes,episodes,share_at_least\n5.0,1,1.0000\n10.0,2,0.6667\n");
}

#[test]
fn a_trace_without_ready_is_unavailable() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", trace("cores", |vm, step| vec![noise(0, vm, step)]));
    for action in ["predict", "episodes", "select"] {
        sandbox.run(&format!("contention {action} t.csv")).fails_with("CPU Ready is unavailable");
    }
}

/// Two VMs on each of two 4-core hosts. Busy hours show how Ready rises with load, and the last day is steady.
fn queueing_cluster(with_ready: bool) -> Sandbox {
    let mut text = String::from("time,vm,host,vcpus,cores,ready\n");
    for step in 0..3 * 288 {
        let level = if step < 2 * 288 { 0.2 + 1.3 * noise(7, 0, step / 12) } else { 0.5 };
        for (vm, host) in [(0, 0), (1, 0), (2, 1), (3, 1)] {
            let usage = |vm| level * (0.95 + 0.1 * noise(0, vm, step));
            let ready = queueing_ready(usage(vm), usage(2 * host) + usage(2 * host + 1));
            let ready = if with_ready { format!("{ready:.4}") } else { String::new() };
            writeln!(text, "{},vm{vm},h{host},2,{:.4},{ready}", stamp(step), usage(vm)).unwrap();
        }
    }
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", text);
    let cluster = "spare_hosts = 0\nhost = [{ name = 'h0', cores = 4 }, { name = 'h1', cores = 4 }]\n";
    sandbox.write("c.toml", cluster);
    sandbox.write("limit.toml", format!("{cluster}rules = {{ ready_limit = 2 }}\n"));
    sandbox.run(&format!("fit t.csv --cluster c.toml --model ar1 --until {} -o m.json", stamp(600))).succeeds();
    sandbox
}

fn queueing_ready(usage: f64, host_usage: f64) -> f64 {
    usage / 2.0 * host_usage.powi(4)
}

#[test]
fn forecast_and_risk_give_the_ready_of_the_forecast_load() {
    let sandbox = queueing_cluster(true);
    let run =
        |command| sandbox.run(&format!("{command} t.csv --cluster c.toml --models m.json --format csv")).succeeds();
    let (forecast, risk) = (run("forecast"), run("risk"));
    // Three steps of vm0, then three of its neighbour.
    let (mean, ready) = (numbers(&forecast, "mean"), numbers(&forecast, "ready"));
    for step in 0..3 {
        let expected = queueing_ready(mean[step], mean[step] + mean[3 + step]);
        assert!((ready[step] / expected - 1.0).abs() < 0.15, "{} against {expected}", ready[step]);
    }
    let worst = ready[..6].iter().copied().fold(0.0, f64::max);
    assert!((numbers(&risk, "ready")[0] / worst - 1.0).abs() < 0.25, "{risk} against {worst}");
}

#[test]
fn the_backtest_reports_ready_and_keeps_to_a_limit() {
    let sandbox = queueing_cluster(true);
    let backtest = |cluster| {
        let command = format!("backtest t.csv --cluster {cluster} --models m.json --policy oracle --format csv");
        let printed = sandbox.run(&command).succeeds();
        ["hosts", "ready_percent"].map(|name| *numbers(&printed, name).last().unwrap())
    };
    // All four VMs on one host wait 4 % of the time, and two on each 0.25 %.
    let ([packed_hosts, packed], [spread_hosts, spread]) = (backtest("c.toml"), backtest("limit.toml"));
    assert!(packed_hosts < 1.1 && (3.5..5.0).contains(&packed), "{packed_hosts} hosts, {packed} %");
    assert!(spread_hosts > 1.9 && spread < 2.0, "{spread_hosts} hosts, {spread} %");
}

#[test]
fn without_ready_no_command_says_zero() {
    let sandbox = queueing_cluster(false);
    let run = |command| sandbox.run(&format!("{command} t.csv --models m.json --format csv"));
    assert_eq!(column(&run("forecast --cluster c.toml").succeeds(), "ready"), [""; 12]);
    run("backtest --cluster limit.toml").fails_with("no CPU Ready to learn from");
}

#[test]
fn ready_is_forecast_high_while_a_host_stays_saturated() {
    let sandbox = Sandbox::new();
    // In the last hour, four VMs that want 2 cores each share 2.7, and wait two thirds of the time.
    let row = |vm, step| {
        let wobble = noise(1, vm, step);
        if step < 276 { vec![0.2 + 0.3 * wobble, 0.3] } else { vec![0.66 + 0.02 * wobble, 67.0 - wobble] }
    };
    sandbox.write("t.csv", trace("cores,ready", row));
    sandbox.write("c.toml", "host = [{ name = 'h1', cores = 2.7 }]");
    sandbox.run("fit t.csv --cluster c.toml --model ar1 -o m.json").succeeds();
    for command in ["forecast", "risk"] {
        let said = sandbox.run(&format!("{command} t.csv --cluster c.toml --models m.json --format csv")).succeeds();
        let ready = numbers(&said, "ready");
        assert!(!ready.is_empty() && ready.iter().all(|ready| (ready - 66.5).abs() < 15.0), "{said}");
    }
}
