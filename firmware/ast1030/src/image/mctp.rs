//! The AST1030 image that speaks MCTP serial.

#![no_std]
#![no_main]
#![expect(unsafe_code, reason = "takes the peripherals, and fills the table in place")]

mod endpoint;
mod full;
mod log;
mod run;
mod sleep;

#[cortex_m_rt::entry]
fn main() -> ! {
    full::run(endpoint::main_loop())
}
