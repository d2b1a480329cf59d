//! Runs a [`Learner`] per host over a trace, as the agents would have run live.

use plimsoll_core::contention::Ready;
use plimsoll_core::units::Cores;
use plimsoll_data::{Cluster, Trace};

use crate::contention::hosts::Hosts;
use crate::contention::{Learner, Selection};

/// Ready for every VM of a trace. It only moves forwards, and reads nothing past the index that it is asked about.
///
/// Answers are indexed as [`Trace::vms`] is; `None` is *unavailable*.
#[derive(Debug)]
pub struct Replay<'a> {
    trace: &'a Trace,
    hosts: Hosts<'a>,
    /// One per host; none at all for a trace without Ready, which then costs nothing.
    learners: Vec<Learner<usize>>,
    /// Per host. One that the cluster file does not list has no limit.
    capacities: Vec<Cores>,
    predicted: Vec<Option<Ready>>,
    next: usize,
}

impl<'a> Replay<'a> {
    /// Starts before the first sample. `trace` must hold usage, not demand.
    pub fn new(trace: &'a Trace, cluster: Option<&'a Cluster>, selection: &Selection) -> Self {
        let hosts = Hosts::new(trace, cluster);
        let count = if trace.has_ready() { hosts.names().len() } else { 0 };
        let learners = vec![Learner::new(trace.grid().step_seconds(), selection); count];
        let capacity = |name: &&str| {
            let listed = cluster.iter().flat_map(|cluster| &cluster.hosts).find(|host| host.name == *name);
            listed.map_or(Cores::MAX, |host| Cores::saturating(host.capacity() as f32))
        };
        let capacities = hosts.names().iter().map(capacity).collect();
        Self { trace, hosts, learners, capacities, predicted: vec![None; trace.vms().len()], next: 0 }
    }

    /// The Ready of the sample at `index`, predicted from its usage and from earlier Ready.
    ///
    /// # Panics
    /// If a later index has been asked about.
    pub fn predict(&mut self, index: usize) -> &[Option<Ready>] {
        assert!(index + 1 >= self.next, "a replay only moves forwards");
        while self.next <= index && !self.learners.is_empty() {
            self.hosts.advance(self.next);
            self.predicted.fill(None);
            for (learner, vms) in self.learners.iter_mut().zip(self.hosts.members()) {
                for ((vm, _), ready) in vms.iter().zip(learner.step(self.trace.grid().slot(self.next), vms)) {
                    self.predicted[*vm] = ready;
                }
            }
            self.next += 1;
        }
        &self.predicted
    }

    /// The Ready in a step after `index` in which each VM has the load that `load` gives for its position.
    ///
    /// # Panics
    /// If a later index has been asked about.
    pub fn forecast(&mut self, index: usize, load: impl Fn(usize) -> Option<Cores>) -> Vec<Option<Ready>> {
        let mut forecast = vec![None; self.predict(index).len()];
        for ((learner, vms), &capacity) in self.learners.iter().zip(self.hosts.members()).zip(&self.capacities) {
            let loads: Vec<_> = vms.iter().map(|&(vm, reading)| (vm, reading.vcpus(), load(vm))).collect();
            for ((vm, _), ready) in vms.iter().zip(learner.forecast(&loads, capacity)) {
                forecast[*vm] = ready;
            }
        }
        forecast
    }
}
