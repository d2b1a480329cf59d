//! Reads every source, then writes the trace and, if asked, a first cluster file.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use plimsoll_data::AtomicFile;
use plimsoll_data::cluster::{HostSize, starter};
use plimsoll_import::ReadOptions;
use plimsoll_import::read::History;

use super::prometheus::PrometheusArgs;
use super::summary;
use crate::cli::input::{OptionalClusterArg, ReadArgs, Time, positive};
use crate::cli::output::{FormatArg, progress};

const EXAMPLES: &str = "\
Examples:
  plimsoll import http://prometheus:9090 -o trace.csv.gz --write-cluster cluster.toml
  plimsoll import get-stat.csv --timezone Europe/Oslo -o trace.csv.gz
  plimsoll import cloudwatch/ --unit percent --vcpus 2 -o trace.csv.gz";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// CSV or JSON files, gzipped or not, folders of them, or the URL of a Prometheus server
    #[arg(value_name = "SOURCE", required = true)]
    sources: Vec<PathBuf>,
    /// Where to write the trace: gzipped if the name ends in .gz, and to stdout if it is -
    #[arg(short, long, value_name = "TRACE")]
    output: PathBuf,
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
    /// Also write a cluster file to start from; an existing file is never replaced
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
    pub(crate) fn run(self) -> Result<()> {
        let cluster = self.cluster.load()?;
        let zone = self.read.zone(cluster.as_ref());
        let exact = |time: Option<Time>| time.map(|time| time.in_zone(&zone)).transpose();
        let (from, until) = (exact(self.from)?, exact(self.until)?);
        ensure!(from.zip(until).is_none_or(|(from, until)| from < until), "--from must be before --until");
        let options = ReadOptions { from, until, ..self.read.options(cluster.as_ref()) };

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
        self.check_destinations(&files)?;
        let mut cluster_file = self.write_cluster.as_deref().map(AtomicFile::create).transpose()?;

        let mut origins = Vec::new();
        for url in urls {
            origins.push(self.prometheus.fetch(url, &options, &mut history)?);
        }
        for file in progress("Reading", files.len()).wrap_iter(files.iter()) {
            history.add_file(file)?;
        }
        origins.extend(summary::files(&files));
        let reading = history.finish()?;

        if let Some(file) = &mut cluster_file {
            let size = HostSize { cores: self.host_cores, memory_gib: self.host_memory_gib };
            file.write_all(starter(&reading.trace, &reading.hosts, size, zone)?.as_bytes())?;
        }
        if self.is_to_stdout() {
            plimsoll_import::write_long(&reading.trace, io::stdout().lock())?;
        } else {
            plimsoll_import::save(&reading.trace, &self.output)?;
        }
        cluster_file.map(AtomicFile::commit).transpose()?;
        let out: Box<dyn Write> = if self.is_to_stdout() { Box::new(io::stderr()) } else { Box::new(io::stdout()) };
        let written: Vec<&Path> = [&self.output].into_iter().chain(&self.write_cluster).map(PathBuf::as_path).collect();
        Ok(summary::print(out, self.format.format, &reading, &origins, &written)?)
    }

    fn is_to_stdout(&self) -> bool {
        self.output == Path::new("-") || self.output == Path::new("/dev/stdout")
    }

    /// Before any long work: nothing that is read or edited by hand may be replaced, and the trace must be writable.
    fn check_destinations(&self, files: &[PathBuf]) -> Result<()> {
        if let Ok(output) = fs::canonicalize(&self.output) {
            let mut inputs = files.iter().chain(&self.cluster.cluster);
            let is_input = inputs.any(|input| fs::canonicalize(input).is_ok_and(|input| input == output));
            ensure!(!is_input, "{} is one of the files to be read; write the trace elsewhere", self.output.display());
        }
        if let Some(path) = &self.write_cluster {
            ensure!(!path.exists(), "{} exists, and may hold your edits; remove it or name another", path.display());
            let is_same = std::path::absolute(path)? == std::path::absolute(&self.output)?;
            ensure!(!is_same, "the trace and the cluster file need different names");
        }
        if !self.is_to_stdout() && !self.output.exists() {
            AtomicFile::create(&self.output)?;
        }
        Ok(())
    }
}
