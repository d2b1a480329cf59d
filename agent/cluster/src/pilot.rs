//! One cycle of the pilot: look, plan, log, and act if that is enabled. The caller owns the timer.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::Timestamp;
use plimsoll_net::api::Metrics;
use serde_json::json;

use crate::hypervisor::Examine;
use crate::ledger::Lock;
use crate::plan::{HostState, Plan};
use crate::{ApplyError, FileError, PlanError, Request, Session, Site, SiteError};

/// Plans again and again. All that must outlive it is in the state folder.
pub struct Pilot {
    site: Site,
    acts: bool,
    record: Record,
    /// Held by a pilot that acts, so that two never take turns at undoing each other's work.
    _lock: Option<Lock>,
}

/// Why a pilot did not start, or a cycle did not end well.
#[derive(Debug, thiserror::Error)]
pub enum PilotError {
    /// Another pilot has moves enabled.
    #[error("another pilot is acting on this cluster; only one may")]
    Rival,
    /// The cluster file cannot be used.
    #[error(transparent)]
    Site(#[from] SiteError),
    /// The state folder cannot be used.
    #[error(transparent)]
    File(#[from] FileError),
    /// There is no plan.
    #[error(transparent)]
    Plan(#[from] PlanError),
    /// The plan was not carried out.
    #[error(transparent)]
    Apply(#[from] ApplyError),
}

/// What the pilot has seen and done since it started.
#[derive(Clone, Debug, Default)]
pub struct Record {
    acts: bool,
    power: Vec<String>,
    cycles: [u64; 2],
    last_success: Option<Timestamp>,
    /// By action, the steps done and the steps failed.
    steps: BTreeMap<&'static str, [u64; 2]>,
    quarantined: Option<usize>,
    /// The last cycle's plan. A cycle that made none leaves everything unknown.
    plan: Option<Plan>,
}

impl Pilot {
    /// A pilot that only logs, unless it `acts`.
    pub fn start(cluster: &Path, acts: bool, request: Request) -> Result<Self, PilotError> {
        let site = Site::open(cluster)?;
        site.check_request(request)?;
        let lock = if acts { Some(site.folder.lock("pilot.lock")?.ok_or(PilotError::Rival)?) } else { None };
        let power = request.power.unwrap_or_default().to_vec();
        let steps = ["wake", "move", "sleep"].map(|action| (action, [0; 2])).into();
        Ok(Self { site, acts, record: Record { acts, power, steps, ..Record::default() }, _lock: lock })
    }

    /// Runs one cycle, on the cluster file and the secrets as they are now. Given no request, but the reason why it
    /// could not be put together, the pilot still wakes the hosts that are due.
    pub fn cycle(&mut self, request: Result<Request, String>) -> Result<(), PilotError> {
        self.record.plan = None;
        // A cluster file that is broken for now stops all planning, but the last good one still serves for waking.
        let reloaded = self.reload();
        let result = self.decide(reloaded.and(request.map_err(|reason| PlanError::Forecasts(reason).into())));
        let now = self.site.clock.now();
        self.record.cycles[usize::from(result.is_err())] += 1;
        match &result {
            Ok(()) => self.record.last_success = Some(now),
            Err(error) => self.site.folder.log(now, "error", json!({ "detail": error.to_string() })),
        }
        self.record.quarantined = self.site.folder.state().ok().map(|state| state.quarantine.len());
        result
    }

    /// For the metrics.
    #[must_use]
    pub fn record(&self) -> Record {
        self.record.clone()
    }

    fn reload(&mut self) -> Result<(), PilotError> {
        let site = Site::open(&self.site.path)?;
        site.history.swap(&self.site.history);
        // The lock is in the folder that the pilot started with.
        self.site = Site { folder: self.site.folder.clone(), ..site };
        Ok(())
    }

    fn decide(&mut self, request: Result<Request, PilotError>) -> Result<(), PilotError> {
        let (site, record) = (&self.site, &mut self.record);
        if !self.acts {
            log(site, record.plan.insert(site.plan(request?)?), false);
            return Ok(());
        }
        let mut session = Session::open(site, &|done| tracing::info!("{done}"))?;
        session.settle()?;
        let inventory = session.survey(Examine::All);
        // Waking needs neither a survey nor a forecast, and is most needed when they fail.
        session.wake_overdue(&|host| record.power.iter().any(|enabled| enabled == host))?;
        let (request, inventory) = (request?, inventory?);
        site.check_request(request)?;
        session.hand_over_late(&inventory);
        let plan = record.plan.insert(site.plan_for(&inventory, session.state(), request)?);
        log(site, plan, true);
        let result = session.run(plan);
        let (done, failed) = session.tally(plan);
        for (index, step) in plan.steps.iter().enumerate().take(done + usize::from(failed)) {
            record.steps.entry(step.action()).or_default()[usize::from(index == done)] += 1;
        }
        Ok(result?)
    }
}

fn log(site: &Site, plan: &Plan, acts: bool) {
    plan.problems.iter().for_each(|problem| tracing::warn!("{problem}"));
    plan.steps.iter().for_each(|step| tracing::info!("{} {step}", if acts { "will" } else { "would" }));
    if plan.steps.is_empty() {
        tracing::info!("nothing to do");
    }
    let hosts = plan.hosts.iter().map(|host| json!({ "name": host.name, "state": host.state, "risk": host.risk }));
    let hosts: Vec<_> = hosts.collect();
    let entry =
        json!({ "acts": acts, "steps": plan.steps, "problems": plan.problems, "notes": plan.notes, "hosts": hosts });
    site.folder.log(plan.made, "plan", entry);
}

impl Record {
    /// One scrape.
    #[must_use]
    pub fn metrics(&self) -> Metrics {
        let label = |name, value: &str| (name, value.to_owned());
        let mut page = Metrics::default();
        page.gauge("pilot_moves_enabled", "Whether the pilot acts, or only logs.", Some(self.acts.into()));
        let enabled = self.power.iter().map(|host| (vec![label("host", host)], 1.0));
        page.gauges("pilot_power_enabled", "The hosts that the pilot may switch off and on.", enabled);
        let cycles =
            ["ok", "failed"].iter().zip(self.cycles).map(|(outcome, n)| (vec![label("outcome", outcome)], n as f64));
        page.counters("pilot_cycles", "Cycles, by outcome.", cycles);
        let steps = self.steps.iter().flat_map(|(action, counts)| {
            let outcomes = ["done", "failed"].into_iter().zip(*counts);
            outcomes.map(|(outcome, n)| (vec![label("action", action), label("outcome", outcome)], n as f64))
        });
        page.counters("pilot_steps", "Steps of plans, by action and outcome.", steps);
        let last = self.last_success.map(|time| time.as_second() as f64);
        page.gauge("pilot_last_success_timestamp_seconds", "When a cycle last ended well.", last);
        page.gauge("pilot_quarantined_vms", "VMs held after a failed move.", self.quarantined.map(|n| n as f64));

        let Some(plan) = &self.plan else { return page };
        page.gauge("pilot_problems", "Problems that the last plan reported.", Some(plan.problems.len() as f64));
        let count = |action| plan.steps.iter().filter(|step| step.action() == action).count() as f64;
        let planned = self.steps.keys().map(|&action| (vec![label("action", action)], count(action)));
        page.gauges("pilot_planned_steps", "Steps in the last plan, by action.", planned);
        let states = plan.hosts.iter().flat_map(|host| {
            [HostState::On, HostState::Asleep, HostState::Booting, HostState::Unknown].map(|state| {
                (vec![label("host", &host.name), label("state", &state.to_string())], f64::from(host.state == state))
            })
        });
        page.gauges("pilot_host_state", "1 for the state that the last plan found a host in.", states);
        let risks = plan
            .hosts
            .iter()
            .filter_map(|host| Some((vec![label("host", &host.name)], host.risk.before?.get().into())));
        page.gauges("pilot_host_risk_ratio", "A host's risk as the last plan found it.", risks);
        page
    }
}
