//! What Plimsoll remembers about a cluster between runs, and the journal of the plan in hand.
//! Both are one file, replaced whole, so that no crash can leave them in disagreement.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use plimsoll_site::{Hardware, Route, Survey};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::orders::Orders;
use crate::plan::{HostState, Plan, Step};
use crate::site::Limits;
use crate::stored::{Stored, VERSION};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct State {
    pub(crate) version: u32,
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
    /// Hosts that take no VM for a while, since a move failed through their fault.
    #[serde(default)]
    pub(crate) barred_targets: BTreeMap<String, Hold>,
    /// The moves that failed lately. A second failure can show whose fault the first was.
    #[serde(default)]
    pub(crate) failed_moves: Vec<Handover>,
    /// When each move of the last hour began.
    #[serde(default)]
    pub(crate) recent_moves: Vec<Timestamp>,
    /// The host that packing last began to empty.
    pub(crate) emptying: Option<Emptying>,
    pub(crate) journal: Option<Journal>,
    /// As last read from their own file.
    #[serde(skip)]
    pub(crate) orders: Orders,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Emptying {
    pub(crate) host: String,
    pub(crate) since: Timestamp,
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

/// How far a host that Plimsoll switched off has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// A shutdown may have been asked for.
    Stopping,
    /// It was seen to be off.
    Asleep,
    /// Power may have been asked for.
    Waking,
}

/// What is held against a VM or a host for a while.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    /// Its end.
    pub until: Timestamp,
    /// Its cause.
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Handover {
    pub(crate) route: Route,
    /// When to give up.
    pub(crate) until: Timestamp,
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
    /// The steps that were begun and whose outcome is not known, each with its index.
    pub(crate) fn open(&self) -> impl Iterator<Item = (usize, &Step, &Progress)> {
        let all = self.plan.steps.iter().zip(&self.steps).enumerate().map(|(index, (step, at))| (index, step, at));
        all.filter(|(.., progress)| matches!(progress, Progress::Begun | Progress::Sent { .. }))
    }
}

impl Stored for State {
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
            barred_targets: BTreeMap::new(),
            failed_moves: Vec::new(),
            recent_moves: Vec::new(),
            emptying: None,
            journal: None,
            orders: Orders::default(),
        }
    }
}

impl State {
    pub(crate) fn sleeping_hardware(&self) -> BTreeMap<String, Hardware> {
        self.sleepers.iter().map(|(name, sleeper)| (name.clone(), sleeper.hardware.clone())).collect()
    }

    /// What was stamped while the clock was ahead must not hold until the clock gets there again.
    fn come_back_to(&mut self, limits: &Limits, now: Timestamp) {
        let pasts = self.sleepers.values_mut().map(|sleeper| &mut sleeper.since).chain(self.moved.values_mut());
        let pasts = pasts.chain(&mut self.recent_moves).chain(self.emptying.iter_mut().map(|it| &mut it.since));
        pasts.for_each(|past| *past = now.min(*past));
        let holds = [&mut self.kept_on, &mut self.quarantine, &mut self.barred_targets];
        let ends = holds.into_iter().flat_map(|holds| holds.values_mut()).map(|hold| &mut hold.until);
        let ends = ends.chain(self.handovers.values_mut().chain(&mut self.failed_moves).map(|it| &mut it.until));
        let latest = now + limits.moving + limits.quarantine.max(limits.cooldown);
        ends.for_each(|end| *end = latest.min(*end));
    }

    /// Drops the holds that have run out.
    pub(crate) fn expire(&mut self, limits: &Limits, now: Timestamp) {
        self.all_on_until.take_if(|until| now >= *until);
        self.kept_on.retain(|_, hold| now < hold.until);
        self.quarantine.retain(|_, hold| now < hold.until);
        self.handovers.retain(|_, handover| now < handover.until);
        self.moved.retain(|_, moved| now < *moved + limits.cooldown);
        self.barred_targets.retain(|_, hold| now < hold.until);
        self.failed_moves.retain(|failed| now < failed.until);
        self.recent_moves.retain(|&begun| now < begun + SignedDuration::from_hours(1));
    }

    /// Takes in what has happened without us: holds that ran out, and hosts that came up or went down.
    pub(crate) fn catch_up(&mut self, survey: &Survey, limits: &Limits, now: Timestamp) {
        self.come_back_to(limits, now);
        self.expire(limits, now);
        for (host, sleeper) in self.sleepers.clone() {
            let overdue = now >= sleeper.since + limits.power;
            match (sleeper.phase, survey.up(&host).is_some()) {
                (Phase::Stopping, true) if overdue => {
                    self.sleepers.remove(&host);
                    self.keep_on(&host, now + limits.quarantine, "it ignored a shutdown");
                }
                (Phase::Stopping, false) if overdue && !survey.partial => self.enter(&host, Phase::Asleep, now),
                // No host boots this fast. One missed answer has made a host on its way down look off.
                (Phase::Asleep, true) if now < sleeper.since + limits.settle => self.enter(&host, Phase::Stopping, now),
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
        self.emptying.take_if(|last| last.host == host);
        self.keep_on(host, now + limits.cooldown, "it has just woken");
    }

    /// Never shortens a hold.
    pub(crate) fn keep_on(&mut self, host: &str, until: Timestamp, reason: &str) {
        if self.kept_on.get(host).is_none_or(|hold| hold.until < until) {
            self.kept_on.insert(host.to_owned(), Hold { until, reason: reason.to_owned() });
        }
    }

    /// What a host is good for. `boot` is the longest that it may take to answer after power-on.
    pub(crate) fn host(&self, survey: &Survey, host: &str, boot: SignedDuration, now: Timestamp) -> HostState {
        match self.sleepers.get(host) {
            None if survey.up(host).is_some() => HostState::On,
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
