//! The sensor object that bmcweb turns into Redfish, with the interfaces of phosphor-dbus-interfaces.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use plimsoll_core::link::{Reading, State};
use plimsoll_core::units::Probability;
use zbus::fdo::{self, ObjectManager, RequestNameFlags};
use zbus::names::InterfaceName;
use zbus::object_server::{Interface, SignalEmitter};
use zbus::{Connection, OwnedObjectPath, OwnedVariant, interface};

use super::properties::{ByName, Properties};

const SERVICE: &str = "xyz.openbmc_project.Plimsoll";
const SENSORS: &str = "/xyz/openbmc_project/sensors";
const PATH: &str = "/xyz/openbmc_project/sensors/utilization/CPU_Overflow_Risk";

/// To a thousandth, which is all that `plimsoll risk` prints. More digits would be the noise of `f32`.
fn percent(probability: Probability) -> f64 {
    (f64::from(probability.get()) * 1e5).round() / 1e3
}

#[derive(Clone, Default)]
struct Shown(Arc<Mutex<Reading>>);

impl Shown {
    fn get(&self) -> Reading {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn percent(&self) -> f64 {
        self.get().risk.map_or(f64::NAN, percent)
    }
}

struct Value(Shown);

#[interface(name = "xyz.openbmc_project.Sensor.Value")]
impl Value {
    #[zbus(property)]
    fn value(&self) -> f64 {
        self.0.percent()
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

struct Availability(Shown);

#[interface(name = "xyz.openbmc_project.State.Decorator.Availability")]
impl Availability {
    #[zbus(property)]
    fn available(&self) -> bool {
        self.0.get().risk.is_some()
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

/// Every property of the sensor, by interface.
pub(super) async fn properties(bus: &Connection) -> fdo::Result<Vec<(InterfaceName<'static>, ByName)>> {
    async fn of<I: Interface>(bus: &Connection) -> fdo::Result<(InterfaceName<'static>, ByName)> {
        let interface = bus.object_server().interface::<_, I>(PATH).await?;
        let all = interface.get().await.get_all(bus.object_server(), bus, None, interface.signal_emitter()).await?;
        Ok((I::name(), all))
    }
    Ok(vec![
        of::<Value>(bus).await?,
        of::<Warning>(bus).await?,
        of::<Availability>(bus).await?,
        of::<OperationalStatus>(bus).await?,
        of::<Associations>(bus).await?,
    ])
}

pub(super) struct Sensor {
    bus: Connection,
    shown: Shown,
}

impl Sensor {
    pub(super) async fn serve(bus: Connection, chassis: OwnedObjectPath) -> zbus::Result<Self> {
        let (server, shown) = (bus.object_server(), Shown::default());
        server.at(PATH, Value(shown.clone())).await?;
        server.at(PATH, Warning(shown.clone())).await?;
        server.at(PATH, Availability(shown.clone())).await?;
        server.at(PATH, OperationalStatus).await?;
        server.at(PATH, Associations(chassis)).await?;
        server.remove::<fdo::Properties, _>(PATH).await?;
        server.at(PATH, Properties).await?;
        server.at(SENSORS, ObjectManager).await?;
        // Last, because OpenBMC's mapper looks at a service's objects when its name appears.
        bus.request_name_with_flags(SERVICE, RequestNameFlags::DO_NOT_QUEUE).await?;
        Ok(Self { bus, shown })
    }

    /// Replaces the reading, and announces what has changed.
    pub(super) async fn show(&mut self, reading: &Reading) -> zbus::Result<()> {
        let last = self.shown.get();
        if (last.state, last.risk, last.limit) == (reading.state, reading.risk, reading.limit) {
            return Ok(());
        }
        let before = properties(&self.bus).await?;
        *self.shown.0.lock().unwrap_or_else(PoisonError::into_inner) = *reading;
        let emitter = SignalEmitter::new(&self.bus, PATH)?;
        for ((interface, after), (_, before)) in properties(&self.bus).await?.into_iter().zip(before) {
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
        match (last.state == State::Alert, reading.state == State::Alert) {
            (false, true) => Warning::warning_high_alarm_asserted(&emitter, self.shown.percent()).await,
            (true, false) => Warning::warning_high_alarm_deasserted(&emitter, self.shown.percent()).await,
            _ => Ok(()),
        }
    }
}
