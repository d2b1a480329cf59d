//! The wide step's table look-ups and exponential, in the instructions of AVX-512.

#![expect(unsafe_code, reason = "a trait's methods cannot ask for an instruction set")]

use std::arch::x86_64::*;
use std::array::from_fn;
use std::f32::consts::LOG2_E;

use bytemuck::must_cast;
use plimsoll_core::filter::emission_index;
use plimsoll_core::math::{LN_2, ROUND, SERIES};
use plimsoll_core::sampler::{LANES, Launch, Paths, VectorUnit};

#[target_feature(enable = "avx512f")]
pub(super) fn step(paths: &mut Paths, launch: &Launch, sums: &mut [i32; LANES]) {
    paths.step_by_stage(launch, sums, Avx512);
}

/// Only [`step`] makes one, so it proves that the processor has AVX-512F.
#[derive(Clone, Copy)]
struct Avx512;

impl VectorUnit<16> for Avx512 {
    #[inline(always)]
    fn by_state(self, &table: &[u32; 4], states: [u32; 16]) -> [u32; 16] {
        // SAFETY: `self` proves the instruction set.
        must_cast(unsafe { _mm512_permutevar_ps(must_cast([table; 4]), must_cast(states)) })
    }

    /// A vector has room for every pair of states.
    #[inline(always)]
    fn kind(self, from: u32, to: u32) -> u32 {
        from << 2 | to
    }

    #[inline(always)]
    fn by_kind(self, table: &[f32; 10], kinds: [u32; 16]) -> [f32; 16] {
        let emissions: [u32; 16] = from_fn(|kind| emission_index(kind as u32 / 4, kind as u32 % 4));
        // SAFETY: `self` proves the instruction set, and the mask reads only the table's ten entries.
        must_cast(unsafe {
            let by_emission = _mm512_maskz_loadu_ps(0x3FF, table.as_ptr());
            let by_pair = _mm512_permutexvar_ps(must_cast(emissions), by_emission);
            _mm512_permutexvar_ps(must_cast(kinds), by_pair)
        })
    }

    #[inline(always)]
    fn by_draw(self, table: &[f32; 1024], draws: [u32; 16]) -> [f32; 16] {
        // SAFETY: `self` proves the instruction set, and ten bits keep each index within the table.
        must_cast(unsafe {
            _mm512_i32gather_ps::<4>(_mm512_and_si512(must_cast(draws), _mm512_set1_epi32(0x3FF)), table.as_ptr())
        })
    }

    #[inline(always)]
    fn add_loads(self, y: &[f32; LANES], offset: f32, sums: &mut [i32; LANES]) {
        // SAFETY: `self` proves the instruction set.
        *sums = must_cast(unsafe { add_loads(must_cast(*y), offset, must_cast(*sums)) });
    }
}

/// Core's exponential and rounding. Each line is done for the four vectors in turn, so that none waits for another.
#[inline]
#[target_feature(enable = "avx512f")]
fn add_loads(y: [__m512; 4], offset: f32, sums: [__m512i; 4]) -> [__m512i; 4] {
    let all = _mm512_set1_ps;
    let shifted = y.map(|y| _mm512_add_ps(_mm512_mul_ps(y, all(LOG2_E)), all(ROUND)));
    let powers = shifted.map(|shifted| _mm512_sub_ps(shifted, all(ROUND)));
    // This product is exact, so fusing it changes no bit.
    let rests: [_; 4] = from_fn(|at| _mm512_fnmadd_ps(powers[at], all(LN_2.0), y[at]));
    let rests: [_; 4] = from_fn(|at| _mm512_sub_ps(rests[at], _mm512_mul_ps(powers[at], all(LN_2.1))));
    let [lower @ .., highest] = SERIES;
    let mut series = [all(highest); 4];
    for coefficient in lower.into_iter().rev() {
        series = from_fn(|at| _mm512_mul_ps(series[at], rests[at]));
        series = series.map(|series| _mm512_add_ps(series, all(coefficient)));
    }
    let cores: [_; 4] = from_fn(|at| _mm512_sub_ps(_mm512_scalef_ps(series[at], powers[at]), all(offset)));
    from_fn(|at| _mm512_add_epi32(sums[at], _mm512_cvtps_epi32(_mm512_mul_ps(cores[at], all(1000.0)))))
}

#[cfg(test)]
mod tests {
    use plimsoll_core::sampler::Portable;

    use super::*;

    #[test]
    fn loads_have_cores_bits_over_the_whole_range() {
        if !is_x86_feature_detected!("avx512f") {
            return eprintln!("skipped: this processor lacks AVX-512");
        }
        // From a thousandth of a core to 4,096.
        for block in -6_900..8_300 {
            let y = from_fn(|lane| (block as f32 + lane as f32 / LANES as f32) / 1000.0);
            let mut sums = [[7; LANES]; 2];
            Avx512.add_loads(&y, 0.001, &mut sums[0]);
            Portable.add_loads(&y, 0.001, &mut sums[1]);
            assert_eq!(sums[0], sums[1], "{y:?}");
        }
    }
}
