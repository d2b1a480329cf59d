//! What advice starts from: the picture without what will have passed by the time that a person acts, and what is
//! amiss today, which the advice may leave as it is but must not make worse.

use std::cmp::Reverse;

use plimsoll_data::cluster::VmSpec;
use plimsoll_data::{Cluster, Directory};
use plimsoll_site::{Bar, Obstacle};

use super::Case;
use super::stage::Stage;
use crate::constraint::{is_choosy, lacks_room, takes_over};
use crate::{
    Fleet, GuestId, GuestStatus, HostId, HostStatus, Location, Picture, Placement, PowerState, Refusal, Snapshot,
};

/// What is noted of a VM beside its history.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Note {
    /// The most memory that it has used, if overcommit may rest on that.
    pub(super) memory_peak: Option<f32>,
    /// By how many cores its demand is above what was measured, on average, for what the history may hide.
    pub(super) hidden: f64,
    /// It cannot leave its host.
    pub(super) stays: bool,
    /// No other host could restart it.
    pub(super) is_exempt: bool,
    /// The few hosts that could restart it lack the room, and a new one would not be among them.
    pub(super) is_stranded: bool,
    /// As the VMs are placed today, no host has the room to restart it.
    pub(super) lacks_room: bool,
}

/// A guest that is stopped and has no recent history, or a template. No room is kept for it.
#[derive(Clone, Debug)]
pub(super) struct Shelved {
    pub(super) spec: VmSpec,
    /// The other hosts that could start it.
    pub(super) elsewhere: Vec<String>,
}

/// A VM that the file puts on one of its hosts wants room there, also while it still runs on one that is to go.
pub(super) fn await_listed(picture: &mut Picture, file: &Cluster) {
    let listed = Directory::new(file.vms.iter().map(VmSpec::key));
    for (guest, spec) in picture.status.guests.iter_mut().zip(&mut picture.cluster.vms) {
        let home = listed.governed(spec.id(), &spec.name).iter().find_map(|&at| file.host(file.vms[at].host.as_ref()?));
        if let Some(home) = home.filter(|_| guest.location == Location::Absent && guest.stopped.is_none()) {
            (guest.location, spec.cluster) = (Location::Unplaced, home.cluster.clone());
        }
    }
    picture.fleet = Fleet::new(&picture.cluster);
}

/// Leaves only what lasts. Every host is on, and one in maintenance will be back but takes no VM until then.
pub(super) fn settle(Picture { cluster, status, .. }: &mut Picture, file: &Cluster) {
    let resting: Vec<HostId> = status.hosts.ids().filter(|&host| status.hosts[host].maintenance.is_some()).collect();
    for host in status.hosts.iter_mut() {
        let HostStatus { duty, cpus, memory_free_gib, .. } = std::mem::take(host);
        (host.duty, host.cpus, host.memory_free_gib) = (duty.filter(|duty| duty.is_lasting()), cpus, memory_free_gib);
    }
    status.voters.iter_mut().for_each(|voter| voter.present |= voter.host.is_some());
    let listed = Directory::new(file.vms.iter().map(VmSpec::key));
    for (guest, spec) in status.guests.iter_mut().zip(&mut cluster.vms) {
        if let Some(host) = guest.location.host() {
            (guest.location, spec.host) = (Location::On(host), Some(cluster.hosts[host.0].name.clone()));
        }
        (guest.moved, guest.glimpse) = (None, None);
        guest.stuck.take_if(|obstacle| !obstacle.is_lasting());
        guest.barred.retain(|(_, bar)| bar.is_lasting());
        // Whoever lists a container without a pin would restart it elsewhere.
        if guest.stuck == Some(Obstacle::Container) && !listed.governed(spec.id(), &spec.name).is_empty() {
            let GuestStatus { barred, cannot_restart, stuck, .. } = guest;
            stuck.take_if(|_| !spec.pinned);
            barred.extend(cannot_restart.iter().map(|&host| (host, Bar::Objection("it could not start there".into()))));
        }
        guest.barred.extend(resting.iter().map(|&host| (host, Bar::Maintenance)));
    }
}

/// The stopped guests that are absent from a picture.
pub(super) fn shelved(snapshot: &Snapshot<'_>, vms: &[VmSpec]) -> Vec<Shelved> {
    let fleet = snapshot.fleet;
    let empty = Placement::empty(snapshot);
    let shelve = |(guest, status): (GuestId, &GuestStatus)| {
        let home = status.stopped.filter(|_| status.location == Location::Absent)?.host;
        let is_known = !matches!(status.stuck, Some(Obstacle::Unexamined(_)));
        let could_start = |&host: &HostId| {
            let is_near = host != home && fleet.hosts[host].cluster == fleet.hosts[home].cluster;
            is_near && is_known && !fleet.guests[guest].pinned && takes_over(&empty, &[guest], host).is_ok()
        };
        let elsewhere = fleet.hosts.ids().filter(could_start).map(|host| fleet.hosts[host].name.clone());
        Some(Shelved { spec: vms[guest.0].clone(), elsewhere: elsewhere.collect() })
    };
    snapshot.status.guests.entries().filter_map(shelve).collect()
}

impl Case {
    /// Adds to the notes what is amiss on the hosts that there are.
    pub(super) fn take_stock(&mut self) {
        let stage = Stage::today(self);
        for cluster in 0..stage.picture.fleet.clusters.len().max(1) {
            stage.snapshot().within(cluster, |snapshot| {
                let today = with_everyone_placed(snapshot);
                let unprotected = today.unprotected();
                unprotected.exempt.iter().for_each(|guest| self.notes[guest.0].is_exempt = true);
                let is_known = snapshot.status.guests.iter().all(|guest| guest.location != Location::Unplaced);
                for guest in unprotected.stranded {
                    self.notes[guest.0].is_stranded |= shuns_new_hosts(snapshot, guest);
                    self.notes[guest.0].lacks_room = is_known;
                }
                immovable(snapshot).into_iter().for_each(|guest| self.notes[guest.0].stays = true);
            });
        }
    }

    /// By cluster and `[[anti_affinity]]`: the hosts or racks over which a group is spread, if it is too large to be
    /// kept apart.
    pub(super) fn spreads(fleet: &Fleet) -> Vec<Vec<Option<usize>>> {
        let of = |cluster| {
            let fleet = Fleet { scope: Some(cluster), ..fleet.clone() };
            let spread = |group: &crate::Apart| {
                let members = group.members.iter().filter(|&&guest| fleet.includes(guest)).count();
                Some(fleet.domains(group.by, fleet.members())).filter(|&domains| members > domains)
            };
            fleet.apart.iter().map(spread).collect()
        };
        (0..fleet.clusters.len().max(1)).map(of).collect()
    }
}

fn shuns_new_hosts(snapshot: &Snapshot<'_>, guest: GuestId) -> bool {
    let own = [guest];
    let unit = snapshot.fleet.guests[guest].together.map_or(&own[..], |group| &snapshot.fleet.together[group]);
    unit.iter().any(|&guest| {
        !(snapshot.status.guests[guest].cannot_restart.is_empty() && snapshot.fleet.guests[guest].forbidden.is_empty())
    })
}

/// Today's placement, in which a guest that has no host is on the roomiest that takes it.
fn with_everyone_placed<'a>(snapshot: &'a Snapshot<'a>) -> Placement<'a> {
    let mut placement = Placement::new(snapshot);
    let mut units = units(snapshot.fleet);
    units.retain(|unit| unit.iter().all(|&guest| snapshot.status.guests[guest].location == Location::Unplaced));
    units.sort_by_key(|unit| {
        Reverse((unit.iter().any(|&guest| is_choosy(&placement, guest)), placement.need(unit).peak))
    });
    for unit in units {
        let open = placement.serving().filter(|&host| placement.admits(host, &unit).is_ok());
        let roomiest = open.max_by_key(|&host| placement.free(host).peak);
        placement.put_all(&unit, roomiest);
    }
    placement
}

/// Every guest, in the groups that must share a host.
pub(super) fn units(fleet: &Fleet) -> Vec<Vec<GuestId>> {
    let alone = fleet.guests.entries().filter(|(_, guest)| guest.together.is_none()).map(|(guest, _)| vec![guest]);
    alone.chain(fleet.together.iter().filter(|group| !group.is_empty()).cloned()).collect()
}

/// Those that are stuck, and those that could not mend a rule by moving: the hypervisor bars every host that the rule
/// allows, or their group is tied to several.
fn immovable(snapshot: &Snapshot<'_>) -> Vec<GuestId> {
    let (today, empty) = (Placement::new(snapshot), Placement::empty(snapshot));
    let is_stuck = |guest: GuestId| matches!(today.may_leave(guest), Err(Refusal::Stuck(_)));
    let may_be_on = |guest: GuestId, host: HostId| match today.host_of(guest) {
        home if is_stuck(guest) => home == Some(host),
        _ => empty.admits(host, &[guest]).err().is_none_or(|why| lacks_room(why) || matches!(why, Refusal::Width(_))),
    };
    let mut stay = Vec::new();
    for unit in units(snapshot.fleet) {
        let running = || today.power.ids().filter(|&host| today.power[host] == PowerState::On);
        let has_a_place = running().any(|host| unit.iter().all(|&guest| may_be_on(guest, host)));
        stay.extend(unit.iter().filter(|&&guest| today.host_of(guest).is_some() && (!has_a_place || is_stuck(guest))));
    }
    stay
}
