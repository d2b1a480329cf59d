//! Fuzzes the controller with spoilt requests, slices and ticks.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    plimsoll_fuzz::invariants::controller(bytes);
});
