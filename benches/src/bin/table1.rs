//! Table 1 of Hammer, Yazidi and Begnum: the error five minutes ahead of AR(1), AR(2) and their hidden Markov model,
//! fitted on 11 days and tested on the next 4. The paper's one recorded worker is not public, so this runs on
//! simulated office workers, or on the first 15 days of a trace.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Parser;
use jiff::tz::TimeZone;
use plimsoll_data::{Grid, Trace, Vm};
use plimsoll_import::{ReadOptions, read};
use plimsoll_model::evaluate::{Case, Losses, Method, Trial};
use plimsoll_model::simulate::{office_worker, simulate_vm};
use plimsoll_model::{History, Kind, LEAST_SAMPLES, fit_vm};
use rayon::prelude::*;

const DAY: usize = 288;
const TRAINING: usize = 11 * DAY;
const ALL: usize = TRAINING + 4 * DAY;

/// The paper's own figures.
const PUBLISHED: [(Kind, f64); 3] = [(Kind::Ar1, 0.332), (Kind::Ar2, 0.306), (Kind::Paper, 0.298)];

/// Reproduces Table 1 of Hammer, Yazidi and Begnum
#[derive(Parser)]
struct Args {
    /// A trace of at least 15 days [default: simulated office workers]
    trace: Option<PathBuf>,
    /// How many workers to simulate
    #[arg(long, default_value_t = 60, conflicts_with = "trace")]
    workers: u64,
    #[arg(long, default_value_t = 1)]
    seed: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Entrant {
    Fitted(Kind),
    LastValue,
    /// The model that the simulated workers were drawn from.
    Truth,
}

/// One entrant on one VM.
#[derive(Clone, Copy)]
struct Errors {
    losses: Losses,
    /// Summed on the paper's scale, `ln(cores + 0.01)`.
    logarithmic: f64,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let trace = match &args.trace {
        Some(path) => read(path, &ReadOptions::default())?.trace,
        None => workers(args.workers, args.seed)?,
    };
    ensure!(
        trace.grid().step_seconds() == 300 && trace.grid().len() >= ALL,
        "the table needs 15 days of 5-minute steps"
    );
    let trace = trace.slice(0..ALL);
    let moments = trace.grid().moments(&TimeZone::UTC);
    let trial =
        Trial { moments: &moments, from: TRAINING, every: 1, horizon: 1, stale_steps: 24, seed: args.seed as u32 };
    let known = |vm: &&Vm| vm.usage[..TRAINING].iter().filter(|load| !load.is_nan()).count() >= LEAST_SAMPLES;
    let vms: Vec<&Vm> = trace.vms().iter().filter(known).collect();
    ensure!(!vms.is_empty(), "no VM has {LEAST_SAMPLES} samples in the first 11 days");

    let others = [Entrant::LastValue].into_iter().chain(args.trace.is_none().then_some(Entrant::Truth));
    let entrants: Vec<_> = Kind::ALL.map(Entrant::Fitted).into_iter().chain(others).collect();
    let of_all = |&entrant| vms.par_iter().map(|vm| errors(entrant, vm, &trial, args.seed)).collect();
    print(&entrants, &entrants.iter().map(of_all).collect::<Vec<_>>());
    Ok(())
}

fn workers(count: u64, seed: u64) -> Result<Trace> {
    let grid = Grid::starting("2026-01-05T00:00:00Z".parse()?, 300, ALL)?;
    let model = office_worker();
    let moments = grid.moments(&TimeZone::UTC);
    let worker = |number: u64| Vm {
        vcpus: Some(4),
        ..Vm::new(format!("worker{number}"), simulate_vm(&model, &moments, seed << 32 | number))
    };
    Ok(Trace::new(grid, (0..count).map(worker).collect())?)
}

fn errors(entrant: Entrant, vm: &Vm, trial: &Trial, seed: u64) -> Errors {
    let model = match entrant {
        Entrant::Fitted(kind) => {
            Some(fit_vm(&vm.id, &History::of(vm, trial.moments, 0..TRAINING), kind, seed).fitted.model)
        }
        Entrant::Truth => Some(office_worker()),
        Entrant::LastValue => None,
    };
    let cases = trial.forecasts(vm, model.as_ref().map_or(Method::LastValue, Method::Model)).remove(0);
    let logarithmic = |case: &Case| f64::from((case.measured + 0.01) / (case.p50 + 0.01)).ln().abs();
    Errors { losses: Losses::of(&cases), logarithmic: cases.iter().map(logarithmic).sum() }
}

/// `errors` is by entrant and VM, and AR(1) comes first.
fn print(entrants: &[Entrant], errors: &[Vec<Errors>]) {
    let means = |vms: &[Errors]| {
        let losses: Losses = vms.iter().map(|vm| vm.losses).sum();
        (losses.error(), vms.iter().map(|vm| vm.logarithmic).sum::<f64>() / losses.cases() as f64)
    };
    let (ar1_cores, ar1_log) = means(&errors[0]);
    println!("Mean absolute error of the median, 5 minutes ahead, over {} VMs\n", errors[0].len());
    println!("model        cores  to ar1     log  to ar1  VMs better than ar1  published  to ar1");
    for (&entrant, vms) in entrants.iter().zip(errors) {
        let name = match entrant {
            Entrant::Fitted(kind) => kind.name(),
            Entrant::LastValue => "last value",
            Entrant::Truth => "true model",
        };
        let (cores, log) = means(vms);
        let better = vms.iter().zip(&errors[0]).filter(|(vm, ar1)| vm.losses.error() < ar1.losses.error()).count();
        let published = PUBLISHED.iter().find(|(kind, _)| entrant == Entrant::Fitted(*kind));
        let published =
            published.map_or(String::new(), |(_, error)| format!("{error:11.3}{:8.3}", error / PUBLISHED[0].1));
        println!("{name:10}{cores:8.4}{:8.3}{log:8.4}{:8.3}{better:21}{published}", cores / ar1_cores, log / ar1_log);
    }
}
