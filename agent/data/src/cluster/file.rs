//! Reads and writes the cluster file.

use std::io;
use std::path::Path;
use std::str::FromStr;

use super::{Cluster, drivers};
use crate::{TomlError, from_toml, load_toml, write_atomic};

/// A cluster file that cannot be used.
pub type ClusterError = TomlError;

impl Cluster {
    /// Reads and checks a cluster file. Relative paths in it start from its folder.
    pub fn load(path: &Path) -> Result<Self, ClusterError> {
        let mut cluster = load_toml::<Self>(path)?.checked(path)?;
        drivers::anchor(&mut cluster, path.parent().unwrap_or(path));
        Ok(cluster)
    }

    fn checked(self, path: &Path) -> Result<Self, ClusterError> {
        self.check().map_err(|problem| TomlError::new(path, problem))?;
        Ok(self)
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
        let path = Path::new("cluster file");
        from_toml::<Self>(path, text)?.checked(path)
    }
}
