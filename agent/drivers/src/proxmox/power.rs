//! Power through the Proxmox API: a node shuts itself down, and another wakes it with a Wake-on-LAN packet.

use std::path::Path;

use plimsoll_data::Cluster;
use plimsoll_data::cluster::HostSpec;
use plimsoll_site::{DriverError, LastCheck, Power, Reading};
use serde_json::Value;

use super::api::ProxmoxApi;
use super::keys;

struct ProxmoxPower {
    api: ProxmoxApi,
    node: String,
}

pub(super) fn open(cluster: &Cluster, host: &HostSpec, _: &Path) -> Result<Box<dyn Power>, DriverError> {
    Ok(Box::new(ProxmoxPower { api: keys::api(cluster, cluster.acting.request_timeout())?, node: host.name.clone() }))
}

impl Power for ProxmoxPower {
    fn read(&self) -> Result<Reading, DriverError> {
        Ok(Reading { may_repeat_shutdown: true, ..Reading::default() })
    }

    fn switch_on(&self, _: bool) -> Result<(), DriverError> {
        self.api.post::<Value>(&["nodes", &self.node, "wakeonlan"], &[]).map(drop)
    }

    fn rehearse(&self) -> Result<Reading, DriverError> {
        let node = self.node.as_str();
        let config: Value = self.api.get(&["nodes", node, "config"], &[]).map_err(DriverError::beforehand)?;
        if config.get("wakeonlan").is_none() {
            let advice = "it could not be woken again: give it an address with `pvenode config set --wakeonlan MAC`";
            return Err(DriverError::refused(advice));
        }
        self.read()
    }

    fn shut_down(&self, last_check: LastCheck) -> Result<(), DriverError> {
        self.rehearse()?;
        last_check()?;
        self.api.post::<Value>(&["nodes", &self.node, "status"], &[("command", "shutdown")]).map(drop)
    }
}
