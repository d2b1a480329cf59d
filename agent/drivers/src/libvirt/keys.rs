//! The driver's keys in the cluster file, and its entry in the registry.

use std::path::PathBuf;
use std::time::Duration;

use plimsoll_data::Cluster;
use plimsoll_data::cluster::HostSpec;
use plimsoll_data::cluster::drivers::Addresses;
use plimsoll_site::meter::Meter;
use plimsoll_site::{Abilities, DriverError, Hypervisor};
use serde::Deserialize;

use super::load::LibvirtMeter;
use super::{Libvirt, init};
use crate::init::{Approach, Introduction};
use crate::registry::{Driver, Platform, of_host, unreachable};

pub(crate) const DRIVER: Driver = Driver { key: KEY, check, platform: Some(&Daemons), switch: None };
const KEY: &str = "libvirt";

/// `[libvirt]`: how VMs move between libvirt hosts.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Migration {
    /// The folders and storage pools that every host shares. A VM with a disk elsewhere stays put.
    pub(super) shared_storage: Vec<PathBuf>,
    /// The bridges that every host has, for daemons that cannot list theirs.
    pub(super) shared_bridges: Vec<String>,
    /// Further arguments of `virsh migrate`, such as `--tls`.
    pub(super) migrate_flags: Vec<String>,
}

/// `[host.libvirt]`
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Endpoint {
    /// The connection URI, such as `qemu+ssh://h1/system`.
    pub(super) uri: String,
    /// Where migration traffic to this host goes, if not where libvirt would send it.
    pub(super) migrate_uri: Option<String>,
}

fn migration(cluster: &Cluster) -> Result<Migration, String> {
    cluster.drivers.get(KEY).cloned().unwrap_or_default().read().map_err(|problem| format!("[{KEY}]: {problem}"))
}

fn endpoint(host: &HostSpec) -> Result<Option<Endpoint>, String> {
    host.drivers.get(KEY).map(|keys| keys.read().map_err(of_host(host))).transpose()
}

fn check(cluster: &Cluster) -> Result<(), String> {
    let mut taken = Addresses::of("libvirt URI");
    for host in &cluster.hosts {
        if let Some(endpoint) = endpoint(host)? {
            taken.claim(&endpoint.uri, host)?;
        }
    }
    migration(cluster).map(drop)
}

fn open(cluster: &Cluster, timeout: Duration) -> Result<Libvirt, DriverError> {
    let reach = |host: &HostSpec| {
        let endpoint = endpoint(host).map_err(DriverError::refused)?;
        Ok((host.name.clone(), endpoint.ok_or_else(|| unreachable(&host.name))?))
    };
    let endpoints = cluster.hosts.iter().map(reach).collect::<Result<_, DriverError>>()?;
    let mut driver = Libvirt::new(endpoints, migration(cluster).map_err(DriverError::refused)?, timeout);
    driver.may_copy_disks = cluster.rules.move_local_disks;
    Ok(driver)
}

struct Daemons;

impl Platform for Daemons {
    fn title(&self) -> &'static str {
        "libvirt"
    }

    fn abilities(&self) -> Abilities {
        Abilities::default()
    }

    fn keys(&self) -> &'static str {
        "[host.libvirt] to every host"
    }

    fn is_named(&self, cluster: &Cluster) -> bool {
        cluster.hosts.iter().any(|host| host.drivers.contains_key(KEY))
    }

    /// A URI that names no server also gives the host away from inside a container, which has a name of its own.
    fn is_local(&self, host: &HostSpec) -> bool {
        let uri = host.drivers.get(KEY).and_then(|keys| keys.text("uri"));
        uri.and_then(|uri| uri.split_once("://")).is_some_and(|(_, rest)| rest.starts_with('/'))
    }

    fn open(&self, cluster: &Cluster) -> Result<Box<dyn Hypervisor + Send>, DriverError> {
        Ok(Box::new(open(cluster, cluster.acting.request_timeout())?))
    }

    fn meter(&self, cluster: &Cluster, timeout: Duration) -> Result<Box<dyn Meter>, DriverError> {
        Ok(Box::new(LibvirtMeter::new(open(cluster, timeout)?)))
    }

    fn examples(&self) -> &'static [&'static str] {
        &["plimsoll init qemu+ssh://root@h{1..30}/system --shared-storage /mnt/vms    libvirt; NAME=URI renames a host"]
    }

    fn knows(&self, address: &str, _: &Approach) -> bool {
        address.split_once("://").is_some_and(|(scheme, _)| !["http", "https"].contains(&&*scheme.to_lowercase()))
    }

    fn introduce(&self, approach: &Approach) -> Result<Introduction, DriverError> {
        init::introduce(approach)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_behind_a_local_uri_is_our_own() {
        let is_local = |uri: &str| {
            let cluster: Cluster =
                format!("host = [{{ name = 'h', cores = 1, libvirt.uri = '{uri}' }}]").parse().unwrap();
            crate::platform(&cluster).unwrap().is_local(&cluster.hosts[0])
        };
        assert_eq!(["qemu:///system", "qemu+ssh://h4.invalid/system"].map(is_local), [true, false]);
    }
}
