//! The sums along a drawn path, from which the parameters are then drawn.

use std::hint::black_box;

use multiversion::multiversion;
use nalgebra::{Matrix2, Vector2};
use plimsoll_core::model::{PerPair, STATES};

use super::{Sweep, place};
use crate::switching::lanes::{Lanes, WIDTH};
use crate::switching::point::{Point, Tally};

impl Sweep {
    /// The sums over each kind of transition on the path.
    pub(in crate::switching) fn tallies(&self, point: &Point) -> PerPair<Tally> {
        let mut tallies = PerPair::<Tally>::default();
        for (from, to) in point.pairs() {
            let mut sums = [Lanes::ZERO; _];
            tally(self, from, to, point.centres[to] as f32, black_box(&mut sums));
            let [count, exposure, w, wx, wp, wc, wxx, wxp, wxc, wpp, wpc, wcc] = sums.each_ref().map(Lanes::sum);
            let products = [[w, wx, wp, wc], [wx, wxx, wxp, wxc], [wp, wxp, wpp, wpc], [wc, wxc, wpc, wcc]].into();
            tallies[from][to] = Tally { count, exposure, products };
        }
        tallies
    }

    /// The mean `y` in each state along the path. A state that it never enters gets that of the one below.
    pub(in crate::switching) fn centres(&self, point: &Point) -> [f64; STATES] {
        let mut centres = point.centres;
        for state in 0..point.states {
            let mut sums = [Lanes::ZERO; _];
            visits(self, state, black_box(&mut sums));
            let [count, loads] = sums.each_ref().map(Lanes::sum);
            centres[state] = if count > 0.0 { loads / count } else { centres[state.saturating_sub(1)] };
        }
        centres
    }

    /// The chance of a switch up, and of one down, at each transition of the path.
    pub(in crate::switching) fn switching(&self, point: &Point) -> [Vec<f32>; 2] {
        let mut odds = PerPair::<f32>::default();
        point.pairs().for_each(|(from, to)| odds[from][to] = point.pairs[from][to].odds as f32);
        let mut chances = [(); 2].map(|()| vec![[0.0; WIDTH]; self.rows.len()]);
        switching(self, &odds, &mut chances);
        chances.map(Vec::into_flattened)
    }

    /// The chances of switching from one state to each of its [`others`](super::others) along the path, with these base
    /// `odds`.
    pub(in crate::switching) fn chances(&self, from: usize, odds: [f32; 2]) -> Chances {
        let mut sums = [Lanes::ZERO; _];
        chances(self, from, odds, black_box(&mut sums));
        let [log_totals, p, q, pp, pq, qq] = sums.each_ref().map(Lanes::sum);
        Chances { log_totals, sums: [p, q].into(), products: [[pp, pq], [pq, qq]].into() }
    }
}

/// Sums over the transitions out of one state.
pub(in crate::switching) struct Chances {
    /// Of the logarithm of the summed odds, with 1 for staying.
    pub(in crate::switching) log_totals: f64,
    /// Of the probability of each of two switches, and of their products.
    pub(in crate::switching) sums: Vector2<f64>,
    pub(in crate::switching) products: Matrix2<f64>,
}

/// The terms of one kind of transition's [`Tally`].
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
fn tally(sweep: &Sweep, from: usize, to: usize, centre: f32, sums: &mut [Lanes; 12]) {
    let [mut count, mut exposure, mut w, mut wx, mut wp, mut wc] = [Lanes::ZERO; _];
    let [mut wxx, mut wxp, mut wxc, mut wpp, mut wpc, mut wcc] = [Lanes::ZERO; _];
    let kind = from * STATES + to;
    for ((row, latent), switches) in sweep.rows.iter().zip(&sweep.latents).zip(&sweep.switches[from]) {
        if from != to {
            exposure += latent.from.only(from, latent.exposure) * switches[place(from, to)];
        }
        let kinds = latent.from * STATES as f32 + latent.to;
        let weight = kinds.only(kind, latent.weight);
        let x = row.last - centre;
        let p = row.pull;
        let c = row.change - row.shifts[from][to];
        count += kinds.only(kind, 1.0.into());
        w += weight;
        wx += weight * x;
        wp += weight * p;
        wc += weight * c;
        wxx += weight * x * x;
        wxp += weight * x * p;
        wxc += weight * x * c;
        wpp += weight * p * p;
        wpc += weight * p * c;
        wcc += weight * c * c;
    }
    *sums = [count, exposure, w, wx, wp, wc, wxx, wxp, wxc, wpp, wpc, wcc];
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
fn switching(sweep: &Sweep, odds: &PerPair<f32>, [ups, downs]: &mut [Vec<[f32; WIDTH]>; 2]) {
    for (row, (latent, (up, down))) in sweep.latents.iter().zip(ups.iter_mut().zip(downs)).enumerate() {
        let of = |from: usize, to: usize| latent.from.only(from, sweep.factors(row, from, to) * odds[from][to]);
        let rising = of(0, 1) + of(0, 2) + of(1, 2);
        let falling = of(1, 0) + of(2, 0) + of(2, 1);
        let total = rising + falling + 1.0;
        *black_box(up) = (rising / total).0;
        *black_box(down) = (falling / total).0;
    }
}

/// How often the path enters `state`, and the sum of `y` there.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
fn visits(sweep: &Sweep, state: usize, sums: &mut [Lanes; 2]) {
    let [mut count, mut loads] = [Lanes::ZERO; _];
    for (row, latent) in sweep.rows.iter().zip(&sweep.latents) {
        count += latent.to.only(state, 1.0.into());
        loads += latent.to.only(state, row.last + row.change);
    }
    *sums = [count, loads];
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
fn chances(sweep: &Sweep, from: usize, odds: [f32; 2], sums: &mut [Lanes; 6]) {
    let [mut logs, mut p, mut q, mut pp, mut pq, mut qq] = [Lanes::ZERO; _];
    for (factors, latent) in sweep.switches[from].iter().zip(&sweep.latents) {
        let first = latent.from.only(from, factors[0] * odds[0]);
        let second = latent.from.only(from, factors[1] * odds[1]);
        let total = first + second + 1.0;
        let inverse = Lanes::from(1.0) / total;
        let first = first * inverse;
        let second = second * inverse;
        logs += total.ln();
        p += first;
        q += second;
        pp += first * first;
        pq += first * second;
        qq += second * second;
    }
    *sums = [logs, p, q, pp, pq, qq];
}
