//! `plimsoll backtest` as an operator runs it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use plimsoll_tests::Sandbox;
use serde_json::Value;

const VMS: usize = 8;
const STEPS: usize = 4 * 288 + 1;
const FROM: (usize, &str) = (3 * 288, "2026-03-05T00:00:00Z");
const FILES: &str = "backtest trace.csv --cluster cluster.toml";

fn stamp(step: usize) -> String {
    format!("2026-03-{:02}T{:02}:{:02}:00Z", 2 + step / 288, step / 12 % 24, step % 12 * 5)
}

/// Each VM is busy for eight hours, from a time that differs from day to day.
fn load(vm: usize, step: usize) -> f64 {
    let start = 80 + (vm * 7 + step / 288 * (vm + 11)) % 40;
    if (start..start + 96).contains(&(step % 288)) { 2.5 + (step * (vm + 3) % 7) as f64 / 8.0 } else { 0.125 }
}

/// Six hosts of 8 cores, and VMs that start unplaced. `rules` begins the cluster file.
fn office(rules: &str) -> Sandbox {
    let (mut trace, mut cluster) = (String::from("time,vm,cores\n"), format!("spare_hosts = 0\n{rules}\n"));
    (0..6).for_each(|host| writeln!(cluster, "[[host]]\nname = 'h{host}'\ncores = 8\nboot_minutes = 0").unwrap());
    for vm in 0..VMS {
        writeln!(cluster, "[[vm]]\nname = 'vm{vm}'\nvcpus = 4").unwrap();
        (0..STEPS).for_each(|step| writeln!(trace, "{},vm{vm},{}", stamp(step), load(vm, step)).unwrap());
    }
    let sandbox = Sandbox::new();
    sandbox.write("trace.csv", trace);
    sandbox.write("cluster.toml", cluster);
    sandbox
}

fn rows(sandbox: &Sandbox, flags: &str) -> Vec<Value> {
    serde_json::from_str(&sandbox.run(&format!("{FILES} --from {} --format json {flags}", FROM.1)).succeeds()).unwrap()
}

#[test]
fn its_figures_follow_from_its_placements() {
    let sandbox = office("[rules]\ncooldown_minutes = 0");
    for policy in ["risk", "threshold --threshold 0.95"] {
        let row = &rows(&sandbox, &format!("--policy {policy} --placements p.csv"))[0];
        let placements = sandbox.read("p.csv");
        let mut lines = placements.lines().skip(1).map(|line| line.split(',').collect::<Vec<_>>()).peekable();
        let (mut host_of, mut moves) = (BTreeMap::<usize, &str>::new(), 0.0);
        let (mut on, mut over, mut unmet, mut demand) = (0.0, 0.0, 0.0, 0.0);
        for step in FROM.0..STEPS - 1 {
            while let Some(line) = lines.next_if(|line| line[0] == stamp(step)) {
                moves += f64::from(host_of.insert(line[1][2..].parse().unwrap(), line[2]).is_some());
            }
            assert_eq!(host_of.len(), VMS);
            for host in BTreeSet::from_iter(host_of.values()) {
                let sum: f64 = host_of.iter().filter(|vm| vm.1 == host).map(|(&vm, _)| load(vm, step + 1)).sum();
                (on, over, unmet, demand) =
                    (on + 1.0, over + f64::from(sum > 8.0), unmet + (sum - 8.0).max(0.0), demand + sum);
            }
        }
        assert!(moves > 0.0 && (policy == "risk" || unmet > 0.0));
        let shares = [("unmet_percent", 100.0 * unmet / demand), ("overflow_percent", 100.0 * over / on)];
        for (key, expected) in shares.into_iter().chain([("hosts", on / 288.0), ("moves_per_day", moves)]) {
            assert!((row[key].as_f64().unwrap() - expected).abs() < 0.006, "{policy}: {key} is not {expected}: {row}");
        }
    }
}

#[test]
fn it_says_what_there_is_to_save_then_compares_every_policy_on_one_page() {
    let out = office("").run(&format!("{FILES} --from {}", FROM.1)).succeeds();
    assert!(out.starts_with("Memory is no limit") && out.contains("Of 6 hosts, about 4 could sleep at best."), "{out}");

    let sandbox = office("");
    rows(&sandbox, "--report page.html");
    assert!(sandbox.read("page.html").contains("proxmox") && !sandbox.read("page.html").contains("CloudSim"));
    let rows = rows(&sandbox, "--report page.html --policy all");
    let policies: Vec<&str> = rows.iter().map(|row| row["policy"].as_str().unwrap()).collect();
    assert_eq!(policies[..6], ["risk", "history", "static", "threshold", "n-sigma", "paper"]);
    assert_eq!(policies[6..], ["CloudSim MAD", "CloudSim IQR", "CloudSim LR", "oracle", "balance", "proxmox"]);
    assert!(rows[2]["moves_per_day"] == 0.0 && rows[9]["unmet_percent"] == 0.0);
    let page = sandbox.read("page.html");
    assert!(
        page.find("The pilot would have kept").unwrap() < page.find("<svg").unwrap()
            && page.contains("figure takes a whole week")
    );
    assert_eq!(page.matches("<figure").count(), 4);
    assert!(page.contains("threshold 0.4") && !page.contains("<script") && !page.contains("src="));
}

#[test]
fn fitting_first_gives_the_same_result_and_a_refit_another() {
    let sandbox = office("");
    sandbox.run(&format!("fit trace.csv --cluster cluster.toml --until {} -o m.json", FROM.1)).succeeds();
    let page = |flags: &str| {
        rows(&sandbox, &format!("--policy risk --report page.html {flags}"));
        sandbox.read("page.html").split("What this rests on").next().unwrap().to_owned()
    };
    let once = page("");
    assert!(once == page("--models m.json") && once != page("--refit 12h"));
}

#[test]
fn a_rule_that_cannot_be_met_is_reported() {
    let sandbox = office("[[anti_affinity]]\nvms = ['vm0', 'vm1', 'vm2', 'vm3', 'vm4', 'vm5', 'vm6']");
    let out = sandbox.run(&format!("{FILES} --policy history")).succeeds();
    assert!(out.contains("The rule on anti-affinity was not met in 128 of 128 plans"), "{out}");
}

#[test]
fn slips_are_refused_with_their_cause() {
    let sandbox = office("");
    sandbox.run("fit trace.csv --cluster cluster.toml --model ar1 -o all.json").succeeds();
    for (flags, cause) in [
        ("--models all.json", "they have seen what follows"),
        ("--from 2026-03-05T23:55:00Z", "nothing to replay"),
        ("--risk 5", "between 0 and 1"),
        ("--threshold 80", "from 0.01 to 1"),
        ("--placements trace.csv", "given twice"),
        ("--placements out --report out", "given twice"),
    ] {
        sandbox.run(&format!("{FILES} {flags}")).fails_with(cause);
    }
}

#[test]
fn an_offline_plan_packs_onto_so_many_hosts_with_no_hypervisor_switch_or_models() {
    let sandbox = office("");
    let placed = |text: String, vm| text.replace(&format!("'vm{vm}'\n"), &format!("'vm{vm}'\nhost = 'h{}'\n", vm % 6));
    sandbox.write("cluster.toml", (0..VMS).fold(sandbox.read("cluster.toml"), placed));
    let plan = |flags: &str| -> Value {
        let line = format!("plan --cluster cluster.toml --offline --trace trace.csv --format json {flags}");
        serde_json::from_str(&sandbox.run(&line).succeeds()).unwrap()
    };
    assert_eq!(plan("")["steps"], serde_json::json!([]));
    let packed = plan("--keep 4");
    let steps = packed["steps"].as_array().unwrap();
    assert!(steps.len() == 2 && steps.iter().all(|step| step["action"] == "move"), "{packed}");
    assert!(packed["notes"].to_string().contains("free to be switched off by hand"), "{packed}");
    sandbox.run("plan --cluster cluster.toml --offline --trace trace.csv --keep 7").fails_with("has 6 hosts");
}
