//! One look at a cluster, for the commands that only advise: at its hypervisor, at a saved survey, or at its files.

mod place;
mod saved;

use std::path::{self, Path};

use jiff::Timestamp;
use plimsoll_data::Cluster;
use plimsoll_data::cluster::part;
use plimsoll_drivers::agents::LiveAgents;
use plimsoll_plan::Sources;
use plimsoll_site::{DriverError, Examine, Standing, Survey};

use self::saved::Saved;
use crate::advice::{View, require_an_answer};
use crate::ledger::Folder;
use crate::site::{self, Site};
use crate::{FileError, Plan, PlanError, Request, SiteError};

pub use self::place::{Newcomer, PlaceError};

/// What is to say who is where.
#[derive(Clone, Copy, Debug)]
pub enum Source<'a> {
    /// The hypervisor, which the cluster file must name.
    Hypervisor,
    /// The hypervisor if the cluster file names one, and else the files.
    Usual,
    /// What `plimsoll survey` saved in this file.
    Saved(&'a Path),
    /// The files alone.
    Files,
}

/// Why there is nothing to look at.
#[derive(Debug, thiserror::Error)]
pub enum LookError {
    /// The cluster file cannot be used.
    #[error(transparent)]
    Site(#[from] SiteError),
    /// The state or the saved survey cannot.
    #[error(transparent)]
    File(#[from] FileError),
    /// The hypervisor does not answer.
    #[error(transparent)]
    Unreachable(#[from] DriverError),
}

/// A cluster at one moment.
pub struct Look {
    site: Site,
    survey: Option<Survey>,
    standing: Standing,
    now: Timestamp,
}

impl Look {
    /// Looks at the cluster of the file at `path`. It changes nothing, neither there nor on disk.
    pub fn take(path: &Path, source: Source) -> Result<Self, LookError> {
        // A cluster file that comes through a pipe has no place of its own.
        let path =
            site::resolve(path).or_else(|error| path::absolute(path).ok().filter(|it| it.exists()).ok_or(error))?;
        Self::at(Site::anyway(&path, plimsoll_drivers::load(&path).map_err(SiteError::from)?), source)
    }

    /// The same for a site that is open.
    pub fn at(mut site: Site, source: Source) -> Result<Self, LookError> {
        if site.cluster.hosts.is_empty() {
            return Err(FileError::Content { path: site.path, problem: "it lists no [[host]]".into() }.into());
        }
        let mut standing = site.folder.state()?;
        let mut now = site.now();
        for name in plimsoll_drivers::parts(&site.cluster) {
            standing.join(Folder::on_disk(site::state_dir(&part::join(&site.path, name), &site.cluster)).state()?);
        }
        standing.follow_clock(site.clock.boot());
        standing.expire(&site.limits, now);
        let survey = match source {
            Source::Files => None,
            Source::Usual if plimsoll_drivers::platform(&site.cluster).is_none() => None,
            Source::Hypervisor | Source::Usual => {
                let survey = site.survey(Examine::All, &mut standing)?;
                require_an_answer(&survey, &standing)?;
                Some(survey)
            }
            Source::Saved(file) => {
                let mut saved = Saved::load(file, &site.cluster)?;
                saved.orders.maintenance.extend(standing.orders.maintenance);
                (standing, now) = (saved.standing.under(saved.orders), saved.made);
                // What they would say is of another time.
                site.agents = Box::new(LiveAgents::new(&Cluster::default()));
                Some(saved.survey)
            }
        };
        Ok(Self { site, survey, standing, now })
    }

    fn view(&self) -> View<'_> {
        View { site: &self.site, survey: self.survey.as_ref(), standing: &self.standing, now: self.now }
    }

    /// The cluster file.
    #[must_use]
    pub fn cluster(&self) -> &Cluster {
        &self.site.cluster
    }

    /// All that was seen, for the planner.
    #[must_use]
    pub fn sources(&self) -> Sources<'_> {
        self.view().sources()
    }

    /// A plan for the cluster as it was seen. Without a survey, that is at the end of the request's trace.
    pub fn plan(&self, request: Request) -> Result<Plan, PlanError> {
        self.view().plan(request)
    }
}
