//! The hosts' agents: the history and models that planning reads from them, the hand-over after a move, and the
//! wake delay before a shutdown.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use plimsoll_core::units::Slot;
use plimsoll_data::Cluster;
use plimsoll_data::cluster::drivers;
use plimsoll_host::api::{Client, HostState, VmRecord};
use plimsoll_http::{ClientError, Secret, Trust};
use plimsoll_plan::HISTORY_DAYS;

use crate::DriverError;
use crate::hypervisor::Route;

/// Two weeks of one-minute steps. Only a test has shorter ones.
const MOST_STEPS: u32 = 20_160;

pub(crate) trait Agents: Sync {
    /// What a host's agent knows of these VMs, each from its slot on if one is given. `None` if it has no agent.
    fn read(&self, host: &str, vms: &[(&str, Option<Slot>)], now: Timestamp) -> Option<Result<Report, DriverError>>;

    /// Copies a VM's history and model along its route. False if there is nothing to copy, or no agent to take it.
    fn hand_over(&self, route: &Route) -> Result<bool, DriverError>;

    /// Has the host's controller wake it after `delay`, or calls that off.
    fn set_wake(&self, host: &str, delay: Option<SignedDuration>) -> Result<(), DriverError>;

    /// Whether the host's agent would take a hand-over or a wake delay from us. It changes nothing.
    fn accepts_changes(&self, _host: &str) -> Result<(), DriverError> {
        Ok(())
    }
}

/// One agent's answer.
pub(crate) struct Report {
    pub(crate) state: HostState,
    pub(crate) records: Vec<VmRecord>,
}

pub(crate) struct LiveAgents {
    keys: BTreeMap<String, drivers::Agent>,
}

impl From<ClientError> for DriverError {
    fn from(error: ClientError) -> Self {
        Self::Unconfirmed(error.to_string())
    }
}

impl LiveAgents {
    pub(crate) fn new(cluster: &Cluster) -> Self {
        let keys = cluster.hosts.iter().filter_map(|host| Some((host.name.clone(), host.agent.clone()?)));
        Self { keys: keys.collect() }
    }
}

/// A client of the agent that these keys describe.
pub fn client(keys: &drivers::Agent) -> Result<Client, DriverError> {
    let token = Secret::find(keys.token_file.as_deref(), keys.token_env.as_deref())?;
    let pins = crate::drivers::pins(&keys.fingerprint)?;
    Ok(Client::trusting(&keys.url, token, Trust { ca_file: keys.ca_file.as_deref(), pins: &pins })?)
}

impl Agents for LiveAgents {
    fn read(&self, host: &str, vms: &[(&str, Option<Slot>)], now: Timestamp) -> Option<Result<Report, DriverError>> {
        let read = |keys| {
            let client = client(keys)?;
            let state = client.host()?;
            let oldest =
                Slot(plimsoll_data::slot_at(now, state.step_seconds).0.saturating_sub(window(state.step_seconds)));
            let records = vms.iter().filter_map(|(id, since)| client.vm(id, (*since).max(Some(oldest))).transpose());
            let records = records.collect::<Result<_, _>>()?;
            Ok(Report { state, records })
        };
        self.keys.get(host).map(read)
    }

    fn hand_over(&self, route: &Route) -> Result<bool, DriverError> {
        let (Some(from), Some(to)) = (self.keys.get(&route.from), self.keys.get(&route.to)) else { return Ok(false) };
        let Some(record) = client(from)?.vm(&route.vm, None)? else { return Ok(false) };
        client(to)?.hand_over(&record)?;
        Ok(true)
    }

    fn set_wake(&self, host: &str, delay: Option<SignedDuration>) -> Result<(), DriverError> {
        let keys = self.keys.get(host).ok_or_else(|| DriverError::Refused(format!("{host} has no [host.agent]")))?;
        Ok(client(keys)?.set_wake(delay.map(SignedDuration::unsigned_abs))?)
    }

    fn accepts_changes(&self, host: &str) -> Result<(), DriverError> {
        self.keys.get(host).map_or(Ok(()), |keys| Ok(client(keys)?.try_token()?))
    }
}

/// The steps of history that planning reads.
pub(crate) fn window(step_seconds: u32) -> u32 {
    (HISTORY_DAYS as u32 * 86_400 / step_seconds.max(1)).min(MOST_STEPS)
}
