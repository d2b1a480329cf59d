//! Fuzzes IPMI's terminal mode.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    plimsoll_fuzz::responders::ipmi_terminal(bytes);
});
