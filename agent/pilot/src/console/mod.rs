//! The console's pages and the API under `/v1`, behind one guard.
//!
//! Pages are rendered here. A small script fetches them again to keep them fresh, and posts their buttons to the API
//! with the token in a header. There is no cookie, so a page of another site has nothing to borrow.

mod api;
mod pages;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{self, HeaderName, HeaderValue};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use plimsoll_http::{Guard, Refusal};

use crate::board::Shared;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
const HEADERS: [(&str, &str); 5] = [
    ("content-security-policy", POLICY),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];

/// They say nothing of the cluster, and the page that asks for a token needs them.
const ASSETS: [(&str, &str, &str); 4] = [
    ("/trend.css", "text/css; charset=utf-8", plimsoll_pages::Trend::STYLE),
    ("/console.css", "text/css; charset=utf-8", include_str!("assets/console.css")),
    ("/console.js", "text/javascript; charset=utf-8", include_str!("assets/console.js")),
    ("/icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

#[derive(Clone)]
pub(crate) struct Console {
    pub(crate) shared: Arc<Shared>,
    /// A demo's acting token, which every page holds.
    pub(crate) shown_token: Option<String>,
}

/// A name as one part of a path or query.
pub(crate) fn segment(name: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(name, RESERVED).to_string()
}

pub(crate) fn host_page(name: &str) -> String {
    format!("/hosts/{}", segment(name))
}

pub(crate) fn vm_page(id: &str) -> String {
    format!("/vms/{}", segment(id))
}

impl Console {
    pub(crate) fn routes(self, guard: Arc<Guard>) -> Router {
        let mut routes = api::routes().merge(pages::routes()).layer(middleware::from_fn_with_state(guard, admit));
        for (path, kind, text) in ASSETS {
            routes = routes.route(path, get(move || async move { ([(header::CONTENT_TYPE, kind)], text) }));
        }
        routes.layer(middleware::map_response(protect)).with_state(self)
    }

    /// Runs work that reads files, off the thread that holds the connections.
    async fn answer<T: IntoResponse + 'static>(self, work: impl FnOnce(&Self) -> T + Send + 'static) -> Response {
        let failed =
            |_| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, "the pilot's log has the cause").into_response();
        tokio::task::spawn_blocking(move || work(&self).into_response()).await.unwrap_or_else(failed)
    }
}

async fn admit(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let is_page = request.method().is_safe() && !is_for_programs(request.uri().path());
    let foreign = || Refusal::new(StatusCode::FORBIDDEN, "a page of another site may not use this console");
    let verdict = if is_foreign(request.headers(), is_page) { Err(foreign()) } else { guard.check(&request) };
    let Err(refusal) = verdict else { return next.run(request).await };
    Guard::discard(request).await;
    if is_page { pages::locked(refusal) } else { refusal.into_response() }
}

fn is_for_programs(path: &str) -> bool {
    path == "/metrics" || path.starts_with("/v1/")
}

/// Whether a browser asks on behalf of another site. A link from there to a page is no such thing.
fn is_foreign(headers: &HeaderMap, is_page: bool) -> bool {
    let text = |name| headers.get(name).map(|value: &HeaderValue| value.to_str().unwrap_or_default());
    match text("sec-fetch-site") {
        Some("same-origin" | "none") => false,
        Some(_) => !(is_page && text("sec-fetch-dest") == Some("document")),
        None => text("origin").is_some_and(|origin| origin.split_once("://").map(|(_, host)| host) != text("host")),
    }
}

async fn protect(mut response: Response) -> Response {
    let headers = HEADERS.map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value)));
    response.headers_mut().extend(headers);
    response
}
