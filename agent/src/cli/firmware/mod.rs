//! The commands that drive a controller: `risk` and `controller`.

mod controller;
mod risk;

use anyhow::Result;
use tokio::runtime::{Builder, Runtime};

use super::input::Period;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show each host's probability of running out of CPU in the next minutes
    Risk(Box<risk::Args>),
    /// Show a controller's state and counters
    Controller(controller::Args),
}

impl Command {
    pub(crate) fn run(self) -> Result<()> {
        match self {
            Self::Risk(args) => risk::run(&args),
            Self::Controller(args) => controller::run(&args),
        }
    }
}

/// `--timeout`
#[derive(clap::Args)]
struct TimeoutArg {
    /// How long to wait for a controller's reply
    #[arg(long, value_name = "DURATION", default_value = "10s")]
    timeout: Period,
}

fn runtime() -> Result<Runtime> {
    Ok(Builder::new_current_thread().enable_all().build()?)
}
