//! `fit --report`: one page with an overview of the fleet and, for some VMs, the figures of Hammer et al.

mod day;
mod fleet;
mod posterior;
mod vm;

use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use maud::html;
use plimsoll_core::units::Moment;
use plimsoll_data::{AtomicFile, Trace, Vm};
use plimsoll_model::{LEAST_SAMPLES, Models};
use plimsoll_pages::page;
use rayon::prelude::*;

use super::forecast::position;
use crate::cli::destination;
use crate::cli::output::Cell;

/// Each VM adds a few hundred kilobytes, and is fitted a second time for its chains.
const MOST_VMS: usize = 24;
const DEFAULT_VMS: usize = 3;

/// `--report` and `--report-vm`
#[derive(clap::Args)]
pub(super) struct ReportArgs {
    /// Also write an HTML page that shows the fleet, and what was learned of some VMs
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// A VM to show in full; may be repeated [default: the three whose load varies most]
    #[arg(long = "report-vm", value_name = "VM", requires = "report")]
    report_vms: Vec<String>,
}

/// A page that is yet to be written.
pub(super) struct Report {
    file: AtomicFile,
    /// The samples that are fitted on.
    trace: Trace,
    shown: Vec<usize>,
}

impl ReportArgs {
    /// Checks the flags before the long work of fitting the samples at `indices`. `files` are the command's others.
    pub(super) fn prepare(
        &self,
        trace: &Trace,
        indices: Range<usize>,
        files: &[Option<&Path>],
    ) -> Result<Option<Report>> {
        let Some(path) = &self.report else { return Ok(None) };
        ensure!(self.report_vms.len() <= MOST_VMS, "--report-vm may be given at most {MOST_VMS} times");
        let trace = trace.slice(indices);
        let mut shown = Vec::new();
        for name in &self.report_vms {
            let at = position(&trace, name)?;
            shown.extend((!shown.contains(&at)).then_some(at));
        }
        if shown.is_empty() {
            let fitted = by_spread(&trace).into_iter().filter(|&(at, _)| trace.vms()[at].samples() >= LEAST_SAMPLES);
            shown.extend(fitted.map(|(at, _)| at).take(DEFAULT_VMS));
        }
        Ok(Some(Report { file: destination::create(path, files)?, trace, shown }))
    }
}

impl Report {
    /// `seed` is the one that `models` were fitted with, so that the chains that are shown are the ones behind them.
    pub(super) fn write(mut self, models: &Models, seed: u64) -> Result<()> {
        let (trace, grid) = (&self.trace, self.trace.grid());
        let fleet = Fleet { trace, moments: &grid.moments(&models.timezone), models };
        let vms: Vec<_> = self.shown.par_iter().map(|&at| vm::sections(fleet, at, seed)).collect();
        let body = html! { (fleet::overview(fleet, &self.shown)) @for vm in vms { (vm) } };

        let [first, last] =
            [0, grid.len() - 1].map(|at| models.timezone.to_datetime(grid.time(at)).strftime("%-d %B %Y").to_string());
        let zone = models.timezone.iana_name().unwrap_or("local time");
        let subtitle = format!("The {} model, fitted on {first} to {last}. Times are in {zone}.", models.kind);
        self.file.write_all(page("What the models learned", &subtitle, &body).as_bytes())?;
        Ok(self.file.commit()?)
    }
}

/// What every part of the page draws on.
#[derive(Clone, Copy)]
struct Fleet<'a> {
    trace: &'a Trace,
    moments: &'a [Moment],
    models: &'a Models,
}

impl Fleet<'_> {
    /// The place of a sample on an axis of time.
    fn second(self, index: usize) -> f64 {
        self.trace.grid().time(index).as_second() as f64
    }
}

/// A VM's load in cores; NaN if it has no sample.
#[derive(Clone, Copy)]
struct Summary {
    mean: f64,
    spread: f64,
    peak: f64,
}

impl Summary {
    fn of(vm: &Vm) -> Self {
        let loads = || vm.usage.iter().filter(|load| !load.is_nan()).map(|&load| f64::from(load));
        let count = vm.samples() as f64;
        let mean = loads().sum::<f64>() / count;
        let spread = (loads().map(|load| (load - mean).powi(2)).sum::<f64>() / count).sqrt();
        Self { mean, spread, peak: loads().fold(f64::NAN, f64::max) }
    }
}

/// The position of each VM, from the one whose load varies most.
fn by_spread(trace: &Trace) -> Vec<(usize, Summary)> {
    let mut vms: Vec<_> = trace.vms().iter().map(Summary::of).enumerate().collect();
    vms.sort_by(|a, b| b.1.spread.max(-1.0).total_cmp(&a.1.spread.max(-1.0)));
    vms
}

fn number(value: impl Into<f64>, decimals: usize) -> String {
    Cell::number(value, decimals).to_string()
}
