//! Power through the operator's own programs, each a list of arguments that no shell reads.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use plimsoll_data::Cluster;
use plimsoll_data::cluster::HostSpec;
use plimsoll_site::{Cause, Current, DriverError, LastCheck, Power, Reading};
use serde::Deserialize;

use crate::process::Process;
use crate::registry::{Driver, of_host};

pub(crate) const DRIVER: Driver = Driver { key: "command", check, platform: None, switch: Some(open) };

/// `[host.power]`
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    #[serde(rename = "driver")]
    _driver: String,
    /// Switches the host on. It may be run again while the host boots.
    on: Vec<String>,
    /// Shuts the host down gracefully.
    off: Vec<String>,
    /// Prints a line whose last word is `on` or `off`, as `ipmitool power status` does.
    status: Option<Vec<String>>,
}

fn keys(host: &HostSpec) -> Result<Keys, String> {
    let keys: Keys = host.power.clone().unwrap_or_default().read()?;
    if [&keys.on, &keys.off].into_iter().chain(&keys.status).any(Vec::is_empty) {
        return Err("`on`, `off` and `status` must each name a program".into());
    }
    Ok(keys)
}

fn check(cluster: &Cluster) -> Result<(), String> {
    let mut hosts = cluster.hosts.iter().filter(|host| host.is_switched_by(DRIVER.key));
    hosts.try_for_each(|host| keys(host).map(drop).map_err(of_host(host)))
}

fn open(cluster: &Cluster, host: &HostSpec, folder: &Path) -> Result<Box<dyn Power>, DriverError> {
    let Keys { on, off, status, .. } = keys(host).map_err(DriverError::refused)?;
    let timeout = cluster.acting.request_timeout();
    Ok(Box::new(Commands { host: host.name.clone(), on, off, status, folder: folder.into(), timeout }))
}

struct Commands {
    host: String,
    off: Vec<String>,
    on: Vec<String>,
    status: Option<Vec<String>>,
    /// Where they run: the folder of the cluster file.
    folder: PathBuf,
    timeout: Duration,
}

impl Commands {
    fn run(&self, words: &[String]) -> Result<String, DriverError> {
        let (program, arguments) = words.split_first().ok_or_else(|| DriverError::refused("empty command"))?;
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&self.folder).env("PLIMSOLL_HOST", &self.host);
        // A failure is unconfirmed, not refused: ssh fails when the shutdown that it started cuts the connection.
        Process::start(&mut command)?.finish(self.timeout)?.checked()
    }

    /// Whether a program is where [`Self::run`] would look for it.
    fn finds(&self, program: &str) -> bool {
        which::which_in(program, env::var_os("PATH"), &self.folder).is_ok()
    }

    fn state(&self, status: &[String]) -> Result<Current, DriverError> {
        match self.run(status)?.to_lowercase().split_whitespace().last() {
            Some("on") => Ok(Current::On),
            Some("off") => Ok(Current::Off),
            _ => Err(DriverError::unconfirmed("the status command's last word must be on or off")),
        }
    }
}

impl Power for Commands {
    fn read(&self) -> Result<Reading, DriverError> {
        let state = self.status.as_deref().map(|status| self.state(status)).transpose()?;
        Ok(Reading { state, ..Reading::default() })
    }

    fn rehearse(&self) -> Result<Reading, DriverError> {
        match [&self.on, &self.off].into_iter().filter_map(|words| words.first()).find(|program| !self.finds(program)) {
            Some(program) => Err(DriverError::Refused(Cause::NoProgram {
                program: program.clone(),
                said: "there is no such program".into(),
            })),
            None => self.read(),
        }
    }

    fn shut_down(&self, last_check: LastCheck) -> Result<(), DriverError> {
        last_check()?;
        self.run(&self.off).map(drop)
    }

    fn switch_on(&self, _: bool) -> Result<(), DriverError> {
        self.run(&self.on).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_a_list_that_names_a_program() {
        for (off, cause) in [("[]", "must each name a program"), ("'true && true'", "expected a sequence")] {
            let text = format!(
                "[[host]]\nname = 'a'\ncores = 8\npower = {{ driver = 'command', on = ['true'], off = {off} }}"
            );
            let error = check(&text.parse().unwrap()).unwrap_err();
            assert!(error.contains(cause), "{error}");
        }
    }

    #[test]
    fn arguments_reach_the_program_as_written() {
        let folder = tempfile::tempdir().unwrap();
        let words = |words: &[&str]| words.iter().map(ToString::to_string).collect();
        let commands = Commands {
            host: "h1".into(),
            off: words(&["touch", "a b; $HOME *"]),
            on: words(&["./missing", "hunter2"]),
            status: Some(words(&["echo", "Chassis Power is OFF"])),
            folder: folder.path().into(),
            timeout: Duration::from_secs(60),
        };
        commands.shut_down(&|| Ok(())).unwrap();
        assert!(folder.path().join("a b; $HOME *").exists());
        assert_eq!(commands.read().unwrap().state, Some(Current::Off));
        let Err(DriverError::Refused(message)) = commands.switch_on(false) else { panic!("nothing was run") };
        let message = message.to_string();
        assert!(message.starts_with("cannot run ./missing") && !message.contains("hunter2"), "{message}");
    }
}
