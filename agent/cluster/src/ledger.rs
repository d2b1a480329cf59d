//! The state folder: the state file, the decision log, and the locks that let only one run act at a time.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::state::State;
use crate::stored::{self, FileError, VERSION};

#[derive(Clone, Debug)]
pub(crate) struct Folder(pub(crate) PathBuf);

/// The right to act, and the state that only its holder may change. The system frees it however the run ends.
pub(crate) struct Ledger {
    pub(crate) state: State,
    saved: State,
    folder: Folder,
    _lock: Lock,
}

/// A lock on a file, held until it is dropped or the process ends.
pub(crate) struct Lock(File);

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child that has not yet reached `exec` shares the file.
        let _ = self.0.unlock();
    }
}

impl Folder {
    /// The state as last saved. Reading it takes no lock and creates nothing.
    pub(crate) fn state(&self) -> Result<State, FileError> {
        match stored::read(&self.0.join("state.json"), "state file") {
            Err(FileError::Open { cause, .. }) if cause.kind() == io::ErrorKind::NotFound => Ok(State::default()),
            other => other,
        }
    }

    fn append(&self, name: &str) -> Result<(File, PathBuf), FileError> {
        let path = self.0.join(name);
        let open = |path: &Path| File::options().create(true).append(true).open(path);
        Ok((fs::create_dir_all(&self.0).and_then(|()| open(&path)).map_err(FileError::opening(&path))?, path))
    }

    /// Takes the lock of this name, unless another run has it.
    pub(crate) fn lock(&self, name: &str) -> Result<Option<Lock>, FileError> {
        let (file, path) = self.append(name)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Lock(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(FileError::Open { path, cause }),
        }
    }

    /// Shows every acting run that `wake` is waiting for its turn, for as long as the lock is held.
    pub(crate) fn announce_wake(&self) -> Result<Lock, FileError> {
        let (file, path) = self.append("wake.lock")?;
        file.lock_shared().map_err(FileError::opening(&path))?;
        Ok(Lock(file))
    }

    pub(crate) fn wake_is_waiting(&self) -> Result<bool, FileError> {
        Ok(self.lock("wake.lock")?.is_none())
    }

    /// The ledger, unless another run is acting.
    pub(crate) fn ledger(&self) -> Result<Option<Ledger>, FileError> {
        let Some(lock) = self.lock("acting.lock")? else { return Ok(None) };
        let state = self.state()?;
        Ok(Some(Ledger { saved: state.clone(), state, folder: self.clone(), _lock: lock }))
    }

    /// Adds a line to the decision log. The file is opened each time, so that it can be rotated.
    pub(crate) fn log(&self, time: Timestamp, event: &str, mut entry: Value) {
        (entry["version"], entry["time"], entry["event"]) = (json!(VERSION), json!(time), json!(event));
        let line = format!("{entry}\n");
        let written = self
            .append("decisions.jsonl")
            .and_then(|(mut file, _)| file.write_all(line.as_bytes()).map_err(FileError::Write));
        // Safety rests on the state file. A full disk under the log must not strand a step halfway.
        if let Err(error) = written {
            tracing::warn!("the decision log lost a line: {error}");
        }
    }
}

impl Ledger {
    /// Makes every change to the state durable.
    pub(crate) fn save(&mut self) -> Result<(), FileError> {
        if self.state != self.saved {
            stored::write(&self.folder.0.join("state.json"), &self.state)?;
            self.saved = self.state.clone();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::{Phase, Progress};

    #[test]
    fn a_version_1_state_file_opens() {
        let state = Folder(concat!(env!("CARGO_MANIFEST_DIR"), "/samples/state-1").into()).state().unwrap();
        assert_eq!((state.sleepers["h2"].phase, state.sleepers["h2"].hardware.memory_gib), (Phase::Asleep, 64.0));
        assert_eq!(state.quarantine["qemu/101"].to_string(), "until 2026-03-03T01:00:00Z: it timed out");
        assert_eq!(state.journal.unwrap().progress, Progress::Sent { task: Some("UPID:h3:1".into()) });
    }

    #[test]
    fn a_damaged_state_file_is_never_taken_for_an_empty_one() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("state.json"), "{\"version\": 1, \"sleepers\": {").unwrap();
        let error = Folder(folder.path().into()).ledger().err().unwrap().to_string();
        assert!(error.contains("state.json: this is not a state file"), "{error}");
    }
}
