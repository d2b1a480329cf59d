//! `plimsoll place`: prints the best host for a new VM, and nothing else, so that a script can use it.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use plimsoll_cluster::{Request, Site};
use plimsoll_data::cluster::VmSpec;
use plimsoll_data::{Cluster, limits, printable, some_of};
use plimsoll_import::ReadOptions;
use plimsoll_plan::policy::JointHistory;
use plimsoll_plan::sizing::{Berth, place};
use plimsoll_plan::{Fleet, GuestId, History, Location, Outlook, Settings, Snapshot, Status, recorded};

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
        let is_live = cluster.proxmox.is_some() || cluster.hosts.iter().any(|host| host.libvirt.is_some());
        let answer = if is_live && !self.offline && self.trace.is_none() {
            let ask = |snapshot: &Snapshot| place(snapshot, GuestId(snapshot.fleet.guests.len() - 1));
            Site::open(&self.cluster.cluster)?.consult(Request::default(), &[vm], ask)?
        } else {
            self.offline(cluster, vm, is_live)?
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

    fn offline(&self, mut cluster: Cluster, vm: VmSpec, is_live: bool) -> Result<Answer> {
        let options = ReadOptions { cluster: Some(&cluster), ..ReadOptions::default() };
        let reading = self.trace.as_deref().map(|path| plimsoll_import::read(path, &options)).transpose()?;
        reading.iter().for_each(|reading| warn(&reading.summary));
        let trace = reading.map(|reading| reading.trace);
        // A file may list the VM ahead of its creation, so that rules can name it.
        cluster.vms.retain(|listed| listed.name != vm.name || listed.host.is_some());
        let exists =
            cluster.vm(&vm.name).is_some() || trace.as_ref().is_some_and(|trace| trace.position(&vm.name).is_some());
        ensure!(!exists, "there is already a VM named {:?}", vm.name);
        if let Some(trace) = trace.as_ref().filter(|_| cluster.vms.is_empty()) {
            cluster.vms = trace.vms().iter().filter(|vm| vm.lifetime().is_some()).map(VmSpec::from).collect();
        }
        let guest = GuestId(cluster.vms.len());
        cluster.vms.push(vm);
        cluster.rules.ready_limit = None;

        let settings = Settings::under(JointHistory);
        let (fleet, status, outlook) = if let Some(trace) = &trace {
            let (fleet, status) = recorded(trace, &cluster, trace.grid().len().saturating_sub(1))?;
            let history = History::of_usage(trace, &cluster, trace.grid().len(), None);
            let outlook = Outlook::new(&history, &fleet, &status, &settings)?;
            (fleet, status, outlook)
        } else {
            let fleet = Fleet::new(&cluster, &cluster.vms);
            let outlook = Outlook::unasked(&fleet);
            (fleet, Status::new(&cluster, &cluster.vms, jiff::Timestamp::now()), outlook)
        };
        // Only a cluster with no hypervisor and no VM yet is known to be empty.
        let is_known = status.guests.iter().any(|other| other.location.host().is_some());
        ensure!(
            is_known || !is_live && fleet.guests.len() == 1,
            "the files give no VM a host, so it is unknown how full the hosts are; {}",
            if is_live {
                "leave out --offline and --trace to ask the hypervisor"
            } else {
                "give each [[vm]] its `host`"
            }
        );
        let nowhere =
            status.guests.entries().filter(|(id, other)| *id != guest && other.location == Location::Unplaced);
        if let Some(names) = some_of(nowhere.map(|(id, _)| fleet.guests[id].name.as_str())) {
            tracing::warn!("these VMs have no host, so no room is kept for them: {}", printable(&names));
        }
        let snapshot = Snapshot::new(&fleet, &status, &outlook, &settings);
        Ok(place(&snapshot, guest))
    }
}
