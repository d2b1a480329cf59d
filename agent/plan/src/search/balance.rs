//! The balancers, which go by the present load and by memory, and know no forecast.

use super::Search;
use crate::policy::Proxmox;
use crate::{GuestId, HostId, Reason};

impl Search<'_> {
    /// While the fullest and the emptiest host differ by more than `imbalance`, moves the guest that brings them closest.
    pub(super) fn close_gaps(&mut self, imbalance: f32) {
        // Memory first, so that the load has the last word.
        for resource in [1, 0] {
            loop {
                let share = |host: HostId| self.shares(&self.draft.placement.guests[host], host)[resource];
                let mut hosts: Vec<(f32, HostId)> =
                    self.serving().into_iter().map(|host| (share(host), host)).collect();
                hosts.sort_by(|a, b| a.0.total_cmp(&b.0));
                let Some(&(most, fullest)) = hosts.last() else { return };
                let mut emptier = hosts.into_iter().take_while(|&(share, _)| most - share > imbalance);
                if !emptier.any(|(_, host)| self.even_out(fullest, host, Some(resource))) {
                    break;
                }
            }
        }
    }

    /// See [`Proxmox`]. It obeys the rules, but does not ask whether a target has the CPU.
    pub(super) fn lower_variation(&mut self, Proxmox { threshold, margin }: Proxmox) {
        let hosts = self.serving();
        let load = |[cpu, memory]: [f32; 2]| f64::from(cpu.min(1.0) + memory) / 2.0;
        let count = hosts.len() as f64;
        let imbalance =
            |[sum, squares]: [f64; 2]| ((count * squares / (sum * sum) - 1.0).max(0.0) / (count - 1.0)).sqrt();
        while self.may_choose {
            let shares =
                Vec::from_iter(hosts.iter().map(|&host| self.shares(&self.draft.placement.guests[host], host)));
            let sums = [1, 2].map(|power| shares.iter().map(|&share| load(share).powi(power)).sum::<f64>());
            if hosts.len() < 2 || sums[0] == 0.0 || imbalance(sums) <= threshold.into() {
                return;
            }
            let changed = |[sum, squares]: [f64; 2], at: usize, guests: &[GuestId], sign: f32| {
                let [cpu, memory] = self.shares(guests, hosts[at]);
                let [old, new] = [shares[at], [shares[at][0] + sign * cpu, shares[at][1] + sign * memory]].map(load);
                [sum - old + new, squares - old * old + new * new]
            };
            let mut best = (imbalance(sums) * f64::from(1.0 - margin), None);
            for (from, bundle) in
                (0..hosts.len()).flat_map(|at| self.draft.bundles_on(hosts[at]).into_iter().map(move |it| (at, it)))
            {
                let guests = self.draft.guests(bundle);
                let without = changed(sums, from, guests, -1.0);
                for to in (0..hosts.len()).filter(|&to| to != from) {
                    let after = imbalance(changed(without, to, guests, 1.0));
                    if after < best.0
                        && self.draft.may_shift(bundle).is_ok()
                        && self.draft.placement.admits(hosts[to], guests).is_ok()
                    {
                        best = (after, Some((bundle, hosts[to])));
                    }
                }
            }
            let Some((bundle, to)) = best.1 else { return };
            self.draft.shift(bundle, to, Reason::Sharing);
        }
    }
}
