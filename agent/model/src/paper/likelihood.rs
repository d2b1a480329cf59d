//! The paper's likelihood with the states summed out by the forward algorithm (equation 4). Days are independent, so
//! sixteen of them run side by side in the lanes of a vector.

use std::collections::BTreeMap;
use std::f32::consts::LOG2_E;

use multiversion::multiversion;

use super::State;
use crate::history::Transition;

const LANES: usize = 16;
type Lanes = [f32; LANES];

/// The transitions at one time of day.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Row {
    y: Lanes,
    last: Lanes,
    /// Zero in a lane with no sample.
    elapsed: Lanes,
    /// One in a lane with a sample, else zero.
    present: Lanes,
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
    pub(super) fn new(transitions: &[Transition]) -> Self {
        let mut row_of: BTreeMap<u32, usize> =
            transitions.iter().map(|step| (step.moment.second_of_day(), 0)).collect();
        row_of.values_mut().enumerate().for_each(|(row, value)| *value = row);
        let times: Vec<f32> = row_of.keys().map(|&second| second as f32 / 43_200.0 - 1.0).collect();
        let mut rows = Vec::new();
        for (day, transitions) in days(transitions).enumerate() {
            rows.resize((day / LANES + 1) * times.len(), Row::default());
            for step in transitions {
                let row = &mut rows[day / LANES * times.len() + row_of[&step.moment.second_of_day()]];
                let lane = day % LANES;
                row.y[lane] = step.y;
                row.last[lane] = step.last;
                row.present[lane] = 1.0;
                row.elapsed[lane] = step.elapsed;
                row.weight[lane] = -0.5 / step.elapsed;
            }
        }
        Self { times, rows }
    }

    /// Up to a constant.
    pub(super) fn log_likelihood(&self, states: &[State; 2]) -> f64 {
        forward(self, states)
    }
}

/// Each day's transitions. The transition into a day's first sample is left out: the paper conditions on that sample,
/// with equal odds for its state. A day ends when local time goes back, as it also does once when summer time ends.
fn days(transitions: &[Transition]) -> impl Iterator<Item = &[Transition]> {
    let days = transitions.chunk_by(|a, b| a.moment.second_of_day() < b.moment.second_of_day());
    days.enumerate().map(|(day, transitions)| &transitions[usize::from(day > 0)..])
}

/// No ratio of densities (as a power of 2) or of states falls below these. Their product with the least odds stays a
/// normal `f32`; subnormal numbers are a hundred times slower.
const LEAST_LOG_DENSITY: f32 = -46.0;
const LEAST_SHARE: f32 = 1e-15;
const LOGIT_BOUND: f32 = 18.0;

/// So few rows keep their densities in the nearest cache, and their sum of logarithms its digits in an `f32`.
const ROWS_SUMMED: usize = 32;

#[inline(always)]
fn larger(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

/// 2 to the power of a bounded `x`, within 5 parts in a million, in half the operations of core's `exp`.
#[inline(always)]
fn exp2(x: f32) -> f32 {
    // Adding 1.5 × 2²³ rounds to a whole number, and leaves that number in the low bits.
    const ROUND: f32 = 12_582_912.0;
    let shifted = x + ROUND;
    let r = x - (shifted - ROUND);
    let series = (1.0 + r * 0.693_124_2) + r * r * (0.240_223_5 + r * 0.055_906_43 + r * r * 0.009_671_01);
    f32::from_bits(series.to_bits().wrapping_add(shifted.to_bits() << 23))
}

#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq+avx512bw", "x86_64+avx2"))]
fn forward(days: &Days, states: &[State; 2]) -> f64 {
    let mut ups = days.times.clone();
    let mut downs = days.times.clone();
    for (odds, State { gamma: [g0, g1, g2], .. }) in [&mut ups, &mut downs].into_iter().zip(*states) {
        for t in odds {
            *t = exp2(LOG2_E * larger(-larger(g0 + *t * (g1 + *t * g2), -LOGIT_BOUND), -LOGIT_BOUND));
        }
    }
    let [idle, active] = *states;
    // For the transitions 0→0, 1→0, 0→1 and 1→1. Logarithms are to base 2.
    let scales = [idle.stay, idle.enter, active.enter, active.stay];
    let precisions = scales.map(|s| LOG2_E / (s * s));
    let log_scales = scales.map(f32::log2);
    let mut total = 0.0;
    let mut densities = [[[0.0_f32; LANES]; 4]; ROWS_SUMMED];
    for rows in days.rows.chunks(days.times.len()) {
        // The likelihood is `(share0 + share1) × 2^(exponent + logs)`, so the loop takes no logarithm.
        let mut share0 = [0.5_f32; LANES];
        let mut share1 = [0.5_f32; LANES];
        let mut exponent = [0_i32; LANES];
        for ((rows, ups), downs) in rows.chunks(ROWS_SUMMED).zip(ups.chunks(ROWS_SUMMED)).zip(downs.chunks(ROWS_SUMMED))
        {
            // The densities do not depend on each other, so in a loop of their own the CPU overlaps many.
            let mut logs = [0.0_f32; LANES];
            for (row, densities) in rows.iter().zip(&mut densities) {
                for lane in 0..LANES {
                    let y = row.y[lane];
                    let last = row.last[lane];
                    let d0 = y - idle.m;
                    let d1 = y - active.m;
                    let errors = [d0 - idle.a * (last - idle.m), d0, d1, d1 - active.a * (last - active.m)];
                    let log = |at: usize| {
                        row.weight[lane] * precisions[at] * (errors[at] * errors[at])
                            - row.present[lane] * log_scales[at]
                    };
                    let l00 = log(0);
                    let l10 = log(1);
                    let l01 = log(2);
                    let l11 = log(3);
                    let most = larger(larger(l00, l10), larger(l01, l11));
                    densities[0][lane] = l00 - most;
                    densities[1][lane] = l10 - most;
                    densities[2][lane] = l01 - most;
                    densities[3][lane] = l11 - most;
                    logs[lane] += most;
                }
            }
            for density in densities[..rows.len()].as_flattened_mut().as_flattened_mut() {
                *density = exp2(larger(*density, LEAST_LOG_DENSITY));
            }
            for (((row, [d00, d10, d01, d11]), up), down) in rows.iter().zip(&densities).zip(ups).zip(downs) {
                for lane in 0..LANES {
                    let up = up * row.elapsed[lane];
                    let down = down * row.elapsed[lane];
                    let stay0 = 1.0 / (1.0 + up);
                    let stay1 = 1.0 / (1.0 + down);
                    let to0 = share0[lane] * (stay0 * d00[lane]) + share1[lane] * (stay1 * down * d10[lane]);
                    let to1 = share1[lane] * (stay1 * d11[lane]) + share0[lane] * (stay0 * up * d01[lane]);
                    // Scaling by a power of two is exact, and needs no division.
                    let biased = (to0 + to1).to_bits() >> 23;
                    let scale = f32::from_bits((254 - biased) << 23);
                    exponent[lane] += biased as i32 - 127;
                    share0[lane] = larger(to0 * scale, LEAST_SHARE);
                    share1[lane] = larger(to1 * scale, LEAST_SHARE);
                }
            }
            total += logs.iter().map(|&log| f64::from(log)).sum::<f64>();
        }
        total += share0.iter().zip(share1).map(|(idle, active)| f64::from(idle + active)).product::<f64>().log2();
        total += f64::from(exponent.iter().sum::<i32>());
    }
    total * std::f64::consts::LN_2
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;
    use plimsoll_data::Grid;

    use super::*;
    use crate::History;
    use crate::paper::OFFSET;
    use crate::simulate::{OFFICE_WORKER, office_worker, simulate_vm};

    /// The forward algorithm as a textbook writes it.
    fn plain(transitions: &[Transition], states: &[State; 2]) -> f64 {
        let mut total = 0.0;
        for day in days(transitions) {
            let mut shares = [0.5; 2];
            for step in day {
                let t = step.moment.second_of_day() as f32 / 43_200.0 - 1.0;
                let elapsed = f64::from(step.elapsed);
                let weight = |from: usize, to: usize| {
                    let [g0, g1, g2] = states[from].gamma;
                    let State { m, a, stay, enter, .. } = states[to];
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
        let transitions = History { samples: &samples, moments: &moments, vcpus: None }.transitions(OFFSET, 0.0);
        for shift in [0.0, 0.3, -0.5] {
            let states =
                OFFICE_WORKER.map(|state| State { m: state.m + shift, stay: state.stay + shift.abs(), ..state });
            let fast = Days::new(&transitions).log_likelihood(&states);
            let plain = plain(&transitions, &states);
            assert!((fast - plain).abs() < 0.01, "{fast} against {plain}");
        }
    }
}
