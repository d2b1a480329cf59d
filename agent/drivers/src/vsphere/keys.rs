//! The driver's keys in the cluster file, and its entry in the registry.

use std::path::PathBuf;
use std::time::Duration;

use plimsoll_data::Cluster;
use plimsoll_data::cluster::drivers::has_secret;
use plimsoll_site::meter::Meter;
use plimsoll_site::{Abilities, DriverError, Hypervisor, Limits};
use serde::Deserialize;

use super::load::VsphereMeter;
use super::session::Vcenter;
use super::{Vsphere, init};
use crate::init::{Approach, Introduction};
use crate::registry::{Driver, Platform, of_host, unreachable};

pub(crate) const DRIVER: Driver = Driver { key: KEY, check, platform: Some(&VmwareVsphere), switch: None };
const KEY: &str = "vsphere";

/// `[vsphere]`
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Keys {
    /// Such as `https://vcenter`.
    pub(super) url: String,
    pub(super) user: String,
    pub(super) password_file: Option<PathBuf>,
    pub(super) password_env: Option<String>,
    /// The certificate of vCenter's CA, in PEM.
    pub(super) ca_file: Option<PathBuf>,
    /// The SHA-256 fingerprint of its own certificate, which is then trusted alone.
    pub(super) fingerprint: Option<String>,
}

fn keys(cluster: &Cluster) -> Result<Option<Keys>, String> {
    cluster.drivers.get(KEY).map(|keys| keys.read().map_err(|problem| format!("[{KEY}]: {problem}"))).transpose()
}

fn vcenter(cluster: &Cluster, timeout: Duration) -> Result<Vcenter, DriverError> {
    Vcenter::new(&keys(cluster).map_err(DriverError::refused)?.ok_or_else(|| unreachable("any host"))?, timeout)
}

fn check(cluster: &Cluster) -> Result<(), String> {
    if let Some(host) = cluster.hosts.iter().find(|host| host.drivers.contains_key(KEY)) {
        return Err(of_host(host)("[vsphere] is for the whole file, and belongs in no [[host]]".into()));
    }
    let Some(keys) = keys(cluster)? else { return Ok(()) };
    has_secret("password", keys.password_file.is_some(), keys.password_env.is_some())?;
    match cluster.hosts.iter().find(|host| host.power.is_some()) {
        Some(host) => Err(of_host(host)("Plimsoll switches no vSphere host off; take out its [host.power]".into())),
        None => Ok(()),
    }
}

struct VmwareVsphere;

impl Platform for VmwareVsphere {
    fn title(&self) -> &'static str {
        "vSphere"
    }

    fn abilities(&self) -> Abilities {
        Abilities { votes: false, keeps_history: true, labels_guests: false }
    }

    fn keys(&self) -> &'static str {
        "[vsphere]"
    }

    fn is_named(&self, cluster: &Cluster) -> bool {
        cluster.drivers.contains_key(KEY)
    }

    fn open(&self, cluster: &Cluster) -> Result<Box<dyn Hypervisor + Send>, DriverError> {
        let limits = Limits::of(cluster);
        Ok(Box::new(Vsphere { vcenter: vcenter(cluster, limits.request)?, hosts: cluster.hosts.clone(), limits }))
    }

    fn meter(&self, cluster: &Cluster, timeout: Duration) -> Result<Box<dyn Meter>, DriverError> {
        let hosts = cluster.hosts.iter().map(|host| host.name.clone()).collect();
        // One server answers for all hosts, and a month of history takes it a while.
        Ok(Box::new(VsphereMeter::new(vcenter(cluster, timeout.max(cluster.acting.request_timeout()))?, hosts)))
    }

    fn examples(&self) -> &'static [&'static str] {
        &["plimsoll init https://vcenter --user plimsoll@vsphere.local --password-file vcenter.password"]
    }

    fn knows(&self, address: &str, approach: &Approach) -> bool {
        approach.user.is_some() || approach.token_file.is_none() && init::is_a_vcenter(address)
    }

    fn introduce(&self, approach: &Approach) -> Result<Introduction, DriverError> {
        init::introduce(approach)
    }
}
