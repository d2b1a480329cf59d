//! Each vCenter counts its own ids, so two VMs may both be `VirtualMachine-vm-12`. This keeps their histories apart.

use std::collections::{BTreeMap, HashSet};

use super::summary::Cases;
use super::{Part, Summary};

/// How vSphere's ids of VMs start.
pub(super) const VM_PREFIX: &str = "VirtualMachine-";

/// A name or an id, made unique by where it is from.
pub(super) fn qualified(name: &str, place: &str) -> String {
    format!("{name}@{place}")
}

/// Gives each VM whose id another has too an id of its own, such as `VirtualMachine-vm-12@vc1.example`.
pub(super) fn separate(parts: &mut [Part], summary: &mut Summary) {
    let stored: HashSet<String> = parts.iter().filter(|part| part.is_earlier()).map(|part| part.key().into()).collect();
    let mut claims: BTreeMap<String, Vec<&mut Part>> = BTreeMap::new();
    for part in parts.iter_mut().filter(|part| part.vcenter.is_some() || part.key().starts_with(VM_PREFIX)) {
        claims.entry(part.key().into()).or_default().push(part);
    }
    for (id, mut parts) in claims {
        let mut pairs = (0..parts.len()).flat_map(|b| (0..b).map(move |a| (a, b)));
        let clash = pairs.find(|&(a, b)| are_two(parts[a], parts[b]));
        if let Some((a, b)) = clash {
            let example = format!("{id} is {} and {}", parts[a].name, parts[b].name);
            summary.remark("ids that several VMs have, whose histories are kept apart", Cases::one(example));
        }
        let holder = parts.iter().find(|part| part.is_earlier()).map(|part| part.name.clone());
        for part in parts.iter_mut().filter(|part| !part.is_earlier()) {
            let own = qualified(&id, part.vcenter.as_deref().unwrap_or(&part.name));
            if stored.contains(&own) || clash.is_some() && holder.as_ref() != Some(&part.name) {
                part.id = Some(own);
            }
        }
    }
}

/// Without their vCenters to go by, two names are one renamed VM unless they were in use at the same time.
fn are_two(a: &Part, b: &Part) -> bool {
    if let (Some(one), Some(other)) = (&a.vcenter, &b.vcenter) {
        return one != other;
    }
    let span = |part: &Part| {
        let times = || part.usage.iter().map(|sample| sample.time);
        times().min().zip(times().max())
    };
    a.name != b.name && span(a).zip(span(b)).is_some_and(|(a, b)| a.0 < b.1 && b.0 < a.1)
}
