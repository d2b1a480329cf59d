//! The loops over scenario columns, where planning spends its time. Sums are kept lane by lane, so every instruction
//! set gives the same bits.

use std::hint::black_box;

use multiversion::multiversion;

use crate::outlook::{Block, CHUNK};

/// Scenarios that join a host, or leave it.
#[derive(Clone, Copy)]
pub(crate) struct Delta<'a> {
    loads: &'a [i32],
    sign: i32,
    /// No column of the host rises by more than this.
    rise: i32,
}

impl<'a> Delta<'a> {
    /// `loads` join, and none of them exceeds `highest`.
    pub(crate) fn joining(loads: &'a [i32], highest: i32) -> Self {
        Self { loads, sign: 1, rise: highest }
    }

    pub(crate) fn leaving(loads: &'a [i32]) -> Self {
        Self { loads, sign: -1, rise: 0 }
    }

    /// No change to a host with these columns.
    pub(crate) fn nothing(columns: &'a [i32]) -> Self {
        Self { loads: columns, sign: 0, rise: 0 }
    }

    pub(crate) fn within(self, block: Block) -> Self {
        Self { loads: &self.loads[block.columns()], ..self }
    }
}

/// What weighted scenarios say of a host.
#[derive(Debug, PartialEq)]
pub(crate) struct Overflow {
    /// The weight of those that exceed its capacity within the horizon.
    pub(crate) risk: f32,
    /// The weighted mean excess over all steps, in millicores.
    pub(crate) unmet: f32,
}

#[multiversion(targets("x86_64+avx2"))]
pub(crate) fn add(sum: &mut [i32], row: Delta<'_>) {
    for (sum, load) in sum.iter_mut().zip(row.loads) {
        *sum = sum.wrapping_add(row.sign.wrapping_mul(*load));
    }
}

/// Rows come from main memory, which serves four at once about as fast as one.
#[multiversion(targets("x86_64+avx2"))]
pub(crate) fn add_four(sum: &mut [i32], [a, b, c, d]: [&[i32]; 4]) {
    for ((((sum, a), b), c), d) in sum.iter_mut().zip(a).zip(b).zip(c).zip(d) {
        *sum = sum.wrapping_add(a.wrapping_add(*b)).wrapping_add(c.wrapping_add(*d));
    }
}

/// Writes each column of `sum`, with `row` and `extra`, as a share of `capacity`.
#[multiversion(targets("x86_64+avx2"))]
pub(crate) fn find_shares(sum: &[i32], row: Delta<'_>, extra: i32, capacity: i32, shares: &mut [f32]) {
    for ((share, sum), load) in shares.iter_mut().zip(sum).zip(row.loads) {
        *share = sum.wrapping_add(row.sign.wrapping_mul(*load)).wrapping_add(extra) as f32 / capacity as f32;
    }
}

#[multiversion(targets("x86_64+avx2"))]
pub(crate) fn highest(loads: &[i32]) -> i32 {
    let mut most = 0;
    for &load in loads {
        most = if load > most { load } else { most };
    }
    most
}

#[multiversion(targets("x86_64+avx2"))]
pub(crate) fn root_mean_square(loads: &[i32]) -> f32 {
    let mut squares = 0i64;
    for &load in loads {
        squares = squares.wrapping_add(i64::from(load).wrapping_mul(load.into()));
    }
    (squares as f32 / loads.len() as f32).sqrt()
}

/// Writes the highest column of each chunk of lanes, over all steps, to `tops`.
#[multiversion(targets("x86_64+avx2"))]
pub(crate) fn find_tops(sum: &[i32], tops: &mut [i32]) {
    let sum = sum.as_chunks::<CHUNK>().0;
    let chunks = tops.len();
    let steps = sum.len() / chunks;
    for (chunk, top) in tops.iter_mut().enumerate() {
        let mut most = sum[chunk];
        for step in 1..steps {
            let next = &sum[step * chunks + chunk];
            for lane in 0..CHUNK {
                most[lane] = if next[lane] > most[lane] { next[lane] } else { most[lane] };
            }
        }
        *top = most.into_iter().fold(0, i32::max);
    }
}

#[inline(always)]
fn chunk_at(columns: &[i32], first: usize) -> &[i32; CHUNK] {
    &columns[first..first + CHUNK].as_chunks().0[0]
}

#[inline(always)]
fn excess(sum: &[i32; CHUNK], loads: &[i32; CHUNK], sign: i32, capacity: i32) -> [i32; CHUNK] {
    let mut excess = [0; CHUNK];
    for lane in 0..CHUNK {
        let over = sum[lane].wrapping_add(sign.wrapping_mul(loads[lane])).wrapping_sub(capacity);
        excess[lane] = if over > 0 { over } else { 0 };
    }
    excess
}

/// Reads `sum` with `row`, whose first `within` steps lie within the horizon.
#[multiversion(targets("x86_64+avx2"))]
pub(crate) fn overflow(
    sum: &[i32],
    tops: &[i32],
    row: Delta<'_>,
    capacity: i32,
    weights: &[f32],
    within: usize,
) -> Overflow {
    let sum = sum.as_chunks::<CHUNK>().0;
    let loads = row.loads.as_chunks::<CHUNK>().0;
    let weights = weights.as_chunks::<CHUNK>().0;
    let chunks = tops.len();
    let steps = sum.len() / tops.len();
    let mut sums = ([0.0f32; CHUNK], [0.0f32; CHUNK]);
    let (risk, unmet) = black_box(&mut sums);
    for chunk in 0..chunks {
        if tops[chunk] <= capacity - row.rise {
            continue;
        }
        let mut all = [0i32; CHUNK];
        let mut early = [0i32; CHUNK];
        let weight = &weights[chunk];
        for step in 0..steps {
            let excess = excess(&sum[step * chunks + chunk], &loads[step * chunks + chunk], row.sign, capacity);
            let counts = -i32::from(step < within);
            for lane in 0..CHUNK {
                all[lane] = all[lane].wrapping_add(excess[lane]);
                early[lane] |= excess[lane] & counts;
            }
        }
        for lane in &mut early {
            *lane = if *lane < 1 { *lane } else { 1 };
        }
        accumulate(risk, early, weight);
        accumulate(unmet, all, weight);
    }
    Overflow { risk: total(*risk), unmet: total(*unmet) / steps as f32 }
}

/// What summed history says of a host, in millicores.
#[derive(Debug, PartialEq)]
pub(crate) struct Episodes<const N: usize> {
    /// The mean excess under each set of weights.
    pub(crate) unmet: [f32; N],
    /// The mean growth of the excess from each lane to the next in time, under the first set.
    pub(crate) growth: f32,
}

/// Reads `sum` with `row` as one history, latest first. `weights` holds `N` sets for each chunk of lanes.
#[multiversion(targets("x86_64+avx2"))]
pub(crate) fn episodes<const N: usize>(
    sum: &[i32],
    tops: &[i32],
    row: Delta<'_>,
    capacity: i32,
    weights: &[[[f32; CHUNK]; N]],
) -> Episodes<N> {
    let mut sums = ([[0.0f32; CHUNK]; N], [0.0f32; CHUNK]);
    let (unmet, growth) = black_box(&mut sums);
    for (chunk, weights) in weights.iter().enumerate() {
        if tops[chunk] <= capacity - row.rise {
            continue;
        }
        // The oldest chunk has nothing before it, and counts as steady.
        let first = chunk * CHUNK;
        let earlier = (chunk * CHUNK + 1).min(sum.len() - CHUNK);
        let now = excess(chunk_at(sum, first), chunk_at(row.loads, first), row.sign, capacity);
        let before = excess(chunk_at(sum, earlier), chunk_at(row.loads, earlier), row.sign, capacity);
        for set in 0..N {
            accumulate(&mut unmet[set], now, &weights[set]);
        }
        accumulate(growth, excess(&now, &before, -1, 0), &weights[0]);
    }
    Episodes { unmet: unmet.map(total), growth: total(*growth) }
}

/// Adds `values` × `weights` to `sums`. Callers pass their sums through [`black_box`], which keeps them in memory:
/// held in registers, the compiler takes them apart lane by lane, at a third of the speed.
#[inline(always)]
fn accumulate(sums: &mut [f32; CHUNK], values: [i32; CHUNK], weights: &[f32; CHUNK]) {
    let (mut lanes, weights) = (*sums, *weights);
    for lane in 0..CHUNK {
        lanes[lane] += values[lane] as f32 * weights[lane];
    }
    *sums = lanes;
}

/// The sum of the lanes, folded in halves as a vector unit does it.
#[inline(always)]
fn total(mut lanes: [f32; CHUNK]) -> f32 {
    for half in [8, 4, 2, 1] {
        for lane in 0..half {
            lanes[lane] += lanes[lane + half];
        }
    }
    lanes[0]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn risk_counts_the_horizon_and_unmet_demand_every_step() {
        // Three steps, of which two lie within the horizon. Lane 0 overflows twice, lane 1 only after the horizon,
        // and lane 2 just fills the host.
        let (mut sum, loads) = (vec![0; 3 * CHUNK], vec![100; 3 * CHUNK]);
        (sum[0], sum[CHUNK], sum[2 * CHUNK + 1], sum[2]) = (930, 960, 990, 900);
        let read = |row| overflow(&sum, &[990], row, 1000, &[1.0 / CHUNK as f32; CHUNK], 2);
        assert_eq!(read(Delta::joining(&loads, 100)), Overflow { risk: 1.0 / 16.0, unmet: 60.0 / 16.0 });
        assert_eq!(read(Delta::leaving(&loads)), Overflow { risk: 0.0, unmet: 0.0 });
    }

    #[test]
    fn a_long_episode_grows_only_once() {
        let mut sum = vec![0; 3 * CHUNK];
        sum[10..20].fill(1100);
        let read = episodes(&sum, &[1100, 1100, 0], Delta::nothing(&sum), 1000, &[[[1.0; CHUNK], [0.5; CHUNK]]; 3]);
        assert_eq!(read, Episodes { unmet: [1000.0, 500.0], growth: 100.0 });
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn skipping_chunks_changes_no_bit(
            sum in prop::collection::vec(0..1000, 8 * CHUNK),
            loads in prop::collection::vec(0..100, 8 * CHUNK),
            capacity in 950..1100,
        ) {
            let (row, weights) = (Delta::joining(&loads, highest(&loads)), [0.01; 8 * CHUNK]);
            let (mut of_two_steps, mut of_one, all) = ([0; 4], [0; 8], [i32::MAX; 8]);
            find_tops(&sum, &mut of_two_steps);
            find_tops(&sum, &mut of_one);
            let read = |tops| overflow(&sum, tops, row, capacity, &weights, 1);
            prop_assert_eq!(read(&of_two_steps), read(&all[..4]));
            let read = |tops| episodes(&sum, tops, row, capacity, &[[[0.01; CHUNK]]; 8]);
            prop_assert_eq!(read(&of_one), read(&all));
        }
    }
}
