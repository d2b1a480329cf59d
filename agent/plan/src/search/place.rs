//! A first host for each new guest. That is no move, so the search may change its mind as often as helps.

use super::Search;
use super::bundle::BundleId;
use super::draft::Entry;
use crate::policy::Algorithm;
use crate::{HostId, PowerState, Reason, Violation};

/// How often the new guests are shuffled.
const ROUNDS: usize = 3;

impl Search<'_> {
    /// Gives each new guest a host, largest first, then shuffles the new guests for as long as that lowers the cost.
    pub(super) fn place_new_guests(&mut self) {
        let new: Vec<BundleId> =
            self.draft.bundles.ids().filter(|&bundle| self.draft.host_of(bundle).is_none()).collect();
        if new.is_empty() {
            return;
        }
        let is_priced = matches!(self.snapshot.settings.policy.algorithm(), Algorithm::Priced | Algorithm::PlaceOnly);
        let mark = self.draft.mark();
        let mut refused = Vec::new();
        self.draft.placing = true;
        for bundle in if is_priced { self.draft.by_size(new.clone()) } else { new.clone() } {
            refused.extend(self.place(bundle, is_priced).err().map(|violation| (bundle, violation)));
        }
        for _ in 0..if is_priced { ROUNDS } else { 0 } {
            self.relieve();
            self.pack();
        }
        self.draft.placing = false;
        self.blockers.fill(None);

        // Only where each guest ended up is a step.
        let homes: Vec<Option<HostId>> = new.iter().map(|&bundle| self.draft.host_of(bundle)).collect();
        let power = self.draft.placement.power.clone();
        for entry in self.draft.rewind(mark) {
            if let Entry::Switch { host, .. } = entry
                && self.draft.placement.power[host] != power[host]
            {
                self.draft.switch(host, power[host], Reason::Placement);
            }
        }
        for (bundle, home) in new.into_iter().zip(homes) {
            home.into_iter().for_each(|host| self.draft.shift(bundle, host, Reason::Placement));
        }
        for (bundle, violation) in refused {
            if let Some((target, _)) = self.make_room_for(bundle) {
                self.draft.shift(bundle, target.host, Reason::Placement);
            } else {
                self.homeless.extend(
                    self.draft
                        .guests(bundle)
                        .iter()
                        .map(|&guest| violation.refusal.of(crate::Subject::Departure(guest))),
                );
            }
        }
    }

    fn place(&mut self, bundle: BundleId, is_priced: bool) -> Result<(), Violation> {
        let target = self.target(bundle);
        let is_too_dear = |cost| is_priced && cost > self.snapshot.settings.tuning.lookahead_hours;
        if target.is_ok_and(|target| !is_too_dear(target.cost)) || !self.open_for(bundle, Reason::Placement) {
            let host = target.map(|target| target.host).or_else(|refusal| self.least_bad(bundle).ok_or(refusal))?;
            if self.draft.placement.may_wake(host) {
                self.draft.switch(host, PowerState::On, Reason::Placement);
            }
            self.draft.shift(bundle, host, Reason::Placement);
        }
        Ok(())
    }

    /// A guest has to run somewhere: the host where the rules allow it and it does the least harm, limit or no limit.
    fn least_bad(&self, bundle: BundleId) -> Option<HostId> {
        let draft = &self.draft;
        let guests = self.draft.guests(bundle);
        let harm = |host: HostId| {
            let guessed = draft.guessed(&draft.placement.guests[host]) + draft.guessed(guests);
            self.change(host, guests.len() as isize, draft.score_with(host, bundle, guessed))
        };
        let allowed =
            draft.placement.serving().chain(draft.closed()).filter(|&host| draft.placement.fits(host, guests).is_ok());
        allowed.map(|host| (host, harm(host))).min_by(|a, b| a.1.total_cmp(&b.1)).map(|(host, _)| host)
    }
}
