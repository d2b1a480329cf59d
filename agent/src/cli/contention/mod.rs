//! `plimsoll contention`: predicts CPU Ready, lists its episodes, and selects its predictor. Also what other commands
//! need for a `ready` column.

mod episodes;
mod predict;
mod select;

use anyhow::{Result, ensure};
use plimsoll_core::contention::Ready;
use plimsoll_data::{Cluster, Trace};
use plimsoll_model::contention::{Selection, names_no_host};

use super::input::{OptionalClusterArg, TraceArgs};
use super::output::{Cell, Format};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Predict and study CPU Ready, the time that VMs wait for a core
    #[command(subcommand)]
    Contention(Action),
}

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// Predict each sample's Ready from its usage and from earlier Ready
    Predict(predict::Args),
    /// List the runs of high Ready per VM, and the distribution of their lengths
    Episodes(episodes::Args),
    /// Find the regressors and the model that best predict Ready in a trace
    Select(select::Args),
}

impl Command {
    pub(crate) fn run(self) -> Result<()> {
        let Self::Contention(action) = self;
        match action {
            Action::Predict(args) => args.run(),
            Action::Episodes(args) => args.run(),
            Action::Select(args) => args.run(),
        }
    }
}

/// `--regressors`
#[derive(clap::Args)]
pub(crate) struct RegressorsArg {
    /// What predicts CPU Ready: `default`, `paper`, or a file saved by `contention select`
    #[arg(long = "regressors", value_name = "SET", default_value = "default")]
    pub(crate) selection: Selection,
}

/// Ready in percent. Without a value it is `unavailable` in a table, empty in CSV and `null` in JSON.
pub(crate) fn ready_cell(ready: Option<Ready>, format: Format) -> Cell<'static> {
    match ready {
        Some(ready) => Cell::number(ready.get(), 3),
        None if format == Format::Table => "unavailable".into(),
        None => Cell::Unknown,
    }
}

/// A trace that must hold Ready.
#[derive(clap::Args)]
struct ReadyTraceArgs {
    #[command(flatten)]
    trace: TraceArgs,
    #[command(flatten)]
    cluster: OptionalClusterArg,
}

impl ReadyTraceArgs {
    fn load(&self) -> Result<(Trace, Option<Cluster>)> {
        let cluster = self.cluster.load()?;
        let trace = self.trace.load_fine(cluster.as_ref())?;
        let measured = trace.vms().iter().flat_map(|vm| &vm.ready).flatten().any(|ready| !ready.is_nan());
        ensure!(measured, "CPU Ready is unavailable: {} has no values in a `ready` column", self.trace.trace.display());
        Ok((trace, cluster))
    }

    /// As [`Self::load`], for work that needs to know which VMs shared a host.
    fn load_placed(&self) -> Result<(Trace, Option<Cluster>)> {
        let (trace, cluster) = self.load()?;
        if trace.vms().len() > 1 && names_no_host(&trace, cluster.as_ref()) {
            tracing::warn!("no VM has a host, so all are taken to share one; add a `host` column or --cluster");
        }
        Ok((trace, cluster))
    }
}
