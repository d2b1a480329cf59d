//! `plimsoll risk`: each host's probability of overflow over a trace, computed in process or by a controller.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use plimsoll_core::sampler::{Event, MAX_STEPS};
use plimsoll_core::units::Probability;
use plimsoll_fit::{Models, cohorts};
use plimsoll_link::{Address, Settings};
use plimsoll_trace::{Cluster, Trace, nearest, printable};
use rayon::prelude::*;

use super::placement::{Tenancy, tenancies};
use super::replay::{Attached, Replay, Row};
use super::{TimeoutArg, runtime};
use crate::cli::input::{ClusterArg, Period, SeedArg, Time, TraceArgs};
use crate::cli::output::{Cell, Format, FormatArg, Rows, progress};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The models that `fit` wrote
    #[arg(long, value_name = "FILE")]
    models: PathBuf,
    #[command(flatten)]
    cluster: ClusterArg,
    /// Answer from this time on, and not only at the last sample
    #[arg(long, value_name = "TIME")]
    from: Option<Time>,
    /// Time between answers [default: 15m, or the next whole step]
    #[arg(long, value_name = "DURATION", requires = "from")]
    every: Option<Period>,
    /// How far to look ahead, at most 16 steps [default: 15m]
    #[arg(long, value_name = "DURATION")]
    horizon: Option<Period>,
    /// Only this host
    #[arg(long, value_name = "NAME")]
    host: Option<String>,
    /// Have a controller compute it: unix:PATH, tcp:HOST:PORT or serial:DEVICE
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
    /// How long a VM may go without a sample before its host's risk is unknown
    #[arg(long, value_name = "DURATION", default_value = "2h")]
    stale: Period,
    /// The paper's risk: in the horizon's last step only, with each VM rounded up to whole cores, and uncorrected
    #[arg(long)]
    paper_risk: bool,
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
    let in_models = || args.models.display().to_string();
    let models =
        Models::from_json(&fs::read_to_string(&args.models).with_context(in_models)?).with_context(in_models)?;
    let (trace, zone) = (args.trace.load(Some(&cluster))?, args.trace.zone(Some(&cluster)));
    let (grid, measured) = (trace.grid(), trace.has_ready().then(|| trace.clone()));
    let demand = trace.into_demand(&cluster);
    models.check(grid.step_seconds(), &zone).with_context(in_models)?;
    let tenancies = chosen_tenancies(args, &demand, &cluster)?;
    for member in tenancies.iter().flat_map(|tenancy| &tenancy.members) {
        models.model(&demand.vms()[member.at].id).with_context(in_models)?;
    }

    let quarter_hour = 900_u32.div_ceil(grid.step_seconds()) as usize;
    let every = args.every.map_or(Ok(quarter_hour), |every| every.steps(grid, "--every"))?;
    let horizon = args.horizon.map_or(Ok(quarter_hour.min(MAX_STEPS)), |horizon| horizon.steps(grid, "--horizon"))?;
    ensure!(horizon <= MAX_STEPS, "--horizon is {horizon} steps, and may be at most {MAX_STEPS}");
    if args.horizon.is_none() && horizon < quarter_hour {
        tracing::warn!("the horizon is {MAX_STEPS} steps, which at this step is less than 15 minutes");
    }
    let from = args.from.map_or(Ok(grid.len().saturating_sub(1)), |from| from.first_index(grid, &zone))?;
    let stale_steps = args.stale.seconds().div_ceil(grid.step_seconds());
    let settings = |cores| {
        Settings::new(cores)
            .with_limit(args.limit)
            .with_event(if args.paper_risk { Event::LastStepWholeCores } else { Event::AnyStep })
            .with_horizon(horizon as u8)
            .with_paths(args.paths)
            .with_seed(args.seed.seed as u32)
            .with_stale_steps(stale_steps)
    };
    let history: Vec<_> = demand.vms().iter().map(|vm| &vm.usage[..from]).collect();
    let replay = Replay {
        demand: &demand,
        measured: measured.as_ref(),
        moments: &grid.moments(&zone),
        models: &models,
        cohorts: &cohorts(&history),
        regressors: &Default::default(),
        settings: &settings,
        stale_steps: stale_steps as usize,
        from,
        every,
        progress: &progress("risk", 0),
    };
    replay.progress.set_length((tenancies.len() * replay.steps().len()) as u64);

    let rows: Result<Vec<_>> = match args.controller.clone() {
        None => tenancies.par_iter().map(|tenancy| replay.run(tenancy, None)).collect(),
        Some(address) => {
            let attached = Attached { address, patience: args.timeout.timeout.duration(), runtime: runtime()? };
            tenancies.iter().map(|tenancy| replay.run(tenancy, Some(&attached))).collect()
        }
    };
    replay.progress.finish_and_clear();
    print(args.format.format, &replay, &tenancies, &rows?)
}

fn chosen_tenancies<'a>(args: &Args, trace: &'a Trace, cluster: &'a Cluster) -> Result<Vec<Tenancy<'a>>> {
    let file = args.cluster.cluster.display();
    let (mut tenancies, homeless) = tenancies(trace, cluster);
    ensure!(
        tenancies.iter().any(|tenancy| !tenancy.members.is_empty()),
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

fn print(format: Format, replay: &Replay<'_>, tenancies: &[Tenancy<'_>], rows: &[Vec<Row>]) -> Result<()> {
    let mut headers = vec!["time", "host", "risk", "raw_risk", "standard_error", "alert", "load", "cores", "vms"];
    headers.extend(replay.measured.map(|_| "ready"));
    headers.push("note");
    let mut out = Rows::stdout(format, &headers)?;
    for (at, index) in replay.rows().enumerate() {
        for (Tenancy { host, .. }, rows) in tenancies.iter().zip(rows) {
            let (row, number) = (&rows[at], |probability: Probability| Cell::number(probability.get(), 5));
            let risk = row.risk.as_ref().ok();
            let mut cells = vec![
                replay.demand.grid().time(index).into(),
                (&host.name).into(),
                risk.map(|risk| number(risk.corrected())).into(),
                risk.map(|risk| number(risk.raw())).into(),
                risk.map(|risk| number(risk.standard_error())).into(),
                risk.map(|risk| if risk.alert() { "yes" } else { "no" }).into(),
                row.load.map(|load| Cell::number(load, 2)).into(),
                Cell::number(host.cores, 2),
                row.vms.into(),
            ];
            cells.extend(replay.measured.map(|_| row.ready.map(|ready| Cell::number(ready.get(), 3)).into()));
            cells.push(row.risk.as_ref().err().map_or("", String::as_str).into());
            out.push(&cells)?;
        }
    }
    Ok(out.finish()?)
}
