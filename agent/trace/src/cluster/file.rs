//! Reads and writes the cluster file, and turns the TOML parser's complaints into a line number and a suggestion.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fs, io};

use super::{Cluster, VERSION, drivers};
use crate::{nearest, write_atomic};

/// A cluster file that cannot be used: where, and why.
#[derive(Debug, thiserror::Error)]
#[error("{}{}: {problem}", path.display(), line.map(|line| format!(", line {line}")).unwrap_or_default())]
pub struct ClusterError {
    path: PathBuf,
    line: Option<usize>,
    problem: String,
}

impl ClusterError {
    fn new(problem: impl ToString) -> Self {
        Self { path: "cluster file".into(), line: None, problem: problem.to_string() }
    }

    fn from_toml(error: &toml::de::Error, text: &str) -> Self {
        let line = error.span().map(|span| 1 + text.bytes().take(span.start).filter(|&byte| byte == b'\n').count());
        Self { line, ..Self::new(reworded(error.message())) }
    }
}

/// Serde says "unknown field `a`, expected one of `b`, `c`", which is the only place where it lists the keys.
fn reworded(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let kind = if message.starts_with("unknown field") { "key" } else { "value" };
    if message.starts_with("unknown ")
        && let Some(word) = quoted.next()
        && let Some(known) = nearest(word, quoted)
    {
        return format!("unknown {kind} `{word}`; did you mean `{known}`?");
    }
    message.replacen(" field `", " key `", 1)
}

impl Cluster {
    /// Reads and checks a cluster file. Relative paths in it start from its folder.
    pub fn load(path: &Path) -> Result<Self, ClusterError> {
        let parsed = fs::read_to_string(path).map_err(ClusterError::new).and_then(|text| text.parse());
        let mut cluster = parsed.map_err(|error| ClusterError { path: path.into(), ..error })?;
        drivers::anchor(&mut cluster, path.parent().unwrap_or(path));
        Ok(cluster)
    }

    /// The text of the file, without the keys that have their default.
    pub fn to_toml(&self) -> io::Result<String> {
        toml::to_string(self).map_err(io::Error::other)
    }

    /// Replaces the file at `path`, atomically.
    pub fn save(&self, path: &Path) -> io::Result<()> {
        write_atomic(path, self.to_toml()?)
    }
}

impl FromStr for Cluster {
    type Err = ClusterError;

    fn from_str(text: &str) -> Result<Self, ClusterError> {
        // A newer file may hold keys that we do not know, so its version is read first and alone.
        #[derive(serde::Deserialize)]
        struct Versioned {
            version: Option<u32>,
        }
        let located = |error| ClusterError::from_toml(&error, text);
        if let Some(version) = toml::from_str::<Versioned>(text).map_err(located)?.version.filter(|&v| v != VERSION) {
            return Err(ClusterError::new(format!(
                "this file has version {version}, and this release of Plimsoll reads version {VERSION}"
            )));
        }
        let cluster: Self = toml::from_str(text).map_err(located)?;
        cluster.check().map_err(ClusterError::new)?;
        Ok(cluster)
    }
}
