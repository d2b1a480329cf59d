//! Decides which parts are one VM, and gives it the id, name and size that a cluster file or an inventory has for it.

use std::collections::{BTreeMap, HashMap};

use super::summary::Cases;
use super::{Part, Summary};
use plimsoll_data::cluster::VmSpec;
use plimsoll_data::{Directory, folded};

/// Gives each VM the id, name and size of the listed VM that it stands for, if there is one, and says which that is.
pub(super) fn describe<'a>(vms: &mut [Part], specs: &'a [VmSpec]) -> Vec<Option<&'a VmSpec>> {
    let listed = Directory::new(specs.iter().map(VmSpec::key));
    let paired = listed.pair(vms.iter().map(|vm| (vm.key(), vm.name.as_str())));
    let described = vms.iter_mut().zip(paired).map(|(vm, paired)| {
        // Two sources may know one VM, one of them only by its name or number. But `a` and `A` in one file are two.
        let also = <[usize; 1]>::try_from(listed.find(vm.key())).ok().map(|[at]| at);
        let also = also.filter(|&at| specs[at].name == vm.key() || folded(&specs[at].name) != folded(vm.key()));
        let spec = &specs[paired.or(also)?];
        if vm.name == vm.key() || folded(&vm.name) == folded(&spec.name) {
            vm.id = vm.id.take().filter(|id| *id != vm.name);
            vm.name.clone_from(&spec.name);
        }
        vm.id = spec.id.clone().or(vm.id.take());
        vm.vcpus = vm.vcpus.or(Some(spec.vcpus));
        vm.memory_gib = vm.memory_gib.or(spec.memory_gib);
        Some(spec)
    });
    described.collect()
}

/// One part per VM, in the order of ids. A renamed VM keeps its latest name.
pub(super) fn join(parts: Vec<Part>) -> Vec<Part> {
    // The id that goes with a name, unless there are several.
    let mut ids: HashMap<String, Option<String>> = HashMap::new();
    for part in parts.iter().filter(|part| part.id.is_some()) {
        ids.entry(part.name.clone()).or_insert_with(|| part.id.clone()).take_if(|id| id != part.key());
    }
    let mut vms: BTreeMap<String, Vec<Part>> = BTreeMap::new();
    for mut part in parts {
        part.id = part.id.take().or_else(|| ids.get(&part.name)?.clone());
        vms.entry(part.key().into()).or_default().push(part);
    }
    let joined = vms.into_values().filter_map(|mut parts| {
        parts.sort_by_cached_key(|part| std::cmp::Reverse(part.usage.iter().map(|sample| sample.time).max()));
        parts.into_iter().reduce(|mut vm, part| {
            vm.absorb(part);
            vm
        })
    });
    joined.collect()
}

/// Names VMs that nothing but letter case or the composition of an accent tells apart.
pub(super) fn doubt_spellings(vms: &[Part], summary: &mut Summary) {
    let mut seen = HashMap::new();
    for vm in vms {
        if let Some(other) = seen.insert(folded(vm.key()), vm.key()) {
            summary.warn(
                "names that are spelled alike, and taken as two VMs",
                Cases::one(format!("{other} and {}", vm.key())),
            );
        }
    }
}
