//! Reads the store back as a trace, for `import`, `why` and sizing.

use anyhow::Result;
use jiff::Timestamp;
use plimsoll_act::Site;
use plimsoll_data::{Grid, Trace};
use plimsoll_store::Store;

use crate::board::STEP;
use crate::sampling::Tally;

/// What a pilot has stored of this cluster from `from` until before `until`, or none if it has stored no sample.
pub fn stored_trace(site: &Site, from: Option<Timestamp>, until: Option<Timestamp>) -> Result<Option<Trace>> {
    if !site.history_folder().try_exists()? {
        return Ok(None);
    }
    let store = Store::open(&site.history_folder(), STEP)?;
    let tally = Tally::load(&store)?;
    let place = |vm: &mut plimsoll_data::Vm, grid: Grid, _| {
        for (at, (first, host)) in tally.stays(&vm.id).iter().enumerate() {
            let index = if at == 0 { 0 } else { first.0.saturating_sub(grid.first().0) as usize };
            if index < grid.len() {
                vm.host.set(index, host.clone());
            }
        }
    };
    store.span()?.map(|_| store.trace(STEP, [from, until], site.now(), place)).transpose()
}
