//! However a tracker comes by a VM's history, it says the same.

use plimsoll_core::units::Cores;
use plimsoll_model::{History, Kind, Tracker, WARM_UP_STEPS};

use crate::{DAY, fitted, history, moments};

/// Busy for a quarter of each day, with a gap now and then.
fn load(days: usize) -> Vec<f32> {
    let cores = |at: usize| if at % DAY < DAY / 4 { 2.0 } else { 0.3 } + (at * at % 17) as f32 / 64.0;
    (0..days * DAY).map(|at| if at % 50 < 3 { f32::NAN } else { cores(at) }).collect()
}

#[test]
fn history_may_come_at_once_or_in_overlapping_parts() {
    let samples = load(2);
    let moments = moments(2);
    let new = Tracker::or_cautious("vm", None, Cores::saturating(4.0));
    let mut at_once = new.clone();
    let mut in_parts = new.clone();
    at_once.follow(&history(&samples, &moments, 2 * DAY));
    for end in [0, 51, 20, 300, 2 * DAY] {
        in_parts.follow(&history(&samples, &moments, end));
    }
    assert_eq!(in_parts, at_once);
    assert_eq!(at_once.filter().age(moments[2 * DAY - 1].slot()), Some(0));
}

#[test]
fn the_warm_up_is_as_good_as_all_history() {
    let samples = load(8);
    let moments = moments(8);
    let model = fitted(history(&samples, &moments, 7 * DAY), Kind::Default).model;
    for end in (7 * DAY..8 * DAY).step_by(37) {
        let [all, recent] = [0, end - WARM_UP_STEPS].map(|from| {
            let mut tracker = Tracker::new("vm", &model);
            tracker.follow(&History { samples: &samples[from..end], moments: &moments[from..end], vcpus: None });
            tracker.forecast(1, &history(&samples, &moments, end), 3, Cores::ZERO)[2].p95.get()
        });
        assert!((recent / all - 1.0).abs() < 0.05, "{recent} against {all} at {end}");
    }
}
