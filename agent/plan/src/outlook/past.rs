//! The scenarios that come straight from one guest's history: recent samples, peaks, and rises added to the present.

use std::borrow::Cow;
use std::ops::Range;

use plimsoll_core::units::Cores;
use plimsoll_data::{Trace, recent_seconds};

use super::layout::Layout;
use super::spans::Spans;
use super::{HISTORY_DAYS, strides};
use crate::{Guest, kernel};

/// One guest's history, with each gap filled by the sample before it.
pub(crate) struct Past {
    /// Its position in the trace.
    pub(crate) position: Option<usize>,
    /// The index of its first sample.
    pub(crate) born: usize,
    /// Its vCPUs, in millicores.
    pub(crate) width: i32,
    /// The indices after its birth that have no sample. The last has no end.
    gaps: Vec<Range<usize>>,
    /// Millicores, by index of the trace. It runs on past the trace's end for as long as the last sample is recent.
    loads: Vec<i32>,
}

impl Past {
    pub(crate) fn new(trace: &Trace, guest: &Guest, position: Option<usize>) -> Self {
        let (history, grid) = (position.map(|position| &trace.vms()[position]), trace.grid());
        let (mut born, mut gaps, mut last) = (usize::MAX, Vec::<Range<usize>>::new(), 0);
        let held = |index| {
            let is_in_gap = gaps.last().is_some_and(|gap| gap.end == usize::MAX);
            match history.and_then(|history| history.sample(index)) {
                Some(cores) => {
                    (born, last) = (born.min(index), cores.millicores());
                    gaps.last_mut().filter(|_| is_in_gap).into_iter().for_each(|gap| gap.end = index);
                }
                None if born < index && !is_in_gap => gaps.push(index..usize::MAX),
                None => {}
            }
            last
        };
        let recent = (recent_seconds(grid.step_seconds()) / grid.step_seconds()) as usize;
        let loads = (0..=grid.len() + recent).map(held).collect();
        Self { position, born, width: Cores::saturating(guest.vcpus as f32).millicores(), gaps, loads }
    }

    /// The gaps that begin at or before `at`.
    pub(super) fn gaps_by(&self, at: usize) -> &[Range<usize>] {
        &self.gaps[..self.gaps.partition_point(|gap| gap.start <= at)]
    }

    /// The steps from its latest sample to `at`; none before its first.
    pub(crate) fn age(&self, at: usize) -> Option<usize> {
        (self.born <= at)
            .then(|| self.gaps_by(at).last().filter(|gap| at < gap.end).map_or(0, |gap| at + 1 - gap.start))
    }

    /// Its load at an index, or the last one known before.
    pub(crate) fn load(&self, index: usize) -> i32 {
        self.loads[index.min(self.loads.len() - 1)]
    }

    /// The room that a guest gets on top of its history until it has lived through a day: up to half its vCPUs.
    pub(super) fn unseen(&self, at: usize, day: usize) -> i32 {
        if at - self.born >= day { 0 } else { (self.width / 2 - kernel::highest(&self.loads[self.born..=at])).max(0) }
    }

    /// The `len` loads that end at `at`. Before the guest's birth they repeat the same time of a later day or, in its
    /// first day, all that it has done.
    pub(super) fn window(&self, at: usize, len: usize, day: usize) -> Cow<'_, [i32]> {
        let lived = &self.loads[self.born..=at];
        let Some(missing) = len.checked_sub(lived.len()) else { return Cow::Borrowed(&lived[lived.len() - len..]) };
        let (mut window, period) = (vec![0; missing], day.min(lived.len()));
        window.extend_from_slice(lived);
        (0..missing).rev().for_each(|index| window[index] = window[index + period]);
        Cow::Owned(window)
    }

    /// Fills the columns of `row` that need no model.
    pub(super) fn describe(&self, at: usize, present: i32, spans: &Spans, layout: &Layout, row: &mut [i32]) {
        // With the columns that only pad the first two blocks.
        row[layout.present.start..layout.next.start].fill(present);
        let len = (layout.origins.len() * spans.horizon + 1).max(layout.recent.lanes).max(spans.day + 1);
        let window = self.window(at, len, spans.day);
        row[layout.recent.columns()].copy_from_slice(&window[len - layout.recent.lanes..]);

        let peaks = &mut row[layout.peaks.columns()];
        strides::find_peaks(&window, spans.horizon, peaks);
        let cap = kernel::highest(peaks).max(self.width);
        let origin = |lane: usize| len - 1 - (lane + 1) * spans.horizon;
        for (lane, precedents) in layout.precedents.iter().enumerate() {
            row[layout.usual.start + lane] = on_most(precedents.iter().map(|&lane| row[layout.peaks.start + lane]));
        }
        for (look, &ahead) in spans.checkpoints.iter().enumerate() {
            let rises = &mut row[layout.rises.step(look)];
            if !rises.is_empty() {
                let (before, after) =
                    (&window[..=origin(layout.unfinished)], &window[..=origin(layout.unfinished) + ahead]);
                strides::find_rises(before, after, spans.horizon, (present, cap), rises);
            }
            let today = layout.precedents.first().into_iter().flatten().filter(|&&lane| lane >= layout.unfinished);
            let usual = on_most(today.map(|&lane| window[origin(lane) + ahead] - window[origin(lane)]));
            row[layout.usual_rise.step(look)].fill(strides::risen((present, cap), usual));
            row[layout.next.step(look)].fill(self.load(at + ahead));
        }
        for (load, index) in row[layout.later.columns()].iter_mut().zip(at + spans.horizon + 1..) {
            *load = self.load(index);
        }
    }
}

/// The value that three in four of some days reached. One day alone shows no habit.
fn on_most(days: impl Iterator<Item = i32>) -> i32 {
    let (mut lowest, mut count) = ([i32::MAX; HISTORY_DAYS / 4 + 1], 0);
    for mut day in days {
        for low in &mut lowest {
            (*low, day) = (day.min(*low), day.max(*low));
        }
        count += 1;
    }
    if count > 1 { lowest[(count / 4).min(lowest.len() - 1)] } else { 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_habit_is_the_lower_quartile_of_the_days() {
        for count in 0..=HISTORY_DAYS as i32 {
            let days = || (0..count).map(|day| (day * 7 + 3) % 11 - 4);
            let mut sorted: Vec<i32> = days().collect();
            sorted.sort_unstable();
            assert_eq!(on_most(days()), if count > 1 { sorted[sorted.len() / 4] } else { 0 });
        }
    }
}
