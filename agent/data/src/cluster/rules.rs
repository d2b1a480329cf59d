//! `[rules]`: the limits on every plan.

use serde::{Deserialize, Serialize};

use super::check::within;
use super::{Cluster, is_default};

/// Running out of memory kills guests, so overcommit has a ceiling.
const MOST_OVERCOMMIT: f64 = 4.0;
/// A move takes this long to set up and to finish, whatever its size.
const MOVE_SECONDS: f64 = 5.0;
/// Pages that change during a move are sent again, and no link runs at its nominal speed.
const MOVE_OVERHEAD: f64 = 1.25;

/// `[rules]`: limits on every plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    /// Memory that each host keeps for itself.
    pub memory_reserve_gib: f64,
    /// How many times the memory that a host offers may be allocated, while the expected peak of used memory fits.
    #[serde(skip_serializing_if = "is_one")]
    pub memory_overcommit: f64,
    /// The most guests on one host.
    pub max_vms_per_host: Option<u32>,
    /// The most vCPUs on a host, for each of its cores.
    pub max_vcpus_per_core: Option<f64>,
    /// The fewest hosts that stay in service.
    pub min_hosts: Option<u32>,
    /// Keep enough votes awake that a majority of all votes survives one more failure.
    pub quorum: bool,
    /// Votes that no host holds, such as a QDevice's.
    pub outside_votes: u32,
    /// The most moves in one plan.
    pub max_moves: Option<u32>,
    /// The most moves in any hour.
    pub max_moves_per_hour: Option<u32>,
    /// The least time from starting to empty one host to starting on the next. With 0, a plan may empty many.
    pub packing_pause_minutes: f64,
    /// Whether a VM may move together with its local disks.
    #[serde(skip_serializing_if = "is_default")]
    pub move_local_disks: bool,
    /// The speed of the network that migrations use.
    pub migration_gbit: f64,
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
            memory_overcommit: 1.0,
            max_vms_per_host: None,
            max_vcpus_per_core: None,
            min_hosts: None,
            quorum: false,
            outside_votes: 0,
            max_moves: None,
            max_moves_per_hour: None,
            packing_pause_minutes: 60.0,
            move_local_disks: false,
            migration_gbit: 10.0,
            cooldown_minutes: 60.0,
            ready_limit: None,
            watts: None,
        }
    }
}

impl Rules {
    /// How long it takes to move so many GiB.
    pub fn seconds_to_move(&self, gib: f64) -> f64 {
        let gigabits = gib * 8.0 * 1.073_741_824;
        MOVE_SECONDS + MOVE_OVERHEAD * gigabits / self.migration_gbit
    }
}

fn is_one(ratio: &f64) -> bool {
    *ratio == 1.0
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

/// Checks the values that their types do not.
pub(super) fn check(cluster: &Cluster) -> Result<(), String> {
    let rules = &cluster.rules;
    within("rules.memory_reserve_gib", rules.memory_reserve_gib, 0.0..=1e6)?;
    within("rules.memory_overcommit", rules.memory_overcommit, 1.0..=MOST_OVERCOMMIT)?;
    within("rules.max_vms_per_host", rules.max_vms_per_host.map(f64::from), 1.0..=1e6)?;
    within("rules.max_vcpus_per_core", rules.max_vcpus_per_core, 0.01..=1e4)?;
    within("rules.min_hosts", rules.min_hosts.map(f64::from), 0.0..=1e6)?;
    within("rules.packing_pause_minutes", rules.packing_pause_minutes, 0.0..=1e6)?;
    within("rules.migration_gbit", rules.migration_gbit, 0.01..=1e4)?;
    within("rules.cooldown_minutes", rules.cooldown_minutes, 0.0..=1e6)?;
    within("rules.ready_limit", rules.ready_limit, 0.0..=100.0)?;
    for watts in cluster.hosts.iter().filter_map(|host| host.watts).chain(rules.watts) {
        within("watts.full", watts.full, 0.0..=1e6)?;
        within("watts.idle", watts.idle, 0.0..=watts.full)?;
        within("watts.off", watts.off, 0.0..=watts.idle)?;
    }
    Ok(())
}
