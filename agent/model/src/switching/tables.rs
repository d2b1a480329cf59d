//! Learns the factors on the odds of switching from a path. Each table's factors share a gamma prior with a mean of 1,
//! whose strength is the one that makes the path most likely: so a table that explains nothing stays flat.

use std::sync::LazyLock;

use plimsoll_core::model::{Cues, FACTOR_SCALE, Factors, LOG_FACTOR_BOUND, TABLES};

use super::point::Point;
use crate::history::Transition;

/// The strengths that a prior may have, as switches seen and expected.
const STRENGTHS: [f32; 6] = [0.1, 0.3, 1.0, 3.0, 10.0, 100.0];

/// For each table, how many neighbouring cells may share a factor. The day's slow rhythm shows in wide blocks when no
/// single cell has enough switches.
const WIDTHS: [&[usize]; TABLES] = [&[1], &[1, 3, 6, 24], &[1, 4, 12, 24], &[1], &[1], &[1], &[1]];

/// The most cells that a table has.
const CELLS: usize = 96;

/// Which cells apply to each transition.
pub(super) struct Cells {
    /// By direction, table and transition.
    cells: [[Vec<u8>; TABLES]; 2],
    elapsed: Vec<f32>,
}

impl Cells {
    /// The cues follow all `transitions`, but only those from `first` on are kept.
    pub(super) fn new(transitions: &[Transition], first: usize, threshold: f32) -> Self {
        let mut cues = Cues::NONE;
        let mut cells = <[[Vec<u8>; TABLES]; 2]>::default();
        for (at, step) in transitions.iter().enumerate() {
            let now = cues.cells(step.moment.into(), step.elapsed as u16);
            if at >= first {
                cells.as_flattened_mut().iter_mut().zip(now.as_flattened()).for_each(|(list, &cell)| list.push(cell));
            }
            cues = cues.after(threshold, step.last, step.y, step.elapsed as u16);
        }
        Self { cells, elapsed: transitions[first..].iter().map(|step| step.elapsed).collect() }
    }
}

/// Factors by direction, table and cell.
#[derive(Clone)]
pub(super) struct Tables([[[f32; CELLS]; TABLES]; 2]);

impl Tables {
    pub(super) const FLAT: Self = Self([[[1.0; CELLS]; TABLES]; 2]);

    /// Each transition's factor, up and down.
    pub(super) fn products(&self, cells: &Cells) -> [Vec<f32>; 2] {
        [0, 1].map(|direction| {
            let mut products = vec![1.0_f32; cells.elapsed.len()];
            for (table, cells) in self.0[direction].iter().zip(&cells.cells[direction]) {
                products.iter_mut().zip(cells).for_each(|(product, &cell)| *product *= table[usize::from(cell)]);
            }
            let most = LOG_FACTOR_BOUND.exp();
            products
                .iter()
                .zip(&cells.elapsed)
                .map(|(product, steps)| product.clamp(1.0 / most, most) * steps)
                .collect()
        })
    }

    /// Improves each table in turn. `products` are those of the tables as they stand.
    pub(super) fn update(&mut self, cells: &Cells, products: &[Vec<f32>; 2], path: &[[u8; 2]], point: &Point) {
        let mut base = [[0.0_f32; 2]; 3];
        for (from, to) in point.pairs().filter(|(from, to)| from != to) {
            base[from][usize::from(to < from)] += point.pairs[from][to].odds as f32;
        }
        for (direction, tables) in self.0.iter_mut().enumerate() {
            let chance = |((&[from, _], up), down): ((&[u8; 2], &f32), &f32)| {
                let odds = [base[usize::from(from)][0] * up, base[usize::from(from)][1] * down];
                odds[direction] / (1.0 + odds[0] + odds[1])
            };
            let mut chances: Vec<f32> = path.iter().zip(&products[0]).zip(&products[1]).map(chance).collect();
            let switched = |&at: &usize| path[at][direction] < path[at][1 - direction];
            let switches: Vec<usize> = (0..path.len()).filter(switched).collect();
            for ((table, cells), widths) in tables.iter_mut().zip(&cells.cells[direction]).zip(WIDTHS) {
                let mut seen = [0.0; CELLS];
                let mut expected = sums_by_cell(cells, &chances);
                switches.iter().for_each(|&at| seen[usize::from(cells[at])] += 1.0);
                expected.iter_mut().zip(&*table).for_each(|(expected, factor)| *expected /= factor);
                let before = std::mem::replace(table, estimate(&seen, &expected, widths));
                let gains: [f32; CELLS] = std::array::from_fn(|at| table[at] / before[at]);
                chances.iter_mut().zip(cells).for_each(|(chance, &cell)| *chance *= gains[usize::from(cell)]);
            }
        }
    }

    /// The geometric mean of several estimates, as core stores it and as it then reads.
    pub(super) fn mean(estimates: &[Self]) -> ([Factors; 2], Self) {
        let mut stored = [Factors::default(); 2];
        let mut rounded = Self::FLAT;
        for (direction, factors) in stored.iter_mut().enumerate() {
            for (table, entries) in factors.tables_mut().into_iter().enumerate() {
                for (cell, entry) in entries.iter_mut().enumerate() {
                    let logs: f32 = estimates.iter().map(|estimate| estimate.0[direction][table][cell].ln()).sum();
                    *entry = (FACTOR_SCALE * logs / estimates.len().max(1) as f32).round() as i8;
                    rounded.0[direction][table][cell] = (f32::from(*entry) / FACTOR_SCALE).exp();
                }
            }
        }
        (stored, rounded)
    }
}

/// Neighbouring transitions often share a cell, so they go to different sums, which the CPU can add at once. The number
/// of transitions is a multiple of four.
fn sums_by_cell(cells: &[u8], values: &[f32]) -> [f32; CELLS] {
    let mut sums = [[0.0; 4]; CELLS];
    for (cells, values) in cells.as_chunks::<4>().0.iter().zip(values.as_chunks::<4>().0) {
        (0..4).for_each(|at| sums[usize::from(cells[at])][at] += values[at]);
    }
    sums.map(|sums| sums.iter().sum())
}

/// The posterior mean of each factor, under the width and strength that make the switches `seen` most likely.
fn estimate(seen: &[f32; CELLS], expected: &[f32; CELLS], widths: &[usize]) -> [f32; CELLS] {
    let mut best = (f32::MIN, [1.0; CELLS]);
    for &width in widths {
        let sums = seen.chunks(width).zip(expected.chunks(width));
        let blocks: Vec<[f32; 2]> = sums.map(|(seen, expected)| [seen.iter().sum(), expected.iter().sum()]).collect();
        for (strength, evidence) in STRENGTHS.into_iter().zip(evidence(&blocks)) {
            if evidence > best.0 {
                let factor = |[seen, expected]: [f32; 2]| (strength + seen) / (strength + expected);
                best = (evidence, std::array::from_fn(|cell| factor(blocks[cell / width])));
            }
        }
    }
    best.1
}

/// For each of the [`STRENGTHS`]. With its factor integrated out, the switches seen in a block are negative binomial.
fn evidence(blocks: &[[f32; 2]]) -> [f32; STRENGTHS.len()] {
    let mut evidence = [0.0; _];
    for &[seen, expected] in blocks.iter().filter(|[_, expected]| *expected > 0.0) {
        let known = RISING.get(seen as usize).copied().unwrap_or_else(|| rising(seen));
        for ((sum, strength), rising) in evidence.iter_mut().zip(STRENGTHS).zip(known) {
            let share = expected / strength;
            // The series is right to a part in 4,000 there, and most cells expect next to nothing.
            let log = if share < 0.1 { share * (1.0 - share * (0.5 - share / 3.0)) } else { (1.0 + share).ln() };
            *sum += rising - (strength + seen) * log;
        }
    }
    evidence
}

/// `ln Γ(strength + seen) − ln Γ(strength) − seen × ln strength`
fn rising(seen: f32) -> [f32; STRENGTHS.len()] {
    STRENGTHS.map(|strength| libm::lgammaf(strength + seen) - libm::lgammaf(strength) - seen * strength.ln())
}

/// [`rising`] for the usual counts.
static RISING: LazyLock<Vec<[f32; STRENGTHS.len()]>> =
    LazyLock::new(|| (0..1024).map(|seen| rising(seen as f32)).collect());
