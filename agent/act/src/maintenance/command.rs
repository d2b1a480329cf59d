//! Runs the operator's command for one host of a roll. No shell reads it.

use std::io;
use std::process::{Command, Stdio};

use super::Job;

/// The status of ssh when its connection is cut, as by the reboot that it has asked for.
const CUT_OFF: i32 = 255;

/// A command that did not end well.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// How it ended. Its arguments, which may hold a secret, are left out.
    pub said: String,
    /// Whether it has done its work all the same, if the host now goes down.
    pub was_cut_off: bool,
}

/// Looks for the job's program, if it has one.
pub(super) fn find(job: &Job, host: &str) -> Result<(), String> {
    let Some(program) = job.command.first().map(|word| word.replace("{host}", host)) else { return Ok(()) };
    let found = which::which_in(&program, std::env::var_os("PATH"), &job.folder);
    found.map(drop).map_err(|_| format!("cannot run {program}: there is no such program, or it is not executable"))
}

pub(super) fn run(job: &Job, host: &str) -> Result<(), Failure> {
    let mut words = job.command.iter().map(|word| word.replace("{host}", host));
    let program = words.next().unwrap_or_default();
    let mut command = Command::new(&program);
    command.args(words).current_dir(&job.folder).env("PLIMSOLL_HOST", host).stdin(Stdio::null()).stdout(io::stderr());
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => {
            Err(Failure { said: format!("{program} ended with {status}"), was_cut_off: status.code() == Some(CUT_OFF) })
        }
        Err(error) => Err(Failure { said: format!("cannot run {program}: {error}"), was_cut_off: false }),
    }
}
