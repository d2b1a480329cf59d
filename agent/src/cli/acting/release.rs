//! `plimsoll release`: ends a quarantine early, once the operator has mended its cause.

use anyhow::Result;
use plimsoll_act::{Session, Site};

use super::{say, who};
use crate::cli::input::ClusterArg;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A VM whose move failed, by name or id, or a host whose shutdown failed or that takes no VM
    #[arg(value_name = "NAME", required = true)]
    names: Vec<String>,
    #[command(flatten)]
    cluster: ClusterArg,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let site = Site::open(&self.cluster.cluster)?;
        Ok(Session::await_turn(&site, &say)?.by(&who()).release(&self.names)?)
    }
}
