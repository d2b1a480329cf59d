//! Power through the operator's own programs, each a list of arguments that no shell reads.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use super::{LastCheck, Power, PowerState, Reading};
use crate::DriverError;
use crate::process::Process;

pub(crate) struct Commands {
    pub(crate) host: String,
    pub(crate) off: Vec<String>,
    pub(crate) on: Vec<String>,
    /// Prints a line whose last word is `on` or `off`, as `ipmitool power status` does.
    pub(crate) status: Option<Vec<String>>,
    /// Where they run: the folder of the cluster file.
    pub(crate) folder: PathBuf,
    pub(crate) timeout: Duration,
}

impl Commands {
    fn run(&self, words: &[String]) -> Result<String, DriverError> {
        let (program, arguments) = words.split_first().ok_or_else(|| DriverError::Refused("empty command".into()))?;
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&self.folder).env("PLIMSOLL_HOST", &self.host);
        // A failure is unconfirmed, not refused: ssh fails when the shutdown that it started cuts the connection.
        Process::start(&mut command)?.finish(self.timeout)?.checked()
    }

    fn state(&self, status: &[String]) -> Result<PowerState, DriverError> {
        match self.run(status)?.to_lowercase().split_whitespace().last() {
            Some("on") => Ok(PowerState::On),
            Some("off") => Ok(PowerState::Off),
            _ => Err(DriverError::Unconfirmed("the status command's last word must be on or off".into())),
        }
    }
}

impl Power for Commands {
    fn read(&self) -> Result<Reading, DriverError> {
        let state = self.status.as_deref().map(|status| self.state(status)).transpose()?;
        Ok(Reading { state, ..Reading::default() })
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
        assert_eq!(commands.read().unwrap().state, Some(PowerState::Off));
        let Err(DriverError::Refused(message)) = commands.switch_on(false) else { panic!("nothing was run") };
        assert!(message.starts_with("cannot run ./missing") && !message.contains("hunter2"), "{message}");
    }
}
