use std::vec::Vec;

use super::*;
use crate::units::{Cores, Slot};

/// vCPUs, usage and Ready.
type Sample = (u32, Option<f32>, Option<f32>);

fn step(host: &mut [Recent], slot: u32, samples: &[Sample]) {
    let reading = |&(vcpus, usage, ready): &Sample| {
        Reading::new(vcpus, usage.map(Cores::saturating), ready.map(Ready::saturating))
    };
    let mut table: Vec<_> = host.iter_mut().zip(samples.iter().map(reading)).collect();
    observe(Slot(slot), &mut table, |(recent, reading)| Some((recent, *reading)));
}

fn guests<'a>(host: &'a [Recent], usage: &'a [Option<f32>]) -> impl Iterator<Item = Guest<'a>> + Clone {
    host.iter().zip(usage).map(|(recent, usage)| Guest::new(recent, 2, usage.map(Cores::saturating)))
}

fn inputs(host: &[Recent], slot: u32, usage: &[Option<f32>]) -> Vec<Option<Regressors>> {
    regressors(Slot(slot), guests(host, usage)).collect()
}

/// Two VMs, observed in slots 10 and 11.
fn warm() -> [Recent; 2] {
    let mut host = [Recent::new(); 2];
    step(&mut host, 10, &[(2, Some(0.5), Some(4.0)), (2, Some(0.5), Some(1.0))]);
    step(&mut host, 11, &[(2, Some(1.0), Some(6.0)), (2, Some(1.0), Some(2.0))]);
    host
}

#[test]
fn regressors_match_a_calculation_by_hand() {
    let first = inputs(&warm(), 12, &[Some(2.0), Some(1.0)])[0].unwrap();
    // The queueing term was 0.25 × 1⁴, then 0.5 × 2⁴, and is now 1 × 3⁴.
    let scaled = (4.0 * 0.9375 + 6.0) * 81.0 / (0.25 * 0.9375 + 8.0);
    let values: Vec<_> = Regressor::ALL.iter().map(|&regressor| first.get(regressor)).collect();
    assert_eq!(values, [2.0, 3.0, 2.0, 6.0, 4.0, 4.0, 81.0, 81.0, 8.0, scaled]);
}

#[test]
fn a_step_that_was_observed_is_not_predicted_from_itself() {
    assert_eq!(inputs(&warm(), 11, &[Some(1.0), Some(1.0)]), [None, None]);
}

#[test]
fn a_repeated_step_counts_once() {
    let mut host = warm();
    step(&mut host, 11, &[(2, Some(1.0), Some(6.0)), (2, Some(1.0), Some(2.0))]);
    assert_eq!(host, warm());
}

#[test]
fn a_missing_neighbour_is_held_and_then_unknown_but_never_idle() {
    let mut host = warm();
    for slot in 12..=12 + LONGEST_GAP {
        let [own, neighbour] = inputs(&host, slot, &[Some(2.0), None])[..] else { unreachable!() };
        assert_eq!((own.unwrap().get(Regressor::HostUsage), neighbour), (3.0, None));
        step(&mut host, slot, &[(2, Some(2.0), Some(5.0)), (2, None, None)]);
    }
    assert_eq!(inputs(&host, 13 + LONGEST_GAP, &[Some(2.0), None]), [None, None]);
}

#[test]
fn without_ready_the_answer_is_unavailable() {
    let mut host = [Recent::new(); 2];
    step(&mut host, 1, &[(2, Some(1.0), None), (2, Some(1.0), Some(3.0))]);
    let predictor = Predictor::new(1.0, [(Regressor::HostReadyLag1, 2.0)]).unwrap();
    let said: Vec<_> = predictor.forecast(Slot(1), guests(&host, &[Some(1.0); 2])).collect();
    assert_eq!(said, [None, Some(Ready::saturating(7.0))]);
}

#[test]
fn extreme_inputs_stay_within_0_to_100() {
    let mut host = [Recent::new(); 2];
    for slot in 0..400 {
        step(&mut host, slot, &[(0, Some(4096.0), Some(100.0)), (1, Some(0.0), Some(0.0))]);
    }
    let mut bytes = [0; 64];
    assert_eq!(postcard::from_bytes(postcard::to_slice(&host[0], &mut bytes).unwrap()), Ok(host[0]));
    for (queue, lag, expected) in [(f32::MAX, 0.0, 100.0), (f32::MIN, 0.0, 0.0), (f32::MAX, f32::MIN, 100.0)] {
        let predictor = Predictor::new(0.0, [(Regressor::Queue, queue), (Regressor::QueueLag1, lag)]).unwrap();
        let said = predictor.forecast(Slot(399), guests(&host, &[Some(4096.0); 2])).next();
        assert_eq!(said, Some(Some(Ready(expected))));
    }
}

#[test]
fn the_order_of_vms_does_not_change_a_bit() {
    let samples: Vec<Sample> = (1..40u8).map(f32::from).map(|n| (2, Some(1.0 / n), Some(n / 7.0))).collect();
    let run = |samples: &[Sample]| {
        let mut host = std::vec![Recent::new(); samples.len()];
        step(&mut host, 0, samples);
        inputs(&host, 1, &samples.iter().map(|sample| sample.1).collect::<Vec<_>>())
    };
    let mut backwards = run(&samples.iter().rev().copied().collect::<Vec<_>>());
    backwards.reverse();
    assert!(backwards.iter().all(Option::is_some));
    assert_eq!(run(&samples), backwards);
}

#[test]
fn bad_numbers_are_refused_on_deserialising() {
    fn spoil<T: serde::Serialize + serde::de::DeserializeOwned>(value: &T, last: f32) -> bool {
        let mut buffer = [0; 64];
        let bytes = postcard::to_slice(value, &mut buffer).unwrap();
        *bytes.last_chunk_mut().unwrap() = last.to_le_bytes();
        postcard::from_bytes::<T>(bytes).is_err()
    }
    let predictor = Predictor::new(1.0, []).unwrap();
    assert_eq!([f32::NAN, f32::INFINITY, -1.0].map(|bad| spoil(&predictor, bad)), [true, true, false]);
    assert_eq!([f32::NAN, -1.0, 1e30, 1.0].map(|bad| spoil(&warm()[0], bad)), [true, true, true, false]);
    assert_eq!([f32::NAN, -1.0, 101.0, 100.0].map(|bad| spoil(&Ready::MAX, bad)), [true, true, true, false]);
}
