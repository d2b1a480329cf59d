//! Keeps the law of a far sample sound. A response is fitted one step ahead, and its errors add up when it is fed its
//! own forecasts: on a load that keeps its course, a trend goes on without end inside a band that is too narrow.

use super::Filter;
use super::law::{Emissions, Past};
use crate::math::bound;
use crate::model::{Model, PerState, STATES};

/// The first steps of a horizon, whose laws are used as they were fitted.
pub const NEAR_STEPS: usize = 3;

/// The share of a stay's change that fades in each further step, on a load that is wholly smooth.
const FADE: f32 = 0.3;

/// The least scale of the noise on a smooth load, as a share of its usual change over twelve steps.
const SMOOTH_SCALE: f32 = 0.6;

/// What a persistent load adds to that, so that a flat spell may end.
const PERSISTENT_SCALE: f32 = 0.015;

/// How the laws after the [`NEAR_STEPS`] differ from the fitted ones.
pub(super) struct Restraint {
    /// The share of a stay's change that is left, and the factor on it at each step.
    trend: f32,
    damping: f32,
    least_scale: f32,
    /// The least and the most that a centre can be.
    low: f32,
    top: f32,
}

impl Restraint {
    /// None for a plain model, whose stays are stable by themselves.
    pub(super) fn of(model: &Model, filter: &Filter) -> Option<Self> {
        let span = &model.response()?.span;
        let texture = filter.texture(model)?;
        let last = filter.memory.last;
        Some(Self {
            trend: 1.0,
            damping: 1.0 - FADE * texture.smoothness(),
            least_scale: SMOOTH_SCALE * texture.smoothness() * texture.change + PERSISTENT_SCALE * texture.persistence,
            low: if last < span.low { last } else { span.low },
            top: if last > span.top { last } else { span.top },
        })
    }

    /// Restrains the emissions of one more step, which were worked out from these `pasts`.
    pub(super) fn apply(&mut self, Emissions(emissions): &mut Emissions, pasts: &PerState<Past>) {
        self.trend *= self.damping;
        for (at, emission) in emissions.iter_mut().enumerate() {
            let Some(&Past { last, level, .. }) = pasts.get(at / STATES) else { break };
            let mut centre = emission.centre(last, level);
            if at / STATES == at % STATES {
                centre = last + self.trend * (centre - last);
                // All paths share the signals, so those cannot hold back a path that strays. Its own slopes must.
                let memory = bound(emission.a + emission.b, 0.0, 1.0);
                emission.b = bound(emission.b, 0.0, memory);
                emission.a = memory - emission.b;
            }
            emission.c = bound(centre, self.low, self.top) - emission.a * last - emission.b * level;
            emission.s = bound(emission.s, self.least_scale, f32::MAX);
        }
    }
}
