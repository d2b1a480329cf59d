//! Step 3: the choice by R², run time and least improvement per regressor.

use super::{Attempt, Regression};
use crate::contention::{Candidate, Selection};

/// A model counts as quick unless it takes this many times as long as the quickest. The paper turned down gradient
/// boosting at more than eight; a finer distinction would let the timer's noise choose.
const SLOW: u32 = 8;

/// What accuracy is worth.
#[derive(Clone, Copy, Debug)]
pub struct Rule {
    /// The R² that each regressor must add to earn its place.
    pub least_improvement: f64,
    /// The R² that may be given up for a quicker or simpler model.
    pub tolerance: f64,
}

/// The outcome of a search.
#[derive(Clone, Debug)]
pub struct Choice<'a> {
    /// Each model's best subset.
    pub by_model: Vec<&'a Attempt>,
    /// Of those within the tolerance of the most accurate, the simplest that is quick.
    pub overall: &'a Attempt,
    /// The linear model's best subset of what an agent and a controller can measure, if any of that survived.
    pub deployable: Option<(&'a Attempt, Selection)>,
}

/// Applies `rule` to the attempts of a search over `candidates`; none if there are no attempts.
pub fn choose<'a>(attempts: &'a [Attempt], candidates: &[Candidate], rule: Rule) -> Option<Choice<'a>> {
    let of = |model| attempts.iter().filter(move |attempt| attempt.model == model);
    let by_model: Vec<_> = Regression::ALL.into_iter().filter_map(|model| best(of(model), rule)).collect();

    let highest = by_model.iter().map(|attempt| attempt.score.r2).reduce(f64::max)?;
    let mut accurate = by_model.iter().copied().filter(|attempt| attempt.score.r2 >= highest - rule.tolerance);
    let quickest = accurate.clone().map(|attempt| attempt.run_time).min()?;
    let overall = accurate.find(|attempt| attempt.run_time <= quickest * SLOW)?;

    let measurable =
        |attempt: &Attempt| attempt.subset.iter().map(|&at| candidates[at].regressor).collect::<Option<Vec<_>>>();
    let deployable = best(of(Regression::Linear).filter(|attempt| measurable(attempt).is_some()), rule)
        .and_then(|attempt| Some((attempt, Selection::of(measurable(attempt)?)?)));
    Some(Choice { by_model, overall, deployable })
}

/// Charging for each regressor is the paper's rule, without stopping short of two that only help together.
fn best<'a>(attempts: impl Iterator<Item = &'a Attempt>, rule: Rule) -> Option<&'a Attempt> {
    let worth = |attempt: &Attempt| attempt.score.r2 - rule.least_improvement * attempt.subset.len() as f64;
    attempts.min_by(|a, b| worth(b).total_cmp(&worth(a)))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use plimsoll_core::contention::Regressor;

    use super::*;
    use crate::contention::select::Score;

    fn attempt(model: Regression, subset: &[usize], r2: f64, micros: u64) -> Attempt {
        Attempt {
            model,
            subset: subset.into(),
            score: Score { r2, spread: 0.0 },
            run_time: Duration::from_micros(micros),
        }
    }

    #[test]
    fn accuracy_is_weighed_against_regressors_time_and_what_can_be_measured() {
        let candidates = [Some(Regressor::Usage), None, Some(Regressor::ReadyLag2)]
            .map(|regressor| Candidate { name: String::new(), regressor });
        let attempts = [
            attempt(Regression::Linear, &[0], 0.7, 20),
            attempt(Regression::Linear, &[0, 1], 0.862, 20),
            attempt(Regression::Linear, &[0, 1, 2], 0.865, 20),
            attempt(Regression::Lars, &[0, 1], 0.862, 10),
            attempt(Regression::Polynomial, &[0, 1], 0.885, 900),
            attempt(Regression::GradientBoosting, &[0, 1], 0.89, 100),
        ];
        let with = |least_improvement, tolerance| {
            choose(&attempts, &candidates, Rule { least_improvement, tolerance }).unwrap()
        };
        assert_eq!(with(0.005, 0.03).overall, &attempts[1]);
        assert_eq!(with(0.001, 0.03).overall, &attempts[2]);
        assert_eq!(with(0.005, 0.01).overall, &attempts[5]);
        assert_eq!(with(0.005, 0.03).deployable.unwrap().1.regressors(), [Regressor::Usage]);
    }
}
