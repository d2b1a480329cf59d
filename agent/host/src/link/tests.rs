//! Both ends in one process, over a seeded bad link on which no time passes.

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use plimsoll_bmc::ipmi::chunk::Commands;
use plimsoll_bmc::seal::{Gate, Key};
use plimsoll_bmc::{Backend, EXAMPLE_ENTERPRISE, Frames, Protocol, ipmi, mctp};
use plimsoll_core::contention::{Predictor, Ready, Regressor};
use plimsoll_core::filter::Filter;
use plimsoll_core::link::{Controller, Entry, Header, MAX_MESSAGE, Power, Reading, Reply};
use plimsoll_core::model::{Model, Reaction, Response, Span};
use plimsoll_core::sampler::{Cohort, Overflow};
use plimsoll_core::units::{Cores, Moment, Slot};
use plimsoll_model::{History, vector};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use crate::link::address::Carrier;
use crate::link::remote::Remote;
use crate::link::stream::Wire;
use crate::link::*;

const IPMI: Carrier =
    Carrier::Ipmi { enterprise: EXAMPLE_ENTERPRISE, chunk: 56, commands: Commands::DEFAULT, is_terminal: true };
const MCTP: Carrier = Carrier::Mctp { enterprise: EXAMPLE_ENTERPRISE, eid: 0 };

fn protocol_for(carrier: Carrier) -> Box<dyn Protocol> {
    match carrier {
        Carrier::Frames => Box::new(Frames::new()),
        Carrier::Ipmi { .. } => Box::new(ipmi::Terminal::new(ipmi::Responder::new(EXAMPLE_ENTERPRISE, 1), 32)),
        Carrier::Mctp { .. } => Box::new(mctp::Serial::new(mctp::Responder::new(EXAMPLE_ENTERPRISE, [0; 16]))),
    }
}

/// Stands in for the controller.
#[derive(Clone, Copy)]
struct Impostor(fn(Header) -> Vec<u8>);

impl Backend for Impostor {
    fn handle<'a>(&mut self, message: &[u8], reply: &'a mut [u8; MAX_MESSAGE]) -> Option<&'a [u8]> {
        let bytes = self.0(Header::of_request(message)?.0);
        reply[..bytes.len()].copy_from_slice(&bytes);
        Some(&reply[..bytes.len()])
    }

    fn reading(&mut self) -> Reading {
        Reading::default()
    }

    fn count_bad_frame(&mut self) {}
}

struct BadWire {
    controller: Controller<Vec<Entry>, Box<Overflow>>,
    capacity: usize,
    carrier: Carrier,
    protocol: Box<dyn Protocol>,
    inbound: VecDeque<u8>,
    random: Xoshiro256PlusPlus,
    /// The chance that a byte is flipped, and that of a drop and of a repeat.
    noise: f64,
    /// The chance that an earlier request arrives again.
    replays: f64,
    /// The chance that a whole chunk or packet is lost, and that of a repeat and of a swap with the next.
    mishaps: f64,
    held_back: Vec<u8>,
    sent: Vec<Vec<u8>>,
    /// Bytes carried so far, in both directions.
    carried: usize,
    reset_at: Option<usize>,
    impostor: Option<Impostor>,
    stuck: bool,
    /// The host's key, and the gate before the controller.
    seal: Option<(Key, Gate)>,
    is_open: bool,
}

impl BadWire {
    fn clean(capacity: usize) -> Self {
        Self::carrying(Carrier::Frames, capacity)
    }

    fn carrying(carrier: Carrier, capacity: usize) -> Self {
        Self {
            controller: Controller::new(vec![Entry::VACANT; capacity], Box::default()),
            capacity,
            carrier,
            protocol: protocol_for(carrier),
            inbound: VecDeque::new(),
            random: Xoshiro256PlusPlus::seed_from_u64(0),
            noise: 0.0,
            replays: 0.0,
            mishaps: 0.0,
            held_back: Vec::new(),
            sent: Vec::new(),
            carried: 0,
            reset_at: None,
            impostor: None,
            stuck: false,
            seal: None,
            is_open: false,
        }
    }

    fn reset(&mut self) {
        self.controller = Controller::new(vec![Entry::VACANT; self.capacity], Box::default());
        self.protocol = protocol_for(self.carrier);
    }

    /// Counts a byte, and says whether the controller resets at it.
    fn resets(&mut self) -> bool {
        self.carried += 1;
        let resets = self.reset_at == Some(self.carried);
        if resets {
            self.reset();
        }
        resets
    }

    fn spoil(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut spoil = |&byte: &u8| match self.random.random::<f64>() / self.noise {
            ..1.0 => vec![byte ^ (1 << self.random.random_range(0..8))],
            ..2.0 => vec![],
            ..3.0 => vec![byte, byte],
            _ => vec![byte],
        };
        bytes.iter().flat_map(&mut spoil).collect()
    }

    /// Loses, repeats or delays a chunk or packet.
    fn mishandle(&mut self, piece: &[u8]) -> Vec<u8> {
        let late = std::mem::take(&mut self.held_back);
        match self.random.random::<f64>() / self.mishaps {
            ..1.0 => late,
            ..2.0 => [piece, piece, &late].concat(),
            ..3.0 => {
                self.held_back = piece.into();
                late
            }
            _ => [piece, &late].concat(),
        }
    }

    fn deliver(&mut self, mut bytes: &[u8]) {
        let mut arriving = Vec::new();
        while !bytes.is_empty() {
            // Two flags in a row are between two of MCTP's frames.
            let end = bytes.windows(3).position(|bytes| self.carrier == MCTP && bytes == [0x7E, 0x7E, 0x01]);
            arriving.extend(self.mishandle(bytes.split_off(..end.map_or(bytes.len(), |end| end + 1)).unwrap()));
        }
        for byte in self.spoil(&arriving) {
            if self.resets() {
                continue;
            }
            match &mut self.impostor {
                Some(impostor) => self.protocol.push(byte, impostor),
                None if let Some((_, gate)) = &mut self.seal => {
                    self.protocol.push(byte, &mut gate.before(&mut self.controller))
                }
                None => self.protocol.push(byte, &mut self.controller),
            };
            let mut reply = Vec::new();
            while let piece @ [_, ..] = &self.protocol.unsent().to_vec()[..] {
                self.protocol.sent(piece.len());
                match self.random.random::<f64>() / self.mishaps {
                    ..1.0 => {}
                    ..2.0 => reply.extend(piece.repeat(2)),
                    ..3.0 => reply = [piece, &reply].concat(),
                    _ => reply.extend(piece),
                }
            }
            for byte in self.spoil(&reply) {
                if self.resets() {
                    break;
                }
                self.inbound.push_back(byte);
            }
        }
    }
}

impl Wire for BadWire {
    fn carrier(&self) -> Carrier {
        self.carrier
    }

    fn key(&self) -> io::Result<Option<Key>> {
        Ok(self.seal.as_ref().map(|(key, _)| key.clone()))
    }

    async fn open(&mut self) -> io::Result<bool> {
        Ok(!std::mem::replace(&mut self.is_open, true))
    }

    fn close(&mut self) {
        self.is_open = false;
    }

    async fn send(&mut self, frame: &[u8]) -> io::Result<()> {
        self.sent.push(frame.to_vec());
        if self.random.random_bool(self.replays) {
            let earlier = self.sent[self.random.random_range(0..self.sent.len())].clone();
            self.deliver(&earlier);
        }
        self.deliver(frame);
        Ok(())
    }

    async fn receive(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        io::Read::read(&mut self.inbound, &mut buffer[..7])
    }

    async fn pause(&mut self, _: Duration) {
        if !self.stuck {
            self.controller.work();
        }
    }
}

const IDS: [&str; 40] = [
    "a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l", "m", "n", "o", "p", "q", "r", "s", "t", "A", "B", "C",
    "D", "E", "F", "G", "H", "I", "J", "K", "L", "M", "N", "O", "P", "Q", "R", "S", "T",
];

fn vm(vcpus: u32) -> Vm {
    Vm { model: Model::cautious(Cores::saturating(vcpus as f32)), filter: Filter::new(), cohort: Cohort::NONE, vcpus }
}

fn host_of(vms: usize) -> Host {
    let mut host = Host::new(Settings::new(Cores::saturating(1.5 * vms as f32)).with_paths(128));
    host.set_predictor(Predictor::new(0.5, [(Regressor::Usage, 1.0), (Regressor::ReadyLag1, 0.5)]).ok());
    IDS[..vms].iter().for_each(|id| host.install(id, vm(4)).unwrap());
    host
}

fn at(slot: u32) -> Moment {
    Moment::new(Slot(slot), 300, 0).unwrap()
}

fn sample(id: &str, slot: u32) -> Sample<'_> {
    let load = Some(Cores::saturating(((u32::from(id.as_bytes()[0]) * 7 + slot * 3) % 10) as f32 / 5.0));
    Sample { id, demand: load, usage: load, ready: Some(Ready::saturating((slot % 5) as f32)) }
}

struct Rig {
    host: Host,
    remote: Remote<BadWire>,
    slot: u32,
}

impl Rig {
    fn new(vms: usize, wire: BadWire) -> Self {
        Self { host: host_of(vms), remote: Remote::new(wire), slot: 0 }
    }

    fn wire(&mut self) -> &mut BadWire {
        &mut self.remote.client.wire
    }

    /// Takes a step. If the controller answers, its outlook and whole state must be those computed in process.
    async fn step(&mut self) -> Result<Outlook, LinkError> {
        self.slot += 1;
        let samples: Vec<_> = self.host.ids().map(|id| sample(id, self.slot)).collect();
        let batch = self.host.batch(at(self.slot), &samples, true).unwrap();
        let (ours, theirs) = self.remote.step(&mut self.host, &batch).await;
        assert!(matches!(ours.answer, Answer::Known(_)));
        assert_eq!(theirs?, ours);
        let wire = &self.remote.client.wire;
        if wire.controller.answer() == ours.answer {
            assert!(wire.controller.vms().eq(self.host.residents()));
            assert_eq!(wire.controller.correction(), self.host.correction());
        } else {
            assert!(wire.reset_at.is_some(), "only a reset after the last reply can change the answer");
        }
        Ok(ours)
    }
}

#[tokio::test]
async fn samples_and_ready_are_paged() {
    let outlook = Rig::new(40, BadWire::clean(40)).step().await.unwrap();
    assert!(outlook.ready.len() == 40 && outlook.ready.values().all(|steps| steps.len() == 3));
    assert_ne!(outlook.ready["a"], outlook.ready["b"]);
}

#[tokio::test]
async fn noise_and_replays_end_in_an_error_or_the_right_answer() {
    let (mut answered, mut counters) = (0, Vec::new());
    for seed in 0..40 {
        let random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let noise = [0.0002, 0.001][seed as usize % 2];
        let mut rig = Rig::new(3, BadWire { random, noise, replays: 0.05, ..BadWire::clean(8) });
        for _ in 0..25 {
            match rig.step().await {
                Ok(_) => answered += 1,
                Err(error) => assert!(matches!(error, LinkError::Silent) || error.is_restart(), "{error}"),
            }
        }
        (rig.wire().noise, rig.wire().replays) = (0.0, 0.0);
        rig.step().await.unwrap();
        counters.push(rig.remote.client.counters);
    }
    assert!(answered > 950, "{answered} of 1000");
    assert!(counters.iter().any(|counters| counters.retries > 10 && counters.bad_frames > 0 && counters.resyncs > 1));
}

#[tokio::test]
async fn lost_repeated_and_reordered_chunks_and_packets_end_in_an_error_or_the_right_answer() {
    for carrier in [IPMI, MCTP] {
        let (mut answered, mut retries) = (0, 0);
        for seed in 0..10 {
            let random = Xoshiro256PlusPlus::seed_from_u64(seed);
            let (noise, mishaps) = [(0.0, 0.02), (0.0001, 0.01)][seed as usize % 2];
            // With this many VMs, a page of Ready takes several packets too.
            let mut rig =
                Rig::new(20, BadWire { random, noise, mishaps, replays: 0.01, ..BadWire::carrying(carrier, 20) });
            for _ in 0..15 {
                match rig.step().await {
                    Ok(_) => answered += 1,
                    Err(error) => {
                        assert!(matches!(error, LinkError::Silent | LinkError::Ipmi(_)) || error.is_restart())
                    }
                }
            }
            (rig.wire().noise, rig.wire().mishaps, rig.wire().replays) = (0.0, 0.0, 0.0);
            rig.step().await.unwrap();
            retries += rig.remote.client.counters.retries;
        }
        assert!(answered > 120 && retries > 100, "{carrier:?}: {answered} of 150, after {retries} retries");
    }
}

#[tokio::test]
async fn a_sealed_link_comes_through_noise_replays_and_lost_sessions_on_every_carrier() {
    for (seed, carrier) in (0..9).zip([Carrier::Frames, IPMI, MCTP].into_iter().cycle()) {
        let seal = |seed: u8| Some((Key::new([7; 32]), Gate::new(Key::new([7; 32]), [seed; 16])));
        let random = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut rig = Rig::new(3, BadWire { random, noise: 0.0001, replays: 0.05, ..BadWire::carrying(carrier, 3) });
        rig.host.install("b", responding_vm()).unwrap();
        let mut answered = 0;
        for step in 0..20 {
            if step % 5 == 0 {
                rig.wire().seal = seal(step);
            }
            answered += usize::from(rig.step().await.is_ok());
        }
        assert!(answered >= 16, "{carrier:?}: {answered} of 20");
        (rig.wire().noise, rig.wire().replays) = (0.0, 0.0);
        rig.step().await.unwrap();
    }
}

/// A host of 3 VMs whose board measures it, and has room for `capacity` of them.
fn watched(capacity: usize) -> Rig {
    let mut rig = Rig::new(3, BadWire::clean(capacity));
    rig.wire().controller =
        Controller::watching(vec![Entry::VACANT; capacity], Box::default(), Box::leak(Box::default()));
    rig.host.set_machine(Machine { cpus: Cores::saturating(6.0), own_load: Cores::saturating(1.5) });
    let history = History { samples: &[], moments: &[], vcpus: None };
    rig.host.set_twin(Twin::new(responding_vm().model, &history, rig.host.pace(at(0)).unwrap()));
    rig
}

#[tokio::test]
async fn a_watch_gets_each_model_once_and_the_smallest_controller_gets_no_vms() {
    let mut rig = watched(0);
    let mut long_messages = Vec::new();
    for slot in 1..=4 {
        if slot == 3 {
            let history = History { samples: &[], moments: &[], vcpus: None };
            rig.host.set_twin(Twin::new(vm(4).model, &history, rig.host.pace(at(2)).unwrap()));
        }
        rig.wire().sent.clear();
        rig.wire().controller.watch_mut().unwrap().measure(100.0.try_into().unwrap());
        let batch = rig.host.batch(at(slot), &["a", "b", "c"].map(|id| sample(id, slot)), true).unwrap();
        rig.remote.step(&mut rig.host, &batch).await.1.unwrap();
        long_messages.push(rig.wire().sent.iter().filter(|frame| frame.len() > 200).count());
        vector::finish(&mut rig.wire().controller);
        assert_eq!(rig.wire().controller.reading().load, Some(Cores::saturating(4.56)));
    }
    assert_eq!((long_messages, rig.remote.client.counters.resyncs), (vec![2, 0, 1, 0], 1));
}

#[tokio::test]
async fn a_controller_without_a_meter_is_asked_once_in_a_session() {
    let mut rig = watched(3);
    rig.step().await.unwrap();
    assert!(rig.remote.watch.is_some());
    rig.wire().reset();
    for _ in 0..3 {
        rig.step().await.unwrap();
    }
    // It was asked in the lost session, which was then refused, and in the new one.
    assert_eq!((rig.remote.watch, rig.remote.client.status().await.unwrap().counters.refusals), (None, 3));
}

#[tokio::test]
async fn a_bmc_without_the_controller_is_named() {
    let stranger = Carrier::Ipmi { enterprise: 1, chunk: 56, commands: Commands::DEFAULT, is_terminal: true };
    let error = Rig::new(1, BadWire::carrying(stranger, 2)).step().await.unwrap_err().to_string();
    assert!(error.contains("0xc1: it has no controller"), "{error}");
}

#[tokio::test]
async fn a_reset_at_any_byte_is_recovered_from_within_the_step() {
    let mut clean = Rig::new(2, BadWire::clean(2));
    let expected = [clean.step().await.unwrap(), clean.step().await.unwrap(), clean.step().await.unwrap()];
    for byte in 1..=clean.wire().carried {
        let mut rig = Rig::new(2, BadWire { reset_at: Some(byte), ..BadWire::clean(2) });
        for outlook in &expected {
            assert_eq!(&rig.step().await.unwrap(), outlook, "reset at byte {byte}");
        }
    }
}

#[tokio::test]
async fn only_what_has_changed_is_sent() {
    let mut rig = Rig::new(5, BadWire::clean(8));
    let mut installs = async |change: fn(&mut Host)| {
        change(&mut rig.host);
        rig.wire().sent.clear();
        rig.step().await.unwrap();
        assert_eq!(rig.remote.client.counters.resyncs, 1);
        rig.wire().sent.iter().filter(|frame| frame.len() > 200).count()
    };
    assert_eq!(installs(|_| {}).await, 5);
    assert_eq!(installs(|host| host.configure(Settings::new(Cores::saturating(9.0)))).await, 0);
    assert_eq!(installs(|host| host.install("c", vm(8)).unwrap()).await, 1);
    assert_eq!(installs(|host| host.remove("a")).await, 1);
    assert_eq!(installs(|host| host.remove("d")).await, 0);
    assert_eq!(rig.host.ids().collect::<Vec<_>>(), ["e", "b", "c"]);
    assert_eq!(rig.host.vm("c").unwrap().vcpus, 8);
}

fn responding_vm() -> Vm {
    let reaction = Reaction { log_odds: -2.0, centre: [9; _], odds: [3; _], ..Reaction::UNUSED };
    let response = Response {
        span: Span { low: -0.7, top: 1.5, unit: 0.5, period: 7 },
        drift: 0.7,
        reactions: [[reaction; _]; _],
    };
    Vm { model: vm(4).model.with_response(response).unwrap(), ..vm(4) }
}

#[tokio::test]
async fn a_response_reaches_the_controller_and_is_restored_after_a_reset() {
    let mut rig = Rig::new(2, BadWire::clean(2));
    rig.host.install("b", responding_vm()).unwrap();
    for step in 0..12 {
        if step == 9 {
            rig.wire().reset();
        }
        rig.step().await.unwrap();
    }
    assert_eq!(rig.wire().controller.vm(1).unwrap().model, responding_vm().model);
}

#[tokio::test]
async fn a_restarted_agent_takes_the_controller_over() {
    let mut rig = Rig::new(3, BadWire::clean(8));
    rig.slot = 100;
    rig.step().await.unwrap();
    (rig.host, rig.slot) = (host_of(2), 0);
    rig.step().await.unwrap();
    Rig::new(1, rig.remote.client.wire).step().await.unwrap();
}

#[tokio::test]
async fn a_controller_that_is_too_small_says_incomplete_until_the_vms_fit() {
    let mut rig = Rig::new(3, BadWire::clean(2));
    assert!(matches!(rig.step().await, Err(LinkError::TooManyVms { capacity: 2, vms: 3 })));
    assert_eq!(rig.wire().controller.answer(), Answer::Incomplete);
    rig.host.remove("a");
    rig.step().await.unwrap();
}

#[tokio::test]
async fn a_peer_of_another_version_or_none_is_named() {
    fn reply(header: Header, reply: &Reply) -> Vec<u8> {
        reply.encode(header, &mut [0; MAX_MESSAGE]).to_vec()
    }
    type Replies = fn(Header) -> Vec<u8>;
    let impostors: [(Replies, &str); 5] = [
        (
            |asked| reply(Header { version: 3, ..asked }, &Reply::WrongVersion { oldest: 2, newest: 3 }),
            "versions 2 to 3",
        ),
        (
            |asked| reply(Header { version: 0, ..asked }, &Reply::WrongVersion { oldest: 0, newest: 0 }),
            "versions 0 to 0",
        ),
        (|asked| reply(Header { version: 2, ..asked }, &Reply::Welcome { capacity: 9 }), "makes no sense"),
        (|asked| reply(asked, &Reply::Done), "makes no sense"),
        (|asked| plimsoll_core::link::Request::Answer.encode(asked, &mut [0; MAX_MESSAGE]).to_vec(), "does not answer"),
    ];
    for (impostor, cause) in impostors {
        let error =
            Rig::new(1, BadWire { impostor: Some(Impostor(impostor)), ..BadWire::clean(2) }).step().await.unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[tokio::test]
async fn sampling_that_never_ends_is_given_up_on() {
    let mut rig = Rig::new(1, BadWire { stuck: true, ..BadWire::clean(2) });
    assert!(matches!(rig.step().await, Err(LinkError::Stuck)));
}

#[tokio::test]
async fn a_wake_delay_is_set_across_a_reset() {
    let mut rig = Rig::new(1, BadWire::clean(2));
    rig.step().await.unwrap();
    rig.wire().reset();
    rig.wire().controller.tick(0, Power::On);
    rig.remote.set_wake(Some(60)).await.unwrap();
    rig.step().await.unwrap();
    assert_eq!(rig.remote.client.status().await.unwrap().wake_seconds, Some(60));
}

#[test]
fn a_host_refuses_an_old_step_and_never_ignores_a_vm() {
    let mut host = host_of(1);
    assert_eq!(host.step(at(5), &[sample("a", 5), sample("new", 5)]).unwrap().answer, Answer::Incomplete);
    assert_eq!(host.step(at(5), &[]), Err(OldSlot));
    let installed = (1..).take_while(|index| host.install(&index.to_string(), vm(1)).is_ok()).count();
    assert_eq!((installed + 1, host.install("a", vm(2))), (Host::MAX_VMS.into(), Ok(())));
}

#[tokio::test]
async fn without_its_controller_a_link_answers_in_process() {
    let folder = tempfile::tempdir().unwrap();
    let mut link = Link::new(host_of(1), format!("unix:{}/absent", folder.path().display()).parse().ok());
    let step = tokio::spawn(async move { link.step(at(1), &[sample("a", 1)]).await }).await.unwrap().unwrap();
    assert_eq!(step.outlook, host_of(1).step(at(1), &[sample("a", 1)]).unwrap());
    assert!(matches!(step.fault, Some(LinkError::Connect(_))));
}
