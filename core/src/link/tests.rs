//! The controller, driven by whole messages.

use std::boxed::Box;
use std::vec::Vec;
use std::{iter, vec};

use serde::Serialize;

use super::*;
use crate::contention::{Predictor, Ready, Recent, Regressor};
use crate::filter::Filter;
use crate::model::{Model, Parameters, Reaction, Response, Span};
use crate::sampler::{Cohort, Overflow};
use crate::units::{Cores, Moment, Slot};

/// Names the type in full, since a body may be anything that serialises.
type Request = super::Request;

pub(super) fn cores(cores: f32) -> Cores {
    cores.try_into().unwrap()
}

pub(super) fn at(slot: u32) -> Moment {
    Moment::new(Slot(slot), 300, 0).unwrap()
}

pub(super) fn vm(key: u64) -> Resident {
    let model = Model::cautious(cores(4.0));
    Resident { key, vcpus: 4, cohort: Cohort::NONE, model, filter: Filter::new(), recent: Recent::new() }
}

/// A VM with a response, whose trail is full of numbers that are long on the wire.
pub(super) fn responding_vm() -> Resident {
    let reaction = Reaction { log_odds: -2.0, centre: [9; _], odds: [-3; _], ..Reaction::UNUSED };
    let response = Response {
        span: Span { low: -0.7, top: 8.0, unit: 9.0, period: 7 },
        drift: 0.7,
        reactions: [[reaction; _]; _],
    };
    let mut vm = Resident { model: vm(0).model.with_response(response).unwrap(), ..vm(0) };
    (0..400).for_each(|slot| vm.filter.step(&vm.model, at(slot), Some(cores(2000.0 + slot as f32))));
    vm.filter.trail.as_mut().unwrap().hourly = [i16::MIN; _];
    vm
}

pub(super) fn samples(slot: u32, vms: u16, load: f32) -> Request {
    let (load, ready) = (Some(cores(load)), Some(Ready::saturating(2.0)));
    let samples = Page::new((0..vms).map(|index| Measurement { index, demand: load, usage: load, ready }));
    Request::Samples { moment: at(slot), samples }
}

pub(super) fn commit(slot: u32, vms: u32) -> Request {
    Request::Commit { moment: at(slot), vms, assess: true }
}

struct Rig {
    controller: Controller<Vec<Entry>, Box<Overflow>>,
    header: Header,
}

impl Rig {
    fn just_reset() -> Self {
        let controller = Controller::new(vec![Entry::VACANT; 4], Box::default());
        Self { controller, header: Header { version: VERSION, epoch: 9, sequence: 0 } }
    }

    /// A host of 5 cores with VMs that may each take 4.
    fn with_vms(vms: u16) -> Self {
        let mut rig = Self::just_reset();
        assert_eq!(rig.ask(&Request::Hello), Reply::Welcome { capacity: 4 });
        rig.tell(&Request::Configure(Settings::new(cores(5.0))));
        (0..vms).for_each(|index| rig.tell(&Request::Install { index, vm: vm(index.into()) }));
        rig
    }

    fn send(&mut self, header: Header, body: &impl Serialize) -> Reply {
        let head = (header.version, header.epoch.to_le_bytes(), header.sequence.to_le_bytes());
        let (mut request, mut reply) = ([0; 2 * MAX_MESSAGE], [0; MAX_MESSAGE]);
        let request = postcard::to_slice(&(head, body), &mut request).unwrap();
        let (echoed, body) = Header::of_reply(self.controller.handle(request, &mut reply).unwrap()).unwrap();
        assert_eq!(echoed, Header { version: VERSION, ..header });
        Reply::decode(body).unwrap()
    }

    fn ask(&mut self, body: &impl Serialize) -> Reply {
        self.header.sequence += 1;
        self.send(self.header, body)
    }

    #[track_caller]
    fn tell(&mut self, request: &Request) {
        assert_eq!(self.ask(request), Reply::Done);
    }

    fn finish(&mut self) -> Answer {
        while self.controller.has_work() {
            self.controller.work();
        }
        self.controller.answer()
    }

    fn step(&mut self, slot: u32, vms: u16, load: f32) -> Answer {
        self.tell(&samples(slot, vms, load));
        self.tell(&commit(slot, vms.into()));
        self.finish()
    }

    fn status(&mut self) -> Status {
        let Reply::Status(status) = self.send(Header { epoch: 0, ..self.header }, &Request::Status) else { panic!() };
        status
    }

    /// Alert and valid.
    fn pins_after(&mut self, ms: u32) -> (bool, bool) {
        let pins = self.controller.tick(ms, Power::On);
        (pins.alert(), pins.valid())
    }

    fn vms(&self) -> Vec<Resident> {
        self.controller.vms().copied().collect()
    }
}

#[test]
fn the_pins_follow_the_risk_and_hold_while_the_next_is_pending() {
    let mut rig = Rig::with_vms(1);
    assert_eq!(rig.pins_after(0), (false, false));
    assert!(matches!(rig.step(1, 1, 1.0), Answer::Known(risk) if risk.raw().get() == 0.0));
    assert_eq!(rig.pins_after(0), (false, true));

    rig.tell(&Request::Install { index: 1, vm: vm(1) });
    rig.tell(&samples(2, 2, 3.9));
    rig.tell(&commit(2, 2));
    assert_eq!((rig.ask(&Request::Answer), rig.pins_after(0)), (Reply::Answer(Answer::Pending), (false, true)));
    assert!(matches!(rig.finish(), Answer::Known(risk) if risk.raw().get() > 0.9));
    assert_eq!(rig.pins_after(0), (true, true));
}

#[test]
fn slicing_does_not_change_the_answer() {
    let answers = [1, 16, 50, u32::MAX].map(|budget| {
        let mut rig = Rig::with_vms(3);
        rig.tell(&Request::Predictor(Predictor::new(0.0, [(Regressor::HostUsage, 1.0)]).ok()));
        rig.tell(&samples(1, 3, 1.0));
        rig.tell(&commit(1, 3));
        let slices = iter::from_fn(|| rig.controller.has_work().then(|| rig.controller.work_for::<false>(budget)));
        (slices.count(), rig.finish(), rig.ask(&Request::Ready { step: 2, first: 0 }))
    });
    assert!(answers[0].0 > 48 && answers[3].0 == 2);
    assert!(matches!(answers[0].1, Answer::Known(risk) if (0.01..0.99).contains(&risk.raw().get())));
    assert!(matches!(&answers[0].2, Reply::Ready(page) if page.items().iter().flatten().count() == 3));
    assert!(answers.iter().all(|answer| (answer.1, &answer.2) == (answers[0].1, &answers[0].2)));
}

#[test]
fn a_silent_host_is_unknown_until_its_next_step() {
    let mut rig = Rig::with_vms(2);
    rig.step(1, 2, 3.9);
    assert_eq!(rig.pins_after(899_999), (true, true));
    rig.ask(&Request::Answer);
    assert_eq!(rig.pins_after(1), (false, false));
    assert_eq!(rig.pins_after(u32::MAX), (false, false));
    let status = rig.status();
    assert_eq!((status.answer, status.counters.silences), (Answer::Unknown(Reason::HostSilent), 1));
    rig.step(2, 2, 3.9);
    assert_eq!(rig.pins_after(0), (true, true));
}

#[test]
fn a_gap_is_a_number_and_a_stale_vm_is_unknown() {
    let mut rig = Rig::with_vms(2);
    rig.step(100, 2, 1.0);
    assert!(matches!(rig.step(123, 1, 1.0), Answer::Known(_)));
    assert_eq!(rig.step(124, 1, 1.0), Answer::Unknown(Reason::StaleVm { index: 1 }));
    assert_eq!(rig.pins_after(0), (false, false));
}

#[test]
fn too_many_vms_are_incomplete_and_never_a_lower_risk() {
    let mut rig = Rig::with_vms(4);
    assert_eq!(rig.ask(&Request::Install { index: 4, vm: vm(4) }), Reply::Refused(Refusal::TableFull));
    rig.tell(&samples(1, 4, 0.1));
    rig.tell(&commit(1, 5));
    assert_eq!((rig.finish(), rig.pins_after(0)), (Answer::Incomplete, (false, false)));
}

#[test]
fn a_retry_gets_the_same_reply_and_takes_no_effect() {
    let mut rig = Rig::with_vms(1);
    rig.step(1, 1, 1.0);
    for request in [samples(2, 1, 3.0), commit(2, 1), commit(2, 1)] {
        let (reply, vms) = (rig.ask(&request), rig.vms());
        assert_eq!((rig.send(rig.header, &request), rig.vms()), (reply, vms));
    }
    let counters = rig.status().counters;
    assert_eq!((counters.steps, counters.repeats, counters.abandoned), (2, 3, 0));
    assert_eq!(rig.ask(&samples(2, 1, 0.0)), Reply::Refused(Refusal::OldSlot));
}

#[test]
fn a_late_hello_cannot_revive_a_session_after_a_reset() {
    let late = Rig::with_vms(2).header;
    let mut rig = Rig::just_reset();
    assert_eq!(rig.send(late, &commit(1, 0)), Reply::Refused(Refusal::NoSession));
    rig.ask(&Request::Hello);
    assert_eq!(rig.send(late, &commit(1, 0)), Reply::Refused(Refusal::OutOfOrder));
}

#[test]
fn a_visitor_can_look_but_not_touch() {
    let mut rig = Rig::with_vms(1);
    let visitor = Header { epoch: 0, ..rig.header };
    for request in [Request::Hello, Request::Truncate { vms: 0 }, Request::Wake(None)] {
        assert_eq!(rig.send(visitor, &request), Reply::Refused(Refusal::NoSession));
    }
    assert_eq!(rig.status().vms, 1);
    assert!(matches!(rig.step(1, 1, 1.0), Answer::Known(_)));
}

#[test]
fn peers_of_another_age_are_told_so() {
    let mut rig = Rig::with_vms(1);
    for version in [0, 2, 127] {
        let header = Header { version, epoch: 10, sequence: 0 };
        assert_eq!(rig.send(header, &Request::Hello), Reply::WrongVersion { oldest: 1, newest: 1 });
    }
    for kind in [message::UNUSED_KIND, message::KINDS] {
        assert_eq!(rig.ask(&(kind, 1.0_f32)), Reply::Refused(Refusal::UnknownRequest));
    }
    assert_eq!(rig.ask(&(13_u8, 0_u16, responding_vm().extension().unwrap())), Reply::Done);
    assert_eq!(rig.ask(&(Request::Answer, 0_u8)), Reply::Refused(Refusal::Malformed));
    assert_eq!(rig.vms().len(), 1);
}

#[test]
fn a_bad_model_leaves_the_old_one_whole() {
    let mut rig = Rig::with_vms(1);
    let spoilers: [fn(&mut Parameters); 4] = [
        |raw| raw.emissions[1][1].c = f32::NAN,
        |raw| raw.emissions[1][0].s = 0.0,
        |raw| raw.emissions[0][0].a = 1.5,
        |raw| raw.states = 4,
    ];
    let install = |raw| (5_u8, 0_u16, 77_u64, 4_u32, Cohort::NONE, raw, Filter::new(), Recent::new());
    for spoil in spoilers {
        let mut raw = *vm(0).model.parameters();
        spoil(&mut raw);
        assert_eq!((rig.ask(&install(raw)), rig.vms()), (Reply::Refused(Refusal::OutOfRange), vec![vm(0)]));
    }
    assert_eq!((rig.ask(&install(*vm(0).model.parameters())), rig.vms()), (Reply::Done, vec![vm(77)]));
}

#[test]
fn a_vm_with_a_response_arrives_whole_in_two_requests() {
    let (mut rig, vm) = (Rig::with_vms(0), responding_vm());
    let [install, extend] = vm.requests(0).collect::<Vec<_>>().try_into().unwrap();
    assert_eq!(rig.ask(&extend), Reply::Refused(Refusal::NoSuchVm));
    for (request, held) in [(&install, vm.plain()), (&extend, vm), (&install, vm.plain())] {
        rig.tell(request);
        assert_eq!(rig.vms(), [held]);
    }
}

#[test]
fn a_spoilt_extension_is_read_as_serde_reads_it_or_changes_nothing() {
    let (vm, mut buffer) = (responding_vm(), [0; MAX_MESSAGE]);
    let whole = postcard::to_slice(&vm.extension().unwrap(), &mut buffer).unwrap();
    let flipped = |at: usize, flip: u8| [&whole[..at], &[whole[at] ^ flip], &whole[at + 1..]].concat();
    let spoilt = (0..whole.len()).flat_map(|at| [whole[..at].to_vec(), flipped(at, 0x7f), flipped(at, 0x80)]);
    for bytes in spoilt.chain([[whole, &[0][..]].concat()]) {
        let mut read = vm.plain();
        let expected = envelope::take(&bytes).ok().and_then(|(extension, rest)| rest.is_empty().then_some(extension));
        assert_eq!((read.read_extension(&bytes).is_ok(), read.extension()), (expected.is_some(), expected));
    }
}

#[test]
fn a_bad_sample_steps_no_filter_of_its_page() {
    let mut rig = Rig::with_vms(2);
    let page = |index: u16, load: f32| {
        let sample = |index: u16, load| (index, Some(load), None::<f32>, None::<f32>);
        (9_u8, at(1), 2_u8, sample(0, 1.0), sample(index, load))
    };
    for load in [f32::NAN, f32::INFINITY, -1.0] {
        assert_eq!(rig.ask(&page(1, load)), Reply::Refused(Refusal::OutOfRange));
    }
    assert_eq!((rig.ask(&page(2, 1.0)), rig.vms()), (Reply::Refused(Refusal::NoSuchVm), vec![vm(0), vm(1)]));
    assert_eq!(rig.ask(&page(1, 1.0)), Reply::Done);
}

#[test]
fn a_change_during_sampling_gives_no_mixed_answer() {
    let mut rig = Rig::with_vms(2);
    rig.step(1, 2, 1.0);
    rig.tell(&commit(2, 2));
    rig.controller.work();
    rig.tell(&Request::Truncate { vms: 1 });
    assert_eq!((rig.finish(), rig.pins_after(0)), (Answer::Unknown(Reason::NoStep), (false, false)));
}

#[test]
fn a_wake_delay_needs_pins_and_outlives_its_session() {
    let mut rig = Rig::with_vms(0);
    assert_eq!(rig.ask(&Request::Wake(Some(5))), Reply::Refused(Refusal::Unwired));
    rig.pins_after(0);
    assert_eq!(rig.ask(&Request::Wake(Some(MAX_WAKE_SECONDS + 1))), Reply::Refused(Refusal::OutOfRange));
    rig.tell(&Request::Wake(Some(5)));
    rig.header.epoch += 1;
    rig.ask(&Request::Hello);
    assert!(!rig.controller.tick(1000, Power::Off).power_button());
    assert!(rig.controller.tick(4000, Power::Off).power_button());
}

#[test]
fn an_echo_of_a_reply_gets_no_reply() {
    let mut rig = Rig::just_reset();
    let mut buffer = [0; MAX_MESSAGE];
    for message in [Reply::Done.encode(rig.header, &mut buffer), &[VERSION; 8], &[]] {
        assert_eq!(rig.controller.handle(message, &mut [0; MAX_MESSAGE]), None);
    }
    assert_eq!(rig.status().counters.bad_frames, 3);
}

#[test]
fn the_longest_of_each_message_fits() {
    // Floats keep their size on the wire and an integer grows by at most half, but a resident holds few integers.
    const { assert!(9 + 4 + size_of::<Resident>() - size_of::<Extension>() + 64 <= MAX_MESSAGE) };
    const { assert!(9 + 1 + size_of::<crate::correction::Correction>() + 64 <= MAX_MESSAGE) };
    const { assert!(9 + 1 + 2 * size_of::<Status>() <= MAX_MESSAGE) };
    let header = Header { version: VERSION, epoch: 1, sequence: 1 };
    let extend = responding_vm().requests(u16::MAX).last().unwrap();
    assert_eq!(extend.encode(header, &mut [0; MAX_MESSAGE]).len(), 707);
    let sample =
        Measurement { index: u16::MAX, demand: Some(Cores::MAX), usage: Some(Cores::MAX), ready: Some(Ready::MAX) };
    let request = Request::Samples { moment: at(u32::MAX), samples: Page::new(iter::repeat(sample)) };
    assert_eq!(request.encode(header, &mut [0; MAX_MESSAGE]).len(), 163);
    let reply = Reply::Ready(Page::new(iter::repeat(Some(Ready::MAX))));
    assert_eq!(reply.encode(header, &mut [0; MAX_MESSAGE]).len(), 171);
}

#[test]
fn the_reading_holds_while_sampling_and_is_unknown_once_the_host_is_silent() {
    let mut rig = Rig::with_vms(2);
    assert_eq!(rig.controller.reading(), Reading::default());
    let Answer::Known(risk) = rig.step(1, 2, 3.9) else { panic!() };
    let alert = rig.controller.reading();
    assert_eq!((alert.state, alert.risk, alert.limit.get()), (State::Alert, Some(risk.corrected()), 0.05));
    let ahead = |vm: &Resident| crate::forecast::expected_loads(&vm.model, &vm.filter, at(1)).next().unwrap().get();
    assert_eq!((alert.load, alert.expected_load), (Some(cores(7.8)), Some(cores(rig.vms().iter().map(ahead).sum()))));

    let lax = 0.9999.try_into().unwrap();
    rig.tell(&Request::Configure(Settings::new(cores(5.0)).with_limit(lax)));
    rig.tell(&samples(2, 2, 0.1));
    rig.tell(&commit(2, 2));
    while rig.controller.has_work() {
        assert_eq!(rig.controller.reading(), alert);
        rig.controller.work();
    }
    rig.pins_after(899_000);
    let calm = rig.controller.reading();
    assert_eq!(
        (calm.state, calm.limit, calm.load, calm.age_seconds),
        (State::Normal, lax, Some(cores(0.2)), Some(899))
    );

    rig.pins_after(1000);
    let silent = Reading { state: State::HostSilent, limit: lax, age_seconds: Some(900), ..Reading::default() };
    assert_eq!(rig.controller.reading(), silent);
    rig.tell(&commit(3, 3));
    assert_eq!((rig.controller.reading().state, rig.controller.reading().risk), (State::Incomplete, None));
    rig.tell(&commit(99, 2));
    assert_eq!(rig.controller.reading().state, State::StaleVm);
}
