//! A blocking client of a pilot's API, for commands on another machine.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use plimsoll_data::printable;
use plimsoll_net::http::{self, Secret, cause};
use reqwest::blocking::RequestBuilder;
use reqwest::{Method, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::status::Status;
use crate::{Action, Asker, Entry};

/// One pilot's API.
pub struct Client {
    http: reqwest::blocking::Client,
    base: Url,
    token: Option<Secret>,
}

impl Client {
    /// A client of the pilot at `url`, whose certificate may come from the private `ca`. It does not connect yet.
    pub fn new(url: &str, token: Option<Secret>, ca: Option<&Path>) -> Result<Self> {
        let (http, base) = http::client(url, ca, Duration::from_secs(90))?;
        if token.is_some() {
            http::require_private(&base)?;
        }
        Ok(Self { http, base, token })
    }

    /// The cluster at a glance.
    pub fn status(&self) -> Result<Status> {
        self.send(self.request(Method::GET, "/v1/status")?)
    }

    /// The last `most` entries of the log, newest first.
    pub fn log(&self, most: usize) -> Result<Vec<Entry>> {
        self.send(self.request(Method::GET, "/v1/log")?.query(&[("limit", most)]))
    }

    /// Asks for something. Returns what to tell the person.
    pub fn ask(&self, action: &Action, asker: &Asker) -> Result<String> {
        let answer: Value = self.send(self.request(Method::POST, &action.path())?.json(asker))?;
        Ok(answer["message"].as_str().context("the pilot's answer has no message")?.to_owned())
    }

    fn request(&self, method: Method, path: &str) -> Result<RequestBuilder> {
        let request = self.http.request(method, self.base.join(path)?);
        Ok(self.token.iter().map(Secret::expose).fold(request, RequestBuilder::bearer_auth))
    }

    fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let url = self.base.origin().ascii_serialization();
        let reply = request.send().map_err(|error| anyhow!("no answer from the pilot at {url}: {}", cause(&error)))?;
        let status = reply.status();
        if !status.is_success() {
            let body: Value = reply.json().unwrap_or_default();
            let reason = printable(body["error"].as_str().unwrap_or("no reason given"));
            bail!("the pilot at {url} answered {status}: {reason}");
        }
        reply.json().map_err(|error| anyhow!("cannot read the answer of the pilot at {url}: {}", cause(&error)))
    }
}
