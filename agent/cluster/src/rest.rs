//! One JSON request, as the Proxmox and Redfish drivers make it.

use plimsoll_net::http::cause;
use reqwest::StatusCode;
use reqwest::blocking::{RequestBuilder, Response};
use serde::de::DeserializeOwned;

use crate::DriverError;
use crate::inventory::one_line;

/// Sends a request. `what` names it in messages.
pub(crate) fn send(request: RequestBuilder, what: &str) -> Result<Response, DriverError> {
    request.send().map_err(|error| {
        let never_sent = error.is_connect() || error.is_builder();
        let message = format!("{what}: {}", cause(&error.without_url()));
        if never_sent { DriverError::Refused(message) } else { DriverError::Unconfirmed(message) }
    })
}

/// The reply if it reports success, or else the server's own explanation.
pub(crate) fn accepted(response: Response, what: &str) -> Result<Response, DriverError> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    // A server may quote the credentials that it turned down.
    let detail = match status {
        StatusCode::UNAUTHORIZED => "check the credentials".to_owned(),
        _ => one_line(&response.text().unwrap_or_default()),
    };
    let message = format!("{what}: HTTP {}: {detail}", status.as_u16());
    Err(if status.is_server_error() { DriverError::Unconfirmed(message) } else { DriverError::Refused(message) })
}

/// Sends a request and decodes its successful reply.
pub(crate) fn json<T: DeserializeOwned>(request: RequestBuilder, what: &str) -> Result<T, DriverError> {
    let reply = accepted(send(request, what)?, what)?.json();
    reply.map_err(|error| DriverError::Unconfirmed(format!("{what}: unexpected reply: {}", cause(&error))))
}
