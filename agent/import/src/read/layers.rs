//! Joins a VM's histories of several resolutions: each step takes the finest that covers it. A mean over several steps
//! stands in each of them, and the trace records that it is one.

use std::cmp::Reverse;

use super::cadence::{self, is_coarser};
use super::part::Sample;
use super::summary::Cases;
use super::{Part, Setting, Summary, resample, unit};
use plimsoll_data::Period;

/// A mean stands in no more steps than this: half a day of five minutes. A year of daily means would make a trace
/// twelve times the size of its month, and say nothing of any peak.
const MOST_STEPS: u32 = 144;

/// The samples that one resolution of one import gave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Layer {
    /// The time that a row covers; 0 if it is no more than a step.
    interval_seconds: u32,
    /// The time that its value is a mean over, which is no less.
    mean_seconds: u32,
    is_earlier: bool,
}

impl Layer {
    pub(super) fn of(setting: &Setting) -> Self {
        let interval_seconds = setting.interval_seconds.unwrap_or(0);
        let mean_seconds = interval_seconds.max(setting.mean_seconds.unwrap_or(0));
        Self { interval_seconds, mean_seconds, is_earlier: setting.is_earlier }
    }

    /// The time that its values are means over, if that is longer than the step.
    pub(super) fn long_mean(self, step: u32) -> Option<u32> {
        Some(self.mean_seconds).filter(|&seconds| is_coarser(seconds, step))
    }

    /// The lowest comes first. Of those that fit in a step, the longest is the likeliest to cover all of it.
    fn rank(self, step: u32) -> impl Ord {
        (self.long_mean(step), self.is_earlier, Reverse(self.mean_seconds), self.interval_seconds)
    }

    fn steps(self, step: u32) -> u32 {
        if is_coarser(self.interval_seconds, step) { self.interval_seconds.div_ceil(step) } else { 1 }
    }
}

/// The seconds between a VM's finest samples, which must be in order.
pub(super) fn finest(vm: &Part) -> Option<u32> {
    if vm.settings.iter().all(|setting| setting.interval_seconds.is_none() && !setting.is_earlier) {
        return cadence::usual(&vm.usage);
    }
    let interval = |sample: &Sample| vm.settings[sample.setting as usize].interval_seconds;
    let measured = || vm.usage.iter().filter(|sample| !sample.value.is_nan());
    let mut unstated: Vec<Sample> = vm.usage.iter().filter(|sample| interval(sample).is_none()).copied().collect();
    unstated.dedup_by_key(|sample| sample.time);
    measured().filter_map(interval).chain(cadence::usual(&unstated)).min()
}

/// Gives each sample of a VM its slot, and leaves in each slot only those of the best layer. No new mean
/// reaches back before the second `from`.
pub(super) fn join(vm: &mut Part, step: u32, from: i64, summary: &mut Summary) {
    let layers: Vec<Layer> = vm.settings.iter().map(Layer::of).collect();
    if layers.iter().all(|layer| *layer == layers[0] && layer.steps(step) == 1) {
        return vm.series_mut().for_each(|series| resample::assign_slots(series, step));
    }
    let mut skipped = Cases::default();
    for sample in vm.usage.iter().filter(|sample| !sample.value.is_nan()) {
        let layer = layers[sample.setting as usize];
        if layer.steps(step) > MOST_STEPS {
            let length = Period::from_seconds(layer.interval_seconds);
            skipped.add(|| format!("{} over {length} at {}", vm.name, unit::time(sample)));
        }
    }
    summary.warn("skipped means that are too long to join the rest, which a longer --step would keep", skipped);

    // The highest memory of a step may be in any layer that resolves it.
    let mut memory = std::mem::take(&mut vm.memory_used);
    overlay(&mut memory, &layers, step, from, |layer| layer.long_mean(step));
    for series in vm.series_mut() {
        overlay(series, &layers, step, from, |layer| layer.rank(step));
    }
    vm.memory_used = memory;
}

fn overlay<R: Ord>(series: &mut Vec<Sample>, layers: &[Layer], step: u32, from: i64, rank: impl Fn(Layer) -> R) {
    let layer_of = |sample: &Sample| layers[sample.setting as usize];
    series.retain(|sample| layer_of(sample).steps(step) <= MOST_STEPS);
    series.sort_by_key(layer_of);
    let mut spread = Vec::new();
    for samples in series.chunk_by_mut(|a, b| layer_of(a) == layer_of(b)) {
        resample::assign_slots(samples, step);
        let layer = layer_of(&samples[0]);
        let is_wanted = |slot: &u32| layer.is_earlier || i64::from(*slot) * i64::from(step) >= from;
        for sample in samples.iter().filter(|sample| !sample.value.is_nan()) {
            let slots = (sample.time + 1).saturating_sub(layer.steps(step))..=sample.time;
            spread.extend(slots.filter(is_wanted).map(|time| Sample { time, ..*sample }));
        }
    }
    spread.sort_by_key(|sample| (sample.time, rank(layer_of(sample))));
    *series = Vec::with_capacity(spread.len());
    for slot in spread.chunk_by(|a, b| a.time == b.time) {
        let best = rank(layer_of(&slot[0]));
        series.extend(slot.iter().take_while(|sample| rank(layer_of(sample)) == best));
    }
    series.shrink_to_fit();
}
