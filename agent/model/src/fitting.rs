//! Chooses the fitter for a VM, falls back where there is too little to fit, and fits a fleet in parallel.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use jiff::tz::TimeZone;
use plimsoll_core::forecast::Mixture;
use plimsoll_core::model::{Model, Parameters, Response};
use plimsoll_core::sampler::vm_key;
use plimsoll_data::Trace;
use rand::SeedableRng;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::mcmc::{Convergence, Draws, Interval, Random};
use crate::{History, Models, Tracker, autoregressive, paper, switching};

/// With fewer samples than this, a VM gets the cautious model.
pub const LEAST_SAMPLES: usize = 72;

/// A model forecasts poorly if its error over this many of the last samples exceeds this multiple of the last value's,
/// by more than this many cores on average.
const JUDGED_SAMPLES: usize = 576;
const POOR_RATIO: f32 = 1.1;
const HARMLESS_CORES: f32 = 0.001;

/// Which member of the model family to fit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// One to three states and heavy tails, with transitions that follow the clock and the VM's recent samples.
    #[default]
    Default,
    /// The two-state model of Hammer et al.
    Paper,
    /// First-order autoregression.
    Ar1,
    /// Second-order autoregression.
    Ar2,
}

impl Kind {
    /// Every kind, from the simplest.
    pub const ALL: [Self; 4] = [Self::Ar1, Self::Ar2, Self::Paper, Self::Default];

    /// Its name on the command line and in files.
    pub fn name(self) -> &'static str {
        match self {
            Self::Default => "default",
            Self::Paper => "paper",
            Self::Ar1 => "ar1",
            Self::Ar2 => "ar2",
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Kind {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let kind = Self::ALL.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(text));
        kind.ok_or("expected default, paper, ar1 or ar2")
    }
}

/// Where a VM's model came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// The chains agree, and the model is their posterior mean.
    Converged,
    /// The chains do not agree, and the model is the mean of the most probable one.
    Unconverged,
    /// The load never changed, so there is no second state to find.
    Constant,
    /// Fewer than [`LEAST_SAMPLES`] samples: the cautious model.
    TooLittleData,
    /// The fit gave numbers that core refuses: the cautious model.
    Failed,
}

impl Outcome {
    /// Its name in tables and files.
    pub fn name(self) -> &'static str {
        match self {
            Self::Converged => "converged",
            Self::Unconverged => "unconverged",
            Self::Constant => "constant",
            Self::TooLittleData => "too_little_data",
            Self::Failed => "failed",
        }
    }
}

/// One VM's model, and how far to trust it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fitted {
    /// Where the model came from.
    pub outcome: Outcome,
    /// The samples that it was fitted on.
    pub samples: usize,
    /// How well the chains agree, if any were run.
    pub convergence: Option<Convergence>,
    /// The posterior of each parameter.
    pub intervals: Vec<Interval>,
    /// The model.
    pub model: Model,
}

impl Fitted {
    /// What went wrong and what follows from it, if the user should be told. `history` is what was fitted.
    pub fn warning(&self, history: &History) -> Option<&'static str> {
        match self.outcome {
            Outcome::Converged | Outcome::Constant => None,
            Outcome::Unconverged => forecasts_poorly(&self.model, history).then_some(
                "did not converge, and forecast worse than the last sample does; fit on more history, or with another --seed",
            ),
            Outcome::TooLittleData => Some("had too few samples; the cautious model, which may fill every vCPU, is used"),
            Outcome::Failed => Some("gave no stable fit; the cautious model, which may fill every vCPU, is used"),
        }
    }
}

/// Whether the model's median was clearly further off than the last value, at the end of `history`.
fn forecasts_poorly(model: &Model, history: &History) -> bool {
    let present: Vec<_> = history.present().collect();
    let mut tracker = Tracker::new("", model);
    let mut ours = 0.0;
    let mut last_value = 0.0;
    for (at, (&(moment, load), (_, next))) in present.iter().zip(present.iter().skip(1)).enumerate() {
        tracker.observe(moment, Some(load));
        if at + JUDGED_SAMPLES >= present.len() {
            ours += (Mixture::new(model, tracker.filter(), moment).quantile(0.5).get() - next.get()).abs();
            last_value += POOR_RATIO * (load.get() - next.get()).abs() + HARMLESS_CORES;
        }
    }
    ours > last_value
}

/// A fitted model with the draws behind it.
#[derive(Clone, Debug)]
pub struct Fit {
    /// What is stored.
    pub fitted: Fitted,
    /// The chains after warm-up; empty for a fallback.
    pub draws: Draws,
}

/// What a fitter returns.
pub(crate) struct Posterior {
    pub(crate) parameters: Parameters,
    pub(crate) response: Option<Response>,
    pub(crate) draws: Draws,
    pub(crate) convergence: Convergence,
}

/// Fits one VM. It always gives a model: see [`Outcome`]. The result depends only on the arguments.
pub fn fit_vm(id: &str, history: &History, kind: Kind, seed: u64) -> Fit {
    refit_vm(id, history, kind, seed, None)
}

/// A fit that converged, from which the next may start.
#[derive(Clone, Copy, Debug)]
pub struct LastFit<'a> {
    /// Its model.
    pub model: &'a Model,
    /// The samples that it was fitted on.
    pub samples: usize,
}

/// As [`fit_vm`], but the default model's search starts from the VM's `last` fit where that still suits it. A history
/// that has grown by half may show states that the last could not, and is searched afresh.
pub fn refit_vm(id: &str, history: &History, kind: Kind, seed: u64, last: Option<LastFit>) -> Fit {
    let samples = history.present().count();
    let cautious = |outcome| Fit {
        fitted: Fitted {
            outcome,
            samples,
            convergence: None,
            intervals: vec![],
            model: Model::cautious(history.cap()),
        },
        draws: Draws::default(),
    };
    if samples < LEAST_SAMPLES {
        return cautious(Outcome::TooLittleData);
    }
    let random = &mut Random::seed_from_u64(seed ^ vm_key(id));
    let first = history.present().next().map(|(_, load)| load);
    let constant = history.present().all(|(_, load)| Some(load) == first);
    let last = last.filter(|last| 2 * samples < 3 * last.samples).map(|last| last.model);
    let Posterior { parameters, response, draws, convergence } = match kind {
        Kind::Default => switching::fit(history, last, random),
        Kind::Paper if !constant => paper::fit(history, random),
        Kind::Ar2 => autoregressive::fit(history, 2, random),
        _ => autoregressive::fit(history, 1, random),
    };
    let outcome = match convergence.is_reached() {
        _ if constant => Outcome::Constant,
        true => Outcome::Converged,
        false => Outcome::Unconverged,
    };
    let checked =
        Model::try_from(parameters).and_then(|plain| response.map_or(Ok(plain), |it| plain.with_response(it)));
    let Ok(model) = checked else { return cautious(Outcome::Failed) };
    Fit {
        fitted: Fitted { outcome, samples, convergence: Some(convergence), intervals: draws.intervals(), model },
        draws,
    }
}

/// Fits every VM of a trace on its samples at `indices`, in parallel. `done` is called once for each VM.
pub fn fit_trace(
    trace: &Trace,
    indices: Range<usize>,
    zone: &TimeZone,
    kind: Kind,
    seed: u64,
    done: &(dyn Fn() + Sync),
) -> Models {
    refit_trace(trace, indices, &Models::new(kind, trace.grid().step_seconds(), zone), seed, done)
}

/// As [`fit_trace`], with the kind and the zone of the `last` models. Each VM starts from its own, if that converged.
pub fn refit_trace(trace: &Trace, indices: Range<usize>, last: &Models, seed: u64, done: &(dyn Fn() + Sync)) -> Models {
    let moments = trace.grid().moments(&last.timezone);
    let fit = |vm: &plimsoll_data::Vm| {
        let history = History::of(vm, &moments, indices.clone());
        let converged = last.vms.get(&vm.id).filter(|fitted| fitted.outcome == Outcome::Converged);
        let start = converged.map(|fitted| LastFit { model: &fitted.model, samples: fitted.samples });
        let fitted = refit_vm(&vm.id, &history, last.kind, seed, start).fitted;
        done();
        (vm.id.clone(), fitted)
    };
    let mut models = Models::new(last.kind, trace.grid().step_seconds(), &last.timezone);
    models.until = Some(trace.grid().time(indices.end));
    models.vms = trace.vms().par_iter().with_max_len(1).map(fit).collect();
    models
}
