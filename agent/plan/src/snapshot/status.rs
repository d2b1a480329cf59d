//! Where things stand at one moment: what a survey of a live cluster finds, or a replay keeps track of.

use jiff::Timestamp;
use plimsoll_site::{Bar, Duty, Maintenance, Need, Obstacle, Offers, PowerState, Standstill};

use crate::{HostId, PerGuest, PerHost, Reason, Step};

/// A week and a day.
const EMPTYING_MINUTES: f64 = 8.0 * 24.0 * 60.0;

/// The state of a [`Fleet`](crate::Fleet), and what is asked of the next plan.
#[derive(Clone, Debug)]
pub struct Status {
    /// The time.
    pub now: Timestamp,
    /// What the plan is for.
    pub goal: Goal,
    /// Each host.
    pub hosts: PerHost<HostStatus>,
    /// Each guest.
    pub guests: PerGuest<GuestStatus>,
    /// Everyone who votes. Empty if the cluster needs no quorum.
    pub voters: Vec<Voter>,
    /// When each of the latest moves ended. Those of the last hour count.
    pub recent_moves: Vec<Timestamp>,
    /// The last packing.
    pub packing: Option<Packing>,
    /// Why nothing may be moved or switched off now.
    pub standstill: Option<Standstill>,
}

/// What a plan is for. Unless it is for maintenance alone, it mends broken rules and relieves overloads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Goal {
    /// Also to empty the hosts that are not worth their power, and to switch them off.
    #[default]
    Pack,
    /// Nothing more: no host is packed or switched off.
    Relieve,
    /// Also to pack onto so many hosts now, whatever it costs. None is switched off.
    Keep(u32),
    /// Only to empty the hosts in maintenance, and to bring guests back to their `home`.
    Maintain,
    /// No plan, but a last look at one step. Whether its guest should leave at all has been weighed.
    Confirm,
}

/// The latest move of packing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Packing {
    /// When it was made.
    pub at: Timestamp,
    /// The host that it helped to empty. Later plans go on with it, and a wake of that host ends the matter.
    pub host: HostId,
}

/// One host now. The default is on, with nothing else known.
#[derive(Clone, Debug, Default)]
pub struct HostStatus {
    /// Whether it runs.
    pub power: PowerState,
    /// Who keeps it out of service.
    pub maintenance: Option<Maintenance>,
    /// Why it must stay on.
    pub duty: Option<Duty>,
    /// When it was last woken. It stays on for the cool-down.
    pub woken: Option<Timestamp>,
    /// Its logical CPUs, which is the most vCPUs that one guest may have.
    pub cpus: Option<u32>,
    /// The cores that its own work leaves for guests.
    pub capacity: Option<f64>,
    /// The memory that it can still give before it runs short. Below zero it is short.
    pub memory_free_gib: Option<f64>,
    /// Its free huge pages and disk space, if any guest would take some.
    pub offers: Offers,
    /// What its agent says.
    pub risk: Option<StatedRisk>,
    /// It has been saturated for the last minute.
    pub saturated: bool,
    /// Why its samples cannot be had or trusted.
    pub unmeasured: Option<String>,
}

impl HostStatus {
    /// Whether it is to be emptied.
    pub fn is_draining(&self) -> bool {
        self.maintenance.as_ref().is_some_and(Maintenance::drains)
    }
}

/// An agent's risk for its host as it stands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct StatedRisk {
    /// The corrected probability.
    pub probability: f32,
    /// It rests in part on a VM that has no model or no sample.
    pub is_guess: bool,
}

/// Where a guest is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Location {
    /// Running on this host.
    On(HostId),
    /// Migrating. Its memory counts on both hosts, and its load on the target.
    Moving {
        /// The host that it leaves.
        from: HostId,
        /// The host that it goes to.
        to: HostId,
    },
    /// Migrating from this host to one that nobody names. Its memory is kept free on all of them.
    Leaving(HostId),
    /// In need of a host. Its first placement is no move.
    #[default]
    Unplaced,
    /// Stopped, gone or not yet created. It counts for nothing.
    Absent,
}

impl Location {
    /// The host that carries its load, now or once its move ends.
    pub fn host(self) -> Option<HostId> {
        match self {
            Self::On(host) | Self::Leaving(host) | Self::Moving { to: host, .. } => Some(host),
            Self::Unplaced | Self::Absent => None,
        }
    }
}

/// One guest now.
#[derive(Clone, Debug, Default)]
pub struct GuestStatus {
    /// Where it is.
    pub location: Location,
    /// If it is stopped, where it is kept.
    pub stopped: Option<Stopped>,
    /// Why it cannot move.
    pub stuck: Option<Obstacle>,
    /// The hosts that it cannot migrate to, each with the reason.
    pub barred: Vec<(HostId, Bar)>,
    /// The hosts on which it could not be started if its own failed. Unless they are `barred`, it may still move there.
    pub cannot_restart: Vec<HostId>,
    /// When it last moved. It stays put for the cool-down.
    pub moved: Option<Timestamp>,
    /// When it moved before that.
    pub moved_before: Option<Timestamp>,
    /// The host that it is to return to after maintenance.
    pub home: Option<HostId>,
    /// Whether it may go down with its host, so that the others get the room first.
    pub is_dispensable: bool,
    /// How long it has run.
    pub uptime_seconds: Option<u64>,
    /// What is known of its load apart from its history.
    pub glimpse: Option<Glimpse>,
    /// The memory that it takes on its host now.
    pub memory_used_gib: Option<f64>,
    /// The local disks that a move would copy.
    pub local_disk_gib: f64,
    /// The huge pages and disk space that a move uses up on its target.
    pub takes: Vec<Need>,
    /// Whether its host's figures for used memory leave much out.
    pub hides_memory: bool,
}

/// A guest that exists and does not run. It is [`Location::Absent`], unless room is to be kept for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stopped {
    /// The host on which it would start.
    pub host: HostId,
    /// It is only there to be copied.
    pub is_template: bool,
}

/// A guest's load right now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Glimpse {
    /// Its mean cores over the last minute.
    Minute(f64),
    /// Its cores over the last few seconds.
    Instant(f64),
    /// It is part of what [`HostStatus::capacity`] already leaves out.
    HostsOwn,
    /// It does not run yet, and may start at any time.
    Expected,
}

/// A member of the quorum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Voter {
    /// The host, unless it is a QDevice or a node that the cluster file leaves out.
    pub host: Option<HostId>,
    /// Its votes.
    pub votes: u32,
    /// Whether it votes now.
    pub present: bool,
}

impl Status {
    /// Records that `step` is complete.
    pub fn apply(&mut self, step: &Step) {
        let now = self.now;
        match *step {
            Step::Wake { host, .. } => {
                (self.hosts[host].power, self.hosts[host].woken) = (PowerState::On, Some(now));
                self.packing.take_if(|last| last.host == host);
            }
            Step::Sleep { host } => self.hosts[host].power = PowerState::Asleep,
            Step::Place { guest, host } => self.guests[guest].location = Location::On(host),
            Step::Move(ref moved) => {
                let guest = &mut self.guests[moved.guest];
                (guest.location, guest.moved_before) = (Location::On(moved.to), guest.moved.replace(now));
                self.recent_moves = self.moves_of_the_last_hour().chain([now]).collect();
                if moved.reason == Reason::Consolidation {
                    self.packing = Some(Packing { at: now, host: moved.from });
                }
            }
        }
    }

    /// Whether something that happened at `since` lies less than so many minutes back.
    pub(crate) fn is_within(&self, since: Option<Timestamp>, minutes: f64) -> bool {
        since.is_some_and(|since| ((self.now.as_second() - since.as_second()).max(0) as f64) < minutes * 60.0)
    }

    /// Whether packing has started on a host. It may have to wait a week for its next window.
    pub(crate) fn is_being_emptied(&self, host: HostId) -> bool {
        self.is_within(self.packing.filter(|last| last.host == host).map(|last| last.at), EMPTYING_MINUTES)
    }

    pub(crate) fn moves_of_the_last_hour(&self) -> impl Iterator<Item = Timestamp> {
        self.recent_moves.iter().copied().filter(|&moved| self.is_within(Some(moved), 60.0))
    }
}
