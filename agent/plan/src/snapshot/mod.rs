//! A [`Picture`](crate::Picture) joined with the guests' loads and a policy. Nothing changes it afterwards.

mod clusters;
mod fleet;
mod resources;
mod status;
mod trust;

use std::cell::LazyCell;

use jiff::SignedDuration;
use plimsoll_data::cluster::Activity;

use crate::policy::{Scorer, millicores};
use crate::{
    Evidence, GuestId, HostId, Load, Outlook, PerGuest, PerHost, Placement, PowerState, Settings, Step, Violation,
};

pub use self::fleet::{ASSUMED_WATTS, Apart, Fleet, Guest, Host};
pub use self::resources::Resources;
pub(crate) use self::resources::{UNLIMITED, gib, mib};
pub use self::status::{Glimpse, Goal, GuestStatus, HostStatus, Location, Packing, StatedRisk, Status, Stopped, Voter};
pub use self::trust::Doubt;

/// A cluster at one moment, as one policy sees it.
pub struct Snapshot<'a> {
    /// Hosts, guests and rules.
    pub fleet: &'a Fleet,
    /// Where things stand.
    pub status: &'a Status,
    /// Each guest's load: how it is known, and what it may do next.
    pub outlook: &'a Outlook,
    /// The policy and the prices.
    pub settings: &'a Settings,
    pub(crate) scorer: Scorer<'a>,
    /// The guests whose load each host carries.
    pub(crate) residents: PerHost<Vec<GuestId>>,
    /// What each guest needs.
    pub(crate) needs: PerGuest<Resources>,
    /// What each host offers.
    pub(crate) offers: PerHost<Resources>,
    /// The most vCPUs that one guest may have on each host.
    pub(crate) cpus: PerHost<u32>,
    /// The cores that guests can count on.
    pub(crate) cores: PerHost<f64>,
    pub(crate) doubts: PerHost<Option<Doubt>>,
}

impl<'a> Snapshot<'a> {
    /// `outlook` must have been made for this fleet and for these settings.
    pub fn new(fleet: &'a Fleet, status: &'a Status, outlook: &'a Outlook, settings: &'a Settings) -> Self {
        let mut residents: PerHost<Vec<GuestId>> = fleet.hosts.map(|_| Vec::new());
        for (guest, status) in status.guests.entries() {
            status.location.host().into_iter().for_each(|host| residents[host].push(guest));
        }
        let used =
            |host: HostId| residents[host].iter().filter_map(|&guest| status.guests[guest].memory_used_gib).sum();
        let mut snapshot = Self {
            fleet,
            status,
            outlook,
            settings,
            scorer: Scorer::new(fleet, outlook, settings),
            needs: outlook.loads.entries().map(|(guest, load)| Resources::need(fleet, guest, load)).collect(),
            offers: fleet.hosts.ids().map(|host| Resources::offer(fleet, status, host, used(host))).collect(),
            cpus: fleet.hosts.entries().map(|(id, host)| status.hosts[id].cpus.unwrap_or(host.cpus)).collect(),
            cores: fleet.hosts.map(|host| host.cores),
            doubts: fleet.hosts.map(|_| None),
            residents,
        };
        let is_seen = |load: &Load| matches!(load.evidence, Evidence::Measured { .. } | Evidence::Glimpsed);
        let any_measured = outlook.loads.iter().any(is_seen);
        for host in fleet.hosts.ids().filter(|&host| status.hosts[host].power == PowerState::On) {
            let trusted = snapshot.trusted_cores(host, &snapshot.residents[host], any_measured);
            (snapshot.cores[host], snapshot.doubts[host]) =
                (trusted.unwrap_or(snapshot.nominal_cores(host)), trusted.err());
        }
        snapshot
    }

    /// Why the load on a running host is unknown, if it is.
    pub fn doubt(&self, host: HostId) -> Option<Doubt> {
        self.doubts[host]
    }

    /// Whether the rules allow `step` now. It leaves out what holds for a whole plan and not for one step of it:
    /// affinity, the schedule and the move budget.
    ///
    /// # Errors
    /// The first rule that the step would break.
    pub fn check(&self, step: &Step) -> Result<(), Violation> {
        let host = match *step {
            Step::Wake { host, .. } | Step::Sleep { host } | Step::Place { host, .. } => host,
            Step::Move(ref moved) => moved.from,
        };
        self.within(self.fleet.hosts[host].cluster, |snapshot| Placement::new(snapshot).check(step))
    }

    /// The risk that a plan states for a host with these guests. None under a policy that states none, if the host's
    /// load is unknown, or if only a guess puts it above the limit.
    ///
    /// While no guest has left the host, it is never less than what its agent says.
    pub fn risk(&self, host: HostId, guests: &[GuestId]) -> Option<f32> {
        let sum = LazyCell::new(|| self.scorer.sum(self.outlook, guests));
        self.stated_risk(host, guests, |extra| self.scorer.read(millicores(self.cores[host]), extra, &sum).level)
    }

    /// The same, where `level` quickly gives that of the measured loads with so many millicores more.
    pub(crate) fn stated_risk(&self, host: HostId, guests: &[GuestId], level: impl Fn(i32) -> f32) -> Option<f32> {
        if !self.weighs_risk() || self.status.hosts[host].power == PowerState::Unknown {
            return None;
        }
        let agents = self.status.hosts[host].risk.map(|risk| risk.probability).filter(|_| {
            let has_stayed = |guest: &&GuestId| self.status.guests[**guest].location.host() == Some(host);
            guests.iter().filter(has_stayed).count() == self.residents[host].len()
        });
        if let Some(doubt) = self.doubts[host] {
            return agents.filter(|_| matches!(doubt, Doubt::Riskier | Doubt::Guessed));
        }
        let sum = |of: fn(&Load) -> i32| {
            guests.iter().map(|&guest| of(&self.outlook.loads[guest])).fold(0, i32::saturating_add)
        };
        let assumed = sum(|load| load.assumed);
        let guessed = sum(|load| load.assumed + load.unsure);
        let is_known = guessed == 0 || level(guessed) <= self.scorer.limit || level(0) > self.scorer.limit;
        is_known.then(|| level(assumed).max(agents.unwrap_or(0.0)))
    }

    fn weighs_risk(&self) -> bool {
        self.settings.policy.states_risk() && self.outlook.has_scenarios()
    }

    /// The policy's level for these guests on so many cores.
    fn level(&self, guests: &[GuestId], cores: f64) -> f32 {
        if !self.outlook.has_scenarios() {
            return 0.0;
        }
        self.scorer.read(millicores(cores), 0, &self.scorer.sum(self.outlook, guests)).level
    }

    /// Whether the schedule allows an activity so many minutes from now. It does not bind what a person asks for.
    pub(crate) fn allows(&self, activity: Activity, minutes: f64) -> bool {
        let then = self.status.now.saturating_add(SignedDuration::from_secs((minutes * 60.0) as i64));
        let local = self.fleet.zone.to_datetime(then.unwrap_or(self.status.now));
        matches!(self.status.goal, Goal::Keep(_)) || self.fleet.schedule.allows(activity, local)
    }

    /// How long a guest's move takes.
    pub fn move_minutes(&self, guest: GuestId) -> f64 {
        let gib = self.fleet.guests[guest].memory_gib + self.status.guests[guest].local_disk_gib;
        self.settings.minutes_to_move(gib, &self.fleet.rules)
    }
}
