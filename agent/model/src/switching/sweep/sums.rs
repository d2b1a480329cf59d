//! The sums along a drawn path, from which the parameters are then drawn.

use std::hint::black_box;

use bytemuck::must_cast_ref;
use multiversion::multiversion;
use nalgebra::{Matrix2, Vector2};
use plimsoll_core::model::{PerPair, STATES};
use wide::f32x4;

use super::{Latent, Sweep, Switches, place};
use crate::switching::lanes::{Lanes, WIDTH};
use crate::switching::point::{Point, Tally};

impl Sweep {
    /// The sums over each kind of transition on the path.
    pub(in crate::switching) fn tallies(&self, point: &Point) -> PerPair<Tally> {
        let mut tallies = PerPair::<Tally>::default();
        let mut sums = Sums::default();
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

/// The terms that one transition adds to its [`Tally`].
const TERMS: usize = 12;

#[derive(Default)]
struct Sums {
    /// By kind of transition and by lane. A transition adds to its own kind alone, four terms at a time.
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
        let x = row.last - to.pick::<K>(|to| centres[to].into());
        let p = row.pull;
        let c = row.change - shift;
        let wx = weight * x;
        let wp = weight * p;
        let wc = weight * c;
        let terms =
            [1.0.into(), row.last + row.change, weight, wx, wp, wc, wx * x, wx * p, wx * c, wp * p, wp * c, wc * c];
        let terms = black_box(&terms);
        let kinds = (from * STATES as f32 + to).whole();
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
            let [first, second] = black_box(&mut sums.exposures[state]);
            let here = from.is(state) * exposure;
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
        let first = first * inverse;
        let second = second * inverse;
        *logs += total.ln();
        *p += first;
        *q += second;
        *pp += first * first;
        *pq += first * second;
        *qq += second * second;
    }
}
