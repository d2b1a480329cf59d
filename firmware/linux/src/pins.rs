//! The controller's pins, as files that hold `0` or `1`.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use plimsoll_core::link::{Pins, Power};

#[derive(Default)]
pub(crate) struct PinFiles {
    pub(crate) alert: Option<PathBuf>,
    pub(crate) valid: Option<PathBuf>,
    pub(crate) power_button: Option<PathBuf>,
    pub(crate) power_good: Option<PathBuf>,
    /// `None` after a failed write, which is then tried again at every tick.
    written: Option<Pins>,
}

impl PinFiles {
    /// Lowers the outputs, and so proves that every file can be used.
    pub(crate) fn open(&mut self) -> Result<()> {
        if let Some(path) = &self.power_good {
            fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        }
        self.written = Some(Pins::default());
        self.write(Pins::default())
    }

    pub(crate) fn power(&self) -> Power {
        match self.power_good.as_ref().map(fs::read) {
            None => Power::Unwired,
            Some(Ok(level)) if level.trim_ascii() == b"0" => Power::Off,
            Some(_) => Power::On,
        }
    }

    pub(crate) fn set(&mut self, pins: Pins) {
        if self.written != Some(pins) {
            let outcome = self.write(pins);
            if let (Err(error), Some(_)) = (&outcome, self.written) {
                eprintln!("warning: {error:#}");
            }
            self.written = outcome.ok().map(|()| pins);
        }
    }

    /// Writes every pin, so that one broken file cannot leave the button pressed.
    fn write(&self, pins: Pins) -> Result<()> {
        let levels =
            [(&self.power_button, pins.power_button()), (&self.alert, pins.alert()), (&self.valid, pins.valid())];
        let outcomes = levels.map(|(path, high)| {
            let Some(path) = path else { return Ok(()) };
            let file = OpenOptions::new().write(true).open(path);
            let written = file.and_then(|mut file| file.write_all(if high { b"1\n" } else { b"0\n" }));
            written.with_context(|| format!("cannot write {}", path.display()))
        });
        outcomes.into_iter().collect()
    }
}
