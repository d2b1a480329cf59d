//! Hands what is known of a cluster to the planner, for its [`Picture`].

use jiff::Timestamp;
use plimsoll_host::api::HostState;
use plimsoll_plan::{
    self as planner, AgentWord, Outlook, Picture, PictureError, Question, Readings, Sight, Sources, StatedRisk,
    Switching,
};
use plimsoll_site::{Standing, Survey};

use super::history::Gathered;
use super::{PlanError, Request, wording};
use crate::plan::Plan;
use crate::site::Site;

/// A cluster at one moment. With no survey, its files say who is where.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub(crate) site: &'a Site,
    pub(crate) survey: Option<&'a Survey>,
    pub(crate) standing: &'a Standing,
    pub(crate) now: Timestamp,
}

impl<'a> View<'a> {
    /// Right now.
    pub(crate) fn live(site: &'a Site, survey: &'a Survey, standing: &'a Standing) -> Self {
        Self { site, survey: Some(survey), standing, now: site.now() }
    }

    pub(crate) fn sources(self) -> Sources<'a> {
        let cluster = &self.site.cluster;
        let files = || Sight::Files { hypervisor: plimsoll_drivers::abilities(cluster), trace: None };
        Sources {
            cluster,
            sight: self.survey.map_or_else(files, Sight::Survey),
            standing: self.standing,
            now: self.now,
        }
    }

    /// The picture for a plan, or for one of its steps.
    pub(crate) fn picture(
        self,
        gathered: Option<&Gathered>,
        request: Request,
        goal: planner::Goal,
    ) -> Result<Picture, PictureError> {
        let own = self.site.own_hosts(self.survey);
        // After `--keep`, a person will switch hosts off.
        let switching = request.keep.is_none().then_some(Switching { enabled: request.power, own: &own });
        let readings = Readings {
            minute: request.present,
            saturated: request.urgent,
            ..gathered.map(Gathered::readings).unwrap_or_default()
        };
        let sources = request.recorded.map_or(self.sources(), |recorded| self.sources().or_end_of(recorded.trace));
        Picture::new(
            sources,
            &readings,
            Question {
                goal,
                drain: request.drain,
                homes: request.homes,
                dispensable: request.dispensable,
                switching,
                newcomers: &[],
            },
        )
    }

    pub(crate) fn plan(self, request: Request) -> Result<Plan, PlanError> {
        request.check(&self.site.cluster)?;
        self.site.history.borrow_mut().remember(request, self.now);
        let gathered = self.gather(request.recorded.map(|it| (it.trace, Some(it.models))), |_| true)?;
        let settings = request.settings();
        let is_rolling = self.site.roll()?.is_some_and(|roll| roll.needs_room());
        let picture = self.picture(Some(&gathered), request, request.goal(is_rolling))?;
        let outlook = Outlook::new(&gathered.history(), &picture.fleet, &picture.status, &settings)?;
        let snapshot = picture.snapshot(&outlook, &settings);
        let mut plan = wording::plan(&snapshot, &planner::plan(&snapshot), &self.site.path, request);
        let strangers = picture.strangers.iter().map(|word| format!("a rule names {word:?}, but no VM goes by that"));
        plan.notes.extend(strangers);
        Ok(self.annotated(plan, &snapshot, &gathered, request))
    }
}

impl Gathered<'_> {
    pub(crate) fn readings(&self) -> Readings<'static> {
        let word = |said: &HostState| {
            let is_guess = said.vms.iter().any(|vm| vm.fitted.is_none() || vm.demand.is_none());
            AgentWord {
                capacity: said.capacity.map(|cores| cores.get().into()),
                risk: said.risk.map(|risk| StatedRisk { probability: risk.probability.get(), is_guess }),
                vms: said.vms.iter().map(|vm| vm.id.clone()).collect(),
            }
        };
        let agents =
            self.agents.iter().map(|(host, said)| (host.clone(), said.as_ref().map(word).map_err(Clone::clone)));
        Readings { agents: agents.collect(), ..Readings::default() }
    }
}
