//! The HTTP routes. They read what the engine last published and what the store holds, so no request waits for a
//! step or delays one. The server in front of them has already checked the token.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::extract::rejection::{JsonRejection, PathRejection, QueryRejection};
use axum::extract::{DefaultBodyLimit, Path, Query, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::{get, put};
use axum::{Json, Router};
use plimsoll_core::units::Slot;
use plimsoll_data::Fitted;
use plimsoll_http::{Metrics, Refusal};
use plimsoll_store::{Store, StoreError, Unsaved};
use serde::Deserialize;
use tokio::sync::{mpsc, oneshot, watch};

use crate::api::{Accepted, HostModels, HostState, VmRecord, Wake};
use crate::clock::Clock;
use crate::config::Config;
use crate::engine::Event;
use crate::sampler::slot_at;
use crate::{arrival, metrics};

/// Over a year of one VM at the default step.
const LARGEST_BODY: usize = 16 << 20;
/// After this many steps without news, what was published is no longer passed off as the present.
pub(crate) const SILENT_STEPS: u32 = 3;

/// What the engine last had to say.
#[derive(Default)]
pub(crate) struct Published {
    pub(crate) state: HostState,
    pub(crate) models: BTreeMap<String, Fitted>,
    pub(crate) unsaved: Arc<Unsaved>,
    /// When the last step was taken, by the steady clock.
    pub(crate) at: Duration,
}

pub(crate) struct Shared {
    pub(crate) config: Config,
    pub(crate) clock: Clock,
    pub(crate) published: watch::Receiver<Published>,
    pub(crate) store: Mutex<Store>,
    pub(crate) events: mpsc::UnboundedSender<Event>,
}

type App = State<Arc<Shared>>;
type Id = Result<Path<String>, PathRejection>;
type Answer<T> = Result<Json<T>, Refusal>;

pub(crate) fn router(shared: Shared) -> Router {
    Router::new()
        .route("/health", get(health))
        .route("/metrics", get(async |app: App| -> Metrics { metrics::page(&app.state()) }))
        .route("/v1/host", get(async |app: App| Json(app.state())))
        .route("/v1/models", get(models))
        .route("/v1/vms/{id}", get(record).put(arrive))
        .route("/v1/wake", put(wake))
        .fallback(async || Refusal::new(StatusCode::NOT_FOUND, "no such route; try /metrics, /health or /v1/host"))
        .method_not_allowed_fallback(async || {
            Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "wrong method for this route")
        })
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .with_state(Arc::new(shared))
}

impl Shared {
    fn state(&self) -> HostState {
        let published = self.published.borrow();
        let mut state = published.state.clone();
        let age = self.clock.steady().saturating_sub(published.at);
        if age > self.config.step() * SILENT_STEPS {
            let reason = format!("the agent has finished no step for {} s", age.as_secs());
            state.problems.push(reason.clone());
            state.vms.clear();
            (state.risk, state.usage, state.demand) = (None, None, None);
            (state.risk_unknown, state.complete) = (Some(reason), false);
        }
        state
    }

    /// Runs `work` on the routes' own connection, off the thread that answers scrapes.
    async fn with_store<T: Send + 'static>(
        self: Arc<Self>,
        work: impl FnOnce(&Self, &mut Store) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, Refusal> {
        let task = move || work(&self, &mut self.store.lock().unwrap_or_else(PoisonError::into_inner));
        let done = tokio::task::spawn_blocking(task).await;
        done.map_err(|panic| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, panic))?
            .map_err(|error| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, format!("the history store: {error}")))
    }
}

async fn health(app: App) -> impl IntoResponse {
    let problems = app.state().problems;
    let status = if problems.is_empty() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (status, Json(serde_json::json!({ "healthy": problems.is_empty(), "problems": problems })))
}

async fn models(app: App) -> Json<HostModels> {
    let step_seconds = app.config.step_seconds;
    let timezone = app.config.zone_name().to_owned();
    Json(HostModels { step_seconds, timezone, models: app.published.borrow().models.clone() })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Range {
    #[serde(default)]
    since: u32,
}

async fn record(State(app): App, id: Id, range: Result<Query<Range>, QueryRejection>) -> Answer<VmRecord> {
    let id = vm_id(id)?;
    let since = Slot(range.map_err(|bad| Refusal::new(bad.status(), bad.body_text()))?.since);
    let found = app.with_store(move |app, store| {
        // Taken before the store is read, so that a step that is written meanwhile is in one or the other.
        let unsaved = Arc::clone(&app.published.borrow().unsaved);
        let Some(vm) = unsaved.vm(store, &id)? else { return Ok(None) };
        let unwritten = app.published.borrow().models.get(&id).cloned();
        Ok(Some(VmRecord {
            fitted: unwritten.or(unsaved.model(store, &id)?),
            samples: unsaved.samples(store, &id, since..=slot_at(&app.clock, app.config.step()))?,
            id,
            name: vm.name,
            vcpus: vm.vcpus,
            memory_gib: vm.memory_gib,
            step_seconds: app.config.step_seconds,
            timezone: app.config.zone_name().to_owned(),
        }))
    });
    found.await?.map(Json).ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, "this agent has no record of that VM"))
}

async fn arrive(State(app): App, id: Id, body: Result<Json<VmRecord>, JsonRejection>) -> Answer<Accepted> {
    let (id, record) = (vm_id(id)?, json(body)?);
    arrival::check(&id, &record, &app.config)
        .map_err(|reason| Refusal::new(StatusCode::UNPROCESSABLE_ENTITY, reason))?;
    let accepted = app.with_store(move |app, store| {
        let accepted = arrival::accept(store, record, slot_at(&app.clock, app.config.step()), &app.config)?;
        tracing::info!(?id, accepted.samples, accepted.model, "took over the record of a VM");
        // If the engine has stopped, it finds the record when it starts again.
        let _ = app.events.send(Event::Arrived(id));
        Ok(accepted)
    });
    accepted.await.map(Json)
}

async fn wake(app: App, body: Result<Json<Wake>, JsonRejection>) -> Answer<Wake> {
    let wake = json(body)?;
    if app.config.controller.is_none() {
        return Err(Refusal::new(StatusCode::CONFLICT, "no `controller` is configured, so nothing can wake this host"));
    }
    let (reply, answer) = oneshot::channel();
    // If the engine has stopped, `reply` is dropped and the wait below says so.
    let _ = app.events.send(Event::Wake(wake.delay_seconds.map(|seconds| Duration::from_secs(seconds.into())), reply));
    let answer = answer.await.map_err(|_| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "the agent is stopping"))?;
    answer.map(|()| Json(wake)).map_err(|error| Refusal::new(StatusCode::BAD_GATEWAY, error))
}

fn vm_id(id: Id) -> Result<String, Refusal> {
    id.map(|id| id.0).map_err(|bad| Refusal::new(bad.status(), bad.body_text()))
}

fn json<T>(body: Result<Json<T>, JsonRejection>) -> Result<T, Refusal> {
    body.map(|body| body.0).map_err(|bad| Refusal::new(bad.status(), bad.body_text()))
}
