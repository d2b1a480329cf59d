//! Azure Monitor's metrics: of one resource, as `az monitor metrics list` prints them, or of a batch.

use jiff::Timestamp;
use serde::Deserialize;

use super::{decode, second};
use crate::read::source::Source;
use crate::read::summary::Cases;
use crate::read::{Basis, Part, Setting, Summary, Unit, check_vms, quoted};

const METRIC: &str = "Percentage CPU";

#[derive(Deserialize)]
struct Reply {
    #[serde(default)]
    value: Vec<Metric>,
    /// A batch has a reply for each resource.
    #[serde(default)]
    values: Vec<Reply>,
    resourceid: Option<String>,
}

#[derive(Deserialize)]
struct Metric {
    #[serde(default)]
    id: String,
    name: Name,
    timeseries: Vec<Series>,
}

#[derive(Deserialize)]
struct Name {
    value: String,
}

#[derive(Deserialize)]
struct Series {
    metadatavalues: Option<Vec<Dimension>>,
    data: Vec<Point>,
}

#[derive(Deserialize)]
struct Dimension {
    name: Name,
    value: String,
}

#[derive(Deserialize)]
struct Point {
    #[serde(rename = "timeStamp", alias = "timestamp")]
    time: Timestamp,
    average: Option<f64>,
    maximum: Option<f64>,
}

pub(super) fn read(summary: &mut Summary, source: &Source, text: &str) -> Result<Vec<Part>, String> {
    let reply: Reply = decode(text)?;
    let mut parts = Vec::new();
    for (reply, metric) in
        reply.values.iter().chain([&reply]).flat_map(|reply| reply.value.iter().map(move |metric| (reply, metric)))
    {
        if !metric.name.value.eq_ignore_ascii_case(METRIC) {
            let example = format!("{} in {}", quoted(&metric.name.value), source.origin);
            summary.remark(&format!("skipped metrics other than {METRIC}"), Cases::one(example));
            continue;
        }
        for series in &metric.timeseries {
            if series.data.iter().all(|point| point.average.is_none())
                && series.data.iter().any(|point| point.maximum.is_some())
            {
                return Err("there are peaks and no averages; export with --aggregation Average".into());
            }
            let mut part = vm(source, reply.resourceid.as_ref().unwrap_or(&metric.id), series)?;
            part.stamps_starts = true;
            part.set(Setting { unit: (Unit::Percent, Basis::Format), ..Setting::default() });
            for point in &series.data {
                part.push_usage(second(point.time.as_second() as f64)?, point.average.unwrap_or(f64::NAN));
            }
            parts.push(part);
            check_vms(parts.len())?;
        }
    }
    Ok(parts)
}

/// The VM that a series is about. Its name is unique only within its resource group, so that is part of its id.
fn vm(source: &Source, resource: &str, series: &Series) -> Result<Part, String> {
    let dimension = |name: &str| {
        let mut all = series.metadatavalues.iter().flatten();
        all.find(|found| found.name.value.eq_ignore_ascii_case(name)).map(|found| found.value.as_str())
    };
    let path = dimension("Microsoft.ResourceId").unwrap_or(resource);
    let after = |kind: &str| path.split('/').skip_while(|segment| !segment.eq_ignore_ascii_case(kind)).nth(1);
    let Some(name) = dimension("VMName").or(after("virtualMachines")) else {
        return match after("virtualMachineScaleSets") {
            Some(set) => Err(format!("this is the mean of the scale set {}; add --dimension VMName", quoted(set))),
            None => Ok(source.only_vm()),
        };
    };
    let id = after("resourceGroups").map(|group| format!("{group}/{name}").to_lowercase());
    Ok(source.vm(id.as_deref(), name))
}
