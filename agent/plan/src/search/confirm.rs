//! The second look. The search picks the best of many moves on a few sampled paths, so its pick flatters itself; a
//! change stands only if it also holds on many fresh paths that had no say in the choice.

use std::collections::BTreeMap;

use super::Search;
use super::board::Mark;
use crate::gauge::Reading;
use crate::kernel::{Row, add};
use crate::outlook::FRESH_LANES;
use crate::{Outlook, Rule};

/// A host counts as overloaded only if its risk is above the limit by so many standard errors.
const SIGNIFICANCE: f32 = 4.0;

/// The summed fresh paths of the VMs that a host was last asked about.
#[derive(Clone, Default)]
pub(super) struct Fresh {
    guests: Vec<usize>,
    sum: Vec<i32>,
}

impl Fresh {
    /// Draws paths only for the VMs that differ from last time.
    fn of(&mut self, outlook: &Outlook, mut guests: Vec<usize>) -> &[i32] {
        let steps = outlook.layout.paths.steps;
        self.sum.resize(FRESH_LANES * steps, 0);
        guests.sort_unstable();
        for (these, others, joins) in [(&self.guests, &guests, false), (&guests, &self.guests, true)] {
            for &vm in these.iter().filter(|vm| others.binary_search(vm).is_err()) {
                let paths = outlook.sources[vm].draw_fresh(steps);
                add(&mut self.sum, if joins { Row::joining(&paths, i32::MAX) } else { Row::leaving(&paths) });
            }
        }
        self.guests = guests;
        &self.sum
    }
}

impl Search<'_> {
    fn samples(&self) -> bool {
        self.board.gauge.sampled_share > 0.0 && !self.board.placing
    }

    /// A host's `reading` with these `guests`, on fresh paths.
    fn second_look(&mut self, host: usize, guests: Vec<usize>, reading: Reading) -> Reading {
        let board = &self.board;
        let paths = self.fresh[host].of(board.outlook, guests);
        board.gauge.resample(reading, board.fleet.hosts[host].cores, paths, board.outlook.layout.paths)
    }

    /// Whether a host is above the limit, beyond doubt from sampling.
    pub(super) fn is_overloaded(&mut self, host: usize) -> bool {
        let (reading, limit, share) =
            (self.board.readings[host], self.board.gauge.limit, self.board.gauge.sampled_share);
        let is_plain = reading.level <= limit || reading.level - reading.sampled_level > limit;
        if is_plain || !self.samples() {
            return reading.level > limit;
        }
        let fresh = self.second_look(host, self.board.ledger.guests[host].clone(), reading);
        let risk = (fresh.sampled_level / share).min(1.0);
        fresh.level - SIGNIFICANCE * share * (risk * (1.0 - risk) / FRESH_LANES as f32).sqrt() > limit
    }

    /// Looks again at the shifts since `mark`, before which the hosts had the readings `before`. Returns how much more
    /// they cost than the search thought, or refuses them if they fill a host too far.
    pub(super) fn confirm(&mut self, mark: Mark, before: &[Reading]) -> Result<f32, Rule> {
        if !self.samples() {
            return Ok(0.0);
        }
        let board = &self.board;
        let mut earlier = BTreeMap::<usize, (Vec<usize>, bool)>::new();
        for shift in board.shifts_since(mark).rev() {
            let vms = &board.units[shift.unit].vms;
            let (guests, gained) =
                earlier.entry(shift.to).or_insert_with(|| (board.ledger.guests[shift.to].clone(), true));
            guests.retain(|vm| !vms.contains(vm));
            *gained = true;
            if let Some(from) = shift.from {
                earlier.entry(from).or_insert_with(|| (board.ledger.guests[from].clone(), false)).0.extend(vms);
            }
        }
        let mut surprise = 0.0;
        for (host, (guests, gained)) in earlier {
            let (was_empty, after) = (guests.is_empty(), self.board.readings[host]);
            let fresh_before = self.second_look(host, guests, before[host]);
            let fresh_after = self.second_look(host, self.board.ledger.guests[host].clone(), after);
            if gained && !self.board.has_room(fresh_before, fresh_after, was_empty) {
                return Err(Rule::Cpu);
            }
            surprise += (fresh_after.near - fresh_before.near) - (after.near - before[host].near);
        }
        Ok(surprise)
    }
}
