//! The moves that rules demand, whatever they cost. What cannot be mended is reported at the end.

use plimsoll_data::cluster::Activity;

use super::Search;
use super::bundle::{BundleId, split_groups};
use crate::constraint::{Memory, Pace, Ready, require};
use crate::{HostId, PowerState, Reason, Refusal, Rule};

impl Search<'_> {
    /// Takes guests off each host that has too little memory.
    pub(super) fn relieve_memory(&mut self) {
        self.move_away(|refusal| refusal.rule() == Rule::Memory);
    }

    /// Moves the guests that break any rule where they are.
    pub(super) fn move_misplaced_guests(&mut self) {
        self.obstacles.clear();
        self.move_away(|_| true);
    }

    fn move_away(&mut self, matters: impl Fn(Refusal) -> bool) {
        let fault = |search: &Self, bundle: BundleId| {
            let placement = &search.draft.placement;
            search.draft.host_of(bundle).filter(|&host| placement.power[host] == PowerState::On)?;
            search
                .draft
                .guests(bundle)
                .iter()
                .find_map(|&guest| placement.misplaced(guest))
                .filter(|&refusal| matters(refusal))
        };
        let mut faults: Vec<_> =
            self.draft.bundles.ids().filter_map(|bundle| Some((fault(self, bundle)?, bundle))).collect();
        // The cheapest first. A host with too much comes last, as the other moves may mend it.
        let rank = |&(refusal, bundle): &(Refusal, BundleId)| {
            let draft = &self.draft;
            let price = self.draft.bundles[bundle].price;
            let need = draft.placement.need(draft.guests(bundle));
            let (frees, missing) = match (refusal, draft.host_of(bundle)) {
                (Refusal::Memory(Memory::Short(missing)), Some(host)) => {
                    (draft.guests(bundle).iter().map(|&guest| draft.placement.memory_taken(guest, host)).sum(), missing)
                }
                (Refusal::Memory(Memory::Peak(missing)), _) => (need.peak, missing),
                (Refusal::Memory(Memory::Allocated(missing)), _) => (need.allocated, missing),
                (Refusal::Crowding(_), _) => return (1, price / need.vcpus as f32),
                _ => return (0, price),
            };
            // One move that is enough, else few large ones.
            if frees >= missing { (2, price) } else { (3, -frees as f32) }
        };
        faults.sort_by(|a, b| rank(a).0.cmp(&rank(b).0).then(rank(a).1.total_cmp(&rank(b).1)));
        let mut explained = Vec::new();
        for (_, bundle) in faults {
            if let Some(refusal) = fault(self, bundle)
                && let Err(obstacle) = self.rehouse(bundle, Reason::Rule(refusal.rule()))
            {
                // For a host that has too much, one guest's obstacle is enough.
                let overfull =
                    self.draft.host_of(bundle).filter(|_| matches!(refusal.rule(), Rule::Memory | Rule::Crowding));
                self.obstacles.extend((overfull.is_none() || !explained.contains(&overfull)).then_some(obstacle));
                explained.push(overfull);
            }
        }
    }

    /// Brings each split affinity group onto one host: for choice, where most of it is already.
    pub(super) fn reunite_groups(&mut self) {
        for mut pieces in split_groups(&self.draft.bundles) {
            pieces.sort_by(|&a, &b| self.draft.bundles[b].price.total_cmp(&self.draft.bundles[a].price));
            let homes = pieces.iter().filter_map(|&piece| self.draft.host_of(piece));
            let hosts: Vec<HostId> = homes.chain(self.serving()).chain(self.draft.closed()).collect();
            hosts.into_iter().find(|&host| self.attempt(|search| search.gather(&pieces, host)).is_ok());
        }
    }

    fn gather(&mut self, pieces: &[BundleId], host: HostId) -> Result<(), Refusal> {
        let draft = &mut self.draft;
        let reason = Reason::Rule(Rule::Affinity);
        if draft.placement.may_wake(host) {
            draft.switch(host, PowerState::On, reason);
        }
        for &piece in pieces {
            if draft.host_of(piece) != Some(host) {
                draft.bundles[piece].held.map_or(Ok(()), |held| Err(held.refusal))?;
                let is_drained = draft.host_of(piece).is_some_and(|home| draft.placement.is_draining(home));
                require(self.may_relieve || is_drained, Pace::Closed(Activity::Packing))?;
                draft.affords(draft.moves_of(piece))?;
                draft.entry(host, piece)?;
                draft.shift(piece, host, reason);
            }
        }
        Ok(())
    }

    /// Takes the busiest guests off each host whose predicted Ready is above the limit, if that is enough.
    pub(super) fn cut_ready(&mut self) {
        for host in self.serving() {
            if Ready::is_within(&self.draft.placement, host).is_ok() {
                continue;
            }
            let mut bundles = self.draft.bundles_on(host);
            bundles.sort_by_key(|&bundle| -self.draft.present(self.draft.guests(bundle)));
            let mended = self.attempt(|search| {
                let is_enough = |&bundle: &BundleId| {
                    search.rehouse(bundle, Reason::Rule(Rule::Ready)).is_ok()
                        && Ready::is_within(&search.draft.placement, host).is_ok()
                };
                bundles.into_iter().find(is_enough).ok_or(())
            });
            mended.ok();
        }
    }
}
