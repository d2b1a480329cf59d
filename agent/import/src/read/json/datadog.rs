//! A reply of Datadog's `/api/v1/query`: a series of one metric for each VM.

use std::collections::HashSet;

use serde::Deserialize;

use super::{decode, second};
use crate::read::measure::{names_extreme, terms};
use crate::read::source::Source;
use crate::read::{Basis, Part, Setting, Unit, check_vms, quoted};

/// The tags that name a VM, the surest first. What Datadog calls a host is our VM.
const VM_TAGS: [&str; 4] = ["vm", "vm_name", "name", "host"];
/// Metrics of the CPU that are not its usage.
const OTHER_TERMS: [&str; 6] = ["idle", "ready", "iowait", "stolen", "wait", "costop"];

#[derive(Deserialize)]
struct Reply {
    error: Option<String>,
    series: Vec<Series>,
}

#[derive(Deserialize)]
struct Series {
    metric: String,
    /// The tags that select it, with commas between.
    scope: String,
    interval: Option<f64>,
    unit: Option<Vec<Option<UnitName>>>,
    /// Milliseconds since the epoch at the start of each interval, and the value.
    pointlist: Vec<(f64, Option<f64>)>,
}

#[derive(Deserialize)]
struct UnitName {
    name: String,
}

pub(super) fn read(source: &Source, text: &str, vm_tag: Option<&str>) -> Result<Vec<Part>, String> {
    let Reply { error, series: all } = decode(text)?;
    if let Some(error) = error {
        return Err(format!("Datadog's query failed: {}", quoted(&error)));
    }
    check_vms(all.len())?;
    let mut names = HashSet::new();
    let mut parts = Vec::new();
    for series in &all {
        let terms = terms(&series.metric);
        let is_other = terms.iter().any(|term| OTHER_TERMS.contains(&term.as_str())) || names_extreme(&series.metric);
        if is_other || !terms.iter().any(|term| term.starts_with("cpu")) {
            return Err(format!("Datadog's {} is not the average CPU usage", quoted(&series.metric)));
        }
        let tag = |key: &str| series.scope.split(',').find_map(|tag| tag.strip_prefix(key)?.strip_prefix(':'));
        let name = vm_tag.map_or_else(|| VM_TAGS.into_iter().find_map(tag), tag);
        let Some(name) = name.filter(|name| names.insert(*name)) else {
            let advice = "query one metric `by {host}`, or name the tag with --vm-label";
            return Err(format!("Datadog's series of {} is not one VM's only one; {advice}", quoted(&series.scope)));
        };
        let unit = match series.unit.iter().flatten().flatten().next().map(|unit| unit.name.as_str()) {
            Some("percent") => (Unit::Percent, Basis::Header),
            Some("megahertz") => (Unit::Mhz, Basis::Header),
            _ => (Unit::Cores, Basis::Unknown),
        };
        let mut part = source.vm(None, name);
        part.stamps_starts = true;
        part.set(Setting {
            unit,
            interval_seconds: series.interval.filter(|&seconds| seconds >= 1.0).map(|seconds| seconds as u32),
            ..Setting::default()
        });
        for &(milliseconds, value) in &series.pointlist {
            part.push_usage(second(milliseconds / 1e3)?, value.unwrap_or(f64::NAN));
        }
        parts.push(part);
    }
    Ok(parts)
}
