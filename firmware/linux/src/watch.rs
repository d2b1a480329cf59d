//! Keeps the model of the whole host in a file, so that a restart while the host is silent does not lose it.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use plimsoll_core::link::{MAX_SAVED, RestoreError, Terms, Watch};

use crate::durable;
use crate::wake::now;
use crate::warning::Warner;

/// The filter forgets within hours, and a BMC's flash wears.
const SAVE_EVERY: Duration = Duration::from_secs(3600);

pub(crate) struct WatchKeeper {
    path: PathBuf,
    /// What was found at the start, until it has been taken up or given up.
    found: Option<Vec<u8>>,
    /// The terms of the model that was last saved, and when that was.
    saved: Option<(Terms, Instant)>,
    warner: Warner,
}

impl WatchKeeper {
    pub(crate) fn open(folder: &Path) -> Result<Self> {
        let path = folder.join("watch");
        let found = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            read => Some(read.with_context(|| format!("cannot read {}", path.display()))?),
        };
        Ok(Self { path, found, saved: None, warner: Warner::default() })
    }

    /// Call this after every tick.
    pub(crate) fn follow(&mut self, watch: &mut Watch) {
        // A model from the host is newer than any in the file.
        if let Some(found) = self.found.take().filter(|_| watch.terms().is_none()) {
            let outcome = watch.restore(&found, now().try_into().unwrap_or(u32::MAX));
            // A BMC's clock may be set well after boot.
            self.found = (outcome == Err(RestoreError::Early)).then_some(found);
            self.saved = watch.terms().map(|terms| (terms, Instant::now()));
            self.warner.note(outcome.with_context(|| format!("not using {}", self.path.display())));
        }
        if self.saved.is_none_or(|(terms, at)| Some(terms) != watch.terms() || at.elapsed() > SAVE_EVERY) {
            self.save(watch);
        }
    }

    /// A full disk costs a warning, and never the watch itself.
    pub(crate) fn save(&mut self, watch: &Watch) {
        let Some(terms) = watch.terms() else { return };
        if let Some(bytes) = watch.save(&mut [0; MAX_SAVED]) {
            self.saved = Some((terms, Instant::now()));
            let context = || format!("a restart would lose the host's model: cannot write {}", self.path.display());
            self.warner.note(durable::replace(&self.path, bytes).with_context(context));
        }
    }
}
