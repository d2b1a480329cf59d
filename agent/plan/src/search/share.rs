//! Moves that only make the cluster sounder: parting guests that should stay apart, giving a spare host its share, and
//! evening out memory. They need the packing window, wake no host, and keep N+1.

use super::Search;
use super::bundle::BundleId;
use crate::constraint::{Constraint, LeastHosts, Pace, Spare, require};
use crate::snapshot::UNLIMITED;
use crate::{GuestId, HostId, Reason, Rule};

/// A move that closes less of a host than this is not worth making.
const LEAST_CLOSED: f32 = 0.01;
/// Evening out memory may add this share of a move's price to its target's cost.
const EVENING_COST: f32 = 0.25;
/// A host that was woken for a peak gets this long to fall asleep again, before it is given a share.
const SETTLING_MINUTES: f64 = 6.0 * 60.0;
/// A spare with less than this much of the average share is as good as empty.
const NEARLY_EMPTY: f32 = 0.25;
/// It is filled to this much of the average, which a few large guests reach.
const FILLED: f32 = 0.6;
/// A host that is less full than this has nothing to gain from sharing.
const WORTH_SHARING: f32 = 1.0 / 3.0;
/// Two hosts are far apart if their shares of memory in use differ by this much,
const FAR_APART: f32 = 0.4;
/// or by the first of these while the fuller is above the second.
const APART_AND_FULL: (f32, f32) = (0.25, 0.8);
/// They are brought this close, so that it takes much to part them again.
const CLOSE: f32 = 0.2;

impl Search<'_> {
    /// The shares of a host's cores and of its memory that these guests take now.
    pub(super) fn shares(&self, guests: &[GuestId], host: HostId) -> [f32; 2] {
        let offered = self.snapshot.offers[host].peak;
        let memory = if offered < UNLIMITED {
            self.draft.placement.need(guests).peak as f32 / offered.max(1) as f32
        } else {
            0.0
        };
        [self.draft.present(guests) as f32 / self.draft.capacity(host) as f32, memory]
    }

    /// How full a host is, in whichever it has less of.
    pub(super) fn share(&self, host: HostId) -> f32 {
        let [cpu, memory] = self.shares(&self.draft.placement.guests[host], host);
        cpu.max(memory)
    }

    /// Makes a move of choice, if everything allows it.
    pub(super) fn choose(&mut self, bundle: BundleId, to: HostId, reason: Reason) -> bool {
        if !self.may_choose || self.draft.may_shift(bundle).is_err() || self.draft.entry(to, bundle).is_err() {
            return false;
        }
        let mark = self.draft.mark();
        let before = self.draft.scores.clone();
        let had_spares = self.has_spares();
        let moved = self.attempt(|search| {
            search.draft.shift(bundle, to, reason);
            let is_sound =
                search.is_within(super::Budget::Window, search.draft.budget) && (!had_spares || search.has_spares());
            require(is_sound && search.confirm(mark, &before).is_ok(), ())
        });
        moved.is_ok()
    }

    /// Parts the guests of each soft group, as far as the hosts that are on allow.
    pub(super) fn part_soft_rivals(&mut self) {
        let wishes = self.snapshot.fleet.apart.iter().filter(|group| group.soft).flat_map(|group| &group.members);
        let mut bundles: Vec<BundleId> = wishes.filter_map(|&guest| self.draft.bundle_of[guest]).collect();
        bundles.sort_by(|&a, &b| self.price(a).total_cmp(&self.price(b)));
        for bundle in bundles {
            let Some(rivals) = self.draft.host_of(bundle).map(|home| self.rivals(bundle, home)) else { continue };
            let mut hosts: Vec<HostId> = self
                .candidates(bundle)
                .filter(|&host| self.rivals(bundle, host) < rivals && !self.snapshot.status.is_being_emptied(host))
                .collect();
            hosts.sort_by_key(|&host| (self.rivals(bundle, host), self.share(host).to_bits()));
            hosts.into_iter().find(|&host| self.choose(bundle, host, Reason::Rule(Rule::AntiAffinity)));
        }
    }

    /// Gives a host that stays on only as the spare a share of the guests, so that a failure takes fewer with it.
    pub(super) fn fill_the_spare(&mut self) {
        let hosts = self.serving();
        let mean = hosts.iter().map(|&host| self.share(host)).sum::<f32>() / hosts.len() as f32;
        let is_idle_spare = |&host: &HostId| {
            let placement = &self.draft.placement;
            let status = self.snapshot.status;
            let others: Vec<HostId> = hosts.iter().copied().filter(|&other| other != host).collect();
            self.share(host) < NEARLY_EMPTY * mean
                && !status.is_within(status.hosts[host].woken, SETTLING_MINUTES)
                && status.hosts[host].power == crate::PowerState::On
                && Pace::may_pack(self.snapshot, host).is_ok()
                && !status.is_being_emptied(host)
                && (LeastHosts::could_suffice(placement, &others, 0.0).is_err()
                    || Spare::could_suffice(placement, &others, self.draft.load)
                        .and_then(|()| Spare::suffice(placement, &others))
                        .is_err())
        };
        let Some(spare) = hosts.iter().copied().filter(|_| self.draft.moves == 0).find(is_idle_spare) else { return };
        while self.share(spare) < FILLED * mean {
            let mut donors: Vec<HostId> =
                hosts.iter().copied().filter(|&host| self.share(host) > mean.max(WORTH_SHARING)).collect();
            donors.sort_by_key(|&host| std::cmp::Reverse(self.share(host).to_bits()));
            if !donors.into_iter().any(|donor| self.even_out(donor, spare, None)) {
                return;
            }
        }
    }

    /// Evens out memory once two hosts are far apart. Only a host that packing would never empty is given guests, and
    /// only while relief would find nothing to take back.
    pub(super) fn even_out_memory(&mut self) {
        let hosts = self.serving();
        let status = self.snapshot.status;
        let stays_on = |&host: &HostId| {
            let has_duty = status.hosts[host].duty.as_ref().is_some_and(|duty| duty.is_lasting());
            (has_duty || self.snapshot.fleet.hosts[host].always_on) && !status.is_being_emptied(host)
        };
        let mut takers: Vec<HostId> = hosts.iter().copied().filter(stays_on).collect();
        takers.retain(|&host| self.snapshot.offers[host].peak < UNLIMITED);
        if self.draft.moves > 0 || !self.may_choose {
            return;
        }
        let (mut donors, mut has_begun) = (hosts, false);
        loop {
            let memory = |host: HostId| self.shares(&self.draft.placement.guests[host], host)[1];
            let fullest = donors.iter().copied().max_by_key(|&host| memory(host).to_bits());
            let Some((from, most)) = fullest.map(|host| (host, memory(host))) else { return };
            let is_apart = |gap: f32| match has_begun {
                true => gap > CLOSE,
                false => gap > FAR_APART || gap > APART_AND_FULL.0 && most > APART_AND_FULL.1,
            };
            let mut emptier: Vec<HostId> =
                takers.iter().copied().filter(|&host| is_apart(most - memory(host))).collect();
            emptier.sort_by_key(|&host| memory(host).to_bits());
            let is_evened = emptier.into_iter().any(|to| {
                let before = self.draft.scores[to].cost();
                let price = self.snapshot.settings.prices.moving;
                let moved = self.attempt(|search| {
                    require(
                        search.even_out(from, to, Some(1))
                            && search.draft.scores[to].cost() - before < price * EVENING_COST,
                        (),
                    )
                });
                moved.is_ok()
            });
            has_begun |= is_evened;
            donors.retain(|&host| is_evened || host != from);
        }
    }

    /// Moves the one guest that brings two hosts closest together, in one resource or in whichever each has less of.
    pub(super) fn even_out(&mut self, from: HostId, to: HostId, resource: Option<usize>) -> bool {
        let level = |shares: [f32; 2]| resource.map_or(shares[0].max(shares[1]), |resource| shares[resource]);
        let [source, target] = [from, to].map(|host| self.shares(&self.draft.placement.guests[host], host));
        let gap_after = |bundle: BundleId| {
            let [lost, gained] = [from, to].map(|host| self.shares(self.draft.guests(bundle), host));
            (level([source[0] - lost[0], source[1] - lost[1]]) - level([target[0] + gained[0], target[1] + gained[1]]))
                .abs()
        };
        let mut gaps: Vec<(f32, BundleId)> =
            self.draft.bundles_on(from).into_iter().map(|bundle| (gap_after(bundle), bundle)).collect();
        gaps.retain(|&(gap, _)| gap < level(source) - level(target) - LEAST_CLOSED);
        gaps.sort_by(|a, b| a.0.total_cmp(&b.0));
        gaps.into_iter().any(|(_, bundle)| self.choose(bundle, to, Reason::Sharing))
    }
}
