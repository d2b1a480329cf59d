//! `plimsoll rightsize`: each VM's new size with its evidence, and what the changes free.

use std::io::Write;

use anyhow::Result;
use plimsoll_data::cluster::VmSpec;
use plimsoll_pages::wording::{counted, rough, whole};
use plimsoll_plan::sizing::{Advice, Doubt, Verdict, rightsize};

use super::{CaseArgs, warn};
use crate::cli::output::{Cell, Format, FormatArg, Rows, stdout};

const HEADERS: [&str; 15] = [
    "vm",
    "vcpus",
    "new_vcpus",
    "memory_gib",
    "new_memory_gib",
    "verdict",
    "mean_cores",
    "peak_cores",
    "flat_out_percent",
    "peak_memory_gib",
    "freed_vcpus",
    "freed_memory_gib",
    "p99_cores",
    "days",
    "id",
];
/// A table has room for the first so many.
const IN_A_TABLE: usize = 10;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// List every VM in the table, as CSV and JSON do, and not only those to resize
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    format: FormatArg,
    #[command(flatten)]
    input: CaseArgs,
}

/// A VM and the advice on it.
struct Entry<'a>(&'a VmSpec, Advice);

impl Entry<'_> {
    fn freed_vcpus(&self) -> i64 {
        i64::from(self.0.vcpus) - i64::from(self.1.new_vcpus)
    }

    fn freed_memory(&self) -> Option<f64> {
        self.0.memory_gib.zip(self.1.new_memory_gib).map(|(old, new)| old - new)
    }

    fn cells(&self) -> [Cell<'_>; HEADERS.len()] {
        let Self(vm, advice) = self;
        let verdict = match advice.verdict {
            Verdict::TooSmall => "too small",
            Verdict::Oversized => "oversized",
            Verdict::Idle => "idle",
            Verdict::Right => "right",
            Verdict::Unknown => "unknown",
        };
        let gib = |gib: Option<f64>| Cell::number(gib.unwrap_or(f64::NAN), 2);
        [
            (&vm.name).into(),
            vm.vcpus.into(),
            advice.new_vcpus.into(),
            gib(vm.memory_gib),
            gib(advice.new_memory_gib),
            verdict.into(),
            Cell::number(advice.mean, 2),
            Cell::number(advice.peak, 2),
            Cell::number(advice.flat_out_percent, 1),
            gib(advice.peak_memory_gib.map(f64::from)),
            self.freed_vcpus().into(),
            gib(self.freed_memory()),
            Cell::number(advice.p99, 2),
            Cell::number(advice.days, 1),
            vm.id().into(),
        ]
    }
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let (case, format) = (self.input.load()?, self.format.format);
        warn(case.doubts.iter().filter(|doubt| matches!(doubt, Doubt::Short(_) | Doubt::Gone(_))));
        let mut entries: Vec<Entry> =
            case.cluster.vms.iter().zip(rightsize(&case)).map(|(vm, advice)| Entry(vm, advice)).collect();
        let gain = |entry: &Entry| (entry.freed_vcpus().abs(), entry.freed_memory().unwrap_or(0.0).to_bits());
        entries.sort_by_key(|entry| std::cmp::Reverse(gain(entry)));
        let summary = summary(&entries).join("\n");
        let columns = if format == Format::Table {
            writeln!(stdout(), "{summary}\n")?;
            entries.retain(|entry| self.all || gain(entry) != (0, 0) || entry.1.verdict == Verdict::Idle);
            IN_A_TABLE
        } else {
            eprintln!("{summary}");
            HEADERS.len()
        };
        let mut rows = Rows::stdout(format, &HEADERS[..columns])?;
        entries.iter().try_for_each(|entry| rows.push(&entry.cells()[..columns]))?;
        Ok(rows.finish()?)
    }
}

fn summary(entries: &[Entry]) -> Vec<String> {
    let with = |verdict| entries.iter().filter(move |entry| entry.1.verdict == verdict);
    let share =
        |part: f64, all: f64, unit| format!("{} of {} {unit} ({:.0} %)", rough(part), rough(all), 100.0 * part / all);
    let vcpus = |entry: &Entry| f64::from(entry.0.vcpus);
    let memory = |entry: &Entry| entry.0.memory_gib.unwrap_or(0.0);
    let freed_vcpus: i64 = entries.iter().map(|entry| entry.freed_vcpus().max(0)).sum();
    let freed_memory: f64 = entries.iter().filter_map(Entry::freed_memory).sum();
    let shrunk = entries.iter().filter(|entry| entry.freed_vcpus() > 0 || entry.freed_memory() > Some(0.0)).count();
    let mut freed = share(freed_vcpus as f64, entries.iter().map(vcpus).sum(), "vCPUs");
    if freed_memory > 0.0 {
        freed = format!("{freed} and {}", share(freed_memory, entries.iter().map(memory).sum(), "GiB"));
    }
    let mut sentences = vec![match shrunk {
        0 => "No VM is known to be larger than it needs to be.".into(),
        _ => format!("Shrinking {shrunk} of {} frees {freed}.", counted(entries.len(), "VM")),
    }];
    let mut about = |verdict, what: String| {
        let count = with(verdict).count();
        sentences.extend(
            (count > 0).then(|| format!("{} {} {what}.", counted(count, "VM"), if count == 1 { "is" } else { "are" })),
        );
    };
    let held = (whole(with(Verdict::Idle).map(vcpus).sum()), rough(with(Verdict::Idle).map(memory).sum()));
    about(
        Verdict::Idle,
        format!("idle, with {} vCPUs and {} GiB in all: ask whether anyone needs them", held.0, held.1),
    );
    let wanted: i64 = with(Verdict::TooSmall).map(|entry| -entry.freed_vcpus()).sum();
    about(
        Verdict::TooSmall,
        format!("flat out for half of the time, and may gain from {} more", counted(wanted as usize, "vCPU")),
    );
    about(Verdict::Unknown, "not judged, for want of history".into());
    if freed_memory > 0.0 {
        sentences
            .push("Used memory may leave out a guest's caches, so check inside before you take memory away.".into());
    } else if entries.iter().all(|entry| entry.1.peak_memory_gib.is_none()) {
        sentences.push("Memory is left as it is: the history has no `memory_used_gib`.".into());
    }
    sentences
}
