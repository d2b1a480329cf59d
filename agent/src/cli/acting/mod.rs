//! The commands for a live cluster: `init` describes it, `check`, `survey`, `plan`, `status`, `log` and `why` look, `apply`, `pilot` and
//! `maintenance` act, `pause` holds the pilot, `wake` undoes every shutdown, and `release` ends a quarantine.

mod apply;
mod check;
mod init;
mod maintenance;
mod pilot;
mod plan;
mod release;
mod request;
mod roll;
pub(super) mod status;
pub(super) mod steer;
mod wake;
mod why;

use std::io::{self, Write};

use plimsoll_pilot::Action;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Find the hosts of a cluster, and write and check its cluster file
    Init(init::Args),
    /// Try every hypervisor, agent, token, certificate and power switch, changing nothing
    Check(check::Args),
    /// Save all that the hypervisor knows of a cluster, to size or plan for it elsewhere
    Survey(super::survey::Args),
    /// Propose moves and power changes for a live cluster, changing nothing
    Plan(plan::Args),
    /// Carry out a saved plan, checking again before each step
    Apply(apply::Args),
    /// Watch a cluster, plan for it and serve its console; act only if moves, and then power, are enabled
    Pilot(Box<pilot::Args>),
    /// Have the pilot take no further step but a wake, until it is resumed
    Pause(steer::OrderArgs),
    /// End a pause
    Resume(steer::OrderArgs),
    /// Show what was done to a cluster, why, and for whom
    Log(steer::LogArgs),
    /// Explain why a VM or a host was slow at some time, or list the week's episodes of CPU contention
    Why(Box<why::Args>),
    /// Empty a host and keep it empty, give it back, or take all hosts in turn
    Maintenance(Box<maintenance::Args>),
    /// Switch on every host that Plimsoll switched off
    Wake(wake::Args),
    /// End the quarantine that a failed move or shutdown has left on a VM or host
    Release(release::Args),
}

impl Command {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Init(args) => args.run(),
            Self::Pause(args) => args.run(&Action::Pause),
            Self::Resume(args) => args.run(&Action::Resume),
            Self::Log(args) => args.run(),
            Self::Why(args) => args.run(),
            Self::Check(args) => args.run(),
            Self::Maintenance(args) => args.run(),
            Self::Survey(args) => args.run(),
            Self::Plan(args) => args.run(),
            Self::Apply(args) => args.run(),
            Self::Pilot(args) => args.run(),
            Self::Wake(args) => args.run(),
            Self::Release(args) => args.run(),
        }
    }
}

/// Asks on the terminal. No answer is a no.
fn confirm(question: &str) -> bool {
    let mut answer = String::new();
    let _ = write!(io::stderr(), "\n{question} [y/N] ").and_then(|()| io::stdin().read_line(&mut answer));
    if !answer.ends_with('\n') {
        let _ = writeln!(io::stderr());
    }
    ["y", "yes"].contains(&answer.trim().to_lowercase().as_str())
}

/// Who runs this command, for the decision log. It is what the environment says, and no proof.
fn who() -> String {
    let user = ["SUDO_USER", "USER", "LOGNAME"].into_iter().find_map(|name| std::env::var(name).ok());
    format!("{} at the command line", user.as_deref().unwrap_or("someone"))
}

/// Tells of progress. A reader that has left must not stop a step halfway, so a failed write is ignored.
fn say(line: &str) {
    let _ = writeln!(io::stdout(), "{}", plimsoll_data::printable(line));
}
