//! The plan file: the steps, the reasons for them, and the cluster as it was when they were chosen.
//! It names hosts and VMs, and holds no address, command or secret.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use plimsoll_core::contention::Ready;
use plimsoll_core::units::Probability;
use plimsoll_site::{Aim, Guest, PowerState, Route, one_line};
use serde::{Deserialize, Serialize};

use crate::Problem;
use crate::stored::{self, FileError, Stored};

/// What `plan` proposes and `apply` carries out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub(crate) version: u32,
    /// When the cluster was looked at.
    pub made: Timestamp,
    /// The cluster file that it was made from.
    pub cluster: PathBuf,
    /// The trace and models that the forecasts came from, if not from the agents.
    pub files: Option<Files>,
    /// The operator's ceiling on a host's risk.
    pub risk_limit: Probability,
    /// The span that its risks refer to, and the seed that they were sampled with. None is the usual ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sampling: Option<Sampling>,
    /// In the order in which they must happen.
    pub steps: Vec<Step>,
    /// What was asked for and cannot be had, such as a drain that is blocked.
    pub problems: Vec<Problem>,
    /// What else the operator should know.
    pub notes: Vec<String>,
    /// Every host of the cluster file.
    pub hosts: Vec<HostView>,
    /// The hosts that it drains. Applying it puts them in maintenance.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub drain: Vec<String>,
    /// The host that its packing empties, perhaps over several plans.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub emptying: Option<String>,
    /// What the cluster had in reserve before any step. A plan for several clusters has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reserve: Option<Reserve>,
}

/// Whether a host could fail, and how much room is left.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reserve {
    /// How many hosts may fail, by the cluster file.
    pub spare_hosts: u32,
    /// Why the others could not take over, if they could not.
    pub lack: Option<String>,
    /// By host, the guests for which the others would have no room.
    pub stranded: BTreeMap<String, Vec<String>>,
    /// By host, the guests that can run nowhere else.
    pub exempt: BTreeMap<String, Vec<String>>,
    /// The GiB for more guests, with the spares set aside. None if memory is no limit.
    pub memory_gib: Option<f64>,
    /// The cores above the present load, likewise.
    pub cores: f64,
    /// The hosts that are short of memory, by what they measure.
    pub short_of_memory: Vec<String>,
}

impl Reserve {
    /// The guests that would stay down if a host failed.
    #[must_use]
    pub fn lost_with(&self, host: &str) -> Vec<&str> {
        [&self.stranded, &self.exempt]
            .into_iter()
            .filter_map(|hosts| hosts.get(host))
            .flatten()
            .map(String::as_str)
            .collect()
    }

    /// The hosts for which there are any.
    #[must_use]
    pub fn weak_hosts(&self) -> Vec<&str> {
        let hosts = self.stranded.keys().chain(self.exempt.keys()).map(String::as_str);
        std::collections::BTreeSet::from_iter(hosts).into_iter().collect()
    }
}

impl Stored for Plan {
    const KIND: &str = "plan";
    const STATES_ITS_VERSION: bool = true;
}

/// How a plan's risks were worked out. The check before each step does the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sampling {
    /// The span that a risk refers to.
    pub horizon_minutes: u32,
    /// The seed of the planner's random numbers.
    pub seed: u32,
}

/// Where forecasts come from when there are no agents to ask.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Files {
    /// Recent history.
    pub trace: PathBuf,
    /// Models fitted to it, unless they were fitted for this plan.
    pub models: Option<PathBuf>,
}

/// A host as the plan found it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostView {
    /// Its name in the cluster file.
    pub name: String,
    /// Whether it could run VMs.
    pub state: PowerState,
    /// Its risk now, and after the last step.
    pub risk: Change,
    /// Why it is not emptied or switched off.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stays_on: Option<String>,
    /// Whether its hypervisor holds it in maintenance.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_held: bool,
    /// Its guests.
    pub vms: Vec<Resident>,
}

/// A guest as the plan found it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resident {
    /// Its stable id.
    pub id: String,
    /// Its name.
    pub name: String,
    /// Its virtual CPUs.
    pub vcpus: u32,
    /// Its allocated memory.
    pub memory_gib: f64,
    /// Why it stays put, if it must.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stays: Option<String>,
}

impl From<&Guest> for Resident {
    fn from(guest: &Guest) -> Self {
        let Guest { id, name, vcpus, memory_gib, stuck, .. } = guest.clone();
        Self { id, name, vcpus, memory_gib, stays: stuck.map(|obstacle| obstacle.to_string()) }
    }
}

/// A host's risk before and after. `None` is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// Before.
    pub before: Option<Probability>,
    /// After.
    pub after: Option<Probability>,
}

/// A VM's predicted CPU Ready on the host that it leaves and on the host that it goes to. `None` is unavailable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    /// Before.
    pub before: Option<Ready>,
    /// After.
    pub after: Option<Ready>,
}

/// One change to the cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum Step {
    /// Switch on a host that we switched off.
    Wake {
        /// The host.
        host: String,
        /// Why.
        reason: String,
        /// The same for a program.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        aim: Option<Aim>,
    },
    /// Migrate a VM live, or a container by a restart.
    Move {
        /// The VM and its two hosts.
        #[serde(flatten)]
        route: Route,
        /// The memory to copy.
        memory_gib: f64,
        /// The risk of the host that it leaves.
        from_risk: Change,
        /// The risk of the host that it goes to.
        to_risk: Change,
        /// How long the VM waits for a core.
        ready: Wait,
        /// Why.
        reason: String,
        /// The same for a program.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        aim: Option<Aim>,
    },
    /// Shut down an empty host.
    Sleep {
        /// The host.
        host: String,
        /// Why.
        reason: String,
        /// The same for a program.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        aim: Option<Aim>,
    },
}

impl Plan {
    /// Reads a plan file.
    pub fn load(path: &Path) -> Result<Self, FileError> {
        stored::decode(path, &stored::text(path).map_err(FileError::opening(path))?)
    }

    /// The same plan with its wakes alone, which wait for no approval and no pause.
    #[must_use]
    pub fn wakes(&self) -> Self {
        let steps = self.steps.iter().filter(|step| matches!(step, Step::Wake { .. })).cloned().collect();
        Self { steps, drain: Vec::new(), emptying: None, ..self.clone() }
    }

    /// Whether it moves a guest off a host.
    #[must_use]
    pub fn takes_from(&self, host: &str) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::Move { route, .. } if route.from == host))
    }

    /// Whether it leaves a drained host empty, or on its way there.
    #[must_use]
    pub fn empties(&self, host: &HostView) -> bool {
        // `max_moves` may put off some guests that can leave.
        let all_can_leave = host.vms.iter().all(|vm| vm.stays.is_none()) && self.takes_from(&host.name);
        host.state != PowerState::Unknown && (host.vms.is_empty() || all_can_leave)
    }

    /// Writes a plan file, atomically. It replaces an earlier plan, but no file that holds anything else.
    pub fn save(&self, path: &Path) -> Result<(), FileError> {
        if path.metadata().is_ok_and(|file| file.len() > 0) && Self::load(path).is_err() {
            return Err(FileError::Content {
                path: path.into(),
                problem: "this is not a plan, so it is not replaced".into(),
            });
        }
        stored::encode(self).and_then(|text| plimsoll_data::write_atomic(path, text)).map_err(FileError::Write)
    }
}

impl Step {
    /// `wake`, `move` or `sleep`.
    #[must_use]
    pub fn action(&self) -> &'static str {
        match self {
            Self::Wake { .. } => "wake",
            Self::Move { .. } => "move",
            Self::Sleep { .. } => "sleep",
        }
    }

    /// The step without its reasons.
    #[must_use]
    pub fn title(&self) -> String {
        one_line(&match self {
            Self::Wake { host, .. } => format!("wake {host}"),
            Self::Move { route, .. } => format!("move {} from {} to {}", route.name, route.from, route.to),
            Self::Sleep { host, .. } => format!("switch off {host}"),
        })
    }

    /// Why it is taken.
    #[must_use]
    pub fn reason(&self) -> &str {
        let (Self::Wake { reason, .. } | Self::Move { reason, .. } | Self::Sleep { reason, .. }) = self;
        reason
    }

    /// What it is for. None for a wake that a person asked for, and in a plan of release 0.2.
    #[must_use]
    pub fn aim(&self) -> Option<Aim> {
        let (Self::Wake { aim, .. } | Self::Move { aim, .. } | Self::Sleep { aim, .. }) = self;
        *aim
    }

    /// Whether it concerns the host of this name.
    #[must_use]
    pub fn touches(&self, name: &str) -> bool {
        match self {
            Self::Wake { host, .. } | Self::Sleep { host, .. } => host == name,
            Self::Move { route, .. } => route.from == name || route.to == name,
        }
    }
}

impl Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let why = match self {
            Self::Wake { reason, .. } | Self::Sleep { reason, .. } => reason.clone(),
            Self::Move { route: Route { from, to, .. }, memory_gib, from_risk, to_risk, ready, reason, .. } => {
                format!("{from}'s risk {from_risk}, {to}'s {to_risk}; Ready {ready}; {} ({reason})", size(*memory_gib))
            }
        };
        write!(f, "{}: {}", self.title(), one_line(&why))
    }
}

impl Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (before, after) = (percent(self.before), percent(self.after));
        match (self.before, self.after) {
            _ if before == after => write!(f, "stays {}{after}", if self.after.is_some() { "at " } else { "" }),
            (Some(a), Some(b)) => write!(f, "{} from {before} to {after}", if b < a { "falls" } else { "rises" }),
            _ => write!(f, "goes from {before} to {after}"),
        }
    }
}

impl Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [before, after] = [self.before, self.after].map(|ready| ready.map(|ready| format!("{:.1} %", ready.get())));
        match (before, after) {
            (Some(before), Some(after)) => write!(f, "{before} now and {after} after"),
            (Some(before), None) => write!(f, "{before} now and unavailable after"),
            (None, Some(after)) => write!(f, "unavailable now and {after} after"),
            (None, None) => f.write_str("unavailable"),
        }
    }
}

/// A risk as people read it, with a decimal only where it is small.
#[must_use]
pub fn percent(risk: Option<Probability>) -> String {
    let Some(percent) = risk.map(|risk| risk.get() * 100.0) else { return "unknown".into() };
    format!("{} %", if percent < 10.0 { (percent * 10.0).round() / 10.0 } else { percent.round() })
}

fn size(gib: f64) -> String {
    if gib < 1.0 { format!("{:.0} MiB", gib * 1024.0) } else { format!("{} GiB", (gib * 10.0).round() / 10.0) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/samples/plan-1.json");

    #[test]
    fn a_version_1_plan_reads_as_sentences() {
        let steps: Vec<String> = Plan::load(SAMPLE.as_ref()).unwrap().steps.iter().map(Step::to_string).collect();
        let moved = "move db-2 from h3 to h7: h3's risk falls from 18 % to 0 %, h7's rises from 0 % to 2.5 %; \
                     Ready 6.5 % now and 0.4 % after; 8 GiB";
        assert_eq!(steps, ["wake h7: it is needed", &format!("{moved} (h3 is at risk)"), "switch off h3: it is empty"]);
    }

    #[test]
    fn a_version_2_plan_keeps_its_drain() {
        let plan = Plan::load(SAMPLE.replace("plan-1", "plan-2").as_ref()).unwrap();
        assert_eq!((plan.steps.len(), plan.drain, plan.emptying), (3, vec!["h3".into()], Some("h3".into())));
    }

    #[test]
    fn a_newer_or_damaged_plan_is_refused() {
        let (folder, sample) = (tempfile::tempdir().unwrap(), std::fs::read_to_string(SAMPLE).unwrap());
        for (text, cause) in [
            (r#"{"version": 3, "steps": 7}"#, "this plan has version 3, and this release reads up to 2"),
            (&sample[..sample.len() / 2], "not a plan that Plimsoll wrote"),
            (&sample.replace("0.18", "18"), "between 0 and 1"),
        ] {
            let path = folder.path().join("plan.json");
            std::fs::write(&path, text).unwrap();
            let error = Plan::load(&path).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
