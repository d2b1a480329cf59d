//! What the models learned: one page with an overview of the fleet and, for some VMs, the figures of Hammer et al.

mod day;
mod fleet;
mod posterior;
mod vm;

use maud::html;
use plimsoll_core::units::Moment;
use plimsoll_data::{Trace, Vm};
use plimsoll_model::{LEAST_SAMPLES, Models};
use rayon::prelude::*;

use crate::page;

const DEFAULT_VMS: usize = 3;

/// The page of `models` that were fitted on all of `trace` with `seed`. It shows the VMs at the positions `chosen` in
/// full or, if there are none, those whose load varies most.
pub fn report(trace: &Trace, models: &Models, chosen: &[usize], seed: u64) -> String {
    let mut shown = chosen.to_vec();
    if shown.is_empty() {
        let fitted = by_spread(trace).into_iter().filter(|&(at, _)| trace.vms()[at].samples() >= LEAST_SAMPLES);
        shown.extend(fitted.map(|(at, _)| at).take(DEFAULT_VMS));
    }
    let grid = trace.grid();
    let fleet = Fleet { trace, moments: &grid.moments(&models.timezone), models };
    let vms: Vec<_> = shown.par_iter().map(|&at| vm::sections(fleet, at, seed)).collect();
    let body = html! { (fleet::overview(fleet, &shown)) @for vm in vms { (vm) } };

    let [first, last] =
        [0, grid.len() - 1].map(|at| models.timezone.to_datetime(grid.time(at)).strftime("%-d %B %Y").to_string());
    let zone = models.timezone.iana_name().unwrap_or("local time");
    let subtitle = format!("The {} model, fitted on {first} to {last}. Times are in {zone}.", models.kind);
    page("What the models learned", &subtitle, &body)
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
    let value = value.into();
    if value.is_finite() { format!("{value:.decimals$}") } else { "unknown".into() }
}
