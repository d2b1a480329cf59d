//! The search for a placement that never has to change. It starts from where the VMs are, and moves or swaps them
//! while that lowers the cost of [`Profiles`] by more than a move is worth.

use itertools::Itertools;

use super::loads::ROUNDING;
use super::misfit::{Judge, Misfit};
use super::profiles::{Profiles, add, knee};
use super::stage::Stage;
use super::today::units;
use super::{Case, Floor};
use crate::constraint::{State, is_choosy, takes_over};
use crate::{GuestId, HostId, PerGuest, PerHost, Placement, Refusal, Snapshot, Subject};

/// Memory is large from this share of the smallest host's.
const LARGE_MEMORY: f64 = 1.0 / 8.0;
/// A gain below this share of a move's price is rounding.
const LEAST_GAIN: f32 = 1.0 / 16.0;
/// What it costs that a VM is not on the host that it has today, for each core of an average host. On real fleets
/// this saves over half of the moves; five times as much saves few more, and doubles later unmet demand.
const MOVE_PRICE: f32 = 2e-4;
const PASSES: usize = 8;
/// Each of the largest third of the units tries to swap with this many of the next largest.
const PARTNERS: usize = 24;
/// Where the rules are tight, this many of a unit's best changes are put to the rules.
const GUARDED_TRIES: usize = 4;

/// VMs that share a host.
struct Unit {
    vms: Vec<GuestId>,
    row: Vec<f32>,
    memory: f64,
    /// The host that one of them cannot leave.
    stuck_on: Option<HostId>,
}

/// How a first placement is made.
#[derive(Clone, Copy, PartialEq)]
enum Start {
    /// VMs stay if they may, and the others go where they cost least.
    Home,
    /// The most memory first, on the first host that has room.
    Tight,
    /// Each where it costs least, among the hosts that could restart it.
    Failure,
}

/// What is to be placed, and on which hosts.
pub(super) struct Puzzle<'a> {
    stage: &'a Stage,
    snapshot: &'a Snapshot<'a>,
    pub(super) judge: Judge<'a>,
    profiles: &'a Profiles,
    /// The largest load first.
    units: Vec<Unit>,
    knee: f32,
    nothing: Vec<f32>,
    move_price: f32,
}

impl<'a> Puzzle<'a> {
    /// `snapshot` is that of `stage`.
    pub(super) fn new(
        case: &'a Case,
        (stage, snapshot): (&'a Stage, &'a Snapshot<'a>),
        profiles: &'a Profiles,
        floor: &Floor,
    ) -> Self {
        let fleet = snapshot.fleet;
        let tied_to = |vm: GuestId| snapshot.status.guests[vm].location.host().filter(|_| case.notes[vm.0].stays);
        let unit = |vms: Vec<GuestId>| {
            let mut row = profiles.nothing();
            vms.iter().for_each(|vm| add(&mut row, &profiles.rows[vm.0], 1.0));
            let memory = vms.iter().map(|&vm| fleet.guests[vm].memory_gib).sum();
            Unit { stuck_on: vms.iter().copied().find_map(tied_to), vms, row, memory }
        };
        // A group that is tied to several hosts stays in pieces.
        let pieces = |vms: Vec<GuestId>| match vms.iter().filter_map(|&vm| tied_to(vm)).all_equal() {
            true => vec![vms],
            false => vms.into_iter().map(|vm| vec![vm]).collect(),
        };
        let mut units: Vec<Unit> = units(fleet).into_iter().flat_map(pieces).map(unit).collect();
        units.sort_by_cached_key(|unit| std::cmp::Reverse(profiles.size(&unit.row).to_bits()));
        Self {
            stage,
            snapshot,
            judge: Judge::new(case, snapshot, floor.peak - ROUNDING),
            profiles,
            units,
            knee: knee(fleet.hosts.len(), floor.hosts()),
            nothing: profiles.nothing(),
            move_price: MOVE_PRICE * fleet.mean_cores(),
        }
    }

    /// Each VM's host. If no placement was found, what was in the way of the first try.
    pub(super) fn solve(&self) -> Result<PerGuest<HostId>, Misfit> {
        let mut spread = Board::new(self);
        self.judge.hosts(&spread.placement)?;
        let first = spread.fill(Start::Home, &[]).and_then(|()| {
            spread.improve(false);
            spread.verdict()
        });
        // Spread evenly, free memory may be in pieces too small to take over from a failure. Empty hosts can.
        let spares = self.spares();
        let others = [(Start::Home, &[][..]), (Start::Home, &spares), (Start::Tight, &spares), (Start::Tight, &[])];
        let retry = |(start, empty)| {
            let mut board = Board::new(self);
            board.fill(start, empty).and_then(|()| board.verdict()).ok()?;
            board.improve(true);
            board.verdict().ok()
        };
        first.or_else(|misfit| others.into_iter().find_map(retry).ok_or(misfit))
    }

    /// A placement that is at least as good by these profiles as `hosts`, which breaks no rule.
    pub(super) fn refine(&self, hosts: &PerGuest<HostId>) -> PerGuest<HostId> {
        let attempt = |is_guarded| {
            let mut board = Board::seated(self, hosts);
            board.improve(is_guarded);
            board.verdict().ok()
        };
        attempt(false).or_else(|| attempt(true)).unwrap_or_else(|| hosts.clone())
    }

    /// The placement once the VMs of the `failed` host have been started elsewhere; none if one finds no host.
    pub(super) fn after_failure(&self, hosts: &PerGuest<HostId>, failed: HostId) -> Option<PerGuest<HostId>> {
        let mut board = Board::seated(self, hosts);
        let lost: Vec<usize> = (0..self.units.len()).filter(|&unit| board.host_of[unit] == Some(failed)).collect();
        lost.iter().for_each(|&unit| board.put(unit, None));
        board.house(lost, Start::Failure, &[failed]).ok()?;
        Some(board.hosts())
    }

    fn home(&self, vm: GuestId) -> Option<HostId> {
        self.snapshot.status.guests[vm].location.host()
    }

    fn cores(&self, host: HostId) -> f32 {
        self.snapshot.fleet.hosts[host].cores as f32
    }

    /// The hosts that are best left empty: the largest, and of those the emptiest, that hold no immovable VM.
    fn spares(&self) -> Vec<HostId> {
        let guests = |host| self.units.iter().filter(|unit| self.home(unit.vms[0]) == Some(host)).count();
        let mut hosts: Vec<HostId> = self.snapshot.fleet.hosts.ids().collect();
        hosts.retain(|&host| self.units.iter().all(|unit| unit.stuck_on != Some(host)));
        hosts.sort_by_cached_key(|&host| (std::cmp::Reverse(self.stage.memory_offered(host).to_bits()), guests(host)));
        hosts.truncate(self.snapshot.fleet.spare_hosts as usize);
        hosts
    }

    /// What the moves cost that put a unit on a host.
    fn fare(&self, unit: usize, host: HostId) -> f32 {
        let moves = self.units[unit].vms.iter().filter(|&&vm| self.home(vm) != Some(host)).count();
        self.move_price * moves as f32
    }
}

/// A placement in the making.
struct Board<'a> {
    puzzle: &'a Puzzle<'a>,
    placement: Placement<'a>,
    /// By unit.
    host_of: Vec<Option<HostId>>,
    sums: PerHost<Vec<f32>>,
    costs: PerHost<f32>,
}

/// A unit goes to `host`, and `partner` comes from there in its place.
#[derive(Clone, Copy)]
struct Change {
    gain: f32,
    host: HostId,
    partner: Option<usize>,
}

impl<'a> Board<'a> {
    fn new(puzzle: &'a Puzzle<'a>) -> Self {
        let hosts = &puzzle.snapshot.fleet.hosts;
        let host_of = vec![None; puzzle.units.len()];
        let sums = hosts.map(|_| puzzle.nothing.clone());
        let costs = hosts.map(|_| 0.0);
        Self { puzzle, placement: Placement::empty(puzzle.snapshot), host_of, sums, costs }
    }

    fn seated(puzzle: &'a Puzzle<'a>, hosts: &PerGuest<HostId>) -> Self {
        let mut board = Self::new(puzzle);
        puzzle.units.iter().enumerate().for_each(|(index, unit)| board.put(index, Some(hosts[unit.vms[0]])));
        board
    }

    fn put(&mut self, unit: usize, host: Option<HostId>) {
        let Unit { vms, row, .. } = &self.puzzle.units[unit];
        let nothing = &self.puzzle.nothing;
        self.placement.put_all(vms, host);
        for (host, sign) in [(std::mem::replace(&mut self.host_of[unit], host), -1.0), (host, 1.0)] {
            let Some(host) = host else { continue };
            add(&mut self.sums[host], row, sign);
            self.costs[host] = self.cost(host, nothing, nothing);
        }
    }

    fn cost(&self, host: HostId, joining: &[f32], leaving: &[f32]) -> f32 {
        self.puzzle.profiles.cost(self.puzzle.cores(host), self.puzzle.knee, &self.sums[host], joining, leaving)
    }

    /// How much dearer a host gets.
    fn rise(&self, host: HostId, joining: &[f32], leaving: &[f32]) -> f32 {
        self.cost(host, joining, leaving) - self.costs[host]
    }

    fn admits(&self, host: HostId, unit: usize, start: Start) -> Result<(), Refusal> {
        let vms = &self.puzzle.units[unit].vms;
        if start == Start::Failure { takes_over(&self.placement, vms, host) } else { self.placement.admits(host, vms) }
    }

    fn homeless(&self, vm: GuestId, host: HostId, refusal: Refusal) -> Misfit {
        let snapshot = self.puzzle.snapshot;
        let why = refusal.of(Subject::Arrival(vm, host));
        Misfit::Homeless { vm: snapshot.fleet.guests[vm].name.clone(), why: why.cause(snapshot) }
    }

    /// Gives every unit a host other than those that are to stay `empty`.
    fn fill(&mut self, start: Start, empty: &[HostId]) -> Result<(), Misfit> {
        let (puzzle, mut homeless) = (self.puzzle, Vec::new());
        puzzle.units.iter().enumerate().for_each(|(index, unit)| self.put(index, unit.stuck_on));
        for (index, unit) in puzzle.units.iter().enumerate() {
            if let Some(host) = unit.stuck_on {
                // The rest of its group must be able to join the one that is stuck.
                for &vm in unit.vms.iter().filter(|&&vm| puzzle.home(vm) != Some(host)) {
                    self.placement.put(vm, None);
                    self.placement.admits(host, &[vm]).map_err(|refusal| self.homeless(vm, host, refusal))?;
                    self.placement.put(vm, Some(host));
                }
                continue;
            }
            let home = puzzle.home(unit.vms[0]).filter(|host| start == Start::Home && !empty.contains(host));
            match home.filter(|&host| self.admits(host, index, start).is_ok()) {
                Some(host) => self.put(index, Some(host)),
                None => homeless.push(index),
            }
        }
        self.house(homeless, start, empty)
    }

    fn house(&mut self, mut homeless: Vec<usize>, start: Start, empty: &[HostId]) -> Result<(), Misfit> {
        let Puzzle { stage, snapshot, units, nothing, .. } = self.puzzle;
        let hosts = || snapshot.fleet.hosts.ids().filter(|host| !empty.contains(host));
        // Large memory is the hardest to fit in late. The rest stay in the order of their load.
        let large = snapshot.fleet.hosts.ids().map(|host| stage.memory_offered(host)).fold(f64::INFINITY, f64::min)
            * LARGE_MEMORY;
        let bulk = |unit: usize| if start == Start::Tight { units[unit].memory } else { units[unit].memory.max(large) };
        homeless.sort_by(|&a, &b| bulk(b).total_cmp(&bulk(a)));
        homeless.sort_by_key(|&unit| !units[unit].vms.iter().any(|&vm| is_choosy(&self.placement, vm)));
        for unit in homeless {
            let mut open = hosts().filter(|&host| self.admits(host, unit, start).is_ok());
            // Where load costs nothing, the fewest vCPUs for each core decide.
            let rank = |host: HostId| {
                let crowd = self.sums[host][0] / self.puzzle.cores(host);
                (self.rise(host, &units[unit].row, nothing).max(0.0).to_bits(), crowd.max(0.0).to_bits())
            };
            let Some(host) = (if start == Start::Tight { open.next() } else { open.min_by_key(|&host| rank(host)) })
            else {
                let mut refusals =
                    Vec::from_iter(hosts().filter_map(|host| Some((host, self.admits(host, unit, start).err()?))));
                refusals.sort_by_key(|(_, refusal)| refusal.rule());
                let commonest = refusals.chunk_by(|a, b| a.1.rule() == b.1.rule()).max_by_key(|same| same.len());
                let (host, refusal) = commonest.map_or((HostId(0), State::NoOtherHost.into()), |same| same[0]);
                return Err(self.homeless(units[unit].vms[0], host, refusal));
            };
            self.put(unit, Some(host));
        }
        Ok(())
    }

    /// Makes each unit's best change until none gains. If `is_guarded`, the placement is sound after every one.
    fn improve(&mut self, is_guarded: bool) {
        for _ in 0..PASSES {
            let mut has_changed = false;
            for unit in 0..self.host_of.len() {
                let Some(from) = self.host_of[unit].filter(|_| self.puzzle.units[unit].stuck_on.is_none()) else {
                    continue;
                };
                let mut tries = 0;
                for Change { host, partner, .. } in self.changes(unit, from) {
                    if !self.exchange(unit, from, host, partner) {
                        continue;
                    }
                    if !is_guarded || self.puzzle.judge.placement(&self.placement).is_ok() {
                        has_changed = true;
                        break;
                    }
                    self.put(unit, Some(from));
                    partner.into_iter().for_each(|partner| self.put(partner, Some(host)));
                    tries += 1;
                    if tries == GUARDED_TRIES {
                        break;
                    }
                }
            }
            if !has_changed {
                break;
            }
        }
    }

    /// The changes that would gain, whatever the rules say, the best first.
    fn changes(&self, unit: usize, from: HostId) -> Vec<Change> {
        let puzzle = self.puzzle;
        let row = &self.puzzle.units[unit].row;
        let fare = |unit, from, to| puzzle.fare(unit, to) - puzzle.fare(unit, from);
        let relief = -self.rise(from, &puzzle.nothing, row);
        let mut changes = Vec::new();
        for host in self.sums.ids().filter(|&host| host != from) {
            // A host never gets cheaper by a VM more, so most need not be asked.
            let at_most = relief - fare(unit, from, host);
            if at_most > 0.0 {
                changes.push(Change { gain: at_most - self.rise(host, row, &puzzle.nothing), host, partner: None });
            }
        }
        let partners = if unit < (puzzle.units.len() / 3).max(2 * PARTNERS) { PARTNERS } else { 0 };
        for (other, partner) in puzzle.units.iter().enumerate().skip(unit + 1).take(partners) {
            let Some(host) = self.host_of[other].filter(|&host| host != from && partner.stuck_on.is_none()) else {
                continue;
            };
            let rise = self.rise(from, &partner.row, row) + self.rise(host, row, &partner.row);
            let gain = -rise - fare(unit, from, host) - fare(other, host, from);
            changes.push(Change { gain, host, partner: Some(other) });
        }
        changes.retain(|change| change.gain > puzzle.move_price * LEAST_GAIN);
        changes.sort_by(|a, b| b.gain.total_cmp(&a.gain));
        changes
    }

    /// Makes a change if the rules admit it.
    fn exchange(&mut self, unit: usize, from: HostId, to: HostId, partner: Option<usize>) -> bool {
        let units = &self.puzzle.units;
        let ours = &units[unit].vms;
        let theirs = partner.map_or(&[][..], |partner| &units[partner].vms);
        self.placement.put_all(ours, None);
        self.placement.put_all(theirs, None);
        let mut is_allowed = self.placement.admits(to, ours).is_ok();
        self.placement.put_all(ours, Some(to));
        is_allowed &= theirs.is_empty() || self.placement.admits(from, theirs).is_ok();
        if is_allowed {
            self.put(unit, Some(to));
            partner.into_iter().for_each(|partner| self.put(partner, Some(from)));
        } else {
            self.placement.put_all(ours, Some(from));
            self.placement.put_all(theirs, Some(to));
        }
        is_allowed
    }

    /// Each VM's host, if that may be advised.
    fn verdict(&self) -> Result<PerGuest<HostId>, Misfit> {
        if self.puzzle.snapshot.settings.verifies {
            self.sums.ids().for_each(|host| self.verify(host));
        }
        self.puzzle.judge.placement(&self.placement).map(|()| self.hosts())
    }

    /// Panics unless what is kept count of for a host agrees with its VMs.
    fn verify(&self, host: HostId) {
        self.placement.verify(host);
        let mut sum = self.puzzle.nothing.clone();
        self.placement.guests_on(host).iter().for_each(|vm| add(&mut sum, &self.puzzle.profiles.rows[vm.0], 1.0));
        let has_drifted = |(afresh, kept): (&f32, &f32)| f64::from((afresh - kept).abs()) > ROUNDING;
        assert!(!sum.iter().zip(&self.sums[host]).any(has_drifted), "a host's sum has drifted");
    }

    fn hosts(&self) -> PerGuest<HostId> {
        self.placement.host_of.map(|host| host.expect("every unit has been housed"))
    }
}
