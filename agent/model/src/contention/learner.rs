//! Follows one host: predicts each step before reading its Ready, then refits on a sliding window of five hours.

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;

use plimsoll_core::contention::{self, Guest, Predictor, Reading, Ready, Recent, Regressors};
use plimsoll_core::units::{Cores, Slot};

use crate::contention::Selection;
use crate::contention::moments::Moments;

/// A fit needs this many samples of Ready...
pub(crate) const LEAST_ROWS: usize = 24;
/// ...from this many steps, since the VMs of one step all see the same host load.
pub(crate) const LEAST_STEPS: usize = 6;

/// The paper's five hours, stretched where steps are so long that one VM could not fill it.
pub(crate) fn window_steps(step_seconds: u32) -> u32 {
    (5 * 3600 / step_seconds.max(1)).max(LEAST_ROWS as u32)
}

/// One host's Ready predictor and its VMs' recent past. `K` identifies a VM.
#[derive(Clone, Debug)]
pub struct Learner<K> {
    selection: Selection,
    window_steps: u32,
    window: VecDeque<(Slot, Moments)>,
    recent: HashMap<K, Recent>,
    predictor: Option<Predictor>,
    now: Slot,
}

impl<K: Clone + Eq + Hash> Learner<K> {
    /// A host of which nothing is known.
    pub fn new(step_seconds: u32, selection: &Selection) -> Self {
        Self {
            selection: selection.clone(),
            window_steps: window_steps(step_seconds),
            window: VecDeque::new(),
            recent: HashMap::new(),
            predictor: None,
            now: Slot(0),
        }
    }

    /// Takes one step of all the VMs that are on the host, and refits. A VM that is left out is forgotten.
    ///
    /// Returns what was predicted for each VM from its usage, before any Ready of this step was read.
    pub fn step(&mut self, slot: Slot, vms: &[(K, Reading)]) -> Vec<Option<Ready>> {
        let predictor = self.predictor.filter(|_| slot > self.now);
        self.learn(slot, vms).iter().map(|regressors| Some(predictor?.apply(regressors.as_ref()?))).collect()
    }

    /// [`Self::step`], returning each VM's regressors.
    pub(crate) fn learn(&mut self, slot: Slot, vms: &[(K, Reading)]) -> Vec<Option<Regressors>> {
        let mut table: Vec<_> = vms.iter().map(|(key, reading)| (*self.recent(key), *reading)).collect();
        let guests = table.iter().map(|(recent, reading)| Guest::new(recent, reading.vcpus(), reading.usage()));
        let regressors: Vec<_> = contention::regressors(slot, guests).collect();

        let mut moments = Moments::default();
        for (regressors, (_, reading)) in regressors.iter().zip(vms) {
            if let (Some(regressors), Some(ready)) = (regressors, reading.ready()) {
                moments.push(regressors, ready);
            }
        }
        self.refit(slot, moments);

        contention::observe(slot, &mut table, |(recent, reading)| Some((recent, *reading)));
        self.recent.clear();
        self.recent.extend(vms.iter().zip(table).map(|((key, _), (recent, _))| (key.clone(), recent)));
        self.now = slot;
        regressors
    }

    fn refit(&mut self, slot: Slot, latest: Moments) {
        // This also drops steps from the future, after the clock was set back.
        self.window.retain(|(then, _)| slot.0.checked_sub(then.0).is_some_and(|age| age < self.window_steps));
        if latest.rows() > 0 {
            self.window.push_back((slot, latest));
        }
        let mut all = Moments::default();
        self.window.iter().for_each(|(_, step)| all.merge(step));
        let enough = self.window.len() >= LEAST_STEPS && all.rows() >= LEAST_ROWS;
        self.predictor = enough.then(|| all.fit(self.selection.regressors())).flatten();
    }

    /// The coefficients to push to a controller; none while the window holds too little Ready.
    pub fn predictor(&self) -> Option<Predictor> {
        self.predictor
    }

    /// A VM's recent past, to restore a controller that has restarted.
    pub fn recent(&self, vm: &K) -> &Recent {
        const UNKNOWN: &Recent = &Recent::new();
        self.recent.get(vm).unwrap_or(UNKNOWN)
    }

    /// The Ready of each of the host's VMs in a coming step, given each one's vCPUs and forecast demand in it.
    pub fn forecast(&self, vms: &[(K, u32, Option<Cores>)], capacity: Cores) -> Vec<Option<Ready>> {
        let Some(predictor) = &self.predictor else { return vec![None; vms.len()] };
        let guests = vms.iter().map(|(key, vcpus, load)| Guest::new(self.recent(key), *vcpus, *load));
        predictor.forecast_from_demand(self.now, capacity, guests).collect()
    }
}
