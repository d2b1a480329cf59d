//! Puts one series on the grid: orders it, merges its repeats, finds its own step, and merges within each slot.

use super::layers::Layer;
use super::part::Sample;
use super::summary::Cases;
use super::unit::time;
use plimsoll_data::Grid;

/// Samples that had the time of another.
#[derive(Default)]
pub(super) struct Repeats {
    pub(super) count: usize,
    /// The times at which they disagreed.
    pub(super) conflicts: Cases,
}

/// Makes one value of several samples.
pub(super) type Merge = fn(&[Sample]) -> f32;

/// Orders the samples by time, and leaves one for each time and layer. `layers` has that of each setting.
pub(super) fn merge_repeats(series: &mut Vec<Sample>, layers: &[Layer], merge: Merge, vm: &str) -> Repeats {
    let mut repeats = Repeats::default();
    if series.is_sorted_by(|a, b| a.time < b.time) {
        return repeats;
    }
    // Ordering by value too makes the sums independent of the order of the rows.
    let place = |sample: &Sample| (sample.time, layers[sample.setting as usize]);
    series.sort_unstable_by_key(|sample| (place(sample), sample.value.to_bits()));
    let merged = series.chunk_by(|a, b| place(a) == place(b)).map(|same| {
        let values = || same.iter().map(|sample| sample.value).filter(|value| !value.is_nan());
        repeats.count += values().count().saturating_sub(1);
        if values().any(|value| value != same[0].value) {
            repeats.conflicts.add(|| format!("{vm} at {}", time(&same[0])));
        }
        Sample { value: merge(same), ..same[0] }
    });
    *series = merged.collect();
    repeats
}

/// The highest of the samples that have a value, else NaN.
pub(super) fn highest(samples: &[Sample]) -> f32 {
    samples.iter().map(|sample| sample.value).fold(f32::NAN, f32::max)
}

/// The mean of the samples that have a value, else NaN.
pub(super) fn mean(samples: &[Sample]) -> f32 {
    if let [only] = samples {
        return only.value;
    }
    let values = samples.iter().map(|sample| f64::from(sample.value)).filter(|value| !value.is_nan());
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    if count > 0.0 { (sum / count) as f32 } else { f32::NAN }
}

/// The seconds between three or more ordered samples, if they never vary.
fn even_distance(series: &[Sample]) -> Option<u32> {
    let [first, second, _, ..] = series else { return None };
    let distance = second.time - first.time;
    series.windows(2).all(|pair| pair[1].time - pair[0].time == distance).then_some(distance)
}

/// The usual seconds between ordered samples, if some distance recurs.
pub(super) fn cadence(series: &[Sample]) -> Option<u32> {
    if let Some(distance) = even_distance(series) {
        return Some(distance);
    }
    let mut distances: Vec<u32> = series.windows(2).map(|pair| pair[1].time - pair[0].time).collect();
    // Missing samples only lengthen distances, so the lower quartile is still one step with most of them missing.
    let quartile = distances.len().checked_sub(1)? / 4;
    let short = *distances.select_nth_unstable(quartile).1;
    // The median of the distances that are one step is free of the jitter that makes the quartile short.
    distances.retain(|&distance| distance.abs_diff(short) <= short / 2);
    let middle = distances.len() / 2;
    (middle > 0).then(|| *distances.select_nth_unstable(middle).1)
}

/// Replaces each ordered sample's time by its slot: the first that ends at or after it, allowing for jitter.
pub(super) fn assign_slots(series: &mut [Sample], step: u32) {
    if even_distance(series) == Some(step) && series[0].time.is_multiple_of(step) {
        let slots = series[0].time / step..;
        return series.iter_mut().zip(slots).for_each(|(sample, slot)| sample.time = slot);
    }
    let own_step = cadence(series).map_or(step, |cadence| cadence.min(step));
    let step = i64::from(step);
    let jitter = i64::from(own_step / 4);
    let mut previous: Option<(i64, i64)> = None;
    for sample in series {
        let time = i64::from(sample.time);
        let mut slot = (time - jitter + step - 1).div_euclid(step);
        // A series that runs along the edge between two slots stays on its side. Else every wobble over the edge
        // would leave one slot empty and put two samples in the next.
        if let Some((time_before, slot_before)) = previous
            && (time - time_before - step).abs() <= jitter
            && (-step..=jitter * 3 / 2).contains(&(time - (slot_before + 1) * step))
        {
            slot = slot_before + 1;
        }
        previous = Some((time, slot));
        sample.time = slot as u32;
    }
}

/// The index on the grid of a sample that has its slot.
pub(super) fn index(sample: &Sample, grid: Grid) -> Option<usize> {
    grid.index(plimsoll_core::units::Slot(sample.time))
}

/// One value for each index of the grid, from the samples in that slot.
pub(super) fn values(series: &[Sample], grid: Grid, merge: Merge) -> Vec<f32> {
    let mut values = vec![f32::NAN; grid.len()];
    let first = grid.first().0;
    for slot in series.chunk_by(|a, b| a.time == b.time) {
        if let Some(value) = slot[0].time.checked_sub(first).and_then(|index| values.get_mut(index as usize)) {
            *value = merge(slot);
        }
    }
    values
}
