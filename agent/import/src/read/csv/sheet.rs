//! What every form of CSV shares: reading a row's time and numbers, and counting what is skipped. A few faults are
//! reported by line; many mean that the file is misunderstood, and it is refused.

use super::Rows;
use super::clock::Clock;
use super::number::Numbers;
use super::stamp::unreadable;
use super::table::{Heading, Row, TimeColumns};
use crate::read::source::Source;
use crate::read::summary::Cases;
use crate::read::{Part, ReadOptions, Summary, check_samples, quoted};

/// The cells of one column: how many held a number, and which held something else.
#[derive(Clone, Default)]
struct Tally {
    numbers: usize,
    faults: Cases,
    /// Some text starts as a number does, such as `12 MHz`.
    has_digits: bool,
    /// The file is nothing without its numbers.
    is_required: bool,
}

pub(super) struct Sheet<'a> {
    pub(super) source: &'a Source,
    pub(super) summary: &'a mut Summary,
    heading: &'a Heading,
    pub(super) options: &'a ReadOptions<'a>,
    width: usize,
    time: TimeColumns,
    clock: Clock,
    joined: String,
    numbers: Numbers,
    columns: Vec<Tally>,
    rows: usize,
    skipped: Cases,
    /// Counts on from earlier files.
    samples: usize,
}

/// A file is judged on the way after every so many rows, so that a huge wrong one is refused early.
const ROWS_BETWEEN_CHECKS: usize = 1 << 17;

/// A tenth of a large file, or a title and a total around a small one, can be stray.
fn is_many(faults: usize, good: usize) -> bool {
    faults > good || faults > 3 && faults * 9 > good
}

impl<'a> Sheet<'a> {
    pub(super) fn new(
        source: &'a Source,
        heading: &'a Heading,
        options: &'a ReadOptions<'a>,
        summary: &'a mut Summary,
        samples: usize,
    ) -> Self {
        for line in &heading.titles {
            summary.remark("skipped lines above the header", Cases::one(format!("{}, line {line}", source.origin)));
        }
        Self {
            source,
            summary,
            heading,
            options,
            width: heading.header.filled(),
            time: heading.time,
            clock: Clock::new(options, heading.header.cell(heading.time.time)),
            joined: String::new(),
            numbers: Numbers::new(options.decimal),
            columns: vec![Tally::default(); heading.header.filled()],
            rows: 0,
            skipped: Cases::default(),
            samples,
        }
    }

    /// Makes `header` hold for the rows below it.
    pub(super) fn head(&mut self, header: &Row, time: TimeColumns) {
        (self.width, self.time) = (header.filled(), time);
        self.columns.resize(self.columns.len().max(self.width), Tally::default());
    }

    /// Says that a column must hold numbers.
    pub(super) fn require(&mut self, column: usize) {
        self.columns[column].is_required = true;
    }

    /// The seconds on the clock for what [`Sheet::time`] gave, whatever their zone.
    pub(super) fn wall(&self, time: u32) -> u32 {
        self.clock.wall(time)
    }

    /// What stands for the row's time; none if the row is skipped.
    pub(super) fn time(&mut self, row: &Row) -> Result<Option<u32>, String> {
        self.rows += 1;
        check_samples(self.samples)?;
        let cells = row.cells().len();
        let width = self.width;
        if cells < width || cells > width && row.filled() > width {
            return self
                .skip(row, || format!("the header has {width} cells, and this line has {cells}"))
                .map(|()| None);
        }
        let text = self.time.text(row, &mut self.joined);
        let time = self.clock.read(text, row.line)?;
        if time.is_none() {
            let problem = unreadable(text);
            self.skip(row, || problem)?;
        }
        Ok(time)
    }

    /// Leaves out a row.
    pub(super) fn skip(&mut self, row: &Row, why: impl FnOnce() -> String) -> Result<(), String> {
        row.cells().try_for_each(check_quote)?;
        self.skipped.add(|| format!("line {}: {}", row.line, why()));
        Ok(())
    }

    /// The number in a cell, or NaN; and whether it is marked as percent.
    #[inline]
    pub(super) fn share(&mut self, row: &Row, column: usize) -> Result<(f64, bool), String> {
        let Some(number) = self.numbers.read_plain(row.bytes(column)) else { return self.any_share(row, column) };
        self.columns[column].numbers += 1;
        Ok((number, false))
    }

    fn any_share(&mut self, row: &Row, column: usize) -> Result<(f64, bool), String> {
        let cell = row.cell(column);
        let digits = cell.strip_suffix('%').map_or(cell, str::trim_end);
        let number = self.numbers.read(digits, row.line);
        let tally = &mut self.columns[column];
        match number {
            Some(number) => tally.numbers += usize::from(!number.is_nan()),
            None => {
                tally.faults.add(|| format!("line {}: {}", row.line, quoted(cell)));
                tally.has_digits |= cell.starts_with(|c: char| c.is_ascii_digit());
            }
        }
        if number.is_none() && cell.contains(char::from(self.heading.separator)) {
            check_quote(cell)?;
        }
        Ok((number.unwrap_or(f64::NAN), digits.len() < cell.len()))
    }

    /// The number in a cell of a column in MHz, where a cell may name its own unit.
    pub(super) fn megahertz(&mut self, row: &Row, column: usize) -> Result<f64, String> {
        let cell = row.cell(column);
        let in_unit = |(unit, mhz): (&str, f64)| Some((cell.strip_suffix(unit)?.trim_end(), mhz));
        let own = [("MHz", 1.0), ("GHz", 1e3), ("KHz", 1e-3), ("kHz", 1e-3)].into_iter().find_map(in_unit);
        match own.and_then(|(digits, mhz)| Some(self.numbers.read(digits, row.line)? * mhz)) {
            Some(mhz) => {
                self.columns[column].numbers += 1;
                Ok(mhz)
            }
            None => self.number(row, Some(column)),
        }
    }

    /// The number in a cell of a column that the file may have, or NaN.
    pub(super) fn number(&mut self, row: &Row, column: Option<usize>) -> Result<f64, String> {
        column.map_or(Ok(f64::NAN), |column| Ok(self.share(row, column)?.0))
    }

    /// Counts samples that were stored toward the limit.
    pub(super) fn stored(&mut self, samples: usize) {
        self.samples += samples;
    }

    /// Whether a column that need not hold numbers turned out to hold text. If so, it is noted and forgotten.
    pub(super) fn drop_if_text(&mut self, column: usize) -> bool {
        let is_text = self.columns[column].faults.count > self.columns[column].numbers;
        if is_text {
            let Tally { numbers, faults, has_digits, .. } = std::mem::take(&mut self.columns[column]);
            let header = quoted(self.heading.header.cell(column));
            let cases = Cases::one(format!("{header} in {}, {}", self.source.origin, faults.examples[0]));
            if numbers > 0 || has_digits {
                self.summary.warn("skipped columns that hold more text than numbers", cases);
            } else {
                self.summary.remark("skipped columns of text", cases);
            }
        }
        is_text
    }

    /// Now and then, refuses a file of which too much has been unreadable.
    pub(super) fn check_so_far(&self) -> Result<(), String> {
        if !self.rows.is_multiple_of(ROWS_BETWEEN_CHECKS) {
            return Ok(());
        }
        check_samples(self.rows)?;
        self.check_rows()?;
        let is_all_text = self.columns.iter().all(|tally| tally.faults.count >= tally.numbers);
        (0..self.columns.len())
            .filter(|&at| is_all_text || self.columns[at].is_required)
            .try_for_each(|at| self.check_cells(at))
    }

    fn check_rows(&self) -> Result<(), String> {
        if is_many(self.skipped.count, self.rows - self.skipped.count) {
            let first = &self.skipped.examples[0];
            let skipped = self.skipped.count;
            return Err(format!("{first}; {skipped} of {} rows cannot be read", self.rows));
        }
        Ok(())
    }

    fn check_cells(&self, column: usize) -> Result<(), String> {
        let Tally { numbers, faults, .. } = &self.columns[column];
        if is_many(faults.count, *numbers) {
            let first = &faults.examples[0];
            let header = quoted(self.heading.header.cell(column));
            return Err(format!("{first} is not a number, nor are {} more cells under {header}", faults.count - 1));
        }
        Ok(())
    }

    /// The file's parts with their times in seconds, unless too much of it was unreadable.
    pub(super) fn finish(mut self, rows: Box<dyn Rows>) -> Result<Vec<Part>, String> {
        self.check_rows()?;
        let mut parts = rows.finish(&mut self)?;
        let located = |mut cases: Cases| {
            cases.examples.iter_mut().for_each(|example| *example = format!("{}, {example}", self.source.origin));
            cases
        };
        (0..self.columns.len()).try_for_each(|column| self.check_cells(column))?;
        self.summary.warn("skipped lines", located(self.skipped));
        for Tally { faults, .. } in self.columns {
            self.summary.warn("skipped cells that hold no number", located(faults));
        }
        self.numbers.check(self.heading.separator)?;
        self.clock.resolve(&mut parts, self.options, self.summary)?;
        Ok(parts)
    }
}

/// An open quote makes one cell of many lines, which must not pass as one stray line.
fn check_quote(cell: &str) -> Result<(), String> {
    if cell.contains('\n') { Err("a quote is opened and not closed on this line".into()) } else { Ok(()) }
}
