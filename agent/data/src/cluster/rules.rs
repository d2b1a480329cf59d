//! The keys of the cluster file that limit what a plan may do: `[rules]`, `[[affinity]]` and `[[anti_affinity]]`.

use serde::{Deserialize, Serialize};

use super::Cluster;
use super::check::within;

/// `[rules]`: limits on every plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    /// Memory that each host keeps for itself.
    pub memory_reserve_gib: f64,
    /// Keep enough votes awake that a majority of all votes survives one more failure.
    pub quorum: bool,
    /// Votes that no host holds, such as a QDevice's.
    pub outside_votes: u32,
    /// The most moves in one plan.
    pub max_moves: Option<u32>,
    /// How long a VM stays where it was moved to.
    pub cooldown_minutes: f64,
    /// The highest predicted CPU Ready, in percent, that a move may cause.
    pub ready_limit: Option<f64>,
    /// What a host draws, unless it has figures of its own.
    pub watts: Option<Watts>,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            memory_reserve_gib: 0.0,
            quorum: false,
            outside_votes: 0,
            max_moves: None,
            cooldown_minutes: 60.0,
            ready_limit: None,
            watts: None,
        }
    }
}

/// The power that a host draws.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Watts {
    /// Switched on, with no load.
    pub idle: f64,
    /// With all its cores busy.
    pub full: f64,
    /// Switched off.
    #[serde(default)]
    pub off: f64,
}

/// VMs to keep together or apart.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Group {
    /// What a plan calls the group.
    #[serde(default)]
    pub name: Option<String>,
    /// The ids or names of its VMs.
    pub vms: Vec<String>,
}

/// Checks the values that their types do not.
pub(super) fn check(cluster: &Cluster) -> Result<(), String> {
    let rules = &cluster.rules;
    within("rules.memory_reserve_gib", rules.memory_reserve_gib, 0.0..=1e6)?;
    within("rules.cooldown_minutes", rules.cooldown_minutes, 0.0..=1e6)?;
    within("rules.ready_limit", rules.ready_limit, 0.0..=100.0)?;
    for watts in cluster.hosts.iter().filter_map(|host| host.watts).chain(rules.watts) {
        within("watts.full", watts.full, 0.0..=1e6)?;
        within("watts.idle", watts.idle, 0.0..=watts.full)?;
        within("watts.off", watts.off, 0.0..=watts.idle)?;
    }
    Ok(())
}
