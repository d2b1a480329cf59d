//! The parts of Proxmox's replies that more than one of the driver's modules read.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::api::Number;

/// An entry of `/cluster/resources`, of a node's list of guests, or a guest's own status.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Resource {
    pub(super) id: String,
    #[serde(rename = "type")]
    pub(super) kind: String,
    pub(super) node: String,
    pub(super) name: Option<String>,
    pub(super) vmid: Number,
    pub(super) status: String,
    pub(super) template: Number,
    /// Of a row of `rrddata`, which has the same figures.
    pub(super) time: Number,
    /// The share of `maxcpu` in use.
    pub(super) cpu: Option<Number>,
    pub(super) maxcpu: Number,
    /// What a node's own list calls `maxcpu`.
    pub(super) cpus: Number,
    pub(super) maxmem: Number,
    pub(super) mem: Number,
    pub(super) memhost: Number,
    /// Of a guest's `rrddata` since Proxmox 9, in percent.
    pub(super) pressurecpusome: Option<Number>,
    /// Of a node's `rrddata`.
    pub(super) memused: Number,
    pub(super) arcsize: Option<Number>,
    pub(super) uptime: Option<Number>,
    pub(super) tags: Option<String>,
    pub(super) pool: Option<String>,
    pub(super) lock: Option<String>,
    pub(super) hastate: Option<String>,
    /// A guest's own status has its HA state in here, as `state`.
    pub(super) ha: Value,
    pub(super) qmpstatus: Option<String>,
    #[serde(rename = "running-machine")]
    pub(super) running_machine: Option<String>,
    pub(super) storage: String,
    pub(super) plugintype: String,
    pub(super) shared: Number,
    pub(super) disk: Number,
    pub(super) maxdisk: Number,
}

/// An entry of `/cluster/status`: the cluster itself, or a member.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Member {
    #[serde(rename = "type")]
    pub(super) kind: String,
    pub(super) name: String,
    pub(super) ip: Option<String>,
    pub(super) quorate: Number,
    pub(super) online: Number,
    pub(super) local: Number,
}

/// An entry of `/nodes/{node}/network`.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Interface {
    pub(super) iface: String,
    #[serde(rename = "type")]
    pub(super) kind: String,
    pub(super) active: Number,
    pub(super) address: Option<String>,
    pub(super) address6: Option<String>,
    pub(super) bridge_vlan_aware: Number,
    pub(super) bridge_vids: Value,
}

/// An entry of `/nodes/{node}/tasks`.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct NodeTask {
    pub(super) upid: String,
    #[serde(rename = "type")]
    pub(super) kind: String,
    /// Its guest, if it has only one.
    pub(super) id: Value,
    pub(super) endtime: Option<Number>,
}

/// An entry of `/cluster/replication`.
#[derive(Debug, Deserialize)]
pub(super) struct Replication {
    pub(super) guest: Number,
    pub(super) target: String,
    pub(super) source: Option<String>,
    pub(super) remove_job: Option<String>,
}

impl Replication {
    /// The node that holds the replica of a guest on `home`. After HA has recovered the guest on the job's target, the
    /// two ends change places only at the job's next run.
    pub(super) fn replica(&self, home: &str) -> &str {
        self.source.as_ref().filter(|_| self.target == home).unwrap_or(&self.target)
    }
}

/// `GET /nodes/{node}/qemu/{vmid}/migrate`.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Preconditions {
    pub(super) allowed_nodes: Vec<String>,
    pub(super) not_allowed_nodes: BTreeMap<String, BTreeMap<String, Value>>,
    pub(super) local_disks: Vec<LocalDisk>,
    pub(super) local_resources: Vec<String>,
    #[serde(rename = "mapped-resources")]
    pub(super) mapped_resources: Vec<String>,
    #[serde(rename = "mapped-resource-info")]
    pub(super) mapped_resource_info: BTreeMap<String, Value>,
    #[serde(rename = "dependent-ha-resources")]
    pub(super) dependent_ha_resources: Vec<String>,
    #[serde(rename = "has-dbus-vmstate")]
    pub(super) carries_connections: Number,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct LocalDisk {
    pub(super) volid: String,
    pub(super) size: Number,
    pub(super) cdrom: Number,
    pub(super) replicate: Option<Number>,
    pub(super) is_vmstate: Number,
    pub(super) referenced_in_snapshot: Value,
}

/// `/nodes/{node}/{qemu,lxc}/{vmid}/config`.
#[derive(Debug, Default, Deserialize)]
pub(super) struct Config(BTreeMap<String, Value>);

impl Config {
    pub(super) fn get(&self, key: &str) -> Option<String> {
        self.0.get(key).map(spelled)
    }

    /// The settings whose key is one of `kinds`, with or without a number: `net0` is of the kind `net`.
    pub(super) fn all<'a>(&'a self, kinds: &'a [&str]) -> impl Iterator<Item = (&'a str, String)> {
        let wanted = |key: &str| kinds.contains(&key.trim_end_matches(|c: char| c.is_ascii_digit()));
        self.0.iter().filter(move |(key, _)| wanted(key)).map(|(key, value)| (key.as_str(), spelled(value)))
    }
}

/// A string or a number, as text.
pub(super) fn spelled(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

/// The value of `key` in a setting such as `virtio,bridge=vmbr0,tag=20`.
pub(super) fn option<'a>(setting: &'a str, key: &str) -> Option<&'a str> {
    setting.split(',').find_map(|part| part.trim().strip_prefix(key)?.strip_prefix('='))
}

/// The same for the one key whose name may be left out.
pub(super) fn main_option<'a>(setting: &'a str, key: &str) -> Option<&'a str> {
    option(setting, key).or_else(|| setting.split(',').find(|part| !part.is_empty() && !part.contains('=')))
}

/// The items of a list, which Proxmox lets users separate in three ways.
pub(super) fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split([',', ';', ' ']).filter(|item| !item.is_empty())
}
