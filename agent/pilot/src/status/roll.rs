//! A rolling maintenance, without its command, whose arguments may hold a secret.

use plimsoll_act::{Course, Roll, Stage, Turn};
use plimsoll_site::Order;
use serde::{Deserialize, Serialize};

use crate::words::count;

/// A roll that is not over.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RollStatus {
    /// Who began it.
    pub order: Order,
    /// How far it has come, as a sentence.
    pub summary: String,
    /// Whether it goes on.
    pub is_going: bool,
    /// Why it has stopped by itself.
    pub stopped: Option<String>,
    /// The hosts that are back in service.
    pub done: Vec<String>,
    /// Those whose turn it is.
    pub turns: Vec<TurnStatus>,
    /// Those that are still to come.
    pub waiting: Vec<String>,
}

/// A host whose turn it is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TurnStatus {
    /// The host.
    pub host: String,
    /// How far it has come, as a sentence.
    pub summary: String,
    /// Whether the roll waits for a person to say that the work on it is over.
    pub awaits_word: bool,
}

impl RollStatus {
    pub(super) fn of(roll: Roll) -> Option<Self> {
        let turn = |Turn { host, stage }: &Turn| {
            let (state, awaits_word) = match stage {
                Stage::Emptying => ("is being emptied", false),
                Stage::HandedOver { .. } if roll.job.command.is_empty() => {
                    ("is yours: do your work on it, and then say so", true)
                }
                Stage::HandedOver { .. } => ("has had its command started", false),
                Stage::Healing { .. } => ("is awaited back, with its storage and its vote", false),
                Stage::Failed => ("stays in maintenance: mend it, and then say so", true),
                Stage::Refilling { .. } => ("is being refilled", false),
            };
            TurnStatus { host: host.clone(), summary: format!("{host} {state}."), awaits_word }
        };
        let (course, stopped) = match &roll.course {
            Course::Going => ("is under way", None),
            Course::Paused => ("is paused", None),
            Course::Stopped(why) => ("has stopped", Some(why.clone())),
            Course::CalledOff => ("is called off, and tidies up", None),
        };
        let hosts = count(roll.done.len() + roll.turns.len() + roll.waiting.len(), "host");
        (!roll.is_over()).then(|| Self {
            summary: format!("A rolling maintenance {course}, with {} of {hosts} done.", roll.done.len()),
            is_going: matches!(roll.course, Course::Going | Course::CalledOff),
            turns: roll.turns.iter().map(turn).collect(),
            order: roll.order.clone(),
            stopped,
            done: roll.done.clone(),
            waiting: roll.waiting.clone(),
        })
    }
}
