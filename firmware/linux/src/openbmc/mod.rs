//! OpenBMC: the reading as a D-Bus sensor, and the host's power through its state manager.
//! Each has a thread of its own, so that a slow bus never holds up the link.

mod host;
mod properties;
mod sensor;

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use plimsoll_core::link::{Power, Reading};
use zbus::connection::Builder;
use zbus::{OwnedObjectPath, block_on};

use self::host::Host;
use self::sensor::Sensor;
use crate::wake::WakeFile;

const SHOW_EVERY: Duration = Duration::from_millis(250);
const ASK_EVERY: Duration = Duration::from_secs(1);

/// What the threads tell each other.
#[derive(Clone, Copy)]
struct Facts {
    reading: Reading,
    /// Unwired until the state manager has first answered. After that, its last answer.
    power: Power,
    /// None until the controller has said.
    wake_time: Option<Option<u64>>,
    is_pressed: bool,
    presses: u32,
}

#[derive(Clone)]
struct Shared(Arc<Mutex<Facts>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Facts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) struct OpenBmc {
    shared: Shared,
    threads: [JoinHandle<()>; 2],
}

/// Puts the sensor of `chassis` on the system bus.
pub(crate) fn start(chassis: &str, state_dir: &Path) -> Result<OpenBmc> {
    let chassis = OwnedObjectPath::try_from(chassis).ok().with_context(|| {
        format!("`{chassis}` is not an inventory path such as /xyz/openbmc_project/inventory/system/chassis")
    })?;
    let connecting = Builder::system().method_timeout(Duration::from_secs(10)).build();
    let bus = block_on(connecting).context("cannot connect to the system bus")?;
    let mut sensor =
        block_on(Sensor::serve(bus.clone(), chassis)).context("cannot put the sensor on the system bus")?;
    let mut host = Host::new(bus.clone(), WakeFile::open(state_dir, "schedule")?);

    let facts =
        Facts { reading: Reading::default(), power: Power::Unwired, wake_time: None, is_pressed: false, presses: 0 };
    let shared = Shared(Arc::new(Mutex::new(facts)));
    let (for_sensor, for_host) = (shared.clone(), shared.clone());
    let showing = thread::spawn(move || {
        while !bus.is_closed() {
            let reading = for_sensor.lock().reading;
            if let Err(error) = block_on(sensor.show(&reading)) {
                eprintln!("warning: cannot announce the sensor's new value: {error}");
            }
            thread::sleep(SHOW_EVERY);
        }
    });
    let asking = thread::spawn(move || {
        loop {
            block_on(host.attend(&for_host));
            thread::sleep(ASK_EVERY);
        }
    });
    Ok(OpenBmc { shared, threads: [showing, asking] })
}

impl OpenBmc {
    pub(crate) fn power(&self) -> Power {
        self.shared.lock().power
    }

    /// Takes what the controller says after a tick. It fails once the bus has gone, so that the service starts again.
    pub(crate) fn show(&self, reading: Reading, wake_time: Option<u64>, is_pressed: bool) -> Result<()> {
        ensure!(!self.threads.iter().any(JoinHandle::is_finished), "the system bus has gone");
        let mut facts = self.shared.lock();
        let presses = facts.presses.wrapping_add(u32::from(is_pressed && !facts.is_pressed));
        *facts = Facts { reading, wake_time: Some(wake_time), is_pressed, presses, ..*facts };
        Ok(())
    }
}
