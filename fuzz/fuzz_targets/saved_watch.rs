//! Fuzzes the reader of a saved watch, past its checksum.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    plimsoll_fuzz::invariants::restored_watch(bytes);
});
