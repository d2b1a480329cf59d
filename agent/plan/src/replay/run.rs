//! One policy's cluster during a replay. It takes a plan's steps as a live cluster would: hosts boot side by side,
//! moves run one after another, and no new plan is made until the last step is done.

use std::collections::VecDeque;

use plimsoll_data::Grid;

use super::score::{Sample, host_loads};
use super::{Arrival, Score};
use crate::outlook::ACTIVE_MILLICORES;
use crate::{
    Fleet, Goal, Location, Move, Outlook, PerGuest, PerHost, PowerState, Settings, Snapshot, Status, Step, plan,
};

/// A step that is under way, or waits for its turn.
struct Pending {
    step: Step,
    /// The second at which it is complete.
    done: f64,
    /// Whether it moves a guest that was active when it was planned.
    is_active: bool,
}

/// A risk that the last full plan stated for a host.
#[derive(Clone, Copy)]
struct Forecast {
    risk: f32,
    overflowed: bool,
}

pub(super) struct Run<'a> {
    fleet: &'a Fleet,
    pub(super) status: Status,
    settings: &'a Settings,
    grid: Grid,
    pending: VecDeque<Pending>,
    forecasts: PerHost<Option<Forecast>>,
    score: Score,
}

impl<'a> Run<'a> {
    pub(super) fn new(fleet: &'a Fleet, start: &Status, settings: &'a Settings, grid: Grid, from: usize) -> Self {
        let mut score = Score::new(settings.clone(), grid.step_seconds());
        let placed = start.guests.entries().filter_map(|(guest, status)| Some((guest, status.location.host()?)));
        score.placements.extend(placed.map(|(guest, host)| Arrival { after: from, guest, host }));
        Self {
            fleet,
            status: start.clone(),
            settings,
            grid,
            pending: VecDeque::new(),
            forecasts: fleet.hosts.map(|_| None),
            score,
        }
    }

    /// Moves on to the sample at `at`, and says what plan it wants. Guests come and go at a full plan, as in `present`.
    pub(super) fn begin(
        &mut self,
        at: usize,
        present: Option<&PerGuest<bool>>,
        latest: &PerGuest<i32>,
    ) -> Option<Goal> {
        self.status.now = self.grid.time(at);
        let Some(present) = present else {
            if !self.pending.is_empty() {
                return None;
            }
            let alarm = f64::from(self.settings.policy.alarm()) * 1000.0;
            let loads = host_loads(&self.status, latest);
            let is_alarmed = self.fleet.hosts.entries().any(|(id, host)| loads[id] as f64 > alarm * host.cores);
            return is_alarmed.then_some(Goal::Relieve);
        };
        self.judge_forecasts();
        for (guest, &exists) in self.status.guests.iter_mut().zip(present.iter()) {
            match guest.location {
                _ if !exists => guest.location = Location::Absent,
                Location::Absent => guest.location = Location::Unplaced,
                _ => {}
            }
        }
        self.pending.is_empty().then_some(Goal::Pack)
    }

    /// Plans after the sample at `at` if asked to, and lives through the next one.
    pub(super) fn advance(&mut self, at: usize, planning: Option<(Goal, &Outlook)>, next: &Sample<'_>) {
        let mut stated = None;
        if let Some((goal, outlook)) = planning {
            self.status.goal = goal;
            let snapshot = Snapshot::new(self.fleet, &self.status, outlook, self.settings);
            let plan = plan(&snapshot);
            if goal == Goal::Pack {
                self.score.note(&plan, &snapshot);
                stated = Some(plan.risks);
            }
            self.pending = schedule(&snapshot, plan.steps);
            drop(snapshot);
            for pending in &self.pending {
                if let Step::Wake { host, .. } = pending.step {
                    self.status.hosts[host].power = PowerState::Booting;
                }
            }
        }
        self.complete_steps(at);
        // A risk is stated for the placement after the plan, so it says nothing of one still under way.
        for (host, risk) in stated.iter().filter(|_| self.pending.is_empty()).flat_map(PerHost::entries) {
            let risk = risk.after.filter(|_| self.status.hosts[host].power == PowerState::On);
            self.forecasts[host] = risk.map(|risk| Forecast { risk, overflowed: false });
        }
        let overflows = self.score.add_sample(self.fleet, &self.status, next);
        for (forecast, &overflows) in self.forecasts.iter_mut().zip(overflows.iter()) {
            *forecast = forecast
                .filter(|_| next.is_measured)
                .map(|old| Forecast { overflowed: old.overflowed || overflows, ..old });
        }
    }

    fn judge_forecasts(&mut self) {
        for Forecast { risk, overflowed } in self.forecasts.iter_mut().filter_map(Option::take) {
            self.score.add_forecast(risk, overflowed);
        }
    }

    /// Completes the steps that hold for most of the sample that follows the one at `after`.
    fn complete_steps(&mut self, after: usize) {
        let midway = self.status.now.as_second() as f64 + f64::from(self.grid.step_seconds()) / 2.0;
        while let Some(Pending { step, is_active, .. }) = self.pending.pop_front_if(|pending| pending.done < midway) {
            if let Step::Place { guest, host } | Step::Move(Move { guest, to: host, .. }) = step {
                if self.status.guests[guest].location == Location::Absent {
                    continue;
                }
                self.score.placements.push(Arrival { after, guest, host });
            }
            self.score.add_step(&step, is_active);
            self.status.apply(&step);
        }
    }

    pub(super) fn into_score(mut self) -> Score {
        self.judge_forecasts();
        self.score
    }
}

/// A plan's steps, in the order in which they end.
fn schedule(snapshot: &Snapshot<'_>, steps: Vec<Step>) -> VecDeque<Pending> {
    let now = snapshot.status.now.as_second() as f64;
    let mut up = snapshot.fleet.hosts.map(|_| now);
    let mut clock = now;
    let pending = |step: Step| {
        let (done, is_active) = match step {
            Step::Wake { host, .. } => {
                up[host] += snapshot.fleet.hosts[host].boot_minutes * 60.0;
                return Pending { step, done: up[host], is_active: false };
            }
            Step::Place { host, .. } => (up[host], false),
            Step::Move(Move { guest, to, .. }) => (
                clock.max(up[to]) + snapshot.move_minutes(guest) * 60.0,
                snapshot.outlook.present(guest) > ACTIVE_MILLICORES,
            ),
            Step::Sleep { .. } => (up.iter().copied().fold(now, f64::max), false),
        };
        clock = clock.max(done);
        Pending { step, done: clock, is_active }
    };
    let mut pending: Vec<Pending> = steps.into_iter().map(pending).collect();
    pending.sort_by(|a, b| a.done.total_cmp(&b.done));
    pending.into()
}
