//! `risk` with no model, and blind to the time of day: a host's planning risk is `P(past joint rises overflow)`.

use super::scorer::Term;
use super::weights::{self, TimeOfDay};
use super::{Builder, Policy, Scenarios, Scorer};

/// Past joint rises and summed history.
#[derive(Clone, Copy, Debug)]
pub struct JointHistory;

impl Policy for JointHistory {
    fn name(&self) -> &'static str {
        "history"
    }

    fn reads(&self) -> &'static [Scenarios] {
        &[Scenarios::Peaks, Scenarios::Rises]
    }

    fn scorer<'a>(&'a self, builder: Builder<'a>) -> Scorer<'a> {
        let layout = builder.layout;
        let tuning = &builder.settings.tuning;
        let terms = vec![
            Term::Near(layout.rises, weights::of_rises(layout, tuning, TimeOfDay::Ignored, 1.0)),
            Term::Far(layout.peaks, weights::of_peaks(layout, tuning, TimeOfDay::Ignored)),
        ];
        builder.expectation(terms, builder.settings.risk)
    }

    fn states_risk(&self) -> bool {
        true
    }
}
