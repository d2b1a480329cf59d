//! A small cluster with a made-up history, built line by line.

use jiff::tz::TimeZone;
use plimsoll_core::model::{Emission, Model, Noise, Parameters, Rhythm, STATES};
use plimsoll_core::units::Cores;
use plimsoll_data::cluster::{HostSpec, VmSpec};
use plimsoll_data::{Cluster, Grid, Trace, Vm};
use plimsoll_model::{Fitted, Kind, Models, Outcome};
use plimsoll_plan::{
    Fleet, History, Outlook, Picture, Plan, Policy, Replay, Score, Settings, Snapshot, Status, Step, plan,
};

pub(crate) const DAY: usize = 288;

#[derive(Clone)]
pub(crate) struct Scene {
    pub(crate) cluster: Cluster,
    pub(crate) grid: Grid,
    pub(crate) histories: Vec<Vm>,
    pub(crate) models: Models,
}

/// A one-state model of `ln(cores + 1)`.
pub(crate) fn model(emission: Emission) -> Model {
    let mut emissions = [[Emission::UNUSED; STATES]; STATES];
    emissions[0][0] = emission;
    let (cap, rhythm) = (Cores::saturating(64.0), Rhythm::Constant(Default::default()));
    let (noise, adaptive) = (Noise::Normal, Default::default());
    let parameters = Parameters { states: 1, offset: 1.0, cap, level_rate: 0.0, noise, adaptive, emissions, rhythm };
    parameters.try_into().unwrap()
}

/// Moves take no time, and every shortcut is checked.
pub(crate) fn under(policy: impl Policy + 'static) -> Settings {
    Settings { move_minutes: Some(0.0), verifies: true, ..Settings::under(policy) }
}

/// A number in [0, 1) that looks random, and depends only on its arguments.
pub(crate) fn noise(stream: usize, index: usize) -> f32 {
    let mut bits = ((stream as u64) << 32 | index as u64).wrapping_add(1);
    for _ in 0..3 {
        bits = (bits ^ (bits >> 31)).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    }
    (bits >> 40) as f32 / (1 << 24) as f32
}

impl Scene {
    /// No spare host, and `days` of history that start at midnight on a Monday.
    pub(crate) fn of_days(days: usize) -> Self {
        Self::on(Grid::starting("2026-03-02T00:00:00Z".parse().unwrap(), 300, days * DAY + 1).unwrap())
    }

    pub(crate) fn on(grid: Grid) -> Self {
        let models = Models::new(Kind::Ar1, grid.step_seconds(), &TimeZone::UTC);
        Self { cluster: Cluster { spare_hosts: 0, ..Cluster::default() }, grid, histories: Vec::new(), models }
    }

    /// Adds a host that boots at once. The first is `h0`.
    pub(crate) fn host(&mut self, cores: f64) -> &mut HostSpec {
        let spec = HostSpec::new(format!("h{}", self.cluster.hosts.len()), cores);
        self.cluster.hosts.push_mut(HostSpec { boot_minutes: Some(0.0), ..spec })
    }

    /// Adds a VM whose model expects the last sample again. The first is `v0`.
    pub(crate) fn vm(&mut self, host: Option<usize>, vcpus: u32, load: impl Fn(usize) -> f32) -> &mut VmSpec {
        let name = format!("v{}", self.cluster.vms.len());
        self.histories.push(Vm::new(&name, (0..self.grid.len()).map(load).collect()));
        self.set_model(&name, model(Emission { c: 0.0, a: 1.0, b: 0.0, s: 1e-5 }));
        self.cluster.vms.push_mut(VmSpec { host: host.map(|host| format!("h{host}")), ..VmSpec::new(name, vcpus) })
    }

    pub(crate) fn steady(&mut self, host: usize, cores: f32) -> &mut VmSpec {
        self.vm(Some(host), cores.ceil() as u32, |_| cores)
    }

    pub(crate) fn set_model(&mut self, name: &str, model: Model) {
        let fitted =
            Fitted { outcome: Outcome::Converged, samples: 0, convergence: None, intervals: Vec::new(), model };
        self.models.vms.insert(name.to_owned(), fitted);
    }

    pub(crate) fn trace(&self) -> Trace {
        Trace::new(self.grid, self.histories.clone()).unwrap()
    }

    pub(crate) fn picture(&self) -> Picture {
        Picture::of_file(&self.cluster, self.grid.time(self.grid.len() - 1))
    }

    pub(crate) fn fleet(&self) -> Fleet {
        self.picture().fleet
    }

    /// The cluster at the last sample.
    pub(crate) fn status(&self) -> Status {
        self.picture().status
    }

    pub(crate) fn outlook(&self, status: &Status, settings: &Settings) -> Outlook {
        let trace = self.trace();
        Outlook::new(&History::of_usage(&trace, &self.cluster, 0, Some(&self.models)), &self.fleet(), status, settings)
            .unwrap()
    }

    pub(crate) fn ask<T>(&self, status: &Status, settings: &Settings, ask: impl FnOnce(&Snapshot) -> T) -> T {
        ask(&Snapshot::new(&self.fleet(), status, &self.outlook(status, settings), settings))
    }

    pub(crate) fn plan_for(&self, status: &Status, settings: &Settings) -> Plan {
        self.ask(status, settings, plan)
    }

    /// The sentences for what keeps hosts on, and for the rules that stay broken.
    pub(crate) fn words(&self, status: &Status) -> (Vec<String>, Vec<String>) {
        self.ask(status, &Settings::default(), |snapshot| {
            let plan = plan(snapshot);
            let blockers = plan.blockers.iter().map(|(_, blocker)| blocker.words(snapshot)).collect();
            (blockers, plan.unmet.iter().map(|unmet| unmet.words(snapshot)).collect())
        })
    }

    /// Where things stand after `plan`.
    pub(crate) fn after(&self, plan: &Plan) -> Status {
        let mut status = self.status();
        plan.steps.iter().for_each(|step| status.apply(step));
        status
    }

    pub(crate) fn plan(&self) -> Plan {
        self.plan_for(&self.status(), &Settings { verifies: self.histories.len() < 100, ..Settings::default() })
    }

    pub(crate) fn replay(&self, from: usize, settings: &[Settings]) -> Vec<Score> {
        let (trace, mut models) = (self.trace(), Some(self.models.clone()));
        Replay::new(&trace, &self.cluster, from, 15).unwrap().run(settings, |_| models.take()).unwrap()
    }
}

pub(crate) fn sleepers(plan: &Plan) -> Vec<usize> {
    plan.steps.iter().filter_map(|step| if let Step::Sleep { host } = *step { Some(host.0) } else { None }).collect()
}

/// Each move as the guest and its target.
pub(crate) fn moves(plan: &Plan) -> Vec<(usize, usize)> {
    plan.moves().map(|moved| (moved.guest.0, moved.to.0)).collect()
}

/// The number of guests on each host.
pub(crate) fn counts(status: &Status) -> Vec<usize> {
    status
        .hosts
        .ids()
        .map(|host| status.guests.iter().filter(|guest| guest.location.host() == Some(host)).count())
        .collect()
}
