//! Fuzzes the IPMI responder with chunks out of order, and any other request.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    plimsoll_fuzz::responders::ipmi(bytes);
});
