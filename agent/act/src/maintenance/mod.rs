//! Maintenance: of one host for a person who waits, or of all hosts in turn.
//!
//! - `gate` says whether hosts may go down, and whether they are well again.
//! - `moves` empties a host and refills it.
//! - `roll` is the stored goal of taking all hosts in turn, and `roller` pursues it, with the operator's `command`.
//! - `rehearsal` says beforehand what a roll would do, and `window` when it would be felt least.

mod command;
mod gate;
mod moves;
mod rehearsal;
mod roll;
mod roller;
mod window;

use plimsoll_site::DriverError;

pub use self::command::Failure;
pub use self::moves::{Homecoming, Vacancy};
pub use self::rehearsal::{Foresight, Rehearsal, Wave};
pub use self::roll::{Course, Job, Roll, Stage, Turn, Word};
pub use self::roller::Roller;
pub use self::window::Window;
use crate::{ApplyError, FileError, PlanError};

/// Why maintenance does not go on.
#[derive(Debug, thiserror::Error)]
pub enum MaintenanceError {
    /// There is no plan.
    #[error(transparent)]
    Plan(#[from] PlanError),
    /// A plan was not carried out.
    #[error(transparent)]
    Apply(#[from] ApplyError),
    /// The cluster could not be asked.
    #[error(transparent)]
    Driver(#[from] DriverError),
    /// The state could not be read or saved.
    #[error(transparent)]
    File(#[from] FileError),
    /// It would not be safe, or is not what the roll allows now.
    #[error("{0}")]
    Refused(String),
}
