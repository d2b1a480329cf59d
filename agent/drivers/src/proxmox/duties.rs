//! What a Proxmox cluster needs a node for besides its running guests. A question that fails counts as a duty.

use plimsoll_site::{DriverError, Duty, is_same_machine, one_line};
use serde::Deserialize;
use serde_json::Value;

use super::api::{Number, ProxmoxApi};
use super::ceph;
use super::facts::Facts;
use super::guests::Export;
use super::replies::{Config, Interface, Member, Resource, items};

/// Tasks that only show a guest's screen. They end with the guest's stay on the node.
const CONSOLES: [&str; 2] = ["vncproxy", "spiceproxy"];

const HOLD_A_HIDDEN_GUEST: &str = "hold a guest that the token cannot see";

type Answer = Result<Option<Duty>, DriverError>;

/// An entry of `/storage`.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Storage {
    storage: String,
    #[serde(rename = "type")]
    kind: String,
    disable: Number,
    nodes: Option<String>,
    server: String,
    server2: String,
    portal: String,
    monhost: String,
}

/// The first duty that a question finds. One that fails is a duty too.
fn first_of(questions: &[(&str, &dyn Fn() -> Answer)]) -> Option<Duty> {
    let unanswered = |duty: &str, error| Some(Duty::Unanswered { duty: duty.into(), error });
    questions.iter().find_map(|(duty, ask)| ask().unwrap_or_else(|error| unanswered(duty, error)))
}

impl Storage {
    /// The names or addresses of its servers, without ports.
    fn servers(&self) -> impl Iterator<Item = &str> {
        let lists = [&self.server, &self.server2, &self.portal, &self.monhost];
        lists.into_iter().flat_map(|list| items(list)).map(|server| match server.strip_prefix('[') {
            Some(bracketed) => bracketed.split(']').next().unwrap_or(server),
            None => server.split_once(':').filter(|(_, port)| !port.contains(':')).map_or(server, |(host, _)| host),
        })
    }
}

/// An entry of `/cluster/sdn/zones`.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Zone {
    zone: String,
    exitnodes: String,
}

pub(super) struct Duties<'a> {
    api: &'a ProxmoxApi,
    resources: &'a [Resource],
    facts: &'a Facts,
    export: &'a Result<Export, DriverError>,
    /// The nodes that the API is reached through: two, where there are, so that one may fail.
    doors: Vec<String>,
    storage: Result<Vec<Storage>, DriverError>,
    zones: Result<Option<Vec<Zone>>, DriverError>,
}

impl<'a> Duties<'a> {
    pub(super) fn read(
        api: &'a ProxmoxApi,
        members: &[Member],
        resources: &'a [Resource],
        facts: &'a Facts,
        export: &'a Result<Export, DriverError>,
    ) -> Self {
        let local = |members: &[Member]| members.iter().find(|node| node.local.is_set()).map(|node| node.name.clone());
        let mut doors = Vec::new();
        if api.addresses().len() > 1 {
            for node in api.addresses().iter().filter_map(|address| local(&api.members_at(address).ok()?)) {
                doors.extend((!doors.contains(&node)).then_some(node));
                if doors.len() == 2 {
                    break;
                }
            }
        }
        if doors.len() < 2 {
            doors.extend(local(members));
        }
        let storage = api.get(&["storage"], &[]);
        let zones = api.get_if_known(&["cluster", "sdn", "zones"]);
        Self { api, resources, facts, export, doors, storage, zones }
    }

    /// Why guests on other nodes may stop while this one is down, or why it may not be as empty as it looks.
    pub(super) fn lifeline(&self, node: &Member) -> Option<Duty> {
        let unplaced = self.export.iter().flat_map(|export| &export.hidden).find(|guest| guest.host.is_empty());
        let is_counted = || match self.hidden_guest(&node.name) {
            // A release that has no export cannot be asked at all.
            Err(error) if !error.was_told("not implemented") => Err(error),
            _ => Ok(unplaced.map(|guest| Duty::MayHoldHiddenGuest(guest.id.clone()))),
        };
        first_of(&[("serve storage", &|| self.served_storage(node)), (HOLD_A_HIDDEN_GUEST, &is_counted)])
    }

    /// The first reason why a node must stay on, given its [`lifeline`](Self::lifeline).
    pub(super) fn of(&self, node: &Member, lifeline: Option<&Duty>) -> Option<Duty> {
        let name = node.name.as_str();
        first_of(&[
            (HOLD_A_HIDDEN_GUEST, &|| self.hidden_guest(name)),
            ("hold replicas", &|| self.replica(name)),
            ("serve storage", &|| Ok(lifeline.cloned())),
            ("route for SDN", &|| self.exit(name)),
            ("hold Ceph disks", &|| self.ceph_disks(name)),
            ("run a Ceph service", &|| self.ceph_service(name)),
        ])
    }

    /// The same for what would not last. It must hide no other duty.
    pub(super) fn for_now(&self, name: &str) -> Option<Duty> {
        first_of(&[
            ("hold a guest that HA manages", &|| self.ha_guest(name)),
            ("be running a task", &|| self.task(name)),
            ("hold a guest that starts at boot", &|| self.boot_guest(name)),
        ])
    }

    pub(super) fn door(&self, name: &String) -> Option<Duty> {
        self.doors.contains(name).then(|| Duty::Door("Proxmox".into()))
    }

    fn stopped_on(&self, node: &str) -> impl Iterator<Item = &Resource> {
        self.resources.iter().filter(move |entry| entry.is_guest() && entry.node == node && !entry.occupies())
    }

    fn hidden_guest(&self, node: &str) -> Answer {
        let export = self.export.as_ref().map_err(Clone::clone)?;
        if !export.nodes.contains(node) {
            return Err(DriverError::unconfirmed("Proxmox's metrics leave it out"));
        }
        let guest = export.hidden.iter().find(|guest| guest.host == node || guest.host.is_empty());
        Ok(guest.map(|guest| {
            let duty = if guest.host.is_empty() { Duty::MayHoldHiddenGuest } else { Duty::HiddenGuest };
            duty(guest.id.clone())
        }))
    }

    fn replica(&self, node: &str) -> Answer {
        Ok(self.facts.replication.as_ref().map_err(Clone::clone)?.iter().find_map(|job| {
            let guest = self.resources.iter().find(|entry| entry.is_guest() && entry.vmid.0 == job.guest.0);
            let name = guest.map_or_else(|| job.guest.0.to_string(), Resource::label);
            (job.replica(guest.map_or("", |guest| &guest.node)) == node).then_some(Duty::Replica(name))
        }))
    }

    fn ha_guest(&self, node: &str) -> Answer {
        let ha = self.facts.ha.as_ref().map_err(Clone::clone)?;
        let guest = self.stopped_on(node).find(|guest| ha.fences_for(&guest.id));
        Ok(guest.map(|guest| Duty::Fenced(guest.label())).or(ha.is_disarmed.then_some(Duty::Disarmed)))
    }

    fn task(&self, node: &str) -> Answer {
        let running = self.facts.tasks[node].as_ref().map_err(Clone::clone)?;
        let task = running.iter().find(|task| !CONSOLES.contains(&&*task.kind));
        Ok(task.map(|task| match &*task.kind {
            "vzdump" => Duty::Backup,
            kind => Duty::Task(one_line(kind)),
        }))
    }

    fn boot_guest(&self, node: &str) -> Answer {
        for guest in self.stopped_on(node).filter(|guest| !guest.template.is_set()) {
            let config: Config = self.api.get(&["nodes", node, &guest.kind, &guest.number(), "config"], &[])?;
            if config.get("onboot").is_some_and(|flag| !["0", "false"].contains(&&*flag)) {
                return Ok(Some(Duty::StartsGuest(guest.label())));
            }
        }
        Ok(None)
    }

    fn served_storage(&self, node: &Member) -> Answer {
        let all = self.storage.as_ref().map_err(Clone::clone)?;
        if all.is_empty() {
            // Every cluster has `local`.
            return Err(DriverError::refused("the token sees no storage: grant it Datastore.Audit"));
        }
        let enabled = || all.iter().filter(|storage| !storage.disable.is_set());
        let mut own: Vec<String> = node.ip.iter().chain([&node.name]).cloned().collect();
        if enabled().any(|storage| storage.servers().next().is_some()) {
            let interfaces: Vec<Interface> = self.api.get(&["nodes", &node.name, "network"], &[])?;
            own.extend(interfaces.into_iter().flat_map(|interface| [interface.address, interface.address6]).flatten());
        }
        let is_on_it =
            |storage: &Storage| storage.nodes.as_ref().is_none_or(|nodes| items(nodes).any(|on| on == node.name));
        let serves = |storage: &&Storage| {
            // LINSTOR spreads its volumes over the nodes that use it.
            storage.kind == "drbd" && is_on_it(storage)
                || storage.servers().any(|server| own.iter().any(|own| is_same_machine(own, server)))
        };
        Ok(enabled().find(serves).map(|storage| Duty::Storage(one_line(&storage.storage))))
    }

    fn exit(&self, node: &str) -> Answer {
        let mut zones = self.zones.as_ref().map_err(Clone::clone)?.iter().flatten();
        let zone = zones.find(|zone| items(&zone.exitnodes).any(|exit| exit == node));
        Ok(zone.map(|zone| Duty::Exit(one_line(&zone.zone))))
    }

    /// Ceph's own tree has the OSDs on multipath and iSCSI, and the list of disks those of a Ceph that Proxmox did not set up.
    fn ceph_disks(&self, node: &str) -> Answer {
        let query = [("include-partitions", "1"), ("skipsmart", "1")];
        let disks: Vec<Value> = self.api.get(&["nodes", node, "disks", "list"], &query)?;
        let is_osd = |disk: &Value| !disk["osdid"].is_null() && Number::from(disk["osdid"].clone()).0 >= 0.0;
        let holds = disks.iter().any(is_osd) || ceph::has_disks(self.api, node)?;
        Ok(holds.then_some(Duty::CephDisks))
    }

    fn ceph_service(&self, node: &str) -> Answer {
        for (kind, title) in [("mon", "monitor"), ("mgr", "manager"), ("mds", "metadata server")] {
            if ceph::ask::<Vec<Value>>(self.api, node, kind)?.iter().any(|service| ceph::runs_on(service, node)) {
                return Ok(Some(Duty::CephService(title.into())));
            }
        }
        Ok(None)
    }
}
