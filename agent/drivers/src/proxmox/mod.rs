//! The Proxmox VE driver: the cluster's survey, its quorum and live migration, through the API of any of its nodes.
//!
//! `survey` lists `nodes`, `guests` and the `quorum`. On a close look it adds each guest's `obstacles`, from its `cpu`,
//! `disks`, `ha` and `backups`, and each node's `duties`. `health` and `ceph` answer for maintenance.

mod api;
mod backups;
mod ceph;
mod checks;
mod cpu;
mod discover;
mod disks;
mod duties;
mod facts;
mod guests;
mod ha;
mod health;
mod init;
mod keys;
mod load;
mod moving;
mod nodes;
mod obstacles;
mod power;
mod quorum;
#[cfg(test)]
mod recorded;
mod replies;
mod survey;
mod trust;

use std::collections::BTreeMap;

use plimsoll_data::cluster::rules::Rules;
use plimsoll_http::Fingerprint;
use plimsoll_site::{
    Ailment, Culprit, DriverError, Examine, Finding, Hardware, Hazard, Hypervisor, Intent, Route, Survey, Task,
    Whereabouts,
};

use self::api::ProxmoxApi;
use self::replies::{Member, Resource};
use self::survey::Look;

pub(crate) use self::keys::DRIVER;

/// Requests at a time. A node's API has three workers by default, and its web interface needs one.
const THREADS: usize = 2;

pub(crate) struct Proxmox {
    api: ProxmoxApi,
    /// The nodes that the cluster file lists.
    hosts: Vec<String>,
    /// Whether VMs with local disks may move, and how fast.
    rules: Rules,
    /// The certificates that are trusted alone.
    pins: Vec<Fingerprint>,
    /// Whether a rule of the cluster file selects VMs by their pool.
    pub(crate) needs_pools: bool,
}

impl Proxmox {
    pub(crate) fn new(api: ProxmoxApi, hosts: Vec<String>) -> Self {
        Self { api, hosts, rules: Rules::default(), pins: Vec::new(), needs_pools: false }
    }

    /// Proxmox leaves out what a token may not see, so a full host would look empty, and a rule would select nothing.
    fn check_sight(&self) -> Result<(), DriverError> {
        let advice = if !self.has_right("/vms", "VM.Audit")? {
            "the Proxmox token may not see every guest: grant it VM.Audit on /vms, with Propagate"
        } else if self.needs_pools && !self.has_right("/pool", "Pool.Audit")? {
            "a rule selects VMs by pool, and the Proxmox token may not see pools: grant it Pool.Audit, with Propagate"
        } else {
            return Ok(());
        };
        Err(DriverError::refused(advice))
    }

    fn members(&self) -> Result<Vec<Member>, DriverError> {
        self.api.get(&["cluster", "status"], &[])
    }

    fn resources(&self) -> Result<Vec<Resource>, DriverError> {
        self.api.get(&["cluster", "resources"], &[])
    }
}

impl Hypervisor for Proxmox {
    fn survey(&self, examine: Examine, sleeping: &BTreeMap<String, Hardware>) -> Result<Survey, DriverError> {
        Look::take(self, examine, sleeping)
    }

    fn answers(&self, host: &str) -> Result<bool, DriverError> {
        Ok(nodes::absence(&self.members()?, host).is_none())
    }

    fn occupants(&self, host: &str) -> Result<Vec<String>, DriverError> {
        // The cluster's list lags by some seconds; the node's own lists do not.
        let mut guests: Vec<Resource> = self.api.get(&["nodes", host, "qemu"], &[])?;
        guests.extend(self.api.get::<Vec<Resource>>(&["nodes", host, "lxc"], &[])?);
        Ok(guests.iter().filter(|guest| guest.occupies()).map(Resource::label).collect())
    }

    fn start(&self, route: &Route) -> Result<Option<String>, DriverError> {
        self.migrate(route).map(Some)
    }

    fn task(&self, route: &Route, task: Option<&str>) -> Result<Task, DriverError> {
        task.map_or(Ok(Task::Lost), |upid| self.progress(route, upid))
    }

    fn locate(&self, route: &Route) -> Result<Whereabouts, DriverError> {
        let resources = self.resources()?;
        let Some(listed) = resources.iter().find(|guest| guest.id == route.vm) else { return Ok(Whereabouts::Gone) };
        if listed.is_migrating() {
            return Ok(Whereabouts::Moving);
        }
        let (kind, number) = kind_and_number(&route.vm)?;
        let now: Resource = self.api.get(&["nodes", &listed.node, kind, number, "status", "current"], &[])?;
        Ok(match now.status.as_str() {
            _ if now.is_migrating() => Whereabouts::Moving,
            // The next step is checked against the cluster's list, so that must have caught up.
            "running" if matches!(&*listed.status, "stopped" | "unknown") => Whereabouts::Moving,
            "running" => Whereabouts::On(listed.node.clone()),
            _ => Whereabouts::Gone,
        })
    }

    /// Stopping a task during the switch-over can leave the VM locked on both nodes, so the move is left to end.
    fn abandon(&self, _: &Route) {}

    fn culprit(&self, route: &Route, reason: &str) -> Culprit {
        self.blame(route, reason)
    }

    fn hazards(&self, leaving: &[String], others: &[String]) -> Result<Vec<Hazard>, DriverError> {
        ceph::hazards(&self.api, leaving, others)
    }

    fn ailments(&self, hosts: &[String]) -> Result<Vec<Ailment>, DriverError> {
        health::ailments(&self.api, &self.resources()?, hosts)
    }

    fn may_hold_recovery(&self, host: &str) -> Result<bool, DriverError> {
        Ok(ceph::has_disks(&self.api, host)? && self.right("/", "Sys.Modify")?.is_some() && !ceph::is_noout(&self.api)?)
    }

    fn hold_recovery(&self, is_held: bool) -> Result<(), DriverError> {
        ceph::set_noout(&self.api, is_held)
    }

    fn uptime(&self, host: &str) -> Option<u64> {
        let status: Resource = self.api.get(&["nodes", host, "status"], &[]).ok()?;
        Some(status.uptime?.0 as u64)
    }

    fn check(&self, intent: Intent) -> Vec<Finding> {
        self.findings(intent)
    }
}

fn kind_and_number(id: &str) -> Result<(&str, &str), DriverError> {
    let parts =
        id.split_once('/').filter(|(kind, number)| ["qemu", "lxc"].contains(kind) && number.parse::<u32>().is_ok());
    parts.ok_or_else(|| DriverError::refused(format!("{id:?} is not the id of a Proxmox guest")))
}
