//! What is sized: the VMs that exist at the end of a history, with their demand, and the hosts that there are.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use plimsoll_data::cluster::{HostSpec, VmSpec};
use plimsoll_data::evidence::{Evidence, Standing};
use plimsoll_data::{Cluster, Grid, Timeline, Trace, Vm};

use super::SizingError;
use super::growth::Rates;

/// Sums of single floats are off by about this many cores.
pub(super) const ROUNDING: f64 = 1e-3;
const LEAST_SAMPLES: usize = 12;
/// The last third of the history is kept for the check, but no more than this.
const CHECKED_DAYS: usize = 7;
/// A shorter history has not shown each day of the week twice.
const ENOUGH_DAYS: f64 = 13.9;
/// Means over longer steps hide bursts.
const FINE_SECONDS: u32 = 600;

/// Where a result rests on less than the operator may think. VMs and hosts go by their names.
#[derive(Clone, Debug, PartialEq)]
pub enum Doubt {
    /// The history has only this many days.
    Short(f64),
    /// Its samples are means over this many seconds.
    Coarse(u32),
    /// These VMs have no sample, and are taken to be as busy for each vCPU as the others.
    Unmeasured(Vec<String>),
    /// These VMs are not listed and have gone silent, so they are left out.
    Gone(Vec<String>),
    /// These VMs have no known memory, or no host has.
    NoMemory(Vec<String>),
    /// These hosts are in maintenance, and are not counted on.
    Maintenance(Vec<String>),
    /// `rules.ready_limit` is set, and sizing does not predict Ready.
    ReadyLimit,
}

/// A fleet, its history and its hosts.
#[derive(Clone, Debug)]
pub struct Case {
    /// It lists every VM, on the host that the file gives, else the trace. The copies that a what-if adds come last.
    pub cluster: Cluster,
    /// The times of the history.
    pub grid: Grid,
    /// What the operator should know of the input.
    pub doubts: Vec<Doubt>,
    /// What the history can tell.
    pub evidence: Arc<Evidence>,
    /// The demand of each VM of the cluster, with its gaps.
    pub(super) histories: Vec<Vm>,
    /// The most memory that each has used, if overcommit may rest on that.
    pub(super) memory_peaks: Vec<Option<f32>>,
    /// For each copy, the VM that it is a copy of.
    pub(super) originals: Vec<usize>,
    /// The kind of host that is to replace all of today's.
    pub(super) replacement: Option<HostSpec>,
    /// How fast the fleet grew, if the history is long enough to tell.
    pub(super) rates: Option<Rates>,
}

impl Case {
    /// The fleet at the end of `trace`, which holds usage.
    ///
    /// # Errors
    /// If there is next to no history.
    pub fn new(trace: Trace, cluster: &Cluster) -> Result<Self, SizingError> {
        let evidence = Arc::new(Evidence::new(trace, cluster));
        let trace = evidence.trace();
        let grid = trace.grid();
        if grid.len() < LEAST_SAMPLES {
            return Err(SizingError::TooShort(grid.len()));
        }
        let mut cluster = cluster.clone();
        let mut positions = trace.directory().pair(cluster.vms.iter().map(VmSpec::key));
        if !positions.is_empty() && positions.iter().all(Option::is_none) {
            return Err(SizingError::NoMatch);
        }
        let listed: HashSet<usize> = positions.iter().flatten().copied().collect();
        let mut gone = Vec::new();
        for (position, vm) in trace.vms().iter().enumerate().filter(|(position, _)| !listed.contains(position)) {
            match evidence.standing(position) {
                Standing::Settled | Standing::New => {
                    let spec = VmSpec::from(vm);
                    cluster.vms.push(VmSpec { pinned: plimsoll_data::is_container(spec.id()), ..spec });
                    positions.push(Some(position));
                }
                Standing::Gone => gone.push(vm.name.clone()),
                Standing::Unmeasured => {}
            }
        }
        let mut histories = Vec::new();
        for (spec, position) in cluster.vms.iter_mut().zip(positions) {
            let unknown = || Vm { id: spec.id().into(), ..Vm::new(&spec.name, vec![f32::NAN; grid.len()]) };
            let history = position.map_or_else(unknown, |position| trace.vms()[position].clone());
            let is_host = |name: &String| cluster.hosts.iter().any(|host| host.name == *name);
            spec.host = spec.host.take().or_else(|| history.host.last().cloned()).filter(is_host);
            spec.memory_gib = spec.memory_gib.or(history.memory_gib);
            histories.push(Vm { ready: None, host: Timeline::default(), ..history });
        }
        let rates = Rates::of(trace, &cluster);
        let mut case = Self {
            cluster,
            grid,
            doubts: Vec::new(),
            evidence: Arc::clone(&evidence),
            histories,
            memory_peaks: Vec::new(),
            originals: Vec::new(),
            replacement: None,
            rates,
        };
        case.doubts = case.find_doubts(gone);
        case.assume_the_unmeasured()?;
        case.memory_peaks = super::rules::memory_peaks(&case)?;
        Ok(case)
    }

    fn find_doubts(&self, gone: Vec<String>) -> Vec<Doubt> {
        let (cluster, step) = (&self.cluster, self.grid.step_seconds());
        let no_limit = cluster.hosts.iter().any(|host| host.memory_gib.is_none());
        let unsized_vms = cluster.vms.iter().filter(|vm| no_limit || vm.memory_gib.is_none());
        let unmeasured = self.histories.iter().filter(|vm| vm.lifetime().is_none());
        let resting = cluster.hosts.iter().filter(|host| host.maintenance);
        let if_any = |names: Vec<String>| (!names.is_empty()).then_some(names);
        let doubts = [
            (self.grid.days() < ENOUGH_DAYS).then(|| Doubt::Short(self.grid.days())),
            (step > FINE_SECONDS).then_some(Doubt::Coarse(step)),
            if_any(unsized_vms.map(|vm| vm.name.clone()).collect()).map(Doubt::NoMemory),
            if_any(unmeasured.map(|vm| vm.name.clone()).collect()).map(Doubt::Unmeasured),
            if_any(gone).map(Doubt::Gone),
            if_any(resting.map(|host| host.name.clone()).collect()).map(Doubt::Maintenance),
            cluster.rules.ready_limit.map(|_| Doubt::ReadyLimit),
        ];
        doubts.into_iter().flatten().collect()
    }

    fn assume_the_unmeasured(&mut self) -> Result<(), SizingError> {
        if self.histories.iter().all(|vm| vm.lifetime().is_none()) {
            return Err(SizingError::NoMatch);
        }
        let busy = Loads::new(self).per_vcpu;
        for (vm, spec) in self.histories.iter_mut().zip(&self.cluster.vms).filter(|(vm, _)| vm.lifetime().is_none()) {
            vm.usage = busy.iter().map(|share| share.min(1.0) * spec.vcpus as f32).collect();
        }
        Ok(())
    }

    /// The samples that a placement is chosen on, and those that it is checked on.
    pub fn periods(&self) -> (Range<usize>, Range<usize>) {
        let (len, day) = (self.grid.len(), self.grid.steps_a_day());
        let later = if len >= 3 * day { ((len + day) / 3 / day).min(CHECKED_DAYS) * day } else { len / 3 };
        (0..len - later, len - later..len)
    }

    /// The VMs that exist, as against the copies that a what-if adds.
    pub fn real_vms(&self) -> usize {
        self.cluster.vms.len() - self.originals.len()
    }

    /// The demand of every VM, as a trace.
    ///
    /// # Errors
    /// If two of the cluster's VMs go by one history.
    pub fn trace(&self) -> Result<Trace, SizingError> {
        Trace::new(self.grid, self.histories.clone()).map_err(|error| SizingError::Replay(error.to_string()))
    }
}

/// A VM's demand as a replay scores it: none before its first sample, and in a gap that of the sample before.
pub(super) fn held(usage: &[f32]) -> impl Iterator<Item = f32> {
    usage.iter().scan(0.0, |last, &cores| {
        *last = if cores.is_nan() { *last } else { cores };
        Some(*last)
    })
}

/// A case's demand without gaps, in cores.
pub(super) struct Loads {
    /// By VM, then by sample.
    pub(super) vms: Vec<Vec<f32>>,
    /// The index of each VM's first sample.
    pub(super) born: Vec<usize>,
    /// The whole fleet's, by sample.
    pub(super) total: Vec<f32>,
    /// The same for each vCPU that existed then.
    pub(super) per_vcpu: Vec<f32>,
}

impl Loads {
    pub(super) fn new(case: &Case) -> Self {
        let len = case.grid.len();
        let vms: Vec<Vec<f32>> = case.histories.iter().map(|vm| held(&vm.usage).collect()).collect();
        let born: Vec<usize> = case.histories.iter().map(|vm| vm.lifetime().map_or(len, |life| life.start)).collect();
        let (mut total, mut vcpus) = (vec![0.0; len], vec![0.0f32; len]);
        for ((loads, &born), spec) in vms.iter().zip(&born).zip(&case.cluster.vms) {
            total.iter_mut().zip(loads).for_each(|(total, load)| *total += load);
            vcpus[born..].iter_mut().for_each(|vcpus| *vcpus += spec.vcpus as f32);
        }
        let per_vcpu = total.iter().zip(vcpus).map(|(total, vcpus)| total / vcpus.max(1.0)).collect();
        Self { vms, born, total, per_vcpu }
    }

    /// The index of the highest total among `indices`, the first if several are.
    pub(super) fn busiest(&self, indices: Range<usize>) -> usize {
        indices.rev().max_by(|&a, &b| self.total[a].total_cmp(&self.total[b])).unwrap_or(0)
    }
}

pub(super) fn sum(values: &[f32]) -> f64 {
    values.iter().copied().map(f64::from).sum()
}

pub(super) fn highest(values: &[f32]) -> f32 {
    values.iter().copied().fold(0.0, f32::max)
}
