//! The driver's keys in the cluster file, and its entry in the registry.

use std::path::PathBuf;
use std::time::Duration;

use plimsoll_data::Cluster;
use plimsoll_data::cluster::drivers::has_secret;
use plimsoll_http::Trust;
use plimsoll_site::meter::Meter;
use plimsoll_site::{Abilities, DriverError, Hypervisor};
use serde::Deserialize;

use super::api::{PATIENCE, ProxmoxApi};
use super::load::ProxmoxMeter;
use super::{Proxmox, init, power};
use crate::init::{Approach, Introduction};
use crate::registry::{Driver, Platform, of_host, unreachable};
use crate::rest;

pub(crate) const DRIVER: Driver = Driver { key: KEY, check, platform: Some(&ProxmoxVe), switch: Some(power::open) };
const KEY: &str = "proxmox";

/// `[proxmox]`
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Keys {
    /// The base URL of any node, such as `https://pve1:8006`.
    pub(super) url: String,
    /// The same for other nodes, which are used in turn when one does not answer.
    #[serde(default)]
    pub(super) fallback_urls: Vec<String>,
    /// A file that holds `USER@REALM!ID=SECRET`.
    pub(super) token_file: Option<PathBuf>,
    /// An environment variable that holds the same.
    pub(super) token_env: Option<String>,
    /// The certificate of a private CA, in PEM.
    pub(super) ca_file: Option<PathBuf>,
    /// The SHA-256 fingerprints of the nodes' certificates, which are then trusted alone.
    #[serde(default)]
    pub(super) fingerprints: Vec<String>,
}

/// `[host.power]`, which needs no key but its driver.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Switch {
    #[serde(rename = "driver")]
    _driver: String,
}

impl Keys {
    fn of(cluster: &Cluster) -> Result<Option<Self>, String> {
        cluster.drivers.get(KEY).map(|keys| keys.read().map_err(|problem| format!("[{KEY}]: {problem}"))).transpose()
    }

    pub(super) fn api(&self, timeout: Duration) -> Result<ProxmoxApi, DriverError> {
        let trust = Trust { ca_file: self.ca_file.as_deref(), pins: &rest::pins(&self.fingerprints)? };
        let (client, url) = rest::client(&self.url, trust, timeout)?;
        let token = rest::secret(self.token_file.as_deref(), self.token_env.as_deref())?;
        let token = token.ok_or_else(|| DriverError::refused("[proxmox] needs `token_file` or `token_env`"))?;
        let mut api = ProxmoxApi::new(client, url, token.expose())?;
        for url in &self.fallback_urls {
            let (client, url) = rest::client(url, trust, timeout)?;
            api = api.or(client, url);
        }
        Ok(api)
    }

    /// The node that answers at `url`, if one does.
    pub(super) fn local_node(&self) -> Option<String> {
        let api = self.api(PATIENCE).ok()?;
        let members = api.members_at(&api.addresses()[0]).ok()?;
        members.into_iter().find(|member| member.local.is_set()).map(|member| member.name)
    }
}

pub(super) fn api(cluster: &Cluster, timeout: Duration) -> Result<ProxmoxApi, DriverError> {
    Keys::of(cluster).map_err(DriverError::refused)?.ok_or_else(|| unreachable("any host"))?.api(timeout)
}

fn check(cluster: &Cluster) -> Result<(), String> {
    let keys = Keys::of(cluster)?;
    if let Some(Keys { token_file, token_env, .. }) = &keys {
        has_secret("token", token_file.is_some(), token_env.is_some())?;
    }
    for host in &cluster.hosts {
        if host.drivers.contains_key(KEY) {
            return Err(of_host(host)("[proxmox] is for the whole cluster, and belongs in no [[host]]".into()));
        }
        if let Some(switch) = host.power.as_ref().filter(|_| host.is_switched_by(KEY)) {
            switch.read::<Switch>().map_err(of_host(host))?;
            if keys.is_none() {
                return Err(of_host(host)("it is switched through Proxmox, but there is no [proxmox]".into()));
            }
        }
    }
    Ok(())
}

struct ProxmoxVe;

fn nodes(cluster: &Cluster) -> Vec<String> {
    cluster.hosts.iter().map(|host| host.name.clone()).collect()
}

impl Platform for ProxmoxVe {
    fn title(&self) -> &'static str {
        "Proxmox"
    }

    fn abilities(&self) -> Abilities {
        Abilities { votes: true, keeps_history: true, labels_guests: true }
    }

    fn keys(&self) -> &'static str {
        "[proxmox]"
    }

    fn is_named(&self, cluster: &Cluster) -> bool {
        cluster.drivers.contains_key(KEY)
    }

    fn open(&self, cluster: &Cluster) -> Result<Box<dyn Hypervisor + Send>, DriverError> {
        let mut driver = Proxmox::new(api(cluster, cluster.acting.request_timeout())?, nodes(cluster));
        driver.needs_pools = cluster.groups().any(|rule| !rule.pools.is_empty());
        driver.rules = cluster.rules.clone();
        driver.pins = rest::pins(Keys::of(cluster).iter().flatten().flat_map(|keys| &keys.fingerprints))?;
        Ok(Box::new(driver))
    }

    fn meter(&self, cluster: &Cluster, timeout: Duration) -> Result<Box<dyn Meter>, DriverError> {
        Ok(Box::new(ProxmoxMeter::new(api(cluster, timeout)?, nodes(cluster))))
    }

    fn examples(&self) -> &'static [&'static str] {
        &[
            "plimsoll init https://pve1:8006                    prints the commands that make a Proxmox token",
            "plimsoll init https://pve1:8006 --token-file pve.token --ca-file pve-root-ca.pem",
        ]
    }

    fn knows(&self, address: &str, _: &Approach) -> bool {
        address.split_once("://").is_none_or(|(scheme, _)| ["http", "https"].contains(&&*scheme.to_lowercase()))
    }

    fn introduce(&self, approach: &Approach) -> Result<Introduction, DriverError> {
        init::introduce(approach)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_node_is_switched_only_through_an_api_that_the_file_names() {
        let cluster = "[[host]]\nname = 'a'\ncores = 8\npower = { driver = 'proxmox' }".parse().unwrap();
        assert!(super::check(&cluster).unwrap_err().contains("there is no [proxmox]"));
    }
}
