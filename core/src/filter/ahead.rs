//! The odds of switching over a horizon. They depend on cues, which differ from path to path; so that all paths can
//! share one table for each step, each state keeps the cues of its most probable noiseless path.

use super::tuning::Tuning;
use super::{Emissions, Filter};
use crate::math::bound;
use crate::model::{Cues, Model, PerState};
use crate::units::{Cores, Moment};

/// What is kept of the paths that end in one state.
#[derive(Clone, Copy)]
struct Survivor {
    weight: f32,
    last: f32,
    level: f32,
    cues: Cues,
}

/// A filter that is run on without samples.
pub(crate) struct Ahead<'a> {
    model: &'a Model,
    pub(crate) emissions: Emissions,
    /// The least and the most that `y` can be.
    pub(crate) range: (f32, f32),
    tuning: Tuning,
    now: Moment,
    elapsed: u16,
    survivors: PerState<Survivor>,
}

impl<'a> Ahead<'a> {
    pub(crate) fn new(model: &'a Model, filter: &Filter, now: Moment) -> Self {
        let memory = &filter.0;
        Self {
            model,
            emissions: filter.emissions(model),
            range: (model.log_of(Cores::ZERO), model.log_of(filter.cap(model))),
            tuning: memory.tuning,
            now,
            elapsed: filter.elapsed(now.ahead(1).slot()),
            survivors: memory.weights.map(|weight| Survivor {
                weight,
                last: memory.last,
                level: memory.level,
                cues: memory.cues,
            }),
        }
    }

    /// Goes one step on, and returns the probability of each move that led there.
    pub(crate) fn step(&mut self) -> PerState<PerState<f32>> {
        self.now = self.now.ahead(1);
        let (parameters, calendar) = (self.model.parameters(), self.now.into());
        let (before, elapsed) = (self.survivors, core::mem::replace(&mut self.elapsed, 1));
        let mut rows = [[0.0; _]; _];
        for (from, (row, survivor)) in rows.iter_mut().zip(&before).enumerate() {
            let factors = if from < parameters.states.into() {
                self.tuning.factors(parameters.rhythm.factors(calendar, &survivor.cues, elapsed))
            } else {
                [0.0; 2]
            };
            *row = self.model.row(from, factors);
        }
        for (to, next) in self.survivors.iter_mut().enumerate() {
            let (mut total, mut last, mut level) = (1e-30, 0.0, 0.0);
            let mut best = (-1.0, &before[0], 0.0);
            for (from, (survivor, row)) in before.iter().zip(&rows).enumerate() {
                let weight = survivor.weight * row.get(to).unwrap_or(&0.0);
                let centre = self.emissions.of(from, to).centre(survivor.last, survivor.level);
                let y = bound(centre, self.range.0, self.range.1);
                (total, last) = (total + weight, last + weight * y);
                level += weight * (survivor.level + parameters.level_rate * (survivor.last - survivor.level));
                if weight > best.0 {
                    best = (weight, survivor, y);
                }
            }
            let cues = best.1.cues.after(parameters.rhythm.threshold(), best.1.last, best.2, elapsed);
            *next = Survivor {
                weight: if total > 1e-20 { total } else { 0.0 },
                last: last / total,
                level: level / total,
                cues,
            };
        }
        rows
    }

    /// The mean load at the present step.
    pub(crate) fn expected_load(&self) -> Cores {
        Cores::saturating(self.survivors.iter().map(|state| state.weight * self.model.cores_of(state.last).get()).sum())
    }
}
