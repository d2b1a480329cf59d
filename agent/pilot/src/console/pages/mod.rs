//! The console's pages. Each is a function from the present [`Status`] to markup, in which every name is escaped.

mod cluster;
mod frame;
mod host;
mod lists;
mod parts;
mod plan;
mod vm;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::header;
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use maud::{Markup, html};
use plimsoll_http::Refusal;

use self::frame::{Page, Tab};
use super::Console;
use super::api::{Asked, Filter, missing};
use crate::board::Shared;
use crate::status::Status;
use crate::words::sentence;

/// All that a page is made from.
struct View<'a> {
    shared: &'a Shared,
    status: &'a Status,
    filter: Filter,
    /// The host or VM that the path names.
    name: String,
}

pub(super) fn routes() -> Router<Console> {
    Router::new()
        .route("/", route(cluster::page))
        .route("/plan", route(plan::page))
        .route("/vms", route(lists::vms))
        .route("/log", route(lists::log))
        .route("/hosts/{name}", route(host::page))
        .route("/vms/{name}", route(vm::page))
        .fallback(route(|_| Err(missing("page"))))
}

fn route(page: fn(&View) -> Result<Page, Refusal>) -> MethodRouter<Console> {
    get(move |State(console): State<Console>, name: Option<Path<String>>, asked: Asked| {
        console.answer(move |console| {
            let (shared, status) = (&*console.shared, &console.shared.status());
            let name = name.map(|Path(name)| name).unwrap_or_default();
            let made = Filter::of(asked).and_then(|filter| page(&View { shared, status, filter, name }));
            let code = made.as_ref().err().map(Refusal::status).unwrap_or_default();
            let page = made.unwrap_or_else(|refusal| {
                let body = apology(&sentence(refusal.reason()), &html! { a href="/" { "Back to the cluster" } });
                Page::new("Not found", Tab::None, body)
            });
            (code, Html(page.framed(Some(status), console.shown_token.as_deref())))
        })
    })
}

/// What a person without a token sees. It says nothing of the cluster.
pub(super) fn locked(refusal: Refusal) -> Response {
    let advice = html! {
        p #locked { "Refused: " (refusal.reason()) "." }
        div.buttons { button.first #unlock { "Sign in" } }
    };
    let page = Page::new("Sign in", Tab::None, apology("This console needs a token", &advice));
    (refusal.status(), [(header::WWW_AUTHENTICATE, "Bearer")], Html(page.framed(None, None))).into_response()
}

fn apology(heading: &str, advice: &Markup) -> Markup {
    html! { section.card { h1 tabindex="-1" { (heading) } (advice) } }
}
