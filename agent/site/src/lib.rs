//! The words that all share. Nothing here does any I/O.
//!
//! - A [`Survey`] is all that a hypervisor knows, as a value.
//! - The [`Standing`] is what Plimsoll remembers and has been asked. With a survey it gives each [`HostState`].
//! - [`Obstacle`], [`Bar`] and [`Duty`] are why things stay as they are, and an [`Event`] is what has happened.
//! - [`Hypervisor`], [`Power`] and [`meter::Meter`] are what is asked of a driver, and [`DriverError`] how that fails.

mod error;
mod event;
mod findings;
mod health;
mod host_state;
mod hypervisor;
mod limits;
mod machine;
pub mod meter;
mod needs;
mod orders;
mod power;
mod reasons;
mod standing;
mod survey;

pub use error::{Cause, DriverError};
pub use event::Event;
pub use findings::{Culprit, Fault, Finding, Intent};
pub use health::{Ailment, Hazard};
pub use host_state::{Condition, HostState, Maintenance, PowerState, Sighting};
pub use hypervisor::{Abilities, Examine, Hypervisor, Route, Task, Whereabouts, candidates, is_same_machine};
pub use limits::{Limits, minutes};
pub use machine::{Boot, Clock, Lock, Volume};
pub use needs::{Doubts, Facility, Need, Offers};
pub use orders::{Aim, Order, Orders, Reservation};
pub use power::{Current, LastCheck, Power, Reading, Vitals};
pub use reasons::{Bar, Duty, Obstacle, Omission, Standstill};
pub use standing::{Emptying, Handover, Hold, Home, Phase, Sleeper, Standing};
pub use survey::{Guest, Hardware, Host, MOST_MEMORY_USED, Survey, Votes, gib, one_line};
