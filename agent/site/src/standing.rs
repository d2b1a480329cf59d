//! What Plimsoll remembers about a cluster between runs: the hosts that it switched off, and what failures have left.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{Bar, Boot, Hardware, Limits, Obstacle, Orders, Route, Survey};

/// For this long after its shutdown was given up on, an empty host that goes down is taken to have obeyed it.
const LATEST_SHUTDOWN: SignedDuration = SignedDuration::from_hours(1);

/// What is remembered about a cluster, and what has been asked for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    /// The hosts that we switched off and have not seen back.
    pub sleepers: BTreeMap<String, Sleeper>,
    /// The end of the hold that `wake` has put on every host.
    pub all_on_until: Option<Timestamp>,
    /// Hosts that stay on for a while.
    pub kept_on: BTreeMap<String, Hold>,
    /// When each VM last moved, while it cools down.
    pub moved: BTreeMap<String, Timestamp>,
    /// The move before that, if it still cools down too.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub moved_before: BTreeMap<String, Timestamp>,
    /// VMs whose last move failed.
    pub quarantine: BTreeMap<String, Hold>,
    /// Moves whose history and model have not reached the target's agent. A move is entered before it starts.
    pub handovers: BTreeMap<String, Handover>,
    /// Hosts that take no VM for a while, since a move failed through their fault.
    #[serde(default)]
    pub barred_targets: BTreeMap<String, Hold>,
    /// The moves that failed lately. A second failure can show whose fault the first was.
    #[serde(default)]
    pub failed_moves: Vec<Handover>,
    /// When each move of the last hour began.
    #[serde(default)]
    pub recent_moves: Vec<Timestamp>,
    /// The host that packing last began to empty.
    pub emptying: Option<Emptying>,
    /// By id, the guests that maintenance has taken off their hosts.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub homes: BTreeMap<String, Home>,
    /// The hosts that still ran when their shutdown was given up on, and may yet go down.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub laggards: BTreeMap<String, Sleeper>,
    /// The clock by which the holds were set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub boot: Option<Boot>,
    /// As last read from their own file.
    #[serde(skip)]
    pub orders: Orders,
}

/// The host that a guest left for maintenance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Home {
    pub host: String,
    pub left: Timestamp,
}

/// A host that packing empties.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Emptying {
    pub host: String,
    pub since: Timestamp,
}

/// A host that Plimsoll switched off.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sleeper {
    pub phase: Phase,
    /// When the phase began.
    pub since: Timestamp,
    /// When the host's own controller will wake it.
    pub wake_at: Option<Timestamp>,
    /// Why the last request for power failed. Until one succeeds, plans do without the host.
    pub fault: Option<String>,
    pub hardware: Hardware,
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

/// A move that is kept in mind.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Handover {
    pub route: Route,
    /// When to give up.
    pub until: Timestamp,
}

impl Standing {
    /// The same with these orders.
    #[must_use]
    pub fn under(self, orders: Orders) -> Self {
        Self { orders, ..self }
    }

    /// Adds what is remembered of another cluster, for a look at both.
    pub fn join(&mut self, other: Self) {
        self.sleepers.extend(other.sleepers);
        self.kept_on.extend(other.kept_on);
        self.moved.extend(other.moved);
        self.quarantine.extend(other.quarantine);
        self.handovers.extend(other.handovers);
        self.barred_targets.extend(other.barred_targets);
        self.moved_before.extend(other.moved_before);
        self.recent_moves.extend(other.recent_moves);
        self.failed_moves.extend(other.failed_moves);
        self.homes.extend(other.homes);
        self.laggards.extend(other.laggards);
        self.all_on_until = self.all_on_until.max(other.all_on_until);
        self.emptying = self.emptying.take().or(other.emptying);
        self.orders.maintenance.extend(other.orders.maintenance);
    }

    pub fn sleeping_hardware(&self) -> BTreeMap<String, Hardware> {
        self.sleepers.iter().map(|(name, sleeper)| (name.clone(), sleeper.hardware.clone())).collect()
    }

    /// Moves every hold along with a jump of the clock, so that it lasts as long as it was meant to.
    pub fn follow_clock(&mut self, boot: Option<Boot>) {
        let jump = self.boot.as_ref().zip(boot.as_ref()).filter(|(old, new)| old.id == new.id);
        let jump = jump.map(|(old, new)| new.time.duration_since(old.time));
        let holds = [&mut self.kept_on, &mut self.quarantine, &mut self.barred_targets];
        let ends = holds.into_iter().flat_map(|holds| holds.values_mut()).map(|hold| &mut hold.until);
        let mut times: Vec<&mut Timestamp> = ends
            .chain(&mut self.all_on_until)
            .chain(self.moved.values_mut())
            .chain(self.moved_before.values_mut())
            .collect();
        match jump {
            _ if times.is_empty() && self.boot.is_none() => {}
            Some(jump) if jump.abs() < SignedDuration::from_mins(1) => {}
            _ => {
                times.iter_mut().for_each(|time| **time = time.checked_add(jump.unwrap_or_default()).unwrap_or(**time));
                self.boot = boot;
            }
        }
    }

    /// What was stamped while the clock was ahead must not hold until the clock gets there again.
    fn come_back_to(&mut self, limits: &Limits, now: Timestamp) {
        let pasts = self.sleepers.values_mut().map(|sleeper| &mut sleeper.since).chain(self.moved.values_mut());
        let pasts = pasts.chain(self.moved_before.values_mut());
        let pasts = pasts.chain(&mut self.recent_moves).chain(self.emptying.iter_mut().map(|it| &mut it.since));
        pasts.for_each(|past| *past = now.min(*past));
        let holds = [&mut self.kept_on, &mut self.quarantine, &mut self.barred_targets];
        let ends = holds.into_iter().flat_map(|holds| holds.values_mut()).map(|hold| &mut hold.until);
        let ends = ends.chain(self.handovers.values_mut().chain(&mut self.failed_moves).map(|it| &mut it.until));
        let latest = now + limits.moving + limits.quarantine.max(limits.cooldown);
        ends.for_each(|end| *end = latest.min(*end));
    }

    /// Drops the holds that have run out.
    pub fn expire(&mut self, limits: &Limits, now: Timestamp) {
        self.all_on_until.take_if(|until| now >= *until);
        self.kept_on.retain(|_, hold| now < hold.until);
        self.quarantine.retain(|_, hold| now < hold.until);
        self.handovers.retain(|_, handover| now < handover.until);
        self.moved.retain(|_, moved| now < *moved + limits.cooldown);
        self.moved_before.retain(|id, moved| now < *moved + limits.cooldown && self.moved.contains_key(id));
        self.barred_targets.retain(|_, hold| now < hold.until);
        self.homes.retain(|_, home| now < home.left + SignedDuration::from_hours(90 * 24));
        self.failed_moves.retain(|failed| now < failed.until);
        self.recent_moves.retain(|&begun| now < begun + SignedDuration::from_hours(1));
    }

    /// Takes in what has happened without us: holds that ran out, and hosts that came up or went down.
    pub fn catch_up(&mut self, survey: &Survey, limits: &Limits, now: Timestamp) {
        self.come_back_to(limits, now);
        self.expire(limits, now);
        // One that runs a guest again, or is in maintenance, goes down for reasons of its own.
        let is_open = |host: &String, since: Timestamp| {
            let is_used = survey.up(host).is_some() && survey.on(host).next().is_some();
            !is_used && !self.orders.maintenance.contains_key(host) && now.duration_since(since).abs() < LATEST_SHUTDOWN
        };
        self.laggards.retain(|host, laggard| is_open(host, laggard.since));
        let is_down = |host: &String, _: &mut Sleeper| survey.hosts.contains_key(host) && survey.up(host).is_none();
        for (host, laggard) in self.laggards.extract_if(.., is_down) {
            self.sleepers.entry(host).or_insert(Sleeper { since: now, ..laggard });
        }
        for (host, sleeper) in self.sleepers.clone() {
            let overdue = now >= sleeper.since + limits.power;
            match (sleeper.phase, survey.up(&host).is_some()) {
                (Phase::Stopping, true) if overdue => {
                    self.sleepers.remove(&host);
                    self.laggards.insert(host.clone(), Sleeper { since: now, ..sleeper });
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

    /// Adds to a survey what failed moves have left, and takes out what cannot be true.
    pub fn amend(&self, survey: &mut Survey) {
        // A hypervisor may list the stopped guests of a silent host as unknown. We saw ours empty before they went down.
        survey.guests.retain(|guest| !self.sleepers.contains_key(&guest.host));
        for guest in &mut survey.guests {
            if let Some(hold) = self.quarantine.get(&guest.id) {
                guest.hold(Obstacle::Quarantined(hold.clone()));
            }
            self.barred_targets.iter().for_each(|(host, hold)| guest.bar(host, Bar::FailedMove(hold.clone())));
        }
    }

    pub fn enter(&mut self, host: &str, phase: Phase, now: Timestamp) {
        if let Some(sleeper) = self.sleepers.get_mut(host).filter(|sleeper| sleeper.phase != phase) {
            (sleeper.phase, sleeper.since) = (phase, now);
        }
    }

    pub fn woke(&mut self, host: &str, limits: &Limits, now: Timestamp) {
        self.sleepers.remove(host);
        self.emptying.take_if(|last| last.host == host);
        self.keep_on(host, now + limits.cooldown, "it has just woken");
    }

    /// Notes that a guest leaves a host in maintenance, and forgets who left it in an earlier one. A guest that is
    /// only passing through, since its own host is still in maintenance, keeps that as its home.
    pub fn evacuate(&mut self, route: &Route, now: Timestamp) {
        let orders = &self.orders.maintenance;
        let is_current = |home: &Home| orders.get(&home.host).map(|order| home.left >= order.since);
        self.homes.retain(|_, home| home.host != route.from || is_current(home) != Some(false));
        if self.homes.get(&route.vm).and_then(is_current) != Some(true) {
            self.homes.insert(route.vm.clone(), Home { host: route.from.clone(), left: now });
        }
    }

    /// Never shortens a hold.
    pub fn keep_on(&mut self, host: &str, until: Timestamp, reason: &str) {
        if self.kept_on.get(host).is_none_or(|hold| hold.until < until) {
            self.kept_on.insert(host.to_owned(), Hold { until, reason: reason.to_owned() });
        }
    }
}

impl std::fmt::Display for Hold {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "until {:.0}: {}", self.until, self.reason)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{DriverError, Host};

    fn at(minutes: i64) -> Timestamp {
        Timestamp::UNIX_EPOCH + SignedDuration::from_mins(minutes)
    }

    #[test]
    fn a_hold_follows_a_jump_of_the_clock_and_not_a_reboot() {
        let (mut state, boot) =
            (Standing::default(), |id: &str, minutes| Some(Boot { id: id.into(), time: at(minutes) }));
        state.keep_on("h", at(100), "it failed");
        for (id, booted, until) in [("a", 0, 100), ("a", 500, 600), ("b", 550, 600), ("b", 540, 590)] {
            state.follow_clock(boot(id, booted));
            assert_eq!(state.kept_on["h"].until, at(until));
        }
    }

    #[test]
    fn a_host_that_goes_down_late_is_still_ours_to_wake_but_not_hours_later() {
        let limits = Limits::of(&plimsoll_data::Cluster::default());
        let seeing = |host| Survey { hosts: [("h".into(), host)].into(), ..Survey::default() };
        for (down, phase) in [(50, Some(Phase::Asleep)), (200, None)] {
            let sleeper = Sleeper {
                phase: Phase::Stopping,
                since: at(0),
                wake_at: None,
                fault: None,
                hardware: Hardware::default(),
            };
            let mut state = Standing { sleepers: [("h".into(), sleeper)].into(), ..Standing::default() };
            state.catch_up(&seeing(Host::Up(Hardware::default())), &limits, at(30));
            assert!(state.sleepers.is_empty());
            for minutes in [down, down + 30] {
                state.catch_up(&seeing(Host::Silent(DriverError::unconfirmed("off"))), &limits, at(minutes));
            }
            assert_eq!(state.sleepers.get("h").map(|sleeper| sleeper.phase), phase);
        }
    }
}
