//! How long a time each sample of a source stands for, and so when it ended. One source may hold several resolutions,
//! as when old samples have been rolled up.

use std::collections::HashMap;

use super::part::Sample;
use super::{Part, Setting, resample};
use plimsoll_data::{DEFAULT_STEP_SECONDS, LATEST_SECOND};

/// So many equal distances in a row are a resolution, and not samples that happen to be missing.
const RUN: usize = 8;
/// Samples further apart than this may be of a VM that only runs once a day.
const LONGEST_SECONDS: u32 = 12 * 3600;

pub(super) fn is_coarser(seconds: u32, step: u32) -> bool {
    u64::from(seconds) * 4 > u64::from(step) * 5
}

/// The usual seconds between ordered samples, to the nearest round figure.
pub(super) fn usual(series: &[Sample]) -> Option<u32> {
    let cadence = resample::cadence(series).filter(|&seconds| seconds > 0)?;
    let rounded = [3600, 300, 60].map(|unit| cadence.saturating_add(unit / 2) / unit * unit);
    Some(rounded.into_iter().find(|round| round.abs_diff(cadence) <= cadence / 12).unwrap_or(cadence))
}

/// One sample of usage for each time that has any, in order.
fn stamps(part: &Part) -> Vec<Sample> {
    let mut stamps = part.usage.clone();
    stamps.sort_by_key(|sample| sample.time);
    stamps.dedup_by_key(|sample| sample.time);
    stamps
}

/// Where a source states no intervals, gives one to the samples that keep a pace which is coarser than `step`.
pub(super) fn infer_intervals(part: &mut Part, step: u32) {
    if part.settings.iter().any(|setting| setting.interval_seconds.is_some()) {
        return;
    }
    if !part.usage.windows(2).any(|pair| is_coarser(pair[1].time.abs_diff(pair[0].time), step)) {
        return;
    }
    let stamps = stamps(part);
    let mut intervals = paces(&stamps);
    for interval in &mut intervals {
        interval.take_if(|seconds| !is_coarser(*seconds, step) || *seconds > LONGEST_SECONDS);
    }
    if intervals.iter().all(Option::is_none) {
        return;
    }
    let mut settings = std::mem::take(&mut part.settings);
    let mut added = HashMap::new();
    for sample in part.series_mut().flatten() {
        let Ok(at) = stamps.binary_search_by_key(&sample.time, |stamp| stamp.time) else { continue };
        let Some(seconds) = intervals[at] else { continue };
        let plain = sample.setting as usize;
        sample.setting = *added.entry((plain, seconds)).or_insert_with(|| {
            settings.push(Setting { interval_seconds: Some(seconds), ..settings[plain].clone() });
            settings.len() as u32 - 1
        });
    }
    part.settings = settings;
}

/// For each of some samples at rising times, the pace of the run that it ends a step of. One between two runs takes the
/// finer of their paces, of those that it leaves room for.
fn paces(samples: &[Sample]) -> Vec<Option<u32>> {
    let distance = |at: usize| samples[at].time - samples[at - 1].time;
    let mut in_run = vec![None; samples.len()];
    let mut start = 1;
    while start < samples.len() {
        let is_alike = |&at: &usize| distance(at).abs_diff(distance(start)) <= distance(start) / 8;
        let end = start + (start..samples.len()).take_while(is_alike).count();
        if end - start >= RUN {
            in_run[start..end].fill(usual(&samples[start - 1..end]));
        }
        start = end;
    }
    let carry = |last: &mut Option<u32>, pace: &Option<u32>| {
        *last = pace.or(*last);
        Some(*last)
    };
    let before: Vec<_> = in_run.iter().scan(None, carry).collect();
    let after: Vec<_> = in_run.iter().rev().scan(None, carry).collect();
    let pace = |at: usize| {
        let neighbours = [at, at + 1].into_iter().filter(|to| (1..samples.len()).contains(to));
        let room = neighbours.map(distance).min()?;
        let nearby = [before[at], after[samples.len() - 1 - at]].into_iter().flatten();
        nearby.filter(|&pace| !is_coarser(pace, room)).min()
    };
    (0..samples.len()).map(|at| in_run[at].or_else(|| pace(at))).collect()
}

/// Moves stamps that mark the start of their interval to its end, as a trace has them.
pub(super) fn stamp_ends(part: &mut Part) {
    if !std::mem::take(&mut part.stamps_starts) {
        return;
    }
    let usual = usual(&stamps(part)).unwrap_or(DEFAULT_STEP_SECONDS);
    let lengths: Vec<u32> = part.settings.iter().map(|setting| setting.interval_seconds.unwrap_or(usual)).collect();
    for sample in part.series_mut().flatten() {
        sample.time = sample.time.saturating_add(lengths[sample.setting as usize]).min(LATEST_SECOND as u32);
    }
}
