//! The agent's HTTP API, for both of its ends: the JSON types of version 1, a blocking [`Client`], and a [`Server`]
//! that keeps the rules on tokens and TLS. The pilot serves its own [`Metrics`] through the same server.
//!
//! Within a version, fields may be added, and readers ignore those that they do not know.

mod client;
mod guard;
mod json;
mod metrics;
mod record;
mod server;
mod state;

pub use client::Client;
pub use guard::{Guard, Refusal};
pub use json::{ClientError, JsonClient};
pub use metrics::Metrics;
pub use record::{Accepted, HostModels, VmRecord, Wake};
pub use server::{Access, Server, ServerError, Tls};
pub use state::{Ahead, ControllerState, FitState, HostState, Risk, StoreState, Tally, VmState, Warnings};
