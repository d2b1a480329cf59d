//! What is asked of the machine that Plimsoll runs on, so that the simulator can stand in for it: time, and the disk
//! of the state folder.

use std::any::Any;
use std::io;
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The time.
pub trait Clock {
    fn now(&self) -> Timestamp;
    /// The time since some fixed moment. Waits go by this, since it does not jump when the clock is set.
    fn steady(&self) -> Duration;
    fn sleep(&self, duration: Duration);
    /// The machine's last boot, if the system tells.
    fn boot(&self) -> Option<Boot>;
}

/// One boot of a machine, and when that was by its clock as it is set now. That changes only if the clock jumps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Boot {
    pub id: String,
    pub time: Timestamp,
}

/// Held until it is dropped or the process ends.
pub type Lock = Box<dyn Any + Send>;

/// The disk of the state folder.
pub trait Volume: Send + Sync {
    fn read(&self, path: &Path) -> io::Result<String>;

    /// The last `bytes` of a file, or all of a shorter one.
    fn tail(&self, path: &Path, bytes: u64) -> io::Result<Vec<u8>>;

    /// Replaces a file whole and durably, or leaves it as it was.
    fn replace(&self, path: &Path, text: &str) -> io::Result<()>;

    fn append(&self, path: &Path, line: &str) -> io::Result<()>;

    /// Takes a lock alone, unless another run has it.
    fn lock(&self, path: &Path) -> io::Result<Option<Lock>>;

    /// Takes a lock that others may hold too.
    fn share(&self, path: &Path) -> io::Result<Lock>;

    /// Whether a file could be written in this folder, or where it would be made. It leaves nothing behind.
    fn has_room(&self, folder: &Path) -> io::Result<()>;
}
