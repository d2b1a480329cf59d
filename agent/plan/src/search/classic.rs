//! The classic algorithm (Hammer et al., section 4): expand while a host is above the limit; in a round with no
//! expansion, merge the least loaded host into the others.

use super::Search;
use crate::{Order, Policy, Power, Reason, Violation};

impl Search<'_> {
    pub(super) fn expand_or_merge(&mut self, order: Order) {
        let mark = self.board.mark();
        for host in self.board.ledger.serving().collect::<Vec<_>>() {
            if self.is_overloaded(host) {
                self.expand(host, order);
            }
        }
        let mut hosts: Vec<usize> = self.board.ledger.serving().collect();
        hosts.retain(|&host| !self.board.ledger.guests[host].is_empty() && self.leavers(host).is_ok());
        hosts.sort_by_cached_key(|&host| self.fullness(host));
        // CloudSim goes on to every other host, and does so in every round.
        if !matches!(self.board.settings.policy, Policy::CloudSim(_)) {
            hosts.truncate(usize::from(self.board.shifts_since(mark).next().is_none()));
        }
        for host in hosts {
            let mark = self.board.mark();
            if let Err(blocker) = self.merge(host, order) {
                self.board.rewind(mark);
                self.blockers[host] = Some(blocker);
            }
        }
    }

    /// A host's level and, since many hosts have no risk at all, then its load.
    fn fullness(&self, host: usize) -> (u32, i64) {
        (self.board.readings[host].level.to_bits(), self.board.present_on(host))
    }

    fn expand(&mut self, host: usize, order: Order) {
        for unit in self.in_order(self.board.units_on(host), order) {
            if self.is_overloaded(host) {
                // A VM that may not move, or that fits nowhere, stays, and the next is tried.
                self.rehouse(unit, Reason::Overload).ok();
            }
        }
    }

    fn merge(&mut self, host: usize, order: Order) -> Result<(), Violation> {
        for unit in self.in_order(self.leavers(host)?, order) {
            let vm = self.board.units[unit].vms[0];
            let target = self.target(unit).map_err(|rule| self.board.ledger.why_stays(vm, rule))?;
            self.board.shift(unit, target.host, Reason::Consolidation);
        }
        self.board.may_close(host).map_err(|rule| self.board.ledger.why_on(host, rule))?;
        self.board.switch(host, Power::Asleep, Reason::Consolidation);
        Ok(())
    }

    fn in_order(&self, units: Vec<usize>, order: Order) -> Vec<usize> {
        let (board, outlook) = (&self.board, self.board.outlook);
        let expected = |vm: usize| {
            let block =
                if board.settings.policy.needs_models() { outlook.layout.rounded } else { outlook.layout.present };
            outlook.row(vm)[block.columns()].iter().map(|&load| i64::from(load)).sum::<i64>() as f64
        };
        // Where memory is equal or unknown, the busiest VM goes first: one move then does the most.
        let rank = |vm: usize| match order {
            Order::Largest => -expected(vm),
            Order::Smallest => expected(vm),
            Order::MostActive => -f64::from(outlook.active[vm]),
            Order::LeastActive => f64::from(outlook.active[vm]),
            Order::LeastMemory => board.fleet.vms[vm].memory_gib - expected(vm) * 1e-12,
        };
        let rank = |unit: usize| (board.units[unit].vms.iter().map(|&vm| rank(vm)).sum::<f64>(), unit);
        let mut ranked: Vec<(f64, usize)> = units.into_iter().map(rank).collect();
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        ranked.into_iter().map(|(_, unit)| unit).collect()
    }
}
