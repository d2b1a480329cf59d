//! History into the store from a trace, and out of it as one.

use std::ops::RangeInclusive;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use plimsoll_core::contention::Ready;
use plimsoll_core::units::Slot;
use plimsoll_data::{Directory, Grid, MEMORY_USED, Sample, Trace, Vm, limits, optional_series, series};

use crate::{Identity, Origin, Store};

/// What [`Store::seed`] did.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Seeded {
    /// The VMs of the trace that were taken.
    pub vms: usize,
    /// The samples that were new.
    pub samples: usize,
    /// The samples of those VMs that are older than the retention period, or in the future.
    pub out_of_range: usize,
    /// The VMs of the trace that were left out, because they are not known here.
    pub strangers: usize,
    /// The names of the VMs that run here and are not in the trace.
    pub unseeded: Vec<String>,
}

impl Store {
    /// Adds the samples of `trace` that lie in `slots`, with their `demand`. Stored samples stay as they are.
    ///
    /// A VM of the trace is matched with one that is `running`, or else has history here. Any other is left out, unless
    /// `all` is set.
    pub fn seed(
        &mut self,
        [trace, demand]: [&Trace; 2],
        running: &[Identity],
        slots: RangeInclusive<Slot>,
        all: bool,
    ) -> Result<Seeded> {
        let (grid, mut former) = (trace.grid(), self.vms()?);
        former.retain(|vm| running.iter().all(|other| other.id != vm.id));
        let [as_running, as_former] = [running, &former].map(|known| {
            let directory = Directory::new(known.iter().map(|vm| (&*vm.id, &*vm.name)));
            directory.pair(trace.vms().iter().map(|vm| (&*vm.id, &*vm.name)))
        });
        let (mut seeded, mut in_range) = (Seeded::default(), 0);
        for (at, (vm, demand)) in trace.vms().iter().zip(demand.vms()).enumerate() {
            let known = as_running[at].map(|at| &running[at]).or(as_former[at].map(|at| &former[at]));
            let as_given =
                || Identity { id: vm.id.clone(), name: vm.name.clone(), vcpus: vm.vcpus, memory_gib: vm.memory_gib };
            let Some(identity) = known.cloned().or_else(|| all.then(as_given)) else {
                seeded.strangers += 1;
                continue;
            };
            let sample = |index| {
                let ready = vm.ready.as_ref().and_then(|ready: &Vec<f32>| Ready::try_from(*ready.get(index)?).ok());
                let (usage, demand) = (vm.sample(index)?, demand.sample(index)?);
                // A trace's used memory may be the guest's own figure, which overcommit must not rest on.
                Some(Sample { slot: grid.slot(index), usage, demand, ready, memory_gib: None })
            };
            let samples: Vec<_> =
                (0..grid.len()).filter_map(sample).filter(|sample| slots.contains(&sample.slot)).collect();
            // One VM at a time, so that a large trace does not keep the samples of a running pilot waiting.
            if !samples.is_empty() {
                let writer = self.write()?;
                seeded.samples += writer.add(&identity, *slots.end(), &samples, Origin::Elsewhere)?;
                writer.commit()?;
            }
            seeded.out_of_range += vm.samples() - samples.len();
            seeded.vms += 1;
            in_range += samples.len();
        }
        ensure!(
            in_range > 0 || seeded.vms == 0,
            "the trace runs from {} to {}, so none of it lies within the `retention` before now",
            grid.time(0),
            grid.time(grid.len().saturating_sub(1))
        );
        let unseeded = running.iter().enumerate().filter(|(at, _)| !as_running.contains(&Some(*at)));
        Ok(Seeded { unseeded: unseeded.map(|(_, vm)| vm.name.clone()).collect(), ..seeded })
    }

    /// The stored usage, Ready and used memory from `from` until before `until`. Without `until` it ends `now`: a later
    /// sample was stamped by a clock that was ahead.
    ///
    /// `place` sets each VM's hosts. It is given the index of the first sample that was measured here.
    pub fn trace(
        &self,
        step_seconds: u32,
        [from, until]: [Option<Timestamp>; 2],
        now: Timestamp,
        place: impl Fn(&mut Vm, Grid, Option<usize>),
    ) -> Result<Trace> {
        let span = self.span()?.context("no sample has been stored yet")?;
        let stored = Grid::new(*span.start(), step_seconds, (span.end().0 - span.start().0) as usize + 1)?;
        let start = from.map_or(0, |from| stored.count_before(from));
        let end = stored.count_before(until.unwrap_or(now + jiff::SignedDuration::from_secs(step_seconds.into())));
        let first = stored.time(0);
        let last = stored.time(stored.len() - 1);
        if until.is_none() && end < stored.len() {
            tracing::warn!("left out the samples that are stamped in the future, up to {last}; --until takes them in");
        }
        ensure!(start < end, "there is no sample in that period: the history runs from {first} to {last}");
        let grid = Grid::new(stored.slot(start), step_seconds, end - start)?;
        let known = self.vms()?;
        ensure!(
            grid.len().saturating_mul(known.len()) <= limits::VALUES / 8,
            "the history runs from {first} to {last}, which is too long for one trace; give --from or --until"
        );
        let mut vms = Vec::new();
        for Identity { id, name, vcpus, memory_gib } in known {
            let (samples, origins): (Vec<_>, Vec<_>) =
                self.samples_with_origin(&id, grid.first()..=Slot(stored.slot(end).0 - 1))?.into_iter().unzip();
            let usage = series(grid, &samples, |sample| Some(sample.usage.get()));
            let used = optional_series(grid, &samples, |sample| sample.memory_gib);
            let extra = used.into_iter().map(|used| (MEMORY_USED.to_owned(), used)).collect();
            let mut vm = Vm { id, vcpus, memory_gib, extra, ..Vm::new(name, usage) };
            // Ready from another host would be read as this one's.
            let here: Vec<_> =
                samples.iter().zip(origins).filter(|(_, origin)| *origin == Origin::Here).map(|(s, _)| *s).collect();
            place(&mut vm, grid, here.first().and_then(|sample| grid.index(sample.slot)));
            vm.ready = optional_series(grid, &here, |sample| sample.ready.map(Ready::get));
            vms.extend((!samples.is_empty()).then_some(vm));
        }
        Ok(Trace::new(grid, vms)?)
    }
}
