//! Relief under the priced search: moves that bring a host under the limit, moves that are worth their price, and
//! waking a host when that is the cheaper way.

use super::Search;
use super::bundle::BundleId;
use crate::{HostId, PowerState, Reason};

/// How many of a host's guests are tried on every other host, the most promising first.
const CANDIDATES: usize = 24;
/// How many kinds of sleeping host are tried.
const KINDS: usize = 4;
/// Bringing a host all the way under the limit is worth so many moves.
const URGENCY: f32 = 4.0;

/// What a round of relief achieves. Fewer overloaded hosts come first, whatever the cost.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
struct Relief {
    overloaded: usize,
    cost: f32,
}

#[derive(Clone, Copy)]
struct Candidate {
    bundle: BundleId,
    to: HostId,
    /// The change of both hosts' cost, plus the price of the move.
    cost: f32,
}

impl Search<'_> {
    /// Relieves every host. If that breaks N+1, it starts again and checks each move.
    pub(super) fn relieve(&mut self) {
        let mark = self.draft.mark();
        self.relieve_and_wake();
        if !self.draft.placing && self.draft.shifts_since(mark).next().is_some() && !self.has_spares() {
            let careless = self.draft.rewind(mark);
            self.guards_spares = self.has_spares();
            if self.guards_spares {
                self.relieve_and_wake();
            } else {
                careless.into_iter().for_each(|entry| self.draft.redo(entry));
            }
            self.guards_spares = false;
        }
    }

    /// Relieves every host, and wakes hosts for as long as one more gives a better outcome. The moves are
    /// chosen afresh after each wake: with too few hosts, a hundred idle guests may have stood in for one busy one.
    fn relieve_and_wake(&mut self) {
        let at_stake: f32 = self.draft.placement.running().map(|host| self.draft.scores[host].cost()).sum();
        let mut mark = self.draft.mark();
        let mut woken = Vec::new();
        let mut best = self.relieve_all();
        let mut moves = self.draft.rewind(mark);
        loop {
            let paid: f32 = woken.iter().map(|&host| self.objective.opening(host)).sum();
            let reason = if best.overloaded > 0 { Reason::Overload } else { Reason::Precaution };
            let mut kinds = self.kinds_of_closed_host();
            kinds.retain(|&host| best.overloaded > 0 || paid + self.objective.opening(host) - at_stake < best.cost);
            let mut next = None;
            for host in kinds {
                self.draft.switch(host, PowerState::On, reason);
                let opened = self.draft.mark();
                let mut outcome = self.relieve_all();
                outcome.cost += paid + self.objective.opening(host);
                let used = woken.iter().chain([&host]).all(|&host| !self.draft.placement.guests[host].is_empty());
                let entries = self.draft.rewind(opened);
                self.draft.rewind(mark);
                if used && outcome < best {
                    (best, moves, next) = (outcome, entries, Some(host));
                }
            }
            let Some(host) = next else { return moves.into_iter().for_each(|entry| self.draft.redo(entry)) };
            self.draft.switch(host, PowerState::On, reason);
            woken.push(host);
            mark = self.draft.mark();
        }
    }

    /// The best closed host of each size. One that some guest is barred from is a kind of its own.
    fn kinds_of_closed_host(&self) -> Vec<HostId> {
        let (fleet, status) = (self.snapshot.fleet, self.snapshot.status);
        let bars = |host| {
            let barred = status.guests.iter().filter(|guest| guest.barred.iter().any(|bar| bar.0 == host));
            barred.count() + fleet.guests.iter().filter(|guest| guest.forbidden.contains(&host)).count()
        };
        let mut kinds = Vec::new();
        let mut hosts = self.draft.closed();
        hosts.retain(|&host| {
            let kind = (fleet.hosts[host].cores, fleet.hosts[host].memory_gib, bars(host));
            let is_new = kinds.len() < KINDS && !kinds.contains(&kind);
            kinds.extend(is_new.then_some(kind));
            is_new
        });
        hosts
    }

    /// Relieves each host with the hosts that are on, the dearest first.
    fn relieve_all(&mut self) -> Relief {
        let mut hosts: Vec<HostId> = self.draft.placement.running().collect();
        hosts.sort_by(|&a, &b| self.draft.scores[b].cost().total_cmp(&self.draft.scores[a].cost()));
        let mut outcome = Relief::default();
        for host in hosts {
            if self.is_overloaded(host) {
                match self.bring_under_limit(host) {
                    Some(cost) => outcome.cost += cost,
                    None => outcome.cost += self.take_what_pays(host, Reason::Overload),
                }
            }
            if self.is_overloaded(host) {
                outcome.overloaded += 1;
            } else if self.draft.scorer.foresees() && (self.may_choose || self.draft.placing) {
                outcome.cost += self.take_what_pays(host, Reason::Precaution);
            }
        }
        outcome
    }

    /// Moves guests away until the host is under the limit and no further, or moves none. Returns the cost.
    fn bring_under_limit(&mut self, host: HostId) -> Option<f32> {
        let (mark, mut cost) = (self.draft.mark(), 0.0);
        let mut refused = Vec::new();
        while self.is_overloaded(host) {
            let Some(candidate) = self.best_move(host, true, &refused).filter(|_| refused.len() < 3) else {
                self.draft.rewind(mark);
                return None;
            };
            match self.try_move(candidate, Reason::Overload, f32::INFINITY) {
                Some(confirmed) => cost += confirmed,
                None => refused.push(candidate.bundle),
            }
        }
        Some(cost)
    }

    /// Makes the moves from a host that save more than they cost. Returns their cost, which is not positive.
    fn take_what_pays(&mut self, host: HostId, reason: Reason) -> f32 {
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
        let mark = self.draft.mark();
        let before = self.draft.scores.clone();
        self.draft.shift(candidate.bundle, candidate.to, reason);
        let cost = self
            .confirm(mark, &before)
            .ok()
            .map(|surprise| candidate.cost + surprise)
            .filter(|&cost| cost < most && (!self.guards_spares || self.has_spares()));
        if cost.is_none() {
            self.draft.rewind(mark);
        }
        cost
    }

    /// The best move from a host. Unless it is `urgent`, only one that pays.
    fn best_move(&self, host: HostId, urgent: bool, refused: &[BundleId]) -> Option<Candidate> {
        let draft = &self.draft;
        let now = draft.scores[host];
        let limit = draft.scorer.limit;
        let mut leavers: Vec<(f32, f32, BundleId)> = Vec::new();
        for bundle in draft.bundles_on(host) {
            let price = self.price(bundle);
            // Moving a guest whose load is unknown relieves nothing that we know of.
            let is_unknown = draft.guests(bundle).iter().all(|&guest| draft.outlook.highest[guest] == 0)
                && draft.guessed(draft.guests(bundle)) > 0;
            if !urgent && now.cost() <= price
                || is_unknown
                || draft.may_shift(bundle).is_err()
                || refused.contains(&bundle)
            {
                continue;
            }
            let after = draft.score_without(host, bundle);
            let cost = self.change(host, -(draft.guests(bundle).len() as isize), after) + price;
            if urgent && (after.near < now.near || after.level < now.level) {
                let progress = (now.level - after.level.max(limit)) / (now.level - limit);
                leavers.push((cost - URGENCY * self.snapshot.settings.prices.moving * progress, cost, bundle));
            } else if !urgent && cost < 0.0 {
                leavers.push((cost, cost, bundle));
            }
        }
        leavers.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut best = (if urgent { f32::INFINITY } else { 0.0 }, None);
        for (rank, cost, bundle) in leavers.into_iter().take(CANDIDATES) {
            // A guest never lowers the cost of the host that it joins, so no later one can do better.
            if rank >= best.0 {
                break;
            }
            if let Ok(target) = self.target(bundle)
                && rank + target.cost < best.0
            {
                best = (rank + target.cost, Some(Candidate { bundle, to: target.host, cost: cost + target.cost }));
            }
        }
        best.1
    }
}
