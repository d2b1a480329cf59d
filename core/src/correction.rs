//! A host's online correction of its risk: a logistic regression from what the sampler said, and how often the host
//! has lately been over, to what then happened. It sees only the past, and holds only for the placement it watched.

use serde::{Deserialize, Serialize};

use crate::math::{bound, logistic};
use crate::sampler::MAX_STEPS;
use crate::units::{Cores, Probability, Slot};

const INPUTS: usize = 4;
type Inputs = [f32; INPUTS];

/// Before any record, the sampler's risk passes unchanged.
const PRIOR: Inputs = [0.0, 1.0, 0.0, 0.0];
const RATES: [f32; 2] = [0.1, 0.005];

/// A risk that was given, and whose outcome is not yet known.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Open {
    until: Slot,
    inputs: Inputs,
    over: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Record {
    seen: Option<Slot>,
    over_lately: [f32; 2],
    weights: Inputs,
    open: Option<Open>,
}

/// One host's correction. It is its own snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Record")]
pub struct Correction(Record);

impl TryFrom<Record> for Correction {
    type Error = &'static str;

    fn try_from(raw: Record) -> Result<Self, Self::Error> {
        let inputs = raw.open.map_or([0.0; INPUTS], |open| open.inputs);
        let sane = raw.weights.iter().chain(&inputs).all(|x| x.abs() <= 100.0);
        let shares = raw.over_lately.iter().all(|share| (0.0..=1.0).contains(share));
        (sane && shares).then_some(Self(raw)).ok_or("a correction's numbers are out of range")
    }
}

impl Default for Correction {
    fn default() -> Self {
        Self::new()
    }
}

fn logit(share: f32) -> f32 {
    libm::logf((share + 0.001) / (1.001 - share))
}

impl Correction {
    /// A correction with no record.
    #[must_use]
    pub const fn new() -> Self {
        Self(Record { seen: None, over_lately: [0.0; 2], weights: PRIOR, open: None })
    }

    /// Takes in the host's summed `load` at `slot`, or `None` if that is unknown. Call it at every slot, before
    /// [`Correction::correct`].
    pub fn observe(&mut self, slot: Slot, load: Option<Cores>, capacity: Cores) {
        let follows = self.0.seen.is_some_and(|seen| seen.0.checked_add(1) == Some(slot.0));
        self.0.seen = Some(slot);
        let open = self.0.open.take().filter(|_| follows);
        let Some(over) = load.map(|load| load > capacity) else { return };
        for (share, rate) in self.0.over_lately.iter_mut().zip(RATES) {
            *share += rate * (f32::from(over) - *share);
        }
        match open.map(|open| Open { over: open.over || over, ..open }) {
            Some(open) if open.until <= slot => self.learn(open.inputs, open.over),
            open => self.0.open = open,
        }
    }

    /// The corrected risk for the `steps` samples after `slot`, where the sampler said `raw`. The outcome of this
    /// answer is learned from in turn.
    pub fn correct(&mut self, slot: Slot, steps: u8, raw: Probability) -> Probability {
        let [fast, slow] = self.0.over_lately.map(logit);
        let inputs = [1.0, logit(raw.get()), fast, slow];
        let until = Slot(slot.0.saturating_add(u32::from(steps.min(MAX_STEPS as u8))));
        self.0.open.get_or_insert(Open { until, inputs, over: false });
        Probability::saturating(self.predict(inputs))
    }

    fn predict(&self, inputs: Inputs) -> f32 {
        logistic(self.0.weights.iter().zip(inputs).map(|(weight, input)| weight * input).sum())
    }

    fn learn(&mut self, inputs: Inputs, over: bool) {
        let error = f32::from(over) - self.predict(inputs);
        for (weight, input) in self.0.weights.iter_mut().zip(inputs) {
            *weight = bound(*weight + 0.003 * error * input, -100.0, 100.0);
        }
    }
}
