//! Starts an output file, unless a slip on the command line has named a file that the command also reads or writes.

use std::fs;
use std::path::{self, Path};

use anyhow::{Result, ensure};
use plimsoll_data::AtomicFile;

/// `others` are the command's other files, of which some may not have been given.
pub(crate) fn create(path: &Path, others: &[Option<&Path>]) -> Result<AtomicFile> {
    let place = |path: &Path| fs::canonicalize(path).or_else(|_| path::absolute(path)).ok();
    // A device, such as /dev/null, loses nothing.
    let is_device = fs::metadata(path).is_ok_and(|found| !found.is_file());
    let taken = !is_device && place(path).is_some() && others.iter().flatten().any(|other| place(other) == place(path));
    ensure!(
        !taken,
        "{} is given twice, and writing it would replace its contents; choose another name",
        path.display()
    );
    Ok(AtomicFile::create(path)?)
}
