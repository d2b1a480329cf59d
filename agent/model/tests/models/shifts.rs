//! The default model must stay good when a VM changes after it was fitted.

use plimsoll_core::forecast::Mixture;
use plimsoll_model::{Kind, Tracker};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::{DAY, fitted, history, moments};

#[test]
fn forecasts_follow_a_shift_in_level_or_spread() {
    let moments = moments(10);
    let before = (1.0, 0.05);
    for after in [before, (3.0, 0.05), (0.3, 0.05), (1.0, 0.25), (1.0, 0.02), (2.5, 0.3)] {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(7);
        let mut load = |at: usize| {
            let (level, spread) = if at < 7 * DAY { before } else { after };
            let burst = if at < 7 * DAY && at % 100 < 4 { 1.0 } else { 0.0 };
            level + burst + spread * random.sample::<f32, _>(StandardNormal)
        };
        let samples: Vec<f32> = (0..10 * DAY).map(&mut load).collect();
        let model = fitted(history(&samples, &moments, 7 * DAY), Kind::Default).model;

        // Half a day to settle.
        let scored = 7 * DAY + DAY / 2..10 * DAY - 1;
        let mut tracker = Tracker::new("vm", &model);
        let mut ours = [0.0; 2];
        let mut plain = [0.0; 2];
        let mut above = 0.0;
        for at in scored.clone() {
            tracker.follow(&history(&samples, &moments, at + 1));
            let next = Mixture::new(&model, tracker.filter(), moments[at]);
            let truth = samples[at + 1];
            let pinball = |p95: f32| (0.95 * (truth - p95)).max(0.05 * (p95 - truth));
            let [p50, p95] = [0.5, 0.95].map(|share| next.quantile(share).get());
            ours = [ours[0] + (truth - p50).abs(), ours[1] + pinball(p95)];
            // The last value, with the best margin for a spread that the model was never told of.
            let margin = 1.645 * 2.0_f32.sqrt() * after.1;
            plain = [plain[0] + (truth - samples[at]).abs(), plain[1] + pinball(samples[at] + margin)];
            above += f32::from(truth > p95) / scored.len() as f32;
        }
        let ratios = [ours[0] / plain[0], ours[1] / plain[1]];

        assert!(ratios[0] < 1.05 && ratios[1] < 1.25 && above < 0.09, "{after:?}: {ratios:?}, {above} above p95");
    }
}
