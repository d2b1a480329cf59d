//! Proxmox's `rrddata` of one guest, and its `/cluster/resources`. Proxmox leaves out what it does not know.

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::{decode, second};
use crate::read::source::Source;
use crate::read::summary::Cases;
use crate::read::{Basis, History, Part, Setting, Unit};
use plimsoll_data::cluster::{HostSpec, VmSpec};
use plimsoll_data::interval_lengths;

/// A row of a guest's `rrddata`, with `cf=AVERAGE`.
#[derive(Clone, Debug, Deserialize)]
pub struct RrdRow {
    /// The end of the interval.
    time: f64,
    /// The share of `maxcpu` in use.
    cpu: Option<f64>,
    maxcpu: Option<f64>,
    maxmem: Option<f64>,
    /// As the guest sees it, cache included.
    mem: Option<f64>,
    /// As the host sees it; from Proxmox 9 on.
    memhost: Option<f64>,
}

impl Part {
    /// Adds the rows of one reply: usage, size and used memory.
    pub fn push_rrddata(&mut self, rows: &[RrdRow]) -> Result<(), String> {
        let ends: Vec<i64> = rows.iter().map(|row| row.time as i64).collect();
        for (row, length) in rows.iter().zip(interval_lengths(&ends)) {
            let interval_seconds = length.filter(|_| rows.len() > 2);
            let time = second(row.time)?;
            self.set(Setting { interval_seconds, ..size(row.maxcpu, row.maxmem) });
            self.push_usage(time, row.cpu.unwrap_or(f64::NAN));
            if let Some(bytes) = [row.memhost, row.mem].into_iter().flatten().find(|bytes| *bytes > 0.0) {
                self.push_memory_bytes(time, bytes);
            }
        }
        Ok(())
    }
}

fn size(maxcpu: Option<f64>, maxmem: Option<f64>) -> Setting {
    let mut setting = Setting { unit: (Unit::Ratio, Basis::Format), ..Setting::default() };
    setting.set_vcpus(maxcpu.unwrap_or(f64::NAN));
    setting.set_memory_bytes(maxmem.unwrap_or(f64::NAN));
    setting
}

/// The keys that tell the replies apart: only a resource has a type, and only a node's rows have `memtotal`.
#[derive(Deserialize)]
struct Keys {
    r#type: Option<IgnoredAny>,
    memtotal: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Resource {
    r#type: String,
    id: Option<String>,
    name: Option<String>,
    node: Option<String>,
    status: Option<String>,
    maxcpu: Option<f64>,
    maxmem: Option<f64>,
}

pub(super) fn read(history: &mut History, source: &Source, text: &str) -> Result<Vec<Part>, String> {
    let keys: Vec<Keys> = list(text)?;
    if keys.iter().any(|keys| keys.r#type.is_some()) {
        list(text)?.into_iter().for_each(|resource| add(history, resource));
        return Ok(Vec::new());
    } else if keys.iter().any(|keys| keys.memtotal.is_some()) {
        history.summary.warn("skipped the rrddata of nodes, which are not VMs", Cases::one(&*source.origin));
        return Ok(Vec::new());
    }
    let mut part = source.only_vm();
    part.push_rrddata(&list(text)?)?;
    Ok(vec![part])
}

fn list<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, String> {
    #[derive(Deserialize)]
    struct Wrapped<T> {
        data: Vec<T>,
    }
    if text.starts_with('[') { decode(text) } else { decode(text).map(|Wrapped { data }| data) }
}

fn add(history: &mut History, resource: Resource) {
    let Setting { vcpus, memory_gib, .. } = size(resource.maxcpu, resource.maxmem);
    match (resource.r#type.as_str(), vcpus, resource.id, resource.node) {
        ("node", Some(cpus), _, Some(node)) => {
            history
                .add_host(HostSpec { memory_gib: memory_gib.map(f64::floor), ..HostSpec::of_cpus(node, cpus.into()) });
        }
        ("qemu" | "lxc", Some(vcpus), Some(id), host) => {
            let spec = VmSpec::new(resource.name.unwrap_or_else(|| id.clone()), vcpus);
            let is_running = resource.status.as_deref() != Some("stopped");
            history.add_listed(VmSpec { id: Some(id), memory_gib, host, ..spec }, is_running);
        }
        _ => {}
    }
}
