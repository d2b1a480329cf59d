//! Collects the scores of the simple rules, and then of each model as it is fitted.

use plimsoll_data::Trace;
use rayon::prelude::*;

use super::{Calibration, HostLoad, Losses, Method, RiskRule, Trial};
use crate::{Kind, Models, ModelsError};

/// One rule or model, and its scores. Rules come first, and the first of all is the baseline of ratios.
pub struct Entrant<T> {
    pub name: &'static str,
    pub is_rule: bool,
    pub scores: T,
}

/// By VM, and within it by step of the horizon.
pub struct FleetLosses(pub Vec<Vec<Losses>>);

impl FleetLosses {
    pub fn total(&self, step: usize) -> Losses {
        self.0.iter().map(|vm| vm[step]).sum()
    }
}

/// Every entrant's forecasts of a fleet.
pub struct Forecasts<'a> {
    pub trace: &'a Trace,
    trial: Trial<'a>,
    /// The positions in the trace of the VMs that are scored.
    pub vms: Vec<usize>,
    pub entrants: Vec<Entrant<FleetLosses>>,
}

impl<'a> Forecasts<'a> {
    pub fn by_rules(trace: &'a Trace, trial: Trial<'a>, vms: Vec<usize>) -> Self {
        let mut all = Self { trace, trial, vms, entrants: Vec::new() };
        let rules = [
            ("last value", Method::LastValue),
            ("yesterday", Method::Yesterday),
            ("median of three", Method::MedianOfThree),
        ];
        for (name, rule) in rules {
            let scores = FleetLosses(all.vms.par_iter().map(|&vm| all.losses(vm, rule)).collect());
            all.entrants.push(Entrant { name, is_rule: true, scores });
        }
        all
    }

    /// `progress` is called after each VM.
    pub fn add_models(&mut self, models: &Models, progress: &(dyn Fn() + Sync)) -> Result<(), ModelsError> {
        let of_vm = |&vm: &usize| {
            let losses = self.losses(vm, Method::Model(models.model(&self.trace.vms()[vm].id)?));
            progress();
            Ok(losses)
        };
        let scores = FleetLosses(self.vms.par_iter().map(of_vm).collect::<Result<_, ModelsError>>()?);
        self.entrants.push(Entrant { name: models.kind.name(), is_rule: false, scores });
        Ok(())
    }

    fn losses(&self, vm: usize, method: Method) -> Vec<Losses> {
        self.trial.forecasts(&self.trace.vms()[vm], method).iter().map(|cases| Losses::of(cases)).collect()
    }

    pub fn has_cases(&self) -> bool {
        self.steps().any(|(step, _)| self.entrants[0].scores.total(step).cases() > 0)
    }

    /// The steps that are reported, each with its minutes ahead: the first and the last of the horizon.
    pub fn steps(&self) -> impl Iterator<Item = (usize, f64)> + use<> {
        let minutes = f64::from(self.trace.grid().step_seconds()) / 60.0;
        let last = self.trial.horizon - 1;
        (0..=last).step_by(last.max(1)).map(move |step| (step, (step + 1) as f64 * minutes))
    }
}

/// Each list holds every decision of one host, then of the next.
pub struct Risks {
    /// How far they look ahead.
    pub minutes: f64,
    overflows: Vec<Option<bool>>,
    said: Vec<Entrant<Vec<Option<f32>>>>,
}

impl Risks {
    pub fn by_rules(hosts: &[HostLoad], trial: Trial) -> Self {
        let by_rule = |rule: RiskRule| {
            let scores = hosts.iter().flat_map(|host| host.risks(&trial, rule)).collect();
            Entrant { name: rule.name(), is_rule: true, scores }
        };
        let overflows = hosts.iter().flat_map(|host| host.overflows(&trial)).collect();
        let step_seconds = trial.moments.first().map_or(0, |moment| moment.step_seconds());
        let minutes = trial.horizon as f64 * f64::from(step_seconds) / 60.0;
        Self { minutes, overflows, said: RiskRule::ALL.map(by_rule).into() }
    }

    pub fn add_model(&mut self, kind: Kind, by_host: Vec<Vec<Option<f32>>>) {
        self.said.push(Entrant { name: kind.name(), is_rule: false, scores: by_host.concat() });
    }

    /// Scored on the decisions whose outcome is known, and for which every entrant has an answer.
    pub fn entrants(&self) -> Vec<Entrant<Calibration>> {
        let answered = |at: usize| self.said.iter().all(|entrant| entrant.scores[at].is_some());
        let calibrated = |&Entrant { name, is_rule, ref scores }: &Entrant<Vec<Option<f32>>>| {
            let cases =
                (0..scores.len()).filter(|&at| answered(at)).filter_map(|at| scores[at].zip(self.overflows[at]));
            Entrant { name, is_rule, scores: cases.collect() }
        };
        self.said.iter().map(calibrated).collect()
    }
}
