//! How much each moment of history counts as a scenario for now: more if it is recent, and, for a policy that knows
//! the time of day, more if it came at this time on this kind of day.

use crate::Tuning;
use crate::objective::{SPANS, span_hours};
use crate::outlook::{Block, CHUNK, Layout, Origin};

/// The weight of this very moment, and the age at which that has halved.
const FRESHEST: f32 = 24.0;
const HALF_FRESH_HOURS: f32 = 2.0;
/// Times of day that are this close are the same minute, or about the same time.
const SAME_MINUTE_HOURS: f32 = 0.01;
const ABOUT_THEN_HOURS: f32 = 0.6;
/// What a rise at either weighs.
const SAME_MINUTE: f32 = 8.0;
const ABOUT_THEN: f32 = 2.0;
/// Stands in where no like hour has been seen.
const LEAST_WEIGHT: f32 = 1e-6;

/// `weights` for the lanes of a block, scaled to add up to `share`.
fn scaled(block: Block, share: f32, weights: impl Iterator<Item = f32>) -> Vec<f32> {
    let mut weights: Vec<f32> = weights.take(block.lanes).collect();
    let scale = share / weights.iter().sum::<f32>();
    weights.iter_mut().for_each(|weight| *weight *= scale);
    weights
}

fn freshness(origin: &Origin) -> f32 {
    FRESHEST / (1.0 + origin.hours_ago / HALF_FRESH_HOURS)
}

/// Whether a policy knows the time of day.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum TimeOfDay {
    Known,
    Ignored,
}

fn likeness(origin: &Origin, tuning: &Tuning, time: TimeOfDay) -> f32 {
    match time {
        TimeOfDay::Known if origin.same_kind_of_day => 1.0,
        TimeOfDay::Known => tuning.unlike,
        TimeOfDay::Ignored => 0.0,
    }
}

/// The same weight for every lane, adding up to `share`.
pub(super) fn even(block: Block, share: f32) -> Vec<f32> {
    scaled(block, share, std::iter::repeat(1.0))
}

/// The weights of past joint rises, which make up `share` of the next minutes.
pub(super) fn of_rises(layout: &Layout, tuning: &Tuning, time: TimeOfDay, share: f32) -> Vec<f32> {
    let weight = |origin: &Origin| {
        let apart = origin.hours_ahead.min(24.0 - origin.hours_ahead);
        // Scheduled jobs start at the same minute of every day, or of every hour.
        let daily =
            if apart < SAME_MINUTE_HOURS { SAME_MINUTE } else { ABOUT_THEN * f32::from(apart < ABOUT_THEN_HOURS) };
        let hourly = tuning.hourly * f32::from((apart - apart.round()).abs() < SAME_MINUTE_HOURS);
        1.0 + tuning.time_of_day * likeness(origin, tuning, time) * (daily + hourly)
            + tuning.rise_recency * freshness(origin)
    };
    scaled(layout.rises, share, layout.origins[layout.unfinished..].iter().map(weight))
}

/// The weights of summed history for each span, chunk by chunk. The first span's also serve for the hours ahead.
pub(super) fn of_peaks(layout: &Layout, tuning: &Tuning, time: TimeOfDay) -> Vec<[[f32; CHUNK]; SPANS]> {
    let sets: [Vec<f32>; SPANS] = std::array::from_fn(|span| {
        let weight = |origin: &Origin| {
            if span > 0 && time == TimeOfDay::Known {
                return LEAST_WEIGHT
                    + likeness(origin, tuning, time) * f32::from(origin.hours_ahead < span_hours(tuning)[span]);
            }
            let coming = (1.0 - origin.hours_ahead / tuning.lookahead_hours).max(0.0);
            1.0 + tuning.far_time * likeness(origin, tuning, time) * coming + tuning.recency * freshness(origin)
        };
        scaled(layout.peaks, 1.0, layout.origins.iter().map(weight))
    });
    (0..layout.peaks.lanes / CHUNK).map(|chunk| sets.each_ref().map(|set| set.as_chunks().0[chunk])).collect()
}

/// The weights of the usual load in the coming hours, which fall to nothing at the end of the lookahead.
pub(super) fn of_coming_hours(layout: &Layout, tuning: &Tuning) -> Vec<f32> {
    let hours_a_lane = layout.origins[0].hours_ago;
    let weight = |lane: usize| (1.0 - lane as f32 * hours_a_lane / tuning.lookahead_hours).max(0.0);
    scaled(layout.usual, 1.0, (0..).map(weight))
}
