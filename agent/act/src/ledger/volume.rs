//! The state folder on a real disk.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use plimsoll_data::private;
use plimsoll_site::{Lock, Volume};

use crate::stored;

pub(crate) struct Disk;

struct Locked(File);

impl Drop for Locked {
    fn drop(&mut self) {
        // Closing is not enough while a child that has not yet reached `exec` shares the file.
        let _ = self.0.unlock();
    }
}

/// Locks an open file, unless another run has it.
pub(crate) fn try_lock(file: File) -> io::Result<Option<Lock>> {
    match file.try_lock() {
        Ok(()) => Ok(Some(Box::new(Locked(file)))),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(cause)) => Err(cause),
    }
}

/// A log of this size is set aside, in the place of the one that was before.
const MOST_LOG_BYTES: u64 = 32 << 20;

/// Where the lines before those of a log are.
pub(crate) fn earlier(log: &Path) -> PathBuf {
    log.with_added_extension("1")
}

impl Volume for Disk {
    fn read(&self, path: &Path) -> io::Result<String> {
        stored::text(path)
    }

    fn tail(&self, path: &Path, bytes: u64) -> io::Result<Vec<u8>> {
        let mut file = File::open(path)?;
        let mut tail = Vec::new();
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(bytes)))?;
        file.take(bytes).read_to_end(&mut tail)?;
        Ok(tail)
    }

    fn replace(&self, path: &Path, text: &str) -> io::Result<()> {
        private::write(path, text)
    }

    fn append(&self, path: &Path, line: &str) -> io::Result<()> {
        if path.metadata().is_ok_and(|log| log.len() > MOST_LOG_BYTES) {
            fs::rename(path, earlier(path))?;
        }
        private::open(path)?.write_all(line.as_bytes())
    }

    fn lock(&self, path: &Path) -> io::Result<Option<Lock>> {
        try_lock(private::open(path)?)
    }

    fn share(&self, path: &Path) -> io::Result<Lock> {
        let file = private::open(path)?;
        file.lock_shared()?;
        Ok(Box::new(Locked(file)))
    }

    fn has_room(&self, folder: &Path) -> io::Result<()> {
        let mut file = tempfile::tempfile_in(folder.ancestors().find(|folder| folder.exists()).unwrap_or(folder))?;
        file.write_all(&[0; 1 << 16])?;
        file.sync_data()
    }
}
