//! What the pilot keeps in the store beside samples: when hosts have slept, and where each guest has run.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Timestamp};
use plimsoll_core::units::Slot;
use plimsoll_site::{Phase, Standing};
use plimsoll_store::{Stays, Store};
use serde::{Deserialize, Serialize};

use crate::board::{Guest, STEP, slot_at};

const VERSION: u32 = 1;
/// No driver's readings are further apart.
const UNTIL_READ: SignedDuration = SignedDuration::from_secs(30);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tally {
    version: u32,
    since: Option<Timestamp>,
    /// For each host, the hours of the sleeps that are no longer listed.
    earlier_hours: BTreeMap<String, f64>,
    /// For each host, when each recent sleep began and when it was last seen to go on.
    sleeps: BTreeMap<String, Vec<(Timestamp, Timestamp)>>,
    /// The same for the times at which it did not answer for another reason.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    outages: BTreeMap<String, Vec<(Timestamp, Timestamp)>>,
    /// For each guest, its hosts, each with the first step there.
    stays: Stays,
    /// The last step in which each guest that has gone was seen.
    gone: BTreeMap<String, Slot>,
}

impl Default for Tally {
    fn default() -> Self {
        let (earlier_hours, sleeps, outages, stays, gone) = Default::default();
        Self { version: VERSION, since: None, earlier_hours, sleeps, outages, stays, gone }
    }
}

impl Tally {
    /// Its name among the store's settings.
    pub(crate) const NAME: &str = plimsoll_store::TALLY;

    pub(crate) fn load(store: &Store) -> Result<Self> {
        let Some(stored) = store.setting::<serde_json::Value>(Self::NAME)? else { return Ok(Self::default()) };
        let version = &stored["version"];
        ensure!(*version == VERSION, "the pilot's record has version {version}, and this release reads {VERSION}");
        Ok(serde_json::from_value(stored)?)
    }

    /// A sleep is counted from the state's own stamp, so that the time for which no pilot ran is not lost.
    pub(super) fn count(&mut self, standing: Option<&Standing>, guests: &[Guest], now: Timestamp) {
        let sleepers = standing.into_iter().flat_map(|standing| &standing.sleepers);
        for (host, sleeper) in sleepers.filter(|(_, sleeper)| sleeper.phase == Phase::Asleep) {
            self.sleeps_since(host, sleeper.since, now);
        }
        self.since.get_or_insert(now);
        let slot = Slot(slot_at(now).0 + 1);
        for guest in guests {
            self.gone.remove(&guest.load.id);
            let stays = self.stays.entry(guest.load.id.clone()).or_default();
            if stays.last().is_none_or(|(_, host)| *host != guest.load.host) {
                // Its first stay also stands for all that came before, so that one is never replaced.
                stays.iter_mut().take(1).for_each(|(first, _)| *first = Slot(first.0.min(slot.0 - 1)));
                stays.retain(|(first, _)| *first < slot);
                stays.push((slot, guest.load.host.clone()));
            }
        }
        for id in self.stays.keys().filter(|id| guests.binary_search_by(|guest| guest.load.id.cmp(id)).is_err()) {
            self.gone.entry(id.clone()).or_insert(slot);
        }
    }

    /// Notes that a host has not answered since some time.
    pub(crate) fn silent_since(&mut self, host: &str, began: Timestamp, now: Timestamp) {
        prolong(self.outages.entry(host.into()).or_default(), began, now);
    }

    /// Files a guest's stays under another id, since its own has gone to a new guest.
    pub(super) fn retire(&mut self, id: &str, new_id: &str) {
        let stays = self.stays.remove(id);
        self.stays.extend(stays.map(|stays| (new_id.into(), stays)));
    }

    /// The last step in which a guest that has gone was seen.
    pub(crate) fn gone(&self, id: &str) -> Option<Slot> {
        self.gone.get(id).copied()
    }

    fn sleeps_since(&mut self, host: &str, began: Timestamp, now: Timestamp) {
        self.since = Some(self.since.map_or(began, |since| since.min(began)));
        prolong(self.sleeps.entry(host.into()).or_default(), began, now);
    }

    /// Forgets the details of what lies more than `steps` before `now`.
    pub(super) fn prune(&mut self, now: Slot, steps: u32) {
        let oldest = Slot(now.0.saturating_sub(steps));
        for (host, sleeps) in &mut self.sleeps {
            // The last one may still go on.
            let old = sleeps.partition_point(|(_, until)| slot_at(*until) < oldest).min(sleeps.len().saturating_sub(1));
            *self.earlier_hours.entry(host.clone()).or_default() += sleeps.drain(..old).map(hours).sum::<f64>();
        }
        self.outages.values_mut().for_each(|outages| outages.retain(|(_, until)| slot_at(*until) >= oldest));
        for stays in self.stays.values_mut() {
            stays.drain(..stays.partition_point(|(first, _)| *first <= oldest).saturating_sub(1));
        }
        self.gone.extract_if(.., |_, last| *last < oldest).for_each(|(id, _)| drop(self.stays.remove(&id)));
    }

    /// Since when it has counted, and the hours that each host has slept.
    pub(crate) fn saved(&self) -> (Option<Timestamp>, BTreeMap<String, f64>) {
        let total = |(host, sleeps): (&String, &Vec<_>)| {
            (
                host.clone(),
                self.earlier_hours.get(host).unwrap_or(&0.0) + sleeps.iter().copied().map(hours).sum::<f64>(),
            )
        };
        (self.since, self.sleeps.iter().map(total).collect())
    }

    /// Whether a host slept or was down in the middle of a step.
    pub(crate) fn was_off(&self, host: &str, slot: Slot) -> bool {
        let middle = i64::from(slot.0) * i64::from(STEP) - i64::from(STEP / 2);
        let mut sleeps = [&self.sleeps, &self.outages].into_iter().filter_map(|spans| spans.get(host)).flatten();
        sleeps.any(|(from, until)| (from.as_second()..=until.as_second()).contains(&middle))
    }

    /// Since when a host had not answered at a time, if it had not. It is taken to stay silent until the next reading.
    pub(crate) fn silence(&self, host: &str, time: Timestamp) -> Option<Timestamp> {
        let covers = |(from, until): &&(Timestamp, Timestamp)| (*from..=*until + UNTIL_READ).contains(&time);
        self.outages.get(host)?.iter().find(covers).map(|(from, _)| *from)
    }

    /// A guest's hosts, each with the first step there.
    pub(crate) fn stays(&self, id: &str) -> &[(Slot, String)] {
        self.stays.get(id).map_or(&[], Vec::as_slice)
    }

    /// The guests that have run on a host.
    pub(crate) fn visitors<'a>(&'a self, host: &'a str) -> impl Iterator<Item = &'a String> {
        self.stays.iter().filter(move |(_, stays)| stays.iter().any(|(_, name)| name == host)).map(|(id, _)| id)
    }

    /// Where a guest ran in each step. Before it was first seen, that is taken to be where it was then.
    pub(crate) fn hosts<'a>(&'a self, id: &str) -> impl Fn(Slot) -> Option<&'a str> + use<'a> {
        let stays = self.stays(id);
        move |slot| {
            stays.get(stays.partition_point(|(first, _)| *first <= slot).saturating_sub(1)).map(|(_, host)| &**host)
        }
    }
}

/// Makes the last span one from `began` until `now`, and adds it if that is new.
fn prolong(spans: &mut Vec<(Timestamp, Timestamp)>, began: Timestamp, now: Timestamp) {
    spans.pop_if(|(from, _)| *from == began);
    spans.push((began, now.max(began)));
}

fn hours((from, until): (Timestamp, Timestamp)) -> f64 {
    until.duration_since(from).div_duration_f64(SignedDuration::from_hours(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hour(hour: i64) -> Timestamp {
        Timestamp::from_second(hour * 3600).unwrap()
    }

    #[test]
    fn a_sleep_is_counted_once_however_often_it_is_seen_and_after_it_is_pruned() {
        let mut tally = Tally::default();
        for (began, now) in [(10, 11), (10, 11), (10, 18), (30, 32)] {
            tally.sleeps_since("a", hour(began), hour(now));
        }
        assert!(tally.was_off("a", slot_at(hour(12))) && !tally.was_off("a", slot_at(hour(20))));
        tally.prune(slot_at(hour(1000)), 12);
        tally.sleeps_since("a", hour(30), hour(33));
        assert_eq!(tally.saved(), (Some(hour(10)), [("a".into(), 11.0)].into()));
    }

    #[test]
    fn a_version_1_record_opens() {
        let tally: Tally = serde_json::from_str(include_str!("../../samples/tally-1.json")).unwrap();
        assert_eq!(tally.saved().1["h3"], 20.5);
        assert_eq!(
            [0, 5_908_043, 5_908_044].map(|slot| tally.hosts("qemu/100")(Slot(slot))),
            ["h3", "h3", "h1"].map(Some)
        );
    }
}
