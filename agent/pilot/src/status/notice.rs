//! Something that needs a person, and its cause.

use plimsoll_act::Problem;
use plimsoll_plan::Rule;
use serde::{Deserialize, Serialize};

use super::Tone;

/// All that has one cause.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Notice {
    /// How much it matters.
    pub tone: Tone,
    /// What kind of thing it is.
    pub cause: Cause,
    /// In a few words.
    pub title: String,
    /// The cause, or what to do.
    pub detail: String,
    /// Further cases of it, and what stands in the way.
    pub more: Vec<String>,
    /// The hosts that it concerns, the worst first.
    pub hosts: Vec<String>,
    /// The console's page about it.
    pub page: Option<String>,
    /// The VM or host that `release` would free.
    pub hold: Option<String>,
}

/// Of two notices with one tone, the one whose cause comes first here is the graver.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The state cannot be read, no pilot runs, or a part of it has failed.
    Pilot,
    /// The hypervisor does not answer.
    Reading,
    /// The last reading is too long ago.
    Old,
    /// Hosts do not answer.
    Silent,
    /// Hosts are short of memory.
    Memory,
    /// Hosts are out of CPU, or may soon be.
    Cpu,
    /// A host in maintenance cannot be emptied, or must not go down.
    Drain,
    /// The hosts could not take over from a failure.
    Spare,
    /// There is no plan, or the last one stopped.
    Plan,
    /// A plan waits for approval.
    Waiting,
    /// The pilot is paused.
    Paused,
    /// A roll needs a person.
    Roll,
    /// A failure has left a hold.
    Held,
    /// The hypervisor has hosts that the cluster file lacks.
    Unlisted,
    /// A rule is not met.
    Rule,
    /// The history or the webhook does not work.
    Upkeep,
    /// A host is safe to reboot.
    Vacant,
    /// It is only good to know.
    Remark,
}

/// A problem of the last plan.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Unsolved {
    pub(super) cause: Cause,
    /// For a notice of its own, if no other has its cause.
    pub(super) title: String,
    pub(super) host: Option<String>,
    pub(super) text: String,
}

impl Unsolved {
    pub(crate) fn of(problem: &Problem) -> Self {
        let (cause, title) = match problem {
            Problem::Unknown { .. } => (Cause::Silent, "A host's load is unknown".into()),
            Problem::Agent { .. } => (Cause::Rule, "An agent has trouble".into()),
            Problem::Standstill(_) => (Cause::Rule, "The pilot can only watch this cluster".into()),
            Problem::Unusable(_) => (Cause::Rule, "A switch or an agent does not work".into()),
            Problem::NoRoom { .. } => (Cause::Drain, "A host cannot be emptied".into()),
            Problem::Rule { rule, .. } => match rule {
                Rule::Maintenance => (Cause::Drain, "A host cannot be emptied".into()),
                Rule::Spare => (Cause::Spare, "The plan would leave no spare".into()),
                Rule::Quorum => (Cause::Rule, "Quorum is at risk".into()),
                Rule::Cpu => (Cause::Cpu, "A host stays above the risk limit".into()),
                Rule::Memory => (Cause::Memory, "A host has too little memory for its VMs".into()),
                rule => (Cause::Rule, format!("A rule is not met: {rule}")),
            },
            Problem::MoreHosts { .. } | Problem::Worded(_) => (Cause::Rule, "The plan leaves a problem".into()),
        };
        Self { cause, title, host: problem.host().cloned(), text: problem.clone().into() }
    }
}
