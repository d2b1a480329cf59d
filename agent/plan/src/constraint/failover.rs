//! Who could be restarted after a failure: a trial under every constraint, and a quick proof that spares most clusters
//! the trial.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use itertools::Itertools;

use super::{Refusal, binds_hosts, is_choosy, may_restart, may_run};
use crate::{GuestId, HostId, Placement, Resources};

/// Every set of hosts that may fail together is tried, up to so many: 100 hosts with two spares, or 32 with three.
const MOST_FAILURES: usize = 5000;

/// The guests that would stay down after some failure. With no spare host there are none, since nobody asks.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Unprotected {
    /// No other host could take them, however empty.
    pub exempt: BTreeSet<GuestId>,
    /// Another could, but none has the room.
    pub stranded: BTreeSet<GuestId>,
}

impl Unprotected {
    /// Both kinds.
    pub fn all(&self) -> BTreeSet<GuestId> {
        &self.exempt | &self.stranded
    }
}

impl Placement<'_> {
    /// The guests that have no failover.
    pub fn unprotected(&self) -> Unprotected {
        let hosts: Vec<HostId> = self.serving().collect();
        let stranded = stranded(self, &hosts).flat_map(|stranded| stranded.guests).collect();
        Unprotected { exempt: exempt(self).into_iter().collect(), stranded }
    }
}

/// Guests that share a host, and would find no other if it failed.
#[derive(Clone)]
pub(crate) struct Stranded {
    pub(crate) guests: Vec<GuestId>,
    pub(crate) failed: HostId,
    /// The hosts that lack only room for them, each with what it would have left, the roomiest first.
    pub(crate) nearly: Vec<(HostId, Resources)>,
}

/// Whether a refusal would go away if the host had more room.
pub(crate) fn lacks_room(refusal: Refusal) -> bool {
    matches!(refusal, Refusal::Memory(_) | Refusal::Crowding(_))
}

/// Whether a host could start these guests after a failure. A lack of room is named only if nothing else is in the way.
pub(crate) fn takes_over(at: &Placement<'_>, guests: &[GuestId], host: HostId) -> Result<(), Refusal> {
    may_restart(at, guests, host).and_then(|()| may_run(at, guests, host))
}

/// Whether no other host could take these guests, even if it were woken and rid of all that may leave.
pub(super) fn is_exempt(at: &Placement<'_>, guests: &[GuestId], home: HostId) -> bool {
    let could_take = |host| match takes_over(at, guests, host) {
        Ok(()) => true,
        Err(refusal) => lacks_room(refusal) && at.snapshot.offers[host].covers(at.need(guests)),
    };
    at.fleet.members().nth(1).is_some() && !at.fleet.members().any(|host| host != home && could_take(host))
}

/// The guests that N+1 cannot protect, since they can run on their own host alone.
pub(crate) fn exempt(at: &Placement<'_>) -> Vec<GuestId> {
    let alone = |&guest: &GuestId| {
        let Some(home) = at.host_of[guest] else { return false };
        let Some(group) = at.fleet.guests[guest].together else { return is_exempt(at, &[guest], home) };
        let beside = at.fleet.together[group].iter().filter(|&&member| at.host_of[member] == Some(home));
        is_exempt(at, &Vec::from_iter(beside.copied()), home)
    };
    at.host_of.ids().filter(|_| at.fleet.spare_hosts > 0).filter(alone).collect()
}

/// Who would be stranded by each failure among `hosts`. Guests on other hosts count as lost in every one.
pub(crate) fn stranded<'a>(at: &'a Placement<'a>, hosts: &'a [HostId]) -> impl Iterator<Item = Stranded> + 'a {
    let outside: Vec<HostId> = at.power.ids().filter(|host| hosts.binary_search(host).is_err()).collect();
    let slack = Slack::new(at, hosts);
    let mut trial = None;
    failures(at, hosts).into_iter().flat_map(move |failed| {
        let lost: Vec<GuestId> = failed.iter().chain(&outside).flat_map(|&host| &at.guests[host]).copied().collect();
        let is_proved = slack.surely_takes(at, &lost, &failed);
        if is_proved && !at.snapshot.settings.verifies {
            return Vec::new();
        }
        let survivors: Vec<HostId> = hosts.iter().copied().filter(|host| !failed.contains(host)).collect();
        let stranded = restart(at, trial.get_or_insert_with(|| at.clone()), lost, &survivors);
        assert!(!is_proved || stranded.is_empty(), "the quick proof of N+1 ignores a constraint that binds");
        stranded
    })
}

/// The sets of `hosts` that may fail together. If those are too many, each host fails with the largest others, and
/// again with the fullest.
fn failures(at: &Placement<'_>, hosts: &[HostId]) -> Vec<Vec<HostId>> {
    let spares = (at.fleet.spare_hosts as usize).min(hosts.len());
    let count = (0..spares).fold(1.0, |count, taken| count * (hosts.len() - taken) as f64 / (taken + 1) as f64);
    if spares == 0 {
        Vec::new()
    } else if spares == 1 || count <= MOST_FAILURES as f64 {
        hosts.iter().copied().combinations(spares).collect()
    } else {
        let sizes = [at.snapshot.offers.map(|offer| offer.allocated), at.guests.map(|guests| at.need(guests).peak)];
        let worst = sizes.map(|size| Vec::from_iter(hosts.iter().copied().sorted_by_key(|&host| Reverse(size[host]))));
        let with = |(worst, &first): (&Vec<HostId>, &HostId)| {
            worst.iter().copied().filter(|&host| host != first).take(spares - 1).chain([first]).collect()
        };
        worst.iter().cartesian_product(hosts).map(with).collect()
    }
}

/// Restarts the `lost` guests on `trial`, the most demanding first and each where it fits most tightly. Leaves `trial`
/// as it was, which is as `at` is.
fn restart(
    at: &Placement<'_>,
    trial: &mut Placement<'_>,
    mut lost: Vec<GuestId>,
    survivors: &[HostId],
) -> Vec<Stranded> {
    let group = |guest: &GuestId| (at.fleet.guests[*guest].together.ok_or(*guest), at.host_of[*guest]);
    lost.sort_by_key(group);
    let mut bundles: Vec<&[GuestId]> = lost.chunk_by(|a, b| group(a) == group(b)).collect();
    // Ties go by name, which a guest has before it has an id, so that `place` foresees the same order.
    bundles.sort_by_cached_key(|guests| {
        let name = guests.iter().map(|&guest| &at.fleet.guests[guest].name).min();
        (Reverse((guests.iter().any(|&guest| is_choosy(at, guest)), at.need(guests).peak)), name)
    });
    lost.iter().rev().for_each(|&guest| trial.put(guest, None));
    let mut stranded = Vec::new();
    for guests in bundles {
        let need = at.need(guests);
        let mut best = None::<HostId>;
        for &host in survivors {
            let is_tighter = best.is_none_or(|best| trial.free[host].peak < trial.free[best].peak);
            if is_tighter && trial.free[host].covers(need) && takes_over(trial, guests, host).is_ok() {
                best = Some(host);
            }
        }
        guests.iter().for_each(|&guest| trial.put(guest, best));
        if let Some(failed) = at.host_of[guests[0]].filter(|&home| best.is_none() && !is_exempt(at, guests, home)) {
            let nearly = survivors.iter().filter(|&&host| takes_over(trial, guests, host).is_err_and(lacks_room));
            let mut nearly: Vec<_> = nearly.map(|&host| (host, trial.free[host])).collect();
            nearly.sort_by_key(|(_, free)| Reverse(free.peak.min(free.allocated)));
            stranded.push(Stranded { guests: guests.to_vec(), failed, nearly });
        }
    }
    lost.iter().for_each(|&guest| trial.put(guest, at.host_of[guest]));
    stranded
}

/// A quick proof that [`restart`] would strand nobody.
///
/// Guests go largest first. One finds no host only if each that had room for it has since taken so much that it has
/// none. So it finds one if the guests before it are too few to fill them all that far.
struct Slack {
    /// Each host and its free MiB, the roomiest first. Empty if anything but memory can bind on them.
    free: Vec<(HostId, i64)>,
}

impl Slack {
    fn new(at: &Placement<'_>, hosts: &[HostId]) -> Self {
        let mut free = Vec::new();
        if !binds_hosts(at, hosts) {
            free.extend(hosts.iter().map(|&host| (host, at.free[host].peak)));
            free.sort_unstable_by_key(|&(_, free)| Reverse(free));
        }
        Self { free }
    }

    fn surely_takes(&self, at: &Placement<'_>, lost: &[GuestId], failed: &[HostId]) -> bool {
        let mut sizes: Vec<i64> = lost.iter().map(|&guest| at.snapshot.needs[guest].peak).collect();
        sizes.sort_unstable_by_key(|&size| Reverse(size));
        let mut so_far = 0;
        let all_fit = sizes.chunk_by(i64::eq).all(|alike| {
            let size = alike[0];
            so_far += size * alike.len() as i64;
            let survivors = self.free.iter().filter(|(host, _)| !failed.contains(host));
            let mut filling = 0;
            survivors.take_while(|&&(_, free)| free >= size).any(|&(_, free)| {
                filling += size.max(free - size + 1);
                filling > so_far - size
            })
        });
        all_fit && !lost.iter().any(|&guest| is_choosy(at, guest))
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_data::Cluster;
    use plimsoll_data::cluster::{HostSpec, VmSpec};

    use super::*;
    use crate::{Outlook, Picture, Settings, Snapshot};

    #[test]
    fn the_quick_proof_holds_only_where_the_trial_strands_nobody() {
        let (mut proved, mut stranding) = (0, 0);
        for seed in 0..500_usize {
            let hosts = (0..4).map(|at| HostSpec { memory_gib: Some(64.0), ..HostSpec::new(format!("h{at}"), 8.0) });
            let vms = (0..12 + seed % 13).map(|at| VmSpec {
                memory_gib: Some([0.0, 1.0, 4.0, 7.0, 8.0, 16.0, 24.0][(seed + 31 * at).pow(2) % 1009 % 7]),
                host: Some(format!("h{}", at % 4)),
                ..VmSpec::new(format!("v{at}"), 1)
            });
            let cluster = Cluster { hosts: hosts.collect(), vms: vms.collect(), ..Cluster::default() };
            let Picture { fleet, status, .. } = Picture::of_file(&cluster, jiff::Timestamp::UNIX_EPOCH);
            let settings = Settings::default();
            let outlook = Outlook::unasked(&fleet);
            let snapshot = Snapshot::new(&fleet, &status, &outlook, &settings);
            let (at, hosts) = (Placement::new(&snapshot), Vec::from_iter(fleet.hosts.ids()));
            let lost = &at.guests[hosts[0]];
            let is_proved = Slack::new(&at, &hosts).surely_takes(&at, lost, &hosts[..1]);
            let strands = !restart(&at, &mut at.clone(), lost.clone(), &hosts[1..]).is_empty();
            assert!(!(is_proved && strands), "seed {seed}");
            (proved, stranding) = (proved + usize::from(is_proved), stranding + usize::from(strands));
        }
        assert!(proved > 50 && stranding > 50, "{proved} proved, {stranding} stranding");
    }
}
