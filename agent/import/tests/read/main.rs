//! The readers, from the text of a file to the values of a trace.

mod cluster;
mod counters;
mod estates;
mod faults;
mod forms;
mod grid;
mod misreads;
mod resolutions;
mod rvtools;
mod tools;
mod units;

use plimsoll_import::read::History;
use plimsoll_import::{ReadOptions, Reading, read_bytes};

#[track_caller]
fn read_with(text: &str, options: &ReadOptions) -> Reading {
    read_bytes("web.csv", text.as_bytes(), options).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

#[track_caller]
fn read(text: &str) -> Reading {
    read_with(text, &ReadOptions::default())
}

/// Several files, each a path and its text.
fn history_of<'a>(files: &[(&str, &str)], options: &'a ReadOptions) -> Result<History<'a>, String> {
    let folder = tempfile::tempdir().unwrap();
    let mut history = History::new(options);
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, text).unwrap();
        history.add_file(&path).map_err(|error| error.to_string())?;
    }
    Ok(history)
}

#[track_caller]
fn read_all(files: &[(&str, &str)], options: &ReadOptions) -> Reading {
    history_of(files, options).unwrap().finish().unwrap()
}

#[track_caller]
fn assert_refused(text: &str, options: &ReadOptions, cause: &str) {
    let error = read_bytes("web.csv", text.as_bytes(), options).map(drop).expect_err(cause).to_string();
    assert!(error.contains(cause), "expected `{cause}` in: {error}");
}

/// Each VM's name and usage, with `-` for a missing sample.
fn usage(reading: &Reading) -> String {
    let vms = reading.trace.vms().iter().map(|vm| format!("{}: {}", vm.name, series(&vm.usage)));
    vms.collect::<Vec<_>>().join("; ")
}

fn series(values: &[f32]) -> String {
    values.iter().map(|value| if value.is_nan() { "-".into() } else { value.to_string() }).collect::<Vec<_>>().join(" ")
}

fn start(reading: &Reading) -> String {
    reading.trace.grid().time(0).to_string()
}

fn warnings(reading: &Reading) -> String {
    reading.summary.notes.iter().filter(|note| note.is_warning).map(|note| format!("{note}\n")).collect()
}

/// 2026-03-25T00:00:00Z
const MIDNIGHT: u32 = 1_774_396_800;

/// A long file of the VM `a`, from seconds after [`MIDNIGHT`] and cores.
fn samples(rows: impl IntoIterator<Item = (u32, f32)>) -> String {
    let rows = rows.into_iter().map(|(second, cores)| format!("{},a,{cores}\n", MIDNIGHT + second));
    format!("time,vm,cores\n{}", rows.collect::<String>())
}

/// A header, and `lines` at each of three steps from [`MIDNIGHT`], with the seconds in place of `@`.
fn rows(header: &str, lines: &[&str]) -> String {
    let at = |step: u32| lines.iter().map(move |line| line.replace('@', &(MIDNIGHT + 300 * step).to_string()) + "\n");
    format!("{header}\n{}", (0..3).flat_map(at).collect::<String>())
}
