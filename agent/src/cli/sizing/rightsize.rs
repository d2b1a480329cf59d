//! `plimsoll rightsize`: each VM's new size with its evidence, and what the changes free.

use std::io::Write;

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use plimsoll_data::evidence::Doubt;
use plimsoll_data::printable;
use plimsoll_pages::rightsize::{Entry, WITHHELD, entries, summary, verdict};
use plimsoll_plan::sizing::Verdict;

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

fn cells<'a>(entry @ Entry(vm, advice): &'a Entry) -> [Cell<'a>; HEADERS.len()] {
    let withheld = WITHHELD.iter().find(|(why, ..)| advice.verdict == Verdict::Unknown(*why));
    let gib = |gib: Option<f64>| Cell::number(gib.unwrap_or(f64::NAN), 2);
    [
        (&vm.name).into(),
        vm.vcpus.into(),
        advice.new_vcpus.into(),
        gib(vm.memory_gib),
        gib(advice.new_memory_gib),
        verdict(advice.verdict).into(),
        Cell::number(advice.mean, 2),
        Cell::number(advice.peak, 2),
        Cell::number(advice.flat_out_percent, 1),
        gib(advice.peak_memory_gib.map(f64::from)),
        entry.freed_vcpus().into(),
        gib(entry.freed_memory()),
        Cell::number(advice.p99, 2),
        Cell::number(advice.days, 1),
        vm.id().into(),
        Cell::number(advice.ceiling.unwrap_or(f32::NAN), 2),
        withheld.map(|(_, word, _)| *word).into(),
    ]
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        let case = self.input.load(&[])?;
        super::warn(case.doubts.iter().filter(|doubt| **doubt == plimsoll_plan::sizing::Doubt::Unasked));
        let format = self.format.format;
        let doubts = case.evidence.doubts(Timestamp::now());
        warn(&doubts, &case.cluster.zone());
        let mut entries = entries(&case);
        let summary = summary(&case, &entries, &doubts).join("\n");
        let columns = if format == Format::Table {
            writeln!(stdout(), "{summary}\n")?;
            entries.retain(|entry| self.all || entry.is_news());
            IN_A_TABLE
        } else {
            eprintln!("{summary}");
            HEADERS.len()
        };
        let mut rows = Rows::stdout(format, &HEADERS[..columns])?;
        entries.iter().try_for_each(|entry| rows.push(&cells(entry)[..columns]))?;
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
