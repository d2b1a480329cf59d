//! The consolidation planner, and its replay over history.
