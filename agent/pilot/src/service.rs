//! Puts the parts together, and gives each a thread. It handles no signal, because it is safe to kill at any moment.

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use jiff::SignedDuration;
use plimsoll_act::{Files, Recorded};
use plimsoll_core::units::Probability;
use plimsoll_data::{Cluster, Trace};
use plimsoll_http::Server;
use plimsoll_model::Models;
use serde::{Deserialize, Serialize};
use tracing::Span;

use crate::agents::Agents;
use crate::board::{Board, Part, Seen, Shared, lock};
use crate::capacity::Sizer;
use crate::console::Console;
use crate::crew::Berth;
use crate::learning::Learner;
use crate::log::Log;
use crate::risk::Forecaster;
use crate::rolling::Rolling;
use crate::sampling::Sampler;
use crate::steering::Steering;
use crate::storage::StorageWatch;
use crate::vitals::Medic;
use crate::{Webhook, World, status};

const LEAST_REST: Duration = Duration::from_millis(10);
const AFTER_A_PANIC: Duration = Duration::from_secs(60);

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
        site.close_state();
        let mode = options.mode;
        let power = options.power.clone();
        let risk_limit = options.risk;
        let seen =
            Seen { mode, power, risk_limit, speed: world.speed(), started: Some(world.now()), ..Seen::default() };
        let shared = Arc::new(Shared {
            state_folder: site.state_dir().into(),
            history_folder: site.history_folder(),
            board: Mutex::new(Board { cluster: Arc::new(site.cluster().clone()), seen, ..Board::default() }),
            log: Mutex::new(Log::open(&site)),
            proposal: Mutex::default(),
            orders: Mutex::default(),
            running: Mutex::default(),
            desk: Mutex::new(site),
            world,
            options,
        });
        let steering = Steering::new(Arc::clone(&shared))?;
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

    /// Gives each part a thread, which logs within `span`.
    pub(crate) fn launch(self, span: &Span) -> Result<()> {
        let shared = Arc::clone(&self.shared);
        *lock(&shared.running) = Some(status::announce(&shared.state_folder).context("cannot use the state folder")?);
        for (name, mut tick) in self.parts(true)? {
            let shared = Arc::clone(&shared);
            let span = span.clone();
            thread::Builder::new().name(name.into()).spawn(move || {
                let _span = span.entered();
                let mut has_failed = false;
                loop {
                    let start = Instant::now();
                    // A part that has failed must neither look alive nor end the care of other clusters.
                    let wait = panic::catch_unwind(AssertUnwindSafe(&mut tick)).ok();
                    let words = || format!("its {name} has failed, and is tried again; its own log has the cause");
                    if std::mem::replace(&mut has_failed, wait.is_none()) || has_failed {
                        shared.trouble(Part::Worker, has_failed.then(words));
                    }
                    thread::sleep(wait.unwrap_or(AFTER_A_PANIC).saturating_sub(start.elapsed()).max(LEAST_REST));
                }
            })?;
        }
        Ok(())
    }

    /// Each does what is due, and returns the time until it should be called again. Sampling comes first.
    fn parts(self, is_paced: bool) -> Result<Vec<(&'static str, Tick)>> {
        let Self { shared, mut steering, seed, mut webhook, .. } = self;
        let share = || Arc::clone(&shared);
        let speed = shared.world.speed().unwrap_or(1.0);
        let mut sampler = Sampler::new(share())?;
        let mut learner = Learner::new(share(), seed);
        let mut agents = Agents::default();
        let mut forecaster = Forecaster::new(share());
        let mut medic = Medic::new(share());
        let mut storage = StorageWatch::new(share());
        let rolling = Rolling(share());
        let mut sizer = Sizer::new(share());
        let [asked, told] = [share(), share()];
        Ok(vec![
            ("sampling", Box::new(move || if is_paced { sampler.keep_up(speed) } else { sampler.tick() })),
            ("learning", Box::new(move || learner.tick())),
            ("forecasting", Box::new(move || forecaster.tick())),
            ("agents", Box::new(move || agents.tick(&asked))),
            ("vitals", Box::new(move || medic.tick())),
            ("storage", Box::new(move || storage.tick())),
            ("rolling", Box::new(move || rolling.tick())),
            ("steering", Box::new(move || steering.tick())),
            ("sizing", Box::new(move || sizer.tick())),
            ("webhook", Box::new(move || Webhook::tick(webhook.as_mut(), &told))),
        ])
    }

    /// Serves the console, and leaves the time to the caller: each call of the result takes one reading, and does all
    /// that is then due. It returns the time until the next.
    pub fn stepped(self, server: Server) -> Result<impl FnMut() -> Duration> {
        let console = Console::new(vec![Berth::of(&self.shared)], None);
        let mut parts = self.parts(false)?;
        thread::spawn(move || console.serve(server));
        Ok(move || Vec::from_iter(parts.iter_mut().map(|(_, tick)| tick()))[0])
    }
}

type Tick = Box<dyn FnMut() -> Duration + Send>;
