//! The planner's targets on the realistic site, checked by a scorer and an N+1 check that share no code with it.

use std::collections::BTreeMap;
use std::process::Command;

use plimsoll_data::Cluster;
use plimsoll_tests::{Run, Sandbox, root, shared};
use serde_json::Value;

const SPLIT: &str = "2013-08-24T00:00:00Z";

/// A replayed week: the scorer's figures, and each VM's first host and every move as time, VM and host.
struct Week {
    scores: Value,
    rows: Vec<[String; 3]>,
}

impl Week {
    /// Of the site's cluster file `name`, with `keys` added to its `[rules]`, which may go on to other tables.
    fn of(sandbox: &Sandbox, name: &str, keys: &str) -> Self {
        let text = std::fs::read_to_string(shared(&format!("bench/site/{name}.toml"))).unwrap();
        Self::on(sandbox, name, text.replacen("[[host]]", &format!("{keys}\n[[host]]"), 1))
    }

    /// Of another `text` for that file, with the same hosts and VMs.
    fn on(sandbox: &Sandbox, name: &str, text: String) -> Self {
        let file = shared(&format!("bench/site/{name}.toml"));
        sandbox.write("cluster.toml", text);
        let flags = format!("--models models.json --from {SPLIT} --move-minutes 0.5 --placements p.csv");
        sandbox.run(&format!("backtest trace.csv.gz --cluster cluster.toml {flags}")).succeeds();

        let mut scorer = Command::new(root().join("target/scorer/bin/python"));
        scorer.arg(shared("tools/score")).arg("site").arg(file).arg(sandbox.path("p.csv"));
        let row = |line: &str| <[String; 3]>::try_from(line.split(',').map(String::from).collect::<Vec<_>>()).unwrap();
        let rows = sandbox.read("p.csv").lines().skip(1).map(row).collect();
        Self { scores: serde_json::from_str(&Run::of(&mut scorer).succeeds()).unwrap(), rows }
    }

    #[track_caller]
    fn at_most(&self, limits: &[(&str, f64)]) {
        for (key, most) in limits {
            assert!(self.scores[key].as_f64().unwrap() <= *most, "{key} is above {most}: {}", self.scores);
        }
    }

    /// Each host's VMs at a time.
    fn hosts_at(&self, time: &str) -> BTreeMap<&str, Vec<&str>> {
        let host_of: BTreeMap<_, _> =
            self.rows.iter().filter(|row| *row[0] <= *time).map(|row| (&row[1], &row[2])).collect();
        let mut hosts = BTreeMap::<&str, Vec<&str>>::new();
        host_of.into_iter().for_each(|(vm, host)| hosts.entry(host).or_default().push(vm));
        hosts
    }
}

/// Whether the VMs of any one host fit on the others, the largest first and each on the fullest that takes it.
fn survives_any_failure(cluster: &Cluster, hosts: &BTreeMap<&str, Vec<&str>>) -> bool {
    let size = |vm: &&str| cluster.vm(vm).unwrap().memory_gib.unwrap();
    let room = |host: &str| cluster.host(host).unwrap().memory_gib.unwrap() - cluster.rules.memory_reserve_gib;
    hosts.iter().all(|(failed, vms)| {
        let others = hosts.iter().filter(|(host, _)| *host != failed);
        let mut free: Vec<f64> = others.map(|(host, vms)| room(host) - vms.iter().map(size).sum::<f64>()).collect();
        let mut sizes: Vec<f64> = vms.iter().map(size).collect();
        sizes.sort_by(|a, b| b.total_cmp(a));
        sizes.into_iter().all(|size| {
            let fullest = free.iter_mut().filter(|free| **free >= size).min_by(|a, b| a.total_cmp(b));
            fullest.map(|free| *free -= size).is_some()
        })
    })
}

#[test]
#[ignore = "needs ../shared"]
fn the_planner_keeps_its_targets_on_the_site() {
    let trace = shared("bench/site/trace.csv.gz");
    let sandbox = Sandbox::new();
    sandbox.write("trace.csv.gz", std::fs::read(trace).unwrap());
    sandbox.run(&format!("fit trace.csv.gz --timezone Europe/Amsterdam --until {SPLIT} -o models.json")).succeeds();

    let week = Week::of(&sandbox, "memory", "");
    week.at_most(&[("most_hosts_after_day_1", 14.0), ("highest_memory_ratio", 1.0)]);
    let cluster = Cluster::load(&sandbox.path("cluster.toml")).unwrap();
    let start = Week { scores: Value::Null, rows: week.rows[..cluster.vms.len()].to_vec() };
    assert!(!survives_any_failure(&cluster, &start.hosts_at(SPLIT)));
    for day in 25..=30 {
        assert!(survives_any_failure(&cluster, &week.hosts_at(&format!("2013-08-{day}"))), "on the {day}th");
    }

    let limits = [("most_hosts_after_day_1", 10.0), ("samples_short_of_memory", 0.0), ("highest_memory_ratio", 2.0)];
    Week::of(&sandbox, "memory", "memory_overcommit = 2").at_most(&limits);
    Week::of(&sandbox, "cpu", "").at_most(&[("hosts", 13.5), ("unmet_percent", 0.01)]);
    Week::of(&sandbox, "balance", "").at_most(&[("unmet_percent", 0.005), ("later_moves_per_day", 3.0)]);

    // With the hungry hosts listed first, all nine frugal ones stay, and they do not fill so far that a fourteenth must.
    let mut mixed = std::fs::read_to_string(shared("bench/site/cpu.toml")).unwrap();
    for host in 1..=18 {
        let (name, (idle, full)) = (format!("name = \"h{host:02}\""), if host > 9 { (80, 200) } else { (250, 450) });
        mixed = mixed.replace(&name, &format!("{name}\nwatts = {{ idle = {idle}, full = {full} }}"));
    }
    let week = Week::on(&sandbox, "cpu", mixed);
    let hosts = week.hosts_at("2013-08-26");
    assert_eq!((hosts.len(), hosts.range("h10"..).count()), (13, 9));

    // The replay starts at 02:00 local time, so the third night ends two days and four hours later.
    let week = Week::of(&sandbox, "cpu", "max_moves_per_hour = 10\n[schedule]\npacking = ['22:00-06:00']");
    let hosts = week.hosts_at("2013-08-26T04:00:00Z").len();
    assert!(hosts <= 13, "{hosts} hosts: {}", week.scores);
}
