//! The pilot as a service: it samples the hypervisor, keeps and fits the history, runs the cycle, and serves the console.
//!
//! ```text
//! hypervisor ─► sampling ─► store ◄─► learning        steering ─► the cluster's cycle ─► decision log
//!     agents ─► agents │                                 ▲ │                                  │
//!                      └──────────► board ───────────────┘ │                                  ▼
//!                                     │ ◄──────────────────┘                        log ─► webhook
//!                                     └─► status ─► console: pages and /v1 ─► actions
//! ```
//!
//! Each of these has a thread, so a migration, a fit or a dead receiver holds up none of the others. They meet only on
//! the board, and in the state folder. Beside them `risk` follows each host's risk, `vitals` asks the boards of silent
//! hosts, `storage` asks whether Ceph could lose a host, and `capacity` sizes the cluster. [`why`] explains the past.
//! A [`Crew`] is one such service for each cluster.

mod actions;
mod agents;
mod alarms;
mod board;
mod capacity;
mod client;
mod console;
mod crew;
pub mod demo;
mod history;
mod learning;
mod log;
mod metrics;
mod proposal;
mod risk;
mod rolling;
mod sampling;
mod service;
pub mod status;
mod steering;
mod storage;
mod stored;
mod vitals;
mod webhook;
pub mod why;
mod words;
mod world;

pub use actions::{Action, Asker};
pub use client::Client;
pub use crew::{Crew, Start};
pub use log::Entry;
pub use service::{Forecasts, Loader, Mode, Options, Service};
pub use stored::stored_trace;
pub use webhook::Webhook;
pub use world::{Live, World};
