//! Where a bundle goes: the host that the policy likes best, else one that is woken for it, else one where room is made.

use super::Search;
use super::bundle::BundleId;
use crate::constraint::{State, rivals_on};
use crate::policy::{Algorithm, Fit, HostScore};
use crate::{HostId, PowerState, Reason, Refusal, Violation};

/// A new guest's first host is free to choose, but for this token, which ends the search.
const PLACING_PRICE: f32 = 0.02;

/// How little a policy likes a target, with a second number for ties.
type Rank = (f32, i64);

/// Where a bundle could go.
#[derive(Clone, Copy)]
pub(super) struct Target {
    pub(super) host: HostId,
    /// The host's score with it.
    pub(super) score: HostScore,
    /// What it adds to the host's cost.
    pub(super) cost: f32,
}

impl Search<'_> {
    /// What a bundle's change of host costs.
    pub(super) fn price(&self, bundle: BundleId) -> f32 {
        if self.draft.placing { PLACING_PRICE } else { self.draft.bundles[bundle].price }
    }

    /// How a host's cost changes if it gains so many guests, and then has the score `after`.
    pub(super) fn change(&self, host: HostId, gained: isize, after: HostScore) -> f32 {
        let guests = self.draft.placement.guests[host].len();
        after.cost() - self.draft.scores[host].cost()
            + self.objective.crowding(guests, guests.saturating_add_signed(gained))
    }

    /// The guests on a host that a bundle should stay apart from.
    pub(super) fn rivals(&self, bundle: BundleId, host: HostId) -> usize {
        self.draft.guests(bundle).iter().map(|&guest| rivals_on(&self.draft.placement, guest, host)).sum()
    }

    /// The serving hosts that a bundle might go to.
    pub(super) fn candidates(&self, bundle: BundleId) -> impl Iterator<Item = HostId> {
        let home = self.draft.host_of(bundle);
        self.draft.placement.serving().filter(move |host| Some(*host) != home && !self.excluded.contains(host))
    }

    /// The serving host that the policy would put a bundle on. If there is none, the refusal of the nearest miss.
    pub(super) fn target(&self, bundle: BundleId) -> Result<Target, Violation> {
        let draft = &self.draft;
        let algorithm = self.snapshot.settings.policy.algorithm();
        let mut best = None::<(Rank, Target)>;
        let mut nearest_miss = Refusal::from(State::NoOtherHost);
        let mut hosts = Vec::with_capacity(draft.scores.len());
        let best_rank = self.best_rank(algorithm, bundle);
        self.candidates(bundle).for_each(|host| hosts.push((best_rank(host), host)));
        for (at_best, host) in best_first(hosts) {
            if best.is_some_and(|(least, _)| at_best >= least) {
                break;
            }
            let score = match draft.entry(host, bundle) {
                Ok(score) => score,
                Err(refusal) => {
                    nearest_miss = std::cmp::max_by_key(refusal, nearest_miss, |refusal| refusal.rule());
                    continue;
                }
            };
            let target = Target { host, score, cost: self.change(host, draft.guests(bundle).len() as isize, score) };
            let rank = match algorithm {
                Algorithm::Classic { fit: Fit::First, .. } | Algorithm::Balance(_) => at_best,
                // Many hosts have no risk at all, and of those the fullest fits best.
                Algorithm::Classic { fit: Fit::Best, .. } => {
                    (-score.level, -draft.present(&draft.placement.guests[host]))
                }
                Algorithm::Priced | Algorithm::PlaceOnly => {
                    (target.cost + self.objective.reluctance(host, self.rivals(bundle, host)), 0)
                }
            };
            if best.is_none_or(|(least, _)| rank < least) {
                best = Some((rank, target));
            }
            if rank <= at_best {
                break;
            }
        }
        best.map(|(_, target)| target).ok_or_else(|| draft.holds(bundle, nearest_miss))
    }

    /// The best that a host could rank as a bundle's target, without scoring it. A host that scores lower with a guest
    /// than without, as one may whose bursts the guest evens out, gets no credit for that.
    fn best_rank(&self, algorithm: Algorithm, bundle: BundleId) -> impl Fn(HostId) -> Rank {
        let gained = self.draft.guests(bundle);
        let specs = &self.snapshot.fleet.guests;
        let has_rivals = gained.iter().any(|&guest| !specs[guest].apart.is_empty());
        move |host| {
            let guests = self.draft.placement.guests[host].len();
            match algorithm {
                Algorithm::Classic { .. } => (f32::MIN, 0),
                Algorithm::Balance(_) => (self.share(host), guests as i64),
                Algorithm::Priced | Algorithm::PlaceOnly => {
                    let rivals = if has_rivals { self.rivals(bundle, host) } else { 0 };
                    (
                        self.objective.crowding(guests, guests + gained.len())
                            + self.objective.reluctance(host, rivals),
                        0,
                    )
                }
            }
        }
    }

    /// Opens the first closed host that takes a bundle, and puts the bundle there.
    pub(super) fn open_for(&mut self, bundle: BundleId, reason: Reason) -> bool {
        self.draft.closed().into_iter().any(|host| {
            let opened = self.attempt(|search| {
                search.draft.switch(host, PowerState::On, reason);
                search.draft.entry(host, bundle).map(|_| search.draft.shift(bundle, host, reason))
            });
            opened.is_ok()
        })
    }

    /// Finds a bundle another host, whatever that takes.
    pub(super) fn rehouse(&mut self, bundle: BundleId, reason: Reason) -> Result<(), Violation> {
        self.draft.may_shift(bundle)?;
        let target = match self.target(bundle) {
            Ok(target) => target,
            Err(_) if self.open_for(bundle, reason) => return Ok(()),
            Err(refusal) => self.make_room_for(bundle).ok_or(refusal)?.0,
        };
        self.draft.shift(bundle, target.host, reason);
        Ok(())
    }
}

/// The hosts by rank. The first few usually settle the matter, so the rest are sorted only when they are asked for.
fn best_first(mut hosts: Vec<(Rank, HostId)>) -> impl Iterator<Item = (Rank, HostId)> {
    const FEW: usize = 2;
    let order = |(a, first): &(Rank, HostId), (b, second): &(Rank, HostId)| {
        a.0.total_cmp(&b.0).then((a.1, first).cmp(&(b.1, second)))
    };
    (0..hosts.len()).map(move |next| {
        if next < FEW {
            let mut best = (next, hosts[next]);
            for (at, host) in hosts.iter().enumerate().skip(next) {
                // Most are plainly worse, which is quick to see.
                if host.0.0 <= best.1.0.0 && order(host, &best.1).is_lt() {
                    best = (at, *host);
                }
            }
            hosts.swap(next, best.0);
        } else if next == FEW {
            hosts[next..].sort_unstable_by(order);
        }
        hosts[next]
    })
}
