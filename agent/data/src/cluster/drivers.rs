//! The keys of the cluster file that say how hosts are reached and switched. Secrets are named by file or variable,
//! and never stand in the cluster file itself.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::check::within;
use super::{Cluster, HostSpec};

/// `[acting]`: where state is kept, and how long things may take.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Acting {
    /// The folder of the journal and the decision log. Left out, it lies beside the cluster file.
    pub state_dir: Option<PathBuf>,
    /// The host that Plimsoll runs on, where host names do not tell. Empty if it runs on none of them.
    pub runs_on: Option<String>,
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

impl Default for Acting {
    fn default() -> Self {
        Self {
            state_dir: None,
            runs_on: None,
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

/// `[libvirt]`: how VMs move between libvirt hosts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Migration {
    /// The folders and storage pools that every host shares. A VM with a disk elsewhere stays put.
    pub shared_storage: Vec<PathBuf>,
    /// The bridges that every host has, for daemons that cannot list theirs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shared_bridges: Vec<String>,
    /// Further arguments of `virsh migrate`, such as `--tls`.
    pub migrate_flags: Vec<String>,
}

/// `[host.libvirt]`
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Libvirt {
    /// The connection URI, such as `qemu+ssh://h1/system`.
    pub uri: String,
    /// Where migration traffic to this host goes, if not where libvirt would send it.
    pub migrate_uri: Option<String>,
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

/// `[proxmox]`
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Proxmox {
    /// The base URL of any node, such as `https://pve1:8006`.
    pub url: String,
    /// The same for other nodes, which are used in turn when one does not answer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fallback_urls: Vec<String>,
    /// A file that holds `USER@REALM!ID=SECRET`.
    pub token_file: Option<PathBuf>,
    /// An environment variable that holds the same.
    pub token_env: Option<String>,
    /// The certificate of a private CA, in PEM.
    pub ca_file: Option<PathBuf>,
    /// The SHA-256 fingerprints of the nodes' certificates, which are then trusted alone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fingerprints: Vec<String>,
}

/// `[host.power]`, chosen by its `driver` key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "driver", rename_all = "snake_case", deny_unknown_fields)]
pub enum Power {
    /// The host's BMC.
    Redfish {
        /// The base URL of the BMC.
        url: String,
        /// The id of the host's system, where the service has several.
        system: Option<String>,
        /// The account to log in with.
        username: Option<String>,
        /// A file that holds its password.
        password_file: Option<PathBuf>,
        /// An environment variable that holds its password.
        password_env: Option<String>,
        /// The certificate of a private CA, in PEM.
        ca_file: Option<PathBuf>,
        /// The SHA-256 fingerprint of its certificate, which is then trusted alone.
        fingerprint: Option<String>,
    },
    /// Shutdown and Wake-on-LAN through `[proxmox]`.
    Proxmox {},
    /// The operator's own programs, each as a list of arguments.
    Command {
        /// Switches the host on. It may be run again while the host boots.
        on: Vec<String>,
        /// Shuts the host down gracefully.
        off: Vec<String>,
        /// Prints `on` or `off` as its last word.
        status: Option<Vec<String>>,
    },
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
    if let Some(Proxmox { token_file, token_env, .. }) = &cluster.proxmox {
        has_secret("token", token_file.is_some(), token_env.is_some())?;
    }
    // A block copied from another host and not edited would have one host switched off for another's emptiness.
    let mut owners = HashMap::new();
    for host in &cluster.hosts {
        check_host(host, cluster).map_err(|problem| format!("host {:?}: {problem}", host.name))?;
        for address in addresses(host) {
            if let Some(other) = owners.insert(address, &host.name) {
                return Err(format!("hosts {other:?} and {:?} have the same {}", host.name, address.0));
            }
        }
    }
    Ok(())
}

fn check_host(host: &HostSpec, cluster: &Cluster) -> Result<(), String> {
    within("wake_after_minutes", host.wake_after_minutes, 0.01..=43_200.0)?;
    if let Some(Agent { token_file, token_env, .. }) = &host.agent {
        has_secret("token", token_file.is_some(), token_env.is_some())?;
    }
    let problem = match &host.power {
        _ if host.libvirt.is_some() && cluster.proxmox.is_some() => "it cannot be under both libvirt and Proxmox",
        _ if host.wake_after_minutes.is_some() && host.agent.is_none() => "`wake_after_minutes` needs [host.agent]",
        Some(Power::Proxmox {}) if cluster.proxmox.is_none() => {
            "it is switched through Proxmox, but there is no [proxmox]"
        }
        Some(Power::Command { on, off, status }) if [on, off].into_iter().chain(status).any(Vec::is_empty) => {
            "`on`, `off` and `status` must each name a program"
        }
        Some(Power::Redfish { username, password_file, password_env, .. })
            if username.is_some() != has_secret("password", password_file.is_some(), password_env.is_some())? =>
        {
            "`username` goes together with `password_file` or `password_env`"
        }
        _ => return Ok(()),
    };
    Err(problem.into())
}

fn has_secret(kind: &str, file: bool, variable: bool) -> Result<bool, String> {
    if file && variable { Err(format!("give `{kind}_file` or `{kind}_env`, not both")) } else { Ok(file || variable) }
}

/// What only one host may have, each with its name.
fn addresses(host: &HostSpec) -> impl Iterator<Item = (&'static str, (&str, Option<&str>))> {
    let bmc = match &host.power {
        Some(Power::Redfish { url, system, .. }) => Some(("BMC", (url.trim_end_matches('/'), system.as_deref()))),
        _ => None,
    };
    let libvirt = host.libvirt.iter().map(|libvirt| ("libvirt URI", (&*libvirt.uri, None)));
    libvirt.chain(host.agent.iter().map(|agent| ("agent", (agent.url.trim_end_matches('/'), None)))).chain(bmc)
}

/// Makes relative paths start from `folder`, which holds the cluster file.
pub(super) fn anchor(cluster: &mut Cluster, folder: &Path) {
    let mut paths = vec![&mut cluster.acting.state_dir];
    if let Some(Proxmox { token_file, ca_file, .. }) = &mut cluster.proxmox {
        paths.extend([token_file, ca_file]);
    }
    for host in &mut cluster.hosts {
        if let Some(Agent { token_file, ca_file, .. }) = &mut host.agent {
            paths.extend([token_file, ca_file]);
        }
        if let Some(Power::Redfish { password_file, ca_file, .. }) = &mut host.power {
            paths.extend([password_file, ca_file]);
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
        let bmc = "power = { driver = 'redfish', url = 'https://bmc.invalid' }";
        for (text, cause) in [
            (host("a", bmc) + &host("b", bmc), "hosts \"a\" and \"b\" have the same BMC"),
            (host("a", "power = { driver = 'command', on = ['true'], off = [] }"), "must each name a program"),
            (host("a", "power = { driver = 'command', on = ['true'], off = 'true && true' }"), "expected a sequence"),
            (host("a", "power = { driver = 'redfish', url = 'x', username = 'root' }"), "goes together"),
            (host("a", "power = { driver = 'proxmox' }"), "there is no [proxmox]"),
            (host("a", "wake_after_minutes = 60"), "needs [host.agent]"),
            ("[acting]\nruns_on = 'b'\n".to_owned() + &host("a", ""), "not a [[host]]"),
            ("[acting]\nmove_minutes = nan".to_owned(), "must be between"),
        ] {
            let error = text.parse::<Cluster>().unwrap_err().to_string();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
