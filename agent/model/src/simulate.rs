//! Simulated load: drawn from fitted models, or from the built-in office fleet.

use plimsoll_core::filter::Filter;
use plimsoll_core::model::Model;
use plimsoll_core::sampler::{Cohort, Guest};
use plimsoll_core::units::{Cores, Moment};
use rand::SeedableRng;

use crate::mcmc::{Random, normal};
use crate::paper::{self, State};
use crate::vector;

/// Idle at 0.03 core and active at 0.9, mostly from about 08:00 to 17:00.
pub(crate) const OFFICE_WORKER: [State; 2] = [
    State { m: -3.2, a: 0.6, stay: 0.15, enter: 0.3, gamma: [1.5, -1.0, 12.0] },
    State { m: -0.1, a: 0.7, stay: 0.3, enter: 0.45, gamma: [3.5, 0.5, -6.0] },
];

/// A desktop with 4 vCPUs that follows the paper's model exactly, on every day of the week.
pub fn office_worker() -> Model {
    Model::try_from(paper::parameters(OFFICE_WORKER, Cores::saturating(4.0))).expect("the constants are in range")
}

/// The load of one desktop of the built-in office fleet: an [`office_worker`] with hours and a workload of its own,
/// which is seldom used at the weekend.
pub fn simulate_desktop(moments: &[Moment], seed: u64) -> Vec<f32> {
    let random = &mut Random::seed_from_u64(seed);
    let [later, heavier] = [0.08, 0.25].map(|spread| spread * normal(random) as f32);
    let [mut idle, mut active] = OFFICE_WORKER.map(|state| {
        let [g0, g1, g2] = state.gamma;
        State { gamma: [g0 + later * (g2 * later - g1), g1 - 2.0 * g2 * later, g2], ..state }
    });
    active.m += heavier;
    let model =
        |states| Model::try_from(paper::parameters(states, Cores::saturating(4.0))).expect("the states are in range");
    let weekday = model([idle, active]);
    idle.gamma = [6.5, 0.0, 0.0];
    active.gamma = [1.5, 0.0, 0.0];
    let weekend = model([idle, active]);
    simulate(|moment| if moment.is_weekend() { &weekend } else { &weekday }, moments, seed)
}

/// A load for each moment, in cores. Each is drawn by core's sampler, given those before it.
pub fn simulate_vm(model: &Model, moments: &[Moment], seed: u64) -> Vec<f32> {
    simulate(|_| model, moments, seed)
}

fn simulate<'a>(model_at: impl Fn(Moment) -> &'a Model, moments: &[Moment], seed: u64) -> Vec<f32> {
    let mut filter = Filter::new();
    let mut load = moments.first().map_or(Cores::ZERO, |&first| resting_load(model_at(first)));
    let step = |&now: &Moment| {
        let model = model_at(now);
        let drawn = load;
        filter.step(model, now, Some(drawn));
        let guest = Guest { model, filter: &filter, id: seed, cohort: Cohort::NONE };
        load = Cores::saturating(vector::paths(guest, 0, now, 1, 0..1)[0] as f32 / 1000.0);
        drawn.get()
    };
    moments.iter().map(step).collect()
}

/// Where the load settles in the lowest state.
fn resting_load(model: &Model) -> Cores {
    let offset = model.parameters().offset;
    let stay = model.parameters().emissions[0][0];
    let pull = 1.0 - stay.a - stay.b;
    let cores = if pull > 1e-3 { (stay.c / pull).exp() - offset } else { 0.0 };
    Cores::saturating(cores.min(model.parameters().cap.get()))
}
