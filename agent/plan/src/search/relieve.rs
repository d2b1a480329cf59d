//! Relief under the priced search: moves that bring a host under the limit, moves that are worth their price, and
//! waking a host when that is the cheaper way.

use super::Search;
use crate::{Power, Reason};

/// How many of a host's VMs are tried on every other host, the most promising first.
const CANDIDATES: usize = 24;
/// How many kinds of sleeping host are tried.
const KINDS: usize = 4;
/// Bringing a host all the way under the limit is worth so many moves.
const URGENCY: f32 = 4.0;

/// What a round of relief achieves. Fewer overloaded hosts come first, whatever the cost.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
struct Outcome {
    overloaded: usize,
    cost: f32,
}

#[derive(Clone, Copy)]
struct Candidate {
    unit: usize,
    to: usize,
    /// The change of both hosts' cost, plus the price of the move.
    cost: f32,
}

impl Search<'_> {
    /// Relieves every host, and wakes hosts for as long as one more gives a better outcome. The moves are
    /// chosen afresh after each wake: with too few hosts, a hundred idle VMs may have stood in for one busy one.
    pub(super) fn relieve(&mut self) {
        let at_stake: f32 = self.board.ledger.serving().map(|host| self.board.readings[host].cost()).sum();
        let (mut mark, mut woken) = (self.board.mark(), Vec::new());
        let mut best = self.relieve_all();
        let mut moves = self.board.rewind(mark);
        loop {
            let paid: f32 = woken.iter().map(|&host| self.opening_cost(host)).sum();
            let reason = if best.overloaded > 0 { Reason::Overload } else { Reason::Precaution };
            let mut kinds = self.kinds_of_closed_host();
            kinds.retain(|&host| best.overloaded > 0 || paid + self.opening_cost(host) - at_stake < best.cost);
            let mut next = None;
            for host in kinds {
                self.board.switch(host, Power::On, reason);
                let opened = self.board.mark();
                let mut outcome = self.relieve_all();
                outcome.cost += paid + self.opening_cost(host);
                let used = woken.iter().chain([&host]).all(|&host| !self.board.ledger.guests[host].is_empty());
                let entries = self.board.rewind(opened);
                self.board.rewind(mark);
                if used && outcome < best {
                    (best, moves, next) = (outcome, entries, Some(host));
                }
            }
            let Some(host) = next else { return self.board.redo(moves) };
            self.board.switch(host, Power::On, reason);
            woken.push(host);
            mark = self.board.mark();
        }
    }

    /// The best closed host of each size. One that some VM is barred from is a kind of its own.
    fn kinds_of_closed_host(&self) -> Vec<usize> {
        let fleet = self.board.fleet;
        let bars = |host| fleet.vms.iter().filter(|vm| vm.barred.iter().any(|bar| bar.0 == host)).count();
        let mut kinds = Vec::new();
        let mut hosts = self.board.closed();
        hosts.retain(|&host| {
            let kind = (fleet.hosts[host].cores, fleet.hosts[host].memory_gib, bars(host));
            let is_new = kinds.len() < KINDS && !kinds.contains(&kind);
            kinds.extend(is_new.then_some(kind));
            is_new
        });
        hosts
    }

    /// Relieves each host with the hosts that are on, the dearest first.
    fn relieve_all(&mut self) -> Outcome {
        let mut hosts: Vec<usize> = self.board.ledger.serving().collect();
        hosts.sort_by(|&a, &b| self.board.readings[b].cost().total_cmp(&self.board.readings[a].cost()));
        let mut outcome = Outcome::default();
        for host in hosts {
            if self.is_overloaded(host) {
                match self.bring_under_limit(host) {
                    Some(cost) => outcome.cost += cost,
                    None => outcome.cost += self.take_what_pays(host, Reason::Overload),
                }
            }
            if self.is_overloaded(host) {
                outcome.overloaded += 1;
            } else if self.board.gauge.foresees() {
                outcome.cost += self.take_what_pays(host, Reason::Precaution);
            }
        }
        outcome
    }

    /// Moves VMs away until the host is under the limit and no further, or moves none. Returns the cost.
    fn bring_under_limit(&mut self, host: usize) -> Option<f32> {
        let (mark, mut cost) = (self.board.mark(), 0.0);
        let mut refused = Vec::new();
        while self.is_overloaded(host) {
            let Some(candidate) = self.best_move(host, true, &refused).filter(|_| refused.len() < 3) else {
                self.board.rewind(mark);
                return None;
            };
            match self.try_move(candidate, Reason::Overload, f32::INFINITY) {
                Some(confirmed) => cost += confirmed,
                None => refused.push(candidate.unit),
            }
        }
        Some(cost)
    }

    /// Makes the moves from a host that save more than they cost. Returns their cost, which is not positive.
    fn take_what_pays(&mut self, host: usize, reason: Reason) -> f32 {
        let mut cost = 0.0;
        while let Some(candidate) = self.best_move(host, false, &[])
            && let Some(confirmed) = self.try_move(candidate, reason, 0.0)
        {
            cost += confirmed;
        }
        cost
    }

    /// Makes a move if, on fresh paths, its target has room and it costs less than `most`. Returns that cost.
    fn try_move(&mut self, candidate: Candidate, reason: Reason, most: f32) -> Option<f32> {
        let (mark, before) = (self.board.mark(), self.board.readings.clone());
        self.board.shift(candidate.unit, candidate.to, reason);
        let cost =
            self.confirm(mark, &before).ok().map(|surprise| candidate.cost + surprise).filter(|&cost| cost < most);
        if cost.is_none() {
            self.board.rewind(mark);
        }
        cost
    }

    /// The best move from a host. Unless it is `urgent`, only one that pays.
    fn best_move(&self, host: usize, urgent: bool, refused: &[usize]) -> Option<Candidate> {
        let board = &self.board;
        let (now, limit) = (board.readings[host], board.gauge.limit);
        let mut leavers: Vec<(f32, f32, usize)> = Vec::new();
        for unit in board.units_on(host) {
            let price = self.price(unit);
            if board.may_shift(unit).is_err() || refused.contains(&unit) || !urgent && now.cost() <= price {
                continue;
            }
            let after = board.reading_with(host, unit, -1);
            let cost = self.change(host, unit, -1, after) + price;
            if urgent && (after.near < now.near || after.level < now.level) {
                let progress = (now.level - after.level.max(limit)) / (now.level - limit);
                leavers.push((cost - URGENCY * board.settings.prices.moving * progress, cost, unit));
            } else if !urgent && cost < 0.0 {
                leavers.push((cost, cost, unit));
            }
        }
        leavers.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut best = (if urgent { f32::INFINITY } else { 0.0 }, None);
        for (rank, cost, unit) in leavers.into_iter().take(CANDIDATES) {
            // A VM never lowers the cost of the host that it joins, so no later one can do better.
            if rank >= best.0 {
                break;
            }
            if let Ok(target) = self.target(unit)
                && rank + target.cost < best.0
            {
                best = (rank + target.cost, Some(Candidate { unit, to: target.host, cost: cost + target.cost }));
            }
        }
        best.1
    }
}
