//! The consolidation planner, and its replay over history. Both are pure: no I/O and no clock.
//!
//! A [`Fleet`] is a cluster's state and rules, and an [`Outlook`] what each of its VMs may do next. [`plan`] turns the
//! two into a [`Plan`], under the policy and prices in [`Settings`]. A [`Replay`] does that again and again over a trace,
//! and scores the result.

mod fleet;
mod gauge;
mod kernel;
mod outlook;
mod replay;
mod rules;
mod search;
mod settings;
mod statistics;
mod steps;
mod weights;

pub use fleet::{ASSUMED_WATTS, Fleet, Host, Location, Power, Vm};
pub use outlook::{Observer, Outlook, OutlookError};
pub use replay::{Band, Needs, Placement, Replay, ReplayError, Score};
pub use search::plan;
pub use settings::{Detector, Fit, Order, Policy, Prices, Settings};
pub use steps::{Change, Move, Plan, Reason, Rule, Step, Violation};
