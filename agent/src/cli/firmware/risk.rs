//! `plimsoll risk`: each host's probability of overflow over a trace, computed in process or by a controller.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use plimsoll_core::sampler::Event;
use plimsoll_core::units::Probability;
use plimsoll_data::{Cluster, Grid, Occupancy, Trace, nearest, printable};
use plimsoll_host::link::{Address, Settings};
use plimsoll_host::replay::{Attached, BoardReplay, HostRisk, RiskReplay, Tenancy, tenancies};
use plimsoll_model::cohorts;
use rayon::prelude::*;

use super::{TimeoutArg, runtime};
use crate::cli::contention::{RegressorsArg, ready_cell};
use crate::cli::input::{ClusterArg, SeedArg, TraceArgs};
use crate::cli::models::ModelsFile;
use crate::cli::output::{Cell, Format, FormatArg, Rows, progress};
use crate::cli::schedule::{Schedule, ScheduleArgs};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The models that `fit` wrote
    #[arg(long, value_name = "FILE", required_unless_present = "board")]
    models: Option<PathBuf>,
    /// The risk that a controller would give if the host fell silent at --from, from its board's measurement alone
    #[arg(long, conflicts_with_all = ["models", "controller", "paper_risk"])]
    board: bool,
    #[command(flatten)]
    cluster: ClusterArg,
    #[command(flatten)]
    schedule: ScheduleArgs,
    /// Only this host
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
    /// Have a controller compute it, at an address as for `plimsoll controller`
    #[arg(long, value_name = "ADDRESS")]
    controller: Option<Address>,
    #[command(flatten)]
    timeout: TimeoutArg,
    /// The risk above which a host raises its alert
    #[arg(long, value_name = "P", default_value = "0.05", value_parser = probability)]
    limit: Probability,
    /// How many futures to sample; four times as many halve the standard error
    #[arg(long, value_name = "N", default_value_t = 1024, value_parser = clap::value_parser!(u16).range(1..))]
    paths: u16,
    /// The paper's risk: in the horizon's last step only, with each VM rounded up to whole cores, and uncorrected
    #[arg(long)]
    paper_risk: bool,
    #[command(flatten)]
    regressors: RegressorsArg,
    #[command(flatten)]
    seed: SeedArg,
    #[command(flatten)]
    format: FormatArg,
    #[command(flatten)]
    trace: TraceArgs,
}

fn probability(text: &str) -> Result<Probability, &'static str> {
    text.parse::<f32>().ok().and_then(|number| number.try_into().ok()).ok_or("expected a number from 0 to 1")
}

pub(super) fn run(args: &Args) -> Result<()> {
    let cluster = args.cluster.load()?;
    let file = args.models.as_deref().map(ModelsFile::open).transpose()?;
    let trace = args.trace.load_fine(Some(&cluster))?;
    let zone = args.trace.zone(Some(&cluster));
    let grid = trace.grid();
    let measured = trace.has_ready().then(|| trace.clone());
    let demand = trace.into_demand(&cluster);
    if let Some(file) = &file {
        file.check(grid.step_seconds(), &zone)?;
    }
    let Schedule { from, every, horizon, stale: stale_steps } = args.schedule.on(grid, &zone)?;
    let occupancy = Occupancy::stale_after(&demand, Some(&cluster), stale_steps as usize);
    let tenancies = chosen_tenancies(args, &demand, &cluster, &occupancy)?;
    let settings = |cores| {
        Settings::new(cores)
            .with_limit(args.limit)
            .with_event(if args.paper_risk { Event::LastStepWholeCores } else { Event::AnyStep })
            .with_horizon(horizon as u8)
            .with_paths(args.paths)
            .with_seed(args.seed.seed as u32)
            .with_stale_steps(stale_steps)
    };
    let moments = grid.moments(&zone);
    let table = Table { format: args.format.format, grid, from, every, has_ready: measured.is_some() && !args.board };
    let Some(file) = file else {
        let replay =
            BoardReplay { demand: &demand, moments: &moments, settings: &settings, seed: args.seed.seed, from, every };
        let bar = progress("risk", tenancies.len());
        let rows: Vec<_> = tenancies.par_iter().map(|tenancy| replay.run(tenancy)).inspect(|_| bar.inc(1)).collect();
        bar.finish_and_clear();
        return table.print(&tenancies, &rows);
    };
    for &vm in tenancies.iter().flat_map(|tenancy| &tenancy.vms) {
        file.model(&demand.vms()[vm].id)?;
    }
    file.warn_if_seen(grid.time(from));
    let history: Vec<_> = demand.vms().iter().map(|vm| &vm.usage[..from]).collect();
    let bar = progress("risk", 0);
    let replay = RiskReplay {
        demand: &demand,
        measured: measured.as_ref(),
        moments: &moments,
        models: &file.models,
        cohorts: &cohorts(&history),
        regressors: &args.regressors.selection,
        settings: &settings,
        from,
        every,
        progress: &|| bar.inc(1),
    };
    bar.set_length((tenancies.len() * replay.steps().len()) as u64);

    let rows: Result<Vec<_>> = match args.controller.clone() {
        None => tenancies.par_iter().map(|tenancy| replay.run(tenancy, None)).collect(),
        Some(address) => {
            let attached = Attached { address, patience: args.timeout.timeout.duration(), runtime: runtime()? };
            tenancies.iter().map(|tenancy| replay.run(tenancy, Some(&attached))).collect()
        }
    };
    bar.finish_and_clear();
    table.print(&tenancies, &rows?)
}

fn chosen_tenancies<'a>(
    args: &Args,
    trace: &'a Trace,
    cluster: &'a Cluster,
    occupancy: &'a Occupancy<'a>,
) -> Result<Vec<Tenancy<'a>>> {
    let file = args.cluster.cluster.display();
    let (mut tenancies, homeless) = tenancies(trace, cluster, occupancy);
    ensure!(
        tenancies.iter().any(|tenancy| !tenancy.vms.is_empty()),
        "no VM of the trace is on a host of {file}: give each [[vm]] a `host`, or the trace a `host` column"
    );
    if let [first, ..] = homeless[..] {
        tracing::warn!(
            "left out, as they are on no host of {file}: {} VMs, such as {}",
            homeless.len(),
            printable(first)
        );
    }
    if let Some(name) = &args.host {
        tenancies.retain(|tenancy| &tenancy.host.name == name);
        let hint = nearest(name, cluster.hosts.iter().map(|host| host.name.as_str()));
        let hint = hint.map(|host| format!("; did you mean `{host}`?")).unwrap_or_default();
        ensure!(!tenancies.is_empty(), "{file} has no host `{name}`{hint}");
    }
    Ok(tenancies)
}

/// The shape of the output: a row for each host at the index `from`, and then `every` so many steps.
struct Table {
    format: Format,
    grid: Grid,
    from: usize,
    every: usize,
    has_ready: bool,
}

impl Table {
    fn print(self, tenancies: &[Tenancy<'_>], rows: &[Vec<HostRisk>]) -> Result<()> {
        let Self { format, grid, from, every, has_ready } = self;
        let mut headers = vec!["time", "host", "risk", "raw_risk", "standard_error", "alert", "load", "cores", "vms"];
        if has_ready {
            headers.push("ready");
        }
        headers.push("note");
        let mut out = Rows::stdout(format, &headers)?;
        for (at, index) in (from..grid.len()).step_by(every).enumerate() {
            for (Tenancy { host, .. }, rows) in tenancies.iter().zip(rows) {
                let row = &rows[at];
                let number = |probability: Probability| Cell::number(probability.get(), 5);
                let risk = row.risk.as_ref().ok();
                let mut cells = vec![
                    grid.time(index).into(),
                    (&host.name).into(),
                    risk.map(|risk| number(risk.corrected())).into(),
                    risk.map(|risk| number(risk.raw())).into(),
                    risk.map(|risk| number(risk.standard_error())).into(),
                    risk.map(|risk| if risk.alert() { "yes" } else { "no" }).into(),
                    row.load.map(|load| Cell::number(load, 2)).into(),
                    Cell::number(host.cores, 2),
                    row.vms.into(),
                ];
                if has_ready {
                    cells.push(ready_cell(row.ready, format));
                }
                cells.push(row.risk.as_ref().err().map_or("", String::as_str).into());
                out.push(&cells)?;
            }
        }
        Ok(out.finish()?)
    }
}
