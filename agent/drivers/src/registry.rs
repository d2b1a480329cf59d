//! The one door to the drivers: which of them a cluster file names, whether their keys make sense, and opening them.

use std::path::Path;
use std::time::Duration;

use plimsoll_data::cluster::HostSpec;
use plimsoll_data::{Cluster, ClusterError, suggestion};
use plimsoll_site::meter::Meter;
use plimsoll_site::{Abilities, DriverError, Hypervisor, Power};

use crate::DRIVERS;
use crate::init::{Approach, Introduction};

/// A host that hangs delays the reading of all the others by this much.
const METER_PATIENCE: Duration = Duration::from_secs(15);

/// One driver: a hypervisor, a power switch, or both.
pub(crate) struct Driver {
    /// The name of its tables in the cluster file, and the value of `driver` in `[host.power]`.
    pub(crate) key: &'static str,
    /// Says what is wrong with its keys in a cluster file, which may have none of them.
    pub(crate) check: fn(&Cluster) -> Result<(), String>,
    pub(crate) platform: Option<&'static dyn Platform>,
    pub(crate) switch: Option<OpenSwitch>,
}

/// Makes a host's switch. The path is the folder of the cluster file.
type OpenSwitch = fn(&Cluster, &HostSpec, &Path) -> Result<Box<dyn Power>, DriverError>;

/// A kind of hypervisor. Opening one makes no request.
pub trait Platform: Sync {
    /// What people call it.
    fn title(&self) -> &'static str;

    /// What it can do.
    fn abilities(&self) -> Abilities;

    /// What a cluster file needs in order to name it.
    fn keys(&self) -> &'static str;

    /// Whether a cluster file names it.
    fn is_named(&self, cluster: &Cluster) -> bool;

    /// Whether a host's keys show that it is the machine that Plimsoll runs on.
    fn is_local(&self, _host: &HostSpec) -> bool {
        false
    }

    /// The cluster's hypervisor.
    fn open(&self, cluster: &Cluster) -> Result<Box<dyn Hypervisor + Send>, DriverError>;

    /// The source of the cluster's load, which waits no longer than `timeout` for an answer.
    fn meter(&self, cluster: &Cluster, timeout: Duration) -> Result<Box<dyn Meter>, DriverError>;

    /// Command lines of `plimsoll init` for it.
    fn examples(&self) -> &'static [&'static str];

    /// Whether an address that was given to `init` is one of its own. It may ask, but sends no credentials.
    fn knows(&self, address: &str, approach: &Approach) -> bool;

    /// Finds the hosts, before there is a cluster file.
    fn introduce(&self, approach: &Approach) -> Result<Introduction, DriverError>;
}

pub(crate) fn platforms() -> impl Iterator<Item = &'static dyn Platform> {
    DRIVERS.iter().filter_map(|driver| driver.platform)
}

/// Reads a cluster file, and checks it together with its drivers' keys.
pub fn load(path: &Path) -> Result<Cluster, ClusterError> {
    let cluster = Cluster::load(path)?;
    check(&cluster).map_err(|problem| ClusterError::new(path, problem))?;
    Ok(cluster)
}

/// The clusters of a file that are each acted on by themselves. None if the file is acted on as a whole, as it is under
/// a hypervisor whose hosts all vote together.
pub fn parts(cluster: &Cluster) -> Vec<&str> {
    let names = cluster.clusters();
    if names.len() > 1 && abilities(cluster).is_some_and(|it| !it.votes) { names } else { Vec::new() }
}

pub(crate) fn check(cluster: &Cluster) -> Result<(), String> {
    let hypervisors = || DRIVERS.iter().filter(|driver| driver.platform.is_some()).map(|driver| driver.key);
    let mut tables = cluster.drivers.keys().chain(cluster.hosts.iter().flat_map(|host| host.drivers.keys()));
    if let Some(name) = tables.find(|name| hypervisors().all(|key| key != *name)) {
        return Err(format!("unknown key `{name}`{}", suggestion(name, hypervisors())));
    }
    if let Some(host) = cluster.hosts.iter().find(|host| host.power.is_some() && switch_of(host).is_none()) {
        let switches: Vec<&str> = DRIVERS.iter().filter(|it| it.switch.is_some()).map(|it| it.key).collect();
        return Err(format!("host {:?}: `driver` in [host.power] must be one of {}", host.name, switches.join(", ")));
    }
    if let [first, second, ..] = platforms().filter(|it| it.is_named(cluster)).collect::<Vec<_>>()[..] {
        return Err(format!("a cluster cannot be under both {} and {}", first.title(), second.title()));
    }
    DRIVERS.iter().try_for_each(|driver| (driver.check)(cluster))
}

/// The kind of hypervisor that a cluster file names.
pub fn platform(cluster: &Cluster) -> Option<&'static dyn Platform> {
    platforms().find(|platform| platform.is_named(cluster))
}

/// What that can do; none if the file names no hypervisor.
pub fn abilities(cluster: &Cluster) -> Option<Abilities> {
    platform(cluster).map(Platform::abilities)
}

fn required_platform(cluster: &Cluster) -> Result<&'static dyn Platform, DriverError> {
    platform(cluster).ok_or_else(|| unreachable("any host"))
}

/// The cluster file lacks the keys for reaching `whom`.
pub(crate) fn unreachable(whom: &str) -> DriverError {
    let keys: Vec<&str> = platforms().map(Platform::keys).collect();
    DriverError::refused(format!("the cluster file does not say how to reach {whom}: add {}", keys.join(", or ")))
}

/// The hypervisor that a cluster file names.
pub fn hypervisor(cluster: &Cluster) -> Result<Box<dyn Hypervisor + Send>, DriverError> {
    required_platform(cluster)?.open(cluster)
}

/// The source of that hypervisor's load.
pub fn meter(cluster: &Cluster) -> Result<Box<dyn Meter>, DriverError> {
    required_platform(cluster)?.meter(cluster, cluster.acting.request_timeout().min(METER_PATIENCE))
}

fn switch_of(host: &HostSpec) -> Option<&'static Driver> {
    DRIVERS.iter().find(|driver| driver.switch.is_some() && host.is_switched_by(driver.key))
}

/// A host's power switch. `folder` holds the cluster file.
pub fn switch(cluster: &Cluster, host: &str, folder: &Path) -> Result<Box<dyn Power>, DriverError> {
    let found = cluster.host(host).and_then(|spec| Some((spec, switch_of(spec)?.switch?)));
    let missing = || DriverError::refused(format!("the cluster file has no [host.power] for {host}"));
    let (spec, open) = found.ok_or_else(missing)?;
    open(cluster, spec, folder)
}

/// Whether a host's switch is its hypervisor.
pub fn is_switched_by_hypervisor(host: &HostSpec) -> bool {
    switch_of(host).is_some_and(|driver| driver.platform.is_some())
}

/// A fault in one host's keys, with the host's name.
pub(crate) fn of_host(host: &HostSpec) -> impl Fn(String) -> String {
    |problem| format!("host {:?}: {problem}", host.name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fault(text: &str) -> String {
        check(&text.parse().unwrap()).unwrap_err()
    }

    #[test]
    fn a_table_or_a_switch_that_no_driver_knows_is_refused() {
        let host = "[[host]]\nname = 'a'\ncores = 8\n";
        assert!(fault("[weather]\nrain = true").starts_with("unknown key `weather`"));
        assert!(fault(&format!("{host}weather.rain = true")).starts_with("unknown key `weather`"));
        assert!(fault(&format!("{host}power.driver = 'rope'")).contains("must be one of"));
        for driver in DRIVERS.iter().filter(|driver| driver.platform.is_some()) {
            assert!(fault(&format!("[{}s]", driver.key)).contains(&format!("did you mean {:?}", driver.key)));
            assert!(fault(&format!("[{}]\nweather = 1", driver.key)).contains("unknown key `weather`"));
            assert!(fault(&format!("{host}{}.weather = 1", driver.key)).starts_with("host \"a\": "));
        }
    }
}
