//! PowerCLI's `Get-Stat | Export-Csv`: a row for each entity, metric, instance and time.

use super::layout::Layout;
use super::long::Roster;
use super::sheet::Sheet;
use super::table::{Heading, Row};
use super::{Opened, Rows};
use crate::read::memory::{KIB, MemoryUnit};
use crate::read::summary::Cases;
use crate::read::{Basis, Part, Unit};

#[derive(Clone, Copy, PartialEq)]
enum Metric {
    Usage(Unit),
    /// Milliseconds in the interval, summed over the VM's vCPUs.
    Ready,
    Memory(MemoryUnit),
}

const READY: &str = "cpu.ready.summation";
/// What the host gives the VM. The other two are what its guest has touched lately, which is far less.
const CONSUMED: &str = "mem.consumed.average";
/// Of each kind, a VM takes the first that it has.
const METRICS: [(&str, Metric); 7] = [
    ("cpu.usage.average", Metric::Usage(Unit::Percent)),
    ("cpu.usagemhz.average", Metric::Usage(Unit::Mhz)),
    ("cpu.demand.average", Metric::Usage(Unit::Mhz)),
    (READY, Metric::Ready),
    (CONSUMED, Metric::Memory(MemoryUnit::Bytes(KIB))),
    ("mem.active.average", Metric::Memory(MemoryUnit::Bytes(KIB))),
    ("mem.usage.average", Metric::Memory(MemoryUnit::Percent)),
];

pub(super) struct GetStat {
    roster: Roster,
    metric: usize,
    value: usize,
    interval: Option<usize>,
    /// Empty for the whole VM, else the number of a vCPU.
    instance: Option<usize>,
    /// For each VM, the places in [`METRICS`] of its best usage and its best memory so far.
    best: Vec<[usize; 2]>,
    other_metrics: Cases,
    other_entities: Cases,
}

pub(super) fn open(layout: &Layout, _: &Heading, _: &mut Sheet) -> Opened {
    let Some(metric) = layout.find("metricid") else { return Ok(None) };
    let instance = layout.find("instance");
    Ok(Some(Box::new(GetStat {
        metric,
        value: layout.find("value").ok_or("there is a column MetricId, but no Value")?,
        interval: layout.find("intervalsecs"),
        instance,
        roster: Roster::new(Layout { name: layout.name.filter(|&name| Some(name) != instance), ..layout.clone() }),
        best: Vec::new(),
        other_metrics: Cases::default(),
        other_entities: Cases::default(),
    })))
}

impl Rows for GetStat {
    fn push(&mut self, row: &Row, time: u32, sheet: &mut Sheet) -> Result<(), String> {
        let example = |cell| format!("{}, line {}: {}", sheet.source.origin, row.line, crate::read::quoted(cell));
        let entity = self.roster.layout.find("entityid").map_or("", |column| row.cell(column));
        if !entity.is_empty() && !entity.starts_with("VirtualMachine") {
            self.other_entities.add(|| example(entity));
            return Ok(());
        }
        let metric = row.cell(self.metric).to_ascii_lowercase();
        let instance = self.instance.map_or("", |column| row.cell(column));
        let rank = METRICS.iter().position(|(name, _)| *name == metric);
        if instance.is_empty() && rank.is_none() {
            self.other_metrics.add(|| example(&metric));
            return Ok(());
        }
        let Some(at) = self.roster.find(row, sheet)? else { return Ok(()) };
        let Some(rank) = rank.filter(|_| instance.is_empty()) else {
            // The rows of single vCPUs repeat what the VM's own row sums, but they show how many there are.
            let number = instance
                .parse::<u32>()
                .ok()
                .filter(|&n| metric.starts_with("cpu.") && n < plimsoll_data::limits::VCPUS);
            let part = &mut self.roster.parts[at];
            part.vcpus = part.vcpus.max(number.map(|number| number + 1));
            return Ok(());
        };
        let (mut setting, _) = self.roster.setting(at, row, sheet)?;
        let (value, interval) = (sheet.number(row, Some(self.value))?, sheet.number(row, self.interval)?);
        self.best.resize(self.roster.parts.len(), [usize::MAX; 2]);
        let (part, [usage, memory]) = (&mut self.roster.parts[at], &mut self.best[at]);
        setting.unit = match METRICS[rank].1 {
            // The flags may say what MHz come to.
            Metric::Usage(Unit::Mhz) => (Unit::Mhz, Basis::Header),
            _ => (Unit::Percent, Basis::Format),
        };
        setting.interval_seconds = (interval >= 1.0).then_some(interval as u32);
        setting.ready_summed = true;
        part.set(setting);
        match METRICS[rank].1 {
            Metric::Usage(_) if rank <= *usage => {
                if rank < std::mem::replace(usage, rank) {
                    part.usage.clear();
                }
                part.push_usage(time, value);
            }
            Metric::Memory(unit) if rank <= *memory => {
                if rank < std::mem::replace(memory, rank) {
                    part.forget_memory();
                }
                part.push_memory(time, value, unit);
            }
            Metric::Ready if interval >= 1.0 => part.push_ready(time, value / (interval * 1000.0) * 100.0),
            Metric::Ready => {
                return Err(format!(
                    "{READY} means nothing without the length of its interval; export IntervalSecs too"
                ));
            }
            _ => {}
        }
        sheet.stored(1);
        Ok(())
    }

    fn finish(self: Box<Self>, sheet: &mut Sheet) -> Result<Vec<Part>, String> {
        sheet.summary.remark("skipped metrics other than usage, Ready and used memory", self.other_metrics);
        sheet.summary.remark("skipped rows of entities that are not VMs", self.other_entities);
        for (part, [_, memory]) in self.roster.parts.iter().zip(self.best) {
            if METRICS.get(memory).is_some_and(|(name, _)| *name != CONSUMED) {
                let what = format!("VMs whose used memory is only the active part, for want of {CONSUMED}");
                sheet.summary.warn(&what, Cases::one(&part.name));
            }
        }
        Ok(self.roster.parts)
    }
}
