//! Fitted models against loads whose truth is known.

mod coverage;
mod far;
mod field;
mod predictor;
mod refit;
mod select;
mod shifts;
mod tracker;

use jiff::tz::TimeZone;
use plimsoll_core::units::Moment;
use plimsoll_data::Grid;
use plimsoll_model::{Fitted, History, Kind, fit_vm};

const DAY: usize = 288;

/// Five-minute steps in Oslo, from midnight on Monday 2026-03-16. The clocks go forward on the second Sunday.
fn moments(days: usize) -> Vec<Moment> {
    let grid = Grid::starting("2026-03-15T23:00:00Z".parse().unwrap(), 300, days * DAY).unwrap();
    grid.moments(&TimeZone::get("Europe/Oslo").unwrap())
}

/// The first `end` samples of a VM with four vCPUs.
fn history<'a>(samples: &'a [f32], moments: &'a [Moment], end: usize) -> History<'a> {
    History { samples: &samples[..end], moments: &moments[..end], vcpus: Some(4) }
}

fn fitted(history: History, kind: Kind) -> Fitted {
    fit_vm("vm", &history, kind, 1).fitted
}
