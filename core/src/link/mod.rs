//! The link between a host and its controller, as `docs/link.md` specifies it byte by byte.
//!
//! A [`Controller`] turns each whole [`Request`] into a whole [`Reply`], and samples between messages in bounded
//! slices. On a byte stream, [`frame()`] and [`Deframer`] mark where messages begin and end.
//!
//! With a [`Watch`], a controller also computes the risk from what its board measures, and so needs no word from the host.

mod assessment;
pub mod checksum;
mod controller;
mod envelope;
mod extension;
mod frame;
mod ledger;
mod message;
mod reading;
mod resident;
mod session;
mod settings;
mod status;
mod table;
#[cfg(test)]
mod tests;
mod wake;
mod watch;

pub use self::controller::{Controller, Pins};
pub use self::envelope::{Header, MAX_MESSAGE, VERSION};
pub use self::extension::Extension;
pub use self::frame::{Deframer, FrameError, MAX_FRAME, frame};
pub use self::message::{Answer, Measurement, Page, Reason, Refusal, Reply, Request, Risk};
pub use self::reading::{Reading, Source, State};
pub use self::resident::Resident;
pub use self::settings::Settings;
pub use self::status::{Counters, Status, Timings};
pub use self::table::Entry;
pub use self::wake::{MAX_WAKE_SECONDS, Power, WakeDelay};
pub use self::watch::{
    BadUtilization, MAX_SAVED, Pace, RestoreError, Terms, Utilization, WHOLE_HOST, Watch, WatchStatus,
};
