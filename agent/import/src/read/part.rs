//! One VM's samples as one source gave them: at their own times, in their own unit, in any order.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::memory::{GIB, MemoryUnit};
use super::{Basis, Unit, quoted};
use plimsoll_data::limits;

/// What held for a VM when a sample was taken.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Setting {
    /// The unit of its usage, and how that is known.
    pub unit: (Unit, Basis),
    /// Its virtual CPUs.
    pub vcpus: Option<u32>,
    /// Its allocated memory.
    pub memory_gib: Option<f64>,
    /// The speed of the cores that it ran on.
    pub core_mhz: Option<f64>,
    /// The host that it ran on.
    pub host: Option<Arc<str>>,
    /// The seconds that a sample averages, if the source says so.
    pub interval_seconds: Option<u32>,
    /// The seconds that its value is a mean over, where a trace has spread that mean over several rows.
    pub mean_seconds: Option<u32>,
    /// It comes from the trace that this import adds to.
    pub is_earlier: bool,
    /// Its Ready is a sum over its vCPUs, and not their average.
    pub ready_summed: bool,
}

impl Setting {
    /// Sets the vCPUs from a number that a source gave. One that no VM can have leaves them unknown.
    pub fn set_vcpus(&mut self, vcpus: f64) {
        self.vcpus = (1.0..=f64::from(limits::VCPUS)).contains(&vcpus).then_some(vcpus.round() as u32);
    }

    /// Sets the memory from a number that a source gave. One that no VM can have leaves it unknown.
    pub fn set_memory_bytes(&mut self, bytes: f64) {
        self.memory_gib = Some(bytes / GIB).filter(|gib| (0.0..=1e6).contains(gib));
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    /// Seconds since the epoch; but an index of the file's stamps while a CSV file is read, and a slot once resampled.
    pub(super) time: u32,
    /// NaN if it is missing. Such samples still show how often the source was sampled.
    pub(super) value: f32,
    /// An index of the part's settings.
    pub(super) setting: u32,
}

/// One VM's samples from one source. Times are seconds since the epoch.
#[derive(Debug)]
pub struct Part {
    pub(super) id: Option<String>,
    pub(super) name: String,
    /// The file or server, for messages.
    pub(super) origin: Arc<str>,
    /// The source does not tell VMs apart, so many values for one time mean that it holds several.
    pub(super) named_by_guess: bool,
    /// The id is a Proxmox number, which an unrelated guest may have had before.
    pub(crate) id_is_reused: bool,
    /// The vCenter that gave it its id, in lower case.
    pub(super) vcenter: Option<Arc<str>>,
    /// Its stamps mark the start of their interval.
    pub(super) stamps_starts: bool,
    /// The first and the last time at which it was listed with no sample.
    pub(super) listed: Option<[u32; 2]>,
    /// Its vCPUs, where a sample's setting has none.
    pub(super) vcpus: Option<u32>,
    pub(super) memory_gib: Option<f64>,
    pub(super) core_mhz: Option<f64>,
    pub(super) usage: Vec<Sample>,
    pub(super) ready: Vec<Sample>,
    /// In GiB.
    pub(super) memory_used: Vec<Sample>,
    /// The same in percent of its size, until that is known.
    pub(super) memory_percent: Vec<Sample>,
    pub(super) extra: BTreeMap<Arc<str>, Vec<Sample>>,
    pub(super) settings: Vec<Setting>,
    current: u32,
}

impl Part {
    /// A VM with no samples yet, whose usage is in cores.
    pub fn new(origin: Arc<str>, id: Option<&str>, name: &str) -> Self {
        Self {
            id: id.map(Into::into),
            name: name.into(),
            origin,
            named_by_guess: false,
            id_is_reused: false,
            vcenter: None,
            stamps_starts: false,
            listed: None,
            core_mhz: None,
            vcpus: None,
            memory_gib: None,
            usage: Vec::new(),
            ready: Vec::new(),
            memory_used: Vec::new(),
            memory_percent: Vec::new(),
            extra: BTreeMap::new(),
            settings: vec![Setting::default()],
            current: 0,
        }
    }

    /// Its id, else its name.
    pub(super) fn key(&self) -> &str {
        self.id.as_deref().unwrap_or(&self.name)
    }

    /// The setting of the next samples.
    pub(super) fn setting(&self) -> &Setting {
        &self.settings[self.current as usize]
    }

    /// Makes `setting` hold for the samples that are pushed next.
    pub fn set(&mut self, setting: Setting) {
        // Rows in no order alternate between a few settings, which need not be stored again each time.
        let recent = self.settings.iter().enumerate().rev().take(16).find(|(_, known)| **known == setting);
        self.current = recent.map_or(self.settings.len(), |(at, _)| at) as u32;
        if recent.is_none() {
            self.settings.push(setting);
        }
    }

    /// Adds usage, in the unit of the setting.
    pub fn push_usage(&mut self, time: u32, value: f64) {
        self.usage.push(self.sample(time, value));
    }

    pub(super) fn extend_usage(&mut self, samples: impl Iterator<Item = (u32, f32)>) {
        let setting = self.current;
        self.usage.extend(samples.map(|(time, value)| Sample { time, value: value + 0.0, setting }));
    }

    /// Records that the VM was there at a time, though nothing was measured.
    pub(crate) fn push_listed(&mut self, time: u32) {
        self.listed = Some(self.listed.map_or([time; 2], |[first, last]| [first.min(time), last.max(time)]));
    }

    /// Adds Ready, in percent.
    pub fn push_ready(&mut self, time: u32, value: f64) {
        self.ready.push(self.sample(time, value));
    }

    /// Adds used memory.
    pub fn push_memory_bytes(&mut self, time: u32, bytes: f64) {
        self.push_memory(time, bytes, MemoryUnit::Bytes(1.0));
    }

    pub(super) fn push_memory(&mut self, time: u32, value: f64, unit: MemoryUnit) {
        match unit {
            _ if value.is_nan() => {}
            MemoryUnit::Bytes(bytes) => self.memory_used.push(self.sample(time, value * bytes / GIB)),
            MemoryUnit::Percent => self.memory_percent.push(self.sample(time, value)),
        }
    }

    pub(super) fn forget_memory(&mut self) {
        self.memory_used.clear();
        self.memory_percent.clear();
    }

    pub(super) fn push_extra(&mut self, column: &Arc<str>, time: u32, value: f64) {
        let sample = self.sample(time, value);
        self.extra.entry(column.clone()).or_default().push(sample);
    }

    fn sample(&self, time: u32, value: f64) -> Sample {
        // Adding zero turns -0 into 0.
        Sample { time, value: value as f32 + 0.0, setting: self.current }
    }

    pub(super) fn series_mut(&mut self) -> impl Iterator<Item = &mut Vec<Sample>> {
        [&mut self.usage, &mut self.ready, &mut self.memory_used, &mut self.memory_percent]
            .into_iter()
            .chain(self.extra.values_mut())
    }

    pub(crate) fn has_usage(&self) -> bool {
        self.usage.iter().any(|sample| !sample.value.is_nan())
    }

    pub(super) fn series(&self) -> impl Iterator<Item = &Vec<Sample>> {
        [&self.usage, &self.ready, &self.memory_used, &self.memory_percent].into_iter().chain(self.extra.values())
    }

    /// Takes over another part of the same VM.
    pub(super) fn absorb(&mut self, mut other: Self) {
        let offset = self.settings.len() as u32;
        other.series_mut().flatten().for_each(|sample| sample.setting += offset);
        self.settings.append(&mut other.settings);
        self.usage.append(&mut other.usage);
        self.ready.append(&mut other.ready);
        self.memory_used.append(&mut other.memory_used);
        self.memory_percent.append(&mut other.memory_percent);
        for (column, mut series) in other.extra {
            self.extra.entry(column).or_default().append(&mut series);
        }
        self.id = self.id.take().or(other.id);
        self.vcpus = self.vcpus.or(other.vcpus);
        self.memory_gib = self.memory_gib.or(other.memory_gib);
        self.core_mhz = self.core_mhz.or(other.core_mhz);
        self.named_by_guess |= other.named_by_guess;
    }

    pub(super) fn check(&self) -> Result<(), String> {
        let hosts = self.settings.iter().filter_map(|setting| setting.host.as_deref());
        [self.name.as_str()].into_iter().chain(self.id.as_deref()).chain(hosts).try_for_each(check_name)
    }
}

pub(super) fn check_name(name: &str) -> Result<(), String> {
    if name.len() > limits::NAME_BYTES {
        return Err(format!("the name {} is longer than {} bytes", quoted(name), limits::NAME_BYTES));
    }
    Ok(())
}
