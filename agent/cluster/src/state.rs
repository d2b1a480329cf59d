//! What Plimsoll remembers about a cluster between runs, and the journal of the plan in hand.
//! Both are one file, replaced whole, so that no crash can leave them in disagreement.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::hypervisor::Route;
use crate::inventory::{Hardware, Inventory};
use crate::plan::{HostState, Plan, Step};
use crate::site::Limits;
use crate::stored::VERSION;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct State {
    version: u32,
    /// The hosts that we switched off and have not seen back.
    pub(crate) sleepers: BTreeMap<String, Sleeper>,
    /// The end of the hold that `wake` has put on every host.
    pub(crate) all_on_until: Option<Timestamp>,
    /// Hosts that stay on for a while.
    pub(crate) kept_on: BTreeMap<String, Hold>,
    /// When each VM last moved, while it cools down.
    pub(crate) moved: BTreeMap<String, Timestamp>,
    /// VMs whose last move failed.
    pub(crate) quarantine: BTreeMap<String, Hold>,
    /// Moves whose history and model have not reached the target's agent. A move is entered before it starts.
    pub(crate) handovers: BTreeMap<String, Handover>,
    pub(crate) journal: Option<Journal>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sleeper {
    pub(crate) phase: Phase,
    /// When the phase began.
    pub(crate) since: Timestamp,
    /// When the host's own controller will wake it.
    pub(crate) wake_at: Option<Timestamp>,
    /// Why the last request for power failed. Until one succeeds, plans do without the host.
    pub(crate) fault: Option<String>,
    pub(crate) hardware: Hardware,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Phase {
    /// A shutdown may have been asked for.
    Stopping,
    Asleep,
    /// Power may have been asked for.
    Waking,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Hold {
    pub(crate) until: Timestamp,
    pub(crate) reason: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Handover {
    pub(crate) route: Route,
    /// When to give up.
    pub(crate) until: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Journal {
    /// How many steps are complete.
    pub(crate) done: usize,
    /// How far the next step has come.
    pub(crate) progress: Progress,
    pub(crate) updated: Timestamp,
    pub(crate) plan: Plan,
}

/// Each is written before the request that it stands for, or after the answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Progress {
    Waiting,
    /// The request may or may not have gone out.
    Begun,
    /// The request was taken.
    Sent {
        task: Option<String>,
    },
    /// The plan is over.
    Failed(String),
}

impl Sleeper {
    /// What is amiss, for one that counts as unknown.
    pub(crate) fn trouble(&self) -> String {
        match (&self.fault, self.phase) {
            (Some(fault), _) => format!("it could not be woken: {fault}"),
            (None, Phase::Stopping) => "its shutdown has not ended".into(),
            (None, _) => "it has not come up since it was switched on".into(),
        }
    }
}

impl Journal {
    pub(crate) fn is_stopping_a_host(&self) -> bool {
        let under_way = matches!(self.progress, Progress::Begun | Progress::Sent { .. });
        under_way && matches!(self.plan.steps.get(self.done), Some(Step::Sleep { .. }))
    }
}

impl Default for State {
    fn default() -> Self {
        Self {
            version: VERSION,
            sleepers: BTreeMap::new(),
            all_on_until: None,
            kept_on: BTreeMap::new(),
            moved: BTreeMap::new(),
            quarantine: BTreeMap::new(),
            handovers: BTreeMap::new(),
            journal: None,
        }
    }
}

impl State {
    pub(crate) fn sleeping_hardware(&self) -> BTreeMap<String, Hardware> {
        self.sleepers.iter().map(|(name, sleeper)| (name.clone(), sleeper.hardware.clone())).collect()
    }

    /// Takes in what has happened without us: holds that ran out, and hosts that came up or went down.
    pub(crate) fn catch_up(&mut self, inventory: &Inventory, limits: &Limits, now: Timestamp) {
        self.all_on_until.take_if(|until| now >= *until);
        self.kept_on.retain(|_, hold| now < hold.until);
        self.quarantine.retain(|_, hold| now < hold.until);
        self.handovers.retain(|_, handover| now < handover.until);
        self.moved.retain(|_, moved| now < *moved + limits.cooldown);
        for (host, sleeper) in self.sleepers.clone() {
            let overdue = now >= sleeper.since + limits.power;
            match (sleeper.phase, inventory.up(&host).is_some()) {
                (Phase::Stopping, true) if overdue => {
                    self.sleepers.remove(&host);
                    self.keep_on(&host, now + limits.quarantine, "it ignored a shutdown");
                }
                (Phase::Stopping, false) if overdue && !inventory.partial => self.enter(&host, Phase::Asleep, now),
                (Phase::Asleep | Phase::Waking, true) => self.woke(&host, limits, now),
                _ => {}
            }
        }
    }

    pub(crate) fn enter(&mut self, host: &str, phase: Phase, now: Timestamp) {
        if let Some(sleeper) = self.sleepers.get_mut(host).filter(|sleeper| sleeper.phase != phase) {
            (sleeper.phase, sleeper.since) = (phase, now);
        }
    }

    pub(crate) fn woke(&mut self, host: &str, limits: &Limits, now: Timestamp) {
        self.sleepers.remove(host);
        self.keep_on(host, now + limits.cooldown, "it has just woken");
    }

    /// Never shortens a hold.
    pub(crate) fn keep_on(&mut self, host: &str, until: Timestamp, reason: &str) {
        if self.kept_on.get(host).is_none_or(|hold| hold.until < until) {
            self.kept_on.insert(host.to_owned(), Hold { until, reason: reason.to_owned() });
        }
    }

    /// What a host is good for. `boot` is the longest that it may take to answer after power-on.
    pub(crate) fn host(&self, inventory: &Inventory, host: &str, boot: SignedDuration, now: Timestamp) -> HostState {
        match self.sleepers.get(host) {
            None if inventory.up(host).is_some() => HostState::On,
            Some(Sleeper { phase: Phase::Asleep, fault: None, .. }) => HostState::Asleep,
            Some(Sleeper { phase: Phase::Waking, since, fault: None, .. }) if now < *since + boot => HostState::Booting,
            _ => HostState::Unknown,
        }
    }
}

impl std::fmt::Display for Hold {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "until {:.0}: {}", self.until, self.reason)
    }
}
