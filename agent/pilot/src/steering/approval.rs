//! Puts plans before a person, and carries out those that they approve.

use std::collections::BTreeSet;

use anyhow::Result;
use jiff::SignedDuration;
use plimsoll_act::{ApplyError, HostView, PILOT, PilotError, Plan, Step};
use plimsoll_site::Event;

use super::Steering;
use crate::board::{Part, lock};
use crate::proposal::{self, Proposal, Verdict, is_overtaken};
use crate::words::count;

impl Steering {
    /// Puts a plan before a person. One that they may be reading stays until it is too old to be carried out.
    pub(super) fn offer(&self, mut plan: Plan, urgent: &BTreeSet<String>) {
        let shared = &self.shared;
        let id = proposal::id(&plan);
        let keeps =
            SignedDuration::from_secs_f64(shared.cluster().acting.plan_minutes * 60.0) - self.shared.options.every;
        let mut place = lock(&shared.proposal);
        let is_same = place.as_ref().is_some_and(|old| proposal::id(&old.plan) == id);
        let is_approved = matches!(*place, Some(Proposal { verdict: Some(Verdict::ApprovedBy(_)), .. }));
        let is_being_read = place.as_ref().is_some_and(|old| {
            let is_same_situation = old.plan.hosts.iter().map(situation).eq(plan.hosts.iter().map(situation));
            old.verdict.is_none() && plan.made < old.plan.made + keeps && is_same_situation
        });
        let standing = shared.desk().status().unwrap_or_default().standing;
        let is_withdrawn = place.as_ref().is_some_and(|old| is_overtaken(&old.plan, &standing, &shared.cluster()));
        let is_rejected = |step: &Step| step.aim().is_some_and(|aim| standing.orders.rejected.contains_key(&aim));
        if urgent.is_empty() && plan.steps.iter().all(is_rejected) {
            plan.steps.clear();
        }
        let misses_relief = place
            .as_ref()
            .is_some_and(|old| urgent.iter().any(|host| plan.takes_from(host) && !old.plan.takes_from(host)));
        let was_waiting = is_same && place.as_ref().is_some_and(|old| old.verdict.is_none());
        if !is_approved && (is_same || !is_being_read || misses_relief || is_withdrawn || plan.steps.is_empty()) {
            if !was_waiting && !plan.steps.is_empty() {
                let detail = format!(
                    "a plan of {} waits for approval: {}",
                    count(plan.steps.len(), "step"),
                    proposal::deeds(&plan)
                );
                tracing::info!("{detail}");
                shared.desk().note(Event::Proposed, PILOT, &detail);
            }
            let new = (!plan.steps.is_empty()).then(|| Proposal::new(plan, None));
            let failure = Proposal::replace(&mut place, new, &shared.state_folder).err();
            shared.trouble(
                Part::Proposal,
                failure.map(|error| format!("the plan cannot be saved for approval: {error}")),
            );
        }
        shared.board().seen.course = place.as_ref().map(Proposal::course);
    }

    pub(super) fn approved(&self) -> Option<(Plan, String)> {
        match lock(&self.shared.proposal).as_ref().filter(|_| self.shared.world.now() >= self.busy_until)? {
            Proposal { verdict: Some(Verdict::ApprovedBy(by)), plan, .. } => Some((plan.clone(), by.clone())),
            _ => None,
        }
    }

    /// The approval stays on the disk until the plan has ended, so a pilot that is killed meanwhile takes it up again.
    pub(super) fn run_approved(&mut self, plan: &Plan, by: &str) -> Result<(), PilotError> {
        let outcome = self.carry_out(plan, Some(by));
        if matches!(outcome, Err(PilotError::Apply(ApplyError::Busy))) {
            self.busy_until = self.shared.world.now() + SignedDuration::from_secs(10);
            return outcome;
        }
        let mut place = lock(&self.shared.proposal);
        if let Err(error) = Proposal::replace(&mut place, None, &self.shared.state_folder) {
            tracing::warn!("cannot remove the plan that has ended: {error}");
            *place = None;
        }
        // The person wanted something done, so a plan that no longer fits is followed by one that does.
        self.shared.board().wants_plan |= outcome.is_err();
        if outcome.is_err() {
            self.shared.desk().note(
                Event::Refused,
                by,
                &format!("the approved plan to {} was not carried out to its end", proposal::deeds(plan)),
            );
        }
        outcome
    }
}

/// What an old plan must have in common with a new one, to be of any use still.
fn situation(host: &HostView) -> impl PartialEq + use<'_> {
    (&host.name, host.state, host.vms.iter().map(|vm| &vm.id).collect::<BTreeSet<_>>())
}
