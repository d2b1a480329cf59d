//! One VM's history as every stage of the fit reads it: its transitions, and how far its load ranges.

use std::cell::OnceCell;

use super::lanes::{WIDTH, interleave};
use super::tables::Cells;
use super::{LEVEL_RATE, OFFSET};
use crate::History;
use crate::history::Transition;

/// The share of the usual range, from its bottom, whose crossings are a VM's rises and falls.
const THRESHOLD_SHARE: f32 = 0.3;

pub(super) struct Record {
    /// Every transition, from the oldest.
    pub(super) all: Vec<Transition>,
    /// Those that are fitted, as [`Record::arrange`] gives them.
    pub(super) transitions: Vec<Transition>,
    /// Their `y`, in ascending order.
    sorted: Vec<f32>,
    cells: OnceCell<Cells>,
}

impl Record {
    pub(super) fn of(history: &History) -> Self {
        let all = history.transitions(OFFSET, LEVEL_RATE);
        let transitions = Self::arrange(&all);
        let mut sorted: Vec<f32> = transitions.iter().map(|step| step.y).collect();
        sorted.sort_unstable_by(f32::total_cmp);
        Self { all, transitions, sorted, cells: OnceCell::new() }
    }

    /// The cells of the tables, which a fit with one state never asks for.
    pub(super) fn cells(&self) -> &Cells {
        self.cells.get_or_init(|| Cells::new(self))
    }

    /// Puts one item for each transition, from the oldest, in the order of a sweep. That takes whole rows, so up to
    /// fifteen of the oldest are left out.
    pub(super) fn arrange<T: Copy>(items: &[T]) -> Vec<T> {
        interleave(&items[items.len() % WIDTH..])
    }

    /// The `y` that this share of the samples is below.
    pub(super) fn quantile(&self, share: f32) -> f32 {
        self.sorted[(share * (self.sorted.len() - 1) as f32) as usize]
    }

    /// The `y` at which the VM rests.
    pub(super) fn low(&self) -> f32 {
        self.quantile(0.05)
    }

    /// How far above that it usually stays.
    pub(super) fn range(&self) -> f32 {
        self.quantile(0.995) - self.low()
    }

    pub(super) fn threshold(&self) -> f32 {
        self.low() + THRESHOLD_SHARE * self.range()
    }

    /// The cores between its least and its highest sample.
    pub(super) fn extent_cores(&self) -> f32 {
        self.quantile(1.0).exp() - self.quantile(0.0).exp()
    }
}
