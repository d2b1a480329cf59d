//! Which policies a backtest runs, and at which settings.

use clap::builder::{PossibleValue, PossibleValuesParser};
use plimsoll_plan::Settings;
use plimsoll_plan::policy::{CATALOG, Entry, Knobs};

use super::{between, ceiling};

#[derive(clap::Args)]
#[command(next_help_heading = "Policies")]
pub(super) struct PolicyArgs {
    /// Run only this policy [default: all of them, or `risk` with --placements]
    #[arg(long, value_name = "NAME", ignore_case = true, value_parser = names())]
    pub(super) policy: Option<String>,
    /// The ceiling on each host's risk of overflowing within 15 minutes
    #[arg(long, value_name = "P", default_value_t = Settings::default().risk, value_parser = ceiling)]
    risk: f32,
    /// The share of its cores that `threshold` lets a host use
    #[arg(long, value_name = "SHARE", default_value_t = 0.8, value_parser = between(0.01, 1.0))]
    threshold: f32,
    /// The standard deviations that `n-sigma` leaves room for
    #[arg(long, value_name = "N", default_value_t = 3.0, value_parser = between(0.0, 100.0))]
    sigmas: f32,
    /// The share of a host by which `balance` lets the fullest and the emptiest differ
    #[arg(long, value_name = "SHARE", default_value_t = 0.3, value_parser = between(0.01, 1.0))]
    imbalance: f32,
}

fn names() -> PossibleValuesParser {
    PossibleValuesParser::new(CATALOG.iter().map(|&Entry(name, about, _)| PossibleValue::new(name).help(about)))
}

impl PolicyArgs {
    /// The settings of each row of the table. The first is the subject of the report.
    pub(super) fn rows(&self, base: &Settings) -> Vec<Settings> {
        let knobs = Knobs { threshold: self.threshold, sigmas: self.sigmas, imbalance: self.imbalance };
        let chosen = CATALOG
            .iter()
            .filter(|Entry(name, ..)| self.policy.as_ref().is_none_or(|only| only.eq_ignore_ascii_case(name)));
        chosen.map(|Entry(.., make)| Settings { policy: make(&knobs), risk: self.risk, ..base.clone() }).collect()
    }
}
