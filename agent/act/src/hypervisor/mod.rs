//! What Plimsoll asks of a hypervisor: to list hosts and guests, to move a VM, and to say where it is.

mod findings;
pub(crate) mod libvirt;
mod needs;
pub(crate) mod proxmox;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::atomic::{AtomicUsize, Ordering};

pub(crate) use findings::{Culprit, Intent};
pub use findings::{Fault, Finding};
pub(crate) use libvirt::{Endpoint, Libvirt};
pub(crate) use needs::Offers;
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

    /// Gives a VM that has landed what the migration does not carry, such as its autostart. It is safe to repeat.
    fn complete(&self, _route: &Route, _task: Option<&str>) -> Result<(), DriverError> {
        Ok(())
    }

    /// Whose fault it is that a move failed with these words.
    fn culprit(&self, _route: &Route, _reason: &str) -> Culprit {
        Culprit::Unknown
    }

    /// Tries every address, host and right that `intent` needs. It changes nothing.
    fn check(&self, intent: Intent) -> Vec<Finding> {
        let problem = |host| match self.answers(host) {
            Ok(answers) => (!answers).then(|| "it does not answer".to_owned()),
            Err(error) => Some(error.to_string()),
        };
        let remedy = "see that it is on, and can be reached from here";
        intent
            .hosts
            .iter()
            .map(|host| Finding::new(format!("the hypervisor on {host}"), problem(host), remedy))
            .collect()
    }
}

/// How closely to look. A guest's obstacles and a host's duties can each cost several requests.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Examine<'a> {
    All,
    /// What stands in the way of one move. Hosts other than its two ends may be left out.
    Move(&'a Route),
    /// What a shutdown depends on: this host's duties, and where every guest could run without it.
    Host(&'a str),
    /// These hosts are listed, and the others may be left out.
    Only(&'a [&'a str]),
    /// Every host is listed.
    None,
}

impl Examine<'_> {
    fn vm(self, id: &str) -> bool {
        matches!(self, Self::All | Self::Host(_)) || matches!(self, Self::Move(route) if route.vm == id)
    }

    /// Whether any guest or host is examined.
    fn is_close(self) -> bool {
        !matches!(self, Self::Only(_) | Self::None)
    }

    fn host(self, name: &str) -> bool {
        matches!(self, Self::All) || matches!(self, Self::Host(one) if one == name)
    }

    /// Whether the host must be asked at all.
    fn lists(self, name: &str) -> bool {
        match self {
            Self::Move(route) => route.from == name || route.to == name,
            Self::Only(names) => names.contains(&name),
            Self::All | Self::Host(_) | Self::None => true,
        }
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
    let remembered = |name: &String| {
        let mut hardware = sleeping.get(name)?.clone();
        hardware.offers.forget_failures();
        Some(hardware)
    };
    let hardware = |name: &String| inventory.up(name).cloned().or_else(|| remembered(name));
    inventory.hosts.keys().filter_map(|name| Some((name.clone(), hardware(name)?))).collect()
}

/// Whether two addresses agree, or two host names with or without their domain.
pub(crate) fn is_same_machine(a: &str, b: &str) -> bool {
    let short = |name: &str| name.split('.').next().unwrap_or_default().to_ascii_lowercase();
    match (a.parse::<IpAddr>(), b.parse::<IpAddr>()) {
        (Err(_), Err(_)) => !a.is_empty() && short(a) == short(b),
        (a, b) => a.ok() == b.ok(),
    }
}

/// Maps `work` over `items` on a few threads. Each takes the next item when it is free, so one that hangs holds up no other.
pub(crate) fn in_parallel<T: Sync, R: Send>(items: &[T], threads: usize, work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    if threads.min(items.len()) <= 1 {
        return items.iter().map(work).collect();
    }
    let next = AtomicUsize::new(0);
    let take = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&index| index < items.len());
    let worker = || std::iter::from_fn(take).map(|index| (index, work(&items[index]))).collect::<Vec<_>>();
    let mut results: Vec<(usize, R)> = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads.min(items.len())).map(|_| scope.spawn(worker)).collect();
        workers.into_iter().flat_map(|worker| worker.join().expect("a survey does not panic")).collect()
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::{Mutex, mpsc};
    use std::time::Duration;

    use super::*;

    #[test]
    fn an_item_that_hangs_holds_up_no_other() {
        let (done, heard) = mpsc::channel();
        let heard = Mutex::new(heard);
        // The first item ends only after all seven others have.
        let work = |&item: &u32| match item {
            0 => (0..7).map(|_| heard.lock().unwrap().recv_timeout(Duration::from_secs(20)).unwrap()).sum(),
            _ => done.send(item).map(|()| item).unwrap(),
        };
        assert_eq!(in_parallel(&[0, 1, 2, 3, 4, 5, 6, 7], 2, work), [28, 1, 2, 3, 4, 5, 6, 7]);
    }
}
