//! The planner: a pure function from a fleet and an outlook to a plan. It first places new VMs and mends broken
//! rules, then relieves hosts that are too full, then empties those that it can do without.

mod board;
mod classic;
mod confirm;
mod drain;
mod mend;
mod relieve;
mod units;
mod write;

use self::board::Board;
use self::confirm::Fresh;
use crate::gauge::Reading;
use crate::{Fleet, Outlook, Plan, Policy, Power, Reason, Rule, Settings, Violation};

/// What to do now. The same input gives the same plan, and nothing is remembered between two.
///
/// `outlook` must have been made for this fleet's VMs and these settings.
pub fn plan(fleet: &Fleet, outlook: &Outlook, settings: &Settings) -> Plan {
    let mut search = Search::new(fleet, outlook, settings);
    let moves = settings.policy != Policy::Static;
    search.close_empty_hosts();
    if moves {
        search.reunite_groups();
    }
    search.place_new_vms();
    if moves {
        search.empty_hosts_in_maintenance();
        search.move_misplaced_vms();
        search.cut_ready();
    }
    search.open_required_hosts();
    match settings.policy.classic() {
        Some((order, _)) => search.expand_or_merge(order),
        None if moves => {
            search.relieve();
            search.drain();
        }
        None => {}
    }
    search.close_empty_hosts();
    search.open_required_hosts();
    search.into_plan()
}

struct Search<'a> {
    board: Board<'a>,
    fresh: Vec<Fresh>,
    /// What keeps each host from being emptied.
    blockers: Vec<Option<Violation>>,
    /// The VMs that found no host.
    homeless: Vec<Violation>,
    /// What an hour of each host costs, by its idle power. An average host's costs 1.
    rents: Vec<f32>,
}

/// Where a unit could go.
#[derive(Clone, Copy)]
struct Target {
    host: usize,
    /// What it adds to the host's cost.
    cost: f32,
}

impl<'a> Search<'a> {
    fn new(fleet: &'a Fleet, outlook: &'a Outlook, settings: &'a Settings) -> Self {
        let hosts = fleet.hosts.len();
        let mean_watts = fleet.hosts.iter().map(|host| host.watts.idle.max(1.0)).sum::<f64>() / hosts as f64;
        Self {
            board: Board::new(fleet, outlook, settings),
            fresh: vec![Fresh::default(); hosts],
            blockers: vec![None; hosts],
            homeless: Vec::new(),
            rents: fleet.hosts.iter().map(|host| (host.watts.idle.max(1.0) / mean_watts) as f32).collect(),
        }
    }

    /// What it costs to open a closed host. One that is booting has been paid for.
    fn opening_cost(&self, host: usize) -> f32 {
        let paid = self.board.fleet.hosts[host].power == Power::Booting;
        if paid { 0.0 } else { self.rents[host] * self.board.settings.prices.lookahead_hours }
    }

    /// What a unit's change of host costs. A new VM's first host is free to choose, but for a token that ends the search.
    fn price(&self, unit: usize) -> f32 {
        if self.board.placing { 0.02 } else { self.board.units[unit].price }
    }

    /// How a host's cost changes if a unit joins it (`sign` 1) or leaves it (−1), after which it reads `after`.
    fn change(&self, host: usize, unit: usize, sign: i32, after: Reading) -> f32 {
        let guests = self.board.ledger.guests[host].len() as f32;
        let crowd = (guests + sign as f32 * self.board.units[unit].vms.len() as f32).sqrt() - guests.sqrt();
        // Gathering prepares later drains, which a static placement never makes.
        let Settings { policy, prices, .. } = self.board.settings;
        let gathering = if *policy == Policy::Static { 0.0 } else { prices.gathering };
        after.cost() - self.board.readings[host].cost() + gathering * crowd
    }

    /// The serving host that the policy would put a unit on. If there is none, the rule that the nearest miss broke.
    fn target(&self, unit: usize) -> Result<Target, Rule> {
        let board = &self.board;
        let (home, fit) = (board.host_of(unit), board.settings.policy.classic().map(|(_, fit)| fit));
        let mut best: Option<((f32, i64), Target)> = None;
        let mut nearest_miss = Rule::Maintenance;
        for host in board.ledger.serving().filter(|&host| Some(host) != home) {
            match board.entry(host, unit) {
                Err(rule) => nearest_miss = nearest_miss.max(rule),
                Ok(after) => {
                    let target = Target { host, cost: self.change(host, unit, 1, after) };
                    let rank = match fit {
                        Some(crate::Fit::First) => return Ok(target),
                        // Many hosts have no risk at all, and of those the fullest fits best.
                        Some(crate::Fit::Best) => (-after.level, -board.present_on(host)),
                        None => (target.cost, 0),
                    };
                    if best.is_none_or(|(least, _)| rank < least) {
                        best = Some((rank, target));
                    }
                }
            }
        }
        best.map(|(_, target)| target).ok_or(nearest_miss)
    }

    /// Opens the first closed host that takes a unit, and puts the unit there.
    fn open_for(&mut self, unit: usize, reason: Reason) -> bool {
        self.board.closed().into_iter().any(|host| {
            let mark = self.board.mark();
            self.board.switch(host, Power::On, reason);
            let fits = self.board.entry(host, unit).is_ok();
            if fits {
                self.board.shift(unit, host, reason);
            } else {
                self.board.rewind(mark);
            }
            fits
        })
    }

    /// Finds a unit another host, opening one if need be.
    fn rehouse(&mut self, unit: usize, reason: Reason) -> Result<(), Violation> {
        self.board.may_shift(unit).map_err(|(vm, rule)| self.board.ledger.why_stays(vm, rule))?;
        match self.target(unit) {
            Ok(target) => self.board.shift(unit, target.host, reason),
            Err(_) if self.open_for(unit, reason) => {}
            Err(rule) => return Err(self.board.ledger.why_stays(self.board.units[unit].vms[0], rule)),
        }
        Ok(())
    }
}
