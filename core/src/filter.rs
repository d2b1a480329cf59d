//! The forward filter: what a VM's past samples say about its hidden state, in a fixed number of bytes.
//!
//! A gap has one rule, here and in the fitter: the last sample stands in for the missing ones, and the next move has
//! its odds of switching and its noise variance multiplied by the steps elapsed, up to [`LONGEST_GAP`].

use serde::{Deserialize, Serialize};

use crate::model::{Model, STATES};
use crate::units::{Cores, Moment, Slot};

/// The steps after which a gap widens the forecast no further.
pub const LONGEST_GAP: u32 = 24;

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
    pub(crate) weights: [f32; STATES],
}

impl TryFrom<Memory> for Filter {
    type Error = &'static str;

    fn try_from(raw: Memory) -> Result<Self, Self::Error> {
        let weights = raw.weights.iter().all(|w| *w >= 0.0) && (raw.weights.iter().sum::<f32>() - 1.0).abs() < 1e-3;
        let loads = raw.last.abs() <= 10.0 && raw.level.abs() <= 10.0;
        (weights && loads).then_some(Self(raw)).ok_or("a filter's numbers are out of range")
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
        let weights = [1.0, 0.0, 0.0];
        Self(Memory { seen: None, load: Cores::ZERO, peak: Cores::ZERO, last: 0.0, level: 0.0, weights })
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
                self.0.weights = [0, 1, 2].map(|state| if state < states { 1.0 / f32::from(states) } else { 0.0 });
                self.0.level = y;
            }
        }
        let peak = if load > self.0.peak { load } else { self.0.peak };
        self.0 = Memory { seen: Some(moment.slot()), load, peak, last: y, ..self.0 };
    }

    fn update(&mut self, model: &Model, moment: Moment, y: f32) {
        let (parameters, memory) = (model.parameters(), self.0);
        let (elapsed, widening) = self.gap(moment.slot());
        let mut weights = [0.0; STATES];
        let rows = model.transitions(moment, elapsed).into_iter().zip(&parameters.emissions);
        for ((chances, emissions), from) in rows.zip(memory.weights) {
            for ((chance, emission), to) in chances.into_iter().zip(emissions).zip(&mut weights) {
                let precision = 1.0 / (emission.s * widening);
                let z = (y - emission.centre(memory.last, memory.level)) * precision;
                // The floor keeps the sum positive when a sample is out of every state's reach.
                *to += from * chance * (parameters.noise.density(z) * precision + 1e-30);
            }
        }
        // Rescale at every step: the unscaled product underflows f32 within an hour.
        let share = 1.0 / weights.iter().sum::<f32>();
        self.0.weights = weights.map(|weight| weight * share);
        self.0.level += parameters.level_rate * (memory.last - memory.level);
    }

    /// The factors on the odds of switching and on the noise scale, for a sample at `next`.
    pub(crate) fn gap(&self, next: Slot) -> (f32, f32) {
        match self.age(next).map_or(LONGEST_GAP, |age| age.min(LONGEST_GAP)) {
            0 | 1 => (1.0, 1.0),
            steps => (steps as f32, libm::sqrtf(steps as f32)),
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
    pub const fn state_probabilities(&self) -> [f32; STATES] {
        self.0.weights
    }
}
