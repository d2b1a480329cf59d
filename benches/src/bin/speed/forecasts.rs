//! Forecasts of a real fleet five minutes ahead, beside gradient boosting: losses, time and size. Gaps are filled with
//! the last sample for every entrant, since the peer cannot take them.

use std::path::Path;

use anyhow::Result;
use comfy_table::{Table, presets};
use plimsoll_core::forecast::Mixture;
use plimsoll_core::link::Entry;
use plimsoll_core::model::Model;
use plimsoll_data::Vm;
use plimsoll_model::evaluate::{Case, Losses, Method, Trial};
use plimsoll_model::{History, Kind, Outcome, Tracker, fit_vm};
use serde::Deserialize;
use serde_json::json;

use crate::measure::{Targets, peer, timed};
use crate::{DAY, TRAINING_DAYS, load_fleet_with};

pub(crate) const FLEETS: [&str; 4] =
    ["../shared/bench/bitbrains", "../shared/bench/azure", "../shared/bench/azure-mixed", "../shared/bench/materna"];

/// The most that a loss may be, as a multiple of the peer's.
const MOST_LOSS: f64 = 1.03;
const LEAST_CONVERGED: f64 = 0.95;

/// What one entrant said, by VM and time, and what that cost for the whole fleet.
#[derive(Deserialize)]
struct Entrant {
    name: String,
    p50: Vec<Vec<f32>>,
    p95: Vec<Vec<f32>>,
    fit_seconds: f64,
    forecast_seconds: f64,
    bytes: usize,
}

impl Entrant {
    /// The time to forecast includes that of following every sample from the first.
    fn ours(vms: &[Vm], models: &[Model], trial: &Trial, fit_seconds: f64) -> Self {
        let of_vm = |(vm, model): (&Vm, &Model)| -> (Vec<f32>, Vec<f32>) {
            let mut tracker = Tracker::new(&vm.id, model);
            let quantiles = |at: usize| {
                tracker.follow(&History::of(vm, trial.moments, 0..at + 1));
                let next = Mixture::new(model, tracker.filter(), trial.moments[at]);
                (next.quantile(0.5).get(), next.quantile(0.95).get())
            };
            trial.decisions().map(quantiles).unzip()
        };
        let ((p50, p95), forecast_seconds) = timed(|| vms.iter().zip(models).map(of_vm).unzip());
        Self { name: "Plimsoll".into(), p50, p95, fit_seconds, forecast_seconds, bytes: vms.len() * size_of::<Entry>() }
    }

    fn losses(&self, vms: &[Vm], trial: &Trial) -> Losses {
        let of_vm = |((vm, p50), p95): ((&Vm, &Vec<f32>), &Vec<f32>)| {
            let case = |((at, &p50), &p95)| Case { p50, p95, measured: vm.usage[at + 1_usize] };
            Losses::of(&trial.decisions().zip(p50).zip(p95).map(case).collect::<Vec<_>>())
        };
        vms.iter().zip(&self.p50).zip(&self.p95).map(of_vm).sum()
    }
}

/// The first sample also stands in for the time before it.
fn filled(vm: &Vm) -> Vm {
    let mut last = vm.usage.iter().copied().find(|load| !load.is_nan()).unwrap_or(0.0);
    let hold = |&load: &f32| {
        last = if load.is_nan() { last } else { load };
        last
    };
    Vm { usage: vm.usage.iter().map(hold).collect(), ..vm.clone() }
}

pub(crate) fn run(folder: &Path, targets: &mut Targets) -> Result<()> {
    let (trace, cluster) = load_fleet_with(folder, "risk.toml")?;
    let fleet = folder.display();
    let (vms, moments): (Vec<Vm>, _) =
        (trace.vms().iter().map(filled).collect(), trace.grid().moments(&cluster.zone()));
    println!("\nForecasts 5 minutes ahead of the {} VMs in {fleet}, after {TRAINING_DAYS} days", vms.len());
    let trial = Trial { moments: &moments, from: TRAINING_DAYS * DAY, every: 3, horizon: 3, stale_steps: 1, seed: 1 };

    let fit = |vm: &Vm| fit_vm(&vm.id, &History::of(vm, &moments, 0..trial.from), Kind::Default, 1).fitted;
    let (fits, fit_seconds) = timed(|| vms.iter().map(fit).collect::<Vec<_>>());
    let models: Vec<_> = fits.iter().map(|fit| fit.model).collect();
    let loads: Vec<_> = vms.iter().map(|vm| &vm.usage).collect();
    let job = json!({ "loads": loads, "from": trial.from, "asked": trial.decisions().collect::<Vec<_>>() });
    let entrants = [Entrant::ours(&vms, &models, &trial, fit_seconds), peer("forecasts.py", &job)?];

    let last_value: Losses = vms.iter().map(|vm| Losses::of(&trial.forecasts(vm, Method::LastValue)[0])).sum();
    let ratios = entrants.each_ref().map(|entrant| {
        let losses = entrant.losses(&vms, &trial);
        [losses.error() / last_value.error(), losses.quantile_loss() / last_value.quantile_loss()]
    });
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(["", "Error", "Pinball 95", "Fit", "One forecast", "Size"]);
    table.add_row(["The last value", "1", "1"]);
    for (entrant, [error, pinball]) in entrants.iter().zip(ratios) {
        table.add_row([
            entrant.name.clone(),
            format!("{error:.3}"),
            format!("{pinball:.3}"),
            format!("{:.1} s", entrant.fit_seconds),
            format!("{:.1} µs", 1e6 * entrant.forecast_seconds / last_value.cases() as f64),
            format!("{} KiB", entrant.bytes / 1024),
        ]);
    }
    println!("{table}");

    let [ours, theirs] = ratios;
    for (loss, (ours, theirs)) in ["error", "pinball loss"].iter().zip(ours.iter().zip(theirs)) {
        let claim = format!("on {fleet} the {loss} is at most {MOST_LOSS} of the peer's: {:.3}", ours / theirs);
        targets.check(ours / theirs <= MOST_LOSS, claim);
    }
    let count = |outcome| fits.iter().filter(|fit| fit.outcome == outcome).count();
    let converged = count(Outcome::Converged);
    let varying = fits.len() - count(Outcome::Constant);
    let claim = format!("on {fleet} {LEAST_CONVERGED} of the VMs that vary converge: {converged} of {varying}");
    targets.check(converged as f64 >= LEAST_CONVERGED * varying as f64, claim);
    Ok(())
}
