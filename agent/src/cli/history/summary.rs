//! What an import found, assumed and skipped: lines for people, or one row for programs.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use plimsoll_data::{Period, Trace, printable};
use plimsoll_import::Reading;

use crate::cli::output::{Cell, Format, Rows};

/// What to call the files that were read.
pub(super) fn files(files: &[PathBuf]) -> Option<String> {
    match files {
        [] => None,
        [file] => Some(file.display().to_string()),
        _ => Some(format!("{} files", files.len())),
    }
}

/// What the trace holds. A gap lies between two samples of a VM.
#[derive(Default)]
struct Census {
    vms: usize,
    with_vcpus: usize,
    with_ready: usize,
    /// VMs that start after the trace does, or end before it.
    partial: usize,
    samples: usize,
    cores: f64,
    gaps: usize,
    missing: usize,
}

impl Census {
    fn of(trace: &Trace) -> Self {
        let mut census = Self::default();
        for vm in trace.vms() {
            let is_sample = |cores: &f32| !cores.is_nan();
            let Some((first, last)) = vm.usage.iter().position(is_sample).zip(vm.usage.iter().rposition(is_sample))
            else {
                continue;
            };
            let (life, samples) = (&vm.usage[first..=last], vm.samples());
            census.vms += 1;
            census.with_vcpus += usize::from(vm.vcpus.is_some());
            census.with_ready += usize::from(vm.ready.is_some());
            census.partial += usize::from(life.len() < vm.usage.len());
            census.samples += samples;
            census.cores += life.iter().copied().filter(is_sample).map(f64::from).sum::<f64>();
            census.gaps += life.windows(2).filter(|pair| is_sample(&pair[0]) && !is_sample(&pair[1])).count();
            census.missing += life.len() - samples;
        }
        census
    }
}

pub(super) fn print(
    mut out: impl Write,
    format: Format,
    reading: &Reading,
    origins: &[String],
    written: &[&Path],
) -> io::Result<()> {
    let (summary, grid) = (&reading.summary, reading.trace.grid());
    let Census { vms, with_vcpus, with_ready, partial, samples, cores, gaps, missing } = Census::of(&reading.trace);
    let (first, last, mean) = (grid.time(0), grid.time(grid.len() - 1), cores / grid.len() as f64);
    let units = summary.units.iter().map(|(unit, basis)| format!("{unit} ({basis})")).collect::<Vec<_>>().join(", ");
    let zone = summary.zone.as_deref().unwrap_or("not needed: every stamp has its own");
    if format != Format::Table {
        summary.notes.iter().for_each(|note| eprintln!("{}: {note}", if note.is_warning { "warning" } else { "note" }));
        let (headers, cells): (Vec<&str>, Vec<Cell>) = [
            ("vms", vms.into()),
            ("samples", samples.into()),
            ("first", first.into()),
            ("last", last.into()),
            ("days", Cell::number(grid.days(), 2)),
            ("step_seconds", grid.step_seconds().into()),
            ("unit", units.into()),
            ("timezone", zone.into()),
            ("mean_cores", Cell::number(mean, 3)),
            ("gaps", gaps.into()),
            ("missing", missing.into()),
            ("repeats", summary.repeats.into()),
            ("warnings", summary.notes.iter().filter(|note| note.is_warning).count().into()),
        ]
        .into_iter()
        .unzip();
        let mut rows = Rows::new(out, format, &headers)?;
        rows.push(&cells)?;
        return rows.finish();
    }
    let step = Period::from_seconds(grid.step_seconds());
    let step = match summary.source_step_seconds.map(Period::from_seconds) {
        Some(own) if own < step => format!("{step}, averaged from samples {own} apart"),
        _ => step.to_string(),
    };
    let mut lines = vec![
        ("Read", origins.join(", ")),
        (
            "VMs",
            format!("{vms}: {with_vcpus} with vCPUs, {with_ready} with Ready, {partial} for only part of the time"),
        ),
        ("Days", format!("{:.1}, from {first} to {last}", grid.days())),
        ("Step", step),
        ("Unit", units),
        ("Time zone", zone.into()),
        ("Samples", format!("{samples}; together the VMs use {mean:.2} cores on average")),
        ("Gaps", if gaps == 0 { "none".into() } else { format!("{gaps}, with {missing} missing samples") }),
        ("Repeats", if summary.repeats == 0 { "none".into() } else { format!("{}, merged", summary.repeats) }),
    ];
    lines.extend(summary.notes.iter().map(|note| (if note.is_warning { "Warning" } else { "Note" }, note.to_string())));
    lines.push(("Wrote", written.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>().join(", ")));
    lines.iter().try_for_each(|(label, text)| writeln!(out, "{label:<10} {}", printable(text)))
}
