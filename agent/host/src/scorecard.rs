//! Keeps the host's record of warnings given against overflows seen, beside that of the simple rule which warns
//! when the host is over capacity now.

use std::collections::VecDeque;

use plimsoll_core::units::Slot;

use crate::api::{Risk, Tally, Warnings};

/// An answer whose horizon has not yet passed.
struct Open {
    risk: Risk,
    was_over: bool,
    steps_seen: u32,
    overflowed: bool,
}

/// A host's record, and the answers that are yet to be scored.
pub struct Scorecard {
    warnings: Warnings,
    horizon_steps: u32,
    last: Option<Slot>,
    open: VecDeque<Open>,
}

impl Scorecard {
    pub fn new(warnings: Warnings, horizon_steps: u32) -> Self {
        Self { warnings, horizon_steps, last: None, open: VecDeque::new() }
    }

    pub fn warnings(&self) -> Warnings {
        self.warnings
    }

    /// Takes in whether the host was `over` capacity at `slot`, and the `risk` stated after it. An answer is scored
    /// only if every step of its horizon was observed.
    pub fn observe(&mut self, slot: Slot, over: Option<bool>, risk: Option<Risk>) {
        let follows = self.last.replace(slot).is_some_and(|last| last.0 + 1 == slot.0);
        if !follows || over.is_none() {
            self.open.clear();
        }
        let Some(over) = over else { return };
        for open in &mut self.open {
            open.steps_seen += 1;
            open.overflowed |= over;
        }
        if let Some(done) = self.open.pop_front_if(|open| open.steps_seen == self.horizon_steps) {
            count(&mut self.warnings.risk, done.risk.alert, done.overflowed);
            count(&mut self.warnings.last_value, done.was_over, done.overflowed);
            self.warnings.expected_overflows += f64::from(done.risk.probability.get());
        }
        self.open.extend(risk.map(|risk| Open { risk, was_over: over, steps_seen: 0, overflowed: false }));
    }
}

fn count(tally: &mut Tally, warned: bool, overflowed: bool) {
    *match (warned, overflowed) {
        (true, true) => &mut tally.caught,
        (true, false) => &mut tally.false_alarms,
        (false, true) => &mut tally.missed,
        (false, false) => &mut tally.quiet,
    } += 1;
}

#[cfg(test)]
mod tests {
    use plimsoll_core::units::Probability;

    use super::*;

    /// Scores a horizon of two steps. `#` is over capacity, `.` under, and `?` unknown; `!` marks a warning.
    fn score(load: &str, warnings: &str) -> Warnings {
        let mut card = Scorecard::new(Warnings::default(), 2);
        for ((load, warning), slot) in load.chars().zip(warnings.chars()).zip(0..) {
            let alert = warning == '!';
            let probability = Probability::saturating(if alert { 0.5 } else { 0.0 });
            let risk = Risk { probability, uncorrected: probability, standard_error: 0.0, alert };
            card.observe(Slot(slot), (load != '?').then_some(load == '#'), Some(risk));
        }
        card.warnings()
    }

    #[test]
    fn each_answer_is_scored_once_against_its_own_horizon() {
        let warnings = score("...#....", "  !!!   ");
        assert_eq!(warnings.risk, Tally { caught: 1, false_alarms: 2, missed: 1, quiet: 2 });
        assert_eq!(warnings.last_value, Tally { caught: 0, false_alarms: 1, missed: 2, quiet: 3 });
        assert_eq!(warnings.expected_overflows, 1.5);
    }

    #[test]
    fn an_unknown_step_is_not_taken_as_quiet() {
        assert_eq!(score("..?..", "!!!!!"), Warnings::default());
    }
}
