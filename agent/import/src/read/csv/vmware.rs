//! PowerCLI's `Get-Stat | Export-Csv`: a row for each entity, metric, instance and time.

use std::collections::BTreeSet;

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
    /// What the host gives the VM, in KiB.
    Consumed,
    /// What its guest has touched lately, which is far less than it holds.
    Active,
}

const READY: &str = "cpu.ready.summation";
const CONSUMED: &str = "mem.consumed.average";
/// Of the kinds of usage, a VM takes the first that it has.
const METRICS: [(&str, Metric); 7] = [
    ("cpu.usage.average", Metric::Usage(Unit::Percent)),
    ("cpu.usagemhz.average", Metric::Usage(Unit::Mhz)),
    ("cpu.demand.average", Metric::Usage(Unit::Mhz)),
    (READY, Metric::Ready),
    (CONSUMED, Metric::Consumed),
    ("mem.active.average", Metric::Active),
    ("mem.usage.average", Metric::Active),
];

pub(super) struct GetStat {
    roster: Roster,
    metric: usize,
    value: usize,
    interval: Option<usize>,
    /// Empty for the whole VM, else the number of a vCPU.
    instance: Option<usize>,
    /// Names the vCenter: `/VIServer=user@vc1.example:443/VirtualMachine=…`.
    uid: Option<usize>,
    /// For each VM, the place in [`METRICS`] of its best usage so far.
    best: Vec<usize>,
    /// The VMs that have active memory.
    with_active: BTreeSet<usize>,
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
        uid: layout.find("uid"),
        best: Vec::new(),
        with_active: BTreeSet::new(),
        other_metrics: Cases::default(),
        other_entities: Cases::default(),
    })))
}

/// The address in a `Uid`, whose user may have an `@` of their own.
fn vcenter(uid: &str) -> Option<&str> {
    let login = uid.split('/').find_map(|piece| piece.split_once('='))?.1;
    let address = login.rsplit('@').next()?;
    Some(address.rsplit_once(':').map_or(address, |(host, _port)| host))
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
        let Some(at) = self.roster.find_in(self.uid.and_then(|uid| vcenter(row.cell(uid))), row, sheet)? else {
            return Ok(());
        };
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
        let value = sheet.number(row, Some(self.value))?;
        let interval = sheet.number(row, self.interval)?;
        self.best.resize(self.roster.parts.len(), usize::MAX);
        let part = &mut self.roster.parts[at];
        let usage = &mut self.best[at];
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
            Metric::Consumed => part.push_memory(time, value, MemoryUnit::Bytes(KIB)),
            Metric::Active => _ = self.with_active.insert(at),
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
        for part in self.with_active.iter().map(|&at| &self.roster.parts[at]).filter(|part| part.memory_used.is_empty())
        {
            let what = format!("VMs whose active memory is left out, being far less than they need; export {CONSUMED}");
            sheet.summary.warn(&what, Cases::one(&part.name));
        }
        Ok(self.roster.parts)
    }
}
