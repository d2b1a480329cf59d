//! The console's pages. Each is a function from the present [`Status`] to markup, in which every name is escaped.

mod buttons;
mod capacity;
mod charts;
mod cluster;
mod frame;
mod host;
mod lists;
mod maintenance;
mod overview;
mod parts;
mod plan;
mod vm;
mod why;

use axum::Router;
use axum::http::header;
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get};
use maud::{Markup, html};
use plimsoll_http::Refusal;

use self::frame::{Frame, Page, Tab};
use super::call::{Call, Filter, missing};
use super::{Console, cluster_page, way_up};
use crate::board::Shared;
use crate::status::Status;
use crate::words::sentence;

/// All that a page is made from.
struct View<'a> {
    shared: &'a Shared,
    status: &'a Status,
    filter: Filter,
    /// The host or VM that the path names.
    name: &'a str,
}

type Maker = fn(&View) -> Result<Page, Refusal>;

pub(super) fn beside_clusters() -> Router<Console> {
    let overview = |call: &Call| Html(overview::page(&call.console).framed(&Frame::of(call, None)));
    Router::new()
        .route("/clusters", get(|| async { Redirect::to("clusters/") }))
        .route("/clusters/", get(move |call: Call| call.answer(overview)))
        .route(
            "/clusters/{cluster}",
            get(|call: Call| async move {
                Redirect::to(&format!("../{}", cluster_page(&call.cluster.unwrap_or_default())))
            }),
        )
        .fallback(route(|_| Err(missing("page"))))
}

pub(super) fn routes(prefix: &str) -> Router<Console> {
    let pages: [(&str, Maker); 10] = [
        ("/", cluster::page),
        ("/plan", plan::page),
        ("/vms", lists::vms),
        ("/log", lists::log),
        ("/capacity", capacity::page),
        ("/report", capacity::report),
        ("/contention", why::page),
        ("/maintenance", maintenance::page),
        ("/hosts/{name}", host::page),
        ("/vms/{name}", vm::page),
    ];
    pages.into_iter().fold(Router::new(), |router, (path, page)| router.route(&format!("{prefix}{path}"), route(page)))
}

fn route(page: Maker) -> MethodRouter<Console> {
    get(move |call: Call| call.answer(move |call| render(call, page)))
}

fn render(call: &Call, page: Maker) -> Response {
    if call.is_for_all() && call.path == "/" {
        return Html(overview::page(&call.console).framed(&Frame::of(call, None))).into_response();
    }
    let pilot = call.pilot().map(|shared| (shared.status(), shared));
    let status = pilot.as_ref().ok().map(|(status, _)| status.clone());
    let made = pilot.and_then(|(status, shared)| {
        page(&View { shared: &shared, status: &status, filter: call.filter()?, name: &call.name })
    });
    let code = made.as_ref().err().map(Refusal::status).unwrap_or_default();
    let page = made.unwrap_or_else(|refusal| {
        let heading = sentence(refusal.reason());
        Page::new(&heading, Tab::None, apology(&heading, &html! { a href="./" { "Back to the cluster" } }))
    });
    (code, Html(page.framed(&Frame::of(call, status.as_ref())))).into_response()
}

/// What a person without a token sees. It says nothing of the cluster.
pub(super) fn locked(refusal: Refusal, path: &str) -> Response {
    let advice = html! {
        p #locked { "Refused: " (refusal.reason()) "." }
        p.soft { "A pilot that was given no token prints a link that signs you in, and keeps that token as read.token in its state folder. Scripts send it as Authorization: Bearer TOKEN." }
        div.buttons { button.first #unlock { "Sign in" } }
    };
    let page = Page::new("Sign in", Tab::None, apology("This console needs a token", &advice));
    let frame = Frame { base: way_up(path), ..Frame::default() };
    (refusal.status(), [(header::WWW_AUTHENTICATE, "Bearer")], Html(page.framed(&frame))).into_response()
}

fn apology(heading: &str, advice: &Markup) -> Markup {
    html! { section.card { h1 tabindex="-1" { (heading) } (advice) } }
}
