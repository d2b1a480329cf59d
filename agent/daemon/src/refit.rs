//! Fits models and finds cohorts, one job at a time on a thread of the lowest priority.
//! It only reads the store: starved of CPU while holding the write lock, it would hold up every sample.

use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc::{self, Sender};
use std::thread;

use anyhow::{Context, Result, anyhow, bail};
use plimsoll_core::sampler::Cohort;
use plimsoll_core::units::Slot;
use plimsoll_data::{Fitted, series};
use plimsoll_data::{Grid, Vm};
use plimsoll_model::{History, Kind};
use tokio::sync::mpsc::UnboundedSender;

use crate::config::Config;
use crate::engine::Event;
use plimsoll_store::Store;

const LOWEST_PRIORITY: i32 = 19;
const SEED: u64 = 1;

/// Each job works on the fit window that ends at `now`.
pub(crate) enum Job {
    /// Fits a VM if it has at `least` so many samples.
    Fit {
        id: String,
        vcpus: u32,
        now: Slot,
        least: u32,
    },
    Cohorts {
        ids: Vec<String>,
        now: Slot,
    },
}

pub(crate) enum Outcome {
    Fitted(Box<Fitted>),
    TooLittle { missing: u32 },
    Failed(String),
}

/// Every job is answered by one event. The thread ends when the sender is dropped.
pub(crate) fn spawn(config: Config, events: UnboundedSender<Event>) -> Result<Sender<Job>> {
    let store = Store::open(&config.state_dir, config.step_seconds)?;
    let (sender, jobs) = mpsc::channel();
    let work = move || {
        // On Linux each thread has a nice value of its own.
        if let Err(error) = rustix::process::setpriority_process(Some(rustix::thread::gettid()), LOWEST_PRIORITY) {
            tracing::warn!(%error, "cannot lower the priority of fitting");
        }
        jobs.iter().try_for_each(|job| events.send(answer(job, &store, &config)).ok())
    };
    thread::Builder::new().name("refit".to_owned()).spawn(work).context("cannot start a thread")?;
    Ok(sender)
}

fn answer(job: Job, store: &Store, config: &Config) -> Event {
    match job {
        Job::Fit { id, vcpus, now, least } => {
            let outcome = contained(|| fit(store, config, &id, vcpus, now, least));
            Event::FitEnded(id, outcome.unwrap_or_else(|error| Outcome::Failed(error.to_string())))
        }
        Job::Cohorts { ids, now } => {
            let found = contained(|| cohorts(store, config, &ids, now));
            let found = found.inspect_err(|error| tracing::warn!(%error, "cannot find which VMs burst together"));
            Event::Cohorts(ids.into_iter().zip(found.unwrap_or_default()).collect())
        }
    }
}

/// One VM's odd history must not end the fitting of all the others.
fn contained<T>(job: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(job)).unwrap_or_else(|_| Err(anyhow!("the fitter panicked")))
}

fn window(config: &Config, now: Slot) -> Result<Grid> {
    let first = (now.0 + 1).saturating_sub(config.fit_window_steps);
    Ok(Grid::new(Slot(first), config.step_seconds, (now.0 + 1 - first) as usize)?)
}

fn demand(store: &Store, id: &str, grid: Grid) -> Result<Vec<f32>> {
    let samples = store.samples(id, grid.first()..=grid.slot(grid.len() - 1))?;
    Ok(series(grid, &samples, |sample| Some(sample.demand.get())))
}

fn fit(store: &Store, config: &Config, id: &str, vcpus: u32, now: Slot, least: u32) -> Result<Outcome> {
    let grid = window(config, now)?;
    let vm = Vm { vcpus: Some(vcpus), ..Vm::new(id, demand(store, id, grid)?) };
    let samples = vm.samples() as u32;
    let Some(lifetime) = vm.lifetime().filter(|_| samples >= least) else {
        return Ok(Outcome::TooLittle { missing: least - samples });
    };
    let moments = grid.moments(&config.zone);
    let fit = plimsoll_model::fit_vm(id, &History::of(&vm, &moments, lifetime), Kind::Default, SEED).fitted;
    let converged = match fit.outcome {
        plimsoll_model::Outcome::Converged | plimsoll_model::Outcome::Constant => true,
        plimsoll_model::Outcome::Unconverged => false,
        _ => bail!("its history gave no stable model"),
    };
    Ok(Outcome::Fitted(Box::new(Fitted { model: fit.model, time: config.time(now), samples, converged })))
}

fn cohorts(store: &Store, config: &Config, ids: &[String], now: Slot) -> Result<Vec<Cohort>> {
    let grid = window(config, now)?;
    let loads = ids.iter().map(|id| demand(store, id, grid)).collect::<Result<Vec<_>>>()?;
    Ok(plimsoll_model::cohorts(&loads.iter().map(Vec::as_slice).collect::<Vec<_>>()))
}
