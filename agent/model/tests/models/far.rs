//! Forecasts an hour and two hours ahead.

use std::f32::consts::TAU;

use plimsoll_data::Vm;
use plimsoll_model::Kind;
use plimsoll_model::evaluate::{Case, Losses, Method, Trial};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::{DAY, fitted, history, moments};

/// By step of two hours, the forecasts of the default model and of the median of three, over the last three `days`.
fn forecasts(load: impl FnMut(usize) -> f32, days: usize) -> [Vec<Vec<Case>>; 2] {
    let moments = moments(days);
    let vm = Vm::new("vm", (0..days * DAY).map(load).collect());
    let from = (days - 3) * DAY;
    let model = fitted(history(&vm.usage, &moments, from), Kind::Default).model;
    let trial = Trial { moments: &moments, from, every: 5, horizon: 24, stale_steps: 24, seed: 1 };
    [Method::Model(&model), Method::MedianOfThree].map(|method| trial.forecasts(&vm, method))
}

fn day(step: f32) -> f32 {
    (TAU * step / DAY as f32).sin()
}

/// Each gives the cores at a step.
const SMOOTH: [fn(f32) -> f32; 8] = [
    |step| 0.5 + 0.3 * day(step) + 0.05 * (step / 7.0).sin(),
    |step| 0.1 + 0.05 * day(step) + 0.01 * (step / 7.0).sin(),
    |step| 2.0 + 1.5 * day(step) + 0.3 * (step / 5.0).sin(),
    |step| 1.0 + 0.6 * (step / 11.0).sin(),
    |step| 0.3 + 2.0 * (step / 100.0 % 1.0 - 0.5).abs(),
    |step| 0.2 + step % DAY as f32 / 200.0,
    |step| 0.2 + 1.5 * (-((step % DAY as f32 - 150.0) / 30.0).powi(2)).exp(),
    |step| 0.2 + 1.5 / (1.0 + (-8.0 * day(step)).exp()),
];

#[test]
fn a_smooth_load_does_not_run_away_and_stays_under_its_band() {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    for (number, shape) in SMOOTH.into_iter().enumerate() {
        for (noise, days) in [(0.0, 5), (0.0, 11), (0.005, 5)] {
            let [steps, _] = forecasts(|step| shape(step as f32) + noise * random.random_range(-1.0..1.0), days);
            let seen = || (0..2 * DAY).map(|step| shape(step as f32));
            let least = seen().fold(f32::MAX, f32::min);
            let most = seen().fold(0.0, f32::max);
            let margin = 0.1 * (most - least) + noise;
            for cases in [&steps[11], &steps[23]] {
                let stray = cases.iter().find(|case| !(least - margin..=most + margin).contains(&case.p50));
                assert_eq!(stray, None, "shape {number}, noise {noise}, {days} days");
            }
            let coverage = Losses::of(&steps[11]).coverage();
            assert!(coverage >= 0.85, "shape {number}, noise {noise}, {days} days: {coverage}");
        }
    }
}

#[test]
fn an_hour_ahead_a_plateau_is_held_and_a_cycle_goes_on() {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(2);
    let error_ratio = |[ours, rule]: [Vec<Vec<Case>>; 2]| Losses::of(&ours[11]).error() / Losses::of(&rule[11]).error();

    // Jobs that lasted an hour while the model was fitted now last ten.
    let mut is_busy = false;
    let plateaus = |step: usize| {
        is_busy ^= random.random_bool(if is_busy && step < 8 * DAY { 1.0 / 12.0 } else { 1.0 / 120.0 });
        (if is_busy { 3.5 } else { 0.1 }) * random.random_range(0.98..1.02)
    };
    let ratio = error_ratio(forecasts(plateaus, 11));
    assert!(ratio < 1.05, "{ratio}");

    let cycle = |step: usize| (if step % 17 < 5 { 2.0 } else { 0.2 }) * random.random_range(0.97..1.03);
    let ratio = error_ratio(forecasts(cycle, 11));
    assert!(ratio < 0.1, "{ratio}");
}
