//! Whether there is anything to save: the fewest hosts that memory, CPU and the rules need, under any policy.

use std::fmt;

use crate::constraint::fewest_voting_hosts;
use crate::settings::SPECK;
use crate::{Fleet, Status};

/// Lower bounds on the hosts that must be on, taking the largest hosts first and ignoring how VMs fit together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Needs {
    /// The hosts that are not in maintenance.
    pub hosts: usize,
    /// For the most memory that was ever allocated, at the allowed overcommit; none if memory is no limit.
    pub memory: Option<usize>,
    /// For the mean demand.
    pub mean_cpu: usize,
    /// For the highest demand.
    pub peak_cpu: usize,
    /// How many more must be on, to take over from a failure.
    pub spare: usize,
    /// For quorum to survive a failure; none if that is no rule.
    pub quorum: Option<usize>,
    /// Those that are never switched off.
    pub always_on: usize,
    /// The operator's `min_hosts`.
    pub least: usize,
}

impl Needs {
    pub(super) fn new(fleet: &Fleet, status: &Status, memory_gib: f64, demand: &[f32]) -> Self {
        let ids = || fleet.hosts.ids().filter(|&host| status.hosts[host].maintenance.is_none());
        let hosts = || ids().map(|host| &fleet.hosts[host]);
        let demand: Vec<f32> = demand.iter().copied().filter(|cores| !cores.is_nan()).collect();
        let for_cores = |cores: f64| fewest(hosts().map(|host| host.cores), cores);
        let memories = || hosts().map(|host| host.memory_gib.unwrap_or(f64::INFINITY) * fleet.rules.memory_overcommit);
        Self {
            hosts: hosts().count(),
            memory: (memory_gib > 0.0 && memories().any(f64::is_finite)).then(|| fewest(memories(), memory_gib)),
            mean_cpu: for_cores(demand.iter().copied().map(f64::from).sum::<f64>() / demand.len() as f64),
            peak_cpu: for_cores(demand.iter().copied().map(f64::from).fold(0.0, f64::max)),
            spare: fleet.spare_hosts as usize * fleet.clusters.len().max(1),
            quorum: (!status.voters.is_empty()).then(|| fewest_voting_hosts(&status.voters, ids().collect())),
            always_on: hosts().filter(|host| host.always_on).count(),
            least: fleet.rules.min_hosts.unwrap_or(0) as usize,
        }
    }

    /// About the fewest hosts that any policy keeps on, on average.
    pub fn floor(&self) -> usize {
        (self.memory.unwrap_or(0).max(self.mean_cpu) + self.spare)
            .max(self.quorum.unwrap_or(0))
            .max(self.always_on)
            .max(self.least)
    }
}

/// How many of `sizes` reach `total`, largest first. If they all fall short, it goes on with more of the smallest.
fn fewest(sizes: impl Iterator<Item = f64>, total: f64) -> usize {
    let mut sizes: Vec<f64> = sizes.filter(|&size| size > 0.0).collect();
    sizes.sort_by(|a, b| b.total_cmp(a));
    let mut left = total;
    for (taken, size) in (1..).zip(&sizes) {
        left -= size;
        if left <= SPECK {
            return taken;
        }
    }
    sizes.len() + sizes.last().map_or(1, |smallest| (left / smallest).ceil() as usize)
}

impl fmt::Display for Needs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hosts = |count: usize| format!("{count} host{}", if count == 1 { "" } else { "s" });
        let mean_with_spares = match self.spare {
            0 => String::new(),
            spare => format!(", and N+{spare} makes that {} and {}", self.mean_cpu + spare, self.peak_cpu + spare),
        };
        let spares = |base: usize| match self.spare {
            0 => String::new(),
            spare => format!(", N+{spare} makes it {}", base + spare),
        };
        let cpu = format!("CPU needs {} on average and {} at the peak", self.mean_cpu, self.peak_cpu);
        match self.memory {
            Some(memory) if memory >= self.mean_cpu => {
                write!(f, "Memory needs {}{}, {cpu}.", hosts(memory), spares(memory))?
            }
            Some(memory) => write!(f, "Memory needs {}; {cpu}{mean_with_spares}.", hosts(memory))?,
            None => write!(f, "Memory is no limit, as far as the files say; {cpu}{mean_with_spares}.")?,
        }
        if let Some(quorum) = self.quorum {
            write!(f, " Quorum needs {quorum}.")?;
        }
        if self.always_on > 0 {
            write!(f, " Always on: {}.", hosts(self.always_on))?;
        }
        if self.least > 0 {
            write!(f, " The rules keep at least {}.", hosts(self.least))?;
        }
        match self.hosts.checked_sub(self.floor()) {
            None => {
                write!(f, " With {} the cluster is short of capacity: there is nothing to save.", hosts(self.hosts))
            }
            Some(0) => write!(f, " With {} there is next to nothing to save.", hosts(self.hosts)),
            Some(idle) => write!(f, " Of {}, about {idle} could sleep at best.", hosts(self.hosts)),
        }
    }
}
