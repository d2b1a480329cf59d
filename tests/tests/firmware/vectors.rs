//! The link's published test vectors, and the transcripts that the C program must repeat.

use std::fmt::Write;
use std::fs;

use plimsoll_core::contention::{Predictor, Regressor};
use plimsoll_core::link::{
    Controller, Entry, Header, MAX_FRAME, MAX_MESSAGE, Power, Request, Settings, VERSION, frame,
};
use plimsoll_core::model::{Emission, Factors, Model, Noise, Parameters, Rhythm};
use plimsoll_core::sampler::{Event, Overflow};
use plimsoll_core::units::Cores;
use plimsoll_tests::requests::{commit, install, samples};
use plimsoll_tests::root;

pub(crate) const PUBLISHED: &str = "docs/link-vectors-1.txt";

/// A conversation with a controller that has room for two VMs, in the format of the published vectors.
pub(crate) struct Transcript {
    controller: Controller<[Entry; 2], Box<Overflow>>,
    header: Header,
    pub(crate) text: String,
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!(" {byte:02x}")).collect()
}

impl Transcript {
    pub(crate) fn new() -> Self {
        let header = Header { version: VERSION, epoch: 0x0a0b_0c0d, sequence: 0 };
        Self { controller: Controller::new([Entry::VACANT; 2], Box::default()), header, text: String::new() }
    }

    fn say(&mut self, comment: &str) -> &mut Self {
        writeln!(self.text, "\n# {comment}").unwrap();
        self
    }

    fn send(&mut self, message: &[u8]) -> &mut Self {
        let reply = hex(self.controller.handle(message, &mut [0; MAX_MESSAGE]).unwrap_or_default());
        writeln!(self.text, ">{}\n<{reply}", hex(message)).unwrap();
        self
    }

    fn show_frame(&mut self, message: &[u8]) -> &mut Self {
        writeln!(self.text, "frame{}", hex(frame(message, &mut [0; MAX_FRAME]).unwrap())).unwrap();
        self
    }

    fn next(&mut self, request: &Request) -> Vec<u8> {
        self.header.sequence += 1;
        request.encode(self.header, &mut [0; MAX_MESSAGE]).to_vec()
    }

    pub(crate) fn ask(&mut self, request: &Request) -> &mut Self {
        let message = self.next(request);
        self.send(&message)
    }

    pub(crate) fn work(&mut self) -> &mut Self {
        while self.controller.has_work() {
            self.controller.work();
        }
        self.text += "work\n";
        self
    }

    pub(crate) fn tick(&mut self, ms: u32, power: Power) -> &mut Self {
        let pins = self.controller.tick(ms, power);
        let [alert, valid, button] = [pins.alert(), pins.valid(), pins.power_button()].map(u8::from);
        let power = if power == Power::On { "on" } else { "off" };
        writeln!(self.text, "tick {ms} {power}\npins {alert} {valid} {button}").unwrap();
        self
    }
}

/// One state with normal noise that stays near 2 cores.
fn plain_model() -> Model {
    let mut emissions = [[Emission { c: 0.0, a: 0.0, b: 0.0, s: 1.0 }; 3]; 3];
    emissions[0][0] = Emission { c: 0.5, a: 0.25, b: 0.125, s: 0.0625 };
    let (cap, rhythm) = (Cores::saturating(4.0), Rhythm::Constant([[0.0; 3]; 3]));
    Parameters {
        states: 1,
        offset: 0.5,
        cap,
        level_rate: 0.25,
        noise: Noise::Normal,
        adaptive: false,
        emissions,
        rhythm,
    }
    .try_into()
    .unwrap()
}

fn model_with(states: u8, rhythm: Rhythm) -> Model {
    Parameters { states, rhythm, noise: Noise::Heavy, adaptive: true, ..*plain_model().parameters() }
        .try_into()
        .unwrap()
}

/// Each entry of a table of factors is that table's number, from 1; in `down` it is negative.
fn learned_rhythm() -> Rhythm {
    let [up, down] = [1, -1].map(|sign| {
        let mut factors = Factors::default();
        (1..).zip(factors.tables_mut()).for_each(|(number, table)| table.fill(sign * number));
        factors
    });
    Rhythm::Learned { odds: [[0.0, 0.5, 0.25], [1.0, 0.0, 2.0], [4.0, 8.0, 0.0]], threshold: 0.75, up, down }
}

/// Every kind of request, reply, refusal and answer. Its risks are 0 or 1, whatever the sampler draws.
fn version_1() -> String {
    let model = plain_model();
    let settings = |cores| Settings::new(Cores::saturating(cores)).with_event(Event::LastStepWholeCores);
    let mut t = Transcript::new();
    t.text += "# Test vectors for version 1 of the link. link.md explains them. These bytes never change.\n";
    t.say("Before Hello: NoSession").ask(&Request::Answer);
    let hello = t.next(&Request::Hello);
    t.say("Hello: Welcome, with room for 2 VMs").send(&hello).show_frame(&hello);
    t.say("Hello in version 2: WrongVersion").send(&[&[2], &hello[1..]].concat());
    t.say("Too short for a header: no reply").send(&hello[..8]);
    t.say("Wake before any tick has told of the power pins: Unwired").ask(&Request::Wake(Some(5)));
    t.say("Answer: Unknown, NoStep").ask(&Request::Answer);
    t.say("Commit before Configure: NotConfigured").ask(&commit(0, 0));
    t.say("Configure: 16 cores, limit 0.05, the paper's event, and the defaults")
        .ask(&Request::Configure(settings(16.0)));
    t.say("Hello again, long after its turn: OutOfOrder").send(&hello);
    let unknown = [&t.next(&Request::Hello)[..9], &[12]].concat();
    t.say("Request 12: UnknownRequest").send(&unknown);
    let overlong = [t.next(&Request::Answer), vec![0]].concat();
    t.say("A byte too many: Malformed").send(&overlong);
    t.say("Install at 1 while 0 is empty: NoSuchVm").ask(&install(1, model));
    let first = t.next(&install(0, model));
    t.say("Install at 0: key 0, 4 vCPUs, no cohort, a model, a new filter and no recent Ready")
        .send(&first)
        .show_frame(&first);
    t.say("Install at 1, with two adaptive states, heavy noise and the quadratic rhythm");
    t.ask(&install(1, model_with(2, Rhythm::Quadratic([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]))));
    t.say("Install at 1 again, with three states and a learned rhythm whose tables hold 1 to 7, and -1 to -7");
    t.ask(&install(1, model_with(3, learned_rhythm())));
    t.say("Install at 2: TableFull").ask(&install(2, model));
    t.say("Predictor: Ready = 1.5 + 0.25 × vCPUs")
        .ask(&Request::Predictor(Predictor::new(1.5, [(Regressor::Vcpus, 0.25)]).ok()));
    let numbers = [&[0.0, 0.25, 0.5][..], &[-3.0, 1.0, 0.0, 0.0, 0.0], &[0.0; 25]].concat();
    let numbers: Vec<u8> = numbers.into_iter().flat_map(f32::to_le_bytes).collect();
    let correction = [&t.next(&Request::Hello)[..9], &[8, 0], &numbers, &[0]].concat();
    t.say("Correction: no slot, averages 0, 0.25 and 0.5, weights -3, 1, 0, 0 and 0, nothing open").send(&correction);
    t.say("Samples for VM 0 only, Commit, Answer: Unknown, StaleVm 1");
    t.ask(&samples(0, 0..1, 1.0)).ask(&commit(0, 2)).ask(&Request::Answer);
    let mut nan = t.next(&samples(1, 0..1, 1.0));
    nan.splice(nan.len() - 4.., f32::NAN.to_le_bytes());
    t.say("Samples in which Ready is NaN: OutOfRange").send(&nan);
    t.say("Samples: demand and usage 1 core, Ready 2 %").ask(&samples(1, 0..2, 1.0));
    let step = t.next(&commit(1, 2));
    t.say("Commit, and its retry").send(&step).send(&step);
    t.say("Answer: Pending, then Known with risk 0")
        .ask(&Request::Answer)
        .work()
        .ask(&Request::Answer)
        .tick(0, Power::On);
    t.say("Ready in the first step: 2.5 % twice; past the horizon: an empty page");
    t.ask(&Request::Ready { step: 0, first: 0 }).ask(&Request::Ready { step: 3, first: 0 });
    t.say("The same Commit as a new request: OldSlot").ask(&commit(1, 2));
    t.say("Truncate to 1 VM, Commit of 2 VMs, Answer: Incomplete");
    t.ask(&Request::Truncate { vms: 1 }).ask(&commit(2, 2)).ask(&Request::Answer).tick(0, Power::On);
    t.say("Configure 0 cores, Samples of 4 cores, Commit, Answer: Known with risk 1 and the alert");
    t.ask(&Request::Configure(settings(0.0).with_paths(64).with_horizon(1)))
        .ask(&samples(3, 0..1, 4.0))
        .ask(&commit(3, 1));
    t.work().ask(&Request::Answer).tick(0, Power::On);
    t.say("Wake in 1000 s; the host goes off; Answer after 900 s: Unknown, HostSilent");
    t.ask(&Request::Wake(Some(1000))).tick(0, Power::Off).tick(900_000, Power::Off).ask(&Request::Answer);
    let status = Request::Status.encode(Header { epoch: 0, sequence: 7, ..t.header }, &mut [0; MAX_MESSAGE]).to_vec();
    t.say("Status, from outside the session").send(&status);
    t.say("The button is pressed for 200 ms").tick(100_000, Power::Off).tick(200, Power::Off);
    t.text
}

#[test]
fn version_1_keeps_its_bytes() {
    let (published, now) = (fs::read_to_string(root().join(PUBLISHED)).unwrap_or_default(), version_1());
    let copy = format!("{}/link-vectors.txt", env!("CARGO_TARGET_TMPDIR"));
    fs::write(&copy, &now).unwrap();
    assert!(now == published, "{copy} differs from {PUBLISHED}; other bytes need a new version of the link");
}
