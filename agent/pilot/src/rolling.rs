//! Takes over a roll that no other run pursues, unless the pilot only watches.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use plimsoll_act::{PILOT, Roller};

use crate::Mode;
use crate::board::Shared;

const INTERVAL: Duration = Duration::from_secs(1);
/// A roll that cannot even be read must not fill the log.
const AFTER_A_FAULT: Duration = Duration::from_secs(300);

pub(crate) struct Rolling(pub(crate) Arc<Shared>);

impl Rolling {
    pub(crate) fn tick(&self) -> Duration {
        self.take_over()
            .inspect_err(|error| tracing::error!("cannot go on with the roll: {error:#}"))
            .map_or(AFTER_A_FAULT, |()| INTERVAL)
    }

    fn take_over(&self) -> Result<()> {
        let (shared, options) = (&self.0, &self.0.options);
        if options.mode == Mode::Watch || !shared.desk().roll()?.is_some_and(|roll| roll.may_advance()) {
            return Ok(());
        }
        let site = shared.world.site()?;
        let report = |news: &str| tracing::info!("{news}");
        if let Some(mut roller) = Roller::take(&site, PILOT, &report)? {
            roller.obeys_pause = true;
            roller.pursue(options.request(options.load()?.as_ref()))?;
        }
        Ok(())
    }
}
