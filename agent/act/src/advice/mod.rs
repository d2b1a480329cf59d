//! Asks the planner about a cluster: for a whole plan, and again about each step just before it is taken.
//!
//! `history` gathers the samples and `series` lines them up, `view` hands them and the survey to the planner, and `wording` and `remarks` turn
//! the answer into a [`Plan`].

mod history;
mod judge;
mod remarks;
mod series;
#[cfg(test)]
mod tests;
mod view;
mod wording;

use std::collections::BTreeMap;

use plimsoll_core::units::Probability;
use plimsoll_data::{Cluster, Trace};
use plimsoll_model::Models;
use plimsoll_plan::{Goal, OutlookError, PictureError, Settings};
use plimsoll_site::{DriverError, Examine, Host, Standing, Survey};

use crate::FileError;
use crate::plan::{Files, Plan};
use crate::site::Site;

pub(crate) use self::history::{Gathered, Memory};
pub(crate) use self::judge::judge;
pub(crate) use self::view::View;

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
    /// Asks for maintenance alone: its hosts are emptied, and these guests, by id, return to these hosts.
    pub homes: Option<&'a BTreeMap<String, String>>,
    /// The ids or names of guests that may go down with a host in maintenance, and so leave it last.
    pub dispensable: &'a [String],
    /// The hosts whose power may change. `None` is every host that has a switch.
    pub power: Option<&'a [String]>,
    /// History and models to use in place of the agents' and the pilot's.
    pub recorded: Option<Recorded<'a>>,
    /// By id, each guest's mean cores over the last minute.
    pub present: Option<&'a BTreeMap<String, f64>>,
    /// The hosts that have been saturated for that minute.
    pub urgent: &'a [String],
    /// Whether it may take the steps that nothing forces: packing, sharing the load and switching off.
    pub packs: bool,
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
    Picture(#[from] PictureError),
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
            homes: None,
            dispensable: &[],
            power: None,
            recorded: None,
            present: None,
            urgent: &[],
            packs: true,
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

    fn goal(self, is_rolling: bool) -> Goal {
        let is_pressing = !(self.drain.is_empty() && self.urgent.is_empty());
        match (self.homes, self.keep) {
            (Some(_), _) => Goal::Maintain,
            (_, Some(hosts)) => Goal::Keep(hosts),
            _ if is_pressing || is_rolling || !self.packs => Goal::Relieve,
            _ => Goal::Pack,
        }
    }

    fn check(self, cluster: &Cluster) -> Result<(), PlanError> {
        let refuse = |problem| Err(PlanError::Request(problem));
        let hosts = &cluster.hosts;
        let switched = self.power.unwrap_or_default();
        for name in self.drain.iter().chain(switched) {
            cluster.require_host(name).map_err(PlanError::Request)?;
        }
        if let Some(host) = hosts.iter().find(|host| host.power.is_none() && switched.contains(&host.name)) {
            return refuse(format!("the cluster file has no [host.power] for {}", host.name));
        }
        match self.keep {
            Some(_) if cluster.clusters().len() > 1 => refuse("--keep needs a cluster file with one cluster".into()),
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
        self.check_request(request)?;
        let mut state = self.folder.state()?;
        self.plan_for(&self.survey(Examine::All, &mut state)?, &state, request)
    }

    pub(crate) fn check_request(&self, request: Request) -> Result<(), PlanError> {
        request.check(&self.cluster)
    }

    pub(crate) fn plan_for(&self, survey: &Survey, state: &Standing, request: Request) -> Result<Plan, PlanError> {
        require_an_answer(survey, state)?;
        View::live(self, survey, state).plan(request)
    }
}

/// Fails if no host answers, unless we have switched some off.
pub(crate) fn require_an_answer(survey: &Survey, state: &Standing) -> Result<(), DriverError> {
    match survey.hosts.first_key_value() {
        Some((name, Host::Silent(why)))
            if state.sleepers.is_empty() && survey.hosts.keys().all(|it| survey.up(it).is_none()) =>
        {
            Err(DriverError::unconfirmed(format!("no host answers; {name}: {why}")))
        }
        _ => Ok(()),
    }
}
