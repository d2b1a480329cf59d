//! Who may ask what. Any change needs a token, and so does reading, unless the server leaves that open on loopback.
//! A server has one token for both, or one to read with and one to act with.

use std::future::poll_fn;
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;

use axum::Json;
use axum::body::HttpBody;
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::server::PATIENCE;
use crate::token::Token;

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
    pub(crate) reading: Option<Token>,
    /// It also reads.
    pub(crate) acting: Option<Token>,
    /// Whether this machine's users may read without a token.
    pub(crate) is_open: bool,
    pub(crate) proxy: Option<Proxy>,
}

/// A proxy that signs people in, and tells their names.
#[derive(Clone, Debug)]
pub struct Proxy {
    /// Where its connections come from.
    pub addresses: Vec<IpAddr>,
    /// The header that holds the name.
    pub header: HeaderName,
}

/// Where a request came from.
#[derive(Clone, Copy)]
pub(crate) struct Peer(pub(crate) IpAddr);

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

    /// Whether any token may change anything.
    pub fn may_act(&self) -> bool {
        self.acting.is_some()
    }

    /// The person whom a trusted proxy names. Any program on its machine has its address, so this counts only for a
    /// request that [`Self::check`] has let in.
    pub fn user(&self, request: &Request) -> Option<String> {
        let proxy = self.proxy.as_ref()?;
        let Peer(peer) = request.extensions().get()?;
        let name = request.headers().get_all(&proxy.header).into_iter().next_back()?;
        let name = String::from_utf8_lossy(name.as_bytes()).trim().to_owned();
        (proxy.addresses.contains(&peer.to_canonical()) && !name.is_empty()).then_some(name)
    }

    /// Whether a request may be answered.
    pub fn check(&self, request: &Request) -> Result<(), Refusal> {
        let text = |name| request.headers().get(name).and_then(|value| value.to_str().ok());
        // A web page can point a name of its own at 127.0.0.1, but its requests then carry that name.
        let host = text(header::HOST).and_then(|host| host.parse::<Authority>().ok());
        if self.is_open && request.method().is_safe() && host.is_some_and(|host| is_loopback(host.host())) {
            return Ok(());
        }
        let bearer = text(header::AUTHORIZATION).and_then(|value| value.split_once(' '));
        let given = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, given)| given.trim());
        let shows = |token: &Option<Token>| given.zip(token.as_ref()).is_some_and(|(given, token)| token.is(given));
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
    use crate::Secret;

    const TOKEN: Option<&str> = Some("0123456789abcdef");

    fn answer(on_loopback: bool, token: Option<&str>, method: &str, host: &str, sent: &str) -> u16 {
        let request = Request::builder().method(method).header("host", host).header("authorization", sent);
        let guard = Guard {
            reading: None,
            acting: token.map(|token| Token::given(&Secret::checked(Ok(token.into()), "").unwrap()).unwrap()),
            is_open: on_loopback,
            proxy: None,
        };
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
