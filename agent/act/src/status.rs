//! The state folder as a console shows it. Reading takes no lock, asks no host and changes nothing.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::FileError;
use crate::orders::Order;
use crate::plan::{Plan, Step};
use crate::site::Site;
use crate::state::{Hold, Phase, Progress};

/// How much of the decision log is read at first, and at most.
const TAIL_BYTES: [u64; 3] = [128 << 10, 2 << 20, 32 << 20];

/// What Plimsoll remembers about a cluster. Holds that have run out are left out.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Status {
    /// Who paused the pilot.
    pub paused: Option<Order>,
    /// The hosts in maintenance, each with who asked. `None` is the cluster file.
    pub maintenance: BTreeMap<String, Option<Order>>,
    /// The hosts that Plimsoll switched off and has not seen back.
    pub sleepers: BTreeMap<String, Sleeping>,
    /// The end of the hold that `wake` has put on every host.
    pub all_on_until: Option<Timestamp>,
    /// Hosts that stay on for a while.
    pub kept_on: BTreeMap<String, Hold>,
    /// Hosts that take no VM, since a move to them failed.
    pub barred_targets: BTreeMap<String, Hold>,
    /// VMs that stay put since their move failed, by id.
    pub quarantine: BTreeMap<String, Hold>,
    /// When each VM that is cooling down was moved, by id.
    pub moved: BTreeMap<String, Timestamp>,
    /// The last plan that was begun.
    pub plan: Option<Plan>,
    /// How far each of its steps has come.
    pub progress: Vec<Progress>,
}

/// A host that Plimsoll switched off.
#[derive(Clone, Debug, Serialize)]
pub struct Sleeping {
    /// Whether it is on its way down, off, or on its way up.
    pub phase: Phase,
    /// When that phase began.
    pub since: Timestamp,
    /// When its own controller will wake it.
    pub wake_at: Option<Timestamp>,
    /// Why the last request for power failed.
    pub fault: Option<String>,
}

/// One line of the decision log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Decision {
    /// When.
    pub time: Timestamp,
    /// What kind of thing happened, such as `done` or `paused`.
    pub event: String,
    /// Who asked for it.
    pub by: Option<String>,
    /// The step that it concerns.
    pub step: Option<Step>,
    /// What happened, or why it failed.
    pub detail: Option<String>,
    /// The other fields, such as a plan's steps and problems.
    #[serde(flatten)]
    pub rest: Map<String, Value>,
}

impl Site {
    /// The state as last saved.
    pub fn status(&self) -> Result<Status, FileError> {
        let mut state = self.folder.state()?;
        state.expire(&self.limits, self.now());
        let marked = self.cluster.hosts.iter().filter(|host| host.maintenance).map(|host| (host.name.clone(), None));
        let ordered = state.orders.maintenance.into_iter().map(|(host, order)| (host, Some(order)));
        let sleepers = state.sleepers.into_iter().map(|(host, it)| {
            (host, Sleeping { phase: it.phase, since: it.since, wake_at: it.wake_at, fault: it.fault })
        });
        let (plan, progress) = state.journal.map(|journal| (journal.plan, journal.steps)).unzip();
        Ok(Status {
            paused: state.orders.paused,
            maintenance: ordered.chain(marked).collect(),
            sleepers: sleepers.collect(),
            all_on_until: state.all_on_until,
            kept_on: state.kept_on,
            barred_targets: state.barred_targets,
            quarantine: state.quarantine,
            moved: state.moved,
            plan,
            progress: progress.unwrap_or_default(),
        })
    }

    /// The last `most` lines of the decision log, oldest first. A line that a full disk cut short is left out.
    pub fn decisions(&self, most: usize) -> Result<Vec<Decision>, FileError> {
        let mut found = Vec::new();
        for bytes in TAIL_BYTES {
            let tail = self.folder.log_tail(bytes)?;
            let lines = tail.rsplit(|&byte| byte == b'\n');
            found = lines.filter_map(|line| serde_json::from_slice(line).ok()).take(most).collect();
            if found.len() == most || (tail.len() as u64) < bytes {
                break;
            }
        }
        found.reverse();
        Ok(found)
    }

    /// The decision log's file, for a reader that follows it.
    #[must_use]
    pub fn decision_log(&self) -> std::path::PathBuf {
        self.state_dir().join(crate::ledger::DECISIONS)
    }

    /// Adds a line to the decision log.
    pub fn note(&self, event: &str, by: &str, detail: &str) {
        self.folder.log(self.now(), event, json!({ "by": by, "detail": detail }));
    }
}
