//! The host's end of the link to a controller.
//!
//! A [`Host`] is a controller in this process, with its VMs known by id. A [`Link`] keeps a real controller in step
//! with one: it streams each step to both, and sends the whole state again whenever either side has restarted.
//! If the controller's board measures the host, its watch is started from the host's [`Twin`].

mod address;
mod client;
mod courier;
mod error;
mod greeter;
mod host;
mod ipmi_driver;
mod remote;
mod session;
mod stream;
#[cfg(test)]
mod tests;
mod twin;

pub use plimsoll_core::link::{Answer, Reason, Risk, Settings, Status, WatchStatus};

pub use self::address::Address;
pub use self::client::Counters;
pub use self::error::{Full, LinkError, OldSlot};
pub use self::host::{Host, Machine, Outlook, Sample, Vm};
pub use self::session::{Link, Step, status};
pub use self::twin::{Twin, WHOLE_HOST_ID, summed};
