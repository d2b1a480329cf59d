//! Where the pilot's threads leave what they have seen. No lock here is held across a request to another machine.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use plimsoll_act::{HostView, Record, Site, Step};
use plimsoll_core::units::{Probability, Slot};
use plimsoll_data::{Cluster, DEFAULT_STEP_SECONDS};
use plimsoll_site::meter::GuestLoad;
use plimsoll_store::Identity;
use serde::{Deserialize, Serialize};

use crate::log::Log;
use crate::proposal::Proposal;
use crate::sampling::Tally;
use crate::status::{Stage, Status};
use crate::{Mode, World};

pub(crate) const STEP: u32 = DEFAULT_STEP_SECONDS;
pub(crate) const STEPS_A_DAY: u32 = 86_400 / STEP;

/// The last step that has ended.
pub(crate) fn slot_at(time: Timestamp) -> Slot {
    plimsoll_data::slot_at(time, STEP)
}

pub(crate) struct Shared {
    pub(crate) world: Arc<dyn World>,
    pub(crate) state_folder: PathBuf,
    pub(crate) history_folder: PathBuf,
    /// The last good reading of the cluster file. It serves for the state folder, and asks no host.
    pub(crate) desk: Mutex<Site>,
    pub(crate) board: Mutex<Board>,
    pub(crate) log: Mutex<Log>,
    /// Held while its file is written, so that a verdict and a newer plan cannot cross.
    pub(crate) proposal: Mutex<Option<Proposal>>,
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
        let (cluster, seen) = (self.cluster(), self.board().seen.clone());
        let standing = self.desk().status();
        Status::new(self.world.name(), &cluster, standing, Some(&seen), self.world.now())
    }

    /// Reports what is wrong with one part of the pilot, or that nothing is any longer.
    pub(crate) fn trouble(&self, part: &str, trouble: Option<String>) {
        let troubles = &mut self.board().seen.troubles;
        match trouble {
            Some(text) if troubles.insert(part.into(), text.clone()).is_none() => tracing::warn!("{text}"),
            Some(_) => {}
            None => drop(troubles.remove(part)),
        }
    }
}

#[derive(Default)]
pub(crate) struct Board {
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) seen: Seen,
    /// The last reading, in order of id.
    pub(crate) guests: Arc<Vec<Guest>>,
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
    /// Whether the guests of the first reading have been given their past and fitted.
    pub(crate) has_learnt: bool,
    /// Something calls for a plan: a person, or a host near its limit.
    pub(crate) wants_plan: bool,
    /// The hosts that call for relief at once.
    pub(crate) urgent: BTreeSet<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Guest {
    pub(crate) load: GuestLoad,
    /// Its latest demand, unless that is older than a minute.
    pub(crate) demand: Option<f32>,
    /// Its mean demand over the last minute.
    pub(crate) minute: Option<f32>,
}

impl Guest {
    pub(crate) fn identity(&self) -> Identity {
        let GuestLoad { id, name, vcpus, memory_gib, .. } = self.load.clone();
        Identity { id, name, vcpus: Some(vcpus), memory_gib: Some(memory_gib).filter(|gib| *gib > 0.0) }
    }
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
    pub(crate) measured: Option<Timestamp>,
    pub(crate) hosts: BTreeMap<String, Result<Measured, String>>,
    /// What each host's agent says of its risk.
    pub(crate) agents: BTreeMap<String, Probability>,
    /// The last plan's view of the cluster. A cycle that made none leaves it unknown.
    pub(crate) outlook: Option<Outlook>,
    pub(crate) course: Option<Course>,
    pub(crate) next_plan: Option<Timestamp>,
    pub(crate) counting_since: Option<Timestamp>,
    pub(crate) hours_asleep: BTreeMap<String, f64>,
    /// The running guests that have no model yet.
    pub(crate) unfitted: usize,
    /// The names of the guests that are held after a failed move, by id.
    pub(crate) names: BTreeMap<String, String>,
    pub(crate) troubles: BTreeMap<String, String>,
}

/// A host at the last reading.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Measured {
    pub(crate) guests: usize,
    /// Unknown if any guest's is.
    pub(crate) demand: Option<f32>,
    pub(crate) memory_gib: Option<f64>,
    pub(crate) allocated_gib: f64,
    pub(crate) used_gib: Option<f64>,
    pub(crate) saturated_since: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Outlook {
    pub(crate) made: Timestamp,
    /// Without their guests.
    pub(crate) hosts: Vec<HostView>,
    /// Each with the host that it calls unknown, if it does.
    pub(crate) problems: Vec<(Option<String>, String)>,
    pub(crate) notes: Vec<String>,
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
