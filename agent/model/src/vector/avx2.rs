//! The wide step's table look-ups, by the permute instructions of AVX2.

#![expect(unsafe_code, reason = "a trait's methods cannot ask for an instruction set")]

use std::arch::x86_64::{
    _mm256_blendv_ps, _mm256_castsi256_ps, _mm256_permutevar_ps, _mm256_permutevar8x32_ps, _mm256_slli_epi32,
};

use bytemuck::must_cast;
use plimsoll_core::sampler::{LANES, Launch, Paths, VectorUnit};

#[target_feature(enable = "avx2")]
pub(super) fn step(paths: &mut Paths, launch: &Launch, sums: &mut [i32; LANES]) {
    paths.step_by_stage(launch, sums, Avx2);
}

/// Only [`step`] makes one, so it proves that the processor has AVX2.
#[derive(Clone, Copy)]
struct Avx2;

impl VectorUnit<8> for Avx2 {
    #[inline(always)]
    fn by_state(self, &table: &[u32; 4], states: [u32; 8]) -> [u32; 8] {
        // SAFETY: `self` proves the instruction set.
        must_cast(unsafe { _mm256_permutevar_ps(must_cast([table; 2]), must_cast(states)) })
    }

    #[inline(always)]
    fn by_kind(self, &[low @ .., ninth, tenth]: &[f32; 10], kinds: [u32; 8]) -> [f32; 8] {
        let kinds = must_cast(kinds);
        // SAFETY: `self` proves the instruction set.
        unsafe {
            // The permutes read the low three and two bits of an index, and the blend its sign.
            let low = _mm256_permutevar8x32_ps(must_cast(low), kinds);
            let high = _mm256_permutevar_ps(must_cast([[ninth, tenth]; 4]), kinds);
            must_cast(_mm256_blendv_ps(low, high, _mm256_castsi256_ps(_mm256_slli_epi32::<28>(kinds))))
        }
    }
}
