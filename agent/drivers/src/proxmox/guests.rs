//! Proxmox's guests as its lists show them, and those that a token's lists leave out.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_data::cluster::GuestKind;
use plimsoll_site::{DriverError, Guest, Obstacle, gib, one_line};
use serde::Deserialize;

use super::api::{Number, ProxmoxApi};
use super::replies::{Resource, items};

/// The kind of the guest with this id.
pub(super) fn kind_of(id: &str) -> GuestKind {
    if plimsoll_data::is_container(id) { GuestKind::Container } else { GuestKind::Vm }
}

impl Resource {
    pub(super) fn is_guest(&self) -> bool {
        matches!(&*self.kind, "qemu" | "lxc")
    }

    /// Whether it needs its node: a stopped guest does while it is backed up, cloned or about to start.
    pub(super) fn occupies(&self) -> bool {
        let at_rest = self.status == "stopped" || self.template.is_set();
        let wanted =
            self.hastate.as_deref().is_some_and(|ha| !["stopped", "disabled", "ignored", "error"].contains(&ha));
        !at_rest || wanted || self.lock.as_deref().is_some_and(|lock| lock != "suspended")
    }

    pub(super) fn is_migrating(&self) -> bool {
        let ha = self.hastate.as_deref().or(self.ha["state"].as_str());
        self.lock.as_deref() == Some("migrate") || matches!(ha, Some("migrate" | "relocate"))
    }

    pub(super) fn number(&self) -> String {
        self.vmid.0.to_string()
    }

    pub(super) fn label(&self) -> String {
        self.name.as_deref().map_or_else(|| self.number(), one_line)
    }

    pub(super) fn vcpus(&self) -> u32 {
        (self.maxcpu.0.ceil() as u32).max(1)
    }

    /// Whether its process is so new that pvestatd may still say 0, whatever the load. A migration starts a new one.
    pub(super) fn is_new(&self) -> bool {
        self.uptime.is_some_and(|uptime| uptime.0 < 20.0)
    }

    /// The memory that the guest `id` takes on its host. A container's `mem` is that of its cgroup, but a VM's is its
    /// own report, which says little about the host.
    pub(super) fn used_gib(&self, id: &str) -> Option<f64> {
        let bytes = if kind_of(id) == GuestKind::Container { self.mem } else { self.memhost };
        (bytes.0 > 0.0).then(|| gib(bytes.0))
    }

    /// The guest, with the obstacles that the cluster's list shows.
    pub(super) fn guest(&self) -> Guest {
        let stuck = if self.is_migrating() {
            Some(Obstacle::Migrating)
        } else if let Some(lock) = &self.lock {
            Some(Obstacle::Locked(one_line(lock)))
        } else if self.status != "running" {
            Some(Obstacle::Status(self.status.clone()))
        } else {
            let unsettled = self.hastate.as_deref().filter(|ha| !["started", "ignored"].contains(ha));
            unsettled.map(|ha| Obstacle::HaState(one_line(ha)))
        };
        Guest {
            id: self.id.clone(),
            name: self.label(),
            host: self.node.clone(),
            vcpus: self.vcpus(),
            memory_gib: gib(self.maxmem.0),
            migrating: self.is_migrating(),
            stuck,
            kind: kind_of(&self.id),
            is_template: self.template.is_set(),
            tags: items(self.tags.as_deref().unwrap_or_default()).map(one_line).collect(),
            pool: self.pool.as_deref().map(one_line),
            uptime_seconds: self.uptime.map(|uptime| uptime.0 as u64),
            cores: self.cpu.filter(|_| self.status != "running" || !self.is_new()).map(|share| share.0 * self.maxcpu.0),
            memory_used_gib: self.used_gib(&self.id),
            ..Guest::default()
        }
    }
}

/// A guest made seconds ago has no figures in the cluster's list. Its node knows its size.
pub(super) fn fill_in(api: &ProxmoxApi, resources: &mut [Resource], is_asked: impl Fn(&str) -> bool) {
    let mut lists = BTreeMap::<(String, String), Vec<Resource>>::new();
    let lacks_figures = |entry: &Resource| entry.is_guest() && entry.occupies() && !entry.maxmem.is_set();
    for guest in resources.iter_mut().filter(|entry| lacks_figures(entry) && is_asked(&entry.node)) {
        // A guest that still has no figures afterwards makes its node unknown.
        let ask = || api.get(&["nodes", &guest.node, &guest.kind], &[]).unwrap_or_default();
        let list = lists.entry((guest.node.clone(), guest.kind.clone())).or_insert_with(ask);
        if let Some(own) = list.iter().find(|own| own.vmid.0 == guest.vmid.0) {
            (guest.maxmem, guest.maxcpu, guest.template) = (own.maxmem, own.cpus, own.template);
            (guest.name, guest.status, guest.lock) = (own.name.clone(), own.status.clone(), own.lock.clone());
        }
    }
}

/// What the metrics export shows. Unlike every list of guests, it is not cut down to the token's rights on each.
#[derive(Debug, Default)]
pub(super) struct Export {
    /// The nodes that it covers. One that cannot be reached is left out without a word.
    pub(super) nodes: BTreeSet<String>,
    /// The guests that no list shows. Their host is empty if it cannot be told.
    pub(super) hidden: Vec<Guest>,
}

#[derive(Deserialize)]
struct Metrics {
    data: Vec<Metric>,
}

#[derive(Deserialize)]
struct Metric {
    id: String,
    metric: String,
    #[serde(default)]
    timestamp: Number,
    #[serde(default)]
    value: Number,
}

impl Export {
    pub(super) fn read(api: &ProxmoxApi, resources: &[Resource]) -> Result<Self, DriverError> {
        let ask = |query: &[(&str, &str)]| {
            api.get::<Metrics>(&["cluster", "metrics", "export"], query).map(|all| Self::of(&all.data, resources))
        };
        let mut export = ask(&[])?;
        // Before 9.0.8 no single node can be asked for, and the guest may then be on any.
        for node in &export.nodes {
            if export.hidden.iter().all(|guest| !guest.host.is_empty()) {
                break;
            }
            let Some(own) = ask(&[("node-list", node)]).ok().filter(|own| own.nodes.iter().eq([node])) else { break };
            for guest in export.hidden.iter_mut().filter(|guest| own.hidden.iter().any(|it| it.id == guest.id)) {
                guest.host.clone_from(node);
            }
        }
        Ok(export)
    }

    /// A row names no node. Among rows of one time, each node's own come just before those of its guests.
    fn of(rows: &[Metric], resources: &[Resource]) -> Self {
        let listed: BTreeMap<&str, &str> = resources.iter().map(|entry| (&*entry.id, &*entry.node)).collect();
        let (mut nodes, mut node) = (BTreeSet::new(), "");
        let mut in_order = rows.iter().all(|row| row.timestamp.0 == rows[0].timestamp.0);
        let mut hidden = BTreeMap::<&str, (&str, BTreeMap<&str, f64>)>::new();
        for row in rows {
            match (row.id.split_once('/'), listed.get(&*row.id)) {
                (Some(("node", name)), _) => {
                    node = name;
                    nodes.insert(name.to_owned());
                }
                (Some(("qemu" | "lxc", _)), Some(home)) => in_order &= *home == node,
                (Some(("qemu" | "lxc", _)), None) => {
                    hidden.entry(&row.id).or_insert((node, BTreeMap::new())).1.insert(&row.metric, row.value.0);
                }
                _ => {}
            }
        }
        let guest = |(id, (node, figures)): (&str, (&str, BTreeMap<&str, f64>))| {
            let figure = |metric| figures.get(metric).copied();
            Guest {
                id: one_line(id),
                name: one_line(id),
                host: if in_order { node.to_owned() } else { String::new() },
                vcpus: (figure("cpu_max").unwrap_or(1.0).ceil() as u32).max(1),
                memory_gib: gib(figure("mem_total").unwrap_or(0.0)),
                uptime_seconds: figure("uptime").map(|uptime| uptime as u64),
                cores: figure("cpu_current").zip(figure("cpu_max")).map(|(share, cpus)| share * cpus),
                stuck: Some(Obstacle::Hidden),
                kind: kind_of(id),
                ..Guest::default()
            }
        };
        Self { nodes, hidden: hidden.into_iter().map(guest).collect() }
    }
}

/// What to do about a hidden guest.
pub(super) fn remedy(guest: &Guest) -> String {
    let number = guest.id.split_once('/').unwrap_or_default().1;
    format!("a role on /vms/{number} or on its pool replaces the inherited ones, so add VM.Audit there")
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_stopped_guest_occupies_its_node_only_while_it_is_worked_on() {
        let occupies = |fields| from_value::<Resource>(fields).unwrap().occupies();
        assert!(!occupies(json!({"status": "stopped"})));
        assert!(!occupies(json!({"status": "unknown", "template": 1})));
        assert!(occupies(json!({"status": "stopped", "lock": "backup"})));
        assert!(occupies(json!({"status": "stopped", "hastate": "started"})));
        assert!(occupies(json!({})));
    }

    #[test]
    fn a_hidden_guests_node_is_told_from_the_order_only_while_the_other_guests_bear_that_out() {
        let resources = [Resource { id: "qemu/1".into(), node: "a".into(), ..Resource::default() }];
        let host = |ids: [&str; 4], late: &str| {
            let timestamp = |id| Number(f64::from(u8::from(id == late)));
            let rows = ids.map(|id| Metric {
                id: id.into(),
                metric: "uptime".into(),
                timestamp: timestamp(id),
                value: Number(9.0),
            });
            Export::of(&rows, &resources).hidden.remove(0).host
        };
        assert_eq!(host(["node/a", "qemu/1", "node/b", "qemu/2"], ""), "b");
        assert_eq!(host(["node/a", "qemu/1", "node/b", "qemu/2"], "qemu/2"), "");
        assert_eq!(host(["node/a", "node/b", "qemu/1", "qemu/2"], ""), "");
    }
}
