//! Reads and changes a live cluster: moves VMs and switches hosts.
//!
//! From the top down:
//!
//! - `pilot` runs `advice` and `apply` in a cycle.
//! - `advice` asks the planner about the live cluster, and words its answer as a [`Plan`].
//! - `apply` carries a plan out, and survives being killed. `state` is what it remembers, and `ledger` where.
//!   `orders` are what a person asked for, and `status` shows all three.
//! - `check` tries the drivers, [`discover`] finds the hosts for [`init`], and [`meter`] reads their load.
//! - `site` puts a cluster file to work, and `salvage` a broken one. `drivers` makes the drivers from its keys, and
//!   [`simulated`] stands in for them all.
//! - `hypervisor`, `power` and `agents` are those drivers. They take no decisions.

mod advice;
mod agents;
mod apply;
mod check;
pub mod discover;
mod drivers;
mod error;
mod hypervisor;
pub mod init;
mod inventory;
mod ledger;
pub mod meter;
mod orders;
mod pilot;
mod plan;
mod power;
mod process;
mod rest;
mod salvage;
pub mod simulated;
mod site;
mod state;
mod status;
mod stored;

pub use advice::{PlanError, Recorded, Request, plan_offline};
pub use agents::client as agent_client;
pub use apply::{ApplyError, DrainError, Session, WakeRequest, Woken};
pub use error::DriverError;
pub use hypervisor::{Fault, Finding, Route};
pub use orders::{Order, mark_maintenance};
pub use pilot::{PILOT, Pilot, PilotError, Record};
pub use plan::{Change, Files, HostState, HostView, Plan, Resident, Step, Wait, percent};
pub use site::{Site, SiteError};
pub use state::{Hold, Phase, Progress};
pub use status::{Decision, Sleeping, Status};
pub use stored::FileError;
