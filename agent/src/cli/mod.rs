//! The command line. Each module holds the commands of one area; `input` and `output` hold what they share.

mod acting;
mod contention;
mod firmware;
mod history;
mod host;
mod input;
mod models;
mod output;
mod planning;
mod schedule;
mod titled;

use clap::{Parser, Subcommand};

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
    pub(crate) fn run(self) -> anyhow::Result<()> {
        match self.command {
            Command::Models(command) => command.run(),
            Command::History(command) => command.run(),
            Command::Planning(command) => command.run(),
            Command::Contention(command) => command.run(),
            Command::Firmware(command) => command.run(),
            Command::Host(command) => command.run(),
            Command::Acting(command) => command.run(),
        }
    }
}
