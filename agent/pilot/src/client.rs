//! A blocking client of a pilot's API, for commands on another machine.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use plimsoll_http::{JsonClient, Secret, Trust};
use reqwest::Method;
use serde_json::Value;

use crate::status::Status;
use crate::{Action, Asker, Entry};

/// One pilot's API.
pub struct Client(JsonClient);

impl Client {
    /// A client of the pilot at `url`, whose certificate may come from the private `ca`. It does not connect yet.
    pub fn new(url: &str, token: Option<Secret>, ca: Option<&Path>) -> Result<Self> {
        Ok(Self(JsonClient::new("pilot", url, token, Trust { ca_file: ca, pins: &[] }, Duration::from_secs(90))?))
    }

    /// The cluster at a glance.
    pub fn status(&self) -> Result<Status> {
        Ok(self.0.send(self.0.request(Method::GET, &["status"]))?)
    }

    /// The last `most` entries of the log, newest first.
    pub fn log(&self, most: usize) -> Result<Vec<Entry>> {
        Ok(self.0.send(self.0.request(Method::GET, &["log"]).query(&[("limit", most)]))?)
    }

    /// Asks for something. Returns what to tell the person.
    pub fn ask(&self, action: &Action, asker: &Asker) -> Result<String> {
        let answer: Value = self.0.send(self.0.request(Method::POST, &action.route()).json(asker))?;
        Ok(answer["message"].as_str().context("the pilot's answer has no message")?.to_owned())
    }
}
