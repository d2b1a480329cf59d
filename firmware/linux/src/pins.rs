//! The controller's pins, as files that hold `0` or `1`. However this program ends they are lowered, because a power
//! button that stays pressed forces most servers off.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use plimsoll_core::link::{Pins, Power};

/// Waits for the end of its input, which comes when this program dies, even of SIGKILL. It then lowers its arguments.
const GUARD: &str = r#"trap '' HUP INT QUIT TERM; read -r _; for pin; do [ -e "$pin" ] && echo 0 1<>"$pin"; done"#;

#[derive(Default)]
pub(crate) struct PinFiles {
    pub(crate) alert: Option<PathBuf>,
    pub(crate) valid: Option<PathBuf>,
    pub(crate) power_button: Option<PathBuf>,
    pub(crate) power_good: Option<PathBuf>,
    /// `None` after a failed write, which is then tried again at every tick.
    written: Option<Pins>,
    guard: Option<Child>,
    is_open: bool,
}

impl Drop for PinFiles {
    fn drop(&mut self) {
        if self.is_open {
            self.set(Pins::default());
        }
        if let Some(guard) = &mut self.guard {
            let _ = guard.kill().and_then(|()| guard.wait());
        }
    }
}

impl PinFiles {
    /// Lowers the outputs, and so proves that every file can be used.
    pub(crate) fn open(&mut self) -> Result<()> {
        if let Some(path) = &self.power_good {
            fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        }
        self.lower()?;
        (self.written, self.is_open) = (Some(Pins::default()), true);
        let outputs: Vec<_> = [&self.power_button, &self.alert, &self.valid].into_iter().flatten().collect();
        if !outputs.is_empty() {
            let mut guard = Command::new("/bin/sh");
            guard.args(["-c", GUARD, "plimsoll-pin-guard"]).args(outputs);
            // In a group of its own, so that what is aimed at this program's misses it.
            let started = guard.stdin(Stdio::piped()).stdout(Stdio::null()).process_group(0).spawn();
            let warn =
                |error: &_| eprintln!("warning: SIGKILL would leave the pins high: cannot start /bin/sh: {error}");
            self.guard = started.inspect_err(warn).ok();
        }
        Ok(())
    }

    pub(crate) fn lower(&self) -> Result<()> {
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
