//! The two sensors of a BMC that carries Plimsoll's controller: the risk, and the load that the board measures.

use plimsoll_site::{DriverError, Vitals};
use serde_json::Value;

use super::{Redfish, items};

/// How the ids of the risk and of the load end, unless a vendor has named them. They are then `NAME` and `NAME_Load`.
const USUAL: [&str; 2] = ["CPU_Overflow_Risk", "CPU_Board_Load"];

fn links(list: &Value) -> impl Iterator<Item = &str> {
    items(list).filter_map(|member| member["@odata.id"].as_str()).map(|link| link.trim_end_matches('/'))
}

impl Redfish {
    /// A sensor that is missing or has no reading is unknown.
    pub(super) fn sensors(&self, system: &Value) -> Result<Vitals, DriverError> {
        let mut chassis: Vec<String> = links(&system["Links"]["Chassis"]).map(Into::into).collect();
        // Where one service has several systems, another's chassis would tell of another host.
        if chassis.is_empty() && self.system.is_none() {
            chassis.extend(links(&self.get("/redfish/v1/Chassis")?["Members"]).map(Into::into));
        }
        let mut sensors: Vec<String> = Vec::new();
        for link in chassis {
            if let Some(collection) = self.get(&link)?["Sensors"]["@odata.id"].as_str() {
                sensors.extend(links(&self.get(collection)?["Members"]).map(Into::into));
            }
        }
        let ends = self.sensor.as_ref().map_or(USUAL.map(String::from), |name| [name.clone(), format!("{name}_Load")]);
        let [risk, busy] = ends.map(|end| {
            let sensor = sensors.iter().find(|link| link.ends_with(&end)).map(|link| self.get(link)).transpose()?;
            Ok(sensor.and_then(|sensor| sensor["Reading"].as_f64()).map(|percent| percent as f32 / 100.0))
        });
        Ok(Vitals { power: None, busy: busy?, risk: risk? })
    }
}
