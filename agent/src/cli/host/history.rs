//! `plimsoll seed` and `plimsoll export`.

use std::io::{self, BufWriter};
use std::path::PathBuf;

use anyhow::{Context, Result};
use plimsoll_host::{Clock, Seeded};

use super::ConfigArg;
use crate::cli::input::{OptionalClusterArg, Time, TraceArgs};

#[derive(clap::Args)]
pub(crate) struct SeedArgs {
    #[command(flatten)]
    config: ConfigArg,
    /// Take every VM of the trace, not only those that run on this host or have done so
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    cluster: OptionalClusterArg,
    #[command(flatten)]
    trace: TraceArgs,
}

impl SeedArgs {
    pub(super) fn run(self) -> Result<()> {
        let (config, cluster) = (self.config.load()?, self.cluster.load()?);
        let trace = self.trace.load_fine(cluster.as_ref())?;
        let Seeded { vms, samples, out_of_range, strangers, unseeded } =
            plimsoll_host::seed(&config, Clock::system(), &trace, cluster.as_ref(), self.all)?;
        eprintln!("Added {samples} samples of {vms} VMs. The agent fits them when it starts.");
        if out_of_range > 0 {
            eprintln!("Left out {out_of_range} samples that are older than `retention`, or in the future.");
        }
        if strangers > 0 {
            eprintln!("Left out {strangers} VMs that this host does not know; --all takes them too.");
        }
        if !unseeded.is_empty() {
            eprintln!("The trace has nothing on these VMs of this host: {unseeded:?}");
        }
        Ok(())
    }
}

#[derive(clap::Args)]
pub(crate) struct ExportArgs {
    #[command(flatten)]
    config: ConfigArg,
    /// The first time to include
    #[arg(long, value_name = "TIME")]
    from: Option<Time>,
    /// The first time to leave out
    #[arg(long, value_name = "TIME")]
    until: Option<Time>,
    /// The file to write, gzipped if its name ends in .gz [default: standard output]
    #[arg(short, long, value_name = "TRACE")]
    output: Option<PathBuf>,
}

impl ExportArgs {
    pub(super) fn run(self) -> Result<()> {
        let config = self.config.load()?;
        let [from, until] =
            [self.from, self.until].map(|time| time.map(|time| time.in_zone(config.zone())).transpose());
        let trace = plimsoll_host::export(&config, &Clock::system(), from?, until?)?;
        let Some(path) = self.output else {
            return Ok(plimsoll_import::write_long(&trace, BufWriter::new(io::stdout().lock()))?);
        };
        plimsoll_import::save(&trace, &path).with_context(|| format!("cannot write {}", path.display()))?;
        eprintln!("Wrote {:.1} days of {} VMs to {}.", trace.grid().days(), trace.vms().len(), path.display());
        Ok(())
    }
}
