//! The wide step's table look-ups, by the permute and gather instructions of AVX-512.

#![expect(unsafe_code, reason = "a trait's methods cannot ask for an instruction set")]

use std::arch::x86_64::*;

use bytemuck::must_cast;
use plimsoll_core::sampler::{LANES, Launch, LookUps, Paths};

#[target_feature(enable = "avx512f")]
pub(super) fn step(paths: &mut Paths, launch: &Launch, sums: &mut [i32; LANES]) {
    paths.step_by_stage(launch, sums, Avx512);
}

/// Only [`step`] makes one, so it proves that the processor has AVX-512F.
#[derive(Clone, Copy)]
struct Avx512;

impl LookUps<16> for Avx512 {
    #[inline(always)]
    fn by_state(self, &table: &[f32; 4], states: [u32; 16]) -> [f32; 16] {
        // SAFETY: `self` proves the instruction set.
        must_cast(unsafe { _mm512_permutevar_ps(must_cast([table; 4]), must_cast(states)) })
    }

    #[inline(always)]
    fn by_emission(self, table: &[f32; 10], kinds: [u32; 16]) -> [f32; 16] {
        // SAFETY: `self` proves the instruction set, and the mask reads only the table's ten entries.
        must_cast(unsafe { _mm512_permutexvar_ps(must_cast(kinds), _mm512_maskz_loadu_ps(0x3FF, table.as_ptr())) })
    }

    #[inline(always)]
    fn by_draw(self, table: &[f32; 1024], draws: [u32; 16]) -> [f32; 16] {
        // SAFETY: `self` proves the instruction set, and ten bits keep each index within the table.
        must_cast(unsafe {
            _mm512_i32gather_ps::<4>(_mm512_and_si512(must_cast(draws), _mm512_set1_epi32(0x3FF)), table.as_ptr())
        })
    }
}
