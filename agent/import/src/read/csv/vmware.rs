//! PowerCLI's `Get-Stat | Export-Csv`: a row for each entity, metric, instance and time.

use super::Rows;
use super::layout::Layout;
use super::long::Roster;
use super::sheet::Sheet;
use super::table::Row;
use crate::read::summary::Cases;
use crate::read::{Basis, Part, Unit};

/// Percent of the VM's vCPUs.
const USAGE: &str = "cpu.usage.average";
/// Milliseconds in the interval, summed over the VM's vCPUs.
const READY: &str = "cpu.ready.summation";

pub(super) struct GetStat {
    roster: Roster,
    metric: usize,
    value: usize,
    interval: Option<usize>,
    /// Empty for the whole VM, else the number of a vCPU.
    instance: Option<usize>,
    other_metrics: Cases,
    other_entities: Cases,
}

impl GetStat {
    pub(super) fn new(mut layout: Layout) -> Result<Self, String> {
        let instance = layout.find("instance");
        layout.name = layout.name.filter(|&name| Some(name) != instance);
        Ok(Self {
            metric: layout.find("metricid").expect("the layout was chosen by this column"),
            value: layout.find("value").ok_or("there is a column MetricId, but no Value")?,
            interval: layout.find("intervalsecs"),
            instance,
            roster: Roster::new(layout),
            other_metrics: Cases::default(),
            other_entities: Cases::default(),
        })
    }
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
        if instance.is_empty() && metric != USAGE && metric != READY {
            self.other_metrics.add(|| example(&metric));
            return Ok(());
        }
        let Some(at) = self.roster.find(row, sheet)? else { return Ok(()) };
        if !instance.is_empty() {
            // The rows of single vCPUs repeat what the VM's own row sums, but they show how many there are.
            let number = instance
                .parse::<u32>()
                .ok()
                .filter(|&n| metric.starts_with("cpu.") && n < plimsoll_data::limits::VCPUS);
            let part = &mut self.roster.parts[at];
            part.vcpus = part.vcpus.max(number.map(|number| number + 1));
            return Ok(());
        }
        let (mut setting, _) = self.roster.setting(at, row, sheet)?;
        let (value, interval) = (sheet.number(row, Some(self.value))?, sheet.number(row, self.interval)?);
        setting.unit = (Unit::Percent, Basis::Format);
        setting.interval_seconds = (interval >= 1.0).then_some(interval as u32);
        setting.ready_summed = true;
        let part = &mut self.roster.parts[at];
        part.set(setting);
        if metric == USAGE {
            part.push_usage(time, value);
        } else if interval >= 1.0 {
            part.push_ready(time, value / (interval * 1000.0) * 100.0);
        } else {
            return Err(format!("{READY} means nothing without the length of its interval; export IntervalSecs too"));
        }
        sheet.stored(1);
        Ok(())
    }

    fn finish(self: Box<Self>, sheet: &mut Sheet) -> Result<Vec<Part>, String> {
        sheet.summary.remark(&format!("skipped metrics other than {USAGE} and {READY}"), self.other_metrics);
        sheet.summary.remark("skipped rows of entities that are not VMs", self.other_entities);
        Ok(self.roster.parts)
    }
}
