//! The host's end of the link at its plainest, for tests that choose every request and see every reply.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use plimsoll_bmc::EXAMPLE_ENTERPRISE;
use plimsoll_bmc::mctp::packet::{Assembler, Packet};
use plimsoll_bmc::mctp::{serial, vendor};
use plimsoll_core::link::{
    Answer, Deframer, Header, MAX_FRAME, MAX_MESSAGE, Measurement, Pace, Reply, Request, Status, VERSION, WatchStatus,
    frame,
};

use crate::board::Image;
use crate::requests::{commit, samples};
use crate::responders::{packets, wrapped};
use crate::wait_for;

/// One connection to a controller. It never retries.
pub struct Peer<S = UnixStream> {
    stream: S,
    image: Image,
    /// The header of the last request.
    pub header: Header,
}

impl Peer {
    pub fn connect(socket: &Path) -> Self {
        let stream = UnixStream::connect(socket).expect("the controller listens");
        stream.set_read_timeout(Some(Duration::from_secs(120))).expect("the timeout is not zero");
        Self::over(stream)
    }
}

impl<S: Read + Write> Peer<S> {
    pub fn over(stream: S) -> Self {
        Self { stream, image: Image::Frames, header: Header { version: VERSION, epoch: 1, sequence: 0 } }
    }

    /// Speaks what that image does.
    #[must_use]
    pub fn speaking(self, image: Image) -> Self {
        Self { image, ..self }
    }

    /// Sends bytes as they are.
    pub fn write(&mut self, bytes: &[u8]) {
        self.stream.write_all(bytes).expect("the controller is there");
    }

    /// Reads bytes until `push` finds something in them.
    pub fn read_until<T>(&mut self, mut push: impl FnMut(u8) -> Option<T>) -> T {
        loop {
            let mut byte = [0];
            self.stream.read_exact(&mut byte).expect("the controller answers");
            if let Some(found) = push(byte[0]) {
                return found;
            }
        }
    }

    /// Sends one message, and waits for the next reply.
    pub fn exchange(&mut self, message: &[u8]) -> Reply {
        let reply = self.round_trip(message);
        let (_, body) = Header::of_reply(&reply).expect("it is a reply");
        Reply::decode(body).expect("the reply is well formed")
    }

    /// The same, with the reply's bytes as they are.
    pub fn round_trip(&mut self, message: &[u8]) -> Vec<u8> {
        if self.image.speaks_mctp() {
            for packet in packets(8, &wrapped(message)) {
                self.write(serial::frame(&packet, &mut [0; _]).expect("the packet fits"));
            }
            let (mut deframer, mut assembler) = (serial::Deframer::new(), Assembler::new());
            self.read_until(|byte| {
                let packet = deframer.push(byte)?.ok().and_then(Packet::read).expect("the packet is whole");
                let message = assembler.push(packet)?.expect("the packets are in order");
                Some(vendor::unwrap(EXAMPLE_ENTERPRISE, message).expect("it is the link's").to_vec())
            })
        } else {
            self.write(frame(message, &mut [0; MAX_FRAME]).expect("the message fits"));
            let mut deframer = Deframer::new();
            self.read_until(|byte| Some(deframer.push(byte)?.expect("the frame is whole").to_vec()))
        }
    }

    /// The session's next request, as a message.
    pub fn next_message(&mut self, request: &Request) -> Vec<u8> {
        self.header.sequence += 1;
        request.encode(self.header, &mut [0; MAX_MESSAGE]).to_vec()
    }

    pub fn ask(&mut self, request: &Request) -> Reply {
        let message = self.next_message(request);
        self.exchange(&message)
    }

    #[track_caller]
    pub fn tell(&mut self, request: &Request) {
        assert_eq!(self.ask(request), Reply::Done);
    }

    /// Starts a new session, and returns the controller's capacity.
    pub fn hello(&mut self) -> u16 {
        self.header.epoch += 1;
        match self.ask(&Request::Hello) {
            Reply::Welcome { capacity } => capacity,
            other => panic!("{other:?}"),
        }
    }

    /// Asks from outside the session.
    pub fn status(&mut self) -> Status {
        match self.exchange(Request::Status.encode(Header { epoch: 0, ..self.header }, &mut [0; MAX_MESSAGE])) {
            Reply::Status(status) => status,
            other => panic!("{other:?}"),
        }
    }

    pub fn watch(&mut self) -> WatchStatus {
        match self.ask(&Request::Watch) {
            Reply::Watch(status) => status,
            other => panic!("{other:?}"),
        }
    }

    /// Has `measure` give the board one measurement, ends the step once that has arrived, and waits for the answer.
    pub fn watched_step(&mut self, pace: Pace, measure: impl FnOnce()) -> WatchStatus {
        let before = self.watch().measurements;
        measure();
        self.watch_until(|status| status.measurements != before);
        self.tell(&Request::Pace(pace));
        self.watch_until(|status| status.answer != Answer::Pending)
    }

    /// Asks without a pause, since a week has thousands of steps.
    fn watch_until(&mut self, holds: impl Fn(&WatchStatus) -> bool) -> WatchStatus {
        wait_for("the watch", || (0..50).map(|_| self.watch()).find(&holds))
    }

    /// Gives each of the first `vms` VMs the same load, and waits for the answer.
    pub fn step(&mut self, step: u32, vms: u16, load: f32) -> Answer {
        for first in (0..vms).step_by(Measurement::PER_PAGE) {
            self.tell(&samples(step, first..vms, load));
        }
        self.tell(&commit(step, vms));
        wait_for("the answer", || Some(self.status().answer).filter(|answer| *answer != Answer::Pending))
    }
}
