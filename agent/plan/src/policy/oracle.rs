//! Reads the future: a host is overloaded if it will overflow. It shows what foresight is worth to this search, in a
//! replay only.

use super::scorer::Term;
use super::weights::even;
use super::{Builder, Policy, Scenarios, Scorer};
use crate::objective::SPANS;
use crate::outlook::CHUNK;

/// Knows what comes.
#[derive(Clone, Copy, Debug)]
pub struct Oracle;

impl Policy for Oracle {
    fn name(&self) -> &'static str {
        "oracle"
    }

    fn reads(&self) -> &'static [Scenarios] {
        &[Scenarios::Future]
    }

    fn scorer<'a>(&'a self, builder: Builder<'a>) -> Scorer<'a> {
        let (next, later) = (builder.layout.next, builder.layout.later);
        let weights = vec![[[1.0 / later.lanes as f32; CHUNK]; SPANS]; later.lanes / CHUNK];
        builder.expectation(vec![Term::Near(next, even(next, 1.0)), Term::Far(later, weights)], 0.0)
    }
}
