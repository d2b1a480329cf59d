//! The wide form, which is also Grafana's "series as columns": a column of usage for each VM.

use super::Rows;
use super::layout::{bracketed, is_statistic, unit_named, words};
use super::sheet::Sheet;
use super::table::{Heading, Row};
use crate::read::summary::Cases;
use crate::read::{Basis, Part, Setting, Unit, check_vms};
use plimsoll_data::unguarded;

pub(super) struct Wide(Vec<(usize, Part)>);

impl Wide {
    pub(super) fn new(heading: &Heading, sheet: &mut Sheet) -> Result<Self, String> {
        let mut columns = Vec::new();
        let headers = heading.header.cells().enumerate().take(heading.header.filled());
        for (column, header) in headers.filter(|(column, _)| !heading.time.contains(*column)) {
            if header.is_empty() || is_statistic(&words(header)) {
                let example = format!("{header:?}, column {} of {}", column + 1, sheet.source.origin);
                sheet.summary.warn("skipped columns whose header names no VM", Cases::one(example));
                continue;
            }
            let (name, unit) = match bracketed(header) {
                (name, unit) if !name.is_empty() && unit_named(unit).is_some() => (name, unit_named(unit)),
                _ => (header, heading.units.as_ref().and_then(|units| unit_named(units.cell(column)))),
            };
            let mut part = Part::new(sheet.source.origin.clone(), None, unguarded(name));
            let unit = unit.map_or((Unit::Cores, Basis::Assumed), |unit| (unit, Basis::Header));
            part.set(Setting { unit, ..Setting::default() });
            columns.push((column, part));
        }
        check_vms(columns.len())?;
        Ok(Self(columns))
    }
}

impl Rows for Wide {
    fn push(&mut self, row: &Row, time: u32, sheet: &mut Sheet) -> Result<(), String> {
        for (column, part) in &mut self.0 {
            let (value, is_percent) = sheet.share(row, *column)?;
            if is_percent && part.setting().unit.0 != Unit::Percent {
                // One cell that is marked as percent speaks for its column.
                part.settings.fill(Setting { unit: (Unit::Percent, Basis::Header), ..Setting::default() });
            }
            part.push_usage(time, value);
        }
        sheet.stored(self.0.len());
        Ok(())
    }

    fn finish(mut self: Box<Self>, sheet: &mut Sheet) -> Result<Vec<Part>, String> {
        let columns = self.0.len();
        self.0.retain(|(column, _)| !sheet.drop_if_text(*column));
        // A column of text may be the VMs' names in a long file whose headers we do not know.
        let has_text = self.0.len() < columns;
        let parts = self.0.into_iter().map(|(_, mut part)| {
            part.named_by_guess = has_text;
            part
        });
        Ok(parts.collect())
    }
}
