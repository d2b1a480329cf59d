//! The one trace type: every VM's usage, and whatever else is known of it, on one grid. NaN is a missing sample.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use plimsoll_core::units::Cores;

use crate::cluster::VmSpec;
use crate::{Directory, Grid};

/// The column of [`Vm::extra`] that holds used memory.
pub const MEMORY_USED: &str = "memory_used_gib";

/// A value that changes now and then, such as a VM's host.
#[derive(Clone, Debug, PartialEq)]
pub struct Timeline<T>(Vec<(usize, T)>);

impl<T> Default for Timeline<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Clone + PartialEq> Timeline<T> {
    /// The same value throughout.
    pub fn constant(value: T) -> Self {
        Self(vec![(0, value)])
    }

    /// Makes `value` hold from `index` on, in place of anything set at or after it.
    pub fn set(&mut self, index: usize, value: T) {
        self.0.truncate(self.0.partition_point(|(from, _)| *from < index));
        if self.last() != Some(&value) {
            self.0.push((index, value));
        }
    }

    /// The value at `index`; none before the first was set.
    pub fn at(&self, index: usize) -> Option<&T> {
        self.0[..self.0.partition_point(|(from, _)| *from <= index)].last().map(|(_, value)| value)
    }

    /// The latest value.
    pub fn last(&self) -> Option<&T> {
        self.0.last().map(|(_, value)| value)
    }

    /// Each value with the index from which it holds, in order.
    pub fn changes(&self) -> &[(usize, T)] {
        &self.0
    }

    fn slice(&self, indices: &Range<usize>) -> Self {
        let mut part = Self::default();
        for (from, value) in self.0.iter().take_while(|(from, _)| *from < indices.end) {
            part.set(from.saturating_sub(indices.start), value.clone());
        }
        part
    }
}

/// One VM's history. Every series has one value per index of the trace's grid, and NaN where it is missing.
#[derive(Clone, Debug, Default)]
pub struct Vm {
    /// What models and plans key on: a UUID or Proxmox id, else the name.
    pub id: String,
    /// What people call it. Two VMs may share a name.
    pub name: String,
    /// Its latest number of vCPUs.
    pub vcpus: Option<u32>,
    /// Its vCPUs over time. Empty unless it was resized; see [`Vm::vcpus_at`].
    pub resizes: Timeline<u32>,
    /// Its latest allocated memory.
    pub memory_gib: Option<f64>,
    /// CPU used, in cores.
    pub usage: Vec<f32>,
    /// The seconds that its samples are means over, if any are longer than the step; see [`Vm::mean_seconds`].
    pub means: Timeline<u32>,
    /// The percentage of time that a vCPU waited for a core, averaged over its vCPUs.
    pub ready: Option<Vec<f32>>,
    /// The host that it ran on.
    pub host: Timeline<String>,
    /// The other numeric columns of a long trace, by header.
    pub extra: BTreeMap<String, Vec<f32>>,
}

impl Vm {
    /// A VM whose id is its name, and of which only the usage is known.
    pub fn new(name: impl Into<String>, usage: Vec<f32>) -> Self {
        let name = name.into();
        Self { id: name.clone(), name, usage, ..Self::default() }
    }

    /// The usage at `index`, as core's filter takes it; none if it is missing or past the end.
    pub fn sample(&self, index: usize) -> Option<Cores> {
        self.usage.get(index).and_then(|&cores| Cores::try_from(cores).ok())
    }

    /// The seconds over which its sample at `index` is a mean. A mean over several steps stands in each of them.
    pub fn mean_seconds(&self, index: usize, grid: Grid) -> u32 {
        self.means.at(index).map_or(grid.step_seconds(), |&seconds| seconds.max(grid.step_seconds()))
    }

    /// The longest time over which any of its samples is a mean.
    pub fn longest_mean_seconds(&self, grid: Grid) -> u32 {
        self.means.changes().iter().map(|&(_, seconds)| seconds).fold(grid.step_seconds(), u32::max)
    }

    /// The most memory that it used in each step, in GiB, if the trace has any.
    pub fn memory_used(&self) -> Option<&[f32]> {
        self.extra.get(MEMORY_USED).map(Vec::as_slice)
    }

    /// The number of samples that are not missing.
    pub fn samples(&self) -> usize {
        self.usage.iter().filter(|cores| !cores.is_nan()).count()
    }

    /// From its first sample to just past its last. Before that it did not exist yet, as far as the trace knows.
    pub fn lifetime(&self) -> Option<Range<usize>> {
        let first = self.usage.iter().position(|cores| !cores.is_nan())?;
        Some(first..self.last_sample_by(usize::MAX)? + 1)
    }

    /// The index of its latest sample at or before `index`.
    pub fn last_sample_by(&self, index: usize) -> Option<usize> {
        self.usage[..index.saturating_add(1).min(self.usage.len())].iter().rposition(|cores| !cores.is_nan())
    }

    /// Its vCPUs at `index`.
    pub fn vcpus_at(&self, index: usize) -> Option<u32> {
        self.resizes.at(index).copied().or(self.vcpus)
    }

    fn slice(&self, indices: &Range<usize>) -> Self {
        let part = |series: &Vec<f32>| series[indices.clone()].to_vec();
        Self {
            id: self.id.clone(),
            name: self.name.clone(),
            vcpus: self.vcpus_at(indices.end.saturating_sub(1)),
            resizes: self.resizes.slice(indices),
            memory_gib: self.memory_gib,
            usage: part(&self.usage),
            means: self.means.slice(indices),
            ready: self.ready.as_ref().map(part),
            host: self.host.slice(indices),
            extra: self.extra.iter().map(|(name, series)| (name.clone(), part(series))).collect(),
        }
    }
}

/// VMs that do not make a trace.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum TraceError {
    /// Two VMs have this id.
    #[error("two VMs have the id {0:?}")]
    SameId(String),
    /// A series of this VM is not as long as the grid.
    #[error("a series of VM {0:?} is not as long as the grid")]
    Length(String),
    /// This VM has this usage, which is no load.
    #[error("VM {0:?} uses {1} cores, but a load must be between 0 and 4096 cores")]
    Usage(String, f32),
}

/// The history of a set of VMs, ordered by id.
#[derive(Clone, Debug)]
pub struct Trace {
    grid: Grid,
    pub(crate) vms: Vec<Vm>,
    directory: Directory,
}

impl Trace {
    /// Checks the VMs against the grid and orders them by id, so that no result depends on the order of a file.
    pub fn new(grid: Grid, mut vms: Vec<Vm>) -> Result<Self, TraceError> {
        vms.sort_by(|a, b| a.id.cmp(&b.id));
        if let Some(pair) = vms.windows(2).find(|pair| pair[0].id == pair[1].id) {
            return Err(TraceError::SameId(pair[0].id.clone()));
        }
        for vm in &vms {
            if [&vm.usage].into_iter().chain(&vm.ready).chain(vm.extra.values()).any(|row| row.len() != grid.len()) {
                return Err(TraceError::Length(vm.name.clone()));
            }
            if let Some(&cores) = vm.usage.iter().find(|&&cores| cores < 0.0 || cores > Cores::MAX.get()) {
                return Err(TraceError::Usage(vm.name.clone(), cores));
            }
        }
        let directory = Directory::new(vms.iter().map(|vm| (&*vm.id, &*vm.name)));
        Ok(Self { grid, vms, directory })
    }

    /// The grid that all series share.
    pub fn grid(&self) -> Grid {
        self.grid
    }

    /// The VMs, ordered by id.
    pub fn vms(&self) -> &[Vm] {
        &self.vms
    }

    /// The VMs, to change them and make a new trace.
    pub fn into_vms(self) -> Vec<Vm> {
        self.vms
    }

    /// Its VMs by id and name.
    pub fn directory(&self) -> &Directory {
        &self.directory
    }

    /// The position in [`Trace::vms`] of the only VM that this id or name means.
    pub fn position(&self, id_or_name: &str) -> Option<usize> {
        <[usize; 1]>::try_from(self.directory.find(id_or_name)).ok().map(|[only]| only)
    }

    /// The position of the VM that a cluster file describes. For a whole list, use [`Directory::pair`].
    pub fn position_of(&self, spec: &VmSpec) -> Option<usize> {
        self.directory.pair([spec.key()])[0]
    }

    /// What to call a VM: its name, or its id where another VM has the same name.
    pub fn label(&self, position: usize) -> &str {
        let vm = &self.vms[position];
        if self.position(&vm.name) == Some(position) { &vm.name } else { &vm.id }
    }

    /// Whether any VM has Ready.
    pub fn has_ready(&self) -> bool {
        self.vms.iter().any(|vm| vm.ready.is_some())
    }

    /// Whether any sample is a mean over more than the step.
    pub fn has_long_means(&self) -> bool {
        self.vms.iter().any(|vm| vm.longest_mean_seconds(self.grid) > self.grid.step_seconds())
    }

    /// The trace without means over more than its step, from the first sample that is left to the last. A model that
    /// was fitted to those would learn that load stands still.
    pub fn without_long_means(mut self) -> Self {
        let grid = self.grid;
        for vm in &mut self.vms {
            let long: Vec<usize> =
                (0..grid.len()).filter(|&index| vm.mean_seconds(index, grid) > grid.step_seconds()).collect();
            for series in [&mut vm.usage].into_iter().chain(&mut vm.ready).chain(vm.extra.values_mut()) {
                long.iter().for_each(|&index| series[index] = f32::NAN);
            }
            vm.means = Timeline::default();
        }
        let lives = self.vms.iter().filter_map(Vm::lifetime);
        let measured = lives.reduce(|all, life| all.start.min(life.start)..all.end.max(life.end));
        self.slice(measured.unwrap_or(0..grid.len()))
    }

    /// The headers of the extra columns that any VM has.
    pub fn extra_columns(&self) -> BTreeSet<&str> {
        self.vms.iter().flat_map(|vm| vm.extra.keys()).map(String::as_str).collect()
    }

    /// A copy of the samples at `indices`, which must lie on the grid. It keeps every VM, even one with no sample there.
    pub fn slice(&self, indices: Range<usize>) -> Self {
        let vms = self.vms.iter().map(|vm| vm.slice(&indices)).collect();
        Self { grid: self.grid.slice(&indices), vms, directory: self.directory.clone() }
    }
}
