//! A host at its last step: what `GET /v1/host` answers, `/metrics` is made from, and `plimsoll status` shows.
//! `None`, or `null`, is unknown.

use std::collections::BTreeMap;
use std::iter::Sum;

use jiff::Timestamp;
use plimsoll_core::contention::Ready;
use plimsoll_core::units::{Cores, Probability};
use plimsoll_data::{Period, patience_seconds};
use serde::{Deserialize, Serialize};

/// `GET /v1/host`
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HostState {
    pub host: String,
    /// The agent's release.
    pub release: String,
    pub step_seconds: u32,
    /// An IANA name.
    pub timezone: String,
    /// The end of the last step. None until the first has ended.
    pub time: Option<Timestamp>,
    /// The machine's logical CPUs.
    pub cpus: u32,
    /// What the host uses for itself.
    pub own_load: Option<Cores>,
    /// What is left for VMs.
    pub capacity: Option<Cores>,
    /// The VMs' summed usage. Unknown if any VM's is.
    pub usage: Option<Cores>,
    /// The VMs' summed demand. Unknown if any VM's is.
    pub demand: Option<Cores>,
    pub horizon_seconds: u32,
    pub risk_limit: Probability,
    pub risk: Option<Risk>,
    /// Why the risk is unknown.
    pub risk_unknown: Option<String>,
    /// Whether `vms` lists every VM of the host. If not, an empty list does not mean an empty host.
    pub complete: bool,
    pub vms: Vec<VmState>,
    pub warnings: Warnings,
    pub controller: ControllerState,
    pub fits: FitState,
    pub store: StoreState,
    /// What needs an operator. Empty on a healthy host.
    pub problems: Vec<String>,
}

impl HostState {
    /// Whether the agent speaks of the present, and of all its VMs. If not, why.
    pub fn believable(&self, now: Timestamp) -> Result<(), String> {
        let Some(last) = self.time else { return Ok(()) };
        let ahead = last.as_second() - now.as_second();
        let patience = i64::from(patience_seconds(self.step_seconds));
        match ahead {
            _ if ahead < -patience => {
                Err(format!("its agent has measured nothing since {last}, or its clock is behind"))
            }
            _ if ahead > patience => Err(format!(
                "its agent's clock is {} ahead",
                Period::from_seconds(u32::try_from(ahead).unwrap_or(u32::MAX))
            )),
            _ if !self.complete => Err("its agent cannot see all its VMs".into()),
            _ => Ok(()),
        }
    }
}

/// The probability that demand exceeds capacity within the horizon.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Risk {
    pub probability: Probability,
    /// What the models said, before the host's correction from its own record.
    pub uncorrected: Probability,
    /// The sampling error of `uncorrected`.
    pub standard_error: f32,
    /// Whether `probability` is above the limit.
    pub alert: bool,
}

/// A VM that runs on the host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VmState {
    pub id: String,
    pub name: String,
    pub vcpus: u32,
    /// What it may take.
    pub memory_gib: Option<f64>,
    /// What it took on the host at the end of the last step.
    pub memory_used_gib: Option<f32>,
    pub usage: Option<Cores>,
    pub demand: Option<Cores>,
    pub ready: Option<Ready>,
    /// What the predictor made of the last step's usage, without reading its Ready.
    pub predicted_ready: Option<Ready>,
    /// When its model was fitted. None while it is costed cautiously.
    pub fitted: Option<Timestamp>,
    /// One entry for each step of the horizon. Empty if the VM is stale.
    pub forecast: Vec<Ahead>,
}

/// A VM's demand and Ready in a step to come.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ahead {
    /// From the end of the last step to the end of this one.
    pub seconds: u32,
    pub p50: Cores,
    pub p95: Cores,
    pub mean: Cores,
    pub ready: Option<Ready>,
}

/// Warnings given against overflows seen, for every step whose horizon has been observed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Warnings {
    /// Warning when risk is above the limit.
    pub risk: Tally,
    /// The simple rule: warning when the host is over capacity now.
    pub last_value: Tally,
    /// The sum of the risks stated. If they are true, it stays near the number of overflows.
    pub expected_overflows: f64,
}

impl Sum for Warnings {
    fn sum<I: Iterator<Item = Self>>(hosts: I) -> Self {
        let add = |a: Tally, b: Tally| Tally {
            caught: a.caught + b.caught,
            false_alarms: a.false_alarms + b.false_alarms,
            missed: a.missed + b.missed,
            quiet: a.quiet + b.quiet,
        };
        hosts.fold(Self::default(), |a, b| Self {
            risk: add(a.risk, b.risk),
            last_value: add(a.last_value, b.last_value),
            expected_overflows: a.expected_overflows + b.expected_overflows,
        })
    }
}

/// Steps, by whether a warning was given and whether an overflow followed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub caught: u64,
    pub false_alarms: u64,
    pub missed: u64,
    pub quiet: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ControllerState {
    /// None if no controller is configured.
    pub address: Option<String>,
    /// Whether the controller took the last step. If not, the agent computed the answer.
    pub answering: bool,
    /// What happened on the link since the agent started, by kind.
    pub events: BTreeMap<String, u64>,
    /// None unless the controller's board measures the host.
    #[serde(default)]
    pub watch: Option<WatchState>,
}

/// What the controller would say without this agent, as of the step before the last.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WatchState {
    /// How busy the board found the host's CPUs, in percent.
    pub utilization: Option<f32>,
    pub risk: Option<Probability>,
    /// Why the risk is unknown.
    pub risk_unknown: Option<String>,
}

/// Fits since the agent started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FitState {
    pub succeeded: u64,
    /// After these the VM kept the model that it had.
    pub failed: u64,
    /// VMs that are due for a fit.
    pub waiting: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoreState {
    /// Steps held in memory because they could not be written.
    pub unsaved_steps: usize,
    /// Steps that were given up when too many were held.
    pub lost_steps: u64,
}
