//! The cluster file: the operator's hosts and VMs, in TOML. [`rules`] holds what the planner must respect, and
//! [`drivers`] how hosts are reached and switched.

mod check;
mod cores;
pub mod costs;
mod defaults;
pub mod drivers;
mod file;
mod groups;
pub mod part;
pub mod rules;
mod salvage;
mod schedule;
mod starter;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize, Serializer};

pub use cores::{GUESTS_SHARE, worth};
pub use file::ClusterError;
pub use groups::{Domain, Group};
pub use schedule::{Activity, Freeze, Schedule, Window};
pub use starter::{HostSize, OWN_MEMORY_SHARE, starter, usual_reserve_gib};

use crate::toml_file::VERSION;

/// Hosts, VMs and rules. [`Cluster::load`] and `str::parse` check it; one built in memory can call [`Cluster::check`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Cluster {
    /// The version of the file's format.
    pub version: u32,
    /// The zone of the VMs' daily rhythm, and of stamps that name none. See [`Cluster::zone`].
    #[serde(with = "jiff::fmt::serde::tz::optional", skip_serializing_if = "Option::is_none")]
    pub timezone: Option<TimeZone>,
    /// How many hosts may fail while the rest still hold every VM.
    pub spare_hosts: u32,
    /// `[rules]`: limits on every plan.
    #[serde(skip_serializing_if = "is_default")]
    pub rules: rules::Rules,
    /// `[schedule]`: when to pack, and when to switch hosts off.
    #[serde(skip_serializing_if = "is_default")]
    pub schedule: Schedule,
    /// `[costs]`: the prices that turn savings into money.
    #[serde(skip_serializing_if = "is_default")]
    pub costs: costs::Costs,
    /// `[acting]`: where state is kept, and how long things may take.
    #[serde(skip_serializing_if = "is_default")]
    pub acting: drivers::Acting,
    /// The drivers' tables, such as the one that says how to reach the hypervisor.
    #[serde(flatten, skip_deserializing)]
    pub drivers: drivers::DriverTables,
    /// `[[host]]`, in the file's order.
    #[serde(rename = "host", skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<HostSpec>,
    /// `[[vm]]`, in the file's order.
    #[serde(rename = "vm", skip_serializing_if = "Vec::is_empty")]
    pub vms: Vec<VmSpec>,
    /// `[[affinity]]`: VMs that share a host.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub affinity: Vec<Group>,
    /// `[[anti_affinity]]`: VMs of which no two share a host.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub anti_affinity: Vec<Group>,
    /// `[[host_rule]]`: VMs that stay on some hosts, or off them.
    #[serde(rename = "host_rule", skip_serializing_if = "Vec::is_empty")]
    pub host_rules: Vec<Group>,
    /// `[[may_restart]]`: containers that maintenance may move by restarting them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub may_restart: Vec<Group>,
}

impl Default for Cluster {
    fn default() -> Self {
        Self {
            version: VERSION,
            timezone: None,
            spare_hosts: 1,
            rules: rules::Rules::default(),
            schedule: Schedule::default(),
            costs: costs::Costs::default(),
            acting: drivers::Acting::default(),
            drivers: drivers::DriverTables::new(),
            hosts: Vec::new(),
            vms: Vec::new(),
            affinity: Vec::new(),
            anti_affinity: Vec::new(),
            host_rules: Vec::new(),
            may_restart: Vec::new(),
        }
    }
}

impl Cluster {
    /// The file's time zone, else UTC.
    pub fn zone(&self) -> TimeZone {
        self.timezone.clone().unwrap_or(TimeZone::UTC)
    }

    /// The host with this name.
    pub fn host(&self, name: &str) -> Option<&HostSpec> {
        self.hosts.iter().find(|host| host.name == name)
    }

    /// The same for a name that a person gave.
    ///
    /// # Errors
    /// A message that suggests the nearest name.
    pub fn require_host(&self, name: &str) -> Result<&HostSpec, String> {
        let hint = || crate::suggestion(name, self.hosts.iter().map(|host| &*host.name));
        self.host(name).ok_or_else(|| format!("the cluster file has no host {name:?}{}", hint()))
    }

    /// The names that its hosts give as their `cluster`, in the order in which they first come.
    pub fn clusters(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for name in self.hosts.iter().filter_map(|host| host.cluster.as_deref()) {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        names
    }

    /// The same file with these clusters as one.
    ///
    /// # Errors
    /// A message, if it has no cluster of some name.
    pub fn merged(&self, names: &[String]) -> Result<Self, String> {
        if let Some(name) = names.iter().find(|name| !self.clusters().contains(&name.as_str())) {
            return Err(format!(
                "the cluster file has no cluster {name:?}{}",
                crate::suggestion(name, self.clusters())
            ));
        }
        let mut file = self.clone();
        let keys =
            file.hosts.iter_mut().map(|host| &mut host.cluster).chain(file.vms.iter_mut().map(|vm| &mut vm.cluster));
        keys.flatten().filter(|name| names.contains(name)).for_each(|name| *name = names.join("+"));
        Ok(file)
    }

    /// Whether the file names a hypervisor: by a driver's `url`, or by a driver's table for some host.
    pub fn is_live(&self) -> bool {
        self.drivers.values().any(|keys| keys.text("url").is_some())
            || self.hosts.iter().any(|host| !host.drivers.is_empty())
    }

    /// The VM with this id, else the first with this name. This searches the list.
    pub fn vm(&self, id_or_name: &str) -> Option<&VmSpec> {
        self.vms.iter().find(|vm| vm.id() == id_or_name).or_else(|| self.vms.iter().find(|vm| vm.name == id_or_name))
    }
}

/// One `[[host]]`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HostSpec {
    /// Unique among hosts.
    pub name: String,
    /// Its cluster, in a file of several. VMs move only within one, and each keeps its own spare.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    /// The cores that the operator lets VMs use.
    #[serde(serialize_with = "plain")]
    pub cores: f64,
    /// The threads of each of those. See [`HostSpec::capacity`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub threads_per_core: Option<u32>,
    /// How fast its cores are: in MHz, or as a factor.
    #[serde(default, skip_serializing_if = "Option::is_none", serialize_with = "plain_option")]
    pub speed: Option<f64>,
    /// Its speed as a factor, where loads are in cores of one speed, as in sizing. A plan takes loads as measured.
    #[serde(skip)]
    pub worth: Option<f64>,
    /// Installed memory. Left out, memory is no limit.
    #[serde(default, skip_serializing_if = "Option::is_none", serialize_with = "plain_option")]
    pub memory_gib: Option<f64>,
    /// Memory kept for the host itself, in place of the figure in `[rules]`.
    #[serde(default, skip_serializing_if = "Option::is_none", serialize_with = "plain_option")]
    pub memory_reserve_gib: Option<f64>,
    /// From power-on until it can take VMs. See [`HostSpec::boot_minutes`].
    #[serde(default, skip_serializing_if = "Option::is_none", serialize_with = "plain_option")]
    pub boot_minutes: Option<f64>,
    /// How long it sleeps at most. Its own controller counts this down, and then wakes it.
    #[serde(default, skip_serializing_if = "Option::is_none", serialize_with = "plain_option")]
    pub wake_after_minutes: Option<f64>,
    /// It is to be emptied, and takes no VM.
    #[serde(default, skip_serializing_if = "is_default")]
    pub maintenance: bool,
    /// It is never switched off.
    #[serde(default, skip_serializing_if = "is_default")]
    pub always_on: bool,
    /// Its votes in the quorum. Left out, it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub votes: Option<u32>,
    /// Its rack, or whatever else fails with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rack: Option<String>,
    /// The most guests that it holds, in place of the figure in `[rules]`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_vms: Option<u32>,
    /// What it draws, in place of the figures in `[rules]`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub watts: Option<rules::Watts>,
    /// Its CPU sockets, in place of the figure in `[costs]`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sockets: Option<u32>,
    /// The cores that licences are paid for. Left out, they are its `cores`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub licensed_cores: Option<u32>,
    /// The drivers' tables for this host.
    #[serde(flatten, skip_deserializing)]
    pub drivers: drivers::DriverTables,
    /// `[host.agent]`: how to reach its Plimsoll agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<drivers::Agent>,
    /// `[host.power]`: how to switch it off and on, by the switch that its `driver` key names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub power: Option<drivers::Keys>,
}

impl HostSpec {
    /// A host with no memory limit, rule or driver.
    pub fn new(name: impl Into<String>, cores: f64) -> Self {
        Self { name: name.into(), cores, ..Self::default() }
    }

    /// Whether its `[host.power]` names this driver.
    pub fn is_switched_by(&self, driver: &str) -> bool {
        self.power.as_ref().and_then(|keys| keys.text("driver")) == Some(driver)
    }

    /// From power-on until it can take VMs: 10 minutes unless the file says otherwise.
    pub fn boot_minutes(&self) -> f64 {
        self.boot_minutes.unwrap_or(10.0)
    }
}

/// What kind of guest something is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GuestKind {
    /// A virtual machine.
    #[default]
    Vm,
    /// A container, which cannot move while it runs.
    Container,
}

/// One `[[vm]]`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct VmSpec {
    /// What people call it.
    pub name: String,
    /// The id that its hypervisor gives it. See [`VmSpec::id`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// Whether it is a VM or a container.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kind: GuestKind,
    /// Its virtual CPUs.
    pub vcpus: u32,
    /// Allocated memory. Left out, it takes none.
    #[serde(default, skip_serializing_if = "Option::is_none", serialize_with = "plain_option")]
    pub memory_gib: Option<f64>,
    /// The size of its disks.
    #[serde(default, skip_serializing_if = "Option::is_none", serialize_with = "plain_option")]
    pub disk_gib: Option<f64>,
    /// What they take on their storage so far.
    #[serde(default, skip_serializing_if = "Option::is_none", serialize_with = "plain_option")]
    pub disk_used_gib: Option<f64>,
    /// The name of the host that it runs on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    /// Its cluster, in a file of several, if it has no `host` to tell that by.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
    /// It is never moved.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pinned: bool,
    /// What rules may select it by. A live cluster adds the tags that it has there.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tags: Vec<String>,
    /// Its pool.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool: Option<String>,
}

impl VmSpec {
    /// A VM with no id of its own, no memory and no host.
    pub fn new(name: impl Into<String>, vcpus: u32) -> Self {
        Self { name: name.into(), vcpus, ..Self::default() }
    }

    /// Its id, else its name.
    pub fn id(&self) -> &str {
        self.id.as_deref().unwrap_or(&self.name)
    }

    /// Its id and its name, as a [`Directory`](crate::Directory) takes them.
    pub fn key(&self) -> (&str, &str) {
        (self.id(), &self.name)
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Writes `24` where a person would, and not `24.0`.
fn plain<S: Serializer>(number: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    if number.fract() == 0.0 { serializer.serialize_i64(*number as i64) } else { serializer.serialize_f64(*number) }
}

fn plain_option<S: Serializer>(number: &Option<f64>, serializer: S) -> Result<S::Ok, S::Error> {
    match number {
        Some(number) => plain(number, serializer),
        None => serializer.serialize_none(),
    }
}
