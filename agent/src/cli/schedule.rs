//! When a replay answers, and how far ahead: the flags that `forecast`, `risk` and `evaluate` share.

use anyhow::{Result, ensure};
use jiff::tz::TimeZone;
use plimsoll_core::sampler::MAX_STEPS;
use plimsoll_data::{Grid, STALE_SECONDS};
use plimsoll_model::FORECAST_SECONDS;

use super::input::{Period, Time};

#[derive(clap::Args)]
pub(crate) struct ScheduleArgs {
    /// Answer from this time on, and not only at the last sample
    #[arg(long, value_name = "TIME")]
    pub(crate) from: Option<Time>,
    /// Time between answers [default: 15m, or the next whole step]
    #[arg(long, value_name = "DURATION", requires = "from")]
    every: Option<Period>,
    /// How far to look ahead: up to 2h for a forecast, and 16 steps for a risk [default: 15m]
    #[arg(long, value_name = "DURATION")]
    horizon: Option<Period>,
    /// How long a VM may go without a sample before its load is unknown
    #[arg(long, value_name = "DURATION", default_value_t = Period::from_seconds(STALE_SECONDS))]
    stale: Period,
}

/// The same in steps. `from` is an index of the trace.
#[derive(Clone, Copy)]
pub(crate) struct Schedule {
    pub(crate) from: usize,
    pub(crate) every: usize,
    pub(crate) horizon: usize,
    pub(crate) stale: u32,
}

impl ScheduleArgs {
    /// The schedule of risks.
    pub(crate) fn on(&self, grid: Grid, zone: &TimeZone) -> Result<Schedule> {
        self.within(MAX_STEPS, grid, zone)
    }

    /// The schedule of forecasts, which may look further.
    pub(crate) fn of_forecasts(&self, grid: Grid, zone: &TimeZone) -> Result<Schedule> {
        self.within(MAX_STEPS.max(FORECAST_SECONDS.div_ceil(grid.step_seconds()) as usize), grid, zone)
    }

    fn within(&self, most_steps: usize, grid: Grid, zone: &TimeZone) -> Result<Schedule> {
        let quarter_hour = 900_u32.div_ceil(grid.step_seconds()) as usize;
        let every = self.every.map_or(Ok(quarter_hour), |every| every.steps(grid, "--every"))?;
        let horizon =
            self.horizon.map_or(Ok(quarter_hour.min(MAX_STEPS)), |horizon| horizon.steps(grid, "--horizon"))?;
        ensure!(horizon <= most_steps, "--horizon is {horizon} steps, and may be at most {most_steps}");
        if self.horizon.is_none() && horizon < quarter_hour {
            tracing::warn!("the horizon is {MAX_STEPS} steps, which at this step is less than 15 minutes");
        }
        let from = self.from.map_or(Ok(grid.len().saturating_sub(1)), |from| from.first_index(grid, zone))?;
        Ok(Schedule { from, every, horizon, stale: self.stale.seconds().div_ceil(grid.step_seconds()) })
    }
}
