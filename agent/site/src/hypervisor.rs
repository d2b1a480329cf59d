//! What Plimsoll asks of a hypervisor: to list hosts and guests, to move a VM, and to say where it is.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::{Ailment, Culprit, DriverError, Finding, Hardware, Hazard, Intent, Survey};

/// What a kind of hypervisor can do, as far as that is known without asking one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Abilities {
    /// Its hosts need a majority of their votes to work.
    pub votes: bool,
    /// It keeps its guests' past load.
    pub keeps_history: bool,
    /// It gives guests tags and pools, which rules may select by.
    pub labels_guests: bool,
}

pub trait Hypervisor {
    /// Lists the cluster. `sleeping` stands in for hosts that cannot answer, when judging where a VM could run.
    fn survey(&self, examine: Examine, sleeping: &BTreeMap<String, Hardware>) -> Result<Survey, DriverError>;

    /// Whether a host answers.
    fn answers(&self, host: &str) -> Result<bool, DriverError>;

    /// The names of the guests on a host, from the host itself and from no cache.
    fn occupants(&self, host: &str) -> Result<Vec<String>, DriverError>;

    /// Starts a live migration. Returns the name of its task, where the hypervisor keeps one.
    fn start(&self, route: &Route) -> Result<Option<String>, DriverError>;

    /// What has become of the request.
    fn task(&self, route: &Route, task: Option<&str>) -> Result<Task, DriverError>;

    /// Where the VM is, whatever its task says.
    fn locate(&self, route: &Route) -> Result<Whereabouts, DriverError>;

    /// Calls off a migration that takes too long, where that is safe.
    fn abandon(&self, route: &Route);

    /// Gives a VM that has landed what the migration does not carry, such as its autostart. It is safe to repeat.
    fn complete(&self, _route: &Route, _task: Option<&str>) -> Result<(), DriverError> {
        Ok(())
    }

    /// Whose fault it is that a move failed with these words.
    fn culprit(&self, _route: &Route, _reason: &str) -> Culprit {
        Culprit::Unknown
    }

    /// What the cluster's own storage would lose if `leaving` went down, while `others` may be down too.
    fn hazards(&self, _leaving: &[String], _others: &[String]) -> Result<Vec<Hazard>, DriverError> {
        Ok(Vec::new())
    }

    /// What is amiss with the storage, the failover and the replicas of these hosts, which answer.
    fn ailments(&self, _hosts: &[String]) -> Result<Vec<Ailment>, DriverError> {
        Ok(Vec::new())
    }

    /// Whether the cluster would copy this host's data elsewhere during a reboot, and we may tell it not to.
    fn may_hold_recovery(&self, _host: &str) -> Result<bool, DriverError> {
        Ok(false)
    }

    /// Tells it not to, or ends that.
    fn hold_recovery(&self, _is_held: bool) -> Result<(), DriverError> {
        Ok(())
    }

    /// Puts an empty host in the hypervisor's own maintenance mode, if a reboot calls for that, or takes it out.
    fn seal(&self, _host: &str, _is_sealed: bool) -> Result<(), DriverError> {
        Ok(())
    }

    /// The seconds since a host booted, if the hypervisor tells.
    fn uptime(&self, _host: &str) -> Option<u64> {
        None
    }

    /// Tries every address, host and right that `intent` needs. It changes nothing.
    fn check(&self, intent: Intent) -> Vec<Finding> {
        let problem = |host| match self.answers(host) {
            Ok(answers) => (!answers).then(|| "it does not answer".to_owned()),
            Err(error) => Some(error.to_string()),
        };
        let remedy = "see that it is on, and can be reached from here";
        intent
            .hosts
            .iter()
            .map(|host| Finding::new(format!("the hypervisor on {host}"), problem(host), remedy))
            .collect()
    }
}

/// How closely to look. A guest's obstacles and a host's duties can each cost several requests.
#[derive(Clone, Copy, Debug)]
pub enum Examine<'a> {
    All,
    /// What stands in the way of one move. Hosts other than its two ends may be left out.
    Move(&'a Route),
    /// What a shutdown depends on: this host's duties, and where every guest could run without it.
    Host(&'a str),
    /// These hosts are listed, and the others may be left out.
    Only(&'a [&'a str]),
    /// Every host is listed.
    None,
}

impl Examine<'_> {
    pub fn vm(self, id: &str) -> bool {
        matches!(self, Self::All | Self::Host(_)) || matches!(self, Self::Move(route) if route.vm == id)
    }

    /// Whether any guest or host is examined.
    pub fn is_close(self) -> bool {
        !matches!(self, Self::Only(_) | Self::None)
    }

    pub fn host(self, name: &str) -> bool {
        matches!(self, Self::All) || matches!(self, Self::Host(one) if one == name)
    }

    /// Whether the host must be asked at all.
    pub fn lists(self, name: &str) -> bool {
        match self {
            Self::Move(route) => route.from == name || route.to == name,
            Self::Only(names) => names.contains(&name),
            Self::All | Self::Host(_) | Self::None => true,
        }
    }
}

/// A VM's way from one host to another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Route {
    /// The VM's id.
    pub vm: String,
    /// The VM's name.
    pub name: String,
    /// The host that it leaves.
    pub from: String,
    /// The host that it goes to.
    pub to: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Task {
    Running,
    /// It ended well, which for a guest under high availability may only mean that the move is queued.
    Ended,
    Failed(String),
    /// It was started by a run that has died, or never was.
    Lost,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Whereabouts {
    /// At rest on this host.
    On(String),
    Moving,
    /// Not running on any host that was asked.
    Gone,
}

/// Every host that a VM might be sent to, awake or asleep.
pub fn candidates(survey: &Survey, sleeping: &BTreeMap<String, Hardware>) -> BTreeMap<String, Hardware> {
    let remembered = |name: &String| {
        let mut hardware = sleeping.get(name)?.clone();
        hardware.offers.forget_failures();
        Some(hardware)
    };
    let hardware = |name: &String| survey.up(name).cloned().or_else(|| remembered(name));
    survey.hosts.keys().filter_map(|name| Some((name.clone(), hardware(name)?))).collect()
}

/// Whether two addresses agree, or two host names with or without their domain.
pub fn is_same_machine(a: &str, b: &str) -> bool {
    let short = |name: &str| name.split('.').next().unwrap_or_default().to_ascii_lowercase();
    match (a.parse::<IpAddr>(), b.parse::<IpAddr>()) {
        (Err(_), Err(_)) => !a.is_empty() && short(a) == short(b),
        (a, b) => a.ok() == b.ok(),
    }
}
