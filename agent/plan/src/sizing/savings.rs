//! What a year of some hosts costs, and the difference between two sets of them.

use plimsoll_data::Cluster;
use plimsoll_data::cluster::costs::{Costs, Energy, HOURS_A_YEAR};
use serde::Serialize;

use super::Case;
use crate::Host;

/// A new host's price is spread over so many years.
const YEARS_KEPT: f64 = 5.0;

/// A year of hosts that are always on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct YearOfHosts {
    /// How many they are.
    pub hosts: usize,
    /// What they draw together, on average.
    pub watts: f64,
    /// What that comes to.
    pub energy: Energy,
    /// What having them costs; none if no such price is given.
    pub ownership: Option<f64>,
}

impl YearOfHosts {
    /// Every host is equally busy with a share of `mean_cores`, and draws in a line from its idle to its full watts.
    pub(super) fn new(cluster: &Cluster, mean_cores: f64) -> Self {
        let hosts = &cluster.hosts;
        let busy = (mean_cores / hosts.iter().map(|host| host.cores).sum::<f64>()).min(1.0);
        let watts = hosts.iter().map(|host| Host::watts_of(host, &cluster.rules));
        let watts = watts.map(|watts| watts.idle + (watts.full - watts.idle) * busy).sum();
        Self {
            hosts: hosts.len(),
            watts,
            energy: cluster.costs.energy(watts * HOURS_A_YEAR / 1000.0),
            ownership: hosts.iter().map(|host| cluster.costs.per_year(host)).sum(),
        }
    }
}

/// What is saved in a year. It is negative where more is spent.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Saving {
    /// Today's hosts.
    pub before: YearOfHosts,
    /// Those that are needed.
    pub after: YearOfHosts,
    /// The energy.
    pub energy: Energy,
    /// Hardware and licences; none if they have no price.
    pub ownership: Option<f64>,
    /// The sum of those two that have a price.
    pub money: Option<f64>,
}

impl Saving {
    /// Of running the case's fleet, with a mean demand of `mean_cores`, on the hosts of `cluster`.
    pub(super) fn new(case: &Case, cluster: &Cluster, mean_cores: f64) -> Self {
        let [mut before, mut after] = [&case.cluster, cluster].map(|cluster| YearOfHosts::new(cluster, mean_cores));
        if case.replacement.is_some() {
            let costs =
                case.price.map(|price| Costs { host_per_year: Some(price / YEARS_KEPT), ..cluster.costs.clone() });
            after.ownership = cluster.hosts.iter().map(|host| costs.as_ref()?.per_year(host)).sum();
            // Hosts that are paid for and have no price of their own cost nothing more to keep.
            before.ownership = before.ownership.or(case.price.map(|_| 0.0));
        }
        let energy = cluster.costs.energy((before.watts - after.watts) * HOURS_A_YEAR / 1000.0);
        let ownership = before.ownership.zip(after.ownership).map(|(before, after)| before - after);
        let money = ownership.into_iter().chain(energy.money).reduce(|a, b| a + b);
        Self {
            before,
            after,
            energy,
            ownership,
            money: money.filter(|_| case.replacement.is_none() || case.price.is_some()),
        }
    }
}

impl super::Sizing {
    /// What a year on the hosts of [`Sizing::answer`](Self::answer) saves against today's, with none switched off.
    pub fn saving(&self, case: &Case) -> Saving {
        Saving::new(case, &self.answer().cluster, self.floor.mean)
    }
}
