//! The host's CPU load from another service's sensor, such as one that reads it over PECI.

use anyhow::{Context, Result, anyhow};
use plimsoll_core::link::Utilization;
use zbus::names::OwnedBusName;
use zbus::{Connection, OwnedObjectPath, OwnedVariant};

use super::PROPERTIES;
use crate::load::Scale;

pub(super) struct LoadSensor {
    service: OwnedBusName,
    path: OwnedObjectPath,
    scale: Scale,
}

impl LoadSensor {
    /// From `SERVICE:PATH`.
    pub(super) fn named(text: &str, scale: Scale) -> Result<Self> {
        let parse = |(service, path): (&str, &str)| {
            Some(Self { service: service.try_into().ok()?, path: path.try_into().ok()?, scale })
        };
        text.rsplit_once(':').and_then(parse).with_context(|| format!("`{text}` is not a sensor's SERVICE:PATH"))
    }

    /// None while the sensor says NaN, as it does when the host is off.
    pub(super) async fn read(&self, bus: &Connection) -> Result<Option<Utilization>> {
        let arguments = ("xyz.openbmc_project.Sensor.Value", "Value");
        let reply = bus.call_method(Some(&self.service), &self.path, Some(PROPERTIES), "Get", &arguments).await;
        let value = reply.and_then(|reply| reply.body().deserialize::<OwnedVariant>());
        let value = value.map_err(|error| anyhow!("cannot read {}: {error}", self.path))?;
        let value = f64::try_from(value).ok().with_context(|| format!("{} holds no number", self.path))?;
        (!value.is_nan()).then(|| self.scale.utilization(value)).transpose()
    }
}
