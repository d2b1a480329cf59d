//! Reads a CSV file into parts. `table` finds the header and yields rows, and `layout` says what each column holds. A
//! known layout has its own reader in [`KNOWN`]; any other file goes to `long` or `wide`, which refuse what they would
//! misread. `stamp` and `number` read cells; `clock` and `sheet` settle what only the whole file can.

mod clock;
mod influx;
mod layout;
mod lines;
mod long;
mod number;
mod perfmon;
mod sadf;
mod sheet;
mod stamp;
mod strands;
mod table;
mod vmware;
mod vrops;
mod wide;
mod zabbix;

use std::io::Read;

use layout::Layout;
pub(super) use layout::{is_statistic, words};
pub(super) use perfmon::names_processor;
use sheet::Sheet;
pub(super) use stamp::wall_seconds;
use table::{Heading, Row, Start};

use super::source::Source;
use super::{History, Part, ReadError, check_vms, rvtools};

/// Takes the rows of one form of file.
trait Rows {
    /// Whether the row heads a further table, and so holds no sample.
    fn takes_as_heading(&mut self, _row: &Row, _sheet: &mut Sheet) -> bool {
        false
    }

    /// `time` stands for the row's stamp until the clock resolves it.
    fn push(&mut self, row: &Row, time: u32, sheet: &mut Sheet) -> Result<(), String>;

    fn finish(self: Box<Self>, sheet: &mut Sheet) -> Result<Vec<Part>, String>;
}

/// A reader, if the file has its layout.
type Opened = Result<Option<Box<dyn Rows>>, String>;

/// The readers of known layouts.
const KNOWN: [fn(&Layout, &Heading, &mut Sheet) -> Opened; 6] =
    [vmware::open, perfmon::open, sadf::open, vrops::open, zabbix::open, influx::open];

pub(super) fn read(history: &mut History, source: &Source, input: impl Read) -> Result<(), ReadError> {
    let in_file = |problem| ReadError::at(&source.origin, problem);
    let start = Start::of(input).map_err(in_file)?;
    let inventory = |row: &Row| rvtools::Header::of(row.cells()).filter(|_| layout::time_columns(row).is_none());
    if let Some((header, separator, line)) = start.find(inventory) {
        let mut table = start.table(separator, line).map_err(in_file)?;
        let mut lines = Vec::new();
        while let Some(row) = table.next().map_err(in_file)? {
            lines.push((row.line, row.cells().map(String::from).collect()));
            check_vms(lines.len()).map_err(in_file)?;
        }
        return header.read(history, source, None, &lines).map_err(in_file);
    }
    let (mut table, heading) = start.open().map_err(in_file)?;
    let mut sheet = Sheet::new(source, &heading, history.options, &mut history.summary, history.samples);
    let mut rows = reader(&heading, &mut sheet).map_err(in_file)?;
    while let Some(row) = table.next().map_err(in_file)? {
        if rows.takes_as_heading(row, &mut sheet) {
            continue;
        }
        let taken = sheet.time(row).and_then(|time| time.map_or(Ok(()), |time| rows.push(row, time, &mut sheet)));
        taken.map_err(|problem| ReadError::at(format_args!("{}, line {}", source.origin, row.line), problem))?;
        sheet.check_so_far().map_err(in_file)?;
    }
    let parts = sheet.finish(rows).map_err(in_file)?;
    parts.into_iter().try_for_each(|part| history.add(part))
}

fn reader(heading: &Heading, sheet: &mut Sheet) -> Result<Box<dyn Rows>, String> {
    let mut layout = Layout::of(heading);
    for open in KNOWN {
        if let Some(rows) = open(&layout, heading, sheet)? {
            return Ok(rows);
        }
    }
    if layout.is_wide(heading) {
        return Ok(Box::new(wide::Wide::new(heading, sheet)?));
    }
    layout.settle_usage(heading)?;
    Ok(Box::new(long::Long::new(layout, heading, sheet)?))
}
