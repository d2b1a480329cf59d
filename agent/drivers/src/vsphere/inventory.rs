//! The hosts and VMs of a vCenter, as the survey, the meter and `init` all read them.

use std::collections::BTreeSet;

use plimsoll_site::{DriverError, Hardware, gib};

use super::properties::Object;
use super::session::Call;
use super::xml::{Element, Ref};

const HOST: &[&str] = &[
    "name",
    "parent",
    "runtime.connectionState",
    "runtime.inMaintenanceMode",
    "summary.hardware",
    "summary.quickStats",
    "summary.config.vmotionEnabled",
    "summary.currentEVCModeKey",
    "summary.maxEVCModeKey",
    "datastore",
    "network",
];
pub(super) const VM: &[&str] = &["name", "summary.config", "summary.quickStats", "runtime.host", "runtime.powerState"];
/// What a close look adds.
const VM_IN_DETAIL: &[&str] =
    &["summary.storage", "config.hardware.device", "config.cpuAffinity", "datastore", "network"];
/// The tasks that move a VM: ours, a person's and DRS's.
const MOVES: [&str; 3] = ["VirtualMachine.relocate", "VirtualMachine.migrate", "Drm.ExecuteVMotionLRO"];

/// One of the present figures of a host or a VM, if it is known.
fn figure(object: &Object, name: &str) -> Option<f64> {
    object.get("summary.quickStats").at(name).value().filter(|amount| *amount >= 0.0)
}

#[derive(Clone)]
pub(super) struct Esxi(pub(super) Object);

impl Esxi {
    /// Its cluster, or what stands in for one around a host that is alone.
    pub(super) fn parent(&self) -> Ref {
        self.0.get("parent").reference()
    }

    /// Why it does not answer. vCenter still lists the VMs and the figures that it last saw there.
    pub(super) fn silence(&self) -> Option<String> {
        match &*self.0.get("runtime.connectionState").text {
            "connected" => None,
            "notResponding" => Some("vCenter reports it not responding".into()),
            "disconnected" => Some("vCenter reports it disconnected".into()),
            _ => Some("vCenter does not tell its state".into()),
        }
    }

    pub(super) fn is_in_maintenance(&self) -> bool {
        self.0.get("runtime.inMaintenanceMode").is_true()
    }

    pub(super) fn built(&self, part: &str) -> Option<f64> {
        self.0.get("summary.hardware").at(part).value().filter(|amount| *amount > 0.0)
    }

    pub(super) fn figure(&self, name: &str) -> Option<f64> {
        figure(&self.0, name)
    }

    pub(super) fn hardware(&self) -> Hardware {
        let built = self.0.get("summary.hardware");
        Hardware {
            hostname: self.0.name(),
            uuid: built.at("uuid").value(),
            cpus: built.at("numCpuThreads").value().unwrap_or(0),
            cores: built.at("numCpuCores").value(),
            memory_gib: gib(self.built("memorySize").unwrap_or(0.0)),
            cpu_model: built.at("cpuModel").title(),
            ..Hardware::default()
        }
    }
}

pub(super) struct Vm(pub(super) Object);

impl Vm {
    pub(super) fn setting(&self, path: &str) -> &Element {
        self.0.get("summary.config").at(path)
    }

    /// It lasts, unlike its reference. None for a VM that the account may not read, or whose files are out of reach.
    pub(super) fn id(&self) -> Option<String> {
        Some(self.setting("instanceUuid").title()).filter(|id| !id.is_empty())
    }

    pub(super) fn host(&self) -> Ref {
        self.0.get("runtime.host").reference()
    }

    /// A suspended VM takes nothing of its host. One whose state is unknown may run.
    pub(super) fn may_run(&self) -> bool {
        !matches!(&*self.0.get("runtime.powerState").text, "poweredOff" | "suspended")
    }

    /// vCenter's own agents, such as vCLS, which it stops or moves itself for maintenance. They are a host's own load.
    pub(super) fn is_an_agent(&self) -> bool {
        let manager = &*self.setting("managedBy.extensionKey").text;
        manager == "com.vmware.vim.eam" || manager == "VirtualCenter" && self.0.name().starts_with("vCLS")
    }

    pub(super) fn vcpus(&self) -> u32 {
        self.setting("numCpu").value().unwrap_or(1).max(1)
    }

    pub(super) fn memory_gib(&self) -> f64 {
        self.setting("memorySizeMB").value().unwrap_or(0.0) / 1024.0
    }

    pub(super) fn figure(&self, name: &str) -> Option<f64> {
        figure(&self.0, name)
    }

    /// In cores of its host.
    pub(super) fn cores(&self, host: &Esxi) -> Option<f64> {
        Some(self.figure("overallCpuUsage")? / host.built("cpuMhz")?)
    }

    /// What it has consumed of its host's memory.
    pub(super) fn used_gib(&self) -> Option<f64> {
        self.figure("hostMemoryUsage").filter(|mib| *mib > 0.0).map(|mib| mib / 1024.0)
    }
}

impl Call<'_> {
    pub(super) fn hosts(&self) -> Result<Vec<Esxi>, DriverError> {
        Ok(self.find(&[("HostSystem", HOST)])?.into_iter().map(Esxi).collect())
    }

    /// The VMs of these hosts, each once, without vCenter's agents.
    pub(super) fn vms<'a>(
        &self,
        hosts: impl Iterator<Item = &'a Esxi>,
        in_detail: bool,
    ) -> Result<Vec<Vm>, DriverError> {
        let paths = [VM, if in_detail { VM_IN_DETAIL } else { &[] }].concat();
        let hosts = Vec::from_iter(hosts.map(|host| &host.0.reference));
        let mut seen = BTreeSet::new();
        let vms = self.follow(&hosts, "vm", &[("VirtualMachine", &paths)])?.into_iter().map(Vm);
        Ok(vms.filter(|vm| !vm.is_an_agent() && seen.insert(vm.0.reference.clone())).collect())
    }

    /// The VMs that are being moved, by anyone.
    pub(super) fn migrating(&self) -> Result<BTreeSet<Ref>, DriverError> {
        let wanted = ("Task", &["info.entity", "info.state", "info.descriptionId"][..]);
        let tasks = self.follow(&[&self.session.service("taskManager")], "recentTask", &[wanted])?;
        let is_open = |task: &&Object| matches!(&*task.get("info.state").text, "queued" | "running");
        let moves = tasks.iter().filter(is_open).filter(|task| MOVES.contains(&&*task.get("info.descriptionId").text));
        Ok(moves.map(|task| task.get("info.entity").reference()).collect())
    }
}

/// The host of this name, in any letter case.
pub(super) fn named<'a>(hosts: &'a [Esxi], name: &str) -> Result<&'a Esxi, String> {
    let found = hosts.iter().find(|host| host.0.name().eq_ignore_ascii_case(name));
    found.ok_or_else(|| "vCenter has no host of this name, or the account may not see it".into())
}

/// The same if it answers, or else why not.
pub(super) fn connected<'a>(hosts: &'a [Esxi], name: &str) -> Result<&'a Esxi, String> {
    named(hosts, name).and_then(|host| host.silence().map_or(Ok(host), Err))
}

/// The hosts that share a cluster with one of these names, and have none of them.
pub(super) fn unlisted<'a>(hosts: &'a [Esxi], names: &[&str]) -> Vec<&'a Esxi> {
    let is_listed = |host: &&Esxi| names.iter().any(|name| host.0.name().eq_ignore_ascii_case(name));
    let clusters = BTreeSet::from_iter(hosts.iter().filter(is_listed).map(Esxi::parent));
    hosts.iter().filter(|host| !is_listed(host) && clusters.contains(&host.parent())).collect()
}
