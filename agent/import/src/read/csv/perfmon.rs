//! The CSV of Windows' Performance Monitor, `typeperf` and `relog`: a column for each counter, such as
//! `\\HV1\Hyper-V Hypervisor Virtual Processor(web:Hv VP 0)\% Total Run Time`. A VM's processors are summed.

use std::collections::BTreeMap;

use super::layout::{Layout, words};
use super::sheet::Sheet;
use super::table::{Heading, Row};
use super::{Opened, Rows};
use crate::read::memory::{MIB, MemoryUnit};
use crate::read::summary::Cases;
use crate::read::{Basis, Part, Setting, Unit, check_vms};

/// What stands between a VM's name and the number of its processor, in lower case.
const PROCESSOR: &str = ":hv vp ";
/// A processor takes the first of these that the file has. The total includes the hypervisor's work for the guest.
const RUN_TIMES: [&str; 2] = ["percenttotalruntime", "percentguestruntime"];

/// The seconds east of UTC that a time header such as `(PDH-CSV 4.0) (Pacific Standard Time)(480)` states.
pub(super) fn offset(header: &str) -> Option<i32> {
    let minutes_west: i32 = header.strip_suffix(')')?.rsplit_once('(')?.1.parse().ok()?;
    (is_time_header(header) && minutes_west.abs() < 24 * 60).then(|| -60 * minutes_west)
}

pub(super) fn is_time_header(header: &str) -> bool {
    ["pdhcsv", "pdhtsv"].iter().any(|format| words(header).starts_with(format))
}

/// Whether a name is that of a VM's processor, and not of a VM.
pub(in crate::read) fn names_processor(name: &str) -> bool {
    name.to_ascii_lowercase().contains(PROCESSOR)
}

/// `\\MACHINE\Object(instance)\Counter`, with the object and the counter as `words` spells them.
struct Counter<'a> {
    column: usize,
    machine: &'a str,
    object: String,
    instance: &'a str,
    name: String,
}

impl<'a> Counter<'a> {
    fn of((column, path): (usize, &'a str)) -> Option<Self> {
        let (machine, rest) = match path.strip_prefix(r"\\") {
            Some(rest) => rest.split_once('\\')?,
            None => ("", path.strip_prefix('\\')?),
        };
        let (object, name) = rest.rsplit_once('\\')?;
        let (object, instance) = object.strip_suffix(')')?.split_once('(')?;
        Some(Self { column, machine, object: words(object), instance, name: words(name) })
    }

    /// The VM and the number of the processor that it is about. Windows calls a second namesake's `web:Hv VP 0#1`.
    fn processor(&self) -> Option<(String, usize)> {
        let at = self.instance.to_ascii_lowercase().rfind(PROCESSOR)?;
        let rest = &self.instance[at + PROCESSOR.len()..];
        let (number, namesake) = rest.split_at(rest.find('#').unwrap_or(rest.len()));
        Some((format!("{}{namesake}", &self.instance[..at]), number.parse().ok()?))
    }
}

struct Guest {
    part: Part,
    /// The column of each processor, in order; or that of the total which a guest measured of itself.
    processors: Vec<usize>,
    memory: Option<usize>,
}

struct Perfmon(Vec<Guest>);

pub(super) fn open(_: &Layout, heading: &Heading, sheet: &mut Sheet) -> Opened {
    let counters: Vec<Counter> = heading.header.cells().enumerate().filter_map(Counter::of).collect();
    if counters.is_empty() && !is_time_header(heading.header.cell(heading.time.time)) {
        return Ok(None);
    }
    let is_of_hyper_v = counters.iter().any(|counter| counter.object.starts_with("hyperv"));
    let guests = if is_of_hyper_v { hosted(&counters, sheet)? } else { self_measured(&counters, sheet) };
    if guests.is_empty() {
        return Err(r"Performance Monitor's file has no VM's CPU; on the hosts, log the counter `\Hyper-V Hypervisor Virtual Processor(*)\% Total Run Time`, under its English name".into());
    }
    check_vms(guests.len())?;
    let used: usize = guests.iter().map(|guest| guest.processors.len() + guest.memory.iter().len()).sum();
    if used + 1 < heading.header.filled() {
        sheet.summary.remark("files whose totals and other counters were left out", Cases::one(&*sheet.source.origin));
    }
    Ok(Some(Box::new(Perfmon(guests))))
}

/// The VMs of Hyper-V hosts.
fn hosted(counters: &[Counter], sheet: &Sheet) -> Result<Vec<Guest>, String> {
    let mut vms: BTreeMap<(&str, String), BTreeMap<usize, usize>> = BTreeMap::new();
    for counter in RUN_TIMES.iter().flat_map(|name| counters.iter().filter(move |counter| counter.name == *name)) {
        if let Some((vm, number)) = counter.processor() {
            vms.entry((counter.machine, vm)).or_default().entry(number).or_insert(counter.column);
        }
    }
    let is_memory = |counter: &&Counter| counter.object == "hypervdynamicmemoryvm" && counter.name == "physicalmemory";
    let memories: BTreeMap<_, _> = counters
        .iter()
        .filter(is_memory)
        .map(|counter| ((counter.machine, counter.instance), counter.column))
        .collect();
    let guest = |((host, name), processors): ((&str, String), BTreeMap<usize, usize>)| {
        if let Some(lacking) = (0..processors.len()).find(|number| !processors.contains_key(number)) {
            return Err(format!("no column has virtual processor {lacking} of {name:?}; log all instances"));
        }
        let mut part = sheet.source.vm(None, &name);
        // Two hosts' VMs of one name are one VM that has moved, unless they run at once.
        part.named_by_guess = true;
        part.set(Setting { host: (!host.is_empty()).then(|| host.into()), ..Setting::default() });
        let memory = memories.get(&(host, &*name)).copied();
        Ok(Guest { part, processors: processors.into_values().collect(), memory })
    };
    vms.into_iter().map(guest).collect()
}

/// Windows guests that logged their own processors.
fn self_measured(counters: &[Counter], sheet: &Sheet) -> Vec<Guest> {
    let is_busy = |counter: &&Counter| {
        ["processor", "processorinformation"].contains(&&*counter.object) && counter.name == "percentprocessortime"
    };
    let is_total = |counter: &&Counter| words(counter.instance) == "total";
    let totals: BTreeMap<&str, usize> =
        counters.iter().filter(is_busy).filter(is_total).map(|counter| (counter.machine, counter.column)).collect();
    let guest = |(machine, column): (&str, usize)| {
        let mut part = if machine.is_empty() { sheet.source.only_vm() } else { sheet.source.vm(None, machine) };
        part.set(Setting { unit: (Unit::Percent, Basis::Format), ..Setting::default() });
        Guest { part, processors: vec![column], memory: None }
    };
    totals.into_iter().map(guest).collect()
}

impl Rows for Perfmon {
    fn push(&mut self, row: &Row, time: u32, sheet: &mut Sheet) -> Result<(), String> {
        for Guest { part, processors, memory } in &mut self.0 {
            let percents = processors.iter().map(|&column| sheet.number(row, Some(column)));
            let percents: Vec<f64> = percents.collect::<Result<_, _>>()?;
            // A VM that was smaller then has no values for its last processors.
            let vcpus = percents.iter().rposition(|percent| !percent.is_nan()).map_or(0, |last| last + 1);
            if vcpus == 0 {
                part.push_usage(time, f64::NAN);
            } else if part.setting().unit.0 == Unit::Percent {
                part.push_usage(time, percents[0]);
            } else {
                part.set(Setting { vcpus: Some(vcpus as u32), ..part.setting().clone() });
                part.push_usage(time, percents[..vcpus].iter().sum::<f64>() / 100.0);
                part.push_memory(time, sheet.number(row, *memory)?, MemoryUnit::Bytes(MIB));
            }
            sheet.stored(2);
        }
        Ok(())
    }

    fn finish(self: Box<Self>, _: &mut Sheet) -> Result<Vec<Part>, String> {
        Ok(self.0.into_iter().map(|guest| guest.part).collect())
    }
}
