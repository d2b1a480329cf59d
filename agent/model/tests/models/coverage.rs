//! Over many simulated VMs, about nine in ten of the 90 % credible intervals must hold the true value.

use plimsoll_core::model::{Emission, Model, Noise, Parameters, Rhythm};
use plimsoll_core::units::Cores;
use plimsoll_model::simulate::{office_worker, simulate_vm};
use plimsoll_model::{Kind, Outcome, fit_vm};
use rayon::prelude::*;

use crate::{DAY, history, moments};

#[track_caller]
fn assert_covered(model: &Model, kind: Kind, vms: u64, truth: &[(&str, f32)]) {
    let moments = moments(11);
    let covered = |seed: u64| {
        let samples = simulate_vm(model, &moments, seed);
        let fitted = fit_vm("vm", &history(&samples, &moments, 11 * DAY), kind, seed).fitted;
        assert_eq!(fitted.outcome, Outcome::Converged, "VM {seed}: {:?}", fitted.convergence);
        assert_eq!(fitted.model.parameters().states, model.parameters().states, "VM {seed}");
        let holds = |(name, value): &&(&str, f32)| {
            let interval = fitted.intervals.iter().find(|interval| interval.name == *name).unwrap();
            (interval.low..=interval.high).contains(value)
        };
        truth.iter().filter(holds).count()
    };
    let share = (0..vms).into_par_iter().map(covered).sum::<usize>() as f32 / (vms as usize * truth.len()) as f32;
    assert!((0.84..0.96).contains(&share), "{share} of the intervals hold the truth");
}

#[test]
fn the_papers_intervals_cover_the_truth() {
    let model = office_worker();
    let Parameters { emissions: e, rhythm: Rhythm::Quadratic(gamma), .. } = *model.parameters() else { panic!() };
    #[rustfmt::skip]
    let truth = [
        ("m(0)", e[1][0].c), ("a(0)", e[0][0].a), ("sigma0(0)", e[0][0].s), ("sigma1(0)", e[1][0].s),
        ("m(1)", e[0][1].c), ("a(1)", e[1][1].a), ("sigma0(1)", e[1][1].s), ("sigma1(1)", e[0][1].s),
        ("gamma00", gamma[0][0]), ("gamma01", gamma[0][1]), ("gamma02", gamma[0][2]),
        ("gamma10", gamma[1][0]), ("gamma11", gamma[1][1]), ("gamma12", gamma[1][2]),
    ];
    assert_covered(&model, Kind::Paper, 20, &truth);
}

fn parameters(states: u8, emissions: [[Emission; 3]; 3]) -> Parameters {
    let cap = Cores::MAX;
    let rhythm = Rhythm::Constant([[0.03; 3]; 3]);
    Parameters { states, offset: 0.5, cap, level_rate: 0.1, noise: Noise::Heavy, adaptive: false, emissions, rhythm }
}

#[test]
fn the_defaults_intervals_cover_the_truth() {
    let stay = |centre: f32, s| Emission { c: 0.02 * centre, a: 0.68, b: 0.3, s };
    let switch = |c| Emission { c, a: 0.0, b: 0.0, s: 0.25 };
    let unused = Emission::UNUSED;
    let emissions = [[stay(1.0, 0.06), switch(4.0), unused], [switch(1.0), stay(4.0, 0.1), unused], [unused; 3]];
    let truth = [("level(0>0)", 0.3), ("level(1>1)", 0.3), ("level(0>1)", 0.0), ("level(1>0)", 0.0)];
    let more = [("reversion(0>0)", -0.02), ("log_scale(1>1)", 0.1_f32.ln()), ("log_scale(0>1)", 0.25_f32.ln())];
    assert_covered(&parameters(2, emissions).try_into().unwrap(), Kind::Default, 40, &[&truth[..], &more].concat());
}

#[test]
fn the_autoregressions_intervals_cover_the_truth() {
    let emissions = [[Emission { c: 0.15, a: 0.5, b: 0.2, s: 0.3 }; 3]; 3];
    let model = Parameters { offset: 0.01, level_rate: 1.0, noise: Noise::Normal, ..parameters(1, emissions) };
    assert_covered(&model.try_into().unwrap(), Kind::Ar2, 60, &[("m", 0.5), ("a1", 0.5), ("a2", 0.2), ("sigma", 0.3)]);
}
