//! `contention episodes`: the runs of high Ready, a summary per VM, and the distribution of their lengths.

use std::collections::BTreeMap;
use std::io;

use anyhow::{Result, ensure};
use plimsoll_core::contention::Ready;
use plimsoll_data::Trace;
use plimsoll_model::contention::{Episode, episodes};

use super::{ReadyTraceArgs, ready_cell};
use crate::cli::output::{Cell, Format, FormatArg};
use crate::cli::titled::{print, yes_or_no};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// An episode is a run of samples with Ready above this
    #[arg(long, value_name = "PERCENT", default_value_t = 10.0)]
    above: f32,
    /// Print only this table [default: vms and lengths; episodes in CSV and JSON]
    #[arg(long, value_enum, value_name = "TABLE")]
    show: Option<Table>,
    #[command(flatten)]
    output: FormatArg,
    #[command(flatten)]
    source: ReadyTraceArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Table {
    /// Every episode
    Episodes,
    /// A summary per VM
    Vms,
    /// How many episodes had each length
    Lengths,
}

impl Args {
    pub(super) fn run(self) -> Result<()> {
        ensure!((0.0..100.0).contains(&self.above), "--above must be a percentage, at least 0 and below 100");
        let (trace, _) = self.source.load()?;
        let by_vm = trace.vms().iter().map(|vm| episodes(vm.ready.as_deref().unwrap_or_default(), self.above));
        let found = Found { by_vm: by_vm.collect(), trace: &trace, above: self.above, format: self.output.format };
        match (self.show, found.format) {
            (None, Format::Table) => found.print_vms().and_then(|()| found.print_lengths()),
            (None | Some(Table::Episodes), _) => found.print_episodes(),
            (Some(Table::Vms), _) => found.print_vms(),
            (Some(Table::Lengths), _) => found.print_lengths(),
        }?;
        Ok(())
    }
}

struct Found<'a> {
    trace: &'a Trace,
    by_vm: Vec<Vec<Episode>>,
    above: f32,
    format: Format,
}

impl Found<'_> {
    fn minutes(&self, steps: f64) -> Cell<'static> {
        Cell::number(steps * f64::from(self.trace.grid().step_seconds()) / 60.0, 1)
    }

    fn print_episodes(&self) -> io::Result<()> {
        let grid = self.trace.grid();
        let all = self.by_vm.iter().enumerate().flat_map(|(vm, runs)| runs.iter().map(move |run| (vm, run)));
        let rows = all.map(|(vm, run)| {
            [
                self.trace.label(vm).into(),
                grid.time(run.indices.start).into(),
                grid.time(run.indices.end - 1).into(),
                self.minutes(run.indices.len() as f64),
                Cell::number(run.peak, 3),
                yes_or_no(run.complete),
            ]
        });
        let title = format!("Episodes of Ready above {} %", self.above);
        print(self.format, &title, ["vm", "first", "last", "minutes", "peak", "complete"], rows)
    }

    fn print_vms(&self) -> io::Result<()> {
        let rows = self.trace.vms().iter().zip(&self.by_vm).enumerate().map(|(position, (vm, runs))| {
            let measured = || vm.ready.iter().flatten().copied().filter(|ready| !ready.is_nan());
            let lengths = || runs.iter().map(|run| run.indices.len());
            let total = lengths().sum::<usize>() as f64;
            let longest = lengths().max().unwrap_or(0) as f64;
            let peak = measured().reduce(f32::max).map(Ready::saturating);
            // A VM that was never measured has an unknown number of episodes, not none.
            let known = |cell| if peak.is_some() { cell } else { ready_cell(None, self.format) };
            [
                self.trace.label(position).into(),
                known(runs.len().into()),
                known(self.minutes(total)),
                known(Cell::number(total / measured().count() as f64, 4)),
                known(self.minutes(total / runs.len().max(1) as f64)),
                known(self.minutes(longest)),
                ready_cell(peak, self.format),
            ]
        });
        let headers = ["vm", "episodes", "minutes", "share_of_time", "mean_minutes", "longest_minutes", "peak"];
        print(self.format, &format!("Ready above {} %, per VM", self.above), headers, rows)
    }

    fn print_lengths(&self) -> io::Result<()> {
        let mut counts = BTreeMap::<usize, usize>::new();
        for run in self.by_vm.iter().flatten() {
            *counts.entry(run.indices.len()).or_default() += 1;
        }
        let total: usize = counts.values().sum();
        let mut left = total;
        let rows = counts.into_iter().map(|(steps, count)| {
            let at_least = Cell::number(left as f64 / total as f64, 4);
            left -= count;
            [self.minutes(steps as f64), count.into(), at_least]
        });
        let title = format!("Lengths of the {total} episodes");
        print(self.format, &title, ["minutes", "episodes", "share_at_least"], rows)
    }
}
