//! How many hosts a history needs, which can go, and what that saves.
//!
//! A [`Case`] is today's fleet with its history, perhaps changed by [`WhatIf`]s. [`size`] finds the fewest hosts that
//! carry it, and [`Proposal`] says how to get there. A [`Study`] does both for every cluster, and for each
//! [`Model`] that could be bought. [`rightsize()`] does the like for each VM, and
//! [`place()`] finds a host for a new one.

mod case;
mod count;
mod growth;
mod held;
mod loads;
mod measure;
mod misfit;
mod moves;
mod packing;
mod place;
mod profiles;
mod proposal;
mod provision;
mod purchase;
mod rightsize;
mod savings;
mod shelf;
mod stage;
mod study;
mod today;
mod what_if;

pub use case::{Case, Doubt};
pub use count::{Answer, Cause, Check, Piloting, Request, Sizing, Trial, size};
pub use growth::{Resource, Room, Trend};
pub use held::Tie;
pub use measure::{Episode, Outcome};
pub use misfit::Misfit;
pub use moves::Transfer;
pub use place::{Berth, place};
pub use proposal::{Failure, HostUse, Proposal, Sleeping, Storage};
pub use purchase::{Bill, Model, Purchase};
pub use rightsize::{Advice, Hindsight, Verdict, hindsight, rightsize};
pub use savings::{Saving, YearOfHosts};
pub use shelf::Floor;
pub use study::{Finding, Scenario, Study, Variants};
pub use what_if::WhatIf;

/// Why a question has no answer.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SizingError {
    /// The history cannot be split into days to choose on and days to check on.
    #[error("there are only {0} samples of history; give it days, and better two weeks")]
    TooShort(usize),
    /// No VM has both a sample and a place in today's fleet.
    #[error("none of the cluster's VMs is in the history")]
    NoMatch,
    /// The files do not go together.
    #[error(transparent)]
    Picture(#[from] crate::PictureError),
    /// This host does not answer.
    #[error(
        "{0} does not answer, so it is unknown what it runs and what the cluster needs it for. Bring it back, or pass --lose {0} if it is gone for good"
    )]
    Silent(String),
    /// A what-if does not fit the cluster.
    #[error("{0}")]
    WhatIf(String),
    /// More hosts do not help.
    #[error("no number of hosts is enough: even on {hosts}, {why}")]
    Hopeless {
        /// The most that were tried.
        hosts: usize,
        /// What was wrong with those.
        why: String,
    },
    /// The cluster of this name has no answer.
    #[error("in {0}, {1}")]
    Within(String, Box<SizingError>),
    /// The pilot could not be replayed.
    #[error("{0}")]
    Replay(String),
}
