//! What the planner answers: steps in the order to take them, and what it could not do.

use std::fmt;

use crate::{GuestId, HostId, PerHost, Rule, Violation};

/// The planner's answer.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// Wakes, then placements and moves, then sleeps. Each step assumes that those before it are complete.
    pub steps: Vec<Step>,
    /// Each host's risk before and after the plan.
    pub risks: PerHost<Change>,
    /// For each host that stays on, what keeps it on; for one in maintenance, what keeps it from being emptied.
    pub blockers: Vec<(HostId, Violation)>,
    /// The rules that are still broken after the plan.
    pub unmet: Vec<Violation>,
    /// What holds the guests that break them.
    pub obstacles: Vec<Violation>,
    /// The guests that cannot leave a host in maintenance, or return to their home, each with the reason.
    pub left_behind: Vec<(GuestId, Violation)>,
    /// The hosts that stay above the limit, each with what holds its busiest guest.
    pub overloaded: Vec<(HostId, Violation)>,
    /// The hosts that the plan leaves on, though nothing needs them.
    pub idle: Vec<HostId>,
    /// The guests that N+1 cannot protect, since no other host could run them.
    pub exempt: Vec<GuestId>,
}

impl Plan {
    /// Adds the plan for another cluster, whose hosts are those that it `has`.
    pub(crate) fn join(&mut self, other: Self, has: impl Fn(HostId) -> bool) {
        let Self { steps, risks, blockers, unmet, obstacles, left_behind, overloaded, idle, exempt } = other;
        self.steps.extend(steps);
        self.steps.sort_by_key(|step| (!matches!(step, Step::Wake { .. }), matches!(step, Step::Sleep { .. })));
        risks.entries().filter(|(host, _)| has(*host)).for_each(|(host, risk)| self.risks[host] = *risk);
        self.blockers.extend(blockers);
        self.unmet.extend(unmet);
        self.obstacles.extend(obstacles);
        self.left_behind.extend(left_behind);
        self.overloaded.extend(overloaded);
        self.idle.extend(idle);
        self.exempt.extend(exempt);
    }

    /// The moves among the steps.
    pub fn moves(&self) -> impl Iterator<Item = &Move> {
        self.steps.iter().filter_map(|step| if let Step::Move(moved) = step { Some(moved) } else { None })
    }
}

/// One thing to do.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Switch a host on, and wait for it.
    Wake {
        /// The host.
        host: HostId,
        /// Why it is needed.
        reason: Reason,
    },
    /// Give an unplaced VM its first host.
    Place {
        /// The VM.
        guest: GuestId,
        /// Its host.
        host: HostId,
    },
    /// Migrate a VM.
    Move(Move),
    /// Switch an empty host off.
    Sleep {
        /// The host.
        host: HostId,
    },
}

/// One migration.
#[derive(Clone, Debug, PartialEq)]
pub struct Move {
    /// The VM.
    pub guest: GuestId,
    /// The host that it leaves.
    pub from: HostId,
    /// The host that it goes to.
    pub to: HostId,
    /// Why.
    pub reason: Reason,
    /// The risk of the host that it leaves.
    pub from_risk: Change,
    /// The risk of the host that it goes to.
    pub to_risk: Change,
    /// The guest's predicted CPU Ready in percent, on the old host and on the new.
    pub ready: Change,
}

impl Move {
    /// A move that carries no figures.
    pub fn new(guest: GuestId, from: HostId, to: HostId, reason: Reason) -> Self {
        let unknown = Change::default();
        Self { guest, from, to, reason, from_risk: unknown, to_risk: unknown, ready: unknown }
    }
}

/// A figure before and after a step or a plan. None is unknown, or not stated by the policy.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Change {
    /// Before.
    pub before: Option<f32>,
    /// After.
    pub after: Option<f32>,
}

/// Why a step is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    /// A host is above the limit.
    Overload,
    /// The unmet demand that the step avoids is worth more than the step costs.
    Precaution,
    /// The step helps to empty a host, which can then sleep.
    Consolidation,
    /// The step evens out the hosts that are on.
    Sharing,
    /// The host takes over from a hungrier one.
    Frugality,
    /// A host is in maintenance.
    Maintenance,
    /// A VM goes back to the host that it left for maintenance.
    Return,
    /// A VM needs its first host.
    Placement,
    /// The step makes room for another guest.
    Room,
    /// This rule was broken.
    Rule(Rule),
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Overload => f.write_str("to bring a host under the limit"),
            Self::Precaution => f.write_str("to avoid expected unmet demand"),
            Self::Consolidation => f.write_str("to empty a host"),
            Self::Sharing => f.write_str("to share the load"),
            Self::Frugality => f.write_str("to take over from a host that draws more"),
            Self::Room => f.write_str("to make room for another VM"),
            Self::Maintenance => f.write_str("to empty a host for maintenance"),
            Self::Return => f.write_str("to bring it back after maintenance"),
            Self::Placement => f.write_str("to place a new VM"),
            Self::Rule(rule) => write!(f, "to meet a rule: {rule}"),
        }
    }
}
