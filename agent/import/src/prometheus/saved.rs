//! A reply of `query_range` that was saved in a file, by someone who can reach the server.

use std::collections::BTreeSet;

use crate::prometheus::exporters::{AGENT_USAGE, PROXMOX_USAGE, Query, vm_label};
use crate::prometheus::fleet::{Fleet, Observation, Observations};
use crate::prometheus::reply::{Range, Reply, number};
use crate::prometheus::series::label;
use crate::prometheus::{Error, Exporter};
use crate::read::json::second;
use crate::read::source::Source;
use crate::read::{Basis, History, Setting, Unit};
use plimsoll_data::printable;

pub(crate) fn read(history: &mut History, source: &Source, reply: Reply<Range>) -> Result<(), String> {
    if let Some(why) = reply.why_partial() {
        history.warn("replies that the server says are partial", format!("{}: {why}", source.origin));
    }
    let lacks_data = |error: Option<String>| match error {
        Some(error) => format!("the query failed: {}", printable(&error)),
        None => "this has a status and no data, so it is no reply of Prometheus's query_range".into(),
    };
    let mut all = reply.data.ok_or_else(|| lacks_data(reply.error))?.result;
    if !all.is_empty() && all.iter().all(|series| series.values.is_empty()) {
        return Err("this holds one moment; save a reply of query_range, and not of query".into());
    }
    let metrics: BTreeSet<&str> = all.iter().map(|series| label(&series.metric, "__name__")).collect();
    let unit = match Vec::from_iter(metrics)[..] {
        [PROXMOX_USAGE] => (Unit::Ratio, Basis::Header),
        [AGENT_USAGE] => (Unit::Cores, Basis::Header),
        [counter] if counter.ends_with("_total") => {
            return Err(format!("{} is a counter; save the reply for its rate()", printable(counter)));
        }
        [_] | [] => (Unit::Cores, Basis::Unknown),
        _ => return Err("the reply holds several metrics, and must hold only CPU usage".into()),
    };
    for node in all.extract_if(.., |series| label(&series.metric, "id").starts_with("node/")) {
        history.warn("skipped series of nodes, which are not VMs", label(&node.metric, "id").into());
    }
    all.iter_mut().for_each(|series| drop(series.metric.remove("__name__")));
    let [vm, host] = [history.options.vm_label, history.options.host_label].map(|name| name.map(String::from));
    let query = Query { text: String::new(), vm_label: vm, host_label: host };
    let is_unnamed = query.vm_label.is_none() && matches!(&all[..], [only] if only.metric.is_empty());
    let labels: Vec<_> = all.iter().map(|series| &series.metric).collect();
    let vm_label = if is_unnamed { "" } else { vm_label(&query, &labels).map_err(|error| error.to_string())? };

    let mut found = Observations::new();
    for series in &all {
        let key = if is_unnamed { &source.stem } else { label(&series.metric, vm_label) };
        let host = query.host_label.as_ref().and_then(|name| series.metric.get(name)).map(|name| name.as_str().into());
        let first = Observation::new(key.into(), Setting { unit, host, ..Setting::default() });
        let observations = found.entry(key).or_default();
        for (time, value) in &series.values {
            observations.push(Observation { time: second(*time)?.into(), usage: number(value), ..first.clone() });
        }
    }
    let mut fleet = Fleet::new(&source.origin);
    let added = fleet.add(found, false).and_then(|()| fleet.finish(&Exporter::Query(query.clone()), history));
    added.map_err(|error: Error| error.to_string())
}
