//! N+1: when any host fails, together with the largest others if there are several spares, the rest have the cores for
//! the present load, and each guest has a host that may and can take it under every other constraint.
//!
//! A guest that no other host outside maintenance could ever take is exempt.

use std::cmp::Reverse;

use super::{Constraint, Refusal, Subject, may_restart, may_run, require};
use crate::snapshot::{UNLIMITED, gib};
use crate::{GuestId, HostId, Placement, Resources, Snapshot};

/// What a failure would find lacking.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spare {
    /// Hosts.
    Hosts,
    /// So many cores.
    Cores(f64),
    /// So many MiB of memory in all.
    Memory(i64),
    /// A host for one guest.
    Room {
        /// The guest.
        guest: GuestId,
        /// The host whose failure would strand it.
        failed: HostId,
        /// The most MiB that a host which may run it would have left; none if there is no such host.
        most_free: Option<i64>,
    },
}

/// Guests that share a host, and would find no other if it failed.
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
fn takes_over(at: &Placement<'_>, guests: &[GuestId], host: HostId) -> Result<(), Refusal> {
    may_restart(at, guests, host).and_then(|()| may_run(at, guests, host))
}

/// Whether no other host could take these guests, even if it were woken and rid of all that may leave.
fn is_exempt(at: &Placement<'_>, guests: &[GuestId], home: HostId) -> bool {
    let could_take = |host| match takes_over(at, guests, host) {
        Ok(()) => true,
        Err(refusal) => lacks_room(refusal) && at.snapshot.offers[host].covers(at.need(guests)),
    };
    at.power.len() > 1 && !at.power.ids().any(|host| host != home && could_take(host))
}

/// The guests that N+1 cannot protect, since they can run on their own host alone.
pub(crate) fn exempt(at: &Placement<'_>) -> Vec<GuestId> {
    let alone = |&guest: &GuestId| at.host_of[guest].is_some_and(|home| is_exempt(at, &[guest], home));
    at.host_of.ids().filter(|_| at.fleet.spare_hosts > 0).filter(alone).collect()
}

/// Who would be stranded by each failure among `hosts`. Guests on other hosts count as lost in every one.
pub(crate) fn stranded<'a>(at: &'a Placement<'a>, hosts: &'a [HostId]) -> impl Iterator<Item = Stranded> + 'a {
    let spares = at.fleet.spare_hosts as usize;
    let mut largest = hosts.to_vec();
    largest.sort_by_key(|&host| Reverse(at.snapshot.offers[host].allocated));
    let outside: Vec<HostId> = at.power.ids().filter(|host| hosts.binary_search(host).is_err()).collect();
    let (slack, mut trial) = (Slack::new(at, hosts), None);
    hosts.iter().filter(move |_| spares > 0).flat_map(move |&first| {
        let others = largest.iter().copied().filter(|&host| host != first).take(spares - 1);
        let failed: Vec<HostId> = others.chain([first]).collect();
        let lost: Vec<GuestId> = failed.iter().chain(&outside).flat_map(|&host| &at.guests[host]).copied().collect();
        if slack.surely_takes(at, &lost, &failed) {
            return Vec::new();
        }
        let survivors: Vec<HostId> = hosts.iter().copied().filter(|host| !failed.contains(host)).collect();
        restart(at, trial.get_or_insert_with(|| at.clone()), lost, &survivors)
    })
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
    bundles.sort_by_key(|guests| Reverse((guests.iter().any(|&guest| is_choosy(at, guest)), at.need(guests).peak)));
    lost.iter().rev().for_each(|&guest| trial.put(guest, None));
    let mut stranded = Vec::new();
    for guests in bundles {
        let (need, mut best) = (at.need(guests), None::<HostId>);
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

/// Whether anything but its size limits where a guest may run.
fn is_choosy(at: &Placement<'_>, guest: GuestId) -> bool {
    let spec = &at.fleet.guests[guest];
    let has_rules = spec.together.is_some() || !spec.apart.is_empty() || !spec.forbidden.is_empty();
    has_rules || !at.snapshot.status.guests[guest].cannot_restart.is_empty()
}

/// A quick proof that [`restart`] would strand nobody, which spares most clusters the trial.
///
/// Guests go largest first. One finds no host only if each that had room for it has since taken so much that it has
/// none. So it finds one if the guests before it are too few to fill them all that far.
struct Slack {
    /// Each host and its free MiB, the roomiest first. Empty unless every host is wide enough for every guest, and memory
    /// is the only room that can run out.
    free: Vec<(HostId, i64)>,
}

impl Slack {
    fn new(at: &Placement<'_>, hosts: &[HostId]) -> Self {
        let widest = at.host_of.ids().max_by_key(|&guest| at.snapshot.needs[guest].vcpus);
        let is_plain = |&host: &HostId| {
            let offer = at.snapshot.offers[host];
            widest.is_none_or(|widest| super::Width::may_stay(at, widest, host).is_ok())
                && (offer.vcpus, offer.guests) == (UNLIMITED, UNLIMITED)
        };
        let mut free = Vec::new();
        if at.fleet.rules.memory_overcommit == 1.0 && hosts.iter().all(is_plain) {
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

impl Constraint for Spare {
    const NAME: &'static str = "spare hosts";

    fn could_suffice(at: &Placement<'_>, hosts: &[HostId], cores: f64) -> Result<(), Self> {
        let spares = at.fleet.spare_hosts as usize;
        if spares == 0 {
            return Ok(());
        }
        require(hosts.len() > spares, Self::Hosts)?;
        let after_failures = |size: &dyn Fn(HostId) -> f64| {
            let mut sizes: Vec<f64> = hosts.iter().map(|&host| size(host)).collect();
            sizes.sort_by(|a, b| b.total_cmp(a));
            sizes[spares..].iter().sum::<f64>()
        };
        let missing = cores - after_failures(&|host| at.snapshot.cores[host]);
        require(missing <= 0.0, Self::Cores(missing))?;
        let offered = after_failures(&|host| at.snapshot.offers[host].peak as f64);
        let taken: i64 = at.free.entries().map(|(host, free)| at.snapshot.offers[host].peak - free.peak).sum();
        if taken as f64 <= offered {
            return Ok(());
        }
        let placed = at.guests.entries().flat_map(|(home, guests)| guests.iter().map(move |&guest| (guest, home)));
        let protected = placed.filter(|&(guest, home)| !is_choosy(at, guest) || !is_exempt(at, &[guest], home));
        let missing = protected.map(|(guest, _)| at.snapshot.needs[guest].peak).sum::<i64>() as f64 - offered;
        // Hosts of different sizes may hold a guest that no other could, which only the trial tells.
        let is_uniform = hosts.iter().all(|&host| at.snapshot.offers[host].peak == at.snapshot.offers[hosts[0]].peak);
        require(missing <= 0.0 || !is_uniform, Self::Memory(missing as i64))
    }

    fn suffice(at: &Placement<'_>, hosts: &[HostId]) -> Result<(), Self> {
        stranded(at, hosts).next().map_or(Ok(()), |Stranded { guests, failed, nearly }| {
            let most_free = nearly.first().map(|(_, free)| free.peak.min(free.allocated));
            Err(Self::Room { guest: guests[0], failed, most_free })
        })
    }

    fn explain(self, snapshot: &Snapshot<'_>, subject: Subject) -> String {
        let (fleet, spares) = (snapshot.fleet, snapshot.fleet.spare_hosts);
        let lack = match self {
            Self::Hosts => "no host would be left after a failure".into(),
            Self::Cores(cores) => format!("a failure would leave the rest {cores:.1} cores short"),
            Self::Memory(mib) => format!("a failure would leave the rest {:.1} GiB of memory short", gib(mib)),
            Self::Room { guest, failed, most_free } => {
                let (name, host, need) =
                    (&fleet.guests[guest].name, &fleet.hosts[failed].name, snapshot.needs[guest].peak);
                let what = match most_free {
                    Some(free) if free < need => {
                        format!(
                            "needs {:.1} GiB of memory, and no host that may run it would have more than {:.1} free",
                            gib(need),
                            gib(free.max(0))
                        )
                    }
                    Some(_) => "would find no other host with room".into(),
                    None => "would find no other host that may run it".into(),
                };
                format!("if {host} failed, {name} {what}")
            }
        };
        match subject {
            Subject::Cluster => format!("the hosts in service cannot take over from a failure (N+{spares}): {lack}"),
            Subject::Departure(_) => format!("it would break N+{spares}: {lack}"),
            _ => format!("it is needed for N+{spares}: without it, {lack}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_data::Cluster;
    use plimsoll_data::cluster::{HostSpec, VmSpec};

    use super::*;
    use crate::{Fleet, Outlook, Settings, Status};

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
            let (fleet, settings) = (Fleet::new(&cluster, &cluster.vms), Settings::default());
            let status = Status::new(&cluster, &cluster.vms, jiff::Timestamp::UNIX_EPOCH);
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
