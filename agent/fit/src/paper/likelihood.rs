//! The paper's likelihood with the states summed out by the forward algorithm (equation 4). Days are independent, so
//! sixteen of them run side by side in the lanes of a vector.

use std::collections::BTreeMap;

use multiversion::multiversion;
use plimsoll_core::math::exp;

use super::State;
use crate::history::Move;

const LANES: usize = 16;
type Lanes = [f32; LANES];

/// The moves at one time of day.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Row {
    y: Lanes,
    last: Lanes,
    /// Zero in a lane with no sample.
    elapsed: Lanes,
    /// `−1 / (2 × elapsed)`
    weight: Lanes,
}

/// A history laid out as days by time of day.
pub(super) struct Days {
    /// Each time of day that has a sample, from −1 to 1.
    times: Vec<f32>,
    /// For every sixteen days, a row for each time.
    rows: Vec<Row>,
}

impl Days {
    pub(super) fn new(moves: &[Move]) -> Self {
        let mut row_of: BTreeMap<u32, usize> = moves.iter().map(|step| (step.moment.second_of_day(), 0)).collect();
        row_of.values_mut().enumerate().for_each(|(row, value)| *value = row);
        let times: Vec<f32> = row_of.keys().map(|&second| second as f32 / 43_200.0 - 1.0).collect();
        let mut rows = Vec::new();
        for (day, moves) in days(moves).enumerate() {
            rows.resize((day / LANES + 1) * times.len(), Row::default());
            for step in moves {
                let row = &mut rows[day / LANES * times.len() + row_of[&step.moment.second_of_day()]];
                let lane = day % LANES;
                (row.y[lane], row.last[lane]) = (step.y, step.last);
                (row.elapsed[lane], row.weight[lane]) = (step.elapsed, -0.5 / step.elapsed);
            }
        }
        Self { times, rows }
    }

    /// Up to a constant.
    pub(super) fn log_likelihood(&self, states: &[State; 2]) -> f64 {
        forward(self, states)
    }
}

/// Each day's moves. The move into a day's first sample is left out: the paper conditions on that sample, with equal
/// odds for its state. A day ends when local time goes back, as it also does once when summer time ends.
fn days(moves: &[Move]) -> impl Iterator<Item = &[Move]> {
    let days = moves.chunk_by(|a, b| a.moment.second_of_day() < b.moment.second_of_day());
    days.enumerate().map(|(day, moves)| &moves[usize::from(day > 0)..])
}

/// No ratio of densities or of states falls below these. Their product with the least odds stays a normal `f32`;
/// subnormal numbers are a hundred times slower.
const LEAST_LOG_DENSITY: f32 = -32.0;
const LEAST_SHARE: f32 = 1e-15;
const LOGIT_BOUND: f32 = 18.0;

#[inline(always)]
fn larger(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
fn forward(days: &Days, states: &[State; 2]) -> f64 {
    let mut odds = vec![[0.0; 2]; days.times.len()];
    for (odds, &t) in odds.iter_mut().zip(&days.times) {
        for (odds, State { gamma: [g0, g1, g2], .. }) in odds.iter_mut().zip(states) {
            *odds = exp(-(g0 + t * (g1 + t * g2)).clamp(-LOGIT_BOUND, LOGIT_BOUND));
        }
    }
    let [idle, active] = *states;
    // For the moves 0→0, 1→0, 0→1 and 1→1.
    let scales = [idle.stay, idle.enter, active.enter, active.stay];
    let (precisions, log_scales) = (scales.map(|s| 1.0 / (s * s)), scales.map(f32::ln));
    let mut total = 0.0;
    for rows in days.rows.chunks(days.times.len()) {
        let (mut share0, mut share1) = ([0.5_f32; LANES], [0.5_f32; LANES]);
        // The likelihood is `mantissa × 2^exponent × e^logs`, so that the loop takes no logarithm.
        let (mut mantissa, mut exponent, mut logs) = ([1.0_f32; LANES], [0_i32; LANES], [0.0_f64; LANES]);
        for (row, &[up, down]) in rows.iter().zip(&odds) {
            for lane in 0..LANES {
                let (y, last, elapsed) = (row.y[lane], row.last[lane], row.elapsed[lane]);
                let (d0, d1) = (y - idle.m, y - active.m);
                let errors = [d0 - idle.a * (last - idle.m), d0, d1, d1 - active.a * (last - active.m)];
                let present = if elapsed > 0.0 { 1.0 } else { 0.0 };
                let log =
                    |at: usize| row.weight[lane] * errors[at] * errors[at] * precisions[at] - present * log_scales[at];
                let (l00, l10, l01, l11) = (log(0), log(1), log(2), log(3));
                let most = larger(larger(l00, l10), larger(l01, l11));
                let density = |log: f32| exp(larger(log - most, LEAST_LOG_DENSITY));
                let (up, down) = (up * elapsed, down * elapsed);
                let (from0, from1) = (share0[lane] / (1.0 + up), share1[lane] / (1.0 + down));
                let to0 = from0 * density(l00) + from1 * down * density(l10);
                let to1 = from1 * density(l11) + from0 * up * density(l01);
                let (sum, inverse) = (to0 + to1, 1.0 / (to0 + to1));
                (share0[lane], share1[lane]) = (larger(to0 * inverse, LEAST_SHARE), larger(to1 * inverse, LEAST_SHARE));
                let bits = (mantissa[lane] * sum).to_bits();
                exponent[lane] += (bits >> 23) as i32 - 127;
                mantissa[lane] = f32::from_bits(bits & 0x007F_FFFF | 0x3F80_0000);
                logs[lane] += f64::from(most);
            }
        }
        total += mantissa.iter().map(|&m| f64::from(m)).product::<f64>().ln() + logs.iter().sum::<f64>();
        total += f64::from(exponent.iter().sum::<i32>()) * std::f64::consts::LN_2;
    }
    total
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;
    use plimsoll_trace::Grid;

    use super::*;
    use crate::History;
    use crate::paper::OFFSET;
    use crate::simulate::{OFFICE_WORKER, office_worker, simulate_vm};

    /// The forward algorithm as a textbook writes it.
    fn plain(moves: &[Move], states: &[State; 2]) -> f64 {
        let mut total = 0.0;
        for day in days(moves) {
            let mut shares = [0.5; 2];
            for step in day {
                let (t, elapsed) = (step.moment.second_of_day() as f32 / 43_200.0 - 1.0, f64::from(step.elapsed));
                let weight = |from: usize, to: usize| {
                    let ([g0, g1, g2], State { m, a, stay, enter, .. }) = (states[from].gamma, states[to]);
                    let odds = f64::from(-(g0 + g1 * t + g2 * t * t)).exp() * elapsed;
                    let (chance, centre, s) =
                        if from == to { (1.0, m + a * (step.last - m), stay) } else { (odds, m, enter) };
                    let z = f64::from((step.y - centre) / s);
                    chance / (1.0 + odds) * (-0.5 * z * z / elapsed).exp() / f64::from(s)
                };
                let next = [0, 1].map(|to| shares[0] * weight(0, to) + shares[1] * weight(1, to));
                total += (next[0] + next[1]).ln();
                shares = next.map(|share| share / (next[0] + next[1]));
            }
        }
        total
    }

    #[test]
    fn lanes_equal_the_plain_forward_algorithm_across_gaps_and_a_clock_change() {
        let grid = Grid::starting("2026-10-15T09:00:00Z".parse().unwrap(), 300, 19 * 288).unwrap();
        let moments = grid.moments(&TimeZone::get("Europe/Oslo").unwrap());
        let mut samples = simulate_vm(&office_worker(), &moments, 5);
        (0..samples.len()).filter(|at| at % 97 < 3 || (900..1400).contains(at)).for_each(|at| samples[at] = f32::NAN);
        let moves = History { samples: &samples, moments: &moments, vcpus: None }.moves(OFFSET, 0.0);
        for shift in [0.0, 0.3, -0.5] {
            let states =
                OFFICE_WORKER.map(|state| State { m: state.m + shift, stay: state.stay + shift.abs(), ..state });
            let (fast, plain) = (Days::new(&moves).log_likelihood(&states), plain(&moves, &states));
            assert!((fast - plain).abs() < 0.01, "{fast} against {plain}");
        }
    }
}
