//! No two guests of a group share a host, or a rack. A group with more guests than there are hosts cannot be kept
//! apart: moves spread it as evenly as they can, and after a failure its guests restart wherever there is room.

use plimsoll_data::cluster::Domain;

use super::{Binds, Constraint, Subject};
use crate::{Apart, Goal, GuestId, HostId, Location, Placement, Snapshot};

/// A guest would be, or is, beside one that it must stay apart from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AntiAffinity {
    pub(super) rival: GuestId,
    by: Domain,
    /// The group is too large to be kept apart, and no move of this guest would spread it more evenly.
    pub(crate) is_spread: bool,
}

/// The other members of a group that share a host's domain, also those that are still migrating away from it.
fn beside(at: &Placement<'_>, group: &Apart, guest: GuestId, host: HostId) -> impl Iterator<Item = GuestId> {
    let is_near = move |other: HostId| at.fleet.domain(other, group.by) == at.fleet.domain(host, group.by);
    group.members.iter().copied().filter(move |&member| {
        let is_leaving =
            matches!(at.snapshot.status.guests[member].location, Location::Moving { from, .. } if is_near(from));
        member != guest && (is_leaving || at.host_of[member].is_some_and(is_near))
    })
}

fn groups<'a>(at: &Placement<'a>, guest: GuestId) -> impl Iterator<Item = &'a Apart> + use<'a> {
    let fleet = at.fleet;
    fleet.guests[guest].apart.iter().map(|&group| &fleet.apart[group])
}

/// How many guests on a host, or in its rack, this one should stay apart from, by rule or by wish.
pub(crate) fn rivals_on(at: &Placement<'_>, guest: GuestId, host: HostId) -> usize {
    groups(at, guest).map(|group| beside(at, group, guest, host).count()).sum()
}

fn members(at: &Placement<'_>, group: &Apart) -> usize {
    group.members.iter().filter(|&&member| at.snapshot.status.guests[member].location != Location::Absent).count()
}

fn is_too_large(at: &Placement<'_>, group: &Apart) -> bool {
    members(at, group) > at.fleet.domains(group.by, at.fleet.members())
}

/// Whether a group is too large to be kept apart, and a move to a place beside so many `rivals` evens it out.
fn evens_out(at: &Placement<'_>, group: &Apart, guest: GuestId, rivals: usize) -> bool {
    let in_service = at.fleet.domains(group.by, at.fleet.members().filter(|&host| !at.in_maintenance(host))).max(1);
    let is_too_large = is_too_large(at, group) && rivals < members(at, group).div_ceil(in_service);
    match at.host_of[guest].filter(|&home| at.serves(home)) {
        // The look before a move may cover only its two ends, and so cannot count the group.
        Some(home) => {
            (is_too_large || at.snapshot.status.goal == Goal::Confirm)
                && rivals < beside(at, group, guest, home).count()
        }
        None => is_too_large,
    }
}

/// Whether a guest has as few rivals on its host as it would have on any other, in a group too large to be kept apart.
fn is_spread(at: &Placement<'_>, group: &Apart, guest: GuestId, host: HostId) -> bool {
    let here = beside(at, group, guest, host).count();
    is_too_large(at, group)
        && at
            .fleet
            .members()
            .filter(|&other| !at.in_maintenance(other))
            .all(|other| here <= beside(at, group, guest, other).count())
}

/// The first rival that these guests would meet on a host, among the groups that are too large or among the others.
fn meeting(at: &Placement<'_>, guests: &[GuestId], host: HostId, too_large: bool) -> Result<(), AntiAffinity> {
    for &guest in guests {
        for group in groups(at, guest).filter(|group| !group.soft) {
            let companion = guests.iter().find(|&&other| other != guest && group.members.contains(&other));
            let rival = beside(at, group, guest, host).next();
            let rival = rival.filter(|_| !evens_out(at, group, guest, beside(at, group, guest, host).count()));
            if let Some(rival) = companion.copied().or(rival).filter(|_| is_too_large(at, group) == too_large) {
                return Err(AntiAffinity { rival, by: group.by, is_spread: false });
            }
        }
    }
    Ok(())
}

impl Constraint for AntiAffinity {
    const NAME: &'static str = "anti-affinity";
    const BINDS: Binds = Binds::Guest(|at, guest| !at.fleet.guests[guest].apart.is_empty());

    fn may_run(at: &Placement<'_>, guests: &[GuestId], host: HostId) -> Result<(), Self> {
        meeting(at, guests, host, false)
    }

    fn may_arrive(at: &Placement<'_>, guests: &[GuestId], host: HostId) -> Result<(), Self> {
        meeting(at, guests, host, true)
    }

    #[inline]
    fn may_stay(at: &Placement<'_>, guest: GuestId, host: HostId) -> Result<(), Self> {
        if at.fleet.apart.is_empty() {
            return Ok(());
        }
        let broken = |group: &Apart| {
            let home = at.fleet.domain(host, group.by);
            let stays = |rival: &GuestId| at.host_of[*rival].is_some_and(|its| at.fleet.domain(its, group.by) == home);
            let rival = beside(at, group, guest, host).find(stays)?;
            Some(Self { rival, by: group.by, is_spread: is_spread(at, group, guest, host) })
        };
        let faults = groups(at, guest).filter(|group| !group.soft).filter_map(broken);
        faults.min_by_key(|fault| fault.is_spread).map_or(Ok(()), Err)
    }

    fn explain(self, snapshot: &Snapshot<'_>, subject: Subject) -> String {
        let rival = &snapshot.fleet.guests[self.rival].name;
        let (guest, host) = subject.names(snapshot);
        let (shared, there) = if self.by == Domain::Rack { ("a rack", "in that rack") } else { (host, "there") };
        match subject {
            Subject::Resident(..) => format!("{rival} and {guest} must stay apart, but share {shared}"),
            Subject::Arrival(..) => format!("it must stay apart from {rival}, which is {there}"),
            _ => format!("it must stay apart from {rival}, and no other host can take it"),
        }
    }
}
