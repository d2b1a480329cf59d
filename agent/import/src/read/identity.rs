//! Decides which parts are one VM, and gives it the id, name and size that a cluster file or an inventory has for it.

use std::collections::{BTreeMap, HashMap};

use icu_normalizer::ComposingNormalizerBorrowed;

use super::Part;
use plimsoll_data::cluster::VmSpec;

/// Keys that lead to one value, or to none if they are ambiguous.
struct Unique<T>(HashMap<String, Option<T>>);

impl<T: PartialEq> Unique<T> {
    fn new(pairs: impl Iterator<Item = (String, T)>) -> Self {
        let mut map = HashMap::new();
        for (key, value) in pairs {
            let value = Some(value);
            let is_ambiguous = map.get(&key).is_some_and(|known| *known != value);
            map.insert(key, value.filter(|_| !is_ambiguous));
        }
        Self(map)
    }

    fn get(&self, key: &str) -> Option<&T> {
        self.0.get(key)?.as_ref()
    }
}

/// A name without what saving or typing it may change: letter case, and how accents are composed.
fn folded(name: &str) -> String {
    ComposingNormalizerBorrowed::new_nfc().normalize(name).to_lowercase()
}

/// Gives each part the id, name and size of the listed VM that it stands for, if there is one.
pub(super) fn describe(parts: &mut [Part], specs: &[VmSpec]) {
    let by_id = Unique::new(specs.iter().map(|spec| (spec.id().to_owned(), spec)));
    let by_name = Unique::new(specs.iter().map(|spec| (spec.name.clone(), spec)));
    let by_folded = Unique::new(specs.iter().map(|spec| (folded(&spec.name), spec)));
    // Proxmox's `qemu/100` cannot be the name of a file, and people call it 100.
    let by_number =
        Unique::new(specs.iter().filter_map(|spec| Some((spec.id.as_ref()?.split_once('/')?.1.into(), spec))));
    let spellings = Unique::new(parts.iter().map(|part| (folded(&part.name), part.name.clone())));
    let namesakes = Unique::new(parts.iter().filter_map(|part| Some((part.name.clone(), part.id.clone()?))));
    for part in parts {
        let key = part.id.as_deref().unwrap_or(&part.name);
        let fold = folded(&part.name);
        let named = by_name.get(&part.name).or_else(|| spellings.get(&fold).and(by_folded.get(&fold)));
        let named = named.filter(|spec| part.id.is_none() || spec.id.is_none() && namesakes.get(&part.name).is_some());
        let Some(spec) = by_id.get(key).or(named).or(by_number.get(key)) else { continue };
        if part.id.is_none() || part.name == key || fold == folded(&spec.name) {
            part.name.clone_from(&spec.name);
        }
        part.id = spec.id.clone().or(part.id.take());
        part.vcpus = part.vcpus.or(Some(spec.vcpus));
        part.memory_gib = part.memory_gib.or(spec.memory_gib);
    }
}

/// One part per VM, with its id set, in the order of ids. A renamed VM keeps its latest name.
pub(super) fn join(mut parts: Vec<Part>) -> Vec<Part> {
    let ids = Unique::new(parts.iter().filter_map(|part| Some((part.name.clone(), part.id.clone()?))));
    parts.sort_by_cached_key(|part| std::cmp::Reverse(part.usage.iter().map(|sample| sample.time).max()));
    let mut vms: BTreeMap<String, Part> = BTreeMap::new();
    for mut part in parts {
        let id = part.id.as_ref().or(ids.get(&part.name)).unwrap_or(&part.name).clone();
        if let Some(vm) = vms.get_mut(&id) {
            vm.absorb(part);
        } else {
            part.id = Some(id.clone());
            vms.insert(id, part);
        }
    }
    vms.into_values().collect()
}
