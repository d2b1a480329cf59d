//! D-Bus's standard interface for properties, in place of zbus's own. bmcweb reads a sensor with `GetAll("")`, which
//! sd-bus answers for every interface at once, and zbus refuses.

use std::collections::HashMap;

use zbus::{Connection, OwnedVariant, fdo, interface};

use super::sensor;

pub(super) type ByName = HashMap<String, OwnedVariant>;

/// Those of the sensor at this path.
pub(super) struct Properties(pub(super) String, pub(super) sensor::Shown);

#[interface(name = "org.freedesktop.DBus.Properties")]
impl Properties {
    async fn get_all(&self, interface_name: &str, #[zbus(connection)] bus: &Connection) -> fdo::Result<ByName> {
        // All of one reading, or a value could stand beside the word that there is none.
        let mut interfaces = loop {
            let reading = self.1.get();
            let interfaces = sensor::properties(bus, &self.0).await?;
            if self.1.get() == reading {
                break interfaces;
            }
        };
        interfaces.retain(|(name, _)| interface_name.is_empty() || name.as_str() == interface_name);
        if interfaces.is_empty() {
            return Err(fdo::Error::UnknownInterface(format!("the sensor has no interface {interface_name}")));
        }
        Ok(interfaces.into_iter().flat_map(|(_, properties)| properties).collect())
    }

    async fn get(
        &self,
        interface_name: &str,
        property_name: &str,
        #[zbus(connection)] bus: &Connection,
    ) -> fdo::Result<OwnedVariant> {
        let value = self.get_all(interface_name, bus).await?.remove(property_name);
        value.ok_or_else(|| fdo::Error::UnknownProperty(format!("the sensor has no property {property_name}")))
    }

    fn set(&self, _interface_name: &str, property_name: &str, _value: OwnedVariant) -> fdo::Result<()> {
        Err(fdo::Error::PropertyReadOnly(format!("{property_name} comes from the host's agent")))
    }
}
