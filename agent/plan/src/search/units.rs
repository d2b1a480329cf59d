//! What the search moves: a VM, or the VMs of an affinity group that share a host, at a price.

use std::collections::BTreeMap;

use crate::outlook::ACTIVE_MILLICORES;
use crate::rules::Ledger;
use crate::{Location, Outlook, Rule, Settings};

/// A move of a VM with this much memory costs twice that of a tiny one.
const DOUBLING_GIB: f32 = 64.0;
/// What a move of an active VM costs on top: it dirties memory as it is copied, and its users may notice.
const ACTIVE_SURCHARGE: f32 = 0.5;

/// VMs that change host together.
pub(super) struct Unit {
    pub(super) vms: Vec<usize>,
    /// The cost of moving them, in host-hours.
    pub(super) price: f32,
    /// Their memory, as a share of an average host's.
    pub(super) memory_share: f32,
    /// A VM that cannot leave, and why.
    pub(super) held: Option<(usize, Rule)>,
    /// Set if the rest of their affinity group is elsewhere, to a number that the group's units share.
    pub(super) split: Option<usize>,
}

/// Every VM that is not absent, in exactly one unit.
pub(super) fn units(ledger: &Ledger<'_>, outlook: &Outlook, settings: &Settings) -> Vec<Unit> {
    let fleet = ledger.fleet;
    let is_present = |&vm: &usize| fleet.vms[vm].location != Location::Absent;
    // Groups that share a VM are one group, named by its first VM.
    let mut leader: Vec<usize> = (0..fleet.vms.len()).collect();
    for group in &fleet.together {
        let joined: Vec<usize> = group.iter().copied().filter(is_present).map(|vm| root(&mut leader, vm)).collect();
        joined.iter().for_each(|&old| leader[old] = joined.iter().copied().min().unwrap_or(old));
    }
    let mut members: Vec<(usize, Option<usize>, usize)> =
        (0..fleet.vms.len()).filter(is_present).map(|vm| (root(&mut leader, vm), ledger.host_of[vm], vm)).collect();
    members.sort_unstable();

    let memories: Vec<f64> = fleet.hosts.iter().filter_map(|host| host.memory_gib).collect();
    let per_gib = if memories.is_empty() { 0.0 } else { memories.len() as f64 / memories.iter().sum::<f64>().max(1.0) };
    let price = |&vm: &usize| {
        let busy_now = f32::from(outlook.present(vm) > ACTIVE_MILLICORES);
        let active = if settings.policy.needs_models() { outlook.active[vm] } else { busy_now };
        settings.prices.moving * (1.0 + fleet.vms[vm].memory_gib as f32 / DOUBLING_GIB + ACTIVE_SURCHARGE * active)
    };
    let mut units = Vec::with_capacity(members.len());
    for group in members.chunk_by(|a, b| a.0 == b.0) {
        let split = (group[0].1 != group[group.len() - 1].1).then_some(group[0].0);
        for piece in group.chunk_by(|a, b| a.1 == b.1) {
            let vms: Vec<usize> = piece.iter().map(|member| member.2).collect();
            units.push(Unit {
                price: vms.iter().map(price).sum(),
                memory_share: (vms.iter().map(|&vm| fleet.vms[vm].memory_gib).sum::<f64>() * per_gib) as f32,
                held: vms.iter().find_map(|&vm| Some((vm, ledger.may_leave(vm).err()?))),
                split,
                vms,
            });
        }
    }
    units
}

/// The units of each affinity group that is split.
pub(super) fn split_groups(units: &[Unit]) -> Vec<Vec<usize>> {
    let mut groups = BTreeMap::<usize, Vec<usize>>::new();
    for (index, unit) in units.iter().enumerate() {
        if let Some(group) = unit.split {
            groups.entry(group).or_default().push(index);
        }
    }
    groups.into_values().collect()
}

fn root(leader: &mut [usize], mut vm: usize) -> usize {
    while leader[vm] != vm {
        leader[vm] = leader[leader[vm]];
        vm = leader[vm];
    }
    vm
}
