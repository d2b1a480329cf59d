//! How an answer fared on the history, in an operator's words.

use super::SizeReport;
use crate::wording::{self, lasting, listed, percent, rough};

impl SizeReport<'_> {
    /// How the answer fared on the history, and what it has in reserve.
    #[must_use]
    pub fn evidence(&self) -> Vec<String> {
        [self.check(), self.episode()].into_iter().chain(self.failure()).collect()
    }

    fn check(&self) -> String {
        let check = &self.sizing.answer().check;
        let (earlier, later) = self.case.periods();
        let part = match &check.earlier.indices {
            all if *all == earlier => "there".into(),
            part => format!("in a replay of {} around their peak", lasting(self.seconds(part))),
        };
        format!(
            "As a blind test, a placement on these hosts was chosen on the first {0} alone. It left {1} of the demand \
             unmet {part}, and {3} in the {2} that it had not seen. The limit is {4}.",
            lasting(self.seconds(&earlier)),
            percent(check.earlier.unmet_percent),
            lasting(self.seconds(&later)),
            percent(check.later.unmet_percent),
            percent(self.request.limit_percent)
        )
    }

    /// What the proposal's own figures are over.
    pub(super) fn span(&self) -> &'static str {
        if self.sizing.is_piloted { "in the later days, under the pilot" } else { "in the whole history" }
    }

    fn episode(&self) -> String {
        let outcome = &self.proposal.outcome;
        let span = self.span();
        let Some(worst) = &outcome.worst else {
            return format!("With the proposed placement, no host has more demand than cores {span}.");
        };
        // A stamp marks the end of its interval.
        let start = self.case.grid.time(worst.indices.start)
            - jiff::SignedDuration::from_secs(self.case.grid.step_seconds().into());
        let vms: Vec<String> =
            worst.vms.iter().map(|(name, cores)| format!("{name} ({} cores)", rough(*cores))).collect();
        format!(
            "The proposed placement leaves {} unmet {span}. Its worst episode began on {} and lasted {}: {} was up to \
             {} cores short, and busiest with {}.",
            percent(outcome.unmet_percent),
            wording::moment(start, &self.case.cluster.zone()),
            lasting(self.seconds(&worst.indices)),
            worst.host,
            rough(f64::from(worst.short).max(0.1)),
            listed(&vms, 3)
        )
    }

    fn failure(&self) -> Option<String> {
        let failure = self.proposal.failure.as_ref()?;
        let outcome = failure.unmet_percent.map_or_else(
            || "a quick search finds no other host for some of its VMs".into(),
            |unmet| format!("with its VMs restarted elsewhere and no other move, {} would be unmet", percent(unmet)),
        );
        let is_over = failure.unmet_percent.is_some_and(|unmet| unmet > self.request.limit_percent);
        let advice = if is_over {
            " The limit is not held during a failure; a higher `spare_hosts` leaves more room."
        } else {
            ""
        };
        let bursts = if self.case.is_coarse() && failure.unmet_percent > Some(0.0) {
            ", counting the bursts that long means may hide"
        } else {
            ""
        };
        Some(format!("Had the busiest host, {}, been down all that time, {outcome}{bursts}.{advice}", failure.host))
    }
}
