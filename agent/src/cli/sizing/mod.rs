//! The questions of capacity: `size` counts hosts, `rightsize` sizes VMs, and `place` finds a host for a new one.

mod place;
mod results;
mod rightsize;
mod size;
mod what_if;

use anyhow::{Error, Result};
use plimsoll_act::Source;
use plimsoll_data::printable;
use plimsoll_plan::Sources;
use plimsoll_plan::sizing::{Case, Doubt};

use super::input::{ClusterArg, Time, TraceArgs};
use super::survey::SightArgs;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Find the fewest hosts that carry a history, which can go, and what that saves
    Size(Box<size::Args>),
    /// Find VMs that are idle, too large or too small, and what resizing them frees
    Rightsize(Box<rightsize::Args>),
    /// Print the best host for a new VM, without acting on the cluster
    Place(place::Args),
}

impl Command {
    pub(crate) fn run(self) -> Result<()> {
        match self {
            Self::Size(args) => args.run(),
            Self::Place(args) => args.run(),
            Self::Rightsize(args) => args.run(),
        }
    }
}

/// A history, how much of it to use, and its cluster.
#[derive(clap::Args)]
struct CaseArgs {
    #[command(flatten)]
    cluster: ClusterArg,
    /// Use only the samples from this time on
    #[arg(long, value_name = "TIME")]
    from: Option<Time>,
    /// Use only the samples before this time
    #[arg(long, value_name = "TIME")]
    until: Option<Time>,
    #[command(flatten)]
    sight: SightArgs,
    #[command(flatten)]
    trace: TraceArgs,
}

impl CaseArgs {
    /// The clusters that are named in `merged` count as one.
    fn load(&self, merged: &[String]) -> Result<Case> {
        let look = self.sight.look(&self.cluster.cluster, Source::Usual)?;
        let mut cluster = look.cluster().merged(merged).map_err(Error::msg)?;
        let zone = self.trace.zone(Some(&cluster));
        let mut trace = self.trace.load(Some(&cluster))?;
        if let Some(until) = self.until {
            trace = trace.slice(0..until.end_index(trace.grid(), &zone)?);
        }
        if let Some(from) = self.from {
            trace = trace.slice(from.first_index(trace.grid(), &zone)?..trace.grid().len());
        }
        cluster.timezone = Some(zone);
        let mut case = Case::new(trace, Sources { cluster: &cluster, ..look.sources() })?;
        if merged.len() > 1 {
            case.doubts.push(Doubt::Merged(merged.to_vec()));
        }
        Ok(case)
    }
}

fn warn<'a>(doubts: impl IntoIterator<Item = &'a Doubt>) {
    doubts.into_iter().for_each(|doubt| tracing::warn!("{}", printable(&plimsoll_pages::sizing::doubt(doubt))));
}
