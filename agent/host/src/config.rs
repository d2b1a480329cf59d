//! The agent's configuration: a TOML file in which every key is optional, checked once and completed with defaults.

use std::env;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use plimsoll_core::sampler::MAX_STEPS;
use plimsoll_core::units::{Cores, Moment, Probability, Slot};
use plimsoll_data::{DEFAULT_STEP_SECONDS, Grid, Period};
use plimsoll_http::{Access, Secret, Tls};
use plimsoll_model::LEAST_SAMPLES;
use plimsoll_model::contention::Selection;
use plimsoll_store::refit::{self, Refit};
use serde::Deserialize;

use crate::link::Address;

const DEFAULT_FILE: &str = "/etc/plimsoll/agent.toml";
const DEFAULT_PORT: u16 = 9477;
const HOUR: u32 = 3600;
/// Ten weeks of the default step. It bounds the memory and the time of a fit.
const LONGEST_FIT: u32 = 20_160;

/// The file as it is written. `packaging/agent.toml` explains each key.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "version")]
    _version: Option<u32>,
    name: Option<String>,
    cores: Option<Cores>,
    own_load: Option<Cores>,
    timezone: Option<String>,
    pid_dirs: Option<Vec<PathBuf>>,
    proc_dir: Option<PathBuf>,
    state_dir: Option<PathBuf>,
    step: Option<Period>,
    retention: Option<Period>,
    fit_after: Option<Period>,
    fit_window: Option<Period>,
    refit_every: Option<Period>,
    regressors: Option<String>,
    horizon: Option<Period>,
    risk_limit: Option<Probability>,
    controller: Option<Address>,
    listen: Option<SocketAddr>,
    token_file: Option<PathBuf>,
    tls_certificate: Option<PathBuf>,
    tls_key: Option<PathBuf>,
}

/// A checked configuration.
#[derive(Clone, Debug)]
pub struct Config {
    pub(crate) name: String,
    pub(crate) cores: Option<Cores>,
    pub(crate) own_load: Option<Cores>,
    pub(crate) zone: TimeZone,
    pub(crate) pid_dirs: Vec<PathBuf>,
    pub(crate) proc_dir: PathBuf,
    pub(crate) state_dir: PathBuf,
    pub(crate) step_seconds: u32,
    pub(crate) retention_steps: u32,
    pub(crate) refit: Refit,
    pub(crate) regressors: Selection,
    pub(crate) horizon_steps: u32,
    pub(crate) risk_limit: Probability,
    pub(crate) controller: Option<Address>,
    listen: SocketAddr,
    token_file: Option<PathBuf>,
    tls: Option<Tls>,
}

impl Config {
    /// Reads `path`. Without one, reads `/etc/plimsoll/agent.toml` if there is such a file.
    pub fn load(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path.or(Some(Path::new(DEFAULT_FILE)).filter(|path| path.exists())) else {
            return Self::complete(File::default(), Path::new(""));
        };
        let file = plimsoll_data::load_toml(path)?;
        Self::complete(file, path.parent().unwrap_or(path)).with_context(|| path.display().to_string())
    }

    fn complete(file: File, folder: &Path) -> Result<Self> {
        let step = file.step.map_or(DEFAULT_STEP_SECONDS, Period::seconds);
        ensure!(HOUR.is_multiple_of(step), "`step` must divide an hour, as 1m, 5m and 15m do");
        let steps = |period: Option<Period>, default: u32| period.map_or(default, Period::seconds).div_ceil(step);

        let horizon_steps = steps(file.horizon, 900.min(step * MAX_STEPS as u32));
        let is_whole = file.horizon.is_none_or(|horizon| horizon.seconds().is_multiple_of(step));
        ensure!(is_whole && horizon_steps <= MAX_STEPS as u32, "`horizon` must be 1 to {MAX_STEPS} steps of {step} s");
        let retention_steps = steps(file.retention, refit::RETENTION_SECONDS);
        let fit_window_steps =
            steps(file.fit_window, refit::WINDOW_SECONDS.min(LONGEST_FIT * step)).min(retention_steps);
        ensure!(fit_window_steps <= LONGEST_FIT, "`fit_window` may be at most {LONGEST_FIT} steps of {step} s");
        let fit_after_steps =
            steps(file.fit_after, refit::AFTER_SECONDS.min(fit_window_steps * step)).max(LEAST_SAMPLES as u32);
        ensure!(
            fit_after_steps <= fit_window_steps,
            "`fit_window` and `retention` must hold `fit_after`: {fit_after_steps} steps"
        );
        ensure!(file.cores != Some(Cores::ZERO), "`cores` must be above 0");
        let risk_limit = file.risk_limit.unwrap_or(Probability::saturating(0.05));
        ensure!(risk_limit.get() > 0.0 && risk_limit.get() < 1.0, "`risk_limit` must be above 0 and below 1");

        let anchored = |path: PathBuf| folder.join(path);
        let tls = match (file.tls_certificate.map(anchored), file.tls_key.map(anchored)) {
            (Some(certificate), Some(key)) => Some(Tls { certificate, key }),
            (None, None) => None,
            _ => bail!("`tls_certificate` and `tls_key` go together"),
        };
        let regressors = match file.regressors.as_deref() {
            None => Selection::default(),
            Some(name @ ("default" | "paper")) => name.parse()?,
            Some(path) => Selection::load(&folder.join(path))?,
        };
        let zone =
            file.timezone.map_or_else(|| Ok(system_zone()), |name| TimeZone::get(&name)).context("`timezone`")?;
        let refit = Refit {
            step_seconds: step,
            zone: zone.clone(),
            window_steps: fit_window_steps,
            after_steps: fit_after_steps,
            every_steps: steps(file.refit_every, refit::EVERY_SECONDS),
        };
        Ok(Self {
            name: file.name.unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().into_owned()),
            cores: file.cores,
            own_load: file.own_load,
            zone,
            pid_dirs: file.pid_dirs.map_or_else(default_pid_dirs, |given| given.into_iter().map(anchored).collect()),
            proc_dir: file.proc_dir.map_or_else(|| "/proc".into(), anchored),
            state_dir: file.state_dir.map_or_else(default_state_dir, anchored),
            step_seconds: step,
            retention_steps,
            refit,
            regressors,
            horizon_steps,
            risk_limit,
            controller: file.controller.map(|address| address.anchored(anchored)),
            listen: file.listen.unwrap_or((Ipv4Addr::LOCALHOST, DEFAULT_PORT).into()),
            token_file: file.token_file.map(anchored),
            tls,
        })
    }

    /// The time between samples.
    pub fn step(&self) -> Duration {
        Duration::from_secs(self.step_seconds.into())
    }

    /// The zone that the VMs' days follow.
    pub fn zone(&self) -> &TimeZone {
        &self.zone
    }

    pub(crate) fn zone_name(&self) -> &str {
        self.zone.iana_name().unwrap_or("UTC")
    }

    /// One step as a grid, which knows its time.
    fn grid(&self, slot: Slot) -> Grid {
        Grid::new(slot, self.step_seconds, 1).expect("the step was checked, and the sampler bounds every slot")
    }

    pub(crate) fn moment(&self, slot: Slot) -> Moment {
        self.grid(slot).moment(0, &self.zone)
    }

    pub(crate) fn time(&self, slot: Slot) -> Timestamp {
        self.grid(slot).time(0)
    }

    /// After two hours without a sample, a VM's load is unknown.
    pub(crate) fn stale_steps(&self) -> u32 {
        plimsoll_data::stale_steps(self.step_seconds) as u32
    }

    /// Where to listen, with the token read from its file.
    pub fn access(&self) -> Result<Access> {
        Ok(Access {
            listen: self.listen,
            token: Secret::find(self.token_file.as_deref(), None)?,
            tls: self.tls.clone(),
        })
    }

    /// Reads the token, the certificate and the controller's key, and fails if the agent could not use one.
    pub fn check(&self) -> Result<()> {
        self.access()?.check()?;
        self.controller.as_ref().map(Address::key).transpose().context("`controller`")?;
        Ok(())
    }

    /// The URL at which the agent's own host reaches it, and the file of the token if reading there needs one.
    pub fn local_endpoint(&self) -> (String, Option<&Path>) {
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        let (ip, port) = (self.listen.ip(), self.listen.port());
        let address = if ip.is_unspecified() { format!("{}:{port}", self.name) } else { self.listen.to_string() };
        (format!("{scheme}://{address}"), self.token_file.as_deref().filter(|_| !ip.is_loopback()))
    }
}

/// A model records its zone by name, so a zone without one will not do.
fn system_zone() -> TimeZone {
    Some(TimeZone::system()).filter(|zone| zone.iana_name().is_some()).unwrap_or(TimeZone::UTC)
}

fn default_pid_dirs() -> Vec<PathBuf> {
    let session = env::var_os("XDG_RUNTIME_DIR").map(|runtime| Path::new(&runtime).join("libvirt/qemu/run"));
    ["/run/libvirt/qemu".into(), "/run/qemu-server".into()].into_iter().chain(session).collect()
}

/// The system's folder for root and for the service, and the user's own for anyone else.
fn default_state_dir() -> PathBuf {
    let is_system = rustix::process::geteuid().is_root() || env::var_os("STATE_DIRECTORY").is_some();
    let users =
        env::var_os("XDG_STATE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".local/state")));
    users.filter(|_| !is_system).unwrap_or_else(|| "/var/lib".into()).join("plimsoll")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Config> {
        Config::complete(plimsoll_data::from_toml(Path::new("agent.toml"), text)?, Path::new("/etc/plimsoll"))
    }

    #[test]
    fn every_key_of_the_example_works_and_shows_its_default() {
        let example = include_str!("../../../packaging/agent.toml");
        let keys =
            example.lines().filter_map(|line| line.strip_prefix('#')).filter(|line| !line.starts_with([' ', '#']));
        let (all, none) = (parse(&keys.collect::<Vec<_>>().join("\n")).unwrap(), parse(example).unwrap());
        let defaults = |c: &Config| {
            let periods =
                [c.step_seconds, c.retention_steps, c.refit.after_steps, c.refit.window_steps, c.refit.every_steps];
            (periods, c.horizon_steps, c.risk_limit, c.listen, c.proc_dir.clone(), c.pid_dirs[..2].to_vec())
        };
        assert_eq!(defaults(&all), defaults(&none));
        assert_eq!(all.token_file.unwrap(), Path::new("/etc/plimsoll/token"));
        let socket = parse("controller = 'unix:bmc.sock'").unwrap().controller;
        assert_eq!(socket, "unix:/etc/plimsoll/bmc.sock".parse().ok());
        assert!(none.listen.ip().is_loopback() && none.controller.is_none());
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, cause) in [
            ("\nretension = '7d'", "line 2: unknown key `retension`; did you mean `retention`?"),
            ("version = 2", "version 2"),
            ("step = '7m'", "`step` must divide an hour"),
            ("step = 300", "line 1"),
            ("horizon = '7m'", "`horizon` must be 1 to 16 steps"),
            ("horizon = '2h'", "`horizon` must be 1 to 16 steps"),
            ("risk_limit = 5", "between 0 and 1"),
            ("cores = nan", "between 0 and 4096"),
            ("cores = 0", "above 0"),
            ("retention = '1d'\nfit_after = '2d'", "`fit_after`"),
            ("timezone = 'Mars/Olympus'", "`timezone`"),
            ("tls_key = 'k'", "go together"),
            ("controller = '/dev/ttyS1'", "serial:"),
        ] {
            let message = format!("{:#}", parse(text).unwrap_err());
            assert!(message.contains(cause), "{text}: {message}");
        }
    }

    #[test]
    fn the_defaults_suit_any_step() {
        for step in ["1s", "10s", "1m", "15m", "1h"] {
            parse(&format!("step = '{step}'")).unwrap();
        }
    }
}
