//! Proxmox gives a destroyed guest's number to the next one. This tells that from a rename, and keeps the two apart.

use std::collections::BTreeMap;

use super::summary::Cases;
use super::{Part, Summary, resample, unit};
use crate::prometheus::is_guest;

/// A guest that is not even listed for this long, and for three of its samples, was destroyed.
const GONE_SECONDS: u32 = 900;

/// Gives each guest whose number went to a later one an id of its own, such as `qemu/100@2026-03-01T08:00:00Z`.
pub(super) fn separate(parts: &mut [Part], summary: &mut Summary) {
    let mut numbers: BTreeMap<String, Vec<&mut Part>> = BTreeMap::new();
    let is_numbered = |part: &Part| part.id_is_reused || is_guest(part.key()) && !part.key().contains('@');
    for part in parts.iter_mut().filter(|part| is_numbered(part) && !part.usage.is_empty()) {
        if let Some(id) = part.id.clone() {
            numbers.entry(id).or_default().push(part);
        }
    }
    for (id, mut parts) in numbers.into_iter().filter(|(_, parts)| parts.len() > 1) {
        parts.iter_mut().for_each(|part| part.usage.sort_by_key(|sample| sample.time));
        parts.sort_by_key(|part| part.usage[0].time);
        let (mut start, mut before) = (0, None::<usize>);
        // A part under the bare id holds samples from when the name was not on record.
        for at in (0..parts.len()).filter(|&at| parts[at].name != id).collect::<Vec<_>>() {
            let Some(old) = before.replace(at).filter(|&old| parts[old].name != parts[at].name) else { continue };
            let end = unit::time(&parts[old].usage[parts[old].usage.len() - 1]);
            let example = Cases::one(format!("{id} was {} until {end}, and then {}", parts[old].name, parts[at].name));
            if is_another(parts[old], parts[at]) {
                parts[start..at].iter_mut().for_each(|part| part.id = Some(format!("{id}@{end}")));
                start = at;
                summary.warn("numbers that went to another guest, whose histories are kept apart", example);
            } else {
                summary.remark("renamed VMs, which keep one history", example);
            }
        }
    }
}

/// Whether `new`, under another name, follows `old` after an absence or at another size.
fn is_another(old: &Part, new: &Part) -> bool {
    let last = old.usage[old.usage.len() - 1].time;
    let first = new.usage[0].time;
    if first <= last {
        return false;
    }
    let absence = new
        .listed
        .map_or(first, |[listed, _]| listed.min(first))
        .saturating_sub(old.listed.map_or(last, |[_, listed]| listed.max(last)));
    let size = |part: &Part| {
        let sized = part.settings.iter().rfind(|setting| setting.vcpus.is_some())?;
        Some((sized.vcpus, sized.memory_gib))
    };
    absence > GONE_SECONDS.max(resample::cadence(&old.usage).unwrap_or(0).saturating_mul(3))
        || size(old).zip(size(new)).is_some_and(|(old, new)| old != new)
}
