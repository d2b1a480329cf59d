//! The planner and its replay, through the crate's own interface.

mod field_cases;
mod policies;
mod replay;
mod rules;
mod scene;
