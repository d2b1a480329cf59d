//! Fuzzes MCTP's serial binding.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    plimsoll_fuzz::responders::mctp_serial(bytes);
});
