//! The store as a running agent or pilot writes it. What cannot be written, as on a full disk, is held in memory and
//! written when it can be.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;

use plimsoll_core::units::Slot;
use plimsoll_data::{Fitted, Sample};
use serde::Serialize;

use super::{Identity, Origin, Result, Store};

/// A week at the default step: 10 MiB for 200 VMs.
pub(crate) const MOST_HELD: usize = 2016;

/// What is yet to be written of one VM.
#[derive(Clone)]
struct Held {
    identity: Identity,
    samples: Vec<Sample>,
    model: Option<Fitted>,
}

/// What is held in memory. Each of its answers joins that with what a store has.
#[derive(Clone, Default)]
pub struct Unsaved(BTreeMap<String, Held>);

impl Unsaved {
    pub fn vm(&self, store: &Store, id: &str) -> Result<Option<Identity>> {
        self.0.get(id).map_or_else(|| store.vm(id), |held| Ok(Some(held.identity.clone())))
    }

    /// A VM's samples, oldest first.
    pub fn samples(&self, store: &Store, id: &str, slots: RangeInclusive<Slot>) -> Result<Vec<Sample>> {
        let mut samples = store.samples(id, slots.clone())?;
        samples.extend(self.0.get(id).iter().flat_map(|vm| &vm.samples).filter(|held| slots.contains(&held.slot)));
        samples.sort_by_key(|sample| sample.slot);
        samples.dedup_by_key(|sample| sample.slot);
        Ok(samples)
    }

    /// A VM's latest model.
    pub fn model(&self, store: &Store, id: &str) -> Result<Option<Fitted>> {
        self.0.get(id).and_then(|vm| vm.model.clone()).map_or_else(|| store.model(id), |held| Ok(Some(held)))
    }
}

pub struct Journal {
    store: Store,
    retention_steps: u32,
    slots: VecDeque<Slot>,
    unsaved: Unsaved,
    lost_steps: u64,
}

impl Journal {
    pub fn new(store: Store, retention_steps: u32) -> Self {
        Self { store, retention_steps, slots: VecDeque::new(), unsaved: Unsaved::default(), lost_steps: 0 }
    }

    /// What has been written.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// The same, for what is written at once or not at all.
    pub fn store_mut(&mut self) -> &mut Store {
        &mut self.store
    }

    /// Holds one step of the whole host.
    pub fn add_step(&mut self, slot: Slot, vms: impl Iterator<Item = (Identity, Option<Sample>)>) {
        self.slots.push_back(slot);
        for (identity, sample) in vms {
            self.held(identity).samples.extend(sample);
        }
        if self.slots.len() > MOST_HELD {
            let oldest = self.slots.pop_front();
            self.unsaved.0.values_mut().for_each(|vm| vm.samples.retain(|sample| Some(sample.slot) != oldest));
            self.lost_steps += 1;
        }
    }

    /// Holds a new model.
    pub fn add_model(&mut self, identity: Identity, model: Fitted) {
        self.held(identity).model = Some(model);
    }

    fn held(&mut self, identity: Identity) -> &mut Held {
        let empty = || Held { identity: identity.clone(), samples: Vec::new(), model: None };
        let held = self.unsaved.0.entry(identity.id.clone()).or_insert_with(empty);
        held.identity = identity;
        held
    }

    /// Writes all that is held, together with one named value. Returns the number of samples that were dropped
    /// because their step was stored already.
    pub fn flush(&mut self, now: Slot, name: &str, value: &impl Serialize) -> Result<usize> {
        let writer = self.store.write()?;
        let mut repeats = 0;
        for vm in self.unsaved.0.values() {
            repeats += vm.samples.len() - writer.add(&vm.identity, now, &vm.samples, Origin::Here)?;
            if let Some(model) = &vm.model {
                writer.set_model(&vm.identity.id, model)?;
            }
        }
        writer.set(name, value)?;
        writer.prune(self.retention_steps)?;
        writer.commit()?;
        self.slots.clear();
        self.unsaved.0.clear();
        Ok(repeats)
    }

    /// Moves the samples at `slots`, written or held, by so many `steps`.
    pub fn restamp(&mut self, slots: RangeInclusive<Slot>, steps: i64) -> Result<()> {
        let held = self.unsaved.0.values_mut().flat_map(|vm| &mut vm.samples).map(|sample| &mut sample.slot);
        for slot in held.chain(&mut self.slots).filter(|slot| slots.contains(slot)) {
            slot.0 = (i64::from(slot.0) + steps).clamp(0, u32::MAX.into()) as u32;
        }
        let writer = self.store.write()?;
        writer.restamp(slots, steps)?;
        writer.commit()
    }

    /// From the first step to the last, written or held. What cannot be read is left out.
    pub fn span(&self) -> Option<RangeInclusive<Slot>> {
        let written = self.store.span().ok().flatten().into_iter().flat_map(|span| [*span.start(), *span.end()]);
        let slots = written.chain(self.slots.iter().copied());
        Some(slots.clone().min()?..=slots.max()?)
    }

    /// What has not been written.
    pub fn unsaved(&self) -> &Unsaved {
        &self.unsaved
    }

    /// A VM's samples, written or held, oldest first.
    pub fn samples(&self, id: &str, slots: RangeInclusive<Slot>) -> Result<Vec<Sample>> {
        self.unsaved.samples(&self.store, id, slots)
    }

    /// A VM's latest model, written or held.
    pub fn model(&self, id: &str) -> Result<Option<Fitted>> {
        self.unsaved.model(&self.store, id)
    }

    /// The steps that are held in memory.
    pub fn unsaved_steps(&self) -> usize {
        self.slots.len()
    }

    /// The steps that were dropped because too many were held.
    pub fn lost_steps(&self) -> u64 {
        self.lost_steps
    }
}
