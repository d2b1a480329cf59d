//! Fits models and finds cohorts, one job at a time on a thread of the lowest priority.

use std::sync::mpsc::{self, Sender};
use std::thread;

use anyhow::{Context, Result};
use plimsoll_core::sampler::Cohort;
use plimsoll_core::units::Slot;
use plimsoll_store::Store;
use plimsoll_store::refit::{Refit, contained, lower_priority};
use tokio::sync::mpsc::UnboundedSender;

use crate::config::Config;
use crate::engine::Event;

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
    }
}

fn cohorts(store: &Store, refit: &Refit, ids: &[String], now: Slot) -> Result<Vec<Cohort>, String> {
    let loads = ids.iter().map(|id| refit.demand(store, id, now)).collect::<Result<Vec<_>, _>>()?;
    Ok(plimsoll_model::cohorts(&loads.iter().map(|(_, loads)| &loads[..]).collect::<Vec<_>>()))
}
