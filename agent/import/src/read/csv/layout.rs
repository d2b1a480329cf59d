//! What each column of a table holds, judged by its header, and so which form the file has.

use super::table::{Heading, Row, TimeColumns};
use crate::read::measure::{Measure, terms, unit_of};
use crate::read::memory::{GIB, KIB, MIB, MemoryUnit};
use crate::read::{Unit, quoted};

// Headers as `words` spells them, the most certain first.
const TIME: &[&str] =
    &["time", "timestamp", "timestamps", "datetime", "ts", "epoch", "unixtime", "date", "clock", "intervalbreakdown"];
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
    ("memorymib", MIB),
    ("memorymb", MIB),
    ("memorycapacityprovisionedkb", KIB),
    ("memorybytes", 1.0),
    ("maxmem", 1.0),
];
/// What used memory is called, without its unit.
const MEMORY_USED: &[&str] = &["memoryused", "memoryconsumed", "memoryusage", "usedmemory", "memused", "memusage"];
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
pub(in crate::read) fn words(header: &str) -> String {
    header.to_lowercase().replace('%', "percent").chars().filter(|c| c.is_alphanumeric()).collect()
}

/// Splits `web [%]` or `web (%)` into what is outside and inside the brackets.
pub(super) fn bracketed(header: &str) -> (&str, &str) {
    let split = header.strip_suffix([')', ']']).and_then(|rest| rest.rsplit_once(['(', '[']));
    split.map_or((header, ""), |(outside, inside)| (outside.trim_end(), inside))
}

/// The unit that `text` is the name of.
pub(super) fn unit_named(text: &str) -> Option<Unit> {
    unit_of(&words(text))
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
    let time = find(&headers, TIME).or_else(|| row.cells().position(super::perfmon::is_time_header))?;
    Some(TimeColumns { date: find(&headers, &["date"]).filter(|_| headers[time] == "time"), time })
}

fn find(headers: &[String], names: &[&str]) -> Option<usize> {
    names.iter().find_map(|name| headers.iter().position(|header| header == name))
}

/// The columns that have a known meaning in a long file.
#[derive(Clone, Default)]
pub(super) struct Layout {
    /// Every header, as `words` spells it.
    pub(super) headers: Vec<String>,
    pub(super) name: Option<usize>,
    pub(super) id: Option<usize>,
    pub(super) host: Option<usize>,
    pub(super) vcpus: Option<usize>,
    /// With the bytes in its unit.
    pub(super) memory: Option<(usize, f64)>,
    pub(super) memory_used: Option<(usize, MemoryUnit)>,
    /// The MHz of all the VM's vCPUs.
    pub(super) capacity: Option<usize>,
    pub(super) ready: Option<usize>,
    pub(super) usage: Option<(usize, Option<Unit>)>,
    /// CloudWatch names the unit in every row.
    pub(super) unit: Option<usize>,
    /// The seconds that a row's value is a mean over.
    pub(super) mean: Option<usize>,
    /// Stamps mark the start of their interval.
    pub(super) stamps_starts: bool,
    /// The seconds that every row covers, if the format fixes them.
    pub(super) interval_seconds: Option<u32>,
}

impl Layout {
    pub(super) fn of(heading: &Heading) -> Self {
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
        // Proxmox's `maxcpu` and `maxmem` are sizes, but beside `min cpu` or `avg cpu` they are peaks.
        let is_size = |&at: &usize| {
            let is_beside =
                |what| ["min", "avg", "average", "mean"].iter().any(|how| headers.contains(&format!("{how}{what}")));
            !headers[at].strip_prefix("max").is_some_and(is_beside)
        };
        let usage = usage(heading, &headers);
        let unit = find(&headers, &["unit"]);
        let is_cloudwatch = |(at, _): (usize, _)| {
            heading.header.cell(at) == "CPUUtilization" || headers[at] == "average" && unit.is_some()
        };
        Self {
            name: name_of(NAME),
            id: name_of(ID),
            host: find(&headers, HOST),
            vcpus: VCPUS.iter().filter_map(|name| find(&headers, &[name])).find(is_size),
            memory: MEMORY.iter().find_map(|(name, bytes)| Some((find(&headers, &[name]).filter(is_size)?, *bytes))),
            memory_used: memory_used(&headers),
            capacity: find(&headers, &["cpucapacityprovisionedmhz"]),
            ready: find(&headers, READY),
            usage,
            unit,
            mean: find(&headers, &[&words(crate::write::MEAN_SECONDS)]),
            stamps_starts: usage.is_some_and(is_cloudwatch),
            interval_seconds: None,
            headers,
        }
    }

    /// The same headers, with no meaning given to any.
    pub(super) fn blank(&self) -> Self {
        Self { headers: self.headers.clone(), ..Self::default() }
    }

    pub(super) fn names_vms(&self) -> bool {
        self.name.or(self.id).is_some()
    }

    /// Whether the file has a column for each VM, and not a row for each sample.
    pub(super) fn is_wide(&self, heading: &Heading) -> bool {
        !self.names_vms() && (self.usage.is_none() || self.stands_beside_vms(heading))
    }

    /// Makes sure of one column of usage, and of no doubt about the others.
    pub(super) fn settle_usage(&mut self, heading: &Heading) -> Result<(), String> {
        let usage = self.usage.map_or_else(|| self.only_other_number(heading), Ok)?;
        self.usage = Some(usage);
        self.vcpus = self.vcpus.filter(|&at| at != usage.0);
        let twice = |at: &usize| self.headers.iter().filter(|header| **header == self.headers[*at]).count() > 1;
        let doubled = self.known().find(twice);
        doubled.map_or(Ok(()), |at| Err(format!("two columns are called {}", quoted(heading.header.cell(at)))))
    }

    pub(super) fn find(&self, header: &str) -> Option<usize> {
        find(&self.headers, &[header])
    }

    fn known(&self) -> impl Iterator<Item = usize> {
        let (memory, usage) = (self.memory.map(|(at, _)| at), self.usage.map(|(at, _)| at));
        // Used memory under another header also stays a column of its own, which a stored regressor may name.
        let used = self.find(&words(plimsoll_data::MEMORY_USED));
        [self.name, self.id, self.host, self.vcpus, memory, used, self.ready, usage, self.unit, self.mean]
            .into_iter()
            .flatten()
    }

    /// The columns that have a header and no known meaning.
    pub(super) fn others(&self, heading: &Heading) -> Vec<usize> {
        let is_other = |&at: &usize| !heading.time.contains(at) && self.known().all(|known| known != at);
        (0..self.headers.len()).filter(|&at| !self.headers[at].is_empty()).filter(is_other).collect()
    }

    /// Whether what looks like usage is a VM called `cpu-load`, or the `Average` of VMs, and not one of a VM's measures.
    fn stands_beside_vms(&self, heading: &Heading) -> bool {
        let Some((usage, _)) = self.usage else { return false };
        let is_number = |&at: &usize| heading.first.cell(at).parse::<f64>().is_ok();
        let is_vm = |&at: &usize| !is_statistic(&self.headers[at]) && Measure::of(heading.header.cell(at)).is_none();
        let (vms, measures): (Vec<_>, Vec<_>) = self.others(heading).into_iter().filter(is_number).partition(is_vm);
        let is_host_name = heading.header.cell(usage).chars().all(|c| c.is_ascii_lowercase() || c == '-');
        let is_doubtful = usual_usage(heading, &self.headers).is_none() && self.vcpus.is_none();
        !vms.is_empty()
            && (is_statistic(&self.headers[usage]) || is_doubtful && (is_host_name || vms.len() > measures.len() + 1))
    }

    /// The columns that may tell series apart: those of text, and those of ids.
    pub(super) fn keys(&self, heading: &Heading) -> Vec<usize> {
        self.others(heading).into_iter().filter(|&at| is_text(heading, at) || is_id(heading.header.cell(at))).collect()
    }

    /// Usage under a header that we do not know, such as a Prometheus query.
    fn only_other_number(&self, heading: &Heading) -> Result<(usize, Option<Unit>), String> {
        let mut others = self.others(heading);
        others.retain(|&at| !heading.first.cell(at).starts_with(char::is_alphabetic));
        match others[..] {
            [at] if Measure::of(heading.header.cell(at)) != Some(Measure::Other) => Ok((at, None)),
            _ => Err("no column is known to hold CPU usage; call it `cores`, `cpu_percent` or `cpu_ratio`".into()),
        }
    }
}

/// Whether a column's first cell is a word.
pub(super) fn is_text(heading: &Heading, column: usize) -> bool {
    let cell = heading.first.cell(column);
    let is_address = cell.matches('.').count() == 3;
    (cell.starts_with(char::is_alphabetic) || is_address) && !super::number::is_missing(cell)
}

/// Whether a header is `item_id`, `hostid` or the like.
pub(super) fn is_id(header: &str) -> bool {
    let kinds = ["", "item", "host", "instance", "object", "resource", "machine", "server", "node", "device", "series"];
    words(header).strip_suffix("id").is_some_and(|kind| kinds.contains(&kind))
}

fn memory_used(headers: &[String]) -> Option<(usize, MemoryUnit)> {
    let named = |name: &&str| {
        let with_unit = |(at, header): (usize, &String)| Some((at, MemoryUnit::named(header.strip_prefix(name)?)?));
        headers.iter().enumerate().filter_map(with_unit).collect::<Vec<_>>()
    };
    let own = find(headers, &[&words(plimsoll_data::MEMORY_USED)]).map(|at| (at, MemoryUnit::Bytes(GIB)));
    // As Proxmox calls it.
    let bytes =
        find(headers, &["maxmem"]).and(find(headers, &["memhost", "mem"])).map(|at| (at, MemoryUnit::Bytes(1.0)));
    let all = own.into_iter().chain(MEMORY_USED.iter().flat_map(named)).chain(bytes);
    all.min_by_key(|(_, unit)| *unit == MemoryUnit::Percent)
}

/// The column of usage: one with a usual header, else one whose words say so, else `CPU cores`.
fn usage(heading: &Heading, headers: &[String]) -> Option<(usize, Option<Unit>)> {
    let worded = heading.header.cells().enumerate().filter_map(|(at, header)| match Measure::of(header)? {
        // One word, such as `load`, may as well be a VM's name.
        Measure::Usage(unit) if terms(header).len() > 1 && headers[at] != "cpucores" => Some((at, unit)),
        _ => None,
    });
    // MHz need a speed, and `CPU MHz` beside a longer header is one.
    let rank = |&(at, unit): &(usize, Option<Unit>)| (unit == Some(Unit::Mhz), unit.is_none(), headers[at] == "cpumhz");
    let in_cores = || Some((find(headers, &["cpucores"])?, Some(Unit::Cores)));
    usual_usage(heading, headers).or_else(|| worded.min_by_key(rank)).or_else(in_cores)
}

/// One that names its unit, if there is one.
fn usual_usage(heading: &Heading, headers: &[String]) -> Option<(usize, Option<Unit>)> {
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
    in_cores("cores").or_else(|| USAGE.iter().find_map(|name| labelled(name))).or_else(|| USAGE.iter().find_map(bare))
}

/// Whether a header names usage as a share of the vCPUs, or in MHz.
pub(super) fn is_share(header: &str) -> bool {
    let name = ["percent", "pct", "ratio", "usagemhz"].iter().find_map(|unit| header.strip_suffix(unit));
    name.is_some_and(|name| USAGE.contains(&name))
}

/// Whether a header names something that is computed from other values.
pub(in crate::read) fn is_statistic(header: &str) -> bool {
    ["total", "grandtotal", "sum", "average", "avg", "mean", "minimum", "maximum", "samplecount"].contains(&header)
}
