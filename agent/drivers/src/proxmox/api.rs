//! Requests to the Proxmox VE API, through whichever of its addresses works.
//! The API is written in Perl, so a number may come as a string and a truth value as a number.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use plimsoll_site::DriverError;
use reqwest::blocking::{Client, RequestBuilder, Response};
use reqwest::header::{AUTHORIZATION, HeaderValue};
use reqwest::{Method, StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::replies::Member;
use crate::rest;

/// How long an address may take to show that it works, while there are others to try.
pub(super) const PATIENCE: Duration = Duration::from_secs(5);
const UNCHOSEN: usize = usize::MAX;

pub(crate) struct ProxmoxApi {
    addresses: Vec<Address>,
    /// The index of the address in use.
    current: AtomicUsize,
    authorization: HeaderValue,
}

pub(super) struct Address {
    client: Client,
    pub(super) url: Url,
}

#[derive(Deserialize)]
struct Reply<T> {
    data: T,
}

type Pairs<'a> = &'a [(&'a str, &'a str)];

impl ProxmoxApi {
    /// `token` is `USER@REALM!ID=SECRET`.
    pub(crate) fn new(client: Client, url: Url, token: &str) -> Result<Self, DriverError> {
        let token = token.strip_prefix("PVEAPIToken=").unwrap_or(token);
        let mut authorization = HeaderValue::try_from(format!("PVEAPIToken={token}"))
            .ok()
            .filter(|_| ['@', '!', '='].iter().all(|&mark| token.contains(mark)))
            .ok_or_else(|| DriverError::refused("the Proxmox token must read USER@REALM!ID=SECRET"))?;
        authorization.set_sensitive(true);
        Ok(Self { addresses: vec![Address { client, url }], current: AtomicUsize::new(UNCHOSEN), authorization })
    }

    /// Adds an address to fall back on.
    pub(crate) fn or(mut self, client: Client, url: Url) -> Self {
        self.addresses.push(Address { client, url });
        self
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, path: &[&str], query: Pairs) -> Result<T, DriverError> {
        let (response, what) = self.ask(path, query)?;
        data(response, &what)
    }

    /// As `get`, but nothing if the answer has this status.
    pub(super) fn get_unless<T: DeserializeOwned>(
        &self,
        status: StatusCode,
        path: &[&str],
    ) -> Result<Option<T>, DriverError> {
        let (response, what) = self.ask(path, &[])?;
        (response.status() != status).then(|| data(response, &what)).transpose()
    }

    /// As `get`, but nothing if this release of Proxmox does not know the question.
    pub(super) fn get_if_known<T: DeserializeOwned>(&self, path: &[&str]) -> Result<Option<T>, DriverError> {
        self.get_unless(StatusCode::NOT_IMPLEMENTED, path)
    }

    /// A change that got no answer may have been made, so it is sent once, to an address that has just answered.
    pub(crate) fn post<T: DeserializeOwned>(&self, path: &[&str], form: Pairs) -> Result<T, DriverError> {
        let (request, what) = self.request(&self.addresses[self.choose()], Method::POST, path);
        data(rest::send(request.form(form), &what)?, &what)
    }

    /// The same for a setting.
    pub(super) fn put(&self, path: &[&str], form: Pairs) -> Result<(), DriverError> {
        let (request, what) = self.request(&self.addresses[self.choose()], Method::PUT, path);
        data::<Value>(rest::send(request.form(form), &what)?, &what).map(drop)
    }

    pub(super) fn addresses(&self) -> &[Address] {
        &self.addresses
    }

    /// The cluster as the node behind one address sees it.
    pub(super) fn members_at(&self, address: &Address) -> Result<Vec<Member>, DriverError> {
        let (request, what) = self.request(address, Method::GET, &["cluster", "status"]);
        let request = if self.addresses.len() > 1 { request.timeout(PATIENCE) } else { request };
        data(rest::send(request, &what)?, &what)
    }

    /// Keeps to the address in use while its node has the quorum. A node that is cut off answers, but knows and can do
    /// nothing, so it is the last resort.
    pub(super) fn choose(&self) -> usize {
        let count = self.addresses.len();
        let first = Some(self.current.load(Ordering::Relaxed)).filter(|&index| index != UNCHOSEN).unwrap_or(0);
        let mut chosen = None;
        for index in (first..count).chain(0..first).filter(|_| count > 1) {
            let Ok(members) = self.members_at(&self.addresses[index]) else { continue };
            if members.iter().all(|member| member.kind != "cluster" || member.quorate.is_set()) {
                chosen = Some(index);
                break;
            }
            chosen.get_or_insert(index);
        }
        let chosen = chosen.unwrap_or(first);
        self.current.store(chosen, Ordering::Relaxed);
        chosen
    }

    /// Chooses again, and tells whether that is another address.
    pub(super) fn finds_better(&self) -> bool {
        self.current.load(Ordering::Relaxed) != self.choose()
    }

    fn ask(&self, path: &[&str], query: Pairs) -> Result<(Response, String), DriverError> {
        let through = |index: usize| {
            let (request, what) = self.request(&self.addresses[index], Method::GET, path);
            Ok((rest::send(request.query(query), &what)?, what))
        };
        let used = match self.current.load(Ordering::Relaxed) {
            UNCHOSEN => self.choose(),
            index => index,
        };
        through(used).or_else(|error| match self.choose() {
            other if other != used => through(other),
            _ => Err(error),
        })
    }

    /// A request, and its name in messages.
    fn request(&self, address: &Address, method: Method, path: &[&str]) -> (RequestBuilder, String) {
        let mut url = root(&address.url);
        url.path_segments_mut()
            .expect("an HTTP address has a path")
            .pop_if_empty()
            .extend(["api2", "json"])
            .extend(path);
        let what = format!("Proxmox, {method} /{}", path.join("/"));
        (address.client.request(method, url).header(AUTHORIZATION, self.authorization.clone()), what)
    }
}

/// An address without the page that a browser had open, or the API's own path. A proxy's path is kept.
pub(super) fn root(url: &Url) -> Url {
    let mut root = url.clone();
    root.set_path(url.path().split("/api2").next().unwrap_or_default().trim_end_matches('/'));
    root.set_query(None);
    root.set_fragment(None);
    root
}

fn data<T: DeserializeOwned>(response: Response, what: &str) -> Result<T, DriverError> {
    rest::decoded::<Reply<T>>(response, what).map(|reply| reply.data)
}

/// A number or a truth value, however it is spelled. Left out, it is zero.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(from = "Value")]
pub(super) struct Number(pub(super) f64);

impl From<Value> for Number {
    fn from(value: Value) -> Self {
        let spelled = || value.as_str()?.parse().ok();
        Self(value.as_f64().or(value.as_bool().map(f64::from)).or_else(spelled).unwrap_or(0.0))
    }
}

impl Number {
    pub(super) fn is_set(self) -> bool {
        self.0 != 0.0
    }
}
