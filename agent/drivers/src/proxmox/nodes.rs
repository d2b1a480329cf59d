//! A Proxmox node: whether it is there, its machine, and what it offers to guests.

use plimsoll_site::{DriverError, Facility, Hardware, MOST_MEMORY_USED, Offers, gib, one_line};
use serde::Deserialize;

use super::api::{Number, ProxmoxApi};
use super::replies::{Interface, Member, Resource, spelled};

/// `/nodes/{node}/status`.
#[derive(Deserialize)]
struct Status {
    cpuinfo: CpuInfo,
    memory: Memory,
}

#[derive(Deserialize)]
struct CpuInfo {
    cpus: Number,
    model: String,
    #[serde(default)]
    flags: String,
}

#[derive(Deserialize)]
struct Memory {
    total: Number,
}

/// An entry of `/nodes/{node}/capabilities/qemu/machines`.
#[derive(Deserialize)]
struct Machine {
    id: String,
}

pub(super) fn member<'a>(members: &'a [Member], name: &str) -> Option<&'a Member> {
    members.iter().find(|member| member.kind == "node" && member.name == name)
}

/// Why a node cannot be asked, if it cannot.
pub(super) fn absence(members: &[Member], name: &str) -> Option<&'static str> {
    match member(members, name) {
        None => Some("Proxmox has no node of this name"),
        Some(member) => (!member.online.is_set()).then_some("Proxmox reports it offline"),
    }
}

pub(super) fn entry<'a>(resources: &'a [Resource], name: &str) -> Option<&'a Resource> {
    resources.iter().find(|entry| entry.kind == "node" && entry.node == name)
}

/// A node's size from the cluster's list, which costs no request.
pub(super) fn sketch(resources: &[Resource], name: &str) -> Option<Hardware> {
    let entry = entry(resources, name).filter(|entry| entry.maxmem.is_set())?;
    let cpus = entry.maxcpu.0 as u32;
    let memory_gib = gib(entry.maxmem.0);
    Some(Hardware { hostname: name.to_owned(), cpus, memory_gib, ..Hardware::default() })
}

/// The bytes that a node uses, less the cache that ZFS would give up.
///
/// Release 8 does not tell that cache. A node with ZFS whose guests cannot be what fills it then counts as just full:
/// it takes no guest, and loses none.
pub(super) fn memory_used(api: &ProxmoxApi, resources: &[Resource], node: &Resource) -> f64 {
    if let Some(cache) = spare_cache(api, node) {
        return node.mem.0 - cache;
    }
    let guests = resources.iter().filter(|entry| entry.node == node.node && entry.is_guest() && entry.occupies());
    let full = MOST_MEMORY_USED * node.maxmem.0;
    let may_be_cache = has_zfs(resources, &node.node) && guests.map(|guest| guest.maxmem.0).sum::<f64>() < full;
    if may_be_cache { node.mem.0.min(full) } else { node.mem.0 }
}

pub(super) fn has_zfs(resources: &[Resource], node: &str) -> bool {
    resources.iter().any(|entry| entry.node == node && entry.plugintype == "zfspool")
}

/// It is not asked for while half the node's memory is free anyway.
fn spare_cache(api: &ProxmoxApi, node: &Resource) -> Option<f64> {
    if 2.0 * node.mem.0 <= node.maxmem.0 {
        return Some(0.0);
    }
    let rows: Vec<Resource> =
        api.get(&["nodes", &node.node, "rrddata"], &[("timeframe", "hour"), ("cf", "AVERAGE")]).unwrap_or_default();
    // The row is a minute or two old. What the node has freed since may have been cache.
    let spare = |row: &Resource| Some(row.arcsize?.0.min(node.mem.0 - (row.memused.0 - row.arcsize?.0)));
    // ZFS keeps a thirty-second of the memory.
    rows.iter().rev().take(3).find_map(spare).map(|bytes| (bytes - node.maxmem.0 / 32.0).max(0.0))
}

pub(super) fn hardware(api: &ProxmoxApi, name: &str) -> Result<Hardware, DriverError> {
    let status: Status = api.get(&["nodes", name, "status"], &[])?;
    Ok(Hardware {
        hostname: name.to_owned(),
        cpus: status.cpuinfo.cpus.0 as u32,
        memory_gib: gib(status.memory.total.0),
        cpu_model: one_line(&status.cpuinfo.model),
        cpu_flags: status.cpuinfo.flags.split_whitespace().map(str::to_owned).collect(),
        ..Hardware::default()
    })
}

pub(super) fn offers(api: &ProxmoxApi, resources: &[Resource], name: &str) -> Offers {
    let mut offers = Offers::default();
    let bridges = bridges(api, name);
    let bridges = bridges.as_ref();
    offers.name(Facility::Bridge, bridges.map(|all| all.iter().map(|bridge| bridge.iface.clone())));
    let is_trunk = |bridge: &&Interface| bridge.bridge_vlan_aware.is_set() && !bridge.bridge_vids.is_null();
    let trunk = |bridge: &Interface| format!("{} {}", bridge.iface, spelled(&bridge.bridge_vids));
    offers.name(Facility::Trunk, bridges.map(|all| all.iter().filter(is_trunk).map(trunk)));
    let machines = api.get::<Vec<Machine>>(&["nodes", name, "capabilities", "qemu", "machines"], &[]);
    offers.name(Facility::Machine, machines.map(|all| all.into_iter().map(|machine| machine.id)));
    let usable = |entry: &&Resource| entry.kind == "storage" && entry.node == name && entry.status == "available";
    let room = |entry: &Resource| (entry.storage.clone(), gib(entry.maxdisk.0 - entry.disk.0));
    offers.measure(Facility::Storage, Ok::<_, DriverError>(resources.iter().filter(usable).map(room)));
    offers
}

/// The bridges and SDN networks that are up. One that is not yet applied is listed too, but is not active.
fn bridges(api: &ProxmoxApi, name: &str) -> Result<Vec<Interface>, DriverError> {
    let mut listed: Vec<Interface> = api.get(&["nodes", name, "network"], &[("type", "any_bridge")])?;
    listed.retain(|interface| matches!(&*interface.kind, "bridge" | "OVSBridge" | "vnet"));
    if listed.is_empty() {
        // Proxmox leaves them out without a word.
        return Err(DriverError::refused("the token sees no bridge there: grant it SDN.Audit"));
    }
    listed.retain(|bridge| bridge.active.is_set());
    Ok(listed)
}
