//! `plimsoll wake`: the way out. It needs the cluster file and the state folder, and no model, history or agent.

use anyhow::Result;
use plimsoll_cluster::Site;

use super::say;
use crate::cli::input::{ClusterArg, Period};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    cluster: ClusterArg,
    /// For this long, let no plan or pilot switch any host off
    #[arg(long, value_name = "DURATION", default_value = "24h")]
    hold: Period,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let site = Site::open(&self.cluster.cluster)?;
        let (woken, until) = site.wake_all(self.hold.duration().try_into()?, &say)?;
        let summary = if woken == 0 { "Plimsoll had no host switched off" } else { "Every sleeping host is on" };
        say(&format!("{summary}. None will be switched off before {until:.0}."));
        Ok(())
    }
}
