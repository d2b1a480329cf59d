//! A [`Site`] for `wake`, `pause` and `check` when the cluster file, or the way to the hypervisor, is broken.

use std::collections::BTreeMap;
use std::path::{self, Path};
use std::{fs, io};

use plimsoll_data::Cluster;
use plimsoll_data::cluster::part;
use plimsoll_site::{DriverError, Examine, Hardware, Hypervisor, Route, Survey, Task, Whereabouts};

use crate::ledger::Folder;
use crate::site::{self, Site, SiteError};

/// The hosts and drivers of the cluster file, as they were when it last served while a host slept.
const COPY: &str = "last-cluster.toml";

impl Site {
    /// As [`Site::open`], but a hypervisor that cannot be set up only fails each question that is put to it.
    pub fn open_anyway(path: &Path) -> Result<Self, SiteError> {
        let path = site::resolve(path)?;
        Ok(Self::anyway(&path, plimsoll_drivers::load(&path)?))
    }

    /// Good only for waking, and for the state folder. A broken file gives way to its last good copy, or else to what
    /// can be read of it. What is wrong with it is returned too.
    pub fn open_salvaged(path: &Path) -> Result<(Self, Option<SiteError>), SiteError> {
        let error = match Self::open_anyway(path) {
            Ok(site) => return Ok((site, None)),
            Err(error) => error,
        };
        let Some(path) = site::resolve(path).ok().or_else(|| path::absolute(path).ok()) else { return Err(error) };
        let remains = Cluster::salvage(part::split(&path).0);
        let folder = site::state_dir(&path, &remains);
        let mut cluster = match plimsoll_drivers::load(&folder.join(COPY)) {
            Ok(copy) => copy,
            Err(_) if remains.hosts.is_empty() || remains.check().is_err() => return Err(error),
            Err(_) => remains.clone(),
        };
        // The edit that broke the file may be the one that put a host in maintenance.
        for host in &mut cluster.hosts {
            host.maintenance |= remains.host(&host.name).is_some_and(|edited| edited.maintenance);
        }
        Ok((Self { folder: Folder::on_disk(folder), ..Self::anyway(&path, cluster) }, Some(error)))
    }

    pub(crate) fn anyway(path: &Path, cluster: Cluster) -> Self {
        match plimsoll_drivers::hypervisor(&cluster) {
            Ok(hypervisor) => Self::live(path, cluster, hypervisor),
            Err(error) => {
                let stand_in = Box::new(Unreachable(DriverError::refused(error.to_string())));
                Self { unreachable: Some(error.to_string()), ..Self::live(path, cluster, stand_in) }
            }
        }
    }

    /// Saves what `wake` needs of the cluster file, in case that breaks while a host sleeps.
    pub(crate) fn keep_a_copy(&self) {
        let path = self.folder.path.join(COPY);
        let keep = || -> io::Result<()> {
            let Cluster { acting, drivers, hosts, .. } = self.cluster.clone();
            let text = Cluster { acting, drivers, hosts, ..Cluster::default() }.to_toml()?;
            if fs::read_to_string(&path).is_ok_and(|kept| kept == text) {
                return Ok(());
            }
            plimsoll_data::private::write(&path, text)
        };
        if self.is_from_file
            && let Err(error) = keep()
        {
            tracing::warn!("no copy of the cluster file is kept for `plimsoll wake`: {error}");
        }
    }
}

struct Unreachable(DriverError);

impl Hypervisor for Unreachable {
    fn survey(&self, _: Examine, _: &BTreeMap<String, Hardware>) -> Result<Survey, DriverError> {
        Err(self.0.clone())
    }

    fn answers(&self, _: &str) -> Result<bool, DriverError> {
        Err(self.0.clone())
    }

    fn occupants(&self, _: &str) -> Result<Vec<String>, DriverError> {
        Err(self.0.clone())
    }

    fn start(&self, _: &Route) -> Result<Option<String>, DriverError> {
        Err(self.0.clone())
    }

    fn task(&self, _: &Route, _: Option<&str>) -> Result<Task, DriverError> {
        Err(self.0.clone())
    }

    fn locate(&self, _: &Route) -> Result<Whereabouts, DriverError> {
        Err(self.0.clone())
    }

    fn abandon(&self, _: &Route) {}
}
