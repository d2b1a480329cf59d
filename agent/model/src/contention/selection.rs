//! Which regressors a predictor uses: the default, the paper's, or those in a file saved by `contention select`.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fs, io};

use plimsoll_core::contention::Regressor;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

/// A set of regressors, never empty. It parses from `default`, `paper` or the path of a saved file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selection(Vec<Regressor>);

/// A file of regressors that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct SelectionError {
    path: PathBuf,
    problem: String,
}

#[derive(Deserialize)]
struct Header {
    version: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    version: u32,
    regressors: Vec<String>,
}

impl Default for Selection {
    fn default() -> Self {
        Self(Regressor::DEFAULT.to_vec())
    }
}

impl Selection {
    /// The five of the paper's equation 1.
    pub fn paper() -> Self {
        Self(Regressor::PAPER.to_vec())
    }

    /// These regressors, each once, if there are any.
    pub fn of(regressors: impl IntoIterator<Item = Regressor>) -> Option<Self> {
        let mut regressors: Vec<_> = regressors.into_iter().collect();
        regressors.sort();
        regressors.dedup();
        (!regressors.is_empty()).then_some(Self(regressors))
    }

    /// The regressors, in core's order.
    pub fn regressors(&self) -> &[Regressor] {
        &self.0
    }

    /// Reads a saved file.
    pub fn load(path: &Path) -> Result<Self, SelectionError> {
        let text = fs::read_to_string(path)
            .map_err(|error| format!("{error}; expected `default`, `paper` or a file from `contention select`"));
        text.and_then(|text| Self::parse(&text)).map_err(|problem| SelectionError { path: path.into(), problem })
    }

    fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim_start_matches('\u{feff}');
        let invalid = |error| format!("not a file of regressors: {error}");
        let Header { version } = serde_json::from_str(text).map_err(invalid)?;
        if version != VERSION {
            return Err(format!("the file has version {version}, and this Plimsoll reads version {VERSION}"));
        }
        let stored: Stored = serde_json::from_str(text).map_err(invalid)?;
        let named = |name: &String| {
            Regressor::ALL.iter().copied().find(|known| known.name().eq_ignore_ascii_case(name.trim())).ok_or_else(
                || {
                    let known: Vec<_> = Regressor::ALL.iter().map(|known| known.name()).collect();
                    format!("{name:?} is not a regressor; there are {}", known.join(", "))
                },
            )
        };
        let regressors: Vec<_> = stored.regressors.iter().map(named).collect::<Result<_, _>>()?;
        Self::of(regressors).ok_or_else(|| "the file lists no regressors".into())
    }

    /// Writes what [`Self::load`] reads.
    pub fn write(&self, mut out: impl io::Write) -> io::Result<()> {
        let regressors = self.0.iter().map(|regressor| regressor.name().into()).collect();
        serde_json::to_writer_pretty(&mut out, &Stored { version: VERSION, regressors })?;
        writeln!(out)
    }
}

impl FromStr for Selection {
    type Err = SelectionError;

    fn from_str(text: &str) -> Result<Self, SelectionError> {
        match text {
            "default" => Ok(Self::default()),
            "paper" => Ok(Self::paper()),
            path => Self::load(path.as_ref()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_1_file_opens_and_is_what_is_written() {
        let frozen = "{\n  \"version\": 1,\n  \"regressors\": [\n    \"ready_lag1\",\n    \"queue\"\n  ]\n}\n";
        let selection = Selection::parse(frozen).unwrap();
        assert_eq!(selection.regressors(), [Regressor::ReadyLag1, Regressor::Queue]);
        let mut written = Vec::new();
        selection.write(&mut written).unwrap();
        assert_eq!(written, frozen.as_bytes());
    }

    #[test]
    fn a_bad_file_is_refused_with_its_cause() {
        for (text, cause) in [
            (r#"{"version": 2, "terms": 3}"#, "version 2"),
            (r#"{"version": 1, "regressors": ["disk"]}"#, "\"disk\" is not a regressor"),
            (r#"{"version": 1, "regressors": []}"#, "no regressors"),
            ("time,vm", "not a file of regressors"),
        ] {
            assert!(Selection::parse(text).unwrap_err().contains(cause), "{text}");
        }
    }
}
