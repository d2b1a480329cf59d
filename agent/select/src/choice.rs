//! Step 3: the choice by R², run time and least improvement per regressor.

use plimsoll_model::contention::{Candidate, Selection};

use crate::{Model, Trial};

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
    pub by_model: Vec<&'a Trial>,
    /// Of those within the tolerance of the most accurate, the simplest that is quick.
    pub overall: &'a Trial,
    /// The linear model's best subset of what an agent and a controller can measure, if any of that survived.
    pub deployable: Option<(&'a Trial, Selection)>,
}

/// Applies `rule` to the trials of a search over `candidates`; none if there are no trials.
pub fn choose<'a>(trials: &'a [Trial], candidates: &[Candidate], rule: Rule) -> Option<Choice<'a>> {
    let of = |model| trials.iter().filter(move |trial| trial.model == model);
    let by_model: Vec<_> = Model::ALL.into_iter().filter_map(|model| best(of(model), rule)).collect();

    let highest = by_model.iter().map(|trial| trial.score.r2).reduce(f64::max)?;
    let mut accurate = by_model.iter().copied().filter(|trial| trial.score.r2 >= highest - rule.tolerance);
    let quickest = accurate.clone().map(|trial| trial.run_time).min()?;
    let overall = accurate.find(|trial| trial.run_time <= quickest * SLOW)?;

    let measurable =
        |trial: &Trial| trial.subset.iter().map(|&at| candidates[at].regressor).collect::<Option<Vec<_>>>();
    let deployable = best(of(Model::Linear).filter(|trial| measurable(trial).is_some()), rule)
        .and_then(|trial| Some((trial, Selection::of(measurable(trial)?)?)));
    Some(Choice { by_model, overall, deployable })
}

/// Charging for each regressor is the paper's rule, without stopping short of two that only help together.
fn best<'a>(trials: impl Iterator<Item = &'a Trial>, rule: Rule) -> Option<&'a Trial> {
    let worth = |trial: &Trial| trial.score.r2 - rule.least_improvement * trial.subset.len() as f64;
    trials.min_by(|a, b| worth(b).total_cmp(&worth(a)))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use plimsoll_core::contention::Regressor;

    use super::*;
    use crate::Score;

    fn trial(model: Model, subset: &[usize], r2: f64, micros: u64) -> Trial {
        Trial {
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
        let trials = [
            trial(Model::Linear, &[0], 0.7, 20),
            trial(Model::Linear, &[0, 1], 0.862, 20),
            trial(Model::Linear, &[0, 1, 2], 0.865, 20),
            trial(Model::Lars, &[0, 1], 0.862, 10),
            trial(Model::Polynomial, &[0, 1], 0.885, 900),
            trial(Model::GradientBoosting, &[0, 1], 0.89, 100),
        ];
        let with =
            |least_improvement, tolerance| choose(&trials, &candidates, Rule { least_improvement, tolerance }).unwrap();
        assert_eq!(with(0.005, 0.03).overall, &trials[1]);
        assert_eq!(with(0.001, 0.03).overall, &trials[2]);
        assert_eq!(with(0.005, 0.01).overall, &trials[5]);
        assert_eq!(with(0.005, 0.03).deployable.unwrap().1.regressors(), [Regressor::Usage]);
    }
}
