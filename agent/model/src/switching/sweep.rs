//! The half of a Gibbs sweep that touches every sample: forward filtering, backward sampling, and the sums that the
//! parameters are then drawn from.
//!
//! The history is cut into sixteen stretches that run side by side. Each starts from what the filter held at the end of
//! the stretch before it, one sweep ago; only the backward pass does not cross the cuts.
//!
//! The vector loops hand back whole lanes. One that added them up itself would be compiled lane by lane. And
//! `black_box` keeps the compiler from vectorising across rows instead, by slow gathers.

use std::hint::black_box;

use multiversion::multiversion;
use nalgebra::{Matrix2, Vector2};
use plimsoll_core::model::{PerPair, STATES};
use rand::RngExt;

use super::RESOLUTION;
use super::lanes::{Lanes, WIDTH};
use super::point::{Point, Tally};
use crate::history::Move;
use crate::mcmc::Random;

/// No state's share falls below this, so that no product is subnormal.
const LEAST_SHARE: f32 = 1e-12;

/// One move of each stretch.
#[derive(Clone, Copy, Default)]
struct Row {
    change: Lanes,
    last: Lanes,
    /// The level less the last sample.
    pull: Lanes,
    /// One over the steps elapsed.
    weight: Lanes,
    /// The factors on the odds of switching up and down.
    factors: [Lanes; 2],
    /// What the signals add to each move's centre, and their factor on its odds.
    shifts: PerPair<Lanes>,
    leanings: PerPair<Lanes>,
}

impl Row {
    /// The factor on the base odds of a switch.
    #[inline(always)]
    fn factor(&self, from: usize, to: usize) -> Lanes {
        self.factors[usize::from(to < from)] * self.leanings[from][to]
    }
}

/// What was drawn for one row.
#[derive(Clone, Copy, Default)]
struct Latent {
    from: Lanes,
    to: Lanes,
    /// Student's t is a normal whose precision is drawn from a gamma distribution: this is that draw.
    weight: Lanes,
    /// An exponential draw over the row's summed odds. Given it, each of the base odds has a gamma posterior.
    exposure: Lanes,
}

#[derive(Clone)]
pub(super) struct Sweep {
    rows: Vec<Row>,
    latents: Vec<Latent>,
    joints: Vec<PerPair<Lanes>>,
    /// Random bits for each row, and for the last state.
    words: Vec<[[u32; WIDTH]; 2]>,
    starts: [Lanes; STATES],
}

impl Sweep {
    /// The number of moves must be a multiple of [`WIDTH`].
    pub(super) fn new(moves: &[Move]) -> Self {
        let length = moves.len() / WIDTH;
        let mut rows = vec![Row { leanings: [[1.0.into(); STATES]; STATES], ..Row::default() }; length];
        for (at, step) in moves.iter().enumerate() {
            let (row, lane) = (&mut rows[at % length], at / length);
            (row.change.0[lane], row.last.0[lane]) = (step.y - step.last, step.last);
            (row.pull.0[lane], row.weight.0[lane]) = (step.level - step.last, 1.0 / step.elapsed);
        }
        Self {
            rows,
            latents: vec![Latent::default(); length],
            joints: vec![Default::default(); length],
            words: vec![Default::default(); length + 1],
            starts: [1.0.into(); STATES],
        }
    }

    /// Sets the factors on the odds of switching up and down, for each move.
    pub(super) fn set_factors(&mut self, factors: [&[f32]; 2]) {
        for (direction, factors) in factors.iter().enumerate() {
            for (lane, stretch) in factors.chunks(self.rows.len()).enumerate() {
                self.rows.iter_mut().zip(stretch).for_each(|(row, &factor)| row.factors[direction].0[lane] = factor);
            }
        }
    }

    /// Sets what the signals add to the centre of one kind of move, and their factor on its odds, for each row.
    #[inline(always)]
    pub(super) fn set_response(&mut self, row: usize, from: usize, to: usize, shift: Lanes, leaning: Lanes) {
        (self.rows[row].shifts[from][to], self.rows[row].leanings[from][to]) = (shift, leaning);
    }

    /// The factors on the base odds of the switches out of `from`, at one move.
    pub(super) fn factors(&self, at: usize, from: usize) -> [f32; STATES] {
        let (row, lane) = (&self.rows[at % self.rows.len()], at / self.rows.len());
        std::array::from_fn(|to| row.factors[usize::from(to < from)].0[lane] * row.leanings[from][to].0[lane])
    }

    /// The weight of each move in a regression.
    pub(super) fn weights(&self) -> impl Iterator<Item = f32> {
        (0..WIDTH).flat_map(|lane| self.latents.iter().map(move |latent| latent.weight.0[lane]))
    }

    /// The states before and after each move.
    pub(super) fn path(&self) -> Vec<[u8; 2]> {
        let mut path = vec![[0; 2]; WIDTH * self.rows.len()];
        for (lane, stretch) in path.chunks_mut(self.rows.len()).enumerate() {
            for (states, latent) in stretch.iter_mut().zip(&self.latents) {
                *states =
                    [latent.from.0[lane], latent.to.0[lane]].map(|state| u8::from(state > 0.5) + u8::from(state > 1.5));
            }
        }
        path
    }

    /// Starts over from a guess at the path.
    pub(super) fn set_path(&mut self, path: &[[u8; 2]]) {
        self.starts = [1.0.into(); STATES];
        for (lane, stretch) in path.chunks(self.rows.len()).enumerate() {
            for (latent, &[from, to]) in self.latents.iter_mut().zip(stretch) {
                (latent.from.0[lane], latent.to.0[lane]) = (from.into(), to.into());
                (latent.weight.0[lane], latent.exposure.0[lane]) = (1.0, 1.0);
            }
        }
    }

    /// Draws a path and its latent numbers, and returns the log likelihood of `point`, up to a constant.
    pub(super) fn draw(&mut self, point: &Point, random: &mut Random) -> f64 {
        fill(&mut self.words, random.random());
        let mut height = Lanes::ZERO;
        match point.states {
            1 => draw::<1>(self, point, &mut height),
            2 => draw::<2>(self, point, &mut height),
            _ => draw::<3>(self, point, &mut height),
        }
        height.sum()
    }

    /// The sums over each kind of move on the path.
    pub(super) fn tallies(&self, point: &Point) -> PerPair<Tally> {
        let (mut tallies, mut sums) = (PerPair::<Tally>::default(), [Lanes::ZERO; _]);
        for (from, to) in point.pairs() {
            tally(self, from, to, point.centres[to] as f32, &mut sums);
            let [count, loads, exposure, w, wx, wp, wc, wxx, wxp, wxc, wpp, wpc, wcc] = sums.each_ref().map(Lanes::sum);
            let products = [[w, wx, wp, wc], [wx, wxx, wxp, wxc], [wp, wxp, wpp, wpc], [wc, wxc, wpc, wcc]].into();
            tallies[from][to] = Tally { count, loads, exposure, products };
        }
        tallies
    }

    /// The chances of switching from one state to each of two `others` along the path, with these base `odds`.
    pub(super) fn chances(&self, from: usize, others: [usize; 2], odds: [f32; 2]) -> Chances {
        let mut sums = [Lanes::ZERO; _];
        chances(self, from, others, odds, black_box(&mut sums));
        let [log_totals, p, q, pp, pq, qq] = sums.each_ref().map(Lanes::sum);
        Chances { log_totals, sums: [p, q].into(), products: [[pp, pq], [pq, qq]].into() }
    }
}

/// Sums over the moves out of one state.
pub(super) struct Chances {
    /// Of the logarithm of the summed odds, with 1 for staying.
    pub(super) log_totals: f64,
    /// Of the probability of each of two switches, and of their products.
    pub(super) sums: Vector2<f64>,
    pub(super) products: Matrix2<f64>,
}

/// Random bits, from one xoshiro128++ generator in each lane.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
fn fill(words: &mut [[[u32; WIDTH]; 2]], mut state: [[u32; WIDTH]; 4]) {
    for words in words.as_flattened_mut() {
        let [s0, s1, s2, s3] = black_box(&mut state);
        for lane in 0..WIDTH {
            let (a, b) = (s0[lane], s1[lane]);
            let (c, d) = (s2[lane] ^ a, s3[lane] ^ b);
            words[lane] = a.wrapping_add(s3[lane]).rotate_left(7).wrapping_add(a);
            (s0[lane], s1[lane], s2[lane], s3[lane]) = (a ^ d, b ^ c, c ^ (b << 9), d.rotate_left(11));
        }
    }
}

/// One kind of move, in single precision.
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

    #[inline(always)]
    fn odds(&self, row: &Row, from: usize, to: usize) -> Lanes {
        if from == to { 1.0.into() } else { row.factor(from, to) * self.odds }
    }
}

#[inline(always)]
fn summed_odds<const K: usize>(kernels: &PerPair<Kernel>, row: &Row, from: usize) -> Lanes {
    let mut sum = Lanes::ZERO;
    for (to, kernel) in kernels[from][..K].iter().enumerate() {
        sum += kernel.odds(row, from, to);
    }
    sum
}

/// The state whose share of the summed `weights` holds `uniform`.
#[inline(always)]
fn choose<const K: usize>(weights: &[Lanes; STATES], uniform: Lanes) -> Lanes {
    let (mut total, mut below, mut state) = (Lanes::ZERO, Lanes::ZERO, Lanes::ZERO);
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

    let (mut shares, mut log_likelihood) = (sweep.starts, Lanes::ZERO);
    for (row, joint) in sweep.rows.iter().zip(&mut sweep.joints) {
        let (mut next, mut total) = ([Lanes::ZERO; STATES], Lanes::ZERO);
        for from in 0..K {
            let share = (shares[from] + LEAST_SHARE) / summed_odds::<K>(&kernels, row, from);
            for to in 0..K {
                let kernel = &kernels[from][to];
                let misfit = kernel.misfit(row, from, to);
                joint[from][to] = share * kernel.odds(row, from, to) * kernel.precision / (misfit * misfit);
                next[to] += joint[from][to];
            }
        }
        for to in 0..K {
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
    let rows = sweep.rows.iter().zip(&sweep.joints).zip(&sweep.words).zip(&mut sweep.latents);
    for (((row, joint), [first, second]), latent) in rows.rev() {
        let ([choice, exposure], [one, other]) = (Lanes::uniforms(first), Lanes::uniforms(second));
        let (mut weights, mut misfits) = ([Lanes::ZERO; STATES], [Lanes::ZERO; STATES]);
        for from in 0..K {
            for state in 0..K {
                weights[from] += to.is(state) * joint[from][state];
                misfits[from] += to.is(state) * kernels[from][state].misfit(row, from, state);
            }
        }
        let from = choose::<K>(&weights, choice);
        let (mut misfit, mut odds) = (Lanes::ZERO, Lanes::ZERO);
        for state in 0..K {
            misfit += from.is(state) * misfits[state];
            odds += from.is(state) * summed_odds::<K>(&kernels, row, state);
        }
        let weight = (one * other).ln() * -2.0 / misfit * row.weight;
        *latent = Latent { from, to, weight, exposure: exposure.ln() * -1.0 / odds };
        to = from;
    }
    *height = log_likelihood;
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
fn tally(sweep: &Sweep, from: usize, to: usize, centre: f32, sums: &mut [Lanes; 13]) {
    let [mut count, mut loads, mut exposure] = [Lanes::ZERO; 3];
    let [mut w, mut wx, mut wp, mut wc, mut wxx, mut wxp, mut wxc, mut wpp, mut wpc, mut wcc] = [Lanes::ZERO; 10];
    for (row, latent) in sweep.rows.iter().zip(&sweep.latents) {
        let chosen = latent.from.is(from) * latent.to.is(to);
        let (x, p, c) = (row.last - centre, row.pull, row.change - row.shifts[from][to]);
        let weight = chosen * latent.weight;
        let (weighted_x, weighted_p, weighted_c) = (weight * x, weight * p, weight * c);
        (count, loads) = (count + chosen, loads + chosen * (row.last + row.change));
        exposure += latent.from.is(from) * latent.exposure * row.factor(from, to);
        (w, wx, wp, wc) = (w + weight, wx + weighted_x, wp + weighted_p, wc + weighted_c);
        (wxx, wxp, wxc) = (wxx + weighted_x * x, wxp + weighted_x * p, wxc + weighted_x * c);
        (wpp, wpc, wcc) = (wpp + weighted_p * p, wpc + weighted_p * c, wcc + weighted_c * c);
    }
    *sums = [count, loads, exposure, w, wx, wp, wc, wxx, wxp, wxc, wpp, wpc, wcc];
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
fn chances(sweep: &Sweep, from: usize, others: [usize; 2], odds: [f32; 2], sums: &mut [Lanes; 6]) {
    let [logs, p, q, pp, pq, qq] = sums;
    for (row, latent) in sweep.rows.iter().zip(&sweep.latents) {
        let here = latent.from.is(from);
        let [first, second] =
            *black_box(&[here * row.factor(from, others[0]) * odds[0], here * row.factor(from, others[1]) * odds[1]]);
        let total = first + second + 1.0;
        let inverse = Lanes::from(1.0) / total;
        let (first, second) = (first * inverse, second * inverse);
        (*logs, *p, *q) = (*logs + total.ln(), *p + first, *q + second);
        (*pp, *pq, *qq) = (*pp + first * first, *pq + first * second, *qq + second * second);
    }
}
