//! Forecasts VM load and host overflow risk, without std, an allocator, I/O or a clock.
//!
//! The layers, from the top down:
//!
//! - [`link`] holds the wire messages, and the controller that answers them with the layers below.
//! - [`correction`] adjusts a host's risk by its own record, and [`contention`] predicts CPU Ready.
//! - [`forecast`] describes one VM's next samples.
//! - [`sampler`] draws possible futures, and counts those in which a host overflows.
//! - [`filter`] follows one VM's hidden state.
//! - [`model`] holds what was learned about one VM, and [`units`] the quantities that everything shares.

#![no_std]
#![forbid(unsafe_code)]
#![warn(missing_docs)]

#[cfg(test)]
extern crate std;

pub mod contention;
pub mod correction;
pub mod filter;
pub mod forecast;
pub mod link;
#[doc(hidden)]
pub mod math;
pub mod model;
pub mod sampler;
pub mod units;
