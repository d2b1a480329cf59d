//! One pilot for each cluster, behind one console. They share nothing else, so one that hangs holds up no other.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow};
use plimsoll_http::Server;
use serde::Serialize;
use tracing::Span;

use crate::Service;
use crate::board::{Shared, lock};
use crate::console::Console;
use crate::status::{Status, Tone};

/// Between two tries to start the pilot of a cluster.
const RETRY: Duration = Duration::from_secs(15);

/// How to start the pilot of one cluster.
pub struct Start {
    /// What the console calls the cluster.
    pub name: String,
    /// It asks no host.
    pub open: Box<dyn FnMut() -> Result<Service> + Send>,
}

/// A cluster's place in the console.
pub(crate) struct Berth {
    pub(crate) name: String,
    /// Its pilot, or why that has not started.
    pilot: Mutex<Result<Arc<Shared>, String>>,
}

/// A cluster in the overview.
#[derive(Serialize)]
pub(crate) struct Glance {
    pub(crate) name: String,
    pub(crate) tone: Tone,
    pub(crate) headline: String,
    /// None if its pilot has not started.
    pub(crate) status: Option<Status>,
}

impl Berth {
    pub(crate) fn of(shared: &Arc<Shared>) -> Arc<Self> {
        Arc::new(Self { name: shared.world.name(), pilot: Mutex::new(Ok(Arc::clone(shared))) })
    }

    pub(crate) fn pilot(&self) -> Result<Arc<Shared>, String> {
        lock(&self.pilot).clone()
    }

    pub(crate) fn glance(&self) -> Glance {
        let (tone, headline, status) = match self.pilot().map(|shared| shared.status()) {
            Ok(status) => (status.tone, status.headline.clone(), Some(status)),
            Err(why) => (Tone::Bad, format!("It is not watched: {why}"), None),
        };
        Glance { name: self.name.clone(), tone, headline, status }
    }

    /// `console` is the address of its pages.
    fn launch(&self, service: Result<Service>, console: &str, span: &Span) -> Result<()> {
        let launched = service.and_then(|service| {
            let shared = Arc::clone(&service.shared);
            shared.board().seen.console = Some(console.into());
            service.launch(span).map(|()| shared)
        });
        *lock(&self.pilot) = launched.as_ref().map(Arc::clone).map_err(|error| format!("{error:#}"));
        launched.map(drop)
    }
}

/// The pilots of one process, of which at least one could be opened.
pub struct Crew(Vec<(Start, Result<Service>)>);

impl Crew {
    /// Fails, with the first cause, only if no cluster can be opened.
    pub fn new(starts: Vec<Start>) -> Result<Self> {
        let open = |mut start: Start| {
            let service = (start.open)();
            (start, service)
        };
        let mut opened = Vec::from_iter(starts.into_iter().map(open));
        if opened.iter().all(|(_, service)| service.is_err()) {
            opened.swap_remove(0).1?;
        }
        Ok(Self(opened))
    }

    /// Runs one cycle for each cluster, side by side, and fails if any does.
    pub fn once(self) -> Result<()> {
        let cycles = Vec::from_iter(self.0.into_iter().map(|(_, service)| thread::spawn(|| service?.once())));
        let ends =
            Vec::from_iter(cycles.into_iter().map(|cycle| cycle.join().map_err(|_| anyhow!("a cycle panicked"))?));
        ends.into_iter().collect()
    }

    /// Serves the console, and runs until that fails. `shown_token` is put in every page, for a demo's visitor.
    pub fn run(self, server: Server, shown_token: Option<String>) -> Result<Infallible> {
        let is_alone = self.0.len() == 1;
        let mut berths = Vec::new();
        for (Start { name, mut open }, service) in self.0 {
            let path = if is_alone { String::new() } else { format!("/{}", crate::console::cluster_page(&name)) };
            let console = format!("{}{}", server.url(), path.trim_end_matches('/'));
            let berth = Arc::new(Berth { name, pilot: Mutex::new(Err(String::new())) });
            berths.push(Arc::clone(&berth));
            let span = if is_alone { Span::none() } else { tracing::info_span!("cluster", name = berth.name) };
            match berth.launch(service, &console, &span) {
                Ok(()) => {}
                Err(error) if is_alone => return Err(error),
                Err(error) => {
                    tracing::error!("{} is not watched, and is tried again: {error:#}", berth.name);
                    thread::spawn(move || {
                        while berth.launch(open(), &console, &span).is_err() {
                            thread::sleep(RETRY);
                        }
                    });
                }
            }
        }
        Console::new(berths, shown_token).serve(server)?;
        Err(anyhow!("the pilot's console has stopped"))
    }
}
