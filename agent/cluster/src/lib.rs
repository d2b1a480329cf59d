//! Reads and changes a live cluster: moves VMs and switches hosts.
//!
//! From the top down:
//!
//! - `pilot` runs `advice` and `apply` in a cycle.
//! - `advice` asks the planner about the live cluster, and words its answer as a [`Plan`].
//! - `apply` carries a plan out, and survives being killed. `state` is what it remembers, and `ledger` where.
//! - `site` turns the cluster file into drivers.
//! - `hypervisor`, `power` and `agents` are those drivers. They take no decisions.

mod advice;
mod agents;
mod apply;
pub mod discover;
mod error;
mod hypervisor;
mod inventory;
mod ledger;
pub mod meter;
mod pilot;
mod plan;
mod power;
mod process;
mod rest;
mod site;
mod state;
mod stored;

pub use advice::{PlanError, Recorded, Request};
pub use apply::{ApplyError, Session};
pub use error::DriverError;
pub use hypervisor::Route;
pub use pilot::{Pilot, PilotError, Record};
pub use plan::{Change, Files, HostState, HostView, Plan, Resident, Step, Wait, percent};
pub use site::{Site, SiteError};
pub use stored::FileError;
