//! What a year of some hosts costs, and the difference between two sets of them.

use plimsoll_data::Cluster;
use plimsoll_data::cluster::HostSpec;
use plimsoll_data::cluster::costs::{Energy, HOURS_A_YEAR};
use serde::Serialize;

use super::Case;
use crate::Host;

/// A year of hosts that are always on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct YearOfHosts {
    /// How many they are.
    pub hosts: usize,
    /// What they draw together, on average.
    pub watts: f64,
    /// What that comes to.
    pub energy: Energy,
    /// Their write-off, support and rack space; none if that has no price.
    pub hardware: Option<f64>,
    /// Their licences.
    pub licences: Option<f64>,
    /// The sum of those two that have a price.
    pub ownership: Option<f64>,
}

impl YearOfHosts {
    /// Every host is equally busy with a share of `mean_cores`, and draws in a line from its idle to its full watts.
    /// `each` is the hardware of one.
    fn new(cluster: &Cluster, mean_cores: f64, each: Option<f64>) -> Self {
        let hosts = &cluster.hosts;
        let busy = (mean_cores / hosts.iter().map(HostSpec::capacity).sum::<f64>()).min(1.0);
        let watts = hosts.iter().map(|host| Host::watts_of(host, &cluster.rules));
        let watts = watts.map(|watts| watts.idle + (watts.full - watts.idle) * busy).sum();
        let hardware = each.map(|each| each * hosts.len() as f64);
        let licences = hosts.iter().map(|host| cluster.costs.licences_per_year(host)).sum();
        Self {
            hosts: hosts.len(),
            watts,
            energy: cluster.costs.energy(watts * HOURS_A_YEAR / 1000.0),
            hardware,
            licences,
            ownership: total([hardware, licences]),
        }
    }

    fn and(self, other: Self) -> Self {
        Self {
            hosts: self.hosts + other.hosts,
            watts: self.watts + other.watts,
            energy: energy_of_both(self.energy, other.energy),
            hardware: both(self.hardware, other.hardware),
            licences: both(self.licences, other.licences),
            ownership: both(self.ownership, other.ownership),
        }
    }
}

/// The sum of two amounts, if both are known.
pub(super) fn both(one: Option<f64>, other: Option<f64>) -> Option<f64> {
    Some(one? + other?)
}

fn energy_of_both(one: Energy, other: Energy) -> Energy {
    Energy { kwh: one.kwh + other.kwh, money: both(one.money, other.money), co2_kg: both(one.co2_kg, other.co2_kg) }
}

/// The sum of the amounts that are known, if any is.
pub(super) fn total<const N: usize>(amounts: [Option<f64>; N]) -> Option<f64> {
    amounts.into_iter().flatten().reduce(|sum, amount| sum + amount)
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
        let costs = &cluster.costs;
        let price = case.replacement.as_ref().map(|model| model.price);
        // Beside new hosts with a price, those that are paid for and have no price of their own cost nothing to keep.
        let before = YearOfHosts::new(&case.cluster, mean_cores, costs.host_per_year.or(price.flatten().map(|_| 0.0)));
        let each = price.map_or(costs.host_per_year, |price| Some(price? / costs.years()));
        let mut after = YearOfHosts::new(cluster, mean_cores, each);
        after.ownership = after.ownership.filter(|_| price != Some(None));
        let energy = cluster.costs.energy((before.watts - after.watts) * HOURS_A_YEAR / 1000.0);
        let ownership = before.ownership.zip(after.ownership).map(|(before, after)| before - after);
        let money = total([ownership, energy.money]);
        Self { before, after, energy, ownership, money: money.filter(|_| price != Some(None)) }
    }

    /// Of two clusters together.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        Self {
            before: self.before.and(other.before),
            after: self.after.and(other.after),
            energy: energy_of_both(self.energy, other.energy),
            ownership: both(self.ownership, other.ownership),
            money: both(self.money, other.money),
        }
    }
}

impl super::Sizing {
    /// What a year on the hosts of [`Sizing::answer`](Self::answer) saves against today's, with none switched off.
    pub fn saving(&self, case: &Case) -> Saving {
        Saving::new(case, &self.answer().cluster, self.floor.mean)
    }
}
