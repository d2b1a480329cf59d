//! The placement that the search works on: the ledger, each host's summed scenarios, and a journal of changes that can
//! be taken back. Every change goes through the rules here, so no search can break one.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::units::{Unit, units};
use crate::gauge::{Gauge, Reading, Sum};
use crate::kernel::{self, Row};
use crate::rules::{Ledger, require};
use crate::{Change, Fleet, Location, Outlook, Power, Reason, Rule, Settings};

/// A host sleeps only if the others could take over at this much more than the present load, so that it is not
/// woken again at once.
const SPARE_MARGIN: f64 = 1.15;

/// One change to the board.
pub(super) enum Entry {
    Shift(Shift),
    Switch { host: usize, was: Power, reason: Reason },
}

/// A unit's change of host.
pub(super) struct Shift {
    pub(super) unit: usize,
    pub(super) from: Option<usize>,
    pub(super) to: usize,
    pub(super) reason: Reason,
}

/// A point in the journal to come back to.
#[derive(Clone, Copy)]
pub(super) struct Mark(pub(super) usize);

pub(super) struct Board<'a> {
    pub(super) fleet: &'a Fleet,
    pub(super) outlook: &'a Outlook,
    pub(super) settings: &'a Settings,
    pub(super) gauge: Gauge,
    pub(super) ledger: Ledger<'a>,
    pub(super) units: Vec<Unit>,
    /// The unit of each VM that leads one.
    led_by: Vec<Option<usize>>,
    sums: Vec<Sum>,
    pub(super) readings: Vec<Reading>,
    pub(super) journal: Vec<Entry>,
    /// How often each unit has changed host.
    shifts: Vec<u32>,
    moves: usize,
    /// While new VMs are placed, they alone may change host, as often as helps.
    pub(super) placing: bool,
    /// The present load of all VMs, in cores.
    pub(super) load: f64,
}

impl<'a> Board<'a> {
    pub(super) fn new(fleet: &'a Fleet, outlook: &'a Outlook, settings: &'a Settings) -> Self {
        let (gauge, ledger) = (Gauge::new(fleet, outlook, settings), Ledger::new(fleet));
        let units = units(&ledger, outlook, settings);
        let mut led_by = vec![None; fleet.vms.len()];
        units.iter().enumerate().for_each(|(index, unit)| led_by[unit.vms[0]] = Some(index));
        let sum = |guests: &Vec<usize>| {
            let mut sum = Sum::new(&outlook.layout);
            guests.iter().for_each(|&vm| gauge.add(&mut sum, outlook.joining(vm)));
            sum
        };
        let mut sums: Vec<_> = ledger.guests.iter().map(sum).collect();
        let read = |host: usize| match ledger.guests[host].as_slice() {
            [] => Reading::default(),
            _ => gauge.settle(fleet.hosts[host].cores, &mut sums[host]),
        };
        let readings = (0..fleet.hosts.len()).map(read).collect();
        let load = (0..fleet.vms.len()).map(|vm| f64::from(outlook.present(vm))).sum::<f64>() / 1000.0;
        let (shifts, journal) = (vec![0; units.len()], Vec::new());
        Self {
            fleet,
            outlook,
            settings,
            gauge,
            ledger,
            units,
            led_by,
            sums,
            readings,
            journal,
            shifts,
            moves: 0,
            placing: false,
            load,
        }
    }

    pub(super) fn host_of(&self, unit: usize) -> Option<usize> {
        self.ledger.host_of[self.units[unit].vms[0]]
    }

    /// The units on a host, in an order that does not depend on what was tried before.
    pub(super) fn units_on(&self, host: usize) -> Vec<usize> {
        let mut units: Vec<usize> = self.ledger.guests[host].iter().filter_map(|&vm| self.led_by[vm]).collect();
        units.sort_unstable();
        units
    }

    /// A host's present load, in millicores.
    pub(super) fn present_on(&self, host: usize) -> i64 {
        self.ledger.guests[host].iter().map(|&vm| i64::from(self.outlook.present(vm))).sum()
    }

    /// Whether a unit had no host when the plan began.
    pub(super) fn is_new(&self, unit: usize) -> bool {
        self.fleet.vms[self.units[unit].vms[0]].location == Location::Unplaced
    }

    /// Whether a unit may change host now; if not, the VM and the rule that hold it.
    pub(super) fn may_shift(&self, unit: usize) -> Result<(), (usize, Rule)> {
        let Unit { vms, held, split, .. } = &self.units[unit];
        held.map_or(Ok(()), Err)?;
        let verdict = if self.placing {
            require(self.is_new(unit) && (split.is_none() || self.host_of(unit).is_none()), Rule::State)
        } else {
            require(self.shifts[unit] == 0, Rule::Cooldown)
                .and(require(split.is_none(), Rule::Affinity))
                .and(self.affords(vms.len()))
        };
        verdict.map_err(|rule| (vms[0], rule))
    }

    /// Whether the budget has room for so many more moves.
    pub(super) fn affords(&self, moves: usize) -> Result<(), Rule> {
        require(self.fleet.rules.max_moves.is_none_or(|most| self.moves + moves <= most as usize), Rule::MoveBudget)
    }

    fn row(&self, unit: usize) -> Cow<'a, [i32]> {
        let vms = &self.units[unit].vms;
        let mut row = Cow::Borrowed(self.outlook.row(vms[0]));
        vms[1..].iter().for_each(|&vm| kernel::add(row.to_mut(), self.outlook.joining(vm)));
        row
    }

    /// How much of an average host a unit takes, in CPU and memory together.
    pub(super) fn bulk(&self, unit: usize) -> f32 {
        self.gauge.bulk(&self.row(unit)) / self.fleet.mean_cores() + self.units[unit].memory_share
    }

    /// `units`, bulkiest first.
    pub(super) fn by_bulk(&self, mut units: Vec<usize>) -> Vec<usize> {
        // The bits of floats that are not negative sort as the floats do.
        units.sort_by_cached_key(|&unit| std::cmp::Reverse(self.bulk(unit).to_bits()));
        units
    }

    /// A host's reading with a unit added (`sign` 1) or taken away (−1).
    pub(super) fn reading_with(&self, host: usize, unit: usize, sign: i32) -> Reading {
        let (loads, highest) = (self.row(unit), self.units[unit].vms.iter().map(|&vm| self.outlook.highest[vm]).sum());
        let row = if sign > 0 { Row::joining(&loads, highest) } else { Row::leaving(&loads) };
        self.gauge.read(self.fleet.hosts[host].cores, &self.sums[host], row)
    }

    /// A host's reading with a unit added, if the rules and the policy's limit let it in.
    pub(super) fn entry(&self, host: usize, unit: usize) -> Result<Reading, Rule> {
        self.ledger.admits(host, &self.units[unit].vms)?;
        require(self.readings[host].level <= self.gauge.limit, Rule::Cpu)?;
        let after = self.reading_with(host, unit, 1);
        require(self.has_room(self.readings[host], after, self.ledger.guests[host].is_empty()), Rule::Cpu)?;
        if let Some(limit) = self.fleet.rules.ready_limit {
            require(
                self.worst_ready(host, &self.units[unit].vms).is_some_and(|ready| f64::from(ready) <= limit),
                Rule::Ready,
            )?;
        }
        Ok(after)
    }

    /// Whether a host may go from one reading to the other. Above the entry level, only a VM that hardly adds to it
    /// gets in, or one that would be alone.
    pub(super) fn has_room(&self, before: Reading, after: Reading, was_empty: bool) -> bool {
        let Gauge { limit, entry, .. } = self.gauge;
        after.level <= entry
            || after.level <= limit && (was_empty || after.level - before.level <= (limit - entry) / 10.0)
    }

    /// The highest predicted Ready on a host at the present load, with `arrivals` added.
    pub(super) fn worst_ready(&self, host: usize, arrivals: &[usize]) -> Option<f32> {
        let guests = self.ledger.guests[host].iter().chain(arrivals);
        let loads = guests.map(|&vm| (self.fleet.vms[vm].vcpus, self.outlook.present(vm) as f32 / 1000.0));
        self.outlook.ready.worst(self.fleet.hosts[host].cores, loads).map(|ready| ready.get())
    }

    /// That Ready, if it is above the operator's limit.
    pub(super) fn ready_above_limit(&self, host: usize) -> Option<f32> {
        let limit = self.fleet.rules.ready_limit?;
        self.worst_ready(host, &[]).filter(|&ready| f64::from(ready) > limit)
    }

    pub(super) fn mark(&self) -> Mark {
        Mark(self.journal.len())
    }

    /// Puts a unit on a host that the ledger admits it to.
    pub(super) fn shift(&mut self, unit: usize, to: usize, reason: Reason) {
        let from = self.host_of(unit);
        self.carry(unit, Some(to));
        from.into_iter().chain([to]).for_each(|host| self.reread(host));
        self.shifts[unit] += 1;
        self.moves += if self.is_new(unit) { 0 } else { self.units[unit].vms.len() };
        self.journal.push(Entry::Shift(Shift { unit, from, to, reason }));
    }

    fn carry(&mut self, unit: usize, to: Option<usize>) {
        for index in 0..self.units[unit].vms.len() {
            self.put(self.units[unit].vms[index], to);
        }
    }

    /// Puts one VM on a host, without a word in the journal or a new reading.
    pub(super) fn put(&mut self, vm: usize, to: Option<usize>) {
        for (host, row) in
            [(self.ledger.host_of[vm], Row::leaving(self.outlook.row(vm))), (to, self.outlook.joining(vm))]
        {
            if let Some(host) = host {
                self.gauge.add(&mut self.sums[host], row);
            }
        }
        self.ledger.put(vm, to);
    }

    pub(super) fn reread(&mut self, host: usize) {
        self.readings[host] = self.gauge.settle(self.fleet.hosts[host].cores, &mut self.sums[host]);
    }

    pub(super) fn switch(&mut self, host: usize, power: Power, reason: Reason) {
        let was = std::mem::replace(&mut self.ledger.power[host], power);
        self.journal.push(Entry::Switch { host, was, reason });
    }

    /// Takes back everything since `mark`, and returns it, oldest first.
    pub(super) fn rewind(&mut self, mark: Mark) -> Vec<Entry> {
        let undone = self.journal.split_off(mark.0);
        let mut touched = BTreeSet::new();
        for entry in undone.iter().rev() {
            match *entry {
                Entry::Switch { host, was, .. } => self.ledger.power[host] = was,
                Entry::Shift(Shift { unit, from, to, .. }) => {
                    touched.extend(from.into_iter().chain([to]));
                    self.carry(unit, from);
                    self.shifts[unit] -= 1;
                    self.moves -= if self.is_new(unit) { 0 } else { self.units[unit].vms.len() };
                }
            }
        }
        touched.into_iter().for_each(|host| self.reread(host));
        undone
    }

    /// Makes changes again that were taken back from this very state.
    pub(super) fn redo(&mut self, entries: Vec<Entry>) {
        for entry in entries {
            match entry {
                Entry::Shift(Shift { unit, to, reason, .. }) => self.shift(unit, to, reason),
                Entry::Switch { host, was: Power::On, reason } => self.switch(host, Power::Asleep, reason),
                Entry::Switch { host, reason, .. } => self.switch(host, Power::On, reason),
            }
        }
    }

    /// The shifts since `mark`.
    pub(super) fn shifts_since(&self, mark: Mark) -> impl DoubleEndedIterator<Item = &Shift> {
        self.journal[mark.0..]
            .iter()
            .filter_map(|entry| if let Entry::Shift(shift) = entry { Some(shift) } else { None })
    }

    /// Whether a host could be switched off once it is empty, with the VMs where they are now.
    pub(super) fn may_close(&self, host: usize) -> Result<(), Rule> {
        self.ledger.may_rest(host)?;
        self.ledger.suffices(Some(host), self.load * SPARE_MARGIN)
    }

    /// The hosts that could be opened, best first: one that is on or booting anyway, then the most frugal.
    pub(super) fn closed(&self) -> Vec<usize> {
        let mut hosts: Vec<usize> = (0..self.readings.len()).filter(|&host| self.ledger.may_wake(host)).collect();
        let rank = |&host: &usize| {
            let host = &self.fleet.hosts[host];
            (host.power == Power::Asleep, (host.watts.idle / host.cores).to_bits(), host.boot_minutes.to_bits())
        };
        hosts.sort_by_key(rank);
        hosts
    }

    /// A change of level, if the policy's levels are risks.
    pub(super) fn risk(&self, before: Reading, after: Reading) -> Option<Change> {
        self.settings.policy.states_risk().then_some(Change { before: before.level, after: after.level })
    }
}
