//! `plimsoll simulate`: a trace drawn from fitted models, or from the built-in office fleet.

use std::io;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use jiff::tz::TimeZone;
use plimsoll_core::sampler::vm_key;
use plimsoll_data::{DEFAULT_STEP_SECONDS, Grid, Trace, Vm, limits};
use plimsoll_model::office;
use plimsoll_model::simulate::simulate_vm;
use plimsoll_model::{Fitted, Models};
use rayon::prelude::*;

use super::ModelsFile;
use crate::cli::destination;
use crate::cli::input::{SeedArg, Time};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Draw each VM of this models file on its own, and not the office fleet
    #[arg(long, value_name = "FILE")]
    models: Option<PathBuf>,
    /// The number of desktops in the office fleet
    #[arg(long, value_name = "N", default_value_t = 60, conflicts_with = "models")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=limits::VMS as i64))]
    vms: u32,
    /// The number of days
    #[arg(long, value_name = "N", default_value_t = 15, value_parser = clap::value_parser!(u32).range(1..=limits::SPAN_DAYS))]
    days: u32,
    /// The time of the first sample [default: where the models' history ends, else 2026-01-05]
    #[arg(long, value_name = "TIME")]
    from: Option<Time>,
    /// The office fleet's time zone, such as Europe/Oslo [default: UTC]
    #[arg(long, value_name = "ZONE", value_parser = TimeZone::get, conflicts_with = "models")]
    timezone: Option<TimeZone>,
    /// Where to save the trace; a name that ends in .gz is gzipped [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Also save a cluster file for the office fleet; an existing file is never replaced
    #[arg(long, value_name = "FILE", conflicts_with = "models")]
    write_cluster: Option<PathBuf>,
    #[command(flatten)]
    seed: SeedArg,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        self.write_cluster.as_deref().map_or(Ok(()), destination::require_new)?;
        if let Some(path) = &self.output {
            // Refuses a path that cannot or must not be written, before any work is done.
            destination::create(path, &[self.models.as_deref(), self.write_cluster.as_deref()])?;
        }
        let models = self.models.as_deref().map(ModelsFile::open).transpose()?.map(|file| file.models);
        let (zone, step, vms, until) = match &models {
            Some(models) => (models.timezone.clone(), models.step_seconds, models.vms.len(), models.until),
            None => (self.timezone.unwrap_or(TimeZone::UTC), DEFAULT_STEP_SECONDS, self.vms as usize, None),
        };
        let start =
            self.from.or(until.map(Time::Exact)).map_or(office::START.parse(), Ok).map_err(anyhow::Error::msg)?;
        let steps = self.days as usize * 86_400 / step.max(1) as usize;
        ensure!(
            steps * vms.max(8) <= limits::VALUES,
            "{vms} VMs for {} days are more than a trace may hold",
            self.days
        );
        let grid = Grid::starting(start.in_zone(&zone)?, step, steps)?;
        let trace = match &models {
            Some(models) => from_models(models, grid, self.seed.seed)?,
            None => office::trace(vms, grid, &zone, self.seed.seed)?,
        };
        if let Some(path) = &self.write_cluster {
            office::cluster(&trace, &zone).save(path).with_context(|| path.display().to_string())?;
        }
        match &self.output {
            Some(path) => plimsoll_import::save(&trace, path).with_context(|| path.display().to_string()),
            None => Ok(plimsoll_import::write_long(&trace, io::stdout().lock())?),
        }
    }
}

fn from_models(models: &Models, grid: Grid, seed: u64) -> Result<Trace> {
    let moments = grid.moments(&models.timezone);
    let draw = |(id, fitted): (&String, &Fitted)| Vm::new(id, simulate_vm(&fitted.model, &moments, seed ^ vm_key(id)));
    Ok(Trace::new(grid, models.vms.par_iter().map(draw).collect())?)
}
