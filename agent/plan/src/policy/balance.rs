//! A simple balancer of our own. For the present load and for memory, each as a share of the host:
//! `fullest − emptiest ≤ imbalance`.

use std::sync::Arc;

use super::{Algorithm, Builder, Evenness, Policy, Scorer};

/// Evens out hosts that differ by more than this share.
#[derive(Clone, Copy, Debug)]
pub struct Balance(pub f32);

impl Policy for Balance {
    fn name(&self) -> &'static str {
        "balance"
    }

    fn scorer<'a>(&'a self, builder: Builder<'a>) -> Scorer<'a> {
        builder.present_load(1.0)
    }

    fn algorithm(&self) -> Algorithm {
        Algorithm::Balance(Evenness::Gap(self.0))
    }

    fn setting(&self) -> Option<f32> {
        Some(self.0)
    }

    fn variations(&self) -> Vec<Arc<dyn Policy>> {
        [0.1, 0.3, 0.5].map(|imbalance| Arc::new(Self(imbalance)) as _).into()
    }
}
