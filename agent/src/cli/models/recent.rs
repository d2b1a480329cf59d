//! The models that a command fits for itself when it is given none.

use jiff::tz::TimeZone;
use plimsoll_data::Trace;
use plimsoll_model::{Kind, Models, fit_trace};

use crate::cli::output::progress;

/// Older samples say little about a VM as it is now, and only make the fit slow.
const FITTED_SECONDS: u32 = 28 * 86_400;

/// Models fitted to the weeks of a trace of demand before the index `end`.
pub(crate) fn fit_before(demand: &Trace, end: usize, zone: &TimeZone, kind: Kind, seed: u64) -> Models {
    let bar = progress(&format!("Fitting {kind}"), demand.vms().len());
    let start = end.saturating_sub((FITTED_SECONDS / demand.grid().step_seconds()) as usize);
    fit_trace(demand, start..end, zone, kind, seed, &|| bar.inc(1))
}
