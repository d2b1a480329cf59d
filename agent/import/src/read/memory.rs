//! Turns used memory into GiB, and doubts what cannot be in the unit claimed.

use super::summary::Cases;
use super::{Part, Summary};

pub(super) const KIB: f64 = 1024.0;
pub(super) const MIB: f64 = KIB * 1024.0;
pub(super) const GIB: f64 = MIB * 1024.0;

/// What used memory is measured in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum MemoryUnit {
    /// So many bytes.
    Bytes(f64),
    /// Of the VM's allocated memory.
    Percent,
}

impl MemoryUnit {
    /// The unit that a word in lower case stands for. Hypervisors mean powers of two by all of these.
    pub(super) fn named(word: &str) -> Option<Self> {
        Some(match word {
            "gib" | "gb" => Self::Bytes(GIB),
            "mib" | "mb" => Self::Bytes(MIB),
            "kib" | "kb" => Self::Bytes(KIB),
            "bytes" => Self::Bytes(1.0),
            "percent" | "pct" => Self::Percent,
            _ => return None,
        })
    }
}

/// Leaves each VM one series of used memory, in GiB.
pub(super) fn convert(vm: &mut Part, summary: &mut Summary) {
    let size = |setting: u32| vm.settings[setting as usize].memory_gib.or(vm.memory_gib).map(|gib| gib as f32);
    for mut sample in std::mem::take(&mut vm.memory_percent).into_iter().filter(|sample| !sample.value.is_nan()) {
        let Some(size) = size(sample.setting) else {
            summary.remark("VMs whose used memory is left out, being percent of an unknown size", Cases::one(&vm.name));
            break;
        };
        sample.value *= size / 100.0;
        vm.memory_used.push(sample);
    }
    vm.memory_used.retain(|sample| sample.value >= 0.0 && sample.value.is_finite());
    // An emulator adds to what its guest takes, but never as much again.
    let above =
        vm.memory_used.iter().filter(|sample| size(sample.setting).is_some_and(|gib| sample.value > 2.0 * gib + 1.0));
    if above.count() * 2 > vm.memory_used.len() {
        summary.warn("VMs that use far more memory than they have, so that a unit may be wrong", Cases::one(&vm.name));
    }
}
