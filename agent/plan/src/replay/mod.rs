//! Replays a history under several policies side by side. Each plan comes from the code that runs live and sees only
//! the past; the samples that follow then score it.

mod needs;
mod run;
mod score;

use std::borrow::Cow;
use std::ops::Range;

use plimsoll_data::cluster::VmSpec;
use plimsoll_data::{Cluster, Trace};
use plimsoll_model::Models;
use plimsoll_model::contention::Placements;
use rayon::prelude::*;

pub use self::needs::Needs;
use self::run::Run;
pub use self::score::{Band, Placement, Score};
use crate::outlook::{Past, demand_of, steps_in};
use crate::{Fleet, Location, Observer, OutlookError, Settings};

/// Why there is no replay.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReplayError {
    /// The cluster has no host.
    #[error("the cluster file lists no [[host]]")]
    NoHosts,
    /// Less than one horizon follows the start.
    #[error("there is nothing to replay: less than {0} minutes of history follow the start")]
    TooShort(u32),
    /// The trace and the cluster file are about different VMs.
    #[error("none of the cluster file's VMs is in the history; the first is {0:?}")]
    NoMatch(String),
}

/// A history and a cluster, ready to be replayed.
///
/// Every host starts on. A VM starts where the trace has it, else where the cluster file does, else unplaced. It is
/// absent before its first sample; once stale, it stays if the cluster file lists it and is absent otherwise. A gap is
/// scored as the sample before it.
pub struct Replay<'a> {
    /// The hosts and VMs that scores refer to, at the start.
    pub fleet: Fleet,
    /// The indices of the samples that are scored.
    pub scored: Range<usize>,
    /// The whole cluster's demand in each of those samples, in cores.
    pub demand: Vec<f32>,
    /// How many hosts any policy needs.
    pub needs: Needs,
    usage: &'a Trace,
    demand_trace: Cow<'a, Trace>,
    cluster: &'a Cluster,
    /// The steps from one plan to the next.
    horizon: usize,
    /// For each plan, whether each VM exists.
    present: Vec<Vec<bool>>,
}

impl<'a> Replay<'a> {
    /// Prepares to plan once every `horizon_minutes` from the sample at index `from` on. `trace` holds usage.
    ///
    /// # Errors
    /// If there is nothing to replay.
    pub fn new(trace: &'a Trace, cluster: &'a Cluster, from: usize, horizon_minutes: u32) -> Result<Self, ReplayError> {
        let grid = trace.grid();
        let horizon = steps_in(f64::from(horizon_minutes) * 60.0, grid.step_seconds());
        let plans = grid.len().saturating_sub(from + 1) / horizon;
        if plans == 0 {
            return Err(ReplayError::TooShort(horizon_minutes));
        }
        let fleet = starting_fleet(trace, cluster, from)?;
        let demand_trace = demand_of(trace, cluster);
        let pasts: Vec<Past> = fleet.vms.par_iter().map(|vm| Past::new(&demand_trace, vm)).collect();
        let (mut present, mut demand, mut most_memory) = (Vec::new(), Vec::new(), 0.0f64);
        for at in (from..).step_by(horizon).take(plans) {
            let exists = |(vm, past): (usize, &Past)| {
                let is_listed = vm < cluster.vms.len();
                past.is_known(trace, at) || is_listed && (past.born <= at || past.born == usize::MAX)
            };
            let now: Vec<bool> = pasts.iter().enumerate().map(exists).collect();
            let total = |index| loads(&pasts, &now, index).into_iter().map(i64::from).sum::<i64>() as f32 / 1000.0;
            demand.extend((at + 1..=at + horizon).map(total));
            let allocated = fleet.vms.iter().zip(&now).filter(|(_, exists)| **exists).map(|(vm, _)| vm.memory_gib);
            most_memory = most_memory.max(allocated.sum());
            present.push(now);
        }
        let (needs, scored) = (Needs::new(&fleet, most_memory, &demand), from + 1..from + 1 + plans * horizon);
        Ok(Self { fleet, scored, demand, needs, usage: trace, demand_trace, cluster, horizon, present })
    }

    /// The trace with demand in place of usage, which models are fitted on.
    pub fn demand_trace(&self) -> &Trace {
        &self.demand_trace
    }

    /// Replays each of `settings`, which must agree on move time and seed, and have the replay's horizon.
    ///
    /// Before each plan, `new_models` is told the index of the latest sample, and may hand over models fitted up to it.
    /// It must do so the first time if a policy needs models.
    ///
    /// # Errors
    /// If a policy or a rule lacks its input.
    ///
    /// # Panics
    /// If `settings` is empty.
    pub fn run(
        &self,
        settings: &[Settings],
        mut new_models: impl FnMut(usize) -> Option<Models>,
    ) -> Result<Vec<Score>, OutlookError> {
        let (from, grid) = (self.scored.start - 1, self.usage.grid());
        let mut observer = Observer::new(&self.demand_trace, self.cluster.zone(), &self.fleet, settings);
        let mut runs: Vec<_> = settings.iter().map(|settings| Run::new(self.fleet.clone(), settings, grid)).collect();
        for (at, present) in (from..).step_by(self.horizon).zip(&self.present) {
            let models = new_models(at);
            if at == from || models.is_some() {
                observer.learn_ready(Placements::learn(self.usage, self.cluster, at + 1), &self.fleet)?;
                observer.use_models(models.as_ref())?;
            }
            runs.iter_mut().for_each(|run| run.admit(at, present));
            let outlook = observer.outlook(at, &runs[0].fleet);
            let coming: Vec<_> =
                (at + 1..=at + self.horizon).map(|index| loads(&observer.pasts, present, index)).collect();
            runs.par_iter_mut().for_each(|run| run.advance(at, &outlook, &coming));
        }
        Ok(runs.into_iter().map(|run| run.score).collect())
    }
}

/// Every VM's millicores in one sample.
fn loads(pasts: &[Past], present: &[bool], index: usize) -> Vec<i32> {
    pasts.iter().zip(present).map(|(past, &exists)| if exists { past.load(index) } else { 0 }).collect()
}

/// The cluster file's VMs, then the trace's others.
fn starting_fleet(trace: &Trace, cluster: &Cluster, from: usize) -> Result<Fleet, ReplayError> {
    if cluster.hosts.is_empty() {
        return Err(ReplayError::NoHosts);
    }
    let mut positions: Vec<Option<usize>> = cluster.vms.iter().map(|spec| trace.position_of(spec)).collect();
    if let Some(first) = cluster.vms.first().filter(|_| positions.iter().all(Option::is_none)) {
        return Err(ReplayError::NoMatch(first.name.clone()));
    }
    let mut listed = vec![false; trace.vms().len()];
    positions.iter().flatten().for_each(|&position| listed[position] = true);
    let mut cluster = cluster.clone();
    for (position, vm) in trace.vms().iter().enumerate().filter(|&(position, _)| !listed[position]) {
        let highest = vm.usage[..=from].iter().fold(1.0f32, |most, &cores| most.max(cores));
        let vcpus = vm.vcpus_at(from).unwrap_or(highest.ceil() as u32);
        cluster.vms.push(VmSpec { id: Some(vm.id.clone()), ..VmSpec::new(&vm.name, vcpus) });
        positions.push(Some(position));
    }
    let mut fleet = Fleet::new(&cluster, trace.grid().time(from));
    for ((vm, spec), position) in fleet.vms.iter_mut().zip(&cluster.vms).zip(positions) {
        let Some(history) = position.map(|position| &trace.vms()[position]) else { continue };
        vm.id.clone_from(&history.id);
        vm.memory_gib = spec.memory_gib.or(history.memory_gib).unwrap_or(0.0);
        let host = history.host.at(from).and_then(|name| cluster.hosts.iter().position(|host| host.name == *name));
        vm.location = host.map_or(vm.location, Location::On);
    }
    Ok(fleet)
}
