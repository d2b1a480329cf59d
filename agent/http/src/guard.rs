//! Who may ask what. Reading is open on loopback; any other address, and any change, needs a token.
//! A server has one token for both, or one to read with and one to act with.

use std::future::poll_fn;
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;

use axum::Json;
use axum::body::HttpBody;
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use tokio::time::timeout;

use crate::server::PATIENCE;

/// An answer other than success. Its body is `{"error": reason}`.
#[derive(Debug)]
pub struct Refusal {
    status: StatusCode,
    reason: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Explanation {
    pub(crate) error: String,
}

impl Refusal {
    pub fn new(status: StatusCode, reason: impl ToString) -> Self {
        Self { status, reason: reason.to_string() }
    }

    pub fn status(&self) -> StatusCode {
        self.status
    }

    pub fn reason(&self) -> &str {
        &self.reason
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(Explanation { error: self.reason })).into_response();
        if self.status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

/// The rules of one server.
pub struct Guard {
    pub(crate) reading: Option<String>,
    /// It also reads.
    pub(crate) acting: Option<String>,
    pub(crate) on_loopback: bool,
}

impl Guard {
    /// A refused body is never held in memory.
    pub(crate) async fn admit(
        State(guard): State<Arc<Self>>,
        request: Request,
        next: Next,
    ) -> Result<Response, Refusal> {
        let Err(refusal) = guard.check(&request) else { return Ok(next.run(request).await) };
        Self::discard(request).await;
        Err(refusal)
    }

    /// Reads a refused request to its end. Hanging up on a client that is still sending would hide the reason from it.
    pub async fn discard(request: Request) {
        let mut body = request.into_body();
        let discard = async { while let Some(Ok(_)) = poll_fn(|cx| Pin::new(&mut body).poll_frame(cx)).await {} };
        let _ = timeout(PATIENCE, discard).await;
    }

    /// Whether a request may be answered.
    pub fn check(&self, request: &Request) -> Result<(), Refusal> {
        let text = |name| request.headers().get(name).and_then(|value| value.to_str().ok());
        // A web page can point a name of its own at 127.0.0.1, but its requests then carry that name.
        let host = text(header::HOST).and_then(|host| host.parse::<Authority>().ok());
        if self.on_loopback && request.method().is_safe() && host.is_some_and(|host| is_loopback(host.host())) {
            return Ok(());
        }
        let bearer = text(header::AUTHORIZATION).and_then(|value| value.split_once(' '));
        let given = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, given)| given.trim());
        let shows = |token: &Option<String>| {
            given.zip(token.as_ref()).is_some_and(|(given, token)| given.as_bytes().ct_eq(token.as_bytes()).into())
        };
        let reads = request.method().is_safe();
        if shows(&self.acting) || (reads && shows(&self.reading)) {
            Ok(())
        } else if shows(&self.reading) {
            Err(Refusal::new(StatusCode::FORBIDDEN, "this token may only read"))
        } else if self.acting.is_none() && !(reads && self.reading.is_some()) {
            Err(Refusal::new(
                StatusCode::FORBIDDEN,
                "this request needs a token, and none is configured; a pilot takes one with --act-token-file, an agent with `token_file`",
            ))
        } else {
            Err(Refusal::new(StatusCode::UNAUTHORIZED, "the token is missing or wrong"))
        }
    }
}

/// Whether a `Host` header names this machine.
fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOKEN: Option<&str> = Some("0123456789abcdef");

    fn answer(on_loopback: bool, token: Option<&str>, method: &str, host: &str, sent: &str) -> u16 {
        let request = Request::builder().method(method).header("host", host).header("authorization", sent);
        let guard = Guard { reading: None, acting: token.map(str::to_owned), on_loopback };
        guard.check(&request.body(axum::body::Body::empty()).unwrap()).map_or_else(|no| no.status.as_u16(), |()| 200)
    }

    #[test]
    fn only_reading_on_loopback_is_open() {
        for host in ["127.0.0.1:9477", "[::1]:9477", "LOCALHOST"] {
            assert_eq!(answer(true, None, "GET", host, ""), 200);
        }
        assert_eq!(answer(true, None, "GET", "other.example:9477", ""), 403);
        assert_eq!(answer(true, None, "PUT", "localhost", "Bearer "), 403);
        assert_eq!(answer(true, TOKEN, "PUT", "localhost", ""), 401);
        assert_eq!(answer(false, TOKEN, "GET", "localhost", ""), 401);
    }

    #[test]
    fn the_whole_token_must_match() {
        let put = |sent| answer(false, TOKEN, "PUT", "h1.example", sent);
        assert_eq!([put("Bearer 0123456789abcdef"), put("bearer 0123456789abcdef")], [200; 2]);
        assert_eq!([put("Bearer 0123456789abcde"), put("Bearer "), put("Basic 0123456789abcdef")], [401; 3]);
    }
}
