//! Proxmox VE 9.2's own balancer, from its published formula. Each guest is taken to be under HA.
//!
//! ```text
//! load = (min(CPU share, 1) + memory share) / 2        imbalance = σ(loads) / mean(loads) / √(hosts − 1)
//! ```
//!
//! While the imbalance is above the threshold it makes the one best move, if that lowers it by the margin.

use std::sync::Arc;

use super::{Algorithm, Builder, Evenness, Policy, Scorer};

/// Its two settings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Proxmox {
    /// The imbalance from which it acts.
    pub threshold: f32,
    /// The share of the imbalance that a move must take away.
    pub margin: f32,
}

impl Policy for Proxmox {
    fn name(&self) -> &'static str {
        "proxmox"
    }

    fn scorer<'a>(&'a self, builder: Builder<'a>) -> Scorer<'a> {
        builder.present_load(1.0)
    }

    fn algorithm(&self) -> Algorithm {
        Algorithm::Balance(Evenness::Variation(*self))
    }

    /// It looks every few seconds, so at every sample.
    fn alarm(&self) -> f32 {
        0.0
    }

    fn setting(&self) -> Option<f32> {
        Some(self.threshold)
    }

    fn variations(&self) -> Vec<Arc<dyn Policy>> {
        [0.05, 0.1].map(|both| Arc::new(Self { threshold: both, margin: both }) as _).into()
    }
}
