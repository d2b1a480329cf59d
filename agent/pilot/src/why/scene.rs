//! One host and its guests at one time. `None` was not measured.

use jiff::Timestamp;
use plimsoll_data::SATURATED;
use serde::{Deserialize, Serialize};

use crate::board::{Guest, Measured};

/// From this percentage of waiting, users notice.
const LONG_WAIT: f32 = 5.0;
/// A guest that wants fewer cores than this loses nothing by waiting.
const IDLE_CORES: f32 = 0.05;

/// A host at one time. Its form is part of the database's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scene {
    /// The moment, or the end of the span.
    pub time: Timestamp,
    /// The span that its figures are means over.
    pub seconds: u32,
    /// The host's name.
    pub host: String,
    /// The cores that its guests may use.
    pub cores: Option<f64>,
    /// The share of all its CPUs that was busy, for guests or for itself.
    pub busy: Option<f32>,
    /// The busiest first.
    pub guests: Vec<Party>,
}

/// A guest in a scene.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Party {
    /// Its id.
    pub id: String,
    /// Its name.
    pub name: String,
    /// Its vCPUs.
    pub vcpus: Option<u32>,
    /// The cores that it wanted.
    pub demand_cores: Option<f32>,
    /// What that had been in the time before.
    pub before_cores: Option<f32>,
    /// The percentage of time that a vCPU waited for a core.
    pub ready_percent: Option<f32>,
    /// The percentage of time that any of its threads did.
    pub pressure_percent: Option<f32>,
}

impl Party {
    /// Ready where there is any, and else pressure.
    pub(super) fn wait(&self) -> Option<f32> {
        self.ready_percent.or(self.pressure_percent)
    }

    pub(super) fn has_waited(&self) -> bool {
        Scene::is_long(self.wait(), self.demand_cores)
    }

    /// By how many cores it has risen, if that is much for it.
    pub(super) fn rise(&self) -> Option<f32> {
        let (now, before) = self.demand_cores.zip(self.before_cores)?;
        (now >= 1.5 * before && now - before >= 0.3).then_some(now - before)
    }
}

impl Scene {
    pub(crate) fn live<'a>(
        name: &str,
        host: &Measured,
        guests: impl Iterator<Item = &'a Guest>,
        time: Timestamp,
    ) -> Self {
        let party = |Guest { load, demand, usual, .. }: &Guest| Party {
            id: load.id.clone(),
            name: load.name.clone(),
            vcpus: Some(load.vcpus),
            demand_cores: *demand,
            before_cores: *usual,
            ready_percent: load.ready,
            pressure_percent: None,
        };
        let guests = guests.map(party).collect();
        Self { time, seconds: 0, host: name.into(), cores: Some(host.cores), busy: host.busy, guests }.sorted()
    }

    pub(super) fn sorted(mut self) -> Self {
        self.guests.sort_by(|a, b| b.demand_cores.unwrap_or(-1.0).total_cmp(&a.demand_cores.unwrap_or(-1.0)));
        self
    }

    /// Whether a guest that wanted so many cores suffered from waiting for this percentage of the time.
    pub(crate) fn is_long(wait: Option<f32>, demand: Option<f32>) -> bool {
        wait >= Some(LONG_WAIT) && demand >= Some(IDLE_CORES)
    }

    /// The cores that the guests are known to have wanted.
    pub(super) fn demand(&self) -> f32 {
        self.guests.iter().filter_map(|guest| guest.demand_cores).fold(0.0, |sum, cores| sum + cores)
    }

    /// The share of the host that was wanted, at least.
    pub fn fullness(&self) -> Option<f32> {
        self.cores.map(|cores| self.demand() / cores as f32).into_iter().chain(self.busy).reduce(f32::max)
    }

    pub(super) fn is_full(&self) -> bool {
        self.fullness() >= Some(SATURATED)
    }

    /// The guest that suffered most from waiting.
    pub fn sufferer(&self) -> Option<&Party> {
        self.guests
            .iter()
            .filter(|guest| guest.has_waited())
            .max_by(|a, b| a.wait().unwrap_or(0.0).total_cmp(&b.wait().unwrap_or(0.0)))
    }

    /// To tell the worse of two scenes.
    pub(crate) fn gravity(&self) -> f32 {
        self.fullness().unwrap_or(0.0) + self.sufferer().and_then(Party::wait).unwrap_or(0.0) / 100.0
    }
}
