//! Carries out a plan so that it can be killed at any moment and run again.
//!
//! Each step is checked against a fresh survey, entered in the journal, requested, and then confirmed by looking.
//! A run that finds a step begun first learns what became of it, and repeats it only if it never happened.

mod abreast;
mod checks;
mod moving;
mod release;
mod rescue;
mod sleeping;
#[cfg(test)]
mod tests;
mod waking;

use jiff::{SignedDuration, Timestamp};
use plimsoll_site::{DriverError, Emptying, Event, Examine, Finding, Standing, Survey};
use serde_json::json;

use crate::FileError;
use crate::ledger::Ledger;
use crate::plan::{Plan, Step};
use crate::site::Site;
use crate::state::{Journal, Progress};

pub use self::rescue::{WakeRequest, Woken};

/// Why a plan was not carried out to its end.
#[derive(Debug, thiserror::Error)]
pub enum ApplyError {
    /// Another run is acting.
    #[error("another apply, wake or pilot is acting on this cluster; only one may at a time")]
    Busy,
    /// The pilot may only wake hosts.
    #[error("the pilot is paused")]
    Paused,
    /// What was asked for does not fit the cluster file.
    #[error("{0}")]
    Request(String),
    /// The cluster is no longer the one that the plan was made for.
    #[error("the plan is stale: {0}; make a new one")]
    Stale(String),
    /// Something that the plan needs does not work.
    #[error("no step was begun: {}", crate::joined(.0))]
    NotReady(Vec<Finding>),
    /// A step is not safe now, and was not begun.
    #[error("will not {step}: {reason}")]
    Unsafe {
        /// The step.
        step: String,
        /// The check that it failed.
        reason: String,
    },
    /// A step was begun and did not succeed. Its plan is over.
    #[error("failed to {step}: {reason}")]
    Failed {
        /// The step.
        step: String,
        /// What happened.
        reason: String,
    },
    /// A step is done, but not what must follow it. Running again tries that again.
    #[error("{0}")]
    Unfinished(String),
    /// A hold cannot be lifted.
    #[error("nothing was released: {0}")]
    Release(String),
    /// The cluster could not be surveyed.
    #[error(transparent)]
    Driver(#[from] DriverError),
    /// The state could not be read or saved.
    #[error(transparent)]
    File(#[from] FileError),
}

/// What became of a step that was begun.
enum Outcome {
    Done,
    Failed(String),
    /// It had no effect, and may be begun afresh.
    NotStarted,
}

/// The sole right to act on a cluster.
pub struct Session<'a> {
    site: &'a Site,
    pub(crate) ledger: Ledger,
    report: &'a dyn Fn(&str),
    by: Option<String>,
    /// A pause holds the pilot, and no person.
    pub(crate) obeys_pause: bool,
    /// Asked before each step but a wake.
    pub(crate) go_on: &'a dyn Fn() -> bool,
}

impl<'a> Session<'a> {
    /// Takes the right to act. `report` hears of each thing done.
    pub fn open(site: &'a Site, report: &'a dyn Fn(&str)) -> Result<Self, ApplyError> {
        let ledger = site.folder.ledger()?.ok_or(ApplyError::Busy)?;
        if !ledger.state.sleepers.is_empty() {
            site.keep_a_copy();
        }
        Ok(Self::with(site, ledger, report))
    }

    /// The same, after up to a minute's wait. The pilot holds that right for a moment whenever it plans.
    pub fn await_turn(site: &'a Site, report: &'a dyn Fn(&str)) -> Result<Self, ApplyError> {
        let attempt = |_| Some(Self::open(site, report)).filter(|session| !matches!(session, Err(ApplyError::Busy)));
        site.poll(SignedDuration::from_mins(1), attempt).unwrap_or(Err(ApplyError::Busy))
    }

    pub(crate) fn with(site: &'a Site, ledger: Ledger, report: &'a dyn Fn(&str)) -> Self {
        Self { site, ledger, report, by: None, obeys_pause: false, go_on: &|| true }
    }

    /// Names who asks, for the decision log.
    #[must_use]
    pub fn by(self, who: &str) -> Self {
        Self { by: Some(who.to_owned()), ..self }
    }

    /// Settles what an earlier run left, and checks that `plan` still fits the cluster and that all it needs works.
    /// Begins nothing. Returns the number of its steps that are done already.
    pub fn admit(&mut self, plan: &Plan) -> Result<usize, ApplyError> {
        self.settle()?;
        let (_, to_do) = self.divide(plan)?;
        if !to_do.is_empty() {
            let awaited = |host: &str| self.state().handovers.values().any(|handover| handover.route.to == host);
            let matters = |host: &&str| awaited(host) || to_do.iter().any(|(_, step)| step.touches(host));
            let hosts: Vec<&str> = plan.hosts.iter().map(|host| &*host.name).filter(matters).collect();
            let survey = self.survey(Examine::Only(&hosts))?;
            self.hand_over_late(&survey);
            self.check_age(plan)?;
            self.still_fits(plan, &survey)?;
            let steps: Vec<&Step> = to_do.iter().map(|(_, step)| *step).collect();
            let faults = self.site.check_steps(&steps, &survey, self.state());
            if !faults.is_empty() {
                return Err(ApplyError::NotReady(faults));
            }
        }
        Ok(plan.steps.len() - to_do.len())
    }

    /// Carries out the steps of an admitted plan that are not done, and stops at the first that is unsafe or fails.
    pub fn run(&mut self, plan: &Plan) -> Result<(), ApplyError> {
        if self.journal_of(plan).is_none() && !plan.drain.is_empty() {
            self.check_age(plan)?;
            for host in &plan.drain {
                self.site.enter_maintenance(host, self.by.as_deref().unwrap_or("a drain"))?;
            }
        }
        loop {
            self.hand_over_landed(plan)?;
            let (_, to_do) = self.divide(plan)?;
            let Some(&(index, step)) = to_do.first() else { return Ok(()) };
            if !matches!(step, Step::Wake { .. }) && !(self.go_on)() {
                return Ok(());
            }
            self.check_age(plan)?;
            let survey = self.check(plan, step).inspect_err(|error| self.log(Event::Refused, step, error))?;
            match step {
                Step::Wake { host, .. } => {
                    self.begin(plan, index);
                    let outcome = self.begin_wake(host);
                    self.record(index, step, outcome);
                    self.ledger.save_if_possible();
                }
                Step::Move { .. } => {
                    let moves =
                        self.abreast(plan, &to_do).inspect_err(|error| self.log(Event::Refused, step, error))?;
                    self.carry_moves(plan, &moves)?;
                }
                Step::Sleep { host, .. } => {
                    self.begin(plan, index);
                    let outcome = self.begin_sleep(index, host, &survey)?;
                    self.conclude(index, step, outcome)?;
                }
            }
        }
    }

    /// Makes `plan` the journal's, if it is not yet, and tells of a step. Nothing is saved.
    fn begin(&mut self, plan: &Plan, index: usize) {
        let step = &plan.steps[index];
        let now = self.now();
        if self.journal_of(plan).is_none() {
            let steps = vec![Progress::Waiting; plan.steps.len()];
            self.ledger.journal = Some(Journal { steps, updated: now, plan: plan.clone() });
            if let Some(host) = &plan.emptying {
                self.ledger.state.emptying = Some(Emptying { host: host.clone(), since: now });
            }
        }
        (self.report)(&format!("step {} of {}: {}", index + 1, plan.steps.len(), step.title()));
        self.log(Event::Begun, step, &"");
    }

    /// Learns what became of the steps that a killed run had begun.
    pub fn settle(&mut self) -> Result<(), ApplyError> {
        let Some(journal) = self.ledger.journal.clone() else { return Ok(()) };
        for (index, step, progress) in journal.open() {
            (self.report)(&format!("an earlier run was cut short; finding out what became of: {}", step.title()));
            let limit = self.site.limits.moving;
            let outcome = match (step, progress) {
                (Step::Wake { .. }, _) => Outcome::NotStarted,
                (Step::Move { route, .. }, Progress::Sent { task }) => self.watch_move(route, task.as_deref(), limit),
                (Step::Move { route, .. }, _) => self.watch_move(route, None, limit),
                (Step::Sleep { host, .. }, progress) => self.watch_sleep(host, *progress != Progress::Begun),
            };
            if let Outcome::Failed(reason) = &outcome {
                tracing::warn!("that run failed to {}: {reason}", step.title());
            }
            // The journal keeps its time, so that settling a step does not make the rest of an old plan young again.
            self.note_outcome(index, step, outcome);
            self.ledger.save()?;
        }
        Ok(())
    }

    /// Records the outcome of a step of this run, in one write with all that follows from it.
    fn conclude(&mut self, index: usize, step: &Step, outcome: Outcome) -> Result<(), ApplyError> {
        self.record(index, step, outcome);
        Ok(self.ledger.save()?)
    }

    fn record(&mut self, index: usize, step: &Step, outcome: Outcome) {
        let now = self.now();
        self.ledger.journal.iter_mut().for_each(|journal| journal.updated = now);
        let lost = || Outcome::Failed("the request had no effect".into());
        self.note_outcome(index, step, if matches!(outcome, Outcome::NotStarted) { lost() } else { outcome });
    }

    fn note_outcome(&mut self, index: usize, step: &Step, outcome: Outcome) {
        match step {
            Step::Move { route, .. } => self.record_move(route, &outcome),
            Step::Sleep { host, .. } => self.record_sleep(host, &outcome),
            Step::Wake { .. } => {}
        }
        let progress = match outcome {
            Outcome::Done => {
                self.log(Event::Done, step, &"");
                Progress::Done
            }
            Outcome::NotStarted => Progress::Waiting,
            Outcome::Failed(reason) => {
                self.log(Event::Failed, step, &reason);
                Progress::Failed(reason)
            }
        };
        self.mark(index, progress);
    }

    fn mark(&mut self, index: usize, progress: Progress) {
        if let Some(entry) = self.ledger.journal.as_mut().and_then(|journal| journal.steps.get_mut(index)) {
            *entry = progress;
        }
    }

    fn advance(&mut self, index: usize, progress: Progress) -> Result<(), ApplyError> {
        self.mark(index, progress);
        Ok(self.ledger.save()?)
    }

    /// How far each of the plan's steps has come. Empty if none was begun.
    pub(crate) fn progress(&self, plan: &Plan) -> &[Progress] {
        self.journal_of(plan).map_or(&[], |journal| &journal.steps)
    }

    fn journal_of(&self, plan: &Plan) -> Option<&Journal> {
        self.ledger.journal.as_ref().filter(|journal| journal.plan == *plan && journal.steps.len() == plan.steps.len())
    }

    /// The plan's steps that are done, and those that are not. A plan that has failed is never taken up again.
    fn divide<'p>(&self, plan: &'p Plan) -> Result<(Numbered<'p>, Numbered<'p>), ApplyError> {
        let progress = self.progress(plan);
        for (step, progress) in plan.steps.iter().zip(progress) {
            if let Progress::Failed(reason) = progress {
                return Err(ApplyError::Failed { step: step.title(), reason: reason.clone() });
            }
        }
        Ok(plan.steps.iter().enumerate().partition(|(index, _)| progress.get(*index) == Some(&Progress::Done)))
    }

    fn check_age(&self, plan: &Plan) -> Result<(), ApplyError> {
        let (what, since) = self.journal_of(plan).map_or(("made", plan.made), |journal| ("left", journal.updated));
        let age = self.now().duration_since(since);
        let most = self.site.limits.plan_age;
        if age.abs() <= most {
            return Ok(());
        }
        let minutes = most.as_secs_f64() / 60.0;
        Err(ApplyError::Stale(format!("it was {what} at {since:.0}, and a plan keeps for {minutes} minutes")))
    }

    /// Surveys the cluster, and brings the state up to date with it.
    pub(crate) fn survey(&mut self, examine: Examine) -> Result<Survey, ApplyError> {
        let survey = self.site.survey(examine, &mut self.ledger.state)?;
        self.ledger.state.orders = self.site.folder.orders()?;
        self.ledger.save_if_possible();
        Ok(survey)
    }

    pub(crate) fn state(&self) -> &Standing {
        &self.ledger.state
    }

    fn now(&self) -> Timestamp {
        self.site.clock.now()
    }

    fn log(&self, event: Event, step: &Step, detail: &dyn ToString) {
        let detail = Some(detail.to_string()).filter(|detail| !detail.is_empty());
        self.site.folder.log(self.now(), event, json!({ "step": step, "detail": detail, "by": self.by }));
    }
}

/// Steps, each with its place in the plan.
type Numbered<'p> = Vec<(usize, &'p Step)>;
