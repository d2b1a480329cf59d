//! The words that all share. Nothing here does any I/O.
//!
//! - A [`Survey`] is all that a hypervisor knows, as a value.
//! - [`Hypervisor`], [`Power`] and [`meter::Meter`] are what is asked of a driver, and [`DriverError`] how that fails.

mod error;
mod findings;
mod hypervisor;
mod machine;
pub mod meter;
mod needs;
mod power;
mod survey;

pub use error::DriverError;
pub use findings::{Culprit, Fault, Finding, Intent};
pub use hypervisor::{Examine, Hypervisor, Route, Task, Whereabouts, candidates, is_same_machine};
pub use machine::{Clock, Lock, Volume};
pub use needs::{Doubts, Facility, Need, Offers};
pub use power::{Current, LastCheck, Power, Reading};
pub use survey::{Guest, Hardware, Host, Survey, Votes, gib, one_line};
