//! The checks that the fuzz targets call. They live with the tests, which run them on every change.

#[path = "../../tests/src/invariants.rs"]
pub mod invariants;
#[path = "../../tests/src/requests.rs"]
mod requests;
#[path = "../../tests/src/responders.rs"]
pub mod responders;
