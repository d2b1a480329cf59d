//! The law of each sample over a horizon. It depends on the VM's past, which differs from path to path; so that all
//! paths can share one law for each step, each state keeps the past of its most probable noiseless path.

use super::Filter;
use super::law::{Law, Past};
use super::restraint::{NEAR_STEPS, Restraint};
use crate::math::bound;
use crate::model::{DRIFT, Model, PerState};
use crate::units::{Cores, Moment};

/// A filter that is run on without samples.
pub(crate) struct Ahead<'a> {
    model: &'a Model,
    /// The least and the most that `y` can be.
    pub(crate) range: (f32, f32),
    now: Moment,
    elapsed: u16,
    weights: PerState<f32>,
    /// What is kept of the paths that end in each state.
    survivors: PerState<Past>,
    steps_taken: usize,
    /// The steps whose laws are wanted. What is kept of the paths is not worked out for the last of them.
    steps: usize,
    restraint: Option<Restraint>,
}

impl<'a> Ahead<'a> {
    pub(crate) fn new(model: &'a Model, filter: &Filter, now: Moment, steps: usize) -> Self {
        Self {
            model,
            range: (model.log_of(Cores::ZERO), model.log_of(filter.cap(model))),
            now,
            elapsed: filter.elapsed(now.ahead(1).slot()),
            weights: filter.memory.weights,
            survivors: [Past::of(filter); _],
            steps_taken: 0,
            steps,
            restraint: None,
        }
    }

    /// Goes one step on from where `filter` was, and returns the law that led there.
    pub(crate) fn step(&mut self, filter: &Filter) -> Law {
        self.now = self.now.ahead(1);
        let before = self.survivors;
        let weights = self.weights;
        let elapsed = core::mem::replace(&mut self.elapsed, 1);
        // Before the first step, all states have one past.
        let pasts = if self.steps_taken > 0 { &before[..] } else { &before[..1] };
        let parameters = self.model.parameters();
        let mut law = Law::new(self.model, filter, self.now, elapsed, pasts);
        if self.steps_taken == NEAR_STEPS {
            self.restraint = Restraint::of(self.model, filter);
        }
        if let Some(restraint) = &mut self.restraint {
            restraint.apply(&mut law.emissions, &before);
        }
        self.steps_taken = self.steps_taken.saturating_add(1);
        if self.steps_taken == self.steps {
            return law;
        }
        let usual = filter.trail.as_ref().map_or(0.0, |trail| trail.usual(self.now.into()));
        for (to, (next, next_weight)) in self.survivors.iter_mut().zip(&mut self.weights).enumerate() {
            if to >= parameters.states.into() && to != DRIFT {
                // Only an earlier model can have left weight here.
                *next_weight = 0.0;
                continue;
            }
            let mut total = 1e-30;
            let mut last = 0.0;
            let mut level = 0.0;
            let mut best = (-1.0, &before[0], 0.0);
            for (from, ((survivor, row), weight)) in before.iter().zip(&law.transitions).zip(weights).enumerate() {
                let weight = weight * row.get(to).unwrap_or(&0.0);
                let centre = law.emissions.of(from, to).centre(survivor.last, survivor.level);
                let y = bound(centre, self.range.0, self.range.1);
                total += weight;
                last += weight * y;
                level += weight * (survivor.level + parameters.level_rate * (survivor.last - survivor.level));
                if weight > best.0 {
                    best = (weight, survivor, y);
                }
            }
            let (_, origin, y) = best;
            let cues = origin.cues.after(parameters.rhythm.threshold(), origin.last, y, elapsed);
            let lately = origin.lately.after(origin.last, y, cues.unrest, usual);
            *next = Past { last: last / total, level: level / total, cues, lately };
            *next_weight = if total > 1e-20 { total } else { 0.0 };
        }
        law
    }

    /// Whether the step that was last taken lies beyond the [`NEAR_STEPS`].
    pub(crate) fn is_far(&self) -> bool {
        self.steps_taken > NEAR_STEPS
    }

    /// The mean load at the present step.
    pub(crate) fn expected_load(&self) -> Cores {
        let loads = self.survivors.iter().map(|survivor| self.model.cores_of(survivor.last).get());
        Cores::saturating(self.weights.iter().zip(loads).map(|(weight, load)| weight * load).sum())
    }
}
