//! Seeds and exports the history of this host's agent.

use anyhow::{Result, ensure};
use jiff::Timestamp;
use plimsoll_data::{Cluster, Trace};
use plimsoll_store::{Identity, Lock, Seeded, Store};

use crate::arrival::open_slots;
use crate::clock::Clock;
use crate::config::Config;
use crate::sampler::Sampler;

/// Adds `trace` to the history of an agent that is not running, as [`Store::seed`] does.
///
/// With a `cluster` and Ready in the trace, demand is derived; otherwise it is usage.
pub fn seed(config: &Config, clock: Clock, trace: &Trace, cluster: Option<&Cluster>, all: bool) -> Result<Seeded> {
    let theirs = trace.grid().step_seconds();
    let ours = config.step_seconds;
    ensure!(theirs == ours, "the trace has a step of {theirs} s, and the agent one of {ours} s; give --step {ours}s");
    let lock = Lock::take(&config.state_dir)?;
    let mut store = Store::create(&lock, config.step_seconds, config.zone_name())?;
    let (_, now, survey) = Sampler::start(config, clock);
    let running: Vec<_> = survey.guests.iter().map(|(guest, _)| Identity::from(guest)).collect();
    let demand = cluster.map(|cluster| trace.clone().into_demand(cluster));
    let seeded = store.seed([trace, demand.as_ref().unwrap_or(trace)], &running, open_slots(now, config), all)?;
    ensure!(seeded.vms > 0, "none of the trace's VMs is known on this host, by id or by name; --all takes them anyway");
    Ok(seeded)
}

/// The stored history, as [`Store::trace`] gives it. The agent may be running.
pub fn export(config: &Config, clock: &Clock, from: Option<Timestamp>, until: Option<Timestamp>) -> Result<Trace> {
    let store = Store::open(&config.state_dir, config.step_seconds)?;
    store.trace(config.step_seconds, [from, until], clock.wall(), |vm, _, first_here| {
        if let Some(first) = first_here {
            vm.host.set(first, config.name.clone());
        }
    })
}
