//! The steps that rules demand, whatever they cost: placing new VMs, emptying hosts for maintenance, mending broken
//! rules, and keeping enough hosts on.

use super::Search;
use super::board::Entry;
use super::units::split_groups;
use crate::rules::require;
use crate::{Power, Reason, Rule};

impl Search<'_> {
    /// Closes each empty host that the rules can do without, so that using it again has to pay like any wake.
    pub(super) fn close_empty_hosts(&mut self) {
        let board = &self.board;
        let mut empty: Vec<usize> =
            board.ledger.serving().filter(|&host| board.ledger.guests[host].is_empty()).collect();
        empty.sort_by(|&a, &b| self.rents[b].total_cmp(&self.rents[a]).then(b.cmp(&a)));
        for host in empty {
            match self.board.may_close(host) {
                Ok(()) => self.board.switch(host, Power::Asleep, Reason::Consolidation),
                Err(rule) => self.blockers[host] = Some(self.board.ledger.why_on(host, rule)),
            }
        }
    }

    /// Opens the hosts that must stay on, then others until quorum and the spares hold.
    pub(super) fn open_required_hosts(&mut self) {
        let (required, others): (Vec<usize>, Vec<usize>) =
            self.board.closed().into_iter().partition(|&host| self.board.fleet.hosts[host].stays_on.is_some());
        required.into_iter().for_each(|host| self.board.switch(host, Power::On, Reason::Rule(Rule::AlwaysOn)));
        for host in others {
            let Err(rule) = self.board.ledger.suffices(None, self.board.load) else { break };
            if rule != Rule::Quorum || self.board.fleet.hosts[host].votes > 0 {
                self.board.switch(host, Power::On, Reason::Rule(rule));
                self.blockers[host] = Some(self.board.ledger.why_on(host, rule));
            }
        }
    }

    /// Brings each split affinity group onto one host: for choice, where most of it is already.
    pub(super) fn reunite_groups(&mut self) {
        for mut pieces in split_groups(&self.board.units) {
            pieces.sort_by(|&a, &b| self.board.units[b].price.total_cmp(&self.board.units[a].price));
            let homes = pieces.iter().filter_map(|&piece| self.board.host_of(piece));
            let hosts: Vec<usize> = homes.chain(self.board.ledger.serving()).chain(self.board.closed()).collect();
            for host in hosts {
                let mark = self.board.mark();
                if self.gather(&pieces, host).is_ok() {
                    break;
                }
                self.board.rewind(mark);
            }
        }
    }

    fn gather(&mut self, pieces: &[usize], host: usize) -> Result<(), Rule> {
        let (board, reason) = (&mut self.board, Reason::Rule(Rule::Affinity));
        if board.ledger.may_wake(host) {
            board.switch(host, Power::On, reason);
        }
        for &piece in pieces {
            if board.host_of(piece) != Some(host) {
                require(board.units[piece].held.is_none(), Rule::Stuck)?;
                board.affords(if board.is_new(piece) { 0 } else { board.units[piece].vms.len() })?;
                board.entry(host, piece)?;
                board.shift(piece, host, reason);
            }
        }
        Ok(())
    }

    /// Gives each new VM a host, bulkiest first, then shuffles the new VMs for as long as that lowers the cost.
    pub(super) fn place_new_vms(&mut self) {
        let new: Vec<usize> = (0..self.board.units.len()).filter(|&unit| self.board.host_of(unit).is_none()).collect();
        if new.is_empty() {
            return;
        }
        let priced = self.board.settings.policy.classic().is_none();
        let mark = self.board.mark();
        self.board.placing = true;
        for unit in if priced { self.board.by_bulk(new.clone()) } else { new.clone() } {
            self.place(unit, priced);
        }
        for _ in 0..if priced { 3 } else { 0 } {
            self.relieve();
            self.drain();
        }
        self.board.placing = false;
        self.blockers.fill(None);

        // Only where each VM ended up is a step.
        let homes: Vec<Option<usize>> = new.iter().map(|&unit| self.board.host_of(unit)).collect();
        let power = self.board.ledger.power.clone();
        for entry in self.board.rewind(mark) {
            if let Entry::Switch { host, .. } = entry
                && self.board.ledger.power[host] != power[host]
            {
                self.board.switch(host, power[host], Reason::Placement);
            }
        }
        for (unit, home) in new.into_iter().zip(homes) {
            home.into_iter().for_each(|host| self.board.shift(unit, host, Reason::Placement));
        }
    }

    fn place(&mut self, unit: usize, priced: bool) {
        let target = self.target(unit);
        let too_dear = |cost| priced && cost > self.board.settings.prices.lookahead_hours;
        if target.is_ok_and(|target| !too_dear(target.cost)) || !self.open_for(unit, Reason::Placement) {
            match target.map(|target| target.host).or_else(|rule| self.least_bad(unit).ok_or(rule)) {
                Ok(host) => {
                    if self.board.ledger.may_wake(host) {
                        self.board.switch(host, Power::On, Reason::Placement);
                    }
                    self.board.shift(unit, host, Reason::Placement);
                }
                Err(rule) => {
                    let (board, vms) = (&self.board, &self.board.units[unit].vms);
                    self.homeless.extend(vms.iter().map(|&vm| board.ledger.why_stays(vm, rule)));
                }
            }
        }
    }

    /// A VM has to run somewhere: the host where the rules allow it and it does the least harm, limit or no limit.
    fn least_bad(&self, unit: usize) -> Option<usize> {
        let board = &self.board;
        let harm = |host: usize| self.change(host, unit, 1, board.reading_with(host, unit, 1));
        let hosts = board.ledger.serving().chain(board.closed());
        let allowed = hosts.filter(|&host| board.ledger.fits(host, &board.units[unit].vms).is_ok());
        allowed.map(|host| (host, harm(host))).min_by(|a, b| a.1.total_cmp(&b.1)).map(|(host, _)| host)
    }

    /// Empties each host in maintenance, entirely or not at all.
    pub(super) fn empty_hosts_in_maintenance(&mut self) {
        for host in (0..self.rents.len()).filter(|&host| self.board.fleet.hosts[host].maintenance) {
            let mark = self.board.mark();
            let emptied = self.leavers(host).and_then(|units| {
                self.board.by_bulk(units).into_iter().try_for_each(|unit| self.rehouse(unit, Reason::Maintenance))
            });
            if let Err(blocker) = emptied {
                self.board.rewind(mark);
                self.blockers[host] = Some(blocker);
            }
        }
    }

    /// Takes the busiest VMs off each host whose predicted Ready is above the limit.
    pub(super) fn cut_ready(&mut self) {
        for host in self.board.ledger.serving().collect::<Vec<_>>() {
            if self.board.ready_above_limit(host).is_none() {
                continue;
            }
            let mark = self.board.mark();
            let mut units = self.board.units_on(host);
            units.sort_by_key(|&unit| {
                -self.board.units[unit].vms.iter().map(|&vm| self.board.outlook.present(vm)).sum::<i32>()
            });
            let mended = units.into_iter().any(|unit| {
                self.rehouse(unit, Reason::Rule(Rule::Ready)).is_ok() && self.board.ready_above_limit(host).is_none()
            });
            if !mended {
                self.board.rewind(mark);
            }
        }
    }

    /// Moves VMs that break a rule where they are, the cheapest first. What cannot be mended is reported at the end.
    pub(super) fn move_misplaced_vms(&mut self) {
        let fault = |search: &Self, unit: usize| {
            let board = &search.board;
            board.host_of(unit).filter(|&host| board.ledger.serves(host))?;
            board.units[unit].vms.iter().find_map(|&vm| board.ledger.misplaced(vm))
        };
        let mut units: Vec<(Rule, usize)> =
            (0..self.board.units.len()).filter_map(|unit| Some((fault(self, unit)?, unit))).collect();
        // Too much memory comes last, as the other moves may mend it, and goes in few large moves.
        let rank = |&(rule, unit): &(Rule, usize)| match rule {
            Rule::Memory => (1, -self.board.units[unit].memory_share),
            _ => (0, self.board.units[unit].price),
        };
        units.sort_by(|a, b| rank(a).0.cmp(&rank(b).0).then(rank(a).1.total_cmp(&rank(b).1)));
        for (_, unit) in units {
            if let Some(rule) = fault(self, unit) {
                self.rehouse(unit, Reason::Rule(rule)).ok();
            }
        }
    }
}
