//! Starts the agent's parts, and runs them until it is told to stop.

use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use plimsoll_http::Server;
use plimsoll_store::{Lock, Store};
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch};

use crate::clock::Clock;
use crate::config::Config;
use crate::engine::{Engine, Event};
use crate::routes::{self, Published, Shared};
use crate::sampler::Sampler;

/// An agent that is serving. It takes steps in [`Agent::run`] or, on a manual clock, in [`Agent::tick`].
pub struct Agent {
    sampler: Sampler,
    engine: Engine,
    events: mpsc::UnboundedReceiver<Event>,
    sender: mpsc::UnboundedSender<Event>,
    url: String,
    runtime: Runtime,
    _lock: Lock,
}

impl Agent {
    /// Opens the store, finds the VMs and begins to listen.
    pub fn start(config: Config, clock: Clock) -> Result<Self> {
        config.check()?;
        let access = config.access()?;
        let lock = Lock::take(&config.state_dir)?;
        let server = Server::bind(&access)?;
        let store = Store::create(&lock, config.step_seconds, config.zone_name())?;

        let (sender, events) = mpsc::unbounded_channel();
        let (publisher, published) = watch::channel(Published::default());
        let (sampler, now, survey) = Sampler::start(&config, clock.clone());
        let mut engine = Engine::new(&config, clock.clone(), store, sender.clone(), publisher)?;
        engine.begin(now, &survey);

        let url = server.url();
        tracing::info!(vms = survey.guests.len(), state_dir = ?config.state_dir, "listening on {url}");
        let store = Mutex::new(Store::open(&config.state_dir, config.step_seconds)?);
        let routes = routes::router(Shared { config, clock, published, store, events: sender.clone() });
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .max_blocking_threads(4)
            .enable_all()
            .build()?;
        runtime
            .spawn(async { server.serve(routes).await.inspect_err(|error| tracing::error!(%error, "cannot serve")) });
        Ok(Self { sampler, engine, events, sender, url, runtime, _lock: lock })
    }

    /// The base URL of its API.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Takes a step if one has ended, and then waits for the fits that are due.
    pub fn tick(&mut self) {
        let Self { sampler, engine, events, runtime, .. } = self;
        let survey = sampler.poll().map(|(slot, survey)| Event::Survey(slot, survey));
        runtime.block_on(async {
            engine.handle(std::iter::from_fn(|| events.try_recv().ok()).chain(survey).collect()).await;
            while engine.is_fitting() {
                engine.handle(events.recv().await.into_iter().collect()).await;
            }
        });
    }

    /// Runs until SIGTERM or SIGINT.
    pub fn run(self) -> Result<()> {
        let Self { mut sampler, mut engine, mut events, sender, runtime, _lock, .. } = self;
        let (alive, sampler_ended) = tokio::sync::oneshot::channel::<()>();
        let sample = move || {
            let _alive = alive;
            while sampler.poll().is_none_or(|(slot, survey)| sender.send(Event::Survey(slot, survey)).is_ok()) {
                thread::sleep(sampler.pause());
            }
        };
        thread::Builder::new().name("sampler".to_owned()).spawn(sample).context("cannot start a thread")?;
        // The engine runs on this thread and not on the runtime's worker, so it may block on the disk.
        let outcome = runtime.block_on(async {
            let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
            let (mut batch, mut sampler_ended) = (Vec::new(), sampler_ended);
            loop {
                tokio::select! {
                    biased;
                    _ = terminate.recv() => return Ok(()),
                    _ = interrupt.recv() => return Ok(()),
                    _ = &mut sampler_ended => return Err(anyhow!("the sampler has stopped")),
                    _ = events.recv_many(&mut batch, usize::MAX) => engine.handle(std::mem::take(&mut batch)).await,
                }
            }
        });
        engine.finish();
        runtime.shutdown_timeout(Duration::from_secs(2));
        tracing::info!("stopped");
        outcome
    }
}
