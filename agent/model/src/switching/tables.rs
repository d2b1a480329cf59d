//! Learns the factors on the odds of switching from a path. Each table's factors share a gamma prior with a mean of 1,
//! whose strength is the one that makes the path most likely: so a table that explains nothing stays flat.

use std::array::from_fn;
use std::sync::LazyLock;

use plimsoll_core::model::{Cues, FACTOR_SCALE, Factors, LOG_FACTOR_BOUND, TABLES};

use super::lanes::positions;
use super::point::Point;
use super::record::Record;
use super::sweep::Sweep;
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
    pub(super) fn new(record: &Record) -> Self {
        let threshold = record.threshold();
        let mut cues = Cues::NONE;
        let before = |step: &Transition| {
            let cells = cues.cells(step.moment.into(), step.elapsed as u16);
            cues = cues.after(threshold, step.last, step.y, step.elapsed as u16);
            cells
        };
        let each = Record::arrange(&record.all.iter().map(before).collect::<Vec<_>>());
        let cells = from_fn(|direction| from_fn(|table| each.iter().map(|cells| cells[direction][table]).collect()));
        Self { cells, elapsed: record.transitions.iter().map(|step| step.elapsed).collect() }
    }
}

/// Factors by direction, table and cell.
#[derive(Clone)]
pub(super) struct Tables([[[f32; CELLS]; TABLES]; 2]);

impl Tables {
    pub(super) const FLAT: Self = Self([[[1.0; CELLS]; TABLES]; 2]);

    /// The tables as core reads them.
    pub(super) fn of(mut stored: [Factors; 2]) -> Self {
        let mut tables = Self::FLAT;
        for (table, entries) in
            tables.0.as_flattened_mut().iter_mut().zip(stored.iter_mut().flat_map(Factors::tables_mut))
        {
            table
                .iter_mut()
                .zip(entries)
                .for_each(|(factor, entry)| *factor = (f32::from(*entry) / FACTOR_SCALE).exp());
        }
        tables
    }

    /// Makes `sweep` follow these tables, and no signal's weight on the odds. One state has no switches, and needs none.
    pub(super) fn apply(&self, record: &Record, point: &Point, sweep: &mut Sweep) {
        if point.states > 1 {
            sweep.set_factors(&self.products(record.cells()));
        }
    }

    /// Each transition's factor, up and down.
    fn products(&self, cells: &Cells) -> [Vec<f32>; 2] {
        [0, 1].map(|direction| {
            let mut products = vec![1.0_f32; cells.elapsed.len()];
            for (table, cells) in self.0[direction].iter().zip(&cells.cells[direction]) {
                scale_by_cell(&mut products, cells, table);
            }
            let most = LOG_FACTOR_BOUND.exp();
            for (product, steps) in products.iter_mut().zip(&cells.elapsed) {
                *product = product.clamp(1.0 / most, most) * steps;
            }
            products
        })
    }

    /// Improves each table in turn, for the path that `sweep` last drew. `sweep` follows the tables as they stand.
    pub(super) fn update(&mut self, cells: &Cells, sweep: &Sweep, point: &Point) {
        let path = sweep.path();
        for (direction, (tables, mut chances)) in self.0.iter_mut().zip(sweep.switching(point)).enumerate() {
            let switches = positions(path.iter().map(|states| states[direction] < states[1 - direction]));
            for ((table, cells), widths) in tables.iter_mut().zip(&cells.cells[direction]).zip(WIDTHS) {
                let mut seen = [0.0; CELLS];
                let mut expected = sums_by_cell(cells, &chances);
                switches.iter().for_each(|&at| seen[usize::from(cells[at])] += 1.0);
                expected.iter_mut().zip(&*table).for_each(|(expected, factor)| *expected /= factor);
                let before = std::mem::replace(table, estimate(&seen, &expected, widths));
                scale_by_cell(&mut chances, cells, &from_fn(|at| table[at] / before[at]));
            }
        }
    }

    /// The geometric mean of several estimates, as core stores it; flat if there are none.
    pub(super) fn mean(estimates: &[Self]) -> [Factors; 2] {
        let mut stored = [Factors::default(); 2];
        for (direction, factors) in stored.iter_mut().enumerate() {
            for (table, entries) in factors.tables_mut().into_iter().enumerate() {
                for (cell, entry) in entries.iter_mut().enumerate() {
                    let logs: f32 = estimates.iter().map(|estimate| estimate.0[direction][table][cell].ln()).sum();
                    *entry = (FACTOR_SCALE * logs / estimates.len().max(1) as f32).round() as i8;
                }
            }
        }
        stored
    }
}

/// Every value of a byte, so that a look-up by cell needs no check.
const BYTES: usize = 256;

fn scale_by_cell(values: &mut [f32], cells: &[u8], factors: &[f32; CELLS]) {
    let mut padded = [0.0; BYTES];
    padded[..CELLS].copy_from_slice(factors);
    for (values, cells) in values.as_chunks_mut::<4>().0.iter_mut().zip(cells.as_chunks::<4>().0) {
        *values = from_fn(|at| values[at] * padded[usize::from(cells[at])]);
    }
}

/// Neighbouring transitions often share a cell, so they go to different sums, which the CPU can add at once. The number
/// of transitions is a multiple of eight.
fn sums_by_cell(cells: &[u8], values: &[f32]) -> [f32; CELLS] {
    let mut sums = [[0.0; 8]; BYTES];
    for (cells, values) in cells.as_chunks::<8>().0.iter().zip(values.as_chunks::<8>().0) {
        (0..8).for_each(|at| sums[usize::from(cells[at])][at] += values[at]);
    }
    from_fn(|cell| sums[cell].iter().sum())
}

/// The posterior mean of each factor, under the width and strength that make the switches `seen` most likely.
fn estimate(seen: &[f32; CELLS], expected: &[f32; CELLS], widths: &[usize]) -> [f32; CELLS] {
    let blocks = |width: usize| {
        let sums = seen.chunks(width).zip(expected.chunks(width));
        sums.map(|(seen, expected)| [seen.iter().sum::<f32>(), expected.iter().sum()])
    };
    let mut most = f32::MIN;
    let mut best = None;
    for &width in widths {
        for (strength, evidence) in STRENGTHS.into_iter().zip(evidence(blocks(width))) {
            if evidence > most {
                most = evidence;
                best = Some((width, strength));
            }
        }
    }
    let mut factors = [1.0; CELLS];
    if let Some((width, strength)) = best {
        for (cells, [seen, expected]) in factors.chunks_mut(width).zip(blocks(width)) {
            cells.fill((strength + seen) / (strength + expected));
        }
    }
    factors
}

/// For each of the [`STRENGTHS`]. With its factor integrated out, the switches seen in a block are negative binomial.
fn evidence(blocks: impl Iterator<Item = [f32; 2]>) -> [f32; STRENGTHS.len()] {
    let mut evidence = [0.0; _];
    for [seen, expected] in blocks.filter(|[_, expected]| *expected > 0.0) {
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
