//! A blocking client of one agent.

use std::path::Path;
use std::time::Duration;

use plimsoll_core::units::Slot;
use plimsoll_http::{ClientError, JsonClient, Secret, SetupError, Trust};
use reqwest::{Method, StatusCode};

use crate::api::{Accepted, HostModels, HostState, VmRecord, Wake};

/// One agent's API.
#[derive(Clone, Debug)]
pub struct Client(JsonClient);

impl Client {
    /// A client of the agent at `url`, whose certificate may come from the private `ca`. It does not connect yet.
    pub fn new(url: &str, token: Option<Secret>, ca: Option<&Path>) -> Result<Self, SetupError> {
        Self::trusting(url, token, Trust { ca_file: ca, pins: &[] })
    }

    /// The same, for an agent whose certificate may be pinned.
    pub fn trusting(url: &str, token: Option<Secret>, trust: Trust) -> Result<Self, SetupError> {
        JsonClient::new("agent", url, token, trust, Duration::from_secs(30)).map(Self)
    }

    /// The host at its last step, with the VMs that run there.
    pub fn host(&self) -> Result<HostState, ClientError> {
        self.0.send(self.0.request(Method::GET, &["host"]))
    }

    /// The fitted models of the VMs that run there.
    pub fn models(&self) -> Result<HostModels, ClientError> {
        self.0.send(self.0.request(Method::GET, &["models"]))
    }

    /// A VM's model, and its samples from `since` on. An agent keeps these after the VM has left. None if it has
    /// never seen the VM.
    pub fn vm(&self, id: &str, since: Option<Slot>) -> Result<Option<VmRecord>, ClientError> {
        match self.0.send(self.0.request(Method::GET, &["vms", id]).query(&[("since", since.map_or(0, |slot| slot.0))]))
        {
            Err(ClientError::Refused { status: StatusCode::NOT_FOUND, .. }) => Ok(None),
            answer => answer,
        }
    }

    /// Gives the agent the record of a VM that has moved to its host, or is about to. It is safe to repeat, and
    /// needs the token.
    pub fn hand_over(&self, record: &VmRecord) -> Result<Accepted, ClientError> {
        self.0.send(self.0.request(Method::PUT, &["vms", &record.id]).json(record))
    }

    /// Has the host's controller press the power button after `delay`, or cancels that. It needs the token, and is
    /// refused with 409 by an agent that has no controller.
    pub fn set_wake(&self, delay: Option<Duration>) -> Result<(), ClientError> {
        let wake = Wake { delay_seconds: delay.map(|delay| u32::try_from(delay.as_secs()).unwrap_or(u32::MAX)) };
        self.0.send(self.0.request(Method::PUT, &["wake"]).json(&wake)).map(|_: Wake| ())
    }

    /// Whether the token allows changes. It makes none: an agent checks the token before it turns the method down.
    pub fn try_token(&self) -> Result<(), ClientError> {
        match self.0.send(self.0.request(Method::PUT, &["host"])) {
            Err(ClientError::Refused { status: StatusCode::METHOD_NOT_ALLOWED, .. }) => Ok(()),
            answer => answer.map(|_: serde::de::IgnoredAny| ()),
        }
    }
}
