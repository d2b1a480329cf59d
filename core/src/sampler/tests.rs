use std::vec::Vec;

use super::*;
use crate::forecast::Mixture;
use crate::model::{Emission, Noise, Parameters, Rhythm};
use crate::units::{Cores, Moment, Slot};

fn now() -> Moment {
    Moment::new(Slot(5_000_000), 300, 0).unwrap()
}

fn idle_under(model: &Model) -> Filter {
    let mut filter = Filter::new();
    for back in (0..5).rev() {
        filter.step(model, Moment::new(Slot(now().slot().0 - back), 300, 0).unwrap(), Some(Cores::ZERO));
    }
    filter
}

/// In each sample, whatever came before, it takes `load` with probability 0.2, and otherwise nothing.
fn coin(load: f32) -> Model {
    let [idle, busy] = [0.0, load].map(|load| Emission { c: (load + 0.5).ln(), a: 0.0, b: 0.0, s: 1e-5 });
    let parameters = Parameters {
        states: 2,
        offset: 0.5,
        cap: Cores::saturating(4.0),
        level_rate: 0.0,
        noise: Noise::Normal,
        adaptive: false,
        emissions: [[idle, busy, Emission::UNUSED]; 3],
        rhythm: Rhythm::Constant([[0.0, 0.25, 0.0], [4.0, 0.0, 0.0], [0.0; 3]]),
    };
    parameters.try_into().unwrap()
}

fn query(steps: u8, capacity: f32, event: Event) -> Query {
    Query { seed: 3, now: now(), steps, paths: 32_768, capacity: Cores::saturating(capacity), event }
}

fn estimate<const WIDE: bool>(query: &Query, guests: &[Guest<'_>], budget: u32) -> Estimate {
    let mut job = Overflow::new();
    core::iter::repeat_with(|| job.advance::<WIDE>(query, |at| guests.get(at).copied(), budget))
        .flatten()
        .next()
        .unwrap()
}

fn copies<'a>(model: &'a Model, filter: &'a Filter, count: u64, cohort: Cohort) -> Vec<Guest<'a>> {
    (0..count).map(|id| Guest { model, filter, id, cohort }).collect()
}

#[track_caller]
fn assert_near(found: Estimate, exact: f32) {
    let error = found.standard_error().get();
    assert!((found.risk().get() - exact).abs() < 4.0 * error, "{found:?} against {exact}");
    assert!((error / (exact * (1.0 - exact) / 32_768.0).sqrt() - 1.0).abs() < 0.1, "{found:?}");
}

#[test]
fn overflow_matches_the_binomial_distribution() {
    // Three or more of six coins.
    let once = 1.0 - 0.8_f32.powi(6) - 6.0 * 0.2 * 0.8_f32.powi(5) - 15.0 * 0.04 * 0.8_f32.powi(4);
    let model = coin(1.2);
    let filter = idle_under(&model);
    let guests = copies(&model, &filter, 6, Cohort::NONE);
    for steps in [1, 3, 16] {
        let found = estimate::<true>(&query(steps, 3.0, Event::AnyStep), &guests, u32::MAX);
        assert_near(found, 1.0 - (1.0 - once).powi(steps.into()));
    }
    // Each coin is rounded up to two cores.
    assert_near(estimate::<true>(&query(3, 5.0, Event::LastStepWholeCores), &guests, u32::MAX), once);
}

#[test]
fn a_full_cohort_rises_as_one() {
    let model = coin(1.0);
    let filter = idle_under(&model);
    let guests = copies(&model, &filter, 20, Cohort::new(1, 1.0));
    assert_near(estimate::<true>(&query(1, 19.5, Event::AnyStep), &guests, u32::MAX), 0.2);
}

fn adaptive() -> Model {
    Parameters { adaptive: true, ..*Model::cautious(Cores::saturating(4.0)).parameters() }.try_into().unwrap()
}

#[test]
fn one_sampled_step_matches_the_exact_mixture() {
    let model = adaptive();
    let filter = idle_under(&model);
    for capacity in [0.02, 0.1, 3.9] {
        let exact = Mixture::new(&model, &filter, now()).above(Cores::saturating(capacity + 0.0005));
        let guests = copies(&model, &filter, 1, Cohort::NONE);
        assert_near(estimate::<true>(&query(1, capacity, Event::AnyStep), &guests, u32::MAX), exact.get());
    }
}

#[test]
fn width_slicing_and_order_change_no_bit() {
    let model = adaptive();
    let filter = idle_under(&model);
    let mut guests = copies(&model, &filter, 7, Cohort::new(2, 0.4));
    for steps in [1, 3, 7] {
        let query = Query { paths: 2000, ..query(steps, 6.0, Event::AnyStep) };
        let whole = estimate::<true>(&query, &guests, u32::MAX);
        assert!(whole.risk().get() > 0.01 && whole.risk().get() < 0.99);
        guests.reverse();
        for budget in [0, 5, 16, u32::MAX] {
            assert_eq!(estimate::<false>(&query, &guests, budget), whole);
        }
    }
}
