//! The host's end of a sealed link: it greets the controller when it must, seals requests and opens replies.

use std::io;

use plimsoll_bmc::seal::{Channel, Greeting, Key, Unwelcome};
use plimsoll_core::link::{Header, MAX_MESSAGE, Reply};

use crate::link::LinkError;
use crate::link::courier::{Arrival, Courier};
use crate::link::stream::Wire;

/// One connection's key, and its session once the controller has been greeted.
pub(crate) struct Greeter {
    key: Key,
    /// The same for each attempt, so that a late answer is not taken for a wrong key.
    greeting: Option<Greeting>,
    channel: Option<Channel>,
    /// Whether the last answer to a greeting was not made with our key.
    pub(crate) is_spurned: bool,
}

impl Greeter {
    pub(crate) fn new(key: Key) -> Self {
        Self { key, greeting: None, channel: None, is_spurned: false }
    }

    /// The message with its seal. None if the controller had to be greeted first, and that came to nothing.
    pub(crate) async fn seal(
        &mut self,
        message: &[u8],
        courier: &mut Courier,
        wire: &mut impl Wire,
    ) -> Result<Option<Vec<u8>>, LinkError> {
        if self.channel.is_none() {
            self.channel = self.greet(courier, wire).await?;
        }
        let Some(channel) = &mut self.channel else { return Ok(None) };
        let mut buffer = [0; MAX_MESSAGE];
        buffer[..message.len()].copy_from_slice(message);
        Ok(Some(channel.seal(&mut buffer, message.len()).expect("every request leaves room for a seal").to_vec()))
    }

    /// The reply inside a seal of the controller's.
    pub(crate) fn open<'a>(&mut self, sealed: &'a [u8]) -> Option<&'a [u8]> {
        let reply = self.channel.as_mut()?.open(sealed)?;
        // The greeting has served, and its nonce must not be used again.
        self.greeting = None;
        Some(reply)
    }

    /// Has the next attempt start with a greeting.
    pub(crate) fn start_over(&mut self) {
        self.channel = None;
    }

    async fn greet(&mut self, courier: &mut Courier, wire: &mut impl Wire) -> Result<Option<Channel>, LinkError> {
        let greeting = match &mut self.greeting {
            Some(greeting) => greeting,
            none => none.insert(random_greeting().map_err(LinkError::Connect)?),
        };
        courier.send(wire, &greeting.message()).await?;
        loop {
            let answer = match courier.receive(wire).await? {
                Arrival::Message(answer) => answer,
                Arrival::Damaged => continue,
                Arrival::Nothing => return Ok(None),
            };
            match greeting.complete(&self.key, &answer) {
                Err(Unwelcome::NoAnswer) if is_wrong_version(&answer) => return Err(LinkError::Keyless),
                Err(Unwelcome::NoAnswer) => {}
                outcome => {
                    self.is_spurned = outcome.is_err();
                    return Ok(outcome.ok());
                }
            }
        }
    }
}

fn random_greeting() -> io::Result<Greeting> {
    let mut nonce = [0; _];
    getrandom::fill(&mut nonce).map_err(|error| io::Error::other(format!("no random numbers: {error}")))?;
    Ok(Greeting::new(nonce))
}

/// What a controller without a key makes of a greeting.
fn is_wrong_version(answer: &[u8]) -> bool {
    matches!(Header::of_reply(answer).and_then(|(_, body)| Reply::decode(body)), Some(Reply::WrongVersion { .. }))
}
