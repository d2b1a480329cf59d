//! What each column of a table holds, judged by its header, and so which form the file has.

use super::table::{Heading, Row, TimeColumns};
use crate::read::{Unit, quoted};

// Headers as `words` spells them, the most certain first.
const TIME: &[&str] = &["time", "timestamp", "timestamps", "datetime", "ts", "epoch", "unixtime", "date"];
const NAME: &[&str] = &[
    "vm",
    "vmname",
    "virtualmachine",
    "name",
    "entity",
    "series",
    "domain",
    "guest",
    "instanceid",
    "instancename",
    "server",
    "machine",
    "instance",
    "metric",
];
const ID: &[&str] = &["id", "uuid", "vmid", "entityid"];
const HOST: &[&str] = &["host", "vmhost", "hypervisor", "node", "hostname"];
const VCPUS: &[&str] = &["vcpus", "vcpu", "numcpu", "maxcpu", "cpus", "cpucores"];
const READY: &[&str] = &["ready", "readypercent", "readypct", "cpuready", "cpureadypercent"];
const MEMORY: &[(&str, f64)] = &[
    ("memorygib", GIB),
    ("memorygb", GIB),
    ("memorymib", GIB / 1024.0),
    ("memorymb", GIB / 1024.0),
    ("memorycapacityprovisionedkb", 1024.0),
    ("memorybytes", 1.0),
    ("maxmem", 1.0),
];
const GIB: f64 = (1u32 << 30) as f64;
/// What usage is called, without its unit.
const USAGE: &[&str] = &[
    "cpuusage",
    "cpuused",
    "usage",
    "cpuutilization",
    "cpuutilisation",
    "cpuutil",
    "utilization",
    "utilisation",
    "cpu",
    "average",
    "avg",
    "value",
    "values",
    "",
];
const UNITS: &[(&str, Unit)] =
    &[("cores", Unit::Cores), ("percent", Unit::Percent), ("pct", Unit::Percent), ("ratio", Unit::Ratio)];

/// A header in lower case, with only its letters and digits, and `%` spelled out.
pub(super) fn words(header: &str) -> String {
    header.to_lowercase().replace('%', "percent").chars().filter(|c| c.is_alphanumeric()).collect()
}

/// Splits `web [%]` or `web (%)` into what is outside and inside the brackets.
pub(super) fn bracketed(header: &str) -> (&str, &str) {
    let split = header.strip_suffix([')', ']']).and_then(|rest| rest.rsplit_once(['(', '[']));
    split.map_or((header, ""), |(outside, inside)| (outside.trim_end(), inside))
}

/// The unit that `text` is the name of.
pub(super) fn unit_named(text: &str) -> Option<Unit> {
    let text = words(text);
    UNITS.iter().find(|(name, _)| *name == text).map(|(_, unit)| *unit)
}

/// Whether a row has no time and no digit, and names a unit.
pub(super) fn is_units(row: &Row, time: TimeColumns) -> bool {
    let is_unit = |cell| unit_named(cell).is_some() || cell == "-";
    !row.cells().any(|cell| cell.contains(|c: char| c.is_ascii_digit()))
        && row.cells().enumerate().any(|(column, cell)| !time.contains(column) && is_unit(cell))
        && time_columns(row).is_none()
}

/// The time columns of a row, if it is a header that names them.
pub(super) fn time_columns(row: &Row) -> Option<TimeColumns> {
    let headers: Vec<_> = row.cells().map(|cell| words(bracketed(cell).0).replace("utc", "")).collect();
    let time = find(&headers, TIME)?;
    Some(TimeColumns { date: find(&headers, &["date"]).filter(|_| headers[time] == "time"), time })
}

fn find(headers: &[String], names: &[&str]) -> Option<usize> {
    names.iter().find_map(|name| headers.iter().position(|header| header == name))
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// A row per sample. Without a name or id, the file is one VM's.
    Long,
    /// A column per VM.
    Wide,
    /// A row per metric and sample.
    Vmware,
}

/// The columns that have a known meaning in a long file.
pub(super) struct Layout {
    pub(super) form: Form,
    /// Every header, as `words` spells it.
    pub(super) headers: Vec<String>,
    pub(super) name: Option<usize>,
    pub(super) id: Option<usize>,
    pub(super) host: Option<usize>,
    pub(super) vcpus: Option<usize>,
    /// With the bytes in its unit.
    pub(super) memory: Option<(usize, f64)>,
    pub(super) ready: Option<usize>,
    pub(super) usage: Option<(usize, Option<Unit>)>,
    /// CloudWatch names the unit in every row.
    pub(super) unit: Option<usize>,
}

impl Layout {
    pub(super) fn of(heading: &Heading) -> Result<Self, String> {
        let headers: Vec<String> = heading.header.cells().take(heading.header.filled()).map(words).collect();
        // In a wide file these headers would be the names of VMs, and numbers would stand below them.
        let is_name = |&at: &usize| {
            let cell = heading.first.cell(at);
            headers[at].starts_with("vm")
                || matches!(&*headers[at], "id" | "name" | "series" | "entity")
                || cell.contains(char::is_alphabetic)
                    && !super::number::is_missing(cell)
                    && cell.parse::<f64>().is_err()
        };
        let name_of = |names: &[&str]| names.iter().filter_map(|name| find(&headers, &[name])).find(is_name);
        let mut layout = Self {
            form: Form::Long,
            name: name_of(NAME),
            id: name_of(ID),
            host: find(&headers, HOST),
            vcpus: find(&headers, VCPUS),
            memory: MEMORY.iter().find_map(|(name, bytes)| Some((find(&headers, &[name])?, *bytes))),
            ready: find(&headers, READY),
            usage: usage(heading, &headers),
            unit: find(&headers, &["unit"]),
            headers,
        };
        let is_named = layout.name.or(layout.id).is_some();
        if layout.find("metricid").is_some() {
            layout.form = Form::Vmware;
        } else if layout.usage.is_none() && is_named {
            layout.usage = Some(layout.only_other_number(heading)?);
        } else if layout.usage.is_none() || !is_named && layout.averages_other_columns(heading) {
            layout.form = Form::Wide;
        }
        let usage = layout.usage.map(|(at, _)| at);
        layout.vcpus = layout.vcpus.filter(|&at| Some(at) != usage);
        let twice = |at: &usize| layout.headers.iter().filter(|header| **header == layout.headers[*at]).count() > 1;
        let doubled = layout.known().find(twice);
        match doubled {
            Some(at) if layout.form != Form::Wide => {
                Err(format!("two columns are called {}", quoted(heading.header.cell(at))))
            }
            _ => Ok(layout),
        }
    }

    pub(super) fn find(&self, header: &str) -> Option<usize> {
        find(&self.headers, &[header])
    }

    fn known(&self) -> impl Iterator<Item = usize> {
        let (memory, usage) = (self.memory.map(|(at, _)| at), self.usage.map(|(at, _)| at));
        [self.name, self.id, self.host, self.vcpus, memory, self.ready, usage, self.unit].into_iter().flatten()
    }

    /// The columns that have a header and no known meaning.
    pub(super) fn others(&self, heading: &Heading) -> Vec<usize> {
        let is_other = |&at: &usize| !heading.time.contains(at) && self.known().all(|known| known != at);
        (0..self.headers.len()).filter(|&at| !self.headers[at].is_empty()).filter(is_other).collect()
    }

    /// Whether `Average` stands beside VMs, and not beside CloudWatch's other statistics of one VM.
    fn averages_other_columns(&self, heading: &Heading) -> bool {
        let is_vm = |&at: &usize| !is_statistic(&self.headers[at]) && heading.first.cell(at).parse::<f64>().is_ok();
        self.usage.is_some_and(|(at, _)| is_statistic(&self.headers[at])) && self.others(heading).iter().any(is_vm)
    }

    /// Usage under a header that we do not know, such as a Prometheus query.
    fn only_other_number(&self, heading: &Heading) -> Result<(usize, Option<Unit>), String> {
        let mut others = self.others(heading);
        others.retain(|&at| !heading.first.cell(at).starts_with(char::is_alphabetic));
        match others[..] {
            [at] => Ok((at, None)),
            _ => Err("no column is known to hold CPU usage; call it `cores`, `cpu_percent` or `cpu_ratio`".into()),
        }
    }
}

/// The column of usage: one that names its unit, if there is one.
fn usage(heading: &Heading, headers: &[String]) -> Option<(usize, Option<Unit>)> {
    // `CPU cores` is a VM's size wherever something else is its usage.
    let labelled = |name: &str| {
        let mut units = UNITS.iter().filter(|(unit, _)| (name, *unit) != ("cpu", "cores"));
        units.find_map(|(unit, meaning)| Some((find(headers, &[&format!("{name}{unit}")])?, Some(*meaning))))
    };
    let bare = |name: &&str| {
        let at = find(headers, &[name]).filter(|_| !name.is_empty())?;
        let below = heading.units.as_ref().and_then(|units| unit_named(units.cell(at)));
        // CloudWatch's metric, as it spells it.
        Some((at, below.or((heading.header.cell(at) == "CPUUtilization").then_some(Unit::Percent))))
    };
    let in_cores = |name| Some((find(headers, &[name])?, Some(Unit::Cores)));
    in_cores("cores")
        .or_else(|| USAGE.iter().find_map(|name| labelled(name)))
        .or_else(|| USAGE.iter().find_map(bare))
        .or_else(|| in_cores("cpucores"))
}

/// Whether a header names usage as a share of the vCPUs.
pub(super) fn is_share(header: &str) -> bool {
    let name = ["percent", "pct", "ratio"].iter().find_map(|unit| header.strip_suffix(unit));
    name.is_some_and(|name| USAGE.contains(&name))
}

/// Whether a header names something that is computed from other values.
pub(super) fn is_statistic(header: &str) -> bool {
    ["total", "grandtotal", "sum", "average", "avg", "mean", "minimum", "maximum", "samplecount"].contains(&header)
}
