//! The state folder as a console shows it. Reading takes no lock, asks no host and changes nothing.

use std::ops::RangeInclusive;

use jiff::Timestamp;
use plimsoll_site::{Event, Orders, Standing};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::FileError;
use crate::ledger::{DECISIONS, ORDERS, STATE};
use crate::plan::{Plan, Step};
use crate::site::Site;
use crate::state::{Progress, StateFile};

/// How much of the decision log is read at first, and at most.
const TAIL_BYTES: [u64; 3] = [128 << 10, 2 << 20, 32 << 20];

/// What Plimsoll remembers about a cluster.
#[derive(Clone, Debug, Default)]
pub struct Status {
    /// Without the holds that have run out.
    pub standing: Standing,
    /// The last plan that was begun.
    pub plan: Option<Plan>,
    /// How far each of its steps has come.
    pub progress: Vec<Progress>,
}

/// One line of the decision log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Decision {
    /// When.
    pub time: Timestamp,
    /// What kind of thing happened.
    pub event: Event,
    /// The hosts that it concerns, beside those of its step.
    #[serde(default, rename = "concerns")]
    pub hosts: Vec<String>,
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
        let StateFile { mut standing, journal } = self.folder.state_file()?.unwrap_or_default();
        standing.follow_clock(self.clock.boot());
        standing.expire(&self.limits, self.now());
        let (plan, progress) = journal.map(|journal| (journal.plan, journal.steps)).unzip();
        let mut orders = self.folder.orders()?;
        orders.rejected.retain(|_, order| self.now().duration_since(order.since).abs() < Orders::REJECTION);
        Ok(Status { standing: standing.under(orders), plan, progress: progress.unwrap_or_default() })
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

    /// The lines of the decision log within a span of time, oldest first.
    pub fn decisions_within(&self, span: RangeInclusive<Timestamp>) -> Result<Vec<Decision>, FileError> {
        #[derive(Deserialize)]
        struct Stamped {
            time: Timestamp,
        }
        let tail = self.folder.log_tail(2 * TAIL_BYTES[2])?;
        let is_within = |line: &&[u8]| serde_json::from_slice(line).is_ok_and(|Stamped { time }| span.contains(&time));
        Ok(tail
            .split(|&byte| byte == b'\n')
            .filter(is_within)
            .filter_map(|line| serde_json::from_slice(line).ok())
            .collect())
    }

    /// Takes away the rights that earlier releases gave other users on the files of the state.
    pub fn close_state(&self) {
        let names = [STATE, ORDERS, DECISIONS, "seen.json", "proposal.json", "roll.json", "history"];
        names.iter().for_each(|name| plimsoll_data::private::close(&self.state_dir().join(name)));
    }

    /// The decision log's file, for a reader that follows it.
    #[must_use]
    pub fn decision_log(&self) -> std::path::PathBuf {
        self.state_dir().join(DECISIONS)
    }

    /// Adds a line to the decision log.
    pub fn note(&self, event: Event, by: &str, detail: &str) {
        self.note_of(&[], event, by, detail);
    }

    /// The same for a line that concerns these hosts.
    pub fn note_of(&self, hosts: &[&str], event: Event, by: &str, detail: &str) {
        self.folder.log(self.now(), event, json!({ "by": by, "detail": detail, "concerns": hosts }));
    }
}
