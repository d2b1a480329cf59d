//! History into the store from a trace, and out of it as one.

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use plimsoll_core::contention::Ready;
use plimsoll_core::units::Slot;
use plimsoll_data::{Cluster, Grid, MEMORY_USED, Trace, Vm, limits};
use plimsoll_data::{Sample, optional_series, series};

use crate::arrival::open_slots;
use crate::clock::Clock;
use crate::config::Config;
use crate::sampler::Sampler;
use plimsoll_store::{Identity, Lock, Origin, Store};

/// What [`seed`] did.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Seeded {
    /// The VMs of the trace that were taken.
    pub vms: usize,
    /// The samples that were new.
    pub samples: usize,
    /// The samples of those VMs that are older than the retention period, or in the future.
    pub out_of_range: usize,
    /// The VMs of the trace that were left out, because this host does not know them.
    pub strangers: usize,
    /// The names of the VMs that run here and are not in the trace.
    pub unseeded: Vec<String>,
}

/// Adds `trace` to the history of an agent that is not running. Samples that are stored already stay as they are.
///
/// A VM of the trace is matched, by id or else by name, with one that runs here or has done so. Any other is left
/// out, unless `all` is set. With a `cluster` and Ready in the trace, demand is derived; otherwise it is usage.
pub fn seed(config: &Config, clock: Clock, trace: &Trace, cluster: Option<&Cluster>, all: bool) -> Result<Seeded> {
    let grid = trace.grid();
    let (theirs, ours) = (grid.step_seconds(), config.step_seconds);
    ensure!(theirs == ours, "the trace has a step of {theirs} s, and the agent one of {ours} s; give --step {ours}s");
    let lock = Lock::take(&config.state_dir)?;
    let mut store = Store::create(&lock, config.step_seconds, config.zone_name())?;
    let (_, now, survey) = Sampler::start(config, clock);
    let running: Vec<_> = survey.guests.iter().map(|(guest, _)| Identity::from(guest)).collect();
    let former: Vec<_> = store.vms()?.into_iter().filter(|vm| running.iter().all(|other| other.id != vm.id)).collect();
    let demand = cluster.map(|cluster| trace.clone().into_demand(cluster));
    let slots = open_slots(now, config);

    let mut seeded = Seeded::default();
    let (mut taken, mut in_range) = (Vec::new(), 0);
    let writer = store.write()?;
    for (vm, demand) in trace.vms().iter().zip(demand.as_ref().unwrap_or(trace).vms()) {
        let as_given =
            || Identity { id: vm.id.clone(), name: vm.name.clone(), vcpus: vm.vcpus, memory_gib: vm.memory_gib };
        let Some(identity) = find(vm, &running).or_else(|| find(vm, &former)).or_else(|| all.then(as_given)) else {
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
        seeded.samples += writer.add(&identity, now, &samples, Origin::Elsewhere)?;
        seeded.out_of_range += vm.samples() - samples.len();
        in_range += samples.len();
        taken.push(identity.id);
    }
    ensure!(
        !taken.is_empty(),
        "none of the trace's VMs is known on this host, by id or by name; --all takes them anyway"
    );
    ensure!(
        in_range > 0,
        "the trace runs from {} to {}, so none of it lies within the agent's `retention` before now",
        grid.time(0),
        grid.time(grid.len().saturating_sub(1))
    );
    writer.commit()?;
    seeded.vms = taken.len();
    seeded.unseeded = running.into_iter().filter(|vm| !taken.contains(&vm.id)).map(|vm| vm.name).collect();
    Ok(seeded)
}

/// A name counts only if the trace gives no id, and just one of `known` bears it.
fn find(vm: &Vm, known: &[Identity]) -> Option<Identity> {
    let mut namesakes = known.iter().filter(|other| vm.id == vm.name && other.name == vm.name);
    let by_name = namesakes.next().filter(|_| namesakes.next().is_none());
    known.iter().find(|other| other.id.eq_ignore_ascii_case(&vm.id)).or(by_name).cloned()
}

/// The stored usage, Ready and used memory from `from` until before `until`. The agent may be running.
///
/// Without `until` it ends now: a later sample was stamped by a clock that was ahead.
pub fn export(config: &Config, clock: &Clock, from: Option<Timestamp>, until: Option<Timestamp>) -> Result<Trace> {
    let store = Store::open(&config.state_dir, config.step_seconds)?;
    let span = store.span()?.context("the agent has stored no sample yet")?;
    let stored = Grid::new(*span.start(), config.step_seconds, (span.end().0 - span.start().0) as usize + 1)?;
    let start = from.map_or(0, |from| stored.count_before(from));
    let end = stored.count_before(until.unwrap_or(clock.wall() + config.step()));
    let (first, last) = (stored.time(0), stored.time(stored.len() - 1));
    if until.is_none() && end < stored.len() {
        tracing::warn!("left out the samples that are stamped in the future, up to {last}; --until takes them in");
    }
    ensure!(start < end, "there is no sample in that period: the history runs from {first} to {last}");
    let (grid, known) = (Grid::new(stored.slot(start), config.step_seconds, end - start)?, store.vms()?);
    ensure!(
        grid.len().saturating_mul(known.len()) <= limits::VALUES / 8,
        "the history runs from {first} to {last}, which is too long for one trace; give --from or --until"
    );
    let mut vms = Vec::new();
    for Identity { id, name, vcpus, memory_gib } in known {
        let (samples, origins): (Vec<_>, Vec<_>) =
            store.samples_with_origin(&id, grid.first()..=Slot(stored.slot(end).0 - 1))?.into_iter().unzip();
        let usage = series(grid, &samples, |sample| Some(sample.usage.get()));
        let used = optional_series(grid, &samples, |sample| sample.memory_gib);
        let extra = used.into_iter().map(|used| (MEMORY_USED.to_owned(), used)).collect();
        let mut vm = Vm { id, vcpus, memory_gib, extra, ..Vm::new(name, usage) };
        // Ready from another host would be read as this one's.
        let here: Vec<_> =
            samples.iter().zip(origins).filter(|(_, origin)| *origin == Origin::Here).map(|(s, _)| *s).collect();
        if let Some(first) = here.first().and_then(|sample| grid.index(sample.slot)) {
            vm.host.set(first, config.name.clone());
        }
        vm.ready = optional_series(grid, &here, |sample| sample.ready.map(Ready::get));
        vms.extend((!samples.is_empty()).then_some(vm));
    }
    Ok(Trace::new(grid, vms)?)
}
