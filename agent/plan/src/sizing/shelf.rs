//! Which hosts stay if only so many do, and the fewest that could possibly be enough.

use std::collections::BTreeSet;

use plimsoll_data::Cluster;
use plimsoll_data::cluster::Domain;
use plimsoll_data::cluster::HostSpec;
use plimsoll_data::cluster::costs::HOURS_A_YEAR;

use super::Case;
use super::case::{Loads, ROUNDING, sum};
use super::rules::{Inputs, Picture};

/// What the fleet needs if its VMs could be cut to fit. Each number of hosts includes the spares.
#[derive(Clone, Debug, PartialEq)]
pub struct Floor {
    /// The index of the sample with the highest demand.
    pub peak_at: usize,
    /// That demand, in cores.
    pub peak: f64,
    /// The mean demand.
    pub mean: f64,
    /// The memory that the VMs are allocated, in GiB.
    pub allocated: f64,
    /// The hosts that the demand needs.
    pub cpu: usize,
    /// The hosts that the memory needs; none if it is no limit.
    pub memory: Option<usize>,
    /// The hosts that cannot go: they are always on, or some VM can run on few others or none.
    pub held: Vec<String>,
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
    /// Positions in the case's cluster.
    order: Vec<usize>,
    /// How many of the first cannot go.
    held: usize,
    new: HostSpec,
    /// Of the hosts in `order`, and then of a new one.
    offers: Vec<Offer>,
}

impl<'a> Shelf<'a> {
    /// The hosts that cannot go come first. Then those that carry the most of what the fleet is short of, then the
    /// cheapest, and then the fullest, which saves moves. Where a rule is about racks, the racks take turns.
    pub(super) fn new(case: &'a Case, peak: f64) -> Self {
        let (cluster, inputs) = (&case.cluster, Inputs::new(case, &case.cluster));
        let picture = inputs.picture();
        let vms = 0..cluster.vms.len();
        let allocated: f64 = vms.clone().map(|vm| picture.memory(vm)).sum();
        let mut guests = vec![0.0; cluster.hosts.len()];
        vms.clone().filter_map(|vm| picture.home(vm)).for_each(|host| guests[host] += 1.0);
        let rank = |host: usize| {
            let carries =
                (picture.cores(host) / peak.max(1e-9)).min(picture.memory_offered(host) / allocated.max(1e-9));
            let price = cluster.costs.per_year(&cluster.hosts[host]).unwrap_or(0.0);
            let energy = cluster.costs.energy(picture.watts(host).idle * HOURS_A_YEAR / 1e3);
            [-carries, price + energy.money.unwrap_or(0.0), energy.kwh, -guests[host]]
        };
        let mut order: Vec<usize> = (0..cluster.hosts.len()).collect();
        order.sort_by(|&a, &b| rank(a).partial_cmp(&rank(b)).expect("no figure is NaN"));
        if cluster.anti_affinity.iter().any(|group| group.by == Domain::Rack) {
            let turn = |at: usize| {
                order[..at].iter().filter(|&&host| cluster.hosts[host].rack == cluster.hosts[order[at]].rack).count()
            };
            let mut turns: Vec<(usize, usize)> = (0..order.len()).map(|at| (turn(at), at)).collect();
            turns.sort_unstable();
            order = turns.into_iter().map(|(_, at)| order[at]).collect();
        }
        let best = &cluster.hosts[order[0]];
        let like_the_best = || HostSpec {
            memory_gib: best.memory_gib,
            memory_reserve_gib: best.memory_reserve_gib,
            boot_minutes: best.boot_minutes,
            max_vms: best.max_vms,
            watts: best.watts,
            sockets: best.sockets,
            licensed_cores: best.licensed_cores,
            ..HostSpec::new("", best.cores)
        };
        let new = case.replacement.clone().unwrap_or_else(like_the_best);
        order.retain(|&host| !cluster.hosts[host].maintenance && case.replacement.is_none());
        let held = held_hosts(cluster, &picture, &order);
        order.sort_by_key(|host| !held.contains(host));

        let offer =
            |picture: &Picture<'_>, host| Offer { cores: picture.cores(host), memory: picture.memory_offered(host) };
        let mut offers: Vec<Offer> = order.iter().map(|&host| offer(&picture, host)).collect();
        offers.push(offer(&Inputs::new(case, &on_hosts(cluster, vec![new.clone()])).picture(), 0));
        Self { case, order, held: held.len(), new, offers }
    }

    /// The hosts that there are to choose from, before any is bought.
    pub(super) fn len(&self) -> usize {
        self.order.len()
    }

    /// The cluster with its first `count` hosts. Today's keep their order in the file.
    pub(super) fn cluster(&self, count: usize) -> Cluster {
        let today = &self.case.cluster;
        let kept: BTreeSet<usize> = self.order.iter().copied().take(count).collect();
        let names = (1..).map(|number| format!("new-{number}")).filter(|name| today.host(name).is_none());
        let racks: BTreeSet<Option<String>> = today.hosts.iter().map(|host| host.rack.clone()).collect();
        let new = names.zip(racks.iter().cycle()).map(|(name, rack)| HostSpec {
            name,
            rack: rack.clone(),
            ..self.new.clone()
        });
        on_hosts(today, kept.into_iter().map(|host| today.hosts[host].clone()).chain(new).take(count).collect())
    }

    /// What the first `count` hosts offer between them, once the largest have failed.
    pub(super) fn capacity(&self, count: usize) -> Offer {
        let less_spares = |of: fn(&Offer) -> f64| {
            let mut sizes: Vec<f64> = (0..count).map(|host| of(&self.offers[host.min(self.len())])).collect();
            sizes.sort_by(|a, b| b.total_cmp(a));
            sizes.iter().skip(self.case.cluster.spare_hosts as usize).sum()
        };
        Offer { cores: less_spares(|offer| offer.cores), memory: less_spares(|offer| offer.memory) }
    }

    /// With spares, the rest must carry the peak. Without, they may leave `limit_percent` of the demand unmet.
    pub(super) fn floor(&self, loads: &Loads, limit_percent: f64) -> Floor {
        let cluster = &self.case.cluster;
        let (peak_at, demand) = (loads.busiest(0..loads.total.len()), sum(&loads.total));
        let allowed = if cluster.spare_hosts == 0 { demand * limit_percent / 100.0 } else { 0.0 };
        let unmet =
            |cores: f64| loads.total.iter().map(|&total| (f64::from(total) - cores - ROUNDING).max(0.0)).sum::<f64>();
        let allocated: f64 = cluster.vms.iter().filter_map(|vm| vm.memory_gib).sum();
        let counts: Vec<usize> = (1..=cluster.vms.len().max(self.len())).collect();
        let fewest = |is_enough: &dyn Fn(Offer) -> bool| {
            let spares = (cluster.spare_hosts as usize).min(plimsoll_data::limits::VMS);
            spares + 1 + counts.partition_point(|&count| !is_enough(self.capacity(count + spares)))
        };
        let is_limit = allocated > 0.0 && self.offers.iter().all(|offer| offer.memory.is_finite());
        Floor {
            peak_at,
            peak: loads.total[peak_at].into(),
            mean: demand / loads.total.len() as f64,
            allocated,
            cpu: fewest(&|offer| unmet(offer.cores) <= allowed),
            memory: is_limit.then(|| fewest(&|offer| offer.memory >= allocated - 1e-6)),
            held: self.order[..self.held].iter().map(|&host| cluster.hosts[host].name.clone()).collect(),
        }
    }
}

/// Those of the hosts in `order` that cannot go.
fn held_hosts(cluster: &Cluster, picture: &Picture<'_>, order: &[usize]) -> BTreeSet<usize> {
    // On every host, `always_on` only says that the pilot is not to switch power.
    let is_choice = order.iter().any(|&host| !cluster.hosts[host].always_on);
    let mut held: BTreeSet<usize> =
        order.iter().copied().filter(|&host| is_choice && cluster.hosts[host].always_on).collect();
    let stuck = (0..cluster.vms.len()).filter(|&vm| picture.is_stuck(vm));
    held.extend(stuck.filter_map(|vm| picture.home(vm)).filter(|host| order.contains(host)));

    // A VM that only some hosts can run keeps the best of them, and spares for it.
    let empty = picture.empty();
    let homes = |vms: &Vec<usize>| order.iter().copied().filter(|&host| empty.admits(host, vms).is_ok()).collect();
    let choices: BTreeSet<Vec<usize>> = picture.groups().iter().map(homes).collect();
    let mut choices: Vec<Vec<usize>> = choices.into_iter().filter(|hosts| hosts.len() < order.len()).collect();
    choices.sort_by_key(Vec::len);
    for hosts in choices {
        let (have, others): (Vec<usize>, Vec<usize>) = hosts.into_iter().partition(|host| held.contains(host));
        held.extend(others.into_iter().take((1 + picture.spares()).saturating_sub(have.len())));
    }
    held
}

/// The cluster with other hosts. A VM whose host is not among them has none, and is not pinned.
pub(super) fn on_hosts(cluster: &Cluster, hosts: Vec<HostSpec>) -> Cluster {
    let names: BTreeSet<String> = hosts.iter().map(|host| host.name.clone()).collect();
    let mut cluster = Cluster { hosts, ..cluster.clone() };
    for vm in cluster.vms.iter_mut().filter(|vm| vm.host.as_ref().is_some_and(|host| !names.contains(host))) {
        (vm.host, vm.pinned) = (None, false);
    }
    cluster
}
