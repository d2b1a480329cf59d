//! The planner, and its replay over history. Both are pure: no I/O and no clock.
//!
//! ```text
//! cluster file ─┐            ┌─ Fleet   hosts, guests and rules   ─┐
//! survey       ─┼─► Picture ─┴─ Status  where things stand now    ─┼─► Snapshot ─► plan(), place()
//! standing     ─┘    history ─► Outlook what each guest may do    ─┘
//! ```
//!
//! From the top down:
//!
//! - [`sizing`] finds the fewest hosts for a history, and proves them by replay.
//! - `replay` makes a [`Snapshot`] again and again over a trace, and scores the plans.
//! - `search` turns a snapshot into a [`Plan`], by the costs in `objective`.
//! - A [`policy`] scores a host. A [`constraint`] allows or refuses a change to a [`Placement`].
//! - `snapshot` joins the three inputs, and decides what is unknown.
//! - `picture` is where every command gets its hosts, guests and rules.
//! - `outlook` makes each guest's scenarios, and `kernel` sums them.

pub mod constraint;
mod ids;
mod kernel;
mod objective;
mod outlook;
mod picture;
mod placement;
pub mod policy;
mod replay;
mod reserve;
mod search;
mod settings;
pub mod sizing;
mod snapshot;
mod steps;

pub use constraint::{Refusal, Rule, Subject, Unprotected, Violation};
pub use ids::{GuestId, HostId, PerGuest, PerHost, Table};
pub use outlook::{Evidence, History, Load, Observer, Outlook, OutlookError};
pub use picture::{AgentWord, Picture, PictureError, Question, Readings, Sight, Sources, Switching};
pub use placement::Placement;
pub use plimsoll_site::PowerState;
pub use policy::Policy;
pub use replay::{Arrival, Band, Needs, Replay, ReplayError, Score};
pub use reserve::Reserve;
pub use search::plan;
pub use settings::{Prices, Settings, Tuning};
pub use snapshot::{
    ASSUMED_WATTS, Apart, Doubt, Fleet, Glimpse, Goal, Guest, GuestStatus, Host, HostStatus, Location, Packing,
    Resources, Snapshot, StatedRisk, Status, Stopped, Voter,
};
pub use steps::{Change, Move, Plan, Reason, Step};
