//! Load under libvirt: one run of `virsh` for each host reads its counters, and two readings give a rate.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use plimsoll_site::meter::{GuestLoad, HostLoad, Loads, Meter, Past};
use plimsoll_site::{DriverError, gib, one_line};

use super::{Libvirt, field, unreadable};
use crate::in_parallel;

/// `domstats` names domains only by name, so their UUIDs are listed beside it. With `--nowait`, a domain that a job
/// holds does not hold up the rest.
const QUESTIONS: [&str; 4] = [
    "list --uuid --name",
    "domstats --list-active --nowait --state --cpu-total --vcpu --balloon",
    "nodecpustats",
    "nodememstats",
];
/// `VIR_DOMAIN_RUNNING`
const RUNNING: f64 = 1.0;

/// A host's counters at one moment.
struct Counters {
    taken: Instant,
    /// The nanoseconds that its CPUs have been busy, and those that have passed on them.
    machine: Option<(f64, f64)>,
    memory_kib: Option<f64>,
    available_kib: Option<f64>,
    /// By UUID.
    domains: BTreeMap<String, Domain>,
}

#[derive(Default)]
struct Domain {
    name: String,
    runs: bool,
    vcpus: u32,
    memory_kib: f64,
    resident_kib: Option<f64>,
    ran_nanoseconds: Option<f64>,
    waited_nanoseconds: Option<f64>,
}

pub(crate) struct LibvirtMeter {
    driver: Libvirt,
    last: BTreeMap<String, Counters>,
}

impl LibvirtMeter {
    pub(super) fn new(driver: Libvirt) -> Self {
        Self { driver, last: BTreeMap::new() }
    }
}

impl Meter for LibvirtMeter {
    /// Each host costs a process and a connection, so a large cluster is read less often. Counters lose nothing by it.
    fn interval(&self) -> Duration {
        Duration::from_secs((self.driver.hosts.len() as u64 / 2).clamp(10, 30))
    }

    fn read(&mut self, asleep: &BTreeSet<String>) -> Result<Loads, DriverError> {
        let names: Vec<&String> = self.driver.hosts.keys().filter(|name| !asleep.contains(*name)).collect();
        let answers = in_parallel(&names, 32, |name| {
            let [listed, statistics, cpu, memory] = self.driver.ask_each(name, QUESTIONS)?;
            let answers = [listed?, statistics?, cpu.unwrap_or_default(), memory.unwrap_or_default()];
            counters(&answers, Instant::now()).ok_or_else(|| unreadable(name, "statistics"))
        });
        let before = std::mem::take(&mut self.last);
        let mut loads = Loads::default();
        let mut guests = BTreeMap::new();
        for (name, answer) in names.into_iter().zip(answers) {
            let host = answer.map_err(|error| error.to_string()).map(|now| {
                for (id, domain) in &now.domains {
                    // A migrating guest is on two hosts, and runs on one.
                    if domain.runs || !guests.contains_key(id) {
                        guests.insert(id.clone(), guest(name, id, &now, before.get(name)));
                    }
                }
                let load = machine(&now, before.get(name));
                self.last.insert(name.clone(), now);
                load
            });
            loads.hosts.insert(name.clone(), host);
        }
        Ok(Loads { guests: guests.into_values().collect(), ..loads })
    }

    /// libvirt keeps no history.
    fn past(&self, _: &GuestLoad, _: Duration) -> Result<Past, DriverError> {
        Ok(Past::default())
    }
}

fn counters(answers: &[String], taken: Instant) -> Option<Counters> {
    let [listed, statistics, cpu, memory] = answers else { return None };
    let number = |text: &str, key: &str| {
        let (_, value) = text.lines().filter_map(|line| line.split_once(':')).find(|(name, _)| name.trim() == key)?;
        value.split_whitespace().next()?.parse::<f64>().ok()
    };
    let sum = |text: &str, keys: &[&str]| keys.iter().map(|key| number(text, key)).sum::<Option<f64>>();
    let busy = sum(cpu, &["user", "system"]);
    let ids: BTreeMap<&str, &str> =
        listed.lines().filter_map(|line| line.split_once(' ')).map(|(id, name)| (name.trim(), id)).collect();
    let mut domains = BTreeMap::new();
    for block in statistics.split("\nDomain: ").filter(|block| !block.is_empty()) {
        let title = block.lines().next()?;
        let name = field(title, "Domain").unwrap_or(title).strip_prefix('\'')?.strip_suffix('\'')?;
        domains.extend(ids.get(name.trim()).map(|id| (id.to_lowercase(), domain(name, block))));
    }
    // Two lists that disagree must not read as a host with no guests.
    if domains.is_empty() && !(listed.is_empty() && statistics.is_empty() && busy.is_some()) {
        return None;
    }
    Some(Counters {
        taken,
        machine: busy.zip(sum(cpu, &["user", "system", "idle", "iowait"])),
        memory_kib: number(memory, "total"),
        available_kib: sum(memory, &["free", "buffers", "cached"]),
        domains,
    })
}

fn domain(name: &str, block: &str) -> Domain {
    let pairs = block.lines().skip(1).filter_map(|line| line.trim().split_once('='));
    let values: BTreeMap<&str, f64> = pairs.filter_map(|(key, value)| Some((key, value.parse().ok()?))).collect();
    let over_vcpus = |counter: &str| {
        let is_counter = |key: &str| key.strip_prefix("vcpu.")?.split_once('.').map(|(_, rest)| rest == counter);
        values.iter().filter(|(key, _)| is_counter(key) == Some(true)).map(|(_, value)| *value).reduce(|a, b| a + b)
    };
    let value = |key| values.get(key).copied();
    Domain {
        name: one_line(name),
        runs: value("state.state") == Some(RUNNING),
        vcpus: value("vcpu.current").map_or(1, |vcpus| (vcpus as u32).max(1)),
        memory_kib: value("balloon.maximum").unwrap_or(0.0),
        resident_kib: value("balloon.rss"),
        // The whole process is counted only where libvirt has a cgroup for it.
        ran_nanoseconds: value("cpu.time").or_else(|| over_vcpus("time")),
        waited_nanoseconds: over_vcpus("delay"),
    }
}

fn machine(now: &Counters, before: Option<&Counters>) -> HostLoad {
    let share = |((busy, all), (was_busy, was_all)): ((f64, f64), (f64, f64))| {
        (all > was_all && busy >= was_busy).then(|| ((busy - was_busy) / (all - was_all)) as f32)
    };
    HostLoad {
        cpus: None,
        busy: now.machine.zip(before.and_then(|before| before.machine)).and_then(share),
        memory_gib: now.memory_kib.map(|kib| gib(kib * 1024.0)),
        used_gib: now.memory_kib.zip(now.available_kib).map(|(all, available)| gib((all - available) * 1024.0)),
    }
}

fn guest(host: &str, id: &str, now: &Counters, before: Option<&Counters>) -> GuestLoad {
    let domain = &now.domains[id];
    // A counter that has fallen belongs to a new process.
    let rate = |counter: fn(&Domain) -> Option<f64>| {
        let grown = counter(domain)? - counter(before?.domains.get(id)?)?;
        let elapsed = now.taken.duration_since(before?.taken).as_nanos() as f64;
        (grown >= 0.0 && elapsed > 0.0).then_some((grown / elapsed) as f32)
    };
    GuestLoad {
        uptime_seconds: None,
        id: id.to_owned(),
        name: domain.name.clone(),
        host: host.to_owned(),
        vcpus: domain.vcpus,
        memory_gib: gib(domain.memory_kib * 1024.0),
        cores: rate(|domain| domain.ran_nanoseconds),
        ready: rate(|domain| domain.waited_nanoseconds).map(|cores| (100.0 * cores / domain.vcpus as f32).min(100.0)),
        used_gib: domain.resident_kib.map(|kib| gib(kib * 1024.0) as f32),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: &str = "27946b59-9e44-4fa7-8e91-f3527a1ef094";

    fn answers(seconds_ran: u64) -> [String; 4] {
        let ran = seconds_ran * 1_000_000_000;
        let statistics = format!(
            "Domain: 'it's db=2'\n  state.state=1\n  cpu.time={ran}\n  balloon.maximum=2097152\n  balloon.rss=1048576\n  \
             vcpu.current=2\n  vcpu.0.delay={0}\n  vcpu.0.halt_wait_ns.sum=7\n  vcpu.1.delay={0}",
            ran / 10
        );
        let cpu = format!("user: {ran}\nsystem: 0\nidle: {}\niowait: 0", 3 * ran);
        let memory = "total  :  4194304 KiB\nfree   :  1048576 KiB\nbuffers:  0 KiB\ncached :  1048576 KiB";
        [format!("{ID} it's db=2"), statistics, cpu, memory.into()]
    }

    #[test]
    fn two_readings_give_usage_and_ready() {
        let start = Instant::now();
        let before = counters(&answers(100), start).unwrap();
        let now = counters(&answers(115), start + Duration::from_secs(10)).unwrap();
        let load = guest("h1", ID, &now, Some(&before));
        assert_eq!((&*load.name, load.vcpus, load.memory_gib), ("it's db=2", 2, 2.0));
        assert_eq!((load.cores, load.ready.map(f32::round), load.used_gib), (Some(1.5), Some(15.0), Some(1.0)));
        let host = machine(&now, Some(&before));
        assert_eq!(host, HostLoad { cpus: None, busy: Some(0.25), memory_gib: Some(4.0), used_gib: Some(2.0) });

        let restarted = counters(&answers(3), start + Duration::from_secs(20)).unwrap();
        assert_eq!([guest("h1", ID, &now, None).cores, guest("h1", ID, &restarted, Some(&now)).cores], [None; 2]);
    }

    #[test]
    fn a_failed_question_is_not_an_empty_host() {
        for failed in [0, 1] {
            let mut answers = answers(1);
            answers[failed].clear();
            assert!(counters(&answers, Instant::now()).is_none());
        }
    }
}
