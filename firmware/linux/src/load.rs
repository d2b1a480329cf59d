//! The host's CPU load, as the board measures it: lines of percent from a file or a pipe.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::mpsc::SyncSender;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use plimsoll_core::link::Utilization;

use crate::listen::Arrival;
use crate::warning::Warner;

/// The time between two measurements.
pub(crate) const MEASURE_EVERY: Duration = Duration::from_millis(500);

/// A file that its writer has left for this long would pass for a steady host.
const STALE_AFTER: Duration = Duration::from_secs(60);

const LONGEST_LINE: u64 = 64;

/// What a source reads when no CPU is idle.
#[derive(Clone, Copy)]
pub(crate) struct Scale(pub(crate) f64);

impl Default for Scale {
    fn default() -> Self {
        Self(100.0)
    }
}

impl Scale {
    pub(crate) fn utilization(self, value: f64) -> Result<Utilization> {
        Ok(((value * 100.0 / self.0) as f32).try_into()?)
    }
}

/// Reads `path` for ever. It need not exist yet: a host's sensors come and go with its power.
pub(crate) fn follow(path: PathBuf, scale: Scale, arrivals: SyncSender<Arrival>) {
    thread::spawn(move || {
        let mut warner = Warner::default();
        loop {
            let outcome = read(&path, scale, |utilization| _ = arrivals.send(Arrival::Measured(utilization)));
            warner.note(outcome.with_context(|| format!("the host's load is unknown: {}", path.display())));
            thread::sleep(MEASURE_EVERY);
        }
    });
}

/// Each line up to the end of the file is a measurement.
fn read(path: &Path, scale: Scale, measured: impl Fn(Utilization)) -> Result<()> {
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    // The kernel computes its own files as they are read, whatever their date.
    let is_kernels = path.canonicalize().is_ok_and(|path| path.starts_with("/sys") || path.starts_with("/proc"));
    let is_stale =
        metadata.is_file() && !is_kernels && metadata.modified()?.elapsed().is_ok_and(|age| age > STALE_AFTER);
    ensure!(!is_stale, "it has not been written for over a minute");
    let mut lines = BufReader::new(file);
    loop {
        let mut line = String::new();
        if lines.by_ref().take(LONGEST_LINE).read_line(&mut line)? == 0 {
            return Ok(());
        }
        let value = line.trim().parse().ok().context("a line is not a number of percent")?;
        measured(scale.utilization(value)?);
    }
}
