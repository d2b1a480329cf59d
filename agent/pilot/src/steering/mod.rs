//! Decides when to plan, and what becomes of a plan: it is only shown, waits for a person, or is carried out.

mod approval;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use plimsoll_act::{ApplyError, HostView, PILOT, Pilot, PilotError, Plan, Request};
use plimsoll_site::{Aim, Event, PowerState};

use crate::board::{Course, Outlook, Part, Shared, lock};
use crate::proposal::{Proposal, drains_in_vain};
use crate::status::{Stage, leave};
use crate::words::list;
use crate::{Forecasts, Mode, Options};

const INTERVAL: Duration = Duration::from_millis(250);
/// The longest that the first plan waits for the first readings, the hypervisor's history and the first fits.
const HEAD_START: SignedDuration = SignedDuration::from_secs(60);
/// A host that one plan did not relieve gets another after this long, then after twice as long, and so on.
const FIRST_RETRY: SignedDuration = SignedDuration::from_secs(60);
/// The least time between two looks at a cluster that keeps changing, and that as a multiple of what a look takes.
const LEAST_BETWEEN_LOOKS: SignedDuration = SignedDuration::from_secs(5);
const LOOKING: i32 = 20;
/// After a cycle that made no plan, and twice as long each further time.
const AFTER_A_FAILURE: SignedDuration = SignedDuration::from_secs(15);
/// A risk should hold until the next plan. Forecasts say little beyond an hour, and relief does not wait for a cycle.
const HORIZON: std::ops::RangeInclusive<u32> = 15..=60;

pub(crate) struct Steering {
    shared: Arc<Shared>,
    pilot: Pilot,
    due: Timestamp,
    awaits_learning: bool,
    /// For each urgent host that has had a plan: when it gets the next, and the wait before that.
    retries: BTreeMap<String, (Timestamp, SignedDuration)>,
    /// An approved plan is not tried before this, since another run was acting.
    busy_until: Timestamp,
    /// From when a change calls for another look. None before the first plan.
    next_look: Option<Timestamp>,
    /// The cycles in a row that have made no plan.
    failures: u32,
}

impl Options {
    pub(crate) fn load(&self) -> Result<Option<Forecasts>> {
        self.forecasts.as_ref().map_or(Ok(None), |load| load())
    }

    pub(crate) fn request<'a>(&'a self, forecasts: Option<&'a Forecasts>) -> Request<'a> {
        Request {
            risk: self.risk,
            seed: self.seed,
            horizon_minutes: u32::try_from(self.every.as_mins())
                .unwrap_or(u32::MAX)
                .clamp(*HORIZON.start(), *HORIZON.end()),
            power: Some(&self.power),
            recorded: forecasts.map(Forecasts::recorded),
            ..Request::default()
        }
    }
}

impl Steering {
    pub(crate) fn new(shared: Arc<Shared>) -> Result<Self> {
        let options = &shared.options;
        let forecasts = options.load()?;
        let now = shared.world.now();
        let pilot = Pilot::on(shared.world.site()?, options.mode != Mode::Watch, options.request(forecasts.as_ref()))?;
        if options.mode == Mode::Approve {
            // A plan can always be made again, so one that cannot be read stops nothing.
            let kept = Proposal::load(&shared.state_folder)
                .inspect_err(|error| tracing::warn!("{error:#}"))
                .unwrap_or_default();
            shared.board().seen.course = kept.as_ref().map(Proposal::course);
            *lock(&shared.proposal) = kept;
        }
        shared.board().record = pilot.record();
        let awaits_learning = options.needs_history(&shared.cluster());
        let due = if awaits_learning { now + head_start(&shared) } else { now };
        Ok(Self {
            shared,
            pilot,
            due,
            awaits_learning,
            retries: BTreeMap::new(),
            busy_until: now,
            next_look: None,
            failures: 0,
        })
    }

    /// Does what is due, if anything is.
    pub(crate) fn tick(&mut self) -> Duration {
        self.pilot.restore();
        let outcome = match self.approved() {
            Some((plan, by)) => self.run_approved(&plan, &by),
            None if self.is_due() => self.cycle(),
            None if self.wants_a_look() => self.look(),
            None => return INTERVAL,
        };
        leave(&self.shared);
        if let Err(error) = &outcome {
            tracing::error!("{error}");
        }
        INTERVAL
    }

    fn is_due(&mut self) -> bool {
        let now = self.shared.world.now();
        let mut board = self.shared.board();
        let troubled = board.troubled();
        self.retries.retain(|host, _| troubled.contains(host));
        let needs_relief = troubled.iter().any(|host| self.retries.get(host).is_none_or(|(at, _)| now >= *at));
        let has_learnt = board.has_learnt && std::mem::take(&mut self.awaits_learning);
        let clock_went_back = self.due > now + head_start(&self.shared) + self.shared.options.every;
        std::mem::take(&mut board.wants_plan) || needs_relief || has_learnt || now >= self.due || clock_went_back
    }

    fn wants_a_look(&self) -> bool {
        self.next_look.is_some_and(|next| self.shared.world.now() >= next) && self.shared.board().wants_look
    }

    /// Brings what the console says up to date. A pilot that asks nobody moves VMs only in a cycle, which a wake
    /// does not wait for.
    fn look(&mut self) -> Result<(), PilotError> {
        let plan = self.propose()?;
        let troubled = self.shared.board().troubled();
        match self.shared.options.mode {
            Mode::Move if plan.wakes().steps.is_empty() => Ok(()),
            Mode::Move => self.cycle(),
            _ => self.dispose(plan, &troubled),
        }
    }

    /// Makes a plan, and does with it what the mode allows.
    fn cycle(&mut self) -> Result<(), PilotError> {
        let start = self.shared.world.now();
        let urgent = self.shared.board().troubled();
        let fresh: Vec<&str> = urgent.iter().filter(|host| !self.retries.contains_key(*host)).map(|h| &**h).collect();
        if !fresh.is_empty() {
            let detail = format!("{} must be relieved, so a plan is made at once", list(&fresh));
            tracing::warn!("{detail}");
            self.shared.desk().note_of(&fresh, Event::Urgent, PILOT, &detail);
        }
        let plan = self.propose();
        self.failures = if plan.is_ok() { 0 } else { self.failures + 1 };
        let outcome = plan.and_then(|plan| self.dispose(plan, &urgent));

        // A pause after even the longest cycle lets `apply` and `release` take their turn.
        let now = self.shared.world.now();
        let every = self.shared.options.every;
        self.due = (start + every).max(now + every / 4);
        if self.failures > 0 || matches!(outcome, Err(PilotError::Apply(ApplyError::Busy))) {
            self.due = self.due.min(now + AFTER_A_FAILURE * (1 << self.failures.saturating_sub(1).min(10)));
        }
        for host in urgent {
            let wait = self.retries.get(&host).map_or(FIRST_RETRY, |(_, wait)| (*wait * 2).min(every.max(FIRST_RETRY)));
            self.retries.insert(host, (now + wait, wait));
        }
        let mut board = self.shared.board();
        (board.record, board.seen.next_plan) = (self.pilot.record(), Some(self.due));
        outcome
    }

    /// One cycle, with nobody to show it to.
    pub(crate) fn once(&mut self) -> Result<(), PilotError> {
        self.ask(Pilot::cycle)
    }

    /// Puts the present request to the cycle. If there is none, the cycle is told why, and still wakes hosts.
    fn ask<T>(&mut self, work: impl FnOnce(&mut Pilot, Result<Request, String>) -> T) -> T {
        let forecasts = self.shared.options.load();
        let rejected = self.shared.desk().status().map(|status| status.standing.orders.rejected).unwrap_or_default();
        let packs = !rejected.contains_key(&Aim::Packing) && self.shared.board().troubled().is_empty();
        let (guests, urgent) = {
            let board = self.shared.board();
            (Arc::clone(&board.guests), Vec::from_iter(board.urgent.iter().cloned()))
        };
        let minute = guests.iter().filter_map(|guest| Some((guest.load.id.clone(), f64::from(guest.minute?))));
        let minute: BTreeMap<String, f64> = minute.collect();
        // Files that were given stand in for all that the pilot has measured, until a host must be relieved.
        let present = (self.shared.options.forecasts.is_none() || !urgent.is_empty()).then_some(&minute);
        let request = forecasts.as_ref().map(|forecasts| Request {
            present,
            urgent: &urgent,
            packs,
            ..self.shared.options.request(forecasts.as_ref())
        });
        work(&mut self.pilot, request.map_err(|error| format!("{error:#}")))
    }

    fn propose(&mut self) -> Result<Plan, PilotError> {
        let start = Instant::now();
        let speed = self.shared.world.speed().unwrap_or(1.0);
        self.shared.board().wants_look = false;
        let outcome = self.ask(Pilot::propose);
        let vacancies = outcome.as_ref().map(|plan| self.vacancies(plan)).unwrap_or_default();
        let rest = SignedDuration::from_secs_f64(start.elapsed().as_secs_f64() * speed) * LOOKING;
        self.next_look = Some(self.shared.world.now() + rest.max(LEAST_BETWEEN_LOOKS));
        let mut board = self.shared.board();
        match &outcome {
            Ok(plan) => {
                let guests = plan.hosts.iter().flat_map(|host| &host.vms);
                board.stuck = guests.filter_map(|vm| Some((vm.id.clone(), vm.stays.clone()?))).collect();
                (board.seen.outlook, board.seen.vacancies) = (Some(Outlook::of(plan)), vacancies);
                board.seen.troubles.remove(&Part::Plan);
            }
            // Another run is at work, and nothing is wrong.
            Err(PilotError::Apply(ApplyError::Busy)) => board.wants_look = true,
            Err(error) => {
                (board.seen.outlook, board.seen.vacancies) = (None, vacancies);
                board.seen.course.take_if(|course| course.stage != Stage::Waiting);
                board.seen.troubles.insert(Part::Plan, format!("there is no plan: {error}"));
            }
        }
        outcome
    }

    /// Asks of each empty host in maintenance whether the cluster can do without it.
    fn vacancies(&self, plan: &Plan) -> BTreeMap<String, Vec<String>> {
        let site = self.pilot.site();
        let standing = site.status().unwrap_or_default().standing;
        let is_held =
            |view: &&HostView| site.cluster().host(&view.name).is_some_and(|it| standing.maintenance(it).is_some());
        let objections = |view: &HostView| {
            let found = site.vacancy(&view.name, plan);
            match found.map(|found| if self.shared.options.mode == Mode::Watch { found } else { site.sealed(found) }) {
                Ok(found) => {
                    found.staying.iter().map(|vm| format!("{} runs on it", vm.name)).chain(found.hazards).collect()
                }
                Err(error) => vec![error.to_string()],
            }
        };
        let empty =
            plan.hosts.iter().filter(is_held).filter(|view| view.vms.is_empty() && view.state == PowerState::On);
        empty.map(|view| (view.name.clone(), objections(view))).collect()
    }

    fn dispose(&mut self, mut plan: Plan, urgent: &BTreeSet<String>) -> Result<(), PilotError> {
        let is_paused = self.shared.desk().status()?.standing.orders.paused.is_some();
        if self.shared.options.mode == Mode::Move && !is_paused {
            return self.carry_out(&plan, None);
        }
        // Waking waits for nobody: a boot takes minutes, and does no harm.
        let wakes = plan.wakes();
        if self.shared.options.mode != Mode::Watch && !wakes.steps.is_empty() {
            self.carry_out(&wakes, None)?;
            plan = self.propose()?;
        }
        match self.shared.options.mode {
            Mode::Approve if !is_paused => self.offer(plan, urgent),
            mode => self.show(&plan, if mode == Mode::Watch { Stage::Advice } else { Stage::Paused }, None),
        }
        Ok(())
    }

    fn show(&self, plan: &Plan, stage: Stage, detail: Option<String>) {
        self.shared.board().seen.course = (!plan.steps.is_empty()).then(|| Course::new(plan, stage, detail));
    }

    /// Shows how a plan has ended, also once a newer one has taken its place.
    fn end(&self, plan: &Plan, stage: Stage, detail: Option<String>) {
        self.show(plan, stage, detail);
        let seen = &mut self.shared.board().seen;
        seen.last = seen.course.clone().map(|course| (course, self.shared.world.now())).or(seen.last.take());
    }

    fn carry_out(&mut self, plan: &Plan, by: Option<&str>) -> Result<(), PilotError> {
        self.show(plan, Stage::Running, by.map(str::to_owned));
        // A long plan must not keep a host that saturates meanwhile waiting for relief.
        let shared = Arc::clone(&self.shared);
        let known = self.shared.board().troubled();
        let halt = OnceCell::new();
        let go_on = || {
            let cluster = shared.cluster();
            let newcomer = shared.board().troubled().difference(&known).next().cloned();
            let is_vain = shared.desk().status().is_ok_and(|status| drains_in_vain(plan, &status.standing, &cluster));
            let why = newcomer.map(|host| format!("{host} needs relief first"));
            why.or(is_vain.then(|| "The maintenance has ended".into())).map(|why| halt.set(why)).is_none()
        };
        let outcome = self.pilot.carry_out(plan, by.unwrap_or(PILOT), &go_on);
        match (&outcome, halt.get()) {
            (Err(PilotError::Apply(ApplyError::Busy)), _) if by.is_some() => {}
            (Err(PilotError::Apply(ApplyError::Busy)), _) => self.shared.board().seen.course = None,
            (Ok(()), None) => self.end(plan, Stage::Done, by.map(str::to_owned)),
            (Ok(()), Some(why)) => self.end(plan, Stage::Stopped, Some(why.clone())),
            (Err(error), _) => self.end(plan, Stage::Stopped, Some(error.to_string())),
        }
        let mut board = self.shared.board();
        board.record = self.pilot.record();
        board.wants_reading |= !plan.steps.is_empty();
        if outcome.is_ok() && halt.get().is_none() {
            let touched = |name: &str| plan.steps.iter().any(|step| step.touches(name));
            for view in board.seen.outlook.iter_mut().flat_map(|it| &mut it.hosts).filter(|view| touched(&view.name)) {
                view.risk.before =
                    plan.hosts.iter().find(|host| host.name == view.name).and_then(|host| host.risk.after);
            }
        }
        outcome
    }
}

fn head_start(shared: &Shared) -> SignedDuration {
    HEAD_START.mul_f64(shared.world.speed().unwrap_or(1.0))
}
