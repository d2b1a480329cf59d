//! A backtest's scores as rows and sentences, the same in the terminal and in the report.

use std::io::{self, Write};

use plimsoll_data::Grid;
use plimsoll_plan::{Fleet, Rule, Score};

use crate::cli::output::{Cell, Format, Rows};

/// One figure of a score.
pub(super) struct Column {
    pub(super) key: &'static str,
    pub(super) title: &'static str,
    decimals: usize,
    value: fn(&Score) -> Option<f64>,
}

impl Column {
    const fn new(key: &'static str, title: &'static str, decimals: usize, value: fn(&Score) -> Option<f64>) -> Self {
        Self { key, title, decimals, value }
    }

    pub(super) fn cell(&self, score: &Score) -> Cell<'static> {
        Cell::number((self.value)(score).unwrap_or(f64::NAN), self.decimals)
    }
}

static COLUMNS: [Column; 13] = [
    Column::new("hosts", "Hosts on", 2, |score| Some(score.hosts())),
    Column::new("kwh", "kWh", 1, |score| Some(score.kwh)),
    Column::new("saved_percent", "Energy saved, %", 1, |score| Some(score.saved_percent())),
    Column::new("unmet_percent", "Unmet demand, %", 4, |score| Some(score.unmet_percent())),
    Column::new("overflow_percent", "Overflow, %", 2, |score| Some(score.overflow_percent())),
    Column::new("moves_per_day", "Moves a day", 1, |score| Some(score.moves_per_day())),
    Column::new("active_moves_per_day", "Of active VMs", 1, |score| Some(score.active_moves_per_day())),
    Column::new("ready_percent", "Worst Ready, %", 2, Score::ready_percent),
    Column::new("ready_unavailable_percent", "Ready unavailable, %", 1, Score::ready_unavailable_percent),
    Column::new("first_packing_moves", "Moves of the first packing", 0, |score| Some(score.first_packing_moves as f64)),
    Column::new("later_moves_per_day", "Later moves a day", 1, |score| Some(score.later_moves_per_day())),
    Column::new("samples_short_of_memory", "Samples short of memory", 0, |score| {
        score.samples_short_of_memory.map(|count| count as f64)
    }),
    Column::new("unmeasured_percent", "Unmeasured, %", 1, |score| {
        Some(score.unmeasured_percent()).filter(|&share| share > 0.0)
    }),
];

/// The columns of a table of `scores`. Those of Ready, memory and outages are left out if the history has none.
pub(super) fn columns(scores: &[Score]) -> Vec<&'static Column> {
    let has = |column: &Column| scores.iter().any(|score| (column.value)(score).is_some());
    let has_ready = scores.iter().any(|score| score.ready_unavailable_percent().is_some());
    COLUMNS.iter().filter(|column| has(column) || has_ready && column.key == "ready_percent").collect()
}

/// A policy with its setting, such as `threshold 0.8`.
pub(super) fn label(score: &Score) -> String {
    let policy = &score.settings.policy;
    score.settings.setting().map_or_else(|| policy.to_string(), |value| format!("{policy} {value}"))
}

pub(super) fn print(scores: &[Score], format: Format) -> io::Result<()> {
    let columns = columns(scores);
    let headers: Vec<&str> = std::iter::once("policy").chain(columns.iter().map(|column| column.key)).collect();
    let mut rows = Rows::stdout(format, &headers)?;
    for score in scores {
        let name = if format == Format::Table { label(score) } else { score.settings.policy.to_string() };
        let figures = columns.iter().map(|column| column.cell(score));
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
        let (vm, host) = (&fleet.guests[placement.guest], &fleet.hosts[placement.host]);
        let name = if is_shared(&vm.name) { &vm.id } else { &vm.name };
        rows.push(&[grid.time(placement.after).into(), name.into(), (&host.name).into()])?;
    }
    rows.finish()
}

/// What the policy could not do: rules that it could not meet, and hosts that it could not relieve.
pub(super) fn problems(score: &Score) -> Vec<String> {
    let plans = |count: u64| format!("{count} of {} plans", score.plans);
    let unmet = |(rule, (count, first)): (&Rule, &(u64, String))| {
        format!("The rule on {rule} was not met in {}. The first time: {first}.", plans(*count))
    };
    let mut problems: Vec<String> = score.unmet_rules.iter().map(unmet).collect();
    problems.extend(
        score.overloaded.iter().map(|(count, first)| {
            format!("A host stayed above the limit in {}. The first time: {first}.", plans(*count))
        }),
    );
    problems
}

/// What kept hosts from being emptied, the most frequent first.
pub(super) fn blockers(score: &Score) -> Option<String> {
    let total: u64 = score.blockers.values().sum();
    let mut shares: Vec<(u64, Rule)> = score.blockers.iter().map(|(&rule, &count)| (count, rule)).collect();
    shares.sort_by(|a, b| b.cmp(a));
    let shares = shares.into_iter().map(|(count, rule)| ((100 * count + total / 2) / total, rule));
    let named: Vec<String> =
        shares.filter(|share| share.0 > 0).map(|(share, rule)| format!("{rule} {share} %")).collect();
    (total > 0).then(|| format!("What kept hosts on under `{}`: {}.", score.settings.policy, named.join("; ")))
}
