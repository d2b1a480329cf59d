//! The link under a shared key, for a port that carries it where others can reach it, as over TCP.

use plimsoll_bmc::seal::{Gate, Key};
use plimsoll_bmc::{Backend, Protocol};

use crate::stream::{PlimsollStream, push};
use crate::{PLIMSOLL_NULL, Plimsoll, PlimsollStatus};

/// The state of one sealed connection. Only the library looks inside.
#[repr(C)]
pub struct PlimsollGate {
    opaque: [u64; 16],
}

const _: () = assert!(crate::fits::<Gate, PlimsollGate>());

/// Sets up a gate for one connection, with the 32 bytes of the shared `key`. `seed` is 16 random bytes, which must be new
/// for each gate and after each reset: with the same seed again, a recording of the earlier session would be accepted.
///
/// # Safety
/// `gate` must be writable, `key` 32 bytes and `seed` 16.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plimsoll_gate_init(
    gate: *mut PlimsollGate,
    key: *const u8,
    seed: *const u8,
) -> PlimsollStatus {
    if key.is_null() || seed.is_null() {
        return PLIMSOLL_NULL;
    }
    // SAFETY: the caller vouches for the pointers, and the value fits.
    unsafe { crate::place(gate.cast(), Gate::new(Key::new(*key.cast()), *seed.cast())) }
}

/// As `plimsoll_stream_push`, but only messages that are sealed with the gate's key reach the controller.
///
/// # Safety
/// `gate` and `stream` must have been set up, and `controller` must come from `plimsoll_init`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn plimsoll_gate_push(
    gate: *mut PlimsollGate,
    stream: *mut PlimsollStream,
    controller: *mut Plimsoll,
    byte: u8,
) -> PlimsollStatus {
    // SAFETY: the caller vouches for the pointer.
    let Some(gate) = (unsafe { gate.cast::<Gate>().as_mut() }) else { return PLIMSOLL_NULL };
    let through_gate =
        |protocol: &mut dyn Protocol, backend: &mut dyn Backend| protocol.push(byte, &mut gate.before(backend));
    // SAFETY: the caller vouches for the pointers.
    unsafe { push(stream, controller, through_gate) }
}
