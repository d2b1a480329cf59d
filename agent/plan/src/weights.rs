//! How much each moment of history counts as a scenario for now: more if it is recent, and, for a policy that knows
//! the time of day, more if it came at this time on this kind of day.

use crate::outlook::{Block, CHUNK, Layout, Origin};
use crate::{Policy, Prices, Settings};

/// The spans for which an emptied host may be expected to stay off: for good, a short night, and a long one.
pub(crate) const SPANS: usize = 3;

pub(crate) fn span_hours(prices: &Prices) -> [f32; SPANS] {
    [prices.lasting_hours, 9.0, 14.0]
}

/// `weights` for the lanes of a block, scaled to add up to `share`.
pub(crate) fn scaled(block: Block, share: f32, weights: impl Iterator<Item = f32>) -> Vec<f32> {
    let mut weights: Vec<f32> = weights.take(block.lanes).collect();
    let scale = share / weights.iter().sum::<f32>();
    weights.iter_mut().for_each(|weight| *weight *= scale);
    weights
}

/// Falls from 24 to a half of that in two hours.
fn freshness(origin: &Origin) -> f32 {
    24.0 / (1.0 + origin.hours_ago / 2.0)
}

fn likeness(origin: &Origin, settings: &Settings) -> f32 {
    match settings.policy {
        Policy::Risk if origin.same_kind_of_day => 1.0,
        Policy::Risk => settings.prices.unlike,
        _ => 0.0,
    }
}

/// The weights of past joint rises, which make up `share` of the next minutes.
pub(crate) fn of_rises(layout: &Layout, settings: &Settings, share: f32) -> Vec<f32> {
    let prices = settings.prices;
    let weight = |origin: &Origin| {
        let apart = origin.hours_ahead.min(24.0 - origin.hours_ahead);
        // Scheduled jobs start at the same minute of every day, or of every hour.
        let daily = if apart < 0.01 { 8.0 } else { 2.0 * f32::from(apart < 0.6) };
        let hourly = prices.hourly * f32::from((apart - apart.round()).abs() < 0.01);
        1.0 + prices.time_of_day * likeness(origin, settings) * (daily + hourly)
            + prices.rise_recency * freshness(origin)
    };
    scaled(layout.rises, share, layout.origins[layout.unfinished..].iter().map(weight))
}

/// The weights of summed history for each span, chunk by chunk. The first span's also serve for the hours ahead.
pub(crate) fn of_peaks(layout: &Layout, settings: &Settings) -> Vec<[[f32; CHUNK]; SPANS]> {
    let prices = settings.prices;
    let sets: [Vec<f32>; SPANS] = std::array::from_fn(|span| {
        let weight = |origin: &Origin| {
            if span > 0 && settings.policy == Policy::Risk {
                // The floor stands in where no such hour has been seen.
                return 1e-6 + likeness(origin, settings) * f32::from(origin.hours_ahead < span_hours(&prices)[span]);
            }
            let coming = (1.0 - origin.hours_ahead / prices.lookahead_hours).max(0.0);
            1.0 + prices.far_time * likeness(origin, settings) * coming + prices.recency * freshness(origin)
        };
        scaled(layout.peaks, 1.0, layout.origins.iter().map(weight))
    });
    (0..layout.peaks.lanes / CHUNK).map(|chunk| sets.each_ref().map(|set| set.as_chunks().0[chunk])).collect()
}

/// The weights of the usual load in the coming hours, which fall to nothing at the end of the lookahead.
pub(crate) fn of_coming_hours(layout: &Layout, settings: &Settings) -> Vec<f32> {
    let hours_a_lane = layout.origins[0].hours_ago;
    let weight = |lane: usize| (1.0 - lane as f32 * hours_a_lane / settings.prices.lookahead_hours).max(0.0);
    scaled(layout.usual, 1.0, (0..).map(weight))
}
