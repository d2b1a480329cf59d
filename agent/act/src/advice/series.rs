//! Puts the samples that were gathered on one grid, as the trace that a plan is made on.

use std::borrow::Cow;
use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use plimsoll_core::contention::Ready;
use plimsoll_core::units::{Cores, Slot};
use plimsoll_data::{self as data, Cluster, DEFAULT_STEP_SECONDS, Grid, MEMORY_USED, Sample, Timeline, Trace, Vm};
use plimsoll_drivers::agents::window;
use plimsoll_host::api::HostState;
use plimsoll_model::contention::Placements;
use plimsoll_model::{Fitted, Kind, Models, Outcome};
use plimsoll_site::Guest;
use plimsoll_store::Stays;

use super::PlanError;
use super::history::Gathered;

/// Samples of one step as those of another: a finer one repeats them, and a coarser one takes their mean.
pub(super) fn regridded(samples: Vec<Sample>, from: u32, to: u32) -> Vec<Sample> {
    let end = |sample: &Sample| u64::from(sample.slot.0) * u64::from(from);
    let slot = |seconds: u64| (seconds / u64::from(to)) as u32;
    if to <= from {
        let within = |sample: Sample| {
            let slots = slot(end(&sample).saturating_sub(from.into())) + 1..=slot(end(&sample));
            slots.map(move |slot| Sample { slot: Slot(slot), ..sample })
        };
        return samples.into_iter().flat_map(within).collect();
    }
    let holder = |sample: &Sample| Slot(slot(end(sample) + u64::from(to) - 1));
    let merged = |all: &[Sample]| {
        let mean = |of: fn(&Sample) -> Cores| {
            Cores::saturating(all.iter().map(|it| of(it).get()).sum::<f32>() / all.len() as f32)
        };
        let memory_gib = all.iter().filter_map(|sample| sample.memory_gib).reduce(f32::max);
        Sample { slot: holder(&all[0]), usage: mean(|it| it.usage), demand: mean(|it| it.demand), memory_gib, ..all[0] }
    };
    samples.chunk_by(|a, b| holder(a) == holder(b)).map(merged).collect()
}

/// The guests' samples of the last two weeks, on their way to a trace.
pub(super) struct Series {
    pub(super) grid: Grid,
    with_memory: bool,
    /// Ready is learned from the load of the host that a VM was on at the time.
    pub(super) stays: Stays,
    /// For risk. The agents' own figure is the best, since they saw who shared the host.
    demand: Vec<Vm>,
    /// For learning Ready, which demand already contains.
    usage: Vec<Vm>,
    models: Models,
}

impl Series {
    pub(super) fn new(step: u32, zone: &TimeZone, now: Timestamp, cluster: &Cluster) -> Result<Self, PlanError> {
        let last = data::slot_at(now, step).0;
        let with_memory = cluster.rules.memory_overcommit > 1.0;
        let first = last.saturating_sub(window(step));
        let grid = Grid::new(Slot(first), step, (last - first + 1) as usize)
            .map_err(|error| PlanError::Forecasts(error.to_string()))?;
        Ok(Self {
            grid,
            with_memory,
            stays: Stays::new(),
            demand: Vec::new(),
            usage: Vec::new(),
            models: Models::new(Kind::Default, step, zone),
        })
    }

    pub(super) fn add(&mut self, guest: &Guest, samples: &[Sample], fitted: Option<&data::Fitted>) {
        let stays = self.stays.get(&guest.id).map_or(&[][..], Vec::as_slice);
        let mut hosts = Timeline::constant(stays.first().map_or(&guest.host, |(_, host)| host).clone());
        for (first, host) in stays {
            let begun = Timestamp::from_second((i64::from(first.0) - 1) * i64::from(DEFAULT_STEP_SECONDS) + 1);
            hosts.set(self.grid.count_before(begun.unwrap_or_default()), host.clone());
        }
        let vm = |load: fn(&Sample) -> Option<f32>| Vm {
            id: guest.id.clone(),
            vcpus: Some(guest.vcpus),
            host: hosts.clone(),
            ..Vm::new(&guest.name, data::series(self.grid, samples, load))
        };
        let used = data::optional_series(self.grid, samples, |sample| sample.memory_gib.filter(|_| self.with_memory));
        let extra = used.into_iter().map(|used| (MEMORY_USED.to_owned(), used)).collect();
        self.demand.push(Vm { extra, ..vm(|sample| Some(sample.demand.get())) });
        if let ready @ Some(_) = data::optional_series(self.grid, samples, |sample| sample.ready.map(Ready::get)) {
            self.usage.push(Vm { ready, ..vm(|sample| Some(sample.usage.get())) });
        }
        self.models.vms.extend(fitted.map(|fitted| {
            let outcome = if fitted.converged { Outcome::Converged } else { Outcome::Unconverged };
            (
                guest.id.clone(),
                Fitted {
                    outcome,
                    samples: fitted.samples as usize,
                    convergence: None,
                    intervals: Vec::new(),
                    model: fitted.model,
                },
            )
        }));
    }

    /// The trace begins with its first sample, as a file would.
    pub(super) fn finish(
        mut self,
        cluster: &Cluster,
        agents: BTreeMap<String, Result<HostState, String>>,
    ) -> Result<Gathered<'static>, PlanError> {
        let unusable = |error: &dyn std::fmt::Display| PlanError::Forecasts(error.to_string());
        let usage = Trace::new(self.grid, self.usage).map_err(|error| unusable(&error))?;
        let ready = Placements::learn(&usage, cluster, self.grid.len());
        let first = self.demand.iter().filter_map(|vm| Some(vm.lifetime()?.start)).min().unwrap_or(self.grid.len() - 1);
        for vm in &mut self.demand {
            vm.extra.values_mut().chain([&mut vm.usage]).for_each(|series| drop(series.drain(..first)));
        }
        let grid =
            Grid::new(Slot(self.grid.first().0 + first as u32), self.grid.step_seconds(), self.grid.len() - first);
        let demand =
            Trace::new(grid.map_err(|error| unusable(&error))?, self.demand).map_err(|error| unusable(&error))?;
        Ok(Gathered {
            demand: Cow::Owned(demand),
            ready,
            models: Some(Cow::Owned(self.models)),
            agents,
            notes: Vec::new(),
        })
    }
}
