//! What must hold for any bytes. The fuzz targets call these for minutes, and the `invariants` suite for a moment.

use std::sync::LazyLock;

use plimsoll_bmc::checksum;
use plimsoll_core::contention::{Predictor, Regressor};
use plimsoll_core::link::{
    Controller, Deframer, Entry, Header, MAX_FRAME, MAX_MESSAGE, MAX_SAVED, Power, Reply, Request, Settings, VERSION,
    WHOLE_HOST, Watch, frame,
};
use plimsoll_core::model::Model;
use plimsoll_core::sampler::Overflow;
use plimsoll_core::units::Cores;
use plimsoll_data::Cluster;
use plimsoll_import::{ReadOptions, read_bytes};

use crate::requests::{arm, commit, extend, install, largest_model, moment, pace, samples};

/// Whatever noise came before, the deframer finds the next frame.
pub fn deframer(noise: &[u8]) {
    let mut deframer = Deframer::new();
    for &byte in noise {
        if let Some(Ok(message)) = deframer.push(byte) {
            assert!(message.len() <= MAX_MESSAGE);
        }
    }
    let (message, mut buffer) = (&noise[..noise.len().min(MAX_MESSAGE)], [0xff; MAX_FRAME]);
    let (last, rest) = frame(message, &mut buffer).expect("it fits").split_last().expect("a frame has an end");
    deframer.push(rest[0]);
    assert!(rest[1..].iter().all(|&byte| deframer.push(byte).is_none()));
    assert_eq!(deframer.push(*last), Some(Ok(message)));
}

/// Any file gives a sound trace or an error, and a cluster or an error.
pub fn trace(file: &[u8]) {
    if let Ok(reading) = read_bytes("trace.csv", file, &ReadOptions::default()) {
        for vm in reading.trace.vms() {
            assert_eq!(vm.usage.len(), reading.trace.grid().len());
            assert!(vm.usage.iter().all(|&cores| cores.is_nan() || Cores::try_from(cores).is_ok()));
        }
    }
    if let Ok(text) = str::from_utf8(file) {
        let _ = text.parse::<Cluster>();
    }
}

const HEADER: Header = Header { version: VERSION, epoch: 1, sequence: 0 };

fn valid_request(kind: u8, step: u32) -> Request {
    match kind % 21 {
        16 => install(WHOLE_HOST, largest_model()),
        17 => extend(WHOLE_HOST, largest_model()),
        18 => arm(moment(step)),
        19 => Request::Pace(pace(moment(step))),
        20 => Request::Watch,
        0 => Request::Configure(Settings::new(Cores::saturating(5.0)).with_paths(64)),
        1 => install(0, largest_model()),
        2 => install(1, Model::cautious(Cores::saturating(4.0))),
        3 => Request::Predictor(Predictor::new(0.0, Regressor::ALL.iter().map(|&term| (term, 0.1))).ok()),
        4 => Request::Correction(Default::default()),
        5 => Request::Wake(Some(1)),
        6 => Request::Ready { step: 0, first: 0 },
        7 => Request::Status,
        8 => Request::Truncate { vms: 2 },
        9 => extend(0, largest_model()),
        10..=12 => samples(step, 0..2, f32::from(kind) / 64.0),
        _ => commit(step, 2),
    }
}

/// What the host would send after a reset must be accepted, and be the same.
fn assert_restorable(request: &Request) {
    let mut buffer = [0; MAX_MESSAGE];
    let (_, body) = Header::of_request(request.encode(HEADER, &mut buffer)).expect("it is a request");
    assert_eq!(Request::decode(body).as_ref(), Ok(request));
}

/// After any run of messages, slices and ticks, every reply and snapshot is valid, a refused request has changed no VM,
/// and the pins are safe. Returns how many ticks found the answer valid.
///
/// Random bytes would seldom pass `Hello`, so `script` spoils valid requests. Each of its steps is a kind of request,
/// options, a place in the message, and a length with that many bytes to write there.
pub fn controller(mut script: &[u8]) -> usize {
    let mut controller = Controller::watching([Entry::VACANT; 3], Overflow::new(), Watch::new());
    controller.handle(Request::Hello.encode(HEADER, &mut [0; MAX_MESSAGE]), &mut [0; MAX_MESSAGE]);
    for kind in [0, 1, 2, 3, 9, 16, 17, 18] {
        controller.apply(&valid_request(kind, 0)).expect("the request is valid");
    }
    let (mut header, mut step, mut valid) = (HEADER, 0, 0);
    while let Some((&[kind, options, low, high, length], rest)) = script.split_first_chunk() {
        let [is_retry, is_cut, is_busy, is_off] = [1, 2, 4, 8].map(|bit| options & bit != 0);
        let request = valid_request(kind, step);
        step += u32::from(matches!(request, Request::Commit { .. }));
        header.sequence += u32::from(!is_retry);
        let mut message = request.encode(header, &mut [0; MAX_MESSAGE]).to_vec();
        let at = usize::from(u16::from_le_bytes([low, high])) % message.len();
        let patch;
        (patch, script) = rest.split_at(usize::from(length).min(rest.len()));
        let end = if is_cut { message.len() } else { message.len().min(at + patch.len()) };
        message.splice(at..end, patch.iter().copied());

        let before: Vec<_> = controller.vms().copied().collect();
        if let Some(reply) = controller.handle(&message, &mut [0; MAX_MESSAGE]) {
            let reply = Header::of_reply(reply).and_then(|(_, body)| Reply::decode(body)).expect("the reply is valid");
            assert!(matches!(reply, Reply::Done | Reply::Welcome { .. }) || controller.vms().eq(&before));
        }
        if let (Some(watch), Ok(utilization)) = (controller.watch_mut(), f32::from(low).try_into()) {
            watch.measure(utilization);
        }
        (0..if is_busy { 0 } else { 4 }).for_each(|_| controller.work());
        let pins = controller.tick((1 << (2 * (options >> 4))) - 1, if is_off { Power::Off } else { Power::On });
        assert!((is_off || !pins.power_button()) && (pins.valid() || !pins.alert()));
        valid += usize::from(pins.valid());

        controller.vms().flat_map(|vm| vm.requests(0)).for_each(|request| assert_restorable(&request));
        assert_restorable(&Request::Correction(controller.correction()));
        let watch = controller.watch().and_then(Watch::requests);
        watch.into_iter().flatten().for_each(|request| assert_restorable(&request));
    }
    valid
}

/// The watch of a host that has had a busy hour, as it is saved at the end of step 12.
pub fn saved_watch() -> Vec<u8> {
    let mut controller = Controller::watching([], Overflow::new(), Watch::new());
    for request in [16, 17, 18].map(|kind| valid_request(kind, 0)) {
        controller.apply(&request).expect("the request is valid");
    }
    for step in 1..=12 {
        take_step(&mut controller, step);
    }
    controller.watch().and_then(|watch| watch.save(&mut [0; MAX_SAVED]).map(Vec::from)).expect("it has a model")
}

fn take_step(controller: &mut Controller<[Entry; 0], Overflow, Watch>, step: u32) {
    let utilization = (step as f32 * 9.0).min(100.0).try_into().expect("it is in range");
    controller.watch_mut().expect("it has a watch").measure(utilization);
    controller.apply(&Request::Pace(pace(moment(step)))).expect("it has a watch");
    while controller.has_work() {
        controller.work();
    }
}

/// Any bytes with a matching checksum are refused as a saved watch, or give one that works and can be saved and restored
/// again. They are `patch`, less the first two which say where, written over a good one. Says whether they were taken.
pub fn restored_watch(patch: &[u8]) -> bool {
    static SAVED: LazyLock<Vec<u8>> = LazyLock::new(saved_watch);
    let Some((&place, patch)) = patch.split_first_chunk() else { return false };
    let mut body = SAVED[..SAVED.len() - checksum::LENGTH].to_vec();
    let at = usize::from(u16::from_le_bytes(place) >> 1) % body.len();
    let end = if place[0] & 1 == 1 { body.len() } else { body.len().min(at + patch.len()) };
    body.splice(at..end, patch.iter().copied());
    body.extend(checksum::of(&body));

    let seconds = |step| moment(step).slot().0 * 300;
    let mut controller = Controller::watching([], Overflow::new(), Watch::new());
    let is_taken = controller.watch_mut().is_some_and(|watch| watch.restore(&body, seconds(13)).is_ok());
    take_step(&mut controller, 14);
    assert!(is_taken || controller.reading().risk.is_none());
    if let Some(again) = controller.watch().and_then(|watch| watch.save(&mut [0; MAX_SAVED]).map(Vec::from)) {
        assert_eq!(Watch::new().restore(&again, seconds(14)), Ok(()));
    }
    is_taken
}
