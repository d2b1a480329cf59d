//! The wide form, which is also Grafana's "series as columns": a column of usage for each VM.

use super::Rows;
use super::layout::{bracketed, is_id, is_statistic, is_text, unit_named, words};
use super::sheet::Sheet;
use super::strands::Strands;
use super::table::{Heading, Row};
use crate::read::summary::Cases;
use crate::read::{Basis, Part, Setting, Unit, check_vms, measure, quoted};
use plimsoll_data::unguarded;

/// Rows wait in blocks of so many, which fit the cache. Dealing each out at once would miss it for every cell.
const BLOCK_ROWS: usize = 64;

pub(super) struct Wide {
    columns: Vec<(usize, Part)>,
    /// The same columns' numbers, close together.
    places: Vec<usize>,
    /// The rows so far: the time of each, and its value for each column.
    times: Vec<u32>,
    blocks: Vec<Vec<f32>>,
    /// The columns of text, which must not tell several series in the first column of numbers apart.
    keys: Vec<(usize, Strands)>,
    first_numbers: usize,
}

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
            if is_id(header) {
                return Err(format!(
                    "{} is no VM; if it names them, call it `vm`, and the usage `cores`, `cpu_percent` or `cpu_ratio`",
                    quoted(header)
                ));
            }
            let (name, unit) = match bracketed(header) {
                (name, unit) if !name.is_empty() && unit_named(unit).is_some() => (name, unit_named(unit)),
                _ => (header, heading.units.as_ref().and_then(|units| unit_named(units.cell(column)))),
            };
            let mut part = sheet.source.vm(None, unguarded(name));
            let unit = unit.map_or((Unit::Cores, Basis::Assumed), |unit| (unit, Basis::Header));
            part.set(Setting { unit, ..Setting::default() });
            columns.push((column, part));
        }
        check_vms(columns.len())?;
        let (text, numbers): (Vec<_>, Vec<_>) = columns.iter().map(|(at, _)| *at).partition(|&at| is_text(heading, at));
        measure::check_are_vms(&numbers.iter().map(|&at| heading.header.cell(at)).collect::<Vec<_>>())?;
        let first_numbers = columns.iter().position(|(at, _)| Some(at) == numbers.first()).unwrap_or(0);
        let keys = text.into_iter().take(8).map(|at| (at, Strands::new(heading.header.cell(at)))).collect();
        let places = columns.iter().map(|(at, _)| *at).collect();
        Ok(Self { columns, places, times: Vec::new(), blocks: Vec::new(), keys, first_numbers })
    }
}

impl Wide {
    /// Hands the rows to their VMs.
    fn deal(&mut self) {
        let width = self.places.len();
        self.columns.iter_mut().for_each(|(_, part)| part.usage.reserve_exact(self.times.len()));
        for (times, block) in self.times.chunks(BLOCK_ROWS).zip(self.blocks.drain(..)) {
            for (at, (_, part)) in self.columns.iter_mut().enumerate() {
                part.extend_usage(times.iter().enumerate().map(|(row, time)| (*time, block[row * width + at])));
            }
        }
    }
}

impl Rows for Wide {
    fn push(&mut self, row: &Row, time: u32, sheet: &mut Sheet) -> Result<(), String> {
        if self.times.len().is_multiple_of(BLOCK_ROWS) {
            self.blocks.push(Vec::with_capacity(BLOCK_ROWS * self.places.len()));
        }
        let block = self.blocks.last_mut().expect("the first row starts a block");
        let start = block.len();
        for (at, &column) in self.places.iter().enumerate() {
            let (value, is_percent) = sheet.share(row, column)?;
            if is_percent && self.columns[at].1.setting().unit.0 != Unit::Percent {
                // One cell that is marked as percent speaks for its column.
                self.columns[at]
                    .1
                    .settings
                    .fill(Setting { unit: (Unit::Percent, Basis::Header), ..Setting::default() });
            }
            block.push(value as f32);
        }
        for (column, strands) in &mut self.keys {
            strands.see(0, row.cell(*column), sheet.wall(time), block[start + self.first_numbers].into());
        }
        self.times.push(time);
        sheet.stored(self.places.len());
        Ok(())
    }

    fn finish(mut self: Box<Self>, sheet: &mut Sheet) -> Result<Vec<Part>, String> {
        self.deal();
        for (_, strands) in self.keys {
            strands.check(std::slice::from_ref(&self.columns[self.first_numbers].1))?;
        }
        let columns = self.columns.len();
        self.columns.retain(|(column, _)| !sheet.drop_if_text(*column));
        // A column of text may be the VMs' names in a long file whose headers we do not know.
        let has_text = self.columns.len() < columns;
        let parts = self.columns.into_iter().map(|(_, mut part)| {
            part.named_by_guess = has_text;
            part
        });
        Ok(parts.collect())
    }
}
