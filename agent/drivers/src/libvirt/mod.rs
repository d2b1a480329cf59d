//! The libvirt driver. It runs `virsh`, so it reaches hosts by any transport that the operator has set up.
//! Domains and pools are only ever named by UUID, so a name never becomes part of a command.

mod host;
mod init;
mod keys;
mod load;
mod moving;
mod pools;
mod survey;
mod xml;

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::Mutex;
use std::time::Duration;

use plimsoll_site::{
    Cause, Culprit, DriverError, Examine, Finding, Hardware, Hypervisor, Intent, Route, Survey, Task, Whereabouts,
    one_line,
};

use self::keys::{Endpoint, Migration};
use crate::in_parallel;
use crate::process::{Output, Process};

pub(crate) use self::keys::DRIVER;

/// Printed between the answers to a batch of commands. XML cannot hold it, since it escapes `<`.
const DIVIDER: &str = "<<next>>";
/// Hosts that are asked at a time.
const THREADS: usize = 32;

/// What one command of a batch printed, or its complaint.
type Answer = Result<String, DriverError>;

pub(crate) struct Libvirt {
    hosts: BTreeMap<String, Endpoint>,
    keys: Migration,
    timeout: Duration,
    /// Whether VMs with local disks may move.
    pub(crate) may_copy_disks: bool,
    /// The `virsh migrate` of each VM that this run has started to move.
    migrations: Mutex<BTreeMap<String, Process>>,
}

impl Libvirt {
    fn new(hosts: BTreeMap<String, Endpoint>, keys: Migration, timeout: Duration) -> Self {
        Self { hosts, keys, timeout, may_copy_disks: false, migrations: Mutex::default() }
    }

    fn endpoint(&self, host: &str) -> Result<&Endpoint, DriverError> {
        self.hosts.get(host).ok_or_else(|| DriverError::refused(format!("the cluster file has no host {host}")))
    }

    fn virsh(&self, host: &str) -> Result<Command, DriverError> {
        let mut command = Command::new("virsh");
        command.env("LC_ALL", "C").args(["--quiet", "--connect", &self.endpoint(host)?.uri]);
        Ok(command)
    }

    fn run(&self, host: &str, arguments: &[&str]) -> Result<Output, DriverError> {
        Process::start(self.virsh(host)?.args(arguments))?.finish(self.timeout)
    }

    /// Runs commands over one connection. virsh goes on after one that fails, and says so only on its error stream,
    /// so both streams are read as one: a failure must never pass for an empty list.
    fn ask(&self, host: &str, commands: &[impl AsRef<str>]) -> Result<Vec<Answer>, DriverError> {
        let script: String =
            commands.iter().map(|command| format!("echo '{DIVIDER}'; {}; ", command.as_ref())).collect();
        let process = Process::start_merged(self.virsh(host)?.arg(format!("{script}echo '{DIVIDER}'")))?;
        let printed = process.finish(self.timeout)?.checked()?;
        let mut answers: Vec<Answer> = printed.split(DIVIDER).skip(1).map(answer).collect();
        answers.pop();
        if answers.len() == commands.len() { Ok(answers) } else { Err(unreadable(host, "answers")) }
    }

    fn ask_each<const N: usize>(&self, host: &str, commands: [&str; N]) -> Result<[Answer; N], DriverError> {
        self.ask(host, &commands)?.try_into().map_err(|_| unreadable(host, "answers"))
    }

    fn try_host(&self, host: &str) -> Result<String, DriverError> {
        self.run(host, &["list", "--uuid"])?.checked()
    }
}

impl Hypervisor for Libvirt {
    fn survey(&self, examine: Examine, sleeping: &BTreeMap<String, Hardware>) -> Result<Survey, DriverError> {
        Ok(self.take_survey(examine, sleeping))
    }

    fn answers(&self, host: &str) -> Result<bool, DriverError> {
        match self.try_host(host) {
            Ok(_) => Ok(true),
            Err(DriverError::Unconfirmed(_)) => Ok(false),
            Err(error) => Err(error),
        }
    }

    fn occupants(&self, host: &str) -> Result<Vec<String>, DriverError> {
        let listed = self.run(host, &["list", "--name"])?.checked()?;
        Ok(lines(&listed).collect())
    }

    fn start(&self, route: &Route) -> Result<Option<String>, DriverError> {
        self.migrate(route).map_err(DriverError::beforehand)
    }

    fn task(&self, route: &Route, _: Option<&str>) -> Result<Task, DriverError> {
        self.progress(route)
    }

    fn locate(&self, route: &Route) -> Result<Whereabouts, DriverError> {
        self.find(route)
    }

    fn abandon(&self, route: &Route) {
        if let Err(error) = self.abort(route) {
            tracing::warn!("could not call off the move of {}: {error}", route.name);
        }
    }

    fn complete(&self, route: &Route, task: Option<&str>) -> Result<(), DriverError> {
        self.restore_autostart(route, task)
    }

    fn culprit(&self, _: &Route, reason: &str) -> Culprit {
        moving::blame(reason)
    }

    fn check(&self, intent: Intent) -> Vec<Finding> {
        in_parallel(intent.hosts, THREADS, |host| {
            let problem = self.try_host(host).err();
            let remedy = match problem.as_ref().map(DriverError::cause) {
                Some(Cause::NoProgram { .. }) => "install virsh: libvirt-clients, or libvirt-client",
                _ => "see that it is on, and that this user can run `virsh --connect URI list` without a question",
            };
            Finding::new(format!("libvirt on {host}"), problem.map(|error| error.to_string()), remedy)
        })
    }
}

fn answer(printed: &str) -> Answer {
    let printed = printed.trim();
    // A domain's description may hold any text.
    let is_xml = printed.starts_with('<');
    let complaints: Vec<&str> = printed.lines().filter_map(|line| line.strip_prefix("error: ")).collect();
    if is_xml || complaints.is_empty() {
        return Ok(printed.to_owned());
    }
    Err(DriverError::Unconfirmed(Cause::Program { program: "virsh".into(), said: one_line(&complaints.join(": ")) }))
}

/// For a list of things that a daemon cannot have at all if it lacks their driver.
fn or_unsupported(answer: Answer) -> Answer {
    let lacks_driver = |error: &DriverError| error.was_told("not supported") || error.was_told("no connection driver");
    answer.or_else(|error| if lacks_driver(&error) { Ok(String::new()) } else { Err(error) })
}

/// The entries of a list with one to a line.
fn lines(listed: &str) -> impl Iterator<Item = String> {
    listed.lines().map(one_line).filter(|line| !line.is_empty())
}

fn uuids(listed: &str) -> Result<Vec<String>, DriverError> {
    listed.split_whitespace().map(|id| uuid(id).map(str::to_lowercase)).collect()
}

/// The value in a line `key: value`.
fn field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':')).map(str::trim)
}

fn uuid(id: &str) -> Result<&str, DriverError> {
    let valid =
        id.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && id.bytes().all(|b| b == b'-' || b.is_ascii_hexdigit());
    valid.then_some(id).ok_or_else(|| DriverError::refused(format!("{id:?} is not a UUID")))
}

fn unreadable(host: &str, what: &str) -> DriverError {
    DriverError::unconfirmed(format!("cannot read the {what} of {host} from virsh"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_but_a_uuid_reaches_virsh() {
        assert!(uuid("27946b59-9e44-4fa7-8e91-f3527a1ef094").is_ok());
        assert!(uuid("27946b59-9e44-4fa7-8e91-f3527a; list").is_err());
        assert!(uuid("--all").is_err());
    }

    #[test]
    fn a_command_that_fails_has_no_empty_answer() {
        assert_eq!(answer("\n"), Ok(String::new()));
        let failed = answer("error: Failed to list domains\nerror: End of file\n");
        assert_eq!(failed.as_ref().unwrap_err().to_string(), "virsh: Failed to list domains: End of file");
        assert!(or_unsupported(failed).is_err());
        assert!(answer("<domain><description>\nerror: none</description></domain>").is_ok());
    }
}
