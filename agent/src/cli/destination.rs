//! Starts an output file, unless a slip on the command line has named a file that the command also reads or writes.
//! It remembers each, so that a closed stdout does not end a command that still owes a file.

use std::fs;
use std::path::{self, Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use anyhow::{Result, ensure};
use plimsoll_data::{AtomicFile, is_stdout};

/// The files that were started, and when each had last been changed by then.
static STARTED: Mutex<Vec<(PathBuf, Option<SystemTime>)>> = Mutex::new(Vec::new());

/// `others` are the command's other files, of which some may not have been given.
pub(crate) fn create(path: &Path, others: &[Option<&Path>]) -> Result<AtomicFile> {
    let place = |path: &Path| fs::canonicalize(path).or_else(|_| path::absolute(path)).ok();
    // A device, such as /dev/null, loses nothing.
    let is_device = is_stdout(path) || fs::metadata(path).is_ok_and(|found| !found.is_file());
    let taken = !is_device && place(path).is_some() && others.iter().flatten().any(|other| place(other) == place(path));
    ensure!(
        !taken,
        "{} is given twice, and writing it would replace its contents; choose another name",
        path.display()
    );
    if !is_device {
        STARTED.lock().expect("nothing panics with this lock").push((path.into(), changed(path)));
    }
    Ok(AtomicFile::create(path)?)
}

/// A cluster file is edited by hand, so no command replaces one.
pub(crate) fn require_new(path: &Path) -> Result<()> {
    let shown = path.display();
    ensure!(is_stdout(path) || !path.exists(), "{shown} exists, and may hold your edits; remove it or name another");
    Ok(())
}

/// A file that was started, and is not in place yet.
pub(crate) fn unwritten() -> Option<PathBuf> {
    let started = STARTED.lock().expect("nothing panics with this lock");
    started.iter().find(|(path, before)| changed(path) == *before).map(|(path, _)| path.clone())
}

fn changed(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|found| found.modified()).ok()
}
