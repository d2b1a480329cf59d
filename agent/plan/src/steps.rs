//! What the planner answers: steps in the order to take them, and what it could not do.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The planner's answer. Hosts and VMs are positions in the [`Fleet`](crate::Fleet).
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// Wakes, then placements and moves, then sleeps. Each step assumes that those before it are complete.
    pub steps: Vec<Step>,
    /// Each host's risk before and after the plan. A VM whose load is unknown counts at all its vCPUs.
    pub risks: Vec<Option<Change>>,
    /// For each host that stays on, what keeps it on; for one in maintenance, what keeps it from being emptied.
    pub blockers: Vec<Violation>,
    /// The rules that are still broken after the plan.
    pub unmet: Vec<Violation>,
    /// The hosts that stay above the limit, because no move that the rules allow relieves them.
    pub short_of_capacity: Vec<usize>,
}

impl Plan {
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
        host: usize,
        /// Why it is needed.
        reason: Reason,
    },
    /// Give an unplaced VM its first host.
    Place {
        /// The VM.
        vm: usize,
        /// Its host.
        host: usize,
    },
    /// Migrate a VM.
    Move(Move),
    /// Switch an empty host off.
    Sleep {
        /// The host.
        host: usize,
    },
}

/// One migration.
#[derive(Clone, Debug, PartialEq)]
pub struct Move {
    /// The VM.
    pub vm: usize,
    /// The host that it leaves.
    pub from: usize,
    /// The host that it goes to.
    pub to: usize,
    /// Why.
    pub reason: Reason,
    /// The risk of the host that it leaves; none under a policy that states no risk.
    pub from_risk: Option<Change>,
    /// The risk of the host that it goes to.
    pub to_risk: Option<Change>,
    /// The VM's predicted CPU Ready in percent, on the old host; none where it is unavailable.
    pub ready_before: Option<f32>,
    /// The same on the new host.
    pub ready_after: Option<f32>,
}

impl Move {
    /// A move that carries no figures.
    pub fn new(vm: usize, from: usize, to: usize, reason: Reason) -> Self {
        Self { vm, from, to, reason, from_risk: None, to_risk: None, ready_before: None, ready_after: None }
    }
}

/// A figure before and after a step or a plan.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// Before.
    pub before: f32,
    /// After.
    pub after: f32,
}

/// Why a step is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// A host is above the limit.
    Overload,
    /// The unmet demand that the step avoids is worth more than the step costs.
    Precaution,
    /// The step helps to empty a host, which can then sleep.
    Consolidation,
    /// A host is in maintenance.
    Maintenance,
    /// A VM needs its first host.
    Placement,
    /// This rule was broken.
    Rule(Rule),
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Overload => f.write_str("to bring a host under the limit"),
            Self::Precaution => f.write_str("to avoid expected unmet demand"),
            Self::Consolidation => f.write_str("to empty a host"),
            Self::Maintenance => f.write_str("to empty a host for maintenance"),
            Self::Placement => f.write_str("to place a new VM"),
            Self::Rule(rule) => write!(f, "to meet a rule: {rule}"),
        }
    }
}

/// Something that can forbid a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    /// A host or VM is not in the state that the step assumes.
    State,
    /// A host in maintenance takes no VM, and should hold none.
    Maintenance,
    /// A VM is no wider than its host.
    Width,
    /// A VM cannot go to this host.
    Barred,
    /// Allocated memory fits, after the reserve.
    Memory,
    /// VMs stay apart.
    AntiAffinity,
    /// VMs stay together.
    Affinity,
    /// A VM cannot move at all.
    Stuck,
    /// A VM that just moved stays put, and a host that just woke stays on.
    Cooldown,
    /// A plan has at most so many moves.
    MoveBudget,
    /// A host is never switched off.
    AlwaysOn,
    /// The other hosts can take over from those that fail.
    Spare,
    /// A majority of votes survives one more failure.
    Quorum,
    /// No move takes a host above the policy's limit.
    Cpu,
    /// No move takes a VM's predicted Ready above the limit.
    Ready,
    /// Emptying a host must save more than it costs.
    Cost,
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::State => "state",
            Self::Maintenance => "maintenance",
            Self::Width => "vCPU count",
            Self::Barred => "compatibility",
            Self::Memory => "memory",
            Self::AntiAffinity => "anti-affinity",
            Self::Affinity => "affinity",
            Self::Stuck => "immovable VM",
            Self::Cooldown => "cool-down",
            Self::MoveBudget => "move budget",
            Self::AlwaysOn => "always on",
            Self::Spare => "spare hosts",
            Self::Quorum => "quorum",
            Self::Cpu => "CPU",
            Self::Ready => "CPU Ready",
            Self::Cost => "cost",
        })
    }
}

/// A rule that is in the way, with a sentence that says so.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text}")]
pub struct Violation {
    /// The rule.
    pub rule: Rule,
    /// The host concerned, if it is one host.
    pub host: Option<usize>,
    /// The VM concerned, if it is one VM.
    pub vm: Option<usize>,
    /// The facts, with names.
    pub text: String,
}
