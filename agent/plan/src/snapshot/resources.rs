//! What a guest needs and a host offers, apart from CPU time. Whole numbers, so that taking a step back is exact.

use std::iter::Sum;
use std::ops::{Add, Sub};

use super::{Fleet, Status};
use crate::{GuestId, HostId, Load};

/// More than any cluster has, yet safe to add up.
pub(crate) const UNLIMITED: i64 = 1 << 46;
/// A guest's peak of used memory counts this many times.
const PEAK_MARGIN: f64 = 1.1;
/// However little a guest has used, it counts at this share of its size.
const LEAST_SHARE: f64 = 0.25;

/// An amount of each resource.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Resources {
    /// Memory that guests may take, in MiB.
    pub allocated: i64,
    /// The most that they are expected to take, in MiB. Without overcommit it is all that they may.
    pub peak: i64,
    /// Virtual CPUs.
    pub vcpus: i64,
    /// Guests.
    pub guests: i64,
}

pub(crate) fn mib(gib: f64) -> i64 {
    // `round` is a call on most processors, and every plan asks this of every guest.
    (gib * 1024.0 + 0.5_f64.copysign(gib)) as i64
}

pub(crate) fn gib(mib: i64) -> f64 {
    mib as f64 / 1024.0
}

impl Resources {
    pub(super) fn need(fleet: &Fleet, guest: GuestId, load: &Load) -> Self {
        let vcpus = fleet.guests[guest].vcpus.into();
        let size = fleet.guests[guest].memory_gib;
        let peak =
            load.memory_peak_gib.map_or(size, |used| (PEAK_MARGIN * f64::from(used)).clamp(LEAST_SHARE * size, size));
        Self { allocated: mib(size), peak: mib(peak), vcpus, guests: 1 }
    }

    /// `used_by_guests` is the memory that the host's guests take now, as far as it is known.
    pub(super) fn offer(fleet: &Fleet, status: &Status, host: HostId, used_by_guests: f64) -> Self {
        let spec = &fleet.hosts[host];
        let rules = &fleet.rules;
        // Overcommit must leave what the host really uses for itself, ZFS's cache included, whatever its reserve.
        let measured = status.hosts[host].memory_free_gib.filter(|_| rules.memory_overcommit > 1.0);
        let for_guests = measured.map_or(f64::INFINITY, |free| free + used_by_guests);
        Self {
            allocated: spec.memory_gib.map_or(UNLIMITED, |offered| mib(offered * rules.memory_overcommit)),
            peak: spec.memory_gib.map_or(UNLIMITED, |offered| mib(offered.min(for_guests))),
            vcpus: spec.max_vcpus.map_or(UNLIMITED, i64::from),
            guests: spec.max_guests.map_or(UNLIMITED, i64::from),
        }
    }

    /// `combine` of each resource with the other's.
    pub(crate) fn zip(self, other: Self, combine: impl Fn(i64, i64) -> i64) -> Self {
        Self {
            allocated: combine(self.allocated, other.allocated),
            peak: combine(self.peak, other.peak),
            vcpus: combine(self.vcpus, other.vcpus),
            guests: combine(self.guests, other.guests),
        }
    }

    /// Each resource's amount.
    pub(crate) fn amounts(self) -> [i64; 4] {
        [self.allocated, self.peak, self.vcpus, self.guests]
    }

    /// Whether there is enough of every resource for `need`.
    pub fn covers(self, need: Self) -> bool {
        (self - need).amounts().iter().all(|&left| left >= 0)
    }
}

impl Add for Resources {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip(other, i64::add)
    }
}

impl Sub for Resources {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.zip(other, i64::sub)
    }
}

impl Sum for Resources {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), Self::add)
    }
}
