//! The classic algorithm (Hammer et al., section 4): expand while a host is above the limit; in a round with no
//! expansion, merge the least loaded host into the others.

use super::bundle::BundleId;
use super::{Budget, Search};
use crate::policy::Order;
use crate::{GuestId, HostId, PowerState, Reason, Violation};

/// Small enough that load only decides between guests of equal memory.
const TIE_BREAK: f64 = 1e-12;

impl Search<'_> {
    pub(super) fn expand_or_merge(&mut self, order: Order, merges_all: bool) {
        let mark = self.draft.mark();
        for host in self.serving() {
            if self.is_overloaded(host) {
                self.expand(host, order);
            }
        }
        let mut hosts = self.serving();
        hosts.retain(|&host| !self.draft.placement.guests[host].is_empty() && self.leavers(host).is_ok());
        // Many hosts have no risk at all, and then the load decides.
        hosts.sort_by_cached_key(|&host| {
            (self.draft.scores[host].level.to_bits(), self.draft.present(&self.draft.placement.guests[host]))
        });
        if !merges_all {
            hosts.truncate(usize::from(self.draft.shifts_since(mark).next().is_none()));
        }
        for host in hosts {
            match self.attempt_in_parts(Budget::Window, |search| search.merge(host, order)) {
                Err(blocker) => self.blockers[host] = Some(blocker),
                Ok(true) if self.snapshot.fleet.rules.packing_pause_minutes == 0.0 => {}
                Ok(_) => break,
            }
        }
    }

    fn expand(&mut self, host: HostId, order: Order) {
        for bundle in self.in_order(self.draft.bundles_on(host), order) {
            if self.is_overloaded(host) {
                // A guest that may not move, or that fits nowhere, stays, and the next is tried.
                self.rehouse(bundle, Reason::Overload).ok();
            }
        }
    }

    fn merge(&mut self, host: HostId, order: Order) -> Result<(), Violation> {
        for bundle in self.in_order(self.may_empty(host)?, order) {
            let target = self.target(bundle)?;
            self.draft.shift(bundle, target.host, Reason::Consolidation);
        }
        self.draft.may_close(host)?;
        self.draft.switch(host, PowerState::Asleep, Reason::Consolidation);
        Ok(())
    }

    fn in_order(&self, bundles: Vec<BundleId>, order: Order) -> Vec<BundleId> {
        let snapshot = self.snapshot;
        let outlook = self.snapshot.outlook;
        let block =
            if snapshot.settings.policy.needs_models() { outlook.layout.rounded } else { outlook.layout.present };
        let expected = |guest: GuestId| {
            outlook.row(guest)[block.columns()].iter().map(|&load| i64::from(load)).sum::<i64>() as f64
        };
        // Where memory is equal or unknown, the busiest guest goes first: one move then does the most.
        let rank = |&guest: &GuestId| match order {
            Order::Largest => -expected(guest),
            Order::Smallest => expected(guest),
            Order::MostActive => -f64::from(outlook.active[guest]),
            Order::LeastActive => f64::from(outlook.active[guest]),
            Order::LeastMemory => snapshot.fleet.guests[guest].memory_gib - expected(guest) * TIE_BREAK,
        };
        let mut ranked: Vec<(f64, BundleId)> =
            bundles.into_iter().map(|bundle| (self.draft.guests(bundle).iter().map(rank).sum(), bundle)).collect();
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        ranked.into_iter().map(|(_, bundle)| bundle).collect()
    }
}
