//! `plimsoll place`: prints the best host for a new VM, and nothing else, so that a script can use it.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use plimsoll_act::{Newcomer, PlaceError, Source};
use plimsoll_data::cluster::VmSpec;
use plimsoll_data::evidence::{Doubt, Evidence};
use plimsoll_data::{Cluster, limits, printable};
use plimsoll_import::ReadOptions;
use plimsoll_pages::sizing::UNASKED;
use plimsoll_plan::sizing::Berth;

use crate::cli::input::{ClusterArg, positive, warn};
use crate::cli::output::{Format, FormatArg, Rows, stdout};
use crate::cli::survey::SightArgs;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    cluster: ClusterArg,
    /// The new VM's vCPUs
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(limits::VCPUS)))]
    vcpus: u32,
    /// Its memory
    #[arg(long, value_name = "G", value_parser = positive)]
    memory_gib: f64,
    /// Its name, for the rules that select by name; room is then reserved for it for 15 minutes
    #[arg(long)]
    name: Option<String>,
    /// Its tags, for the rules that select by tag
    #[arg(long, value_name = "TAG", value_delimiter = ',')]
    tag: Vec<String>,
    /// Its pool, for the rules that select by pool
    #[arg(long)]
    pool: Option<String>,
    /// Choose only among the hosts of this cluster, in a file of several
    #[arg(long = "in", value_name = "CLUSTER")]
    within: Option<String>,
    /// Keep no room for stopped guests
    #[arg(long)]
    ignore_stopped: bool,
    #[command(flatten)]
    sight: SightArgs,
    /// History by which to judge the hosts' load
    #[arg(long, value_name = "TRACE")]
    trace: Option<PathBuf>,
    #[command(flatten)]
    format: FormatArg,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let name = self.name.as_deref().unwrap_or("the new VM");
        let memory_gib = Some(self.memory_gib);
        let tags = self.tag.clone();
        let pool = self.pool.clone();
        let vm = VmSpec { memory_gib, tags, pool, ..VmSpec::new(name, self.vcpus) };
        Cluster { vms: vec![vm.clone()], ..Cluster::default() }.check().map_err(|problem| anyhow!(problem))?;
        let look = self.sight.look(&self.cluster.cluster, Source::Usual)?;
        if look.cluster().is_live() && self.sight.offline {
            tracing::warn!("{UNASKED}");
        }
        let options = ReadOptions { cluster: Some(look.cluster()), ..ReadOptions::default() };
        let reading = self.trace.as_deref().map(|path| plimsoll_import::read(path, &options)).transpose()?;
        reading.iter().for_each(|reading| warn(&reading.summary));
        if let Some(reading) = &reading {
            let doubts = Evidence::new(reading.trace.clone(), look.cluster()).doubts(jiff::Timestamp::now());
            let old = doubts.iter().find(|doubt| matches!(doubt, Doubt::Old { .. }));
            old.inspect(|old| tracing::warn!("{}", plimsoll_pages::evidence::doubt(old, &look.cluster().zone())));
        }
        let answer = look.place(Newcomer {
            spec: &VmSpec { cluster: self.within, ..vm },
            is_named: self.name.is_some(),
            counts_stopped: !self.ignore_stopped,
            trace: reading.as_ref().map(|reading| &reading.trace),
        });
        let Berth { host, warnings } = answer.map_err(|error| match error {
            PlaceError::Refused { reasons, counted_stopped } => {
                let lines: String = reasons.iter().map(|reason| format!("\n  {}", printable(reason))).collect();
                let hint = "\nStopped guests count at their full size; --ignore-stopped leaves them out.";
                anyhow!("no host can take {}:{lines}{}", printable(name), if counted_stopped { hint } else { "" })
            }
            other => other.into(),
        })?;
        warnings.iter().for_each(|warning| tracing::warn!("{}", printable(warning)));
        match self.format.format {
            Format::Table => writeln!(stdout(), "{}", printable(&host))?,
            // Terraform's `external` data source takes one object of strings.
            Format::Json => writeln!(stdout(), "{}", serde_json::json!({ "host": host }))?,
            Format::Csv => {
                let mut rows = Rows::stdout(Format::Csv, &["host"])?;
                rows.push(&[host.into()])?;
                rows.finish()?;
            }
        }
        Ok(())
    }
}
