//! The console's pages and the API under `/v1`, behind one guard.
//!
//! Pages are rendered here. A small script fetches them again to keep them fresh, and posts their buttons to the API
//! with the token in a header. There is no cookie, so a page of another site has nothing to borrow.
//!
//! Each cluster has all routes under `/clusters/NAME`, and one that is alone has them at the root too. Links are
//! relative to a page's `<base>`, so a proxy may serve the console under any path.

mod api;
mod call;
mod pages;

use std::io;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{self, HeaderName, HeaderValue};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use plimsoll_http::{Guard, Refusal, Server};

use self::call::Visitor;
use crate::crew::Berth;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'self'; frame-ancestors 'none'";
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

/// Slow answers of one cluster must leave threads for the others.
const THREADS: usize = 64;

#[derive(Clone)]
pub(crate) struct Console {
    berths: Arc<[Arc<Berth>]>,
    /// A demo's acting token, which every page holds.
    shown_token: Option<String>,
}

/// A name as one part of a path or query.
pub(crate) fn segment(name: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(name, RESERVED).to_string()
}

pub(crate) fn host_page(name: &str) -> String {
    format!("hosts/{}", segment(name))
}

pub(crate) fn vm_page(id: &str) -> String {
    format!("vms/{}", segment(id))
}

pub(crate) fn cluster_page(name: &str) -> String {
    format!("clusters/{}/", segment(name))
}

/// What follows the cluster's name in a path, if it has one.
fn within_cluster(path: &str) -> &str {
    path.strip_prefix("/clusters/").and_then(|rest| rest.get(rest.find('/')?..)).unwrap_or(path)
}

/// The way up from the page at `path` to the root of its cluster, or else of the whole console.
fn way_up(path: &str) -> String {
    let depth = within_cluster(path).matches('/').count();
    format!("./{}", "../".repeat(depth.saturating_sub(1)))
}

impl Console {
    pub(crate) fn new(berths: Vec<Arc<Berth>>, shown_token: Option<String>) -> Self {
        Self { berths: berths.into(), shown_token }
    }

    /// Returns only if it fails.
    pub(crate) fn serve(self, server: Server) -> io::Result<()> {
        let runtime =
            tokio::runtime::Builder::new_current_thread().max_blocking_threads(THREADS).enable_all().build()?;
        runtime.block_on(server.serve_guarded(|guard| self.routes(guard)))
    }

    fn routes(self, guard: Arc<Guard>) -> Router {
        let prefixes = ["", "/clusters/{cluster}"];
        let mut routes = pages::beside_clusters().merge(api::beside_clusters());
        for prefix in prefixes {
            routes = routes.merge(api::routes(prefix)).merge(pages::routes(prefix));
        }
        routes = routes.layer(middleware::from_fn_with_state(guard, admit));
        for (prefix, (path, kind, text)) in prefixes.into_iter().flat_map(|prefix| ASSETS.map(|asset| (prefix, asset)))
        {
            let asset = move || async move { ([(header::CONTENT_TYPE, kind)], text) };
            routes = routes.route(&format!("{prefix}{path}"), get(asset));
        }
        routes.layer(middleware::map_response(protect)).with_state(self)
    }
}

async fn admit(State(guard): State<Arc<Guard>>, mut request: Request, next: Next) -> Response {
    let path = request.uri().path().to_owned();
    let is_page = request.method().is_safe() && !is_for_programs(within_cluster(&path));
    let foreign = || Refusal::new(StatusCode::FORBIDDEN, "a page of another site may not use this console");
    let verdict = if is_foreign(request.headers(), is_page) { Err(foreign()) } else { guard.check(&request) };
    let Err(refusal) = verdict else {
        let visitor = Visitor { name: guard.user(&request), may_act: guard.may_act() };
        request.extensions_mut().insert(visitor);
        return next.run(request).await;
    };
    Guard::discard(request).await;
    if is_page { pages::locked(refusal, &path) } else { refusal.into_response() }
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
