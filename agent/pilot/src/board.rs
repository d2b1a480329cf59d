//! Where the pilot's threads leave what they have seen. No lock here is held across a request to another machine.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use plimsoll_act::{HostView, Plan, Record, Reserve, Site, Step};
use plimsoll_core::units::{Cores, Probability, Slot};
use plimsoll_data::{Cluster, DEFAULT_STEP_SECONDS};
use plimsoll_host::api::Warnings;
use plimsoll_site::meter::GuestLoad;
use plimsoll_site::{MOST_MEMORY_USED, Orders};
use plimsoll_store::Identity;
use serde::{Deserialize, Serialize};

use crate::capacity::Capacity;
use crate::log::Log;
use crate::proposal::Proposal;
use crate::sampling::Tally;
use crate::status::{Stage, Status, Unsolved};
use crate::{Mode, Options, World};

pub(crate) const STEP: u32 = DEFAULT_STEP_SECONDS;
pub(crate) const STEPS_A_DAY: u32 = 86_400 / STEP;

/// The last step that has ended.
pub(crate) fn slot_at(time: Timestamp) -> Slot {
    plimsoll_data::slot_at(time, STEP)
}

/// The step that a time lies in, or ends.
pub(crate) fn step_of(time: Timestamp) -> Slot {
    Slot(slot_at(time - jiff::SignedDuration::from_nanos(1)).0 + 1)
}

/// When a step ends.
pub(crate) fn end_of(slot: Slot) -> Timestamp {
    Timestamp::from_second(i64::from(slot.0) * i64::from(STEP)).unwrap_or(Timestamp::MAX)
}

pub(crate) struct Shared {
    pub(crate) world: Arc<dyn World>,
    pub(crate) options: Options,
    pub(crate) state_folder: PathBuf,
    pub(crate) history_folder: PathBuf,
    /// The last good reading of the cluster file. It serves for the state folder, and asks no host.
    pub(crate) desk: Mutex<Site>,
    pub(crate) board: Mutex<Board>,
    pub(crate) log: Mutex<Log>,
    pub(crate) orders: Mutex<Orders>,
    /// Its lock shows commands that a pilot runs.
    pub(crate) running: Mutex<Option<File>>,
    /// Held while its file is written, so that a verdict and a newer plan cannot cross.
    pub(crate) proposal: Mutex<Option<Proposal>>,
}

/// A part of the pilot that can be in trouble.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Part {
    Reading,
    Plan,
    Proposal,
    Webhook,
    Store,
    Learning,
    Seed,
    /// The question whether the cluster's storage would outlast a failure.
    Storage,
    /// One of its threads.
    Worker,
}

/// One thread's panic must not end the others.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Shared {
    pub(crate) fn board(&self) -> MutexGuard<'_, Board> {
        lock(&self.board)
    }

    pub(crate) fn desk(&self) -> MutexGuard<'_, Site> {
        lock(&self.desk)
    }

    pub(crate) fn cluster(&self) -> Arc<Cluster> {
        Arc::clone(&self.board().cluster)
    }

    pub(crate) fn status(&self) -> Status {
        let cluster = self.cluster();
        let seen = self.board().seen.clone();
        Status::new(self.world.name(), &cluster, &self.desk(), Some(&seen), self.world.now())
    }

    /// Remembers the orders that stand, and writes them again if their file is lost.
    pub(crate) fn keep_orders(&self) {
        let desk = self.desk();
        let mut known = lock(&self.orders);
        if desk.restore_orders(&known).is_ok()
            && let Ok(status) = desk.status()
        {
            *known = status.standing.orders;
        }
    }

    /// Reports what is wrong with one part of the pilot, or that nothing is any longer.
    pub(crate) fn trouble(&self, part: Part, trouble: Option<String>) {
        let troubles = &mut self.board().seen.troubles;
        match trouble {
            Some(text) if troubles.insert(part, text.clone()).is_none() => tracing::warn!("{text}"),
            Some(_) => {}
            None => drop(troubles.remove(&part)),
        }
    }
}

#[derive(Default)]
pub(crate) struct Board {
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) seen: Seen,
    /// The last reading, in order of id.
    pub(crate) guests: Arc<Vec<Guest>>,
    /// The guests that it lacks, by id, each as it was last seen and when.
    pub(crate) absent: BTreeMap<String, (Guest, Timestamp)>,
    /// The step that has just ended, with each guest's demand, until the risk has taken it in.
    pub(crate) ended: Option<(Slot, BTreeMap<String, Cores>)>,
    /// The guests that have a new model or past, likewise.
    pub(crate) relearnt: BTreeSet<String>,
    /// The guests that have the id of an earlier one, until their past has been asked for.
    pub(crate) reborn: BTreeSet<String>,
    pub(crate) capacity: Option<Arc<Result<Capacity, String>>>,
    /// Why the last plan held a guest where it is, by id.
    pub(crate) stuck: BTreeMap<String, String>,
    /// CPU Ready from the agents, by id.
    pub(crate) ready: BTreeMap<String, f32>,
    /// Each host's summed demand in the steps of the last day.
    pub(crate) day: BTreeMap<String, BTreeMap<Slot, f32>>,
    pub(crate) tally: Tally,
    pub(crate) record: Record,
    pub(crate) readings: u64,
    /// Whether this pilot adds to the store. Of two on one cluster, the first does.
    pub(crate) keeps_history: bool,
    /// Whether another pilot keeps it.
    pub(crate) is_second: bool,
    /// Whether the guests of the first reading have been given their past and fitted.
    pub(crate) has_learnt: bool,
    /// Something calls for a plan: a person, or a host near its limit.
    pub(crate) wants_plan: bool,
    /// VMs have been moved, so the next reading should not wait.
    pub(crate) wants_reading: bool,
    /// Something has changed since the last plan looked at the cluster.
    pub(crate) wants_look: bool,
    /// The hosts that call for relief of CPU at once.
    pub(crate) urgent: BTreeSet<String>,
}

impl Board {
    /// Notes that a host has not answered since some time, and which guests have not been seen since.
    pub(crate) fn note_silence(&mut self, host: &str, since: Timestamp, now: Timestamp) {
        self.tally.silent_since(host, since, now);
        let lately = since - 3 * self.seen.interval;
        let lost = self.absent.values().filter(|(guest, last)| guest.load.host == host && *last >= lately);
        self.seen.lost.insert(host.into(), lost.map(|(guest, _)| guest.load.name.clone()).collect());
    }

    /// The hosts that call for relief at once, of CPU or of memory.
    pub(crate) fn troubled(&self) -> BTreeSet<String> {
        let is_listed = |host: &&String| self.cluster.host(host).is_some();
        let short = self.seen.short_of_memory().filter(|_| self.seen.outlook.is_some());
        self.urgent.iter().chain(short).filter(is_listed).cloned().collect()
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Guest {
    pub(crate) load: GuestLoad,
    /// Its latest demand, unless that is older than a minute.
    pub(crate) demand: Option<f32>,
    /// Its mean demand over the last minute.
    pub(crate) minute: Option<f32>,
    /// What that has been in the last half hour or so.
    pub(crate) usual: Option<f32>,
}

pub(crate) fn identity(load: &GuestLoad) -> Identity {
    let GuestLoad { id, name, vcpus, memory_gib, .. } = load.clone();
    Identity { id, name, vcpus: Some(vcpus), memory_gib: Some(memory_gib).filter(|gib| *gib > 0.0) }
}

/// All that a [`Status`] needs of a running pilot. It is also left in the state folder, for `plimsoll status`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Seen {
    pub(crate) mode: Mode,
    pub(crate) power: Vec<String>,
    pub(crate) risk_limit: Probability,
    pub(crate) speed: Option<f64>,
    pub(crate) console: Option<String>,
    pub(crate) interval: Duration,
    pub(crate) started: Option<Timestamp>,
    pub(crate) measured: Option<Timestamp>,
    pub(crate) hosts: BTreeMap<String, Result<Measured, String>>,
    /// What each host's agent says of its risk.
    pub(crate) agents: BTreeMap<String, Probability>,
    /// The corrected risk of each host that has no agent, and the record of such risks, over all those hosts.
    pub(crate) risks: BTreeMap<String, Probability>,
    pub(crate) warnings: Warnings,
    /// For each empty host in maintenance, what speaks against a reboot.
    pub(crate) vacancies: BTreeMap<String, Vec<String>>,
    /// The guests that went out of sight with each silent host, by name.
    pub(crate) lost: BTreeMap<String, Vec<String>>,
    /// What the board of each silent host says, as a sentence.
    pub(crate) vitals: BTreeMap<String, String>,
    /// What the cluster's own storage would lose if some host failed.
    pub(crate) storage_weakness: Option<String>,
    /// The last plan's view of the cluster. A cycle that made none leaves it unknown.
    pub(crate) outlook: Option<Outlook>,
    pub(crate) course: Option<Course>,
    /// The last plan that came to an end, and when.
    pub(crate) last: Option<(Course, Timestamp)>,
    pub(crate) next_plan: Option<Timestamp>,
    pub(crate) counting_since: Option<Timestamp>,
    pub(crate) hours_asleep: BTreeMap<String, f64>,
    /// The running guests that have no model yet.
    pub(crate) unfitted: usize,
    /// The names of the guests that are held after a failed move, by id.
    pub(crate) names: BTreeMap<String, String>,
    /// When the history last had to begin anew, and why.
    pub(crate) history_lost: Option<(Timestamp, String)>,
    pub(crate) troubles: BTreeMap<Part, String>,
}

/// A host at the last reading.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Measured {
    pub(crate) guests: usize,
    pub(crate) cores: f64,
    /// The share of all its CPUs that is busy, for guests or for itself.
    pub(crate) busy: Option<f32>,
    /// Unknown if any guest's is.
    pub(crate) demand: Option<f32>,
    pub(crate) memory_gib: Option<f64>,
    pub(crate) allocated_gib: f64,
    pub(crate) used_gib: Option<f64>,
    pub(crate) saturated_since: Option<Timestamp>,
}

impl Measured {
    /// Whether nearly all its memory is in use. Only a plan can tell how much of that is a cache.
    pub(crate) fn is_full(&self) -> bool {
        self.used_gib.zip(self.memory_gib).is_some_and(|(used, all)| used > MOST_MEMORY_USED * all)
    }
}

impl Seen {
    /// Whether the last plan found a host in its hypervisor's own maintenance.
    pub(crate) fn is_held(&self, host: &str) -> bool {
        self.outlook.iter().flat_map(|outlook| &outlook.hosts).any(|view| view.name == host && view.is_held)
    }

    /// The hosts that are short of memory, by the last reading and the last plan alike.
    pub(crate) fn short_of_memory(&self) -> impl Iterator<Item = &String> {
        let reserve = self.outlook.as_ref().and_then(|outlook| outlook.reserve.as_ref());
        let full = self.hosts.iter().filter(|(_, host)| host.as_ref().is_ok_and(Measured::is_full));
        full.map(|(name, _)| name).filter(move |name| reserve.is_none_or(|it| it.short_of_memory.contains(name)))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Outlook {
    pub(crate) made: Timestamp,
    /// Without their guests.
    pub(crate) hosts: Vec<HostView>,
    pub(crate) problems: Vec<Unsolved>,
    pub(crate) reserve: Option<Reserve>,
    pub(crate) notes: Vec<String>,
}

impl Outlook {
    pub(crate) fn of(plan: &Plan) -> Self {
        Self {
            made: plan.made,
            hosts: plan.hosts.iter().map(|host| HostView { vms: Vec::new(), ..host.clone() }).collect(),
            problems: plan.problems.iter().map(Unsolved::of).collect(),
            reserve: plan.reserve.clone(),
            notes: plan.notes.clone(),
        }
    }
}

/// The steps in hand, and what has become of them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Course {
    pub(crate) id: String,
    pub(crate) made: Timestamp,
    pub(crate) steps: Vec<Step>,
    pub(crate) stage: Stage,
    /// Who approved or rejected it, or why it stopped.
    pub(crate) detail: Option<String>,
}
