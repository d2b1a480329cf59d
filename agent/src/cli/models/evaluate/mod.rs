//! `plimsoll evaluate`: fits on the early part of a history and scores the rest, for every model and simple rule.

mod tables;

use anyhow::{Result, ensure};
use clap::builder::Resettable;
use jiff::tz::TimeZone;
use plimsoll_core::units::Moment;
use plimsoll_data::{Grid, Occupancy, Trace};
use plimsoll_host::replay::PlacedHistory;
use plimsoll_model::evaluate::{Forecasts, Risks, Trial, Verdict, default_split};
use plimsoll_model::{Kind, LEAST_SAMPLES};

use crate::cli::input::{OptionalClusterArg, SeedArg, TraceArgs};
use crate::cli::models::fit_before;
use crate::cli::output::{Format, FormatArg, progress};
use crate::cli::schedule::{Schedule, ScheduleArgs};

const FROM_HELP: &str = "Fit before this time, and score from it on [default: after 60 % of the trace, in whole days]";

#[derive(clap::Args)]
#[command(mut_arg("from", |from| from.help(FROM_HELP)), mut_arg("every", |every| every.requires(Resettable::Reset)))]
pub(crate) struct Args {
    #[command(flatten)]
    schedule: ScheduleArgs,
    /// The models to score, separated by commas; the verdict is on the most elaborate
    #[arg(long = "model", value_name = "MODELS", value_delimiter = ',', default_value = "ar1,ar2,paper,default")]
    kinds: Vec<Kind>,
    /// Print only this table [default: all but vms; forecasts in CSV and JSON]
    #[arg(long, value_enum, value_name = "TABLE")]
    show: Option<Table>,
    #[command(flatten)]
    cluster: OptionalClusterArg,
    #[command(flatten)]
    seed: SeedArg,
    #[command(flatten)]
    output: FormatArg,
    #[command(flatten)]
    trace: TraceArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Table {
    /// Error, quantile loss and coverage over all VMs
    Forecasts,
    /// The same for each VM
    Vms,
    /// The Brier score of the hosts' risks
    Risk,
    /// Risk said against overflows seen
    Bands,
    /// The model against the best simple rule, on each measure
    Verdict,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let cluster = self.cluster.load()?;
        let trace = self.trace.demand(cluster.as_ref())?;
        let zone = self.trace.zone(cluster.as_ref());
        let moments = trace.grid().moments(&zone);
        let trial = self.trial(trace.grid(), &zone, &moments)?;
        let wants_risk = self.show != Some(Table::Forecasts) && self.show != Some(Table::Vms);
        let occupancy = Occupancy::stale_after(&trace, cluster.as_ref(), trial.stale_steps);
        let record = cluster
            .as_ref()
            .filter(|_| wants_risk)
            .and_then(|cluster| PlacedHistory::new(&trace, cluster, &occupancy, trial.of_risks()));
        if wants_risk && record.is_none() {
            let need = "risk is scored only with a --cluster file, and a `host` for each VM in it or in the trace";
            ensure!(!matches!(self.show, Some(Table::Risk | Table::Bands)), "{need}");
            tracing::info!("{need}");
        }
        if record.is_some() && trial.of_risks().horizon < trial.horizon {
            tracing::info!("risks are scored over {} steps, which is as far as they look", trial.of_risks().horizon);
        }

        let mut forecasts = Forecasts::by_rules(&trace, trial, scored_vms(&trace, trial.from)?);
        ensure!(forecasts.has_cases(), "there is nothing to score: no VM that can be fitted has samples after --from");
        let mut risks = record.as_ref().map(|record| Risks::by_rules(&record.loads(), trial.of_risks()));
        for kind in Kind::ALL.into_iter().filter(|kind| self.kinds.contains(kind)) {
            tracing::info!("fitting and scoring {kind}");
            let models = fit_before(&trace, trial.from, &zone, kind, self.seed.seed);
            let bar = progress("forecast", forecasts.vms.len());
            forecasts.add_models(&models, &|| bar.inc(1))?;
            drop(bar);
            if let Some((risks, record)) = risks.as_mut().zip(record.as_ref()) {
                let bar = progress("risk", record.hosts());
                risks.add_model(kind, record.risks(&models, &|| bar.inc(1))?);
            }
        }
        self.print(&forecasts, risks.as_ref())
    }

    fn trial<'a>(&self, grid: Grid, zone: &TimeZone, moments: &'a [Moment]) -> Result<Trial<'a>> {
        let Schedule { from, every, horizon, stale } = self.schedule.of_forecasts(grid, zone)?;
        let from = if self.schedule.from.is_some() { from } else { default_split(grid) };
        let trial = Trial { moments, from, every, horizon, stale_steps: stale as usize, seed: self.seed.seed as u32 };
        ensure!(trial.decisions().len() > 0, "there is nothing to score: the trace ends within the first horizon");
        Ok(trial)
    }

    fn print(&self, forecasts: &Forecasts, risks: Option<&Risks>) -> Result<()> {
        let format = self.output.format;
        let by_default = |table| if format == Format::Table { table != Table::Vms } else { table == Table::Forecasts };
        let shows = |table| self.show.map_or(by_default(table), |shown| shown == table);
        let verdict = Verdict::new(forecasts, risks);
        if shows(Table::Forecasts) {
            tables::forecasts(format, forecasts)?;
        }
        if shows(Table::Vms) {
            tables::vms(format, forecasts)?;
        }
        if let Some(risks) = risks.filter(|_| shows(Table::Risk)) {
            tables::risk(format, risks)?;
        }
        if let Some(risks) = risks.filter(|_| shows(Table::Bands)) {
            tables::bands(format, risks)?;
        }
        if shows(Table::Verdict) {
            tables::verdict(format, &verdict)?;
        }
        Ok(tables::sentences(format, &verdict.sentences())?)
    }
}

/// The positions of the VMs with enough samples to fit. The others get the same cautious model under every name.
fn scored_vms(trace: &Trace, from: usize) -> Result<Vec<usize>> {
    let grid = trace.grid();
    let all = trace.vms();
    let enough = |&at: &usize| all[at].usage[..from].iter().filter(|load| !load.is_nan()).count() >= LEAST_SAMPLES;
    let scored: Vec<_> = (0..all.len()).filter(enough).collect();
    let split = grid.time(from);
    ensure!(
        !scored.is_empty(),
        "no VM has the {LEAST_SAMPLES} samples before {split} that a fit needs; give a longer trace or a later --from"
    );
    if scored.len() < all.len() {
        let left_out = all.len() - scored.len();
        let all = all.len();
        tracing::warn!(
            "forecasts are not scored for {left_out} of {all} VMs, which have under {LEAST_SAMPLES} samples before {split}"
        );
    }
    let days = |steps: usize| grid.days() * steps as f64 / grid.len() as f64;
    tracing::info!("learning from {:.1} days, and scoring {:.1} from {split}", days(from), days(grid.len() - from));
    Ok(scored)
}
