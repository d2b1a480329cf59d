//! One cycle of the pilot: look, plan, log, and act if that is enabled. The caller owns the timer.

mod record;

use std::fs::File;

use jiff::{SignedDuration, Timestamp};
use plimsoll_site::{Bar, Event, Examine, Finding, Hold, Lock, Obstacle, Standing, Survey};
use serde_json::json;

use crate::check::Need;
use crate::ledger::{Ledger, try_lock};
use crate::plan::Plan;
use crate::state::{Progress, StateFile};
use crate::{ApplyError, FileError, PlanError, Problem, Request, Session, Site, SiteError};

pub use self::record::Record;

/// Who the decision log says has asked, when nobody else has.
pub const PILOT: &str = "the pilot";
/// A pilot that has made no plan for this long is no longer watching the load, whatever the cause.
const PATIENCE: SignedDuration = SignedDuration::from_hours(1);
/// How often a cycle plans again without the switches and agents that turn out not to work.
const REPLANS: usize = 3;

/// Plans again and again. All that must outlive it is in the state folder.
pub struct Pilot {
    site: Site,
    acts: bool,
    record: Record,
    /// The state as last seen, in case its folder is lost.
    memory: Option<StateFile>,
    /// When the cycles began to end without a plan.
    planless_since: Option<Timestamp>,
    /// Held by a pilot that acts, so that two never take turns at undoing each other's work. One is in the state
    /// folder and one on the cluster file, since the first may be deleted and the second replaced.
    locks: [Option<Lock>; 2],
}

/// A plan, and what it had to do without: each need of a host that turned out not to work.
struct Proposal {
    plan: Plan,
    unusable: Vec<(String, Need, Finding)>,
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
    /// The plan had to do without these.
    #[error("{}", crate::joined(.0))]
    Unusable(Vec<Finding>),
    /// The plan was not carried out.
    #[error(transparent)]
    Apply(#[from] ApplyError),
}

impl Pilot {
    /// A pilot that only logs, unless it `acts`. Either way it switches only the hosts in `request.power`.
    pub fn on(site: Site, acts: bool, request: Request) -> Result<Self, PilotError> {
        site.check_request(request)?;
        let power = request.power.unwrap_or_default().to_vec();
        let steps = ["wake", "move", "sleep"].map(|action| (action, [0; 2])).into();
        let record = Record { acts, power, steps, ..Record::default() };
        let mut pilot = Self { site, acts, record, memory: None, planless_since: None, locks: [None, None] };
        if acts && !pilot.claim()? {
            return Err(PilotError::Rival);
        }
        Ok(pilot)
    }

    /// Runs one cycle: [`Self::propose`], and then [`Self::carry_out`] if the pilot acts. A pause is no failure.
    pub fn cycle(&mut self, request: Result<Request, String>) -> Result<(), PilotError> {
        let result =
            self.look(request).and_then(|Proposal { plan, unusable }| match self.act(&plan, PILOT, &|| true) {
                Ok(()) | Err(PilotError::Apply(ApplyError::Paused)) if unusable.is_empty() => Ok(()),
                Ok(()) => Err(PilotError::Unusable(unusable.into_iter().map(|(.., finding)| finding).collect())),
                failure => failure,
            });
        self.count(result)
    }

    /// Wakes the hosts that are due, and plans on the cluster file and the secrets as they are now. Given no request,
    /// but the reason why it could not be put together, it still does the first.
    pub fn propose(&mut self, request: Result<Request, String>) -> Result<Plan, PilotError> {
        let result = self.look(request).map(|proposal| proposal.plan);
        self.count(result)
    }

    /// Carries out a plan of [`Self::propose`], with every check made afresh. `by` is who agreed to it.
    /// If the plan is turned down or the pilot is paused, its wakes still go ahead. A pilot that only logs does nothing.
    /// It ends early, and well, once `go_on` says no. That is asked before each move and shutdown.
    pub fn carry_out(&mut self, plan: &Plan, by: &str, go_on: &dyn Fn() -> bool) -> Result<(), PilotError> {
        // A rule may have been added since the plan was made. Waking needs none.
        let is_checked = plan.wakes().steps.len() < plan.steps.len();
        match if is_checked { self.reload() } else { Ok(()) }.and_then(|()| self.act(plan, by, go_on)) {
            result @ (Ok(()) | Err(PilotError::Apply(ApplyError::Paused))) => result,
            failure => self.count(failure),
        }
    }

    /// The cluster, as its file was at the last plan.
    #[must_use]
    pub fn site(&self) -> &Site {
        &self.site
    }

    /// Writes the state again if its folder has been lost.
    pub fn restore(&mut self) {
        if self.acts && self.memory.is_some() && matches!(self.site.folder.state_file(), Ok(None)) {
            self.claim().ok();
            open(&self.site, self.memory.as_ref()).ok();
        }
    }

    /// For the metrics.
    #[must_use]
    pub fn record(&self) -> Record {
        self.record.clone()
    }

    /// Takes each lock that is free. Returns whether all were.
    fn claim(&mut self) -> Result<bool, FileError> {
        let in_folder = self.site.folder.lock("pilot.lock")?;
        // Not every file system can lock a file that is only read.
        let on_file = self.site.is_from_file.then(|| File::open(&self.site.path).and_then(try_lock).ok()).flatten();
        let were_free = in_folder.is_some() && !matches!(on_file, Some(None));
        let [old_in_folder, old_on_file] = std::mem::take(&mut self.locks);
        self.locks = [in_folder.or(old_in_folder), on_file.flatten().or(old_on_file)];
        Ok(were_free)
    }

    fn count<T>(&mut self, result: Result<T, PilotError>) -> Result<T, PilotError> {
        self.record.cycles[usize::from(result.is_err())] += 1;
        match &result {
            Ok(_) => self.record.last_success = Some(self.site.now()),
            // It is tried again, and the other run logs what it does.
            Err(PilotError::Apply(ApplyError::Busy)) => {}
            Err(error) => self.site.note(Event::Error, PILOT, &error.to_string()),
        }
        let on_file = || self.site.folder.state().ok().map(|state| state.quarantine.len());
        self.record.quarantined = self.memory.as_ref().map(|file| file.standing.quarantine.len()).or_else(on_file);
        result
    }

    fn reload(&mut self) -> Result<(), PilotError> {
        if self.site.is_from_file {
            let site = Site::open(&self.site.path)?;
            site.history.swap(&self.site.history);
            // The lock is in the folder that the pilot started with.
            self.site = Site { folder: self.site.folder.clone(), ..site };
        }
        Ok(())
    }

    fn look(&mut self, request: Result<Request, String>) -> Result<Proposal, PilotError> {
        // A cluster file that is broken for now stops all planning, but the last good one still serves for waking.
        let request = self.reload().and(request.map_err(|reason| PlanError::Forecasts(reason).into()));
        let plan = if self.acts { self.tend_and_plan(request) } else { self.plan_only(request) };
        self.record.plan = plan.as_ref().ok().map(|proposal| proposal.plan.clone());
        match &plan {
            Ok(Proposal { plan, .. }) => {
                self.planless_since = None;
                log(&self.site, plan, self.acts);
            }
            Err(PilotError::Apply(ApplyError::Busy)) => {}
            Err(_) => drop(self.planless_since.get_or_insert(self.site.now())),
        }
        plan
    }

    fn plan_only(&self, request: Result<Request, PilotError>) -> Result<Proposal, PilotError> {
        let site = &self.site;
        let mut state = self.site.folder.state()?;
        let survey = site.survey(Examine::All, &mut state).map_err(ApplyError::from);
        let plan = self.plan(&survey, &state, request);
        for (host, reason) in site.due(&state, &self.record.power, self.blindness(&survey, &plan).as_deref()) {
            tracing::info!("would wake {host}: {reason}");
        }
        plan
    }

    fn tend_and_plan(&mut self, request: Result<Request, PilotError>) -> Result<Proposal, PilotError> {
        let claimed = self.claim();
        let site = &self.site;
        let power = &self.record.power;
        let mut session = match claimed.map_err(ApplyError::from).and_then(|_| open(site, self.memory.as_ref())) {
            Ok(session) => session.by(PILOT),
            Err(ApplyError::File(error)) => {
                let known = site.folder.state_file().ok().flatten().or(self.memory.clone()).unwrap_or_default();
                let mut session = Session::with(site, Ledger::in_memory(known), &report).by(PILOT);
                session.wake_due(power, Some("the pilot cannot use its state folder"));
                return Err(error.into());
            }
            Err(error) => return Err(error.into()),
        };
        let settled = session.settle();
        // One lost reply is no reason to wake every host.
        let mut survey = session.survey(Examine::All);
        if !survey.as_ref().is_ok_and(sees_a_host) {
            survey = session.survey(Examine::All);
        }
        // Waking needs neither a survey nor a forecast, and is most needed when they fail.
        session.wake_due(power, None);
        if let Ok(survey) = &survey {
            session.hand_over_late(survey);
        }
        let plan = self.plan(&survey, session.state(), settled.map_err(PilotError::from).and(request));
        if let Some(reason) = self.blindness(&survey, &plan) {
            session.wake_due(power, Some(&reason));
        }
        // As after a failed shutdown. Trying a wrong password in every cycle would lock the BMC's account.
        for (host, _, finding) in plan.iter().flat_map(|it| &it.unusable).filter(|it| it.1 == Need::Switch) {
            session.ledger.state.keep_on(host, site.now() + site.limits.quarantine, &finding.to_string());
        }
        session.ledger.save_if_possible();
        self.memory = Some(session.ledger.contents());
        plan
    }

    /// Why the pilot could not tell if a sleeping host were needed.
    fn blindness(&self, survey: &Result<Survey, ApplyError>, plan: &Result<Proposal, PilotError>) -> Option<String> {
        let is_overdue =
            self.planless_since.is_some_and(|since| self.site.now().duration_since(since).abs() >= PATIENCE);
        match plan {
            _ if !survey.as_ref().is_ok_and(sees_a_host) => Some("the pilot has lost sight of the cluster".into()),
            Err(_) if is_overdue => Some(format!("the pilot has been unable to plan for {PATIENCE:#}")),
            _ => None,
        }
    }

    /// A plan that does without the switches and agents that do not work, so that one of them cannot stop all relief.
    fn plan(
        &self,
        survey: &Result<Survey, ApplyError>,
        state: &Standing,
        request: Result<Request, PilotError>,
    ) -> Result<Proposal, PilotError> {
        let site = &self.site;
        let request = Request { power: Some(&self.record.power), ..request? };
        let mut survey = survey.as_ref().map_err(|error| PlanError::Forecasts(error.to_string()))?.clone();
        site.check_request(request)?;
        let (mut state, mut unusable) = (state.clone(), Vec::new());
        let mut plan = site.plan_for(&survey, &state, request)?;
        for _ in 0..REPLANS {
            let needs = site.needs(&plan.steps.iter().collect::<Vec<_>>(), &survey, &state);
            let tried = needs.iter().zip(site.try_needs(&needs, &survey));
            let faults: Vec<_> = tried.filter(|(_, finding)| finding.is_fatal()).collect();
            if faults.is_empty() {
                break;
            }
            for (&(host, need), finding) in faults {
                let reason = format!("{} does not work", finding.subject);
                for guest in &mut survey.guests {
                    match need {
                        Need::Reading if guest.host == host => guest.hold(Obstacle::Unusable(finding.subject.clone())),
                        Need::Arrival => guest.bar(host, Bar::Unusable(finding.subject.clone())),
                        _ => {}
                    }
                }
                state.kept_on.insert(host.into(), Hold { until: site.now() + site.limits.plan_age, reason });
                unusable.push((host.to_owned(), need, finding));
            }
            plan = site.plan_for(&survey, &state, request)?;
        }
        plan.problems.extend(unusable.iter().map(|(.., finding)| Problem::Unusable(finding.clone())));
        Ok(Proposal { plan, unusable })
    }

    fn act(&mut self, plan: &Plan, by: &str, go_on: &dyn Fn() -> bool) -> Result<(), PilotError> {
        if !self.acts || plan.steps.is_empty() {
            return Ok(());
        }
        let mut session = open(&self.site, self.memory.as_ref())?.by(by);
        (session.obeys_pause, session.go_on) = (true, go_on);
        let wakes = plan.wakes();
        let admitted = match session.state().orders.paused {
            _ if wakes.steps.len() == plan.steps.len() => session.settle(),
            Some(_) => session.settle().and(Err(ApplyError::Paused)),
            None => session.admit(plan).map(drop),
        };
        let taken = if admitted.is_ok() { plan } else { &wakes };
        let result = session.run(taken);
        for (step, progress) in taken.steps.iter().zip(session.progress(taken)) {
            let counts = self.record.steps.entry(step.action()).or_default();
            counts[0] += u64::from(*progress == Progress::Done);
            counts[1] += u64::from(matches!(progress, Progress::Failed(_)));
        }
        self.memory = Some(session.ledger.contents());
        Ok(result.and(admitted)?)
    }
}

fn report(done: &str) {
    tracing::info!("{done}");
}

fn sees_a_host(survey: &Survey) -> bool {
    survey.hosts.keys().any(|host| survey.up(host).is_some())
}

/// Takes the right to act. If the state folder has been lost, it is first restored from `memory`.
fn open<'a>(site: &'a Site, memory: Option<&StateFile>) -> Result<Session<'a>, ApplyError> {
    let mut session = Session::open(site, &report)?;
    if let Some(memory) = memory.filter(|memory| !session.ledger.is_on_file() && **memory != StateFile::default()) {
        tracing::warn!("the state in {} is gone; writing it again", site.folder.path.display());
        site.restore_orders(&memory.standing.orders)?;
        session.ledger.state = memory.standing.clone().under(site.folder.orders()?);
        session.ledger.journal.clone_from(&memory.journal);
        session.ledger.save_if_possible();
    }
    Ok(session)
}

fn log(site: &Site, plan: &Plan, acts: bool) {
    plan.problems.iter().for_each(|problem| tracing::warn!("{problem}"));
    plan.steps.iter().for_each(|step| tracing::info!("{} {step}", if acts { "plans to" } else { "would" }));
    if plan.steps.is_empty() {
        tracing::info!("nothing to do");
    }
    let hosts = plan.hosts.iter().map(|host| {
        let problem = plan.problems.iter().find(|problem| problem.host() == Some(&host.name));
        let mut entry = json!({ "name": host.name, "state": host.state, "risk": host.risk });
        problem.into_iter().for_each(|problem| entry["problem"] = json!(problem));
        entry
    });
    let hosts: Vec<_> = hosts.collect();
    let entry =
        json!({ "acts": acts, "steps": plan.steps, "problems": plan.problems, "notes": plan.notes, "hosts": hosts });
    site.folder.log(plan.made, Event::Plan, entry);
}
