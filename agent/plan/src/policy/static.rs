//! Never moves a guest. A host's level is the share of the last two weeks in which its guests would have overflowed it.

use super::scorer::Term;
use super::weights::even;
use super::{Algorithm, Builder, Policy, Scenarios, Scorer};

/// Places new guests by summed history.
#[derive(Clone, Copy, Debug)]
pub struct Static;

impl Policy for Static {
    fn name(&self) -> &'static str {
        "static"
    }

    fn reads(&self) -> &'static [Scenarios] {
        &[Scenarios::Peaks]
    }

    fn scorer<'a>(&'a self, builder: Builder<'a>) -> Scorer<'a> {
        let peaks = builder.layout.peaks;
        builder.expectation(vec![Term::Lasting(peaks, even(peaks, 1.0))], builder.settings.risk)
    }

    fn algorithm(&self) -> Algorithm {
        Algorithm::PlaceOnly
    }

    fn alarm(&self) -> f32 {
        f32::INFINITY
    }
}
