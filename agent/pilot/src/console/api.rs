//! The JSON API, which `openapi.json` describes, and the metrics.

use axum::body::Bytes;
use axum::extract::rejection::QueryRejection;
use axum::extract::{DefaultBodyLimit, Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::Response;
use axum::routing::{MethodRouter, get, post};
use axum::{Json, Router};
use plimsoll_http::Refusal;
use serde::Deserialize;
use serde_json::json;

use super::Console;
use crate::board::lock;
use crate::history::Curves;
use crate::status::vms;
use crate::{Action, Asker, Entry, log, metrics};

const OPENAPI: &str = include_str!("openapi.json");
const MOST_BYTES: usize = 16 << 10;
const MOST_DAYS: u32 = 30;

/// The parameters of every page and list.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Filter {
    pub(super) q: String,
    pub(super) offset: usize,
    limit: Option<usize>,
    days: Option<u32>,
}

pub(super) type Asked = Result<Query<Filter>, QueryRejection>;

impl Filter {
    pub(super) fn of(asked: Asked) -> Result<Self, Refusal> {
        let refused = |reason| Refusal::new(StatusCode::BAD_REQUEST, reason);
        let Query(filter) = asked.map_err(|error| refused(error.body_text()))?;
        if !(1..=MOST_DAYS).contains(&filter.days()) || filter.q.len() > 200 {
            return Err(refused(format!("`days` must be between 1 and {MOST_DAYS}, and `q` at most 200 bytes")));
        }
        Ok(filter)
    }

    pub(super) fn days(&self) -> u32 {
        self.days.unwrap_or(1)
    }
}

pub(super) fn routes() -> Router<Console> {
    Router::new()
        .route("/metrics", get(|State(console): State<Console>| console.answer(|it| metrics::page(&it.shared))))
        .route("/v1/openapi.json", get(|| async { ([(header::CONTENT_TYPE, "application/json")], OPENAPI) }))
        .route("/v1/status", get(|State(console): State<Console>| console.answer(|it| Json(it.shared.status()))))
        .route("/v1/hosts/{name}", get(host))
        .route("/v1/vms", get(search))
        .route("/v1/vms/{id}", get(vm))
        .route("/v1/log", get(entries))
        .route("/v1/pause", plain(Action::Pause))
        .route("/v1/resume", plain(Action::Resume))
        .route("/v1/wake", plain(Action::Wake))
        .route("/v1/plans", plain(Action::Plan))
        .route("/v1/plans/{id}/approve", named(Action::Approve))
        .route("/v1/plans/{id}/reject", named(Action::Reject))
        .route("/v1/hosts/{name}/maintenance/enter", named(Action::EnterMaintenance))
        .route("/v1/hosts/{name}/maintenance/exit", named(Action::ExitMaintenance))
        .route("/v1/holds/{name}/release", named(Action::Release))
        .route("/v1/{*rest}", axum::routing::any(|| async { missing("route; /v1/openapi.json lists them") }))
        .layer(DefaultBodyLimit::max(MOST_BYTES))
}

pub(super) fn missing(what: &str) -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, format!("there is no such {what}"))
}

fn unavailable(error: anyhow::Error) -> Refusal {
    Refusal::new(StatusCode::SERVICE_UNAVAILABLE, format!("the history cannot be read: {error:#}"))
}

async fn host(State(console): State<Console>, Path(name): Path<String>, asked: Asked) -> Response {
    let work = move |Console { shared, .. }: &Console| {
        let host = shared.status().hosts.into_iter().find(|host| host.name == name).ok_or_else(|| missing("host"))?;
        let history = Curves::of_host(shared, &name, Filter::of(asked)?.days()).map_err(unavailable)?;
        Ok::<_, Refusal>(Json(json!({ "host": host, "history": history })))
    };
    console.answer(work).await
}

async fn vm(State(console): State<Console>, Path(id): Path<String>, asked: Asked) -> Response {
    let work = move |Console { shared, .. }: &Console| {
        let vm = vms(shared, &shared.status(), |guest| guest.load.id == id, 0, 1).1.pop();
        let vm = vm.ok_or_else(|| missing("VM running"))?;
        let history = Curves::of_vm(shared, &id, Filter::of(asked)?.days()).map_err(unavailable)?;
        Ok::<_, Refusal>(Json(json!({ "vm": vm, "history": history })))
    };
    console.answer(work).await
}

async fn search(State(console): State<Console>, asked: Asked) -> Response {
    let work = move |Console { shared, .. }: &Console| {
        let Filter { q, offset, limit, .. } = Filter::of(asked)?;
        let (total, vms) =
            vms(shared, &shared.status(), |guest| guest.matches(&q), offset, limit.unwrap_or(usize::MAX));
        Ok::<_, Refusal>(Json(json!({ "total": total, "vms": vms })))
    };
    console.answer(work).await
}

async fn entries(State(console): State<Console>, asked: Asked) -> Response {
    let work = move |Console { shared, .. }: &Console| {
        let Filter { offset, limit, .. } = Filter::of(asked)?;
        let mut followed = lock(&shared.log);
        let entries = followed.follow().entries.iter().skip(offset).take(limit.unwrap_or(log::KEPT));
        Ok::<_, Refusal>(Json(entries.cloned().collect::<Vec<Entry>>()))
    };
    console.answer(work).await
}

fn plain(action: Action) -> MethodRouter<Console> {
    post(move |State(console): State<Console>, body: Bytes| act(console, action.clone(), body))
}

fn named(action: fn(String) -> Action) -> MethodRouter<Console> {
    post(move |State(console): State<Console>, Path(name): Path<String>, body: Bytes| act(console, action(name), body))
}

async fn act(console: Console, action: Action, body: Bytes) -> Response {
    let work = move |Console { shared, .. }: &Console| {
        let asker = if body.is_empty() { Ok(Asker::default()) } else { serde_json::from_slice(&body) };
        let by = asker.map_err(anyhow::Error::from).and_then(|asker| asker.signature());
        let advice =
            |error| format!(r#"the body must be empty, or like {{"by": "ana", "reason": "upgrade"}}: {error}"#);
        let by = by.map_err(|error| Refusal::new(StatusCode::BAD_REQUEST, advice(error)))?;
        let message = action.perform(shared, &by).map_err(|error| Refusal::new(StatusCode::CONFLICT, error))?;
        Ok::<_, Refusal>(Json(json!({ "message": message })))
    };
    console.answer(work).await
}
