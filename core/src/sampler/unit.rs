//! The parts of the wide step that no compiler turns into a vector unit's best instructions. A host may bring its own,
//! which must give the same bits.

use core::array;
use core::hint::black_box;

use super::LANES;
use super::paths::millicores;
use crate::filter::{EMISSIONS, emission_index};
use crate::math::HalfExp;
use crate::model::{PerState, QUANTILES};

/// A vector unit of `WIDTH` lanes. Each look-up copies to a lane the entry of a table at that lane's index.
pub trait VectorUnit<const WIDTH: usize>: Copy {
    /// Looks up by state.
    #[inline(always)]
    fn by_state(self, table: &PerState<u32>, states: [u32; WIDTH]) -> [u32; WIDTH] {
        array::from_fn(|lane| table[states[lane] as usize % table.len()])
    }

    /// The index that [`VectorUnit::by_kind`] takes for a transition.
    #[inline(always)]
    fn kind(self, from: u32, to: u32) -> u32 {
        emission_index(from, to)
    }

    /// Looks up by kind of transition, in a table by emission.
    #[inline(always)]
    fn by_kind(self, table: &[f32; EMISSIONS], kinds: [u32; WIDTH]) -> [f32; WIDTH] {
        array::from_fn(|lane| table.get(kinds[lane] as usize).copied().unwrap_or(0.0))
    }

    /// Looks up by the low bits of each draw.
    #[inline(always)]
    fn by_draw(self, table: &[f32; QUANTILES], draws: [u32; WIDTH]) -> [f32; WIDTH] {
        array::from_fn(|lane| table[draws[lane] as usize % QUANTILES])
    }

    /// Adds to each of `sums` the load in millicores that its `y` stands for.
    #[inline(always)]
    fn add_loads(self, y: &[f32; LANES], offset: f32, sums: &mut [i32; LANES]) {
        let mut rests = [0.0; LANES];
        let mut tails = [0.0; LANES];
        let mut powers = [0; LANES];
        for lane in 0..LANES {
            HalfExp { rest: rests[lane], tail: tails[lane], power: powers[lane] } = HalfExp::of(y[lane]);
        }
        let (rests, tails, powers) = black_box((&rests, &tails, &powers));
        for lane in 0..LANES {
            let half = HalfExp { rest: rests[lane], tail: tails[lane], power: powers[lane] };
            sums[lane] = sums[lane].wrapping_add(millicores(half.finish() - offset));
        }
    }
}

/// What any processor can do.
#[derive(Clone, Copy)]
pub struct Portable;

impl VectorUnit<8> for Portable {}
