//! Load under vSphere: the figures that vCenter has of every host and VM, which are 20 seconds apart.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use plimsoll_site::DriverError;
use plimsoll_site::meter::{GuestLoad, HostLoad, Loads, Meter, Past};

use super::history::{Archive, Subject};
use super::inventory::{Esxi, connected, unlisted};
use super::session::{Call, Vcenter};

const INTERVAL: Duration = Duration::from_secs(20);

pub(super) struct VsphereMeter {
    vcenter: Vcenter,
    hosts: Vec<String>,
    /// By id, the VMs of the last reading.
    subjects: RefCell<Option<BTreeMap<String, Subject>>>,
    archive: OnceCell<Archive>,
}

impl VsphereMeter {
    pub(super) fn new(vcenter: Vcenter, hosts: Vec<String>) -> Self {
        Self { vcenter, hosts, subjects: RefCell::default(), archive: OnceCell::new() }
    }

    fn loads(&self, call: &Call) -> Result<Loads, DriverError> {
        let all = call.hosts()?;
        let names = Vec::from_iter(self.hosts.iter().map(String::as_str));
        let mut hosts = BTreeMap::from_iter(self.hosts.iter().map(|name| (name.clone(), connected(&all, name))));
        hosts.extend(
            unlisted(&all, &names)
                .into_iter()
                .filter(|host| host.silence().is_none())
                .map(|host| (host.0.name(), Ok(host))),
        );
        let up = BTreeMap::from_iter(
            hosts
                .iter()
                .filter_map(|(name, host)| host.as_ref().ok().map(|host| (host.0.reference.clone(), (name, *host)))),
        );
        let (mut guests, mut subjects) = (Vec::new(), BTreeMap::new());
        for vm in call.vms(up.values().map(|(_, host)| *host), false)?.iter().filter(|vm| vm.may_run()) {
            let (Some(id), Some((name, host))) = (vm.id(), up.get(&vm.host())) else { continue };
            subjects.extend(
                host.built("cpuMhz")
                    .map(|mhz| (id.clone(), Subject { vm: vm.0.reference.clone(), mhz, vcpus: vm.vcpus() })),
            );
            guests.push(GuestLoad {
                id,
                name: vm.0.name(),
                host: (*name).clone(),
                vcpus: vm.vcpus(),
                memory_gib: vm.memory_gib(),
                cores: vm.cores(host).map(|cores| cores as f32),
                ready: vm.figure("overallCpuReadiness").map(|percent| percent.min(100.0) as f32),
                used_gib: vm.used_gib().map(|gib| gib as f32),
                uptime_seconds: vm.figure("uptimeSeconds").map(|seconds| seconds as u64),
            });
        }
        self.subjects.replace(Some(subjects));
        Ok(Loads {
            hosts: hosts.iter().map(|(name, host)| (name.clone(), host.clone().map(machine))).collect(),
            guests,
        })
    }

    fn archive(&self) -> Result<&Archive, DriverError> {
        if self.subjects.borrow().is_none() {
            self.vcenter.within(|call| self.loads(call))?;
        }
        match self.archive.get() {
            Some(archive) => Ok(archive),
            None => self.vcenter.within(Archive::open).map(|archive| self.archive.get_or_init(|| archive)),
        }
    }
}

fn machine(host: &Esxi) -> HostLoad {
    let mhz = host.built("cpuMhz").zip(host.built("numCpuCores")).map(|(mhz, cores)| mhz * cores);
    let hardware = host.hardware();
    HostLoad {
        busy: host.figure("overallCpuUsage").zip(mhz).map(|(used, all)| (used / all).min(1.0) as f32),
        cpus: hardware.cores,
        memory_gib: Some(hardware.memory_gib).filter(|gib| *gib > 0.0),
        used_gib: host.figure("overallMemoryUsage").map(|mib| mib / 1024.0),
    }
}

impl Meter for VsphereMeter {
    fn interval(&self) -> Duration {
        INTERVAL
    }

    fn read(&mut self, _: &BTreeSet<String>) -> Result<Loads, DriverError> {
        self.vcenter.within(|call| self.loads(call))
    }

    fn past(&self, guest: &GuestLoad, span: Duration) -> Result<Past, DriverError> {
        self.pasts(&[guest], span).swap_remove(0)
    }

    fn pasts(&self, guests: &[&GuestLoad], span: Duration) -> Vec<Result<Past, DriverError>> {
        let archive = match self.archive() {
            Ok(archive) => archive,
            Err(error) => return vec![Err(error); guests.len()],
        };
        let known = self.subjects.borrow();
        let subjects = Vec::from_iter(guests.iter().map(|guest| known.as_ref()?.get(&guest.id)));
        let mut pasts =
            archive.read(&self.vcenter, &Vec::from_iter(subjects.iter().flatten().copied()), span).into_iter();
        let gone = || Err(DriverError::refused("it no longer runs"));
        subjects.iter().map(|subject| subject.and_then(|_| pasts.next()).unwrap_or_else(gone)).collect()
    }

    fn batch(&self) -> usize {
        Archive::BATCH
    }

    fn spans(&self) -> Vec<Duration> {
        [1, 7, 30].map(|days| Duration::from_hours(24 * days)).into()
    }
}
