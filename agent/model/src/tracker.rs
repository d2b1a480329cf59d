//! Follows one VM: its model, and the filter that has seen its samples. Forecasts, risks, plans and the agent all start
//! from here, so they agree on where a VM stands.

use plimsoll_core::filter::Filter;
use plimsoll_core::forecast::{Anchor, Forecast};
use plimsoll_core::model::Model;
use plimsoll_core::sampler::{Cohort, Guest, LANES, vm_key};
use plimsoll_core::units::{Cores, Moment, Slot};

use crate::habit::habits;
use crate::{History, vector};

/// The samples after which a tracker has forgotten how it began. Where history must be fetched, this much is enough.
pub const WARM_UP_STEPS: usize = 576;

/// How far ahead a forecast may be asked for, scored and drawn.
pub const FORECAST_SECONDS: u32 = 2 * 3600;

/// One VM's model and filter. A filter holds only for the model that it ran with, so a new model takes a new tracker.
#[derive(Clone, Debug, PartialEq)]
pub struct Tracker {
    model: Model,
    filter: Filter,
    key: u64,
    /// The last slot that was taken in, with a sample or without.
    followed: Option<Slot>,
    /// The VMs that it bursts with.
    pub cohort: Cohort,
}

impl Tracker {
    /// A tracker that has seen nothing, of the VM with this id.
    pub fn new(id: &str, model: &Model) -> Self {
        Self { model: *model, filter: Filter::new(), key: vm_key(id), followed: None, cohort: Cohort::NONE }
    }

    /// The same for a VM that may have no model yet: it is then taken to fill its `vcpus` at any step.
    pub fn or_cautious(id: &str, model: Option<&Model>, vcpus: Cores) -> Self {
        Self::new(id, &model.copied().unwrap_or_else(|| Model::cautious(vcpus)))
    }

    /// Takes in one step. A missing sample is a gap, and a step that is not later than the last sample is ignored.
    pub fn observe(&mut self, moment: Moment, load: Option<Cores>) {
        self.filter.step(&self.model, moment, load);
        self.followed = self.followed.max(Some(moment.slot()));
    }

    /// Takes in the steps of `history` that come after those already seen: all of them, to warm up a new tracker.
    pub fn follow(&mut self, history: &History) {
        let seen = history.moments.partition_point(|moment| Some(moment.slot()) <= self.followed);
        for (&moment, &cores) in history.moments[seen..].iter().zip(&history.samples[seen..]) {
            self.observe(moment, cores.try_into().ok());
        }
    }

    /// Its model.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// Its filter, which knows its last sample and whether that is stale.
    pub fn filter(&self) -> &Filter {
        &self.filter
    }

    /// The VM as the samplers of [`vector`] take it.
    pub fn guest(&self) -> Guest<'_> {
        Guest { model: &self.model, filter: &self.filter, id: self.key, cohort: self.cohort }
    }

    /// The forecasts of the `steps` samples after the end of `history`, which it has followed. Far steps read the last
    /// [`HABIT_SECONDS`](crate::HABIT_SECONDS) of that. A load above `active` counts as active.
    pub fn forecast(&self, seed: u32, history: &History, steps: usize, active: Cores) -> Vec<Forecast> {
        let Some(&now) = history.moments.last() else { return Vec::new() };
        vector::forecast_with(&habits(history, steps), self.guest(), seed, now, steps, active)
    }

    /// The paths that those forecasts sum up, or the first `blocks` of them, laid out as [`vector::paths`] does.
    pub fn forecast_paths(&self, seed: u32, history: &History, steps: usize, blocks: u32) -> Vec<i32> {
        let Some(&now) = history.moments.last() else { return Vec::new() };
        let mut paths = vector::paths(self.guest(), seed, now, steps, 0..blocks);
        if let Some(anchor) = Anchor::of(&self.model, &self.filter) {
            let habits = habits(history, steps);
            for (step, loads) in paths.chunks_mut(blocks.max(1) as usize * LANES).enumerate() {
                anchor.gather(step, habits.get(step).copied().flatten(), loads);
            }
        }
        paths
    }
}
