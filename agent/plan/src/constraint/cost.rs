//! Emptying a host must save more than it costs, by the formula in `objective`.

use super::{Binds, Constraint, Subject};
use crate::Snapshot;

/// The moves would cost more than the host saves.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cost;

impl Constraint for Cost {
    const NAME: &'static str = "too many moves for the saving";
    const BINDS: Binds = Binds::Never;

    fn explain(self, _: &Snapshot<'_>, _: Subject) -> String {
        "it would not stay off long enough to pay for the moves".into()
    }
}
