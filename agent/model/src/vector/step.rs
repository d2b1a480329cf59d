//! Core's wide step, compiled for each vector unit with the instructions that it has for table look-ups.

use plimsoll_core::sampler::{Portable, WideStep};

/// A kind of vector unit, from the narrowest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unit {
    /// Whatever every processor of the architecture has.
    Baseline,
    /// Eight lanes.
    Avx2,
    /// Sixteen lanes.
    Avx512,
}

impl Unit {
    /// The widest that this processor has.
    pub fn widest() -> Self {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") {
            return if is_x86_feature_detected!("avx512f") { Self::Avx512 } else { Self::Avx2 };
        }
        Self::Baseline
    }

    /// The step for this unit, or for the processor's widest if that is narrower.
    #[cfg_attr(target_arch = "x86_64", expect(unsafe_code, reason = "the instruction set is known only at run time"))]
    pub(super) fn step(self) -> WideStep {
        match self.min(Self::widest()) {
            // SAFETY: the processor has AVX-512F, which is all that `step` asks.
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => |paths, launch, sums| unsafe { super::avx512::step(paths, launch, sums) },
            // SAFETY: likewise for AVX2.
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => |paths, launch, sums| unsafe { super::avx2::step(paths, launch, sums) },
            _ => |paths, launch, sums| paths.step_by_stage(launch, sums, Portable),
        }
    }
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;
    use plimsoll_core::sampler::{LANES, Launch, MAX_STEPS, Paths};
    use plimsoll_data::Grid;

    use super::*;
    use crate::{History, Kind, Tracker, fit_vm};

    #[test]
    fn every_wide_step_equals_the_firmwares() {
        let moments =
            Grid::starting("2026-03-02T09:00:00Z".parse().unwrap(), 300, 600).unwrap().moments(&TimeZone::UTC);
        let samples: Vec<f32> = (0..600).map(|at| [0.1, 1.5, 3.5][at * at / 97 % 3] + (at % 7) as f32 / 50.0).collect();
        let history = History { samples: &samples, moments: &moments, vcpus: Some(4) };
        let model = fit_vm("vm", &history, Kind::Default, 1).fitted.model;
        assert_eq!(model.parameters().states, 3);
        let mut tracker = Tracker::new("vm", &model);
        tracker.follow(&history);
        let (launch, _) = Launch::legs(tracker.guest(), 1, moments[599], MAX_STEPS).next().unwrap();
        for unit in [Unit::Baseline, Unit::Avx2, Unit::Avx512] {
            for block in 0..32 {
                let mut narrow = Paths::new();
                let mut wide = Paths::new();
                wide.use_wide_step(unit.step());
                narrow.start(&launch, block);
                wide.start(&launch, block);
                for _ in 0..MAX_STEPS {
                    let mut loads = [[0; LANES]; 2];
                    narrow.add_step::<false>(&launch, &mut loads[0]);
                    wide.add_step::<true>(&launch, &mut loads[1]);
                    assert_eq!(loads[0], loads[1], "{unit:?}");
                }
            }
        }
    }
}
