//! Prometheus's HTTP API: credentials, time-outs, retries, and its replies and complaints.

use std::io::Read;
use std::path::Path;
use std::time::Duration;

use plimsoll_data::printable;
use plimsoll_net::http::{Secret, cause};
use reqwest::blocking::Client;
use reqwest::{StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::prometheus::Error;
use crate::prometheus::series::{Labels, Matrix, Points};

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

/// How to talk to a server.
#[derive(Debug)]
pub struct Access<'a> {
    /// Sent with every request, and never in the clear beyond this machine.
    pub credentials: Option<Credentials>,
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
    retries: u32,
}

#[derive(Deserialize)]
struct Reply<T> {
    data: Option<T>,
    error: Option<String>,
    #[serde(default)]
    warnings: Vec<String>,
}

#[derive(Deserialize)]
struct Range {
    result: Vec<Series>,
}

#[derive(Deserialize)]
struct Series {
    metric: Labels,
    #[serde(default)]
    values: Vec<(f64, Box<str>)>,
}

impl Server {
    /// Prepares to talk to the server at `url`, which may have a path. Nothing is sent yet.
    pub fn new(url: &str, access: Access) -> Result<Self, Error> {
        let (client, mut url) = plimsoll_net::http::client(url, access.ca_file, access.timeout)?;
        if access.credentials.is_some() {
            plimsoll_net::http::require_private(&url)?;
        }
        // People paste the address of the page that they are looking at.
        let path = url.path().trim_end_matches('/');
        let pages = ["/graph", "/query", "/api/v1/query_range", "/api/v1/query", "/api/v1"];
        let base = pages.iter().filter_map(|page| path.strip_suffix(page)).min().unwrap_or(path).to_owned();
        url.set_path(&base);
        url.set_query(None);
        url.set_fragment(None);
        Ok(Self { client, url, credentials: access.credentials, retries: access.retries })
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
                    *place = value.parse().ok().filter(|value: &f64| value.is_finite()).unwrap_or(f64::NAN);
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
        let request = self.client.get(format!("{}/api/v1/{path}", self.name())).query(query);
        let request = match &self.credentials {
            Some(Credentials::Bearer(token)) => request.bearer_auth(token.expose()),
            Some(Credentials::Basic(user, password)) => request.basic_auth(user, Some(password.expose())),
            None => request,
        };
        let response = request.send().map_err(|error| self.failure(&error))?;
        let (status, mut body) = (response.status(), Vec::new());
        response.take(REPLY_BYTES).read_to_end(&mut body).map_err(|error| self.failure(&error))?;
        if body.len() as u64 == REPLY_BYTES {
            return Err(Error::TooLarge(format!("{} sent more than {} MiB", self.name(), REPLY_BYTES >> 20)));
        }
        match serde_json::from_slice::<Reply<T>>(&body) {
            // Thanos and remote storage warn when a store is down, and then leave its samples out.
            Ok(Reply { warnings, .. })
                if status.is_success() && warnings.iter().any(|text| !text.starts_with("PromQL")) =>
            {
                Err(Error::Unavailable(format!(
                    "{} gave a partial answer: {}",
                    self.name(),
                    excerpt(&warnings.join("; "))
                )))
            }
            Ok(Reply { data: Some(data), .. }) if status.is_success() => Ok(data),
            reply => Err(self.complaint(status, reply.ok().and_then(|reply| reply.error))),
        }
    }

    fn failure(&self, error: &dyn std::error::Error) -> Error {
        let (name, cause) = (self.name(), cause(error));
        if cause.contains("certificate") {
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
            401 | 403 if self.credentials.is_some() => Error::Refused(format!("{answered}: check the credentials")),
            401 | 403 => Error::Refused(format!("{answered}: give --token-file, or --user and --password-file")),
            300..=399 => Error::Refused(format!("{answered}: redirects are not followed, so give the final URL")),
            _ if detail.contains("too many samples") || detail.contains("query timed out") => Error::TooLarge(answered),
            408 | 429 | 500.. => Error::Unavailable(answered),
            _ if detail.is_empty() => Error::Refused(format!("{answered}, and not as Prometheus does: check the URL")),
            _ => Error::Refused(answered),
        }
    }
}

fn excerpt(text: &str) -> String {
    printable(&text.chars().take(300).collect::<String>()).into_owned()
}
