//! A simulated cluster as the pilot's world.

use std::path::PathBuf;

use jiff::Timestamp;
use plimsoll_act::{Site, SiteError};
use plimsoll_data::Cluster;
use plimsoll_drivers::simulated::Simulated;
use plimsoll_site::meter::Meter;

use crate::World;

/// A cluster whose guests ask for the demo's [`load`](super::load).
pub struct Simulation {
    /// What the console calls it.
    pub name: &'static str,
    /// Its hosts, guests and clock.
    pub simulated: Simulated,
    /// The state folder.
    pub folder: PathBuf,
    /// Its clock's pace, if that runs by itself.
    pub speed: Option<f64>,
}

impl World for Simulation {
    fn name(&self) -> String {
        self.name.into()
    }

    fn site(&self) -> Result<Site, SiteError> {
        Ok(Site::simulated(&self.simulated, &self.folder))
    }

    fn meter(&self, _: &Cluster) -> Result<Box<dyn Meter>, SiteError> {
        Ok(Box::new(self.simulated.clone()))
    }

    fn now(&self) -> Timestamp {
        self.simulated.now()
    }

    fn speed(&self) -> Option<f64> {
        self.speed
    }
}
