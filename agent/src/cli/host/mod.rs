//! The commands for one hypervisor host, and those that help to install the program.

mod history;
mod manual;
mod status;

use std::path::PathBuf;

use anyhow::Result;
use plimsoll_host::{Agent, Clock, Config};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Measure this host's VMs, and serve their risk and CPU Ready to Prometheus
    ///
    /// With no configuration it finds the host's guests, keeps 30 days of history, and listens on
    /// 127.0.0.1:9477. It changes nothing about any guest. SIGTERM or Ctrl-C stops it.
    Agent {
        #[command(flatten)]
        config: ConfigArg,
        /// Only check the configuration, the token, the certificate and the controller's key
        #[arg(long)]
        check: bool,
    },
    /// Show a host's risk and VMs, as its agent sees them; or with --cluster, the whole cluster
    Status(status::Args),
    /// Give this host's agent the history in a trace, so that it need not wait for its own
    ///
    /// The agent must be stopped. Samples that it has already stay as they are.
    Seed(history::SeedArgs),
    /// Write the history of this host's agent as a trace
    Export(history::ExportArgs),
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the manual page, or write one for every command
    Man {
        /// The folder to write the pages to
        #[arg(short, long, value_name = "FOLDER")]
        output: Option<PathBuf>,
    },
}

impl Command {
    pub(crate) fn run(self) -> Result<()> {
        match self {
            Self::Agent { config, check: false } => Agent::start(config.load()?, Clock::system())?.run(),
            Self::Agent { config, check: true } => {
                config.load()?.check()?;
                eprintln!("The configuration is valid.");
                Ok(())
            }
            Self::Status(args) => args.run(),
            Self::Seed(args) => args.run(),
            Self::Export(args) => args.run(),
            Self::Completions { shell } => manual::completions(shell),
            Self::Man { output } => manual::pages(output.as_deref()),
        }
    }
}

/// `--config`
#[derive(clap::Args)]
pub(crate) struct ConfigArg {
    /// The agent's configuration [default: /etc/plimsoll/agent.toml, if it exists]
    #[arg(short, long, value_name = "FILE", env = "PLIMSOLL_CONFIG")]
    config: Option<PathBuf>,
}

impl ConfigArg {
    fn load(&self) -> Result<Config> {
        Config::load(self.config.as_deref())
    }
}
