//! The second look. The search picks the best of many moves on a few sampled paths, so its pick flatters itself; a
//! change stands only if it also holds on many fresh paths that had no say in the choice.

use std::collections::BTreeMap;

use super::Search;
use super::draft::Mark;
use crate::constraint::Cpu;
use crate::kernel::{Delta, add};
use crate::outlook::FRESH_LANES;
use crate::policy::HostScore;
use crate::{GuestId, HostId, Outlook, PerHost};

/// A host counts as overloaded only if its risk is above the limit by so many standard errors.
const SIGNIFICANCE: f32 = 4.0;

/// The summed fresh paths of the guests that a host was last asked about.
#[derive(Clone, Default)]
pub(super) struct Fresh {
    guests: Vec<GuestId>,
    sum: Vec<i32>,
}

impl Fresh {
    /// Draws paths only for the guests that differ from last time.
    fn of(&mut self, outlook: &Outlook, mut guests: Vec<GuestId>) -> &[i32] {
        let steps = outlook.layout.paths.steps;
        self.sum.resize(FRESH_LANES * steps, 0);
        guests.sort_unstable();
        for (these, others, joins) in [(&self.guests, &guests, false), (&guests, &self.guests, true)] {
            for &guest in these.iter().filter(|guest| others.binary_search(guest).is_err()) {
                let paths = outlook.sources[guest].draw_fresh(steps);
                add(&mut self.sum, if joins { Delta::joining(&paths, i32::MAX) } else { Delta::leaving(&paths) });
            }
        }
        self.guests = guests;
        &self.sum
    }
}

impl Search<'_> {
    fn samples(&self) -> bool {
        self.draft.scorer.sampled_share > 0.0 && !self.draft.placing
    }

    /// A host's `score` with these `guests`, on fresh paths.
    fn second_look(&mut self, host: HostId, guests: Vec<GuestId>, score: HostScore) -> HostScore {
        let draft = &self.draft;
        let paths = self.fresh[host].of(draft.outlook, guests);
        draft.scorer.resample(score, draft.capacity(host), paths, draft.outlook.layout.paths)
    }

    /// Whether a host is above the limit, beyond doubt from sampling.
    pub(super) fn is_overloaded(&mut self, host: HostId) -> bool {
        let score = self.draft.scores[host];
        let limit = self.draft.scorer.limit;
        let share = self.draft.scorer.sampled_share;
        let is_plain =
            self.snapshot.doubts[host].is_some() || score.level <= limit || score.level - score.sampled_level > limit;
        if is_plain || !self.samples() {
            return score.level > limit && self.snapshot.doubts[host].is_none();
        }
        let fresh = self.second_look(host, self.draft.placement.guests[host].clone(), score);
        let risk = (fresh.sampled_level / share).min(1.0);
        fresh.level - SIGNIFICANCE * share * (risk * (1.0 - risk) / FRESH_LANES as f32).sqrt() > limit
    }

    /// Looks again at the shifts since `mark`, before which the hosts had the scores `before`. Returns how much more
    /// they cost than the search thought, or refuses them if they fill a host too far.
    pub(super) fn confirm(&mut self, mark: Mark, before: &PerHost<HostScore>) -> Result<f32, Cpu> {
        if !self.samples() {
            return Ok(0.0);
        }
        let draft = &self.draft;
        let mut earlier = BTreeMap::<HostId, (Vec<GuestId>, bool)>::new();
        for shift in draft.shifts_since(mark).rev() {
            let moved = draft.guests(shift.bundle);
            let (guests, gained) =
                earlier.entry(shift.to).or_insert_with(|| (draft.placement.guests[shift.to].clone(), true));
            guests.retain(|guest| !moved.contains(guest));
            *gained = true;
            if let Some(from) = shift.from {
                earlier.entry(from).or_insert_with(|| (draft.placement.guests[from].clone(), false)).0.extend(moved);
            }
        }
        let mut surprise = 0.0;
        for (host, (guests, gained)) in earlier {
            let was_empty = guests.is_empty();
            let after = self.draft.scores[host];
            let fresh_before = self.second_look(host, guests, before[host]);
            let fresh_after = self.second_look(host, self.draft.placement.guests[host].clone(), after);
            if gained && !self.draft.has_room(fresh_before, fresh_after, was_empty) {
                return Err(Cpu::Limit);
            }
            surprise += (fresh_after.near - fresh_before.near) - (after.near - before[host].near);
        }
        Ok(surprise)
    }
}
