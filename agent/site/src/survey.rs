//! What a hypervisor driver reports: the hosts, whether they answer, and the guests that occupy them.

use std::collections::{BTreeMap, BTreeSet};

use plimsoll_data::cluster::GuestKind;
use serde::{Deserialize, Serialize};

use crate::{Bar, DriverError, Duty, Need, Obstacle, Offers, Omission, Standstill};

/// A host is short of memory once more than this share of it is in use.
pub const MOST_MEMORY_USED: f64 = 0.95;

/// All that a hypervisor knows of its cluster at one moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Survey {
    /// Every host of the cluster file, by name.
    pub hosts: BTreeMap<String, Host>,
    /// Whether hosts were left out of `hosts`, with their guests, because only some were asked for.
    pub partial: bool,
    /// Every guest that runs, is paused or is being worked on. A migrating guest may be listed on both its hosts.
    pub guests: Vec<Guest>,
    /// The votes of a cluster that needs a majority to work.
    pub votes: Option<Votes>,
    /// The hosts that the cluster needs even when they are empty, each with the reason.
    pub duties: BTreeMap<String, Duty>,
    /// The hosts that cannot even reboot without harm to guests elsewhere, whatever other duties they have.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub lifelines: BTreeMap<String, Duty>,
    /// The guests that are stopped, on each host whose duties were examined.
    pub stopped: Vec<Guest>,
    /// The hosts that the hypervisor itself holds in maintenance.
    pub maintenance: BTreeSet<String>,
    /// The memory in use on each host, its own included, and a cache unless that is known to shrink.
    pub memory_used_gib: BTreeMap<String, f64>,
    /// The ids of guests that the hypervisor's own rules keep on one host.
    pub together: Vec<Vec<String>>,
    /// The ids of guests of which its rules let no two share a host.
    pub apart: Vec<Vec<String>>,
    /// Why nothing may be changed now, such as a lost quorum.
    pub standstill: Option<Standstill>,
    /// What it leaves out.
    pub omissions: Vec<Omission>,
}

/// A host that answered, or why it did not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Host {
    /// It answered, so its list of guests is complete.
    Up(Hardware),
    /// It did not, which says nothing about its power or its guests.
    Silent(DriverError),
}

/// What is known of a host's machine. It is remembered while the host sleeps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Hardware {
    /// The name that the host gives itself.
    pub hostname: String,
    /// The machine's SMBIOS UUID.
    pub uuid: Option<String>,
    /// Logical CPUs.
    pub cpus: u32,
    /// Physical cores, where the hypervisor says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cores: Option<u32>,
    /// Installed memory.
    pub memory_gib: f64,
    /// The CPU's vendor and model.
    pub cpu_model: String,
    /// The CPU's features, as far as the hypervisor lists them.
    pub cpu_flags: BTreeSet<String>,
    /// The bridges, storage and the like that guests need by name, as far as they were asked for.
    #[serde(default, skip_serializing_if = "Offers::is_empty")]
    pub offers: Offers,
}

/// A VM or container.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Guest {
    /// The id that its hypervisor gives it.
    pub id: String,
    /// The name that people use.
    pub name: String,
    /// Whether it is a VM or a container.
    pub kind: GuestKind,
    /// Whether it is only there to be copied.
    pub is_template: bool,
    /// Where it is.
    pub host: String,
    /// Its virtual CPUs.
    pub vcpus: u32,
    /// The memory allocated to it, however little it uses now.
    pub memory_gib: f64,
    /// Whether it is on its way to or from this host.
    pub migrating: bool,
    /// Why it cannot move at all.
    pub stuck: Option<Obstacle>,
    /// The hosts that it cannot move to, each with the reason.
    pub barred: BTreeMap<String, Bar>,
    /// The hosts on which it could not even be started once its own has failed.
    pub cannot_restart: BTreeSet<String>,
    /// Its tags.
    pub tags: Vec<String>,
    /// Its pool.
    pub pool: Option<String>,
    /// How long it has run, where the hypervisor says.
    pub uptime_seconds: Option<u64>,
    /// The cores that it uses right now, where the hypervisor says. One that is stopped uses none.
    pub cores: Option<f64>,
    /// The memory that it takes on its host, as the host measured it. Never the guest's own figure.
    pub memory_used_gib: Option<f64>,
    /// Whether its host's figure for used memory leaves much out, as it does huge pages.
    pub hides_memory: bool,
    /// The size of the local disks that a move would copy.
    pub local_disk_gib: f64,
    /// All its disks, where the hypervisor says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub disk_gib: Option<f64>,
    /// What they take on their storage so far.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub disk_used_gib: Option<f64>,
    /// The huge pages and disk space that a move uses up on its target.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub takes: Vec<Need>,
}

/// The votes of every member, including those that the cluster file leaves out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Votes {
    /// Each member's votes.
    pub members: BTreeMap<String, u32>,
    /// The members that are present now.
    pub present: BTreeSet<String>,
}

impl Survey {
    /// The hardware of a host that answered.
    pub fn up(&self, host: &str) -> Option<&Hardware> {
        match self.hosts.get(host)? {
            Host::Up(hardware) => Some(hardware),
            Host::Silent(_) => None,
        }
    }

    /// The guests on a host.
    pub fn on<'a>(&'a self, host: &'a str) -> impl Iterator<Item = &'a Guest> {
        self.guests.iter().filter(move |guest| guest.host == host)
    }
}

/// Bytes as GiB.
pub fn gib(bytes: f64) -> f64 {
    bytes / f64::from(1 << 30)
}

/// Text from another system, made safe for one line of a terminal or a log.
pub fn one_line(text: &str) -> String {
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
