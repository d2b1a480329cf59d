//! Runs another program from a list of arguments, with a time limit and no shell.
//! Messages name the program but never its arguments, which may hold a secret.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use plimsoll_site::{Cause, DriverError, one_line};

/// A running program. It writes to files, not pipes, so it never blocks on us and outlives us unharmed.
pub(crate) struct Process {
    program: String,
    child: Child,
    stdout: File,
    stderr: File,
}

/// What a program left behind.
pub(crate) struct Output {
    pub(crate) stdout: String,
    /// Its complaint, if it failed.
    pub(crate) failure: Option<Cause>,
}

impl Process {
    pub(crate) fn start(command: &mut Command) -> Result<Self, DriverError> {
        Self::spawn(command, false)
    }

    /// The same, with its complaints written in among its output, in their order.
    pub(crate) fn start_merged(command: &mut Command) -> Result<Self, DriverError> {
        Self::spawn(command, true)
    }

    /// Gives it the name of the program that does its work.
    pub(crate) fn called(self, program: &str) -> Self {
        Self { program: program.to_owned(), ..self }
    }

    fn spawn(command: &mut Command, merged: bool) -> Result<Self, DriverError> {
        let program = command.get_program().to_string_lossy().into_owned();
        let mut start = || -> io::Result<Self> {
            let stdout = scratch()?;
            let stderr = if merged { stdout.try_clone()? } else { scratch()? };
            let child = command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).spawn()?;
            Ok(Self { program: program.clone(), child, stdout, stderr })
        };
        start().map_err(|error| DriverError::Refused(Cause::NoProgram { program, said: error.to_string() }))
    }

    /// The output, once the program has ended.
    pub(crate) fn poll(&mut self) -> Result<Option<Output>, DriverError> {
        let mut poll = || -> io::Result<Option<Output>> {
            let Some(status) = self.child.try_wait()? else { return Ok(None) };
            let complaint = one_line(&text(&mut self.stderr)?);
            let said =
                if complaint.is_empty() { format!("it ended with {status}") } else { complaint.replace("error: ", "") };
            let failure = (!status.success()).then(|| Cause::Program { program: self.program.clone(), said });
            Ok(Some(Output { stdout: text(&mut self.stdout)?, failure }))
        };
        poll().map_err(|error| DriverError::unconfirmed(format!("lost track of {}: {error}", self.program)))
    }

    /// Waits for the end, and kills the program if it takes longer than `limit`.
    pub(crate) fn finish(mut self, limit: Duration) -> Result<Output, DriverError> {
        let start = Instant::now();
        loop {
            if let Some(output) = self.poll()? {
                return Ok(output);
            }
            if start.elapsed() > limit {
                // Either call fails only if the program has ended meanwhile.
                let _ = self.child.kill().and_then(|()| self.child.wait());
                return Err(DriverError::Unconfirmed(Cause::TimedOut {
                    program: self.program,
                    millis: limit.as_millis() as u64,
                }));
            }
            thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Output {
    /// What the program printed, if it succeeded.
    pub(crate) fn checked(self) -> Result<String, DriverError> {
        self.failure.map_or(Ok(self.stdout), |failure| Err(DriverError::Unconfirmed(failure)))
    }
}

/// A file with no name. It is in memory where that can be had, since waking must need no free disk.
fn scratch() -> io::Result<File> {
    #[cfg(target_os = "linux")]
    return Ok(rustix::fs::memfd_create("plimsoll", rustix::fs::MemfdFlags::CLOEXEC)?.into());
    #[cfg(not(target_os = "linux"))]
    tempfile::tempfile()
}

fn text(file: &mut File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hung_program_is_killed_and_its_arguments_stay_secret() {
        let process = Process::start(Command::new("sleep").arg("4711")).unwrap();
        let error = process.finish(Duration::from_millis(50)).err().unwrap();
        assert!(matches!(error, DriverError::Unconfirmed(_)));
        assert_eq!(error.to_string(), "sleep gave no answer in 0.05 s");
    }
}
