//! Core's wide step, with the permute instructions of AVX2 for its table look-ups.

use plimsoll_core::sampler::{WideStep, look_up};

const PLAIN: WideStep = |paths, launch, sums| paths.step_by_stage(launch, sums, look_up, look_up);

/// The fastest that this processor has.
pub(super) fn fastest() -> WideStep {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2, which is all that `step` asks.
        #[expect(unsafe_code, reason = "the instruction set is known only at run time")]
        return |paths, launch, sums| unsafe { avx2::step(paths, launch, sums) };
    }
    PLAIN
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::{
        _mm256_blendv_ps, _mm256_castsi256_ps, _mm256_permutevar_ps, _mm256_permutevar8x32_ps, _mm256_slli_epi32,
    };

    use bytemuck::must_cast;
    use plimsoll_core::sampler::{LANES, Launch, Paths};

    #[target_feature(enable = "avx2")]
    pub(super) fn step(paths: &mut Paths, launch: &Launch, sums: &mut [i32; LANES]) {
        let of_four =
            |&table: &[f32; 4], indices| must_cast(_mm256_permutevar_ps(must_cast([table; 2]), must_cast(indices)));
        let of_ten = |&[low @ .., ninth, tenth]: &[f32; 10], indices| {
            let indices = must_cast(indices);
            // The permutes read the low three and two bits of an index, and the blend its sign.
            let low = _mm256_permutevar8x32_ps(must_cast(low), indices);
            let high = _mm256_permutevar_ps(must_cast([[ninth, tenth]; 4]), indices);
            must_cast(_mm256_blendv_ps(low, high, _mm256_castsi256_ps(_mm256_slli_epi32::<28>(indices))))
        };
        paths.step_by_stage(launch, sums, of_four, of_ten);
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
    fn both_wide_steps_equal_the_firmwares() {
        let moments =
            Grid::starting("2026-03-02T09:00:00Z".parse().unwrap(), 300, 600).unwrap().moments(&TimeZone::UTC);
        let samples: Vec<f32> = (0..600).map(|at| [0.1, 1.5, 3.5][at * at / 97 % 3] + (at % 7) as f32 / 50.0).collect();
        let history = History { samples: &samples, moments: &moments, vcpus: Some(4) };
        let model = fit_vm("vm", &history, Kind::Default, 1).fitted.model;
        assert_eq!(model.parameters().states, 3);
        let mut tracker = Tracker::new("vm", &model);
        tracker.follow(&history);
        let (launch, _) = Launch::legs(tracker.guest(), 1, moments[599], MAX_STEPS).next().unwrap();
        for block in 0..32 {
            let mut paths = [Paths::new(), Paths::new(), Paths::new()];
            paths.iter_mut().for_each(|paths| paths.start(&launch, block));
            let [narrow, plain, fast] = &mut paths;
            plain.use_wide_step(PLAIN);
            fast.use_wide_step(fastest());
            for _ in 0..MAX_STEPS {
                let mut loads = [[0; LANES]; 3];
                narrow.add_step::<false>(&launch, &mut loads[0]);
                plain.add_step::<true>(&launch, &mut loads[1]);
                fast.add_step::<true>(&launch, &mut loads[2]);
                assert_eq!([loads[1], loads[2]], [loads[0]; 2]);
            }
        }
    }
}
