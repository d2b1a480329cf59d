//! A backtest's scores and placements as rows.

use std::io::{self, Write};

use plimsoll_data::Grid;
use plimsoll_pages::backtest::figures::{columns, label};
use plimsoll_plan::{Fleet, Score};

use crate::cli::output::{Cell, Format, Rows};

pub(super) fn print(scores: &[Score], format: Format) -> io::Result<()> {
    let columns = columns(scores);
    let headers: Vec<&str> = std::iter::once("policy").chain(columns.iter().map(|column| column.key)).collect();
    let mut rows = Rows::stdout(format, &headers)?;
    for score in scores {
        let name = if format == Format::Table { label(score) } else { score.settings.policy.to_string() };
        let figures = columns.iter().map(|column| Cell::number(column.of(score).unwrap_or(f64::NAN), column.decimals));
        rows.push(&std::iter::once(name.into()).chain(figures).collect::<Vec<_>>())?;
    }
    rows.finish()
}

/// Each VM's first host and every move. A VM goes by its name, or by its id if it shares the name.
pub(super) fn write_placements(out: impl Write, score: &Score, fleet: &Fleet, grid: Grid) -> io::Result<()> {
    let mut names: Vec<&str> = fleet.guests.iter().map(|vm| vm.name.as_str()).collect();
    names.sort_unstable();
    let is_shared = |name: &str| names.get(names.partition_point(|&other| other < name) + 1) == Some(&name);
    let mut rows = Rows::new(out, Format::Csv, &["time", "vm", "host"])?;
    for placement in &score.placements {
        let vm = &fleet.guests[placement.guest];
        let host = &fleet.hosts[placement.host];
        let name = if is_shared(&vm.name) { &vm.id } else { &vm.name };
        rows.push(&[grid.time(placement.after).into(), name.into(), (&host.name).into()])?;
    }
    rows.finish()
}
