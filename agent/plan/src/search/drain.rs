//! Consolidation under the priced search: a host is emptied, entirely or not at all, if the hours that it will stay
//! off are worth more than the moves and the unmet demand that they bring.

use super::Search;
use crate::gauge::Reading;
use crate::weights::{SPANS, span_hours};
use crate::{Power, Reason, Rule, Violation};

/// A host that a third of the coming hours would miss is not worth emptying at all.
const RETURN_WEIGHT: f32 = 3.0;
/// A crowded host has more than this many times the average number of VMs.
const CROWD: usize = 3;

/// What a drain has cost so far, in host-hours.
#[derive(Clone, Copy)]
struct Bill {
    moves: f32,
    near: f32,
    far: f32,
    needed_soon: f32,
    unrelieved: [f32; SPANS],
    /// Whether it may count on the longest span.
    may_last: bool,
}

impl Search<'_> {
    /// Empties every host that is worth it, the most rewarding first.
    pub(super) fn drain(&mut self) {
        let mut worthwhile = Vec::new();
        for host in self.board.ledger.serving().collect::<Vec<_>>() {
            let mark = self.board.mark();
            match self.empty(host) {
                Ok(bill) => worthwhile.push((self.gain(host, bill), host)),
                Err(blocker) => self.blockers[host] = Some(blocker),
            }
            self.board.rewind(mark);
        }
        worthwhile.sort_by(|a, b| b.0.total_cmp(&a.0));
        for (_, host) in worthwhile {
            let (mark, before) = (self.board.mark(), self.board.readings.clone());
            let verdict = self.empty(host).and_then(|mut bill| {
                let confirmed = self.board.may_close(host).and_then(|()| self.confirm(mark, &before));
                bill.near += confirmed.map_err(|rule| self.board.ledger.why_on(host, rule))?;
                if self.gain(host, bill) > 0.0 { Ok(()) } else { Err(self.board.ledger.why_on(host, Rule::Cost)) }
            });
            match verdict {
                Ok(()) => self.board.switch(host, Power::Asleep, Reason::Consolidation),
                Err(blocker) => {
                    self.board.rewind(mark);
                    self.blockers[host] = Some(blocker);
                }
            }
        }
    }

    /// Whether emptying a host may count on the longest span. Where load comes and goes, the host that gathers the idle
    /// VMs may not: one with a few busy VMs will give the same saving for fewer moves, once they calm down.
    fn may_last(&self, host: usize) -> bool {
        let (board, ledger) = (&self.board, &self.board.ledger);
        let vms: usize = ledger.serving().map(|host| ledger.guests[host].len()).sum();
        let is_crowded = ledger.guests[host].len() * ledger.serving().count() > CROWD * vms;
        !is_crowded || board.placing || ledger.serving().all(|host| board.readings[host].unrelieved[0] == 0.0)
    }

    /// The units on a host, if all of them may leave it.
    pub(super) fn leavers(&self, host: usize) -> Result<Vec<usize>, Violation> {
        let (board, units) = (&self.board, self.board.units_on(host));
        // A VM that can never move says more than one that has just moved.
        let held = units.iter().filter_map(|&unit| board.may_shift(unit).err()).min_by_key(|&(_, rule)| rule);
        if let Some((vm, rule)) = held.filter(|&(_, rule)| rule != Rule::MoveBudget) {
            return Err(board.ledger.why_stays(vm, rule));
        }
        let moves = if board.placing { 0 } else { board.ledger.guests[host].len() };
        board.affords(moves).map_err(|rule| board.ledger.why_on(host, rule))?;
        Ok(units)
    }

    /// Moves every VM off a host, bulkiest first, and stops as soon as that cannot pay.
    fn empty(&mut self, host: usize) -> Result<Bill, Violation> {
        self.board.ledger.may_rest(host).map_err(|rule| self.board.ledger.why_on(host, rule))?;
        let units = self.leavers(host)?;
        self.board.ledger.has_memory_without(host)?;
        let Reading { near, far, needed_soon, unrelieved, .. } = self.board.readings[host];
        let mut bill = Bill {
            moves: units.iter().map(|&unit| self.price(unit)).sum(),
            near: -near,
            far: -far,
            needed_soon: -needed_soon,
            unrelieved: unrelieved.map(|cost| -cost),
            may_last: self.may_last(host),
        };
        for unit in self.board.by_bulk(units) {
            let vm = self.board.units[unit].vms[0];
            let target = self.target(unit).map_err(|rule| self.board.ledger.why_stays(vm, rule))?;
            let (before, after) = (self.board.readings[target.host], self.board.reading_with(target.host, unit, 1));
            bill.near += after.near - before.near;
            bill.far += after.far - before.far;
            bill.needed_soon += after.needed_soon - before.needed_soon;
            bill.unrelieved =
                std::array::from_fn(|span| bill.unrelieved[span] + after.unrelieved[span] - before.unrelieved[span]);
            if self.gain(host, bill) <= 0.0 {
                return Err(self.board.ledger.why_on(host, Rule::Cost));
            }
            self.board.shift(unit, target.host, Reason::Consolidation);
        }
        Ok(bill)
    }

    /// What emptying a host gains. It is expected to stay off for the lookahead, or for a night or for days if summed
    /// history shows that the others would hardly have missed it then: without that, no host with many VMs would ever be emptied.
    fn gain(&self, host: usize, bill: Bill) -> f32 {
        let (prices, rent) = (self.board.settings.prices, self.rents[host]);
        let hours_off = prices.lookahead_hours * (1.0 - RETURN_WEIGHT * bill.needed_soon.max(0.0));
        let brief = rent * hours_off - bill.near - bill.far;
        let net = |(hours, loss): (f32, f32)| hours * (rent - prices.lasting_caution * loss.max(0.0)) - bill.near;
        let spans = span_hours(&prices).into_iter().zip(bill.unrelieved).skip(usize::from(!bill.may_last));
        let lasting = spans.map(net).fold(f32::MIN, f32::max);
        // A drain that the next plan would undo is never lasting.
        let gain = if brief > 0.0 { brief.max(lasting) } else { brief };
        gain - bill.moves
    }
}
