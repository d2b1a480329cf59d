//! Ready for a placement that does not exist yet. It has no lagged Ready, so it is predicted from load alone, by a
//! curve learned from all history of the hosts of the same size.

use std::collections::BTreeMap;

use plimsoll_core::contention::{Predictor, Ready, Regressor, Regressors};
use plimsoll_core::units::Cores;
use plimsoll_data::{Cluster, Trace};

use crate::contention::hosts::Hosts;
use crate::contention::learner::{LEAST_ROWS, LEAST_STEPS};
use crate::contention::moments::Moments;

/// A [`Curve`] for each size of host on which Ready was measured. The default has none.
#[derive(Clone, Debug, Default)]
pub struct Placements {
    by_millicores: BTreeMap<i32, Curve>,
}

fn size(host_cores: f64) -> i32 {
    Cores::saturating(host_cores as f32).millicores()
}

impl Placements {
    /// Learns from the samples before index `end`, on the hosts that `cluster` lists. `trace` must hold usage.
    pub fn learn(trace: &Trace, cluster: &Cluster, end: usize) -> Self {
        if !trace.has_ready() {
            return Self::default();
        }
        let mut hosts = Hosts::new(trace, Some(cluster));
        let size_of =
            |name: &&str| cluster.hosts.iter().find(|host| host.name == *name).map(|host| size(host.capacity()));
        let sizes: Vec<_> = hosts.names().iter().map(size_of).collect();
        let mut evidence = BTreeMap::<i32, Evidence>::new();
        for index in 0..end.min(trace.grid().len()) {
            hosts.advance(index);
            for (vms, size) in hosts.members().iter().zip(&sizes) {
                // A step in which any VM went unmeasured would understate the host's load.
                let usage: Option<f32> = vms.iter().map(|(_, reading)| reading.usage().map(Cores::get)).sum();
                let (Some(size), Some(host_usage)) = (*size, usage.map(Cores::saturating)) else { continue };
                let rows = vms.iter().filter_map(|(_, vm)| {
                    Some((Regressors::of_load(vm.vcpus(), vm.usage()?, host_usage), vm.ready()?))
                });
                evidence.entry(size).or_default().add_step(rows);
            }
        }
        Self { by_millicores: evidence.into_iter().filter_map(|(size, seen)| Some((size, seen.fit()?))).collect() }
    }

    /// Whether there was no Ready to learn from.
    pub fn is_empty(&self) -> bool {
        self.by_millicores.is_empty()
    }

    /// The curve for a host with these `cores`. Queues behave differently on another size, so none is borrowed.
    pub fn curve(&self, host_cores: f64) -> Option<&Curve> {
        self.by_millicores.get(&size(host_cores))
    }

    /// The highest Ready among `vms`, each given as its vCPUs and load, if they shared a host with these `cores`.
    ///
    /// `None` is *unavailable*: no VM, no Ready from this size of host, or a load above any that was seen on it.
    pub fn worst(&self, host_cores: f64, vms: impl Iterator<Item = (u32, f32)> + Clone) -> Option<Ready> {
        let curve = self.curve(host_cores)?;
        let host_load = vms.clone().map(|(_, load)| load).sum();
        let mut each = vms.map(|(vcpus, load)| curve.ready(vcpus, load, host_load));
        let first = each.next()??;
        each.try_fold(first, |worst, ready| ready.map(|ready| if ready > worst { ready } else { worst }))
    }
}

/// Ready against load on one size of host. It never falls as load rises.
#[derive(Clone, Copy, Debug)]
pub struct Curve {
    predictor: Predictor,
    highest: Highest,
}

/// The most that was seen of each regressor of a [`Curve`].
#[derive(Clone, Copy, Debug, Default)]
struct Highest {
    host_usage: f32,
    queue: f32,
}

impl Curve {
    /// The Ready of a VM with `load` cores, on a host whose VMs sum to `host_load`; none above the loads seen.
    pub fn ready(&self, vcpus: u32, load: f32, host_load: f32) -> Option<Ready> {
        let regressors = Regressors::of_load(vcpus, Cores::saturating(load), Cores::saturating(host_load));
        // The same loads summed in another order must not fall outside.
        let seen = |regressor, highest: f32| regressors.get(regressor) <= highest * 1.0001;
        let within = seen(Regressor::HostUsage, self.highest.host_usage) && seen(Regressor::Queue, self.highest.queue);
        within.then(|| self.predictor.apply(&regressors))
    }
}

#[derive(Default)]
struct Evidence {
    moments: Moments,
    steps: usize,
    highest: Highest,
}

impl Evidence {
    fn add_step(&mut self, rows: impl Iterator<Item = (Regressors, Ready)>) {
        let before = self.moments.rows();
        for (regressors, ready) in rows {
            self.moments.push(&regressors, ready);
            self.highest.host_usage = self.highest.host_usage.max(regressors.get(Regressor::HostUsage));
            self.highest.queue = self.highest.queue.max(regressors.get(Regressor::Queue));
        }
        self.steps += usize::from(self.moments.rows() > before);
    }

    fn fit(&self) -> Option<Curve> {
        use Regressor::{Pressure, Queue};
        if self.steps < LEAST_STEPS || self.moments.rows() < LEAST_ROWS {
            return None;
        }
        // A negative weight would promise less waiting on a fuller host, and a planner would take it at its word.
        let rises = |predictor: &Predictor| predictor.weight(Queue) >= 0.0 && predictor.weight(Pressure) >= 0.0;
        let choices: [&[Regressor]; 4] = [&[Queue, Pressure], &[Queue], &[Pressure], &[]];
        let predictor = choices.into_iter().filter_map(|regressors| self.moments.fit(regressors)).find(rises)?;
        Some(Curve { predictor, highest: self.highest })
    }
}
