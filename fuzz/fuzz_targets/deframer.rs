//! Fuzzes the deframer.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    plimsoll_fuzz::invariants::deframer(bytes);
});
