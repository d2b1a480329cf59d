//! The state folder: the state, the operator's orders, the decision log, and the locks that let one run act at a time.

mod volume;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use plimsoll_site::{Event, Lock, Orders, Standing, Volume};
use serde_json::{Value, json};

use self::volume::Disk;
use crate::state::{Journal, StateFile};
use crate::stored::{self, FileError, Stored, VERSION};

pub(crate) use self::volume::try_lock;

pub(crate) const STATE: &str = "state.json";
pub(crate) const ORDERS: &str = "orders.json";
pub(crate) const DECISIONS: &str = "decisions.jsonl";

#[derive(Clone)]
pub(crate) struct Folder {
    pub(crate) path: PathBuf,
    pub(crate) volume: Arc<dyn Volume>,
}

/// The right to act, and the state that only its holder may change. The system frees it however the run ends.
pub(crate) struct Ledger {
    pub(crate) state: Standing,
    pub(crate) journal: Option<Journal>,
    /// What the file holds. `None` if there is none yet.
    saved: Option<StateFile>,
    /// Where to save it. `None` if it is held in memory alone.
    folder: Option<(Folder, Lock)>,
}

impl Folder {
    pub(crate) fn on_disk(path: PathBuf) -> Self {
        Self { path, volume: Arc::new(Disk) }
    }

    /// The file of this name, if there is one. Reading takes no lock and creates nothing.
    pub(crate) fn read<T: Stored>(&self, name: &str) -> Result<Option<T>, FileError> {
        let path = self.path.join(name);
        match self.volume.read(&path) {
            Ok(text) => stored::decode(&path, &text).map(Some),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(FileError::Open { path, cause }),
        }
    }

    pub(crate) fn write(&self, name: &str, value: &impl Stored) -> Result<(), FileError> {
        let written = stored::encode(value).and_then(|text| self.volume.replace(&self.path.join(name), &text));
        written.map_err(FileError::Write)
    }

    /// The state as last saved, with the orders that stand.
    pub(crate) fn state(&self) -> Result<Standing, FileError> {
        Ok(self.state_file()?.unwrap_or_default().standing.under(self.orders()?))
    }

    pub(crate) fn state_file(&self) -> Result<Option<StateFile>, FileError> {
        self.read(STATE)
    }

    pub(crate) fn orders(&self) -> Result<Orders, FileError> {
        Ok(self.read(ORDERS)?.unwrap_or_default())
    }

    /// Takes the lock of this name, unless another run has it.
    pub(crate) fn lock(&self, name: &str) -> Result<Option<Lock>, FileError> {
        let path = self.path.join(name);
        self.volume.lock(&path).map_err(FileError::opening(&path))
    }

    /// Shows every acting run that `wake` is waiting for its turn, for as long as the lock is held.
    pub(crate) fn announce_wake(&self) -> Result<Lock, FileError> {
        let path = self.path.join("wake.lock");
        self.volume.share(&path).map_err(FileError::opening(&path))
    }

    pub(crate) fn wake_is_waiting(&self) -> Result<bool, FileError> {
        Ok(self.lock("wake.lock")?.is_none())
    }

    /// The ledger, unless another run is acting.
    pub(crate) fn ledger(&self) -> Result<Option<Ledger>, FileError> {
        let Some(lock) = self.lock("acting.lock")? else { return Ok(None) };
        let saved = self.state_file()?;
        let StateFile { standing, journal } = saved.clone().unwrap_or_default();
        Ok(Some(Ledger { state: standing.under(self.orders()?), journal, saved, folder: Some((self.clone(), lock)) }))
    }

    /// Adds a line to the decision log. The file is opened each time, so that it can be rotated.
    pub(crate) fn log(&self, time: Timestamp, event: Event, mut entry: Value) {
        (entry["version"], entry["time"], entry["event"]) = (json!(VERSION), json!(time), json!(event));
        // Safety rests on the state file. A full disk under the log must not strand a step halfway.
        if let Err(error) = self.volume.append(&self.path.join(DECISIONS), &format!("{entry}\n")) {
            tracing::warn!("the decision log lost a line: {error}");
        }
    }

    /// The last `bytes` of the decision log.
    pub(crate) fn log_tail(&self, bytes: u64) -> Result<Vec<u8>, FileError> {
        let tail = |path: PathBuf, bytes| match self.volume.tail(&path, bytes) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            tail => tail.map_err(FileError::opening(&path)),
        };
        let path = self.path.join(DECISIONS);
        let newer = tail(path.clone(), bytes)?;
        Ok([tail(volume::earlier(&path), bytes - newer.len() as u64)?, newer].concat())
    }
}

impl Ledger {
    /// For waking when the folder cannot be used. Saving it fails, and no other step is begun unsaved.
    pub(crate) fn in_memory(StateFile { standing, journal }: StateFile) -> Self {
        Self { state: standing, journal, saved: None, folder: None }
    }

    /// All that it holds.
    pub(crate) fn contents(&self) -> StateFile {
        StateFile { standing: self.state.clone(), journal: self.journal.clone() }
    }

    /// Whether there is a state file.
    pub(crate) fn is_on_file(&self) -> bool {
        self.saved.is_some()
    }

    /// Makes every change to the state durable.
    pub(crate) fn save(&mut self) -> Result<(), FileError> {
        let file = StateFile { standing: self.state.clone().under(Orders::default()), journal: self.journal.clone() };
        if self.saved.as_ref() != Some(&file) {
            let unusable = || FileError::Write(io::Error::other("the state folder cannot be used"));
            self.folder.as_ref().ok_or_else(unusable)?.0.write(STATE, &file)?;
            self.saved = Some(file);
        }
        Ok(())
    }

    /// Saves what the next look at the cluster would find out again, so a failure need stop nothing.
    pub(crate) fn save_if_possible(&mut self) {
        if let (Err(error), Some(_)) = (self.save(), &self.folder) {
            tracing::warn!("{error}");
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use plimsoll_site::Phase;

    use super::*;
    use crate::state::Progress;

    fn sample(name: &str) -> (Standing, StateFile) {
        let folder = Folder::on_disk([env!("CARGO_MANIFEST_DIR"), "samples", name].iter().collect());
        (folder.state().unwrap(), folder.state_file().unwrap().unwrap())
    }

    #[test]
    fn a_version_1_state_file_opens() {
        let (state, file) = sample("state-1");
        assert_eq!((state.sleepers["h2"].phase, state.sleepers["h2"].hardware.memory_gib), (Phase::Asleep, 64.0));
        assert_eq!(state.quarantine.values().next().unwrap().to_string(), "until 2026-03-03T01:00:00Z: it timed out");
        let journal = file.journal.unwrap();
        assert_eq!(journal.steps, [Progress::Sent { task: Some("UPID:h3:1".into()) }]);
        assert_eq!(journal.plan.version, VERSION);
    }

    #[test]
    fn a_version_2_state_folder_opens_whole() {
        let (state, file) = sample("state-2");
        let frozen: Value = serde_json::from_str(include_str!("../../samples/state-2/state.json")).unwrap();
        assert_eq!(serde_json::from_str::<Value>(&stored::encode(&file).unwrap()).unwrap(), frozen);
        assert_eq!(file.journal.unwrap().open().map(|(index, ..)| index).collect::<Vec<_>>(), [1, 2]);
        assert_eq!(state.orders.maintenance["h3"].by, "root at the command line");
        assert_eq!(state.orders.paused.unwrap().by, "the console");
    }

    #[test]
    fn both_versions_of_the_decision_log_are_read() {
        let log =
            [include_str!("../../samples/decisions-1.jsonl"), include_str!("../../samples/state-2/decisions.jsonl")]
                .concat();
        let events = log.lines().map(|line| serde_json::from_str::<crate::Decision>(line).unwrap().event.to_string());
        assert_eq!(events.collect::<Vec<_>>().join(" "), "plan begun done begun done maintenance done paused");
    }

    #[test]
    fn a_damaged_state_file_is_never_taken_for_an_empty_one() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("state.json"), "{\"version\": 1, \"sleepers\": {").unwrap();
        let error = Folder::on_disk(folder.path().into()).ledger().err().unwrap().to_string();
        assert!(error.contains("state.json: this is not a state file"), "{error}");
    }
}
