//! The default policy. With `m` the models' share, a host's planning risk is
//!
//! ```text
//! m × P(the models' paths overflow) + (1 − m) × max(P(past joint rises overflow), habit × [the usual rise overflows])
//! ```
//!
//! and the peaks of summed history price the hours after. Moments at this time of day count for more.

use super::scorer::Term;
use super::weights::{self, TimeOfDay, even};
use super::{Builder, Policy, Scenarios, Scorer};

/// The models' paths, past joint rises and summed history, with the time of day.
#[derive(Clone, Copy, Debug)]
pub struct Risk;

impl Policy for Risk {
    fn name(&self) -> &'static str {
        "risk"
    }

    fn reads(&self) -> &'static [Scenarios] {
        &[Scenarios::Peaks, Scenarios::Rises, Scenarios::Paths, Scenarios::Habits]
    }

    fn scorer<'a>(&'a self, builder: Builder<'a>) -> Scorer<'a> {
        let layout = builder.layout;
        let tuning = &builder.settings.tuning;
        let models = tuning.model_share;
        let history = 1.0 - tuning.model_share;
        let terms = vec![
            Term::Near(layout.rises, weights::of_rises(layout, tuning, TimeOfDay::Known, history)),
            Term::Far(layout.peaks, weights::of_peaks(layout, tuning, TimeOfDay::Known)),
            Term::Sampled(layout.paths, even(layout.paths, models)),
            Term::Habit(layout.usual_rise, even(layout.usual_rise, tuning.habit * history)),
            Term::Usual(layout.usual, weights::of_coming_hours(layout, tuning)),
        ];
        let mut scorer = builder.expectation(terms, builder.settings.risk);
        scorer.sampled_share = models;
        scorer
    }

    fn states_risk(&self) -> bool {
        true
    }
}
