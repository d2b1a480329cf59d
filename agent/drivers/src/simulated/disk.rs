//! A state folder in memory, which costs no sync and which the weather can fill.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use plimsoll_site::{Lock, Volume};

use super::{Call, Mishap, Simulated};

/// A log in memory starts afresh at this size, as if it had been rotated.
const LOG_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Files {
    texts: BTreeMap<PathBuf, String>,
    locked: BTreeSet<PathBuf>,
}

struct Locked(Simulated, PathBuf);

impl Drop for Locked {
    fn drop(&mut self) {
        self.0.shared().files.locked.remove(&self.1);
    }
}

impl Simulated {
    /// A [`Mishap::Wrong`] write is reported as made, and is not.
    fn write(&self, path: &Path, edit: impl FnOnce(&mut String)) -> io::Result<()> {
        let written =
            self.call(Call::Write(&path.file_name().unwrap_or_default().to_string_lossy()), |shared, mishap| {
                if mishap != Some(Mishap::Wrong) {
                    edit(shared.files.texts.entry(path.into()).or_default());
                }
            });
        written.map_err(|_| io::ErrorKind::StorageFull.into())
    }
}

impl Volume for Simulated {
    fn read(&self, path: &Path) -> io::Result<String> {
        self.shared().files.texts.get(path).cloned().ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    fn tail(&self, path: &Path, bytes: u64) -> io::Result<Vec<u8>> {
        let text = self.read(path)?;
        Ok(text.as_bytes()[text.len().saturating_sub(bytes as usize)..].to_vec())
    }

    fn replace(&self, path: &Path, text: &str) -> io::Result<()> {
        self.write(path, |file| text.clone_into(file))
    }

    fn append(&self, path: &Path, line: &str) -> io::Result<()> {
        self.write(path, |file| {
            if file.len() > LOG_BYTES {
                file.clear();
            }
            file.push_str(line);
        })
    }

    fn lock(&self, path: &Path) -> io::Result<Option<Lock>> {
        let is_free = self.shared().files.locked.insert(path.into());
        Ok(is_free.then(|| Box::new(Locked(self.clone(), path.into())) as Lock))
    }

    fn share(&self, path: &Path) -> io::Result<Lock> {
        Ok(self.lock(path)?.unwrap_or_else(|| Box::new(())))
    }

    fn has_room(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }
}
