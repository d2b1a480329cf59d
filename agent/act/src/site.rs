//! A cluster file put to work: its drivers, its time limits, its state folder and a clock.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, thread};

use jiff::{SignedDuration, Timestamp};
use plimsoll_data::cluster::{HostSpec, part};
use plimsoll_data::{Cluster, ClusterError};
use plimsoll_drivers::agents::{Agents, LiveAgents};
use plimsoll_drivers::{hypervisor, switch};
use plimsoll_site::{
    Boot, Clock, DriverError, Examine, Hypervisor, Limits, Power, Standing, Survey, Vitals, is_same_machine, minutes,
};

use crate::advice::Memory;
use crate::ledger::Folder;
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
    /// It holds several clusters, of which this is the first.
    #[error("the file holds several clusters, and each is acted on by itself; name one, as in --cluster '{}'", .0.display())]
    Several(PathBuf),
    /// Its token, address or CA cannot be used.
    #[error(transparent)]
    Driver(#[from] DriverError),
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

    fn boot(&self) -> Option<Boot> {
        let seconds = fs::read_to_string("/proc/uptime").ok()?.split_once('.')?.0.parse().ok()?;
        let id = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?.trim().to_owned();
        Some(Boot { id, time: self.now() - SignedDuration::from_secs(seconds) })
    }
}

impl Site {
    /// Reads a cluster file and sets up its drivers. It makes no request.
    pub fn open(path: &Path) -> Result<Self, SiteError> {
        let path = resolve(path)?;
        let cluster = plimsoll_drivers::load(&path)?;
        if let [first, ..] = plimsoll_drivers::parts(&cluster)[..] {
            return Err(SiteError::Several(part::join(&path, first)));
        }
        let hypervisor = hypervisor(&cluster)?;
        Ok(Self::live(&path, cluster, hypervisor))
    }

    /// The address of each cluster of a file that is acted on by itself. For most files that is their own path.
    #[must_use]
    pub fn parts(path: &Path) -> Vec<PathBuf> {
        let cluster = Cluster::load(path).unwrap_or_else(|_| Cluster::salvage(path));
        let parts = Vec::from_iter(plimsoll_drivers::parts(&cluster).iter().map(|name| part::join(path, name)));
        if parts.is_empty() { vec![path.into()] } else { parts }
    }

    /// The one among them that has this host.
    #[must_use]
    pub fn part_with(path: &Path, host: &str) -> PathBuf {
        let has_it = |part: &PathBuf| Cluster::load(part).is_ok_and(|cluster| cluster.host(host).is_some());
        Self::parts(path).into_iter().find(has_it).unwrap_or(path.into())
    }

    pub(crate) fn live(path: &Path, cluster: Cluster, hypervisor: Box<dyn Hypervisor + Send>) -> Self {
        let limits = Limits::of(&cluster);
        let keys = cluster.clone();
        let home = part::split(path).0.with_file_name("");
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

    /// What a host's own board knows of it.
    pub fn vitals(&self, host: &str) -> Result<Vitals, DriverError> {
        (self.switch)(host)?.vitals()
    }

    /// How many hosts to ask at once. A simulated cluster is asked in turn, so that a seed gives one history.
    pub(crate) fn threads(&self) -> usize {
        if self.is_from_file { 16 } else { 1 }
    }

    pub(crate) fn require_host(&self, name: &str) -> Result<(), ApplyError> {
        self.cluster.require_host(name).map(drop).map_err(ApplyError::Request)
    }

    /// Looks at the cluster, and brings `state` up to date with it.
    pub(crate) fn survey(&self, examine: Examine, state: &mut Standing) -> Result<Survey, DriverError> {
        let mut survey = self.hypervisor.survey(examine, &state.sleeping_hardware())?;
        state.follow_clock(self.clock.boot());
        state.catch_up(&survey, &self.limits, self.clock.now());
        state.amend(&mut survey);
        Ok(survey)
    }

    /// Whether the cluster file says so, or `maintenance enter`, or a drain that was applied.
    pub(crate) fn in_maintenance(&self, host: &str, state: &Standing) -> bool {
        self.cluster.host(host).is_some_and(|host| state.maintenance(host).is_some())
    }

    pub(crate) fn wake_delay(&self, host: &str) -> Option<SignedDuration> {
        self.cluster.host(host)?.wake_after_minutes.map(minutes)
    }

    /// The hosts that may be the machine that we run on.
    pub(crate) fn own_hosts(&self, survey: Option<&Survey>) -> Vec<String> {
        self.cluster.hosts.iter().filter(|host| self.runs_on(host, survey)).map(|host| host.name.clone()).collect()
    }

    fn runs_on(&self, host: &HostSpec, survey: Option<&Survey>) -> bool {
        let is_local = plimsoll_drivers::platform(&self.cluster).is_some_and(|platform| platform.is_local(host));
        let hardware = survey.and_then(|survey| survey.up(&host.name));
        let says_so = hardware.is_some_and(|hardware| is_same_machine(&hardware.hostname, &self.machine));
        is_same_machine(&host.name, &self.machine)
            || self.cluster.acting.runs_on.as_ref().map_or(is_local || says_so, |own| *own == host.name)
    }

    /// Asks `probe`, at growing intervals, until it has an answer or `limit` has passed. It asks at least once,
    /// and tells how long it has waited.
    pub(crate) fn poll<T>(
        &self,
        limit: SignedDuration,
        mut probe: impl FnMut(SignedDuration) -> Option<T>,
    ) -> Option<T> {
        let start = self.clock.steady();
        let mut pause = Duration::from_millis(50);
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
    let (file, name) = part::split(path);
    let file = fs::canonicalize(file).map_err(FileError::opening(file))?;
    Ok(name.map_or(file.clone(), |name| part::join(&file, name)))
}

pub(crate) fn state_dir(path: &Path, cluster: &Cluster) -> PathBuf {
    let (file, name) = part::split(path);
    let whole = cluster.acting.state_dir.clone().unwrap_or_else(|| file.with_extension("state"));
    let safe = |byte: u8| {
        if byte.is_ascii_alphanumeric() || b"-_".contains(&byte) {
            char::from(byte).into()
        } else {
            format!("%{byte:02X}")
        }
    };
    name.map_or(whole.clone(), |name| whole.join(format!("cluster-{}", String::from_iter(name.bytes().map(safe)))))
}
