//! Prometheus's HTTP API: credentials, time-outs, retries, and its replies and complaints.

use std::io::Read;
use std::path::Path;
use std::time::Duration;

use plimsoll_http::{Secret, cause};
use reqwest::blocking::Client;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{StatusCode, Url};
use serde::de::DeserializeOwned;

use crate::prometheus::Error;
use crate::prometheus::reply::{Range, Reply, Series, excerpt, number};
use crate::prometheus::series::{Matrix, Points};

const REPLY_BYTES: u64 = 256 << 20;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// How a client proves who it is.
#[derive(Debug)]
pub enum Credentials {
    /// A token.
    Bearer(Secret),
    /// A user and password.
    Basic(String, Secret),
}

/// A header for every request, such as the tenant that Mimir, Cortex and Thanos ask for.
#[derive(Debug)]
pub struct Header(HeaderName, HeaderValue);

impl Header {
    /// From `Name: value` or `Name=value`. The value is in no message, since it may be a secret.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let parsed = text.split_once([':', '=']).and_then(|(name, value)| {
            let mut value = HeaderValue::from_str(value.trim()).ok().filter(|value| !value.is_empty())?;
            value.set_sensitive(true);
            Some(Self(name.trim().parse().ok()?, value))
        });
        parsed.ok_or_else(|| Error::Refused("--header must be one line such as 'X-Scope-OrgID: tenant'".into()))
    }

    fn is_credential(&self) -> bool {
        ["auth", "cookie", "key", "password", "secret", "token"].iter().any(|word| self.0.as_str().contains(word))
    }
}

/// How to talk to a server.
#[derive(Debug)]
pub struct Access<'a> {
    /// Sent with every request, and never in the clear beyond this machine.
    pub credentials: Option<Credentials>,
    /// Sent with every request. Those that look like credentials are kept as private.
    pub headers: Vec<Header>,
    /// The certificate of a private CA.
    pub ca_file: Option<&'a Path>,
    /// The longest wait for one reply.
    pub timeout: Duration,
    /// How often a request is repeated after a failure that may pass.
    pub retries: u32,
}

/// A Prometheus server, or one with the same API.
#[derive(Debug)]
pub struct Server {
    client: Client,
    url: Url,
    credentials: Option<Credentials>,
    headers: HeaderMap,
    retries: u32,
}

impl Server {
    /// Prepares to talk to the server at `url`, which may have a path. Nothing is sent yet.
    pub fn new(url: &str, access: Access) -> Result<Self, Error> {
        let (client, mut url) = plimsoll_http::client(url, access.ca_file, access.timeout)?;
        if access.credentials.is_some() || access.headers.iter().any(Header::is_credential) {
            plimsoll_http::require_private(&url)?;
        }
        // People paste the address of the page that they are looking at.
        let path = url.path().trim_end_matches('/');
        let pages = ["/graph", "/query", "/api/v1/query_range", "/api/v1/query", "/api/v1"];
        let base = pages.iter().filter_map(|page| path.strip_suffix(page)).min().unwrap_or(path).to_owned();
        url.set_path(&base);
        url.set_query(None);
        url.set_fragment(None);
        let headers = access.headers.into_iter().map(|Header(name, value)| (name, value)).collect();
        Ok(Self { client, url, credentials: access.credentials, headers, retries: access.retries })
    }

    /// Its address, for messages.
    pub fn name(&self) -> &str {
        self.url.as_str().trim_end_matches('/')
    }

    /// Whether any series matches `selector` between two times.
    pub(crate) fn has(&self, selector: &str, from: i64, until: i64) -> Result<bool, Error> {
        let query = [("match[]", selector.into()), ("start", from.to_string()), ("end", until.to_string())];
        Ok(!self.get::<Vec<String>>("label/__name__/values", &query)?.is_empty())
    }

    /// Evaluates `query` at each point. Series that differ only in their metric's name are refused.
    pub(crate) fn range(&self, query: &str, points: Points) -> Result<Matrix, Error> {
        let times = [("start", points.start), ("end", points.time(points.count - 1)), ("step", points.step)];
        let mut parameters = vec![("query", query.to_owned())];
        parameters.extend(times.map(|(name, seconds)| (name, seconds.to_string())));
        let mut matrix = Matrix::default();
        for Series { mut metric, values } in self.get::<Range>("query_range", &parameters)?.result {
            let mut dense = vec![f64::NAN; points.count];
            for (time, value) in values {
                let index = usize::try_from(((time - points.start as f64) / points.step as f64).round() as i64);
                if let Some(place) = index.ok().and_then(|index| dense.get_mut(index)) {
                    *place = number(&value);
                }
            }
            metric.remove("__name__");
            if matrix.0.insert(metric, dense).is_some() {
                return Err(Error::Refused("the query gives several metrics, and must give only CPU usage".into()));
            }
        }
        Ok(matrix)
    }

    fn get<T: DeserializeOwned>(&self, path: &str, query: &[(&str, String)]) -> Result<T, Error> {
        let mut pause = FIRST_PAUSE;
        for _ in 0..self.retries {
            match self.get_once(path, query) {
                Err(Error::Unavailable(_)) => std::thread::sleep(pause),
                outcome => return outcome,
            }
            pause = LONGEST_PAUSE.min(pause * 4);
        }
        self.get_once(path, query)
    }

    fn get_once<T: DeserializeOwned>(&self, path: &str, query: &[(&str, String)]) -> Result<T, Error> {
        let request =
            self.client.get(format!("{}/api/v1/{path}", self.name())).query(query).headers(self.headers.clone());
        let request = match &self.credentials {
            Some(Credentials::Bearer(token)) => request.bearer_auth(token.expose()),
            Some(Credentials::Basic(user, password)) => request.basic_auth(user, Some(password.expose())),
            None => request,
        };
        let response = request.send().map_err(|error| self.failure(&error))?;
        let status = response.status();
        let mut body = Vec::new();
        response.take(REPLY_BYTES).read_to_end(&mut body).map_err(|error| self.failure(&error))?;
        if body.len() as u64 == REPLY_BYTES {
            return Err(Error::TooLarge(format!("{} sent more than {} MiB", self.name(), REPLY_BYTES >> 20)));
        }
        match serde_json::from_slice::<Reply<T>>(&body) {
            Ok(reply)
                if status.is_success()
                    && let Some(why) = reply.why_partial() =>
            {
                Err(Error::Unavailable(format!("{} gave a partial answer: {why}", self.name())))
            }
            Ok(Reply { data: Some(data), .. }) if status.is_success() => Ok(data),
            _ if status.is_client_error() && wants_tenant(&body) => Err(Error::Refused(format!(
                "{} answered {status}, and wants a tenant: give --header 'X-Scope-OrgID: TENANT'",
                self.name()
            ))),
            reply => Err(self.complaint(status, reply.ok().and_then(|reply| reply.error))),
        }
    }

    fn failure(&self, error: &(dyn std::error::Error + 'static)) -> Error {
        let (name, cause) = (self.name(), cause(error));
        if plimsoll_http::is_untrusted(error) {
            Error::Refused(format!("cannot trust {name}: {cause}; name a private CA with --ca-file"))
        } else if cause.contains("timed out") {
            Error::Unavailable(format!("{name} did not answer in time; allow more with --timeout"))
        } else {
            Error::Unavailable(format!("cannot reach {name}: {cause}"))
        }
    }

    fn complaint(&self, status: StatusCode, detail: Option<String>) -> Error {
        let detail = detail.map(|detail| format!(": {}", excerpt(&detail))).unwrap_or_default();
        let answered = format!("{} answered {status}{detail}", self.name());
        match status.as_u16() {
            401 | 403 if self.credentials.is_some() || !self.headers.is_empty() => {
                Error::Refused(format!("{answered}: check the credentials"))
            }
            401 | 403 => {
                Error::Refused(format!("{answered}: give --token-file, --user and --password-file, or --header"))
            }
            300..=399 => Error::Refused(format!("{answered}: redirects are not followed, so give the final URL")),
            _ if detail.contains("too many samples") || detail.contains("query timed out") => Error::TooLarge(answered),
            408 | 429 | 500.. => Error::Unavailable(answered),
            _ if detail.is_empty() => Error::Refused(format!("{answered}, and not as Prometheus does: check the URL")),
            _ => Error::Refused(answered),
        }
    }
}

/// Mimir and Cortex say so in plain text.
fn wants_tenant(body: &[u8]) -> bool {
    String::from_utf8_lossy(body).contains("no org id")
}
