//! The forward filter: what a VM's past samples say about its hidden state, in a fixed number of bytes.
//!
//! A gap has one rule, here and in the fitter: the last sample stands in for the missing ones, and the next transition
//! has its odds of switching and its noise variance multiplied by the steps elapsed, up to [`LONGEST_GAP`].

mod ahead;
mod law;
mod restraint;
#[cfg(test)]
mod tests;
mod tuning;

use serde::{Deserialize, Serialize};

pub(crate) use self::ahead::Ahead;
#[doc(hidden)]
pub use self::law::emission_index;
pub(crate) use self::law::{EMISSIONS, Emissions};
use self::law::{Law, Past};
#[doc(hidden)]
pub use self::restraint::NEAR_STEPS;
use self::tuning::Tuning;
use crate::model::{Cues, DRIFT, Model, PerState, Texture, Trail};
use crate::units::{Cores, Moment, Slot};

/// The steps after which a gap widens the forecast no further.
pub const LONGEST_GAP: u32 = 24;

/// One VM's filter. After a change of model, replay recent samples into a new one.
///
/// For a [plain](Model::plain) model it is its own snapshot. What a response needs besides is in the VM's
/// [`Extension`](crate::link::Extension); restored without that, a filter gathers it again from the samples to come.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Memory")]
pub struct Filter {
    pub(crate) memory: Memory,
    /// Kept only for a model with a response.
    pub(crate) trail: Option<Trail>,
}

impl Serialize for Filter {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.memory.serialize(serializer)
    }
}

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

impl Memory {
    pub(crate) fn is_valid(&self) -> bool {
        let weights = self.weights.iter().all(|w| *w >= 0.0) && (self.weights.iter().sum::<f32>() - 1.0).abs() < 1e-3;
        let loads = self.last.abs() <= 10.0 && self.level.abs() <= 10.0;
        weights && loads && (0.0..=20.0).contains(&self.cues.unrest) && self.tuning.is_valid()
    }
}

impl TryFrom<Memory> for Filter {
    type Error = &'static str;

    fn try_from(memory: Memory) -> Result<Self, Self::Error> {
        memory.is_valid().then_some(Self { memory, trail: None }).ok_or("a filter's numbers are out of range")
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
        let load = Cores::ZERO;
        let weights = [1.0, 0.0, 0.0, 0.0];
        let cues = Cues::NONE;
        let tuning = Tuning::NONE;
        let memory = Memory { seen: None, load, peak: load, last: 0.0, level: 0.0, weights, cues, tuning };
        Self { memory, trail: None }
    }

    /// Takes in the sample at `moment`. A missing sample and a skipped slot are the same gap. A sample that is not
    /// later than the last one is ignored.
    pub fn step(&mut self, model: &Model, moment: Moment, sample: Option<Cores>) {
        let Some(load) = sample else { return };
        let y = model.log_of(load);
        match self.memory.seen {
            Some(seen) if seen >= moment.slot() => return,
            Some(seen) => {
                self.update(model, moment, y);
                if let (Some(response), Some(trail)) = (model.response(), &mut self.trail) {
                    let Memory { last, cues, .. } = self.memory;
                    trail.push(&response.span, (seen, last), (moment.slot(), y), moment.into(), cues.unrest);
                }
            }
            None => {
                let states = model.parameters().states;
                self.memory.weights =
                    [0, 1, 2, 3].map(|state| if state < states { 1.0 / f32::from(states) } else { 0.0 });
                self.memory.level = y;
            }
        }
        if self.trail.is_some() != model.response().is_some() {
            self.trail = model.response().map(|_| Trail::new(y));
        }
        let peak = if load > self.memory.peak { load } else { self.memory.peak };
        self.memory.seen = Some(moment.slot());
        self.memory.load = load;
        self.memory.peak = peak;
        self.memory.last = y;
    }

    fn update(&mut self, model: &Model, moment: Moment, y: f32) {
        let parameters = model.parameters();
        let elapsed = self.elapsed(moment.slot());
        let Law { transitions, emissions } = &self.law(model, moment);
        let evidence = self.evidence(model, emissions, moment, y);
        let mut joint = weigh(transitions, &evidence);
        let mut total = 0.0;
        for (row, from) in joint.iter_mut().zip(self.memory.weights) {
            *row = row.map(|weight| weight * from);
            total += row.iter().sum::<f32>();
        }
        // Rescale at every step: the unscaled product underflows f32 within an hour.
        let share = 1.0 / total;
        joint.as_flattened_mut().iter_mut().for_each(|weight| *weight *= share);

        let memory = &mut self.memory;
        if parameters.adaptive {
            memory.tuning.count_switches(&memory.weights, transitions, &joint);
            memory.tuning.follow_stays(&joint, &evidence);
        }
        // Weights that are too small to matter are dropped, since subnormal numbers are slow.
        let arrivals = |to: usize| joint.iter().filter_map(|row| row.get(to)).sum::<f32>();
        memory.weights = [0, 1, 2, 3].map(arrivals).map(|weight| if weight > 1e-20 { weight } else { 0.0 });
        memory.cues = memory.cues.after(parameters.rhythm.threshold(), memory.last, y, elapsed);
        memory.level += parameters.level_rate * (memory.last - memory.level);
    }

    /// How well each emission explains `y`.
    fn evidence(&self, model: &Model, emissions: &Emissions, moment: Moment, y: f32) -> [Evidence; EMISSIONS] {
        let noise = model.parameters().noise;
        let widening = self.widening(moment.slot());
        emissions.0.map(|emission| {
            let error = y - emission.centre(self.memory.last, self.memory.level);
            let precision = 1.0 / (emission.s * widening);
            let square = noise.square(error, precision);
            // The floor keeps the sum positive when a sample is out of every state's reach.
            Evidence { error, square, density: noise.density(square) * precision + 1e-30 }
        })
    }

    /// The probability of each transition `[from][to]` into the sample at `moment`, which is the next that will be
    /// seen.
    #[must_use]
    pub fn transitions(&self, model: &Model, moment: Moment) -> PerState<PerState<f32>> {
        self.law(model, moment).transitions
    }

    /// The weight of each transition `[from][to]`, if the next sample is `load` at `moment`: its probability times the
    /// density of that sample. Smoothing runs backward over these.
    #[must_use]
    pub fn transition_weights(&self, model: &Model, moment: Moment, load: Cores) -> PerState<PerState<f32>> {
        let Law { transitions, emissions } = self.law(model, moment);
        weigh(&transitions, &self.evidence(model, &emissions, moment, model.log_of(load)))
    }

    /// The law of the sample at `moment`, which is the next that will be seen.
    pub(crate) fn law(&self, model: &Model, moment: Moment) -> Law {
        Law::new(model, self, moment, self.elapsed(moment.slot()), &[Past::of(self)])
    }

    /// The filter for the [plain](Model::plain) form of its model.
    #[must_use]
    pub const fn plain(&self) -> Self {
        Self { memory: self.memory, trail: None }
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

    /// What its recent samples are like, if it keeps them.
    pub(crate) fn texture(&self, model: &Model) -> Option<Texture> {
        Some(Texture::of(self.trail.as_ref()?, self.memory.seen?, model.response()?.span.period))
    }

    /// The most that a forecast can be.
    pub(crate) fn cap(&self, model: &Model) -> Cores {
        let cap = model.parameters().cap;
        if self.memory.peak > cap { self.memory.peak } else { cap }
    }

    /// The last sample and its slot.
    #[must_use]
    pub fn last_sample(&self) -> Option<(Slot, Cores)> {
        self.memory.seen.map(|slot| (slot, self.memory.load))
    }

    /// The steps from the last sample to `now`: `None` if there is no sample, or if it lies in the future.
    #[must_use]
    pub fn age(&self, now: Slot) -> Option<u32> {
        now.0.checked_sub(self.memory.seen?.0)
    }

    /// Whether no sample came in the last `after_steps` steps, so that the VM's load is unknown.
    #[must_use]
    pub fn is_stale(&self, now: Slot, after_steps: u32) -> bool {
        self.age(now).is_none_or(|age| age >= after_steps)
    }

    /// The probability of each hidden state at the last sample.
    #[must_use]
    pub const fn state_probabilities(&self) -> PerState<f32> {
        self.memory.weights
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
    let mut joint = *transitions;
    for (from, row) in (0..=DRIFT as u32).zip(&mut joint) {
        for (to, weight) in (0..=DRIFT as u32).zip(row) {
            *weight *= evidence.get(emission_index(from, to) as usize).map_or(0.0, |evidence| evidence.density);
        }
    }
    joint
}
