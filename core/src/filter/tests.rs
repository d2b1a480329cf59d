use std::vec::Vec;

use super::*;
use crate::forecast::Mixture;
use crate::model::{Emission, Noise, Parameters, Reaction, Response, Rhythm, SIGNALS, Span};

fn at(index: usize) -> Moment {
    Moment::new(Slot(5_000_000 + index as u32), 300, 3600).unwrap()
}

fn cores(load: f32) -> Cores {
    Cores::try_from(load).unwrap()
}

const ODDS: [[f32; 3]; 3] = [[0.0, 0.2, 0.05], [0.3, 0.0, 0.1], [0.02, 0.4, 0.0]];

fn three_states(noise: Noise, adaptive: bool) -> Model {
    let emission = |from: usize, to: usize| {
        let (a, b) = if from == to { (0.6, 0.2) } else { (0.1, 0.1) };
        Emission { c: (to as f32 - 0.6) * (1.0 - a - b), a, b, s: 0.2 + 0.1 * from as f32 + 0.05 * to as f32 }
    };
    let emissions = [0, 1, 2].map(|from| [0, 1, 2].map(|to| emission(from, to)));
    let rhythm = Rhythm::Constant(ODDS);
    Parameters { states: 3, offset: 0.5, cap: cores(8.0), level_rate: 0.3, noise, adaptive, emissions, rhythm }
        .try_into()
        .unwrap()
}

fn after(model: &Model, loads: impl IntoIterator<Item = f32>) -> (Filter, Moment) {
    let mut filter = Filter::new();
    let mut now = at(0);
    for (index, load) in loads.into_iter().enumerate() {
        now = at(index);
        filter.step(model, now, load.try_into().ok());
    }
    (filter, now)
}

/// The probability of each last state, summed over every path in double precision.
fn enumerated(model: &Model, loads: &[f32]) -> [f64; 3] {
    let y: Vec<f64> = loads.iter().map(|load| f64::from(load + 0.5).ln()).collect();
    let mut totals = [0.0; 3];
    for path in 0..3_usize.pow(y.len() as u32) {
        let state = |t: usize| path / 3_usize.pow(t as u32) % 3;
        let mut weight = 1.0;
        let mut level = y[0];
        for t in 1..y.len() {
            let from = state(t - 1);
            let to = state(t);
            let Emission { c, a, b, s } = model.parameters().emissions[from][to];
            let [c, a, b, s] = [c, a, b, s].map(f64::from);
            let error = y[t] - c - a * y[t - 1] - b * level;
            let density = match model.parameters().noise {
                Noise::Normal => (-0.5 * (error / s).powi(2)).exp(),
                Noise::Heavy => (3.0 + (error * error + 1e-6) / (s * s)).powi(-2),
            };
            let odds = if from == to { 1.0 } else { ODDS[from][to] };
            weight *= f64::from(odds / (1.0 + ODDS[from].iter().sum::<f32>())) * density / s;
            level += 0.3 * (y[t - 1] - level);
        }
        totals[state(y.len() - 1)] += weight;
    }
    totals.map(|total| total / totals.iter().sum::<f64>())
}

#[test]
fn the_filter_equals_the_sum_over_all_paths() {
    let loads = [0.1, 0.3, 1.2, 0.8, 3.0, 2.1, 0.6, 0.9];
    for model in [Noise::Normal, Noise::Heavy].map(|noise| three_states(noise, false)) {
        for length in 2..=loads.len() {
            let found = after(&model, loads[..length].iter().copied()).0.state_probabilities();
            let exact = enumerated(&model, &loads[..length]);
            assert!(exact.iter().zip(found).all(|(exact, found)| (exact - f64::from(found)).abs() < 1e-5), "{found:?}");
        }
    }
}

/// `plain` with a response that keeps its emissions and odds, and gives every transition these weights.
fn responding(plain: Model, centre: [i8; SIGNALS], odds: [i8; SIGNALS]) -> Model {
    let reaction = |from: usize, to: usize| {
        let log_odds = if from == to { 0.0 } else { ODDS[from][to].ln() };
        Reaction { emission: plain.parameters().emissions[from][to], log_odds, centre, odds }
    };
    let reactions = [0, 1, 2].map(|from| [0, 1, 2].map(|to| reaction(from, to)));
    plain
        .with_response(Response { span: Span { low: -0.7, top: 2.0, unit: 0.5, period: 6 }, drift: 0.7, reactions })
        .unwrap()
}

const LOADS: [f32; 9] = [0.1, 0.3, 1.2, f32::NAN, 0.8, 3.0, 2.1, 0.6, 0.9];

#[test]
fn a_response_with_no_weights_is_the_plain_model_in_the_near_steps() {
    let plain = three_states(Noise::Heavy, true);
    let [plain, responding] = [plain, responding(plain, [0; _], [0; _])].map(|model| {
        let (filter, now) = after(&model, LOADS);
        let ahead = crate::forecast::expected_loads(&model, &filter, now).nth(NEAR_STEPS - 1).unwrap();
        [filter.state_probabilities()[1], Mixture::new(&model, &filter, now).quantile(0.9).get(), ahead.get()]
    });
    assert!(
        plain.iter().zip(responding).all(|(plain, other)| (plain - other).abs() < 1e-4),
        "{plain:?} {responding:?}"
    );
}

#[test]
fn weights_move_the_centre_and_the_odds_by_their_signal() {
    // The signal of the sample one period ago, less that of the base: both are counted from the level.
    let weights = |weight: i8| core::array::from_fn(|at| if matches!(at, 5 | 8) { weight } else { 0 });
    let plain = three_states(Noise::Heavy, false);
    let model = responding(plain, weights(32), weights(8));
    let (filter, now) = after(&model, LOADS.into_iter().chain([0.2, 0.4]));
    let distance = (3.0_f32 + 0.5).ln() - filter.memory.level;

    let law = filter.law(&model, now.ahead(1));
    let before = filter.plain().law(&plain, now.ahead(1));
    assert!((law.emissions.of(1, 2).c - before.emissions.of(1, 2).c - 0.25 * distance).abs() < 1e-3);
    let odds = law.transitions[1][2] / law.transitions[1][1];
    assert!((odds / (ODDS[1][2] * (0.5 * distance / 0.5).exp()) - 1.0).abs() < 1e-3, "{odds}");
}

#[test]
fn a_missing_sample_widens_the_forecast() {
    let model = three_states(Noise::Heavy, true);
    let (filter, now) = after(&model, [0.1; 50]);
    let width = |missing| {
        let next = Mixture::new(&model, &filter, now.ahead(missing));
        next.quantile(0.95).get() - next.quantile(0.05).get()
    };
    assert!(width(0) < width(1) && width(1) < width(5));
    assert_eq!(width(LONGEST_GAP), width(10 * LONGEST_GAP));
}

#[test]
fn a_vm_is_stale_until_its_first_sample_and_after_a_long_silence() {
    let (filter, now) = after(&three_states(Noise::Heavy, true), [0.1, f32::NAN, f32::NAN]);
    assert!(Filter::new().is_stale(now.slot(), 24));
    assert_eq!((filter.is_stale(now.slot(), 3), filter.is_stale(now.slot(), 2)), (false, true));
}

#[test]
fn a_repeated_or_earlier_sample_is_ignored() {
    let model = three_states(Noise::Heavy, true);
    let (before, now) = after(&model, [0.1, 0.2, 0.3]);
    let mut filter = before;
    filter.step(&model, now, Some(cores(5.0)));
    filter.step(&model, at(0), Some(cores(5.0)));
    assert_eq!(filter, before);
}

#[test]
fn any_run_of_wild_samples_leaves_a_valid_filter() {
    let loads = [0.0, 4096.0, 0.0, 0.0, f32::NAN, 1e-6, 3.0, 4096.0, 4096.0];
    let plain = [(Noise::Normal, false), (Noise::Normal, true), (Noise::Heavy, true)].map(|(n, a)| three_states(n, a));
    for model in plain.into_iter().chain([i8::MIN, i8::MAX].map(|most| responding(plain[2], [most; _], [most; _]))) {
        let mut filter = Filter::new();
        let mut word = 1_u32;
        for index in 0..100_000 {
            // Long constant runs alternate with a change at every step.
            if index / 5000 % 2 == 0 {
                word = word.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            }
            filter.step(&model, at(index), loads[(word >> 16) as usize % loads.len()].try_into().ok());
            assert_eq!(Filter::try_from(filter.memory), Ok(filter.plain()), "step {index}");
            assert!(filter.trail.as_ref().is_none_or(Trail::is_valid), "step {index}");
        }
    }
}
