//! The keys of the cluster file that say how hosts are reached and switched. Secrets are named by file or variable,
//! and never stand in the cluster file itself.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Cluster;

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
    /// The certificate of a private CA, in PEM.
    pub ca_file: Option<PathBuf>,
}

/// `[proxmox]`
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Proxmox {
    /// The base URL of any node, such as `https://pve1:8006`.
    pub url: String,
    /// A file that holds `USER@REALM!ID=SECRET`.
    pub token_file: Option<PathBuf>,
    /// The certificate of a private CA, in PEM.
    pub ca_file: Option<PathBuf>,
}

/// `[host.power]`, chosen by its `driver` key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "driver", rename_all = "snake_case", deny_unknown_fields)]
pub enum Power {
    /// The host's BMC.
    Redfish {
        /// The base URL of the BMC.
        url: String,
        /// The account to log in with.
        username: Option<String>,
        /// A file that holds its password.
        password_file: Option<PathBuf>,
        /// The certificate of a private CA, in PEM.
        ca_file: Option<PathBuf>,
    },
    /// Shutdown and wake-on-LAN through `[proxmox]`.
    Proxmox {},
    /// The operator's own programs, each as a list of arguments.
    Command {
        /// Switches the host on.
        on: Vec<String>,
        /// Shuts the host down gracefully.
        off: Vec<String>,
    },
}

/// Checks the values that their types do not.
pub(super) fn check(cluster: &Cluster) -> Result<(), String> {
    for host in &cluster.hosts {
        match &host.power {
            Some(Power::Proxmox {}) if cluster.proxmox.is_none() => {
                return Err(format!("host {:?} is switched through Proxmox, but there is no [proxmox]", host.name));
            }
            Some(Power::Command { on, off }) if on.is_empty() || off.is_empty() => {
                return Err(format!("host {:?}: `on` and `off` must each name a program", host.name));
            }
            _ => {}
        }
    }
    Ok(())
}

/// Makes relative paths start from `folder`, which holds the cluster file.
pub(super) fn anchor(cluster: &mut Cluster, folder: &Path) {
    let mut paths = Vec::new();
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
