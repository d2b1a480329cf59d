//! Loads on which similar tools have failed.

use plimsoll_core::model::Model;
use plimsoll_core::sampler::{Cohort, Event, Guest, Query};
use plimsoll_core::units::{Cores, Moment};
use plimsoll_model::simulate::office_worker;
use plimsoll_model::{Fitted, Kind, Outcome, Tracker, cohorts, vector};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use rayon::prelude::*;

use crate::{DAY, fitted, history, moments};

/// The risk of more than `capacity` cores in the quarter of an hour after the first `end` samples.
fn risk(vms: &[(&Model, &[f32], Cohort)], moments: &[Moment], end: usize, capacity: f32) -> f32 {
    let track = |&(model, samples, cohort): &(&Model, &[f32], Cohort)| {
        let mut tracker = Tracker::new("vm", model);
        tracker.follow(&history(samples, moments, end));
        tracker.cohort = cohort;
        tracker
    };
    let trackers: Vec<_> = vms.iter().map(track).collect();
    let guests: Vec<_> = (0..).zip(&trackers).map(|(id, tracker)| Guest { id, ..tracker.guest() }).collect();
    let now = moments[end - 1];
    let capacity = Cores::saturating(capacity);
    vector::overflow(&Query { seed: 1, now, steps: 3, paths: 4096, capacity, event: Event::AnyStep }, &guests)
        .risk()
        .get()
}

#[test]
fn degenerate_loads_give_sound_models() {
    let moments = moments(4);
    let spike: Vec<f32> = (0..4 * DAY).map(|at| if at == 500 { 4.0 } else { 0.0 }).collect();
    let alternating: Vec<f32> = (0..4 * DAY).map(|at| (at % 2) as f32).collect();
    for kind in Kind::ALL {
        // Each load, with the least and the most risk of exceeding 3 cores.
        let loads = [
            (&vec![0.0; 4 * DAY], 0.0, 0.01),
            (&vec![4.0; 4 * DAY], 0.99, 1.0),
            (&spike, 0.0, 0.02),
            (&alternating, 0.0, 0.2),
        ];
        for (samples, least, most) in loads {
            let fitted = fitted(history(samples, &moments, 4 * DAY), kind);
            assert_ne!(fitted.outcome, Outcome::Failed, "{kind}");
            assert_eq!(fitted.outcome == Outcome::Constant, samples[500] == samples[501]);
            assert!(fitted.intervals.iter().all(|interval| (interval.high - interval.low).is_finite()));
            let risk = risk(&[(&fitted.model, samples, Cohort::NONE)], &moments, 4 * DAY, 3.0);
            assert!((least..=most).contains(&risk), "{kind}: {risk} for {:?}", &samples[500..502]);
        }
    }
}

#[test]
fn a_new_vm_is_named_and_costed_cautiously() {
    let samples = [0.0; 12];
    let moments = moments(1);
    let fitted = fitted(history(&samples, &moments, 12), Kind::Default);
    assert_eq!(fitted.outcome, Outcome::TooLittleData);
    assert!(risk(&[(&fitted.model, &samples, Cohort::NONE)], &moments, 12, 3.0) > 0.2);
}

#[test]
fn office_hours_follow_the_clock_change_and_the_weekend() {
    let moments = moments(20);
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    let is_busy = |moment: &Moment| !moment.is_weekend() && (8 * 3600..17 * 3600).contains(&moment.second_of_day());
    let load = |moment| if is_busy(moment) { 3.0 } else { 0.1 } * random.random_range(0.9..1.1);
    let samples: Vec<f32> = moments.iter().map(load).collect();
    let model = fitted(history(&samples, &moments, 12 * DAY), Kind::Default).model;
    let risk_at = |day: usize, hour: u32, minute: u32| {
        let at = (day * DAY..).find(|&at| moments[at].second_of_day() == hour * 3600 + minute * 60).unwrap();
        risk(&[(&model, &samples, Cohort::NONE)], &moments, at + 1, 2.0)
    };
    let saturday = 12;
    let monday = 14;
    let next_saturday = 19;
    let risks =
        [risk_at(monday, 7, 45), risk_at(monday, 6, 45), risk_at(saturday, 7, 45), risk_at(next_saturday, 7, 45)];
    assert!(risks[0] > 0.5 && risks[1..].iter().all(|risk| *risk < 0.05), "{risks:?}");
}

#[test]
fn the_last_steps_of_two_hours_follow_the_clock_too() {
    let moments = moments(12);
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    let is_busy = |moment: &Moment| (8 * 3600..17 * 3600).contains(&moment.second_of_day());
    let load = |moment| if is_busy(moment) { 3.0 } else { 0.1 } * random.random_range(0.9..1.1);
    let samples: Vec<f32> = moments.iter().map(load).collect();
    let mut tracker = Tracker::new("vm", &fitted(history(&samples, &moments, 11 * DAY), Kind::Default).model);
    // At 06:20, work begins in the twentieth step.
    let now = 11 * DAY + 76;
    tracker.follow(&history(&samples, &moments, now + 1));
    let forecasts = tracker.forecast(1, &history(&samples, &moments, now + 1), 24, Cores::saturating(1.0));
    assert!(forecasts[17].active.get() < 0.2 && forecasts[23].active.get() > 0.5, "{forecasts:?}");

    // The console draws the same paths.
    let paths = tracker.forecast_paths(1, &history(&samples, &moments, now + 1), 24, 16);
    let active = paths[23 * 1024..].iter().filter(|&&millicores| millicores > 1000).count();
    assert_eq!(active as f32 / 1024.0, forecasts[23].active.get());
}

#[test]
fn a_cycle_of_no_whole_number_of_steps_is_foreseen_with_its_height() {
    let moments = moments(8);
    let mut random = Xoshiro256PlusPlus::seed_from_u64(3);
    // Every 12.7 steps a job takes 2 cores for one step, so two samples share it in ever different parts.
    let busy_until = |time: f32| (time / 12.7).floor() + (time % 12.7).min(1.0);
    let load = |at: usize| 0.1 + 2.0 * (busy_until(at as f32 + 1.0) - busy_until(at as f32));
    let samples: Vec<f32> = (0..8 * DAY).map(|at| load(at) * random.random_range(0.97..1.03)).collect();
    let model = fitted(history(&samples, &moments, 6 * DAY), Kind::Default).model;
    let errors = |model: &Model| {
        let mut tracker = Tracker::new("vm", model);
        let mut errors = [0.0; 3];
        for at in 6 * DAY..8 * DAY - 3 {
            tracker.follow(&history(&samples, &moments, at + 1));
            for (step, forecast) in
                tracker.forecast(1, &history(&samples, &moments, at + 1), 3, Cores::ZERO).iter().enumerate()
            {
                errors[step] += (forecast.p50.get() - samples[at + 1 + step]).abs() / (2 * DAY) as f32;
            }
        }
        errors
    };
    let ours = errors(&model);
    let plain = errors(&model.plain());
    // The last value is off by 0.26 core on average.
    assert!(ours.iter().zip(plain).all(|(&ours, plain)| ours < 0.03 && ours < 0.6 * plain), "{ours:?} {plain:?}");
}

#[test]
fn an_unconverged_fit_is_warned_of_only_if_its_forecasts_suffer() {
    let moments = moments(3);
    let samples: Vec<f32> = (0..3 * DAY).map(|at| 0.5 + (at % 50) as f32 / 100.0).collect();
    let history = history(&samples, &moments, 3 * DAY);
    let sound = Fitted { outcome: Outcome::Unconverged, ..fitted(history, Kind::Default) };
    let poor = Fitted { model: office_worker(), ..sound.clone() };
    assert_eq!(sound.warning(&history), None);
    assert!(poor.warning(&history).unwrap().contains("did not converge"));
}

#[test]
fn vms_that_run_one_job_across_midnight_rise_together() {
    let moments = moments(12);
    let mut random = Xoshiro256PlusPlus::seed_from_u64(2);
    // The job starts at some time from 23:30 to 23:55, and runs for an hour.
    let starts: Vec<usize> = (1..=12).map(|day| day * DAY - random.random_range(1..=6)).collect();
    let runs = |at: usize| starts.iter().any(|start| (*start..start + 12).contains(&at));
    let mut vm = |_| (0..12 * DAY).map(|at| if runs(at) { 2.0 } else { 0.1 } * random.random_range(0.9..1.1)).collect();
    let loads: Vec<Vec<f32>> = (0..20).map(&mut vm).collect();
    let end = 12 * DAY - 6;
    let models: Vec<Model> =
        loads.par_iter().map(|load| fitted(history(load, &moments, end), Kind::Default).model).collect();
    let found = cohorts(&loads.iter().map(|load| &load[..end]).collect::<Vec<_>>());
    let host = |cohort: &dyn Fn(usize) -> Cohort| {
        (0..20).map(|at| (&models[at], &loads[at][..], cohort(at))).collect::<Vec<_>>()
    };
    let joint = host(&|at| found[at]);
    let apart = host(&|_| Cohort::NONE);

    // Only 17 or more at once exceed 34 cores. At 23:25, the job starts within the horizon on half of the nights.
    let together = risk(&joint, &moments, end, 34.0);
    let alone = risk(&apart, &moments, end, 34.0);
    assert!((0.15..0.7).contains(&together) && alone < together / 5.0, "{together} against {alone}");
    assert!(risk(&joint, &moments, 11 * DAY, 34.0) > 0.9, "it still runs after midnight");
    assert!(risk(&joint, &moments, 11 * DAY + 144, 34.0) < 0.02, "it does not run at noon");
}
