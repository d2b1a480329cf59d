//! A host's online correction of its risk: a logistic regression from what the sampler said, and how often the host
//! has lately been over, to what then happened. It sees only the past, and holds only for the placement it watched.
//!
//! The weights are tracked by an extended Kalman filter, so a new host learns quickly and an old one never stops.
//! With inputs `x`, weights `w` of covariance `P`, and an outcome `o` of 0 or 1, one update is
//!
//! ```text
//! p = logistic(w·x)            (1) the risk that the weights give
//! u = P x,   v = x·u           (2) the covariance of each weight with the logit, and the logit's variance
//! h = p(1 − p)                 (3) the information in one outcome
//! k = 1 / (1 + h v)            (4) the gain
//! w ← w + k (o − p) u          (5)
//! P ← P − k h u uᵀ             (6)
//! P ← P + f (P₀ − P)           (7) forgetting, toward the prior's covariance
//! ```
//!
//! (5) and (6) are one step of Newton's method on the log posterior, with `(P⁻¹ + h x xᵀ)⁻¹` written out by the
//! Sherman-Morrison formula. Only `P − P₀` is stored, so that (7) is one product.

use serde::{Deserialize, Serialize};

use crate::math::{bound, logistic};
use crate::sampler::MAX_STEPS;
use crate::units::{Cores, Probability, Slot};

/// A constant, the sampler's logit, whether the host is over, and the logits of two moving averages of that.
const INPUTS: usize = 5;
type Inputs = [f32; INPUTS];

/// Logits are counted from that of about 5 %, where a weight's error then costs least.
const CENTRE: f32 = -3.0;

/// The weights before any record, which pass the sampler's logit on, and their variances.
const PRIOR: Inputs = [CENTRE, 1.0, 0.0, 0.0, 0.0];
const PRIOR_VARIANCE: Inputs = [0.5, 0.04, 0.3, 0.04, 0.04];

/// Whatever the record says, a higher sampled risk gives a higher risk.
const LEAST_SAMPLER_WEIGHT: f32 = 0.25;

/// The share of the way that the covariance returns to the prior's at each outcome.
const FORGETTING: f32 = 0.001;

/// The rates of the moving averages, per step. The first keeps only the last sample.
const RATES: [f32; 3] = [1.0, 0.1, 0.005];

/// No number in a record is larger.
const MOST: f32 = 100.0;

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
    over_lately: [f32; 3],
    weights: Inputs,
    /// The covariance of the weights, less the prior's.
    learned: [Inputs; INPUTS],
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
        let sane = raw.weights.iter().chain(&inputs).chain(raw.learned.as_flattened()).all(|x| x.abs() <= MOST);
        let shares = raw.over_lately.iter().all(|share| (0.0..=1.0).contains(share));
        (sane && shares).then_some(Self(raw)).ok_or("a correction's numbers are out of range")
    }
}

impl Default for Correction {
    fn default() -> Self {
        Self::new()
    }
}

/// The centred logit of a share that is only known to within `margin`.
fn logit(share: f32, margin: f32) -> f32 {
    libm::logf((share + margin) / (1.0 + margin - share)) - CENTRE
}

fn dot(a: &Inputs, b: &Inputs) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

impl Correction {
    /// A correction with no record.
    #[must_use]
    pub const fn new() -> Self {
        Self(Record { seen: None, over_lately: [0.0; 3], weights: PRIOR, learned: [[0.0; INPUTS]; INPUTS], open: None })
    }

    /// Takes in the host's summed `load` at `slot`, or `None` if that is unknown. Call it at every slot, before
    /// [`Correction::correct`].
    pub fn observe(&mut self, slot: Slot, load: Option<Cores>, capacity: Cores) {
        let follows = self.0.seen.is_some_and(|seen| seen.0.checked_add(1) == Some(slot.0));
        self.0.seen = Some(slot);
        let open = self.0.open.take().filter(|_| follows);
        let Some(over) = load.map(|load| load > capacity) else { return };
        for (share, rate) in self.0.over_lately.iter_mut().zip(RATES) {
            // The floor keeps a fading average clear of subnormal numbers, which are slow.
            *share = bound(*share + rate * (f32::from(over) - *share), 1e-12, 1.0);
        }
        match open.map(|open| Open { over: open.over || over, ..open }) {
            Some(open) if open.until <= slot => self.learn(open.inputs, open.over),
            open => self.0.open = open,
        }
    }

    /// The corrected risk for the `steps` samples after `slot`, where the sampler said `raw`. The outcome of this
    /// answer is learned from in turn.
    pub fn correct(&mut self, slot: Slot, steps: u8, raw: Probability) -> Probability {
        let [now, fast, slow] = self.0.over_lately;
        let inputs = [1.0, logit(raw.get(), 0.001), now, logit(fast, 0.01), logit(slow, 0.01)];
        let until = Slot(slot.0.saturating_add(u32::from(steps.min(MAX_STEPS as u8))));
        self.0.open.get_or_insert(Open { until, inputs, over: false });
        Probability::saturating(logistic(dot(&self.0.weights, &inputs)))
    }

    /// One update of the Kalman filter. The numbers are those of the equations at the top.
    fn learn(&mut self, inputs: Inputs, over: bool) {
        let said = logistic(dot(&self.0.weights, &inputs)); // (1)
        let covariance = |at: usize| dot(&self.0.learned[at], &inputs) + PRIOR_VARIANCE[at] * inputs[at];
        let covariances: Inputs = core::array::from_fn(covariance); // (2)
        let variance = bound(dot(&covariances, &inputs), 0.0, MOST);
        let information = said * (1.0 - said); // (3)
        let gain = 1.0 / (1.0 + information * variance); // (4)
        let surprise = f32::from(over) - said;
        for ((weight, row), covariance) in self.0.weights.iter_mut().zip(&mut self.0.learned).zip(covariances) {
            *weight = bound(*weight + gain * covariance * surprise, -MOST, MOST); // (5)
            for (entry, other) in row.iter_mut().zip(covariances) {
                let informed = *entry - gain * information * (covariance * other); // (6)
                *entry = bound((1.0 - FORGETTING) * informed, -MOST, MOST); // (7)
            }
        }
        self.0.weights[1] = bound(self.0.weights[1], LEAST_SAMPLER_WEIGHT, MOST);
    }
}

#[cfg(test)]
mod tests {
    use rand_xoshiro::Xoshiro128PlusPlus;
    use rand_xoshiro::rand_core::{Rng, SeedableRng};

    use super::*;

    /// A host whose sampler says `raw` at every step, and which is then over with probability `truth`.
    fn live(correction: &mut Correction, slots: core::ops::Range<u32>, raw: f32, truth: f32) -> f32 {
        let mut random = Xoshiro128PlusPlus::seed_from_u64(slots.start.into());
        let count = slots.len() as f32;
        let mut said = 0.0;
        for slot in slots.map(Slot) {
            let load = if (random.next_u32() as f32) < truth * u32::MAX as f32 { 2.0 } else { 0.0 };
            correction.observe(slot, Some(Cores::saturating(load)), Cores::saturating(1.0));
            said += correction.correct(slot, 1, Probability::saturating(raw)).get() / count;
        }
        said
    }

    #[test]
    fn a_sampler_that_is_wrong_by_a_factor_of_four_is_corrected() {
        for (raw, truth) in [(0.2, 0.05), (0.05, 0.2), (0.1, 0.1)] {
            let mut correction = Correction::new();
            live(&mut correction, 0..500, raw, truth);
            let said = live(&mut correction, 500..5000, raw, truth);
            assert!((said / truth - 1.0).abs() < 0.25, "{said} for {truth}");
        }
    }

    #[test]
    fn a_year_of_calm_does_not_hide_a_warning_and_a_year_of_overload_ends() {
        let mut correction = Correction::new();
        assert!(live(&mut correction, 0..35_000, 0.0, 0.0) < 0.002);
        assert!(live(&mut correction, 35_000..35_001, 0.9, 0.0) > 0.5);
        assert!(live(&mut correction, 35_001..70_000, 1.0, 1.0) > 0.99);
        live(&mut correction, 70_000..70_012, 0.0, 0.0);
        assert!(live(&mut correction, 70_012..70_024, 0.0, 0.0) < 0.05);
        assert_eq!(Correction::try_from(correction.0), Ok(correction));
    }

    #[test]
    fn an_outcome_that_was_not_seen_teaches_nothing() {
        let mut correction = Correction::new();
        for slot in (0..100).map(Slot) {
            correction.observe(slot, None, Cores::MAX);
            correction.correct(slot, 1, Probability::saturating(0.9));
        }
        assert_eq!(correction.0.weights, PRIOR);
    }
}
