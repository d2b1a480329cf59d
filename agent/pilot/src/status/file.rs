//! Leaves what the pilot has seen in the state folder, so that `plimsoll status` needs no address and no token there.
//! The file is a copy of what is in memory: it is never read back by a pilot, and one that cannot be read is ignored.

use std::fs::{self, File};
use std::io;
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use plimsoll_act::Site;
use plimsoll_data::private;

use super::Status;
use crate::board::{Shared, lock};
use crate::{Live, World};

const SEEN: &str = "seen.json";
const RUNNING: &str = "running.lock";

/// Shows that a pilot runs, for as long as the result is held.
pub(crate) fn announce(folder: &Path) -> io::Result<File> {
    let file = private::open(&folder.join(RUNNING))?;
    file.lock_shared().map(|()| file)
}

/// Of two pilots on one cluster, the one that keeps the history is shown.
pub(crate) fn leave(shared: &Shared) {
    // The lock also keeps two threads from writing the draft at once.
    let mut running = lock(&shared.running);
    if let Some(running) = running.as_mut().filter(|_| !shared.state_folder.join(RUNNING).exists()) {
        announce(&shared.state_folder).map(|anew| *running = anew).ok();
    }
    let board = shared.board();
    let Some(seen) = (!board.is_second).then(|| board.seen.clone()) else { return };
    drop(board);
    let draft = shared.state_folder.join("seen.json.new");
    let path = shared.state_folder.join(SEEN);
    // It is written at every reading, and not worth waiting for the disk.
    let write = || {
        let mut file = private::open(&draft)?;
        file.set_len(0)?;
        file.write_all(&serde_json::to_vec(&seen)?).and_then(|()| fs::rename(&draft, path))
    };
    write().unwrap_or_else(|error| tracing::debug!(%error, "cannot leave the status in the state folder"));
}

impl Status {
    /// From the state folder, whether a pilot runs or not. It asks no host.
    pub fn read(world: &Live) -> Result<Self> {
        let site = Site::open_anyway(&world.path)?;
        let runs = File::open(site.state_dir().join(RUNNING)).is_ok_and(|file| file.try_lock().is_err());
        let read = || serde_json::from_slice(&fs::read(site.state_dir().join(SEEN)).ok()?).ok();
        let seen = runs.then(|| read().unwrap_or_default());
        Ok(Self::new(world.name(), site.cluster(), &site, seen.as_ref(), world.now()))
    }
}
