//! The watch, on a controller whose host comes and goes.

use std::boxed::Box;
use std::vec::Vec;
use std::{iter, vec};

use super::*;
use crate::link::tests::{at, commit, cores, responding_vm, samples, vm};
use crate::link::{Controller, Header, MAX_MESSAGE, Reading, Reply, Source, State, VERSION};
use crate::sampler::{MAX_STEPS, Overflow};

const STEP_MS: u32 = 300_000;
const TERMS: Terms = Terms { step_seconds: 300, expires: Slot(2000), excess: Cores::ZERO };

/// A host of 4 CPUs that keeps one for itself.
fn pace(slot: u32) -> Request {
    let settings = Settings::new(cores(3.0)).with_limit(0.5.try_into().unwrap());
    Request::Pace(Pace { moment: at(slot), settings, cpus: cores(4.0), own_load: cores(1.0) })
}

fn arm() -> Request {
    Request::Arm { terms: Terms { excess: cores(0.5), ..TERMS }, correction: Correction::new() }
}

struct Board<const ROWS: usize = 48> {
    controller: Controller<Vec<Entry>, Box<Overflow<ROWS>>, Box<Watch>, ROWS>,
    header: Header,
}

impl Board {
    fn just_reset() -> Self {
        Self::with_room(2)
    }

    fn armed() -> Self {
        Self::just_reset().armed_with(&vm(0))
    }
}

impl<const ROWS: usize> Board<ROWS> {
    fn with_room(vms: usize) -> Self {
        let controller =
            Controller::watching(vec![Entry::VACANT; vms], Box::new(Overflow::with_rows()), Box::default());
        let mut board = Self { controller, header: Header { version: VERSION, epoch: 9, sequence: 0 } };
        board.ask(&Request::Hello);
        board
    }

    /// With the clock at the end of step 1000.
    fn armed_with(mut self, whole: &Resident) -> Self {
        for request in whole.requests(WHOLE_HOST).chain([arm(), pace(1000)]) {
            assert_eq!(self.ask(&request), Reply::Done);
        }
        self
    }

    fn ask(&mut self, request: &Request) -> Reply {
        self.header.sequence += 1;
        let mut buffers = [[0; MAX_MESSAGE]; 2];
        let [message, reply] = &mut buffers;
        let reply = self.controller.handle(request.encode(self.header, message), reply).unwrap();
        Reply::decode(Header::of_reply(reply).unwrap().1).unwrap()
    }

    fn watch(&mut self) -> &mut Watch {
        self.controller.watch_mut().unwrap()
    }

    fn measure(&mut self, percent: f32) {
        self.watch().measure(percent.try_into().unwrap());
    }

    fn after(&mut self, ms: u32) -> Reading {
        self.controller.tick(ms, Power::On);
        while self.controller.has_work() {
            self.controller.work();
        }
        self.controller.reading()
    }

    fn step(&mut self, percent: f32) -> Reading {
        self.measure(percent);
        self.after(STEP_MS)
    }

    fn status(&mut self) -> WatchStatus {
        let Reply::Watch(status) = self.ask(&Request::Watch) else { panic!() };
        status
    }

    fn saved(&mut self) -> Vec<u8> {
        self.watch().save(&mut [0; MAX_SAVED]).unwrap().to_vec()
    }

    /// The host's own step, with one calm VM.
    fn host_speaks(&mut self, slot: u32) {
        let install = Request::Install { index: 0, vm: vm(7) };
        for request in [Request::Configure(Settings::new(cores(9.0))), install, samples(slot, 1, 0.25), commit(slot, 1)]
        {
            assert_eq!(self.ask(&request), Reply::Done);
        }
    }
}

#[test]
fn a_full_meter_is_an_overflow_although_it_cannot_read_above_the_cores() {
    let mut board = Board::armed();
    board.step(50.0);
    let calm = board.step(50.0);
    assert_eq!((calm.state, calm.source, calm.load), (State::Normal, Some(Source::Board), Some(cores(1.0))));
    assert_eq!(board.step(99.5).load, Some(cores(2.98)));
    let full = board.step(99.95);
    assert_eq!((full.state, full.load), (State::Alert, Some(cores(3.5))));
    assert!(board.controller.tick(0, Power::On).alert());
}

#[test]
fn a_step_is_the_mean_of_its_measurements_and_without_one_is_unknown() {
    let mut board = Board::armed();
    board.measure(30.0);
    assert_eq!(board.step(70.0).utilization.map(Utilization::percent), Some(50.0));
    let unmeasured = board.after(STEP_MS);
    assert_eq!((unmeasured.risk, unmeasured.source, unmeasured.utilization), (None, None, None));
    assert_eq!(board.status().answer, Answer::Unknown(Reason::NotMeasured));
    board.measure(30.0);
    assert_eq!(board.after(2 * STEP_MS).risk, None);
    let valid = [-0.1, 0.0, 104.0, 111.0, f32::NAN]
        .map(|percent| Utilization::try_from(percent).ok().map(Utilization::percent));
    assert_eq!(valid, [None, Some(0.0), Some(100.0), None, None]);
}

#[test]
fn the_board_takes_over_when_the_host_misses_a_step_and_hands_back() {
    let mut board = Board::armed();
    board.step(100.0);
    board.host_speaks(1001);
    assert_eq!((board.after(0).source, board.after(0).state), (Some(Source::Host), State::Normal));
    assert_eq!(board.step(100.0).source, Some(Source::Host));
    let alone = board.after(STEP_MS / 2);
    assert_eq!((alone.source, alone.state, board.status().is_shown), (Some(Source::Board), State::Alert, true));
    for _ in 0..100 {
        assert_eq!(board.step(100.0).state, State::Alert);
    }
    assert_eq!(board.controller.answer(), Answer::Unknown(Reason::HostSilent));
    board.host_speaks(1103);
    assert_eq!(board.after(0).source, Some(Source::Host));
}

#[test]
fn a_host_that_is_off_is_not_idle() {
    let mut board = Board::armed();
    board.step(0.0);
    board.measure(0.0);
    assert!(!board.controller.tick(1, Power::Off).valid());
    board.measure(0.0);
    assert!(!board.controller.tick(STEP_MS, Power::Off).valid());
    assert_eq!(board.status().answer, Answer::Unknown(Reason::HostOff));
    assert_eq!(board.step(0.0).state, State::Normal);
}

#[test]
fn a_step_ends_once_whichever_clock_is_first() {
    let mut boards = [Board::armed(), Board::armed()];
    for slot in 1001..1010 {
        for (board, ms) in boards.iter_mut().zip([STEP_MS - 900, STEP_MS + 900]) {
            board.measure(10.0 * (slot % 10) as f32);
            board.after(ms);
            board.ask(&pace(slot));
            board.after(0);
        }
        let [slow, fast] = boards.each_mut().map(|board| board.status().answer);
        assert!(slow == fast && matches!(slow, Answer::Known(risk) if risk.slot() == Slot(slot)), "{slow:?} {fast:?}");
    }
}

#[test]
fn the_model_outlives_a_session_but_not_its_terms() {
    let mut board = Board::armed();
    board.header.epoch += 1;
    board.ask(&Request::Hello);
    board.after(998 * STEP_MS);
    assert!(board.step(50.0).risk.is_some());
    assert!(board.step(50.0).risk.is_none() && board.status().terms.is_none());
    assert_eq!(board.status().answer, Answer::Unknown(Reason::NoModel));

    let mut board = Board::armed();
    let Request::Pace(pace) = pace(1001) else { panic!() };
    board.ask(&Request::Pace(Pace { moment: Moment::new(Slot(1001), 60, 0).unwrap(), ..pace }));
    assert_eq!(board.status().terms, None);
}

#[test]
fn half_a_model_is_never_used() {
    let mut board = Board::just_reset();
    assert_eq!(board.ask(&arm()), Reply::Refused(Refusal::NoSuchVm));
    let mut board = Board::armed();
    board.ask(&responding_vm().requests(WHOLE_HOST).next().unwrap());
    assert_eq!(board.step(50.0).risk, None);
}

#[test]
fn a_controller_without_a_watch_says_so() {
    let mut controller = Controller::new([Entry::VACANT; 1], Overflow::new());
    for request in [Request::Watch, arm(), pace(1), Request::Install { index: WHOLE_HOST, vm: vm(0) }] {
        assert_eq!(controller.apply(&request), Err(Refusal::NoMeter));
    }
}

#[test]
fn neither_the_hosts_sampling_nor_the_smallest_sampler_changes_the_answer() {
    let alone = Board::armed().step(60.0).risk;
    assert!(alone.is_some_and(|risk| (0.01..0.99).contains(&risk.get())));
    assert_eq!(Board::<MAX_STEPS>::with_room(0).armed_with(&vm(0)).step(60.0).risk, alone);
    for slices in 0..6 {
        let mut board = Board::armed();
        board.measure(60.0);
        board.controller.tick(STEP_MS, Power::On);
        (0..slices).for_each(|_| board.controller.work());
        board.host_speaks(1001);
        board.after(0);
        assert!(matches!(board.status().answer, Answer::Known(risk) if Some(risk.corrected()) == alone));
    }
}

#[test]
fn a_restored_watch_goes_on_as_if_there_had_been_no_reset() {
    for whole in [vm(0), responding_vm()] {
        let mut steady = Board::just_reset().armed_with(&whole);
        (0..20).for_each(|step| _ = steady.step(5.0 * step as f32));
        let mut reset = Board::just_reset();
        reset.watch().restore(&steady.saved(), 1022 * 300 + 100).unwrap();
        steady.after(2 * STEP_MS + 100_000);
        let readings = [steady, reset].map(|mut board| {
            board.measure(80.0);
            assert_eq!(board.after(199_999).risk, None);
            (board.after(1), board.step(20.0))
        });
        assert!(readings[0] == readings[1] && readings[0].0.risk.is_some(), "{readings:?}");
    }
}

#[test]
fn a_saved_watch_that_is_old_early_or_spoilt_is_refused() {
    assert_eq!(Watch::new().save(&mut [0; MAX_SAVED]), None);
    let saved = Board::just_reset().armed_with(&responding_vm()).saved();
    let restore = |bytes: &[u8], slot: u32| {
        let mut watch = Watch::new();
        let outcome = watch.restore(bytes, slot * 300);
        assert_eq!(watch.terms().is_some(), outcome.is_ok());
        outcome
    };
    let by_time = [999, 1000, 1999, 2000].map(|slot| restore(&saved, slot));
    assert_eq!(by_time, [Err(RestoreError::Early), Ok(()), Ok(()), Err(RestoreError::Expired)]);
    for at in 0..saved.len() {
        let mut spoilt = saved.clone();
        spoilt[at] ^= 1;
        assert_eq!([restore(&spoilt, 1000), restore(&saved[..at], 1000)], [Err(RestoreError::Damaged); 2]);
    }
    let later: Vec<_> = iter::once(2).chain(crate::link::checksum::of(&[2])).collect();
    assert_eq!(restore(&later, 1000), Err(RestoreError::Version(2)));
}
