//! Gathers series by VM. A VM may have several at once: from two scrapers, or from both hosts while it migrates.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::read::{History, Part, Setting};
use plimsoll_data::cluster::HostSpec;
use plimsoll_data::limits;

use crate::prometheus::{Error, Exporter, proxmox};

/// Targets that differ on a VM for this many points in a row speak of two VMs.
const LONG_CONTEST: usize = 12;

/// What one series says about a VM at one time.
#[derive(Clone)]
pub(crate) struct Observation {
    pub(crate) name: Arc<str>,
    pub(crate) time: i64,
    pub(crate) setting: Setting,
    /// NaN if it is only listed.
    pub(crate) usage: f64,
    /// In percent.
    pub(crate) ready: f64,
    /// Used memory.
    pub(crate) memory_bytes: f64,
    /// It stands for several series, which differ as those of two VMs do.
    pub(crate) is_contested: bool,
}

impl Observation {
    /// With no time, and nothing measured.
    pub(crate) fn new(name: Arc<str>, setting: Setting) -> Self {
        Self { name, setting, time: 0, usage: f64::NAN, ready: f64::NAN, memory_bytes: f64::NAN, is_contested: false }
    }
}

/// One chunk's observations, by the VM's id or else its name.
pub(crate) type Observations<'a> = BTreeMap<&'a str, Vec<Observation>>;

#[derive(Default)]
struct Vm {
    /// By name: a VM may be renamed.
    parts: BTreeMap<Arc<str>, Part>,
    latest: i64,
    times: usize,
    /// The times at which series that claim to be this VM disagreed.
    disputes: usize,
    /// The contested times in a row just now, and the most so far.
    contest: [usize; 2],
}

pub(crate) struct Fleet {
    origin: Arc<str>,
    vms: BTreeMap<String, Vm>,
    samples: usize,
    hosts: BTreeMap<String, HostSpec>,
    /// What each agent said was left for VMs, over time.
    pub(crate) capacities: BTreeMap<String, Vec<f64>>,
    /// The Proxmox nodes that each target reports.
    pub(crate) targets: BTreeMap<String, BTreeSet<String>>,
}

impl Fleet {
    pub(crate) fn new(origin: &str) -> Self {
        Self {
            origin: origin.into(),
            vms: BTreeMap::new(),
            samples: 0,
            hosts: BTreeMap::new(),
            capacities: BTreeMap::new(),
            targets: BTreeMap::new(),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.samples == 0
    }

    /// Keeps the highest usage of each VM and time, since a host that it has left or not yet reached reports less.
    pub(crate) fn add(&mut self, observations: Observations, keys_are_ids: bool) -> Result<(), Error> {
        for (key, mut observations) in observations {
            // Missing values sort last.
            let usage = |observation: &Observation| observation.usage.max(f64::MIN);
            observations.sort_by(|a, b| a.time.cmp(&b.time).then(usage(b).total_cmp(&usage(a))));
            let vm = self.vms.entry(key.into()).or_default();
            for same in observations.chunk_by(|a, b| a.time == b.time) {
                let best = &same[0];
                let Some(time) = u32::try_from(best.time).ok().filter(|_| best.time > vm.latest) else { continue };
                let new = || Part::new(self.origin.clone(), keys_are_ids.then_some(key), &best.name);
                let part = vm.parts.entry(best.name.clone()).or_insert_with(new);
                if best.usage.is_nan() {
                    part.push_listed(time);
                    continue;
                }
                let disagrees = |other: &Observation| {
                    other.name != best.name && !other.usage.is_nan()
                        || other.usage > 0.0 && other.usage < 0.7 * best.usage
                };
                vm.disputes += usize::from(same.iter().any(disagrees));
                let contest = if best.is_contested { vm.contest[0] + 1 } else { 0 };
                (vm.latest, vm.times, vm.contest) = (best.time, vm.times + 1, [contest, contest.max(vm.contest[1])]);
                part.set(best.setting.clone());
                part.push_usage(time, best.usage);
                if !best.ready.is_nan() {
                    part.push_ready(time, best.ready);
                }
                part.push_memory_bytes(time, best.memory_bytes);
                self.samples += 1;
            }
        }
        if self.samples > limits::SAMPLES || self.vms.len() > limits::VMS {
            return Err(Error::Refused(
                "there are too many samples; give a later --from, or fewer VMs with --match".into(),
            ));
        }
        Ok(())
    }

    pub(crate) fn add_host(&mut self, host: HostSpec) {
        self.hosts.insert(host.name.clone(), host);
    }

    pub(crate) fn finish(self, exporter: &Exporter, history: &mut History) -> Result<(), Error> {
        let clusters = proxmox::clusters(&self.targets);
        let listed = |targets: &[&str]| format!("{:?}", &targets[..targets.len().min(8)]);
        for (key, vm) in self.vms.into_iter().filter(|(_, vm)| vm.times > 0) {
            if vm.disputes > 2 && vm.disputes * 5 > vm.times || vm.contest[1] >= LONG_CONTEST.min(vm.times.max(3)) {
                let remedy = match exporter {
                    Exporter::Query(_) => {
                        "sum them in the query, or name a label that tells them apart with --vm-label".into()
                    }
                    Exporter::Proxmox => {
                        let all: Vec<_> = self.targets.keys().map(String::as_str).collect();
                        let targets = listed(if clusters.len() > 1 { &clusters } else { &all });
                        format!(
                            "two clusters seem to use this number, so import one at a time with --match 'instance=\"TARGET\"', from {targets}"
                        )
                    }
                    _ => "if they are different VMs, import one cluster or host at a time with --match".into(),
                };
                return Err(Error::Refused(format!("several series disagree about VM {key:?}; {remedy}")));
            }
            for mut part in vm.parts.into_values().filter(|part| part.has_usage()) {
                part.id_is_reused = proxmox::is_guest(&key);
                history.add(part)?;
            }
        }
        if clusters.len() > 1 {
            history
                .warn("several clusters are taken as one, unless --match picks the instance of one", listed(&clusters));
        }
        for (name, mut cores) in self.capacities {
            // A host's size is what it offers when its own work is light. Less than a core is no size, but a busy host.
            cores.sort_by(f64::total_cmp);
            match cores.get(cores.len() * 9 / 10) {
                Some(cores) if *cores >= 1.0 => history.add_host(HostSpec::new(name, (cores * 10.0).floor() / 10.0)),
                Some(_) => {
                    history.warn("hosts whose own load left no core for VMs, so that their size is unknown", name)
                }
                None => {}
            }
        }
        self.hosts.into_values().for_each(|host| history.add_host(host));
        Ok(())
    }
}
