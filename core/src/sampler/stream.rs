//! Random numbers for 64 paths side by side. Each path has its own xoshiro128++ stream, keyed by seed, VM, slot and
//! path, so a draw does not depend on the order or the width of the work.

use serde::{Deserialize, Serialize};

use super::LANES;
use crate::units::Slot;

/// A group of VMs that burst together. On a share of the paths, its members use the same random draws.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cohort {
    id: u32,
    share: u8,
}

impl Cohort {
    /// Membership of no cohort.
    pub const NONE: Self = Self { id: 0, share: 0 };

    /// Membership of cohort `id`, following it on `strength` (0 to 1) of the paths.
    #[must_use]
    pub fn new(id: u32, strength: f32) -> Self {
        Self { id, share: (strength * 255.0 + 0.5) as u8 }
    }

    /// The cohort's name.
    #[must_use]
    pub const fn id(self) -> u32 {
        self.id
    }

    /// The share of paths on which the VM follows the cohort.
    #[must_use]
    pub fn strength(self) -> f32 {
        f32::from(self.share) / 255.0
    }
}

/// A bijective hash of 32 bits: the finaliser of MurmurHash3.
#[inline(always)]
#[must_use]
pub const fn mix(x: u32) -> u32 {
    let x = (x ^ (x >> 16)).wrapping_mul(0x85EB_CA6B);
    let x = (x ^ (x >> 13)).wrapping_mul(0xC2B2_AE35);
    x ^ (x >> 16)
}

const GOLDEN: u32 = 0x9E37_79B9;

/// What the streams of one VM at one slot are derived from.
#[derive(Clone, Copy, Debug)]
pub(super) struct Keys {
    own: u32,
    common: u32,
    share: u32,
}

impl Keys {
    pub(super) const ZERO: Self = Self { own: 0, common: 0, share: 0 };

    pub(super) fn new(seed: u32, slot: Slot, vm: u64, cohort: Cohort) -> Self {
        let hash = |words: [u32; 3]| words.iter().fold(mix(seed), |hash, word| mix(hash.wrapping_add(GOLDEN) ^ word));
        Self {
            own: hash([slot.0, vm as u32, (vm >> 32) as u32]),
            common: !hash([slot.0, cohort.id, GOLDEN]),
            share: u32::from(cohort.share) * 257,
        }
    }

    /// The first two words of a path's state.
    #[inline(always)]
    fn head(self, path: u32) -> [u32; 2] {
        let path = path.wrapping_add(1).wrapping_mul(GOLDEN);
        // The choice is the cohort's, so that members follow on the same paths and all of them can rise at once.
        let follows = mix(self.common.wrapping_sub(path)) >> 16 < self.share;
        let key = if follows { self.common } else { self.own };
        let first = mix(key.wrapping_add(path));
        [first, mix(first ^ key)]
    }
}

/// The other two. `second` and `third` are never both zero, which is the one state that xoshiro cannot leave.
#[inline(always)]
fn tail([first, second]: [u32; 2]) -> [u32; 2] {
    let third = mix(second.wrapping_add(GOLDEN));
    [third, mix(third ^ first)]
}

/// One step of xoshiro128++: its draw, and its next state.
#[inline(always)]
const fn xoshiro([a, b, third, fourth]: [u32; 4]) -> (u32, [u32; 4]) {
    let c = third ^ a;
    let d = fourth ^ b;
    (a.wrapping_add(fourth).rotate_left(7).wrapping_add(a), [a ^ d, b ^ c, c ^ (b << 9), d.rotate_left(11)])
}

pub(super) struct Streams([[u32; LANES]; 4]);

impl Streams {
    pub(super) const ZERO: Self = Self([[0; LANES]; 4]);

    /// Starts the streams of one block, in two short loops whose rounds the CPU overlaps.
    #[inline(always)]
    pub(super) fn seed(&mut self, keys: Keys, block: u32) {
        // Most VMs have no cohort, and the compiler then leaves the choice out.
        if keys.share == 0 {
            self.seed_heads(Keys { share: 0, ..keys }, block)
        } else {
            self.seed_heads(keys, block)
        }
        let [s0, s1, s2, s3] = &mut self.0;
        for lane in 0..LANES {
            [s2[lane], s3[lane]] = tail([s0[lane], s1[lane]]);
        }
    }

    #[inline(always)]
    fn seed_heads(&mut self, keys: Keys, block: u32) {
        let [s0, s1, ..] = &mut self.0;
        for lane in 0..LANES {
            [s0[lane], s1[lane]] = keys.head(block.wrapping_mul(LANES as u32) | lane as u32);
        }
    }

    #[inline(always)]
    pub(super) fn draw(&mut self, lane: usize) -> u32 {
        let lane = lane % LANES;
        let [s0, s1, s2, s3] = &mut self.0;
        let draw;
        (draw, [s0[lane], s1[lane], s2[lane], s3[lane]]) = xoshiro([s0[lane], s1[lane], s2[lane], s3[lane]]);
        draw
    }
}

#[cfg(test)]
mod tests {
    use rand_xoshiro::Xoshiro128PlusPlus;
    use rand_xoshiro::rand_core::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn every_lane_is_xoshiro128_plus_plus() {
        let keys = Keys::new(7, Slot(99), 12_345, Cohort::new(3, 0.5));
        let mut streams = Streams::ZERO;
        streams.seed(keys, 2);
        for lane in 0..LANES {
            let head = keys.head(128 + lane as u32);
            let seed = [head, tail(head)].map(|words| words.map(u32::to_le_bytes));
            let mut reference = Xoshiro128PlusPlus::from_seed(seed.as_flattened().as_flattened().try_into().unwrap());
            for _ in 0..20 {
                assert_eq!(streams.draw(lane), reference.next_u32());
            }
        }
    }
}
