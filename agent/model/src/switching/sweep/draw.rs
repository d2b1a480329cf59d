//! Draws a path of states, and the latent numbers that go with it, by forward filtering and backward sampling.

use multiversion::multiversion;
use plimsoll_core::model::{PerPair, STATES};
use plimsoll_core::sampler::mix;
use rand::RngExt;

use super::{Ending, Latent, Row, Sweep, place};
use crate::mcmc::Random;
use crate::switching::RESOLUTION;
use crate::switching::lanes::{Lanes, WIDTH};
use crate::switching::point::Point;

/// No state's share falls below this, so that no product is subnormal.
const LEAST_SHARE: f32 = 1e-12;

impl Sweep {
    /// Draws a path and its latent numbers, and returns the log likelihood of `point`, up to a constant.
    pub(in crate::switching) fn draw(&mut self, point: &Point, random: &mut Random) -> f64 {
        fill(self.words.as_flattened_mut().as_flattened_mut(), random.random());
        let mut height = Lanes::ZERO;
        match point.states {
            1 => draw::<1>(self, point, &mut height),
            2 => draw::<2>(self, point, &mut height),
            _ => draw::<3>(self, point, &mut height),
        }
        height.sum()
    }
}

/// Random bits, as SplitMix makes them: the hashes of a sequence that goes up by an odd stride.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
fn fill(words: &mut [u32], [mut counter, stride]: [u32; 2]) {
    for word in words {
        *word = mix(counter);
        counter = counter.wrapping_add(stride | 1);
    }
}

/// One kind of transition, in single precision.
#[derive(Clone, Copy, Default)]
struct Kernel {
    intercept: f32,
    last: f32,
    pull: f32,
    precision: f32,
    odds: f32,
}

impl Kernel {
    fn of(point: &Point, from: usize, to: usize) -> Self {
        let pair = &point.pairs[from][to];
        let [intercept, last, pull] = pair.coefficients;
        let intercept = (intercept - last * point.centres[to]) as f32;
        Self {
            intercept,
            last: last as f32,
            pull: pull as f32,
            precision: 1.0 / pair.scale as f32,
            odds: pair.odds as f32,
        }
    }

    /// 3 plus the square of the error in units of the scale.
    #[inline(always)]
    fn misfit(&self, row: &Row, from: usize, to: usize) -> Lanes {
        let error = row.change - row.shifts[from][to] - self.intercept - row.last * self.last - row.pull * self.pull;
        (error * error + RESOLUTION * RESOLUTION) * row.weight * (self.precision * self.precision) + 3.0
    }
}

/// The state whose share of the summed `weights` holds `uniform`.
#[inline(always)]
fn choose<const K: usize>(weights: &[Lanes; STATES], uniform: Lanes) -> Lanes {
    let mut total = Lanes::ZERO;
    let mut below = Lanes::ZERO;
    let mut state = Lanes::ZERO;
    for &weight in &weights[..K] {
        total += weight;
    }
    for &weight in &weights[..K - 1] {
        below += weight;
        state += (uniform * total).above(below);
    }
    state
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
#[allow(clippy::needless_range_loop, reason = "states index several arrays")]
fn draw<const K: usize>(sweep: &mut Sweep, point: &Point, height: &mut Lanes) {
    let mut kernels = PerPair::<Kernel>::default();
    point.pairs().for_each(|(from, to)| kernels[from][to] = Kernel::of(point, from, to));

    let mut shares = sweep.starts;
    let mut log_likelihood = Lanes::ZERO;
    // By the state that is entered, and then the one that is left.
    let mut joints = PerPair::<Lanes>::default();
    let mut misfits = PerPair::<Lanes>::default();
    for (at, ((row, words), endings)) in sweep.rows.iter().zip(&sweep.words).zip(&mut sweep.endings).enumerate() {
        let mut next = [Lanes::ZERO; STATES];
        let mut summed = [Lanes::ZERO; STATES];
        let mut total = Lanes::ZERO;
        for from in 0..K {
            let switches = &sweep.switches[from][at];
            let mut odds = [Lanes::from(1.0); STATES];
            for to in 0..K {
                if to != from {
                    odds[to] = switches[place(from, to)] * kernels[from][to].odds;
                }
                summed[from] += odds[to];
            }
            let share = (shares[from] + LEAST_SHARE) / summed[from];
            for to in 0..K {
                let misfit = kernels[from][to].misfit(row, from, to);
                joints[to][from] = share * odds[to] * kernels[from][to].precision / (misfit * misfit);
                misfits[to][from] = misfit;
                next[to] += joints[to][from];
            }
        }
        let [choice, _] = Lanes::uniforms(&words[0]);
        for to in 0..K {
            let from = choose::<K>(&joints[to], choice);
            endings[to] =
                Ending { from, misfit: from.pick::<K>(|it| misfits[to][it]), odds: from.pick::<K>(|it| summed[it]) };
            total += next[to];
        }
        let inverse = Lanes::from(1.0) / total;
        for to in 0..K {
            shares[to] = next[to] * inverse;
        }
        log_likelihood += total.ln();
    }
    for (start, share) in sweep.starts.iter_mut().zip(shares) {
        start.0[1..].copy_from_slice(&share.0[..WIDTH - 1]);
    }

    let mut to = choose::<K>(&shares, Lanes::uniforms(&sweep.words[sweep.rows.len()][0])[0]);
    let rows = sweep.rows.iter().zip(&sweep.endings).zip(&sweep.words).zip(&mut sweep.latents);
    for (((row, endings), [first, second]), latent) in rows.rev() {
        let [_, exposure] = Lanes::uniforms(first);
        let [one, other] = Lanes::uniforms(second);
        let from = to.pick::<K>(|it| endings[it].from);
        let weight = (one * other).ln() * -2.0 / to.pick::<K>(|it| endings[it].misfit) * row.weight;
        *latent = Latent { from, to, weight, exposure: exposure.ln() * -1.0 / to.pick::<K>(|it| endings[it].odds) };
        to = from;
    }
    *height = log_likelihood;
}
