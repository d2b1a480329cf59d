//! The search for a placement that never has to change. It starts from where the VMs are, and moves or swaps them
//! while that lowers the cost of [`Profiles`] by more than a move is worth.

use super::Floor;
use super::case::ROUNDING;
use super::profiles::{Profiles, add, knee};
use super::rules::{Picture, Seating};
use crate::Rule;

/// What it costs that a VM is not on the host that it has today, for each core of an average host. On real fleets
/// this saves over half of the moves; five times as much saves few more, and doubles later unmet demand.
const MOVE_PRICE: f32 = 2e-4;
const PASSES: usize = 8;
/// Each of the largest third of the units tries to swap with this many of the next largest.
const PARTNERS: usize = 24;
/// Where spare memory is tight, this many of a unit's best changes are put to the rules.
const GUARDED_TRIES: usize = 4;

/// VMs that share a host.
struct Unit {
    vms: Vec<usize>,
    row: Vec<f32>,
    memory: f64,
    /// The host that one of them cannot leave.
    stuck_on: Option<usize>,
}

/// How a first placement is made.
#[derive(Clone, Copy, PartialEq)]
enum Start {
    /// VMs stay if they may, and the others go where they cost least.
    Home,
    /// The most memory first, on the first host that has room.
    Tight,
}

/// What is to be placed, and on which hosts.
pub(super) struct Puzzle<'a> {
    picture: &'a Picture<'a>,
    profiles: &'a Profiles,
    /// The largest load first.
    units: Vec<Unit>,
    /// The load that the hosts must suffice for, in cores.
    peak: f64,
    knee: f32,
    nothing: Vec<f32>,
    move_price: f32,
}

impl<'a> Puzzle<'a> {
    pub(super) fn new(picture: &'a Picture<'a>, profiles: &'a Profiles, floor: &Floor) -> Self {
        let unit = |vms: Vec<usize>| {
            let mut row = profiles.nothing();
            vms.iter().for_each(|&vm| add(&mut row, &profiles.rows[vm], 1.0));
            let memory = vms.iter().map(|&vm| picture.memory(vm)).sum();
            let stuck_on = vms.iter().find(|&&vm| picture.is_stuck(vm)).and_then(|&vm| picture.home(vm));
            Unit { vms, row, memory, stuck_on }
        };
        let mut units: Vec<Unit> = picture.groups().into_iter().map(unit).collect();
        units.sort_by_cached_key(|unit| std::cmp::Reverse(profiles.size(&unit.row).to_bits()));
        let mean_cores = (0..picture.hosts()).map(|host| picture.cores(host)).sum::<f64>() / picture.hosts() as f64;
        let (peak, knee) = (floor.peak - ROUNDING, knee(picture.hosts(), floor.hosts()));
        Self {
            picture,
            profiles,
            units,
            peak,
            knee,
            nothing: profiles.nothing(),
            move_price: MOVE_PRICE * mean_cores as f32,
        }
    }

    /// Each VM's host. If no placement was found, what was in the way of the first try.
    pub(super) fn solve(&self) -> Result<Vec<usize>, Obstacle> {
        let mut spread = Board::new(self);
        let first = spread.fill(Start::Home, &[]).and_then(|()| {
            spread.improve(false);
            spread.verdict()
        });
        // Spread evenly, free memory may be in pieces too small to take over from a failure. Empty hosts can.
        let spares = self.spares();
        let others = [(Start::Home, &spares[..]), (Start::Tight, &spares), (Start::Tight, &[])];
        let retry = |(start, empty)| {
            let mut board = Board::new(self);
            board.fill(start, empty).and_then(|()| board.verdict()).ok()?;
            board.improve(true);
            board.verdict().ok()
        };
        first.or_else(|obstacle| others.into_iter().find_map(retry).ok_or(obstacle))
    }

    /// A placement that is at least as good by these profiles as `hosts`, which breaks no rule.
    pub(super) fn refine(&self, hosts: &[usize]) -> Vec<usize> {
        let attempt = |is_guarded| {
            let mut board = Board::seated(self, hosts);
            board.improve(is_guarded);
            board.verdict().ok()
        };
        attempt(false).or_else(|| attempt(true)).unwrap_or_else(|| hosts.to_vec())
    }

    /// The placement once the VMs of the `failed` host have been started elsewhere; none if one finds no host.
    pub(super) fn after_failure(&self, hosts: &[usize], failed: usize) -> Option<Vec<usize>> {
        let mut board = Board::seated(self, hosts);
        let lost: Vec<usize> = (0..self.units.len()).filter(|&unit| board.host_of[unit] == Some(failed)).collect();
        lost.iter().for_each(|&unit| board.put(unit, None));
        board.house(lost, Start::Home, &[failed]).ok()?;
        Some(board.hosts())
    }

    /// The hosts that are best left empty: the largest, and of those the emptiest, that hold no immovable VM.
    fn spares(&self) -> Vec<usize> {
        let picture = self.picture;
        let guests = |host| self.units.iter().filter(|unit| picture.home(unit.vms[0]) == Some(host)).count();
        let mut hosts: Vec<usize> = (0..picture.hosts()).collect();
        hosts.retain(|&host| self.units.iter().all(|unit| unit.stuck_on != Some(host)));
        hosts.sort_by_cached_key(|&host| (std::cmp::Reverse(picture.memory_offered(host).to_bits()), guests(host)));
        hosts.truncate(picture.spares());
        hosts
    }

    /// What the moves cost that put a unit on a host.
    fn fare(&self, unit: usize, host: usize) -> f32 {
        let moves = self.units[unit].vms.iter().filter(|&&vm| self.picture.home(vm) != Some(host)).count();
        self.move_price * moves as f32
    }
}

/// Why there is no placement.
#[derive(Clone, Debug)]
pub(super) enum Obstacle {
    /// No host takes this VM. The rule is the one that most hosts gave.
    Homeless(usize, Rule),
    /// A rule is broken, as this says.
    Broken(String),
}

/// A placement in the making.
struct Board<'a> {
    puzzle: &'a Puzzle<'a>,
    seating: Seating<'a>,
    host_of: Vec<Option<usize>>,
    sums: Vec<Vec<f32>>,
    costs: Vec<f32>,
}

/// A unit goes to `host`, and `partner` comes from there in its place.
#[derive(Clone, Copy)]
struct Change {
    gain: f32,
    host: usize,
    partner: Option<usize>,
}

impl<'a> Board<'a> {
    fn new(puzzle: &'a Puzzle<'a>) -> Self {
        let (hosts, host_of) = (puzzle.picture.hosts(), vec![None; puzzle.units.len()]);
        let (sums, costs) = (vec![puzzle.nothing.clone(); hosts], vec![0.0; hosts]);
        Self { puzzle, seating: puzzle.picture.empty(), host_of, sums, costs }
    }

    fn seated(puzzle: &'a Puzzle<'a>, hosts: &[usize]) -> Self {
        let mut board = Self::new(puzzle);
        puzzle.units.iter().enumerate().for_each(|(index, unit)| board.put(index, Some(hosts[unit.vms[0]])));
        board
    }

    fn put(&mut self, unit: usize, host: Option<usize>) {
        let (Unit { vms, row, .. }, nothing) = (&self.puzzle.units[unit], &self.puzzle.nothing);
        self.seating.put(vms, host);
        for (host, sign) in [(std::mem::replace(&mut self.host_of[unit], host), -1.0), (host, 1.0)] {
            let Some(host) = host else { continue };
            add(&mut self.sums[host], row, sign);
            self.costs[host] = self.cost(host, nothing, nothing);
        }
    }

    fn cost(&self, host: usize, joining: &[f32], leaving: &[f32]) -> f32 {
        self.puzzle.profiles.cost(
            self.puzzle.picture.cores(host) as f32,
            self.puzzle.knee,
            &self.sums[host],
            joining,
            leaving,
        )
    }

    /// How much dearer a host gets.
    fn rise(&self, host: usize, joining: &[f32], leaving: &[f32]) -> f32 {
        self.cost(host, joining, leaving) - self.costs[host]
    }

    fn admits(&self, host: usize, unit: usize) -> Result<(), Rule> {
        self.seating.admits(host, &self.puzzle.units[unit].vms)
    }

    /// Gives every unit a host other than those that are to stay `empty`.
    fn fill(&mut self, start: Start, empty: &[usize]) -> Result<(), Obstacle> {
        let units = &self.puzzle.units;
        units.iter().enumerate().for_each(|(index, unit)| self.put(index, unit.stuck_on));
        let mut homeless = Vec::new();
        for (index, unit) in units.iter().enumerate().filter(|(_, unit)| unit.stuck_on.is_none()) {
            let home =
                self.puzzle.picture.home(unit.vms[0]).filter(|host| start == Start::Home && !empty.contains(host));
            match home.filter(|&host| self.admits(host, index).is_ok()) {
                Some(host) => self.put(index, Some(host)),
                None => homeless.push(index),
            }
        }
        self.house(homeless, start, empty)
    }

    fn house(&mut self, mut homeless: Vec<usize>, start: Start, empty: &[usize]) -> Result<(), Obstacle> {
        let Puzzle { picture, units, nothing, .. } = self.puzzle;
        // Large memory is the hardest to fit in late. The rest stay in the order of their load.
        let large = (0..picture.hosts()).map(|host| picture.memory_offered(host)).fold(f64::INFINITY, f64::min) / 8.0;
        let bulk = |unit: usize| if start == Start::Tight { units[unit].memory } else { units[unit].memory.max(large) };
        homeless.sort_by(|&a, &b| bulk(b).total_cmp(&bulk(a)));
        for unit in homeless {
            let hosts = || (0..picture.hosts()).filter(|host| !empty.contains(host));
            let mut open = hosts().filter(|&host| self.admits(host, unit).is_ok());
            // Where load costs nothing, the fewest vCPUs for each core decide.
            let rank = |host: usize| {
                let crowd = self.sums[host][0] / picture.cores(host) as f32;
                (self.rise(host, &units[unit].row, nothing).max(0.0).to_bits(), crowd.max(0.0).to_bits())
            };
            let Some(host) = (if start == Start::Tight { open.next() } else { open.min_by_key(|&host| rank(host)) })
            else {
                let mut refusals: Vec<Rule> = hosts().filter_map(|host| self.admits(host, unit).err()).collect();
                refusals.sort_unstable();
                let commonest = refusals.chunk_by(Rule::eq).max_by_key(|same| same.len());
                return Err(Obstacle::Homeless(units[unit].vms[0], commonest.map_or(Rule::Spare, |same| same[0])));
            };
            self.put(unit, Some(host));
        }
        Ok(())
    }

    /// Makes each unit's best change until none gains. If `is_guarded`, the hosts suffice after every one.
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
                    if !is_guarded || self.seating.suffices(self.puzzle.peak) {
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
    fn changes(&self, unit: usize, from: usize) -> Vec<Change> {
        let (puzzle, row) = (self.puzzle, &self.puzzle.units[unit].row);
        let fare = |unit, from, to| puzzle.fare(unit, to) - puzzle.fare(unit, from);
        let relief = -self.rise(from, &puzzle.nothing, row);
        let mut changes = Vec::new();
        for host in (0..self.sums.len()).filter(|&host| host != from) {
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
        // Less than this is rounding.
        changes.retain(|change| change.gain > puzzle.move_price / 16.0);
        changes.sort_by(|a, b| b.gain.total_cmp(&a.gain));
        changes
    }

    /// Makes a change if the rules admit it.
    fn exchange(&mut self, unit: usize, from: usize, to: usize, partner: Option<usize>) -> bool {
        let units = &self.puzzle.units;
        let (ours, theirs) = (&units[unit].vms, partner.map_or(&[][..], |partner| &units[partner].vms));
        self.seating.put(ours, None);
        self.seating.put(theirs, None);
        let mut is_allowed = self.seating.admits(to, ours).is_ok();
        self.seating.put(ours, Some(to));
        is_allowed &= theirs.is_empty() || self.seating.admits(from, theirs).is_ok();
        if is_allowed {
            self.put(unit, Some(to));
            partner.into_iter().for_each(|partner| self.put(partner, Some(from)));
        } else {
            self.seating.put(ours, Some(from));
            self.seating.put(theirs, Some(to));
        }
        is_allowed
    }

    /// Each VM's host, if no rule is broken.
    fn verdict(&self) -> Result<Vec<usize>, Obstacle> {
        let Puzzle { picture, units, peak, .. } = self.puzzle;
        let is_torn =
            |unit: &Unit| unit.vms.iter().any(|&vm| picture.is_stuck(vm) && picture.home(vm) != unit.stuck_on);
        if units.iter().any(is_torn) {
            return Err(Obstacle::Broken("VMs that must share a host are pinned to different ones".into()));
        }
        self.seating.fault(*peak).map_or_else(|| Ok(self.hosts()), |fault| Err(Obstacle::Broken(fault)))
    }

    fn hosts(&self) -> Vec<usize> {
        let mut hosts = vec![0; self.puzzle.profiles.rows.len()];
        for (unit, host) in self.puzzle.units.iter().zip(&self.host_of) {
            unit.vms.iter().for_each(|&vm| hosts[vm] = host.expect("every unit has been housed"));
        }
        hosts
    }
}
