//! How an adaptive model follows a VM that has changed since it was fitted: running corrections to the odds of
//! switching, and to the centre and scale of each state's stays. Each fades as the samples behind it age.

use serde::{Deserialize, Serialize};

use super::{EMISSIONS, Evidence};
use crate::math::bound;
use crate::model::{Emission, PerState, STATES};

/// The share of each record that is forgotten in a step.
const SWITCH_RATE: f32 = 0.05;
const SHIFT_RATE: f32 = 0.05;
const SPREAD_RATE: f32 = 0.03;

/// The fitted model counts as this many switches, and this many stays with no error.
const SWITCH_PRIOR: f32 = 1.0;
const SHIFT_PRIOR: f32 = 2.0;

const SPREADS: (f32, f32) = (0.1, 100.0);

/// No record is larger, so a snapshot that exceeds it is refused.
const MOST: f32 = 1000.0;

/// Keeps a fading record clear of subnormal numbers, which are slow.
const TINY: f32 = 1e-12;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Switches {
    seen: f32,
    expected: f32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Stays {
    /// The weighted sum of errors, and of their weights.
    errors: f32,
    weight: f32,
    /// The factor on the fitted scale.
    spread: f32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Tuning {
    /// Up, and down.
    switches: [Switches; 2],
    stays: [Stays; STATES],
}

impl Switches {
    fn factor(self) -> f32 {
        (self.seen + SWITCH_PRIOR) / (self.expected + SWITCH_PRIOR)
    }
}

impl Stays {
    fn shift(self) -> f32 {
        self.errors / (self.weight + SHIFT_PRIOR)
    }
}

impl Tuning {
    pub(super) const NONE: Self = Self {
        switches: [Switches { seen: 0.0, expected: 0.0 }; 2],
        stays: [Stays { errors: 0.0, weight: 0.0, spread: 1.0 }; STATES],
    };

    pub(super) fn is_valid(&self) -> bool {
        let count = |x: f32| (0.0..=MOST).contains(&x);
        let stays = |s: &Stays| count(s.errors.abs()) && count(s.weight) && (SPREADS.0..=SPREADS.1).contains(&s.spread);
        self.switches.iter().all(|switches| count(switches.seen) && count(switches.expected))
            && self.stays.iter().all(stays)
    }

    /// The model's factors on the odds of switching up and down, corrected.
    pub(super) fn factors(&self, [up, down]: [f32; 2]) -> [f32; 2] {
        [up * self.switches[0].factor(), down * self.switches[1].factor()]
    }

    /// Corrects the emission of each state's stays.
    pub(super) fn adjust<'a>(&self, emissions: impl Iterator<Item = &'a mut Emission>) {
        for (emission, stays) in emissions.zip(self.stays) {
            emission.c += stays.shift();
            emission.s *= stays.spread;
        }
    }

    /// Compares the switches that were expected from states with `weights` with the `joint` weights after a sample.
    pub(super) fn count_switches(
        &mut self,
        weights: &PerState<f32>,
        transitions: &PerState<PerState<f32>>,
        joint: &PerState<PerState<f32>>,
    ) {
        let pairs = [[(0, 1), (0, 2), (1, 2)], [(1, 0), (2, 0), (2, 1)]];
        for (switches, pairs) in self.switches.iter_mut().zip(pairs) {
            let mut seen = TINY;
            let mut expected = TINY;
            for (from, to) in pairs.map(|(from, to): (usize, usize)| (from % STATES, to % STATES)) {
                seen += joint[from][to];
                expected += weights[from] * transitions[from][to];
            }
            let keep = 1.0 - SWITCH_RATE;
            switches.expected = bound(keep * switches.expected + expected / switches.factor(), 0.0, MOST);
            switches.seen = bound(keep * switches.seen + seen, 0.0, MOST);
        }
    }

    /// Moves each state's centre and scale toward what the sample showed, as far as it was a stay in that state.
    pub(super) fn follow_stays(&mut self, joint: &PerState<PerState<f32>>, evidence: &[Evidence; EMISSIONS]) {
        let chances = joint.as_flattened().iter().step_by(STATES + 2);
        for ((stays, chance), evidence) in self.stays.iter_mut().zip(chances).zip(evidence.iter().step_by(STATES + 1)) {
            // Student's t gives an outlier little weight, and the weighted square has a mean of 1 if the scale is
            // right.
            let weight = 4.0 / (3.0 + evidence.square);
            let keep = 1.0 - SHIFT_RATE;
            let errors = keep * stays.errors + chance * weight * (evidence.error + stays.shift());
            stays.errors = bound(errors + TINY, -MOST, MOST);
            stays.weight = bound(keep * stays.weight + chance * weight, TINY, MOST);
            let spread = stays.spread * (1.0 + 0.5 * SPREAD_RATE * chance * (weight * evidence.square - 1.0));
            stays.spread = bound(spread, SPREADS.0, SPREADS.1);
        }
    }
}
