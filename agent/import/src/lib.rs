//! History in and out of files and monitoring systems.
//!
//! [`read()`] turns what operators have into a trace, and [`prometheus`] fetches one. [`save`] writes Plimsoll's own form.

pub mod prometheus;
pub mod read;
mod write;

pub use read::{ReadError, ReadOptions, Reading, read, read_bytes};
pub use write::{save, write_long};
