//! Holds the commands to what a release did. The lists in `tests/frozen` were taken from that release's binary, and
//! are never edited: a later release adds lists of its own.

use crate::Sandbox;

/// Runs each line of `frozen` in turn. A line is `ARGUMENTS | EXIT CODE`, perhaps with `| COLUMNS` of the CSV on stdout,
/// or `| FILE: COLUMNS`. Columns may be added, but none lost or reordered. `{}` stands for `address`.
#[track_caller]
pub fn still_holds(sandbox: &Sandbox, address: &str, frozen: &str) {
    let broken = |line: &str| {
        let mut parts = line.split(" | ");
        let (arguments, code, columns) = (parts.next()?, parts.next().expect("an exit code"), parts.next());
        let run = sandbox.run(&arguments.replace("{}", address));
        let (csv, columns) = match columns.and_then(|columns| columns.split_once(": ")) {
            Some((file, columns)) => (sandbox.read(file), Some(columns)),
            None => (run.stdout, columns),
        };
        let header = csv.lines().next().unwrap_or_default();
        let mut found = header.split(',');
        let has_columns =
            columns.is_none_or(|columns| columns.split(',').all(|column| found.any(|name| name == column)));
        let holds = has_columns && run.code == code.parse().ok();
        (!holds).then(|| format!("{line}\n  now: {:?} | {header}\n  {}", run.code, run.stderr))
    };
    let broken: Vec<_> = frozen.lines().filter_map(broken).collect();
    assert!(broken.is_empty(), "these no longer do what was released:\n{}", broken.join("\n"));
}
