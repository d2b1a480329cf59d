//! The work that follows a committed step: each VM's expected load, for Ready and the reading, and then the risk.

use super::table::{self, Entry, Tenant};
use crate::forecast::expected_loads;
use crate::sampler::{Estimate, Overflow, Query};
use crate::units::Cores;

/// An assessment under way. The table must not change until it ends.
#[derive(Clone, Copy, Debug)]
pub(super) struct Assessment {
    pub(super) query: Query,
    /// The summed demand in the step that it starts from.
    pub(super) load: Cores,
    /// The first VM whose expected load is still to come.
    expecting: Option<usize>,
    expected_steps: u8,
}

impl Assessment {
    pub(super) fn start(query: Query, load: Cores, expected_steps: u8) -> Self {
        Self { query, load, expecting: Some(0), expected_steps }
    }

    pub(super) fn is_at_start(&self) -> bool {
        self.expecting == Some(0)
    }

    /// Starts again, because another assessment has used the sampler.
    pub(super) fn rewind(&mut self) {
        self.expecting = Some(0);
    }

    /// Works for about `budget` steps of one block of paths.
    #[inline(always)]
    pub(super) fn advance<const WIDE: bool, const ROWS: usize>(
        &mut self,
        table: &mut [Entry],
        sampler: &mut Overflow<ROWS>,
        budget: u32,
    ) -> Option<Estimate> {
        if let Some(first) = self.expecting {
            sampler.restart();
            self.expect(table, first, budget);
            return None;
        }
        sampler.advance::<WIDE>(&self.query, |index| table::tenant(table, index).map(Tenant::guest), budget)
    }

    fn expect(&mut self, table: &mut [Entry], first: usize, budget: u32) {
        // One expected load costs at most a step of a block.
        let vms = (budget / u32::from(self.expected_steps).max(1)).max(1) as usize;
        for Tenant { vm, expected, .. } in table::tenants_mut(table.get_mut(first..).unwrap_or_default()).take(vms) {
            let loads = expected_loads(&vm.model, &vm.filter, self.query.now).take(self.expected_steps.into());
            expected.iter_mut().zip(loads).for_each(|(place, load)| *place = load);
        }
        self.expecting = Some(first.saturating_add(vms)).filter(|&next| table::tenant(table, next).is_some());
    }
}
