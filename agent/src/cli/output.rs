//! Results on stdout, as a table, CSV or JSON, written row by row so that millions take no memory.

use std::borrow::Cow;
use std::fmt::{self, Display, Write as _};
use std::io::{self, BufWriter, Write};

use jiff::Timestamp;
use plimsoll_data::{printable, spreadsheet_safe};
use unicode_width::UnicodeWidthStr;

pub(crate) use super::progress::progress;

/// `--format`
#[derive(clap::Args)]
pub(crate) struct FormatArg {
    /// How to print the results
    #[arg(long, value_enum, default_value_t)]
    pub(crate) format: Format,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    Table,
    Csv,
    Json,
}

/// One value of a row. Text, integers, stamps and options of them convert with `into()`.
#[derive(Clone, Debug)]
pub(crate) enum Cell<'a> {
    /// `unknown` in a table, empty in CSV, `null` in JSON.
    Unknown,
    Text(Cow<'a, str>),
    Integer(i64),
    /// A finite number, and its decimals.
    Number(f64, usize),
    Time(Timestamp),
}

impl Cell<'_> {
    /// A number with `decimals` digits after the point. NaN and infinity are unknown.
    pub(crate) fn number(value: impl Into<f64>, decimals: usize) -> Self {
        let value = value.into();
        if value.is_finite() { Self::Number(value, decimals) } else { Self::Unknown }
    }
}

impl Display for Cell<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unknown => f.write_str("unknown"),
            Self::Text(text) => f.write_str(&printable(text)),
            Self::Integer(value) => write!(f, "{value}"),
            Self::Number(value, decimals) => write!(f, "{value:.decimals$}"),
            Self::Time(time) => write!(f, "{time}"),
        }
    }
}

macro_rules! cell_from {
    ($($type:ty => $make:expr,)*) => {$(
        impl<'a> From<$type> for Cell<'a> {
            fn from(value: $type) -> Self {
                $make(value)
            }
        }
    )*};
}

cell_from! {
    &'a str => |text| Cell::Text(Cow::Borrowed(text)),
    &'a String => |text: &'a String| Cell::Text(text.into()),
    String => |text| Cell::Text(Cow::Owned(text)),
    i64 => Cell::Integer,
    u32 => |value| Cell::Integer(i64::from(value)),
    u64 => |value| Cell::Integer(value as i64),
    usize => |value| Cell::Integer(value as i64),
    Timestamp => Cell::Time,
}

impl<'a, T: Into<Cell<'a>>> From<Option<T>> for Cell<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Unknown, Into::into)
    }
}

/// A table takes its column widths from this many rows, then streams.
const ROWS_MEASURED: usize = 2000;

/// Rows under fixed headers. JSON is an array with one object per row. Call [`Rows::finish`] after the last.
pub(crate) struct Rows<W: Write> {
    headers: Vec<String>,
    sink: Sink<W>,
}

enum Sink<W: Write> {
    Table(Table<W>),
    Csv { out: Box<csv::Writer<W>>, text: String },
    Json { out: W, rows: usize },
}

impl Rows<BufWriter<Stdout>> {
    pub(crate) fn stdout(format: Format, headers: &[&str]) -> io::Result<Self> {
        Self::new(BufWriter::with_capacity(1 << 16, stdout()), format, headers)
    }
}

impl<W: Write> Rows<W> {
    /// Rows into any writer, such as a `&mut AtomicFile`.
    pub(crate) fn new(out: W, format: Format, headers: &[&str]) -> io::Result<Self> {
        let sink = match format {
            Format::Table => Sink::Table(Table::new(out, headers.len())),
            Format::Csv => Sink::Csv { out: Box::new(csv::Writer::from_writer(out)), text: String::new() },
            Format::Json => Sink::Json { out, rows: 0 },
        };
        let mut rows = Self { headers: headers.iter().map(|&header| header.into()).collect(), sink };
        if format != Format::Json {
            rows.push(&headers.iter().map(|&header| header.into()).collect::<Vec<_>>())?;
        }
        Ok(rows)
    }

    /// Adds a row, which has one cell per header.
    pub(crate) fn push(&mut self, cells: &[Cell]) -> io::Result<()> {
        assert_eq!(cells.len(), self.headers.len(), "a row has one cell per header");
        match &mut self.sink {
            Sink::Table(table) => table.push(cells),
            Sink::Csv { out, text } => csv_row(out, text, cells).map_err(|error| match error.into_kind() {
                csv::ErrorKind::Io(error) => error,
                other => io::Error::other(format!("{other:?}")),
            }),
            Sink::Json { out, rows } => {
                *rows += 1;
                out.write_all(if *rows == 1 { b"[\n" } else { b",\n" })?;
                json_row(out, &self.headers, cells)
            }
        }
    }

    pub(crate) fn finish(self) -> io::Result<()> {
        match self.sink {
            Sink::Table(mut table) => table.print_held().and_then(|()| table.out.flush()),
            Sink::Csv { mut out, .. } => out.flush(),
            Sink::Json { mut out, rows } => {
                out.write_all(if rows == 0 { b"[]\n" } else { b"\n]\n" })?;
                out.flush()
            }
        }
    }
}

fn csv_row(out: &mut csv::Writer<impl Write>, text: &mut String, cells: &[Cell]) -> csv::Result<()> {
    for cell in cells {
        text.clear();
        match cell {
            Cell::Unknown => {}
            Cell::Text(words) => text.push_str(&spreadsheet_safe(words)),
            _ => write!(text, "{cell}").expect("a String takes any text"),
        }
        out.write_field(&text)?;
    }
    out.write_record(None::<&[u8]>)
}

fn json_row(out: &mut impl Write, headers: &[String], cells: &[Cell]) -> io::Result<()> {
    for (column, (header, cell)) in headers.iter().zip(cells).enumerate() {
        out.write_all(if column == 0 { b"{" } else { b"," })?;
        serde_json::to_writer(&mut *out, header)?;
        out.write_all(b":")?;
        match cell {
            Cell::Unknown => out.write_all(b"null")?,
            Cell::Text(text) => serde_json::to_writer(&mut *out, text)?,
            Cell::Time(time) => write!(out, "\"{time}\"")?,
            Cell::Integer(_) | Cell::Number(..) => write!(out, "{cell}")?,
        }
    }
    out.write_all(b"}")
}

/// Aligned columns: numbers to the right, the rest to the left.
struct Table<W> {
    out: W,
    held: Vec<Vec<String>>,
    widths: Vec<usize>,
    numeric: Vec<bool>,
}

impl<W: Write> Table<W> {
    fn new(out: W, columns: usize) -> Self {
        Self { out, held: Vec::new(), widths: vec![0; columns], numeric: vec![false; columns] }
    }

    fn push(&mut self, cells: &[Cell]) -> io::Result<()> {
        let row: Vec<String> = cells.iter().map(Cell::to_string).collect();
        for (column, cell) in cells.iter().enumerate() {
            self.widths[column] = self.widths[column].max(row[column].width());
            self.numeric[column] |= matches!(cell, Cell::Integer(_) | Cell::Number(..));
        }
        self.held.push(row);
        if self.held.len() < ROWS_MEASURED { Ok(()) } else { self.print_held() }
    }

    fn print_held(&mut self) -> io::Result<()> {
        for row in self.held.drain(..) {
            let mut line = String::new();
            for (column, text) in row.iter().enumerate() {
                let padding = " ".repeat(self.widths[column] - text.width());
                line.extend(if self.numeric[column] { [&padding, text, "  "] } else { [text, &padding, "  "] });
            }
            writeln!(self.out, "{}", line.trim_end())?;
        }
        Ok(())
    }
}

/// Stdout. When its reader leaves, writing fails and so ends the command, unless that still has a file to write.
pub(crate) struct Stdout;

pub(crate) fn stdout() -> Stdout {
    Stdout
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        io::stdout().write(bytes).or_else(|error| bear(error).map(|()| bytes.len()))
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush().or_else(bear)
    }
}

fn bear(error: io::Error) -> io::Result<()> {
    if error.kind() == io::ErrorKind::BrokenPipe && super::destination::unwritten().is_some() {
        Ok(())
    } else {
        Err(error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn printed(format: Format) -> String {
        let mut out = Vec::new();
        let mut rows = Rows::new(&mut out, format, &["vm", "risk"]).unwrap();
        rows.push(&["=1+1,\n".into(), Cell::number(0.25, 3)]).unwrap();
        rows.push(&["db".into(), Cell::number(f32::NAN, 3)]).unwrap();
        rows.finish().unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn names_stay_text_and_nan_is_unknown_in_every_format() {
        assert_eq!(printed(Format::Table), "vm          risk\n=1+1,\\n    0.250\ndb       unknown\n");
        assert_eq!(printed(Format::Csv), "vm,risk\n\"'=1+1,\n\",0.250\ndb,\n");
        let json: serde_json::Value = serde_json::from_str(&printed(Format::Json)).unwrap();
        assert_eq!(json, serde_json::json!([{ "vm": "=1+1,\n", "risk": 0.25 }, { "vm": "db", "risk": null }]));
    }
}
