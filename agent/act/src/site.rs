//! A cluster file put to work: its drivers, its time limits, its state folder and a clock.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, thread};

use jiff::{SignedDuration, Timestamp};
use plimsoll_data::{Cluster, ClusterError};
use plimsoll_drivers::agents::{Agents, LiveAgents};
use plimsoll_drivers::{hypervisor, switch};
use plimsoll_site::{Clock, DriverError, Examine, Hypervisor, Power, Survey, is_same_machine};

use crate::advice::Memory;
use crate::ledger::Folder;
use crate::plan::HostState;
use crate::state::State;
use crate::{ApplyError, FileError};

/// Makes a host's switch when it is needed, so that planning reads no BMC password and one bad file hinders one host.
pub(crate) type Switches = Box<dyn Fn(&str) -> Result<Box<dyn Power>, DriverError> + Send + Sync>;

/// Everything needed to look at a live cluster and to act on it.
pub struct Site {
    pub(crate) path: PathBuf,
    /// Whether `path` can be read again. A simulated cluster has no file.
    pub(crate) is_from_file: bool,
    pub(crate) cluster: Cluster,
    pub(crate) limits: Limits,
    pub(crate) folder: Folder,
    /// The name of the machine that we run on.
    pub(crate) machine: String,
    pub(crate) hypervisor: Box<dyn Hypervisor + Send>,
    /// Why the hypervisor's driver could not be set up.
    pub(crate) unreachable: Option<String>,
    pub(crate) switch: Switches,
    pub(crate) agents: Box<dyn Agents + Send>,
    pub(crate) history: RefCell<Memory>,
    pub(crate) clock: Box<dyn Clock + Send>,
}

/// A cluster file that does not lead to a live cluster.
#[derive(Debug, thiserror::Error)]
pub enum SiteError {
    /// It is no valid cluster file.
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    /// It cannot be found.
    #[error(transparent)]
    File(#[from] FileError),
    /// Its token, address or CA cannot be used.
    #[error(transparent)]
    Driver(#[from] DriverError),
}

/// The time limits of `[acting]`, and the cool-down.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) plan_age: SignedDuration,
    pub(crate) moving: SignedDuration,
    pub(crate) power: SignedDuration,
    pub(crate) settle: SignedDuration,
    pub(crate) quarantine: SignedDuration,
    pub(crate) cooldown: SignedDuration,
    pub(crate) request: Duration,
}

impl Limits {
    pub(crate) fn of(cluster: &Cluster) -> Self {
        let acting = &cluster.acting;
        Self {
            plan_age: minutes(acting.plan_minutes),
            moving: minutes(acting.move_minutes),
            power: minutes(acting.power_minutes),
            settle: SignedDuration::from_secs_f64(acting.settle_seconds),
            quarantine: minutes(acting.quarantine_hours * 60.0),
            cooldown: minutes(cluster.rules.cooldown_minutes),
            request: acting.request_timeout(),
        }
    }
}

fn minutes(minutes: f64) -> SignedDuration {
    SignedDuration::from_millis((minutes * 60_000.0).round() as i64)
}

struct SystemClock(Instant);

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn steady(&self) -> Duration {
        self.0.elapsed()
    }

    fn sleep(&self, duration: Duration) {
        thread::sleep(duration);
    }
}

impl Site {
    /// Reads a cluster file and sets up its drivers. It makes no request.
    pub fn open(path: &Path) -> Result<Self, SiteError> {
        let path = resolve(path)?;
        let cluster = plimsoll_drivers::load(&path)?;
        let hypervisor = hypervisor(&cluster)?;
        Ok(Self::live(&path, cluster, hypervisor))
    }

    pub(crate) fn live(path: &Path, cluster: Cluster, hypervisor: Box<dyn Hypervisor + Send>) -> Self {
        let (limits, keys, home) = (Limits::of(&cluster), cluster.clone(), path.with_file_name(""));
        Self {
            folder: Folder::on_disk(state_dir(path, &cluster)),
            machine: gethostname::gethostname().to_string_lossy().into_owned(),
            hypervisor,
            unreachable: None,
            switch: Box::new(move |host| switch(&keys, host, &home)),
            agents: Box::new(LiveAgents::new(&cluster)),
            history: RefCell::default(),
            clock: Box::new(SystemClock(Instant::now())),
            path: path.into(),
            is_from_file: true,
            cluster,
            limits,
        }
    }

    /// The time by this site's clock.
    #[must_use]
    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// The folder of the state and the decision log.
    #[must_use]
    pub fn state_dir(&self) -> &Path {
        &self.folder.path
    }

    /// The folder in which the pilot keeps the history of hosts that have no agent.
    #[must_use]
    pub fn history_folder(&self) -> PathBuf {
        self.folder.path.join("history")
    }

    /// The cluster file.
    #[must_use]
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// How many hosts to ask at once. A simulated cluster is asked in turn, so that a seed gives one history.
    pub(crate) fn threads(&self) -> usize {
        if self.is_from_file { 16 } else { 1 }
    }

    pub(crate) fn require_host(&self, name: &str) -> Result<(), ApplyError> {
        self.cluster.require_host(name).map(drop).map_err(ApplyError::Request)
    }

    /// Looks at the cluster, and brings `state` up to date with it.
    pub(crate) fn survey(&self, examine: Examine, state: &mut State) -> Result<Survey, DriverError> {
        let mut survey = self.hypervisor.survey(examine, &state.sleeping_hardware())?;
        state.catch_up(&survey, &self.limits, self.clock.now());
        // A hypervisor may list the stopped guests of a silent host as unknown.
        // We saw ours empty before they went down.
        survey.guests.retain(|guest| !state.sleepers.contains_key(&guest.host));
        for guest in &mut survey.guests {
            if let Some(hold) = state.quarantine.get(&guest.id) {
                guest.stuck = Some(format!("it is quarantined {hold}"));
            }
            for (host, hold) in state.barred_targets.iter().filter(|(host, _)| **host != guest.host) {
                guest.barred.entry(host.clone()).or_insert_with(|| format!("{host} takes no VM {hold}"));
            }
        }
        Ok(survey)
    }

    pub(crate) fn host_state(&self, host: &str, survey: &Survey, state: &State) -> HostState {
        state.host(survey, host, self.boot_limit(host), self.clock.now())
    }

    /// The longest that a host may take to answer after power-on.
    pub(crate) fn boot_limit(&self, host: &str) -> SignedDuration {
        self.limits.power + minutes(self.cluster.host(host).map_or(0.0, |host| host.boot_minutes()))
    }

    /// Whether the cluster file says so, or `maintenance enter`, or a drain that was applied.
    pub(crate) fn in_maintenance(&self, host: &str, state: &State) -> bool {
        state.orders.maintenance.contains_key(host) || self.cluster.host(host).is_some_and(|host| host.maintenance)
    }

    pub(crate) fn wake_delay(&self, host: &str) -> Option<SignedDuration> {
        self.cluster.host(host)?.wake_after_minutes.map(minutes)
    }

    /// Why a host may not be switched off however empty it is, for the reasons that only live operation knows.
    pub(crate) fn must_stay_on(&self, host: &str, survey: &Survey, state: &State) -> Option<String> {
        let mut in_service = self.cluster.hosts.iter().filter(|other| !self.in_maintenance(&other.name, state));
        let mut routes = state.handovers.values().map(|handover| &handover.route);
        if self.cluster.host(host).is_none_or(|host| host.power.is_none()) {
            Some("it has no [host.power]".into())
        } else if self.in_maintenance(host, state) {
            Some("it is in maintenance".into())
        } else if self.runs_on(host, survey) {
            Some("Plimsoll runs on it".into())
        } else if let Some(duty) = survey.duties.get(host) {
            Some(duty.clone())
        } else if let Some(until) = state.all_on_until {
            Some(format!("`plimsoll wake` keeps every host on until {until:.0}"))
        } else if let Some(hold) = state.kept_on.get(host) {
            Some(format!("it is kept on {hold}"))
        } else if let Some(guest) = survey.guests.iter().find(|guest| guest.migrating) {
            Some(format!("{} is migrating", guest.name))
        } else if let Some(route) = routes.find(|route| route.from == host || route.to == host) {
            Some(format!("the move of {} to {} is not settled", route.name, route.to))
        } else {
            let lost = in_service.find(|other| self.host_state(&other.name, survey, state) == HostState::Unknown)?;
            Some(format!("{} is unknown, and its VMs may need room", lost.name))
        }
    }

    fn runs_on(&self, host: &str, survey: &Survey) -> bool {
        let keys = plimsoll_drivers::platform(&self.cluster).zip(self.cluster.host(host));
        let is_local = keys.is_some_and(|(platform, host)| platform.is_local(host));
        let says_so = survey.up(host).is_some_and(|hardware| is_same_machine(&hardware.hostname, &self.machine));
        is_same_machine(host, &self.machine)
            || self.cluster.acting.runs_on.as_ref().map_or(is_local || says_so, |own| own == host)
    }

    /// Asks `probe`, at growing intervals, until it has an answer or `limit` has passed. It asks at least once,
    /// and tells how long it has waited.
    pub(crate) fn poll<T>(
        &self,
        limit: SignedDuration,
        mut probe: impl FnMut(SignedDuration) -> Option<T>,
    ) -> Option<T> {
        let (start, mut pause) = (self.clock.steady(), Duration::from_millis(50));
        loop {
            let waited = self.since(start);
            let answer = probe(waited);
            if answer.is_some() || waited >= limit {
                return answer;
            }
            self.clock.sleep(pause);
            pause = pause.mul_f32(1.5).min(Duration::from_secs(3));
        }
    }

    /// The time that has passed since a reading of [`Clock::steady`].
    pub(crate) fn since(&self, start: Duration) -> SignedDuration {
        self.clock.steady().saturating_sub(start).try_into().unwrap_or(SignedDuration::MAX)
    }
}

/// Every spelling of the path must lead to the same state and the same lock.
pub(crate) fn resolve(path: &Path) -> Result<PathBuf, FileError> {
    fs::canonicalize(path).map_err(FileError::opening(path))
}

pub(crate) fn state_dir(path: &Path, cluster: &Cluster) -> PathBuf {
    cluster.acting.state_dir.clone().unwrap_or_else(|| path.with_extension("state"))
}
