//! Leaves out the few samples that a wrong clock or a slip has dated far before or after all the others. Kept, they
//! would stretch the trace, and what is said of its start and its end would be said of an empty time.

use std::ops::RangeInclusive;

use super::summary::Cases;
use super::{Part, Summary, unit};

/// Silence for a day, and for this many steps, parts two stretches.
const SILENT_STEPS: u32 = 24;
const DAY: u32 = 86_400;
/// A stretch of no more steps than this is stray however near it lies.
const FEW_STEPS: usize = 12;

/// A time with samples, between two silences of the whole fleet.
#[derive(Clone, Copy)]
struct Stretch {
    first: u32,
    last: u32,
    samples: usize,
    /// The VMs that have samples in it; one that pauses counts twice.
    vms: usize,
}

impl Stretch {
    fn steps(&self, step: u32) -> usize {
        self.samples.min(((self.last - self.first) / step) as usize + 1)
    }

    /// Whether it is stray, when `silence` parts it from the side of the main stretch.
    fn is_stray(&self, silence: u32, main: &Self, step: u32) -> bool {
        let (steps, main_steps) = (self.steps(step), main.steps(step));
        // Monitoring that has just come back from an outage.
        let is_resumed = steps > 1 && self.vms * 2 > main.vms && silence < 7 * DAY;
        let is_few = steps <= FEW_STEPS && steps * 3 <= main_steps && !is_resumed;
        let is_far = steps * 10 <= main_steps && silence > (main.last - main.first).max(28 * DAY);
        is_few || is_far
    }
}

/// Every series must be in order of time.
pub(super) fn leave_out(vms: &mut Vec<Part>, step: u32, summary: &mut Summary) {
    let Some(mut kept) = without_strays(&stretches(vms, DAY.max(SILENT_STEPS.saturating_mul(step))), step) else {
        return;
    };
    // What an earlier import kept stays.
    for vm in &*vms {
        for sample in vm.usage.iter().filter(|sample| vm.settings[sample.setting as usize].is_earlier) {
            kept = sample.time.min(*kept.start())..=sample.time.max(*kept.end());
        }
    }
    let mut strays = Cases::default();
    vms.retain_mut(|vm| {
        let before = strays.count;
        for sample in vm.usage.iter().filter(|sample| !sample.value.is_nan() && !kept.contains(&sample.time)) {
            strays.add(|| format!("{} at {} in {}", vm.name, unit::time(sample), vm.origin));
        }
        vm.series_mut().for_each(|series| series.retain(|sample| kept.contains(&sample.time)));
        strays.count == before || !vm.usage.is_empty()
    });
    summary.warn("skipped stray stamps, which lie far from all the others", strays);
}

fn stretches(vms: &[Part], silence: u32) -> Vec<Stretch> {
    let mut all: Vec<Stretch> = Vec::new();
    for vm in vms {
        let mut times = vm.usage.iter().filter(|sample| !sample.value.is_nan()).map(|sample| sample.time);
        let Some(first) = times.next() else { continue };
        let mut open = Stretch { first, last: first, samples: 1, vms: 1 };
        for time in times {
            if time - open.last >= silence {
                all.push(open);
                (open.first, open.samples) = (time, 0);
            }
            (open.last, open.samples) = (time, open.samples + 1);
        }
        all.push(open);
    }
    all.sort_unstable_by_key(|stretch| stretch.first);
    all.dedup_by(|next, open| {
        let joins = next.first.saturating_sub(open.last) < silence;
        if joins {
            (open.last, open.samples, open.vms) = (open.last.max(next.last), open.samples + next.samples, open.vms + 1);
        }
        joins
    });
    all
}

/// The times that remain when stray stretches are taken off both ends; none if there is no such stretch.
fn without_strays(all: &[Stretch], step: u32) -> Option<RangeInclusive<u32>> {
    let (at, main) = all.iter().enumerate().max_by_key(|(_, stretch)| stretch.steps(step))?;
    // Going outwards, a stretch that is no stray keeps all between, and becomes the edge that silence is counted from.
    let (mut first, mut last) = (main.first, main.last);
    for later in &all[at + 1..] {
        if !later.is_stray(later.first - last, main, step) {
            last = later.last;
        }
    }
    for earlier in all[..at].iter().rev() {
        if !earlier.is_stray(first - earlier.last, main, step) {
            first = earlier.first;
        }
    }
    (first > all[0].first || last < all[all.len() - 1].last).then_some(first..=last)
}
