//! What the pilot runs against: a real cluster, or a simulated one with a clock of its own.

use std::path::PathBuf;

use jiff::Timestamp;
use plimsoll_act::{Site, SiteError};
use plimsoll_data::Cluster;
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
pub struct Live(pub PathBuf);

impl World for Live {
    fn name(&self) -> String {
        self.0.file_stem().unwrap_or_default().to_string_lossy().into_owned()
    }

    fn site(&self) -> Result<Site, SiteError> {
        Site::open(&self.0)
    }

    fn site_to_wake(&self) -> Result<Site, SiteError> {
        Ok(Site::open_salvaged(&self.0)?.0)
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
