//! The JSON API, which `openapi.json` describes, and the metrics.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::http::{StatusCode, header};
use axum::routing::{MethodRouter, any, get, post};
use axum::{Json, Router};
use plimsoll_act::Word;
use plimsoll_http::{Metrics, Refusal};
use serde_json::{Value, json};

use super::Console;
use super::call::{Call, missing};
use crate::board::{Guest, Shared, lock};
use crate::history::Curves;
use crate::status::vms;
use crate::{Action, Asker, metrics};

const OPENAPI: &str = include_str!("openapi.json");
const MOST_BYTES: usize = 16 << 10;
const USUAL_ENTRIES: usize = 2000;

type Reply = Result<Value, Refusal>;

pub(super) fn beside_clusters() -> Router<Console> {
    let list = |call: &Call| Json(Vec::from_iter(call.console.berths.iter().map(|berth| berth.glance())));
    Router::new().route("/v1/clusters", get(move |call: Call| call.answer(list)))
}

pub(super) fn routes(prefix: &str) -> Router<Console> {
    let routes = [
        ("/metrics", get(|call: Call| call.answer(scrape))),
        ("/v1/openapi.json", get(|| async { ([(header::CONTENT_TYPE, "application/json")], OPENAPI) })),
        ("/v1/status", reading(|_, shared| Ok(json!(shared.status())))),
        ("/v1/hosts/{name}", reading(host)),
        ("/v1/vms", reading(search)),
        ("/v1/vms/{name}", reading(vm)),
        ("/v1/log", reading(entries)),
        ("/v1/pause", acting(|_| Action::Pause)),
        ("/v1/resume", acting(|_| Action::Resume)),
        ("/v1/wake", acting(|_| Action::Wake)),
        ("/v1/wake/end", acting(|_| Action::EndWake)),
        ("/v1/plans", acting(|_| Action::Plan)),
        ("/v1/plans/{name}/approve", acting(Action::Approve)),
        ("/v1/plans/{name}/reject", acting(Action::Reject)),
        (
            "/v1/hosts/{name}/maintenance/foresight",
            reading(|call, shared| foresee(&Action::EnterMaintenance(call.name.clone()), shared)),
        ),
        ("/v1/hosts/{name}/maintenance/enter", acting(Action::EnterMaintenance)),
        ("/v1/hosts/{name}/maintenance/exit", acting(Action::ExitMaintenance)),
        ("/v1/holds/{name}/release", acting(Action::Release)),
        ("/v1/roll", acting(|_| Action::BeginRoll)),
        ("/v1/roll/foresight", reading(|_, shared| foresee(&Action::BeginRoll, shared))),
        ("/v1/roll/pause", acting(|_| Action::Roll(Word::Pause))),
        ("/v1/roll/resume", acting(|_| Action::Roll(Word::Resume))),
        ("/v1/roll/cancel", acting(|_| Action::Roll(Word::Cancel))),
        ("/v1/roll/hosts/{name}/done", acting(|host| Action::Roll(Word::Done(host)))),
        ("/v1/{*rest}", any(|| async { missing("route; /v1/openapi.json lists them") })),
    ];
    let add = |router: Router<Console>, (path, route)| router.route(&format!("{prefix}{path}"), route);
    routes.into_iter().fold(Router::new(), add).layer(DefaultBodyLimit::max(MOST_BYTES))
}

fn reading(work: fn(&Call, &Shared) -> Reply) -> MethodRouter<Console> {
    get(move |call: Call| call.answer(move |call| work(call, &*call.pilot()?).map(Json)))
}

fn acting(action: fn(String) -> Action) -> MethodRouter<Console> {
    post(move |call: Call, body: Bytes| {
        call.answer(move |call| act(call, &call.pilot()?, &action(call.name.clone()), &body).map(Json))
    })
}

/// With several clusters, each series names its own.
fn scrape(call: &Call) -> Result<Metrics, Refusal> {
    if call.console.berths.len() == 1 {
        return Ok(metrics::page(&*call.pilot()?));
    }
    let mut all = Metrics::default();
    for berth in call.console.berths.iter().filter(|berth| call.cluster.as_ref().is_none_or(|name| berth.name == *name))
    {
        all.join(
            berth.pilot().map_or_else(|_| metrics::unstarted(), |shared| metrics::page(&shared)),
            &("cluster", berth.name.clone()),
        );
    }
    Ok(all)
}

fn unavailable(error: anyhow::Error) -> Refusal {
    Refusal::new(StatusCode::SERVICE_UNAVAILABLE, format!("the history cannot be read: {error:#}"))
}

fn conflict(error: anyhow::Error) -> Refusal {
    Refusal::new(StatusCode::CONFLICT, error)
}

fn host(call: &Call, shared: &Shared) -> Reply {
    let host = shared.status().hosts.into_iter().find(|host| host.name == call.name).ok_or_else(|| missing("host"))?;
    let history = Curves::of_host(shared, &call.name, call.filter()?.days()).map_err(unavailable)?;
    Ok(json!({ "host": host, "history": history }))
}

fn vm(call: &Call, shared: &Shared) -> Reply {
    let filter = call.filter()?;
    let vm = vms(shared, &shared.status(), |guest, _| guest.load.id == call.name, filter.sort, 0..1).1.pop();
    let vm = vm.ok_or_else(|| missing("VM"))?;
    Ok(json!({ "vm": vm, "history": Curves::of_vm(shared, &call.name, filter.days()).map_err(unavailable)? }))
}

fn search(call: &Call, shared: &Shared) -> Reply {
    let filter = call.filter()?;
    let rows = filter.offset..filter.offset.saturating_add(filter.limit.unwrap_or(usize::MAX));
    let wanted = |guest: &Guest, has_stopped: bool| !has_stopped && guest.matches(&filter.q);
    let (total, vms) = vms(shared, &shared.status(), wanted, filter.sort, rows);
    Ok(json!({ "total": total, "vms": vms }))
}

fn entries(call: &Call, shared: &Shared) -> Reply {
    let filter = call.filter()?;
    let mut log = lock(&shared.log);
    let found = log.follow().entries.iter().filter(|entry| entry.matches(&filter.q));
    Ok(json!(Vec::from_iter(found.skip(filter.offset).take(filter.limit.unwrap_or(USUAL_ENTRIES)))))
}

fn foresee(action: &Action, shared: &Shared) -> Reply {
    let (is_clear, message) = action.foresee(shared).map_err(conflict)?;
    Ok(json!({ "is_clear": is_clear, "message": message }))
}

fn act(call: &Call, shared: &Arc<Shared>, action: &Action, body: &[u8]) -> Reply {
    let asker = if body.is_empty() { Ok(Asker::default()) } else { serde_json::from_slice(body) };
    let named = |asker: Asker| Asker { by: call.visitor.name.clone().unwrap_or(asker.by), ..asker };
    let by = asker.map_err(anyhow::Error::from).and_then(|asker| named(asker).signature());
    let advice = |error| format!(r#"the body must be empty, or like {{"by": "ana", "reason": "upgrade"}}: {error}"#);
    let by = by.map_err(|error| Refusal::new(StatusCode::BAD_REQUEST, advice(error)))?;
    Ok(json!({ "message": action.perform(shared, &by).map_err(conflict)? }))
}
