//! The real pilot on a simulated cluster: through weeks of random faults, and through each fault on purpose.

mod checker;
mod operations;
mod rolls;
mod runs;
mod weather;

use plimsoll_act::Request;
use plimsoll_core::units::Probability;

const START: i64 = 1_800_000_000;

fn request(power: &[String]) -> Request<'_> {
    Request { risk: Probability::saturating(0.2), power: Some(power), ..Request::default() }
}
