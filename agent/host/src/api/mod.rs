//! The agent's HTTP API, for both of its ends: the JSON types of version 1, and a blocking [`Client`].
//!
//! Within a version, fields may be added, and readers ignore those that they do not know.

mod client;
mod record;
mod state;

pub use client::Client;
pub use record::{Accepted, HostModels, VmRecord, Wake};
pub use state::{Ahead, ControllerState, FitState, HostState, Risk, StoreState, Tally, VmState, Warnings, WatchState};
