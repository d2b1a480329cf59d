//! Reads every source, then writes the trace and, if asked, a first cluster file.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use jiff::tz::TimeZone;
use plimsoll_data::cluster::{HostSize, starter};
use plimsoll_data::{Cluster, Trace, is_stdout};
use plimsoll_import::ReadOptions;
use plimsoll_import::read::{History, Inventory};

use super::prometheus::PrometheusArgs;
use super::{live, summary};
use crate::cli::destination;
use crate::cli::input::{OptionalClusterArg, ReadArgs, Time, positive};
use crate::cli::output::{FormatArg, progress, stdout};

const EXAMPLES: &str = "\
Examples:
  plimsoll import http://prometheus:9090 -o trace.csv.gz --write-cluster cluster.toml
  plimsoll import rvtools.xlsx get-stat.csv --timezone Europe/Oslo -o trace.csv.gz --write-cluster cluster.toml
  plimsoll import cluster.toml -o trace.csv.gz
  plimsoll import cloudwatch/ --unit percent --vcpus 2 -o trace.csv.gz";

const PROXMOX_PORT: &str = ":8006";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// CSV or JSON files, gzipped or not, folders of them, an RVTools workbook, the URL of a Prometheus server, or the
    /// cluster file of a live cluster
    #[arg(value_name = "SOURCE", required = true)]
    sources: Vec<PathBuf>,
    /// The trace to write or add to: gzipped if the name ends in .gz, and to stdout if it is -
    #[arg(short, long, value_name = "TRACE", required_unless_present = "write_cluster")]
    output: Option<PathBuf>,
    /// Discard what that trace holds, and start it anew
    #[arg(long, requires = "output")]
    replace: bool,
    #[command(flatten)]
    cluster: OptionalClusterArg,
    /// Leave out samples before this time [default for Prometheus: 30 days before --until]
    #[arg(long, value_name = "TIME")]
    from: Option<Time>,
    /// Leave out samples at or after this time [default for Prometheus: now]
    #[arg(long, value_name = "TIME")]
    until: Option<Time>,
    #[command(flatten)]
    format: FormatArg,
    /// Write a cluster file to start from, with all that --cluster lists; an existing file is never replaced
    #[arg(long, value_name = "FILE", help_heading = "Starter cluster file")]
    write_cluster: Option<PathBuf>,
    /// Cores of hosts whose size the history does not give [default: a guess]
    #[arg(long, value_name = "N", value_parser = positive, requires = "write_cluster")]
    #[arg(help_heading = "Starter cluster file")]
    host_cores: Option<f64>,
    /// Memory of those hosts [default: no limit]
    #[arg(long, value_name = "GIB", value_parser = positive, requires = "write_cluster")]
    #[arg(help_heading = "Starter cluster file")]
    host_memory_gib: Option<f64>,
    #[command(flatten)]
    read: ReadArgs,
    #[command(flatten)]
    prometheus: PrometheusArgs,
}

impl Args {
    pub(crate) fn run(mut self) -> Result<()> {
        let live = self.sources.extract_if(.., |source| live::is_cluster_file(source)).collect::<Vec<_>>();
        ensure!(live.len() <= 1, "give one cluster file at a time");
        self.cluster.cluster = self.cluster.cluster.take().or(live.first().cloned());
        let cluster = self.cluster.load()?;
        let zone = self.read.zone(cluster.as_ref());
        let exact = |time: Option<Time>| time.map(|time| time.in_zone(&zone)).transpose();
        let (from, until) = (exact(self.from)?, exact(self.until)?);
        ensure!(from.zip(until).is_none_or(|(from, until)| from < until), "--from must be before --until");
        let (vm_label, host_label) = (self.prometheus.vm_label.as_deref(), self.prometheus.host_label.as_deref());
        let options = ReadOptions { from, until, vm_label, host_label, ..self.read.options(cluster.as_ref()) };

        let mut history = History::new(&options);
        let (mut urls, mut files) = (Vec::new(), Vec::new());
        for source in &self.sources {
            match source.to_str().filter(|source| source.contains("://")) {
                Some(url) => urls.push(url),
                None => files.extend(history.files(source)?),
            }
        }
        ensure!(
            !urls.is_empty() || !self.prometheus.chooses_metrics(),
            "--preset, --query and --match need a URL that starts with http:// or https://"
        );
        self.check_destinations(&[&files[..], &live].concat())?;
        let cluster_file = self.write_cluster.as_deref().map(|path| destination::create(path, &[])).transpose()?;

        if let Some(output) = self.output.as_deref().filter(|output| !self.replace && !is_stdout(output)) {
            history.add_earlier(output)?;
        }
        let mut origins = Vec::new();
        for path in &live {
            origins.push(live::fetch(path, &options, &mut history)?);
        }
        for url in urls {
            origins.push(self.prometheus.fetch(url, &options, &mut history).inspect_err(|_| {
                if url.contains(PROXMOX_PORT) {
                    tracing::warn!(
                        "a URL is taken for Prometheus; for Proxmox, import the file that `plimsoll init` writes"
                    );
                }
            })?);
        }
        let bar = progress("Reading", files.len());
        files.iter().try_for_each(|file| history.add_file(file).map(|()| bar.inc(1)))?;
        drop(bar);
        origins.extend(summary::files(&files));
        let written: Vec<&Path> = self.output.iter().chain(&self.write_cluster).map(PathBuf::as_path).collect();
        let out: Box<dyn Write> =
            if written.iter().any(|path| is_stdout(path)) { Box::new(io::stderr()) } else { Box::new(stdout()) };
        let draft = |trace, inventory| {
            let Some(mut file) = cluster_file else { return Ok(None) };
            file.write_all(self.starter(trace, inventory, cluster.as_ref(), zone)?.as_bytes()).map(|()| Some(file))
        };
        if self.output.is_none() && history.is_only_inventory() {
            let (inventory, notes) = history.into_inventory()?;
            draft(None, &inventory)?.map_or(Ok(()), |file| file.commit())?;
            return Ok(summary::print_inventory(out, self.format.format, &inventory, &notes, &origins, &written)?);
        }
        let stage = progress("Making the trace", 0);
        let reading = history.finish()?;
        let cluster_file = draft(Some(&reading.trace), &reading.inventory)?;
        match &self.output {
            Some(path) if is_stdout(path) => plimsoll_import::write_long(&reading.trace, stdout())?,
            Some(path) => plimsoll_import::save(&reading.trace, path)?,
            None => {}
        }
        cluster_file.map_or(Ok(()), |file| file.commit())?;
        drop(stage);
        Ok(summary::print(out, self.format.format, &reading, &origins, &written)?)
    }

    fn starter(
        &self,
        trace: Option<&Trace>,
        listed: &Inventory,
        given: Option<&Cluster>,
        zone: TimeZone,
    ) -> io::Result<String> {
        let mut known = Cluster { timezone: Some(zone), ..given.cloned().unwrap_or_default() };
        listed.add_to(&mut known);
        starter(trace, known, listed.clusters(), HostSize { cores: self.host_cores, memory_gib: self.host_memory_gib })
    }

    /// Before any long work: nothing that is read or edited by hand may be replaced, and the trace must be writable.
    fn check_destinations(&self, files: &[PathBuf]) -> Result<()> {
        self.write_cluster.as_deref().map_or(Ok(()), destination::require_new)?;
        let Some(output) = &self.output else { return Ok(()) };
        if let Ok(place) = fs::canonicalize(output) {
            let mut inputs = files.iter().chain(&self.cluster.cluster);
            let is_input = inputs.any(|input| fs::canonicalize(input).is_ok_and(|input| input == place));
            ensure!(!is_input, "{} is one of the files to be read; write the trace elsewhere", output.display());
        }
        if let Some(path) = &self.write_cluster {
            let is_same = std::path::absolute(path)? == std::path::absolute(output)?;
            ensure!(!is_same, "the trace and the cluster file need different names");
        }
        if !is_stdout(output) && !output.exists() {
            destination::create(output, &[])?;
        }
        Ok(())
    }
}
