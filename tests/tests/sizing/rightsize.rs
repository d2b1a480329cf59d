//! One VM of each kind, and each way in which a history can say too little.

use std::fmt::Write;

use jiff::{SignedDuration, Timestamp};
use plimsoll_data::Cluster;
use plimsoll_import::ReadOptions;
use plimsoll_tests::{Sandbox, shared};
use serde_json::Value;

use super::site::averaged;

const DAY: usize = 288;
const RIGHTSIZE: &str = "rightsize trace.csv --cluster cluster.toml";

/// A VM's name, and its cells for `cores,vcpus,memory_used_gib` at each step.
type Guest<'a> = (&'a str, &'a dyn Fn(usize) -> String);

/// VMs of 8 vCPUs and 16 GiB on one host, sampled every so many minutes from a Monday in 2013.
fn history(days: usize, minutes: usize, host_cores: u32, guests: &[Guest]) -> Sandbox {
    let start: Timestamp = "2013-03-04T00:00:00Z".parse().unwrap();
    let mut trace = String::from("time,vm,cores,vcpus,memory_used_gib\n");
    let mut cluster = format!("[[host]]\nname = 'h1'\ncores = {host_cores}\n");
    for (name, cells) in guests {
        writeln!(cluster, "[[vm]]\nname = '{name}'\nvcpus = 8\nmemory_gib = 16\nhost = 'h1'").unwrap();
        for step in 0..days * 1440 / minutes {
            let time = start + SignedDuration::from_mins(((step + 1) * minutes) as i64);
            writeln!(trace, "{time},{name},{}", cells(step)).unwrap();
        }
    }
    let sandbox = Sandbox::new();
    sandbox.write("trace.csv", trace);
    sandbox.write("cluster.toml", cluster);
    sandbox
}

fn rows(sandbox: &Sandbox, line: &str) -> Vec<Value> {
    serde_json::from_str(&sandbox.run(&format!("{line} --format json")).succeeds()).unwrap()
}

/// Each VM's verdict and new size, in the order of names.
fn advice(sandbox: &Sandbox) -> Vec<String> {
    let line = |row: &Value| {
        let verdict = row["withheld"].as_str().or(row["verdict"].as_str()).unwrap();
        let gib = row["new_memory_gib"].as_f64().unwrap();
        format!("{}: {verdict}, {}, {gib}", row["vm"].as_str().unwrap(), row["new_vcpus"])
    };
    let mut lines: Vec<String> = rows(sandbox, RIGHTSIZE).iter().map(line).collect();
    lines.sort();
    lines
}

#[test]
fn each_vm_gets_the_size_that_its_history_asks_for() {
    let guests: [Guest; 6] = [
        ("a", &|_| "0.01,8,1".into()),
        ("b", &|step| if step == 100 { "1.4,8,9" } else { "0.3,8,9" }.into()),
        ("c", &|step| if step == 100 { "7,8,0" } else { "0.3,8,0" }.into()),
        ("d", &|_| "7.9,8,".into()),
        ("e", &|step| if step < DAY { "0.3,8," } else { ",8," }.into()),
        ("f", &|_| ",8,".into()),
    ];
    let sandbox = history(8, 5, 32, &guests);
    assert_eq!(
        advice(&sandbox),
        [
            "a: idle, 1, 8",
            "b: oversized, 2, 12",
            "c: right, 8, 16",
            "d: too small, 12, 16",
            "e: unseen, 8, 16",
            "f: unseen, 8, 16"
        ]
    );
    let run = sandbox.run(RIGHTSIZE);
    for doubt in ["days ago, on Tue 12 Mar 2013", "monthly", "always zero"] {
        assert!(run.stderr.contains(doubt), "{}", run.stderr);
    }
    let said = run.succeeds();
    assert!(said.starts_with("Shrinking 2 of 6 VMs frees 13 of 48 vCPUs (27 %) and 12 of 96 GiB"), "{said}");
    assert!(
        sandbox.run("size trace.csv --cluster cluster.toml --fixed --rightsized").succeeds().contains("right-sized")
    );
}

#[test]
fn nothing_is_taken_that_half_hours_may_hide() {
    let guests: [Guest; 3] = [
        ("bursts", &|step| if step % 8 == 0 { "1.34,8,4.5" } else { "0.01,8,2" }.into()),
        ("every time", &|_| "1.34,8,".into()),
        ("quiet", &|_| "0.01,8,2".into()),
    ];
    let sandbox = history(30, 30, 32, &guests);
    assert_eq!(advice(&sandbox), ["bursts: right, 8, 16", "every time: right, 8, 16", "quiet: idle, 1, 8"]);
    let run = sandbox.run(RIGHTSIZE);
    assert!(run.stdout.contains("means over 30 minutes may hide") && !run.stderr.contains("month"), "{run:?}");
}

#[test]
fn nothing_is_taken_from_vms_on_a_full_host() {
    let by_day = |step: usize| if step % DAY < 100 { "2.6,8,1" } else { "0.3,8,1" }.into();
    let guests: [Guest; 3] = [("a", &by_day), ("b", &by_day), ("c", &by_day)];
    let full = history(14, 5, 8, &guests);
    assert_eq!(advice(&full)[0], "a: starved, 8, 16");
    assert!(full.run(RIGHTSIZE).stderr.contains("ran out of CPU"));
    let roomy = history(14, 5, 16, &guests);
    assert_eq!(advice(&roomy)[0], "a: oversized, 4, 8");
    assert!(roomy.run(RIGHTSIZE).stderr.contains("once a month"));
}

#[test]
fn each_sample_is_judged_by_the_size_of_its_time() {
    let guests: [Guest; 2] = [
        ("cut", &|step| if step < 10 * DAY { "12,16," } else { "0.3,8," }.into()),
        ("enlarged", &|step| if step < 13 * DAY { "2,2," } else { "0.4,8," }.into()),
    ];
    assert_eq!(advice(&history(14, 5, 32, &guests)), ["cut: right, 8, 16", "enlarged: enlarged, 8, 16"]);
}

#[test]
fn the_answer_counts_the_vms_that_earlier_advice_would_have_touched() {
    let guests: [Guest; 3] = [
        ("busier", &|step| if step == 13 * DAY { "4,8," } else { "0.5,8," }.into()),
        ("fuller", &|step| if step < 13 * DAY { "0.5,8,2" } else { "0.5,8,12" }.into()),
        ("steady", &|_| "0.5,8,2".into()),
    ];
    let said = history(14, 5, 32, &guests).run(RIGHTSIZE).succeeds();
    // 3 cores in one step, of 1.5 in each of 2,016 steps and 3.5 more.
    let trial = "Given 7 days earlier, such advice would have shrunk 3 VMs; 2 of them used more than their new size \
                 since, by 0.099 % of all CPU demand.";
    assert!(said.contains(trial), "{said}");
}

#[test]
#[ignore = "needs ../shared"]
fn on_long_means_no_real_vm_is_shrunk_below_what_it_used() {
    let (trace, cluster) = (shared("bench/site/trace.csv.gz"), shared("bench/site/cpu.toml"));
    let truth = plimsoll_import::read(&trace, &ReadOptions::default()).unwrap().trace.slice(0..11 * DAY);
    let sandbox = Sandbox::new();
    Cluster::load(&cluster).unwrap().save(&sandbox.path("cluster.toml")).unwrap();
    for (steps, least_freed) in [(6, 0.24), (24, 0.2)] {
        plimsoll_import::save(&averaged(&truth, steps), &sandbox.path("trace.csv")).unwrap();
        let mut vcpus = 0.0;
        let mut freed = 0.0;
        for row in rows(&sandbox, RIGHTSIZE) {
            let number = |key: &str| row[key].as_f64().unwrap() as f32;
            let vm = &truth.vms()[truth.position(row["vm"].as_str().unwrap()).unwrap()];
            let exceeds = |series: &[f32], key| series.iter().any(|&value| value > number(key));
            assert!(number("freed_vcpus") <= 0.0 || !exceeds(&vm.usage, "new_vcpus"), "{row}");
            assert!(
                number("freed_memory_gib") <= 0.0 || !exceeds(vm.memory_used().unwrap(), "new_memory_gib"),
                "{row}"
            );
            vcpus += number("vcpus");
            freed += number("freed_vcpus").max(0.0);
        }
        assert!(freed >= least_freed * vcpus, "{freed} of {vcpus} vCPUs, in means of {steps}");
    }
}
