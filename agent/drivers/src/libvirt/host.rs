//! One look at one libvirt host, in a few runs of `virsh`: its machine, its domains, and what it offers to others.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_site::{DriverError, Facility, Hardware, Obstacle, gib, one_line};

use super::pools::Pool;
use super::xml::{self, Domain};
use super::{Answer, Libvirt, field, lines, or_unsupported, unreadable, uuids};

/// Domains per run of virsh, which keeps its one argument well below the kernel's limit of 128 KiB.
const BATCH: usize = 150;
const MACHINE: [&str; 3] = ["hostname", "nodeinfo", "capabilities"];
const LISTS: [&str; 2] = ["list --uuid", "nodememstats"];
const CLOSE_LISTS: [&str; 10] = [
    "list --inactive --autostart --name",
    "list --all --name",
    "list --all --uuid",
    "pool-list --uuid",
    // A bridge with no port yet counts as inactive.
    "iface-list --all",
    "net-list --name",
    "nwfilter-list",
    "secret-list",
    "freepages --all",
    "list --inactive --uuid",
];
const OF_DOMAIN: [&str; 4] = ["dumpxml", "domstate --reason", "domjobinfo", "domstats --balloon --block --nowait"];
const CLOSE_OF_DOMAIN: [&str; 2] = ["snapshot-list --name", "checkpoint-list --name"];

pub(super) struct Seen {
    pub(super) hardware: Hardware,
    pub(super) used_gib: Option<f64>,
    pub(super) domains: Vec<Domain>,
    /// Only on a close look.
    pub(super) holdings: Option<Holdings>,
}

/// What a host has besides its running domains.
pub(super) struct Holdings {
    /// The stopped domains that start at boot.
    pub(super) starting: Result<Vec<String>, DriverError>,
    /// The names and the UUIDs of all its domains.
    pub(super) defined: Result<[BTreeSet<String>; 2], DriverError>,
    pub(super) pools: Result<Vec<Pool>, DriverError>,
    /// The domains that are not running.
    pub(super) stopped: Result<Vec<Domain>, DriverError>,
}

impl Libvirt {
    pub(super) fn look_at(&self, host: &str, closely: bool) -> Result<Seen, DriverError> {
        let questions = [&MACHINE[..], &LISTS, if closely { &CLOSE_LISTS } else { &[] }].concat();
        let mut answers = self.ask(host, &questions)?;
        let close = <[Answer; 10]>::try_from(answers.split_off(MACHINE.len() + LISTS.len())).ok();
        let [hostname, size, capabilities, active, memory] =
            answers.try_into().map_err(|_| unreadable(host, "answers"))?;
        let mut hardware =
            machine(&hostname?, &size?, &capabilities?).ok_or_else(|| unreadable(host, "capabilities"))?;
        let pool_ids =
            close.as_ref().map(|answers| or_unsupported(answers[3].clone()).and_then(|listed| uuids(&listed)));
        let about_pools = self.pool_questions(pool_ids.iter().flatten().flatten());

        // A domain that leaves between the list and its description spoils the first try.
        let (domains, described) = self
            .domains(host, &active?, closely, &about_pools)
            .or_else(|_| self.domains(host, &self.try_host(host)?, closely, &about_pools))?;

        let holdings = close.zip(pool_ids).map(|(answers, pool_ids)| {
            let [starting, names, ids, _, interfaces, networks, filters, secrets, pages, inactive] = answers;
            let pools = pool_ids.and_then(|_| self.read_pools(host, described));
            let offers = &mut hardware.offers;
            offers.name(Facility::Bridge, interfaces.map(|table| column(&table, 0)));
            offers.name(Facility::Network, networks.map(|listed| lines(&listed).collect::<Vec<_>>()));
            offers.name(Facility::Filter, filters.map(|table| column(&table, 1)));
            offers.name(Facility::Secret, secrets.map(|table| column(&table, 0)));
            offers.measure(Facility::HugePages, pages.map(|listed| free_pages(&listed)));
            let listed = pools.as_ref();
            offers.name(Facility::Storage, listed.map(|pools| pools.iter().map(|pool| pool.name.clone())));
            offers.measure(
                Facility::Folder,
                listed.map(|pools| pools.iter().map(|pool| (pool.path.clone(), pool.free_gib))),
            );
            let defined = names.and_then(|names| Ok([lines(&names).collect(), lines(&ids?).collect()]));
            let stopped = inactive.and_then(|listed| self.stopped(host, &listed));
            Holdings { starting: starting.map(|listed| lines(&listed).collect()), defined, pools, stopped }
        });
        Ok(Seen { hardware, used_gib: memory.ok().and_then(|memory| used_gib(&memory)), domains, holdings })
    }

    /// The domains in the list `active`, and the answers to the questions `more`, which share the first run.
    fn domains(
        &self,
        host: &str,
        active: &str,
        closely: bool,
        more: &[String],
    ) -> Result<(Vec<Domain>, Vec<Answer>), DriverError> {
        let questions = [&OF_DOMAIN[..], if closely { &CLOSE_OF_DOMAIN } else { &[] }].concat();
        let of_domain = |id: &String| questions.iter().map(|question| format!("{question} {id}")).collect::<Vec<_>>();
        let commands: Vec<String> = more.iter().cloned().chain(uuids(active)?.iter().flat_map(of_domain)).collect();
        let mut answers = Vec::new();
        for commands in commands.chunks(BATCH * questions.len()) {
            answers.extend(self.ask(host, commands)?);
        }
        let described = answers.split_off(more.len());
        let domains = described.chunks(questions.len()).map(|answers| self.domain(host, answers));
        Ok((domains.collect::<Result<_, _>>()?, answers))
    }

    /// The domains in the list `inactive`.
    fn stopped(&self, host: &str, inactive: &str) -> Result<Vec<Domain>, DriverError> {
        let commands: Vec<String> = uuids(inactive)?.iter().map(|id| format!("dumpxml {id}")).collect();
        let mut domains = Vec::new();
        for commands in commands.chunks(BATCH) {
            for description in self.ask(host, commands)? {
                let domain = xml::domain(&description?, &self.keys.shared_storage);
                let mut domain = domain.ok_or_else(|| unreadable(host, "domains"))?;
                domain.guest.host = host.to_owned();
                domain.guest.hold(Obstacle::Stopped);
                domains.push(domain);
            }
        }
        Ok(domains)
    }

    fn domain(&self, host: &str, answers: &[Answer]) -> Result<Domain, DriverError> {
        let text = |index: usize| answers[index].as_deref().unwrap_or_default();
        let description = answers[0].as_ref().map_err(Clone::clone)?;
        let mut domain =
            xml::domain(description, &self.keys.shared_storage).ok_or_else(|| unreadable(host, "domains"))?;
        let activity = Activity::read(text(1), text(2));
        let guest = &mut domain.guest;
        guest.host = host.to_owned();
        guest.migrating = activity == Activity::Migrating;
        activity.obstacle().into_iter().for_each(|obstacle| guest.hold(obstacle));

        let figures: BTreeMap<&str, &str> = text(3).lines().filter_map(|line| line.trim().split_once('=')).collect();
        let figure = |key: &str| figures.get(key)?.parse::<f64>().ok();
        // Huge pages are no part of a process's resident size.
        let is_resident = domain.needs.iter().all(|need| need.facility != Facility::HugePages);
        guest.memory_used_gib = figure("balloon.rss").filter(|_| is_resident).map(|kib| gib(kib * 1024.0));
        guest.hides_memory = !is_resident;
        for disk in &mut domain.local_disks {
            let entry =
                figures.iter().find_map(|(key, name)| key.strip_suffix(".name").filter(|_| *name == disk.device));
            disk.gib = entry.and_then(|entry| figure(&format!("{entry}.capacity"))).map(gib);
        }

        // libvirt refuses to move snapshots, and would leave behind the checkpoints that incremental backups rest on.
        for (answer, kind) in answers[OF_DOMAIN.len()..].iter().zip(["snapshot", "backup checkpoint"]) {
            match or_unsupported(answer.clone()).map(|listed| lines(&listed).next()) {
                Ok(Some(name)) => guest.hold(Obstacle::Snapshot { kind: kind.into(), name }),
                Ok(None) => {}
                Err(error) => guest.hold(Obstacle::Unexamined(error)),
            }
        }
        Ok(domain)
    }
}

/// From the answers to [`MACHINE`].
fn machine(hostname: &str, size: &str, capabilities: &str) -> Option<Hardware> {
    let number = |key| field(size, key)?.split_whitespace().next()?.parse::<f64>().ok();
    let cpus = number("CPU(s)")?;
    Some(Hardware {
        hostname: one_line(hostname),
        cpus: cpus as u32,
        cores: number("Thread(s) per core").map(|threads| (cpus / threads.max(1.0)) as u32),
        memory_gib: gib(number("Memory size")? * 1024.0),
        ..xml::capabilities(capabilities)?
    })
}

/// From `nodememstats`. ZFS's cache is not among Linux's own, so it counts as used.
fn used_gib(statistics: &str) -> Option<f64> {
    let kib = |key| {
        let (_, value) =
            statistics.lines().filter_map(|line| line.split_once(':')).find(|(name, _)| name.trim() == key)?;
        value.split_whitespace().next()?.parse::<f64>().ok()
    };
    Some(gib((kib("total")? - kib("free")? - kib("buffers")? - kib("cached")?) * 1024.0))
}

fn column(table: &str, index: usize) -> Vec<String> {
    table.lines().filter_map(|row| row.split_whitespace().nth(index)).map(str::to_owned).collect()
}

/// The free GiB in pages of each size, from lines such as `2048KiB: 97` for each NUMA node.
fn free_pages(listed: &str) -> BTreeMap<String, f64> {
    let mut free = BTreeMap::new();
    for (size, count) in listed.lines().filter_map(|line| line.trim().split_once("KiB: ")) {
        if let (Ok(kib), Ok(count)) = (size.parse::<f64>(), count.parse::<f64>()) {
            *free.entry(format!("{size} KiB")).or_default() += gib(kib * 1024.0 * count);
        }
    }
    free
}

#[derive(Debug, PartialEq)]
pub(super) enum Activity {
    Running,
    Migrating,
    /// Paused, crashed, or held by a job such as a backup.
    Busy(Obstacle),
}

impl Activity {
    /// From the answers to `domstate --reason` and `domjobinfo`.
    pub(super) fn read(state: &str, job: &str) -> Self {
        let operation = field(job, "Operation").unwrap_or("unnamed").to_lowercase();
        if ["(migrating)", "(post-copy"].iter().any(|reason| state.contains(reason)) || operation.contains("migration")
        {
            Self::Migrating
        } else if !state.starts_with("running") && !state.starts_with("idle") {
            Self::Busy(Obstacle::Inactive(if state.is_empty() { "not answering".into() } else { one_line(state) }))
        } else {
            match field(job, "Job type") {
                Some("None") => Self::Running,
                Some(_) => Self::Busy(Obstacle::Job(operation)),
                None => Self::Busy(Obstacle::Unexamined(DriverError::unconfirmed(
                    "libvirt does not say whether a job holds it",
                ))),
            }
        }
    }

    fn obstacle(self) -> Option<Obstacle> {
        match self {
            Self::Running => None,
            Self::Migrating => Some(Obstacle::Migrating),
            Self::Busy(reason) => Some(reason),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_running_domain_without_a_job_is_free_to_move() {
        let (idle, job) = ("Job type:         None", "Job type:         Unbounded\nOperation:        ");
        assert_eq!(Activity::read("running (migrated)", idle), Activity::Running);
        assert_eq!(Activity::read("running (booted)", &format!("{job}Outgoing migration")), Activity::Migrating);
        assert_eq!(Activity::read("paused (migrating)", ""), Activity::Migrating);
        assert_eq!(Activity::read("paused (user)", idle), Activity::Busy(Obstacle::Inactive("paused (user)".into())));
        let backup = Activity::read("running (booted)", &format!("{job}Backup"));
        assert_eq!(backup, Activity::Busy(Obstacle::Job("backup".into())));
    }

    #[test]
    fn free_huge_pages_add_up_over_numa_nodes() {
        let free = free_pages("Node 0:\n4KiB: 0\n2048KiB: 512\n1048576KiB: 2\n\nNode 1:\n2048KiB: 256\n1048576KiB: 0");
        assert_eq!((free["2048 KiB"], free["1048576 KiB"]), (1.5, 2.0));
    }
}
