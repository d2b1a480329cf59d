//! One request, taken apart: who asks, about which cluster, and what.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Path, Query};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use plimsoll_http::Refusal;
use serde::Deserialize;

use super::Console;
use crate::board::Shared;
use crate::status::VmOrder;

const MOST_DAYS: u32 = 30;

/// What the guard knows of a request that it has let in.
#[derive(Clone, Default)]
pub(super) struct Visitor {
    /// As a trusted proxy gives it.
    pub(super) name: Option<String>,
    /// Whether the pilot has a token for acting at all.
    pub(super) may_act: bool,
}

/// The parameters of every page and list.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Filter {
    pub(super) q: String,
    pub(super) offset: usize,
    pub(super) limit: Option<usize>,
    pub(super) sort: VmOrder,
    /// A local time.
    pub(super) at: String,
    /// As `2026-03`.
    pub(super) month: String,
    days: Option<u32>,
}

impl Filter {
    pub(super) fn days(&self) -> u32 {
        self.days.unwrap_or(1)
    }
}

pub(super) struct Call {
    pub(super) console: Console,
    pub(super) visitor: Visitor,
    pub(super) path: String,
    /// The cluster that the path names.
    pub(super) cluster: Option<String>,
    /// The host, VM or plan that it names.
    pub(super) name: String,
    filter: Result<Filter, String>,
}

impl FromRequestParts<Console> for Call {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, console: &Console) -> Result<Self, Refusal> {
        let named = Option::<Path<BTreeMap<String, String>>>::from_request_parts(parts, console).await;
        let mut named = named
            .map_err(|error| Refusal::new(StatusCode::BAD_REQUEST, error.body_text()))?
            .map(|it| it.0)
            .unwrap_or_default();
        Ok(Self {
            console: console.clone(),
            visitor: parts.extensions.remove().unwrap_or_default(),
            path: parts.uri.path().into(),
            cluster: named.remove("cluster"),
            name: named.remove("name").unwrap_or_default(),
            filter: Query::try_from_uri(&parts.uri).map(|Query(filter)| filter).map_err(|error| error.body_text()),
        })
    }
}

impl Call {
    pub(super) fn filter(&self) -> Result<Filter, Refusal> {
        let refused = |reason| Refusal::new(StatusCode::BAD_REQUEST, reason);
        let filter = self.filter.clone().map_err(refused)?;
        if !(1..=MOST_DAYS).contains(&filter.days()) || filter.q.len() > 200 {
            return Err(refused(format!("`days` must be between 1 and {MOST_DAYS}, and `q` at most 200 bytes")));
        }
        Ok(filter)
    }

    /// Whether it is about no one cluster. A demo opens on its first.
    pub(super) fn is_for_all(&self) -> bool {
        self.cluster.is_none() && self.console.berths.len() > 1 && self.console.shown_token.is_none()
    }

    /// The pilot of the cluster that is meant.
    pub(super) fn pilot(&self) -> Result<Arc<Shared>, Refusal> {
        if self.is_for_all() {
            let names = Vec::from_iter(self.console.berths.iter().map(|berth| super::cluster_page(&berth.name)));
            let advice = format!("this pilot has several clusters; add one to its address: /{}", names.join(", /"));
            return Err(Refusal::new(StatusCode::NOT_FOUND, advice));
        }
        let berth =
            self.console.berths.iter().find(|berth| self.cluster.as_ref().is_none_or(|name| berth.name == *name));
        let unstarted =
            |why| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, format!("this cluster is not watched: {why}"));
        berth.ok_or_else(|| missing("cluster"))?.pilot().map_err(unstarted)
    }

    /// Runs work that reads files, off the thread that holds the connections.
    pub(super) async fn answer<T: IntoResponse + 'static>(
        self,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Response {
        let failed =
            |_| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, "the pilot's log has the cause").into_response();
        tokio::task::spawn_blocking(move || work(&self).into_response()).await.unwrap_or_else(failed)
    }
}

pub(super) fn missing(what: &str) -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, format!("there is no such {what}"))
}
