//! The scenarios that come straight from one guest's history: recent samples, peaks, and rises added to the present.

use std::borrow::Cow;
use std::ops::Range;

use plimsoll_core::units::Cores;
use plimsoll_data::{Trace, recent_seconds};

use super::layout::Layout;
use super::spans::{Spans, steps_in};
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
    /// Millicores, from a day before the trace until its last sample is no longer recent. The day before its birth
    /// repeats the day after, so that most windows need no copy.
    loads: Vec<i32>,
    /// The steps in a day.
    day: usize,
}

impl Past {
    pub(crate) fn new(trace: &Trace, guest: &Guest, position: Option<usize>) -> Self {
        let history = position.map(|position| &trace.vms()[position]);
        let grid = trace.grid();
        let mut born = usize::MAX;
        let mut gaps = Vec::<Range<usize>>::new();
        let mut last = 0;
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
        let day = steps_in(86_400.0, grid.step_seconds());
        let mut loads = vec![0; day];
        loads.extend((0..=grid.len() + recent).map(held));
        if born.saturating_add(2 * day) <= loads.len() {
            loads.copy_within(born + day..born + 2 * day, born);
        }
        Self { position, born, width: Cores::saturating(guest.vcpus as f32).millicores(), gaps, loads, day }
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
        if index < self.born { 0 } else { self.loads[(self.day + index).min(self.loads.len() - 1)] }
    }

    /// The room that a guest gets on top of its history until it has lived through a day: up to half its vCPUs.
    pub(super) fn unseen(&self, at: usize) -> i32 {
        if at - self.born >= self.day { 0 } else { (self.width / 2 - kernel::highest(self.lived(at))).max(0) }
    }

    /// Its loads from its birth up to `at`.
    fn lived(&self, at: usize) -> &[i32] {
        &self.loads[self.day + self.born..=self.day + at]
    }

    /// The `len` loads that end at `at`. Before the guest's birth they repeat the same time of a later day or, in its
    /// first day, all that it has done.
    pub(super) fn window(&self, at: usize, len: usize) -> Cow<'_, [i32]> {
        let lived = self.lived(at);
        let missing = len.saturating_sub(lived.len());
        if missing == 0 || missing <= self.day && lived.len() >= self.day {
            return Cow::Borrowed(&self.loads[self.day + at + 1 - len..][..len]);
        }
        let mut window = vec![0; missing];
        let period = self.day.min(lived.len());
        window.extend_from_slice(lived);
        (0..missing).rev().for_each(|index| window[index] = window[index + period]);
        Cow::Owned(window)
    }

    /// Fills the columns of `row` that need no model.
    pub(super) fn describe(&self, at: usize, present: i32, spans: &Spans, layout: &Layout, row: &mut [i32]) {
        // With the columns that only pad the first two blocks.
        row[layout.present.start..layout.next.start].fill(present);
        let len = (layout.origins.len() * spans.horizon + 1).max(layout.recent.lanes).max(spans.day + 1);
        let window = self.window(at, len);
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
                let before = &window[..=origin(layout.unfinished)];
                let after = &window[..=origin(layout.unfinished) + ahead];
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
    let mut lowest = [i32::MAX; HISTORY_DAYS / 4 + 1];
    let mut count = 0;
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
    use plimsoll_core::units::Slot;
    use plimsoll_data::cluster::VmSpec;
    use plimsoll_data::{Cluster, Grid, Vm};

    use super::*;

    #[test]
    fn a_window_repeats_later_days_before_the_birth_and_never_sees_the_future() {
        // Four steps make a day, and the guest is born at index 2.
        let usage = (0..14).map(|at| if at < 2 { f32::NAN } else { at as f32 / 1000.0 }).collect();
        let trace = Trace::new(Grid::new(Slot(0), 6 * 3600, 14).unwrap(), vec![Vm::new("vm", usage)]).unwrap();
        let fleet = crate::Fleet::new(&Cluster { vms: vec![VmSpec::new("vm", 1)], ..Cluster::default() });
        let past = Past::new(&trace, &fleet.guests[crate::GuestId(0)], Some(0));
        assert_eq!(*past.window(3, 5), [3, 2, 3, 2, 3]);
        assert_eq!(*past.window(6, 8), [3, 4, 5, 2, 3, 4, 5, 6]);
        assert_eq!(*past.window(6, 11), [4, 5, 2, 3, 4, 5, 2, 3, 4, 5, 6]);
        assert_eq!([1, 2, 99].map(|at| past.load(at)), [0, 2, 13]);
    }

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
