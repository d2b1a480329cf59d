//! What is remembered of each VM between samples, and the one function that updates it.

use serde::{Deserialize, Serialize};

use super::regressors::{HostSums, queue};
use super::{ContentionError, Ready};
use crate::units::{Cores, Slot};

/// For how many steps a VM's last usage and Ready stand in for missing ones. After that they are unknown.
pub const LONGEST_GAP: u32 = 12;

/// What the moving sums keep at each sample: they remember about 16.
const KEEP: f32 = 15.0 / 16.0;

/// Above any moving sum of the queueing term: 16 × 4096⁵ is 1.8 × 10¹⁹.
const LARGEST_SUM: f32 = 1e20;

/// What was measured of one VM in one step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reading {
    pub(super) vcpus: u32,
    pub(super) usage: Option<Cores>,
    pub(super) ready: Option<Ready>,
}

impl Reading {
    /// `None` is a missing sample. `usage` must not include any waiting.
    #[must_use]
    pub const fn new(vcpus: u32, usage: Option<Cores>, ready: Option<Ready>) -> Self {
        Self { vcpus, usage, ready }
    }

    /// The VM's number of vCPUs.
    #[must_use]
    pub const fn vcpus(self) -> u32 {
        self.vcpus
    }

    /// The cores that the VM used.
    #[must_use]
    pub const fn usage(self) -> Option<Cores> {
        self.usage
    }

    /// How long its vCPUs waited.
    #[must_use]
    pub const fn ready(self) -> Option<Ready> {
        self.ready
    }
}

/// One VM's recent usage and Ready on one host. It is its own snapshot. Start afresh when the VM moves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Recent {
    usage: Option<(Slot, Cores)>,
    waits: Option<Waits>,
}

const _: () = assert!(size_of::<Recent>() <= 40);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Waits {
    slot: Slot,
    pub(super) ready: Ready,
    pub(super) ready_before: Ready,
    pub(super) queue: Sum,
    pub(super) ready_sum: Sum,
    pub(super) queue_sum: Sum,
}

/// Between 0 and [`LARGEST_SUM`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f32")]
pub(super) struct Sum(pub(super) f32);

impl TryFrom<f32> for Sum {
    type Error = ContentionError;

    fn try_from(sum: f32) -> Result<Self, ContentionError> {
        (0.0..=LARGEST_SUM).contains(&sum).then_some(Self(sum)).ok_or(ContentionError::Recent)
    }
}

/// Whether a sample from `then` may be read to predict `slot`. One from `slot` itself, or later, never may.
fn informs(then: Slot, slot: Slot) -> bool {
    slot.0.checked_sub(then.0).is_some_and(|age| (1..=LONGEST_GAP + 1).contains(&age))
}

impl Recent {
    /// A VM of which nothing is known.
    #[must_use]
    pub const fn new() -> Self {
        Self { usage: None, waits: None }
    }

    /// `usage`, or during a gap the last one measured.
    pub(super) fn usage_or_last(&self, slot: Slot, usage: Option<Cores>) -> Option<Cores> {
        usage.or(self.usage.filter(|&(then, _)| informs(then, slot)).map(|(_, last)| last))
    }

    pub(super) fn waits_before(&self, slot: Slot) -> Option<&Waits> {
        self.waits.as_ref().filter(|waits| informs(waits.slot, slot))
    }

    fn record(&mut self, slot: Slot, reading: Reading, host_usage: Option<Cores>) {
        let Some(usage) = reading.usage else { return };
        if self.usage.is_some_and(|(then, _)| then == slot) {
            return;
        }
        self.usage = Some((slot, usage));
        let (Some(ready), Some(host_usage)) = (reading.ready, host_usage) else { return };
        let queue = queue(reading.vcpus, usage, host_usage);
        let (ready_before, ready_sum, queue_sum) = match self.waits_before(slot) {
            Some(last) => (last.ready, last.ready_sum.0, last.queue_sum.0),
            None => (ready, 0.0, 0.0),
        };
        self.waits = Some(Waits {
            slot,
            ready,
            ready_before,
            queue: Sum(queue),
            ready_sum: Sum(KEEP * ready_sum + ready.get()),
            queue_sum: Sum(KEEP * queue_sum + queue),
        });
    }
}

/// Records one step of a whole host. A step that is given twice counts once.
///
/// `pick` is called twice for each entry of `table`. It gives the VM's record and reading, or `None` for an entry that
/// is empty or whose VM is absent. A VM that is present but was not measured has a reading of `None`s.
pub fn observe<T>(slot: Slot, table: &mut [T], pick: impl Fn(&mut T) -> Option<(&mut Recent, Reading)>) {
    let mut sums = HostSums::default();
    for (recent, reading) in table.iter_mut().filter_map(&pick) {
        sums.add(slot, recent, reading.usage);
    }
    let host_usage = sums.usage();
    for (recent, reading) in table.iter_mut().filter_map(&pick) {
        recent.record(slot, reading, host_usage);
    }
}
