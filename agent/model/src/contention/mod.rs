//! Fits core's CPU Ready predictor. A [`Learner`] follows one host step by step, a [`Replay`] runs one per host over a
//! trace, and [`Placements`] answers for VMs that have never shared a host. [`select`] finds the regressors that
//! suit a fleet.
//!
//! Every trace given to this module must hold usage. Demand contains the wait that is being predicted.

mod episodes;
mod hosts;
mod learner;
mod moments;
mod placements;
mod replay;
mod samples;
pub mod select;
mod selection;

pub use episodes::{Episode, episodes};
pub use hosts::{names_no_host, reading};
pub use learner::Learner;
pub use placements::{Curve, Placements};
pub use replay::Replay;
pub use samples::{Candidate, Samples, Series};
pub use selection::{Selection, SelectionError};
