//! What the search moves: a guest, or the guests of an affinity group that share a host, at a price.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use crate::constraint::Pace;
use crate::ids::{Table, id};
use crate::objective::Objective;
use crate::{GuestId, Location, Placement, Refusal, Subject, Violation};

/// A [`Bundle`], by its position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct BundleId(usize);
id!(BundleId);

/// Guests that change host together.
pub(super) struct Bundle {
    pub(super) guests: SmallVec<[GuestId; 2]>,
    /// The cost of moving them, in host-hours.
    pub(super) price: f32,
    /// Their memory, as a share of an average host's.
    pub(super) memory_share: f32,
    /// What keeps one of them where it is.
    pub(super) held: Option<Violation>,
    /// Set if the rest of their affinity group is elsewhere, to the first guest of the group.
    pub(super) split: Option<GuestId>,
}

/// Every guest that is not absent, in exactly one bundle.
pub(super) fn bundles(placement: &Placement<'_>, objective: &Objective<'_>) -> Table<BundleId, Bundle> {
    let fleet = placement.fleet;
    let status = placement.snapshot.status;
    let exists = |guest: &GuestId| status.guests[*guest].location != Location::Absent;
    let first_of_group = |guest: GuestId| {
        let members = fleet.guests[guest].together.map_or(&[][..], |group| &fleet.together[group]);
        members.iter().copied().find(exists).unwrap_or(guest)
    };
    let mut members: Vec<GuestId> = fleet.guests.ids().filter(exists).collect();
    members.sort_by_key(|&guest| (first_of_group(guest), placement.host_of(guest)));

    let memories: Vec<f64> = fleet.members().filter_map(|host| fleet.hosts[host].memory_gib).collect();
    let per_mib =
        if memories.is_empty() { 0.0 } else { memories.len() as f64 / memories.iter().sum::<f64>().max(1.0) / 1024.0 };
    let too_many = |guests: &[GuestId]| {
        let pace = Pace::may_move_at_once(placement.snapshot, placement.host_of(guests[0])?, guests.len()).err()?;
        Some(Refusal::from(pace).of(Subject::Departure(guests[0])))
    };
    let mut bundles = Vec::with_capacity(members.len());
    for group in members.chunk_by(|&a, &b| first_of_group(a) == first_of_group(b)) {
        let is_split = placement.host_of(group[0]) != placement.host_of(group[group.len() - 1]);
        let held = |&guest: &GuestId| Some(placement.may_leave(guest).err()?.of(Subject::Departure(guest)));
        bundles.extend(group.chunk_by(|&a, &b| placement.host_of(a) == placement.host_of(b)).map(|guests| Bundle {
            guests: SmallVec::from_slice(guests),
            price: guests.iter().map(|&guest| objective.move_price(guest)).sum(),
            memory_share: (placement.need(guests).peak as f64 * per_mib) as f32,
            held: guests.iter().find_map(held).or_else(|| too_many(guests)),
            split: is_split.then(|| first_of_group(group[0])),
        }));
    }
    bundles.into()
}

/// The bundles of each affinity group that is split.
pub(super) fn split_groups(bundles: &Table<BundleId, Bundle>) -> Vec<Vec<BundleId>> {
    let mut groups = BTreeMap::<GuestId, Vec<BundleId>>::new();
    for (id, first) in bundles.entries().filter_map(|(id, bundle)| Some((id, bundle.split?))) {
        groups.entry(first).or_default().push(id);
    }
    groups.into_values().collect()
}
