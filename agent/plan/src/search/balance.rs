//! The usual balancer: while the fullest and the emptiest host differ by more than a threshold, in present load or in
//! memory, it moves the guest that brings them closest together.

use super::Search;
use crate::HostId;

impl Search<'_> {
    pub(super) fn balance(&mut self, imbalance: f32) {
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
}
