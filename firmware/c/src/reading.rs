//! What a port shows or stores: the reading, and the wake delay.

use plimsoll_core::link::{Source, State, WakeDelay};
use plimsoll_core::units::{Cores, Probability};

use crate::{PLIMSOLL_NULL, PLIMSOLL_OK, Plimsoll, PlimsollStatus};

/// Whether the risk is known, and if not, why. Take a state that you do not know as unknown.
pub type PlimsollState = u8;
/// No step has been assessed.
pub const PLIMSOLL_STATE_NO_STEP: PlimsollState = 0;
/// The risk is at or below the limit.
pub const PLIMSOLL_STATE_NORMAL: PlimsollState = 1;
/// The risk is above the limit.
pub const PLIMSOLL_STATE_ALERT: PlimsollState = 2;
/// A VM has had no sample for too long.
pub const PLIMSOLL_STATE_STALE_VM: PlimsollState = 3;
/// The host runs VMs that are not in the table.
pub const PLIMSOLL_STATE_INCOMPLETE: PlimsollState = 4;
/// The host has gone silent.
pub const PLIMSOLL_STATE_HOST_SILENT: PlimsollState = 5;

/// What a risk rests on.
pub type PlimsollSource = u8;
/// The risk is unknown.
pub const PLIMSOLL_SOURCE_NONE: PlimsollSource = 0;
/// The samples of each VM, which the host sent.
pub const PLIMSOLL_SOURCE_HOST: PlimsollSource = 1;
/// The load of the whole host, which the board measured.
pub const PLIMSOLL_SOURCE_BOARD: PlimsollSource = 2;

/// What a controller last concluded. The risk and both loads are NaN unless the state is normal or alert.
#[repr(C)]
pub struct PlimsollReading {
    /// Whether the risk is known, and above the limit.
    pub state: PlimsollState,
    /// What the risk rests on.
    pub source: PlimsollSource,
    /// The probability, from 0 to 1, that the host overflows within the horizon.
    pub risk: f32,
    /// The risk above which the state is alert.
    pub limit: f32,
    /// How long ago the last answer was reached, or `UINT32_MAX` if none was.
    pub age_seconds: u32,
    /// The VMs' summed demand, in cores.
    pub load: f32,
    /// Their expected summed demand one step later.
    pub expected_load: f32,
}

/// A wake delay as a port stores it.
#[repr(C)]
pub struct PlimsollWake {
    /// Whether there is one.
    pub is_set: bool,
    /// Whether the host has gone off since it was set.
    pub host_slept: bool,
    /// What is left of it.
    pub seconds: u32,
}

/// Stores the reading in `*reading`. It holds steady while the next step is sampled.
///
/// # Safety
/// `controller` must come from `plimsoll_init`, and `reading` must be writable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plimsoll_reading(
    controller: *const Plimsoll,
    reading: *mut PlimsollReading,
) -> PlimsollStatus {
    // SAFETY: the caller vouches for the pointer.
    let (Some(controller), false) = (unsafe { controller.as_ref() }, reading.is_null()) else { return PLIMSOLL_NULL };
    let ours = controller.0.reading();
    let theirs = PlimsollReading {
        state: match ours.state {
            State::Normal => PLIMSOLL_STATE_NORMAL,
            State::Alert => PLIMSOLL_STATE_ALERT,
            State::StaleVm => PLIMSOLL_STATE_STALE_VM,
            State::Incomplete => PLIMSOLL_STATE_INCOMPLETE,
            State::HostSilent => PLIMSOLL_STATE_HOST_SILENT,
            _ => PLIMSOLL_STATE_NO_STEP,
        },
        source: match ours.source {
            Some(Source::Host) => PLIMSOLL_SOURCE_HOST,
            Some(Source::Board) => PLIMSOLL_SOURCE_BOARD,
            _ => PLIMSOLL_SOURCE_NONE,
        },
        risk: ours.risk.map_or(f32::NAN, Probability::get),
        limit: ours.limit.get(),
        age_seconds: ours.age_seconds.unwrap_or(u32::MAX),
        load: ours.load.map_or(f32::NAN, Cores::get),
        expected_load: ours.expected_load.map_or(f32::NAN, Cores::get),
    };
    // SAFETY: the caller vouches for the pointer.
    unsafe { reading.write(theirs) };
    PLIMSOLL_OK
}

/// Stores what is left of the wake delay in `*wake`, to be kept where a reset does not reach.
///
/// # Safety
/// `controller` must come from `plimsoll_init`, and `wake` must be writable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plimsoll_save_wake(controller: *const Plimsoll, wake: *mut PlimsollWake) -> PlimsollStatus {
    // SAFETY: the caller vouches for the pointer.
    let (Some(controller), false) = (unsafe { controller.as_ref() }, wake.is_null()) else { return PLIMSOLL_NULL };
    let delay = controller.0.wake_delay();
    let WakeDelay { seconds, host_slept } = delay.unwrap_or(WakeDelay { seconds: 0, host_slept: false });
    // SAFETY: the caller vouches for the pointer.
    unsafe { wake.write(PlimsollWake { is_set: delay.is_some(), host_slept, seconds }) };
    PLIMSOLL_OK
}

/// Takes up a stored wake delay after `plimsoll_init`. First subtract the seconds that have passed since, down to 0.
///
/// # Safety
/// `controller` must come from `plimsoll_init`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plimsoll_restore_wake(controller: *mut Plimsoll, wake: PlimsollWake) -> PlimsollStatus {
    // SAFETY: the caller vouches for the pointer.
    let Some(controller) = (unsafe { controller.as_mut() }) else { return PLIMSOLL_NULL };
    if wake.is_set {
        controller.0.restore_wake_delay(WakeDelay { seconds: wake.seconds, host_slept: wake.host_slept });
    }
    PLIMSOLL_OK
}
