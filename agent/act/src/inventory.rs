//! What a hypervisor driver reports: the hosts, whether they answer, and the guests that occupy them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::hypervisor::Offers;

/// The cluster at one moment.
#[derive(Clone, Debug, Default)]
pub(crate) struct Inventory {
    /// Every host of the cluster file, by name.
    pub(crate) hosts: BTreeMap<String, Host>,
    /// Whether hosts were left out of `hosts`, with their guests, because only some were asked for.
    pub(crate) partial: bool,
    /// Every guest that runs, is paused or is being worked on. A migrating guest may be listed on both its hosts.
    pub(crate) guests: Vec<Guest>,
    /// The votes of a cluster that needs a majority to work.
    pub(crate) votes: Option<Votes>,
    /// The hosts that the cluster needs even when they are empty, each with the reason.
    pub(crate) duties: BTreeMap<String, String>,
    /// The names of the stopped guests on each host whose duties were examined. Templates are left out.
    pub(crate) stopped: BTreeMap<String, Vec<String>>,
    /// The hosts that the hypervisor itself holds in maintenance.
    pub(crate) maintenance: BTreeSet<String>,
    /// The memory in use on each host, its guests, its own and ZFS's cache together.
    pub(crate) memory_used_gib: BTreeMap<String, f64>,
    /// The ids of guests that the hypervisor's own rules keep on one host.
    pub(crate) together: Vec<Vec<String>>,
    /// The ids of guests of which its rules let no two share a host.
    pub(crate) apart: Vec<Vec<String>>,
    /// Why nothing may be changed now, such as a lost quorum.
    pub(crate) hold: Option<String>,
    /// What the operator should know.
    pub(crate) notes: Vec<String>,
}

/// A host that answered, or why it did not.
#[derive(Clone, Debug)]
pub(crate) enum Host {
    /// It answered, so its list of guests is complete.
    Up(Hardware),
    /// It did not, which says nothing about its power or its guests.
    Silent(String),
}

/// What is known of a host's machine. It is remembered while the host sleeps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Hardware {
    /// The name that the host gives itself.
    pub(crate) hostname: String,
    /// The machine's SMBIOS UUID.
    pub(crate) uuid: Option<String>,
    /// Logical CPUs.
    pub(crate) cpus: u32,
    /// Installed memory.
    pub(crate) memory_gib: f64,
    /// The CPU's vendor and model.
    pub(crate) cpu_model: String,
    /// The CPU's features, as far as the hypervisor lists them.
    pub(crate) cpu_flags: BTreeSet<String>,
    /// The bridges, storage and the like that guests need by name, as far as they were asked for.
    #[serde(default, skip_serializing_if = "Offers::is_empty")]
    pub(crate) offers: Offers,
}

/// A VM or container.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Guest {
    /// The libvirt UUID, or the Proxmox id such as `qemu/100`.
    pub(crate) id: String,
    /// The name that people use.
    pub(crate) name: String,
    /// Where it is.
    pub(crate) host: String,
    /// Its virtual CPUs.
    pub(crate) vcpus: u32,
    /// The memory allocated to it, however little it uses now.
    pub(crate) memory_gib: f64,
    /// Whether it is on its way to or from this host.
    pub(crate) migrating: bool,
    /// Why it cannot move at all.
    pub(crate) stuck: Option<String>,
    /// The hosts that it cannot move to, each with the reason.
    pub(crate) barred: BTreeMap<String, String>,
    /// The hosts on which it could not even be started once its own has failed.
    pub(crate) cannot_restart: BTreeSet<String>,
    /// Its Proxmox tags.
    pub(crate) tags: Vec<String>,
    /// Its Proxmox pool.
    pub(crate) pool: Option<String>,
    /// How long it has run, where the hypervisor says.
    pub(crate) uptime_seconds: Option<u64>,
    /// The cores that it uses right now, where the hypervisor says. One that is stopped uses none.
    pub(crate) cores: Option<f64>,
    /// The memory that it takes on its host, as the host measured it. Never the guest's own figure.
    pub(crate) memory_used_gib: Option<f64>,
    /// The size of the local disks that a move would copy.
    pub(crate) local_disk_gib: f64,
}

/// The votes of every member, including those that the cluster file leaves out.
#[derive(Clone, Debug, Default)]
pub(crate) struct Votes {
    /// Each member's votes.
    pub(crate) members: BTreeMap<String, u32>,
    /// The members that are present now.
    pub(crate) present: BTreeSet<String>,
}

impl Inventory {
    /// The hardware of a host that answered.
    pub(crate) fn up(&self, host: &str) -> Option<&Hardware> {
        match self.hosts.get(host)? {
            Host::Up(hardware) => Some(hardware),
            Host::Silent(_) => None,
        }
    }

    /// The guests on a host.
    pub(crate) fn on<'a>(&'a self, host: &'a str) -> impl Iterator<Item = &'a Guest> {
        self.guests.iter().filter(move |guest| guest.host == host)
    }
}

pub(crate) fn gib(bytes: f64) -> f64 {
    bytes / f64::from(1 << 30)
}

/// Text from another system, made safe for one line of a terminal or a log.
pub(crate) fn one_line(text: &str) -> String {
    let words: Vec<&str> = text.split(char::is_control).map(str::trim).filter(|part| !part.is_empty()).collect();
    words.join(" ").chars().take(400).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn foreign_text_cannot_steer_a_terminal() {
        assert_eq!(one_line("db\u{1b}[2J\r\n  2"), "db [2J 2");
    }
}
