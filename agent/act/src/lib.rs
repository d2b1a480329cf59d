//! Reads and changes a live cluster: moves VMs and switches hosts.
//!
//! From the top down:
//!
//! - `pilot` runs `advice` and `apply` in a cycle.
//! - `advice` asks the planner about the live cluster, and words its answer as a [`Plan`].
//! - `apply` carries a plan out, and survives being killed. `state` is what it remembers, and `ledger` where.
//!   `orders` are what a person asked for, and `status` shows all three.
//! - `check` tries the drivers.
//! - `site` puts a cluster file to work, `salvage` a broken one, and `simulated` the simulator.

mod advice;
mod apply;
mod check;
mod ledger;
mod orders;
mod pilot;
mod plan;
mod salvage;
mod simulated;
mod site;
mod state;
mod status;
mod stored;

pub use advice::{PlanError, Recorded, Request, plan_offline};
pub use apply::{ApplyError, DrainError, Session, WakeRequest, Woken};
pub use orders::{Order, mark_maintenance};
pub use pilot::{PILOT, Pilot, PilotError, Record};
pub use plan::{Change, Files, HostState, HostView, Plan, Resident, Step, Wait, percent};
pub use site::{Site, SiteError};
pub use state::{Hold, Phase, Progress};
pub use status::{Decision, Sleeping, Status};
pub use stored::FileError;
