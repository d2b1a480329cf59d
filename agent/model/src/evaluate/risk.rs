//! Risk said against overflows seen, and the rules that state a risk from a host's summed load alone.

use plimsoll_core::correction::Correction;
use plimsoll_core::units::{Cores, Probability};

use super::{Trial, sorted};

/// The edges of the bands of risk.
const EDGES: [f32; 6] = [0.0, 0.01, 0.05, 0.2, 0.5, 1.0];

/// A band is judged once this many overflows were expected or seen in it.
const LEAST_OVERFLOWS: f64 = 50.0;

/// A band is off when said and seen differ by more than both this factor and this amount.
const OFF_FACTOR: f64 = 1.5;
const OFF_AMOUNT: f64 = 0.003;

/// A way to state a host's risk without a model. Each learns from the samples before [`Trial::from`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RiskRule {
    /// The share of the host's past rises that would take its present load above its cores.
    PastRises,
    /// The share of past horizons in which the host overflowed, whatever its load now.
    PastRate,
    /// [`Self::PastRises`] under the online correction that the models get.
    CorrectedRises,
}

impl RiskRule {
    /// Every rule. The first is the baseline of ratios.
    pub const ALL: [Self; 3] = [Self::PastRises, Self::PastRate, Self::CorrectedRises];

    /// Its name in tables.
    pub fn name(self) -> &'static str {
        match self {
            Self::PastRises => "past rises",
            Self::PastRate => "past rate",
            Self::CorrectedRises => "corrected rises",
        }
    }
}

/// One host's summed load.
#[derive(Clone, Debug)]
pub struct HostLoad {
    /// What its VMs may use.
    pub cores: f32,
    /// Their sum at each sample of the history, NaN where it is unknown.
    pub loads: Vec<f32>,
}

impl HostLoad {
    /// The highest load in the horizon after `at`; NaN if any is unknown.
    fn peak(&self, trial: &Trial, at: usize) -> f32 {
        let ahead = &self.loads[at + 1..=at + trial.horizon];
        if ahead.iter().any(|load| load.is_nan()) { f32::NAN } else { ahead.iter().copied().fold(0.0, f32::max) }
    }

    /// For each of the trial's decisions, whether the host overflowed in its horizon, if that is known.
    pub fn overflows(&self, trial: &Trial) -> Vec<Option<bool>> {
        let peaks = trial.decisions().map(|at| self.peak(trial, at));
        peaks.map(|peak| (!peak.is_nan()).then_some(peak > self.cores)).collect()
    }

    /// For each of the trial's decisions, the risk by `rule`; none without a present load or a past.
    pub fn risks(&self, trial: &Trial, rule: RiskRule) -> Vec<Option<f32>> {
        let past = || 0..trial.from.saturating_sub(trial.horizon);
        let rises = sorted(past().map(|at| self.peak(trial, at) - self.loads[at]));
        let by_rises = |at: usize| share_above(&rises, self.cores - self.loads[at]);
        match rule {
            RiskRule::PastRises => trial.decisions().map(by_rises).collect(),
            RiskRule::PastRate => {
                let rate = share_above(&sorted(past().map(|at| self.peak(trial, at))), self.cores);
                trial.decisions().map(|_| rate).collect()
            }
            RiskRule::CorrectedRises => self.corrected(trial, by_rises),
        }
    }

    /// Asks the correction at every horizon and every decision, as a controller is asked.
    fn corrected(&self, trial: &Trial, raw: impl Fn(usize) -> Option<f32>) -> Vec<Option<f32>> {
        let mut correction = Correction::new();
        let mut decisions = trial.decisions().peekable();
        let mut said = Vec::new();
        for (at, (moment, &load)) in trial.moments.iter().zip(&self.loads).enumerate() {
            correction.observe(moment.slot(), load.try_into().ok(), Cores::saturating(self.cores));
            let is_decision = decisions.next_if_eq(&at).is_some();
            if is_decision || at.abs_diff(trial.from).is_multiple_of(trial.horizon) {
                let correct =
                    |raw| correction.correct(moment.slot(), trial.horizon as u8, Probability::saturating(raw));
                let risk = raw(at).map(correct).map(Probability::get);
                said.extend(is_decision.then_some(risk));
            }
        }
        said
    }
}

fn share_above(ascending: &[f32], limit: f32) -> Option<f32> {
    let above = ascending.len() - ascending.partition_point(|&value| value <= limit);
    (!ascending.is_empty() && !limit.is_nan()).then(|| above as f32 / ascending.len() as f32)
}

/// The risks that were said between two edges, and what came of them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Band {
    /// The least risk in it.
    pub low: f32,
    /// The least risk in the next.
    pub high: f32,
    /// How many risks fell in it.
    pub cases: usize,
    /// Their sum: the overflows that were expected.
    pub expected: f64,
    /// The overflows that followed.
    pub overflows: usize,
}

impl Band {
    /// Whether said and seen differ by more than a factor of 1.5; none where overflows are too few to tell.
    pub fn is_off(&self) -> Option<bool> {
        let less = self.expected.min(self.overflows as f64);
        let more = self.expected.max(self.overflows as f64);
        (more >= LEAST_OVERFLOWS).then_some(more > OFF_FACTOR * less && more - less > OFF_AMOUNT * self.cases as f64)
    }
}

/// Risks set against what happened.
#[derive(Clone, Debug)]
pub struct Calibration {
    bands: [Band; EDGES.len() - 1],
    squared_error: f64,
}

impl FromIterator<(f32, bool)> for Calibration {
    /// From each risk that was said, and whether the host then overflowed.
    fn from_iter<I: IntoIterator<Item = (f32, bool)>>(cases: I) -> Self {
        let empty = |at: usize| Band { low: EDGES[at], high: EDGES[at + 1], cases: 0, expected: 0.0, overflows: 0 };
        let mut all = Self { bands: std::array::from_fn(empty), squared_error: 0.0 };
        for (risk, overflowed) in cases {
            let band = &mut all.bands[EDGES[1..EDGES.len() - 1].partition_point(|&edge| edge <= risk)];
            band.cases += 1;
            band.expected += f64::from(risk);
            band.overflows += usize::from(overflowed);
            all.squared_error += (f64::from(risk) - f64::from(overflowed)).powi(2);
        }
        all
    }
}

impl Calibration {
    /// The bands in which any risk fell, from the lowest.
    pub fn bands(&self) -> impl Iterator<Item = &Band> {
        self.bands.iter().filter(|band| band.cases > 0)
    }

    /// All bands as one.
    pub fn total(&self) -> Band {
        let [first, rest @ ..] = self.bands;
        rest.iter().fold(first, |sum, band| Band {
            high: band.high,
            cases: sum.cases + band.cases,
            expected: sum.expected + band.expected,
            overflows: sum.overflows + band.overflows,
            ..sum
        })
    }

    /// The Brier score: the mean squared difference between a risk and its outcome.
    pub fn brier(&self) -> f64 {
        self.squared_error / self.total().cases as f64
    }
}
