//! Each host's risk where no agent states it: the same filter, sampler and correction, fed from the hypervisor.
//!
//! The correction learns from whole steps. What is shown also takes in the last minute, so that it follows a burst.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::tz::TimeZone;
use plimsoll_core::correction::Correction;
use plimsoll_core::link::Settings;
use plimsoll_core::units::{Cores, Moment, Probability, Slot};
use plimsoll_data::{Grid, series};
use plimsoll_host::Scorecard;
use plimsoll_host::api::{Risk, Warnings};
use plimsoll_model::{History, Tracker, WARM_UP_STEPS, cohorts, vector};
use plimsoll_store::Store;
use plimsoll_store::refit::Refit;
use serde::{Deserialize, Serialize};

use crate::board::{Guest, STEP, STEPS_A_DAY, Shared, slot_at};

const INTERVAL: Duration = Duration::from_millis(250);
const HORIZON_STEPS: u8 = 3;
/// The name of the record among the store's settings.
const NAME: &str = "risk";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    hosts: BTreeMap<String, (Correction, Warnings)>,
}

struct Host {
    correction: Correction,
    scorecard: Scorecard,
    /// When it was last worked out which of its guests burst together.
    grouped: Option<Slot>,
}

impl Host {
    fn new((correction, warnings): (Correction, Warnings)) -> Self {
        Self { correction, scorecard: Scorecard::new(warnings, HORIZON_STEPS.into()), grouped: None }
    }
}

pub(crate) struct Forecaster {
    shared: Arc<Shared>,
    store: Option<Store>,
    readings: u64,
    /// By id. None for a guest that has no model.
    trackers: BTreeMap<String, Option<Box<Tracker>>>,
    hosts: BTreeMap<String, Host>,
}

impl Forecaster {
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        Self { shared, store: None, readings: 0, trackers: BTreeMap::new(), hosts: BTreeMap::new() }
    }

    /// A host with a guest that has no model gets no risk from here.
    pub(crate) fn tick(&mut self) -> Duration {
        let (readings, has_learnt) = {
            let board = self.shared.board();
            (board.readings, !board.relearnt.is_empty())
        };
        if std::mem::replace(&mut self.readings, readings) != readings || has_learnt {
            let risks = self.follow().inspect_err(|error| tracing::debug!("no risk is worked out: {error:#}"));
            self.shared.board().seen.risks = risks.unwrap_or_default();
        }
        INTERVAL
    }

    fn follow(&mut self) -> Result<BTreeMap<String, Probability>> {
        let (guests, measured, ended, relearnt) = {
            let board = &mut *self.shared.board();
            (
                Arc::clone(&board.guests),
                board.seen.hosts.clone(),
                board.ended.take(),
                std::mem::take(&mut board.relearnt),
            )
        };
        let mut store = self.store.take().filter(|store| !store.is_deleted()).map_or_else(|| self.open(), Ok)?;
        let cluster = self.shared.cluster();
        let now = slot_at(self.shared.world.now());
        let zone = cluster.zone();
        let limit = self.shared.options.risk;
        let moment = |slot: Slot| Grid::new(slot, STEP, 1).map(|grid| grid.moment(0, &zone));
        self.trackers
            .retain(|id, _| !relearnt.contains(id) && guests.binary_search_by(|it| it.load.id.cmp(id)).is_ok());
        let mut residents = BTreeMap::<&str, Vec<&Guest>>::new();
        for guest in guests.iter() {
            residents.entry(&guest.load.host).or_default().push(guest);
            if !self.trackers.contains_key(&guest.load.id) {
                self.trackers.insert(guest.load.id.clone(), tracker(&store, &guest.load.id, now, &zone)?);
            }
        }
        let (mut risks, mut may_group) = (BTreeMap::new(), true);
        for (name, cores) in measured.iter().filter_map(|(name, host)| Some((name, host.as_ref().ok()?.cores))) {
            let here = residents.remove(&**name).unwrap_or_default();
            let cores = Cores::saturating(cores as f32);
            let host =
                self.hosts.entry(name.clone()).or_insert_with(|| Host::new((Correction::new(), Warnings::default())));
            let is_modelled = here.iter().all(|guest| self.trackers[&guest.load.id].is_some());
            if !is_modelled || cluster.host(name).is_some_and(|host| host.agent.is_some()) {
                continue;
            }
            // One host at a reading, since this reads weeks of history.
            if host.grouped.is_none_or(|last| now.0.abs_diff(last.0) >= STEPS_A_DAY) && std::mem::take(&mut may_group) {
                host.grouped = Some(now);
                group(&store, &here, &mut self.trackers, now, &zone);
            }
            let mut trackers = Vec::from_iter(self.trackers_of(&here));
            let host = self.hosts.get_mut(name).expect("it was entered above");
            if let Some((slot, samples)) = &ended {
                let loads = Vec::from_iter(here.iter().map(|guest| samples.get(&guest.load.id).copied()));
                let (load, risk) = step(&mut trackers, &mut host.correction, moment(*slot)?, &loads, cores);
                let stated = |[uncorrected, probability]: [Probability; 2]| Risk {
                    probability,
                    uncorrected,
                    standard_error: 0.0,
                    alert: probability > limit,
                };
                host.scorecard.observe(*slot, load.map(|load| load > cores), risk.map(stated));
                for (guest, tracker) in here.iter().zip(&trackers) {
                    self.trackers.insert(guest.load.id.clone(), Some(Box::new(tracker.clone())));
                }
            }
            let minute = Vec::from_iter(here.iter().map(|guest| guest.minute.map(Cores::saturating)));
            let (_, risk) = step(&mut trackers, &mut { host.correction }, moment(Slot(now.0 + 1))?, &minute, cores);
            risks.extend(risk.map(|[_, corrected]| {
                (name.clone(), if here.is_empty() { Probability::default() } else { corrected })
            }));
        }
        if ended.is_some() {
            self.save(&mut store)?;
        }
        self.shared.board().seen.warnings = self.hosts.values().map(|host| host.scorecard.warnings()).sum();
        self.store = Some(store);
        Ok(risks)
    }

    fn trackers_of<'a>(&'a self, guests: &'a [&Guest]) -> impl Iterator<Item = Tracker> + 'a {
        guests.iter().filter_map(|guest| self.trackers[&guest.load.id].as_deref().cloned())
    }

    fn open(&mut self) -> Result<Store> {
        let store = Store::open(&self.shared.history_folder, STEP)?;
        if let Some(Stored { version, hosts }) = store.setting(NAME)?.filter(|_| self.hosts.is_empty()) {
            ensure!(version == VERSION, "the record of risks has version {version}, and this release reads {VERSION}");
            self.hosts = hosts.into_iter().map(|(name, record)| (name, Host::new(record))).collect();
        }
        Ok(store)
    }

    fn save(&self, store: &mut Store) -> Result<()> {
        let hosts = self.hosts.iter().map(|(name, host)| (name.clone(), (host.correction, host.scorecard.warnings())));
        if self.shared.board().keeps_history {
            let writer = store.write()?;
            writer.set(NAME, &Stored { version: VERSION, hosts: hosts.collect() })?;
            writer.commit()?;
        }
        Ok(())
    }
}

/// Takes in one step of a host. Returns its load and its risk before and after the correction, if all loads are known.
fn step(
    trackers: &mut [Tracker],
    correction: &mut Correction,
    moment: Moment,
    loads: &[Option<Cores>],
    cores: Cores,
) -> (Option<Cores>, Option<[Probability; 2]>) {
    trackers.iter_mut().zip(loads).for_each(|(tracker, &load)| tracker.observe(moment, load));
    let load = loads.iter().map(|load| load.map(Cores::get)).sum::<Option<f32>>().map(Cores::saturating);
    correction.observe(moment.slot(), load, cores);
    let risk = load.map(|_| {
        let query = Settings::new(cores).with_horizon(HORIZON_STEPS).query(moment);
        let sampled = vector::overflow(&query, &Vec::from_iter(trackers.iter().map(Tracker::guest))).risk();
        [sampled, correction.correct(moment.slot(), HORIZON_STEPS, sampled)]
    });
    (load, risk)
}

/// A guest's filter as its stored samples leave it.
fn tracker(store: &Store, id: &str, now: Slot, zone: &TimeZone) -> Result<Option<Box<Tracker>>> {
    let Some(fitted) = store.model(id)? else { return Ok(None) };
    let grid = Grid::ending(now, STEP, WARM_UP_STEPS as u32)?;
    let mut tracker = Tracker::new(id, &fitted.model);
    let loads = series(grid, &store.samples(id, grid.first()..=now)?, |sample| Some(sample.demand.get()));
    tracker.follow(&History { samples: &loads, moments: &grid.moments(zone), vcpus: None });
    Ok(Some(Box::new(tracker)))
}

/// Tells the trackers of one host's guests which of them burst together.
fn group(
    store: &Store,
    guests: &[&Guest],
    trackers: &mut BTreeMap<String, Option<Box<Tracker>>>,
    now: Slot,
    zone: &TimeZone,
) {
    let refit = Refit::usual(zone.clone());
    let past = |guest: &&Guest| refit.demand(store, &guest.load.id, now).map(|(_, loads)| loads).unwrap_or_default();
    let loads = Vec::from_iter(guests.iter().map(past));
    for (guest, cohort) in guests.iter().zip(cohorts(&Vec::from_iter(loads.iter().map(Vec::as_slice)))) {
        trackers.get_mut(&guest.load.id).into_iter().flatten().for_each(|tracker| tracker.cohort = cohort);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::why::Scene;

    #[test]
    fn a_version_3_database_opens_with_its_hours_scenes_and_record_of_risks() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("history.db"), include_bytes!("../samples/history-3.db")).unwrap();
        let (store, last) = (Store::open(folder.path(), STEP).unwrap(), Slot(5_996_134));
        let record: Stored = store.setting(NAME).unwrap().unwrap();
        assert_eq!((record.version, record.hosts["node-1"].1.risk.quiet), (VERSION, 48));
        let scenes: Vec<Scene> = store.scenes(last..=last, Some("node-1")).unwrap();
        assert_eq!((scenes[0].cores, scenes[0].guests[0].before_cores), (Some(24.0), Some(0.25)));
        assert_eq!(store.pressure("app-01", last).unwrap(), Some(7.5));
        let peaks = [store.hours("app-01"), store.fleet_hours()].map(|hours| hours.unwrap()[0].peak);
        assert_eq!(peaks, [0.107_327_13, 3.187_379_4]);
    }
}
