//! Who is where, as a plan changes it step by step. Every question about it is put to the [constraints](crate::constraint),
//! by the search and by the check before each live step alike.

use crate::constraint::{self, Memory, State, require};
use crate::snapshot::{UNLIMITED, mib};
use crate::{
    Fleet, GuestId, HostId, Location, PerGuest, PerHost, PowerState, Refusal, Resources, Snapshot, Step, Subject,
    Violation,
};

/// A placement of a snapshot's guests, and what it leaves of each host.
#[derive(Clone)]
pub struct Placement<'a> {
    pub(crate) snapshot: &'a Snapshot<'a>,
    pub(crate) fleet: &'a Fleet,
    pub(crate) power: PerHost<PowerState>,
    pub(crate) host_of: PerGuest<Option<HostId>>,
    /// The guests whose load each host carries.
    pub(crate) guests: PerHost<Vec<GuestId>>,
    /// The guests that are migrating away from each host.
    pub(crate) leaving: PerHost<Vec<GuestId>>,
    /// The guests that are migrating to a host that nobody names.
    pub(crate) adrift: Vec<GuestId>,
    pub(crate) free: PerHost<Resources>,
    /// The MiB that each host can still give, by its own measurement.
    pub(crate) measured_free: PerHost<i64>,
}

impl<'a> Placement<'a> {
    /// The placement as it stands.
    pub fn new(snapshot: &'a Snapshot<'a>) -> Self {
        let (fleet, status) = (snapshot.fleet, snapshot.status);
        let mut placement = Self {
            snapshot,
            fleet,
            power: status.hosts.map(|host| host.power),
            host_of: status.guests.map(|guest| guest.location.host()),
            guests: snapshot.residents.clone(),
            leaving: fleet.hosts.map(|_| Vec::new()),
            adrift: Vec::new(),
            free: snapshot.offers.clone(),
            measured_free: status.hosts.map(|host| host.memory_free_gib.map_or(UNLIMITED, mib)),
        };
        for (host, guests) in snapshot.residents.entries() {
            placement.free[host] = placement.free[host] - placement.need(guests);
        }
        for (guest, status) in status.guests.entries() {
            match status.location {
                Location::Moving { from, .. } => {
                    placement.leaving[from].push(guest);
                    placement.free[from] = placement.free[from] - snapshot.needs[guest];
                }
                Location::Leaving(_) => placement.adrift.push(guest),
                _ => {}
            }
        }
        placement
    }

    /// The hosts with no guest on them.
    pub(crate) fn empty(snapshot: &'a Snapshot<'a>) -> Self {
        let mut placement = Self::new(snapshot);
        snapshot.fleet.guests.ids().rev().for_each(|guest| placement.put(guest, None));
        placement
    }

    /// Puts all these guests on a host or on none.
    pub(crate) fn put_all(&mut self, guests: &[GuestId], host: Option<HostId>) {
        guests.iter().for_each(|&guest| self.put(guest, host));
    }

    /// Puts a guest on a host or on none, whatever the rules say.
    pub fn put(&mut self, guest: GuestId, host: Option<HostId>) {
        let need = self.snapshot.needs[guest];
        if let Some(old) = std::mem::replace(&mut self.host_of[guest], host) {
            // The latest to come is usually the first to go.
            let place = self.guests[old].iter().rposition(|&other| other == guest);
            self.guests[old].remove(place.expect("a host lists its guests"));
            self.free[old] = self.free[old] + need;
            self.measured_free[old] += self.memory_taken(guest, old);
        }
        if let Some(new) = host {
            self.guests[new].push(guest);
            self.free[new] = self.free[new] - need;
            self.measured_free[new] -= self.memory_taken(guest, new);
        }
    }

    /// Switches a host, whatever the rules say.
    pub fn switch(&mut self, host: HostId, power: PowerState) {
        self.power[host] = power;
    }

    /// The MiB that a guest takes on a host: what was measured where it runs, and its peak anywhere else, since
    /// balloons regrow and merged pages arrive unmerged. Huge pages count as used even while they are free.
    pub(crate) fn memory_taken(&self, guest: GuestId, host: HostId) -> i64 {
        let status = &self.snapshot.status.guests[guest];
        if status.takes.iter().any(|need| need.facility == plimsoll_site::Facility::HugePages) {
            return 0;
        }
        status
            .memory_used_gib
            .filter(|_| status.location.host() == Some(host))
            .map_or(self.snapshot.needs[guest].peak, mib)
    }

    /// A guest's host.
    pub fn host_of(&self, guest: GuestId) -> Option<HostId> {
        self.host_of[guest]
    }

    /// A host's guests.
    pub fn guests_on(&self, host: HostId) -> &[GuestId] {
        &self.guests[host]
    }

    /// What these guests need between them.
    pub fn need(&self, guests: &[GuestId]) -> Resources {
        guests.iter().map(|&guest| self.snapshot.needs[guest]).sum()
    }

    /// What a host has left.
    pub fn free(&self, host: HostId) -> Resources {
        self.free[host]
    }

    pub(crate) fn in_maintenance(&self, host: HostId) -> bool {
        self.snapshot.status.hosts[host].maintenance.is_some()
    }

    pub(crate) fn is_draining(&self, host: HostId) -> bool {
        self.snapshot.status.hosts[host].is_draining()
    }

    /// Panics unless what is kept count of for a host agrees with its guests.
    pub(crate) fn verify(&self, host: HostId) {
        let taken = self.need(&self.guests[host]) + self.need(&self.leaving[host]);
        assert_eq!(self.free[host], self.snapshot.offers[host] - taken, "a host's free room has drifted");
        assert!(self.guests[host].iter().all(|&guest| self.host_of[guest] == Some(host)), "a guest is on two hosts");
    }

    /// Whether a host is on and not in maintenance.
    pub fn serves(&self, host: HostId) -> bool {
        self.power[host] == PowerState::On && !self.in_maintenance(host)
    }

    /// The hosts that serve, in order.
    pub fn serving(&self) -> impl Iterator<Item = HostId> + Clone {
        self.power.ids().filter(|&host| self.serves(host))
    }

    /// With those in maintenance, which may still have guests to relieve.
    pub(crate) fn running(&self) -> impl Iterator<Item = HostId> {
        self.power.ids().filter(|&host| self.power[host] == PowerState::On)
    }

    pub(crate) fn may_wake(&self, host: HostId) -> bool {
        matches!(self.power[host], PowerState::Asleep | PowerState::Booting) && !self.in_maintenance(host)
    }

    /// Whether a guest may leave the host that it has in the snapshot.
    ///
    /// # Errors
    /// Here and below, the first refusal.
    pub fn may_leave(&self, guest: GuestId) -> Result<(), Refusal> {
        match self.snapshot.status.guests[guest].location {
            Location::Unplaced => Ok(()),
            Location::On(host) => constraint::may_leave(self, guest, host),
            Location::Moving { .. } | Location::Leaving(_) => Err(State::Migrating.into()),
            Location::Absent => Err(State::Elsewhere.into()),
        }
    }

    /// Whether these guests may all go to a host now.
    pub fn admits(&self, host: HostId, guests: &[GuestId]) -> Result<(), Refusal> {
        require(self.fleet.scope.is_none_or(|ours| self.fleet.hosts[host].cluster == ours), State::OtherCluster)?;
        require(self.power[host] == PowerState::On, State::NotRunning)?;
        self.fits(host, guests)
    }

    /// Whether they could, were the host on.
    pub fn fits(&self, host: HostId, guests: &[GuestId]) -> Result<(), Refusal> {
        constraint::may_run(self, guests, host).and_then(|()| constraint::may_arrive(self, guests, host))
    }

    /// The rule that a guest breaks by being where it is, and that its leaving would help to meet.
    pub(crate) fn misplaced(&self, guest: GuestId) -> Option<Refusal> {
        let host = self.host_of[guest]?;
        let has_memory = self.snapshot.needs[guest].allocated > 0;
        let is_hopeless = |refusal: &Refusal| matches!(refusal, Refusal::AntiAffinity(it) if it.is_spread);
        constraint::all_may_stay(self, guest, host).find(|refusal| !is_hopeless(refusal)).or_else(|| {
            constraint::all_hold(self, host).find(|overfull| match overfull {
                // A drain is all or nothing, and a guess causes no move.
                Refusal::Maintenance(_) | Refusal::Memory(Memory::Unmeasured(_)) => false,
                Refusal::Memory(_) => has_memory,
                _ => true,
            })
        })
    }

    /// Whether a host could be switched off, were it empty and the others enough.
    pub fn may_rest(&self, host: HostId) -> Result<(), Refusal> {
        constraint::may_rest(self, host)
    }

    /// Whether the serving hosts, less `without`, are enough for quorum, N+1 and `min_hosts` at a load of `cores`.
    pub fn suffices(&self, without: Option<HostId>, cores: f64) -> Result<(), Refusal> {
        let hosts: Vec<HostId> = self.serving().filter(|&host| Some(host) != without).collect();
        constraint::could_suffice(self, &hosts, cores).and_then(|()| constraint::suffice(self, &hosts))
    }

    /// Whether they might be enough, once the guests were put right. This is quick.
    pub(crate) fn could_suffice(&self, without: HostId, cores: f64) -> Result<(), Refusal> {
        constraint::could_suffice(self, &Vec::from_iter(self.serving().filter(|&host| host != without)), cores)
    }

    /// Whether the rules allow one step.
    pub fn check(&self, step: &Step) -> Result<(), Violation> {
        let arrival = |guest: GuestId, host, expected| {
            let is_there = self.snapshot.status.guests[guest].location == expected;
            (self.may_leave(guest).and(require(is_there, State::Elsewhere).map_err(Refusal::from)))
                .map_err(|refusal| refusal.of(Subject::Departure(guest)))?;
            (require(self.host_of[guest] != Some(host), State::AlreadyThere.into()).and(self.admits(host, &[guest])))
                .map_err(|refusal| refusal.of(Subject::Arrival(guest, host)))
        };
        match *step {
            Step::Place { guest, host } => arrival(guest, host, Location::Unplaced),
            Step::Move(ref moved) => arrival(moved.guest, moved.to, Location::On(moved.from)),
            Step::Wake { host, .. } => {
                require(self.may_wake(host), Refusal::from(State::NotOurs).of(Subject::Host(host)))
            }
            Step::Sleep { host } => (self.may_rest(host))
                .and(require(self.guests[host].is_empty(), State::Occupied.into()))
                .and_then(|()| self.suffices(Some(host), 0.0))
                .map_err(|refusal| refusal.of(Subject::Shutdown(host))),
        }
    }

    /// Every rule that the placement breaks as it stands, at a total load of `cores`.
    pub fn broken(&self, cores: f64) -> Vec<Violation> {
        let mut broken = self.broken_on_hosts();
        let hosts = Vec::from_iter(self.serving());
        broken.extend(constraint::all_suffice(self, &hosts, cores).map(|refusal| self.of_cluster(refusal)));
        broken
    }

    pub(crate) fn of_cluster(&self, refusal: Refusal) -> Violation {
        refusal.of(Subject::Cluster(self.fleet.scope))
    }

    /// Those of them that one host or one guest breaks.
    pub(crate) fn broken_on_hosts(&self) -> Vec<Violation> {
        let mut broken = Vec::new();
        for (host, guests) in self.guests.entries() {
            broken.extend(constraint::all_hold(self, host).map(|refusal| refusal.of(Subject::Host(host))));
            for &guest in guests {
                let refusals =
                    constraint::all_may_stay(self, guest, host).filter(|refusal| refusal.is_first_of_pair(guest));
                broken.extend(refusals.map(|refusal| refusal.of(Subject::Resident(guest, host))));
            }
        }
        broken
    }
}
