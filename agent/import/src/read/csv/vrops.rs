//! A list view of VMware Aria Operations (vROps) with an interval breakdown. Its headers name an object, a group, a
//! metric with its unit, and a transformation: `VM|CPU|Demand (MHz)|Avg`.

use super::layout::{Layout, bracketed, words};
use super::long::Long;
use super::sheet::Sheet;
use super::table::{Heading, Row};
use super::{Opened, Rows};
use crate::read::measure::unit_of;
use crate::read::memory::MemoryUnit;
use crate::read::summary::Cases;
use crate::read::{Part, Unit};

const MEANS: &[&str] = &["avg", "average", "last", "current"];
const OTHER_TRANSFORMATIONS: &[&str] = &["max", "maximum", "min", "minimum", "sum", "stddev", "percentile"];

/// A column's header, as `words` spells each piece.
struct Metric {
    column: usize,
    /// The object, if it is named, then the group and the metric.
    path: Vec<String>,
    unit: String,
    is_mean: bool,
}

impl Metric {
    fn of((column, header): (usize, &str)) -> Option<Self> {
        let pieces: Vec<_> = header.split('|').map(|piece| bracketed(piece.trim())).collect();
        let unit = pieces.iter().map(|(_, unit)| words(unit)).find(|unit| !unit.is_empty()).unwrap_or_default();
        let mut path: Vec<_> = pieces.iter().map(|(name, _)| words(name)).collect();
        let is_other = |last: &str| OTHER_TRANSFORMATIONS.iter().any(|word| last.ends_with(word));
        let transformation = path.pop_if(|last| MEANS.contains(&last.as_str()) || is_other(last));
        (path.len() > 1).then(|| Self {
            column,
            path,
            unit,
            is_mean: !transformation.is_some_and(|last| is_other(&last)),
        })
    }

    fn is(&self, group: &str, name: &str) -> bool {
        matches!(&self.path[..], [.., found_group, found] if found_group == group && found == name)
    }
}

pub(super) fn open(layout: &Layout, heading: &Heading, sheet: &mut Sheet) -> Opened {
    let metrics: Vec<Metric> = heading.header.cells().enumerate().filter_map(Metric::of).collect();
    let has_cpu = metrics.iter().any(|metric| metric.path.iter().any(|piece| piece == "cpu"));
    if metrics.is_empty() || layout.find("intervalbreakdown").is_none() && !(has_cpu && layout.name.is_some()) {
        return Ok(None);
    }
    if metrics.iter().all(|metric| metric.path[0].starts_with("host") || metric.path[0].starts_with("cluster")) {
        sheet.summary.warn("skipped views of hosts and clusters, which are not VMs", Cases::one(&*sheet.source.origin));
        return Ok(Some(Box::new(Skipped)));
    }
    let means = |group, name| metrics.iter().filter(move |metric| metric.is_mean && metric.is(group, name));
    let named = |names: &[&str]| {
        let is_named = |metric: &&Metric| metric.path.last().is_some_and(|name| names.contains(&name.as_str()));
        metrics.iter().find(is_named)
    };
    // Percent needs only the vCPUs, so it comes first unless the flags speak of MHz.
    let options = sheet.options;
    let is_in_mhz = options.core_mhz.is_some() || matches!(options.unit, Some(Unit::Cores | Unit::Mhz));
    let wanted = Some(if is_in_mhz { Unit::Mhz } else { Unit::Percent });
    let usages =
        means("cpu", "demand").chain(means("cpu", "usage")).map(|metric| (metric.column, unit_of(&metric.unit)));
    let usage = usages.min_by_key(|(_, unit)| *unit != wanted);
    let usage = usage.ok_or("no column holds the average of CPU|Demand or CPU|Usage; add one to the view")?;
    // `Memory|Usage` may be the active memory, which is far less than a guest holds.
    let mut used = ["consumed", "utilization"].into_iter().flat_map(|name| means("memory", name));
    let size = metrics.iter().find(|metric| metric.is("memory", "totalcapacity") || metric.is("hardware", "memory"));
    let own = Layout {
        name: Some(layout.name.ok_or("no column names the VM; add Name to the view")?),
        usage: Some(usage),
        ready: means("cpu", "ready").find(|metric| metric.unit == "percent").map(|metric| metric.column),
        host: named(&["parenthost"]).map(|metric| metric.column).or(layout.host),
        vcpus: named(&["numberofvirtualcpus", "provisionedvcpus"]).map(|metric| metric.column).or(layout.vcpus),
        memory: size.and_then(|metric| match MemoryUnit::named(&metric.unit)? {
            MemoryUnit::Bytes(bytes) => Some((metric.column, bytes)),
            MemoryUnit::Percent => None,
        }),
        memory_used: used.find_map(|metric| Some((metric.column, MemoryUnit::named(&metric.unit)?))),
        stamps_starts: layout.find("intervalbreakdown").is_some(),
        ..layout.blank()
    };
    // Namesakes in two vCenters.
    let places = own.host.into_iter().chain(named(&["parentvcenter"]).map(|metric| metric.column)).collect();
    Ok(Some(Box::new(Long::bare(own, places, heading, sheet))))
}

struct Skipped;

impl Rows for Skipped {
    fn push(&mut self, _: &Row, _: u32, _: &mut Sheet) -> Result<(), String> {
        Ok(())
    }

    fn finish(self: Box<Self>, _: &mut Sheet) -> Result<Vec<Part>, String> {
        Ok(Vec::new())
    }
}
