//! What each VM's load may be, as one row of scenarios in millicores. A column means the same for every VM, so the
//! scenarios of any host, real or imagined, are the sum of its VMs' rows, and VMs that peak together show it.

mod layout;
mod past;
mod paths;

use std::borrow::Cow;

use jiff::tz::TimeZone;
use plimsoll_core::units::Moment;
use plimsoll_data::{Cluster, Trace};
use plimsoll_model::Models;
use plimsoll_model::contention::Placements;
use rayon::prelude::*;

use self::layout::Clock;
pub(crate) use self::layout::{Block, CHUNK, Layout, Origin, steps_in};
pub(crate) use self::past::Past;
use self::paths::Sampler;
pub(crate) use self::paths::{FRESH_LANES, Source};
use crate::gauge::{Gauge, Sum};
use crate::kernel::{self, Row};
use crate::{Fleet, Location, Power, Settings};

/// A VM is active above this load.
pub(crate) const ACTIVE_MILLICORES: i32 = (plimsoll_model::vector::ACTIVE_CORES * 1000.0) as i32;

/// Why there is no outlook.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OutlookError {
    /// The trace starts after the moment to plan for.
    #[error("the history has no sample yet at the time to plan for")]
    NoHistory,
    /// The policy samples models, and none were given.
    #[error("the policy `{0}` needs models")]
    NoModels(String),
    /// A Ready limit is set, and nothing can predict Ready.
    #[error("rules.ready_limit is set, but the history has no CPU Ready to learn from")]
    NoReady,
}

/// The scenarios of every VM of a [`Fleet`] at one moment.
pub struct Outlook {
    pub(crate) layout: Layout,
    rows: Vec<i32>,
    /// The highest column of each row.
    pub(crate) highest: Vec<i32>,
    /// Each VM's probability of being active at the horizon, by its model.
    pub(crate) active: Vec<f32>,
    /// Where each VM's paths come from, to draw fresh ones.
    pub(crate) sources: Vec<Source>,
    pub(crate) ready: Placements,
}

impl Outlook {
    /// The outlook at `fleet.now`, from a trace of usage. No later sample is read, except by the oracle.
    ///
    /// VMs are matched by id. One that has no history or is stale counts at all its vCPUs, and one that has no model
    /// gets a cautious one.
    ///
    /// # Errors
    /// If the policy or the rules need something that is missing.
    pub fn new(
        trace: &Trace,
        cluster: &Cluster,
        models: Option<&Models>,
        fleet: &Fleet,
        settings: &Settings,
    ) -> Result<Self, OutlookError> {
        let grid = trace.grid();
        let elapsed = fleet.now.as_second() - grid.time(0).as_second();
        let at = usize::try_from(elapsed).ok().filter(|_| !grid.is_empty()).ok_or(OutlookError::NoHistory)?;
        let at = at / grid.step_seconds() as usize;
        let demand = demand_of(trace, cluster);
        let mut observer = Observer::new(&demand, cluster.zone(), fleet, std::slice::from_ref(settings));
        observer.learn_ready(Placements::learn(trace, cluster, grid.len().min(at + 1)), fleet)?;
        observer.use_models(models)?;
        Ok(observer.outlook(at, fleet))
    }

    /// The risk that a plan would state for a host under the fleet's placement; none under a policy that states none.
    pub fn risk(&self, fleet: &Fleet, host: usize, settings: &Settings) -> Option<f32> {
        let (gauge, mut sum) = (Gauge::new(fleet, self, settings), Sum::new(&self.layout));
        for vm in (0..fleet.vms.len()).filter(|&vm| fleet.vms[vm].location.host() == Some(host)) {
            gauge.add(&mut sum, self.joining(vm));
        }
        let is_known = settings.policy.states_risk() && fleet.hosts[host].power != Power::Unknown;
        is_known.then(|| gauge.settle(fleet.hosts[host].cores, &mut sum).level)
    }

    /// Replaces each VM's probability of being active. The paper's experiments take it from the hidden state.
    #[must_use]
    pub fn with_activity(self, active: Vec<f32>) -> Self {
        Self { active, ..self }
    }

    /// Replaces the curves from which Ready is predicted, for a caller whose trace holds none.
    #[must_use]
    pub fn with_ready(self, ready: Placements) -> Self {
        Self { ready, ..self }
    }

    pub(crate) fn row(&self, vm: usize) -> &[i32] {
        &self.rows[vm * self.layout.len..][..self.layout.len]
    }

    pub(crate) fn joining(&self, vm: usize) -> Row<'_> {
        Row::joining(self.row(vm), self.highest[vm])
    }

    /// A VM's latest load, in millicores.
    pub(crate) fn present(&self, vm: usize) -> i32 {
        self.row(vm)[self.layout.present.start]
    }
}

/// A trace of usage as one of demand. Without Ready the two are the same.
pub(crate) fn demand_of<'a>(trace: &'a Trace, cluster: &Cluster) -> Cow<'a, Trace> {
    if trace.has_ready() { Cow::Owned(trace.clone().into_demand(cluster)) } else { Cow::Borrowed(trace) }
}

/// Follows a trace of demand through time, and gives the [`Outlook`] at each moment. Live planning asks it once, and
/// a replay again and again.
pub struct Observer<'a> {
    trace: &'a Trace,
    zone: TimeZone,
    clock: Clock,
    /// One for each VM of the fleet.
    pub(crate) pasts: Vec<Past>,
    sampler: Option<Sampler>,
    seed: u32,
    ready: Placements,
}

impl<'a> Observer<'a> {
    /// An observer for all of `settings` at once, which must agree on horizon, move time and seed.
    ///
    /// # Panics
    /// If `settings` is empty.
    pub fn new(trace: &'a Trace, zone: TimeZone, fleet: &Fleet, settings: &[Settings]) -> Self {
        let clock = Clock::new(trace.grid().step_seconds(), fleet, settings);
        let pasts = fleet.vms.par_iter().map(|vm| Past::new(trace, vm)).collect();
        Self { trace, zone, clock, pasts, sampler: None, seed: settings[0].seed, ready: Placements::default() }
    }

    /// Samples these models from now on.
    ///
    /// # Errors
    /// If there are none, and a policy needs them.
    pub fn use_models(&mut self, models: Option<&Models>) -> Result<(), OutlookError> {
        if let Some(policy) = self.clock.modelled() {
            let models = models.ok_or_else(|| OutlookError::NoModels(policy.to_string()))?;
            self.sampler = Some(Sampler::new(models, self.trace, &self.pasts));
        }
        Ok(())
    }

    pub(crate) fn learn_ready(&mut self, ready: Placements, fleet: &Fleet) -> Result<(), OutlookError> {
        if ready.is_empty() && fleet.rules.ready_limit.is_some() {
            return Err(OutlookError::NoReady);
        }
        self.ready = ready;
        Ok(())
    }

    /// The outlook after the sample at index `at`, which must not go back in time.
    pub fn outlook(&mut self, at: usize, fleet: &Fleet) -> Outlook {
        let grid = self.trace.grid();
        let moment = |index: usize| -> Moment { grid.moment(index, &self.zone) };
        let layout = Layout::new(&self.clock, at, moment);
        if let Some(sampler) = &mut self.sampler {
            sampler.advance(self.trace, &self.zone, &self.pasts, at, &self.clock);
        }
        let now = moment(at);
        let mut rows = vec![0; layout.len * fleet.vms.len()];
        let (sources, (active, highest)) = (rows.par_chunks_mut(layout.len).enumerate().with_min_len(32))
            .map(|(vm, row)| {
                let past = &self.pasts[vm];
                let source = if fleet.vms[vm].location == Location::Absent {
                    Source::Steady(0)
                } else if !past.is_known(self.trace, at) {
                    row.fill(past.width);
                    Source::Steady(past.width)
                } else {
                    past.describe(at, &self.clock, &layout, row);
                    let steady = Source::Steady(row[layout.present.start]);
                    self.sampler.as_ref().map_or(steady, |sampler| sampler.source(vm, self.seed, now))
                };
                let active = source.describe(&self.clock, &layout, row);
                (source, (active, kernel::highest(row)))
            })
            .unzip();
        Outlook { layout, rows, highest, active, sources, ready: self.ready.clone() }
    }
}
