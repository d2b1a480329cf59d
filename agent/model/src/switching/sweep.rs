//! The half of a Gibbs sweep that touches every sample: forward filtering, backward sampling, and the sums that the
//! parameters are then drawn from.
//!
//! The history is cut into sixteen stretches that run side by side. Each starts from what the filter held at the end of
//! the stretch before it, one sweep ago; only the backward pass does not cross the cuts.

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
            self.set(factors.iter().copied(), |row| &mut row.factors[direction]);
        }
    }

    /// Sets what the signals add to the centre of one kind of move, for each move.
    pub(super) fn set_shifts(&mut self, from: usize, to: usize, shifts: impl Iterator<Item = f32>) {
        self.set(shifts, |row| &mut row.shifts[from][to]);
    }

    /// Sets the signals' factor on the odds of one switch, for each move.
    pub(super) fn set_leanings(&mut self, from: usize, to: usize, leanings: impl Iterator<Item = f32>) {
        self.set(leanings, |row| &mut row.leanings[from][to]);
    }

    fn set(&mut self, mut values: impl Iterator<Item = f32>, field: impl Fn(&mut Row) -> &mut Lanes) {
        for lane in 0..WIDTH {
            self.rows.iter_mut().zip(&mut values).for_each(|(row, value)| field(row).0[lane] = value);
        }
    }

    /// The weight of each move in a regression.
    pub(super) fn weights(&self) -> impl Iterator<Item = f32> {
        (0..WIDTH).flat_map(|lane| self.latents.iter().map(move |latent| latent.weight.0[lane]))
    }

    /// The states before and after each move.
    pub(super) fn path(&self) -> Vec<[u8; 2]> {
        let stretch =
            |lane| self.latents.iter().map(move |latent| [latent.from.0[lane] as u8, latent.to.0[lane] as u8]);
        (0..WIDTH).flat_map(stretch).collect()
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
        random.fill(self.words.as_flattened_mut().as_flattened_mut());
        match point.states {
            1 => draw::<1>(self, point),
            2 => draw::<2>(self, point),
            _ => draw::<3>(self, point),
        }
    }

    /// The sums over each kind of move on the path.
    pub(super) fn tallies(&self, point: &Point) -> PerPair<Tally> {
        let mut tallies = PerPair::<Tally>::default();
        for (from, to) in point.pairs() {
            tallies[from][to] = tally(self, from, to, point.centres[to] as f32);
        }
        tallies
    }

    /// The chances of switching from one state to each of two `others` along the path, with these base `odds`.
    pub(super) fn chances(&self, from: usize, others: [usize; 2], odds: [f32; 2]) -> Chances {
        chances(self, from, others, odds)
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
fn draw<const K: usize>(sweep: &mut Sweep, point: &Point) -> f64 {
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
    log_likelihood.sum()
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
fn tally(sweep: &Sweep, from: usize, to: usize, centre: f32) -> Tally {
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
    let [w, wx, wp, wc, wxx, wxp, wxc, wpp, wpc, wcc] = [w, wx, wp, wc, wxx, wxp, wxc, wpp, wpc, wcc].map(Lanes::sum);
    let products = [[w, wx, wp, wc], [wx, wxx, wxp, wxc], [wp, wxp, wpp, wpc], [wc, wxc, wpc, wcc]].into();
    Tally { count: count.sum(), loads: loads.sum(), exposure: exposure.sum(), products }
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
fn chances(sweep: &Sweep, from: usize, others: [usize; 2], odds: [f32; 2]) -> Chances {
    let [mut logs, mut p, mut q, mut pp, mut pq, mut qq] = [Lanes::ZERO; 6];
    for (row, latent) in sweep.rows.iter().zip(&sweep.latents) {
        let here = latent.from.is(from);
        let (first, second) =
            (here * row.factor(from, others[0]) * odds[0], here * row.factor(from, others[1]) * odds[1]);
        let total = first + second + 1.0;
        let inverse = Lanes::from(1.0) / total;
        let (first, second) = (first * inverse, second * inverse);
        (logs, p, q) = (logs + total.ln(), p + first, q + second);
        (pp, pq, qq) = (pp + first * first, pq + first * second, qq + second * second);
    }
    let [log_totals, p, q, pp, pq, qq] = [logs, p, q, pp, pq, qq].map(Lanes::sum);
    Chances { log_totals, sums: [p, q].into(), products: [[pp, pq], [pq, qq]].into() }
}
