//! The sensor objects that bmcweb turns into Redfish, with the interfaces of phosphor-dbus-interfaces.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use plimsoll_bmc::Name;
use plimsoll_core::link::{Reading, Source, State};
use plimsoll_core::units::Probability;
use zbus::fdo::{self, ObjectManager, RequestNameFlags};
use zbus::names::InterfaceName;
use zbus::object_server::{Interface, SignalEmitter};
use zbus::{Connection, OwnedObjectPath, OwnedVariant, interface};

use super::properties::{ByName, Properties};
use crate::options::Options;

const SENSORS: &str = "/xyz/openbmc_project/sensors";

/// A name as part of a path or of a service's name, which allow few characters, and no digit first.
fn word(name: Option<Name>) -> Option<String> {
    let allowed = |&byte: &u8| if byte.is_ascii_alphanumeric() { char::from(byte) } else { '_' };
    let word: String = name?.bytes().iter().map(allowed).collect();
    Some(if word.starts_with(|first: char| first.is_ascii_digit()) { format!("_{word}") } else { word })
}

/// To a thousandth, which is all that `plimsoll risk` prints. More digits would be the noise of `f32`.
fn percent(probability: Probability) -> f64 {
    (f64::from(probability.get()) * 1e5).round() / 1e3
}

#[derive(Clone, Default)]
pub(super) struct Shown(Arc<Mutex<Reading>>);

impl Shown {
    pub(super) fn get(&self) -> Reading {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn risk(&self) -> f64 {
        self.get().risk.map_or(f64::NAN, percent)
    }

    fn load(&self) -> f64 {
        self.get().utilization.map_or(f64::NAN, |load| (f64::from(load.percent()) * 10.0).round() / 10.0)
    }
}

/// What a sensor shows, in percent. NaN is unknown.
type Quantity = fn(&Shown) -> f64;

struct Value(Shown, Quantity);

#[interface(name = "xyz.openbmc_project.Sensor.Value")]
impl Value {
    #[zbus(property)]
    fn value(&self) -> f64 {
        self.1(&self.0)
    }

    #[zbus(property)]
    fn min_value(&self) -> f64 {
        0.0
    }

    #[zbus(property)]
    fn max_value(&self) -> f64 {
        100.0
    }

    #[zbus(property)]
    fn unit(&self) -> &str {
        "xyz.openbmc_project.Sensor.Value.Unit.Percent"
    }
}

struct Warning(Shown);

#[interface(name = "xyz.openbmc_project.Sensor.Threshold.Warning")]
impl Warning {
    #[zbus(property)]
    fn warning_high(&self) -> f64 {
        percent(self.0.get().limit)
    }

    #[zbus(property)]
    fn warning_low(&self) -> f64 {
        f64::NAN
    }

    #[zbus(property)]
    fn warning_alarm_high(&self) -> bool {
        self.0.get().state == State::Alert
    }

    #[zbus(property)]
    fn warning_alarm_low(&self) -> bool {
        false
    }

    #[zbus(signal)]
    async fn warning_high_alarm_asserted(emitter: &SignalEmitter<'_>, sensor_value: f64) -> zbus::Result<()>;

    #[zbus(signal)]
    async fn warning_high_alarm_deasserted(emitter: &SignalEmitter<'_>, sensor_value: f64) -> zbus::Result<()>;
}

struct Availability(Shown, Quantity);

#[interface(name = "xyz.openbmc_project.State.Decorator.Availability")]
impl Availability {
    #[zbus(property)]
    fn available(&self) -> bool {
        !self.1(&self.0).is_nan()
    }
}

struct Basis(Shown);

#[interface(name = "xyz.openbmc_project.Plimsoll.Reading")]
impl Basis {
    /// What the risk rests on.
    #[zbus(property)]
    fn source(&self) -> &str {
        match self.0.get().source {
            Some(Source::Host) => "Host",
            Some(Source::Board) => "Board",
            _ => "None",
        }
    }
}

struct OperationalStatus;

#[interface(name = "xyz.openbmc_project.State.Decorator.OperationalStatus")]
impl OperationalStatus {
    /// A host that is asleep or silent is no fault of the sensor.
    #[zbus(property)]
    fn functional(&self) -> bool {
        true
    }
}

struct Associations(OwnedObjectPath);

#[interface(name = "xyz.openbmc_project.Association.Definitions")]
impl Associations {
    #[zbus(property)]
    fn associations(&self) -> Vec<(String, String, String)> {
        vec![("chassis".into(), "all_sensors".into(), self.0.to_string())]
    }
}

type ByInterface = Vec<(InterfaceName<'static>, ByName)>;

/// Every property of the sensor at `path`, by interface.
pub(super) async fn properties(bus: &Connection, path: &str) -> fdo::Result<ByInterface> {
    async fn add<I: Interface>(all: &mut ByInterface, bus: &Connection, path: &str) -> fdo::Result<()> {
        if let Ok(interface) = bus.object_server().interface::<_, I>(path).await {
            let emitter = interface.signal_emitter();
            all.push((I::name(), interface.get().await.get_all(bus.object_server(), bus, None, emitter).await?));
        }
        Ok(())
    }
    let mut all = Vec::new();
    add::<Value>(&mut all, bus, path).await?;
    add::<Warning>(&mut all, bus, path).await?;
    add::<Basis>(&mut all, bus, path).await?;
    add::<Availability>(&mut all, bus, path).await?;
    add::<OperationalStatus>(&mut all, bus, path).await?;
    add::<Associations>(&mut all, bus, path).await?;
    Ok(all)
}

/// The risk and, on a board that measures it, the host's load.
pub(super) struct Sensors {
    bus: Connection,
    shown: Shown,
    risk_path: String,
    load_path: Option<String>,
}

impl Sensors {
    pub(super) async fn serve(bus: Connection, chassis: &OwnedObjectPath, options: &Options) -> zbus::Result<Self> {
        let [risk_path, load_path] = match word(options.standards.sensor_name) {
            Some(name) => [name.clone(), name + "_Load"],
            None => ["CPU_Overflow_Risk".into(), "CPU_Board_Load".into()],
        }
        .map(|name| format!("{SENSORS}/utilization/{name}"));
        let sensors =
            Self { bus, shown: Shown::default(), risk_path, load_path: options.has_meter().then_some(load_path) };

        let server = sensors.bus.object_server();
        server.at(&*sensors.risk_path, Warning(sensors.shown.clone())).await?;
        server.at(&*sensors.risk_path, Basis(sensors.shown.clone())).await?;
        for (path, quantity) in sensors.paths().zip([Shown::risk, Shown::load]) {
            server.at(path, Value(sensors.shown.clone(), quantity)).await?;
            server.at(path, Availability(sensors.shown.clone(), quantity)).await?;
            server.at(path, OperationalStatus).await?;
            server.at(path, Associations(chassis.clone())).await?;
            server.remove::<fdo::Properties, _>(path).await?;
            server.at(path, Properties(path.into(), sensors.shown.clone())).await?;
        }
        server.at(SENSORS, ObjectManager).await?;
        // Last, because OpenBMC's mapper looks at a service's objects when its name appears.
        let service = format!("xyz.openbmc_project.{}", word(options.standards.name).as_deref().unwrap_or("Plimsoll"));
        sensors.bus.request_name_with_flags(service, RequestNameFlags::DO_NOT_QUEUE).await?;
        Ok(sensors)
    }

    fn paths(&self) -> impl Iterator<Item = &str> {
        [&self.risk_path].into_iter().chain(&self.load_path).map(String::as_str)
    }

    /// Replaces the reading, and announces what has changed.
    pub(super) async fn show(&mut self, reading: &Reading) -> zbus::Result<()> {
        let last = self.shown.get();
        let on_the_bus = |it: &Reading| (it.state, it.risk, it.source, it.limit, it.utilization);
        if on_the_bus(&last) == on_the_bus(reading) {
            return Ok(());
        }
        let mut before = Vec::new();
        for path in self.paths() {
            before.push(properties(&self.bus, path).await?);
        }
        *self.shown.0.lock().unwrap_or_else(PoisonError::into_inner) = *reading;
        for (path, before) in self.paths().zip(before) {
            self.announce(path, before).await?;
        }
        let emitter = SignalEmitter::new(&self.bus, &*self.risk_path)?;
        match (last.state == State::Alert, reading.state == State::Alert) {
            (false, true) => Warning::warning_high_alarm_asserted(&emitter, self.shown.risk()).await,
            (true, false) => Warning::warning_high_alarm_deasserted(&emitter, self.shown.risk()).await,
            _ => Ok(()),
        }
    }

    async fn announce(&self, path: &str, before: ByInterface) -> zbus::Result<()> {
        let emitter = SignalEmitter::new(&self.bus, path)?;
        for ((interface, after), (_, before)) in properties(&self.bus, path).await?.into_iter().zip(before) {
            // As text, because NaN is not equal to itself.
            let text = |value: &OwnedVariant| value.to_string();
            let is_changed =
                |(name, value): &(&String, &OwnedVariant)| before.get(*name).map(text) != Some(text(value));
            let changed: HashMap<_, _> = after.iter().filter(is_changed).collect();
            if !changed.is_empty() {
                let body = (interface, changed, Vec::<&str>::new());
                emitter.emit(Properties::name(), "PropertiesChanged", &body).await?;
            }
        }
        Ok(())
    }
}
