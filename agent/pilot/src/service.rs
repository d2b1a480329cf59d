//! Puts the parts together, and gives each a thread. It handles no signal, because it is safe to kill at any moment.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use jiff::SignedDuration;
use plimsoll_act::{Files, Recorded};
use plimsoll_core::units::Probability;
use plimsoll_data::{Cluster, Trace};
use plimsoll_http::Server;
use plimsoll_model::Models;
use serde::{Deserialize, Serialize};

use crate::agents::Agents;
use crate::board::{Board, Seen, Shared};
use crate::console::Console;
use crate::learning::Learner;
use crate::log::Log;
use crate::sampling::Sampler;
use crate::steering::Steering;
use crate::{Webhook, World, status};

/// What the pilot does with a plan.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// It only shows it.
    #[default]
    Watch,
    /// It carries it out once a person has approved it.
    Approve,
    /// It carries it out.
    Move,
}

/// History and models from files.
pub struct Forecasts {
    /// Their paths.
    pub files: Files,
    /// Recent history.
    pub trace: Trace,
    /// Models fitted to it.
    pub models: Models,
}

impl Forecasts {
    /// As a request takes them.
    pub fn recorded(&self) -> Recorded<'_> {
        Recorded { files: &self.files, trace: &self.trace, models: &self.models }
    }
}

/// Reads [`Forecasts`] afresh for each plan.
pub type Loader = Box<dyn Fn() -> Result<Option<Forecasts>> + Send + Sync>;

/// How to plan.
pub struct Options {
    /// What to do with a plan.
    pub mode: Mode,
    /// The hosts that may be switched.
    pub power: Vec<String>,
    /// From the start of one cycle to the next.
    pub every: SignedDuration,
    /// The ceiling on a host's risk.
    pub risk: Probability,
    /// The seed of the planner's random numbers.
    pub seed: u32,
    /// What plans rest on in place of the store and the agents.
    pub forecasts: Option<Loader>,
}

impl Options {
    pub(crate) fn needs_history(&self, cluster: &Cluster) -> bool {
        self.forecasts.is_none() && cluster.hosts.iter().any(|host| host.agent.is_none())
    }
}

/// A pilot that has taken its locks, and has not yet asked any host for anything.
pub struct Service {
    pub(crate) shared: Arc<Shared>,
    steering: Steering,
    needs_history: bool,
    /// A trace to add to the store.
    pub seed: Option<Trace>,
    /// Where to post news.
    pub webhook: Option<Webhook>,
}

impl Service {
    /// Checks the options against the cluster.
    pub fn new(world: Arc<dyn World>, options: Options) -> Result<Self> {
        let site = world.site()?;
        let needs_history = options.needs_history(site.cluster());
        let (mode, power, risk_limit) = (options.mode, options.power.clone(), options.risk);
        let seen = Seen { mode, power, risk_limit, speed: world.speed(), ..Seen::default() };
        let shared = Arc::new(Shared {
            state_folder: site.state_dir().into(),
            history_folder: site.history_folder(),
            board: Mutex::new(Board { cluster: Arc::new(site.cluster().clone()), seen, ..Board::default() }),
            log: Mutex::new(Log::open(&site)?),
            proposal: Mutex::default(),
            desk: Mutex::new(site),
            world,
        });
        let steering = Steering::new(Arc::clone(&shared), options)?;
        Ok(Self { shared, steering, needs_history, seed: None, webhook: None })
    }

    /// Runs one cycle. If plans rest on the store, it first takes a reading, and adds the hypervisor's history.
    pub fn once(mut self) -> Result<()> {
        if self.needs_history || self.seed.is_some() {
            let mut sampler = Sampler::new(Arc::clone(&self.shared))?;
            let wait = sampler.tick();
            if self.shared.board().guests.iter().any(|guest| guest.demand.is_none()) {
                thread::sleep(wait);
                sampler.tick();
            }
            Learner::new(Arc::clone(&self.shared), self.seed).tick();
        }
        let outcome = self.steering.once();
        Webhook::tick(self.webhook.as_mut(), &self.shared);
        Ok(outcome?)
    }

    /// Serves the console, and runs until a part fails. `shown_token` is put in every page, for a demo's visitor.
    pub fn run(self, server: Server, shown_token: Option<String>) -> Result<Infallible> {
        let Self { shared, mut steering, seed, mut webhook, .. } = self;
        let _running = status::announce(&shared.state_folder).context("cannot use the state folder")?;
        let (ended, end) = mpsc::channel();
        let speed = shared.world.speed().unwrap_or(1.0);
        let start = |name: &'static str, mut tick: Box<dyn FnMut() -> Duration + Send>| {
            let obituary = Obituary(name, ended.clone());
            thread::Builder::new().name(name.into()).spawn(move || {
                let _obituary = obituary;
                loop {
                    let start = Instant::now();
                    thread::sleep(tick().saturating_sub(start.elapsed()).max(Duration::from_millis(10)));
                }
            })
        };
        serve(&shared, server, shown_token, Obituary("console", ended.clone()))?;
        let (mut sampler, mut agents) = (Sampler::new(Arc::clone(&shared))?, Agents::default());
        let mut learner = Learner::new(Arc::clone(&shared), seed);
        let [for_agents, for_webhook] = [(); 2].map(|()| Arc::clone(&shared));
        start("sampling", Box::new(move || sampler.tick().div_f64(speed)))?;
        start("learning", Box::new(move || learner.tick()))?;
        start("agents", Box::new(move || agents.tick(&for_agents)))?;
        let rolling = steering.rolling();
        start("rolling", Box::new(move || rolling.tick()))?;
        start("steering", Box::new(move || steering.tick()))?;
        start("webhook", Box::new(move || Webhook::tick(webhook.as_mut(), &for_webhook)))?;
        // A pilot with a dead part must not look alive. Its supervisor starts it again.
        Err(anyhow!("the pilot's {} has stopped", end.recv()?))
    }

    /// Serves the console, and leaves the time to the caller: each call of the result takes one reading, and does all
    /// that is then due. It returns the time until the next.
    pub fn stepped(self, server: Server) -> Result<impl FnMut() -> Duration> {
        let Self { shared, mut steering, seed, mut webhook, .. } = self;
        serve(&shared, server, None, Obituary("console", mpsc::channel().0))?;
        let (mut sampler, mut learner) = (Sampler::new(Arc::clone(&shared))?, Learner::new(Arc::clone(&shared), seed));
        Ok(move || {
            let wait = sampler.tick();
            learner.tick();
            steering.tick();
            Webhook::tick(webhook.as_mut(), &shared);
            wait
        })
    }
}

fn serve(shared: &Arc<Shared>, server: Server, shown_token: Option<String>, obituary: Obituary) -> Result<()> {
    shared.board().seen.console = Some(server.url());
    let console = Console { shared: Arc::clone(shared), shown_token };
    let runtime = tokio::runtime::Builder::new_current_thread().max_blocking_threads(4).enable_all().build()?;
    thread::Builder::new().name("console".into()).spawn(move || {
        let _obituary = obituary;
        if let Err(error) = runtime.block_on(server.serve_guarded(|guard| console.routes(guard))) {
            tracing::error!(%error, "cannot serve the console");
        }
    })?;
    Ok(())
}

/// Tells of the end of its thread, however that comes.
struct Obituary(&'static str, mpsc::Sender<&'static str>);

impl Drop for Obituary {
    fn drop(&mut self) {
        let _ = self.1.send(self.0);
    }
}
