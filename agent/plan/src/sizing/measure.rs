//! How a placement fared over some of the history: the demand that found no core, and its worst episode.

use std::ops::Range;

use plimsoll_data::evidence::highest;
use plimsoll_data::{Cluster, Timeline};

use super::loads::{Loads, ROUNDING, sum};
use crate::HostId;

/// An episode names this many VMs.
const NAMED: usize = 3;

/// What happened in some samples.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    /// The samples.
    pub indices: Range<usize>,
    /// The demand that found no core in each, in cores.
    pub unmet: Vec<f32>,
    /// The same as a percentage of all their demand.
    pub unmet_percent: f64,
    /// The mean and the highest demand on each host, in cores.
    pub hosts: Vec<(f64, f32)>,
    /// The migrations in them.
    pub moves: usize,
    /// The episode with the most unmet demand, if there was any.
    pub worst: Option<Episode>,
}

/// Consecutive samples in which one host had more demand than cores.
#[derive(Clone, Debug, PartialEq)]
pub struct Episode {
    /// The samples.
    pub indices: Range<usize>,
    /// The host's name.
    pub host: String,
    /// The most cores that it was short of.
    pub short: f32,
    /// The unmet demand, in cores times samples.
    pub total: f64,
    /// The busiest VMs there, each with its mean demand in cores.
    pub vms: Vec<(String, f64)>,
}

/// Where each VM of a cluster was, over time.
pub(super) struct Whereabouts<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) hosts: Vec<Timeline<usize>>,
}

impl<'a> Whereabouts<'a> {
    /// Each VM on one host throughout.
    pub(super) fn fixed(cluster: &'a Cluster, hosts: &[HostId]) -> Self {
        Self { cluster, hosts: hosts.iter().map(|&host| Timeline::constant(host.0)).collect() }
    }

    /// Each host of a VM, with those of `indices` that it spent there.
    fn stays(&self, vm: usize, indices: &Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> {
        let changes = self.hosts[vm].changes();
        let ends = changes.iter().skip(1).map(|(from, _)| *from).chain([usize::MAX]);
        let within =
            |(&(from, host), to): (&(usize, usize), usize)| (host, from.max(indices.start)..to.min(indices.end));
        changes.iter().zip(ends).map(within).filter(|(_, stay)| !stay.is_empty())
    }

    /// Each host's demand at `indices`, were every VM busier by `margin` as far as its vCPUs allow.
    fn sums(&self, loads: &Loads<'_>, indices: &Range<usize>, margin: f32) -> Vec<Vec<f32>> {
        let mut sums = vec![vec![0.0; indices.len()]; self.cluster.hosts.len()];
        for (vm, spec) in self.cluster.vms.iter().enumerate() {
            for (host, stay) in self.stays(vm, indices) {
                for (sum, &load) in sums[host][stay.start - indices.start..].iter_mut().zip(&loads.vms[vm][stay]) {
                    *sum += (load * (1.0 + margin)).min(spec.vcpus as f32).max(load);
                }
            }
        }
        sums
    }

    pub(super) fn measure(&self, loads: &Loads<'_>, indices: Range<usize>, margin: f32) -> Outcome {
        let mut unmet = vec![0.0; indices.len()];
        let mut demand = 0.0;
        let mut worst = None::<(usize, Episode)>;
        let mut hosts = Vec::new();
        for (host, sums) in self.sums(loads, &indices, margin).into_iter().enumerate() {
            let spec = &self.cluster.hosts[host];
            let cores = spec.capacity() as f32;
            hosts.push((sum(&sums) / sums.len() as f64, highest(&sums)));
            demand += sum(&sums);
            let over = |load: &f32| Some(load - cores).filter(|&over| over > ROUNDING as f32).unwrap_or(0.0);
            let excess: Vec<f32> = sums.iter().map(over).collect();
            unmet.iter_mut().zip(&excess).for_each(|(unmet, excess)| *unmet += excess);
            let mut start = indices.start;
            for run in excess.split(|&excess| excess == 0.0) {
                let total = sum(run);
                if total > worst.as_ref().map_or(0.0, |(_, episode)| episode.total) {
                    let indices = start..start + run.len();
                    let name = spec.name.clone();
                    worst = Some((host, Episode { indices, host: name, short: highest(run), total, vms: Vec::new() }));
                }
                start += run.len() + 1;
            }
        }
        let worst =
            worst.map(|(host, episode)| Episode { vms: self.busiest(loads, host, &episode.indices), ..episode });
        let moves = self.hosts.iter().map(|hosts| hosts.changes().len().saturating_sub(1)).sum();
        let unmet_percent = if demand > 0.0 { 100.0 * sum(&unmet) / demand } else { 0.0 };
        Outcome { indices, unmet, unmet_percent, hosts, moves, worst }
    }

    fn busiest(&self, loads: &Loads<'_>, host: usize, indices: &Range<usize>) -> Vec<(String, f64)> {
        let there = |vm: usize| {
            let stays = self.stays(vm, indices).filter(|(at, _)| *at == host);
            stays.map(|(_, stay)| sum(&loads.vms[vm][stay])).sum::<f64>() / indices.len() as f64
        };
        let mut vms: Vec<(usize, f64)> =
            (0..self.hosts.len()).map(|vm| (vm, there(vm))).filter(|vm| vm.1 > 0.0).collect();
        vms.sort_by(|a, b| b.1.total_cmp(&a.1));
        vms.into_iter().take(NAMED).map(|(vm, cores)| (self.cluster.vms[vm].name.clone(), cores)).collect()
    }
}
