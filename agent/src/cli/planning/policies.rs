//! Which policies a backtest runs, and at which settings.

use plimsoll_plan::{Detector, Fit, Order, Policy, Settings};

use super::{between, ceiling};

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Name {
    /// Weighs hosts against unmet demand and moves, from the models and joint history
    Risk,
    /// The same with no model, and blind to the time of day
    History,
    /// Never moves a VM
    Static,
    /// Keeps each host's present load below --threshold
    Threshold,
    /// Keeps each host's mean load of 10 hours, plus --sigmas standard deviations, below its cores
    NSigma,
    /// Expansion and merging as in Hammer et al., with first fit and the largest VM first
    Paper,
    /// Knows the future, and so shows what no forecast can beat
    Oracle,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Policies")]
pub(super) struct PolicyArgs {
    /// Run only this policy [default: all of them, or `risk` with --placements]
    #[arg(long, value_enum, value_name = "NAME", ignore_case = true)]
    pub(super) policy: Option<Name>,
    /// The ceiling on each host's risk of overflowing within 15 minutes
    #[arg(long, value_name = "P", default_value_t = Settings::default().risk, value_parser = ceiling)]
    risk: f32,
    /// The share of its cores that `threshold` lets a host use
    #[arg(long, value_name = "SHARE", default_value_t = 0.8, value_parser = between(0.01, 1.0))]
    threshold: f32,
    /// The standard deviations that `n-sigma` leaves room for
    #[arg(long, value_name = "N", default_value_t = 3.0, value_parser = between(0.0, 100.0))]
    sigmas: f32,
}

impl PolicyArgs {
    /// The settings of each row of the table. The first is the subject of the report.
    pub(super) fn rows(&self, base: &Settings) -> Vec<Settings> {
        let policy = |name: &Name| match name {
            Name::Risk => Policy::Risk,
            Name::History => Policy::History,
            Name::Static => Policy::Static,
            Name::Threshold => Policy::Threshold(self.threshold),
            Name::NSigma => Policy::NSigma(self.sigmas),
            Name::Paper => Policy::Paper(Order::Largest, Fit::First),
            Name::Oracle => Policy::Oracle,
        };
        let mut policies: Vec<Policy> = self.policy.iter().map(policy).collect();
        if policies.is_empty() {
            policies.extend(clap::ValueEnum::value_variants().iter().map(policy));
            let oracle = policies.len() - 1;
            policies.splice(oracle..oracle, [Detector::Mad, Detector::Iqr, Detector::Lr].map(Policy::CloudSim));
        }
        policies.into_iter().map(|policy| Settings { policy, risk: self.risk, ..base.clone() }).collect()
    }
}

/// The same policy at other values of the flag that sets it, for the report's curves.
pub(super) fn variations(row: &Settings) -> Vec<Settings> {
    let at_risk = |risk| Settings { risk, ..row.clone() };
    let under = |policy| Settings { policy, ..row.clone() };
    let mut others = match row.policy {
        Policy::Risk | Policy::History | Policy::Paper(..) => [0.005, 0.02, 0.1].map(at_risk).to_vec(),
        Policy::Threshold(_) => [0.4, 0.6, 0.8, 0.95].map(Policy::Threshold).map(under).to_vec(),
        Policy::NSigma(_) => [1.0, 2.0, 3.0, 5.0].map(Policy::NSigma).map(under).to_vec(),
        _ => Vec::new(),
    };
    others.retain(|other| other != row);
    others
}

/// The value of the flag that sets a policy, if one does.
pub(super) fn setting(settings: &Settings) -> Option<f32> {
    match settings.policy {
        Policy::Threshold(value) | Policy::NSigma(value) => Some(value),
        policy => policy.states_risk().then_some(settings.risk),
    }
}
