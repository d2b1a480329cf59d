//! The sampler's table look-up, by the permute instruction of AVX2.

use plimsoll_core::sampler::{LookUp, look_up};

/// The fastest that this processor has.
pub(super) fn fastest() -> LookUp {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2, which is all that `permute` asks.
        #[expect(unsafe_code, reason = "the instruction set is known only at run time")]
        return |tables, indices, found| unsafe { avx2::permute(tables, indices, found) };
    }
    look_up
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::{_mm256_blendv_ps, _mm256_castsi256_ps, _mm256_permutevar8x32_ps, _mm256_slli_epi32};

    use bytemuck::must_cast;
    use plimsoll_core::sampler::{Coefficients, LANES};

    #[target_feature(enable = "avx2")]
    pub(super) fn permute(tables: &Coefficients<16>, indices: &[u32; LANES], found: &mut Coefficients<LANES>) {
        for (at, &indices) in indices.as_chunks::<8>().0.iter().enumerate() {
            let indices = must_cast(indices);
            // A permute reads the low three bits of an index, and a blend the sign.
            let is_high = _mm256_castsi256_ps(_mm256_slli_epi32::<28>(indices));
            for (&table, found) in tables.iter().zip(&mut *found) {
                let [low, high] = must_cast(table);
                let (low, high) = (_mm256_permutevar8x32_ps(low, indices), _mm256_permutevar8x32_ps(high, indices));
                found.as_chunks_mut::<8>().0[at] = must_cast(_mm256_blendv_ps(low, high, is_high));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::array::from_fn;

    use super::*;

    #[test]
    fn the_fastest_equals_the_plain_one() {
        let tables = from_fn(|table| from_fn(|at| (16 * table + at) as f32));
        let indices = from_fn(|lane| (7 * lane + lane / 16) as u32 % 16);
        let [mut fast, mut plain] = [[[-1.0; _]; _]; 2];
        fastest()(&tables, &indices, &mut fast);
        look_up(&tables, &indices, &mut plain);
        assert_eq!(fast, plain);
        assert_eq!(plain[2][1], 39.0);
    }
}
