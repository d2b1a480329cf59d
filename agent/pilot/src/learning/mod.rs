//! Gives each guest the past that its hypervisor, its agent or a trace has of it, and keeps its model fresh.

mod backfill;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use jiff::tz::TimeZone;
use plimsoll_core::units::Slot;
use plimsoll_data::Trace;
use plimsoll_data::cluster::drivers;
use plimsoll_store::refit::{Attempt, RETENTION_SECONDS, Refit, lower_priority};
use plimsoll_store::{Origin, Store};

use self::backfill::Backfill;
use crate::board::{Guest, Part, STEP, STEPS_A_DAY, Shared, identity, slot_at};

const INTERVAL: Duration = Duration::from_millis(500);
const HOUR_STEPS: u32 = 3600 / STEP;

pub(crate) struct Learner {
    shared: Arc<Shared>,
    /// Added to the store once the guests are known.
    seed: Option<Trace>,
    store: Option<(Store, TimeZone)>,
    backfill: Backfill,
    /// When each guest's model is next looked at, and whether it has one.
    due: BTreeMap<String, (Slot, bool)>,
    readings: u64,
    has_summed: bool,
    /// The steps since the hours were last worked out, once the store has been asked.
    unsummed: Option<Slot>,
}

impl Learner {
    pub(crate) fn new(shared: Arc<Shared>, seed: Option<Trace>) -> Self {
        Self {
            shared,
            seed,
            store: None,
            backfill: Backfill::default(),
            due: BTreeMap::new(),
            readings: 0,
            has_summed: false,
            unsummed: None,
        }
    }

    /// Does all that is due for the guests of the last reading.
    pub(crate) fn tick(&mut self) -> Duration {
        let (guests, readings, keeps_history) = {
            let board = self.shared.board();
            (Arc::clone(&board.guests), board.readings, board.keeps_history)
        };
        if std::mem::replace(&mut self.readings, readings) == readings {
            return INTERVAL;
        }
        if keeps_history {
            let failure = self.learn(&guests).err();
            self.shared.trouble(Part::Learning, failure.map(|error| format!("models cannot be kept: {error:#}")));
        }
        self.shared.board().has_learnt |= readings > 1 || guests.iter().all(|guest| guest.demand.is_some());
        INTERVAL
    }

    fn learn(&mut self, guests: &[Guest]) -> Result<()> {
        let shared = Arc::clone(&self.shared);
        let cluster = self.shared.cluster();
        let (mut store, zone) =
            match self.store.take().filter(|(store, zone)| *zone == cluster.zone() && !store.is_deleted()) {
                Some(open) => open,
                None => {
                    self.due.clear();
                    self.backfill.filled.clear();
                    (Store::open(&shared.history_folder, STEP)?, cluster.zone())
                }
            };
        let runs = |id: &String| guests.binary_search_by(|guest| guest.load.id.cmp(id)).is_ok();
        let reborn = std::mem::take(&mut shared.board().reborn);
        let runs = |id: &String| runs(id) && !reborn.contains(id);
        self.backfill.filled.retain(runs);
        self.due.retain(|id, _| runs(id));
        if let Some(trace) = self.seed.take_if(|_| !guests.is_empty()) {
            let failure = self.seed_with(&mut store, trace, guests).err();
            self.unsummed = Some(Slot(0));
            shared.trouble(Part::Seed, failure.map(|error| format!("the trace was not taken: {error:#}")));
        }
        let has_added = self.backfill.run(&shared, &mut store, guests, &reborn)?;
        if !guests.is_empty() && (!std::mem::replace(&mut self.has_summed, true) || has_added) {
            crate::history::sum_day(&shared, &store)?;
        }
        self.sum_hours(&mut store, has_added)?;

        let refit = Refit::usual(zone.clone());
        for guest in guests {
            let id = &guest.load.id;
            let now = slot_at(shared.world.now());
            if self.due.get(id).is_some_and(|(due, _)| (now.0 + 1..=now.0 + STEPS_A_DAY).contains(&due.0)) {
                continue;
            }
            let due = match cluster.host(&guest.load.host).and_then(|host| host.agent.as_ref()) {
                Some(keys) => {
                    // Plans ask the agent themselves, and say so if it is silent. This copy is for the console.
                    let wait = copy(&mut store, keys, guest, &zone, now).map_or(HOUR_STEPS, |()| 6 * HOUR_STEPS);
                    Slot(now.0 + wait)
                }
                None => fit(&mut store, &refit, guest, now)?,
            };
            self.due.insert(id.clone(), (due, store.model(id)?.is_some()));
            shared.board().relearnt.insert(id.clone());
        }
        shared.board().seen.unfitted = self.due.values().filter(|(_, has_model)| !has_model).count();
        self.store = Some((store, zone));
        Ok(())
    }

    fn seed_with(&self, store: &mut Store, trace: Trace, guests: &[Guest]) -> Result<()> {
        let step = trace.grid().step_seconds();
        let now = slot_at(self.shared.world.now());
        ensure!(step == STEP, "its step is {step} s, and the pilot's is {STEP} s");
        let demand = trace.clone().into_demand(&self.shared.cluster());
        let running: Vec<_> = guests.iter().map(|guest| identity(&guest.load)).collect();
        let slots = Slot(now.0.saturating_sub(RETENTION_SECONDS / STEP))..=now;
        let seeded = store.seed([&trace, &demand], &running, slots, false)?;
        ensure!(seeded.vms > 0, "none of its VMs runs here, by id or by name");
        tracing::info!("the trace added {} samples of {} VMs", seeded.samples, seeded.vms);
        Ok(())
    }

    /// Works out the hours that have ended, and those of the last day if that has gained samples.
    fn sum_hours(&mut self, store: &mut Store, has_added: bool) -> Result<()> {
        let (now, Some(span)) = (slot_at(self.shared.world.now()), store.span()?) else { return Ok(()) };
        let stored =
            || store.fleet_hours().map(|hours| hours.last().map_or(Slot(0), |last| Slot(slot_at(last.start).0 + 1)));
        let from = self.unsummed.map_or_else(stored, Ok)?.0.min(if has_added { now.0 - STEPS_A_DAY } else { now.0 });
        // The oldest hour may have lost samples since it was worked out.
        let from = from.max(span.start().0 + HOUR_STEPS);
        if now.0 > from + HOUR_STEPS {
            // A few hours at a time, so that the sampler is not kept waiting.
            for first in (from..now.0).step_by(2 * HOUR_STEPS as usize) {
                let writer = store.write()?;
                writer.sum_hours(Slot(first)..=Slot(first + 2 * HOUR_STEPS - 1), STEP)?;
                writer.commit()?;
            }
            let writer = store.write()?;
            writer.prune_hours()?;
            writer.commit()?;
        }
        self.unsummed = Some(Slot(if now.0 > from + HOUR_STEPS { now.0 } else { from }));
        Ok(())
    }
}

/// Fits a guest if that is due, and returns when it next is.
fn fit(store: &mut Store, refit: &Refit, guest: &Guest, now: Slot) -> Result<Slot> {
    let id = &guest.load.id;
    let old = store.model(&guest.load.id)?;
    if let Some(due) = old.as_ref().map(|old| refit.next_fit(old, now)).filter(|due| *due > now) {
        return Ok(due);
    }
    let least = refit.least_samples(old.as_ref(), now);
    let reader = &mut *store;
    let fitting = move || {
        // Plans are cautious until a guest has its first model, so only later ones give way to other work.
        if old.is_some() {
            lower_priority();
        }
        refit.fit(reader, id, guest.load.vcpus, now, least)
    };
    let attempt = thread::scope(|scope| scope.spawn(fitting).join()).map_err(|_| anyhow!("the fitter panicked"))?;
    match &attempt {
        Attempt::Fitted(fitted) => {
            let writer = store.write()?;
            writer.set_model(id, fitted)?;
            writer.commit()?;
        }
        Attempt::Failed(why) => tracing::warn!(vm = ?guest.load.name, "cannot fit a model: {why}"),
        Attempt::TooLittle { .. } => {}
    }
    Ok(refit.due_after(&attempt, now))
}

/// Copies what a guest's agent has of the last day, and its model.
fn copy(store: &mut Store, keys: &drivers::Agent, guest: &Guest, zone: &TimeZone, now: Slot) -> Result<()> {
    let id = &guest.load.id;
    let since = store.model(id)?.map(|_| Slot(now.0.saturating_sub(STEPS_A_DAY)));
    let mut record = plimsoll_drivers::agents::client(keys)?.vm(id, since)?.context("the agent does not know it")?;
    ensure!(record.step_seconds == STEP, "the agent has another step");
    record.samples.retain(|sample| sample.slot <= now);
    let writer = store.write()?;
    writer.add(&identity(&guest.load), now, &record.samples, Origin::Elsewhere)?;
    if let Some(fitted) = record.fitted.filter(|_| zone.iana_name() == Some(&record.timezone)) {
        writer.set_model(id, &fitted)?;
    }
    Ok(writer.commit()?)
}
