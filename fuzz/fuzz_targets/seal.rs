//! Fuzzes a gate with sealed messages that are repeated, changed or made up, and the readers of keys and greetings.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    plimsoll_fuzz::responders::sealed(bytes);
});
