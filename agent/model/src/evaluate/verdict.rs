//! Sets the most elaborate model against the best simple rule on each measure, and says in words who wins.

use super::{Calibration, Entrant, FleetLosses, Forecasts, Losses, Risks};

/// Losses within this share of each other are a tie.
const TIE: f64 = 0.005;

/// With fewer overflows than this, one more or less would change the order of the Brier scores.
const LEAST_OVERFLOWS: usize = 20;

/// Enough for 50 samples to be expected above the 95th percentile.
const LEAST_FORECASTS: usize = 1000;

/// The model against the best simple rule, on one measure.
pub struct Contest {
    pub measure: &'static str,
    pub minutes: f64,
    pub model: (&'static str, f64),
    pub rule: (&'static str, f64),
    /// On how many VMs that rule has the lower loss, and how many there are.
    pub vms: Option<(usize, usize)>,
}

impl Contest {
    /// `entrants` holds a rule, and ends with the model. Also gives the position of the best rule.
    fn new<T>(measure: &'static str, minutes: f64, entrants: &[Entrant<T>], loss: impl Fn(&T) -> f64) -> (Self, usize) {
        let scored = |at: usize| (entrants[at].name, loss(&entrants[at].scores));
        let rules = (1..entrants.len()).filter(|&at| entrants[at].is_rule);
        let best = rules.fold(0, |best, at| if scored(at).1 < scored(best).1 { at } else { best });
        (Self { measure, minutes, model: scored(entrants.len() - 1), rule: scored(best), vms: None }, best)
    }

    fn of_forecasts(
        measure: &'static str,
        (step, minutes): (usize, f64),
        entrants: &[Entrant<FleetLosses>],
        loss: fn(&Losses) -> f64,
    ) -> Self {
        let (contest, best) = Self::new(measure, minutes, entrants, |fleet| loss(&fleet.total(step)));
        let pairs = entrants[best].scores.0.iter().zip(&entrants[entrants.len() - 1].scores.0);
        let scored = pairs.filter(|(rule, _)| rule[step].cases() > 0);
        let won = scored.clone().filter(|(rule, model)| beats(loss(&rule[step]), loss(&model[step])));
        Self { vms: Some((won.count(), scored.count())), ..contest }
    }

    fn rule_wins(&self) -> bool {
        beats(self.rule.1, self.model.1)
    }

    /// Totals are led by a few large VMs, so a rule may lose in total and still be better for most.
    fn on_most_vms(&self) -> Option<String> {
        let (won, all) = self.vms.filter(|&(won, all)| 2 * won > all && !self.rule_wins())?;
        let Self { measure, minutes, rule: (rule, _), .. } = self;
        Some(format!("VM by VM, \"{rule}\" wins on {measure} at {minutes} minutes for {won} of {all}."))
    }

    pub fn winner(&self) -> &'static str {
        match beats(self.model.1, self.rule.1) {
            true => self.model.0,
            false if self.rule_wins() => self.rule.0,
            false => "tie",
        }
    }
}

fn beats(loss: f64, other: f64) -> bool {
    loss < (1.0 - TIE) * other
}

/// Every contest, and what else is worth saying of the model.
pub struct Verdict {
    pub contests: Vec<Contest>,
    model: &'static str,
    next_step: Losses,
    calibration: Option<Calibration>,
}

impl Verdict {
    pub fn new(forecasts: &Forecasts, risks: Option<&Risks>) -> Self {
        let entrants = &forecasts.entrants;
        let on =
            |measure, loss| forecasts.steps().map(move |step| Contest::of_forecasts(measure, step, entrants, loss));
        let mut contests: Vec<_> = on("error", Losses::error as fn(&Losses) -> f64)
            .chain(on("quantile loss", Losses::quantile_loss))
            .collect();
        let risk_minutes = risks.map_or(0.0, |risks| risks.minutes);
        let mut risks = risks.map(Risks::entrants).unwrap_or_default();
        if risks.last().is_some_and(|model| model.scores.total().overflows >= LEAST_OVERFLOWS) {
            contests.push(Contest::new("Brier score", risk_minutes, &risks, Calibration::brier).0);
        }
        contests.retain(|contest| !contest.model.1.is_nan());
        let model = &entrants[entrants.len() - 1];
        Self {
            contests,
            model: model.name,
            next_step: model.scores.total(0),
            calibration: risks.pop().map(|model| model.scores),
        }
    }

    pub fn sentences(&self) -> Vec<String> {
        let lost = self.contests.iter().filter(|contest| contest.rule_wins());
        let say = |&Contest { measure, minutes, model: (model, loss), rule: (rule, less), .. }: &Contest| {
            let saving = 100.0 * (1.0 - less / loss);
            format!(
                "A simple rule wins on {measure} at {minutes} minutes: \"{rule}\" is {saving:.1} % below the {model} model."
            )
        };
        let mut sentences: Vec<_> = lost.map(say).collect();
        if sentences.is_empty() {
            sentences.push(format!("No simple rule beats the {} model on any total.", self.model));
        }
        sentences.extend(self.contests.iter().filter_map(Contest::on_most_vms));
        sentences.extend(self.on_coverage());
        sentences.extend(self.calibration.iter().flat_map(|calibration| self.on_calibration(calibration)));
        sentences
    }

    fn on_coverage(&self) -> Option<String> {
        let above = 100.0 * (1.0 - self.next_step.coverage());
        let is_off = self.next_step.cases() >= LEAST_FORECASTS && !(5.0 / 1.5..=5.0 * 1.5).contains(&above);
        is_off.then(|| {
            format!(
                "One step ahead, {above:.1} % of samples were above the {} model's 95th percentile, not 5 %.",
                self.model
            )
        })
    }

    fn on_calibration(&self, calibration: &Calibration) -> Vec<String> {
        let model = self.model;
        let total = calibration.total();
        let off = calibration.bands().filter(|band| band.is_off() == Some(true)).map(|band| {
            let [said, seen] = [band.expected, band.overflows as f64].map(|sum| 100.0 * sum / band.cases as f64);
            format!("The {model} model's risk is off: where it said {said:.1} %, {seen:.1} % overflowed.")
        });
        let mut sentences: Vec<_> = off.collect();
        let judged = calibration.bands().filter(|band| band.is_off().is_some()).count();
        if total.cases == 0 {
            sentences.push("No risk could be scored: every host has a VM that is stale or has no samples.".into());
        } else if judged == 0 {
            let seen = total.overflows;
            let expected = total.expected;
            sentences.push(format!(
                "Overflows are too few to judge the {model} model's risk: {seen} seen, {expected:.1} expected."
            ));
        } else if sentences.is_empty() {
            sentences.push(format!(
                "The {model} model's risk came true within a factor of 1.5 in each band that can be judged ({judged})."
            ));
        }
        sentences
    }
}
