//! The simplest rule: `present load / cores ≤ share`.

use std::sync::Arc;

use super::{Builder, Policy, Scorer};

/// The present load stays below this share of the cores.
#[derive(Clone, Copy, Debug)]
pub struct Threshold(pub f32);

impl Policy for Threshold {
    fn name(&self) -> &'static str {
        "threshold"
    }

    fn scorer<'a>(&'a self, builder: Builder<'a>) -> Scorer<'a> {
        builder.present_load(self.0)
    }

    fn alarm(&self) -> f32 {
        self.0
    }

    fn setting(&self) -> Option<f32> {
        Some(self.0)
    }

    fn variations(&self) -> Vec<Arc<dyn Policy>> {
        [0.4, 0.6, 0.8, 0.95].map(|share| Arc::new(Self(share)) as _).into()
    }
}
