//! The hosts' agents: the history and models that planning reads from them, the hand-over after a move, and the
//! wake delay before a shutdown.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use plimsoll_core::units::Slot;
use plimsoll_data::cluster::drivers;
use plimsoll_data::{Cluster, DEFAULT_STEP_SECONDS, Grid, Trace, Vm};
use plimsoll_net::api::{Client, ClientError, VmRecord};
use plimsoll_net::http::{Secret, Trust};

use crate::DriverError;
use crate::hypervisor::Route;

/// The steps of history that planning reads: 14 days at the usual step.
const WINDOW: u32 = 4032;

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
    pub(crate) step_seconds: u32,
    pub(crate) timezone: String,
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

fn client(keys: &drivers::Agent) -> Result<Client, DriverError> {
    let token = Secret::find(keys.token_file.as_deref(), keys.token_env.as_deref())?;
    let pins = crate::site::pins(&keys.fingerprint)?;
    Ok(Client::trusting(&keys.url, token, Trust { ca_file: keys.ca_file.as_deref(), pins: &pins })?)
}

impl Agents for LiveAgents {
    fn read(&self, host: &str, vms: &[(&str, Option<Slot>)], now: Timestamp) -> Option<Result<Report, DriverError>> {
        let read = |keys| {
            let client = client(keys)?;
            let state = client.host()?;
            let patience = SignedDuration::from_secs((3 * i64::from(state.step_seconds)).max(120));
            if let Some(last) = state.time.filter(|&last| now > last + patience) {
                return Err(DriverError::Unconfirmed(format!("its agent has measured nothing since {last}")));
            }
            let oldest = Slot(slot_at(now, state.step_seconds).saturating_sub(WINDOW));
            let records = vms.iter().filter_map(|(id, since)| client.vm(id, (*since).max(Some(oldest))).transpose());
            let records = records.collect::<Result<_, _>>()?;
            Ok(Report { step_seconds: state.step_seconds, timezone: state.timezone, records })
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

fn slot_at(time: Timestamp, step_seconds: u32) -> u32 {
    u32::try_from(time.as_second() / i64::from(step_seconds.max(1))).unwrap_or(0)
}

#[derive(Clone, Copy)]
pub(crate) enum Series {
    /// For risk. The agents' own figure is the best, since they saw who shared the host.
    Demand,
    /// For learning Ready, which demand already contains.
    UsageAndReady,
}

/// What the agents have told us so far, so that each later question asks only for what is new.
#[derive(Default)]
pub(crate) struct History {
    /// By id, each with the host that told us. Another host's agent is asked for everything again.
    records: BTreeMap<String, (String, VmRecord)>,
}

impl History {
    /// The first slot that we lack.
    pub(crate) fn since(&self, host: &str, id: &str) -> Option<Slot> {
        let (_, record) = self.records.get(id).filter(|(teller, _)| teller == host)?;
        // Until there is a model, older history may still arrive: by a late hand-over, or seeded from a trace.
        record.fitted.as_ref().and(record.samples.last()).map(|sample| Slot(sample.slot.0.saturating_add(1)))
    }

    pub(crate) fn add(&mut self, host: &str, mut record: VmRecord) {
        if let Some((_, old)) =
            self.records.remove(&record.id).filter(|(_, old)| old.step_seconds == record.step_seconds)
        {
            let first_new = record.samples.first().map(|sample| sample.slot);
            record
                .samples
                .splice(..0, old.samples.into_iter().filter(|old| first_new.is_none_or(|new| old.slot < new)));
        }
        record.samples.drain(..record.samples.len().saturating_sub(WINDOW as usize));
        self.records.insert(record.id.clone(), (host.to_owned(), record));
    }

    pub(crate) fn forget_all_but(&mut self, exists: impl Fn(&str) -> bool) {
        self.records.retain(|id, _| exists(id));
    }

    pub(crate) fn records(&self, step_seconds: u32) -> impl Iterator<Item = &VmRecord> {
        self.records.values().map(|(_, record)| record).filter(move |record| record.step_seconds == step_seconds)
    }

    /// The samples up to the latest one that is not in the future, with each VM as `series` makes it.
    pub(crate) fn trace(&self, step_seconds: Option<u32>, now: Timestamp, series: Series) -> Result<Trace, String> {
        let step = step_seconds.unwrap_or(DEFAULT_STEP_SECONDS);
        let present = slot_at(now, step);
        let slots = || self.records(step).flat_map(|record| &record.samples).map(|sample| sample.slot.0);
        let recent = || slots().filter(|slot| (present.saturating_sub(WINDOW)..=present).contains(slot));
        let (first, last) = (recent().min().unwrap_or(present), recent().max().unwrap_or(present));
        let grid = Grid::new(Slot(first), step, (last - first + 1) as usize).map_err(|error| error.to_string())?;
        let vms = self.records(step).map(|record| match series {
            Series::UsageAndReady => record.to_vm(grid, |sample| sample.usage),
            Series::Demand => Vm { ready: None, ..record.to_vm(grid, |sample| sample.demand) },
        });
        Trace::new(grid, vms.collect()).map_err(|error| error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_core::units::Cores;
    use plimsoll_data::Sample;

    use super::*;

    fn record(slots: std::ops::Range<u32>) -> VmRecord {
        let sample = |slot| Sample {
            slot: Slot(slot),
            usage: Cores::ZERO,
            demand: Cores::saturating(slot as f32),
            ready: None,
            memory_gib: None,
        };
        VmRecord {
            id: "a".into(),
            name: "a".into(),
            vcpus: Some(1),
            memory_gib: None,
            step_seconds: 300,
            timezone: "UTC".into(),
            fitted: None,
            samples: slots.map(sample).collect(),
        }
    }

    #[test]
    fn answers_join_into_one_series_without_repeats_or_the_future() {
        let mut history = History::default();
        history.add("h1", record(10..13));
        history.add("h2", record(12..17));
        let trace = history.trace(Some(300), Timestamp::from_second(14 * 300 + 20).unwrap(), Series::Demand).unwrap();
        assert_eq!((trace.grid().first(), &trace.vms()[0].usage[..]), (Slot(10), &[10.0, 11.0, 12.0, 13.0, 14.0][..]));
    }
}
