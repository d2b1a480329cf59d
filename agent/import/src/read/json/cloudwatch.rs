//! CloudWatch's `get-metric-statistics`, which holds one VM, and `get-metric-data`, which holds a series for each query.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Deserialize;

use super::{decode, second};
use crate::read::measure::{self, Measure};
use crate::read::source::Source;
use crate::read::summary::Cases;
use crate::read::{Basis, Part, Setting, Summary, Unit, check_vms, quoted};

const METRIC: &str = "CPUUtilization";

/// The command line writes a time as text, and the API as seconds.
#[derive(Deserialize)]
#[serde(untagged, expecting = "a time such as 2026-03-01T08:00:00Z")]
enum Time {
    Seconds(f64),
    Text(Timestamp),
}

impl Time {
    fn second(&self) -> Result<u32, String> {
        second(match self {
            Self::Seconds(seconds) => *seconds,
            Self::Text(time) => time.as_second() as f64,
        })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Statistics {
    label: Option<String>,
    datapoints: Vec<Datapoint>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Datapoint {
    timestamp: Time,
    average: f64,
    unit: String,
}

pub(super) fn statistics(source: &Source, text: &str) -> Result<Vec<Part>, String> {
    let Statistics { label, datapoints } = decode(text)?;
    if let Some(label) = label.filter(|label| Measure::of(label) == Some(Measure::Other)) {
        return Err(format!("this is {}; export the metric {METRIC}", quoted(&label)));
    }
    let mut part = source.only_vm();
    part.stamps_starts = true;
    part.set(Setting { unit: (Unit::Percent, Basis::Format), ..Setting::default() });
    for (point, number) in datapoints.iter().zip(1..) {
        if point.unit != "Percent" {
            return Err(format!("entry {number} is in {}; export the metric {METRIC}", quoted(&point.unit)));
        }
        part.push_usage(point.timestamp.second()?, point.average);
    }
    Ok(vec![part])
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct MetricData {
    metric_data_results: Vec<Series>,
    next_token: Option<String>,
}

/// One page of one query's answer. It names neither its unit nor its statistic, unless its label or id does.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Series {
    id: String,
    #[serde(default)]
    label: String,
    timestamps: Vec<Time>,
    values: Vec<f64>,
    status_code: Option<String>,
}

impl Series {
    /// The label without the words that name the metric and the statistic.
    fn name(&self) -> String {
        let words = self.label.split_whitespace().filter(|word| !matches!(Measure::of(word), Some(Measure::Usage(_))));
        words.filter(|word| *word != "AWS/EC2").collect::<Vec<_>>().join(" ")
    }

    fn is_other(&self, some_are_cpu: bool) -> bool {
        let is_extreme = self.label.split_whitespace().any(|word| Measure::of(word) == Some(Measure::Extreme));
        let is_other = self.label.split_whitespace().any(|word| Measure::of(word) == Some(Measure::Other));
        is_extreme || measure::names_extreme(&self.id) || (is_other || some_are_cpu) && !self.label.contains(METRIC)
    }
}

pub(super) fn metric_data(summary: &mut Summary, source: &Source, text: &str) -> Result<Vec<Part>, String> {
    let MetricData { metric_data_results: mut all, next_token } = decode(text)?;
    if next_token.is_some() {
        summary.warn("replies that are only a first page, and have a NextToken", Cases::one(&*source.origin));
    }
    let some_are_cpu = all.iter().any(|series| series.label.contains(METRIC));
    for series in all.extract_if(.., |series| series.is_other(some_are_cpu)) {
        let example = format!("{} ({}) in {}", quoted(&series.label), series.id, source.origin);
        summary.warn(&format!("skipped series that are not the average of {METRIC}"), Cases::one(example));
    }
    let mut ids: BTreeMap<String, BTreeSet<&str>> = BTreeMap::new();
    for series in &all {
        ids.entry(series.name()).or_default().insert(&series.id);
    }
    let mut parts = Vec::new();
    for series in &all {
        if let Some(status @ ("InternalError" | "Forbidden")) = series.status_code.as_deref() {
            return Err(format!("the query {} ended with {status}; export it again", quoted(&series.id)));
        } else if series.timestamps.len() != series.values.len() {
            return Err(format!("the query {} has not as many Values as Timestamps", quoted(&series.id)));
        }
        let mut part = match series.name() {
            name if ids[&name].len() > 1 || name.is_empty() && ids.len() > 1 => source.vm(None, &series.id),
            name if name.is_empty() => source.only_vm(),
            name => source.vm(None, &name),
        };
        let unit =
            if series.label.contains(METRIC) { (Unit::Percent, Basis::Header) } else { (Unit::Cores, Basis::Unknown) };
        part.stamps_starts = true;
        part.set(Setting { unit, ..Setting::default() });
        for (time, value) in series.timestamps.iter().zip(&series.values) {
            part.push_usage(time.second()?, *value);
        }
        parts.push(part);
        check_vms(parts.len())?;
    }
    measure::check_are_vms(&parts.iter().map(|part| part.name.as_str()).collect::<Vec<_>>())?;
    Ok(parts)
}
