//! Replays a host whose agent has fallen silent: its board has a model of the whole host from the history before the
//! first row, and from then on sees only the load that the host's cores could serve.

use plimsoll_core::link::Pace;
use plimsoll_core::units::{Cores, Moment};
use plimsoll_data::Trace;
use plimsoll_model::{History, Kind, Outcome, fit_vm};

use super::{HostRisk, Tenancy, describe};
use crate::link::{Answer, Settings, Twin, WHOLE_HOST_ID, summed};

/// What every host's replay shares.
pub struct BoardReplay<'a> {
    pub demand: &'a Trace,
    pub moments: &'a [Moment],
    pub settings: &'a (dyn Fn(Cores) -> Settings + Sync),
    pub seed: u64,
    /// The index of the first row, and the steps between rows.
    pub from: usize,
    pub every: usize,
}

impl BoardReplay<'_> {
    /// The VMs' summed demand in every step.
    pub fn load(&self, tenancy: &Tenancy<'_>) -> Vec<f32> {
        let of_vm = |&at: &usize| {
            let samples = self.demand.vms()[at].usage.iter().enumerate();
            samples.map(move |(index, &sample)| tenancy.holds(at, index).then_some(sample))
        };
        summed(self.moments.len(), tenancy.vms.iter().map(of_vm))
    }

    /// What the host would have said at the end of a step.
    pub fn pace(&self, tenancy: &Tenancy<'_>, index: usize) -> Pace {
        let cpus = Cores::saturating(tenancy.host.capacity() as f32);
        Pace { moment: self.moments[index], settings: (self.settings)(cpus), cpus, own_load: Cores::ZERO }
    }

    /// The board's watch just before the first row. None if the history until then gives no model.
    pub fn twin(&self, tenancy: &Tenancy<'_>, load: &[f32]) -> Option<Twin> {
        let last = self.from.checked_sub(1)?;
        let vcpus = self.present(tenancy, last).map(|at| self.demand.vms()[at].vcpus_at(last)).sum();
        let history = History { samples: &load[..self.from], moments: &self.moments[..self.from], vcpus };
        let fitted = fit_vm(WHOLE_HOST_ID, &history, Kind::Default, self.seed).fitted;
        let is_fitted = matches!(fitted.outcome, Outcome::Converged | Outcome::Unconverged | Outcome::Constant);
        is_fitted.then(|| Twin::new(fitted.model, &history, self.pace(tenancy, last)))
    }

    /// One host's rows.
    pub fn run(&self, tenancy: &Tenancy<'_>) -> Vec<HostRisk> {
        let load = self.load(tenancy);
        let mut twin = self.twin(tenancy, &load);
        let step = |index: usize| {
            let pace = self.pace(tenancy, index);
            let demand: Option<Cores> = load[index].try_into().ok();
            let risk = match (twin.as_mut().map(|twin| twin.step(pace, demand).answer), tenancy.unmeasured.first()) {
                (_, Some(name)) => Err(format!("{name} has no samples")),
                (None, _) => Err("the history before this gives no model of the whole host".into()),
                (Some(Answer::Known(risk)), _) => Ok(risk),
                (Some(other), _) => Err(describe(other)),
            };
            let load = demand.map(|demand| demand.get().min(pace.cpus.get()));
            HostRisk { risk, vms: self.present(tenancy, index).count(), load, ready: None }
        };
        // Every step is taken, however seldom rows are wanted.
        let steps: Vec<_> = (self.from..self.moments.len()).map(step).collect();
        steps.into_iter().step_by(self.every).collect()
    }

    fn present(&self, tenancy: &Tenancy<'_>, index: usize) -> impl Iterator<Item = usize> {
        tenancy.vms.iter().copied().filter(move |&at| tenancy.holds(at, index))
    }
}
