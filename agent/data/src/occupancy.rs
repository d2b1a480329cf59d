//! Who is on which host at each sample of a trace, and who is absent or stale. Risk, Ready, demand and the backtest
//! all ask here. No answer depends on a later sample.

use std::collections::HashMap;
use std::ops::Range;

use crate::cluster::VmSpec;
use crate::{Cluster, Trace, Vm, stale_steps};

/// A host that has said nothing for this long has been retired, with whatever it ran.
const RETIRED_SECONDS: u32 = 7 * 86_400;

/// What is known of a VM at one sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    /// It has had no sample yet, or it has gone.
    Absent,
    /// It has a sample, or had one lately.
    Reporting,
    /// It is taken to run, at a load that nobody knows.
    Stale,
}

/// A trace and a cluster file, read together. VMs are positions in the trace.
///
/// A VM exists from its first sample. After a long silence it has gone, but only if its host is still heard from:
/// when all of a host's VMs fall silent, the monitoring has failed. One that the cluster file lists never goes.
#[derive(Debug)]
pub struct Occupancy<'a> {
    trace: &'a Trace,
    vms: Vec<Record<'a>>,
    unmeasured: Vec<&'a VmSpec>,
}

#[derive(Debug, Default)]
struct Record<'a> {
    spec: Option<&'a VmSpec>,
    /// Where it is anything but reporting, in order.
    silences: Vec<(Range<usize>, Presence)>,
}

impl<'a> Occupancy<'a> {
    /// With the usual span until a VM is stale.
    pub fn new(trace: &'a Trace, cluster: Option<&'a Cluster>) -> Self {
        Self::stale_after(trace, cluster, stale_steps(trace.grid().step_seconds()))
    }

    /// A VM is stale `steps` after its latest sample.
    pub fn stale_after(trace: &'a Trace, cluster: Option<&'a Cluster>, steps: usize) -> Self {
        let specs = cluster.map_or(&[][..], |cluster| &cluster.vms);
        let vms = trace.vms().iter().map(|_| Record::default()).collect();
        let mut occupancy = Self { trace, vms, unmeasured: Vec::new() };
        for (spec, position) in specs.iter().zip(trace.directory().pair(specs.iter().map(VmSpec::key))) {
            position.into_iter().for_each(|vm| occupancy.vms[vm].spec = Some(spec));
            if position.is_none_or(|vm| trace.vms()[vm].lifetime().is_none()) {
                occupancy.unmeasured.push(spec);
            }
        }
        let heard = occupancy.heard();
        for (vm, history) in trace.vms().iter().enumerate() {
            let gone_at = |last: usize, stale: Range<usize>| {
                let retired = last + (RETIRED_SECONDS / trace.grid().step_seconds()) as usize;
                let heard = &heard[&occupancy.ran_on(vm, last)];
                stale.clone().find(|&index| index >= retired || heard.get(index) != Some(&false)).unwrap_or(stale.end)
            };
            let is_listed = occupancy.vms[vm].spec.is_some();
            let silences =
                silences(history, steps, |last, stale| if is_listed { stale.end } else { gone_at(last, stale) });
            occupancy.vms[vm].silences = silences;
        }
        occupancy
    }

    /// For each host, whether any of its VMs has a sample at each index. No host stands for the whole trace.
    fn heard(&self) -> HashMap<Option<&'a str>, Vec<bool>> {
        let len = self.trace.grid().len();
        let mut by_host = HashMap::new();
        let mut anywhere = vec![false; len];
        for (vm, history) in self.trace.vms().iter().enumerate() {
            let starts = || [0].into_iter().chain(history.host.changes().iter().map(|&(from, _)| from.min(len)));
            for (from, until) in starts().zip(starts().skip(1).chain([len])) {
                let heard = by_host.entry(self.ran_on(vm, from)).or_insert_with(|| vec![false; len]);
                for index in (from..until).filter(|&index| !history.usage[index].is_nan()) {
                    (heard[index], anywhere[index]) = (true, true);
                }
            }
        }
        by_host.insert(None, anywhere);
        by_host
    }

    /// What the cluster file says of a VM, if it lists it.
    pub fn spec(&self, vm: usize) -> Option<&'a VmSpec> {
        self.vms[vm].spec
    }

    /// The VMs that the cluster file lists, and of which the trace has no sample at all. They are stale throughout.
    pub fn unmeasured(&self) -> &[&'a VmSpec] {
        &self.unmeasured
    }

    /// The host that a VM counts on: the cluster file's, so that an edited file asks "what if", else the trace's.
    pub fn host(&self, vm: usize, index: usize) -> Option<&'a str> {
        self.listed_host(vm).or_else(|| self.recorded_host(vm, index))
    }

    /// The host on which a sample was measured, which no file can change. Its Ready says nothing of any other host.
    pub fn ran_on(&self, vm: usize, index: usize) -> Option<&'a str> {
        self.recorded_host(vm, index).or_else(|| self.listed_host(vm))
    }

    fn listed_host(&self, vm: usize) -> Option<&'a str> {
        self.vms[vm].spec?.host.as_deref()
    }

    fn recorded_host(&self, vm: usize, index: usize) -> Option<&'a str> {
        self.trace.vms()[vm].host.at(index).map(String::as_str)
    }

    /// What is known of a VM at an index, which may lie past the trace's end.
    pub fn presence(&self, vm: usize, index: usize) -> Presence {
        let silences = &self.vms[vm].silences;
        let next = silences.get(silences.partition_point(|(span, _)| span.end <= index));
        next.filter(|(span, _)| span.contains(&index)).map_or(Presence::Reporting, |&(_, presence)| presence)
    }
}

/// Where a VM is absent or stale. `gone_at` is given its last sample and a span of staleness, and says where in that
/// span it has gone.
fn silences(vm: &Vm, steps: usize, gone_at: impl Fn(usize, Range<usize>) -> usize) -> Vec<(Range<usize>, Presence)> {
    let samples = || (0..vm.usage.len()).filter(|&index| !vm.usage[index].is_nan()).chain([usize::MAX]);
    let mut silences = vec![(0..samples().next().unwrap_or(0), Presence::Absent)];
    for (last, next) in samples().zip(samples().skip(1)).filter(|(last, next)| next - last > steps) {
        let gone = gone_at(last, last + steps..next);
        silences.extend([(last + steps..gone, Presence::Stale), (gone..next, Presence::Absent)]);
    }
    silences.retain(|(span, _)| !span.is_empty());
    silences
}

#[cfg(test)]
mod tests {
    use plimsoll_core::units::Slot;

    use super::*;
    use crate::{Grid, Timeline};

    /// Each VM reports where its pattern has an `x`. The answer has `x` for reporting, `?` for stale and `.` for absent.
    fn presences(vms: &[(&str, &str)], cluster: &str) -> Vec<String> {
        let vm = |(number, (host, pattern)): (usize, &(&str, &str))| Vm {
            host: Timeline::constant((*host).to_owned()),
            ..Vm::new(format!("v{number}"), pattern.chars().map(|c| if c == 'x' { 1.0 } else { f32::NAN }).collect())
        };
        let grid = Grid::new(Slot(0), 300, vms[0].1.len()).unwrap();
        let trace = Trace::new(grid, vms.iter().enumerate().map(vm).collect()).unwrap();
        let cluster = cluster.parse().unwrap();
        let occupancy = Occupancy::stale_after(&trace, Some(&cluster), 2);
        let sign = |vm, index| ['.', 'x', '?'][occupancy.presence(vm, index) as usize];
        (0..vms.len()).map(|vm| (0..grid.len()).map(|index| sign(vm, index)).collect()).collect()
    }

    #[test]
    fn a_vm_goes_only_while_its_host_is_heard_from() {
        let vms = [("a", ".xx....x"), ("a", "xxxxxxxx"), ("b", "xx......"), ("b", "xxx...xx")];
        assert_eq!(presences(&vms, ""), [".xxx...x", "xxxxxxxx", "xxx???..", "xxxx??xx"]);
    }

    #[test]
    fn a_listed_vm_never_goes() {
        let vms = [("a", ".x...."), ("a", "xxxxxx")];
        assert_eq!(presences(&vms, "vm = [{ name = 'V0', vcpus = 1 }]")[0], ".xx???");
    }
}
