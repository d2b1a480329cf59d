//! Writes a trace in the long form, with RFC 3339 stamps. Reading it back gives the same trace, to the bit.

use std::fmt::{Display, Write as _};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;

use plimsoll_data::{AtomicFile, Trace, Vm, spreadsheet_safe};

/// How every written trace starts.
pub(crate) const FIRST_COLUMNS: &str = "time,vm,cores";
/// The column that marks a mean over more than the step.
pub(crate) const MEAN_SECONDS: &str = "mean_seconds";

/// Writes one cell of a VM's row at an index, or nothing for an empty cell.
type Column<'a> = (&'a str, Box<dyn Fn(&Vm, usize, &mut String) + 'a>);

/// Replaces the file at `path`, atomically. A name that ends in `.gz` is gzipped.
pub fn save(trace: &Trace, path: &Path) -> io::Result<()> {
    let mut file = AtomicFile::create(path)?;
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz")) {
        let mut gzip = GzEncoder::new(&mut file, Compression::new(2));
        write_long(trace, BufWriter::with_capacity(1 << 16, &mut gzip))?;
        gzip.finish()?;
    } else {
        write_long(trace, &mut file)?;
    }
    file.commit()
}

/// Writes `time,vm,cores`, then those other columns that any VM has. A step with nothing measured has no row.
pub fn write_long(trace: &Trace, out: impl Write) -> io::Result<()> {
    write_rows(trace, &mut csv::Writer::from_writer(out)).map_err(|error| match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    })
}

fn write_rows(trace: &Trace, csv: &mut csv::Writer<impl Write>) -> csv::Result<()> {
    let columns = columns(trace);
    csv.write_field("time")?;
    csv.write_record(columns.iter().map(|(header, _)| spreadsheet_safe(header).into_owned()))?;
    let mut cell = String::new();
    for index in 0..trace.grid().len() {
        let time = trace.grid().time(index).to_string();
        for vm in trace.vms() {
            if [&vm.usage].into_iter().chain(&vm.ready).chain(vm.extra.values()).all(|row| row[index].is_nan()) {
                continue;
            }
            csv.write_field(&time)?;
            for (_, write) in &columns {
                cell.clear();
                write(vm, index, &mut cell);
                csv.write_field(&cell)?;
            }
            csv.write_record(None::<&[u8]>)?;
        }
    }
    Ok(csv.flush()?)
}

fn columns(trace: &Trace) -> Vec<Column<'_>> {
    let any = |has: fn(&Vm) -> bool| trace.vms().iter().any(has);
    let mut columns: Vec<Column> = vec![
        ("vm", Box::new(|vm, _, cell| text(cell, Some(&vm.name)))),
        ("cores", Box::new(|vm, at, cell| sample(cell, Some(&vm.usage), at))),
    ];
    if any(|vm| vm.id != vm.name) {
        columns.push(("id", Box::new(|vm, _, cell| text(cell, Some(&vm.id)))));
    }
    if any(|vm| vm.host.last().is_some()) {
        columns.push(("host", Box::new(|vm, at, cell| text(cell, vm.host.at(at)))));
    }
    if any(|vm| vm.vcpus.is_some()) {
        columns.push(("vcpus", Box::new(|vm, at, cell| number(cell, vm.vcpus_at(at)))));
    }
    if any(|vm| vm.memory_gib.is_some()) {
        columns.push(("memory_gib", Box::new(|vm, _, cell| number(cell, vm.memory_gib))));
    }
    if trace.has_ready() {
        columns.push(("ready", Box::new(|vm, at, cell| sample(cell, vm.ready.as_ref(), at))));
    }
    if trace.has_long_means() {
        let grid = trace.grid();
        let long_mean = move |vm: &Vm, at| Some(vm.mean_seconds(at, grid)).filter(|&long| long > grid.step_seconds());
        columns.push((MEAN_SECONDS, Box::new(move |vm, at, cell| number(cell, long_mean(vm, at)))));
    }
    for name in trace.extra_columns() {
        columns.push((name, Box::new(move |vm, at, cell| sample(cell, vm.extra.get(name), at))));
    }
    columns
}

fn text(cell: &mut String, text: Option<&String>) {
    cell.extend(text.map(|text| spreadsheet_safe(text)));
}

fn sample(cell: &mut String, series: Option<&Vec<f32>>, index: usize) {
    number(cell, series.map(|series| series[index]).filter(|value| !value.is_nan()));
}

fn number(cell: &mut String, number: Option<impl Display>) {
    if let Some(number) = number {
        write!(cell, "{number}").expect("a String takes any text");
    }
}
