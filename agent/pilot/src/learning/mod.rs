//! Gives each guest the past that its hypervisor, its agent or a trace has of it, and keeps its model fresh.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use jiff::tz::TimeZone;
use plimsoll_core::contention::Ready;
use plimsoll_core::units::{Cores, Slot};
use plimsoll_data::cluster::drivers;
use plimsoll_data::{Sample, Trace};
use plimsoll_site::meter::{GuestLoad, Mean, Meter, Past};
use plimsoll_store::refit::{Attempt, RETENTION_SECONDS, Refit, lower_priority};
use plimsoll_store::{Origin, Store};

use crate::board::{Guest, STEP, STEPS_A_DAY, Shared, identity, slot_at};

const INTERVAL: Duration = Duration::from_millis(500);
const HOUR_STEPS: u32 = 3600 / STEP;

pub(crate) struct Learner {
    shared: Arc<Shared>,
    /// Added to the store once the guests are known.
    seed: Option<Trace>,
    store: Option<(Store, TimeZone)>,
    /// The guests whose past has been asked for. One that drops out of sight is asked about again, to fill the gap.
    filled: BTreeSet<String>,
    /// When each guest's model is next looked at, and whether it has one.
    due: BTreeMap<String, (Slot, bool)>,
    readings: u64,
    has_summed: bool,
    /// The steps since the hours were last worked out, once the store has been asked.
    unsummed: Option<Slot>,
    /// When the hypervisor is next asked for the guests' pressure. None if it has given none.
    pressure_due: Option<Slot>,
}

impl Learner {
    pub(crate) fn new(shared: Arc<Shared>, seed: Option<Trace>) -> Self {
        Self {
            shared,
            seed,
            store: None,
            filled: BTreeSet::new(),
            due: BTreeMap::new(),
            readings: 0,
            has_summed: false,
            unsummed: None,
            pressure_due: None,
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
            self.shared.trouble("learning", failure.map(|error| format!("models cannot be kept: {error:#}")));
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
                    self.filled.clear();
                    (Store::open(&shared.history_folder, STEP)?, cluster.zone())
                }
            };
        let runs = |id: &String| guests.binary_search_by(|guest| guest.load.id.cmp(id)).is_ok();
        let reborn = std::mem::take(&mut shared.board().reborn);
        let runs = |id: &String| runs(id) && !reborn.contains(id);
        self.filled.retain(runs);
        self.due.retain(|id, _| runs(id));
        if let Some(trace) = self.seed.take_if(|_| !guests.is_empty()) {
            let failure = self.seed_with(&mut store, trace, guests).err();
            self.unsummed = Some(Slot(0));
            shared.trouble("seed", failure.map(|error| format!("the trace was not taken: {error:#}")));
        }
        let has_added = self.backfill(&mut store, guests, &reborn)?;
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

    /// Asks for the past of new guests, and now and then for the pressure of all, which only their past tells.
    /// Returns whether any sample was new.
    fn backfill(&mut self, store: &mut Store, guests: &[Guest], reborn: &BTreeSet<String>) -> Result<bool> {
        let now = slot_at(self.shared.world.now());
        let wants_pressure = self.pressure_due.take_if(|due| now >= *due).is_some();
        let (mut recent, mut whole) = (Vec::new(), Vec::new());
        for Guest { load, .. } in guests {
            if self.filled.insert(load.id.clone()) {
                let last_day = store.samples(&load.id, Slot(now.0.saturating_sub(STEPS_A_DAY))..=now)?;
                let lacks_only_the_last_hour = last_day.len() as u32 + HOUR_STEPS > STEPS_A_DAY
                    && last_day.last().is_some_and(|last| last.slot.0 + HOUR_STEPS > now.0);
                if lacks_only_the_last_hour { &mut recent } else { &mut whole }.push(load);
            } else if wants_pressure {
                recent.push(load);
            }
        }
        if recent.is_empty() && whole.is_empty() {
            return Ok(false);
        }
        let meter: Box<dyn Meter> = self.shared.world.meter(&self.shared.cluster())?;
        let (mut added, mut failures, mut has_pressure) = (0, Vec::new(), false);
        for (loads, span) in [(recent, Duration::from_hours(1)), (whole, Duration::from_hours(24))] {
            for (load, past) in loads.chunks(meter.batch()).flat_map(|batch| batch.iter().zip(meter.pasts(batch, span)))
            {
                let Ok(mut past) = past.map_err(|error| failures.push(error)) else { continue };
                // The hypervisor may still hold the past of the guest that had this id.
                let age = load.uptime_seconds.filter(|_| reborn.contains(&load.id)).unwrap_or(u32::MAX.into());
                past.means.retain(|mean| self.shared.world.now().duration_since(mean.end).as_secs() < age as i64);
                has_pressure |= past.means.iter().any(|mean| mean.pressure.is_some());
                added += add(store, load, &past, now)?;
            }
        }
        if let Some(first) = failures.first() {
            tracing::warn!("the hypervisor's history of {} guests could not be read: {first}", failures.len());
        }
        // About a request a second, but soon enough for an hour's rows to leave no gap.
        let wait = (guests.len() as u32 / STEP).clamp(1, HOUR_STEPS - 2);
        if has_pressure || wants_pressure && !failures.is_empty() {
            self.pressure_due.get_or_insert(Slot(now.0 + wait));
        }
        Ok(added > 0)
    }
}

/// Returns how many samples were new.
fn add(store: &mut Store, load: &GuestLoad, past: &Past, now: Slot) -> Result<usize> {
    let (samples, pressures): (Vec<Sample>, Vec<Option<f32>>) = samples(past, now).into_iter().unzip();
    if samples.is_empty() {
        return Ok(0);
    }
    let writer = store.write()?;
    let added = writer.add(&identity(load), now, &samples, Origin::Here)?;
    for (sample, pressure) in samples.iter().zip(pressures).filter_map(|(sample, it)| Some((sample, it?))) {
        writer.set_pressure(&load.id, sample.slot, pressure)?;
    }
    writer.commit()?;
    Ok(added)
}

/// The steps up to `now` that `past` covers for the most part, each with its pressure. Longer means would hide the bursts that a model must
/// know, so they give none.
fn samples(past: &Past, now: Slot) -> Vec<(Sample, Option<f32>)> {
    let slot = |mean: &Mean| Slot(((mean.end.as_second() - 1) / i64::from(STEP) + 1) as u32);
    let steps = past.means.chunk_by(|a, b| slot(a) == slot(b));
    let covered = steps.filter(|means| past.step_seconds <= STEP && 2 * means.len() as u32 * past.step_seconds > STEP);
    let sample = |means: &[Mean]| {
        let usage = Cores::saturating(means.iter().map(|mean| mean.cores).sum::<f32>() / means.len() as f32);
        let memory_gib = means.iter().filter_map(|mean| mean.used_gib).reduce(f32::max);
        let mean = |of: fn(&Mean) -> Option<f32>| {
            means.iter().map(of).sum::<Option<f32>>().map(|sum| sum / means.len() as f32)
        };
        let ready = mean(|it| it.ready).map(Ready::saturating);
        (Sample { slot: slot(&means[0]), usage, demand: usage, ready, memory_gib }, mean(|it| it.pressure))
    };
    covered.map(sample).filter(|(sample, _)| sample.slot <= now).collect()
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
    let mut record = crate::agents::client(keys)?.vm(id, since)?.context("the agent does not know it")?;
    ensure!(record.step_seconds == STEP, "the agent has another step");
    record.samples.retain(|sample| sample.slot <= now);
    let writer = store.write()?;
    writer.add(&identity(&guest.load), now, &record.samples, Origin::Elsewhere)?;
    if let Some(fitted) = record.fitted.filter(|_| zone.iana_name() == Some(&record.timezone)) {
        writer.set_model(id, &fitted)?;
    }
    Ok(writer.commit()?)
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    fn taken(step_seconds: u32, means: &[(i64, f32)]) -> Vec<(u32, f32)> {
        let mean = |&(end, cores)| Mean { end: Timestamp::from_second(end).unwrap(), cores, ..Mean::default() };
        let past = Past { step_seconds, means: means.iter().map(mean).collect() };
        samples(&past, Slot(12)).iter().map(|(sample, _)| (sample.slot.0, sample.usage.get())).collect()
    }

    #[test]
    fn minutes_join_into_the_step_that_they_end_in() {
        let minutes = [(3000, 9.0), (3060, 1.0), (3120, 2.0), (3300, 6.0), (3660, 1.0), (3720, 1.0), (3780, 1.0)];
        assert_eq!(taken(60, &minutes), [(11, 3.0)]);
    }

    #[test]
    fn half_hours_are_not_passed_off_as_steps() {
        assert_eq!(taken(1800, &[(1800, 1.0), (3600, 1.0)]), []);
    }
}
