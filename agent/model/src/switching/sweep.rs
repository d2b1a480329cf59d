//! The half of a Gibbs sweep that touches every sample: forward filtering, backward sampling, and the sums that the
//! parameters are then drawn from.
//!
//! The history is cut into sixteen stretches that run side by side. Each starts from what the filter held at the end of
//! the stretch before it, one sweep ago; only the backward pass does not cross the cuts.
//!
//! The vector loops hand back whole lanes. One that added them up itself would be compiled lane by lane. And
//! `black_box` keeps the compiler from vectorising across rows instead, by slow gathers.

use std::hint::black_box;

use bytemuck::must_cast_ref;
use multiversion::multiversion;
use nalgebra::{Matrix2, Vector2};
use plimsoll_core::model::{PerPair, STATES};
use rand::RngExt;
use wide::f32x4;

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
    /// What the signals add to each move's centre.
    shifts: PerPair<Lanes>,
}

/// For one row, the factors on the base odds of the switches out of a state, in the order of [`others`].
type Switches = [Lanes; STATES - 1];

/// The states that `from` can switch to.
#[inline(always)]
pub(super) const fn others(from: usize) -> [usize; STATES - 1] {
    [(from + 1) % STATES, (from + 2) % STATES]
}

/// The place of `to` among the [`others`].
#[inline(always)]
const fn place(from: usize, to: usize) -> usize {
    (to + STATES - 1 - from) % STATES
}

/// What the forward pass leaves of a row, for each state that its move may end in.
#[derive(Clone, Copy, Default)]
struct Ending {
    /// The state that it then came from.
    from: Lanes,
    misfit: Lanes,
    /// The summed odds out of that state.
    odds: Lanes,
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
    /// The tables' factors on the odds of switching up and down.
    rhythm: Vec<[Lanes; 2]>,
    /// Those times the signals' factors, by the state that is left and then by row.
    switches: [Vec<Switches>; STATES],
    latents: Vec<Latent>,
    endings: Vec<[Ending; STATES]>,
    /// Random bits for each row, and for the last state.
    words: Vec<[[u32; WIDTH]; 2]>,
    starts: [Lanes; STATES],
}

impl Sweep {
    /// The number of moves must be a multiple of [`WIDTH`].
    pub(super) fn new(moves: &[Move]) -> Self {
        let length = moves.len() / WIDTH;
        let mut rows = vec![Row::default(); length];
        for (at, step) in moves.iter().enumerate() {
            let (row, lane) = (&mut rows[at % length], at / length);
            (row.change.0[lane], row.last.0[lane]) = (step.y - step.last, step.last);
            (row.pull.0[lane], row.weight.0[lane]) = (step.level - step.last, 1.0 / step.elapsed);
        }
        Self {
            rows,
            rhythm: vec![Default::default(); length],
            switches: std::array::from_fn(|_| vec![Switches::default(); length]),
            latents: vec![Latent::default(); length],
            endings: vec![Default::default(); length],
            words: vec![Default::default(); length + 1],
            starts: [1.0.into(); STATES],
        }
    }

    /// Sets the factors on the odds of switching up and down, for each move. The signals then add none.
    pub(super) fn set_factors(&mut self, factors: [&[f32]; 2]) {
        for (direction, factors) in factors.iter().enumerate() {
            for (lane, stretch) in factors.chunks(self.rows.len()).enumerate() {
                self.rhythm.iter_mut().zip(stretch).for_each(|(row, &factor)| row[direction].0[lane] = factor);
            }
        }
        for (from, switches) in self.switches.iter_mut().enumerate() {
            let [first, second] = others(from).map(|to| usize::from(to < from));
            switches.iter_mut().zip(&self.rhythm).for_each(|(row, rhythm)| *row = [rhythm[first], rhythm[second]]);
        }
    }

    /// Sets what the signals add to the centre of one kind of move in one row.
    #[inline(always)]
    pub(super) fn set_shift(&mut self, row: usize, from: usize, to: usize, shift: Lanes) {
        self.rows[row].shifts[from][to] = shift;
    }

    /// Sets the signals' factor on the odds of one kind of switch in one row.
    #[inline(always)]
    pub(super) fn set_leaning(&mut self, row: usize, from: usize, to: usize, leaning: Lanes) {
        self.switches[from][row][place(from, to)] = self.rhythm[row][usize::from(to < from)] * leaning;
    }

    /// The factor on the base odds of a switch, at one move.
    pub(super) fn factor(&self, at: usize, from: usize, to: usize) -> f32 {
        self.switches[from][at % self.rows.len()][place(from, to)].0[at / self.rows.len()]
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
        let (mut tallies, mut sums) = (PerPair::<Tally>::default(), Sums::default());
        match point.states {
            1 => tally::<1>(self, point, &mut sums),
            2 => tally::<2>(self, point, &mut sums),
            _ => tally::<3>(self, point, &mut sums),
        }
        for (from, to) in point.pairs() {
            let [count, loads, w, wx, wp, wc, wxx, wxp, wxc, wpp, wpc, wcc] = sums.totals(from, to);
            let products = [[w, wx, wp, wc], [wx, wxx, wxp, wxc], [wp, wxp, wpp, wpc], [wc, wxc, wpc, wcc]].into();
            let exposure = if from == to { 0.0 } else { sums.exposures[from][place(from, to)].sum() };
            tallies[from][to] = Tally { count, loads, exposure, products };
        }
        tallies
    }

    /// The chances of switching from one state to each of its [`others`] along the path, with these base `odds`.
    pub(super) fn chances(&self, from: usize, odds: [f32; 2]) -> Chances {
        let mut sums = [Lanes::ZERO; _];
        chances(self, from, odds, black_box(&mut sums));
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
    // By the state that is entered, and then the one that is left.
    let (mut joints, mut misfits) = (PerPair::<Lanes>::default(), PerPair::<Lanes>::default());
    for (at, ((row, words), endings)) in sweep.rows.iter().zip(&sweep.words).zip(&mut sweep.endings).enumerate() {
        let (mut next, mut summed, mut total) = ([Lanes::ZERO; STATES], [Lanes::ZERO; STATES], Lanes::ZERO);
        for from in 0..K {
            let (switches, mut odds) = (&sweep.switches[from][at], [Lanes::from(1.0); STATES]);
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
        let ([_, exposure], [one, other]) = (Lanes::uniforms(first), Lanes::uniforms(second));
        let from = to.pick::<K>(|it| endings[it].from);
        let weight = (one * other).ln() * -2.0 / to.pick::<K>(|it| endings[it].misfit) * row.weight;
        *latent = Latent { from, to, weight, exposure: exposure.ln() * -1.0 / to.pick::<K>(|it| endings[it].odds) };
        to = from;
    }
    *height = log_likelihood;
}

/// The terms that one move adds to its [`Tally`].
const TERMS: usize = 12;

#[derive(Default)]
struct Sums {
    /// By kind of move and by lane. A move adds to its own kind alone, four terms at a time.
    terms: [[[f32x4; TERMS / 4]; WIDTH]; STATES * STATES],
    exposures: [Switches; STATES],
}

impl Sums {
    fn totals(&self, from: usize, to: usize) -> [f64; TERMS] {
        let lanes: &[[f32; TERMS]; WIDTH] = must_cast_ref(&self.terms[from * STATES + to]);
        std::array::from_fn(|term| Lanes(std::array::from_fn(|lane| lanes[lane][term])).sum())
    }
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
fn tally<const K: usize>(sweep: &Sweep, point: &Point, sums: &mut Sums) {
    let centres = point.centres.map(|centre| centre as f32);
    for (at, (row, &Latent { from, to, weight, exposure })) in sweep.rows.iter().zip(&sweep.latents).enumerate() {
        let shift = from.pick::<K>(|from| to.pick::<K>(|to| row.shifts[from][to]));
        let (x, p, c) = (row.last - to.pick::<K>(|to| centres[to].into()), row.pull, row.change - shift);
        let (wx, wp, wc) = (weight * x, weight * p, weight * c);
        let terms =
            [1.0.into(), row.last + row.change, weight, wx, wp, wc, wx * x, wx * p, wx * c, wp * p, wp * c, wc * c];
        let (terms, kinds) = (black_box(&terms), (from * STATES as f32 + to).whole());
        let kinds = black_box(&kinds);
        for quarter in 0..WIDTH / 4 {
            for group in 0..TERMS / 4 {
                let of = |term: usize| f32x4::from(terms[4 * group + term].0.as_chunks::<4>().0[quarter]);
                for (lane, terms) in (4 * quarter..).zip(f32x4::transpose([of(0), of(1), of(2), of(3)])) {
                    sums.terms[kinds[lane] as usize][lane][group] += terms;
                }
            }
        }
        for state in 0..if K > 1 { K } else { 0 } {
            let ([first, second], here) = (black_box(&mut sums.exposures[state]), from.is(state) * exposure);
            *first += here * sweep.switches[state][at][0];
            *second += here * sweep.switches[state][at][1];
        }
    }
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
fn chances(sweep: &Sweep, from: usize, odds: [f32; 2], sums: &mut [Lanes; 6]) {
    let [logs, p, q, pp, pq, qq] = sums;
    for (factors, latent) in sweep.switches[from].iter().zip(&sweep.latents) {
        let here = latent.from.is(from);
        let [first, second] = *black_box(&[here * factors[0] * odds[0], here * factors[1] * odds[1]]);
        let total = first + second + 1.0;
        let inverse = Lanes::from(1.0) / total;
        let (first, second) = (first * inverse, second * inverse);
        (*logs, *p, *q) = (*logs + total.ln(), *p + first, *q + second);
        (*pp, *pq, *qq) = (*pp + first * first, *pq + first * second, *qq + second * second);
    }
}
