//! Forecasts of one VM by a model or a simple rule, and their losses. Every method is asked about the same samples.

use std::iter::{self, Sum};

use plimsoll_core::model::Model;
use plimsoll_core::units::Cores;
use plimsoll_data::Vm;

use super::{Trial, sorted};
use crate::{History, Tracker};

const HOUR: u32 = 3600;
const DAY: i64 = 86_400;
const WEEK_DAYS: usize = 7;

/// The quantile that is scored.
const UPPER: f64 = 0.95;

/// A load this far above a quantile still counts as covered, so that rounding does not fail a constant VM.
const ROUNDING_CORES: f32 = 1e-4;

/// A way to forecast. A rule's 95th percentile is its value plus that of its own errors before [`Trial::from`].
#[derive(Clone, Copy, Debug)]
pub enum Method<'a> {
    /// The last sample.
    LastValue,
    /// The sample at the same local time a day earlier, or the last sample where that is unknown.
    Yesterday,
    /// The median of the last sample, the last hour's median, and the median at the same local time on the seven days
    /// before. A part that is unknown is left out.
    MedianOfThree,
    /// A model, run as `plimsoll forecast` runs it.
    Model(&'a Model),
}

/// One forecast of one sample, in cores.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Case {
    /// The forecast's median.
    pub p50: f32,
    /// Its 95th percentile.
    pub p95: f32,
    /// What was then measured.
    pub measured: f32,
}

impl Trial<'_> {
    /// For each step of the horizon, the forecasts of `vm`. None is made while it is stale, or of a missing sample.
    pub fn forecasts(&self, vm: &Vm, method: Method) -> Vec<Vec<Case>> {
        let held = self.held(&vm.usage);
        let asked: Vec<usize> = self.decisions().filter(|&at| !held[at].is_nan()).collect();
        let said = match method {
            Method::LastValue => self.by_rule(vm, &asked, |at, _| held[at]),
            Method::Yesterday => self.by_rule(vm, &asked, |at, target| {
                let earlier = self.a_day_before(target).map(|earlier| held[earlier.min(at)]);
                earlier.filter(|load| !load.is_nan()).unwrap_or(held[at])
            }),
            Method::MedianOfThree => self.by_median_of_three(vm, &asked, &held),
            Method::Model(model) => self.by_model(vm, &asked, model),
        };
        let of_step = |step: usize| {
            let cases = asked.iter().zip(said.chunks(self.horizon)).map(|(at, said)| {
                let (p50, p95) = said[step];
                Case { p50, p95, measured: vm.usage[at + step + 1] }
            });
            cases.filter(|case| !case.measured.is_nan()).collect()
        };
        (0..self.horizon).map(of_step).collect()
    }

    /// The median and 95th percentile for each of `asked`, and within it for each step.
    fn by_model(&self, vm: &Vm, asked: &[usize], model: &Model) -> Vec<(f32, f32)> {
        let mut tracker = Tracker::new(&vm.id, model);
        let mut said = Vec::new();
        for &at in asked {
            let history = History::of(vm, self.moments, 0..at + 1);
            tracker.follow(&history);
            let horizon = tracker.forecast(self.seed, &history, self.horizon, Cores::ZERO);
            said.extend(horizon.iter().map(|forecast| (forecast.p50.get(), forecast.p95.get())));
        }
        said
    }

    /// As [`Self::by_model`]. `rule` takes the index of the last sample that it may see, and the one to forecast.
    fn by_rule(&self, vm: &Vm, asked: &[usize], rule: impl Fn(usize, usize) -> f32) -> Vec<(f32, f32)> {
        let errors = |step: usize| {
            (step..self.from).map(|target| vm.usage[target] - rule(target - step, target)).collect::<Vec<_>>()
        };
        let margins: Vec<f32> =
            (1..=self.horizon).map(|step| upper_quantile(&sorted(errors(step).into_iter()))).collect();
        let pairs =
            asked.iter().flat_map(|&at| margins.iter().zip(at + 1..).map(move |(margin, target)| (at, target, margin)));
        pairs.map(|(at, target, margin)| (rule(at, target), rule(at, target) + margin)).collect()
    }

    /// As [`Self::by_model`]. `held` is the VM's load with its gaps filled.
    fn by_median_of_three(&self, vm: &Vm, asked: &[usize], held: &[f32]) -> Vec<(f32, f32)> {
        let hour_steps = self.moments.first().map_or(1, |moment| HOUR.div_ceil(moment.step_seconds()) as usize);
        let of_last_hour = |at: usize| median(held[..=at].iter().rev().take(hour_steps).copied());
        let of_last_week = |target: usize| {
            let days = iter::successors(self.a_day_before(target), |&later| self.a_day_before(later));
            median(days.take(WEEK_DAYS).map(|earlier| held[earlier]))
        };
        let hours: Vec<f32> = (0..held.len()).map(of_last_hour).collect();
        let weeks: Vec<f32> = (0..held.len()).map(of_last_week).collect();
        let yesterdays: Vec<_> = (0..held.len()).map(|target| self.a_day_before(target)).collect();
        self.by_rule(vm, asked, |at, target| {
            // With long steps, the day before the target may be still to come.
            let week = if yesterdays[target] <= Some(at) { weeks[target] } else { f32::NAN };
            median([held[at], hours[at], week].into_iter())
        })
    }

    /// The sample 24 hours before `index`, or 23 or 25 where the clocks changed in between.
    fn a_day_before(&self, index: usize) -> Option<usize> {
        let step = i64::from(self.moments[index].step_seconds());
        let earlier = index.checked_sub((DAY / step) as usize)?;
        let [now, then] = [index, earlier].map(|at| i64::from(self.moments[at].second_of_day()));
        let clock_change = (now - then + DAY / 2).rem_euclid(DAY) - DAY / 2;
        earlier.checked_add_signed((clock_change / step) as isize)
    }
}

/// Of the values that are not NaN; NaN if there are none.
pub(crate) fn median(values: impl Iterator<Item = f32>) -> f32 {
    let values = sorted(values);
    let Some(last) = values.len().checked_sub(1) else { return f32::NAN };
    f32::midpoint(values[last / 2], values[values.len() / 2])
}

/// Interpolated between the two nearest of the ascending `values`; zero if there are none.
fn upper_quantile(values: &[f32]) -> f32 {
    let Some(last) = values.len().checked_sub(1) else { return 0.0 };
    let place = UPPER * last as f64;
    let below = values[place.floor() as usize];
    let above = values[place.ceil() as usize];
    below + place.fract() as f32 * (above - below)
}

/// The sum of some [`Case`]s. Each mean is NaN if there are none.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Losses {
    cases: usize,
    covered: usize,
    error: f64,
    quantile_loss: f64,
}

impl Losses {
    /// The losses of these cases.
    pub fn of(cases: &[Case]) -> Self {
        let one = |&Case { p50, p95, measured }: &Case| {
            let above = f64::from(measured - p95);
            Self {
                cases: 1,
                covered: usize::from(measured <= p95 + ROUNDING_CORES),
                error: f64::from(measured - p50).abs(),
                quantile_loss: (UPPER * above).max((UPPER - 1.0) * above),
            }
        };
        cases.iter().map(one).sum()
    }

    /// How many forecasts were scored.
    pub fn cases(&self) -> usize {
        self.cases
    }

    /// The mean absolute error of the median, in cores.
    pub fn error(&self) -> f64 {
        self.error / self.cases as f64
    }

    /// The mean pinball loss of the 95th percentile, in cores.
    pub fn quantile_loss(&self) -> f64 {
        self.quantile_loss / self.cases as f64
    }

    /// The share of samples at or below the 95th percentile.
    pub fn coverage(&self) -> f64 {
        self.covered as f64 / self.cases as f64
    }
}

impl Sum for Losses {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| Self {
            cases: sum.cases + part.cases,
            covered: sum.covered + part.covered,
            error: sum.error + part.error,
            quantile_loss: sum.quantile_loss + part.quantile_loss,
        })
    }
}
