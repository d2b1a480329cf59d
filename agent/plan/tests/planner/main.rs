//! The planner and its replay, through the crate's own interface.

mod field_cases;
mod gentleness;
mod memory;
mod policies;
mod replay;
mod rules;
mod scene;
mod unknown;
