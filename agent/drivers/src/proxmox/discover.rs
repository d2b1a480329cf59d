//! The nodes of a Proxmox cluster, for a first cluster file.

use plimsoll_site::{DriverError, gib, one_line};
use serde::Deserialize;

use super::api::{Number, ProxmoxApi};
use crate::init::{Machine, Size};

/// An entry of `/cluster/resources`, of `/cluster/status`, or of `nodelist` in `/cluster/config/join`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    #[serde(rename = "type")]
    kind: String,
    name: String,
    node: String,
    status: String,
    maxcpu: Number,
    maxmem: Number,
    ip: Option<String>,
    local: Number,
    online: Number,
    pve_fp: Option<String>,
}

#[derive(Default, Deserialize)]
struct Join {
    nodelist: Vec<Entry>,
}

#[derive(Deserialize)]
struct Time {
    timezone: String,
}

/// A cluster as its API describes it.
pub(super) struct Found {
    pub(super) nodes: Vec<Node>,
    /// The name of the node that was asked.
    pub(super) local: String,
    pub(super) guests: usize,
    pub(super) timezone: Option<String>,
}

pub(super) struct Node {
    pub(super) machine: Machine,
    /// The IP address of a node that is online, other than the one that was asked.
    pub(super) address: Option<String>,
    /// The SHA-256 of its certificate.
    pub(super) fingerprint: Option<String>,
}

pub(super) fn discover(api: &ProxmoxApi) -> Result<Found, DriverError> {
    let members: Vec<Entry> = api.get(&["cluster", "status"], &[])?;
    let resources: Vec<Entry> = api.get(&["cluster", "resources"], &[])?;
    // A node that belongs to no cluster refuses this, and has no other node to be reached through.
    let join: Join = api.get(&["cluster", "config", "join"], &[]).unwrap_or_default();
    let size = |member: &Entry| {
        let asked = || {
            let status = api.get::<serde_json::Value>(&["nodes", &member.name, "status"], &[]).ok()?;
            let number = |part: &str, key: &str| Some(Number::from(status[part][key].clone()).0).filter(|it| *it > 0.0);
            let cores = number("cpuinfo", "cores").map(|cores| cores as u32);
            Some(Size { cpus: number("cpuinfo", "cpus")? as u32, cores, memory_gib: gib(number("memory", "total")?) })
        };
        let listed = resources.iter().find(|entry| entry.kind == "node" && entry.node == member.name);
        let listed = listed.filter(|entry| entry.maxcpu.is_set() && entry.maxmem.is_set());
        // The cluster's list counts threads, and nearly every server has two to a core.
        let guessed = |entry: &Entry| {
            let cpus = entry.maxcpu.0 as u32;
            Size { cpus, cores: Some(cpus.div_ceil(2)), memory_gib: gib(entry.maxmem.0) }
        };
        member.online.is_set().then(asked).flatten().or(listed.map(guessed))
    };
    let mut nodes = Vec::new();
    for member in members.iter().filter(|member| member.kind == "node") {
        nodes.push(Node {
            machine: Machine { name: one_line(&member.name), size: size(member), keys: Vec::new() },
            address: member.ip.clone().filter(|_| member.online.is_set() && !member.local.is_set()),
            fingerprint: join.nodelist.iter().find(|node| node.name == member.name).and_then(|n| n.pve_fp.clone()),
        });
    }
    nodes.sort_by(|a, b| a.machine.name.cmp(&b.machine.name));
    let local = members.iter().find(|member| member.local.is_set());
    let time = local.and_then(|node| api.get::<Time>(&["nodes", &node.name, "time"], &[]).ok());
    let runs = |entry: &&Entry| matches!(&*entry.kind, "qemu" | "lxc") && entry.status == "running";
    let local = local.map(|node| node.name.clone()).unwrap_or_default();
    Ok(Found { nodes, local, guests: resources.iter().filter(runs).count(), timezone: time.map(|time| time.timezone) })
}
