//! What `evaluate` needs of a placement: each host's load, and the risks that `plimsoll risk` states by default.

use anyhow::Result;
use plimsoll_data::{Cluster, Occupancy, Trace};
use plimsoll_model::contention::Selection;
use plimsoll_model::evaluate::{HostLoad, Trial};
use plimsoll_model::{Models, cohorts};
use rayon::prelude::*;

use super::{RiskReplay, Tenancy, tenancies};
use crate::link::Settings;

/// The hosts that ever ran a VM of the trace.
pub struct PlacedHistory<'a> {
    demand: &'a Trace,
    trial: Trial<'a>,
    tenancies: Vec<Tenancy<'a>>,
}

impl<'a> PlacedHistory<'a> {
    /// None if no VM is on a host of the cluster.
    pub fn new(
        demand: &'a Trace,
        cluster: &'a Cluster,
        occupancy: &'a Occupancy<'a>,
        trial: Trial<'a>,
    ) -> Option<Self> {
        let (mut tenancies, _) = tenancies(demand, cluster, occupancy);
        tenancies.retain(|tenancy| !tenancy.vms.is_empty());
        (!tenancies.is_empty()).then_some(Self { demand, trial, tenancies })
    }

    /// How many hosts there are.
    pub fn hosts(&self) -> usize {
        self.tenancies.len()
    }

    /// A VM's last sample stands in during a gap. The load is unknown while a VM is stale, or none is measured.
    pub fn loads(&self) -> Vec<HostLoad> {
        let of_host = |tenancy: &Tenancy<'_>| {
            let mut sums = vec![(0.0, false); self.trial.moments.len()];
            for &at in &tenancy.vms {
                let usage = &self.demand.vms()[at].usage;
                for (index, ((sum, measured), load)) in sums.iter_mut().zip(self.trial.held(usage)).enumerate() {
                    if tenancy.holds(at, index) {
                        *sum += f64::from(load);
                        *measured |= !usage[index].is_nan();
                    }
                }
            }
            let loads = sums.into_iter().map(|(sum, measured)| if measured { sum as f32 } else { f32::NAN });
            HostLoad { cores: tenancy.host.capacity() as f32, loads: loads.collect() }
        };
        self.tenancies.par_iter().map(of_host).collect()
    }

    /// By host, the corrected risk at each of the trial's decisions. `progress` is called after each host.
    pub fn risks(&self, models: &Models, progress: &(dyn Fn() + Sync)) -> Result<Vec<Vec<Option<f32>>>> {
        let Trial { moments, from, every, horizon, stale_steps, seed } = self.trial;
        let history: Vec<_> = self.demand.vms().iter().map(|vm| &vm.usage[..from]).collect();
        let settings = |cores| {
            Settings::new(cores).with_horizon(horizon as u8).with_seed(seed).with_stale_steps(stale_steps as u32)
        };
        let replay = RiskReplay {
            demand: self.demand,
            measured: None,
            moments,
            models,
            cohorts: &cohorts(&history),
            regressors: &Selection::default(),
            settings: &settings,
            from,
            every,
            progress: &|| (),
        };
        let of_host = |tenancy| {
            let rows = replay.run(tenancy, None)?.into_iter().take(self.trial.decisions().len());
            progress();
            Ok(rows.map(|row| row.risk.ok().map(|risk| risk.corrected().get())).collect())
        };
        self.tenancies.par_iter().map(of_host).collect()
    }
}
