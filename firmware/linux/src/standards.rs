//! The names and numbers under which the standards carry the link and show the sensor.

use std::num::NonZeroU16;

use plimsoll_bmc::ipmi::chunk::Commands;
use plimsoll_bmc::pldm::Identity;
use plimsoll_bmc::{EXAMPLE_ENTERPRISE, Name, Protocol, ipmi, mctp};

/// Each standard has a name of its own for what is `None`.
#[derive(Clone, Copy)]
pub(crate) struct Standards {
    pub(crate) name: Option<Name>,
    pub(crate) sensor_name: Option<Name>,
    pub(crate) enterprise: u32,
    pub(crate) ipmi_commands: Commands,
    pub(crate) ipmi_response_size: usize,
    pub(crate) ipmi_sensor: u8,
    pub(crate) pldm_sensor: NonZeroU16,
}

impl Default for Standards {
    fn default() -> Self {
        Self {
            name: None,
            sensor_name: None,
            enterprise: EXAMPLE_ENTERPRISE,
            ipmi_commands: Commands::DEFAULT,
            ipmi_response_size: 62,
            ipmi_sensor: 1,
            pldm_sensor: Identity::DEFAULT.sensor_id,
        }
    }
}

impl Standards {
    pub(crate) fn ipmi(self) -> Box<dyn Protocol> {
        let mut responder = ipmi::Responder::new(self.enterprise, self.ipmi_sensor);
        responder.set_name(self.sensor_name.unwrap_or(ipmi::DEFAULT_NAME));
        responder.set_commands(self.ipmi_commands);
        Box::new(ipmi::Terminal::new(responder, self.ipmi_response_size))
    }

    pub(crate) fn mctp(self) -> Box<dyn Protocol> {
        let mut responder = mctp::Responder::new(self.enterprise, [0; 16]);
        responder.set_identity(Identity {
            terminus_name: self.name.unwrap_or(Identity::DEFAULT.terminus_name),
            sensor_name: self.sensor_name.unwrap_or(Identity::DEFAULT.sensor_name),
            sensor_id: self.pldm_sensor,
            ..Identity::DEFAULT
        });
        Box::new(mctp::Serial::new(responder))
    }
}
