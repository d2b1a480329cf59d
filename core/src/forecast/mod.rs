//! Forecasts of one VM's load: the exact mixture one step ahead, sampled paths beyond it, and a cheap point forecast.

mod anchor;

#[doc(hidden)]
pub use self::anchor::{Anchor, Habit};
use crate::filter::{Ahead, Filter, NEAR_STEPS};
use crate::math::bound;
use crate::model::{Model, PerState};
use crate::sampler::{Guest, LANES, Launch, MAX_STEPS, Paths, WideStep};
use crate::units::{Cores, Moment, Probability};

/// The distribution of the next sample: one component for each transition between states (Hammer et al., section 3.2).
#[derive(Clone, Copy, Debug)]
pub struct Mixture<'a> {
    model: &'a Model,
    cap: Cores,
    /// Weight, centre and scale.
    components: PerState<PerState<(f32, f32, f32)>>,
}

impl<'a> Mixture<'a> {
    /// The distribution of the sample one step after `now`.
    #[must_use]
    pub fn new(model: &'a Model, filter: &Filter, now: Moment) -> Self {
        let widening = filter.widening(now.ahead(1).slot());
        let law = filter.law(model, now.ahead(1));
        let mut components = [[(0.0, 0.0, 0.0); _]; _];
        let rows = law.transitions.into_iter().zip(filter.memory.weights);
        for (from, (row, (chances, weight))) in components.iter_mut().zip(rows).enumerate() {
            for (to, (component, chance)) in row.iter_mut().zip(chances).enumerate() {
                let emission = law.emissions.of(from, to);
                *component =
                    (weight * chance, emission.centre(filter.memory.last, filter.memory.level), emission.s * widening);
            }
        }
        Self { model, cap: filter.cap(model), components }
    }

    fn below(&self, y: f32) -> f32 {
        let noise = self.model.parameters().noise;
        let used = self.components.as_flattened().iter().filter(|component| component.0 > 1e-7);
        used.map(|(weight, centre, scale)| weight * noise.below((y - centre) / scale)).sum()
    }

    /// The probability of a load above `load`.
    #[must_use]
    pub fn above(&self, load: Cores) -> Probability {
        Probability::saturating(if load < self.cap { 1.0 - self.below(self.model.log_of(load)) } else { 0.0 })
    }

    /// The load that the sample stays at or below with probability `share`.
    #[must_use]
    pub fn quantile(&self, share: f32) -> Cores {
        let mut low = self.model.log_of(Cores::ZERO);
        let mut high = self.model.log_of(self.cap);
        for _ in 0..20 {
            let middle = 0.5 * (low + high);
            *(if self.below(middle) < share { &mut low } else { &mut high }) = middle;
        }
        Cores::saturating(bound(self.model.cores_of(low).get(), 0.0, self.cap.get()))
    }
}

/// A point forecast of each sample after `now`, with no sampling: the mean load if the noise were zero, keeping one
/// load for each state.
pub fn expected_loads<'a>(model: &'a Model, filter: &Filter, now: Moment) -> impl Iterator<Item = Cores> + use<'a> {
    let mut ahead = Ahead::new(model, filter, now, usize::MAX);
    let filter = *filter;
    core::iter::repeat_with(move || {
        ahead.step(&filter);
        ahead.expected_load()
    })
}

/// The forecast of one sample.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Forecast {
    /// The median.
    pub p50: Cores,
    /// The 95th percentile.
    pub p95: Cores,
    /// The mean.
    pub mean: Cores,
    /// The probability of a load above the threshold for being active.
    pub active: Probability,
}

/// Working memory for forecasts from `BLOCKS × LANES` paths: 2 KiB a block.
pub struct Forecaster<const BLOCKS: usize> {
    paths: [Paths; BLOCKS],
    loads: [[i32; LANES]; BLOCKS],
}

impl<const BLOCKS: usize> Default for Forecaster<BLOCKS> {
    fn default() -> Self {
        Self::new()
    }
}

impl<const BLOCKS: usize> Forecaster<BLOCKS> {
    /// Empty working memory.
    #[must_use]
    pub const fn new() -> Self {
        Self { paths: [const { Paths::new() }; BLOCKS], loads: [[0; LANES]; BLOCKS] }
    }

    /// See [`Paths::use_wide_step`].
    #[doc(hidden)]
    pub fn use_wide_step(&mut self, step: WideStep) {
        self.paths.iter_mut().for_each(|paths| paths.use_wide_step(step));
    }

    /// Fills `horizon` with the forecasts of the samples after `now`. A load above `active` counts as active. `WIDE`
    /// suits the kernel to a vector unit, and changes no bit of the result.
    #[inline(always)]
    pub fn forecast<const WIDE: bool>(
        &mut self,
        guest: Guest<'_>,
        seed: u32,
        now: Moment,
        active: Cores,
        horizon: &mut [Forecast],
    ) {
        self.forecast_with::<WIDE>(&[], guest, seed, now, active, horizon);
    }

    /// The same, for a caller that knows the VM's habit at some of the steps.
    #[doc(hidden)]
    #[inline(always)]
    pub fn forecast_with<const WIDE: bool>(
        &mut self,
        habits: &[Option<Habit>],
        guest: Guest<'_>,
        seed: u32,
        now: Moment,
        active: Cores,
        horizon: &mut [Forecast],
    ) {
        let legs = Launch::legs(guest, seed, now, horizon.len());
        let anchor = if horizon.len() > NEAR_STEPS { Anchor::of(guest.model, guest.filter) } else { None };
        for (leg, ((launch, _), forecasts)) in legs.zip(horizon.chunks_mut(MAX_STEPS)).enumerate() {
            if leg == 0 {
                for (block, paths) in self.paths.iter_mut().enumerate() {
                    paths.start(&launch, block as u32);
                }
            }
            for (step, forecast) in forecasts.iter_mut().enumerate() {
                let loads = self.step::<WIDE>(&launch);
                if let Some(anchor) = &anchor {
                    let step = leg.wrapping_mul(MAX_STEPS).wrapping_add(step);
                    anchor.gather(step, habits.get(step).copied().flatten(), loads);
                }
                let count = loads.len() as f32;
                let total = loads.iter().fold(0_i64, |total, load| total.wrapping_add(i64::from(*load)));
                let mean = Cores::saturating(total as f32 / (1000.0 * count));
                *forecast = if leg == 0 && step == 0 {
                    let next = Mixture::new(guest.model, guest.filter, now);
                    Forecast { p50: next.quantile(0.5), p95: next.quantile(0.95), mean, active: next.above(active) }
                } else {
                    let active = Probability::saturating(count_above(loads, active.millicores()) / count);
                    let p50 = Cores::saturating(quantile(loads, 0.5) as f32 / 1000.0);
                    let p95 = Cores::saturating(quantile(loads, 0.95) as f32 / 1000.0);
                    Forecast { p50, p95, mean, active }
                };
            }
        }
    }

    /// Takes every path one step on, and returns their loads in millicores.
    #[inline(always)]
    fn step<const WIDE: bool>(&mut self, launch: &Launch) -> &mut [i32] {
        for (paths, loads) in self.paths.iter_mut().zip(&mut self.loads) {
            *loads = [0; LANES];
            paths.add_step::<WIDE>(launch, loads);
        }
        self.loads.as_flattened_mut()
    }
}

#[inline(always)]
fn count_above(loads: &[i32], millicores: i32) -> f32 {
    loads.iter().fold(0_u32, |count, load| count.wrapping_add(u32::from(*load > millicores))) as f32
}

/// Bisects on the count, which vectorises and cannot panic, unlike a sort.
#[inline(always)]
fn quantile(loads: &[i32], share: f32) -> i32 {
    let (mut low, mut high) = loads.iter().fold((i32::MAX, 0), |(low, high), &load| (low.min(load), high.max(load)));
    while low < high {
        let middle = low.wrapping_add(high) >> 1;
        if count_above(loads, middle) > (1.0 - share) * loads.len() as f32 {
            low = middle.wrapping_add(1);
        } else {
            high = middle;
        }
    }
    high
}
