//! `plimsoll fit`: learns every VM's model, saves them, and says how far each can be trusted.

use std::collections::BTreeMap;
use std::io::Write;
use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use jiff::tz::TimeZone;
use plimsoll_data::{Trace, printable};
use plimsoll_model::{History, Kind, Models, Outcome, refit_trace};

use super::ModelsFile;
use super::report::ReportArgs;
use crate::cli::destination;
use crate::cli::input::{OptionalClusterArg, SeedArg, Time, TraceArgs};
use crate::cli::output::{Cell, Format, FormatArg, Rows, progress};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to save the models
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    cluster: OptionalClusterArg,
    /// Fit only on samples from this time on
    #[arg(long, value_name = "TIME")]
    from: Option<Time>,
    /// Fit only on samples before this time
    #[arg(long, value_name = "TIME")]
    until: Option<Time>,
    /// The model: default, paper, ar1 or ar2
    #[arg(long, value_name = "NAME", default_value_t)]
    model: Kind,
    /// Start from these earlier models, which is quicker; it may be the output
    #[arg(long, value_name = "FILE", conflicts_with_all = ["model", "report"])]
    start_from: Option<PathBuf>,
    /// List each parameter's 90 % credible interval, and not one row for each VM
    #[arg(long)]
    intervals: bool,
    #[command(flatten)]
    report: ReportArgs,
    #[command(flatten)]
    seed: SeedArg,
    #[command(flatten)]
    format: FormatArg,
    #[command(flatten)]
    trace: TraceArgs,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let cluster = self.cluster.load()?;
        let trace = self.trace.demand(cluster.as_ref())?;
        let zone = self.trace.zone(cluster.as_ref());
        let grid = trace.grid();
        let first = self.from.map_or(Ok(0), |from| from.first_index(grid, &zone))?;
        let end = self.until.map_or(Ok(grid.len()), |until| until.end_index(grid, &zone))?;
        ensure!(first < end, "no sample lies between --from and --until");
        let last = match &self.start_from {
            Some(path) => ModelsFile::open(path)?.into_start(grid.step_seconds(), &zone, grid.time(end))?,
            None => Models::new(self.model, grid.step_seconds(), &zone),
        };

        // Opened first, so that a path that cannot be written does not cost a fit.
        let name = || self.output.display().to_string();
        let files = [Some(self.output.as_path()), Some(&self.trace.trace), self.cluster.cluster.as_deref()];
        let mut file = destination::create(&self.output, &files[1..])?;
        let report = self.report.prepare(&trace, first..end, &files)?;
        let models = refit(&trace, first..end, &last, self.seed.seed);
        file.write_all(models.to_json()?.as_bytes()).and_then(|()| file.commit()).with_context(name)?;
        eprintln!("{}; saved in {}", summary(&models), name());
        report.map_or(Ok(()), |report| report.write(&models, self.seed.seed))?;
        let print = if self.intervals { print_intervals } else { print_vms };
        print(&trace, &models, self.format.format)
    }
}

/// Fits with a progress bar, and names the VMs whose models fall short.
pub(super) fn fit(trace: &Trace, indices: Range<usize>, zone: &TimeZone, kind: Kind, seed: u64) -> Models {
    refit(trace, indices, &Models::new(kind, trace.grid().step_seconds(), zone), seed)
}

/// The same, from the `last` models.
fn refit(trace: &Trace, indices: Range<usize>, last: &Models, seed: u64) -> Models {
    let bar = progress("fitting", trace.vms().len());
    let models = refit_trace(trace, indices.clone(), last, seed, &|| bar.inc(1));
    bar.finish_and_clear();
    let (moments, mut warned) = (trace.grid().moments(&last.timezone), BTreeMap::<_, Vec<_>>::new());
    for vm in trace.vms() {
        if let Some(warning) = models.vms[&vm.id].warning(&History::of(vm, &moments, indices.clone())) {
            warned.entry(warning).or_default().push(printable(&vm.name));
        }
    }
    warned.iter().for_each(|(warning, names)| tracing::warn!("{} {warning}", names.join(", ")));
    models
}

pub(super) fn summary(models: &Models) -> String {
    let count = |outcome| models.vms.values().filter(|fitted| fitted.outcome == outcome).count();
    let vms = models.vms.len();
    let converged = count(Outcome::Converged);
    let constant = count(Outcome::Constant);
    format!("Fitted the {} model to {vms} VMs: {converged} converged, and {constant} never changed", models.kind)
}

fn print_vms(trace: &Trace, models: &Models, format: Format) -> Result<()> {
    let mut rows = Rows::stdout(format, &["vm", "samples", "states", "outcome", "r_hat", "effective_size", "starts"])?;
    for vm in trace.vms() {
        let fitted = &models.vms[&vm.id];
        let chains = fitted.convergence;
        rows.push(&[
            (&vm.name).into(),
            fitted.samples.into(),
            u32::from(fitted.model.parameters().states).into(),
            fitted.outcome.name().into(),
            chains.map(|chains| Cell::number(chains.r_hat, 3)).into(),
            chains.map(|chains| Cell::number(chains.effective_size, 0)).into(),
            chains.map(|chains| if chains.starts_disagree { "disagree" } else { "agree" }).into(),
        ])?;
    }
    Ok(rows.finish()?)
}

fn print_intervals(trace: &Trace, models: &Models, format: Format) -> Result<()> {
    let mut rows = Rows::stdout(format, &["vm", "parameter", "low", "mean", "high"])?;
    for vm in trace.vms() {
        for interval in &models.vms[&vm.id].intervals {
            let [low, mean, high] = [interval.low, interval.mean, interval.high].map(|value| Cell::number(value, 4));
            rows.push(&[(&vm.name).into(), (&interval.name).into(), low, mean, high])?;
        }
    }
    Ok(rows.finish()?)
}
