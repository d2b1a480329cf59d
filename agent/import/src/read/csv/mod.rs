//! Reads a CSV file into parts. `table` finds the header and yields rows, `layout` says what each column holds, and
//! `long`, `wide` or `vmware` takes the rows. `stamp` and `number` read cells; `clock` and `sheet` settle what only the
//! whole file can.

mod clock;
mod layout;
mod lines;
mod long;
mod number;
mod sheet;
mod stamp;
mod table;
mod vmware;
mod wide;

use std::io::Read;

use layout::{Form, Layout};
use sheet::Sheet;
use table::{Row, Table};

use super::source::Source;
use super::{History, Part, ReadError};

/// Takes the rows of one form of file.
trait Rows {
    /// `time` stands for the row's stamp until the clock resolves it.
    fn push(&mut self, row: &Row, time: u32, sheet: &mut Sheet) -> Result<(), String>;

    fn finish(self: Box<Self>, sheet: &mut Sheet) -> Result<Vec<Part>, String>;
}

pub(super) fn read(history: &mut History, source: &Source, input: impl Read) -> Result<(), ReadError> {
    let in_file = |problem| ReadError::at(&source.origin, problem);
    let (mut table, heading) = Table::open(input).map_err(in_file)?;
    let layout = Layout::of(&heading).map_err(in_file)?;
    let mut sheet = Sheet::new(source, &heading, history.options, &mut history.summary, history.samples);
    let mut rows: Box<dyn Rows> = match layout.form {
        Form::Wide => Box::new(wide::Wide::new(&heading, &mut sheet).map_err(in_file)?),
        Form::Long => Box::new(long::Long::new(layout, &heading, &mut sheet).map_err(in_file)?),
        Form::Vmware => Box::new(vmware::GetStat::new(layout).map_err(in_file)?),
    };
    while let Some(row) = table.next().map_err(in_file)? {
        let taken = sheet.time(row).and_then(|time| time.map_or(Ok(()), |time| rows.push(row, time, &mut sheet)));
        taken.map_err(|problem| ReadError::at(format_args!("{}, line {}", source.origin, row.line), problem))?;
    }
    let parts = sheet.finish(rows).map_err(in_file)?;
    parts.into_iter().try_for_each(|part| history.add(part))
}
