//! Fuzzes the MCTP endpoint with packets out of order, and any control, PLDM or vendor message.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    plimsoll_fuzz::responders::mctp(bytes);
});
