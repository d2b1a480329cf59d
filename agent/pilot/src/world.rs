//! What the pilot runs against: a real cluster, or a simulated one with a clock of its own.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::Context;
use jiff::Timestamp;
use plimsoll_act::{Site, SiteError};
use plimsoll_data::Cluster;
use plimsoll_data::cluster::part;
use plimsoll_site::meter::Meter;

/// A cluster, and its time.
pub trait World: Send + Sync {
    /// What the console calls it.
    fn name(&self) -> String;

    /// Its drivers, from its cluster file and secrets as they are now.
    fn site(&self) -> Result<Site, SiteError>;

    /// The same, or failing that whatever will do for waking hosts.
    fn site_to_wake(&self) -> Result<Site, SiteError> {
        self.site()
    }

    /// The source of its load.
    fn meter(&self, cluster: &Cluster) -> Result<Box<dyn Meter>, SiteError>;

    /// The present.
    fn now(&self) -> Timestamp;

    /// For a simulation, how many times faster than real time it runs.
    fn speed(&self) -> Option<f64>;
}

/// The cluster that the file at this path describes.
pub struct Live {
    /// The file, or one cluster of it.
    pub path: PathBuf,
    /// What the console calls it.
    pub name: String,
}

impl Live {
    /// Each cluster of these files. It is called as in its file, or else after the file. Where two would share a name,
    /// more of their paths tells them apart.
    pub fn all(files: &[PathBuf]) -> anyhow::Result<Vec<Self>> {
        let paths = Vec::from_iter(files.iter().flat_map(|file| Site::parts(file)));
        let names = |path: &PathBuf| {
            let (file, own) = part::split(path);
            let text = |name: Option<&OsStr>| name.unwrap_or_default().to_string_lossy().into_owned();
            let whole = std::path::absolute(file).unwrap_or_default();
            let [stem, folder] = [file.file_stem(), whole.parent().and_then(Path::file_name)].map(text);
            match own {
                Some(own) => [own.into(), format!("{stem}-{own}"), format!("{folder}-{stem}-{own}")],
                None => [stem.clone(), folder.clone(), format!("{folder}-{stem}")],
            }
        };
        let choices = Vec::from_iter(paths.iter().map(names));
        let live = |(path, own): (PathBuf, &[String; 3])| {
            let is_unique = |&level: &usize| choices.iter().filter(|other| other[level] == own[level]).count() == 1;
            let level = (0..own.len()).find(is_unique).with_context(|| format!("{} is given twice", path.display()))?;
            Ok(Self { path, name: own[level].clone() })
        };
        paths.into_iter().zip(&choices).map(live).collect()
    }
}

impl World for Live {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn site(&self) -> Result<Site, SiteError> {
        Site::open(&self.path)
    }

    fn site_to_wake(&self) -> Result<Site, SiteError> {
        Ok(Site::open_salvaged(&self.path)?.0)
    }

    fn meter(&self, cluster: &Cluster) -> Result<Box<dyn Meter>, SiteError> {
        Ok(plimsoll_drivers::meter(cluster)?)
    }

    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn speed(&self) -> Option<f64> {
        None
    }
}
