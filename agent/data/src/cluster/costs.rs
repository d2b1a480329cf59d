//! `[costs]`: what energy and hosts cost the operator. A price that is left out is unknown, and so is every sum that
//! needs it.

use serde::{Deserialize, Serialize};

use super::check::within;
use super::{Cluster, HostSpec};

/// The hours in a year of 365 days.
pub const HOURS_A_YEAR: f64 = 8760.0;

const USUAL_YEARS: f64 = 5.0;

/// `[costs]`: prices, all in one currency.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Costs {
    /// What is written after an amount, such as `EUR`.
    pub currency: Option<String>,
    /// The price of one kWh.
    pub price_per_kwh: Option<f64>,
    /// The CO2 that one kWh emits, in kg.
    pub co2_kg_per_kwh: Option<f64>,
    /// The energy that the building takes for each kWh that a host does. Left out, only the hosts' own counts.
    pub pue: Option<f64>,
    /// What having a host costs a year, whether it runs or not: write-off, support, rack space.
    pub host_per_year: Option<f64>,
    /// Licences for each socket, a year.
    pub socket_per_year: Option<f64>,
    /// Licences for each core, a year.
    pub core_per_year: Option<f64>,
    /// The sockets of a host, unless it has a figure of its own.
    pub sockets: Option<u32>,
    /// The fewest cores that a socket is licensed for.
    pub min_cores_per_socket: Option<u32>,
    /// How long new hosts are kept. See [`Costs::years`].
    pub years: Option<f64>,
}

/// Energy at the meter, and what it costs and emits.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Energy {
    /// With the building's share.
    pub kwh: f64,
    /// None if a kWh has no price.
    pub money: Option<f64>,
    /// None if a kWh's CO2 is not given.
    pub co2_kg: Option<f64>,
}

impl Costs {
    /// What it means at the meter that hosts draw `host_kwh`.
    pub fn energy(&self, host_kwh: f64) -> Energy {
        let kwh = host_kwh * self.pue.unwrap_or(1.0);
        Energy {
            kwh,
            money: self.price_per_kwh.map(|price| price * kwh),
            co2_kg: self.co2_kg_per_kwh.map(|kg| kg * kwh),
        }
    }

    /// What having a host costs a year, without its energy; none if no such price is given.
    pub fn per_year(&self, host: &HostSpec) -> Option<f64> {
        self.host_per_year.into_iter().chain(self.licences_per_year(host)).reduce(|sum, part| sum + part)
    }

    /// The part of that which is licences.
    pub fn licences_per_year(&self, host: &HostSpec) -> Option<f64> {
        let sockets = self.socket_per_year.zip(host.sockets.or(self.sockets)).map(|(price, n)| price * f64::from(n));
        let cores = self.core_per_year.map(|price| price * self.licensed_cores(host));
        sockets.into_iter().chain(cores).reduce(|sum, part| sum + part)
    }

    /// The cores of a host that licences are paid for.
    pub fn licensed_cores(&self, host: &HostSpec) -> f64 {
        let least = host.sockets.or(self.sockets).unwrap_or(0) * self.min_cores_per_socket.unwrap_or(0);
        host.licensed_cores.map_or(host.cores.ceil(), f64::from).max(least.into())
    }

    /// The years over which a purchase is judged, and its price spread.
    pub fn years(&self) -> f64 {
        self.years.unwrap_or(USUAL_YEARS)
    }

    /// A key that cannot be applied to a host of unknown sockets.
    pub fn by_socket(&self) -> Option<&'static str> {
        self.socket_per_year.map(|_| "socket_per_year").or(self.min_cores_per_socket.map(|_| "min_cores_per_socket"))
    }
}

/// Checks the values that their types do not.
pub(super) fn check(cluster: &Cluster) -> Result<(), String> {
    let costs = &cluster.costs;
    if costs.currency.as_ref().is_some_and(|currency| currency.chars().count() > 16) {
        return Err("`costs.currency` is a sign or a short word, such as \"EUR\"".into());
    }
    within("costs.price_per_kwh", costs.price_per_kwh, 0.0..=1e6)?;
    within("costs.co2_kg_per_kwh", costs.co2_kg_per_kwh, 0.0..=2.0).map_err(|range| range + "; it is in kg, not g")?;
    within("costs.pue", costs.pue, 1.0..=5.0)?;
    within("costs.host_per_year", costs.host_per_year, 0.0..=1e12)?;
    within("costs.socket_per_year", costs.socket_per_year, 0.0..=1e12)?;
    within("costs.core_per_year", costs.core_per_year, 0.0..=1e12)?;
    within("costs.years", costs.years, 1.0..=20.0)?;
    within("costs.min_cores_per_socket", costs.min_cores_per_socket.map(f64::from), 1.0..=512.0)?;
    for host in &cluster.hosts {
        let sockets = host.sockets.or(costs.sockets);
        within("sockets", sockets.map(f64::from), 1.0..=64.0)?;
        within("licensed_cores", host.licensed_cores.map(f64::from), 1.0..=4096.0)?;
        if let Some(key) = costs.by_socket().filter(|_| sockets.is_none()) {
            return Err(format!("`costs.{key}` needs `sockets`, in [costs] or for host {:?}", host.name));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(costs: &str) -> Result<Cluster, String> {
        let hosts =
            "host = [{ name = 'a', cores = 22.5 }, { name = 'b', cores = 8, sockets = 1, licensed_cores = 16 }]";
        format!("{hosts}\n[costs]\n{costs}").parse::<Cluster>().map_err(|error| error.to_string())
    }

    #[test]
    fn no_price_is_invented() {
        let cluster = with("").unwrap();
        assert_eq!(cluster.costs.energy(10.0), Energy { kwh: 10.0, money: None, co2_kg: None });
        assert_eq!(cluster.costs.per_year(&cluster.hosts[0]), None);
    }

    #[test]
    fn a_hosts_own_figures_come_first_and_survive_a_save() {
        let cluster = with("host_per_year = 1000\nsocket_per_year = 100\ncore_per_year = 1\nsockets = 2").unwrap();
        let costs: Vec<_> = cluster.hosts.iter().map(|host| cluster.costs.per_year(host)).collect();
        assert_eq!(costs, [Some(1223.0), Some(1116.0)]);
        assert_eq!(cluster.to_toml().unwrap().parse::<Cluster>().unwrap(), cluster);
    }

    #[test]
    fn slips_are_named() {
        for (costs, cause) in
            [("co2_kg_per_kwh = 350", "not g"), ("pue = 0.4", "pue"), ("socket_per_year = 9", "\"a\"")]
        {
            assert!(with(costs).unwrap_err().contains(cause), "{costs}");
        }
    }
}
