//! Opens the database: the lock against a second agent, the schema's version, and the settings that must match.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags};

use super::{Store, StoreError};

const DATABASE: &str = "history.db";
const LOCK: &str = "lock";
/// "Plim", so that another program's database is not mistaken for ours.
const APPLICATION_ID: i32 = 0x506C_696D;
/// What turns version 1 into 2, and so on.
const UPGRADES: [&str; 2] = ["ALTER TABLE sample ADD COLUMN memory_gib REAL", include_str!("schema-3.sql")];
const VERSION: i32 = 1 + UPGRADES.len() as i32;

/// A state folder that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct OpenError {
    path: PathBuf,
    problem: Problem,
}

impl OpenError {
    /// Whether another agent or pilot has the folder.
    pub fn is_locked(&self) -> bool {
        matches!(self.problem, Problem::Locked)
    }
}

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error("another agent or pilot is using this folder; stop it first")]
    Locked,
    #[error("there is no history here; has the agent run with this `state_dir`?")]
    Missing,
    #[error("this is not a Plimsoll database")]
    Foreign,
    #[error("this database has version {0}, and this release of Plimsoll reads up to version {VERSION}")]
    Version(i32),
    #[error("this history has a step of {stored} s, not {wanted} s; set `step` back, or set another `state_dir`")]
    Step { stored: u32, wanted: u32 },
    #[error(
        "this database cannot be read whole ({0}); if it is damaged, restore a backup or move it away, and restart"
    )]
    Damaged(String),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl From<rusqlite::Error> for Problem {
    fn from(error: rusqlite::Error) -> Self {
        Self::Store(error.into())
    }
}

impl OpenError {
    /// Whether the file is harmed, as opposed to absent, in use, out of reach or of a later release.
    pub fn is_damage(&self) -> bool {
        match &self.problem {
            Problem::Store(error) => error.is_damage(),
            problem => matches!(problem, Problem::Damaged(_)),
        }
    }
}

/// The sole right to add to a folder's history. The kernel releases it however the process ends.
#[derive(Debug)]
pub struct Lock {
    folder: PathBuf,
    _file: File,
}

impl Lock {
    /// Makes the folder if need be.
    pub fn take(folder: &Path) -> Result<Self, OpenError> {
        let take = || {
            DirBuilder::new().recursive(true).mode(0o750).create(folder)?;
            let file = touch(folder, LOCK)?;
            match file.try_lock() {
                Ok(()) => Ok(Self { folder: folder.to_owned(), _file: file }),
                Err(TryLockError::WouldBlock) => Err(Problem::Locked),
                Err(TryLockError::Error(error)) => Err(error.into()),
            }
        };
        take().map_err(|problem| OpenError { path: folder.to_owned(), problem })
    }

    /// Gives a damaged history another name, which ends in `label`, so that a new one can begin. Returns that name.
    pub fn set_aside(&self, label: &str) -> io::Result<PathBuf> {
        let aside = |end: &str| self.folder.join(format!("damaged-{label}.db{end}"));
        for end in ["-wal", "-shm"] {
            fs::rename(self.folder.join(format!("{DATABASE}{end}")), aside(end)).ok();
        }
        fs::rename(self.folder.join(DATABASE), aside("")).map(|()| aside(""))
    }
}

/// Opens a file. A new one belongs to the folder's owner, so that what root seeds, the agent's own user can open.
fn touch(folder: &Path, name: &str) -> io::Result<File> {
    match File::create_new(folder.join(name)) {
        Ok(file) => plimsoll_data::private::hand_over(&file, &folder.join(name)).map(|()| file),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => File::open(folder.join(name)),
        created => created,
    }
}

/// Where a store was opened, and the device and inode that were there.
pub(super) struct Place {
    path: PathBuf,
    file: (u64, u64),
}

impl Store {
    /// Opens the history for writing, and creates it if there is none. Models of another time zone are dropped.
    pub fn create(lock: &Lock, step_seconds: u32, timezone: &str) -> Result<Self, OpenError> {
        let path = lock.folder.join(DATABASE);
        let create = || {
            // Closing any descriptor of a database drops this process's locks on it, so only a new one is touched.
            if !path.exists() {
                touch(&lock.folder, DATABASE)?;
            }
            let mut store = Self::connect(&path)?;
            if store.0.query_row("SELECT count(*) = 0 FROM sqlite_schema", [], |row| row.get(0))? {
                store.lay_out(step_seconds)?;
            }
            let version = store.check(step_seconds)?;
            store.upgrade(version)?;
            if store.setting::<String>("timezone")?.as_deref() != Some(timezone) {
                store.0.execute("DELETE FROM model", [])?;
                super::set(&store.0, "timezone", &timezone)?;
            }
            Ok(store)
        };
        create().map_err(|problem| OpenError { path: path.clone(), problem })
    }

    /// Opens a history that exists, beside a running agent or not.
    pub fn open(folder: &Path, step_seconds: u32) -> Result<Self, OpenError> {
        let path = folder.join(DATABASE);
        let open = || {
            if !path.try_exists()? {
                return Err(Problem::Missing);
            }
            let store = Self::connect(&path)?;
            // An agent of an earlier release may still be writing it, so it is read as it is.
            let version = store.check(step_seconds)?;
            if version < VERSION {
                let memory = if version == 1 { "NULL AS memory_gib," } else { "" };
                let view = format!("CREATE TEMP VIEW sample AS SELECT *, {memory} NULL AS pressure FROM main.sample");
                let tables = UPGRADES[1].split_inclusive(';').filter(|statement| statement.contains("CREATE TABLE"));
                store
                    .0
                    .execute_batch(&(String::from_iter(tables).replace("CREATE TABLE", "CREATE TEMP TABLE") + &view))?;
            }
            Ok(store)
        };
        open().map_err(|problem| OpenError { path: path.clone(), problem })
    }

    /// Whether its file is no longer in the folder. What is written to it then ends with this process.
    pub fn is_deleted(&self) -> bool {
        !fs::metadata(&self.1.path).is_ok_and(|file| (file.dev(), file.ino()) == self.1.file)
    }

    /// The size of its file.
    pub fn bytes(&self) -> u64 {
        fs::metadata(&self.1.path).map_or(0, |file| file.len())
    }

    /// Reads the whole file for damage, on a new connection, since this one's cache would hide it.
    pub fn verify(&self) -> Result<(), OpenError> {
        let verdict = Self::connect(&self.1.path)
            .and_then(|fresh| Ok(fresh.0.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))?));
        let damage = match verdict {
            Ok(verdict) if verdict == "ok" => return Ok(()),
            Ok(verdict) => verdict.lines().last().unwrap_or_default().to_owned(),
            Err(Problem::Store(error)) if error.is_damage() => error.to_string(),
            Err(problem) => return Err(OpenError { path: self.1.path.clone(), problem }),
        };
        Err(OpenError { path: self.1.path.clone(), problem: Problem::Damaged(damage) })
    }

    fn connect(path: &Path) -> Result<Self, Problem> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(path, flags)?;
        connection.busy_timeout(Duration::from_secs(5))?;
        connection.execute_batch(
            "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY;
             PRAGMA journal_size_limit = 8388608",
        )?;
        let file = fs::metadata(path)?;
        Ok(Self(connection, Place { path: path.to_owned(), file: (file.dev(), file.ino()) }))
    }

    fn lay_out(&mut self, step_seconds: u32) -> Result<(), Problem> {
        self.0.pragma_update(None, "journal_mode", "WAL")?;
        let transaction = self.0.transaction()?;
        transaction.execute_batch(include_str!("schema.sql"))?;
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
        transaction.pragma_update(None, "user_version", 1)?;
        super::set(&transaction, "step_seconds", &step_seconds)?;
        Ok(transaction.commit()?)
    }

    fn upgrade(&mut self, from: i32) -> Result<(), Problem> {
        for (version, upgrade) in (2..).zip(UPGRADES).filter(|&(version, _)| version > from) {
            let transaction = self.0.transaction()?;
            transaction.execute_batch(upgrade)?;
            transaction.pragma_update(None, "user_version", version)?;
            transaction.commit()?;
        }
        Ok(())
    }

    /// Returns the version.
    fn check(&self, wanted: u32) -> Result<i32, Problem> {
        let pragma = |name| self.0.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
        let version = match (pragma("application_id")?, pragma("user_version")?) {
            (APPLICATION_ID, version @ 1..=VERSION) => version,
            (APPLICATION_ID, version) => return Err(Problem::Version(version)),
            _ => return Err(Problem::Foreign),
        };
        let stored = self.setting("step_seconds")?.ok_or(Problem::Foreign)?;
        if stored == wanted { Ok(version) } else { Err(Problem::Step { stored, wanted }) }
    }
}
