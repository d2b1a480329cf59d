//! What the clients of the agent and of the pilot share: the token, the routes under `/v1`, and the errors.

use std::time::Duration;

use reqwest::blocking::RequestBuilder;
use reqwest::{Method, StatusCode, Url};
use serde::de::DeserializeOwned;

use crate::client::{self as http, Secret, SetupError, Trust, cause};
use crate::guard::Explanation;

/// A request that was not fulfilled. `peer` is such as "the agent at `https://h1:9477`".
#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("no answer from {peer}: {reason}")]
    Unreachable { peer: String, reason: String },
    #[error("no answer from {peer}: {reason}")]
    Untrusted { peer: String, reason: String },
    #[error("{peer} answered {status}: {reason}")]
    Refused { peer: String, status: StatusCode, reason: String },
    #[error("cannot read the answer of {peer}: {reason}")]
    Unreadable { peer: String, reason: String },
}

/// A blocking client of one of our servers.
#[derive(Clone, Debug)]
pub struct JsonClient {
    role: &'static str,
    http: reqwest::blocking::Client,
    base: Url,
    token: Option<Secret>,
}

impl JsonClient {
    /// `role` is what messages call the server. It does not connect yet.
    pub fn new(
        role: &'static str,
        url: &str,
        token: Option<Secret>,
        trust: Trust,
        timeout: Duration,
    ) -> Result<Self, SetupError> {
        let (http, base) = http::client_with(url, trust, timeout)?;
        if token.is_some() {
            http::require_private(&base)?;
        }
        Ok(Self { role, http, base, token })
    }

    /// A request for the route with these segments after `/v1`.
    pub fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.base.clone();
        url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().push("v1").extend(path);
        self.token.iter().map(Secret::expose).fold(self.http.request(method, url), RequestBuilder::bearer_auth)
    }

    /// Sends it, and reads the answer.
    pub fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, ClientError> {
        let peer = format!("the {} at {}", self.role, self.base.origin().ascii_serialization());
        let response = match request.send() {
            Ok(response) => response,
            Err(error) if http::is_untrusted(&error) => {
                return Err(ClientError::Untrusted { peer, reason: cause(&error) });
            }
            Err(error) => return Err(ClientError::Unreachable { peer, reason: cause(&error) }),
        };
        let status = response.status();
        if !status.is_success() {
            let reason = response.json().map_or_else(|_| "no reason given".to_owned(), |body: Explanation| body.error);
            return Err(ClientError::Refused { peer, status, reason: plimsoll_data::printable(&reason).into_owned() });
        }
        response.json().map_err(|error| ClientError::Unreadable { peer, reason: cause(&error) })
    }
}
