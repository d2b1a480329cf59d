//! Keeps the controller's wake delay in a file, as a time of day, so that it outlives this program and a reboot.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use plimsoll_core::link::{MAX_WAKE_SECONDS, Power, WakeDelay};

use crate::{Controller, durable};

/// Seconds since the Unix epoch.
pub(crate) fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Wake {
    /// In seconds since the Unix epoch.
    pub(crate) at: u64,
    pub(crate) host_slept: bool,
}

/// A file that holds one line while there is a wake: the version 1, the time, and `asleep` or `awake`.
pub(crate) struct WakeFile {
    path: PathBuf,
    wake: Option<Wake>,
}

impl WakeFile {
    pub(crate) fn open(folder: &Path, name: &str) -> Result<Self> {
        let path = folder.join(name);
        let text = match fs::create_dir_all(folder).and_then(|()| fs::read_to_string(&path)) {
            Err(error) if error.kind() == ErrorKind::NotFound => String::new(),
            text => text.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let wake = match text.split_whitespace().collect::<Vec<_>>()[..] {
            [] => None,
            ["1", at, host @ ("asleep" | "awake")] if let Ok(at) = at.parse() => {
                Some(Wake { at, host_slept: host == "asleep" })
            }
            _ => {
                bail!("{} is not a wake time that this release can read; remove it to forget that wake", path.display())
            }
        };
        Ok(Self { path, wake })
    }

    pub(crate) fn get(&self) -> Option<Wake> {
        self.wake
    }

    /// A full disk costs a warning, and never the wake itself.
    pub(crate) fn set(&mut self, wake: Option<Wake>) {
        if std::mem::replace(&mut self.wake, wake) != wake
            && let Err(error) = self.write()
        {
            eprintln!("warning: a restart would not know the wake time: cannot write {}: {error}", self.path.display());
        }
    }

    fn write(&self) -> io::Result<()> {
        let Some(Wake { at, host_slept }) = self.wake else { return fs::remove_file(&self.path) };
        let line = format!("1 {at} {}\n", if host_slept { "asleep" } else { "awake" });
        durable::replace(&self.path, line.as_bytes())
    }
}

/// Holds a controller's delay to the stored time. That time rules, because a BMC's clock may be set well after boot.
pub(crate) struct WakeKeeper {
    file: WakeFile,
    is_restored: bool,
}

impl WakeKeeper {
    pub(crate) fn open(folder: &Path) -> Result<Self> {
        Ok(Self { file: WakeFile::open(folder, "wake")?, is_restored: false })
    }

    #[cfg(feature = "openbmc")]
    pub(crate) fn wake_time(&self) -> Option<u64> {
        self.file.get().map(|wake| wake.at)
    }

    /// Notes the delay that the host has just set or cleared.
    pub(crate) fn replace(&mut self, delay: Option<WakeDelay>) {
        self.file.set(delay.map(|delay| Wake { at: now() + u64::from(delay.seconds), host_slept: delay.host_slept }));
    }

    /// Call this after every tick.
    pub(crate) fn follow(&mut self, controller: &mut Controller, power: Power) {
        // Until the host's power is known, the controller would take it for on, and drop the delay.
        if power == Power::Unwired {
            return;
        }
        let was_restored = std::mem::replace(&mut self.is_restored, true);
        let Some(Wake { at, host_slept }) = self.file.get() else { return };
        let seconds = at.saturating_sub(now()).min(MAX_WAKE_SECONDS.into()) as u32;
        match controller.wake_delay() {
            None if was_restored => self.file.set(None),
            None => controller.restore_wake_delay(WakeDelay { seconds, host_slept }),
            Some(delay) if delay.seconds.abs_diff(seconds) > 2 => {
                controller.restore_wake_delay(WakeDelay { seconds, ..delay });
            }
            Some(delay) => self.file.set(Some(Wake { at, host_slept: delay.host_slept })),
        }
    }
}
