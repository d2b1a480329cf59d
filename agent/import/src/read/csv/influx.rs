//! InfluxDB's exports of what Proxmox's metric server sends. The tag `host` is the guest's name and `nodename` its
//! node, and `name` is the measurement. Version 1 has a column for each field, and version 2 a row.

use std::collections::HashMap;
use std::sync::Arc;

use super::layout::{Layout, time_columns, words};
use super::sheet::Sheet;
use super::strands::Strands;
use super::table::{Heading, Row};
use super::{Opened, Rows};
use crate::read::summary::Cases;
use crate::read::{Basis, Part, Setting, Unit, check_vms};

/// The fields that are read: the share of `cpus` in use, and then those that describe the guest at that time.
const FIELDS: [&str; 6] = ["cpu", "cpus", "maxmem", "mem", "memhost", "uptime"];

/// What a guest's rows say beside its usage: for each field after `cpu`, values by the time on the clock.
type Facts = [Vec<(u32, f64)>; 5];

pub(super) struct Influx {
    /// The column under each header. Tables with other tags bring their own header.
    columns: HashMap<String, usize>,
    /// The column of each field, where a row holds them all.
    fields: [Option<usize>; 6],
    unit: (Unit, Basis),
    parts: Vec<Part>,
    facts: Vec<Facts>,
    by_key: HashMap<String, usize>,
    /// The first part of each guest's number. Two sites may use a number at once.
    by_number: HashMap<String, usize>,
    places: Strands,
    others: Cases,
}

pub(super) fn open(layout: &Layout, heading: &Heading, _: &mut Sheet) -> Opened {
    let has = |header| layout.find(header).is_some();
    let first = |header| layout.find(header).map_or("", |column| heading.first.cell(column));
    let has_guests = has("host") || has("vmid");
    let is_ours = has_guests && (first("name") == "system" || has("object"))
        || has_guests && has("nodename") && (has("measurement") || has("host") && !has("name"))
        || first("tags").split(',').any(|tag| tag.starts_with("host=") || tag.starts_with("vmid="));
    if !is_ours || has("vm") || has("cores") {
        return Ok(None);
    }
    let mut influx = Influx {
        columns: HashMap::new(),
        fields: [None; 6],
        unit: Default::default(),
        parts: Vec::new(),
        facts: Vec::new(),
        by_key: HashMap::new(),
        by_number: HashMap::new(),
        places: Strands::new("host and nodename"),
        others: Cases::default(),
    };
    influx.head(&heading.header);
    let has_usage = influx.fields[0].is_some() || has("field") && has("value");
    Ok(has_usage.then(|| Box::new(influx) as Box<dyn Rows>))
}

impl Influx {
    fn head(&mut self, header: &Row) {
        // The first `name` is the measurement, and a second is a field.
        self.columns = header.cells().map(words).zip(0..header.cells().len()).rev().collect();
        let column = |name: &str| self.columns.get(name).copied();
        self.fields = FIELDS.map(|field| ["", "mean", "last"].iter().find_map(|how| column(&format!("{how}{field}"))));
        self.unit = (Unit::Ratio, Basis::Header);
        if self.fields[0].is_none() && column("field").is_none() {
            self.fields[0] = column("mean").or(column("value"));
            self.unit = (Unit::Cores, Basis::Unknown);
        }
    }

    fn cell<'a>(&self, row: &'a Row, header: &str) -> Option<&'a str> {
        Some(row.cell(*self.columns.get(header)?)).filter(|cell| !cell.is_empty())
    }

    /// A tag has a column, or is one of `host=web,vmid=100` after a `GROUP BY`.
    fn tag<'a>(&self, row: &'a Row, tag: &str) -> Option<&'a str> {
        let grouped = || self.cell(row, "tags")?.split(',').find_map(|pair| pair.strip_prefix(tag)?.strip_prefix('='));
        self.cell(row, tag).or_else(grouped).filter(|value| !value.is_empty())
    }

    /// The position of the row's guest, and of the first part with its number; none if the row is about no guest.
    fn guest(&mut self, row: &Row, sheet: &Sheet) -> Result<Option<(usize, usize)>, String> {
        let object = self.tag(row, "object").map(str::to_ascii_lowercase);
        // pandas writes 100.0 in a column that has empty cells.
        let object = object.as_deref();
        let number = self.tag(row, "vmid").map(|number| number.trim_end_matches(".0"));
        let id = number.map(|number| object.map_or(number.into(), |object| format!("{object}/{number}")));
        let name = self.tag(row, "host").or(id.as_deref());
        let Some(name) = name.filter(|_| matches!(object, None | Some("qemu" | "lxc"))) else { return Ok(None) };
        let key = format!("{name}\0{}", id.as_deref().unwrap_or_default());
        let at = *self.by_key.entry(key).or_insert(self.parts.len());
        if at == self.parts.len() {
            let mut part = sheet.source.vm(id.as_deref(), name);
            part.id_is_reused = true;
            // Version 1 stamps a mean of `GROUP BY time` with its start. Version 2's windows have their end.
            part.stamps_starts = ["mean", "meancpu"].iter().any(|header| self.columns.contains_key(*header));
            part.check()?;
            self.parts.push(part);
            self.facts.push(Facts::default());
            check_vms(self.parts.len())?;
        }
        Ok(Some((at, id.map_or(at, |id| *self.by_number.entry(id).or_insert(at)))))
    }
}

impl Rows for Influx {
    fn takes_as_heading(&mut self, row: &Row, sheet: &mut Sheet) -> bool {
        let is_header = row.cells().any(|cell| cell == "_time" || cell == "time");
        if let Some(time) = is_header.then(|| time_columns(row)).flatten() {
            self.head(row);
            sheet.head(row, time);
        }
        is_header || row.cell(0).starts_with('#')
    }

    fn push(&mut self, row: &Row, time: u32, sheet: &mut Sheet) -> Result<(), String> {
        let mut fields = self.fields;
        if let Some(field) = self.cell(row, "field") {
            fields =
                FIELDS.map(|known| self.columns.get("value").copied().filter(|_| known.eq_ignore_ascii_case(field)));
        }
        let is_system =
            self.cell(row, "measurement").is_none_or(|measurement| measurement.eq_ignore_ascii_case("system"));
        let is_wanted = is_system && fields.iter().any(Option::is_some);
        let Some((at, first)) = (if is_wanted { self.guest(row, sheet)? } else { None }) else {
            self.others.add(|| format!("{}, line {}", sheet.source.origin, row.line));
            return Ok(());
        };
        let wall = sheet.wall(time);
        for (facts, column) in self.facts[at].iter_mut().zip(&fields[1..]) {
            facts.extend(Some((wall, sheet.number(row, *column)?)).filter(|(_, value)| !value.is_nan()));
        }
        sheet.stored(fields.iter().flatten().count());
        if fields[0].is_some() {
            let is_stopped = self.cell(row, "status") == Some("stopped");
            let usage = if is_stopped { f64::NAN } else { sheet.number(row, fields[0])? };
            let node = self.tag(row, "nodename");
            let part = &mut self.parts[at];
            self.places.see(first, &format!("{} on {}", part.name, node.unwrap_or("?")), wall, usage);
            part.set(Setting { unit: self.unit, host: node.map(Arc::from), ..Setting::default() });
            part.push_usage(time, usage);
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, sheet: &mut Sheet) -> Result<Vec<Part>, String> {
        sheet.summary.remark("skipped rows of nodes, storages and other fields", self.others);
        self.places.check(&self.parts)?;
        self.parts.iter_mut().zip(self.facts).for_each(|(part, facts)| describe(part, facts, sheet));
        self.parts.retain(Part::has_usage);
        Ok(self.parts)
    }
}

/// Gives each sample of usage the size and the used memory that the guest had then.
fn describe(part: &mut Part, mut facts: Facts, sheet: &Sheet) {
    facts.iter_mut().for_each(|facts| facts.sort_by_key(|(wall, _)| *wall));
    for sample in std::mem::take(&mut part.usage) {
        let wall = sheet.wall(sample.time);
        let latest = |facts: &Vec<(u32, f64)>| {
            facts.get(facts.partition_point(|(at, _)| *at <= wall).saturating_sub(1)).copied()
        };
        let [cpus, maxmem, mem, memhost, uptime] = facts.each_ref().map(latest);
        let exact = |fact: Option<(u32, f64)>| fact.filter(|(at, _)| *at == wall).map(|(_, value)| value);
        let mut setting = part.settings[sample.setting as usize].clone();
        setting.set_vcpus(cpus.map_or(f64::NAN, |(_, cpus)| cpus));
        setting.set_memory_bytes(maxmem.map_or(f64::NAN, |(_, bytes)| bytes));
        part.set(setting);
        // Proxmox reports a stopped guest too, as idle.
        part.push_usage(sample.time, if exact(uptime) == Some(0.0) { f64::NAN } else { sample.value.into() });
        if let Some(bytes) = [memhost, mem].into_iter().filter_map(exact).find(|bytes| *bytes > 0.0) {
            part.push_memory_bytes(sample.time, bytes);
        }
    }
}
