//! The command line. Each module holds the commands of one area; `input` and `output` hold what they share.

mod acting;
mod contention;
pub(crate) mod destination;
mod firmware;
mod history;
mod host;
mod input;
mod log;
mod models;
mod output;
mod overview;
mod planning;
mod progress;
mod schedule;
mod sizing;
mod survey;
mod titled;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

/// Runs your VMs on fewer hosts, at a risk that you choose.
#[derive(Parser)]
#[command(name = "plimsoll", version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Models(models::Command),
    #[command(flatten)]
    History(history::Command),
    #[command(flatten)]
    Sizing(sizing::Command),
    #[command(flatten)]
    Planning(planning::Command),
    #[command(flatten)]
    Contention(contention::Command),
    #[command(flatten)]
    Firmware(firmware::Command),
    #[command(flatten)]
    Host(host::Command),
    #[command(flatten)]
    Acting(acting::Command),
}

impl Cli {
    /// Reads the command line, or exits with its help or its error.
    pub(crate) fn read() -> Self {
        Self::from_arg_matches(&overview::grouped(Self::command()).get_matches()).unwrap_or_else(|error| error.exit())
    }

    pub(crate) fn run(self) -> anyhow::Result<()> {
        log::start(matches!(
            self.command,
            Command::Host(host::Command::Agent { .. }) | Command::Acting(acting::Command::Pilot(_))
        ));
        self.command.run()
    }
}

impl Command {
    fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Models(command) => command.run(),
            Self::History(command) => command.run(),
            Self::Sizing(command) => command.run(),
            Self::Planning(command) => command.run(),
            Self::Contention(command) => command.run(),
            Self::Firmware(command) => command.run(),
            Self::Host(command) => command.run(),
            Self::Acting(command) => command.run(),
        }
    }
}
