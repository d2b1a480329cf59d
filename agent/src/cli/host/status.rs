//! `plimsoll status`: a host in a terminal, from its agent's API, or else a whole cluster.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use jiff::SignedDuration;
use plimsoll_core::contention::Ready;
use plimsoll_core::units::Cores;
use plimsoll_data::printable;
use plimsoll_host::api::{Client, HostState, Tally, VmState};
use plimsoll_http::ClientError;
use plimsoll_pilot::Live;
use plimsoll_pilot::status::Status;

use super::ConfigArg;
use crate::cli::acting::status as cluster;
use crate::cli::acting::steer::token;
use crate::cli::output::{Cell, Format, FormatArg, Rows};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The agent to ask, such as `https://h1:9477` [default: the one that the configuration describes]
    url: Option<String>,
    #[command(flatten)]
    config: ConfigArg,
    /// Show this whole cluster, from its state folder; may be given several times
    #[arg(long, value_name = "FILE", conflicts_with_all = ["url", "pilot"])]
    cluster: Vec<PathBuf>,
    /// Show a whole cluster, as the pilot at this address sees it
    #[arg(long, value_name = "URL", conflicts_with = "url")]
    pilot: Option<String>,
    /// A file that holds the agent's or pilot's token, which may also be given in PLIMSOLL_TOKEN
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// The certificate of a private CA, in PEM
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    #[command(flatten)]
    format: FormatArg,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        if !self.cluster.is_empty() {
            let all = Live::all(&self.cluster)?.iter().map(Status::read).collect::<Result<Vec<_>>>()?;
            return cluster::print(&all, self.format.format);
        }
        if let Some(url) = &self.pilot {
            let pilot = plimsoll_pilot::Client::new(url, token(self.token_file.as_deref())?, self.ca_file.as_deref())?;
            return cluster::print(&[pilot.status()?], self.format.format);
        }
        let (url, token_file) = match self.url {
            Some(url) => (url, self.token_file),
            None => {
                let config = self.config.load()?;
                let (url, token_file) = config.local_endpoint();
                (url, self.token_file.or(token_file.map(PathBuf::from)))
            }
        };
        let hint = "For a whole cluster, use --cluster FILE or --pilot URL.";
        let client = Client::new(&url, token(token_file.as_deref())?, self.ca_file.as_deref());
        let state = client.map_err(|error| anyhow!("{error}\n{hint}"))?.host().map_err(|error| match error {
            ClientError::Unreachable { .. } => anyhow!("{error}\nIs `plimsoll agent` running there? {hint}"),
            _ => anyhow!("{error}\n{hint}"),
        })?;
        let mut out = io::stdout().lock();
        match self.format.format {
            Format::Json => writeln!(out, "{}", serde_json::to_string_pretty(&state)?)?,
            Format::Csv => vms(&state, Format::Csv, out)?,
            Format::Table => {
                for (label, text) in summary(&state) {
                    writeln!(out, "{label:<11}{}", printable(&text))?;
                }
                if !state.vms.is_empty() {
                    writeln!(out)?;
                    vms(&state, Format::Table, out)?;
                }
            }
        }
        Ok(())
    }
}

fn summary(state: &HostState) -> Vec<(&'static str, String)> {
    let span = |seconds: u32| format!("{:#}", SignedDuration::from_secs(seconds.into()));
    let cores = |cores: Option<Cores>| cores.map_or("unknown".to_owned(), |cores| format!("{:.2}", cores.get()));
    let risk = match state.risk {
        Some(risk) => format!(
            "{:.1} % within {}, {} the limit of {:.1} %",
            100.0 * risk.probability.get(),
            span(state.horizon_seconds),
            if risk.alert { "ABOVE" } else { "within" },
            100.0 * state.risk_limit.get(),
        ),
        None => format!("unknown: {}", state.risk_unknown.as_deref().unwrap_or_default()),
    };
    let mut lines = vec![("Host", state.host.clone()), ("Risk", risk)];
    if let Some(time) = state.time {
        let (demand, capacity, own) = (cores(state.demand), cores(state.capacity), cores(state.own_load));
        lines.push(("Last step", format!("{time}, every {}", span(state.step_seconds))));
        lines.push((
            "Cores",
            format!("demand {demand}, capacity {capacity}, the host's own load {own}, CPUs {}", state.cpus),
        ));
    }
    let used: Option<f32> = state.vms.iter().map(|vm| vm.memory_used_gib).sum();
    if let Some(used) = used.filter(|_| state.complete && !state.vms.is_empty()) {
        let allocated: Option<f64> = state.vms.iter().map(|vm| vm.memory_gib).sum();
        let allocated = allocated.map(|gib| format!(", of {gib:.1} allocated")).unwrap_or_default();
        lines.push(("Memory", format!("the VMs use {used:.1} GiB{allocated}")));
    }
    let fitted = state.vms.iter().filter(|vm| vm.fitted.is_some()).count();
    let cautious = state.vms.len() - fitted;
    let fits = state.fits;
    lines.push((
        "Models",
        format!("{fitted} fitted, {cautious} cautious; {} fits waiting, {} failed", fits.waiting, fits.failed),
    ));
    if state.warnings.risk != Tally::default() {
        let record =
            |tally: Tally| format!("{} caught, {} missed, {} false", tally.caught, tally.missed, tally.false_alarms);
        let (ours, simple) = (record(state.warnings.risk), record(state.warnings.last_value));
        lines.push(("Warnings", format!("{ours} (warning whenever over capacity now: {simple})")));
    }
    let controller = match &state.controller.address {
        None => "in process".to_owned(),
        Some(address) if state.controller.answering || state.time.is_none() => address.clone(),
        Some(address) => format!("{address} is away; computing in process"),
    };
    lines.push(("Controller", controller));
    if let Some(watch) = &state.controller.watch {
        let board = match (watch.risk, watch.utilization, &watch.risk_unknown) {
            (Some(risk), Some(busy), _) => format!("risk {:.1} %, with the CPUs {busy:.0} % busy", 100.0 * risk.get()),
            (.., reason) => {
                format!("would not know the risk alone: {}", reason.as_deref().unwrap_or("no reason given"))
            }
        };
        lines.push(("Board", board));
    }
    lines.extend(state.problems.iter().map(|problem| ("PROBLEM", problem.clone())));
    lines
}

/// The busiest first. Forecasts are the highest of the horizon.
fn vms(state: &HostState, format: Format, out: impl Write) -> io::Result<()> {
    let mut vms: Vec<&VmState> = state.vms.iter().collect();
    let busyness = |vm: &VmState| vm.demand.map_or(f32::INFINITY, Cores::get);
    vms.sort_by(|a, b| busyness(b).total_cmp(&busyness(a)));
    let headers = [
        "vm",
        "vcpus",
        "usage",
        "demand",
        "next_p95",
        "ready",
        "next_ready",
        "model",
        "id",
        "memory_gib",
        "memory_used_gib",
    ];
    let mut rows = Rows::new(out, format, &headers)?;
    let number = |value: Option<f32>, decimals| Cell::number(value.unwrap_or(f32::NAN), decimals);
    for vm in vms {
        rows.push(&[
            (&vm.name).into(),
            vm.vcpus.into(),
            number(vm.usage.map(Cores::get), 2),
            number(vm.demand.map(Cores::get), 2),
            number(vm.forecast.iter().map(|step| step.p95.get()).reduce(f32::max), 2),
            number(vm.ready.map(Ready::get), 1),
            number(vm.forecast.iter().filter_map(|step| step.ready.map(Ready::get)).reduce(f32::max), 1),
            if vm.fitted.is_some() { "fitted" } else { "cautious" }.into(),
            (&vm.id).into(),
            Cell::number(vm.memory_gib.unwrap_or(f64::NAN), 1),
            number(vm.memory_used_gib, 1),
        ])?;
    }
    rows.finish()
}
