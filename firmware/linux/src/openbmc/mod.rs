//! OpenBMC: the reading as D-Bus sensors, the host's power through its state manager, and its load from a sensor.
//! Each has a thread of its own, so that a slow bus never holds up the link.

mod host;
mod load;
mod properties;
mod sensor;

use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use plimsoll_core::link::{Power, Reading};
use zbus::connection::Builder;
use zbus::{Connection, OwnedObjectPath, block_on};

use self::host::Host;
use self::load::LoadSensor;
use self::sensor::Sensors;
use crate::listen::Arrival;
use crate::load::MEASURE_EVERY;
use crate::options::Options;
use crate::wake::WakeFile;
use crate::warning::Warner;

const PROPERTIES: &str = "org.freedesktop.DBus.Properties";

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

/// Puts the sensors on the system bus, if the options name a chassis.
pub(crate) fn start(options: &Options, arrivals: &SyncSender<Arrival>) -> Result<Option<OpenBmc>> {
    let (Some(chassis), Some(state_dir)) = (&options.chassis, &options.state_dir) else { return Ok(None) };
    let load_sensor =
        options.load_sensor.as_deref().map(|name| LoadSensor::named(name, options.load_scale)).transpose()?;
    let chassis = OwnedObjectPath::try_from(chassis.as_str()).ok().with_context(|| {
        format!("`{chassis}` is not an inventory path such as /xyz/openbmc_project/inventory/system/chassis")
    })?;
    let connecting = Builder::system().method_timeout(Duration::from_secs(10)).build();
    let bus = block_on(connecting).context("cannot connect to the system bus")?;
    let mut sensor =
        block_on(Sensors::serve(bus.clone(), &chassis, options)).context("cannot put the sensor on the system bus")?;
    let mut host = Host::new(bus.clone(), WakeFile::open(state_dir, "schedule")?);
    if let Some(load_sensor) = load_sensor {
        measure(load_sensor, bus.clone(), arrivals.clone());
    }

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
        let mut warner = Warner::default();
        loop {
            warner.note(block_on(host.attend(&for_host)));
            thread::sleep(ASK_EVERY);
        }
    });
    Ok(Some(OpenBmc { shared, threads: [showing, asking] }))
}

fn measure(sensor: LoadSensor, bus: Connection, arrivals: SyncSender<Arrival>) {
    thread::spawn(move || {
        let mut warner = Warner::default();
        loop {
            let read = block_on(sensor.read(&bus)).context("the host's load is unknown");
            if let Ok(Some(utilization)) = read {
                let _ = arrivals.send(Arrival::Measured(utilization));
            }
            warner.note(read.map(drop));
            thread::sleep(MEASURE_EVERY);
        }
    });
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
