//! What hosts must provide for each VM of a case: its demand in cores of one speed, and its peak of memory.

use std::collections::BTreeMap;

use plimsoll_data::evidence::highest;

use super::{Case, SizingError};
use crate::policy::Static;
use crate::{Fleet, History, Outlook, Settings, Status};

impl Case {
    /// Puts what hosts must provide for in place of what was measured. `positions` are the VMs' in the evidence.
    pub(super) fn provide_for(&mut self, positions: &[Option<usize>]) {
        let mut clusters = BTreeMap::<Option<String>, (Vec<usize>, Vec<usize>)>::new();
        for (vm, position) in positions.iter().enumerate().filter_map(|(vm, position)| Some((vm, (*position)?))) {
            clusters.entry(self.cluster.vms[vm].cluster.clone()).or_default().extend([(vm, position)]);
        }
        for (vms, positions) in clusters.into_values() {
            for ((vm, &position), mut loads) in vms.into_iter().zip(&positions).zip(self.evidence.loads(&positions)) {
                let worths = self.worths(vm, position);
                let history = &mut self.histories[vm];
                let mut hidden = 0.0;
                for (index, (load, worth)) in loads.iter_mut().zip(worths).enumerate() {
                    hidden += f64::from((*load - history.usage[index]).max(0.0) * worth);
                    *load *= worth;
                }
                self.notes[vm].hidden = hidden / loads.len() as f64;
                history.usage = loads;
            }
        }
    }

    /// For each sample of a VM, what a core was worth on the host that it was measured on.
    fn worths(&self, vm: usize, position: usize) -> Vec<f32> {
        let worth = |host: &String| self.cluster.host(host).map(|host| host.worth.unwrap_or(1.0) as f32);
        let stays = self.evidence.trace().vms()[position].host.changes();
        let first = stays.first().map(|(_, host)| host).or(self.cluster.vms[vm].host.as_ref());
        let mut worths = vec![first.and_then(worth).unwrap_or(1.0); self.grid.len()];
        for (from, host) in stays.iter().filter(|(from, _)| *from < self.grid.len()) {
            worths[*from..].fill(worth(host).unwrap_or(1.0));
        }
        worths
    }

    /// Takes a VM with no sample to be as busy for each vCPU as the others.
    pub(super) fn assume_the_unmeasured(&mut self) -> Result<(), SizingError> {
        let vms = self.histories.iter_mut().zip(&self.cluster.vms);
        let (measured, unmeasured): (Vec<_>, Vec<_>) = vms.partition(|(vm, _)| vm.lifetime().is_some());
        if measured.is_empty() {
            return Err(SizingError::NoMatch);
        }
        let vcpus: f32 = measured.iter().map(|(_, spec)| spec.vcpus as f32).sum();
        let mut total = vec![0.0; self.grid.len()];
        for (vm, _) in measured {
            total.iter_mut().zip(&vm.usage).for_each(|(total, load)| *total += load);
        }
        for (vm, spec) in unmeasured {
            vm.usage = total.iter().map(|total| (total / vcpus).min(1.0) * spec.vcpus as f32).collect();
        }
        Ok(())
    }

    /// Each VM's highest used memory in all the history, where the planner would let overcommit rest on that figure.
    pub(super) fn note_memory_peaks(&mut self, positions: &[Option<usize>]) -> Result<(), SizingError> {
        if self.cluster.rules.memory_overcommit <= 1.0 {
            return Ok(());
        }
        let trace = self.trace()?;
        let mut fleet = Fleet::new(&self.cluster);
        fleet.rules.ready_limit = None;
        let history = History::of_usage(&trace, &self.cluster, self.grid.len(), None);
        let status = Status { now: self.grid.time(self.grid.len() - 1), ..self.status.clone() };
        let outlook = Outlook::new(&history, &fleet, &status, &Settings::under(Static));
        let outlook = outlook.map_err(|error| SizingError::Replay(error.to_string()))?;
        for (vm, load) in outlook.loads.iter().enumerate() {
            let is_fit = positions[vm].is_some_and(|position| self.evidence.shows_memory(position));
            let ever = self.histories[vm].memory_used().map_or(0.0, highest);
            self.notes[vm].memory_peak = load.memory_peak_gib.filter(|_| is_fit).map(|peak| peak.max(ever));
        }
        Ok(())
    }
}
