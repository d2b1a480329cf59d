//! Why a Proxmox guest cannot move, at all or to some node, and where it could not even be started.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_data::cluster::rules::Rules;
use plimsoll_site::{Bar, Doubts, DriverError, Facility, Guest, Hardware, Need, Obstacle, one_line};
use reqwest::StatusCode;
use serde_json::Value;

use super::api::ProxmoxApi;
use super::disks::{Shared, Volumes};
use super::facts::Facts;
use super::replies::{Config, Preconditions, Resource, items, main_option, option};
use super::{backups, cpu};

/// What is asked about one guest.
pub(super) struct Details {
    config: Config,
    /// Only for a VM that the cluster's list shows free to move.
    status: Option<Resource>,
    /// The same, and only if the token may migrate it.
    pub(super) found: Option<Preconditions>,
}

impl Details {
    pub(super) fn read(api: &ProxmoxApi, listed: &Resource) -> Result<Self, DriverError> {
        let number = listed.number();
        let path = |tail: &[&'static str]| [&["nodes", &listed.node, &listed.kind, &number], tail].concat();
        // Without `current`, changes that wait for the next start would be reported as made.
        let config: Config = api.get(&path(&["config"]), &[("current", "1")])?;
        if listed.kind == "lxc" || listed.guest().stuck.is_some() || config.get("lock").is_some() {
            return Ok(Self { config, status: None, found: None });
        }
        let status = Some(api.get(&path(&["status", "current"]), &[])?);
        Ok(Self { config, status, found: api.get_unless(StatusCode::FORBIDDEN, &path(&["migrate"]))? })
    }

    pub(super) fn was_forbidden(&self) -> bool {
        self.status.is_some() && self.found.is_none()
    }
}

/// All that a guest is judged against.
pub(super) struct Court<'a> {
    pub(super) facts: &'a Facts,
    /// The hosts that it might be sent to, and its own.
    pub(super) hosts: &'a BTreeMap<String, Hardware>,
    /// Every node of the cluster file, also one that is down.
    pub(super) nodes: &'a [String],
    /// The nodes that HA could send it to, now or once they have been woken.
    pub(super) usable: BTreeSet<&'a str>,
    pub(super) shared: Shared<'a>,
    pub(super) rules: &'a Rules,
    /// In seconds since 1970.
    pub(super) now: f64,
}

impl Court<'_> {
    /// Fails if something that decides where the guest could run is not known.
    pub(super) fn judge(
        &self,
        guest: &mut Guest,
        listed: &Resource,
        Details { config, status, found }: &Details,
        doubts: &mut Doubts,
    ) -> Result<(), DriverError> {
        let source = &self.hosts[&guest.host];
        self.devices(guest, config, found.as_ref());
        if let Some(reason) = hindrance(config, status.as_ref(), &self.shared) {
            guest.hold(reason);
        }
        // Neither huge pages nor shared memory, which is all that a VM with virtiofs has, count as its cgroup's.
        if config.all(&["hugepages", "virtiofs"]).next().is_some() {
            guest.memory_used_gib = None;
            guest.hides_memory = true;
        }
        let replication = self.facts.replication.as_ref().map_err(Clone::clone)?;
        let jobs: Vec<_> = replication.iter().filter(|job| job.guest.0 == listed.vmid.0).collect();
        let mut needs = Volumes::of(config, found.as_ref(), &self.shared).judge(
            guest,
            &jobs,
            self.rules.move_local_disks,
            self.hosts.keys(),
        );
        // Storage that its own node does not show is out of the token's sight, and left to the preconditions.
        needs.retain(|need| source.offers.has(Facility::Storage, &need.name));
        match &self.facts.ha {
            Ok(ha) => ha.judge(guest, self.hosts.keys(), &self.usable),
            Err(error) if listed.hastate.is_some() => return Err(error.clone()),
            Err(_) => {}
        }
        let cards: Vec<String> = config.all(&["net"]).map(|(_, card)| card).collect();
        needs.extend(
            cards.iter().filter_map(|card| option(card, "bridge")).map(|name| Need::new(Facility::Bridge, name)),
        );
        needs.extend(machine(config, status.as_ref(), source));
        guest.require(&needs, self.hosts, doubts);
        for (host, target) in self.hosts.iter().filter(|(host, _)| **host != listed.node) {
            if let Some(found) = found {
                objections(guest, found, host);
            }
            if listed.kind == "qemu" {
                cpu::judge(guest, &config.get("cpu").unwrap_or_default(), source, (host, target));
            }
            let cut_off = |card: &&String| !carries(target, card) && carries(source, card);
            if let Some(card) = cards.iter().find(cut_off) {
                let [bridge, tag] = ["bridge", "tag"].map(|key| option(card, key).unwrap_or_default().to_owned());
                guest.rule_out(host, Bar::Vlan { bridge, tag });
            }
        }
        self.backups(guest, listed);
        Ok(())
    }

    fn devices(&self, guest: &mut Guest, config: &Config, found: Option<&Preconditions>) {
        let is_virtual = |setting: &str| matches!(main_option(setting, "host"), Some("spice" | "socket"));
        let kinds = ["hostpci", "usb", "serial", "parallel", "ivshmem", "dev"];
        let mut devices: Vec<(String, bool)> = config
            .all(&kinds)
            .filter(|(_, setting)| !is_virtual(setting))
            .map(|(key, setting)| (key.to_owned(), option(&setting, "mapping").is_some()))
            .collect();
        if let Some(found) = found {
            let mapped = || found.mapped_resources.iter().chain(found.mapped_resource_info.keys());
            let is_mapped = |key: &String| mapped().any(|other| other == key);
            // The list of local resources also has what only hinders a live move, such as encrypted memory.
            let is_device = |key: &String| kinds.iter().any(|kind| key.starts_with(kind));
            let listed = found.local_resources.iter().chain(mapped());
            devices.extend(listed.map(|key| (key.clone(), is_mapped(key) || !is_device(key))));
        }
        for (key, can_start_elsewhere) in devices {
            guest.hold(Obstacle::Device(format!("device, {key}")));
            let others = self.nodes.iter().filter(|host| !can_start_elsewhere && **host != guest.host);
            guest.cannot_restart.extend(others.cloned().collect::<Vec<_>>());
        }
        if let Some(partner) = found.and_then(|found| found.dependent_ha_resources.first()) {
            guest.hold(Obstacle::Partner(partner.clone()));
        }
    }

    fn backups(&self, guest: &mut Guest, listed: &Resource) {
        match (&self.facts.backups, &self.facts.tasks[&listed.node]) {
            (Ok(jobs), Ok(running)) => {
                let seconds = self.rules.seconds_to_move(guest.memory_gib + guest.local_disk_gib);
                if let Some(reason) = backups::hold(listed, jobs, running, self.now..self.now + seconds) {
                    guest.hold(reason);
                }
                for (host, target) in self.hosts {
                    backups::judge(guest, listed, jobs, &self.hosts[&listed.node], (host, target));
                }
            }
            (Err(error), _) | (_, Err(error)) => guest.hold(Obstacle::Unexamined(error.clone())),
        }
    }
}

/// What in its configuration or state rules out any live move.
fn hindrance(config: &Config, status: Option<&Resource>, shared: &Shared) -> Option<Obstacle> {
    let has = |key| config.get(key).is_some();
    let is_local = |file: &String| file.split_once(':').is_some_and(|(storage, _)| shared.get(storage) != Some(&true));
    Some(if has("affinity") {
        Obstacle::PinnedCpus
    } else if config.all(&["numa"]).any(|(_, cell)| option(&cell, "hostnodes").is_some()) {
        Obstacle::PinnedMemory
    } else if has("hugepages") {
        Obstacle::HugePages
    } else if has("amd-sev") || has("intel-tdx") {
        Obstacle::Encrypted
    } else if config.all(&["virtiofs"]).next().is_some() {
        Obstacle::HostFolder
    } else if config.get("vga").is_some_and(|display| option(&display, "clipboard") == Some("vnc")) {
        Obstacle::Clipboard
    } else if let Some(script) = config.get("hookscript").filter(is_local) {
        Obstacle::HookScript(script)
    } else if let Some(lock) = config.get("lock") {
        Obstacle::Locked(lock)
    } else {
        let state = status?.qmpstatus.as_ref().filter(|state| *state != "running")?;
        Obstacle::Inactive(format!("not running, but {state:?}"))
    })
}

/// A running VM keeps the machine type that it was started with, so it cannot move to an older QEMU.
fn machine(config: &Config, status: Option<&Resource>, source: &Hardware) -> Vec<Need> {
    let pinned = config.get("machine").and_then(|setting| main_option(&setting, "type").map(str::to_owned));
    let running = status.and_then(|status| status.running_machine.clone());
    let need = |(name, to_start): (Option<String>, bool)| {
        let name = name.filter(|name| name.contains('.'))?;
        // Proxmox's own revisions are listed by newer releases only, and `+pve0` never.
        let plain = name.split('+').next()?;
        let name = if source.offers.has(Facility::Machine, &name) { &name } else { plain };
        // Where its own node lists the others but not this one, no node's list will tell.
        let is_unlisted =
            source.offers.names(Facility::Machine).next().is_some() && !source.offers.has(Facility::Machine, name);
        (!is_unlisted).then(|| Need { to_start, ..Need::new(Facility::Machine, name) })
    };
    [(pinned, true), (running, false)].into_iter().filter_map(need).collect()
}

/// Whether a node passes a card's VLAN. A bridge that knows of VLANs drops the others without failing the move.
fn carries(node: &Hardware, card: &str) -> bool {
    let tag = option(card, "tag").and_then(|tag| tag.parse::<u16>().ok());
    let (Some(bridge), Some(tag)) = (option(card, "bridge"), tag.filter(|&tag| tag != 1)) else { return true };
    let holds = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        first.parse().is_ok_and(|first: u16| first <= tag) && last.parse().is_ok_and(|last: u16| tag <= last)
    };
    let ranges = node.offers.names(Facility::Trunk).find_map(|trunk| trunk.strip_prefix(bridge)?.strip_prefix(' '));
    ranges.is_none_or(|ranges| items(ranges).any(holds))
}

/// What Proxmox itself has against the node `host`.
fn objections(guest: &mut Guest, found: &Preconditions, host: &str) {
    for (kind, things) in found.not_allowed_nodes.get(host).into_iter().flatten() {
        let Some(thing) = things.get(0) else { continue };
        let thing = thing.as_str().or_else(|| thing.get("sid").and_then(Value::as_str)).unwrap_or_default();
        let reason = Bar::Objection(one_line(&format!("{}: {thing}", kind.replace(['_', '-'], " "))));
        // A guest in the way may leave, unlike storage or a device that is not there.
        if kind.starts_with("unavailable") { guest.rule_out(host, reason) } else { guest.bar(host, reason) }
    }
    // Older releases leave the list empty for a running VM.
    if !found.allowed_nodes.is_empty() && !found.allowed_nodes.iter().any(|node| node == host) {
        guest.bar(host, Bar::Objection("Proxmox does not allow it".into()));
    }
}
