//! The nodes of a Proxmox cluster, for a first cluster file.

use serde::Deserialize;

use super::api::{Number, ProxmoxApi};
use crate::DriverError;
use crate::discover::{Found, Machine};
use crate::inventory::{gib, one_line};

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

pub(crate) fn discover(api: &ProxmoxApi) -> Result<Found, DriverError> {
    let members: Vec<Entry> = api.get(&["cluster", "status"], &[])?;
    let resources: Vec<Entry> = api.get(&["cluster", "resources"], &[])?;
    // A node that belongs to no cluster refuses this, and has no other node to be reached through.
    let join: Join = api.get(&["cluster", "config", "join"], &[]).unwrap_or_default();
    let size = |member: &Entry| {
        let listed = resources.iter().find(|entry| entry.kind == "node" && entry.node == member.name);
        match listed.filter(|entry| entry.maxcpu.is_set() && entry.maxmem.is_set()) {
            Some(entry) => Some((entry.maxcpu.0 as u32, gib(entry.maxmem.0))),
            None => {
                let status = api.get::<serde_json::Value>(&["nodes", &member.name, "status"], &[]).ok()?;
                let [cpus, bytes] = [&status["cpuinfo"]["cpus"], &status["memory"]["total"]].map(Clone::clone);
                Some((Number::from(cpus).0 as u32, gib(Number::from(bytes).0))).filter(|(cpus, _)| *cpus > 0)
            }
        }
    };
    let mut hosts: Vec<Machine> = Vec::new();
    for member in members.iter().filter(|member| member.kind == "node") {
        hosts.push(Machine {
            name: one_line(&member.name),
            size: size(member),
            address: member.ip.clone().filter(|_| !member.local.is_set()),
            fingerprint: join.nodelist.iter().find(|node| node.name == member.name).and_then(|n| n.pve_fp.clone()),
        });
    }
    hosts.sort_by(|a, b| a.name.cmp(&b.name));
    let local = members.iter().find(|member| member.local.is_set());
    let time = local.and_then(|node| api.get::<Time>(&["nodes", &node.name, "time"], &[]).ok());
    let runs = |entry: &&Entry| matches!(&*entry.kind, "qemu" | "lxc") && entry.status == "running";
    Ok(Found { hosts, guests: resources.iter().filter(runs).count(), timezone: time.map(|time| time.timezone) })
}
