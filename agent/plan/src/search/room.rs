//! Making room: a few moves that open a gap for one large guest, or for whoever a failure would strand.

use itertools::Itertools;

use super::Search;
use super::bundle::BundleId;
use super::target::Target;
use crate::constraint::{Stranded, lacks_room, stranded};
use crate::policy::Algorithm;
use crate::{Evidence, HostId, Reason, Resources, Rule};

/// One gap is worth at most so many moves.
const MOST_EVICTIONS: usize = 12;
/// The roomiest so many hosts are tried for a gap.
const HOSTS_TRIED: usize = 3;
/// N+1 is worth at most so many gaps.
const MOST_GAPS: usize = 12;

impl Search<'_> {
    fn may_make_room(&self) -> bool {
        // When the figures of used memory stop coming, a gap is missing only on paper.
        let loads = || self.snapshot.outlook.loads.iter().filter(|load| load.evidence != Evidence::Unasked);
        let is_guess = self.snapshot.fleet.rules.memory_overcommit > 1.0
            && self.draft.placement.free.iter().any(|free| free.peak < 0)
            && loads().any(|load| load.memory_peak_gib.is_none());
        !is_guess
            && self.may_relieve
            && !self.draft.placing
            && self.snapshot.settings.policy.algorithm() == Algorithm::Priced
    }

    /// Clears a host for a bundle that no host has room for. Returns that host, and the price of the moves.
    pub(super) fn make_room_for(&mut self, bundle: BundleId) -> Option<(Target, f32)> {
        let placement = &self.draft.placement;
        let guests = self.draft.guests(bundle);
        let need = placement.need(guests);
        let moves = self.draft.moves_of(bundle);
        let is_only_full =
            |&host: &HostId| self.may_make_room() && placement.admits(host, guests).is_err_and(lacks_room);
        let mut hosts: Vec<HostId> = self.candidates(bundle).filter(is_only_full).collect();
        hosts.sort_by_key(|&host| std::cmp::Reverse(placement.free(host).peak));
        hosts.into_iter().take(HOSTS_TRIED).find_map(|host| {
            let cleared = self.attempt(|search| {
                let price = search.clear(host, need - search.draft.placement.free(host), Reason::Room).ok_or(())?;
                let score =
                    search.draft.affords(moves).and_then(|()| search.draft.entry(host, bundle)).map_err(drop)?;
                Ok::<_, ()>((Target { host, score, cost: 0.0 }, price))
            });
            cleared.ok()
        })
    }

    /// Moves guests off a host until that has freed what is `missing`: the smallest that is enough, else the largest.
    /// Each goes where it fits most tightly, which leaves the other gaps open. Returns the price.
    fn clear(&mut self, host: HostId, mut missing: Resources, reason: Reason) -> Option<f32> {
        let mut price = 0.0;
        for _ in 0..MOST_EVICTIONS {
            let draft = &self.draft;
            let need = |bundle: BundleId| draft.placement.need(draft.guests(bundle));
            let mut bundles = draft.bundles_on(host);
            bundles.retain(|&bundle| draft.may_shift(bundle).is_ok());
            bundles.sort_by_key(|&bundle| {
                if need(bundle).covers(missing) { (0, need(bundle).peak) } else { (1, -need(bundle).peak) }
            });
            let (bundle, to) = bundles.into_iter().find_map(|bundle| {
                let mut hosts: Vec<HostId> = self.candidates(bundle).collect();
                hosts.sort_by_key(|&host| draft.placement.free(host).peak);
                Some((bundle, hosts.into_iter().find(|&host| draft.entry(host, bundle).is_ok())?))
            })?;
            (missing, price) = (missing - need(bundle), price + self.price(bundle));
            self.draft.shift(bundle, to, reason);
            if Resources::default().covers(missing) {
                return Some(price);
            }
        }
        None
    }

    /// The MiB of guests that failures would strand, over every failure, and the largest such guests. If those have
    /// only one host to go to, as with a replica, so many of them come together as share that failure and that host.
    pub(super) fn shortfall(&self) -> (i64, Option<Stranded>) {
        let placement = &self.draft.placement;
        let hosts = self.serving();
        let all: Vec<Stranded> = stranded(placement, &hosts).collect();
        let size = |stranded: &Stranded| placement.need(&stranded.guests).peak.max(1);
        let fate = |stranded: &Stranded| match stranded.nearly[..] {
            [(only, _)] => Some((stranded.failed, only)),
            _ => None,
        };
        let worst = all.iter().max_by_key(|stranded| size(stranded)).map(|worst| {
            let alike = all.iter().filter(|other| fate(other).is_some() && fate(other) == fate(worst));
            let guests = Vec::from_iter(alike.flat_map(|other| other.guests.clone()));
            if guests.is_empty() { worst.clone() } else { Stranded { guests, ..worst.clone() } }
        });
        (all.iter().map(size).sum(), worst)
    }

    /// Opens gaps until no failure would strand a guest. Returns the price; if there is none, take the moves back.
    pub(super) fn make_room_for_spares(&mut self) -> Option<f32> {
        let ((mut shortfall, mut worst), mut price) = (self.shortfall(), 0.0);
        for _ in 0..if self.may_make_room() { MOST_GAPS } else { 0 } {
            let Some(Stranded { guests, failed, nearly }) = worst else { break };
            let need = self.draft.placement.need(&guests);
            // A guest that goes to the host that fails may only come back, so there is a second try without that host.
            let mut tries = [None, Some(failed)].into_iter().cartesian_product(nearly.iter().take(HOSTS_TRIED));
            let (paid, better) = tries.find_map(|(shunned, &(host, left))| {
                let opened = self.attempt(|search| {
                    let excluded = search.excluded.len();
                    search.excluded.extend(shunned);
                    let paid = search.clear(host, need - left, Reason::Rule(Rule::Spare));
                    search.excluded.truncate(excluded);
                    let paid = paid.ok_or(())?;
                    Some((paid, search.shortfall())).filter(|(_, (after, _))| *after < shortfall).ok_or(())
                });
                opened.ok()
            })?;
            ((shortfall, worst), price) = (better, price + paid);
        }
        (shortfall == 0).then_some(price)
    }
}
