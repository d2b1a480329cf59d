//! Fuzzes the readers of traces and cluster files.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    plimsoll_fuzz::invariants::trace(bytes);
});
