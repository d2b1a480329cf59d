//! The roll as a stored goal, and what a person may say to it. Whoever holds its lock pursues it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;
use plimsoll_site::{Event, Order};
use serde::{Deserialize, Serialize};

use super::{MaintenanceError, Rehearsal};
use crate::plan::Resident;
use crate::stored::Stored;
use crate::{FileError, Site, joined};

const ROLL: &str = "roll.json";

/// Hosts that are taken in turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Roll {
    /// Who began it.
    pub order: Order,
    /// What is done to each.
    pub job: Job,
    /// Whether it goes on.
    pub course: Course,
    /// The hosts that are still to come, in order.
    pub waiting: Vec<String>,
    /// Those whose turn it is.
    pub turns: Vec<Turn>,
    /// Those that are back in service.
    pub done: Vec<String>,
    /// By id, where guests are to return to.
    pub homes: BTreeMap<String, String>,
    /// The guests that could not, at the last try.
    pub away: Vec<Resident>,
    /// We have told the cluster not to copy an absent host's data, and must end that.
    pub holds_recovery: bool,
}

/// What the operator asks of a roll.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Job {
    /// The program and its arguments, in which `{host}` stands for the host. With none, a person does the work.
    pub command: Vec<String>,
    /// Where it runs.
    pub folder: PathBuf,
    /// The ids or names of guests that may go down with their host, if they cannot leave it.
    pub leave: Vec<String>,
    /// How long a host may take to be well again.
    pub wait_minutes: f64,
}

/// Whether a roll goes on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Course {
    /// It does, unless no host is left.
    Going,
    /// It takes no step.
    Paused,
    /// It begins no further host, for this reason.
    Stopped(String),
    /// It only tidies up.
    CalledOff,
}

/// One host's turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    /// The host.
    pub host: String,
    /// How far it has come.
    pub stage: Stage,
}

/// How far a host has come. Each stage is saved before its work begins.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// Its guests leave.
    Emptying,
    /// A person has it, or its command may have been started. That is never done again without a person's word.
    HandedOver {
        /// How long it had been up, by which a reboot is told.
        uptime: Option<u64>,
    },
    /// The work is over, and it is to be well again.
    Healing {
        /// When the wait began.
        since: Timestamp,
    },
    /// Its command failed, or it did not come back. It stays in maintenance until a person's word.
    Failed,
    /// It is given back, and its guests return.
    Refilling {
        /// Whether the work was done. If not, the host will have another turn.
        is_done: bool,
    },
}

/// What a person may say to a roll.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Word {
    /// Take no further step.
    Pause,
    /// Go on, after a pause, a stop or a kill.
    Resume,
    /// The work on this host is over.
    Done(String),
    /// Run this host's command again.
    Again(String),
    /// Give back the hosts that were not handed over, and end.
    Cancel,
}

impl Stored for Roll {
    const KIND: &str = "roll";
    const VERSION: u32 = 1;
}

impl Job {
    /// How long a host may take to be well again, unless the operator says.
    pub const USUAL_WAIT_MINUTES: f64 = 60.0;

    /// What is to be said against each guest that would stay on a host, and was not named.
    pub(super) fn strays(&self, host: &str, staying: &[Resident]) -> Vec<String> {
        let is_stray = |guest: &&Resident| !self.leave.iter().any(|word| *word == guest.id || *word == guest.name);
        let complaint = |Resident { name, stays, .. }: &Resident| {
            format!(
                "{name} cannot leave {host} ({}); `--leave {name}` lets it go down with its host",
                stays.as_deref().unwrap_or_default()
            )
        };
        staying.iter().filter(is_stray).map(complaint).collect()
    }
}

impl Roll {
    /// Whether nothing is left to do.
    #[must_use]
    pub fn is_over(&self) -> bool {
        self.waiting.is_empty() && self.turns.is_empty() && !self.holds_recovery
    }

    /// Whether it may come further without a person's word.
    #[must_use]
    pub fn may_advance(&self) -> bool {
        let is_theirs = |turn: &Turn| {
            turn.stage == Stage::Failed || self.job.command.is_empty() && matches!(turn.stage, Stage::HandedOver { .. })
        };
        match self.course {
            Course::Paused => false,
            _ if self.turns.is_empty() => {
                self.holds_recovery || self.course == Course::Going && !self.waiting.is_empty()
            }
            _ => !self.turns.iter().all(is_theirs),
        }
    }

    /// Whether plans must pack nothing, and switch nothing off.
    pub(crate) fn needs_room(&self) -> bool {
        !self.turns.is_empty() || !self.waiting.is_empty() && !matches!(self.course, Course::Stopped(_))
    }

    pub(super) fn hosts_at(&self, is_it: impl Fn(&Stage) -> bool) -> Vec<String> {
        self.turns.iter().filter(|turn| is_it(&turn.stage)).map(|turn| turn.host.clone()).collect()
    }

    /// Changes the stage of the turns of which `is_meant` holds. Returns whether there was one.
    pub(super) fn shift(&mut self, is_meant: impl Fn(&Turn) -> bool, stage: &Stage) -> bool {
        self.turns.iter_mut().filter(|turn| is_meant(turn)).map(|turn| turn.stage = stage.clone()).count() > 0
    }

    pub(super) fn stop(&mut self, reason: String) {
        if self.course == Course::Going {
            self.course = Course::Stopped(reason);
        }
        self.shift(|turn| turn.stage == Stage::Emptying, &Stage::Refilling { is_done: false });
    }

    fn hear(&mut self, word: &Word, now: Timestamp) -> Result<(), String> {
        match word {
            Word::Cancel => {
                self.waiting.clear();
                self.shift(|turn| turn.stage == Stage::Emptying, &Stage::Refilling { is_done: false });
                self.turns.retain(|turn| matches!(turn.stage, Stage::Refilling { .. }));
                self.course = Course::CalledOff;
            }
            _ if self.course == Course::CalledOff => {
                return Err("the roll was called off; --cancel finishes that".into());
            }
            Word::Pause => self.course = Course::Paused,
            Word::Resume => self.course = Course::Going,
            Word::Done(host) | Word::Again(host) => {
                let is_theirs =
                    |turn: &Turn| turn.host == *host && matches!(turn.stage, Stage::HandedOver { .. } | Stage::Failed);
                let next = if matches!(word, Word::Done(_)) { Stage::Healing { since: now } } else { Stage::Emptying };
                if !self.shift(is_theirs, &next) {
                    return Err(format!("the roll is not waiting for a word about {host}"));
                }
                self.course = Course::Going;
            }
        }
        Ok(())
    }
}

impl Site {
    /// The roll that is under way, or else the last one.
    pub fn roll(&self) -> Result<Option<Roll>, FileError> {
        self.folder.read(ROLL)
    }

    /// Stores the goal of taking the hosts of a rehearsal in turn, unless something would block that.
    pub fn begin_roll(&self, rehearsal: &Rehearsal, job: Job, by: &str) -> Result<(), MaintenanceError> {
        let _lock = self.await_lock("orders.lock")?;
        if self.roll()?.is_some_and(|roll| !roll.is_over()) {
            let advice = "a roll is under way; see it with --status, and use --resume or --cancel";
            return Err(MaintenanceError::Refused(advice.into()));
        }
        if !rehearsal.blockers.is_empty() {
            return Err(MaintenanceError::Refused(format!("the roll was not begun: {}", joined(&rehearsal.blockers))));
        }
        let roll = Roll {
            order: Order { by: by.to_owned(), since: self.now() },
            job,
            course: Course::Going,
            waiting: rehearsal.waves.iter().flat_map(|wave| wave.hosts.clone()).collect(),
            turns: Vec::new(),
            done: Vec::new(),
            homes: BTreeMap::new(),
            away: Vec::new(),
            holds_recovery: false,
        };
        self.folder.write(ROLL, &roll)?;
        self.note(Event::Maintenance, by, &format!("a roll begins, over {}", roll.waiting.join(", ")));
        Ok(())
    }

    /// Passes a person's word to the roll, whoever pursues it.
    pub fn tell_roll(&self, word: &Word, by: &str) -> Result<(), MaintenanceError> {
        let hear = |roll: &mut Roll| {
            if roll.is_over() { Err("no roll is under way".into()) } else { roll.hear(word, self.now()) }
        };
        self.amend_roll(hear)?.map_err(MaintenanceError::Refused)?;
        let detail = match word {
            Word::Pause => "the roll is paused".into(),
            Word::Resume => "the roll goes on".into(),
            Word::Done(host) => format!("the work on {host} is over"),
            Word::Again(host) => format!("the command for {host} is to run again"),
            Word::Cancel => "the roll is called off".into(),
        };
        self.note(Event::Maintenance, by, &detail);
        Ok(())
    }

    /// Changes the roll as it is now, since a person may have changed it meanwhile.
    pub(super) fn amend_roll<T>(&self, edit: impl FnOnce(&mut Roll) -> T) -> Result<T, MaintenanceError> {
        let _lock = self.await_lock("orders.lock")?;
        let before = self.roll()?.ok_or_else(|| MaintenanceError::Refused("no roll is under way".into()))?;
        let mut roll = before.clone();
        let result = edit(&mut roll);
        if roll != before {
            self.folder.write(ROLL, &roll)?;
        }
        Ok(result)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_1_roll_opens_whole() {
        let roll: Roll = crate::stored::sample("roll-1.json");
        assert_eq!(roll.hosts_at(|stage| *stage == Stage::HandedOver { uptime: Some(86_400) }), ["h3"]);
    }
}
