//! Replies of other tools' APIs, saved as JSON. The keys at the top say whose reply it is, and so which reader takes it.

mod azure;
mod cloudwatch;
mod datadog;
mod proxmox;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

pub use proxmox::RrdRow;

use super::source::Source;
use super::{History, Part};
use crate::prometheus::saved;
use plimsoll_data::{GridError, LATEST_SECOND, limits};

const EXPECTED: &str = "expected Proxmox's rrddata or /cluster/resources, Prometheus's query_range, CloudWatch's \
                        get-metric-data or get-metric-statistics, Azure Monitor's metrics, or Datadog's query";

#[derive(Deserialize)]
struct Keys {
    status: Option<Value>,
    series: Option<IgnoredAny>,
    data: Option<IgnoredAny>,
    #[serde(rename = "Datapoints")]
    datapoints: Option<IgnoredAny>,
    #[serde(rename = "MetricDataResults")]
    results: Option<IgnoredAny>,
    #[serde(alias = "values")]
    value: Option<IgnoredAny>,
}

pub(super) fn read(history: &mut History, source: &Source, bytes: &[u8]) -> Result<Vec<Part>, String> {
    let text = str::from_utf8(bytes).map_err(|_| "this is not UTF-8 text; save the file as UTF-8")?;
    let text = text.trim_start();
    if text.matches('{').count() > limits::JSON_OBJECTS {
        return Err(format!("a JSON file may have at most {} objects; {EXPECTED}", limits::JSON_OBJECTS));
    }
    // `pvesh` prints the list that the API wraps in `data`.
    if text.starts_with('[') {
        return proxmox::read(history, source, text);
    }
    match decode(text)? {
        Keys { datapoints: Some(_), .. } => cloudwatch::statistics(source, text),
        Keys { results: Some(_), .. } => cloudwatch::metric_data(&mut history.summary, source, text),
        Keys { value: Some(_), .. } => azure::read(&mut history.summary, source, text),
        Keys { series: Some(_), .. } => datadog::read(source, text, history.options.vm_label),
        Keys { status: Some(status), .. } if status == "success" || status == "error" => {
            saved::read(history, source, decode(text)?).map(|()| Vec::new())
        }
        Keys { data: Some(_), .. } => proxmox::read(history, source, text),
        _ => Err(EXPECTED.into()),
    }
}

fn decode<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, String> {
    serde_json::from_str(text).map_err(|error| format!("{error}; {EXPECTED}"))
}

/// The seconds since the epoch that a reply gave.
pub(crate) fn second(time: f64) -> Result<u32, String> {
    let is_known = (0.0..=LATEST_SECOND as f64).contains(&time);
    is_known.then_some(time as u32).ok_or_else(|| format!("a time is {time}, but {}", GridError::Range))
}
