//! The file of `plimsoll survey`: all that the hypervisor said, and what Plimsoll remembered at that time.

use std::io;
use std::path::Path;

use jiff::Timestamp;
use plimsoll_data::Cluster;
use plimsoll_site::{Orders, Standing, Survey};
use serde::{Deserialize, Serialize};

use super::Look;
use crate::stored::{self, FileError, Stored};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Saved {
    pub(super) made: Timestamp,
    pub(super) survey: Survey,
    pub(super) standing: Standing,
    pub(super) orders: Orders,
}

impl Stored for Saved {
    const KIND: &str = "survey";
    const VERSION: u32 = 1;
}

impl Saved {
    /// Reads a survey, which must have every host of `cluster`.
    pub(super) fn load(path: &Path, cluster: &Cluster) -> Result<Self, FileError> {
        let saved: Self = stored::decode(path, &stored::text(path).map_err(FileError::opening(path))?)?;
        let refuse = |problem| Err(FileError::Content { path: path.into(), problem });
        if let Some(host) = cluster.hosts.iter().find(|host| !saved.survey.hosts.contains_key(&host.name)) {
            return refuse(format!(
                "this survey has no host {:?}; is it of another cluster, or older than that host?",
                host.name
            ));
        }
        let is_sound = |gib: f64| (0.0..=1e6).contains(&gib);
        match saved.survey.guests.iter().chain(&saved.survey.stopped).find(|guest| !is_sound(guest.memory_gib)) {
            Some(guest) => refuse(format!("{:?} cannot have {} GiB of memory", guest.name, guest.memory_gib)),
            None => Ok(saved),
        }
    }
}

impl Look {
    /// The text of a survey file; none if the look was at the files alone.
    pub fn saved(&self) -> Option<io::Result<String>> {
        let survey = self.survey.clone()?;
        let mut standing = self.standing.clone();
        standing.boot = None;
        // These may quote a power command, and so its secret.
        let faults = standing.sleepers.values_mut().filter_map(|sleeper| sleeper.fault.as_mut());
        let reasons = standing.kept_on.values_mut().map(|hold| &mut hold.reason);
        faults.chain(reasons).for_each(|text| *text = "see `plimsoll log`".into());
        Some(stored::encode(&Saved { made: self.now, survey, orders: standing.orders.clone(), standing }))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_version_1_survey_opens_whole() {
        let saved: super::Saved = crate::stored::sample("survey-1.json");
        assert_eq!(saved.survey.duties["h2"].to_string(), "it holds the replica of db");
    }
}
