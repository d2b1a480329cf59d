//! A mock of the Proxmox VE API, in the shapes of replies recorded from its own code, with a cluster file, a trace and models to match.
//! Like the real one it refuses unknown parameters, and what the token may not do.
//! Its time passes by requests, so a busy machine changes nothing.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::{Arc, Mutex, MutexGuard};

use jiff::Timestamp;
use plimsoll_tests::{Run, Sandbox};
use serde_json::{Value, json};

use crate::server::{Call, Running, Server};

pub(crate) const SECRET: &str = "0ddba11-5ec2e7";
/// The flags that take forecasts from the files of a [`Site`].
pub(crate) const FILES: &str = "--cluster cluster.toml --trace trace.csv --models models.json";
const GIB: u64 = 1 << 30;
const RIGHTS: [&str; 8] = [
    "Datastore.Audit",
    "Mapping.Audit",
    "Pool.Audit",
    "SDN.Audit",
    "Sys.Audit",
    "Sys.PowerMgmt",
    "VM.Audit",
    "VM.Migrate",
];
const FLAGS: &str = "fpu sse sse2 pni ssse3 fma sse4_1 sse4_2 movbe popcnt aes xsave avx f16c abm bmi1 avx2 bmi2";

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Fate {
    #[default]
    Lands,
    /// It goes on until the test gives it another fate.
    Hangs,
    /// The task of an HA guest ends once the request is queued. The real move then fails.
    HaFails,
    /// The target cannot start it, for want of a bridge. Only the task's log says so.
    IsTurnedAway,
}

#[derive(Clone, Default)]
pub(crate) struct Vm {
    pub(crate) node: String,
    pub(crate) name: String,
    /// Its steady load, in cores.
    pub(crate) load: f64,
    pub(crate) gib: u64,
    /// Fields laid over its entry in the lists, over its configuration, and over its preconditions.
    pub(crate) listed: Value,
    pub(crate) config: Value,
    pub(crate) preconditions: Value,
    pub(crate) fate: Fate,
    /// Its target, and the requests left until the move ends.
    pub(crate) moving: Option<(String, u32)>,
}

/// When, around a request for a change, `apply` is killed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Moment {
    BeforeItTakesEffect,
    BeforeTheAnswer,
    AtTheNextRequest,
}

#[derive(Default)]
pub(crate) struct Pve {
    /// Whether each node is online. The first serves the API.
    pub(crate) nodes: BTreeMap<String, bool>,
    pub(crate) vms: BTreeMap<u32, Vm>,
    pub(crate) ha_maintenance: Option<String>,
    /// Under `shutdown_policy=migrate`, a node that is off is in HA maintenance too.
    pub(crate) migrates_at_shutdown: bool,
    /// The token's rights, if they are not those of the documented token that acts.
    pub(crate) granted: Option<Vec<String>>,
    /// For so many looks at the cluster's list, the storage of a woken node is unknown.
    pub(crate) storage_lag: u32,
    /// The looks that are left of that.
    pub(crate) lagging: BTreeMap<String, u32>,
    /// The nodes that each have an OSD and a monitor, for a pool of three copies that needs two.
    pub(crate) ceph: Vec<&'static str>,
    pub(crate) noout: bool,
    /// The GiB in use on each node that uses other than 8.
    pub(crate) used: BTreeMap<String, u64>,
    /// Of every node.
    pub(crate) uptime: u32,
    /// Answers that replace the mock's own, by path.
    pub(crate) canned: BTreeMap<String, Value>,
    /// The questions that fail, by path, each with its status and message.
    pub(crate) refused: BTreeMap<String, (u16, &'static str)>,
    /// The nodes that run release 8, where the others run 9. The first node's release decides for the cluster.
    pub(crate) old: Vec<&'static str>,
    /// The parameters of each request to migrate, without the target.
    pub(crate) migrations: Vec<String>,
    /// Every change that was asked for and taken.
    pub(crate) changes: Vec<String>,
    /// The process to kill, around the change of this number.
    pub(crate) victim: Option<(Running, usize, Moment)>,
}

fn overlaid(mut base: Value, extra: &Value) -> Value {
    base.as_object_mut().unwrap().extend(extra.as_object().cloned().unwrap_or_default());
    base
}

impl Pve {
    /// Nodes `pve1` and up, each of 16 CPUs and 64 GiB, and VMs 100 and up, each of 8 vCPUs and 4 GiB.
    pub(crate) fn new(nodes: usize, vms: &[(&str, &str, f64)]) -> Self {
        let vm = |&(name, node, load): &(&str, &str, f64)| Vm {
            name: name.into(),
            node: node.into(),
            load,
            gib: 4,
            ..Vm::default()
        };
        let nodes = (1..=nodes).map(|n| (format!("pve{n}"), true)).collect();
        Self { nodes, vms: (100..).zip(vms.iter().map(vm)).collect(), ..Self::default() }
    }

    pub(crate) fn vm(&mut self, name: &str) -> &mut Vm {
        self.vms.values_mut().find(|vm| vm.name == name).unwrap()
    }

    pub(crate) fn offline(&self) -> Vec<String> {
        self.nodes.iter().filter(|(_, online)| !**online).map(|(name, _)| name.clone()).collect()
    }

    fn used(&self, node: &str) -> u64 {
        self.used.get(node).unwrap_or(&8) * GIB
    }

    fn is_old(&self, node: &str) -> bool {
        self.old.contains(&node)
    }

    fn entry(&self, id: u32) -> Value {
        let vm = &self.vms[&id];
        let kind = vm.listed["type"].as_str().unwrap_or("qemu");
        let mut entry = json!({
            "id": format!("{kind}/{id}"), "type": kind, "vmid": id, "name": vm.name, "node": vm.node, "template": 0,
            "status": "running", "cpu": vm.load / 8.0, "maxcpu": 8, "mem": GIB, "maxmem": vm.gib * GIB, "uptime": 900_000,
        });
        if !self.is_old(&vm.node) {
            entry["memhost"] = json!(vm.gib * GIB / 2);
        }
        match (vm.fate, &vm.moving) {
            (Fate::HaFails, moving) => entry["hastate"] = json!(if moving.is_some() { "migrate" } else { "started" }),
            (_, Some(_)) => entry["lock"] = json!("migrate"),
            _ => {}
        }
        overlaid(
            overlaid(entry, &vm.listed),
            &if self.nodes[&vm.node] { Value::Null } else { json!({"status": "unknown"}) },
        )
    }

    /// A guest as its own node describes it.
    fn own_status(&self, id: u32) -> Value {
        let mut entry = overlaid(self.entry(id), &json!({"cpus": 8}));
        entry
            .as_object_mut()
            .unwrap()
            .retain(|key, _| !["id", "type", "node", "maxcpu", "hastate"].contains(&key.as_str()));
        entry
    }

    /// An ACL hides a guest whose entry has `hidden` from every list.
    fn visible(&self) -> impl Iterator<Item = u32> {
        self.vms.iter().filter(|(_, vm)| vm.listed["hidden"].is_null()).map(|(&id, _)| id)
    }

    fn resources(&self) -> Value {
        let node = |(name, &online): (&String, &bool)| {
            let is_held = self.ha_maintenance.as_ref() == Some(name) || !online && self.migrates_at_shutdown;
            let ha = if is_held { "maintenance" } else { "online" };
            let status = if online { "online" } else { "offline" };
            let state =
                if online && self.lagging.get(name).is_none_or(|&left| left == 0) { "available" } else { "unknown" };
            let node =
                json!({"id": format!("node/{name}"), "type": "node", "node": name, "status": status, "hastate": ha});
            let size = json!({"maxcpu": 16, "maxmem": 64 * GIB, "mem": self.used(name)});
            let storage = |(storage, shared): (&str, u8)| {
                json!({"id": format!("storage/{name}/{storage}"), "type": "storage", "node": name, "storage": storage,
                       "shared": shared, "status": state, "disk": 200 * GIB, "maxdisk": 1000 * GIB})
            };
            [overlaid(node, if online { &size } else { &Value::Null }), storage(("nfs", 1)), storage(("local-lvm", 0))]
        };
        self.visible().map(|id| self.entry(id)).chain(self.nodes.iter().flat_map(node)).collect()
    }

    /// The rows of the nodes that are online, by time. Each node reports at its own, and its guests a little later.
    fn export(&self, only: Option<&String>) -> Value {
        let row =
            |id: Value, metric, value: Value| json!({"id": id, "metric": metric, "type": "gauge", "value": value});
        let mut rows = Vec::new();
        for (node, time) in
            self.nodes.keys().zip(0..).filter(|(node, _)| self.nodes[*node] && only.is_none_or(|it| it == *node))
        {
            let at = |row, time: u32| overlaid(row, &json!({"timestamp": time}));
            rows.push(at(row(json!(format!("node/{node}")), "uptime", json!(900_000)), 2 * time));
            for entry in self.vms.keys().map(|&id| self.entry(id)).filter(|entry| entry["node"] == *node) {
                let metrics =
                    [("uptime", "uptime"), ("cpu_current", "cpu"), ("cpu_max", "maxcpu"), ("mem_total", "maxmem")];
                rows.extend(
                    metrics.map(|(metric, key)| at(row(entry["id"].clone(), metric, entry[key].clone()), 2 * time + 3)),
                );
            }
        }
        rows.sort_by_key(|row| row["timestamp"].as_u64());
        json!({ "data": rows })
    }

    fn rights(&self) -> Vec<String> {
        self.granted.clone().unwrap_or_else(|| RIGHTS.map(String::from).into())
    }

    fn ceph(&self, kind: &str) -> Value {
        let each = |entry: &dyn Fn(&str, bool) -> Value| {
            Value::from_iter(self.ceph.iter().map(|&node| entry(node, self.nodes[node])))
        };
        let osd = |node: &str, is_up| {
            let osd = json!({"type": "osd", "host": node, "in": 1, "status": if is_up { "up" } else { "down" }});
            json!({"type": "host", "name": node, "children": [osd]})
        };
        match kind {
            "osd" => json!({"root": {"children": [{"type": "root", "children": each(&osd)}]}}),
            "mon" => each(&|node, is_up| json!({"name": node, "host": node, "quorum": is_up})),
            "pool" => json!([{"pool_name": "vms", "size": 3, "min_size": 2}]),
            "status" if self.ceph.iter().any(|&node| !self.nodes[node]) => {
                json!({"health": {"status": "HEALTH_WARN", "checks": {"OSD_DOWN": {}, "PG_DEGRADED": {}}}})
            }
            "status" if self.noout => json!({"health": {"status": "HEALTH_WARN", "checks": {"OSDMAP_FLAGS": {}}}}),
            "status" => json!({"health": {"status": "HEALTH_OK", "checks": {}}}),
            _ => json!([]),
        }
    }

    fn ha_resources(&self) -> Value {
        let managed = self.vms.keys().filter(|&&id| !self.entry(id)["hastate"].is_null());
        managed.map(|id| json!({"sid": format!("vm:{id}"), "type": "vm", "state": "started"})).collect()
    }

    fn status(&self, door: u32) -> Value {
        let quorate = u8::from(2 * self.offline().len() < self.nodes.len());
        let cluster =
            json!({"type": "cluster", "id": "cluster", "name": "lab", "nodes": self.nodes.len(), "quorate": quorate});
        let node = |((name, &online), id): ((&String, &bool), u32)| {
            json!({"type": "node", "id": format!("node/{name}"), "name": name, "nodeid": id,
                   "online": u8::from(online), "local": u8::from(id == door)})
        };
        std::iter::once(cluster).chain(self.nodes.iter().zip(1..).map(node)).collect()
    }

    fn pass_time(&mut self) {
        for vm in self.vms.values_mut().filter(|vm| vm.fate != Fate::Hangs) {
            vm.moving.iter_mut().for_each(|(_, left)| *left -= 1);
            if let Some((target, _)) = vm.moving.take_if(|(_, left)| *left == 0).filter(|_| vm.fate == Fate::Lands) {
                vm.node = target;
            }
        }
    }

    /// Answers as the node of this number.
    fn answer(&mut self, call: &Call, door: u32) -> (u16, Value) {
        if call.authorization != format!("PVEAPIToken=plimsoll@pve!pilot={SECRET}") {
            return (401, json!({"data": null, "message": format!("bad token {}", call.authorization)}));
        }
        let (is_change, number) = (call.method == "POST", self.changes.len());
        let fatal = self.victim.take_if(|(_, at, moment)| match moment {
            Moment::AtTheNextRequest => number > *at,
            _ => is_change && number == *at,
        });
        if fatal.map(|(_, _, moment)| moment) == Some(Moment::BeforeItTakesEffect) {
            return (500, Value::Null);
        }
        self.pass_time();
        let path = call.path.strip_prefix("/api2/json/").unwrap_or_default();
        let canned = self.canned.get(path).filter(|_| !is_change).cloned();
        let set = self.refused.get(path).map(|&refusal| Err(refusal)).or(canned.map(Ok));
        match set.unwrap_or_else(|| self.route(call, &path.split('/').collect::<Vec<_>>(), door)) {
            Ok(data) => (200, json!({ "data": data })),
            Err((status, message)) => (status, json!({ "data": null, "message": message })),
        }
    }

    fn route(&mut self, call: &Call, path: &[&str], door: u32) -> Result<Value, (u16, &'static str)> {
        let given: Vec<String> = call.parameters.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let given: Vec<&str> = given.iter().map(String::as_str).collect();
        if let ["nodes", node, rest @ ..] = path {
            if self.nodes.get(*node) != Some(&true) && rest != ["wakeonlan"] {
                return Err((595, "No route to host"));
            }
            if let ["qemu", id, ..] = rest
                && id.parse().ok().and_then(|id| self.vms.get(&id)).is_none_or(|vm| vm.node != *node)
            {
                return Err((500, "Configuration file does not exist"));
            }
        }
        let right = match (&*call.method, path) {
            (_, [.., "migrate"]) => Some("VM.Migrate"),
            ("POST", _) => Some("Sys.PowerMgmt"),
            ("PUT", _) => Some("Sys.Modify"),
            _ => None,
        };
        if right.is_some_and(|right| !self.rights().contains(&right.into())) {
            return Err((403, "Permission check failed"));
        }
        let id = || path[3].parse::<u32>().unwrap();
        Ok(match (&*call.method, path, &*given) {
            ("GET", ["access", "permissions"], [_]) => {
                json!({ &call.parameters["path"]: BTreeMap::from_iter(self.rights().into_iter().map(|right| (right, 1))) })
            }
            ("GET", ["cluster", "status"], []) => self.status(door),
            ("GET", ["cluster", "metrics", "export"], []) => self.export(None),
            ("GET", ["cluster", "metrics", "export"], [_]) if !self.is_old("pve1") => {
                self.export(call.parameters.get("node-list"))
            }
            ("GET", ["cluster", "ha", "status", "current"], []) => json!([{"id": "fencing", "armed-state": "armed"}]),
            ("GET", ["cluster", "ha", "status", "manager_status"], []) => {
                let asked = self.ha_maintenance.iter().map(|node| (node, json!({"maintenance": 1})));
                json!({"manager_status": {"node_request": BTreeMap::from_iter(asked)}})
            }
            ("GET", ["cluster", "ceph", "flags", "noout"], []) => json!(self.noout),
            ("PUT", ["cluster", "ceph", "flags", "noout"], [value @ ("value=0" | "value=1")]) => {
                self.noout = *value == "value=1";
                self.changes.push(format!("noout {}", self.noout));
                Value::Null
            }
            ("GET", ["nodes", node, "ceph", kind], []) if self.ceph.contains(node) => self.ceph(kind),
            ("GET", ["nodes", _, "replication"], []) => json!([]),
            ("GET", ["cluster", "config", "qdevice"], []) => json!({}),
            ("GET", ["cluster", "replication" | "backup"] | ["cluster", "sdn", "zones"], []) => json!([]),
            ("GET", ["cluster", "ha", "resources"], []) => self.ha_resources(),
            ("GET", ["cluster", "ha", "rules"], []) if self.is_old("pve1") => return Err((501, "not implemented")),
            ("GET", ["cluster", "ha", "groups"], []) if !self.is_old("pve1") => {
                return Err((500, "cannot index groups: ha groups have been migrated to rules"));
            }
            ("GET", ["cluster", "ha", "rules" | "groups"], []) | ("GET", ["nodes", _, "tasks"], _) => json!([]),
            ("GET", ["storage"], []) => json!([
                {"storage": "nfs", "type": "nfs", "shared": 1, "server": "192.0.2.30"},
                {"storage": "local-lvm", "type": "lvmthin"},
            ]),
            ("GET", ["nodes", _, "network"], [] | ["type=any_bridge"]) => {
                json!([{"iface": "vmbr0", "type": "bridge", "active": 1, "autostart": 1}])
            }
            ("GET", ["nodes", node, "capabilities", "qemu", "machines"], []) => {
                let versions = &["10.1", "9.2+pve1", "9.2"][usize::from(self.is_old(node))..];
                versions
                    .iter()
                    .map(|version| json!({"id": format!("pc-i440fx-{version}"), "version": version}))
                    .collect()
            }
            ("GET", ["nodes", node, "capabilities", "qemu", "migration"], []) => {
                if self.is_old(node) {
                    return Err((501, "not implemented"));
                }
                json!({"has-dbus-vmstate": true})
            }
            ("GET", ["cluster", "options"], []) => json!({"keyboard": "en-us", "crs": {"ha": "basic"}}),
            ("GET", ["cluster", "resources"], []) => {
                self.lagging.values_mut().for_each(|left| *left = left.saturating_sub(1));
                self.resources()
            }
            ("GET", ["cluster", "config", "nodes"], []) => {
                self.nodes.keys().map(|name| json!({"node": name, "name": name, "quorum_votes": "1"})).collect()
            }
            ("GET", ["nodes", node, "status"], []) => json!({
                "cpuinfo": {"cpus": 16, "cores": 8, "sockets": 1, "model": "AMD EPYC 7232P", "flags": FLAGS},
                "memory": {"total": 64 * GIB, "used": self.used(node), "free": 64 * GIB - self.used(node)}, "uptime": self.uptime,
            }),
            ("GET", ["nodes", _, "config"], []) => json!({"wakeonlan": "02:00:00:00:00:01"}),
            ("GET", ["nodes", _, "disks", "list"], ["include-partitions=1", "skipsmart=1"]) => {
                json!([{"devpath": "/dev/sda", "gpt": 1, "mounted": 1, "size": 480 * GIB, "osdid": -1, "osdid-list": null}])
            }
            ("GET", ["nodes", _, "ceph", _], []) => return Err((500, "binary not installed: /usr/bin/ceph-mon")),
            ("GET", ["nodes", node, kind @ ("qemu" | "lxc")], []) => {
                let here = self.visible().filter(|&id| self.vms[&id].node == *node && self.entry(id)["type"] == *kind);
                here.map(|id| self.own_status(id)).collect()
            }
            ("GET", ["nodes", node, "qemu" | "lxc", _, "status", "current"], []) => {
                let machine = if self.is_old(node) { "pc-i440fx-9.2+pve0" } else { "pc-i440fx-10.1+pve0" };
                let state = &self.entry(id())["hastate"];
                let ha = if state.is_null() { json!({"managed": 0}) } else { json!({"managed": 1, "state": state}) };
                overlaid(json!({"ha": ha, "qmpstatus": "running", "running-machine": machine}), &self.own_status(id()))
            }
            ("GET", ["nodes", _, "qemu" | "lxc", _, "config"], [] | ["current=1"]) => {
                let config = json!({
                    "cores": 8, "cpu": "x86-64-v2-AES", "net0": "virtio=BC:24:11:00:01:00,bridge=vmbr0",
                    "scsi0": format!("nfs:{0}/vm-{0}-disk-0.qcow2,size=32G", id()),
                });
                overlaid(config, &self.vms[&id()].config)
            }
            ("GET", ["nodes", node, "qemu", _, "migrate"], []) => {
                let others: Vec<_> = self.nodes.keys().filter(|other| other != node).collect();
                let free = json!({
                    "running": 1, "allowed_nodes": others, "not_allowed_nodes": {}, "local_disks": [],
                    "local_resources": [], "mapped-resources": [], "mapped-resource-info": {},
                });
                let newer = if self.is_old(node) { Value::Null } else { json!({"has-dbus-vmstate": 1}) };
                overlaid(overlaid(free, &newer), &self.vms[&id()].preconditions)
            }
            ("GET", ["nodes", node, "tasks", upid, "status"], []) => {
                let vm = &self.vms[&upid.split(':').nth(6).unwrap().parse().unwrap()];
                let runs = vm.moving.is_some() && vm.fate != Fate::HaFails;
                let exit = if vm.fate == Fate::IsTurnedAway { "migration problems" } else { "OK" };
                let state =
                    if runs { json!({"status": "running"}) } else { json!({"status": "stopped", "exitstatus": exit}) };
                overlaid(json!({"upid": upid, "node": node, "type": "qmigrate"}), &state)
            }
            ("GET", ["nodes", _, "tasks", _, "log"], ["limit=0"]) => {
                let target = self.changes.last().unwrap().rsplit(' ').next().unwrap();
                let lines = [
                    "starting migration of VM",
                    &format!("[{target}] bridge 'vmbr0' does not exist"),
                    "ERROR: online migrate failure - remote command failed with exit code 255",
                    "ERROR: migration finished with problems (duration 00:00:03)",
                ];
                lines
                    .iter()
                    .zip(1..)
                    .map(|(line, n)| json!({"n": n, "t": format!("2026-09-21 14:15:02 {line}")}))
                    .collect()
            }
            ("POST", ["nodes", node, "qemu", _, "migrate"], ["online=1", target, flags @ ..])
            | ("POST", ["nodes", node, "lxc", _, "migrate"], ["restart=1", target, flags @ ..])
                if target.starts_with("target=")
                    && flags.iter().all(|&flag| {
                        flag == "with-local-disks=1" || flag == "with-conntrack-state=1" && !self.is_old(node)
                    }) =>
            {
                self.migrations.push(flags.join(" "));
                let (vm, target) = (self.vms.get_mut(&id()).unwrap(), &call.parameters["target"]);
                self.changes.push(format!("move {} to {target}", vm.name));
                if vm.moving.is_some() || self.nodes.get(target) != Some(&true) {
                    return Err((500, "VM is locked, or the target is offline"));
                }
                vm.moving = Some((target.clone(), if vm.fate == Fate::HaFails { 9 } else { 3 }));
                json!(format!("UPID:{node}:0000A1B2:0001C3D4:67000000:qmigrate:{}:plimsoll@pve!pilot:", id()))
            }
            ("POST", ["nodes", node, "status"], ["command=shutdown"]) => self.switch(node, false, Value::Null),
            ("POST", ["nodes", node, "wakeonlan"], []) => self.switch(node, true, json!("02:00:00:00:00:01")),
            _ => return Err((400, "Parameter verification failed")),
        })
    }

    fn switch(&mut self, node: &str, on: bool, answer: Value) -> Value {
        if self.nodes.insert(node.into(), on) != Some(on) {
            self.lagging.insert(node.into(), self.storage_lag);
            self.changes.push(format!("{} {node}", if on { "wake" } else { "shut down" }));
        }
        answer
    }
}

/// A mock cluster, and an operator's folder that describes it.
pub(crate) struct Site {
    pub(crate) sandbox: Sandbox,
    pub(crate) pve: Arc<Mutex<Pve>>,
    server: Server,
}

impl Site {
    pub(crate) fn new(pve: Pve) -> Self {
        let pve = Arc::new(Mutex::new(pve));
        let served = Arc::clone(&pve);
        let site = Self {
            sandbox: Sandbox::new(),
            pve,
            server: Server::start(move |call| served.lock().unwrap().answer(call, 1)),
        };
        site.sandbox.write("token", format!("plimsoll@pve!pilot={SECRET}\n"));
        site.configure("", |_| String::new());
        record_history(&site.sandbox, site.pve().vms.values().map(|vm| (&*vm.name, vm.load)));
        site
    }

    pub(crate) fn pve(&self) -> MutexGuard<'_, Pve> {
        self.pve.lock().unwrap()
    }

    /// The API of the node of this number, for as long as the server is kept.
    pub(crate) fn door(&self, number: u32) -> Server {
        let served = Arc::clone(&self.pve);
        Server::start(move |call| served.lock().unwrap().answer(call, number))
    }

    /// Writes the cluster file, with more keys for `[acting]` and for each host.
    pub(crate) fn configure(&self, acting: &str, host: impl Fn(&str) -> String) {
        let mut file = format!("[proxmox]\nurl = '{}'\ntoken_file = 'token'\n", self.server.url());
        writeln!(file, "[acting]\nsettle_seconds = 0.3\n{acting}").unwrap();
        for name in self.pve().nodes.keys() {
            writeln!(file, "[[host]]\nname = '{name}'\ncores = 12\n{}", host(name)).unwrap();
        }
        self.sandbox.write("cluster.toml", file);
    }

    /// Lets every node be switched through the mock.
    pub(crate) fn with_power(self) -> Self {
        self.configure("", |_| "power.driver = 'proxmox'".into());
        self
    }

    /// Runs `plan`, saving to `plan.json`.
    pub(crate) fn plan(&self, flags: &str) -> Run {
        self.sandbox.run(&format!("plan {FILES} -o plan.json {flags}"))
    }

    pub(crate) fn apply(&self) -> Run {
        self.sandbox.run("apply plan.json --yes")
    }

    /// Runs one cycle of the pilot, and returns its log.
    pub(crate) fn pilot(&self, flags: &str) -> String {
        let run = self.sandbox.run(&format!("pilot --once {FILES} {flags}"));
        assert_eq!(run.code, Some(0), "{}", run.stderr);
        run.stderr
    }

    pub(crate) fn changes(&self) -> Vec<String> {
        self.pve().changes.clone()
    }
}

/// Writes two days of each VM's steady load, up to now and by name alone, and fits models to it.
pub(crate) fn record_history<'a>(sandbox: &Sandbox, loads: impl IntoIterator<Item = (&'a str, f64)>) {
    let (mut trace, last) = ("time,vm,cores,vcpus\n".to_owned(), Timestamp::now().as_second() / 300);
    for ((name, load), phase) in loads.into_iter().zip(0..) {
        for ago in (0..600).rev() {
            let time = Timestamp::from_second((last - ago) * 300).unwrap();
            writeln!(trace, "{time},{name},{:.3},8", load + ((ago + phase).pow(2) % 23) as f64 / 500.0).unwrap();
        }
    }
    sandbox.write("trace.csv", trace);
    sandbox.run("fit trace.csv --model ar1 -o models.json").succeeds();
}

#[track_caller]
pub(crate) fn says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "expected `{part}` in:\n{text}");
    }
}
