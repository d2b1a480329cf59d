//! Versioned TOML files, with the parser's complaints turned into a line number and a suggestion.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use toml::de::DeTable;

use crate::{as_utf8, limits, nearest};

/// The version of the TOML files that this release reads and writes.
pub(crate) const VERSION: u32 = 1;

/// A TOML file that cannot be used: where, and why.
#[derive(Debug, thiserror::Error)]
#[error("{}{}: {problem}", path.display(), line.map(|line| format!(", line {line}")).unwrap_or_default())]
pub struct TomlError {
    path: PathBuf,
    line: Option<usize>,
    problem: String,
}

impl TomlError {
    /// A problem with the file as a whole.
    pub fn new(path: &Path, problem: impl ToString) -> Self {
        Self { path: path.into(), line: None, problem: problem.to_string() }
    }
}

/// Reads the file at `path` with [`from_toml`].
pub fn load_toml<T: DeserializeOwned>(path: &Path) -> Result<T, TomlError> {
    from_toml(path, &read(path)?)
}

pub(crate) fn read(path: &Path) -> Result<String, TomlError> {
    let mut text = String::new();
    File::open(path)
        .and_then(|file| as_utf8(file).take(limits::DOCUMENT_BYTES as u64 + 1).read_to_string(&mut text))
        .map_err(|error| TomlError::new(path, error))?;
    if text.len() > limits::DOCUMENT_BYTES {
        return Err(TomlError::new(path, format!("the file is larger than {} MiB", limits::DOCUMENT_BYTES >> 20)));
    }
    Ok(text)
}

/// Parses `text`, whose `version` key must be 1 or left out. `path` is what errors call it.
pub fn from_toml<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T, TomlError> {
    from_edited_toml(path, text, |_| Ok(()))
}

/// As [`from_toml`], with the file's tables changed by `edit` before their keys are read.
pub(crate) fn from_edited_toml<T: DeserializeOwned>(
    path: &Path,
    text: &str,
    edit: impl FnOnce(&mut DeTable<'_>) -> Result<(), String>,
) -> Result<T, TomlError> {
    // A newer file may hold keys that we do not know, so its version is read first and alone.
    #[derive(serde::Deserialize)]
    struct Versioned {
        version: Option<u32>,
    }
    let located = |error: toml::de::Error| {
        let line = error.span().map(|span| text.bytes().take(span.start).filter(|&byte| byte == b'\n').count());
        TomlError { line: line.map(|before| before + 1), ..TomlError::new(path, reworded(error.message())) }
    };
    let malformed = |error: toml::de::Error| {
        // The parser's words do not help with a character that cannot be seen, such as a pasted no-break space.
        let found =
            error.span().and_then(|span| text.get(span.start..)?.lines().next()?.chars().find(|c| !c.is_ascii()));
        let mut error = located(error);
        error.problem.extend(found.map(|c| format!("; the line holds the character {c:?} (U+{:04X})", u32::from(c))));
        error
    };
    match toml::from_str::<Versioned>(text).map_err(malformed)?.version {
        None | Some(VERSION) => {
            let mut file = DeTable::parse(text).map_err(located)?;
            edit(file.get_mut()).map_err(|problem| TomlError::new(path, problem))?;
            T::deserialize(toml::Deserializer::from(file)).map_err(located)
        }
        Some(version) => Err(TomlError::new(
            path,
            format!("this file has version {version}, and this release of Plimsoll reads version {VERSION}"),
        )),
    }
}

/// Serde says "unknown field `a`, expected one of `b`, `c`", which is the only place where it lists the keys.
pub(crate) fn reworded(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let kind = if message.starts_with("unknown field") { "key" } else { "value" };
    if message.starts_with("unknown ")
        && let Some(word) = quoted.next()
        && let Some(known) = nearest(word, quoted)
    {
        return format!("unknown {kind} `{word}`; did you mean `{known}`?");
    }
    let message = message.replacen(" field `", " key `", 1);
    message.replace("expected f64", "expected a number").replace("expected u32", "expected a whole number")
}
