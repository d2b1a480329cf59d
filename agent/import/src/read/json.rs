//! Replies of other tools' APIs, saved as JSON: Proxmox's `rrddata` and `/cluster/resources`, and CloudWatch's
//! `get-metric-statistics`.

use std::io::Read;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::source::Source;
use super::summary::Cases;
use super::{Basis, History, Part, ReadError, Setting, Unit};
use plimsoll_data::LATEST_SECOND;
use plimsoll_data::cluster::{HostSpec, VmSpec};
use plimsoll_data::{GridError, limits};

#[derive(Deserialize)]
struct Reply {
    data: Option<Vec<Entry>>,
    #[serde(rename = "Datapoints")]
    datapoints: Option<Vec<Datapoint>>,
}

/// A row of `rrddata`, which has a time, or a resource, which has a type. Proxmox leaves out what it does not know.
#[derive(Deserialize)]
struct Entry {
    time: Option<f64>,
    /// The share of `maxcpu` in use.
    cpu: Option<f64>,
    maxcpu: Option<f64>,
    maxmem: Option<f64>,
    /// Only a node has this.
    memtotal: Option<IgnoredAny>,
    r#type: Option<String>,
    id: Option<String>,
    name: Option<String>,
    node: Option<String>,
}

impl Entry {
    fn setting(&self) -> Setting {
        let mut setting = Setting { unit: (Unit::Ratio, Basis::Format), ..Setting::default() };
        setting.set_vcpus(self.maxcpu.unwrap_or(f64::NAN));
        setting.set_memory_bytes(self.maxmem.unwrap_or(f64::NAN));
        setting
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Datapoint {
    timestamp: Timestamp,
    average: f64,
    unit: String,
}

pub(super) fn read(history: &mut History, source: &Source, input: impl Read) -> Result<(), ReadError> {
    let part = parse(history, source, input).map_err(|problem| ReadError::at(&source.origin, problem))?;
    part.map_or(Ok(()), |part| history.add(part))
}

fn parse(history: &mut History, source: &Source, input: impl Read) -> Result<Option<Part>, String> {
    let mut text = String::new();
    input.take(limits::DOCUMENT_BYTES as u64 + 1).read_to_string(&mut text).map_err(|error| error.to_string())?;
    if text.len() > limits::DOCUMENT_BYTES {
        return Err(format!("a JSON file may have at most {} MiB", limits::DOCUMENT_BYTES >> 20));
    }
    let text = text.trim_start_matches('\u{feff}').trim_start();
    // `pvesh` prints the list that the API wraps in `data`.
    let reply = if text.starts_with('[') { Reply { data: decode(text)?, datapoints: None } } else { decode(text)? };
    let mut part = Part::new(source.origin.clone(), None, &source.stem);
    part.named_by_guess = true;
    match reply {
        Reply { datapoints: Some(points), .. } => cloudwatch(&points, &mut part)?,
        Reply { data: Some(entries), .. } if entries.iter().any(|entry| entry.r#type.is_some()) => {
            entries.into_iter().for_each(|entry| resource(history, entry));
            return Ok(None);
        }
        Reply { data: Some(entries), .. } if entries.iter().any(|entry| entry.memtotal.is_some()) => {
            history.summary.warn("skipped the rrddata of nodes, which are not VMs", Cases::one(&*source.origin));
            return Ok(None);
        }
        Reply { data: Some(entries), .. } => rrddata(&entries, &mut part)?,
        _ => return Err(EXPECTED.into()),
    }
    Ok(Some(part))
}

const EXPECTED: &str = "expected Proxmox's rrddata or /cluster/resources, or CloudWatch's Datapoints";

fn decode<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_json::from_str(text).map_err(|error| format!("{error}; {EXPECTED}"))
}

fn rrddata(entries: &[Entry], part: &mut Part) -> Result<(), String> {
    for (entry, number) in entries.iter().zip(1..) {
        let time = entry.time.ok_or_else(|| format!("entry {number} has no time; {EXPECTED}"))?;
        part.set(entry.setting());
        part.push_usage(second(time, number)?, entry.cpu.unwrap_or(f64::NAN));
    }
    Ok(())
}

fn cloudwatch(points: &[Datapoint], part: &mut Part) -> Result<(), String> {
    part.set(Setting { unit: (Unit::Percent, Basis::Format), ..Setting::default() });
    for (point, number) in points.iter().zip(1..) {
        if point.unit != "Percent" {
            return Err(format!(
                "entry {number} is in {}; export the metric CPUUtilization",
                super::quoted(&point.unit)
            ));
        }
        part.push_usage(second(point.timestamp.as_second() as f64, number)?, point.average);
    }
    Ok(())
}

fn second(time: f64, entry: usize) -> Result<u32, String> {
    let known = (0.0..=LATEST_SECOND as f64).contains(&time);
    known.then_some(time as u32).ok_or_else(|| format!("entry {entry}: {}", GridError::Range))
}

fn resource(history: &mut History, entry: Entry) {
    let Setting { vcpus, memory_gib, .. } = entry.setting();
    match (entry.r#type.as_deref(), vcpus, entry.id, entry.node) {
        (Some("node"), Some(cpus), _, Some(node)) => {
            history.add_host(HostSpec { memory_gib: memory_gib.map(f64::floor), ..HostSpec::new(node, cpus.into()) });
        }
        (Some("qemu" | "lxc"), Some(vcpus), Some(id), host) => {
            let spec = VmSpec::new(entry.name.unwrap_or_else(|| id.clone()), vcpus);
            history.inventory.push(VmSpec { id: Some(id), memory_gib, host, ..spec });
        }
        _ => {}
    }
}
