//! What a plan was asked for or needs, and cannot have.

use plimsoll_plan::Rule;
use plimsoll_site::{Finding, Standstill, one_line};
use serde::{Deserialize, Serialize};

/// One problem. A plan file holds its sentence alone, since that is all that a reader of the file needs.
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
#[serde(from = "String", into = "String")]
pub enum Problem {
    /// A host's state or load is unknown.
    #[error("{host} is unknown, so it is left alone: {}", one_line(why))]
    Unknown {
        /// The host.
        host: String,
        /// What was seen of it.
        why: String,
    },
    /// An agent has trouble of its own.
    #[error("the agent on {host} reports: {}", one_line(said))]
    Agent {
        /// Its host.
        host: String,
        /// Its words.
        said: String,
    },
    /// Nothing may be changed.
    #[error("nothing is moved or switched off: {0}")]
    Standstill(Standstill),
    /// A switch or an agent does not work.
    #[error("{0}")]
    Unusable(Finding),
    /// Guests cannot leave a host for want of memory.
    #[error(
        "to empty {host}, shut down the {gib:.0} GiB of guests that find no room, or as much on another host; `memory_overcommit` in [rules] makes room too, once a pilot has measured their use for three days"
    )]
    NoRoom {
        /// The host in maintenance.
        host: String,
        /// Their memory.
        gib: f64,
    },
    /// `--keep` is not reached.
    #[error("this plan leaves {left} hosts in use, not {kept}; the notes say why")]
    MoreHosts {
        /// The hosts in use after the plan.
        left: usize,
        /// Those that were asked for.
        kept: u32,
    },
    /// A rule is not met.
    #[error("{}", one_line(said))]
    Rule {
        /// The rule.
        rule: Rule,
        /// The host on which it is not, if it is one host.
        host: Option<String>,
        /// The planner's words.
        said: String,
    },
    /// Any problem, read back from a file.
    #[error("{}", one_line(.0))]
    Worded(String),
}

impl Problem {
    /// The host that it concerns, if it is one host.
    #[must_use]
    pub fn host(&self) -> Option<&String> {
        match self {
            Self::Unknown { host, .. } | Self::Agent { host, .. } | Self::NoRoom { host, .. } => Some(host),
            Self::Rule { host, .. } => host.as_ref(),
            Self::Standstill(_) | Self::Unusable(_) | Self::MoreHosts { .. } | Self::Worded(_) => None,
        }
    }

    /// The host, if the problem is that it is unknown.
    #[must_use]
    pub fn unknown_host(&self) -> Option<&str> {
        if let Self::Unknown { host, .. } = self { Some(host) } else { None }
    }
}

impl From<String> for Problem {
    fn from(sentence: String) -> Self {
        Self::Worded(sentence)
    }
}

impl From<Problem> for String {
    fn from(problem: Problem) -> Self {
        one_line(&problem.to_string())
    }
}

/// A plan is the same before it is saved and after.
impl PartialEq for Problem {
    fn eq(&self, other: &Self) -> bool {
        String::from(self.clone()) == String::from(other.clone())
    }
}
