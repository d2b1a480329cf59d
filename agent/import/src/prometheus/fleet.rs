//! Gathers series by VM. A VM may have several at once: from two scrapers, or from both hosts while it migrates.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::read::{History, Part, Setting};
use plimsoll_data::cluster::HostSpec;
use plimsoll_data::limits;

use crate::prometheus::{Error, Exporter};

/// What one series says about a VM at one time.
pub(crate) struct Observation {
    pub(crate) name: Arc<str>,
    pub(crate) time: i64,
    pub(crate) setting: Setting,
    pub(crate) usage: f64,
    /// In percent.
    pub(crate) ready: f64,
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
}

pub(crate) struct Fleet {
    origin: Arc<str>,
    vms: BTreeMap<String, Vm>,
    samples: usize,
    hosts: BTreeMap<String, HostSpec>,
}

impl Fleet {
    pub(crate) fn new(origin: &str) -> Self {
        Self { origin: origin.into(), vms: BTreeMap::new(), samples: 0, hosts: BTreeMap::new() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.vms.is_empty()
    }

    /// Keeps the highest usage of each VM and time, since a host that it has left or not yet reached reports less.
    pub(crate) fn add(&mut self, observations: Observations, keys_are_ids: bool) -> Result<(), Error> {
        for (key, mut observations) in observations {
            observations.retain(|observation| !observation.usage.is_nan());
            observations.sort_by(|a, b| a.time.cmp(&b.time).then(b.usage.total_cmp(&a.usage)));
            for same in observations.chunk_by(|a, b| a.time == b.time) {
                let (vm, best) = (self.vms.entry(key.into()).or_default(), &same[0]);
                let Ok(time) = u32::try_from(best.time) else { continue };
                if best.time <= vm.latest {
                    continue;
                }
                let disagrees = |other: &Observation| {
                    other.name != best.name || other.usage > 0.0 && other.usage < 0.7 * best.usage
                };
                vm.disputes += usize::from(same.iter().any(disagrees));
                (vm.latest, vm.times) = (best.time, vm.times + 1);
                let new = || Part::new(self.origin.clone(), keys_are_ids.then_some(key), &best.name);
                let part = vm.parts.entry(best.name.clone()).or_insert_with(new);
                part.set(best.setting.clone());
                part.push_usage(time, best.usage);
                if !best.ready.is_nan() {
                    part.push_ready(time, best.ready);
                }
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
        for (key, vm) in self.vms {
            if vm.disputes > 2 && vm.disputes * 5 > vm.times {
                let remedy = match exporter {
                    Exporter::Query(_) => {
                        "sum them in the query, or name a label that tells them apart with --vm-label"
                    }
                    _ => "if they are different VMs, import one cluster or host at a time with --match",
                };
                return Err(Error::Refused(format!("several series disagree about VM {key:?}; {remedy}")));
            }
            vm.parts.into_values().try_for_each(|part| history.add(part))?;
        }
        self.hosts.into_values().for_each(|host| history.add_host(host));
        Ok(())
    }
}
