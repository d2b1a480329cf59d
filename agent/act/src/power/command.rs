//! Power through the operator's own programs, each a list of arguments that no shell reads.

use std::env;
use std::path::{Path, PathBuf};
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

    /// Whether a program is where [`Self::run`] would look for it.
    fn finds(&self, program: &str) -> bool {
        let folders: Vec<PathBuf> = match program.contains('/') {
            true => vec![self.folder.clone()],
            false => env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect(),
        };
        folders.iter().any(|folder| is_program(&folder.join(program)))
    }

    fn state(&self, status: &[String]) -> Result<PowerState, DriverError> {
        match self.run(status)?.to_lowercase().split_whitespace().last() {
            Some("on") => Ok(PowerState::On),
            Some("off") => Ok(PowerState::Off),
            _ => Err(DriverError::Unconfirmed("the status command's last word must be on or off".into())),
        }
    }
}

fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| {
        #[cfg(unix)]
        if std::os::unix::fs::MetadataExt::mode(&file) & 0o111 == 0 {
            return false;
        }
        file.is_file()
    })
}

impl Power for Commands {
    fn read(&self) -> Result<Reading, DriverError> {
        let state = self.status.as_deref().map(|status| self.state(status)).transpose()?;
        Ok(Reading { state, ..Reading::default() })
    }

    fn rehearse(&self) -> Result<Reading, DriverError> {
        match [&self.on, &self.off].into_iter().filter_map(|words| words.first()).find(|program| !self.finds(program)) {
            Some(program) => Err(DriverError::Refused(format!("cannot run {program}: there is no such program"))),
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
