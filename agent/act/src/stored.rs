//! Versioned JSON files: read with their version checked first, brought up to date, and replaced whole.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The version of the plan file, the state, the orders and the decision log.
pub(crate) const VERSION: u32 = 2;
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

/// What is kept as a versioned file.
pub(crate) trait Stored: Serialize + DeserializeOwned {
    /// What messages call it.
    const KIND: &str;

    /// The version that is written.
    const VERSION: u32 = VERSION;

    /// Whether it has a field for that, as it needs to if it is also kept inside other files.
    const STATES_ITS_VERSION: bool = false;

    /// Rewrites version 1 as version 2, apart from the number itself. New fields that have a default need nothing.
    fn upgrade(_: &mut Value) {}
}

/// The text of a file.
pub(crate) fn text(path: &Path) -> io::Result<String> {
    if fs::metadata(path)?.len() > MOST_BYTES {
        return Err(io::Error::other(format!("it is larger than {} MiB", MOST_BYTES >> 20)));
    }
    fs::read_to_string(path)
}

/// Decodes the `text` of the file at `path`.
pub(crate) fn decode<T: Stored>(path: &Path, text: &str) -> Result<T, FileError> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let content = |problem| FileError::Content { path: path.into(), problem };
    let unreadable = |error| content(format!("this is not a {} that Plimsoll wrote: {error}", T::KIND));
    let text = text.trim_start_matches('\u{feff}');
    match serde_json::from_str::<Versioned>(text).map_err(unreadable)?.version {
        version if version == T::VERSION => serde_json::from_str(text).map_err(unreadable),
        1 => {
            let mut old = Value::Object(serde_json::from_str(text).map_err(unreadable)?);
            T::upgrade(&mut old);
            old["version"] = T::VERSION.into();
            serde_json::from_value(old).map_err(unreadable)
        }
        other => {
            Err(content(format!("this {} has version {other}, and this release reads up to {}", T::KIND, T::VERSION)))
        }
    }
}

pub(crate) fn encode<T: Stored>(value: &T) -> io::Result<String> {
    #[derive(Serialize)]
    struct Versioned<'a, T> {
        #[serde(skip_serializing_if = "Option::is_none")]
        version: Option<u32>,
        #[serde(flatten)]
        value: &'a T,
    }
    let version = (!T::STATES_ITS_VERSION).then_some(T::VERSION);
    Ok(serde_json::to_string_pretty(&Versioned { version, value })? + "\n")
}

/// Reads a frozen sample, and checks that nothing of it is lost.
#[cfg(test)]
pub(crate) fn sample<T: Stored>(name: &str) -> T {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("samples").join(name);
    let frozen = text(&path).unwrap();
    let value: T = decode(&path, &frozen).unwrap();
    let [frozen, again] = [frozen, encode(&value).unwrap()].map(|text| serde_json::from_str::<Value>(&text).unwrap());
    assert!(is_within(&frozen, &again), "{again:#}");
    value
}

#[cfg(test)]
fn is_within(old: &Value, new: &Value) -> bool {
    match (old, new) {
        (Value::Object(old), _) => old.iter().all(|(key, old)| is_within(old, &new[key])),
        (Value::Array(old), Value::Array(new)) => {
            old.len() == new.len() && old.iter().zip(new).all(|(a, b)| is_within(a, b))
        }
        _ => old == new,
    }
}
