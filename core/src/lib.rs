//! Forecasts VM load and host overflow risk, without std, an allocator, I/O or a clock.

#![no_std]
#![forbid(unsafe_code)]
#![warn(missing_docs)]

#[cfg(test)]
extern crate std;

pub mod contention;
pub mod link;
pub mod units;
