//! The scenarios that come straight from one VM's history: recent samples, peaks, and rises added to the present.

use std::borrow::Cow;

use plimsoll_core::units::Cores;
use plimsoll_data::Trace;

use super::layout::{Clock, Layout, steps_in};
use crate::{Vm, kernel};

const STALE_SECONDS: f64 = 2.0 * 3600.0;

/// One VM's history, with each gap filled by the sample before it.
pub(crate) struct Past {
    /// Its position in the trace.
    pub(crate) position: Option<usize>,
    /// The index of its first sample.
    pub(crate) born: usize,
    /// Its vCPUs, in millicores.
    pub(crate) width: i32,
    /// The steps of silence after which it is stale.
    stale: usize,
    /// Millicores, by index of the trace. It runs on past the trace's end until the VM is stale.
    loads: Vec<i32>,
}

impl Past {
    pub(crate) fn new(trace: &Trace, vm: &Vm) -> Self {
        let position = trace.position(&vm.id);
        let history = position.map(|position| &trace.vms()[position]);
        let born = history.and_then(|history| history.lifetime()).map_or(usize::MAX, |lifetime| lifetime.start);
        let mut last = 0;
        let held = |index| {
            last = history.and_then(|history| history.sample(index)).map_or(last, Cores::millicores);
            last
        };
        let stale = steps_in(STALE_SECONDS, trace.grid().step_seconds());
        let loads = (0..trace.grid().len() + stale).map(held).collect();
        Self { position, born, width: Cores::saturating(vm.vcpus as f32).millicores(), stale, loads }
    }

    /// Whether it has a sample at or before `at` that is not stale.
    pub(crate) fn is_known(&self, trace: &Trace, at: usize) -> bool {
        let history = self.position.map(|position| &trace.vms()[position]);
        history.is_some_and(|history| (0..self.stale.min(at + 1)).any(|age| history.sample(at - age).is_some()))
    }

    /// Its load at an index, or the last one known before.
    pub(crate) fn load(&self, index: usize) -> i32 {
        self.loads[index.min(self.loads.len() - 1)]
    }

    /// The `len` loads that end at `at`. Before the VM's birth they repeat the same time of a later day. A time of day
    /// that it has not lived through yet counts at half its vCPUs, or at its highest load if that is more.
    fn window(&self, at: usize, len: usize, day: usize) -> Cow<'_, [i32]> {
        let lived = &self.loads[self.born..=at];
        let Some(missing) = len.checked_sub(lived.len()) else { return Cow::Borrowed(&lived[lived.len() - len..]) };
        let mut window = vec![lived.iter().take(day).fold(self.width / 2, |most, &load| most.max(load)); missing];
        window.extend_from_slice(lived);
        for index in (0..missing.min(len.saturating_sub(day))).rev() {
            window[index] = window[index + day];
        }
        Cow::Owned(window)
    }

    /// Fills the columns of `row` that need no model.
    pub(super) fn describe(&self, at: usize, clock: &Clock, layout: &Layout, row: &mut [i32]) {
        let present = self.loads[at];
        row[layout.present.start] = present;
        let len = (layout.origins.len() * clock.horizon + 1).max(layout.recent.lanes).max(clock.day + 1);
        let window = self.window(at, len, clock.day);
        row[layout.recent.columns()].copy_from_slice(&window[len - layout.recent.lanes..]);

        // The loop runs faster with the usual horizon known at compile time.
        let peaks = &mut row[layout.peaks.columns()];
        if clock.horizon == 3 {
            find_peaks(&window, 3, peaks)
        } else {
            find_peaks(&window, clock.horizon, peaks)
        }
        let cap = kernel::highest(peaks).max(self.width);
        let origin = |lane: usize| len - 1 - (lane + 1) * clock.horizon;
        let mut days = Vec::new();
        for (lane, precedents) in layout.precedents.iter().enumerate() {
            days.extend(precedents.iter().map(|&lane| row[layout.peaks.start + lane]));
            row[layout.usual.start + lane] = on_most(&mut days);
        }
        for (look, &ahead) in clock.checkpoints.iter().enumerate() {
            let risen = |rise: i32| (present + rise).max(0).min(cap);
            for (lane, load) in (layout.unfinished..).zip(&mut row[layout.rises.step(look)]) {
                *load = risen(window[origin(lane) + ahead] - window[origin(lane)]);
            }
            let today = layout.precedents.first().into_iter().flatten().filter(|&&lane| lane >= layout.unfinished);
            days.extend(today.map(|&lane| window[origin(lane) + ahead] - window[origin(lane)]));
            row[layout.due.step(look)].fill(risen(on_most(&mut days)));
            row[layout.next.step(look)].fill(self.load(at + ahead));
        }
        for (load, index) in row[layout.later.columns()].iter_mut().zip(at + clock.horizon + 1..) {
            *load = self.load(index);
        }
    }
}

/// Writes the highest of every `horizon` loads to `peaks`, latest first.
#[inline(always)]
fn find_peaks(loads: &[i32], horizon: usize, peaks: &mut [i32]) {
    for (lane, peak) in peaks.iter_mut().enumerate() {
        let end = loads.len() - lane * horizon;
        *peak = 0;
        for &load in &loads[end - horizon..end] {
            *peak = if load > *peak { load } else { *peak };
        }
    }
}

/// Empties `days`, and returns the value that three in four of them reached. One day alone shows no habit.
fn on_most(days: &mut Vec<i32>) -> i32 {
    days.sort_unstable();
    let value = if days.len() > 1 { days[days.len() / 4] } else { 0 };
    days.clear();
    value
}
