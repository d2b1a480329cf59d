//! Words the engine's state for the API, the metrics and the log.

use std::sync::Arc;

use plimsoll_core::contention::Ready;
use plimsoll_core::forecast::Forecast;
use plimsoll_core::sampler::{Guest, vm_key};
use plimsoll_core::units::Cores;
use plimsoll_data::Sample;
use plimsoll_model::vector;

use super::Engine;
use super::capacity::Measured;
use super::roster::Resident;
use crate::api::{Ahead, ControllerState, HostState, Risk, StoreState, VmState, WatchState};
use crate::collect::Survey;
use crate::config::Config;
use crate::link::{Answer, Counters, Outlook, Reason, WatchStatus};
use crate::routes::Published;

const SEED: u32 = 1;

/// What needs an operator, by where it arises.
#[derive(Default)]
pub(super) struct Problems {
    pub(super) blind_spots: Vec<String>,
    pub(super) store: Option<String>,
    pub(super) database: Option<String>,
    pub(super) controller: Option<String>,
}

/// The state before the first step.
pub(super) fn blank(config: &Config) -> HostState {
    HostState {
        host: config.name.clone(),
        release: env!("CARGO_PKG_VERSION").to_owned(),
        step_seconds: config.step_seconds,
        timezone: config.zone_name().to_owned(),
        horizon_seconds: config.horizon_steps * config.step_seconds,
        risk_limit: config.risk_limit,
        risk_unknown: Some("the first step has not ended yet".to_owned()),
        controller: ControllerState {
            address: config.controller.as_ref().map(ToString::to_string),
            ..ControllerState::default()
        },
        ..HostState::default()
    }
}

/// A VM and its last sample, without any prediction.
pub(super) fn vm(resident: &Resident, sample: Option<Sample>) -> VmState {
    VmState {
        id: resident.guest.id.clone(),
        name: resident.guest.name.clone(),
        vcpus: resident.guest.vcpus,
        memory_gib: resident.guest.memory_gib,
        memory_used_gib: sample.and_then(|sample| sample.memory_gib),
        usage: sample.map(|sample| sample.usage),
        demand: sample.map(|sample| sample.demand),
        ready: sample.and_then(|sample| sample.ready),
        predicted_ready: None,
        fitted: None,
        forecast: Vec::new(),
    }
}

pub(super) fn watch(status: WatchStatus) -> WatchState {
    let (risk, risk_unknown) = match status.answer {
        Answer::Known(risk) => (Some(risk.corrected()), None),
        Answer::Unknown(reason) => (None, Some(reason.to_string())),
        _ => (None, Some("it is still sampling".to_owned())),
    };
    WatchState { risk, risk_unknown, utilization: status.utilization.map(|utilization| utilization.percent()) }
}

impl Engine {
    /// Records what came of a step.
    pub(super) fn report(
        &mut self,
        survey: &Survey,
        measured: &Measured,
        predicted: &[Option<Ready>],
        outlook: &Outlook,
    ) {
        let vms =
            self.roster.iter().zip(&measured.samples).zip(predicted).map(|((resident, &sample), &predicted_ready)| {
                VmState {
                    predicted_ready,
                    forecast: self.forecast(&resident.guest.id, outlook),
                    ..vm(resident, sample)
                }
            });
        let vms = vms.collect();
        let risk = self.risk(survey, outlook.answer);
        let alert = |risk: Option<Risk>| risk.is_some_and(|risk| risk.alert);
        match (alert(self.state.risk), &risk) {
            (false, Ok(risk)) if risk.alert => {
                tracing::warn!(risk = risk.probability.get(), "the risk is above the limit")
            }
            (true, Ok(risk)) if !risk.alert => {
                tracing::info!(risk = risk.probability.get(), "the risk is within the limit")
            }
            _ => {}
        }
        self.state = HostState {
            time: Some(self.config.time(self.now)),
            cpus: survey.cpus,
            own_load: measured.own_load,
            capacity: Some(measured.capacity),
            usage: measured.usage,
            demand: measured.demand,
            risk: risk.as_ref().ok().copied(),
            risk_unknown: risk.err(),
            complete: survey.blind_spots.is_empty(),
            vms,
            ..std::mem::take(&mut self.state)
        };
    }

    /// The risk, or why it is unknown.
    fn risk(&self, survey: &Survey, answer: Answer) -> Result<Risk, String> {
        match answer {
            Answer::Known(risk) => Ok(Risk {
                probability: risk.corrected(),
                uncorrected: risk.raw(),
                standard_error: risk.standard_error().get(),
                alert: risk.alert(),
            }),
            Answer::Unknown(Reason::StaleVm { index }) => {
                let stale = self.link.host().ids().nth(index.into()).and_then(|id| self.roster.get(id));
                Err(format!("VM {:?} has no recent sample", stale.map_or("", |vm| &vm.guest.name)))
            }
            Answer::Unknown(reason) => Err(reason.to_string()),
            _ => Err(survey.blind_spots.first().cloned().unwrap_or_else(|| crate::link::Full.to_string())),
        }
    }

    fn forecast(&self, id: &str, outlook: &Outlook) -> Vec<Ahead> {
        let Some(vm) = self.link.host().vm(id).filter(|vm| !vm.filter.is_stale(self.now, self.config.stale_steps()))
        else {
            return Vec::new();
        };
        let guest = Guest { model: &vm.model, filter: &vm.filter, id: vm_key(id), cohort: vm.cohort };
        let now = self.config.moment(self.now);
        let horizon = self.config.horizon_steps as usize;
        let steps = vector::forecast(guest, SEED, now, horizon, Cores::saturating(vector::ACTIVE_CORES));
        let ahead = |(index, step): (usize, &Forecast)| Ahead {
            seconds: (index as u32 + 1) * self.config.step_seconds,
            p50: step.p50,
            p95: step.p95,
            mean: step.mean,
            ready: outlook.ready.get(id).and_then(|ready| ready.get(index)).copied(),
        };
        steps.iter().enumerate().map(ahead).collect()
    }

    /// Adds what changes between steps, logs the problems that have come or gone, and hands the state to the routes.
    pub(super) fn publish(&mut self) {
        let Problems { blind_spots, store, database, controller } = &self.problems;
        let problems: Vec<_> = blind_spots.iter().chain(store).chain(database).chain(controller).cloned().collect();
        let state = &mut self.state;
        problems.iter().filter(|new| !state.problems.contains(new)).for_each(|new| tracing::warn!("{new}"));
        state.problems.iter().filter(|old| !problems.contains(old)).for_each(|old| tracing::info!("over: {old}"));
        state.problems = problems;
        (state.warnings, state.fits, state.store) = (
            self.scorecard.warnings(),
            self.schedule.state(),
            StoreState { unsaved_steps: self.journal.unsaved_steps(), lost_steps: self.journal.lost_steps() },
        );
        if state.controller.address.is_some() {
            let Counters { retries, timeouts, bad_frames, connects, resyncs, disagreements } = self.link.counters();
            let events = [
                ("bad_frame", bad_frames),
                ("connect", connects),
                ("disagreement", disagreements),
                ("resync", resyncs),
                ("retry", retries),
                ("timeout", timeouts),
            ];
            state.controller.events = events.map(|(event, count)| (event.to_owned(), count)).into();
        }
        for (vm, resident) in state.vms.iter_mut().zip(self.roster.iter()) {
            vm.fitted = resident.fitted.as_ref().map(|fitted| fitted.time);
        }
        let models = self.roster.iter().filter_map(|vm| Some((vm.guest.id.clone(), vm.fitted.clone()?))).collect();
        let unsaved = Arc::new(self.journal.unsaved().clone());
        self.publisher.send_replace(Published { state: state.clone(), models, unsaved, at: self.stepped_at });
    }
}
