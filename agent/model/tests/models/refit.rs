//! A fit that starts from the last one must be as good as one that does not, and must notice when it cannot be.

use plimsoll_core::forecast::Mixture;
use plimsoll_core::model::Model;
use plimsoll_model::simulate::simulate_desktop;
use plimsoll_model::{Fitted, History, Kind, LastFit, Outcome, Tracker, refit_vm};

use crate::{DAY, fitted, history, moments};

fn refitted(history: History, last: &Fitted) -> Fitted {
    refit_vm("vm", &history, Kind::Default, 1, Some(LastFit { model: &last.model, samples: last.samples })).fitted
}

#[test]
fn a_refit_from_yesterday_forecasts_as_well_as_a_fresh_fit() {
    let moments = moments(12);
    let mut losses = [0.0; 2];
    for seed in 0..4 {
        let samples = simulate_desktop(&moments, seed);
        let yesterday = fitted(history(&samples, &moments, 8 * DAY), Kind::Default);
        let today = history(&samples, &moments, 9 * DAY);
        let fits = [refitted(today, &yesterday), fitted(today, Kind::Default)];
        assert!(fits[0].outcome == Outcome::Converged && fits[0].model != fits[1].model, "desktop {seed}");

        let pinball_loss = |model: &Model| {
            let mut tracker = Tracker::new("vm", model);
            let loss = |at: usize| {
                tracker.follow(&history(&samples, &moments, at + 1));
                let above = samples[at + 1] - Mixture::new(model, tracker.filter(), moments[at]).quantile(0.95).get();
                (0.95 * above).max(-0.05 * above)
            };
            (9 * DAY..12 * DAY - 1).map(loss).sum::<f32>()
        };
        losses.iter_mut().zip(&fits).for_each(|(loss, fit)| *loss += pinball_loss(&fit.model));
    }
    assert!(losses[0] < 1.03 * losses[1], "{losses:?}");
}

#[test]
fn a_history_that_has_grown_or_has_another_range_is_fitted_afresh() {
    let moments = moments(6);
    let samples = simulate_desktop(&moments, 1);
    let tripled: Vec<f32> = samples.iter().map(|load| 3.0 * load).collect();
    let whole = history(&samples, &moments, 6 * DAY);
    for other in [history(&samples, &moments, 3 * DAY), history(&tripled, &moments, 6 * DAY)] {
        assert_eq!(refitted(whole, &fitted(other, Kind::Default)), fitted(whole, Kind::Default));
    }
}
