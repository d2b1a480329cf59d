//! The long form, a row for each sample: ours, Grafana's "series as rows", and files that hold one VM.

use std::collections::HashMap;
use std::sync::Arc;

use super::Rows;
use super::layout::{Layout, is_share, unit_named};
use super::sheet::Sheet;
use super::strands::Strands;
use super::table::{Heading, Row};
use crate::read::measure::{self, Measure};
use crate::read::part::check_name;
use crate::read::summary::Cases;
use crate::read::{Basis, Part, Setting, Unit, check_vms, quoted};
use plimsoll_data::limits;
use plimsoll_data::unguarded;

/// The VMs that a file's rows name, and what the rows say about them beside their samples.
pub(super) struct Roster {
    pub(super) layout: Layout,
    pub(super) parts: Vec<Part>,
    by_key: HashMap<String, usize>,
    key: String,
}

impl Roster {
    pub(super) fn new(layout: Layout) -> Self {
        Self { layout, parts: Vec::new(), by_key: HashMap::new(), key: String::new() }
    }

    fn names_vms(&self) -> bool {
        self.layout.names_vms()
    }

    /// The position of the row's VM; none if the row names none, and is skipped.
    pub(super) fn find(&mut self, row: &Row, sheet: &mut Sheet) -> Result<Option<usize>, String> {
        self.find_in(None, row, sheet)
    }

    /// The same, where names and ids hold only within a vCenter.
    pub(super) fn find_in(
        &mut self,
        vcenter: Option<&str>,
        row: &Row,
        sheet: &mut Sheet,
    ) -> Result<Option<usize>, String> {
        let (name, id) = (text(row, self.layout.name), text(row, self.layout.id));
        let Some(name) = (if self.names_vms() { name.or(id) } else { Some(sheet.source.stem.as_str()) }) else {
            return sheet.skip(row, || "it names no VM".into()).map(|()| None);
        };
        self.key.clear();
        self.key.extend([name, "\0", id.unwrap_or_default(), "\0", vcenter.unwrap_or_default()]);
        if let Some(&at) = self.by_key.get(&self.key) {
            return Ok(Some(at));
        }
        let mut part = sheet.source.vm(id, name);
        part.named_by_guess = !self.names_vms();
        part.vcenter = vcenter.map(|address| address.to_lowercase().into());
        part.stamps_starts = self.layout.stamps_starts;
        part.check()?;
        self.by_key.insert(self.key.clone(), self.parts.len());
        self.parts.push(part);
        check_vms(self.parts.len()).map(|()| Some(self.parts.len() - 1))
    }

    /// The host and size in a row of the VM at `at`, and whether the row gives it no vCPUs at all.
    pub(super) fn setting(&self, at: usize, row: &Row, sheet: &mut Sheet) -> Result<(Setting, bool), String> {
        let mut setting = Setting { interval_seconds: self.layout.interval_seconds, ..Setting::default() };
        let mean_seconds = sheet.number(row, self.layout.mean)?;
        setting.mean_seconds = (mean_seconds >= 1.0).then_some(mean_seconds as u32);
        if let Some(host) = text(row, self.layout.host) {
            check_name(host)?;
            let before = self.parts[at].setting().host.as_ref().filter(|before| ***before == *host);
            setting.host = Some(before.map_or_else(|| host.into(), Arc::clone));
        }
        let vcpus = sheet.number(row, self.layout.vcpus)?;
        if vcpus == 0.0 {
            return Ok((setting, true));
        }
        setting.set_vcpus(vcpus);
        if !vcpus.is_nan() && setting.vcpus.map(f64::from) != Some(vcpus) {
            return Err(format!("a VM has {vcpus} vCPUs, but must have a whole number up to {}", limits::VCPUS));
        }
        if let Some((column, bytes)) = self.layout.memory {
            let memory = sheet.number(row, Some(column))?;
            setting.set_memory_bytes(memory * bytes);
            if !memory.is_nan() && setting.memory_gib.is_none() {
                return Err(format!("a VM's memory is {memory}, which is not in the unit of its header"));
            }
        }
        setting.core_mhz = Some(sheet.number(row, self.layout.capacity)? / vcpus).filter(|mhz| *mhz >= 100.0);
        Ok((setting, false))
    }
}

fn text(row: &Row, column: Option<usize>) -> Option<&str> {
    Some(unguarded(row.cell(column?))).filter(|text| !text.is_empty())
}

pub(super) struct Long {
    roster: Roster,
    usage: usize,
    unit: Option<Unit>,
    extra: Vec<(usize, Arc<str>)>,
    keys: Vec<(usize, Strands)>,
    switched_off: Cases,
}

impl Long {
    /// Reads only the columns that the layout gives a meaning. `keys` must not tell several series of a VM apart.
    pub(super) fn bare(mut layout: Layout, keys: Vec<usize>, heading: &Heading, sheet: &mut Sheet) -> Self {
        let (usage, unit) = layout.usage.expect("a long layout has usage");
        layout.capacity = layout.capacity.filter(|_| unit == Some(Unit::Mhz));
        sheet.require(usage);
        let keys = keys.into_iter().map(|column| (column, Strands::new(heading.header.cell(column)))).collect();
        Self { roster: Roster::new(layout), usage, unit, extra: Vec::new(), keys, switched_off: Cases::default() }
    }

    /// Also keeps the other columns of numbers, if the file names its VMs.
    pub(super) fn new(layout: Layout, heading: &Heading, sheet: &mut Sheet) -> Result<Self, String> {
        let keys = layout.keys(heading).into_iter().chain(layout.host).collect();
        let mut long = Self::bare(layout, keys, heading, sheet);
        let header = |column| unguarded(heading.header.cell(column));
        let Self { ref roster, usage, unit, .. } = long;
        if Measure::of(header(usage)) == Some(Measure::Extreme) {
            let example = format!("{} in {}", quoted(header(usage)), sheet.source.origin);
            sheet.summary.warn("took a column as the usage that is not its average", Cases::one(example));
        }
        if let Some(vcpus) = roster.layout.vcpus.filter(|&at| Measure::of(header(at)) == Some(Measure::Extreme)) {
            let example = format!("{} in {}", quoted(header(vcpus)), sheet.source.origin);
            sheet.summary.warn("took a column as the vCPUs; if it is a peak of usage, rename it", Cases::one(example));
        }
        let mut others = roster.layout.others(heading);
        let share = others.iter().find(|&&column| is_share(&roster.layout.headers[column]));
        if let (Some(&share), Some(Unit::Cores)) = (share, unit) {
            let example =
                format!("{}, and not {}, in {}", quoted(header(usage)), quoted(header(share)), sheet.source.origin);
            sheet.summary.warn(
                "took one of two columns as the usage; if it is the VM's size, call it `vcpus`",
                Cases::one(example),
            );
        }
        let taken = [roster.layout.memory_used.map(|(column, _)| column), roster.layout.capacity];
        others.retain(|column| roster.names_vms() || !taken.contains(&Some(*column)));
        // Exports of one VM come with every metric that was recorded, which a whole fleet has no room for.
        if !roster.names_vms() && !others.is_empty() {
            let headers: Vec<_> = others.drain(..).take(12).map(header).collect();
            let what =
                format!("files whose other columns were left out ({})", plimsoll_data::printable(&headers.join(", ")));
            sheet.summary.remark(&what, Cases::one(&*sheet.source.origin));
        }
        if others.len() > limits::EXTRA_COLUMNS {
            return Err(format!(
                "there are {} other columns, and the limit is {}",
                others.len(),
                limits::EXTRA_COLUMNS
            ));
        }
        long.extra = others.into_iter().map(|column| (column, header(column).into())).collect();
        Ok(long)
    }
}

impl Rows for Long {
    fn push(&mut self, row: &Row, time: u32, sheet: &mut Sheet) -> Result<(), String> {
        let Some(at) = self.roster.find(row, sheet)? else { return Ok(()) };
        let (mut setting, is_off) = self.roster.setting(at, row, sheet)?;
        let (mut usage, is_percent) = match self.unit {
            Some(Unit::Mhz) => (sheet.megahertz(row, self.usage)?, false),
            _ => sheet.share(row, self.usage)?,
        };
        if is_off {
            self.switched_off.add(|| format!("{}, line {}", sheet.source.origin, row.line));
            usage = f64::NAN;
        }
        let Roster { layout, parts, .. } = &mut self.roster;
        let in_row = is_percent.then_some(Unit::Percent).or_else(|| unit_named(row.cell(layout.unit?)));
        setting.unit = in_row.or(self.unit).map_or((Unit::Cores, Basis::Unknown), |unit| (unit, Basis::Header));
        let part = &mut parts[at];
        part.set(setting);
        part.push_usage(time, usage);
        if layout.ready.is_some() {
            part.push_ready(time, sheet.number(row, layout.ready)?);
        }
        if let Some((column, unit)) = layout.memory_used.filter(|_| !is_off) {
            part.push_memory(time, sheet.number(row, Some(column))?, unit);
            sheet.stored(1);
        }
        for (column, strands) in &mut self.keys {
            strands.see(at, row.cell(*column), sheet.wall(time), usage);
        }
        for (column, name) in &self.extra {
            let value = sheet.number(row, Some(*column))?;
            part.push_extra(name, time, if (value as f32).is_finite() { value } else { f64::NAN });
        }
        sheet.stored(1 + usize::from(layout.ready.is_some()) + self.extra.len());
        Ok(())
    }

    fn finish(mut self: Box<Self>, sheet: &mut Sheet) -> Result<Vec<Part>, String> {
        for (column, name) in &self.extra {
            if sheet.drop_if_text(*column) {
                self.roster.parts.iter_mut().for_each(|part| drop(part.extra.remove(name)));
            }
        }
        // Used memory is no reason to refuse a file.
        if self.roster.layout.memory_used.is_some_and(|(column, _)| sheet.drop_if_text(column)) {
            self.roster.parts.iter_mut().for_each(Part::forget_memory);
        }
        let parts = &self.roster.parts;
        self.keys.into_iter().try_for_each(|(_, strands)| strands.check(parts))?;
        // Under these headers stand VMs as often as measures.
        let layout = &self.roster.layout;
        if parts.len() > 1 && layout.name.is_some_and(|at| ["metric", "series", "name"].contains(&&*layout.headers[at]))
        {
            measure::check_are_vms(&parts.iter().map(|part| part.name.as_str()).collect::<Vec<_>>())?;
        }
        sheet.summary.remark("rows with 0 vCPUs, which are missing samples", self.switched_off);
        Ok(self.roster.parts)
    }
}
