//! The learner, the replay and the placement curves, on made-up hosts whose answers are known.

use plimsoll_core::contention::{Ready, Regressor};
use plimsoll_core::units::{Cores, Slot};
use plimsoll_data::{Cluster, Grid, Timeline, Trace, Vm};
use plimsoll_model::contention::{Learner, Placements, Replay, Selection, reading};

const STEPS: usize = 100;

fn varied(vm: usize, t: usize) -> f32 {
    ((t * (7 + 3 * vm) + 5 * vm) % 17 + 1) as f32 / 16.0
}

fn jitter(vm: usize, t: usize) -> f32 {
    ((t * 11 + vm * 3) % 13) as f32 / 4.0
}

fn host_load(t: usize) -> f32 {
    (0..3).map(|vm| varied(vm, t)).sum()
}

/// Three VMs of 1, 2 and 3 vCPUs on `h1`.
fn vms(usage: impl Fn(usize, usize) -> f32, ready: impl Fn(usize, usize) -> f32) -> Vec<Vm> {
    let vm = |vm: usize| Vm {
        vcpus: Some(vm as u32 + 1),
        ready: Some((0..STEPS).map(|t| ready(vm, t)).collect()),
        host: Timeline::constant("h1".into()),
        ..Vm::new(format!("vm{vm}"), (0..STEPS).map(|t| usage(vm, t)).collect())
    };
    (0..3).map(vm).collect()
}

fn noisy() -> Vec<Vm> {
    vms(varied, |vm, t| jitter(vm, t) + 8.0 * varied(vm, t))
}

fn queueing() -> Vec<Vm> {
    vms(varied, |vm, t| 1.0 + 0.5 * varied(vm, t) / (vm + 1) as f32 * host_load(t).powi(4))
}

fn trace(vms: Vec<Vm>) -> Trace {
    Trace::new(Grid::new(Slot(1000), 300, STEPS).unwrap(), vms).unwrap()
}

fn learned(vms: &[Vm], selection: &Selection) -> Learner<usize> {
    let mut learner = Learner::new(300, selection);
    for t in 0..STEPS {
        learner.step(Slot(t as u32), &vms.iter().map(|vm| reading(vm, t)).enumerate().collect::<Vec<_>>());
    }
    learner
}

fn predictions(vms: Vec<Vm>) -> Vec<Vec<Option<Ready>>> {
    let trace = trace(vms);
    let mut replay = Replay::new(&trace, None, &Selection::of(Regressor::ALL.iter().copied()).unwrap());
    (0..STEPS).map(|t| replay.predict(t).to_vec()).collect()
}

#[track_caller]
fn assert_near(found: Option<Ready>, expected: f32, within: f32) {
    assert!(found.is_some_and(|found| (found.get() - expected).abs() <= within), "{found:?} is not {expected}");
}

#[test]
fn coefficients_match_scikit_learn_on_the_last_five_hours() {
    // Ridge(alpha=1.18) of scikit-learn 1.9 on steps 40 to 99, each column divided by sqrt(var + mean² / 100).
    let expected = [7.597_87, 0.115_699, -0.038_243_6, 0.015_502, -0.004_683_96];
    let predictor = learned(&noisy(), &Selection::paper()).predictor().unwrap();
    assert!((predictor.intercept() - 1.540_101).abs() < 1e-5, "{predictor:?}");
    for (&regressor, expected) in Regressor::PAPER.iter().zip(expected) {
        assert!((predictor.weight(regressor) - expected).abs() < 1e-5, "{regressor:?} in {predictor:?}");
    }
    assert_eq!(predictor.weight(Regressor::Queue), 0.0);
}

#[test]
fn a_samples_ready_changes_only_later_predictions() {
    let before = predictions(noisy());
    for t in 10..STEPS - 1 {
        for changed in [55.0, f32::NAN] {
            let mut vms = noisy();
            vms[t % 3].ready.as_mut().unwrap()[t] = changed;
            let after = predictions(vms);
            assert!(after[t].iter().all(Option::is_some));
            assert_eq!(after[..=t], before[..=t]);
            assert_ne!(after[t + 1], before[t + 1]);
        }
    }
}

#[test]
fn constant_and_collinear_regressors_give_a_sound_fit() {
    for usage in [0.0, 0.3] {
        assert_near(predictions(vms(|_, _| usage, |_, _| 2.0))[STEPS - 1][0], 2.0, 1e-4);
    }
    // Alone on its host, a VM's usage is the host's, and its last Ready the host's mean.
    let alone = vms(varied, |vm, t| 10.0 * varied(vm, t))[..1].to_vec();
    assert_near(predictions(alone)[STEPS - 1][0], 10.0 * varied(0, STEPS - 1), 0.2);
}

#[test]
fn the_jitter_of_a_nearly_constant_load_earns_no_weight() {
    let learner = learned(&vms(|vm, t| 0.5 + 1e-5 * jitter(vm, t), jitter), &Selection::paper());
    let doubled: Vec<_> = (0..3).map(|vm| (vm, vm as u32 + 1, Some(Cores::saturating(1.0)))).collect();
    assert_near(learner.forecast(&doubled, Cores::MAX)[0], 1.5, 3.0);
}

#[test]
fn the_forecast_follows_the_forecast_load() {
    let trace = trace(queueing());
    let mut replay = Replay::new(&trace, None, &Selection::default());
    for load in [0.5f32, 0.8] {
        let forecast = replay.forecast(80, |_| Some(Cores::saturating(load)));
        assert_near(forecast[0], 1.0 + 0.5 * load * (3.0 * load).powi(4), 0.5);
    }
}

#[test]
fn without_ready_every_answer_is_unavailable() {
    let trace = trace(noisy().into_iter().map(|vm| Vm { ready: None, ..vm }).collect());
    let mut replay = Replay::new(&trace, None, &Selection::default());
    assert_eq!(replay.forecast(50, |_| Some(Cores::ZERO)), [None; 3]);
    assert!(Placements::learn(&trace, &cluster(), STEPS).is_empty());
    // A counter that stops must not leave the old fit answering.
    let stopped = predictions(vms(varied, |vm, t| if t < 50 { jitter(vm, t) } else { f32::NAN }));
    assert_eq!((stopped[62][0].is_some(), stopped[63][0]), (true, None));
}

#[test]
fn a_vm_that_moves_leaves_its_past_behind() {
    let mut vms = noisy();
    vms[0].host.set(40, "h2".into());
    vms[0].host.set(45, "h1".into());
    let said = predictions(vms);
    assert_eq!([39, 40, 45, 46].map(|t| said[t][0].is_some()), [true, false, false, true]);
}

#[test]
fn a_silent_vm_has_gone_unless_the_cluster_file_lists_it() {
    let mut vms = noisy();
    vms[2].usage[50..].fill(f32::NAN);
    let trace = trace(vms);
    let listed: Cluster = "host = [{ name = 'h1', cores = 4 }]\nvm = [{ name = 'vm2', vcpus = 3 }]".parse().unwrap();
    let answers = |cluster| Replay::new(&trace, cluster, &Selection::default()).predict(90)[0].is_some();
    assert_eq!((answers(None), answers(Some(&listed))), (true, false));
}

fn cluster() -> Cluster {
    "host = [{ name = 'h1', cores = 4 }, { name = 'spare', cores = 4 }, { name = 'big', cores = 8 }]".parse().unwrap()
}

#[test]
fn a_new_placement_is_predicted_only_within_what_was_seen() {
    let placements = Placements::learn(&trace(queueing()), &cluster(), STEPS);
    let pair = [(4, 1.2), (1, 0.8)];
    assert_near(placements.worst(4.0, pair.into_iter()), 1.0 + 0.5 * 0.8 * 16.0, 0.1);
    assert_eq!(placements.worst(8.0, pair.into_iter()), None);

    let highest = (0..STEPS).map(host_load).fold(0.0, f32::max);
    let curve = placements.curve(4.0).unwrap();
    assert_eq!([highest, highest + 0.01].map(|load| curve.ready(1, 0.1, load).is_some()), [true, false]);
    assert_eq!(placements.worst(4.0, [(4, 0.1), (4, highest)].into_iter()), None);
}

#[test]
fn placements_read_nothing_from_the_end_on() {
    let mut changed = queueing();
    changed[0].ready.as_mut().unwrap()[60..].fill(90.0);
    let said = |vms, end| Placements::learn(&trace(vms), &cluster(), end).worst(4.0, [(2, 1.5)].into_iter()).unwrap();
    assert_eq!(said(changed.clone(), 60), said(queueing(), 60));
    assert_ne!(said(changed, 61), said(queueing(), 61));
}

#[test]
fn a_fuller_host_is_never_promised_less_ready() {
    let placements = Placements::learn(&trace(vms(varied, |_, t| 20.0 - 5.0 * host_load(t))), &cluster(), STEPS);
    let at = |load| placements.curve(4.0).unwrap().ready(1, 0.2, load).unwrap();
    assert!(at(2.5) >= at(0.5));
}
