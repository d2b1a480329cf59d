//! The sampler's hand on the store. It begins anew if the store is deleted or damaged, and says so.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use plimsoll_act::PILOT;
use plimsoll_core::units::Slot;
use plimsoll_data::{Sample, private};
use plimsoll_site::Event;
use plimsoll_site::meter::GuestLoad;
use plimsoll_store::{Journal, Lock, OpenError, Store};

use super::pressure::Present;
use super::{RETENTION_STEPS, Tally};
use crate::board::{Guest, Part, STEP, Shared, end_of, identity, slot_at};
use crate::why::Scene;

/// A larger store takes too long to read through at a start. Damage to it shows when it is written.
const MOST_VERIFIED_BYTES: u64 = 256 << 20;

pub(super) struct Keeper {
    shared: Arc<Shared>,
    open: Option<(Journal, Lock)>,
    /// By id, the name under which each guest was last compared with the store.
    names: BTreeMap<String, String>,
    /// By host, the step of its last stored scene, and how bad that was.
    scenes: BTreeMap<String, (Slot, f32)>,
}

impl Keeper {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        let mut keeper = Self { shared, open: None, names: BTreeMap::new(), scenes: BTreeMap::new() };
        keeper.open();
        keeper
    }

    pub(super) fn close(&mut self) {
        self.open = None;
    }

    /// Does nothing if it is open.
    pub(super) fn open(&mut self) {
        if self.open.is_none() {
            let opened = self.connect();
            let words = |error| format!("this pilot keeps no history: {error:#}");
            self.shared.trouble(Part::Store, opened.as_ref().err().map(words));
            let refusal = opened.as_ref().err().and_then(|error| error.downcast_ref::<OpenError>());
            self.shared.board().is_second = refusal.is_some_and(OpenError::is_locked);
            self.open = opened.ok();
            self.shared.board().keeps_history = self.open.is_some();
        }
    }

    fn connect(&self) -> Result<(Journal, Lock)> {
        let shared = &self.shared;
        let zone = self.shared.cluster().zone();
        let lock = Lock::take(&shared.history_folder)?;
        private::close(&shared.history_folder);
        let create = || Store::create(&lock, STEP, zone.iana_name().unwrap_or("UTC"));
        let sound = create().and_then(|store| {
            if store.bytes() > MOST_VERIFIED_BYTES { Ok(store) } else { store.verify().map(|()| store) }
        });
        let store = match sound {
            Err(error) if OpenError::is_damage(&error) => {
                self.set_aside(&lock, &error.to_string()).and_then(|()| Ok(create()?))?
            }
            store => store?,
        };
        let tally = Tally::load(&store)?;
        let known = store.vms()?;
        let board = &mut *shared.board();
        // What is in memory is newer, if a store was lost under a running pilot.
        if board.tally == Tally::default() {
            board.tally = tally;
        }
        let last = store.span()?.map(|span| *span.end());
        for vm in known {
            let (Some((_, host)), Some(slot)) = (board.tally.stays(&vm.id).last(), board.tally.gone(&vm.id).or(last))
            else {
                continue;
            };
            let vcpus = vm.vcpus.unwrap_or(0);
            let memory_gib = vm.memory_gib.unwrap_or(0.0);
            let load = GuestLoad {
                id: vm.id.clone(),
                name: vm.name,
                host: host.clone(),
                vcpus,
                memory_gib,
                ..GuestLoad::default()
            };
            board.absent.insert(vm.id, (Guest { load, demand: None, minute: None, usual: None }, end_of(slot)));
        }
        Ok((Journal::new(store, RETENTION_STEPS), lock))
    }

    fn set_aside(&self, lock: &Lock, cause: &str) -> Result<()> {
        let aside = lock.set_aside(&self.shared.world.now().strftime("%Y%m%dT%H%M%S").to_string())?;
        self.tell(&format!(
            "The history was damaged, and begins anew. The old one is kept as {}. {cause}",
            aside.display()
        ));
        Ok(())
    }

    fn tell(&self, news: &str) {
        tracing::warn!("{news}");
        self.shared.desk().note(Event::Error, PILOT, news);
        self.shared.board().seen.history_lost = Some((self.shared.world.now(), news.into()));
    }

    /// Takes in a reading, before the board has it.
    pub(super) fn follow(&mut self, seen: &Present, now: Timestamp) {
        if self.open.take_if(|(journal, _)| journal.store().is_deleted()).is_some() {
            self.tell("The history was deleted, and begins anew");
            self.open();
        }
        let outcome = self.part_namesakes(&seen.guests, now).and_then(|()| self.keep_scenes(seen, now));
        outcome.unwrap_or_else(|error| tracing::debug!("cannot write to the history: {error:#}"));
    }

    /// A hypervisor may give a deleted guest's id to a new one. One that has another name, and was started after the
    /// stored samples, is taken for new.
    fn part_namesakes(&mut self, guests: &[Guest], now: Timestamp) -> Result<()> {
        let Some((journal, _)) = &mut self.open else { return Ok(()) };
        for Guest { load: GuestLoad { id, name, uptime_seconds, .. }, .. } in guests {
            let Some(uptime) = uptime_seconds.filter(|_| self.names.get(id) != Some(name)) else { continue };
            self.names.insert(id.clone(), name.clone());
            let started = slot_at(now - SignedDuration::from_secs(uptime.min(u32::MAX.into()) as i64));
            let is_renamed = journal.store().vm(id)?.is_some_and(|stored| stored.name != *name);
            if is_renamed && journal.samples(id, Slot(started.0 + 2)..=Slot(u32::MAX))?.is_empty() {
                let old_id = format!("{id}~{}", started.0);
                let writer = journal.store_mut().write()?;
                writer.retire(id, &old_id)?;
                writer.commit()?;
                let mut board = self.shared.board();
                board.tally.retire(id, &old_id);
                board.reborn.insert(id.clone());
            }
        }
        Ok(())
    }

    fn keep_scenes(&mut self, seen: &Present, now: Timestamp) -> Result<()> {
        let (Some((journal, _)), slot) = (&mut self.open, Slot(slot_at(now).0 + 1)) else { return Ok(()) };
        for (name, host) in seen.hosts.iter().filter_map(|(name, host)| Some((name, host.as_ref().ok()?))) {
            let here = || seen.guests.iter().filter(|guest| guest.load.host == *name);
            if host.saturated_since.is_none() && !here().any(|guest| Scene::is_long(guest.load.ready, guest.demand)) {
                continue;
            }
            let scene = Scene::live(name, host, here(), now);
            if self.scenes.get(name).is_none_or(|&(last, worst)| last != slot || scene.gravity() > worst) {
                self.scenes.insert(name.clone(), (slot, scene.gravity()));
                let writer = journal.store_mut().write()?;
                writer.set_scene(slot, name, &scene)?;
                writer.commit()?;
            }
        }
        Ok(())
    }

    pub(super) fn add_step(&mut self, slot: Slot, samples: &[(Guest, Sample)]) {
        if let Some((journal, _)) = &mut self.open {
            journal.add_step(slot, samples.iter().map(|(guest, sample)| (identity(&guest.load), Some(*sample))));
        }
        self.save();
    }

    pub(super) fn save(&mut self) {
        let Some((journal, _)) = &mut self.open else { return };
        let tally = self.shared.board().tally.clone();
        let failure = journal.flush(slot_at(self.shared.world.now()), Tally::NAME, &tally).err();
        let held = journal.unsaved_steps();
        if let Some(error) = failure.as_ref().filter(|error| error.is_damage())
            && let Some((journal, lock)) = self.open.take()
        {
            drop(journal);
            self.set_aside(&lock, &error.to_string()).unwrap_or_else(|error| tracing::warn!("{error:#}"));
            drop(lock);
            return self.open();
        }
        let words = |error| format!("history cannot be saved, and {held} steps are held in memory: {error}");
        self.shared.trouble(Part::Store, failure.map(words));
    }
}
