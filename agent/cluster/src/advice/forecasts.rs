//! Gathers the history and the models that a plan rests on from the hosts' agents.

use std::collections::{BTreeMap, BTreeSet};

use jiff::tz::TimeZone;
use plimsoll_data::Trace;
use plimsoll_model::{Fitted, Kind, Models, Outcome};

use super::PlanError;
use crate::agents::{History, Series};
use crate::hypervisor::in_parallel;
use crate::inventory::{Inventory, one_line};
use crate::site::Site;

pub(super) struct Gathered {
    pub(super) demand: Trace,
    pub(super) usage: Trace,
    pub(super) models: Models,
    /// The hosts whose agent did not report, each with the reason.
    pub(super) unmeasured: BTreeMap<String, String>,
}

/// Asks the agent of each host that is up and `wanted`.
pub(super) fn gather(site: &Site, inventory: &Inventory, wanted: impl Fn(&str) -> bool) -> Result<Gathered, PlanError> {
    let (now, agents, mut history) = (site.clock.now(), &*site.agents, site.history.borrow_mut());
    let hosts = inventory.hosts.keys().filter(|host| inventory.up(host).is_some() && wanted(host));
    let questions: Vec<(&String, Vec<_>)> = hosts
        .map(|host| (host, inventory.on(host).map(|guest| (&*guest.id, history.since(host, &guest.id))).collect()))
        .collect();
    let answers = in_parallel(&questions, site.threads(), |(host, vms)| agents.read(host, vms, now));

    let (mut unmeasured, mut first) = (BTreeMap::new(), None);
    for ((host, _), answer) in questions.iter().zip(answers) {
        match answer {
            None => {}
            Some(Err(error)) => drop(unmeasured.insert((*host).clone(), error.to_string())),
            Some(Ok(report)) => {
                let clock = (report.step_seconds, one_line(&report.timezone));
                let (other, agreed) = first.get_or_insert((host, clock.clone()));
                if *agreed != clock {
                    return Err(PlanError::Forecasts(format!(
                        "all agents must have one step and one time zone, but {other}'s has {} s in {} and {host}'s {} s in {}",
                        agreed.0, agreed.1, clock.0, clock.1
                    )));
                }
                report.records.into_iter().for_each(|record| history.add(host, record));
            }
        }
    }
    let ids: BTreeSet<&str> = inventory.guests.iter().map(|guest| &*guest.id).collect();
    history.forget_all_but(|id| ids.contains(id));

    let (step, zone) = first.map(|(_, clock)| clock).unzip();
    let zone = zone.map_or(Ok(site.cluster.zone()), |name| TimeZone::get(&name));
    let zone = zone.map_err(|error| PlanError::Forecasts(error.to_string()))?;
    let trace = |series| history.trace(step, now, series).map_err(PlanError::Forecasts);
    let (demand, usage) = (trace(Series::Demand)?, trace(Series::UsageAndReady)?);
    let models = models(&history, demand.grid().step_seconds(), &zone);
    Ok(Gathered { demand, usage, models, unmeasured })
}

fn models(history: &History, step_seconds: u32, zone: &TimeZone) -> Models {
    let mut models = Models::new(Kind::Default, step_seconds, zone);
    for record in history.records(step_seconds) {
        let Some(fitted) = &record.fitted else { continue };
        let outcome = if fitted.converged { Outcome::Converged } else { Outcome::Unconverged };
        let samples = fitted.samples as usize;
        let fitted = Fitted { outcome, samples, convergence: None, intervals: Vec::new(), model: fitted.model };
        models.vms.insert(record.id.clone(), fitted);
    }
    models
}
