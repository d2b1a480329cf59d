//! Asks the planner about a cluster: for a whole plan, and again about each step just before it is taken.
//!
//! `history` gathers the samples, `live` puts them and the survey together as the planner's snapshot, and `wording`
//! turns the answer into a [`Plan`].

mod history;
mod judge;
mod live;
mod offline;
#[cfg(test)]
mod tests;
mod wording;

use std::collections::BTreeMap;

use plimsoll_core::units::Probability;
use plimsoll_data::cluster::VmSpec;
use plimsoll_data::{Cluster, Trace};
use plimsoll_model::Models;
use plimsoll_plan::{self as planner, Goal, OutlookError, ReplayError, Settings, Snapshot};
use plimsoll_site::{DriverError, Examine, Host, Survey};

use self::history::Gathered;
use self::live::Live;
use crate::FileError;
use crate::plan::{Files, Plan};
use crate::site::Site;
use crate::state::State;

pub(crate) use self::history::Memory;
pub(crate) use self::judge::judge;
pub use self::offline::plan_offline;

/// What the operator asks of a plan.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// The ceiling on a host's risk.
    pub risk: Probability,
    /// The span that a risk refers to. It should last until the next plan.
    pub horizon_minutes: u32,
    /// The seed of the planner's random numbers.
    pub seed: u32,
    /// Hosts to empty for maintenance. A plan that drains packs nothing and switches nothing off.
    pub drain: &'a [String],
    /// So many hosts to pack onto, whatever it costs. Such a plan switches nothing off.
    pub keep: Option<u32>,
    /// The hosts whose power may change. `None` is every host that has a switch.
    pub power: Option<&'a [String]>,
    /// History and models to use in place of the agents' and the pilot's.
    pub recorded: Option<Recorded<'a>>,
    /// By id, each guest's mean cores over the last minute.
    pub present: Option<&'a BTreeMap<String, f64>>,
    /// The hosts that have been saturated for that minute.
    pub urgent: &'a [String],
}

/// Forecasts from files.
#[derive(Clone, Copy)]
pub struct Recorded<'a> {
    /// Their paths.
    pub files: &'a Files,
    /// Recent history.
    pub trace: &'a Trace,
    /// Models fitted to it.
    pub models: &'a Models,
}

/// Why there is no plan.
#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    /// The request does not fit the cluster file.
    #[error("{0}")]
    Request(String),
    /// The history and the models cannot be used.
    #[error("{0}")]
    Forecasts(String),
    /// The history lacks what the rules need.
    #[error(transparent)]
    Outlook(#[from] OutlookError),
    /// The history and the cluster file do not go together.
    #[error(transparent)]
    Recorded(#[from] ReplayError),
    /// The cluster could not be surveyed.
    #[error(transparent)]
    Driver(#[from] DriverError),
    /// The state could not be read.
    #[error(transparent)]
    File(#[from] FileError),
}

impl Default for Request<'_> {
    fn default() -> Self {
        let Settings { risk, horizon_minutes, seed, .. } = Settings::default();
        let risk = Probability::saturating(risk);
        Self {
            risk,
            horizon_minutes,
            seed,
            drain: &[],
            keep: None,
            power: None,
            recorded: None,
            present: None,
            urgent: &[],
        }
    }
}

impl Request<'_> {
    fn settings(self) -> Settings {
        Settings {
            risk: self.risk.get(),
            horizon_minutes: self.horizon_minutes,
            seed: self.seed,
            ..Settings::default()
        }
    }

    fn goal(self) -> Goal {
        let is_pressing = !(self.drain.is_empty() && self.urgent.is_empty());
        self.keep.map_or(if is_pressing { Goal::Relieve } else { Goal::Pack }, Goal::Keep)
    }

    fn check(self, cluster: &Cluster) -> Result<(), PlanError> {
        let refuse = |problem| Err(PlanError::Request(problem));
        let (hosts, switched) = (&cluster.hosts, self.power.unwrap_or_default());
        for name in self.drain.iter().chain(switched) {
            cluster.require_host(name).map_err(PlanError::Request)?;
        }
        if let Some(host) = hosts.iter().find(|host| host.power.is_none() && switched.contains(&host.name)) {
            return refuse(format!("the cluster file has no [host.power] for {}", host.name));
        }
        match self.keep {
            Some(kept) if kept as usize > hosts.len() => {
                refuse(format!("--keep is {kept}, but the cluster file has {} hosts", hosts.len()))
            }
            _ => Ok(()),
        }
    }
}

impl Site {
    /// Looks at the cluster and makes a plan. It changes nothing, neither there nor on disk.
    pub fn plan(&self, request: Request) -> Result<Plan, PlanError> {
        let (survey, state) = self.look(request)?;
        self.plan_for(&survey, &state, request)
    }

    /// Looks at the cluster, and hands its snapshot to `ask`. The `newcomers` are its last guests, and have no host yet.
    pub fn consult<T>(
        &self,
        request: Request,
        newcomers: &[VmSpec],
        ask: impl FnOnce(&Snapshot) -> T,
    ) -> Result<T, PlanError> {
        let (survey, state) = self.look(request)?;
        let live = Live { site: self, survey: &survey, state: &state, request, goal: request.goal() };
        live.snapshot(Some(&self.gather(&survey, request, |_| true)?), newcomers, ask)
    }

    fn look(&self, request: Request) -> Result<(Survey, State), PlanError> {
        self.check_request(request)?;
        let mut state = self.folder.state()?;
        Ok((self.survey(Examine::All, &mut state)?, state))
    }

    pub(crate) fn check_request(&self, request: Request) -> Result<(), PlanError> {
        request.check(&self.cluster)
    }

    pub(crate) fn plan_for(&self, survey: &Survey, state: &State, request: Request) -> Result<Plan, PlanError> {
        if let (true, Some((name, Host::Silent(why)))) = (state.sleepers.is_empty(), survey.hosts.first_key_value())
            && survey.hosts.keys().all(|name| survey.up(name).is_none())
        {
            return Err(DriverError::Unconfirmed(format!("no host answers; {name}: {why}")).into());
        }
        self.history.borrow_mut().remember(request, self.clock.now());
        let gathered: Gathered = self.gather(survey, request, |_| true)?;
        let live = Live { site: self, survey, state, request, goal: request.goal() };
        live.snapshot(Some(&gathered), &[], |snapshot| {
            let plan = wording::plan(snapshot, &planner::plan(snapshot), &self.path, request);
            live.annotated(plan, &gathered)
        })
    }
}
