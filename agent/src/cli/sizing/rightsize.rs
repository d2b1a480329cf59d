//! `plimsoll rightsize`: each VM's new size with its evidence, and what the changes free.

use std::io::Write;

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use plimsoll_data::cluster::VmSpec;
use plimsoll_data::evidence::{Doubt, Withheld};
use plimsoll_data::printable;
use plimsoll_pages::wording::{counted, lasting, listed, percent, rough};
use plimsoll_plan::sizing::{Advice, Hindsight, Verdict, hindsight, rightsize};

use super::CaseArgs;
use crate::cli::output::{Cell, Format, FormatArg, Rows, stdout};

const HEADERS: [&str; 17] = [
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
    "ceiling_cores",
    "withheld",
];
/// A table has room for the first so many.
const IN_A_TABLE: usize = 10;
/// A sentence names this many VMs.
const NAMED: usize = 5;

/// Each reason to give no advice: its word in CSV and JSON, and its clause in a sentence.
const WITHHELD: [(Withheld, &str, &str); 4] = [
    (Withheld::Starved, "starved", "starved of CPU, so usage says too little"),
    (Withheld::Enlarged, "enlarged", "flat out until enlarged, less than a week ago"),
    (Withheld::Unseen, "unseen", "not measured through a whole week"),
    (Withheld::Silent, "silent", "not heard from for a week"),
];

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
            Verdict::Unknown(_) => "unknown",
        };
        let withheld = WITHHELD.iter().find(|(why, ..)| advice.verdict == Verdict::Unknown(*why));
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
            Cell::number(advice.ceiling.unwrap_or(f32::NAN), 2),
            withheld.map(|(_, word, _)| *word).into(),
        ]
    }
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let case = self.input.load(&[])?;
        super::warn(case.doubts.iter().filter(|doubt| **doubt == plimsoll_plan::sizing::Doubt::Unasked));
        let format = self.format.format;
        let doubts = case.evidence.doubts(Timestamp::now());
        warn(&doubts, &case.cluster.zone());
        let mut entries: Vec<Entry> =
            case.cluster.vms.iter().zip(rightsize(&case)).map(|(vm, advice)| Entry(vm, advice)).collect();
        let gain = |entry: &Entry| (entry.freed_vcpus().abs(), entry.freed_memory().unwrap_or(0.0).to_bits());
        entries.sort_by_key(|entry| std::cmp::Reverse(gain(entry)));
        let summary = summary(&entries, hindsight(&case), &doubts).join("\n");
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

/// Names the doubts that bear on sizes, and that the answer itself does not.
fn warn(doubts: &[Doubt], zone: &TimeZone) {
    for doubt in doubts {
        match doubt {
            Doubt::Coarse { .. } | Doubt::Starved(_) | Doubt::Enlarged(_) | Doubt::Unmeasured(_) => {}
            Doubt::New(_) | Doubt::Shifts(_) => {}
            _ => tracing::warn!("{}", printable(&plimsoll_pages::evidence::doubt(doubt, zone))),
        }
    }
}

fn summary(entries: &[Entry], hindsight: Option<Hindsight>, doubts: &[Doubt]) -> Vec<String> {
    let with = |verdict| entries.iter().filter(|entry| entry.1.verdict == verdict).collect::<Vec<_>>();
    let are = |vms: &[&Entry]| format!("{} {}", counted(vms.len(), "VM"), if vms.len() == 1 { "is" } else { "are" });
    let mut sentences = vec![headline(entries)];
    sentences.extend(hindsight.map(tried));
    for doubt in doubts {
        if let Doubt::Coarse { seconds, .. } = doubt {
            let means = format!("means over {}", lasting((*seconds).into()));
            sentences.push(format!("The sizes leave room for bursts that {means} may hide; finer history frees more."));
        }
    }

    let idle = with(Verdict::Idle);
    if !idle.is_empty() {
        let mut held = counted(idle.iter().map(|entry| entry.0.vcpus as usize).sum(), "vCPU");
        if let Some(gib) = idle.iter().map(|entry| entry.0.memory_gib).sum::<Option<f64>>() {
            held = format!("{held} and {} GiB", rough(gib));
        }
        sentences.push(format!("{} idle, with {held} in all: ask whether anyone needs them.", are(&idle)));
    }
    let small = with(Verdict::TooSmall);
    if !small.is_empty() {
        let wanted = counted(small.iter().map(|entry| -entry.freed_vcpus()).sum::<i64>() as usize, "vCPU");
        sentences.push(format!("{} flat out for half of the time, and may gain from {wanted} more.", are(&small)));
    }
    for (why, _, clause) in WITHHELD {
        let vms = with(Verdict::Unknown(why));
        let names: Vec<_> = vms.iter().map(|entry| printable(&entry.0.name)).collect();
        if !vms.is_empty() {
            sentences.push(format!("{} left alone, {clause}: {}.", are(&vms), listed(&names, NAMED)));
        }
    }
    if entries.iter().any(|entry| entry.freed_memory() > Some(0.0)) {
        sentences
            .push("Used memory may leave out a guest's caches, so check inside before you take memory away.".into());
    } else if entries.iter().all(|entry| entry.1.peak_memory_gib.is_none()) {
        sentences.push("Memory is left as it is: the history does not say how much is used.".into());
    }
    sentences
}

fn headline(entries: &[Entry]) -> String {
    let shrunk = entries.iter().filter(|entry| entry.freed_vcpus() > 0 || entry.freed_memory() > Some(0.0)).count();
    if shrunk == 0 {
        return "No VM is known to be larger than it needs to be.".into();
    }
    let share =
        |part: f64, all: f64, unit| format!("{} of {} {unit} ({:.0} %)", rough(part), rough(all), 100.0 * part / all);
    let freed_vcpus: i64 = entries.iter().map(|entry| entry.freed_vcpus().max(0)).sum();
    let freed_memory: f64 = entries.iter().filter_map(Entry::freed_memory).sum();
    let mut freed = share(freed_vcpus as f64, entries.iter().map(|entry| f64::from(entry.0.vcpus)).sum(), "vCPUs");
    if freed_memory > 0.0 {
        let memory = entries.iter().filter_map(|entry| entry.0.memory_gib).sum();
        freed = format!("{freed} and {}", share(freed_memory, memory, "GiB"));
    }
    format!("Shrinking {shrunk} of {} frees {freed}.", counted(entries.len(), "VM"))
}

fn tried(Hindsight { days, shrunk, touched, cut_percent }: Hindsight) -> String {
    let trial =
        format!("Given {} earlier, such advice would have shrunk {}", counted(days, "day"), counted(shrunk, "VM"));
    match touched {
        0 => format!("{trial}; no sample since is above the new sizes."),
        _ => format!(
            "{trial}; {touched} of them used more than their new size since, by {} of all CPU demand.",
            percent(cut_percent)
        ),
    }
}
