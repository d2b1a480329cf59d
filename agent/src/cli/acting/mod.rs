//! The commands for a live cluster: `plan` looks, `apply` and `pilot` act, `wake` undoes every shutdown, and
//! `release` ends a quarantine.

mod apply;
mod pilot;
mod plan;
mod release;
mod request;
mod wake;

use std::io::{self, Write};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Propose moves and power changes for a live cluster, changing nothing
    #[command(display_order = 16)]
    Plan(plan::Args),
    /// Carry out a saved plan, checking again before each step
    #[command(display_order = 17)]
    Apply(apply::Args),
    /// Plan on a timer; act only if moves, and then power, are enabled
    #[command(display_order = 18)]
    Pilot(pilot::Args),
    /// Switch on every host that Plimsoll switched off
    #[command(display_order = 19)]
    Wake(wake::Args),
    /// End the quarantine that a failed move or shutdown has left on a VM or host
    #[command(display_order = 20)]
    Release(release::Args),
}

impl Command {
    pub(crate) fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Plan(args) => args.run(),
            Self::Apply(args) => args.run(),
            Self::Pilot(args) => args.run(),
            Self::Wake(args) => args.run(),
            Self::Release(args) => args.run(),
        }
    }
}

/// Tells of progress. A reader that has left must not stop a step halfway, so a failed write is ignored.
fn say(line: &str) {
    let _ = writeln!(io::stdout(), "{}", plimsoll_data::printable(line));
}
