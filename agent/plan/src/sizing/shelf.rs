//! Which hosts stay if only so many do, and the fewest that could possibly be enough.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_data::cluster::costs::HOURS_A_YEAR;
use plimsoll_data::cluster::{Domain, HostSpec};

use super::held::{Tie, held};
use super::loads::{Loads, ROUNDING, sum};
use super::stage::Stage;
use super::{Case, Request};
use crate::constraint::less_spares;
use crate::settings::SPECK;
use crate::{HostId, Picture};

/// What the fleet needs if its VMs could be cut to fit. Each number of hosts includes the spares.
#[derive(Clone, Debug, PartialEq)]
pub struct Floor {
    /// The index of the sample with the highest demand.
    pub peak_at: usize,
    /// That demand, in cores.
    pub peak: f64,
    /// The mean demand, with no room for what the history may hide.
    pub mean: f64,
    /// The memory that the VMs are allocated, in GiB.
    pub allocated: f64,
    /// The hosts that the demand needs.
    pub cpu: usize,
    /// Those that it needs with no room for what long means may hide, but with the margin. None if that says nothing.
    pub cpu_on_record: Option<usize>,
    /// The hosts that the memory needs; none if it is no limit.
    pub memory: Option<usize>,
    /// The hosts that cannot go, each with the reason.
    pub held: Vec<(String, Tie)>,
}

impl Floor {
    /// The fewest hosts that meet all three.
    pub fn hosts(&self) -> usize {
        self.cpu.max(self.memory.unwrap_or(0)).max(self.held.len())
    }
}

/// What a host offers.
#[derive(Clone, Copy)]
pub(super) struct Offer {
    pub(super) cores: f64,
    pub(super) memory: f64,
}

/// Hosts in the order in which they are kept. After the last come as many new ones as are asked for.
pub(super) struct Shelf<'a> {
    case: &'a Case,
    order: Vec<HostId>,
    /// Those that cannot go, which come first.
    held: BTreeMap<HostId, Tie>,
    new: HostSpec,
    /// Of the hosts in `order`, and then of a new one.
    offers: Vec<Offer>,
}

impl<'a> Shelf<'a> {
    /// The hosts that cannot go come first. Then those that carry the most of what the fleet is short of, then the
    /// cheapest, and then the fullest, which saves moves. Where a rule is about racks, the racks take turns. Hosts in
    /// maintenance come last.
    pub(super) fn new(case: &'a Case, peak: f64) -> Self {
        let cluster = &case.cluster;
        let today = Stage::today(case);
        let Picture { fleet, status, .. } = &today.picture;
        let allocated: f64 = fleet.guests.iter().map(|guest| guest.memory_gib).sum();
        let mut guests = fleet.hosts.map(|_| 0.0);
        status.guests.iter().filter_map(|guest| guest.location.host()).for_each(|host| guests[host] += 1.0);
        let rank = |id: HostId| {
            let host = &fleet.hosts[id];
            let carries = (host.cores / peak.max(SPECK)).min(today.memory_offered(id) / allocated.max(SPECK));
            let price = cluster.costs.per_year(&cluster.hosts[id.0]).unwrap_or(0.0);
            let energy = cluster.costs.energy(host.watts.idle * HOURS_A_YEAR / 1e3);
            [-carries, price + energy.money.unwrap_or(0.0), energy.kwh, -guests[id]]
        };
        let mut order: Vec<HostId> = fleet.hosts.ids().collect();
        order.sort_by(|&a, &b| rank(a).partial_cmp(&rank(b)).expect("no figure is NaN"));
        if cluster.anti_affinity.iter().any(|group| group.by == Domain::Rack) {
            let turn = |at: usize| {
                order[..at].iter().filter(|&&host| fleet.hosts[host].rack == fleet.hosts[order[at]].rack).count()
            };
            let mut turns: Vec<(usize, usize)> = (0..order.len()).map(|at| (turn(at), at)).collect();
            turns.sort_unstable();
            order = turns.into_iter().map(|(_, at)| order[at]).collect();
        }
        let best = &cluster.hosts[order[0].0];
        let like_the_best = || HostSpec {
            memory_gib: best.memory_gib,
            memory_reserve_gib: best.memory_reserve_gib,
            boot_minutes: best.boot_minutes,
            max_vms: best.max_vms,
            watts: best.watts,
            sockets: best.sockets,
            licensed_cores: best.licensed_cores,
            threads_per_core: best.threads_per_core,
            speed: best.speed,
            worth: best.worth,
            ..HostSpec::new("", best.cores)
        };
        let kind = case.replacement.as_ref().map_or_else(like_the_best, |model| model.host.clone());
        let new = HostSpec { cluster: best.cluster.clone(), ..kind };
        order.retain(|_| case.replacement.is_none());
        order.sort_by_key(|&host| case.resting.contains(&fleet.hosts[host].name));
        let held = held(case, &today, &order);
        order.sort_by_key(|host| !held.contains_key(host));

        let offer = |stage: &Stage, host| Offer {
            cores: stage.picture.fleet.hosts[host].cores,
            memory: stage.memory_offered(host),
        };
        let mut offers: Vec<Offer> = order.iter().map(|&host| offer(&today, host)).collect();
        offers.push(offer(&Stage::new(case, vec![new.clone()]), HostId(0)));
        Self { case, order, held, new, offers }
    }

    /// The hosts that there are to choose from, before any is bought.
    pub(super) fn len(&self) -> usize {
        self.order.len()
    }

    /// The first `count` hosts. Today's keep their order in the file.
    pub(super) fn hosts(&self, count: usize) -> Vec<HostSpec> {
        let today = &self.case.cluster;
        let kept: BTreeSet<HostId> = self.order.iter().copied().take(count).collect();
        let racks: BTreeSet<Option<String>> = today.hosts.iter().map(|host| host.rack.clone()).collect();
        let new = self.case.new_names().zip(racks.iter().cycle()).map(|(name, rack)| HostSpec {
            name,
            rack: rack.clone(),
            ..self.new.clone()
        });
        kept.into_iter().map(|host| today.hosts[host.0].clone()).chain(new).take(count).collect()
    }

    /// What the first `count` hosts offer between them, once the largest have failed.
    pub(super) fn capacity(&self, count: usize) -> Offer {
        let offered = |of: fn(&Offer) -> f64| {
            less_spares(
                (0..count).map(|host| of(&self.offers[host.min(self.len())])),
                self.case.cluster.spare_hosts as usize,
            )
        };
        Offer { cores: offered(|offer| offer.cores), memory: offered(|offer| offer.memory) }
    }

    /// With spares, the rest must carry the peak. Without, they may leave `limit_percent` of the demand unmet.
    pub(super) fn floor(&self, loads: &Loads<'_>, request: Request<'_>) -> Floor {
        let cluster = &self.case.cluster;
        let peak_at = loads.busiest(0..loads.total.len());
        let demand = sum(&loads.total);
        let allowed = if cluster.spare_hosts == 0 { demand * request.limit_percent / 100.0 } else { 0.0 };
        let unmet =
            |cores: f64| loads.total.iter().map(|&total| (f64::from(total) - cores - ROUNDING).max(0.0)).sum::<f64>();
        let allocated: f64 = cluster.vms.iter().filter_map(|vm| vm.memory_gib).sum();
        let counts: Vec<usize> = (1..=cluster.vms.len().max(self.len())).collect();
        let fewest = |is_enough: &dyn Fn(Offer) -> bool| {
            let spares = (cluster.spare_hosts as usize).min(plimsoll_data::limits::VMS);
            spares + 1 + counts.partition_point(|&count| !is_enough(self.capacity(count + spares)))
        };
        let is_limit = allocated > 0.0 && self.offers.iter().all(|offer| offer.memory.is_finite());
        let on_record = self.case.peak_without_bursts().map(|cores| cores * f64::from(1.0 + request.margin));
        Floor {
            peak_at,
            peak: loads.total[peak_at].into(),
            mean: demand / loads.total.len() as f64 - self.case.notes.iter().map(|note| note.hidden).sum::<f64>(),
            allocated,
            cpu: fewest(&|offer| unmet(offer.cores) <= allowed),
            cpu_on_record: on_record.map(|cores| fewest(&|offer| offer.cores >= cores)),
            memory: is_limit.then(|| fewest(&|offer| offer.memory >= allocated - SPECK)),
            held: self.held.iter().map(|(host, tie)| (cluster.hosts[host.0].name.clone(), tie.clone())).collect(),
        }
    }
}
