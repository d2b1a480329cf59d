//! The host's end of the link at its plainest, for tests that choose every request and see every reply.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use plimsoll_core::link::{
    Answer, Deframer, Header, MAX_FRAME, MAX_MESSAGE, Measurement, Reply, Request, Status, VERSION, frame,
};

use crate::requests::{commit, samples};
use crate::wait_for;

/// One connection to a controller. It never retries.
pub struct Peer<S = UnixStream> {
    stream: S,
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
        Self { stream, header: Header { version: VERSION, epoch: 1, sequence: 0 } }
    }

    /// Sends bytes as they are.
    pub fn write(&mut self, bytes: &[u8]) {
        self.stream.write_all(bytes).expect("the controller is there");
    }

    /// Sends one message in a frame, and waits for the next reply.
    pub fn exchange(&mut self, message: &[u8]) -> Reply {
        self.write(frame(message, &mut [0; MAX_FRAME]).expect("the message fits"));
        let (mut deframer, mut byte) = (Deframer::new(), [0]);
        loop {
            self.stream.read_exact(&mut byte).expect("the controller answers");
            if let Some(reply) = deframer.push(byte[0]) {
                let (_, body) = Header::of_reply(reply.expect("the frame is whole")).expect("it is a reply");
                return Reply::decode(body).expect("the reply is well formed");
            }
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

    /// Gives each of the first `vms` VMs the same load, and waits for the answer.
    pub fn step(&mut self, step: u32, vms: u16, load: f32) -> Answer {
        for first in (0..vms).step_by(Measurement::PER_PAGE) {
            self.tell(&samples(step, first..vms, load));
        }
        self.tell(&commit(step, vms));
        wait_for("the answer", || Some(self.status().answer).filter(|answer| *answer != Answer::Pending))
    }
}
