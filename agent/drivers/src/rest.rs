//! One JSON request, as the drivers of web APIs make it.

use std::path::Path;
use std::time::Duration;

use hyper::ext::ReasonPhrase;
use plimsoll_http::{Fingerprint, Secret, SetupError, Trust, cause, is_untrusted};
use plimsoll_site::{Cause, DriverError, one_line};
use reqwest::blocking::{Client, RequestBuilder, Response};
use reqwest::{StatusCode, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// A client for a server that is sent credentials, and its address parsed.
pub(crate) fn client(url: &str, trust: Trust, timeout: Duration) -> Result<(Client, Url), DriverError> {
    let (client, url) = plimsoll_http::client_with(url, trust, timeout).map_err(unusable)?;
    plimsoll_http::require_private(&url).map_err(unusable)?;
    Ok((client, url))
}

/// The value of a `fingerprint` key.
pub(crate) fn pins<'a>(texts: impl IntoIterator<Item = &'a String>) -> Result<Vec<Fingerprint>, DriverError> {
    texts.into_iter().map(|text| text.parse().map_err(unusable)).collect()
}

/// The secret in the file or the variable that some keys name.
pub(crate) fn secret(file: Option<&Path>, variable: Option<&str>) -> Result<Option<Secret>, DriverError> {
    Secret::find(file, variable).map_err(|error| DriverError::Refused(Cause::Secret(error.to_string())))
}

pub(crate) fn unusable(error: SetupError) -> DriverError {
    DriverError::refused(error.to_string())
}

/// Sends a request. `what` names it in messages.
pub(crate) fn send(request: RequestBuilder, what: &str) -> Result<Response, DriverError> {
    request.send().map_err(|error| {
        let never_sent = error.is_connect() || error.is_builder();
        let is_untrusted = is_untrusted(&error);
        let request = what.to_owned();
        let said = cause(&error.without_url());
        let cause =
            if is_untrusted { Cause::Certificate { request, said } } else { Cause::Unreachable { request, said } };
        if never_sent { DriverError::Refused(cause) } else { DriverError::Unconfirmed(cause) }
    })
}

/// The reply if it reports success, or else the server's own explanation.
pub(crate) fn accepted(response: Response, what: &str) -> Result<Response, DriverError> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    // A server may quote the credentials that it turned down.
    let said = match status {
        StatusCode::UNAUTHORIZED => "check the credentials".to_owned(),
        _ => one_line(&explanation(response)),
    };
    let cause = Cause::Status { request: what.to_owned(), status: status.as_u16(), said };
    Err(if status.is_server_error() { DriverError::Unconfirmed(cause) } else { DriverError::Refused(cause) })
}

/// A server gives the cause as the reply's `message`, or only in the status line.
fn explanation(response: Response) -> String {
    let phrase = response.extensions().get::<ReasonPhrase>();
    let phrase = phrase.map(|phrase| String::from_utf8_lossy(phrase.as_bytes()).into_owned());
    let body = response.text().unwrap_or_default();
    let reply: Value = serde_json::from_str(&body).unwrap_or_default();
    match (reply["message"].as_str().map(str::to_owned).or(phrase), reply.get("errors")) {
        (Some(cause), Some(fields)) => format!("{cause} {fields}"),
        (Some(cause), None) if reply.get("error").is_none() => cause,
        _ => body,
    }
}

/// Decodes a successful reply.
pub(crate) fn decoded<T: DeserializeOwned>(response: Response, what: &str) -> Result<T, DriverError> {
    let reply = accepted(response, what)?.json();
    reply.map_err(|error| DriverError::Unconfirmed(Cause::Unreadable { request: what.to_owned(), said: cause(&error) }))
}

/// Sends a request and decodes its successful reply.
pub(crate) fn json<T: DeserializeOwned>(request: RequestBuilder, what: &str) -> Result<T, DriverError> {
    decoded(send(request, what)?, what)
}
