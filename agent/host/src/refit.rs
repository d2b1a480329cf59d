//! Fits models of VMs and of the whole host, and finds cohorts, one job at a time on a thread of the lowest priority.

use std::sync::mpsc::{self, Sender};
use std::thread;

use anyhow::{Context, Result};
use plimsoll_core::link::Pace;
use plimsoll_core::sampler::Cohort;
use plimsoll_core::units::Slot;
use plimsoll_model::History;
use plimsoll_store::Store;
use plimsoll_store::refit::{Attempt, Refit, contained, lower_priority};
use tokio::sync::mpsc::UnboundedSender;

use crate::config::Config;
use crate::engine::Event;
use crate::link::{Twin, WHOLE_HOST_ID, summed};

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
    /// Fits the summed demand of these VMs, which have so many `vcpus` in all, up to the step of `pace`.
    WholeHost {
        ids: Vec<String>,
        vcpus: u32,
        pace: Pace,
    },
}

/// Every job is answered by one event. The thread ends when the sender is dropped.
pub(crate) fn spawn(config: Config, events: UnboundedSender<Event>) -> Result<Sender<Job>> {
    let store = Store::open(&config.state_dir, config.step_seconds)?;
    let (sender, jobs) = mpsc::channel();
    let work = move || {
        lower_priority();
        jobs.iter().try_for_each(|job| events.send(answer(job, &store, &config.refit)).ok())
    };
    thread::Builder::new().name("refit".to_owned()).spawn(work).context("cannot start a thread")?;
    Ok(sender)
}

fn answer(job: Job, store: &Store, refit: &Refit) -> Event {
    match job {
        Job::Fit { id, vcpus, now, least } => {
            let attempt = refit.fit(store, &id, vcpus, now, least);
            Event::FitEnded(id, attempt)
        }
        Job::Cohorts { ids, now } => {
            let found = contained(|| cohorts(store, refit, &ids, now));
            let found = found.inspect_err(|error| tracing::warn!(%error, "cannot find which VMs burst together"));
            Event::Cohorts(ids.into_iter().zip(found.unwrap_or_default()).collect())
        }
        Job::WholeHost { ids, vcpus, pace } => {
            let outcome = contained(|| whole_host(store, refit, &ids, vcpus, pace));
            let (attempt, twin) = outcome.unwrap_or_else(|cause| (Attempt::Failed(cause), None));
            Event::WholeHostFitted(attempt, twin)
        }
    }
}

fn cohorts(store: &Store, refit: &Refit, ids: &[String], now: Slot) -> Result<Vec<Cohort>, String> {
    let loads = ids.iter().map(|id| refit.demand(store, id, now)).collect::<Result<Vec<_>, _>>()?;
    Ok(plimsoll_model::cohorts(&loads.iter().map(|(_, loads)| &loads[..]).collect::<Vec<_>>()))
}

/// The VMs' histories count wherever they ran, since the model is of the host as it now stands.
fn whole_host(
    store: &Store,
    refit: &Refit,
    ids: &[String],
    vcpus: u32,
    pace: Pace,
) -> Result<(Attempt, Option<Box<Twin>>), String> {
    let now = pace.moment.slot();
    let loads = ids.iter().map(|id| refit.demand(store, id, now)).collect::<Result<Vec<_>, _>>()?;
    let Some(&(grid, _)) = loads.first() else { return Ok((Attempt::TooLittle { missing: refit.after_steps }, None)) };
    let mut demand = summed(grid.len(), loads.iter().map(|(_, samples)| samples.iter().copied().map(Some)));
    for (_, samples) in &loads {
        // A newcomer counts at its mean in the time before it came.
        let known = Vec::from_iter(samples.iter().copied().filter(|cores| !cores.is_nan()));
        let mean = known.iter().sum::<f32>() / known.len().max(1) as f32;
        demand.iter_mut().zip(samples).take_while(|(_, own)| own.is_nan()).for_each(|(sum, _)| *sum += mean);
    }
    let attempt = refit.fit_to(grid, demand.clone(), WHOLE_HOST_ID, vcpus, refit.after_steps, None);
    let Attempt::Fitted(fitted) = &attempt else { return Ok((attempt, None)) };
    let history = History { samples: &demand, moments: &grid.moments(&refit.zone), vcpus: Some(vcpus) };
    let twin = Twin::new(fitted.model, &history, pace);
    Ok((attempt, Some(Box::new(twin))))
}
