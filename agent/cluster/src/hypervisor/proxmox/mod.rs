//! The Proxmox VE driver: the cluster's inventory, its quorum and live migration, through one node's API.

mod api;
pub(crate) mod discover;
pub(crate) mod load;
mod obstacles;

use std::collections::BTreeMap;

use serde_json::Value;

pub(crate) use self::api::ProxmoxApi;
use self::api::{Config, Disk, Member, Monitor, NodeStatus, Number, Preconditions, Resource, TaskStatus, Voter};
use super::{Examine, Hypervisor, Route, Task, Whereabouts, candidates, in_parallel};
use crate::DriverError;
use crate::inventory::{Guest, Hardware, Host, Inventory, Votes, gib, one_line};

/// Requests at a time. A node's API has three workers by default, and its web interface needs one.
const THREADS: usize = 2;

pub(crate) struct Proxmox {
    api: ProxmoxApi,
    /// The nodes that the cluster file lists.
    hosts: Vec<String>,
}

impl Proxmox {
    pub(crate) fn new(api: ProxmoxApi, hosts: Vec<String>) -> Self {
        Self { api, hosts }
    }

    /// Proxmox leaves out the guests that a token may not see, so a full host would look empty.
    fn check_sight(&self) -> Result<(), DriverError> {
        let rights: BTreeMap<String, BTreeMap<String, Number>> =
            self.api.get(&["access", "permissions"], &[("path", "/vms")])?;
        // The value says whether the right is passed down to each guest.
        let sees_all = rights.get("/vms").and_then(|rights| rights.get("VM.Audit")).is_some_and(|down| down.is_set());
        let advice = "the Proxmox token may not see every guest: grant it VM.Audit on /vms, with Propagate";
        sees_all.then_some(()).ok_or_else(|| DriverError::Refused(advice.into()))
    }

    fn members(&self) -> Result<Vec<Member>, DriverError> {
        self.api.get(&["cluster", "status"], &[])
    }

    fn resources(&self) -> Result<Vec<Resource>, DriverError> {
        self.api.get(&["cluster", "resources"], &[])
    }

    fn host(&self, name: &str, members: &[Member], resources: &[Resource]) -> Host {
        let Some(member) = node(members, name) else { return Host::Silent("Proxmox has no node of this name".into()) };
        if !member.online.is_set() {
            return Host::Silent("Proxmox reports it offline".into());
        }
        let in_maintenance = |entry: &Resource| entry.kind == "node" && entry.hastate.as_deref() == Some("maintenance");
        if resources.iter().any(|entry| entry.node == name && in_maintenance(entry)) {
            return Host::Silent("it is in HA maintenance mode".into());
        }
        // Taken as zero, a missing size would make a full node look roomy.
        if let Some(guest) = guests(resources).find(|guest| guest.node == name && !guest.maxmem.is_set()) {
            return Host::Silent(format!(
                "Proxmox has no figures for its guest {}; is pvestatd running?",
                guest.label()
            ));
        }
        match self.api.get::<NodeStatus>(&["nodes", name, "status"], &[]) {
            Ok(status) => Host::Up(Hardware {
                hostname: name.to_owned(),
                uuid: None,
                cpus: status.cpuinfo.cpus.0 as u32,
                memory_gib: gib(status.memory.total.0),
                cpu_model: one_line(&status.cpuinfo.model),
                cpu_flags: status.cpuinfo.flags.split_whitespace().map(str::to_owned).collect(),
            }),
            Err(error) => Host::Silent(error.to_string()),
        }
    }

    /// What the cluster needs a node for besides its guests.
    fn duty(&self, node: &Member) -> Option<String> {
        if node.local.is_set() {
            return Some("Plimsoll reaches the Proxmox API through it".into());
        }
        let name = node.name.as_str();
        let query = [("include-partitions", "1"), ("skipsmart", "1")];
        let disks = match self.api.get::<Vec<Disk>>(&["nodes", name, "disks", "list"], &query) {
            Ok(disks) => disks,
            Err(error) => return Some(format!("it may hold Ceph disks: {error}")),
        };
        if disks.iter().any(|disk| disk.osdid.is_some_and(|id| id.0 >= 0.0)) {
            return Some("it holds Ceph disks".into());
        }
        // A node without Ceph answers with an error.
        let monitors: Vec<Monitor> = self.api.get(&["nodes", name, "ceph", "mon"], &[]).ok()?;
        let is_here = |monitor: &Monitor| monitor.host.as_ref().unwrap_or(&monitor.name) == name;
        monitors.iter().any(is_here).then(|| "it runs a Ceph monitor".into())
    }

    fn votes(&self, members: &[Member]) -> Result<Votes, DriverError> {
        let voters: Vec<Voter> = self.api.get(&["cluster", "config", "nodes"], &[])?;
        let weight = |name: &str| voters.iter().find(|voter| voter.node == name)?.quorum_votes;
        let nodes = || members.iter().filter(|member| member.kind == "node");
        Ok(Votes {
            members: nodes().map(|node| (node.name.clone(), weight(&node.name).map_or(1, |n| n.0 as u32))).collect(),
            present: nodes().filter(|node| node.online.is_set()).map(|node| node.name.clone()).collect(),
        })
    }

    fn rebalances(&self) -> Result<bool, DriverError> {
        let options: Value = self.api.get(&["cluster", "options"], &[])?;
        let scheduler = &options["crs"];
        let as_text = scheduler.as_str().is_some_and(|text| text.split(',').any(|part| part == "ha-auto-rebalance=1"));
        Ok(as_text || Number::from(scheduler["ha-auto-rebalance"].clone()).is_set())
    }

    fn examined(&self, guest: &Guest, hosts: &BTreeMap<String, Hardware>) -> Result<Guest, DriverError> {
        let vm = ["nodes", &guest.host, "qemu", vmid(&guest.id)?];
        // Without `current`, changes that wait for the next start would be reported as made.
        let config: Config = self.api.get(&[&vm[..], &["config"]].concat(), &[("current", "1")])?;
        let found: Preconditions = self.api.get(&[&vm[..], &["migrate"]].concat(), &[])?;
        let others = hosts.iter().filter(|(name, _)| **name != guest.host);
        let barred = others.filter_map(|(name, target)| {
            Some((name.clone(), obstacles::bar(&config, &found, &hosts[&guest.host], (name, target))?))
        });
        Ok(Guest { stuck: obstacles::tie(&config, &found), barred: barred.collect(), ..guest.clone() })
    }
}

impl Hypervisor for Proxmox {
    fn survey(&self, examine: Examine, sleeping: &BTreeMap<String, Hardware>) -> Result<Inventory, DriverError> {
        self.check_sight()?;
        let (members, resources) = (self.members()?, self.resources()?);
        let hosts = in_parallel(&self.hosts, THREADS, |name| (name.clone(), self.host(name, &members, &resources)));
        let mut inventory = Inventory { hosts: hosts.into_iter().collect(), ..Inventory::default() };
        if let Some(cluster) = members.iter().find(|member| member.kind == "cluster") {
            inventory.votes = Some(self.votes(&members)?);
            if !cluster.quorate.is_set() {
                inventory.hold = Some("the Proxmox cluster has no quorum".into());
            } else if self.rebalances()? {
                inventory.hold = Some("Proxmox's ha-auto-rebalance is on, and would undo every move".into());
            }
        }
        let unlisted = members.iter().filter(|member| member.kind == "node" && !self.hosts.contains(&member.name));
        let note = |node: &Member| format!("{} is not in the cluster file, and is left alone", one_line(&node.name));
        inventory.notes.extend(unlisted.map(note));
        let examined =
            |node: &&Member| node.kind == "node" && examine.host(&node.name) && inventory.up(&node.name).is_some();
        let nodes: Vec<&Member> = members.iter().filter(examined).collect();
        let duties = in_parallel(&nodes, THREADS, |node| Some((node.name.clone(), self.duty(node)?)));
        inventory.duties = duties.into_iter().flatten().collect();

        // A guest that is leaving an unlisted node may be heading for a listed one.
        let ours = guests(&resources).filter(|guest| self.hosts.contains(&guest.node) || guest.is_migrating());
        let listed: Vec<Guest> = ours.map(Resource::guest).collect();
        let hosts = candidates(&inventory, sleeping);
        inventory.guests = in_parallel(&listed, THREADS, |guest| {
            if guest.stuck.is_some() || inventory.up(&guest.host).is_none() || !examine.vm(&guest.id) {
                return guest.clone();
            }
            self.examined(guest, &hosts).unwrap_or_else(|error| Guest {
                stuck: Some(format!("it cannot be examined: {error}")),
                ..guest.clone()
            })
        });
        Ok(inventory)
    }

    fn answers(&self, host: &str) -> Result<bool, DriverError> {
        Ok(node(&self.members()?, host).is_some_and(|node| node.online.is_set()))
    }

    fn occupants(&self, host: &str) -> Result<Vec<String>, DriverError> {
        // The cluster's list lags by some seconds; the node's own lists do not.
        let mut guests: Vec<Resource> = self.api.get(&["nodes", host, "qemu"], &[])?;
        guests.extend(self.api.get::<Vec<Resource>>(&["nodes", host, "lxc"], &[])?);
        Ok(guests.iter().filter(|guest| guest.occupies()).map(Resource::label).collect())
    }

    fn start(&self, route: &Route) -> Result<Option<String>, DriverError> {
        let path = ["nodes", &route.from, "qemu", vmid(&route.vm)?, "migrate"];
        self.api.post(&path, &[("target", &route.to), ("online", "1")]).map(Some)
    }

    fn task(&self, route: &Route, task: Option<&str>) -> Result<Task, DriverError> {
        let Some(upid) = task else { return Ok(Task::Lost) };
        let task: TaskStatus = self.api.get(&["nodes", &route.from, "tasks", upid, "status"], &[])?;
        Ok(match task.exitstatus.as_deref() {
            _ if task.status == "running" => Task::Running,
            Some(exit) if exit == "OK" || exit.starts_with("WARNINGS") => Task::Ended,
            exit => Task::Failed(format!("Proxmox reports: {}", one_line(exit.unwrap_or("no exit status")))),
        })
    }

    fn locate(&self, route: &Route) -> Result<Whereabouts, DriverError> {
        let resources = self.resources()?;
        let Some(listed) = resources.iter().find(|guest| guest.id == route.vm) else { return Ok(Whereabouts::Gone) };
        if listed.is_migrating() {
            return Ok(Whereabouts::Moving);
        }
        let now: Resource =
            self.api.get(&["nodes", &listed.node, "qemu", vmid(&route.vm)?, "status", "current"], &[])?;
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
}

fn node<'a>(members: &'a [Member], name: &str) -> Option<&'a Member> {
    members.iter().find(|member| member.kind == "node" && member.name == name)
}

/// The VMs and containers that need their node.
fn guests(resources: &[Resource]) -> impl Iterator<Item = &Resource> {
    resources.iter().filter(|resource| matches!(&*resource.kind, "qemu" | "lxc") && resource.occupies())
}

fn vmid(id: &str) -> Result<&str, DriverError> {
    let number = id.strip_prefix("qemu/").filter(|number| number.parse::<u32>().is_ok());
    number.ok_or_else(|| DriverError::Refused(format!("{id:?} is not the id of a Proxmox VM")))
}
