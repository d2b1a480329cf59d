//! What Plimsoll asks of a hypervisor: to list hosts and guests, to move a VM, and to say where it is.

mod libvirt;
mod proxmox;

use std::collections::BTreeMap;

pub(crate) use libvirt::{Endpoint, Libvirt};
pub(crate) use proxmox::{Proxmox, ProxmoxApi};
use serde::{Deserialize, Serialize};

use crate::DriverError;
use crate::inventory::{Hardware, Inventory};

pub(crate) trait Hypervisor {
    /// Lists the cluster. `sleeping` stands in for hosts that cannot answer, when judging where a VM could run.
    fn survey(&self, examine: Examine, sleeping: &BTreeMap<String, Hardware>) -> Result<Inventory, DriverError>;

    /// Whether a host answers.
    fn answers(&self, host: &str) -> Result<bool, DriverError>;

    /// The names of the guests on a host, from the host itself and from no cache.
    fn occupants(&self, host: &str) -> Result<Vec<String>, DriverError>;

    /// Starts a live migration. Returns the name of its task, where the hypervisor keeps one.
    fn start(&self, route: &Route) -> Result<Option<String>, DriverError>;

    /// What has become of the request.
    fn task(&self, route: &Route, task: Option<&str>) -> Result<Task, DriverError>;

    /// Where the VM is, whatever its task says.
    fn locate(&self, route: &Route) -> Result<Whereabouts, DriverError>;

    /// Calls off a migration that takes too long, where that is safe.
    fn abandon(&self, route: &Route);
}

/// The guests to examine for obstacles to a move, and the hosts for duties. Each can cost several requests.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Examine<'a> {
    All,
    Vm(&'a str),
    Host(&'a str),
    None,
}

impl Examine<'_> {
    fn vm(self, id: &str) -> bool {
        matches!(self, Self::All) || matches!(self, Self::Vm(one) if one == id)
    }

    fn host(self, name: &str) -> bool {
        matches!(self, Self::All) || matches!(self, Self::Host(one) if one == name)
    }
}

/// A VM's way from one host to another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Route {
    /// The VM's id.
    pub vm: String,
    /// The VM's name.
    pub name: String,
    /// The host that it leaves.
    pub from: String,
    /// The host that it goes to.
    pub to: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Task {
    Running,
    /// It ended well, which for a Proxmox HA guest only means that the move is queued.
    Ended,
    Failed(String),
    /// It was started by a run that has died, or never was.
    Lost,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Whereabouts {
    /// At rest on this host.
    On(String),
    Moving,
    /// Not running on any host that was asked.
    Gone,
}

/// Every host that a VM might be sent to, awake or asleep.
fn candidates(inventory: &Inventory, sleeping: &BTreeMap<String, Hardware>) -> BTreeMap<String, Hardware> {
    let hardware = |name: &String| inventory.up(name).or(sleeping.get(name)).cloned();
    inventory.hosts.keys().filter_map(|name| Some((name.clone(), hardware(name)?))).collect()
}

/// Maps `work` over `items` on a few threads, so that a host that hangs does not hold up the rest.
pub(crate) fn in_parallel<T: Sync, R: Send>(items: &[T], threads: usize, work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    std::thread::scope(|scope| {
        let chunks = items.chunks(items.len().div_ceil(threads).max(1));
        let workers: Vec<_> = chunks.map(|chunk| scope.spawn(|| chunk.iter().map(&work).collect::<Vec<R>>())).collect();
        workers.into_iter().flat_map(|worker| worker.join().expect("a survey does not panic")).collect()
    })
}
