//! Over a host's summed load of the last 10 hours: `max(present, mean + n × standard deviation) ≤ cores`.

use std::sync::Arc;

use super::{Builder, Policy, Scenarios, Scorer};

/// Leaves room for so many standard deviations.
#[derive(Clone, Copy, Debug)]
pub struct NSigma(pub f32);

impl Policy for NSigma {
    fn name(&self) -> &'static str {
        "n-sigma"
    }

    fn reads(&self) -> &'static [Scenarios] {
        &[Scenarios::Recent]
    }

    fn scorer<'a>(&'a self, builder: Builder<'a>) -> Scorer<'a> {
        builder.statistic(|loads| self.level(loads))
    }

    fn setting(&self) -> Option<f32> {
        Some(self.0)
    }

    fn variations(&self) -> Vec<Arc<dyn Policy>> {
        [1.0, 2.0, 3.0, 5.0].map(|sigmas| Arc::new(Self(sigmas)) as _).into()
    }
}

impl NSigma {
    pub(super) fn level(self, loads: &[f32]) -> f32 {
        // In eight lanes, which the CPU adds at once.
        let (chunks, rest) = loads.as_chunks::<8>();
        let mut sums = [0.0; 8];
        let mut squares = [0.0; 8];
        for chunk in chunks {
            for lane in 0..8 {
                sums[lane] += chunk[lane];
                squares[lane] += chunk[lane] * chunk[lane];
            }
        }
        let mean = sums.iter().chain(rest).sum::<f32>() / loads.len() as f32;
        let squares = squares.into_iter().chain(rest.iter().map(|load| load * load)).sum::<f32>();
        let variance = squares / loads.len() as f32 - mean * mean;
        // A host that overflows right now is overloaded, however calm its last hours were.
        loads[loads.len() - 1].max(mean + self.0 * variance.max(0.0).sqrt())
    }
}
