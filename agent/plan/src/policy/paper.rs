//! The strategies of Hammer et al. (section 4). Strategy 1 keeps `present load / cores ≤ share`; strategies 2 to 5 keep
//! `P(Σ ⌈load⌉ > cores at exactly the horizon) ≤ ceiling`.

use super::scorer::Term;
use super::weights::even;
use super::{Algorithm, Builder, Fit, Order, Policy, Scenarios, Scorer};

/// Strategies 2 to 5, by the order in which guests move.
#[derive(Clone, Copy, Debug)]
pub struct Paper(pub Order, pub Fit);

impl Policy for Paper {
    fn name(&self) -> &'static str {
        "paper"
    }

    fn reads(&self) -> &'static [Scenarios] {
        &[Scenarios::Rounded]
    }

    fn scorer<'a>(&'a self, builder: Builder<'a>) -> Scorer<'a> {
        let rounded = builder.layout.rounded;
        builder.expectation(vec![Term::Near(rounded, even(rounded, 1.0))], builder.settings.risk)
    }

    fn algorithm(&self) -> Algorithm {
        Algorithm::Classic { order: self.0, fit: self.1, merges_all: false }
    }

    fn states_risk(&self) -> bool {
        true
    }
}

/// Strategy 1.
#[derive(Clone, Copy, Debug)]
pub struct PresentLoad(pub f32);

impl Policy for PresentLoad {
    fn name(&self) -> &'static str {
        "present-load"
    }

    fn scorer<'a>(&'a self, builder: Builder<'a>) -> Scorer<'a> {
        builder.present_load(self.0)
    }

    fn algorithm(&self) -> Algorithm {
        Algorithm::Classic { order: Order::Largest, fit: Fit::First, merges_all: false }
    }

    fn alarm(&self) -> f32 {
        self.0
    }

    fn setting(&self) -> Option<f32> {
        Some(self.0)
    }
}
