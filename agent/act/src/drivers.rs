//! Makes the hypervisor's driver and each host's power switch from the keys of the cluster file.

use std::path::Path;
use std::time::Duration;

use plimsoll_data::Cluster;
use plimsoll_data::cluster::drivers;
use plimsoll_http::{Fingerprint, Secret, SetupError, Trust};

use crate::hypervisor::{Endpoint, Hypervisor, Libvirt, Proxmox, ProxmoxApi};
use crate::power::{Commands, Power, ProxmoxPower, Redfish};
use crate::site::Limits;
use crate::{DriverError, SiteError};

/// The value of a `fingerprint` key.
pub(crate) fn pins<'a>(texts: impl IntoIterator<Item = &'a String>) -> Result<Vec<Fingerprint>, SetupError> {
    texts.into_iter().map(|text| text.parse()).collect()
}

pub(crate) fn hypervisor(cluster: &Cluster) -> Result<Box<dyn Hypervisor + Send>, SiteError> {
    let timeout = Limits::of(cluster).request;
    Ok(match &cluster.proxmox {
        Some(keys) => Box::new(proxmox(cluster, proxmox_api(keys, timeout)?)),
        None => Box::new(libvirt(cluster, timeout)?),
    })
}

impl From<SetupError> for DriverError {
    fn from(error: SetupError) -> Self {
        Self::Refused(error.to_string())
    }
}

pub(crate) fn libvirt(cluster: &Cluster, timeout: Duration) -> Result<Libvirt, SiteError> {
    let endpoints = cluster.hosts.iter().map(|host| {
        let keys = host.libvirt.clone().ok_or_else(|| SiteError::Unreachable(host.name.clone()))?;
        Ok((host.name.clone(), Endpoint { uri: keys.uri, migrate_uri: keys.migrate_uri }))
    });
    let endpoints = endpoints.collect::<Result<_, SiteError>>()?;
    if cluster.hosts.is_empty() {
        return Err(SiteError::Unreachable("any host".into()));
    }
    let mut driver = Libvirt::new(endpoints, cluster.libvirt.clone(), timeout);
    driver.may_copy_disks = cluster.rules.move_local_disks;
    Ok(driver)
}

fn proxmox(cluster: &Cluster, api: ProxmoxApi) -> Proxmox {
    let mut driver = Proxmox::new(api, cluster.hosts.iter().map(|host| host.name.clone()).collect());
    driver.needs_pools = cluster.groups().any(|rule| !rule.pools.is_empty());
    driver.may_copy_disks = cluster.rules.move_local_disks;
    driver
}

pub(crate) fn proxmox_api(keys: &drivers::Proxmox, timeout: Duration) -> Result<ProxmoxApi, DriverError> {
    let trust = Trust { ca_file: keys.ca_file.as_deref(), pins: &pins(&keys.fingerprints)? };
    let reach = |url: &str| {
        let (client, url) = plimsoll_http::client_with(url, trust, timeout)?;
        plimsoll_http::require_private(&url).map(|()| (client, url))
    };
    let (client, url) = reach(&keys.url)?;
    let token = Secret::find(keys.token_file.as_deref(), keys.token_env.as_deref())?;
    let token = token.ok_or_else(|| DriverError::Refused("[proxmox] needs `token_file` or `token_env`".into()))?;
    let first = ProxmoxApi::new(client, url, token.expose())?;
    keys.fallback_urls.iter().try_fold(first, |api, url| Ok(reach(url).map(|(client, url)| api.or(client, url))?))
}

pub(crate) fn switch(
    cluster: &Cluster,
    host: &str,
    folder: &Path,
    timeout: Duration,
) -> Result<Box<dyn Power>, DriverError> {
    Ok(match (cluster.host(host).and_then(|host| host.power.clone()), &cluster.proxmox) {
        (
            Some(drivers::Power::Redfish { url, system, username, password_file, password_env, ca_file, fingerprint }),
            _,
        ) => {
            let trust = Trust { ca_file: ca_file.as_deref(), pins: &pins(&fingerprint)? };
            let (client, url) = plimsoll_http::client_with(&url, trust, timeout)?;
            plimsoll_http::require_private(&url)?;
            let password = Secret::find(password_file.as_deref(), password_env.as_deref())?;
            Box::new(Redfish { client, url, system, login: username.zip(password) })
        }
        (Some(drivers::Power::Command { on, off, status }), _) => {
            Box::new(Commands { host: host.to_owned(), on, off, status, folder: folder.into(), timeout })
        }
        (Some(drivers::Power::Proxmox {}), Some(keys)) => {
            Box::new(ProxmoxPower { api: proxmox_api(keys, timeout)?, node: host.to_owned() })
        }
        _ => return Err(DriverError::Refused(format!("the cluster file has no [host.power] for {host}"))),
    })
}
