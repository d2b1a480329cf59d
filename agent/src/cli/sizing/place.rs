//! `plimsoll place`: prints the best host for a new VM, and nothing else, so that a script can use it.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use plimsoll_act::{Request, Site, mark_maintenance};
use plimsoll_data::cluster::VmSpec;
use plimsoll_data::{Cluster, limits, printable};
use plimsoll_import::ReadOptions;
use plimsoll_plan::sizing::{Berth, place, place_offline};
use plimsoll_plan::{GuestId, Snapshot};

use crate::cli::input::{ClusterArg, positive, warn};
use crate::cli::output::{Format, FormatArg, Rows, stdout};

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
    /// Its name, for the rules that select VMs by name
    #[arg(long, default_value = "the new VM")]
    name: String,
    /// Its tags, for the rules that select by tag
    #[arg(long, value_name = "TAG", value_delimiter = ',')]
    tag: Vec<String>,
    /// Its pool, for the rules that select by pool
    #[arg(long)]
    pool: Option<String>,
    /// Ask no hypervisor: use the cluster file's placement [default: if the file names no hypervisor]
    #[arg(long)]
    offline: bool,
    /// History by which to judge the hosts' load; implies --offline
    #[arg(long, value_name = "TRACE")]
    trace: Option<PathBuf>,
    #[command(flatten)]
    format: FormatArg,
}

type Answer = Result<Berth, Vec<String>>;

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let cluster = self.cluster.load()?;
        let (memory_gib, tags, pool) = (Some(self.memory_gib), self.tag.clone(), self.pool.clone());
        let vm = VmSpec { memory_gib, tags, pool, ..VmSpec::new(&self.name, self.vcpus) };
        Cluster { vms: vec![vm.clone()], ..Cluster::default() }.check().map_err(|problem| anyhow!(problem))?;
        let answer = if cluster.is_live() && !self.offline && self.trace.is_none() {
            let ask = |snapshot: &Snapshot| place(snapshot, GuestId(snapshot.fleet.guests.len() - 1));
            Site::open(&self.cluster.cluster)?.consult(Request::default(), &[vm], ask)?
        } else {
            self.offline(cluster, vm)?
        };
        let refused = |reasons: Vec<String>| {
            let lines: String = reasons.iter().map(|reason| format!("\n  {}", printable(reason))).collect();
            anyhow!("no host can take {}:{lines}", printable(&self.name))
        };
        let Berth { host, warnings } = answer.map_err(refused)?;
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

    fn offline(&self, mut cluster: Cluster, vm: VmSpec) -> Result<Answer> {
        mark_maintenance(&mut cluster, &self.cluster.cluster)?;
        if cluster.is_live() {
            tracing::warn!("no hypervisor is asked, so each VM is taken to be where the files last saw it");
        }
        let options = ReadOptions { cluster: Some(&cluster), ..ReadOptions::default() };
        let reading = self.trace.as_deref().map(|path| plimsoll_import::read(path, &options)).transpose()?;
        reading.iter().for_each(|reading| warn(&reading.summary));
        Ok(place_offline(cluster, reading.as_ref().map(|reading| &reading.trace), vm, jiff::Timestamp::now())?)
    }
}
