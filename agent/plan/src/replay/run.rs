//! One policy's cluster during a replay. It takes a plan's steps as a live cluster would: hosts boot side by side,
//! moves run one after another, and no new plan is made until the last step is done.

use std::collections::VecDeque;

use plimsoll_data::Grid;

use super::{Placement, Score};
use crate::outlook::ACTIVE_MILLICORES;
use crate::{Fleet, Location, Move, Outlook, Power, Settings, Step, plan};

pub(super) struct Run<'a> {
    pub(super) fleet: Fleet,
    settings: &'a Settings,
    grid: Grid,
    /// The steps still to come, each with the second at which it is complete.
    pending: VecDeque<(f64, Step)>,
    pub(super) score: Score,
}

impl<'a> Run<'a> {
    pub(super) fn new(fleet: Fleet, settings: &'a Settings, grid: Grid) -> Self {
        Self {
            fleet,
            settings,
            grid,
            pending: VecDeque::new(),
            score: Score::new(settings.clone(), grid.step_seconds()),
        }
    }

    /// Lets VMs come and go.
    pub(super) fn admit(&mut self, at: usize, present: &[bool]) {
        self.fleet.now = self.grid.time(at);
        let is_start = self.score.hosts_on.is_empty();
        for (index, (vm, &present)) in self.fleet.vms.iter_mut().zip(present).enumerate() {
            match vm.location {
                _ if !present => vm.location = Location::Absent,
                Location::Absent => vm.location = Location::Unplaced,
                Location::On(host) if is_start => self.score.placements.push(Placement { after: at, vm: index, host }),
                _ => {}
            }
        }
    }

    /// Plans after the sample at `at`, and lives through the `coming` samples: each holds every VM's millicores.
    pub(super) fn advance(&mut self, at: usize, outlook: &Outlook, coming: &[Vec<i32>]) {
        let mut stated = Vec::new();
        if self.pending.is_empty() {
            let plan = plan(&self.fleet, outlook, self.settings);
            self.score.note(&plan);
            self.schedule(plan.steps);
            stated = plan.risks;
        }
        let mut overflowed = vec![false; self.fleet.hosts.len()];
        for (after, loads) in (at..).zip(coming) {
            self.complete_steps(after, outlook);
            // A risk is stated for the placement after the plan, so it says nothing of one still under way.
            if !self.pending.is_empty() {
                stated.clear();
            }
            self.score.add_sample(&self.fleet, loads, &outlook.ready, &mut overflowed);
        }
        for ((host, risk), overflowed) in self.fleet.hosts.iter().zip(stated).zip(overflowed) {
            if let Some(risk) = risk.filter(|_| host.power == Power::On) {
                self.score.add_forecast(risk.after, overflowed);
            }
        }
    }

    fn schedule(&mut self, steps: Vec<Step>) {
        let now = self.fleet.now.as_second() as f64;
        let mut up = vec![now; self.fleet.hosts.len()];
        let mut clock = now;
        for step in steps {
            let done = match step {
                Step::Wake { host, .. } => {
                    self.fleet.hosts[host].power = Power::Booting;
                    up[host] += self.fleet.hosts[host].boot_minutes * 60.0;
                    self.pending.push_back((up[host], step));
                    continue;
                }
                Step::Place { host, .. } => up[host],
                Step::Move(ref moved) => clock.max(up[moved.to]) + self.settings.move_minutes * 60.0,
                Step::Sleep { .. } => up.iter().copied().fold(now, f64::max),
            };
            clock = clock.max(done);
            self.pending.push_back((clock, step));
        }
        self.pending.make_contiguous().sort_by(|a, b| a.0.total_cmp(&b.0));
    }

    /// Completes the steps that hold for most of the sample that follows the one at `after`.
    fn complete_steps(&mut self, after: usize, outlook: &Outlook) {
        self.fleet.now = self.grid.time(after);
        let midway = self.fleet.now.as_second() as f64 + f64::from(self.grid.step_seconds()) / 2.0;
        while let Some((_, step)) = self.pending.pop_front_if(|(done, _)| *done < midway) {
            if let Step::Place { vm, host } | Step::Move(Move { vm, to: host, .. }) = step {
                if self.fleet.vms[vm].location == Location::Absent {
                    continue;
                }
                self.score.placements.push(Placement { after, vm, host });
            }
            match &step {
                Step::Move(moved) => self.score.add_move(outlook.present(moved.vm) > ACTIVE_MILLICORES),
                Step::Wake { .. } => self.score.wakes += 1,
                _ => {}
            }
            self.fleet.apply(&step);
        }
    }
}
