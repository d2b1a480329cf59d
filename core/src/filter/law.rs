//! The law of one sample: the probability of each transition between states, and the load after it. The filter, the
//! exact forecast and the sampler all take it from here.

use super::Filter;
use crate::model::{Cues, DRIFT, Emission, Lately, Model, PerState, STATES, Standing};
use crate::units::Moment;

/// The scale of the noise in [`DRIFT`]: this much, and in a plain model this share of the recent size of changes.
const DRIFT_SCALE: (f32, f32) = (0.002, 0.7);

/// How far each step in [`DRIFT`] is drawn to the level, so that noise around a new level is not taken for a trend.
const DRIFT_PULL: f32 = 0.15;

/// One emission for each transition between fitted states, and one for entering or staying in [`DRIFT`].
pub(crate) const EMISSIONS: usize = STATES * STATES + 1;

/// The place of a transition among the emissions. Leaving [`DRIFT`] for a state is like staying in that state.
#[inline(always)]
#[must_use]
pub const fn emission_index(from: u32, to: u32) -> u32 {
    // By masks, since a branch would keep the sampler from being vectorised.
    let leaves = ((from == DRIFT as u32) as u32).wrapping_neg();
    let enters = ((to == DRIFT as u32) as u32).wrapping_neg();
    let index = (from & !leaves | to & leaves).wrapping_mul(STATES as u32).wrapping_add(to);
    index & !enters | (EMISSIONS as u32 - 1) & enters
}

/// The emissions of one step, by [`emission_index`].
pub(crate) struct Emissions(pub(crate) [Emission; EMISSIONS]);

impl Emissions {
    pub(crate) fn of(&self, from: usize, to: usize) -> &Emission {
        self.0.get(emission_index(from as u32, to as u32) as usize).unwrap_or(&Emission::UNUSED)
    }
}

/// What a law reads of the samples before it, whether they were seen or are foreseen.
#[derive(Clone, Copy)]
pub(super) struct Past {
    pub(super) last: f32,
    pub(super) level: f32,
    pub(super) cues: Cues,
    pub(super) lately: Lately,
}

impl Past {
    pub(super) fn of(Filter { memory, trail }: &Filter) -> Self {
        let lately = trail.as_ref().map(|trail| trail.lately).unwrap_or_default();
        Self { last: memory.last, level: memory.level, cues: memory.cues, lately }
    }
}

pub(crate) struct Law {
    /// The probability of each transition `[from][to]`.
    pub(crate) transitions: PerState<PerState<f32>>,
    /// Tuned to recent samples. From step to step of a horizon, only the intercepts differ.
    pub(crate) emissions: Emissions,
}

impl Law {
    /// The law of the sample at `moment`, `elapsed` steps after the one before. `pasts` holds each state's past; the
    /// last of them stands for the remaining states too.
    pub(super) fn new(model: &Model, filter: &Filter, moment: Moment, elapsed: u16, pasts: &[Past]) -> Self {
        let parameters = model.parameters();
        let memory = &filter.memory;
        let calendar = moment.into();
        let responding = match (model.response(), &filter.trail, memory.seen) {
            (Some(response), Some(trail), Some(seen)) => {
                Some((response, trail.precedent(&response.span, seen, moment.slot(), calendar)))
            }
            _ => None,
        };

        let s = DRIFT_SCALE.0
            + responding.as_ref().map_or(DRIFT_SCALE.1, |(response, _)| response.drift) * memory.cues.unrest;
        let drift = Emission { c: 0.0, a: 1.0 - DRIFT_PULL, b: DRIFT_PULL, s };
        let mut law = Self { transitions: [model.row(DRIFT, None, [0.0; 2]); _], emissions: Emissions([drift; _]) };
        let Self { transitions, emissions: Emissions(emissions) } = &mut law;
        if responding.is_none() {
            emissions.iter_mut().zip(parameters.emissions.as_flattened()).for_each(|(place, plain)| *place = *plain);
        }
        let mut factors = [0.0; 2];
        let mut signals = [0; _];
        let rows = transitions.iter_mut().zip(emissions.as_chunks_mut::<STATES>().0);
        for (from, (chances, emissions)) in rows.enumerate().take(parameters.states.into()) {
            if let Some(&Past { last, level, ref cues, ref lately }) = pasts.get(from) {
                factors = memory.tuning.factors(parameters.rhythm.factors(calendar, cues, elapsed));
                if let Some((response, precedent)) = &responding {
                    signals = precedent.signals(&response.span, lately, Standing { last, level, unrest: cues.unrest });
                }
            }
            let leaning = responding.as_ref().map(|(response, _)| {
                let leaning = response.leaning(from, parameters.states, &signals);
                let reactions = response.reactions[from % STATES].iter().zip(leaning.intercepts);
                for (emission, (reaction, c)) in emissions.iter_mut().zip(reactions) {
                    *emission = Emission { c, ..reaction.emission };
                }
                leaning
            });
            *chances = model.row(from, leaning.as_ref(), factors);
        }
        memory.tuning.adjust(emissions.iter_mut().step_by(STATES + 1));
        law
    }
}
