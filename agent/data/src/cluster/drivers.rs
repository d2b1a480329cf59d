//! The keys of the cluster file that say how hosts are reached and switched. A driver's own are kept as they are, for
//! it to read. Secrets are named by file or variable, and never stand in the cluster file itself.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use toml::de::{DeTable, ValueDeserializer};
use toml::{Table, Value};

use super::check::within;
use super::{Cluster, HostSpec};
use crate::nearest;
use crate::toml_file::reworded;

/// `[acting]`: where state is kept, and how long things may take.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Acting {
    /// The folder of the journal and the decision log. Left out, it lies beside the cluster file.
    pub state_dir: Option<PathBuf>,
    /// The host that Plimsoll runs on, where host names do not tell. Empty if it runs on none of them.
    pub runs_on: Option<String>,
    /// Hosts of the hypervisor that this file leaves out on purpose, so that nothing asks to add them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignore_hosts: Vec<String>,
    /// How long a plan keeps.
    pub plan_minutes: f64,
    /// The longest that a move may take.
    pub move_minutes: f64,
    /// The longest that a shutdown may take, or a boot beyond the host's `boot_minutes`.
    pub power_minutes: f64,
    /// How long a request may show no effect before it counts as having had none.
    pub settle_seconds: f64,
    /// The longest that one request or power command may take.
    pub request_seconds: f64,
    /// How long a VM stays put after a failed move, and a host stays on after a failed shutdown.
    pub quarantine_hours: f64,
    /// The most moves that run at once.
    pub parallel_moves: u32,
    /// The most of those that one host sends or receives.
    pub parallel_moves_per_host: u32,
}

impl Acting {
    /// The longest that one request or power command may take.
    pub fn request_timeout(&self) -> Duration {
        Duration::from_secs_f64(self.request_seconds)
    }
}

impl Default for Acting {
    fn default() -> Self {
        Self {
            state_dir: None,
            runs_on: None,
            ignore_hosts: Vec::new(),
            plan_minutes: 15.0,
            move_minutes: 30.0,
            power_minutes: 10.0,
            settle_seconds: 60.0,
            request_seconds: 60.0,
            quarantine_hours: 24.0,
            parallel_moves: 1,
            parallel_moves_per_host: 1,
        }
    }
}

/// `[host.agent]`
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Agent {
    /// The base URL of the agent's API.
    pub url: String,
    /// A file that holds its token.
    pub token_file: Option<PathBuf>,
    /// An environment variable that holds its token.
    pub token_env: Option<String>,
    /// The certificate of a private CA, in PEM.
    pub ca_file: Option<PathBuf>,
    /// The SHA-256 fingerprint of its certificate, which is then trusted alone.
    pub fingerprint: Option<String>,
}

/// A table that belongs to a driver, which alone knows what it may hold. A key that ends in `_file` is a path.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Keys(Table);

/// Tables by the key of their driver.
pub type DriverTables = BTreeMap<String, Keys>;

impl Keys {
    /// The keys as their driver's own type.
    ///
    /// # Errors
    /// What is wrong with them, with the nearest key if one is unknown.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, String> {
        self.0.clone().try_into().map_err(|error| reworded(error.message()))
    }

    /// The value of a key, if that is text.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.as_str()
    }

    fn anchor(&mut self, folder: &Path) {
        for (_, value) in self.0.iter_mut().filter(|(key, _)| key.ends_with("_file")) {
            if let Value::String(path) = value {
                *path = folder.join(&path).to_string_lossy().into_owned();
            }
        }
    }
}

/// The keys of the file, and of a host, that are Plimsoll's own and could be written as a table.
pub(super) const OWN_TABLES: [&str; 11] = [
    "rules",
    "schedule",
    "costs",
    "acting",
    "host",
    "host_defaults",
    "vm",
    "affinity",
    "anti_affinity",
    "host_rule",
    "may_restart",
];
pub(super) const OWN_HOST_TABLES: [&str; 3] = ["watts", "agent", "power"];

/// Whether a table of this name is a driver's. One that is nearly one of `own` is a typing error.
pub(super) fn is_foreign(name: &str, own: &[&str]) -> bool {
    nearest(name, own.iter().copied()).is_none()
}

/// Takes the drivers' tables out of the file, or out of a host.
pub(super) fn take(table: &mut DeTable<'_>, own: &[&str]) -> Result<DriverTables, String> {
    let foreign = table.iter().filter(|(key, value)| value.get_ref().is_table() && is_foreign(key.get_ref(), own));
    let names: Vec<String> = foreign.map(|(key, _)| key.get_ref().to_string()).collect();
    let mut tables = DriverTables::new();
    for name in names {
        let Some(value) = table.remove(name.as_str()) else { continue };
        let keys = Keys::deserialize(ValueDeserializer::from(value)).map_err(|error| error.message().to_owned())?;
        tables.insert(name, keys);
    }
    Ok(tables)
}

/// Checks the values that their types do not.
pub(super) fn check(cluster: &Cluster) -> Result<(), String> {
    let acting = &cluster.acting;
    within("acting.plan_minutes", acting.plan_minutes, 0.001..=10_080.0)?;
    within("acting.move_minutes", acting.move_minutes, 0.001..=10_080.0)?;
    within("acting.power_minutes", acting.power_minutes, 0.001..=1440.0)?;
    within("acting.settle_seconds", acting.settle_seconds, 0.01..=3600.0)?;
    within("acting.request_seconds", acting.request_seconds, 0.1..=3600.0)?;
    within("acting.quarantine_hours", acting.quarantine_hours, 0.0..=8760.0)?;
    within("acting.parallel_moves", f64::from(acting.parallel_moves), 1.0..=64.0)?;
    within("acting.parallel_moves_per_host", f64::from(acting.parallel_moves_per_host), 1.0..=64.0)?;
    if let Some(own) = acting.runs_on.as_deref().filter(|own| !own.is_empty() && cluster.host(own).is_none()) {
        return Err(format!("`acting.runs_on` is {own:?}, which is not a [[host]]; write \"\" for none of them"));
    }
    let mut agents = Addresses::of("agent");
    for host in &cluster.hosts {
        check_host(host).map_err(|problem| format!("host {:?}: {problem}", host.name))?;
        if let Some(agent) = &host.agent {
            agents.claim(&agent.url, host)?;
        }
    }
    Ok(())
}

fn check_host(host: &HostSpec) -> Result<(), String> {
    within("wake_after_minutes", host.wake_after_minutes, 0.01..=43_200.0)?;
    match &host.agent {
        Some(agent) => has_secret("token", agent.token_file.is_some(), agent.token_env.is_some()).map(drop),
        None if host.wake_after_minutes.is_some() => Err("`wake_after_minutes` needs [host.agent]".into()),
        None => Ok(()),
    }
}

/// Whether a secret of this `kind` is named, by a file or by a variable.
///
/// # Errors
/// If it is named by both.
pub fn has_secret(kind: &str, file: bool, variable: bool) -> Result<bool, String> {
    if file && variable { Err(format!("give `{kind}_file` or `{kind}_env`, not both")) } else { Ok(file || variable) }
}

/// Addresses of one kind, each of which only one host may have. A block that was copied from another host and not
/// edited would have one host switched off for another's emptiness.
pub struct Addresses {
    kind: &'static str,
    owners: BTreeMap<String, String>,
}

impl Addresses {
    /// `kind` is what messages call one, such as `BMC`.
    pub fn of(kind: &'static str) -> Self {
        Self { kind, owners: BTreeMap::new() }
    }

    /// Gives an address to a host.
    ///
    /// # Errors
    /// If another host has it.
    pub fn claim(&mut self, address: &str, host: &HostSpec) -> Result<(), String> {
        match self.owners.insert(address.trim_end_matches('/').to_owned(), host.name.clone()) {
            Some(other) => Err(format!("hosts {other:?} and {:?} have the same {}", host.name, self.kind)),
            None => Ok(()),
        }
    }
}

/// Makes relative paths start from `folder`, which holds the cluster file.
pub(super) fn anchor(cluster: &mut Cluster, folder: &Path) {
    let mut paths = vec![&mut cluster.acting.state_dir];
    cluster.drivers.values_mut().for_each(|keys| keys.anchor(folder));
    for host in &mut cluster.hosts {
        host.drivers.values_mut().chain(&mut host.power).for_each(|keys| keys.anchor(folder));
        if let Some(Agent { token_file, ca_file, .. }) = &mut host.agent {
            paths.extend([token_file, ca_file]);
        }
    }
    for path in paths.into_iter().flatten() {
        *path = folder.join(&path);
    }
}

#[cfg(test)]
mod tests {
    use crate::Cluster;

    #[test]
    fn keys_that_cannot_work_are_refused_with_the_cause() {
        let host = |name, keys| format!("[[host]]\nname = '{name}'\ncores = 8\n{keys}\n");
        let agent = "agent.url = 'https://a.invalid'";
        for (text, cause) in [
            (host("a", agent) + &host("b", agent), "hosts \"a\" and \"b\" have the same agent"),
            (host("a", "agnet.url = 'x'"), "line 4: unknown key `agnet`; did you mean `agent`?"),
            ("[rule]\nquorum = true".to_owned(), "did you mean `rules`?"),
            (host("a", "wake_after_minutes = 60"), "needs [host.agent]"),
            ("[acting]\nruns_on = 'b'\n".to_owned() + &host("a", ""), "not a [[host]]"),
            ("[acting]\nmove_minutes = nan".to_owned(), "must be between"),
        ] {
            let error = text.parse::<Cluster>().unwrap_err().to_string();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
