//! Asks a hypervisor which hosts it has and how large they are, before there is a cluster file that says so.

use plimsoll_data::Cluster;

use crate::SiteError;
use crate::drivers::{libvirt, proxmox_api};
use crate::hypervisor::{Examine, Hypervisor, proxmox};
use crate::inventory::Host;
use crate::site::Limits;

/// A cluster as its hypervisor describes it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Found {
    /// Its hosts.
    pub hosts: Vec<Machine>,
    /// The guests that run on them.
    pub guests: usize,
    /// The IANA name of the zone that they are set to, if they tell.
    pub timezone: Option<String>,
}

/// One host.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Machine {
    /// The name that it gives itself.
    pub name: String,
    /// Its logical CPUs and its memory in GiB. Unknown for a Proxmox node that is off.
    pub size: Option<(u32, f64)>,
    /// Its libvirt URI; or the IP address of a Proxmox node other than the one that was asked.
    pub address: Option<String>,
    /// The SHA-256 of a Proxmox node's certificate.
    pub fingerprint: Option<String>,
}

/// Reads the nodes behind `draft`'s `[proxmox]`, or else each of its libvirt hosts, all of which must answer.
pub fn discover(draft: &Cluster) -> Result<Found, SiteError> {
    let timeout = Limits::of(draft).request;
    if let Some(keys) = &draft.proxmox {
        return Ok(proxmox::discover::discover(&proxmox_api(keys, timeout)?)?);
    }
    let inventory = libvirt(draft, timeout)?.survey(Examine::None, &Default::default())?;
    let mut hosts = Vec::new();
    for host in &draft.hosts {
        let address = host.libvirt.as_ref().map(|keys| keys.uri.clone());
        match &inventory.hosts[&host.name] {
            Host::Up(hardware) => hosts.push(Machine {
                name: hardware.hostname.clone(),
                size: Some((hardware.cpus, hardware.memory_gib)),
                address,
                fingerprint: None,
            }),
            Host::Silent(why) => {
                let uri = address.unwrap_or_default();
                return Err(crate::DriverError::Refused(format!("{uri} does not answer: {why}")).into());
            }
        }
    }
    Ok(Found { hosts, guests: inventory.guests.len(), timezone: None })
}
