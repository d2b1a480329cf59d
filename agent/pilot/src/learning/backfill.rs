//! Asks the hypervisor for the past of new guests, and now and then for the pressure of all, which only their past tells.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use plimsoll_core::contention::Ready;
use plimsoll_core::units::{Cores, Slot};
use plimsoll_data::cluster::HostSpec;
use plimsoll_data::{Sample, demand};
use plimsoll_site::meter::{GuestLoad, Mean, Past};
use plimsoll_store::{Origin, Store};

use super::HOUR_STEPS;
use crate::board::{Guest, STEP, STEPS_A_DAY, Shared, identity, slot_at, step_of};

/// A past that could not be read is asked for again after so many steps.
const RETRY_STEPS: u32 = 3;

/// A guest's samples, each with its pressure.
type Steps = Vec<(Sample, Option<f32>)>;

#[derive(Default)]
pub(super) struct Backfill {
    /// The guests whose past has been asked for. One that drops out of sight is asked about again, to fill the gap.
    pub(super) filled: BTreeSet<String>,
    /// Those of them whose past could not be read, and when they are asked about again.
    unread: Option<(Slot, Vec<String>)>,
    /// When each guest began that has the id of an earlier one, whose past the hypervisor may still hold.
    births: BTreeMap<String, Timestamp>,
    /// When the hypervisor is next asked for the guests' pressure. None if it has given none.
    pressure_due: Option<Slot>,
}

impl Backfill {
    /// Does what is due. Returns whether any sample was new.
    pub(super) fn run(
        &mut self,
        shared: &Shared,
        store: &mut Store,
        guests: &[Guest],
        reborn: &BTreeSet<String>,
    ) -> Result<bool> {
        let now = slot_at(shared.world.now());
        let wants_pressure = self.pressure_due.take_if(|due| now >= *due).is_some();
        self.births.retain(|_, birth| slot_at(*birth).0 + STEPS_A_DAY > now.0);
        for Guest { load, .. } in guests.iter().filter(|guest| reborn.contains(&guest.load.id)) {
            let uptime = Duration::from_secs(load.uptime_seconds.unwrap_or(0).min(u32::MAX.into()));
            self.births.insert(load.id.clone(), shared.world.now() - uptime);
        }
        let wanted = self.wanted(store, guests, now, wants_pressure)?;
        if wanted.is_empty() {
            return Ok(false);
        }
        let cluster = shared.cluster();
        let meter = shared.world.meter(&cluster)?;
        let (mut added, mut failures, mut has_pressure) = (0, Vec::new(), false);
        for ((host, span), loads) in wanted {
            let mut pasts = Vec::new();
            for (&load, past) in
                loads.chunks(meter.batch()).flat_map(|batch| batch.iter().zip(meter.pasts(batch, span)))
            {
                let Ok(mut past) = past.map_err(|error| failures.push(error)) else {
                    self.unread.get_or_insert((Slot(now.0 + RETRY_STEPS), Vec::new())).1.push(load.id.clone());
                    continue;
                };
                past.means.retain(|mean| self.births.get(&load.id).is_none_or(|birth| mean.end > *birth));
                has_pressure |= past.means.iter().any(|mean| mean.pressure.is_some());
                pasts.push((load, samples(&past, now)));
            }
            if let Some(cores) = cluster.host(host).map(HostSpec::capacity) {
                add_waiting(&mut pasts, cores as f32);
            }
            for (load, steps) in pasts {
                added += add(store, load, steps, now)?;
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

    /// The guests to ask about, by their host and by how far back.
    fn wanted<'a>(
        &mut self,
        store: &Store,
        guests: &'a [Guest],
        now: Slot,
        wants_pressure: bool,
    ) -> Result<BTreeMap<(&'a str, Duration), Vec<&'a GuestLoad>>> {
        for id in self.unread.take_if(|(due, _)| now >= *due).into_iter().flat_map(|(_, ids)| ids) {
            self.filled.remove(&id);
        }
        let mut wanted = BTreeMap::<_, Vec<_>>::new();
        for Guest { load, .. } in guests {
            let hours = if self.filled.insert(load.id.clone()) {
                let last_day = store.samples(&load.id, Slot(now.0.saturating_sub(STEPS_A_DAY))..=now)?;
                let lacks_only_the_last_hour = last_day.len() as u32 + HOUR_STEPS > STEPS_A_DAY
                    && last_day.last().is_some_and(|last| last.slot.0 + HOUR_STEPS > now.0);
                if lacks_only_the_last_hour { 1 } else { 24 }
            } else if wants_pressure {
                1
            } else {
                continue;
            };
            wanted.entry((&*load.host, Duration::from_hours(hours))).or_default().push(load);
        }
        Ok(wanted)
    }
}

/// Turns usage into demand for guests that share a host of so many `cores`, as if they always had.
fn add_waiting(pasts: &mut [(&GuestLoad, Steps)], cores: f32) {
    let mut used = BTreeMap::<Slot, f32>::new();
    for (sample, _) in pasts.iter().flat_map(|(_, steps)| steps) {
        *used.entry(sample.slot).or_default() += sample.usage.get();
    }
    for (load, steps) in pasts {
        for (sample, _) in steps {
            let ready = sample.ready.map_or(f32::NAN, Ready::get);
            sample.demand = Cores::saturating(demand(sample.usage.get(), ready, load.vcpus, used[&sample.slot], cores));
        }
    }
}

/// Returns how many samples were new.
fn add(store: &mut Store, load: &GuestLoad, steps: Steps, now: Slot) -> Result<usize> {
    let (samples, pressures): (Vec<Sample>, Vec<Option<f32>>) = steps.into_iter().unzip();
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

/// The steps up to `now` that `past` covers for the most part. Longer means would hide the bursts that a model must
/// know, so they give none.
fn samples(past: &Past, now: Slot) -> Steps {
    let steps = past.means.chunk_by(|a, b| step_of(a.end) == step_of(b.end));
    let covered = steps.filter(|means| past.step_seconds <= STEP && 2 * means.len() as u32 * past.step_seconds > STEP);
    let sample = |means: &[Mean]| {
        let usage = Cores::saturating(means.iter().map(|mean| mean.cores).sum::<f32>() / means.len() as f32);
        let memory_gib = means.iter().filter_map(|mean| mean.used_gib).reduce(f32::max);
        let mean = |of: fn(&Mean) -> Option<f32>| {
            means.iter().map(of).sum::<Option<f32>>().map(|sum| sum / means.len() as f32)
        };
        let ready = mean(|it| it.ready).map(Ready::saturating);
        (Sample { slot: step_of(means[0].end), usage, demand: usage, ready, memory_gib }, mean(|it| it.pressure))
    };
    covered.map(sample).filter(|(sample, _)| sample.slot <= now).collect()
}

#[cfg(test)]
mod tests {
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
    fn guests_that_waited_for_a_full_host_wanted_more_than_they_used() {
        let load = GuestLoad { vcpus: 8, ..GuestLoad::default() };
        let end = Timestamp::from_second(300).unwrap();
        let past =
            Past { step_seconds: 300, means: vec![Mean { end, cores: 4.0, ready: Some(25.0), ..Mean::default() }] };
        for (cores, wanted) in [(8.0, 6.0), (16.0, 4.0)] {
            let mut pasts = [(); 2].map(|()| (&load, samples(&past, Slot(1))));
            add_waiting(&mut pasts, cores);
            assert_eq!(pasts[1].1[0].0.demand.get(), wanted);
        }
    }

    #[test]
    fn half_hours_are_not_passed_off_as_steps() {
        assert_eq!(taken(1800, &[(1800, 1.0), (3600, 1.0)]), []);
    }
}
