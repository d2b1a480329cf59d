//! The state file: what Plimsoll remembers about a cluster, and the journal of the plan in hand.
//! It is replaced whole, so that no crash can leave the two in disagreement.

use std::cmp::Ordering;

use jiff::Timestamp;
use plimsoll_site::Standing;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::plan::{Plan, Step};
use crate::stored::{Stored, VERSION};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StateFile {
    #[serde(flatten)]
    pub(crate) standing: Standing,
    pub(crate) journal: Option<Journal>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Journal {
    /// How far each step of the plan has come.
    pub(crate) steps: Vec<Progress>,
    pub(crate) updated: Timestamp,
    pub(crate) plan: Plan,
}

/// How far a step has come. Each is written before the request that it stands for, or after the answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    /// Nothing has been asked for.
    Waiting,
    /// The request may or may not have gone out.
    Begun,
    /// The request was taken.
    Sent {
        /// The hypervisor's name for it.
        task: Option<String>,
    },
    /// Its result was seen.
    Done,
    /// The plan is over.
    Failed(String),
}

impl Journal {
    /// The steps that were begun and whose outcome is not known, each with its index.
    pub(crate) fn open(&self) -> impl Iterator<Item = (usize, &Step, &Progress)> {
        let all = self.plan.steps.iter().zip(&self.steps).enumerate().map(|(index, (step, at))| (index, step, at));
        all.filter(|(.., progress)| matches!(progress, Progress::Begun | Progress::Sent { .. }))
    }
}

impl Stored for StateFile {
    const KIND: &str = "state file";

    /// Version 1 took one step at a time: its journal had the number `done`, and the `progress` of the next.
    fn upgrade(state: &mut Value) {
        let Some(journal) = state.get_mut("journal").filter(|journal| journal["plan"].is_object()) else { return };
        let done = journal["done"].as_u64().unwrap_or(0) as usize;
        let steps = (0..journal["plan"]["steps"].as_array().map_or(0, Vec::len)).map(|index| match index.cmp(&done) {
            Ordering::Less => json!(Progress::Done),
            Ordering::Equal => journal["progress"].clone(),
            Ordering::Greater => json!(Progress::Waiting),
        });
        journal["steps"] = steps.collect();
        journal["plan"]["version"] = VERSION.into();
    }
}
