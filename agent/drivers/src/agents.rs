//! The hosts' agents: the history and models that planning reads from them, the hand-over after a move, and the
//! wake delay before a shutdown.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use plimsoll_core::units::Slot;
use plimsoll_data::cluster::drivers;
use plimsoll_data::{Cluster, HISTORY_DAYS};
use plimsoll_host::api::{Client, HostState, VmRecord};
use plimsoll_http::{ClientError, Trust};
use plimsoll_site::{Cause, DriverError, Route};

use crate::rest;

/// Two weeks of one-minute steps. Only a test has shorter ones.
const MOST_STEPS: u32 = 20_160;

/// What is asked of the agents.
pub trait Agents: Sync {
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
pub struct Report {
    pub state: HostState,
    pub records: Vec<VmRecord>,
}

/// The agents that a cluster file names.
pub struct LiveAgents {
    keys: BTreeMap<String, drivers::Agent>,
}

fn failed(error: ClientError) -> DriverError {
    DriverError::Unconfirmed(match error {
        ClientError::Unreachable { peer, reason } => {
            Cause::Unreachable { request: format!("no answer from {peer}"), said: reason }
        }
        ClientError::Untrusted { peer, reason } => {
            Cause::Certificate { request: format!("no answer from {peer}"), said: reason }
        }
        ClientError::Refused { peer, status, reason } => {
            Cause::Status { request: peer, status: status.as_u16(), said: reason }
        }
        ClientError::Unreadable { peer, reason } => Cause::Unreadable { request: peer, said: reason },
    })
}

impl LiveAgents {
    pub fn new(cluster: &Cluster) -> Self {
        let keys = cluster.hosts.iter().filter_map(|host| Some((host.name.clone(), host.agent.clone()?)));
        Self { keys: keys.collect() }
    }
}

/// A client of the agent that these keys describe.
pub fn client(keys: &drivers::Agent) -> Result<Client, DriverError> {
    let token = rest::secret(keys.token_file.as_deref(), keys.token_env.as_deref())?;
    let pins = rest::pins(&keys.fingerprint)?;
    Client::trusting(&keys.url, token, Trust { ca_file: keys.ca_file.as_deref(), pins: &pins }).map_err(rest::unusable)
}

impl Agents for LiveAgents {
    fn read(&self, host: &str, vms: &[(&str, Option<Slot>)], now: Timestamp) -> Option<Result<Report, DriverError>> {
        let read = |keys| {
            let client = client(keys)?;
            let state = client.host().map_err(failed)?;
            let oldest =
                Slot(plimsoll_data::slot_at(now, state.step_seconds).0.saturating_sub(window(state.step_seconds)));
            let records = vms.iter().filter_map(|(id, since)| client.vm(id, (*since).max(Some(oldest))).transpose());
            let records = records.collect::<Result<_, _>>().map_err(failed)?;
            Ok(Report { state, records })
        };
        self.keys.get(host).map(read)
    }

    fn hand_over(&self, route: &Route) -> Result<bool, DriverError> {
        let (Some(from), Some(to)) = (self.keys.get(&route.from), self.keys.get(&route.to)) else { return Ok(false) };
        let Some(record) = client(from)?.vm(&route.vm, None).map_err(failed)? else { return Ok(false) };
        client(to)?.hand_over(&record).map_err(failed)?;
        Ok(true)
    }

    fn set_wake(&self, host: &str, delay: Option<SignedDuration>) -> Result<(), DriverError> {
        let keys = self.keys.get(host).ok_or_else(|| DriverError::refused(format!("{host} has no [host.agent]")))?;
        client(keys)?.set_wake(delay.map(SignedDuration::unsigned_abs)).map_err(failed)
    }

    fn accepts_changes(&self, host: &str) -> Result<(), DriverError> {
        self.keys.get(host).map_or(Ok(()), |keys| client(keys)?.try_token().map_err(failed))
    }
}

/// The steps of history that planning reads.
pub fn window(step_seconds: u32) -> u32 {
    (HISTORY_DAYS as u32 * 86_400 / step_seconds.max(1)).min(MOST_STEPS)
}
