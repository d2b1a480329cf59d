//! What can go wrong at this end of the link.

use std::io;

use plimsoll_bmc::ipmi::completion;
use plimsoll_core::link::{Refusal, VERSION};

/// Why a controller gave no usable reply.
#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error("no controller is attached")]
    NoController,
    #[error("cannot connect to the controller: {0}")]
    Connect(io::Error),
    #[error("the connection to the controller was lost: {0}")]
    Lost(io::Error),
    #[error("the controller does not answer; it may speak another protocol, such as mctp+, or have another client")]
    Silent,
    #[error("the controller has another key")]
    WrongKey,
    #[error("the controller uses no key: update it, and give it the same one")]
    Keyless,
    #[error("the BMC answers with completion code {0:#04x}{cause}", cause = likely_cause(*.0))]
    Ipmi(u8),
    #[error("the controller does not finish its sampling")]
    Stuck,
    #[error("the controller speaks versions {oldest} to {newest} of the link, and this program version {VERSION}")]
    Version { oldest: u8, newest: u8 },
    #[error("the controller refused a request: {0}")]
    Refused(Refusal),
    #[error("the controller's reply makes no sense to this program")]
    Unexpected,
    #[error("the controller has room for {capacity} VMs, and the host has {vms}")]
    TooManyVms { capacity: u16, vms: usize },
}

fn likely_cause(code: u8) -> &'static str {
    match code {
        completion::INVALID_COMMAND => {
            ": it has no controller, or has one under another `enterprise=` number or `commands=`"
        }
        completion::INVALID_LENGTH | completion::TOO_LONG => ": try a smaller `chunk=`",
        _ => "",
    }
}

impl LinkError {
    /// Whether a new connection or session is likely to help at once.
    pub(crate) fn is_restart(&self) -> bool {
        matches!(self, Self::Lost(_) | Self::Refused(Refusal::NoSession | Refusal::OutOfOrder))
    }
}

/// A [`Host`](crate::link::Host) has no room for another VM.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("a host may have at most {} VMs", crate::link::Host::MAX_VMS)]
pub struct Full;

/// A step came twice, or time ran backwards.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the step is not later than the last one")]
pub struct OldSlot;
