//! The forward filter: what a VM's past samples say about its hidden state, in a fixed number of bytes.
//!
//! A gap has one rule, here and in the fitter: the last sample stands in for the missing ones, and the next move has
//! its odds of switching and its noise variance multiplied by the steps elapsed, up to [`LONGEST_GAP`].

mod ahead;
#[cfg(test)]
mod tests;
mod tuning;

use serde::{Deserialize, Serialize};

pub(crate) use self::ahead::Ahead;
use self::tuning::Tuning;
use crate::model::{Cues, DRIFT, Emission, Model, PerState, STATES};
use crate::units::{Cores, Moment, Slot};

/// The steps after which a gap widens the forecast no further.
pub const LONGEST_GAP: u32 = 24;

/// The scale of the noise in [`DRIFT`]: this much, and this share of the recent size of changes.
const DRIFT_SCALE: (f32, f32) = (0.002, 0.7);

/// How far each step in [`DRIFT`] is drawn to the level, so that noise around a new level is not taken for a trend.
const DRIFT_PULL: f32 = 0.15;

/// One emission for each move between fitted states, and one for entering or staying in [`DRIFT`].
pub(crate) const EMISSIONS: usize = STATES * STATES + 1;

/// The place of a move among the emissions. Leaving [`DRIFT`] for a state is like staying in that state.
#[inline(always)]
pub(crate) const fn emission_index(from: u32, to: u32) -> u32 {
    let from = if from == DRIFT as u32 { to } else { from };
    if to == DRIFT as u32 { EMISSIONS as u32 - 1 } else { from.wrapping_mul(STATES as u32).wrapping_add(to) }
}

/// The emissions that a filter uses now.
pub(crate) struct Emissions(pub(crate) [Emission; EMISSIONS]);

impl Emissions {
    pub(crate) fn of(&self, from: usize, to: usize) -> &Emission {
        self.0.get(emission_index(from as u32, to as u32) as usize).unwrap_or(&Emission::UNUSED)
    }
}

/// One VM's filter. It is its own snapshot. After a change of model, replay recent samples into a new one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Memory")]
pub struct Filter(pub(crate) Memory);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Memory {
    seen: Option<Slot>,
    pub(crate) load: Cores,
    peak: Cores,
    pub(crate) last: f32,
    pub(crate) level: f32,
    pub(crate) weights: PerState<f32>,
    cues: Cues,
    tuning: Tuning,
}

impl TryFrom<Memory> for Filter {
    type Error = &'static str;

    fn try_from(raw: Memory) -> Result<Self, Self::Error> {
        let weights = raw.weights.iter().all(|w| *w >= 0.0) && (raw.weights.iter().sum::<f32>() - 1.0).abs() < 1e-3;
        let loads = raw.last.abs() <= 10.0 && raw.level.abs() <= 10.0;
        let learned = (0.0..=20.0).contains(&raw.cues.unrest) && raw.tuning.is_valid();
        (weights && loads && learned).then_some(Self(raw)).ok_or("a filter's numbers are out of range")
    }
}

impl Default for Filter {
    fn default() -> Self {
        Self::new()
    }
}

impl Filter {
    /// A filter that has seen nothing, and so is stale.
    #[must_use]
    pub const fn new() -> Self {
        let (load, weights, cues, tuning) = (Cores::ZERO, [1.0, 0.0, 0.0, 0.0], Cues::NONE, Tuning::NONE);
        Self(Memory { seen: None, load, peak: load, last: 0.0, level: 0.0, weights, cues, tuning })
    }

    /// Takes in the sample at `moment`. A missing sample and a skipped slot are the same gap. A sample that is not
    /// later than the last one is ignored.
    pub fn step(&mut self, model: &Model, moment: Moment, sample: Option<Cores>) {
        let Some(load) = sample else { return };
        let y = model.log_of(load);
        match self.0.seen {
            Some(seen) if seen >= moment.slot() => return,
            Some(_) => self.update(model, moment, y),
            None => {
                let states = model.parameters().states;
                self.0.weights = [0, 1, 2, 3].map(|state| if state < states { 1.0 / f32::from(states) } else { 0.0 });
                self.0.level = y;
            }
        }
        let peak = if load > self.0.peak { load } else { self.0.peak };
        (self.0.seen, self.0.load, self.0.peak, self.0.last) = (Some(moment.slot()), load, peak, y);
    }

    fn update(&mut self, model: &Model, moment: Moment, y: f32) {
        let (parameters, elapsed) = (model.parameters(), self.elapsed(moment.slot()));
        let (transitions, evidence) = (self.transitions(model, moment), self.evidence(model, moment, y));
        let (mut moves, mut total) = (weigh(&transitions, &evidence), 0.0);
        for (row, from) in moves.iter_mut().zip(self.0.weights) {
            *row = row.map(|weight| weight * from);
            total += row.iter().sum::<f32>();
        }
        // Rescale at every step: the unscaled product underflows f32 within an hour.
        let share = 1.0 / total;
        moves.as_flattened_mut().iter_mut().for_each(|weight| *weight *= share);

        let memory = &mut self.0;
        if parameters.adaptive {
            memory.tuning.count_switches(&memory.weights, &transitions, &moves);
            memory.tuning.follow_stays(&moves, &evidence);
        }
        // Weights that are too small to matter are dropped, since subnormal numbers are slow.
        let arrivals = |to: usize| moves.iter().filter_map(|row| row.get(to)).sum::<f32>();
        memory.weights = [0, 1, 2, 3].map(arrivals).map(|weight| if weight > 1e-20 { weight } else { 0.0 });
        memory.cues = memory.cues.after(parameters.rhythm.threshold(), memory.last, y, elapsed);
        memory.level += parameters.level_rate * (memory.last - memory.level);
    }

    /// How well each emission explains `y`.
    fn evidence(&self, model: &Model, moment: Moment, y: f32) -> [Evidence; EMISSIONS] {
        let (noise, widening) = (model.parameters().noise, self.widening(moment.slot()));
        self.emissions(model).0.map(|emission| {
            let (error, precision) = (y - emission.centre(self.0.last, self.0.level), 1.0 / (emission.s * widening));
            let square = noise.square(error, precision);
            // The floor keeps the sum positive when a sample is out of every state's reach.
            Evidence { error, square, density: noise.density(square) * precision + 1e-30 }
        })
    }

    /// The probability of each move `[from][to]` into the sample at `moment`, which is the next that will be seen.
    #[must_use]
    pub fn transitions(&self, model: &Model, moment: Moment) -> PerState<PerState<f32>> {
        let factors = model.parameters().rhythm.factors(moment.into(), &self.0.cues, self.elapsed(moment.slot()));
        let factors = self.0.tuning.factors(factors);
        [0, 1, 2, 3].map(|from| model.row(from, factors))
    }

    /// The weight of each move `[from][to]`, if the next sample is `load` at `moment`: its probability times the density
    /// of that sample. Smoothing runs backward over these.
    #[must_use]
    pub fn moves(&self, model: &Model, moment: Moment, load: Cores) -> PerState<PerState<f32>> {
        weigh(&self.transitions(model, moment), &self.evidence(model, moment, model.log_of(load)))
    }

    /// The model's emissions, tuned to recent samples.
    pub(crate) fn emissions(&self, model: &Model) -> Emissions {
        let s = DRIFT_SCALE.0 + DRIFT_SCALE.1 * self.0.cues.unrest;
        let mut all = [Emission { c: 0.0, a: 1.0 - DRIFT_PULL, b: DRIFT_PULL, s }; EMISSIONS];
        all.iter_mut().zip(model.parameters().emissions.as_flattened()).for_each(|(place, fitted)| *place = *fitted);
        self.0.tuning.adjust(all.iter_mut().step_by(STATES + 1));
        Emissions(all)
    }

    /// The steps from the last sample to one at `next`, as the gap rule counts them.
    pub(crate) fn elapsed(&self, next: Slot) -> u16 {
        self.age(next).unwrap_or(LONGEST_GAP).clamp(1, LONGEST_GAP) as u16
    }

    /// The factor on the scale of the noise, for a sample at `next`.
    pub(crate) fn widening(&self, next: Slot) -> f32 {
        match self.elapsed(next) {
            1 => 1.0,
            steps => libm::sqrtf(steps.into()),
        }
    }

    /// The most that a forecast can be.
    pub(crate) fn cap(&self, model: &Model) -> Cores {
        let cap = model.parameters().cap;
        if self.0.peak > cap { self.0.peak } else { cap }
    }

    /// The last sample and its slot.
    #[must_use]
    pub fn last_sample(&self) -> Option<(Slot, Cores)> {
        self.0.seen.map(|slot| (slot, self.0.load))
    }

    /// The steps from the last sample to `now`: `None` if there is no sample, or if it lies in the future.
    #[must_use]
    pub fn age(&self, now: Slot) -> Option<u32> {
        now.0.checked_sub(self.0.seen?.0)
    }

    /// Whether no sample came in the last `after_steps` steps, so that the VM's load is unknown.
    #[must_use]
    pub fn is_stale(&self, now: Slot, after_steps: u32) -> bool {
        self.age(now).is_none_or(|age| age >= after_steps)
    }

    /// The probability of each hidden state at the last sample.
    #[must_use]
    pub const fn state_probabilities(&self) -> PerState<f32> {
        self.0.weights
    }
}

/// What one emission makes of a sample.
#[derive(Clone, Copy)]
struct Evidence {
    error: f32,
    /// The square of the error, in units of the scale.
    square: f32,
    density: f32,
}

fn weigh(transitions: &PerState<PerState<f32>>, evidence: &[Evidence; EMISSIONS]) -> PerState<PerState<f32>> {
    let mut moves = *transitions;
    for (from, row) in (0..=DRIFT as u32).zip(&mut moves) {
        for (to, weight) in (0..=DRIFT as u32).zip(row) {
            *weight *= evidence.get(emission_index(from, to) as usize).map_or(0.0, |evidence| evidence.density);
        }
    }
    moves
}
