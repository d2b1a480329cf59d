//! What a host's cores are worth: its second threads, and its speed beside that of other hosts.

use super::check::within;
use super::{Cluster, HostSpec};

/// The share of its cores that a host leaves to its guests, unless the file says otherwise.
pub const GUESTS_SHARE: f64 = 15.0 / 16.0;
/// A further thread adds this much of a core.
const THREAD_SHARE: f64 = 0.25;
/// A `speed` from here on is in MHz, and one below is a factor.
const LEAST_MHZ: f64 = 100.0;

impl HostSpec {
    /// A host of which only the logical CPUs are known. Nearly every server has two to a core.
    pub fn of_cpus(name: impl Into<String>, cpus: f64) -> Self {
        if cpus % 2.0 == 0.0 {
            Self { threads_per_core: Some(2), ..Self::new(name, cpus / 2.0) }
        } else {
            Self::new(name, cpus)
        }
    }

    /// The load that its VMs may put on it, in cores.
    pub fn capacity(&self) -> f64 {
        let further_threads = f64::from(self.threads_per_core.unwrap_or(1) - 1);
        self.cores * (1.0 + THREAD_SHARE * further_threads) * self.worth.unwrap_or(1.0)
    }

    /// Its logical CPUs, as far as the file tells.
    pub fn cpus(&self) -> u32 {
        self.cores.ceil() as u32 * self.threads_per_core.unwrap_or(1)
    }
}

impl Cluster {
    /// The speed of the middle host, if speeds are in MHz.
    pub fn usual_mhz(&self) -> Option<f64> {
        let mut speeds: Vec<f64> = self.mhz().collect();
        speeds.sort_by(f64::total_cmp);
        speeds.get(speeds.len() / 2).copied()
    }

    /// Gives each host its [`worth`](HostSpec::worth). Among speeds in MHz, a host without one counts as the slowest.
    pub fn weigh_cores(&mut self) {
        let usual = self.usual_mhz();
        let slowest = self.mhz().reduce(f64::min);
        for host in &mut self.hosts {
            host.worth = host.speed.or(slowest).and_then(|speed| worth(speed, usual));
        }
    }

    fn mhz(&self) -> impl Iterator<Item = f64> {
        self.hosts.iter().filter_map(|host| host.speed).filter(|&speed| speed >= LEAST_MHZ)
    }
}

/// A `speed` as a factor; none if it is in MHz and there is no usual speed to hold it against.
pub fn worth(speed: f64, usual_mhz: Option<f64>) -> Option<f64> {
    if speed < LEAST_MHZ {
        return Some(speed);
    }
    // Hosts of one model report speeds a few MHz apart.
    usual_mhz.map(|usual| (100.0 * speed / usual).round() / 100.0)
}

pub(super) fn check(cluster: &Cluster) -> Result<(), String> {
    for host in &cluster.hosts {
        let of_host = |problem| format!("host {:?}: {problem}", host.name);
        within("threads_per_core", host.threads_per_core.map(f64::from), 1.0..=8.0).map_err(of_host)?;
        let Some(speed) = host.speed else { continue };
        if !(0.05..=20.0).contains(&speed) && !(LEAST_MHZ..=20_000.0).contains(&speed) {
            return Err(of_host(format!("`speed` is {speed}, but must be a factor such as 1.3, or MHz such as 2600")));
        }
        if speed < LEAST_MHZ && cluster.usual_mhz().is_some() {
            return Err(of_host(
                "its `speed` is a factor, and that of other hosts is in MHz; write all one way".into(),
            ));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn capacities(keys: [&str; 3]) -> Result<Vec<f64>, String> {
        let hosts =
            keys.iter().zip(1..).map(|(keys, number)| format!("[[host]]\nname = 'h{number}'\ncores = 8\n{keys}\n"));
        let mut cluster = hosts.collect::<String>().parse::<Cluster>().map_err(|error| error.to_string())?;
        cluster.weigh_cores();
        Ok(cluster.hosts.iter().map(HostSpec::capacity).collect())
    }

    #[test]
    fn threads_and_speeds_count_for_what_they_are() {
        assert_eq!(capacities(["", "threads_per_core = 2", "speed = 1.5"]).unwrap(), [8.0, 10.0, 12.0]);
        assert_eq!(capacities(["speed = 1500", "speed = 2000", "speed = 2001"]).unwrap(), [6.0, 8.0, 8.0]);
        assert_eq!(capacities(["speed = 1500", "speed = 3000", ""]).unwrap(), [4.0, 8.0, 4.0]);
        assert!(capacities(["speed = 2.6", "speed = 2000", ""]).unwrap_err().contains("write all one way"));
        assert!(capacities(["threads_per_core = 0", "", ""]).is_err());
    }
}
