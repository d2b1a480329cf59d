//! Reads the hypervisor every few seconds. Each reading goes on the board, and each step of five minutes in the store.

mod averages;
mod keeper;
mod pressure;
mod tally;

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use plimsoll_act::PILOT;
use plimsoll_core::units::Slot;
use plimsoll_data::cluster::HostSpec;
use plimsoll_data::{Cluster, Sample};
use plimsoll_plan::Settings;
use plimsoll_site::meter::{GuestLoad, Loads, Meter};
use plimsoll_site::{Event, Phase, Standing};
use plimsoll_store::refit::RETENTION_SECONDS;

use self::averages::Averages;
use self::keeper::Keeper;
use self::pressure::{Present, Pressure};
use crate::alarms::Alarms;
use crate::board::{Guest, Measured, Part, STEP, STEPS_A_DAY, Shared};
use crate::status::leave;

pub(crate) use self::tally::Tally;

const RETENTION_STEPS: u32 = RETENTION_SECONDS / STEP;
/// A counter gives no load until it has been read twice, so the second reading follows the first at once.
const SECOND_READING: Duration = Duration::from_secs(2);
const GLANCE: Duration = Duration::from_millis(500);
const RELOAD: SignedDuration = SignedDuration::from_secs(30);
/// A host that has given no figures for this long is reported.
const SILENCE: SignedDuration = SignedDuration::from_secs(60);
/// A host that answers again may take this long to get back its storage and its vote.
const RECOVERY: SignedDuration = SignedDuration::from_mins(5);

pub(crate) struct Sampler {
    shared: Arc<Shared>,
    meter: Box<dyn Meter>,
    keeper: Keeper,
    alarms: Alarms,
    /// The time from which the next reading is due.
    due: Option<Instant>,
    /// All that a plan's view of the cluster depends on, in short.
    situation: u64,
    averages: Averages,
    pressure: Pressure,
    last: Option<Timestamp>,
    reloaded: Timestamp,
    /// Who has paused, and which hosts are in maintenance. A change made by a command calls for a plan.
    orders: Option<(bool, Vec<String>)>,
    /// Since when each host that should answer has not, and whether that has been logged.
    silent: BTreeMap<String, (Timestamp, bool)>,
    /// When the last of those answered again.
    found: Option<Timestamp>,
}

impl Sampler {
    pub(crate) fn new(shared: Arc<Shared>) -> Result<Self> {
        let sampler = Self {
            meter: shared.world.meter(&shared.cluster())?,
            keeper: Keeper::new(Arc::clone(&shared)),
            alarms: Alarms::default(),
            due: None,
            situation: 0,
            averages: Averages::default(),
            pressure: Pressure::default(),
            last: None,
            reloaded: shared.world.now(),
            orders: None,
            silent: BTreeMap::new(),
            found: None,
            shared,
        };
        Ok(sampler)
    }

    /// Takes a reading if one is due, or if VMs have just been moved. Time runs at `speed`.
    pub(crate) fn keep_up(&mut self, speed: f64) -> Duration {
        let start = Instant::now();
        if std::mem::take(&mut self.shared.board().wants_reading) || self.due.is_none_or(|due| start >= due) {
            self.due = Some(start + self.tick().div_f64(speed));
        }
        self.due.map_or(GLANCE, |due| due.duration_since(start).min(GLANCE))
    }

    /// Takes one reading. Returns the time from its start to the next.
    pub(crate) fn tick(&mut self) -> Duration {
        let shared = Arc::clone(&self.shared);
        if shared.world.now().duration_since(self.reloaded).abs() >= RELOAD {
            self.reload();
        }
        shared.keep_orders();
        let cluster = shared.cluster();
        let standing = shared.desk().status().ok().map(|status| status.standing);
        let sleepers = standing.iter().flat_map(|standing| &standing.sleepers);
        let asleep: BTreeSet<String> =
            sleepers.filter(|(_, it)| it.phase != Phase::Waking).map(|(host, _)| host.clone()).collect();
        let reading = self.meter.read(&asleep);
        let now = shared.world.now();
        let interval = self.meter.interval();
        let failure = reading.as_ref().err().map(|error| format!("the load cannot be read: {error}"));
        shared.trouble(Part::Reading, failure);

        // After a gap, a reading does not speak for all the time since the one before.
        let longest = SignedDuration::from_secs(3 * interval.as_secs() as i64);
        let before = self.last.replace(now);
        let from = before.unwrap_or(now).clamp(now - longest, now);
        let has_read = reading.is_ok();
        let Loads { mut hosts, mut guests } = reading.unwrap_or_default();
        hosts.retain(|name, _| cluster.host(name).is_some() || !cluster.acting.ignore_hosts.contains(name));
        guests.retain(|guest| hosts.contains_key(&guest.host));
        {
            let board = shared.board();
            guests.iter_mut().for_each(|guest| guest.ready = guest.ready.or(board.ready.get(&guest.id).copied()));
        }
        let seen = self.pressure.take(&cluster, hosts, guests, from..now);
        let ended = self.averages.add(&seen.guests, from..now);
        self.keeper.follow(&seen, now);
        {
            let mut board = shared.board();
            let board = &mut *board;
            board.tally.count(standing.as_ref(), &seen.guests, now);
            (board.seen.counting_since, board.seen.hours_asleep) = board.tally.saved();
            let alerting = board.seen.agents.iter().filter(|(_, risk)| risk.get() > board.seen.risk_limit.get());
            board.urgent = seen.urgent.iter().cloned().chain(alerting.map(|(host, _)| host.clone())).collect();
            board.absent.retain(|id, (_, last)| {
                now.duration_since(*last).as_secs() < i64::from(RETENTION_SECONDS) && !seen.has(id)
            });
            let gone = board.guests.iter().filter(|guest| !seen.has(&guest.load.id));
            let figureless = |guest: &Guest| Guest {
                load: GuestLoad { cores: None, ready: None, used_gib: None, ..guest.load.clone() },
                demand: None,
                minute: None,
                usual: None,
            };
            board.absent.extend(gone.map(|guest| (guest.load.id.clone(), (figureless(guest), before.unwrap_or(now)))));
            let is_recovering = self.found.is_some_and(|found| now < found + RECOVERY);
            let situation = situation(&seen, standing.as_ref(), is_recovering, now);
            board.wants_look |= std::mem::replace(&mut self.situation, situation) != situation && before.is_some();
            let is_held =
                |guest: &&Guest| standing.as_ref().is_some_and(|it| it.quarantine.contains_key(&guest.load.id));
            let held = seen.guests.iter().filter(is_held);
            board.seen.names = held.map(|guest| (guest.load.id.clone(), guest.load.name.clone())).collect();
            // Whether the cluster can do without a host was judged with the hosts that answered then.
            if board
                .seen
                .hosts
                .iter()
                .any(|(name, was)| was.is_ok() && !seen.hosts.get(name).is_some_and(Result::is_ok))
            {
                board.seen.vacancies.clear();
            }
            board.seen.hosts = seen.hosts;
            board.seen.interval = interval;
            board.guests = Arc::new(seen.guests);
            board.seen.measured = has_read.then_some(now).or(board.seen.measured);
            board.readings += 1;
        }
        if let Some((slot, samples)) = ended {
            self.store(slot, samples);
        } else if before.is_none() {
            self.keeper.save();
        }
        if let Some(standing) = &standing {
            self.follow(standing, &cluster, now);
        }
        self.alarms.follow(&shared, &shared.status());
        leave(&shared);
        if before.is_none() { SECOND_READING } else { interval }
    }

    /// Takes up a changed cluster file or secret. A file that is broken for now changes nothing.
    fn reload(&mut self) {
        let shared = Arc::clone(&self.shared);
        self.reloaded = shared.world.now();
        let Ok(site) = shared.world.site() else { return };
        let (old, new) = (shared.cluster(), site.cluster());
        let has_failed = shared.board().seen.troubles.contains_key(&Part::Reading);
        if (*old != *new || has_failed)
            && let Ok(meter) = shared.world.meter(new)
        {
            self.meter = meter;
        }
        // The locks are in the folder that the pilot started with.
        if *old != *new && site.state_dir() == shared.state_folder {
            shared.board().cluster = Arc::new(new.clone());
            if old.zone() != new.zone() {
                self.keeper.close();
            }
            *shared.desk() = site;
            shared.board().wants_look = true;
        }
        self.keeper.open();
    }

    fn store(&mut self, slot: Slot, samples: Vec<(Guest, Sample)>) {
        let mut board = self.shared.board();
        for (guest, sample) in &samples {
            *board.day.entry(guest.load.host.clone()).or_default().entry(slot).or_default() += sample.demand.get();
        }
        // As in a backtest, one step above the policy's alarm calls for a plan.
        let alarm = Settings::default().policy.alarm();
        let demand = |host: &HostSpec| board.day.get(&host.name)?.get(&slot).copied();
        let is_alarmed = board.cluster.hosts.iter().any(|host| demand(host) > Some(alarm * host.capacity() as f32));
        board.wants_plan |= is_alarmed;
        board.ended =
            Some((slot, samples.iter().map(|(guest, sample)| (guest.load.id.clone(), sample.demand)).collect()));
        board.day.values_mut().for_each(|day| day.retain(|old, _| old.0 + STEPS_A_DAY > slot.0));
        board.tally.prune(slot, RETENTION_STEPS);
        drop(board);
        self.keeper.add_step(slot, &samples);
    }

    /// Notices orders that were given by a command, and logs hosts that fall silent or come back.
    fn follow(&mut self, standing: &Standing, cluster: &Cluster, now: Timestamp) {
        let orders = (standing.orders.paused.is_some(), standing.orders.maintenance.keys().cloned().collect());
        if self.orders.replace(orders.clone()).is_some_and(|before| before != orders) {
            self.shared.board().wants_plan = true;
        }
        let hosts = self.shared.board().seen.hosts.clone();
        self.shared.board().seen.lost.retain(|name, _| hosts.get(name).is_some_and(Result::is_err));
        for host @ HostSpec { name, .. } in &cluster.hosts {
            let is_excused = standing.maintenance(host).is_some() || self.shared.board().seen.is_held(name);
            match hosts.get(name) {
                Some(Err(why)) if !standing.sleepers.contains_key(name) => {
                    let (since, is_logged) = self.silent.entry(name.clone()).or_insert((now, false));
                    self.shared.board().note_silence(name, *since, now);
                    if !is_excused && now >= *since + SILENCE && !std::mem::replace(is_logged, true) {
                        let board = self
                            .shared
                            .board()
                            .seen
                            .vitals
                            .get(name)
                            .map(|said| format!(". {said}"))
                            .unwrap_or_default();
                        self.shared.desk().note_of(
                            &[name],
                            Event::Lost,
                            PILOT,
                            &format!("{name} does not answer: {why}{board}"),
                        );
                    }
                }
                Some(answer) => {
                    let Some((_, was_logged)) = self.silent.remove(name) else { continue };
                    self.found = Some(now);
                    if was_logged && answer.is_ok() {
                        self.shared.desk().note_of(&[name], Event::Found, PILOT, &format!("{name} answers again"));
                    }
                }
                None => {}
            }
        }
        // Until a whole step has gone without samples, only the tally tells `why` of a silence.
        if self.silent.values().any(|(since, _)| now.duration_since(*since).as_secs() <= 2 * i64::from(STEP)) {
            self.keeper.save();
        }
    }
}

/// A digest of where the guests are, which hosts answer or are full, and what holds. While a host is in maintenance or
/// has just come back it also changes each minute, since storage and votes come and go unseen by a reading.
fn situation(seen: &Present, standing: Option<&Standing>, is_recovering: bool, now: Timestamp) -> u64 {
    let digest = &mut DefaultHasher::new();
    seen.guests.iter().for_each(|Guest { load, .. }| (&load.id, &load.host, load.memory_gib.to_bits()).hash(digest));
    for (name, host) in &seen.hosts {
        let fullness =
            |host: &Measured| host.used_gib.zip(host.memory_gib).map(|(used, all)| (50.0 * used / all) as u32);
        (name, host.as_ref().ok().map(|it| (it.saturated_since.is_some(), fullness(it).filter(|_| it.is_full()))))
            .hash(digest);
    }
    if let Some(Standing { all_on_until, kept_on, quarantine, barred_targets, orders, .. }) = standing {
        (all_on_until, [kept_on.len(), quarantine.len(), barred_targets.len(), orders.rejected.len()]).hash(digest);
        (is_recovering || !orders.maintenance.is_empty()).then(|| now.as_second() / 60).hash(digest);
    }
    digest.finish()
}
