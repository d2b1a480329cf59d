//! Which policies a backtest runs, and at which settings.

use clap::builder::{PossibleValue, PossibleValuesParser};
use plimsoll_plan::Settings;
use plimsoll_plan::policy::{CATALOG, Entry, Knobs, PRACTICAL, Proxmox};

use super::{between, ceiling};

#[derive(clap::Args)]
#[command(next_help_heading = "Policies")]
pub(super) struct PolicyArgs {
    /// Run only this policy [default: all; with --report those that an operator could run; with --placements `risk`]
    #[arg(long, value_name = "NAME", ignore_case = true, value_parser = names())]
    pub(super) policy: Option<String>,
    /// The ceiling on each host's risk of overflowing within 15 minutes
    #[arg(long, value_name = "P", default_value_t = Settings::default().risk, value_parser = ceiling)]
    risk: f32,
    /// The share of its cores that `threshold` lets a host use
    #[arg(long, value_name = "SHARE", default_value_t = Knobs::default().threshold, value_parser = between(0.01, 1.0))]
    threshold: f32,
    /// The standard deviations that `n-sigma` leaves room for
    #[arg(long, value_name = "N", default_value_t = Knobs::default().sigmas, value_parser = between(0.0, 100.0))]
    sigmas: f32,
    /// The share of a host by which `balance` lets the fullest and the emptiest differ
    #[arg(long, value_name = "SHARE", default_value_t = Knobs::default().imbalance, value_parser = between(0.01, 1.0))]
    imbalance: f32,
    /// The imbalance from which `proxmox` moves a VM
    #[arg(long, value_name = "SHARE", default_value_t = Knobs::default().proxmox.threshold, value_parser = between(0.0, 1.0))]
    proxmox_threshold: f32,
    /// The share of the imbalance that such a move must take away
    #[arg(long, value_name = "SHARE", default_value_t = Knobs::default().proxmox.margin, value_parser = between(0.001, 1.0))]
    proxmox_margin: f32,
}

const ALL: &str = "all";

fn names() -> PossibleValuesParser {
    let all = PossibleValue::new(ALL).help("Every one of these");
    PossibleValuesParser::new(
        CATALOG.iter().map(|&Entry(name, about, _)| PossibleValue::new(name).help(about)).chain([all]),
    )
}

impl PolicyArgs {
    /// The settings of each row of the table. The first is the subject of the report.
    pub(super) fn rows(&self, base: &Settings, is_for_a_report: bool) -> Vec<Settings> {
        let proxmox = Proxmox { threshold: self.proxmox_threshold, margin: self.proxmox_margin };
        let knobs = Knobs { threshold: self.threshold, sigmas: self.sigmas, imbalance: self.imbalance, proxmox };
        let chosen = CATALOG.iter().filter(|Entry(name, ..)| match &self.policy {
            Some(only) => only.eq_ignore_ascii_case(name) || only.eq_ignore_ascii_case(ALL),
            None => !is_for_a_report || PRACTICAL.contains(name),
        });
        chosen.map(|Entry(.., make)| Settings { policy: make(&knobs), risk: self.risk, ..base.clone() }).collect()
    }
}
