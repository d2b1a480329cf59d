//! What a history can tell. Every command that gives advice asks here, so that knowing less never makes advice bolder.
//!
//! [`Evidence::ceiling`] is the most that one VM may have used, [`Evidence::loads`] is what hosts must provide for, and
//! [`Evidence::doubts`] says what either rests on. `presence` judges who was there, `coarse` what long means hide,
//! `starvation` who got less than they asked for, and `memory` whether used memory is what a VM needs.

mod coarse;
mod doubt;
mod memory;
mod presence;
mod starvation;
#[cfg(test)]
mod tests;

pub use doubt::Doubt;
pub use memory::Unfit;
pub use presence::Standing;
pub(crate) use presence::standings;

use crate::{Cluster, Occupancy, Trace};
use presence::Attendance;

/// A VM is flat out above this share of its vCPUs.
pub const FLAT_OUT: f32 = 0.9;
/// A VM that got all that there was, and has no Ready to tell the rest, is taken to have wanted this many times as much.
const CAPPED_MARGIN: f32 = 1.25;

/// A history, judged. VMs are positions in [`Evidence::trace`].
#[derive(Clone, Debug)]
pub struct Evidence {
    trace: Trace,
    records: Vec<Record>,
    /// The hosts that ran out of CPU.
    full_hosts: Vec<String>,
    /// The VMs that the cluster file lists, and that have no sample.
    unmeasured: Vec<String>,
}

#[derive(Clone, Debug)]
struct Record {
    /// What it has now.
    vcpus: Option<u32>,
    attendance: Attendance,
    /// The steps in which it got less CPU than it asked for, in order.
    starved: Vec<usize>,
}

/// The most that a VM may have used, counting what means may hide.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ceiling {
    /// Its CPU over five minutes.
    pub cores: f32,
    /// Its memory, if the history shows what it needs.
    pub memory_gib: Result<f32, Unfit>,
}

/// Why a history sets no ceiling to a VM's needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Withheld {
    /// It has not been watched through a whole week.
    Unseen,
    /// It has had no sample for a week.
    Silent,
    /// It got less CPU than it asked for.
    Starved,
    /// It was flat out at a smaller size, and has not had a week at its present one.
    Enlarged,
}

impl Evidence {
    /// Judges a trace of usage. The cluster says which VMs exist, and how large they and their hosts are.
    pub fn new(usage: Trace, cluster: &Cluster) -> Self {
        let occupancy = Occupancy::new(&usage, Some(cluster));
        let starvation = starvation::find(&usage, cluster, &occupancy);
        let heard = presence::heard(&usage);
        let record = |(position, starved): (usize, _)| {
            let vm = &usage.vms()[position];
            let spec = occupancy.spec(position);
            Record {
                vcpus: spec.map(|spec| spec.vcpus).or(vm.vcpus),
                attendance: Attendance::of(vm, spec.is_some(), &heard, usage.grid()),
                starved,
            }
        };
        let records = starvation.steps.into_iter().enumerate().map(record).collect();
        let unmeasured = occupancy.unmeasured().iter().map(|spec| spec.name.clone()).collect();
        Self { trace: usage.into_demand(cluster), records, full_hosts: starvation.hosts, unmeasured }
    }

    /// The history as it was measured, with demand in place of usage.
    pub fn trace(&self) -> &Trace {
        &self.trace
    }

    /// Whether a VM is part of the fleet at the end of the history.
    pub fn standing(&self, vm: usize) -> Standing {
        self.records[vm].attendance.standing
    }

    /// The most that a VM may have used before the index `end`.
    ///
    /// # Errors
    /// If those samples do not show what it needs, so that nothing may be taken from it.
    pub fn ceiling(&self, vm: usize, end: usize) -> Result<Ceiling, Withheld> {
        let grid = self.trace.grid();
        let history = &self.trace.vms()[vm];
        let record = &self.records[vm];
        if !record.attendance.spans_a_week(&history.usage, 0..end, grid) {
            return Err(Withheld::Unseen);
        }
        if history.last_sample_by(end - 1).is_none_or(|last| end - last > 7 * grid.steps_a_day()) {
            return Err(Withheld::Silent);
        }
        if self.is_starved(vm, end) {
            return Err(Withheld::Starved);
        }
        let bounds = coarse::cores(history, grid, end);
        if !self.outgrown(vm, &bounds).is_empty() {
            return Err(Withheld::Enlarged);
        }
        Ok(Ceiling { cores: highest(&bounds), memory_gib: memory::ceiling(history, &record.attendance, grid, end) })
    }

    /// The demand that hosts must provide for if they are to carry `vms`, in cores, by VM and then by step.
    ///
    /// It has no gaps: a VM is taken to have been there all along, except while it is off between shifts. It is raised
    /// where a VM was capped, and under long means by what those may hide of the peak of these VMs together. A VM with
    /// no sample at all stays NaN.
    pub fn loads(&self, vms: &[usize]) -> Vec<Vec<f32>> {
        let grid = self.trace.grid();
        let histories: Vec<_> = vms.iter().map(|&vm| &self.trace.vms()[vm]).collect();
        let bounds: Vec<_> = histories.iter().map(|vm| coarse::cores(vm, grid, grid.len())).collect();
        let mut loads = coarse::with_bursts(&histories, &bounds, grid);
        for ((&vm, bounds), loads) in vms.iter().zip(&bounds).zip(&mut loads) {
            let record = &self.records[vm];
            let history = &self.trace.vms()[vm];
            let mut capped = self.outgrown(vm, bounds);
            if self.is_starved(vm, grid.len()) {
                let lacks_ready = |index: &&usize| history.ready.as_ref().is_none_or(|ready| ready[**index].is_nan());
                capped.extend(record.starved.iter().filter(lacks_ready));
            }
            let most = record.vcpus.map_or(f32::MAX, |vcpus| vcpus as f32);
            for index in capped {
                loads[index] = loads[index].max((history.usage[index] * CAPPED_MARGIN).min(most));
            }
            record.attendance.fill(loads, grid);
        }
        loads
    }

    /// Whether a VM's used memory is a measure of what it needs, and not a broken counter or its active memory.
    pub fn shows_memory(&self, vm: usize) -> bool {
        let grid = self.trace.grid();
        memory::check(&self.trace.vms()[vm], grid, grid.len()).is_ok()
    }

    fn is_starved(&self, vm: usize, end: usize) -> bool {
        starvation::is_lasting(self.records[vm].starved.partition_point(|&index| index < end), self.trace.grid())
    }

    /// The steps in which a VM may have been flat out on fewer vCPUs than it has now, unless a week since shows what
    /// it does with more. `bounds` are its highest possible loads.
    fn outgrown(&self, vm: usize, bounds: &[f32]) -> Vec<usize> {
        let history = &self.trace.vms()[vm];
        let record = &self.records[vm];
        let is_capped = |&index: &usize| {
            let smaller = history.vcpus_at(index).filter(|&then| Some(then) < record.vcpus);
            smaller.is_some_and(|then| bounds[index] >= FLAT_OUT * then as f32)
        };
        let capped: Vec<usize> = (0..bounds.len()).filter(is_capped).collect();
        let is_settled =
            |last: &usize| record.attendance.spans_a_week(&history.usage, last + 1..bounds.len(), self.trace.grid());
        if capped.last().is_some_and(is_settled) { Vec::new() } else { capped }
    }
}

/// The highest value that is known, else 0.
pub fn highest(values: &[f32]) -> f32 {
    values.iter().copied().fold(0.0, f32::max)
}
