//! The planner and its replay, through the crate's own interface.

mod advice;
mod checker;
mod clusters;
mod field_cases;
mod gentleness;
mod maintenance;
mod memory;
mod policies;
mod random;
mod replay;
mod rules;
mod scene;
mod unknown;
