//! The agent's one owner of state. For each survey it stores the samples, steps the controller, starts the fits that
//! are due and publishes the result.

mod capacity;
mod jumps;
mod report;
mod roster;
mod schedule;

use std::collections::BTreeMap;
use std::sync::mpsc::Sender;
use std::time::Duration;

use anyhow::Result;
use plimsoll_core::contention::Reading;
use plimsoll_core::correction::Correction;
use plimsoll_core::sampler::Cohort;
use plimsoll_core::units::{Cores, Slot};
use plimsoll_model::contention::Learner;
use plimsoll_store::refit::Attempt;
use plimsoll_store::{Journal, Origin, Store};
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot, watch};

use self::capacity::{Gauge, Measured};
use self::jumps::Stretch;
use self::report::Problems;
use self::roster::{Roster, or_warn};
use self::schedule::Schedule;
use crate::api::{HostState, Warnings};
use crate::clock::Clock;
use crate::collect::Survey;
use crate::config::Config;
use crate::link::{Host, Link, LinkError, Machine, Settings, Step, Twin};
use crate::refit::{self, Job};
use crate::routes::{Published, SILENT_STEPS};
use crate::scorecard::Scorecard;

/// What the other threads tell the engine.
pub(crate) enum Event {
    Survey(Slot, Survey),
    FitEnded(String, Attempt),
    Cohorts(Vec<(String, Cohort)>),
    WholeHostFitted(Attempt, Option<Box<Twin>>),
    /// The store has been handed a VM's record.
    Arrived(String),
    Wake(Option<Duration>, oneshot::Sender<Result<(), LinkError>>),
}

/// What the host has learned of itself, kept across restarts under this name.
const LEARNED: &str = "learned";

/// A large database is read through less often, so that this costs the same on any host.
const CHECKED_BYTES_PER_STEP: u64 = 2 << 20;

#[derive(Serialize, Deserialize)]
struct Learned {
    correction: Correction,
    warnings: Warnings,
}

pub(crate) struct Engine {
    config: Config,
    clock: Clock,
    journal: Journal,
    link: Link,
    roster: Roster,
    gauge: Gauge,
    learner: Learner<String>,
    scorecard: Scorecard,
    schedule: Schedule,
    fitter: Sender<Job>,
    now: Slot,
    stretch: Stretch,
    state: HostState,
    problems: Problems,
    /// Until the database is next read through.
    steps_to_check: u64,
    /// When the last step was taken, by the steady clock.
    stepped_at: Duration,
    publisher: watch::Sender<Published>,
}

impl Engine {
    pub(crate) fn new(
        config: &Config,
        clock: Clock,
        store: Store,
        events: mpsc::UnboundedSender<Event>,
        publisher: watch::Sender<Published>,
    ) -> Result<Self> {
        let learned =
            store.setting(LEARNED).inspect_err(|error| tracing::warn!(%error, "the host's record starts anew"));
        let Learned { correction, warnings } =
            learned.ok().flatten().unwrap_or(Learned { correction: Correction::new(), warnings: Warnings::default() });
        Ok(Self {
            config: config.clone(),
            journal: Journal::new(store, config.retention_steps),
            link: Link::new(empty_host(config, correction), config.controller.clone()),
            roster: Roster::default(),
            gauge: Gauge::default(),
            learner: Learner::new(config.step_seconds, &config.regressors),
            scorecard: Scorecard::new(warnings, config.horizon_steps),
            schedule: Schedule::default(),
            fitter: refit::spawn(config.clone(), events)?,
            now: Slot(0),
            stretch: Stretch::new(None, 0),
            state: report::blank(config),
            problems: Problems::default(),
            steps_to_check: 0,
            stepped_at: clock.steady(),
            clock,
            publisher,
        })
    }

    /// Takes in the survey made at start-up, which lists the VMs and measures nothing.
    pub(crate) fn begin(&mut self, now: Slot, survey: &Survey) {
        self.now = now;
        self.stretch = Stretch::new(self.journal.span(), survey.clock_offset);
        self.roster.follow(survey, &self.journal);
        self.recall_ready();
        self.state.vms = self.roster.iter().map(|vm| report::vm(vm, None)).collect();
        (self.state.cpus, self.state.complete) = (survey.cpus, survey.blind_spots.is_empty());
        self.problems.blind_spots.clone_from(&survey.blind_spots);
        self.check_store();
        self.settle();
    }

    pub(crate) fn is_fitting(&self) -> bool {
        self.schedule.is_busy()
    }

    /// Handles all that has happened since the last call.
    pub(crate) async fn handle(&mut self, events: Vec<Event>) {
        let latest = events.iter().rposition(|event| matches!(event, Event::Survey(..)));
        for (index, event) in events.into_iter().enumerate() {
            match event {
                // A slow controller is sent only the latest step, so that a backlog cannot grow.
                Event::Survey(slot, survey) => self.step(slot, &survey, Some(index) == latest).await,
                Event::FitEnded(id, outcome) => self.take_fit(&id, outcome),
                Event::Cohorts(cohorts) => {
                    self.schedule.cohorts_ended();
                    for (id, cohort) in cohorts {
                        if self.roster.get(&id).is_some_and(|vm| vm.cohort != cohort) {
                            self.roster.change(&id, |vm| vm.cohort = cohort);
                        }
                    }
                }
                Event::WholeHostFitted(attempt, twin) => {
                    self.schedule.whole_host_ended(&attempt, self.now, &self.config);
                    if let Attempt::Failed(cause) = attempt {
                        tracing::warn!(cause, "a fit of the whole host failed, so the board keeps its model");
                    }
                    if let Some(twin) = twin {
                        self.link.host_mut().set_twin(*twin);
                    }
                }
                Event::Arrived(id) => {
                    self.roster.change(&id, |vm| vm.fitted = or_warn(self.journal.model(&id), &vm.guest));
                    self.schedule.forget(|other| other == id);
                }
                // A caller that has given up was told that this failed, so it must not take effect after all.
                Event::Wake(_, reply) if reply.is_closed() => {}
                Event::Wake(delay, reply) => {
                    let result = self.link.set_wake(delay).await;
                    tracing::info!(?delay, ?result, "asked to set the wake delay");
                    let _ = reply.send(result);
                }
            }
        }
        self.settle();
    }

    /// Writes what is still held.
    pub(crate) fn finish(&mut self) {
        self.save();
        if let Some(problem) = &self.problems.store {
            tracing::error!(steps = self.journal.unsaved_steps(), "stopping with steps unsaved: {problem}");
        }
        if let Err(error) = self.journal.store().checkpoint() {
            tracing::warn!(%error, "some of the history stays in history.db-wal");
        }
    }

    async fn step(&mut self, slot: Slot, survey: &Survey, to_controller: bool) {
        if let Some(jump) = self.stretch.jump(survey.clock_offset, self.config.step_seconds) {
            self.follow_jump(jump, survey);
        }
        self.stretch.extend(slot, survey.clock_offset);
        if slot <= self.now {
            self.turn_back(slot);
        }
        self.now = slot;
        let measured = self.gauge.measure(&self.config, slot, survey);
        let guests = || survey.guests.iter().map(|(guest, _)| guest).zip(measured.samples.iter().copied());
        self.journal.add_step(slot, guests().map(|(guest, sample)| (guest.into(), sample)));
        self.save();
        self.check_store();

        self.roster.follow(survey, &self.journal);
        let readings = guests().map(|(guest, sample)| (guest.id.clone(), reading(guest.vcpus, sample.as_ref())));
        let predicted = self.learner.step(slot, &readings.collect::<Vec<_>>());
        let host = self.link.host_mut();
        self.roster.seat(host, slot, survey, &self.journal, &self.config);
        host.configure(settings(&self.config, measured.capacity));
        host.set_predictor(self.learner.predictor());
        if survey.cpus > 0 {
            let cpus = Cores::saturating(survey.cpus as f32);
            host.set_machine(Machine { cpus, own_load: measured.own_load.unwrap_or_default() });
        }
        let step = self.assess(survey, &measured, to_controller).await;

        self.report(survey, &measured, &predicted, &step.outlook);
        self.scorecard.observe(slot, measured.demand.map(|demand| demand > measured.capacity), self.state.risk);
        self.problems.blind_spots.clone_from(&survey.blind_spots);
        if to_controller {
            self.state.controller.answering = self.config.controller.is_some() && step.fault.is_none();
            self.state.controller.watch = self.link.watch().map(report::watch);
            self.problems.controller = step.fault.map(|fault| format!("{fault}; the agent computes the risk itself"));
        }
        self.stepped_at = self.clock.steady();
    }

    async fn assess(&mut self, survey: &Survey, measured: &Measured, to_controller: bool) -> Step {
        let seen = survey.guests.iter().map(|(guest, _)| guest.id.as_str()).zip(measured.samples.iter().copied());
        // A VM that the controller does not hold stands for those that cannot be seen, and makes its answer incomplete.
        let unseen = survey.blind_spots.first().map(|_| ("\0", None));
        let samples = seen.chain(unseen).map(|(id, sample)| crate::link::Sample {
            id,
            demand: sample.map(|sample| sample.demand),
            usage: sample.map(|sample| sample.usage),
            ready: sample.and_then(|sample| sample.ready),
        });
        let moment = self.config.moment(self.now);
        let samples = samples.collect::<Vec<_>>();
        let step = if to_controller {
            self.link.step(moment, &samples).await
        } else {
            let outlook = self.link.host_mut().step(moment, &samples);
            outlook.map(|outlook| Step { outlook, fault: None })
        };
        step.expect("the host is replaced when time goes back")
    }

    /// If the clock has been put right, gives the samples that it stamped meanwhile their true time.
    fn follow_jump(&mut self, steps: i64, survey: &Survey) {
        tracing::warn!(seconds = steps * i64::from(self.config.step_seconds), "the clock was stepped");
        if let Some(strays) = self.stretch.strays(steps) {
            match self.journal.restamp(strays, steps) {
                Ok(()) => tracing::info!("the samples taken while it was wrong now have their true time"),
                Err(error) => tracing::warn!(%error, "the samples taken while it was wrong keep their false time"),
            }
            self.roster.outdate();
        }
        self.stretch = Stretch::new(self.journal.span(), survey.clock_offset);
    }

    /// Writing goes on without error in a database that is deleted, and often in one that is damaged.
    fn check_store(&mut self) {
        self.steps_to_check = self.steps_to_check.saturating_sub(1);
        let store = self.journal.store();
        if store.is_deleted() {
            self.problems.database = Some(format!(
                "the history in {} was deleted or replaced, so nothing is being kept; restart the agent",
                self.config.state_dir.display()
            ));
        } else if self.steps_to_check == 0 {
            self.steps_to_check = store.bytes() / CHECKED_BYTES_PER_STEP;
            self.problems.database = store.verify().err().map(|error| error.to_string());
        }
    }

    /// Starts again from the history before `slot`: filters and the controller cannot go back in time.
    fn turn_back(&mut self, slot: Slot) {
        tracing::warn!(from = %self.config.time(self.now), to = %self.config.time(slot), "the clock was set back");
        *self.link.host_mut() = empty_host(&self.config, self.link.host().correction());
        self.learner = Learner::new(self.config.step_seconds, &self.config.regressors);
        self.roster.outdate();
        self.schedule.forget(|_| true);
    }

    /// Teaches the Ready predictor what this host measured in the hours before the agent started.
    fn recall_ready(&mut self) {
        let steps = (6 * 3600 / self.config.step_seconds).min(360);
        let slots = Slot(self.now.0.saturating_sub(steps))..=self.now;
        let mut by_slot = BTreeMap::<_, Vec<_>>::new();
        for guest in self.roster.iter().map(|vm| &vm.guest) {
            let samples = or_warn(self.journal.store().samples_with_origin(&guest.id, slots.clone()), guest);
            for (sample, _) in samples.iter().filter(|(_, origin)| *origin == Origin::Here) {
                by_slot.entry(sample.slot).or_default().push((guest.id.clone(), reading(guest.vcpus, Some(sample))));
            }
        }
        for (slot, readings) in by_slot {
            self.learner.step(slot, &readings);
        }
    }

    fn take_fit(&mut self, id: &str, outcome: Attempt) {
        self.schedule.fit_ended(id, &outcome, self.now, &self.config);
        match outcome {
            Attempt::Fitted(fitted) => self.roster.change(id, |vm| {
                // A model that was handed over meanwhile may know far more.
                if fitted.samples >= self.config.refit.least_samples(vm.fitted.as_ref(), self.now) {
                    tracing::debug!(vm = ?vm.guest.name, fitted.samples, fitted.converged, "fitted");
                    self.journal.add_model((&vm.guest).into(), (*fitted).clone());
                    vm.fitted = Some(*fitted);
                }
            }),
            Attempt::Failed(cause) => tracing::warn!(?id, cause, "a fit failed, so the VM keeps its model"),
            Attempt::TooLittle { .. } => {}
        }
    }

    fn save(&mut self) {
        let learned = Learned { correction: self.link.host().correction(), warnings: self.scorecard.warnings() };
        self.problems.store = match self.journal.flush(self.now, LEARNED, &learned) {
            Ok(0) => None,
            Ok(_) => Some("the history already has this step, and keeps it: was the clock set back?".to_owned()),
            Err(error) => Some(format!("cannot write the history, so samples are held in memory: {error}")),
        };
    }

    /// Starts the fits that are due, and publishes.
    fn settle(&mut self) {
        let mut jobs = self.schedule.jobs(self.now, &self.roster, &self.config);
        // Only a board that measures the host has any use for a model of it.
        if let Some(pace) = self.link.watch().and_then(|_| self.link.host().pace(self.config.moment(self.now))) {
            jobs.extend(self.schedule.whole_host_job(&self.roster, pace));
        }
        for job in jobs {
            self.fitter.send(job).expect("the fitter outlives a failed job");
        }
        self.publish();
    }
}

fn reading(vcpus: u32, sample: Option<&plimsoll_data::Sample>) -> Reading {
    Reading::new(vcpus, sample.map(|sample| sample.usage), sample.and_then(|sample| sample.ready))
}

fn settings(config: &Config, capacity: Cores) -> Settings {
    Settings::new(capacity)
        .with_limit(config.risk_limit)
        .with_horizon(config.horizon_steps as u8)
        .with_stale_steps(config.stale_steps())
        .with_silence_seconds(SILENT_STEPS * config.step_seconds)
}

fn empty_host(config: &Config, correction: Correction) -> Host {
    let mut host = Host::new(settings(config, Cores::ZERO));
    host.set_correction(correction);
    host
}
