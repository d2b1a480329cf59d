//! The libvirt driver. It runs `virsh`, so it reaches hosts by any transport that the operator has set up.
//! Domains are only ever named by UUID, so a VM's name never becomes part of a command.

pub(crate) mod load;
mod xml;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;
use std::time::Duration;

use self::xml::{Domain, GuestCpu};
use super::{Examine, Hypervisor, Route, Task, Whereabouts, candidates, in_parallel};
use crate::DriverError;
use crate::inventory::{Hardware, Host, Inventory, gib, one_line};
use crate::process::{Output, Process};

/// Printed between the answers to a batch of commands. XML cannot hold it, since it escapes `<`.
const DIVIDER: &str = "<<next>>";
/// Domains per run of virsh, which keeps its one argument far below the kernel's limit of 128 KiB.
const BATCH: usize = 200;

/// How to reach one host.
pub(crate) struct Endpoint {
    pub(crate) uri: String,
    /// Where the host receives a migrating VM's memory, if not at its own name.
    pub(crate) migrate_uri: Option<String>,
}

pub(crate) struct Libvirt {
    hosts: BTreeMap<String, Endpoint>,
    shared_storage: Vec<PathBuf>,
    migrate_flags: Vec<String>,
    timeout: Duration,
    /// The `virsh migrate` of each VM that this run has started to move.
    migrations: Mutex<BTreeMap<String, Process>>,
}

impl Libvirt {
    pub(crate) fn new(
        hosts: BTreeMap<String, Endpoint>,
        shared_storage: Vec<PathBuf>,
        migrate_flags: Vec<String>,
        timeout: Duration,
    ) -> Self {
        Self { hosts, shared_storage, migrate_flags, timeout, migrations: Mutex::default() }
    }

    fn endpoint(&self, host: &str) -> Result<&Endpoint, DriverError> {
        self.hosts.get(host).ok_or_else(|| DriverError::Refused(format!("the cluster file has no host {host}")))
    }

    fn virsh(&self, host: &str) -> Result<Command, DriverError> {
        let mut command = Command::new("virsh");
        command.env("LC_ALL", "C").args(["--quiet", "--connect", &self.endpoint(host)?.uri]);
        Ok(command)
    }

    fn run(&self, host: &str, arguments: &[&str]) -> Result<Output, DriverError> {
        Process::start(self.virsh(host)?.args(arguments))?.finish(self.timeout)
    }

    /// Runs commands over one connection. A command that fails has an empty answer.
    fn batch(&self, host: &str, commands: &[String]) -> Result<Vec<String>, DriverError> {
        let script: String = commands.iter().map(|command| format!("{command}; echo '{DIVIDER}'; ")).collect();
        let printed = self.run(host, &[script.trim_end_matches("; ")])?.checked()?;
        let mut answers: Vec<String> = printed.split(DIVIDER).map(|answer| answer.trim().to_owned()).collect();
        answers.pop();
        if answers.len() == commands.len() { Ok(answers) } else { Err(unreadable(host, "answers")) }
    }

    /// The active domains. This is a run of its own, because a failure must never read as an empty list.
    fn active(&self, host: &str) -> Result<Vec<String>, DriverError> {
        let listed = self.run(host, &["list", "--uuid"])?.checked()?;
        listed.split_whitespace().map(|id| uuid(id).map(str::to_lowercase)).collect()
    }

    fn hardware(&self, host: &str) -> Result<Hardware, DriverError> {
        let answers = self.batch(host, &["hostname", "nodeinfo", "capabilities"].map(String::from))?;
        let number = |key| field(&answers[1], key)?.split_whitespace().next()?.parse::<f64>().ok();
        let read = || {
            Some(Hardware {
                hostname: one_line(&answers[0]),
                cpus: number("CPU(s)")? as u32,
                memory_gib: gib(number("Memory size")? * 1024.0),
                ..xml::capabilities(&answers[2])?
            })
        };
        read().ok_or_else(|| unreadable(host, "capabilities"))
    }

    fn domains(&self, host: &str) -> Result<Vec<Domain>, DriverError> {
        let mut domains = Vec::new();
        for ids in self.active(host)?.chunks(BATCH) {
            let questions = ["dumpxml", "domstate --reason", "domjobinfo"];
            let commands: Vec<_> = ids.iter().flat_map(|id| questions.map(|ask| format!("{ask} {id}"))).collect();
            for answers in self.batch(host, &commands)?.chunks(questions.len()) {
                let mut domain =
                    xml::domain(&answers[0], &self.shared_storage).ok_or_else(|| unreadable(host, "domains"))?;
                let activity = Activity::read(&answers[1], &answers[2]);
                domain.guest.host = host.to_owned();
                domain.guest.migrating = activity == Activity::Migrating;
                domain.guest.stuck = activity.obstacle().or(domain.guest.stuck);
                domains.push(domain);
            }
        }
        Ok(domains)
    }

    fn look_at(&self, host: &str) -> Result<(Hardware, Vec<Domain>), DriverError> {
        // A domain that leaves between the list and its description spoils the first try.
        Ok((self.hardware(host)?, self.domains(host).or_else(|_| self.domains(host))?))
    }

    /// Whether `host` can give a guest this CPU model. No answer counts as no.
    fn provides(&self, host: &str, cpu: &str, virt_type: &str) -> bool {
        let ask = || {
            let mut file = tempfile::NamedTempFile::new().ok()?;
            file.write_all(cpu.as_bytes()).ok()?;
            let arguments = ["hypervisor-cpu-compare", file.path().to_str()?, "--error", "--virttype", virt_type];
            self.run(host, &arguments).ok()?.checked().ok()
        };
        ask().is_some()
    }

    /// Bars each domain from the hosts whose CPU would not do.
    fn compare_cpus(&self, domains: &mut [&mut Domain], inventory: &Inventory, hosts: &BTreeMap<String, Hardware>) {
        let mut verdicts = BTreeMap::new();
        for domain in domains {
            let source = &hosts[&domain.guest.host];
            for (name, target) in hosts.iter().filter(|(_, target)| !same_cpu(source, target)) {
                let fits = match &domain.cpu {
                    GuestCpu::Baseline => true,
                    GuestCpu::Host => false,
                    // Any host with the same CPU can answer, also for one that sleeps.
                    GuestCpu::Model(cpu) => hosts
                        .keys()
                        .find(|twin| inventory.up(twin).is_some_and(|hardware| same_cpu(hardware, target)))
                        .is_some_and(|twin| {
                            let verdict = verdicts.entry((twin, cpu.clone(), domain.virt_type.clone()));
                            *verdict.or_insert_with(|| self.provides(twin, cpu, &domain.virt_type))
                        }),
                };
                if !fits {
                    domain.guest.barred.insert(name.clone(), format!("another CPU model ({})", target.cpu_model));
                }
            }
        }
    }

    /// What a domain is doing on a host, if it is active there.
    fn activity(&self, host: &str, id: &str) -> Result<Option<Activity>, DriverError> {
        if !self.active(host)?.iter().any(|active| active == id) {
            return Ok(None);
        }
        let answers = self.batch(host, &[format!("domstate --reason {id}"), format!("domjobinfo {id}")])?;
        Ok(Some(Activity::read(&answers[0], &answers[1])))
    }

    fn migrations(&self) -> std::sync::MutexGuard<'_, BTreeMap<String, Process>> {
        self.migrations.lock().expect("nothing panics while it holds the lock")
    }
}

impl Hypervisor for Libvirt {
    fn survey(&self, examine: Examine, sleeping: &BTreeMap<String, Hardware>) -> Result<Inventory, DriverError> {
        let names: Vec<&String> = self.hosts.keys().filter(|name| examine.lists(name)).collect();
        let mut inventory = Inventory { partial: names.len() < self.hosts.len(), ..Inventory::default() };
        let mut domains = Vec::new();
        for (name, seen) in names.iter().zip(in_parallel(&names, 32, |name| self.look_at(name))) {
            let host = match seen {
                Ok((hardware, found)) => {
                    domains.extend(found);
                    Host::Up(hardware)
                }
                Err(error) => Host::Silent(error.to_string()),
            };
            inventory.hosts.insert((*name).clone(), host);
        }
        let mut examined: Vec<_> = domains.iter_mut().filter(|domain| examine.vm(&domain.guest.id)).collect();
        self.compare_cpus(&mut examined, &inventory, &candidates(&inventory, sleeping));
        inventory.guests = domains.into_iter().map(|domain| domain.guest).collect();
        Ok(inventory)
    }

    fn answers(&self, host: &str) -> Result<bool, DriverError> {
        match self.active(host) {
            Ok(_) => Ok(true),
            Err(DriverError::Unconfirmed(_)) => Ok(false),
            Err(error) => Err(error),
        }
    }

    fn occupants(&self, host: &str) -> Result<Vec<String>, DriverError> {
        let listed = self.run(host, &["list", "--name"])?.checked()?;
        Ok(listed.lines().map(one_line).filter(|name| !name.is_empty()).collect())
    }

    fn start(&self, route: &Route) -> Result<Option<String>, DriverError> {
        let (id, target) = (uuid(&route.vm)?, self.endpoint(&route.to)?);
        let info = self.run(&route.from, &["dominfo", id]).and_then(Output::checked);
        let info = info.map_err(DriverError::beforehand)?;
        let mut command = self.virsh(&route.from)?;
        command.args(["migrate", "--live", "--abort-on-error", "--domain", id, "--desturi", &target.uri]);
        if field(&info, "Persistent") == Some("yes") {
            // A definition left behind could start a second copy on the same disks when its host boots.
            command.args(["--persistent", "--undefinesource"]);
        }
        if let Some(uri) = &target.migrate_uri {
            command.args(["--migrateuri", uri]);
        }
        // virsh steers the migration, and must see it through even if Ctrl-C or a hang-up ends this run.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        self.migrations().insert(route.vm.clone(), Process::start(command.args(&self.migrate_flags))?);
        Ok(None)
    }

    fn task(&self, route: &Route, _: Option<&str>) -> Result<Task, DriverError> {
        let mut migrations = self.migrations();
        let Some(process) = migrations.get_mut(&route.vm) else { return Ok(Task::Lost) };
        Ok(process.poll()?.map_or(Task::Running, |output| output.failure.map_or(Task::Ended, Task::Failed)))
    }

    fn locate(&self, route: &Route) -> Result<Whereabouts, DriverError> {
        let id = uuid(&route.vm)?;
        // The source is asked first: a VM that leaves between the two questions is then seen twice, not never.
        Ok(match (self.activity(&route.from, id)?, self.activity(&route.to, id)?) {
            (None, None) => Whereabouts::Gone,
            (Some(Activity::Running), None) => Whereabouts::On(route.from.clone()),
            (None, Some(Activity::Running)) => Whereabouts::On(route.to.clone()),
            _ => Whereabouts::Moving,
        })
    }

    fn abandon(&self, route: &Route) {
        // Before the switch-over this leaves the VM running on its source; after it there is no job to abort.
        let abort = |id| match self.activity(&route.from, id)? {
            Some(Activity::Migrating) => self.run(&route.from, &["domjobabort", id])?.checked().map(drop),
            // Any other job, such as a backup, is somebody else's.
            _ => Ok(()),
        };
        if let Err(error) = uuid(&route.vm).and_then(abort) {
            tracing::warn!("could not call off the move of {}: {error}", route.name);
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
enum Activity {
    Running,
    Migrating,
    /// Paused, crashed, or held by a job such as a backup.
    Busy(String),
}

impl Activity {
    /// From the answers to `domstate --reason` and `domjobinfo`.
    fn read(state: &str, job: &str) -> Self {
        let operation = field(job, "Operation").unwrap_or("unnamed").to_lowercase();
        if ["(migrating)", "(post-copy"].iter().any(|reason| state.contains(reason)) || operation.contains("migration")
        {
            Self::Migrating
        } else if !state.starts_with("running") && !state.starts_with("idle") {
            Self::Busy(format!("it is {}", if state.is_empty() { "not answering".into() } else { one_line(state) }))
        } else {
            match field(job, "Job type") {
                Some("None") => Self::Running,
                Some(_) => Self::Busy(format!("it is locked by a job ({operation})")),
                None => Self::Busy("libvirt does not say whether a job holds it".into()),
            }
        }
    }

    fn obstacle(self) -> Option<String> {
        match self {
            Self::Running => None,
            Self::Migrating => Some("it is migrating".into()),
            Self::Busy(reason) => Some(reason),
        }
    }
}

fn same_cpu(a: &Hardware, b: &Hardware) -> bool {
    (&a.cpu_model, &a.cpu_flags) == (&b.cpu_model, &b.cpu_flags)
}

/// The value in a line `key: value`.
fn field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':')).map(str::trim)
}

fn uuid(id: &str) -> Result<&str, DriverError> {
    let valid =
        id.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && id.bytes().all(|b| b == b'-' || b.is_ascii_hexdigit());
    valid.then_some(id).ok_or_else(|| DriverError::Refused(format!("{id:?} is not a UUID")))
}

fn unreadable(host: &str, what: &str) -> DriverError {
    DriverError::Unconfirmed(format!("cannot read the {what} of {host} from virsh"))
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
        assert_eq!(Activity::read("paused (user)", idle), Activity::Busy("it is paused (user)".into()));
        let backup = Activity::read("running (booted)", &format!("{job}Backup"));
        assert_eq!(backup, Activity::Busy("it is locked by a job (backup)".into()));
    }

    #[test]
    fn nothing_but_a_uuid_reaches_virsh() {
        assert!(uuid("27946b59-9e44-4fa7-8e91-f3527a1ef094").is_ok());
        assert!(uuid("27946b59-9e44-4fa7-8e91-f3527a; list").is_err());
        assert!(uuid("--all").is_err());
    }

    #[test]
    fn a_passed_through_cpu_stays_among_its_own_kind() {
        let cpu = |model: &str| Hardware { cpu_model: model.into(), ..Hardware::default() };
        let hosts = BTreeMap::from([("a", "Rome"), ("b", "Rome"), ("c", "Milan")].map(|(n, m)| (n.into(), cpu(m))));
        let domain = |cpu| Domain {
            guest: crate::inventory::Guest { host: "a".into(), ..Default::default() },
            cpu,
            virt_type: "kvm".into(),
        };
        let mut domains = [GuestCpu::Host, GuestCpu::Baseline, GuestCpu::Model("<cpu/>".into())].map(domain);
        let driver = Libvirt::new(BTreeMap::new(), Vec::new(), Vec::new(), Duration::ZERO);
        driver.compare_cpus(&mut domains.each_mut(), &Inventory::default(), &hosts);
        // No host with c's CPU is awake to vouch for the named model.
        assert_eq!(domains.map(|domain| domain.guest.barred.into_keys().collect::<String>()), ["c", "", "c"]);
    }
}
