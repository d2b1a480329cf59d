//! A blocking client of one agent.

use std::path::Path;
use std::time::Duration;

use crate::http::{Secret, SetupError, Trust, cause};
use plimsoll_core::units::Slot;
use reqwest::blocking::RequestBuilder;
use reqwest::{Method, StatusCode, Url};
use serde::de::DeserializeOwned;

use crate::api::guard::Explanation;
use crate::api::{Accepted, HostModels, HostState, VmRecord, Wake};

/// A request that an agent did not fulfil.
#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("no answer from the agent at {url}: {reason}")]
    Unreachable { url: String, reason: String },
    #[error("the agent at {url} answered {status}: {reason}")]
    Refused { url: String, status: StatusCode, reason: String },
    #[error("cannot read the answer of the agent at {url}: {reason}")]
    Unreadable { url: String, reason: String },
}

/// One agent's API.
#[derive(Clone, Debug)]
pub struct Client {
    http: reqwest::blocking::Client,
    base: Url,
    token: Option<Secret>,
}

impl Client {
    /// A client of the agent at `url`, whose certificate may come from the private `ca`. It does not connect yet.
    pub fn new(url: &str, token: Option<Secret>, ca: Option<&Path>) -> Result<Self, SetupError> {
        Self::trusting(url, token, Trust { ca_file: ca, pins: &[] })
    }

    /// The same, for an agent whose certificate may be pinned.
    pub fn trusting(url: &str, token: Option<Secret>, trust: Trust) -> Result<Self, SetupError> {
        let (http, base) = crate::http::client_with(url, trust, Duration::from_secs(30))?;
        if token.is_some() {
            crate::http::require_private(&base)?;
        }
        Ok(Self { http, base, token })
    }

    /// The host at its last step, with the VMs that run there.
    pub fn host(&self) -> Result<HostState, ClientError> {
        self.send(self.request(Method::GET, &["host"]))
    }

    /// The fitted models of the VMs that run there.
    pub fn models(&self) -> Result<HostModels, ClientError> {
        self.send(self.request(Method::GET, &["models"]))
    }

    /// A VM's model, and its samples from `since` on. An agent keeps these after the VM has left. None if it has
    /// never seen the VM.
    pub fn vm(&self, id: &str, since: Option<Slot>) -> Result<Option<VmRecord>, ClientError> {
        match self.send(self.request(Method::GET, &["vms", id]).query(&[("since", since.map_or(0, |slot| slot.0))])) {
            Err(ClientError::Refused { status: StatusCode::NOT_FOUND, .. }) => Ok(None),
            answer => answer,
        }
    }

    /// Gives the agent the record of a VM that has moved to its host, or is about to. It is safe to repeat, and
    /// needs the token.
    pub fn hand_over(&self, record: &VmRecord) -> Result<Accepted, ClientError> {
        self.send(self.request(Method::PUT, &["vms", &record.id]).json(record))
    }

    /// Has the host's controller press the power button after `delay`, or cancels that. It needs the token, and is
    /// refused with 409 by an agent that has no controller.
    pub fn set_wake(&self, delay: Option<Duration>) -> Result<(), ClientError> {
        let wake = Wake { delay_seconds: delay.map(|delay| u32::try_from(delay.as_secs()).unwrap_or(u32::MAX)) };
        self.send(self.request(Method::PUT, &["wake"]).json(&wake)).map(|_: Wake| ())
    }

    /// Whether the token allows changes. It makes none: an agent checks the token before it turns the method down.
    pub fn try_token(&self) -> Result<(), ClientError> {
        match self.send(self.request(Method::PUT, &["host"])) {
            Err(ClientError::Refused { status: StatusCode::METHOD_NOT_ALLOWED, .. }) => Ok(()),
            answer => answer.map(|_: serde::de::IgnoredAny| ()),
        }
    }

    fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.base.clone();
        url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().push("v1").extend(path);
        self.token.iter().map(Secret::expose).fold(self.http.request(method, url), RequestBuilder::bearer_auth)
    }

    fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, ClientError> {
        let url = self.base.origin().ascii_serialization();
        let response = match request.send() {
            Ok(response) => response,
            Err(error) => return Err(ClientError::Unreachable { url, reason: cause(&error) }),
        };
        let status = response.status();
        if !status.is_success() {
            let reason = response.json().map_or_else(|_| "no reason given".to_owned(), |body: Explanation| body.error);
            return Err(ClientError::Refused { url, status, reason: plimsoll_data::printable(&reason).into_owned() });
        }
        response.json().map_err(|error| ClientError::Unreadable { url, reason: cause(&error) })
    }
}
