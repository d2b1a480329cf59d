//! Two made-up clusters. The office has desktops by day, web servers into the evening and batch jobs by night. On the
//! everyday one CPU is idle, memory binds and no host sleeps.
//! Load is a function of a VM's name and the time, so the demo can run for any length of time.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use plimsoll_core::sampler::vm_key;
use plimsoll_data::cluster::VmSpec;
use plimsoll_data::{Cluster, Grid, Trace, Vm};

use crate::board::{STEP, STEPS_A_DAY};

const PAST_DAYS: u32 = 8;
const EVERYDAY: &str = "timezone = 'UTC'\nacting.plan_minutes = 60\nhost_defaults = { cores = 24, memory_gib = 192 }\n";
const OFFICE: &str = "
    timezone = 'UTC'
    rules.watts = { idle = 180, full = 420, off = 8 }
    acting = { plan_minutes = 60, quarantine_hours = 2 }
    costs = { currency = 'EUR', price_per_kwh = 0.25, pue = 1.4 }
    anti_affinity = [{ name = 'databases', vms = ['db-01', 'db-02'] }]
    [host_defaults]
    cores = 20
    memory_gib = 160
    boot_minutes = 4
    power = { driver = 'command', on = ['true'], off = ['true'] }
";

struct Role {
    name: &'static str,
    count: usize,
    vcpus: u32,
    memory_gib: f64,
    /// The share of its vCPUs that it uses at rest, and on top of that at its busiest.
    shares: [f32; 2],
    /// Its busiest hour, and the hours either side for which it is busy.
    hours: [f32; 2],
}

/// The office has the first so many.
const IN_THE_OFFICE: usize = 6;
const ROLES: [Role; 9] = [
    Role { name: "desk", count: 30, vcpus: 4, memory_gib: 4.0, shares: [0.02, 0.33], hours: [12.5, 4.5] },
    Role { name: "web", count: 10, vcpus: 4, memory_gib: 8.0, shares: [0.08, 0.36], hours: [15.0, 6.0] },
    Role { name: "build", count: 6, vcpus: 8, memory_gib: 12.0, shares: [0.02, 0.38], hours: [13.5, 4.0] },
    Role { name: "db", count: 4, vcpus: 8, memory_gib: 24.0, shares: [0.12, 0.26], hours: [14.0, 6.0] },
    Role { name: "batch", count: 3, vcpus: 8, memory_gib: 16.0, shares: [0.02, 0.45], hours: [2.0, 1.5] },
    Role { name: "infra", count: 7, vcpus: 2, memory_gib: 2.0, shares: [0.08, 0.08], hours: [12.0, 8.0] },
    Role { name: "app", count: 18, vcpus: 4, memory_gib: 12.0, shares: [0.02, 0.06], hours: [12.0, 5.0] },
    Role { name: "sql", count: 4, vcpus: 8, memory_gib: 48.0, shares: [0.03, 0.08], hours: [11.0, 5.0] },
    Role { name: "file", count: 14, vcpus: 2, memory_gib: 6.0, shares: [0.01, 0.03], hours: [13.0, 6.0] },
];

/// The cores that the VM of this name asks for. A name begins with its role, as `web-07` does.
pub fn load(name: &str, time: Timestamp) -> f32 {
    let role = ROLES.iter().find(|role| name.starts_with(role.name)).unwrap_or(&ROLES[0]);
    let key = vm_key(name);
    let second = time.as_second();
    let hour = second.rem_euclid(86_400) as f32 / 3600.0 + 1.5 * (chance(key, -1) - 0.5);
    let from_peak = ((hour - role.hours[0] + 36.0) % 24.0 - 12.0).abs();
    let activity = 1.0 / (1.0 + (2.0 * (from_peak - role.hours[1])).exp());
    let mood = 0.45 + 0.7 * drift(key, second, 2700) + 0.4 * drift(!key, second, 420);
    role.vcpus as f32 * ((role.shares[0] + role.shares[1] * activity) * mood).min(1.0)
}

/// Between 0 and 1, by SplitMix64's mixer.
fn chance(key: u64, index: i64) -> f32 {
    let mut bits = key.wrapping_add((index as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15));
    for (shift, factor) in [(30, 0xBF58_476D_1CE4_E5B9), (27, 0x94D0_49BB_1331_11EB)] {
        bits = (bits ^ (bits >> shift)).wrapping_mul(factor);
    }
    (bits >> 40) as f32 / (1 << 24) as f32
}

/// Goes from one chance to the next in `period` seconds.
fn drift(key: u64, second: i64, period: i64) -> f32 {
    let index = second.div_euclid(period);
    let along = second.rem_euclid(period) as f32 / period as f32;
    chance(key, index) * (1.0 - along) + chance(key, index + 1) * along
}

/// Late in the afternoon, when hosts are about to fall idle.
pub(super) fn start() -> Result<Timestamp> {
    Ok(Timestamp::from_second(Timestamp::now().as_second() / 86_400 * 86_400)?
        + SignedDuration::from_mins(17 * 60 + 30))
}

pub(super) fn office() -> Result<Cluster> {
    cluster(OFFICE, "host", 8, &ROLES[..IN_THE_OFFICE])
}

pub(super) fn everyday() -> Result<Cluster> {
    cluster(EVERYDAY, "node", 4, &ROLES[IN_THE_OFFICE..])
}

fn cluster(keys: &str, kind: &str, count: usize, roles: &[Role]) -> Result<Cluster> {
    let hosts: String = (1..=count).map(|number| format!("[[host]]\nname = '{kind}-{number}'\n")).collect();
    let mut cluster: Cluster = format!("{keys}{hosts}").parse()?;
    let vms = roles.iter().flat_map(|role| (1..=role.count).map(move |number| (role, number)));
    let spec = |(at, (role, number)): (usize, (&Role, usize))| VmSpec {
        memory_gib: Some(role.memory_gib),
        host: Some(cluster.hosts[at % count].name.clone()),
        ..VmSpec::new(format!("{}-{number:02}", role.name), role.vcpus)
    };
    cluster.vms = vms.enumerate().map(spec).collect();
    Ok(cluster)
}

/// The days before `start`.
pub(super) fn past(cluster: &Cluster, start: Timestamp) -> Result<Trace> {
    let steps = PAST_DAYS * STEPS_A_DAY;
    let grid = Grid::starting(start - SignedDuration::from_secs((steps * STEP).into()), STEP, steps as usize + 1)?;
    let middle = |index| grid.time(index) - SignedDuration::from_secs((STEP / 2).into());
    let vm = |vm: &VmSpec| Vm::new(&vm.name, (0..grid.len()).map(|index| load(&vm.name, middle(index))).collect());
    Ok(Trace::new(grid, cluster.vms.iter().map(vm).collect())?)
}
