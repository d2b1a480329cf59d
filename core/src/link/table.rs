//! The controller's table of VMs, in memory that its caller owns. The VMs fill it from index 0 without holes.

use super::{Measurement, Refusal, Resident};
use crate::contention::{self, Reading};
use crate::sampler::{Guest, MAX_STEPS};
use crate::units::{Cores, Moment, Slot};

/// Room for one VM.
#[derive(Clone, Copy, Debug)]
pub struct Entry(Option<Tenant>);

const _: () = assert!(size_of::<Entry>() <= 1536);

impl Entry {
    /// Room that is not in use.
    pub const VACANT: Self = Self::vacant();

    /// The same at run time, where the constant would be copied whole out of flash.
    #[inline(always)]
    pub(super) const fn vacant() -> Self {
        Self(None)
    }

    pub(super) fn of(vm: Resident) -> Self {
        Self(Some(Tenant::of(vm)))
    }

    /// Becomes the entry of the VM in `bytes`, or stays as it is.
    #[inline(never)]
    pub(super) fn read(&mut self, bytes: &[u8]) -> Result<(), Refusal> {
        Resident::read(bytes, move || &mut self.0.insert(Tenant::of(Resident::blank())).vm)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Tenant {
    pub(super) vm: Resident,
    /// Kept until the step is committed, because Ready depends on the whole host's usage.
    measured: Option<(Slot, Reading)>,
    /// The load that the last assessment expects in each step.
    pub(super) expected: [Cores; MAX_STEPS],
}

impl Tenant {
    #[inline(always)]
    fn of(vm: Resident) -> Self {
        Self { vm, measured: None, expected: [Cores::ZERO; MAX_STEPS] }
    }

    pub(super) fn guest(&self) -> Guest<'_> {
        Guest { model: &self.vm.model, filter: &self.vm.filter, id: self.vm.key, cohort: self.vm.cohort }
    }
}

pub(super) fn tenant(table: &[Entry], index: usize) -> Option<&Tenant> {
    table.get(index)?.0.as_ref()
}

pub(super) fn tenants(table: &[Entry]) -> impl Iterator<Item = &Tenant> + Clone {
    table.iter().map_while(|entry| entry.0.as_ref())
}

pub(super) fn tenants_mut(table: &mut [Entry]) -> impl Iterator<Item = &mut Tenant> {
    table.iter_mut().map_while(|entry| entry.0.as_mut())
}

pub(super) fn len(table: &[Entry]) -> usize {
    table.partition_point(|entry| entry.0.is_some())
}

/// The entry at `index`, if a VM may be installed there.
pub(super) fn room(table: &mut [Entry], index: usize) -> Result<&mut Entry, Refusal> {
    let leaves_a_hole = index > len(table);
    let entry = table.get_mut(index).ok_or(Refusal::TableFull)?;
    if leaves_a_hole { Err(Refusal::NoSuchVm) } else { Ok(entry) }
}

pub(super) fn resident(table: &mut [Entry], index: usize) -> Result<&mut Resident, Refusal> {
    table.get_mut(index).and_then(|entry| entry.0.as_mut()).map(|tenant| &mut tenant.vm).ok_or(Refusal::NoSuchVm)
}

pub(super) fn truncate(table: &mut [Entry], vms: usize) {
    table.iter_mut().skip(vms).take_while(|entry| entry.0.is_some()).for_each(|entry| entry.0 = None);
}

/// Steps the filters of all of these VMs, or of none.
pub(super) fn measure(table: &mut [Entry], moment: Moment, samples: &[Measurement]) -> Result<(), Refusal> {
    if samples.iter().any(|sample| tenant(table, sample.index.into()).is_none()) {
        return Err(Refusal::NoSuchVm);
    }
    for sample in samples {
        if let Some(Entry(Some(Tenant { vm, measured, .. }))) = table.get_mut(usize::from(sample.index)) {
            vm.filter.step(&vm.model, moment, sample.demand);
            *measured = Some((moment.slot(), Reading::new(vm.vcpus, sample.usage, sample.ready)));
        }
    }
    Ok(())
}

/// Records the step's usage and Ready.
pub(super) fn commit(table: &mut [Entry], slot: Slot) {
    let vms = len(table);
    contention::observe(slot, table.get_mut(..vms).unwrap_or_default(), |entry| {
        let Tenant { vm, measured, .. } = entry.0.as_mut()?;
        let reading = match *measured {
            Some((then, reading)) if then == slot => reading,
            _ => Reading::new(vm.vcpus, None, None),
        };
        Some((&mut vm.recent, reading))
    });
}

/// The summed demand, with each VM's last sample standing in for a gap; or the index of a stale VM.
pub(super) fn load(table: &[Entry], now: Slot, stale_steps: u32) -> Result<Cores, usize> {
    let mut millicores = 0_i32;
    for (index, Tenant { vm, .. }) in tenants(table).enumerate() {
        let (_, load) = vm.filter.last_sample().filter(|_| !vm.filter.is_stale(now, stale_steps)).ok_or(index)?;
        millicores = millicores.saturating_add(load.millicores());
    }
    Ok(Cores::saturating(millicores as f32 / 1000.0))
}

/// The summed load that the last assessment expects in the next step.
pub(super) fn expected_load(table: &[Entry]) -> Cores {
    Cores::saturating(tenants(table).map(|Tenant { expected: [next, ..], .. }| next.get()).sum())
}
