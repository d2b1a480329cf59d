//! Changes to a case that an operator wants to try without editing a file.

use std::collections::BTreeMap;
use std::fmt;

use plimsoll_data::cluster::VmSpec;
use plimsoll_data::evidence::highest;
use plimsoll_data::{Directory, Timeline, Vm, limits, suggestion};
use plimsoll_site::Bar;

use super::loads::sum;
use super::today::Note;
use super::{Case, SizingError, rightsize};
use crate::{GuestStatus, HostId};

/// Whole copies are enough if they bring this much of the load and the memory that growth asks for.
const NEARLY: f64 = 0.9;

/// One change.
#[derive(Clone, Debug, PartialEq)]
pub enum WhatIf {
    /// Every VM that [`rightsize()`] would shrink has been shrunk.
    Rightsized,
    /// So many copies of the VM with this name or id, which peak when it does.
    Add(String, usize),
    /// Each cluster is larger by this share: copies of a cross-section of its VMs.
    Grow(f64),
    /// The host with this name is gone for good.
    Lose(String),
}

impl fmt::Display for WhatIf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rightsized => write!(f, "right-sized VMs"),
            Self::Add(vm, count) => write!(f, "{count} more like {vm}"),
            Self::Grow(share) => write!(f, "{} % growth", (share * 1e4).round() / 100.0),
            Self::Lose(host) => write!(f, "{host} lost"),
        }
    }
}

impl Case {
    /// The case after these changes, in their order.
    ///
    /// # Errors
    /// If one names a VM or host that there is not, or makes the fleet larger than a trace may be.
    pub fn with(&self, changes: &[WhatIf]) -> Result<Self, SizingError> {
        let mut case = self.clone();
        for change in changes {
            match change {
                WhatIf::Rightsized => case.shrink(),
                WhatIf::Add(name, count) => case.copy(std::iter::repeat_n(case.find(name)?, *count).collect())?,
                WhatIf::Grow(share) => case.grow(*share)?,
                WhatIf::Lose(name) => case.lose(name)?,
            }
        }
        Ok(case)
    }

    fn shrink(&mut self) {
        for ((advice, spec), history) in rightsize(self).iter().zip(&mut self.cluster.vms).zip(&mut self.histories) {
            (spec.vcpus, spec.memory_gib) = (advice.new_vcpus.min(spec.vcpus), advice.new_memory_gib);
            (history.vcpus, history.memory_gib) = (Some(spec.vcpus), spec.memory_gib);
            history.resizes = Timeline::default();
        }
    }

    fn find(&self, name: &str) -> Result<usize, SizingError> {
        let vms = &self.cluster.vms;
        let found = self.cluster.vm(name).and_then(|found| vms.iter().position(|vm| vm.id() == found.id()));
        found.ok_or_else(|| no_such("VM", name, vms.iter().map(|vm| vm.name.as_str())))
    }

    fn grow(&mut self, share: f64) -> Result<(), SizingError> {
        let mut clusters = BTreeMap::<Option<String>, Vec<usize>>::new();
        for (vm, spec) in self.cluster.vms.iter().enumerate() {
            clusters.entry(spec.cluster.clone()).or_default().push(vm);
        }
        for vms in clusters.into_values() {
            let copies = self.cross_section(&vms, share);
            self.copy(copies.clone())?;
            self.top_up(&vms, &copies, share)?;
        }
        Ok(())
    }

    /// Among a few VMs, whole `copies` can fall well short of their `share`. A part of the busiest makes up for that.
    fn top_up(&mut self, vms: &[usize], copies: &[usize], share: f64) -> Result<(), SizingError> {
        let load = |&vm: &usize| sum(&self.histories[vm].usage);
        let memory = |&vm: &usize| self.cluster.vms[vm].memory_gib.unwrap_or(0.0);
        let owed = |of: &dyn Fn(&usize) -> f64| {
            let asked = share * vms.iter().map(of).sum::<f64>();
            let brought: f64 = copies.iter().map(of).sum();
            if brought < NEARLY * asked { asked - brought } else { 0.0 }
        };
        let owed_load = owed(&load);
        let owed_gib = owed(&memory);
        let busiest = vms.iter().max_by(|a, b| load(a).total_cmp(&load(b)));
        let Some(&busiest) = busiest.filter(|_| owed_load > 0.0 || owed_gib > 0.0) else { return Ok(()) };
        let largest_gib = vms.iter().map(memory).fold(0.0, f64::max);
        let part = if owed_load > 0.0 { (owed_load / load(&busiest)).min(1.0) } else { 0.0 };

        self.copy(vec![busiest])?;
        let new = self.histories.len() - 1;
        let spec = &mut self.cluster.vms[new];
        spec.vcpus = (f64::from(spec.vcpus) * part).ceil().max(1.0) as u32;
        spec.memory_gib = spec.memory_gib.map(|_| owed_gib.max(1.0).ceil().min(largest_gib));
        let history = &mut self.histories[new];
        history.usage.iter_mut().for_each(|cores| *cores *= part as f32);
        history.vcpus = Some(spec.vcpus);
        history.memory_gib = spec.memory_gib;
        history.resizes = Timeline::default();
        history.extra.clear();
        self.notes[new].hidden *= part;
        self.notes[new].memory_peak = None;
        Ok(())
    }

    /// Those of `vms` that together have `share` of their load, peaks, memory and number.
    fn cross_section(&self, vms: &[usize], share: f64) -> Vec<usize> {
        let size = |&vm: &usize| {
            let usage = &self.histories[vm].usage;
            [sum(usage), f64::from(highest(usage)), self.cluster.vms[vm].memory_gib.unwrap_or(0.0), 1.0]
        };
        let mut sizes: Vec<[f64; 4]> = vms.iter().map(size).collect();
        for measure in 0..4 {
            let total = sizes.iter().map(|size| size[measure]).sum::<f64>().max(f64::MIN_POSITIVE);
            sizes.iter_mut().for_each(|size| size[measure] /= total);
        }
        let mut order: Vec<usize> = (0..sizes.len()).collect();
        order.sort_by(|&a, &b| sizes[b].iter().sum::<f64>().total_cmp(&sizes[a].iter().sum()));
        // Largest first, each VM is copied if that brings the copies closer to their share of the VMs so far.
        let (mut owed, mut copies) = ([0.0; 4], Vec::new());
        for at in order {
            let size = sizes[at];
            owed = std::array::from_fn(|measure| owed[measure] + share.fract() * size[measure]);
            let is_due = owed.iter().zip(size).map(|(owed, size)| size * (2.0 * owed - size)).sum::<f64>() > 0.0;
            if is_due {
                owed = std::array::from_fn(|measure| owed[measure] - size[measure]);
            }
            copies.extend(std::iter::repeat_n(vms[at], share as usize + usize::from(is_due)));
        }
        copies
    }

    fn copy(&mut self, vms: Vec<usize>) -> Result<(), SizingError> {
        let total = self.cluster.vms.len() + vms.len();
        let most = limits::VMS.min(limits::VALUES / 4 / self.grid.len());
        if total > most {
            let limit = format!("that makes {total} VMs, and with this much history the limit is {most}");
            return Err(SizingError::WhatIf(limit));
        }
        let directory = Directory::new(self.cluster.vms.iter().map(VmSpec::key));
        let members =
            Vec::from_iter(self.cluster.groups().map(|group| group.select(&self.cluster.vms, &directory, &[])));
        let resting = self.cluster.hosts.iter().enumerate().filter(|(_, host)| self.resting.contains(&host.name));
        let barred: Vec<_> = resting.map(|(host, _)| (HostId(host), Bar::Maintenance)).collect();
        let mut guests = self.status.guests.to_vec();
        for vm in vms {
            let copied = vm.checked_sub(self.real_vms()).map(|copy| self.originals[copy].clone());
            let spec = &self.cluster.vms[vm];
            let name = format!("{} (copy {})", spec.name, self.originals.len() + 1);
            self.cluster.vms.push(VmSpec { name: name.clone(), id: None, host: None, pinned: false, ..spec.clone() });
            // It obeys every rule of its original, and has none of its disks or devices.
            for (group, _) in self.cluster.groups_mut().zip(&members).filter(|(_, it)| it.binary_search(&vm).is_ok()) {
                group.vms.push(name.clone());
            }
            guests.push(GuestStatus { barred: barred.clone(), ..GuestStatus::default() });
            self.originals.push(copied.unwrap_or_else(|| self.histories[vm].id.clone()));
            self.histories.push(Vm { id: name.clone(), name, ..self.histories[vm].clone() });
            self.notes.push(Note { stays: false, ..self.notes[vm] });
        }
        self.status.guests = guests.into();
        Ok(())
    }

    fn lose(&mut self, name: &str) -> Result<(), SizingError> {
        let hosts = &self.cluster.hosts;
        if self.cluster.host(name).is_none() {
            return Err(no_such("host", name, hosts.iter().map(|host| host.name.as_str())));
        }
        let cluster = self.cluster.host(name).map(|host| &host.cluster);
        if hosts.iter().filter(|host| Some(&host.cluster) == cluster).count() == 1 {
            return Err(SizingError::WhatIf(format!("without {name} no host is left")));
        }
        let rest = hosts.iter().filter(|host| host.name != name).cloned().collect();
        (self.cluster, self.status) = self.on_hosts(rest);
        self.shelved.retain(|shelved| shelved.spec.host.as_deref() != Some(name));
        // A failover that goes with the host is not lost through our advice.
        self.take_stock();
        Ok(())
    }
}

fn no_such<'a>(kind: &str, name: &str, known: impl Iterator<Item = &'a str>) -> SizingError {
    let hint = suggestion(name, known);
    SizingError::WhatIf(format!("there is no {kind} {name:?}{hint}"))
}
