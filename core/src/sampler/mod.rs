//! Samples possible futures of VMs, and from them the risk that their host overflows. Firmware, agent and backtest
//! all run this one kernel, and get the same bits.

mod overflow;
mod paths;
mod stream;
#[cfg(test)]
mod tests;
mod unit;

pub use self::overflow::{Estimate, Event, Overflow, Query, USUAL_ROWS};
// The kernel, for the fitter's vector builds and the link-time check. No part of the stable interface.
#[doc(hidden)]
pub use self::paths::{Launch, Paths, WideStep};
pub use self::stream::Cohort;
#[doc(hidden)]
pub use self::stream::mix;
#[doc(hidden)]
pub use self::unit::{Portable, VectorUnit};
use crate::filter::Filter;
use crate::model::Model;

/// The paths in one block.
pub const LANES: usize = 64;

/// The longest horizon of a risk, in steps.
pub const MAX_STEPS: usize = 16;

/// A VM as the sampler sees it. The caller leaves stale VMs out, and answers *unknown* for their host.
#[derive(Clone, Copy, Debug)]
pub struct Guest<'a> {
    /// Its model.
    pub model: &'a Model,
    /// Its filter.
    pub filter: &'a Filter,
    /// Keys its random streams: see [`vm_key`].
    pub id: u64,
    /// The VMs that it bursts with.
    pub cohort: Cohort,
}

/// The number that stands for a VM's stable id: its 64-bit FNV-1a hash.
#[must_use]
pub fn vm_key(id: &str) -> u64 {
    id.bytes().fold(0xCBF2_9CE4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01B3))
}
