//! Reads and changes a live cluster: moves VMs and switches hosts.
//!
//! From the top down:
//!
//! - `pilot` runs `advice` and `apply` in a cycle.
//! - `maintenance` uses both to empty a host and refill it, or to take all hosts in turn.
//! - `advice` asks the planner about the live cluster, and words its answer as a [`Plan`].
//! - `apply` carries a plan out, and survives being killed. `state` is what it remembers, and `ledger` where.
//!   `orders` are what a person asked for, and `status` shows all three.
//! - `look` is one look at a cluster, live, saved or by its files, for the commands that only advise.
//! - `check` tries the drivers.
//! - `site` puts a cluster file to work, `salvage` a broken one, and `simulated` the simulator.

mod advice;
mod apply;
mod check;
mod ledger;
mod look;
mod maintenance;
mod orders;
mod pilot;
mod plan;
mod problem;
mod salvage;
mod simulated;
mod site;
mod state;
mod status;
mod stored;

pub use advice::{PlanError, Recorded, Request};
pub use apply::{ApplyError, Session, WakeRequest, Woken};
pub use check::how_to_list;
pub use look::{Look, LookError, Newcomer, PlaceError, Source};
pub use maintenance::{
    Course, Failure, Foresight, Homecoming, Job, MaintenanceError, Rehearsal, Roll, Roller, Stage, Turn, Vacancy, Wave,
    Window, Word,
};
pub use pilot::{PILOT, Pilot, PilotError, Record};
pub use plan::{Change, Files, HostView, Plan, Reserve, Resident, Sampling, Step, Wait, percent};
pub use problem::Problem;
pub use site::{Site, SiteError};
pub use state::Progress;
pub use status::{Decision, Status};
pub use stored::FileError;

/// Several reasons as one.
fn joined(reasons: impl IntoIterator<Item = impl ToString>) -> String {
    Vec::from_iter(reasons.into_iter().map(|reason| reason.to_string())).join("; ")
}
