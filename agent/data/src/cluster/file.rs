//! Reads and writes the cluster file.

use std::io;
use std::path::Path;
use std::str::FromStr;

use super::drivers::DriverTables;
use super::{Cluster, defaults, drivers};
use crate::toml_file::{from_edited_toml, read};
use crate::{TomlError, write_atomic};

/// A cluster file that cannot be used.
pub type ClusterError = TomlError;

impl Cluster {
    /// Reads and checks a cluster file, but for its drivers' tables, which the drivers' registry checks.
    /// Relative paths in it start from its folder.
    pub fn load(path: &Path) -> Result<Self, ClusterError> {
        let (path, part) = super::part::split(path);
        let mut cluster = Self::parse(path, &read(path)?)?;
        drivers::anchor(&mut cluster, path.parent().unwrap_or(path));
        part.map_or(Ok(cluster.clone()), |name| cluster.part(name).map_err(|problem| ClusterError::new(path, problem)))
    }

    fn parse(path: &Path, text: &str) -> Result<Self, ClusterError> {
        let mut of_file = DriverTables::new();
        let mut of_hosts = Vec::new();
        let mut cluster: Self = from_edited_toml(path, text, |file| {
            defaults::share(file)?;
            of_file = drivers::take(file, &drivers::OWN_TABLES)?;
            for host in defaults::hosts(file) {
                of_hosts.push(drivers::take(host, &drivers::OWN_HOST_TABLES)?);
            }
            Ok(())
        })?;
        cluster.drivers = of_file;
        cluster.hosts.iter_mut().zip(of_hosts).for_each(|(host, tables)| host.drivers = tables);
        cluster.check().map_err(|problem| TomlError::new(path, problem))?;
        Ok(cluster)
    }

    /// The text of the file, without the keys that have their default.
    pub fn to_toml(&self) -> io::Result<String> {
        toml::to_string(self).map_err(io::Error::other)
    }

    /// Replaces the file at `path`, atomically.
    pub fn save(&self, path: &Path) -> io::Result<()> {
        write_atomic(path, self.to_toml()?)
    }
}

impl FromStr for Cluster {
    type Err = ClusterError;

    fn from_str(text: &str) -> Result<Self, ClusterError> {
        Self::parse(Path::new("cluster file"), text)
    }
}
