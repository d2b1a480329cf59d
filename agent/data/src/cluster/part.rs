//! One cluster of a file that holds several. Its address is the file's path with `#` and its name, as `all.toml#east`.

use std::path::{Path, PathBuf};

use super::{Cluster, Group};

/// The file of an address, and the cluster in it that is meant. A file may have a `#` in its own name.
pub fn split(address: &Path) -> (&Path, Option<&str>) {
    let text = address.to_str().filter(|_| !address.exists()).unwrap_or_default();
    let mut ways = text.match_indices('#').map(|(at, _)| (Path::new(&text[..at]), Some(&text[at + 1..])));
    ways.find(|(file, _)| file.is_file()).unwrap_or((address, None))
}

/// The address of one cluster of a file.
pub fn join(file: &Path, name: &str) -> PathBuf {
    let mut address = file.as_os_str().to_owned();
    address.extend(["#", name].map(std::ffi::OsStr::new));
    address.into()
}

impl Cluster {
    /// The file as if it held this cluster alone.
    ///
    /// # Errors
    /// A message, if it has no cluster of that name.
    pub fn part(&self, name: &str) -> Result<Self, String> {
        let mut part = self.merged(&[name.into()])?;
        part.hosts.retain(|host| host.cluster.as_deref() == Some(name));
        let is_ours = |host: &String| self.host(host).is_some_and(|host| host.cluster.as_deref() == Some(name));
        part.vms.retain(|vm| vm.host.as_ref().map_or(vm.cluster.as_deref().is_none_or(|its| its == name), is_ours));
        // A rule that names only other clusters' hosts says nothing here.
        part.host_rules.retain_mut(|Group { only_on, not_on, .. }| {
            only_on.retain(is_ours);
            not_on.retain(is_ours);
            !(only_on.is_empty() && not_on.is_empty())
        });
        Ok(part)
    }
}
