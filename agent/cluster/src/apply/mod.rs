//! Carries out a plan, one step at a time, so that it can be killed at any moment and run again.
//!
//! Each step is checked against a fresh survey, entered in the journal, requested, and then confirmed by looking.
//! A run that finds a step begun first learns what became of it, and repeats it only if it never happened.

mod checks;
mod moving;
mod release;
mod sleeping;
#[cfg(test)]
mod tests;
mod waking;

use jiff::Timestamp;
use serde_json::json;

use crate::hypervisor::Examine;
use crate::inventory::Inventory;
use crate::ledger::Ledger;
use crate::plan::{Plan, Step};
use crate::site::Site;
use crate::state::{Journal, Progress, State};
use crate::{DriverError, FileError};

/// Why a plan was not carried out to its end.
#[derive(Debug, thiserror::Error)]
pub enum ApplyError {
    /// Another run is acting.
    #[error("another apply, wake or pilot is acting on this cluster; only one may at a time")]
    Busy,
    /// The cluster is no longer the one that the plan was made for.
    #[error("the plan is stale: {0}; make a new one")]
    Stale(String),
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
    ledger: Ledger,
    report: &'a dyn Fn(&str),
}

impl<'a> Session<'a> {
    /// Takes the right to act. `report` hears of each thing done.
    pub fn open(site: &'a Site, report: &'a dyn Fn(&str)) -> Result<Self, ApplyError> {
        Ok(Self { site, ledger: site.folder.ledger()?.ok_or(ApplyError::Busy)?, report })
    }

    /// Settles what an earlier run left, and checks that `plan` still fits the cluster. Begins nothing.
    /// Returns the number of its steps that are done already.
    pub fn admit(&mut self, plan: &Plan) -> Result<usize, ApplyError> {
        self.settle()?;
        let done = self.done(plan)?;
        if done < plan.steps.len() {
            let awaited = |host: &str| self.state().handovers.values().any(|handover| handover.route.to == host);
            let matters = |host: &&str| awaited(host) || plan.steps[done..].iter().any(|step| step.touches(host));
            let hosts: Vec<&str> = plan.hosts.iter().map(|host| &*host.name).filter(matters).collect();
            let inventory = self.survey(Examine::Only(&hosts))?;
            self.hand_over_late(&inventory);
            self.check_age(plan)?;
            checks::still_fits(plan, done, &inventory)?;
        }
        Ok(done)
    }

    /// Carries out the steps of an admitted plan that are not done, and stops at the first that is unsafe or fails.
    pub fn run(&mut self, plan: &Plan) -> Result<(), ApplyError> {
        let done = self.done(plan)?;
        for step in &plan.steps[..done] {
            self.follow_through(step)?;
        }
        for (index, step) in plan.steps.iter().enumerate().skip(done) {
            self.check_age(plan)?;
            let inventory = self.check(plan, index).inspect_err(|error| self.log("refused", step, error))?;
            let journal = Journal { done: index, progress: Progress::Waiting, updated: self.now(), plan: plan.clone() };
            self.ledger.state.journal = Some(journal);
            (self.report)(&format!("step {} of {}: {}", index + 1, plan.steps.len(), step.title()));
            self.log("begun", step, &"");
            let outcome = match step {
                Step::Wake { host, .. } => self.begin_wake(host)?,
                Step::Move { route, .. } => self.begin_move(route)?,
                Step::Sleep { host, .. } => self.begin_sleep(host, &inventory)?,
            };
            let now = self.now();
            self.ledger.state.journal.iter_mut().for_each(|journal| journal.updated = now);
            let lost = || Outcome::Failed("the request had no effect".into());
            self.conclude(step, if matches!(outcome, Outcome::NotStarted) { lost() } else { outcome })?;
            self.done(plan)?;
            self.follow_through(step)?;
        }
        Ok(())
    }

    /// Learns what became of a step that a killed run had begun.
    pub(crate) fn settle(&mut self) -> Result<(), ApplyError> {
        let Some(Journal { done, progress, plan, .. }) = self.ledger.state.journal.clone() else { return Ok(()) };
        let (Progress::Begun | Progress::Sent { .. }, Some(step)) = (&progress, plan.steps.get(done)) else {
            return Ok(());
        };
        (self.report)(&format!("an earlier run was cut short; finding out what became of: {}", step.title()));
        let outcome = match (step, progress) {
            (Step::Wake { .. }, _) => Outcome::NotStarted,
            (Step::Move { route, .. }, Progress::Sent { task }) => self.watch_move(route, task.as_deref()),
            (Step::Move { route, .. }, _) => self.watch_move(route, None),
            (Step::Sleep { host, .. }, progress) => self.watch_sleep(host, progress != Progress::Begun),
        };
        if let Outcome::Failed(reason) = &outcome {
            tracing::warn!("that run failed to {}: {reason}", step.title());
        }
        // The journal keeps its time, so that settling a step does not make the rest of an old plan young again.
        self.conclude(step, outcome)
    }

    /// Records an outcome, in one write with all that follows from it.
    fn conclude(&mut self, step: &Step, outcome: Outcome) -> Result<(), ApplyError> {
        match step {
            Step::Move { route, .. } => self.record_move(route, &outcome),
            Step::Sleep { host, .. } => self.record_sleep(host, &outcome),
            Step::Wake { .. } => {}
        }
        let progress = match outcome {
            Outcome::Done => {
                self.log("done", step, &"");
                self.ledger.state.journal.iter_mut().for_each(|journal| journal.done += 1);
                Progress::Waiting
            }
            Outcome::NotStarted => Progress::Waiting,
            Outcome::Failed(reason) => {
                self.log("failed", step, &reason);
                Progress::Failed(reason)
            }
        };
        self.advance(progress)
    }

    fn advance(&mut self, progress: Progress) -> Result<(), ApplyError> {
        if let Some(journal) = &mut self.ledger.state.journal {
            journal.progress = progress;
        }
        Ok(self.ledger.save()?)
    }

    fn follow_through(&mut self, step: &Step) -> Result<(), ApplyError> {
        if let Step::Move { route, .. } = step { self.hand_over(&route.vm, self.site.limits.settle) } else { Ok(()) }
    }

    fn journal_of(&self, plan: &Plan) -> Option<&Journal> {
        self.ledger.state.journal.as_ref().filter(|journal| journal.plan == *plan)
    }

    /// How many of the plan's steps are done. A plan that has failed is never taken up again.
    fn done(&self, plan: &Plan) -> Result<usize, ApplyError> {
        let Some(journal) = self.journal_of(plan) else { return Ok(0) };
        match (&journal.progress, plan.steps.get(journal.done)) {
            (Progress::Failed(reason), Some(step)) => {
                Err(ApplyError::Failed { step: step.title(), reason: reason.clone() })
            }
            _ => Ok(journal.done.min(plan.steps.len())),
        }
    }

    /// How many of the plan's steps are done, and whether the next one failed.
    pub(crate) fn tally(&self, plan: &Plan) -> (usize, bool) {
        self.journal_of(plan)
            .map_or((0, false), |journal| (journal.done, matches!(journal.progress, Progress::Failed(_))))
    }

    fn check_age(&self, plan: &Plan) -> Result<(), ApplyError> {
        let (what, since) = self.journal_of(plan).map_or(("made", plan.made), |journal| ("left", journal.updated));
        let (age, most) = (self.now().duration_since(since), self.site.limits.plan_age);
        if age.abs() <= most {
            return Ok(());
        }
        let minutes = most.as_secs_f64() / 60.0;
        Err(ApplyError::Stale(format!("it was {what} at {since:.0}, and a plan keeps for {minutes} minutes")))
    }

    /// Surveys the cluster, and brings the state up to date with it.
    pub(crate) fn survey(&mut self, examine: Examine) -> Result<Inventory, ApplyError> {
        let inventory = self.site.survey(examine, &mut self.ledger.state)?;
        self.ledger.save()?;
        Ok(inventory)
    }

    pub(crate) fn state(&self) -> &State {
        &self.ledger.state
    }

    fn now(&self) -> Timestamp {
        self.site.clock.now()
    }

    fn log(&self, event: &str, step: &Step, detail: &dyn ToString) {
        let detail = Some(detail.to_string()).filter(|detail| !detail.is_empty());
        self.site.folder.log(self.now(), event, json!({ "step": step, "detail": detail }));
    }
}
