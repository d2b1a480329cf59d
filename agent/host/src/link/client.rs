//! Gets one request at a time through a lossy stream: numbers it, sends it until it is answered, and matches the reply.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use plimsoll_core::link::{Answer, Header, MAX_MESSAGE, Refusal, Reply, Request, Status, VERSION, WatchStatus};

use crate::link::LinkError;
use crate::link::courier::{Arrival, Courier};
use crate::link::greeter::Greeter;
use crate::link::stream::{RETRY_AFTER, Wire};

/// The health of a link, since this process started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// Requests sent again.
    pub retries: u64,
    /// Requests given up on.
    pub timeouts: u64,
    /// Frames that were damaged or wrongly sealed, or were not replies.
    pub bad_frames: u64,
    /// Connections made.
    pub connects: u64,
    /// Sessions started, each followed by the whole state.
    pub resyncs: u64,
    /// Steps after which the controller's outlook differed from the one computed in process.
    pub disagreements: u64,
}

/// Sampling may take this many times as long as a reply may.
const SAMPLING_PATIENCE: u32 = 20;

pub(crate) struct Client<W> {
    pub(crate) wire: W,
    pub(crate) counters: Counters,
    /// How long a request is retried for.
    pub(crate) patience: Duration,
    courier: Courier,
    /// None on a link without a key.
    greeter: Option<Greeter>,
    /// The header of the session's last request.
    session: Header,
    /// That of the last query outside it.
    visit: Header,
}

impl<W: Wire> Client<W> {
    pub(crate) fn new(wire: W) -> Self {
        let random = RandomState::new().hash_one(std::process::id());
        Self {
            courier: Courier::new(wire.carrier()),
            greeter: None,
            wire,
            counters: Counters::default(),
            patience: Duration::from_secs(3),
            session: Header { version: VERSION, epoch: random as u32, sequence: 0 },
            visit: Header { version: VERSION, epoch: 0, sequence: (random >> 32) as u32 },
        }
    }

    /// Starts a session, and returns the controller's capacity.
    pub(crate) async fn hello(&mut self) -> Result<u16, LinkError> {
        self.session = Header { epoch: self.session.epoch.wrapping_add(1).max(1), sequence: 0, ..self.session };
        let Reply::Welcome { capacity } = self.ask(&Request::Hello).await? else { return Err(LinkError::Unexpected) };
        self.counters.resyncs += 1;
        Ok(capacity)
    }

    /// Sends the session's next request.
    pub(crate) async fn ask(&mut self, request: &Request) -> Result<Reply, LinkError> {
        self.session.sequence = self.session.sequence.wrapping_add(1);
        self.exchange(self.session, request).await
    }

    /// Sends a request that changes something.
    pub(crate) async fn tell(&mut self, request: &Request) -> Result<(), LinkError> {
        if self.ask(request).await? == Reply::Done { Ok(()) } else { Err(LinkError::Unexpected) }
    }

    /// Asks until the answer is no longer pending.
    pub(crate) async fn answer(&mut self) -> Result<Answer, LinkError> {
        let mut waited = Duration::ZERO;
        while waited < self.patience.saturating_mul(SAMPLING_PATIENCE) {
            match self.ask(&Request::Answer).await? {
                Reply::Answer(Answer::Pending) => {}
                Reply::Answer(answer) => return Ok(answer),
                _ => return Err(LinkError::Unexpected),
            }
            // Asking takes the controller's time, so ask less often the longer it works.
            let pause = (waited / 4).clamp(Duration::from_millis(1), Duration::from_millis(250));
            self.wire.pause(pause).await;
            waited += pause;
        }
        Err(LinkError::Stuck)
    }

    /// Asks from outside the session, and so disturbs nobody's.
    pub(crate) async fn status(&mut self) -> Result<Status, LinkError> {
        match self.visit(&Request::Status).await? {
            Reply::Status(status) => Ok(status),
            _ => Err(LinkError::Unexpected),
        }
    }

    /// Likewise. None if the controller has no watch.
    pub(crate) async fn watch(&mut self) -> Result<Option<WatchStatus>, LinkError> {
        match self.visit(&Request::Watch).await {
            Ok(Reply::Watch(status)) => Ok(Some(status)),
            Err(LinkError::Refused(Refusal::NoMeter | Refusal::UnknownRequest)) => Ok(None),
            other => other.and(Err(LinkError::Unexpected)),
        }
    }

    async fn visit(&mut self, query: &Request) -> Result<Reply, LinkError> {
        self.visit.sequence = self.visit.sequence.wrapping_add(1);
        self.exchange(self.visit, query).await
    }

    async fn connect(&mut self) -> std::io::Result<()> {
        if self.wire.open().await? {
            self.counters.connects += 1;
            // Read for each connection, so that a new key needs no restart.
            self.greeter = self.wire.key().inspect_err(|_| self.wire.close())?.map(Greeter::new);
        }
        Ok(())
    }

    async fn exchange(&mut self, header: Header, request: &Request) -> Result<Reply, LinkError> {
        self.connect().await.map_err(LinkError::Connect)?;
        match self.send_until_answered(header, request).await {
            Ok(Reply::WrongVersion { oldest, newest }) => Err(LinkError::Version { oldest, newest }),
            Ok(Reply::Refused(refusal)) => Err(LinkError::Refused(refusal)),
            Ok(reply) => Ok(reply),
            Err(error) => {
                self.wire.close();
                Err(error)
            }
        }
    }

    async fn send_until_answered(&mut self, header: Header, request: &Request) -> Result<Reply, LinkError> {
        let message = request.encode(header, &mut [0; MAX_MESSAGE]).to_vec();
        for attempt in 0..self.patience.as_millis().div_ceil(RETRY_AFTER.as_millis()).max(1) {
            self.counters.retries += u64::from(attempt > 0);
            let outgoing = match &mut self.greeter {
                Some(greeter) => greeter.seal(&message, &mut self.courier, &mut self.wire).await?,
                None => Some(message.clone()),
            };
            let Some(outgoing) = outgoing else { continue };
            self.courier.send(&mut self.wire, &outgoing).await?;
            if let Some(reply) = self.reply_to(header).await? {
                return Ok(reply);
            }
        }
        if self.greeter.as_ref().is_some_and(|greeter| greeter.is_spurned) {
            return Err(LinkError::WrongKey);
        }
        self.counters.timeouts += 1;
        Err(self.courier.silence())
    }

    async fn reply_to(&mut self, asked: Header) -> Result<Option<Reply>, LinkError> {
        loop {
            let arrived = match self.courier.receive(&mut self.wire).await? {
                Arrival::Message(message) => message,
                Arrival::Damaged => Vec::new(),
                Arrival::Nothing => return Ok(None),
            };
            let message = match &mut self.greeter {
                Some(greeter) if arrived == Reply::Refused(Refusal::BadSeal).encode(asked, &mut [0; MAX_MESSAGE]) => {
                    // Anyone could have sent this, so it costs an attempt and no more.
                    greeter.start_over();
                    return Ok(None);
                }
                Some(greeter) => greeter.open(&arrived),
                None => Some(&arrived[..]),
            };
            match message.and_then(Header::of_reply) {
                None => self.counters.bad_frames += 1,
                Some((header, body)) if (header.epoch, header.sequence) == (asked.epoch, asked.sequence) => {
                    let readable = |reply: &_| header.version == VERSION || matches!(reply, Reply::WrongVersion { .. });
                    return Reply::decode(body).filter(readable).map(Some).ok_or(LinkError::Unexpected);
                }
                // The reply to an earlier request's retry.
                Some(_) => {}
            }
        }
    }
}
