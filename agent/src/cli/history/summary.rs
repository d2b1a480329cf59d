//! What an import found, assumed and skipped: lines for people, or one row for programs.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use plimsoll_data::{Period, Trace, printable};
use plimsoll_import::Reading;
use plimsoll_import::read::{Inventory, Summary};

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
    with_memory: usize,
    /// The sums over those VMs of their mean used memory, and of their size if every one has a size.
    memory_used_gib: f64,
    memory_gib: f64,
    /// VMs that start after the trace does, or end before it.
    partial: usize,
    samples: usize,
    /// The samples that are means over more than the step.
    long_means: usize,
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
            let life = &vm.usage[first..=last];
            let samples = vm.samples();
            census.vms += 1;
            census.with_vcpus += usize::from(vm.vcpus.is_some());
            census.with_ready += usize::from(vm.ready.is_some());
            if let Some(used) = vm.memory_used() {
                let known = || used.iter().copied().filter(is_sample).map(f64::from);
                census.with_memory += 1;
                census.memory_used_gib += known().sum::<f64>() / known().count().max(1) as f64;
                census.memory_gib += vm.memory_gib.unwrap_or(f64::NAN);
            }
            census.partial += usize::from(life.len() < vm.usage.len());
            census.samples += samples;
            let is_long = |&index: &usize| vm.mean_seconds(index, trace.grid()) > trace.grid().step_seconds();
            census.long_means += (first..=last).filter(is_long).filter(|&index| is_sample(&vm.usage[index])).count();
            census.cores += life.iter().copied().filter(is_sample).map(f64::from).sum::<f64>();
            census.gaps += life.windows(2).filter(|pair| is_sample(&pair[0]) && !is_sample(&pair[1])).count();
            census.missing += life.len() - samples;
        }
        census
    }
}

pub(super) fn print(
    out: impl Write,
    format: Format,
    reading: &Reading,
    origins: &[String],
    written: &[&Path],
) -> io::Result<()> {
    let summary = &reading.summary;
    let grid = reading.trace.grid();
    let census = Census::of(&reading.trace);
    let Census { vms, with_vcpus, with_ready, with_memory, partial, samples, cores, gaps, missing, .. } = census;
    let first = grid.time(0);
    let last = grid.time(grid.len() - 1);
    let mean = cores / grid.len() as f64;
    let units = summary.units.iter().map(|(unit, basis)| format!("{unit} ({basis})")).collect::<Vec<_>>().join(", ");
    let zone = summary.zone.as_deref().unwrap_or("not needed: every stamp has its own");
    if format != Format::Table {
        let cells = vec![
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
            ("vms_with_memory_used", with_memory.into()),
            ("memory_used_gib", if with_memory > 0 { Cell::number(census.memory_used_gib, 2) } else { Cell::Unknown }),
        ];
        return print_row(out, format, cells, summary);
    }
    let used = format!("{with_memory} of the VMs use {:.1} GiB on average", census.memory_used_gib);
    let memory = match census.memory_gib {
        _ if with_memory == 0 => "the history does not say how much is used".into(),
        allocated if allocated.is_nan() => used,
        allocated => format!("{used}, of the {allocated:.1} that they have"),
    };
    let step = Period::from_seconds(grid.step_seconds());
    let step = match summary.source_step_seconds.map(Period::from_seconds) {
        Some(own) if own < step => format!("{step}, averaged from samples {own} apart"),
        _ => step.to_string(),
    };
    let step = match census.long_means {
        0 => step,
        long => format!("{step}; {:.0} % of the steps hold a longer mean", 100.0 * long as f64 / samples as f64),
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
        ("Memory", memory),
        ("Gaps", if gaps == 0 { "none".into() } else { format!("{gaps}, with {missing} missing samples") }),
        ("Repeats", if summary.repeats == 0 { "none".into() } else { format!("{}, merged", summary.repeats) }),
    ];
    lines.extend((!reading.inventory.is_empty()).then(|| listed(&reading.inventory)));
    print_lines(out, lines, summary, written)
}

/// For sources that hold no history.
pub(super) fn print_inventory(
    out: impl Write,
    format: Format,
    inventory: &Inventory,
    summary: &Summary,
    origins: &[String],
    written: &[&Path],
) -> io::Result<()> {
    let [hosts, vms] = inventory.counts();
    match format {
        Format::Table => print_lines(out, vec![("Read", origins.join(", ")), listed(inventory)], summary, written),
        _ => print_row(out, format, vec![("hosts", hosts.into()), ("vms", vms.into())], summary),
    }
}

fn listed(inventory: &Inventory) -> (&'static str, String) {
    let [hosts, vms] = inventory.counts();
    let clusters = inventory.clusters().values().collect::<BTreeSet<_>>().len();
    let others = [("running VMs", vms), ("clusters", clusters), ("rules", inventory.rules())];
    let others = others.iter().filter(|(_, count)| *count > 0).map(|(what, count)| format!(", {what}: {count}"));
    ("Listed", format!("hosts: {hosts}{}", others.collect::<String>()))
}

fn print_row(out: impl Write, format: Format, cells: Vec<(&str, Cell)>, summary: &Summary) -> io::Result<()> {
    summary.notes.iter().for_each(|note| eprintln!("{}: {note}", if note.is_warning { "warning" } else { "note" }));
    let (headers, cells): (Vec<&str>, Vec<Cell>) = cells.into_iter().unzip();
    let mut rows = Rows::new(out, format, &headers)?;
    rows.push(&cells)?;
    rows.finish()
}

fn print_lines(
    mut out: impl Write,
    mut lines: Vec<(&str, String)>,
    summary: &Summary,
    written: &[&Path],
) -> io::Result<()> {
    lines.extend(summary.notes.iter().map(|note| (if note.is_warning { "Warning" } else { "Note" }, note.to_string())));
    lines.push(("Wrote", written.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>().join(", ")));
    lines.iter().try_for_each(|(label, text)| writeln!(out, "{label:<10} {}", printable(text)))
}
