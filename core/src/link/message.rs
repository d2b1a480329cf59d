//! What a host and its controller say to each other. The order of fields and variants is the wire format, so enums
//! grow only at the end, and any other change needs a new [`VERSION`](super::VERSION).

use serde::{Deserialize, Serialize};

use super::{Extension, Pace, Resident, Settings, Status, Terms, WatchStatus};
use crate::contention::{Predictor, Ready};
use crate::correction::Correction;
use crate::sampler::Estimate;
use crate::units::{Cores, Moment, Probability, Slot};

/// What a [`Request`] carries of a VM: all of it, or nothing yet.
pub trait Cargo {
    /// What it carries of the VM's extension.
    type Extension;
}

impl Cargo for Resident {
    type Extension = Extension;
}

impl Cargo for () {
    type Extension = ();
}

/// From the host. `V` is other than [`Resident`] only inside a controller, which leaves a VM unread at first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(clippy::large_enum_variant, reason = "there is no allocator to box a variant with")]
pub enum Request<V: Cargo = Resident> {
    /// Starts a session with an empty table. Only the wake delay, the watch and the counters carry over.
    Hello,
    /// Asks for the controller's [`Status`].
    Status,
    /// Asks for the [`Answer`].
    Answer,
    /// Asks for one page of the VMs' predicted CPU Ready.
    Ready {
        /// The step of the horizon, from 0.
        step: u8,
        /// The index of the page's first VM.
        first: u16,
    },
    /// Replaces the settings.
    Configure(Settings),
    /// Replaces the VM at `index`, or adds one just after the last. A message holds only the
    /// [plain](Resident::plain) VM: see [`Resident::requests`].
    Install {
        /// Its place in the table, or [`WHOLE_HOST`](super::WHOLE_HOST).
        index: u16,
        /// The VM.
        vm: V,
    },
    /// Removes every VM from index `vms` on.
    Truncate {
        /// How many VMs stay.
        vms: u16,
    },
    /// Replaces the coefficients that predict CPU Ready.
    Predictor(Option<Predictor>),
    /// Replaces the host's correction.
    Correction(Correction),
    /// Steps the filters of some VMs. A step may take several of these.
    Samples {
        /// When the samples were taken.
        moment: Moment,
        /// The samples.
        samples: Page<Measurement, { Measurement::PER_PAGE }>,
    },
    /// Ends a step. A VM that got no sample has a gap.
    Commit {
        /// When the samples were taken.
        moment: Moment,
        /// How many VMs the host runs, whether they are in the table or not.
        vms: u32,
        /// Whether to compute a new [`Answer`].
        assess: bool,
    },
    /// Sets the wake delay in seconds, or clears it.
    Wake(Option<u32>),
    /// The published vectors show 12 as a kind that no controller knows, so it is never used.
    Never(Never),
    /// Gives the VM at `index` its model's response.
    Extend {
        /// Its place in the table.
        index: u16,
        /// What [`Request::Install`] left out.
        extension: V::Extension,
    },
    /// Asks for the [`WatchStatus`].
    Watch,
    /// Puts the model that was installed at [`WHOLE_HOST`](super::WHOLE_HOST) to use.
    Arm {
        /// How, and until when.
        terms: Terms,
        /// What its risk is corrected by.
        correction: Correction,
    },
    /// Sets the watch's clock and settings.
    Pace(Pace),
}

/// What no message can hold.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Never {}

/// The number of kinds of [`Request`], and the one among them that is never used.
pub(super) const KINDS: u8 = 17;
pub(super) const UNUSED_KIND: u8 = 12;

impl<V: Cargo> Request<V> {
    /// Whether it changes nothing, and so needs no session.
    pub(super) fn is_query(&self) -> bool {
        matches!(self, Self::Status | Self::Answer | Self::Ready { .. } | Self::Watch)
    }
}

/// From the controller.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
#[allow(clippy::large_enum_variant, reason = "there is no allocator to box a variant with")]
pub enum Reply {
    /// The request's version is not spoken here. This reply has the same bytes in every version.
    WrongVersion {
        /// The oldest version that is.
        oldest: u8,
        /// The newest.
        newest: u8,
    },
    /// The request changed nothing.
    Refused(Refusal),
    /// The request took effect.
    Done,
    /// The session has started.
    Welcome {
        /// How many VMs the table holds.
        capacity: u16,
    },
    /// See [`Request::Status`].
    Status(Status),
    /// See [`Request::Answer`].
    Answer(Answer),
    /// See [`Request::Ready`]. `None` is *unavailable*, and an empty page is the end.
    Ready(Page<Option<Ready>, 32>),
    /// See [`Request::Watch`].
    Watch(WatchStatus),
}

/// Why a request was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says it")]
pub enum Refusal {
    #[error("it has no such session: it has restarted, or another host has taken it over")]
    NoSession,
    #[error("the sequence number is neither the last nor the next")]
    OutOfOrder,
    #[error("it does not know this kind of request")]
    UnknownRequest,
    #[error("the request is too short, too long or wrongly encoded")]
    Malformed,
    #[error("a number in the request is out of range")]
    OutOfRange,
    #[error("its table of VMs is full")]
    TableFull,
    #[error("it has no VM at that index")]
    NoSuchVm,
    #[error("it has no settings yet")]
    NotConfigured,
    #[error("the step is not later than the last one")]
    OldSlot,
    #[error("it has no power pins, so it cannot wake the host")]
    Unwired,
    #[error("its board does not measure the host's load")]
    NoMeter,
    #[error("the request is not sealed with its key")]
    BadSeal,
}

/// What was measured of one VM in one step. `None` is a missing sample.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    /// The VM's place in the table.
    pub index: u16,
    /// What its filter takes in.
    pub demand: Option<Cores>,
    /// What it used, without any waiting.
    pub usage: Option<Cores>,
    /// How long its vCPUs waited.
    pub ready: Option<Ready>,
}

impl Measurement {
    /// The most measurements in one request.
    pub const PER_PAGE: usize = 8;
}

/// A list of at most `N` items.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Page<T, const N: usize>(heapless::Vec<T, N>);

impl<T, const N: usize> Page<T, N> {
    /// The first `N` of `items`.
    pub fn new(items: impl IntoIterator<Item = T>) -> Self {
        let mut page = heapless::Vec::new();
        for item in items.into_iter().take(N) {
            let _ = page.push(item);
        }
        Self(page)
    }

    /// The items.
    pub fn items(&self) -> &[T] {
        &self.0
    }
}

/// The controller's word on its host.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Answer {
    /// Sampling is under way: ask again.
    Pending,
    /// The risk.
    Known(Risk),
    /// There is no risk to give.
    Unknown(Reason),
    /// The host runs VMs that are not in the table, so any number would be too low.
    Incomplete,
}

/// Why the risk is unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says it")]
pub enum Reason {
    #[error("no step has been assessed")]
    NoStep,
    #[error("a VM has had no sample for too long")]
    StaleVm { index: u16 },
    #[error("the host has gone silent")]
    HostSilent,
    #[error("it has no model of the whole host, or that is too old")]
    NoModel,
    #[error("the board measured nothing in the last step")]
    NotMeasured,
    #[error("the host is off")]
    HostOff,
}

/// The probability that the host overflows within the horizon.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Risk {
    pub(super) slot: Slot,
    pub(super) corrected: Probability,
    pub(super) sampled: Estimate,
    pub(super) alert: bool,
}

impl Risk {
    /// The last step that it took in.
    #[must_use]
    pub const fn slot(self) -> Slot {
        self.slot
    }

    /// The risk after the host's [`Correction`]: the one to act on.
    #[must_use]
    pub const fn corrected(self) -> Probability {
        self.corrected
    }

    /// The share of sampled paths that overflowed.
    #[must_use]
    pub const fn raw(self) -> Probability {
        self.sampled.risk()
    }

    /// The Monte Carlo standard error of [`Risk::raw`].
    #[must_use]
    pub const fn standard_error(self) -> Probability {
        self.sampled.standard_error()
    }

    /// Whether the corrected risk is above the limit.
    #[must_use]
    pub const fn alert(self) -> bool {
        self.alert
    }
}
