//! Finds a file's separator and header, below any title, and then yields its rows with their line numbers.

use std::io::{Cursor, Read, Take};

use csv::{ReaderBuilder, StringRecord};

use super::layout::{self, words};
use super::lines::plain_lines;
use super::stamp::Stamp;
use plimsoll_data::limits;

const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];
const BUFFER_BYTES: usize = 1 << 16;
/// The rows among which the header of a file without times is looked for.
const TITLE_ROWS: usize = 8;

/// A row that is not blank.
#[derive(Clone, Default)]
pub(super) struct Row {
    pub(super) line: usize,
    cells: StringRecord,
}

impl Row {
    /// A cell without the space around it; empty past the end of the row.
    pub(super) fn cell(&self, column: usize) -> &str {
        let cell = self.cells.get(column).unwrap_or_default();
        let Some(quoted) = cell.strip_prefix([' ', '\t']) else { return cell.trim() };
        // The parser takes quotes as text when a space stands between them and the separator.
        let cell = quoted.trim();
        cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"')).map_or(cell, str::trim)
    }

    /// A cell as it stands in the file.
    pub(super) fn bytes(&self, column: usize) -> &[u8] {
        self.cells.as_byte_record().get(column).unwrap_or_default()
    }

    pub(super) fn cells(&self) -> impl DoubleEndedIterator<Item = &str> + ExactSizeIterator {
        (0..self.cells.len()).map(|column| self.cell(column))
    }

    /// The number of cells up to the last that is not empty.
    pub(super) fn filled(&self) -> usize {
        self.cells().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }
}

/// The columns that hold a row's stamp.
#[derive(Clone, Copy)]
pub(super) struct TimeColumns {
    pub(super) date: Option<usize>,
    pub(super) time: usize,
}

impl TimeColumns {
    pub(super) fn contains(self, column: usize) -> bool {
        self.time == column || self.date == Some(column)
    }

    /// The text of the row's stamp, for which `joined` is room.
    pub(super) fn text<'a>(self, row: &'a Row, joined: &'a mut String) -> &'a str {
        let time = row.cell(self.time);
        let Some(date) = self.date else { return time };
        if time.len() > 12 && Stamp::parse(time).is_some() {
            return time;
        }
        joined.clear();
        joined.extend([row.cell(date), " ", time]);
        joined
    }

    fn fit(self, row: &Row) -> bool {
        Stamp::parse(self.text(row, &mut String::new())).is_some()
    }
}

/// The top of a table.
pub(super) struct Heading {
    pub(super) separator: u8,
    pub(super) header: Row,
    pub(super) time: TimeColumns,
    /// A row of units below the header.
    pub(super) units: Option<Row>,
    /// The first row with a stamp.
    pub(super) first: Row,
    /// The lines above the header.
    pub(super) titles: Vec<usize>,
}

pub(super) struct Table<'a> {
    reader: csv::Reader<Take<Box<dyn Read + 'a>>>,
    row: Row,
}

/// A file of which only the start has been read.
pub(super) struct Start<'a> {
    bytes: Vec<u8>,
    rest: Box<dyn Read + 'a>,
}

impl<'a> Start<'a> {
    pub(super) fn of(input: impl Read + 'a) -> Result<Self, String> {
        let mut rest = plain_lines(input);
        let mut bytes = Vec::new();
        // Enough for the longest header, and the start of the row below it.
        let room = (limits::ROW_BYTES + 4 * BUFFER_BYTES) as u64;
        rest.by_ref().take(room).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
        Ok(Self { bytes, rest: Box::new(rest) })
    }

    /// What `header` makes of one of the first rows under some separator, with that separator and the row's line.
    pub(super) fn find<T>(&self, header: impl Fn(&Row) -> Option<T>) -> Option<(T, u8, usize)> {
        SEPARATORS.into_iter().find_map(|separator| {
            let mut table = Table::new(Box::new(&self.bytes[..self.bytes.len().min(BUFFER_BYTES / 4)]), separator);
            (0..TITLE_ROWS).find_map(|_| table.next().ok()?.and_then(|row| Some((header(row)?, separator, row.line))))
        })
    }

    /// A table that is about to yield the row below its heading.
    pub(super) fn open(self) -> Result<(Table<'a>, Heading), String> {
        let heading = find_heading(&self.bytes)?;
        Ok((self.table(heading.separator, heading.units.as_ref().unwrap_or(&heading.header).line)?, heading))
    }

    /// A table that is about to yield the row below `line`.
    pub(super) fn table(self, separator: u8, line: usize) -> Result<Table<'a>, String> {
        let mut table = Table::new(Box::new(Cursor::new(self.bytes).chain(self.rest)), separator);
        while table.next()?.is_some_and(|row| row.line < line) {}
        Ok(table)
    }
}

impl<'a> Table<'a> {
    fn new(input: Box<dyn Read + 'a>, separator: u8) -> Self {
        let mut builder = ReaderBuilder::new();
        builder.delimiter(separator).has_headers(false).flexible(true).buffer_capacity(BUFFER_BYTES);
        Self { reader: builder.from_reader(input.take(0)), row: Row::default() }
    }

    pub(super) fn next(&mut self) -> Result<Option<&Row>, String> {
        self.reader.get_mut().set_limit((limits::ROW_BYTES + BUFFER_BYTES) as u64);
        loop {
            let after = self.reader.position().line() as usize;
            let read = self.reader.read_record(&mut self.row.cells);
            if self.reader.get_ref().limit() == 0 {
                let most = limits::ROW_BYTES >> 20;
                return Err(format!("line {after} is longer than {most} MiB, or opens a quote that is never closed"));
            }
            // A row's own position is that of any blank lines before it, so count back from its end.
            let end = self.reader.position().line() as usize - 1;
            match read {
                Ok(false) => return Ok(None),
                Ok(true) if self.row.cells().all(str::is_empty) => {}
                Ok(true) => {
                    let breaks = if end > after { self.row.cells.as_slice().matches('\n').count() } else { 0 };
                    self.row.line = end.saturating_sub(breaks).max(after);
                    return Ok(Some(&self.row));
                }
                Err(error) if error.is_io_error() => return Err(format!("after line {end}: {error}")),
                Err(_) => return Err(format!("line {} is not UTF-8 text; save the file as CSV UTF-8", end.max(1))),
            }
        }
    }
}

/// Prefers a header that names its time column, with a stamp below it, under any separator.
fn find_heading(start: &[u8]) -> Result<Heading, String> {
    let (mut unnamed, mut problem) = (None, None);
    for separator in SEPARATORS {
        match search(start, separator) {
            Ok(Found::Named(heading)) => return Ok(heading),
            Ok(Found::Unnamed(heading)) => unnamed = unnamed.or(Some(heading)),
            Ok(Found::Nothing) => {}
            Err(error) => problem = problem.or(Some(error)),
        }
    }
    if start.trim_ascii().is_empty() {
        return Err("the file is empty".into());
    }
    unnamed.ok_or(problem.unwrap_or_else(|| {
        "found no header with a time column above rows of stamps; expected `time,vm,cores`, or `time` and a column \
         for each VM, separated by commas, semicolons or tabs"
            .into()
    }))
}

enum Found {
    Named(Heading),
    /// The header is only the row above the first stamp.
    Unnamed(Heading),
    Nothing,
}

fn search(start: &[u8], separator: u8) -> Result<Found, String> {
    let mut table = Table::new(Box::new(start), separator);
    let mut rows: Vec<Row> = Vec::new();
    let (mut named, mut unnamed): (Option<(usize, TimeColumns)>, _) = (None, None);
    let heading = |rows: &[Row], at: usize, time: TimeColumns, first: &Row| Heading {
        separator,
        header: rows[at].clone(),
        time,
        units: rows.get(at + 1).filter(|row| layout::is_units(row, time)).cloned(),
        first: first.clone(),
        titles: rows[..at].iter().map(|row| row.line).collect(),
    };
    while let Some(row) = table.next()?.filter(|_| rows.len() <= limits::PREAMBLE_ROWS) {
        if row.cells.len() > limits::VMS + limits::EXTRA_COLUMNS {
            return Err(format!("line {} has more columns than the limit of {} VMs", row.line, limits::VMS));
        }
        if let Some((at, time)) = named.filter(|(_, time)| row.cells.len() > 1 && time.fit(row)) {
            return Ok(Found::Named(heading(&rows, at, time, row)));
        }
        if let Some(time) = layout::time_columns(row).filter(|_| row.filled() > 1) {
            // `Date,2026-03-01` is a detail of the export.
            if stamp_column(row).is_none() || row.filled() > 2 {
                named = Some((rows.len(), time));
            }
        } else if let (None, Some(time), Some(above)) = (&unnamed, stamp_column(row), rows.last()) {
            let is_header = above.filled() > 1 && stamp_column(above).is_none() && !words(row.cell(0)).is_empty();
            // An id of five digits is not a spreadsheet's day number.
            if is_header && !layout::is_id(above.cell(time)) && row.cells.len() > 1 && (time == 0 || row.filled() > 2) {
                unnamed = Some(heading(&rows, rows.len() - 1, TimeColumns { date: None, time }, row));
            }
        }
        rows.push(row.clone());
    }
    match (unnamed, named) {
        (Some(heading), _) => Ok(Found::Unnamed(heading)),
        (None, None) => Ok(Found::Nothing),
        (None, Some((at, time))) => Err(match rows.get(at + 1) {
            Some(row) => format!("line {}: {}", row.line, super::stamp::unreadable(time.text(row, &mut String::new()))),
            None => "there are no rows below the header".into(),
        }),
    }
}

/// The first column with a stamp. A bare number counts only in the first column.
fn stamp_column(row: &Row) -> Option<usize> {
    let is_stamp =
        |(column, cell): (usize, &str)| (column == 0 || cell.parse::<f64>().is_err()) && Stamp::parse(cell).is_some();
    row.cells().enumerate().position(is_stamp)
}
