//! Requests to the Proxmox VE API, and the parts of its replies that we read.
//! The API is written in Perl, so a number may come as a string and a truth value as a number.

use std::collections::BTreeMap;

use reqwest::blocking::{Client, RequestBuilder};
use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Method, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{DriverError, rest};

#[derive(Clone)]
pub(crate) struct ProxmoxApi {
    client: Client,
    url: Url,
    authorization: HeaderValue,
}

#[derive(Deserialize)]
struct Reply<T> {
    data: T,
}

impl ProxmoxApi {
    /// `token` is `USER@REALM!ID=SECRET`.
    pub(crate) fn new(client: Client, url: Url, token: &str) -> Result<Self, DriverError> {
        let token = token.strip_prefix("PVEAPIToken=").unwrap_or(token);
        let mut authorization = HeaderValue::try_from(format!("PVEAPIToken={token}"))
            .ok()
            .filter(|_| ['@', '!', '='].iter().all(|&mark| token.contains(mark)))
            .ok_or_else(|| DriverError::Refused("the Proxmox token must read USER@REALM!ID=SECRET".into()))?;
        authorization.set_sensitive(true);
        Ok(Self { client, url, authorization })
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, path: &[&str], query: &[(&str, &str)]) -> Result<T, DriverError> {
        self.call(Method::GET, path, |request| request.query(query))
    }

    pub(crate) fn post<T: DeserializeOwned>(&self, path: &[&str], form: &[(&str, &str)]) -> Result<T, DriverError> {
        self.call(Method::POST, path, |request| request.form(form))
    }

    fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &[&str],
        fill: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<T, DriverError> {
        let mut url = self.url.clone();
        url.set_path("/api2/json");
        url.path_segments_mut().expect("an HTTP address has a path").extend(path);
        let what = format!("Proxmox, {method} /{}", path.join("/"));
        let request = self.client.request(method, url).header(AUTHORIZATION, self.authorization.clone());
        rest::json::<Reply<T>>(fill(request), &what).map(|reply| reply.data)
    }
}

/// A number or a truth value, however it is spelled. Left out, it is zero.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(from = "Value")]
pub(super) struct Number(pub(super) f64);

impl From<Value> for Number {
    fn from(value: Value) -> Self {
        let spelled = || value.as_str()?.parse().ok();
        Self(value.as_f64().or(value.as_bool().map(f64::from)).or_else(spelled).unwrap_or(0.0))
    }
}

impl Number {
    pub(super) fn is_set(self) -> bool {
        self.0 != 0.0
    }
}

/// An entry of `/cluster/resources`, of a node's list of guests, or a guest's own status.
#[derive(Debug, Default, Deserialize)]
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
    pub(super) maxcpu: Number,
    pub(super) maxmem: Number,
    pub(super) lock: Option<String>,
    pub(super) hastate: Option<String>,
    /// A guest's own status has its HA state in here, as `state`.
    pub(super) ha: Value,
}

/// An entry of `/nodes/{node}/disks/list`.
#[derive(Debug, Deserialize)]
pub(super) struct Disk {
    /// Negative unless the disk holds a Ceph OSD.
    pub(super) osdid: Option<Number>,
}

/// An entry of `/nodes/{node}/ceph/mon`.
#[derive(Debug, Deserialize)]
pub(super) struct Monitor {
    pub(super) name: String,
    pub(super) host: Option<String>,
}

/// An entry of `/cluster/status`: the cluster itself, or a member.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Member {
    #[serde(rename = "type")]
    pub(super) kind: String,
    pub(super) name: String,
    pub(super) quorate: Number,
    pub(super) online: Number,
    pub(super) local: Number,
}

/// An entry of `/cluster/config/nodes`.
#[derive(Debug, Deserialize)]
pub(super) struct Voter {
    pub(super) node: String,
    pub(super) quorum_votes: Option<Number>,
}

/// `/nodes/{node}/status`.
#[derive(Debug, Deserialize)]
pub(super) struct NodeStatus {
    pub(super) cpuinfo: CpuInfo,
    pub(super) memory: Memory,
}

#[derive(Debug, Deserialize)]
pub(super) struct CpuInfo {
    pub(super) cpus: Number,
    pub(super) model: String,
    #[serde(default)]
    pub(super) flags: String,
}

#[derive(Debug, Deserialize)]
pub(super) struct Memory {
    pub(super) total: Number,
}

/// `/nodes/{node}/qemu/{vmid}/config`.
#[derive(Debug, Deserialize)]
pub(super) struct Config {
    pub(super) cpu: Option<String>,
    pub(super) affinity: Option<String>,
    pub(super) lock: Option<String>,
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
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct LocalDisk {
    pub(super) volid: String,
}

/// `/nodes/{node}/tasks/{upid}/status`.
#[derive(Debug, Deserialize)]
pub(super) struct TaskStatus {
    pub(super) status: String,
    pub(super) exitstatus: Option<String>,
}
