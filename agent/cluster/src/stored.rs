//! Versioned JSON files: read with their version checked first, and replaced whole.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The version of the plan file, the state file and the decision log.
pub(crate) const VERSION: u32 = 1;
/// A plan for 100,000 VMs is about a quarter of this.
const MOST_BYTES: u64 = 64 << 20;

/// A plan or state file that cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    /// It cannot be opened or read.
    #[error("cannot open {}: {cause}", path.display())]
    Open {
        /// The file.
        path: PathBuf,
        /// The system's reason.
        cause: io::Error,
    },
    /// It holds something else.
    #[error("{}: {problem}", path.display())]
    Content {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        problem: String,
    },
    /// It cannot be written. The error names the file.
    #[error(transparent)]
    Write(io::Error),
}

impl FileError {
    pub(crate) fn opening(path: &Path) -> impl Fn(io::Error) -> Self {
        |cause| Self::Open { path: path.into(), cause }
    }
}

/// Reads a file that should be a `kind`, such as "plan".
pub(crate) fn read<T: DeserializeOwned>(path: &Path, kind: &str) -> Result<T, FileError> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let content = |problem| FileError::Content { path: path.into(), problem };
    let unreadable = |error| content(format!("this is not a {kind} that Plimsoll wrote: {error}"));
    if fs::metadata(path).map_err(FileError::opening(path))?.len() > MOST_BYTES {
        return Err(content(format!("a {kind} is at most {} MiB", MOST_BYTES >> 20)));
    }
    let text = fs::read_to_string(path).map_err(FileError::opening(path))?;
    let text = text.trim_start_matches('\u{feff}');
    match serde_json::from_str::<Versioned>(text).map_err(unreadable)?.version {
        VERSION => serde_json::from_str(text).map_err(unreadable),
        other => Err(content(format!("this {kind} has version {other}, and this release reads version {VERSION}"))),
    }
}

pub(crate) fn write(path: &Path, value: &impl Serialize) -> Result<(), FileError> {
    let text = serde_json::to_string_pretty(value).map_err(io::Error::other);
    text.and_then(|text| plimsoll_data::write_atomic(path, text + "\n")).map_err(FileError::Write)
}
