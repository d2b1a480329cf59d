//! The host agent: it measures a host's VMs, stores and fits their history, feeds the controller, and serves the result.
//!
//! ```text
//! /proc ─► collect ─► sampler ─► engine ─► controller, in firmware or in process
//!                                 │  ▲ └─► routes: /metrics, /health, /v1
//!                                 ▼  │
//!                              store ─► refit
//! ```
//!
//! The sampler, the engine, the fitter and the routes each have a thread, and tell the engine things through one
//! channel. Only the engine changes the host's state. [`replay`] gives the same controller a trace in place
//! of `/proc`.

mod agent;
pub mod api;
mod arrival;
mod clock;
mod collect;
mod config;
mod engine;
#[cfg(test)]
mod fake_host;
pub mod link;
mod metrics;
mod refit;
pub mod replay;
mod routes;
mod sampler;
mod scorecard;
#[cfg(test)]
mod tests;
mod transfer;

pub use agent::Agent;
pub use clock::Clock;
pub use config::Config;
pub use plimsoll_store::Seeded;
pub use scorecard::Scorecard;
pub use transfer::{export, seed};
