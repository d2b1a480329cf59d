//! Packing under the priced search: a host is emptied if all its guests can leave, and the
//! [gain](crate::objective::Objective::gain) is positive. The moves may span several plans.

use super::bundle::BundleId;
use super::{Budget, Search};
use crate::constraint::{Cost, Cpu, Memory, Pace, could_suffice, require};
use crate::objective::Evacuation;
use crate::policy::HostScore;
use crate::{HostId, PowerState, Reason, Refusal, Resources, Rule, Subject, Violation};

/// A crowded host has more than this many times the average number of guests.
const CROWD: usize = 3;
/// A sleeping host takes over from another only if it costs less than this share.
const FRUGAL: f32 = 0.85;
/// While one host is emptied, this share of all may be spared its guests, since they are next.
const NEXT_IN_LINE: usize = 4;
/// Room for N+1 is sought for at most so many hosts in one plan.
const ROOM_TRIES: usize = 3;

/// A host to empty.
#[derive(Clone, Copy)]
struct Retirement {
    host: HostId,
    /// A more frugal host to wake in its place.
    successor: Option<HostId>,
    /// A person has asked, so it need not pay.
    is_asked: bool,
    may_make_room: bool,
}

fn stays_on<R: Into<Refusal>>(host: HostId) -> impl Fn(R) -> Violation {
    move |refusal| refusal.into().of(Subject::Shutdown(host))
}

impl Search<'_> {
    /// Empties the host that is most worth it or, if packing makes no pause, every such host.
    pub(super) fn pack(&mut self) {
        self.draft.packing = true;
        let worthwhile = self.worthwhile();
        for (rank, &retirement) in worthwhile.iter().enumerate() {
            let next = self.next_in_line(&worthwhile[rank..]);
            let moves = self.draft.moves;
            let is_whole = self.retire_gently(Retirement { may_make_room: rank < ROOM_TRIES, ..retirement }, &next);
            if is_whole == Some(false) || self.is_gentle() && self.draft.moves > moves {
                let pause = if is_whole == Some(true) { Pace::Pause } else { Pace::MoveBudget };
                worthwhile[rank + 1..]
                    .iter()
                    .for_each(|later| self.blockers[later.host] = Some(stays_on(later.host)(pause)));
                break;
            }
        }
        self.draft.packing = false;
    }

    fn is_gentle(&self) -> bool {
        !self.draft.placing && self.snapshot.fleet.rules.packing_pause_minutes > 0.0
    }

    /// The hosts after the first of `line` that may well follow it. If they took its guests, those would move twice.
    fn next_in_line(&self, line: &[Retirement]) -> Vec<HostId> {
        let mut staying = self.serving();
        let most = if self.draft.placing {
            0
        } else {
            staying.len().div_ceil(if self.is_gentle() { NEXT_IN_LINE } else { 1 })
        };
        let could_go = |host: &HostId| {
            staying.retain(|other| other != host);
            could_suffice(&self.draft.placement, &staying, self.draft.load_to_spare()).is_ok() && !staying.is_empty()
        };
        line.iter().map(|retirement| retirement.host).take(1 + most).take_while(could_go).skip(1).collect()
    }

    /// Empties hosts until so many are left, the hungriest first and then those that take the fewest moves.
    pub(super) fn pack_onto(&mut self, kept: usize) {
        self.draft.packing = true;
        let mut hosts = self.serving();
        hosts.retain(|&host| {
            let verdict = self.draft.placement.may_rest(host).map_err(stays_on(host)).and_then(|()| self.leavers(host));
            verdict.map_err(|blocker| self.blockers[host] = Some(blocker)).is_ok()
        });
        let rank = |&host: &HostId| {
            (
                -self.objective.hourly[host],
                self.draft.bundles_on(host).iter().map(|&bundle| self.price(bundle)).sum::<f32>(),
            )
        };
        hosts.sort_by(|a, b| rank(a).0.total_cmp(&rank(b).0).then(rank(a).1.total_cmp(&rank(b).1)));
        for (rank, &host) in hosts.iter().enumerate() {
            let Some(after_this) = self.serving().len().checked_sub(kept + 1) else { break };
            let next = &hosts[rank + 1..hosts.len().min(rank + 1 + after_this)];
            if self.retire_gently(Retirement { host, successor: None, is_asked: true, may_make_room: true }, next)
                == Some(false)
            {
                break;
            }
        }
        self.draft.packing = false;
    }

    /// The hosts that it would pay to empty: one that is under way first, then the most rewarding.
    fn worthwhile(&mut self) -> Vec<Retirement> {
        let budget = std::mem::replace(&mut self.draft.budget, usize::MAX);
        let closed = self.draft.closed();
        let mut worthwhile = Vec::new();
        for host in self.serving() {
            let is_frugal = |&other: &HostId| self.objective.hourly[other] < FRUGAL * self.objective.hourly[host];
            let successor = closed.iter().copied().find(is_frugal);
            let mut gain_with = |successor| {
                let mark = self.draft.mark();
                let retirement = Retirement { host, successor, is_asked: false, may_make_room: false };
                let gain = self.evacuate(retirement).map(|evacuation| self.objective.gain(&evacuation));
                self.draft.rewind(mark);
                gain.map(|gain| worthwhile.push((gain, retirement)))
            };
            let alone = gain_with(None);
            let replaced = successor.map(|successor| gain_with(Some(successor)));
            self.blockers[host] = alone.err().filter(|_| replaced != Some(Ok(()))).or(self.blockers[host]);
        }
        self.draft.budget = budget;
        let is_under_way = |retirement: &Retirement| self.snapshot.status.is_being_emptied(retirement.host);
        // One that has merely taken a guest in the meantime is not given up for another.
        let is_waiting = |(host, blocker): (HostId, &Option<Violation>)| {
            self.snapshot.status.is_being_emptied(host)
                && blocker.is_some_and(|blocker| blocker.rule() == Rule::Cooldown)
        };
        if self.is_gentle() && self.blockers.entries().any(is_waiting) {
            worthwhile.retain(|(_, retirement)| self.draft.placement.guests[retirement.host].is_empty());
        }
        worthwhile.sort_by(|a, b| is_under_way(&b.1).cmp(&is_under_way(&a.1)).then(b.0.total_cmp(&a.0)));
        worthwhile.into_iter().map(|(_, retirement)| retirement).collect()
    }

    /// Retires a host within the move budget, if possible without filling those that are `next`. Returns whether this
    /// plan finishes that; none if it cannot be done.
    fn retire_gently(&mut self, retirement: Retirement, next: &[HostId]) -> Option<bool> {
        let host = retirement.host;
        let moves = self.draft.moves;
        let outcome =
            self.attempt_in_parts(if self.draft.placing { Budget::Asked } else { Budget::Window }, |search| {
                let mut spared = next;
                loop {
                    search.excluded = spared.to_vec();
                    let outcome = search.attempt(|search| search.retire(retirement));
                    search.excluded.clear();
                    if outcome.is_ok() || spared.is_empty() {
                        return outcome;
                    }
                    spared = &spared[..spared.len() / 2];
                }
            });
        let cut = if self.draft.moves > moves { Pace::UnderWay } else { Pace::MoveBudget };
        self.blockers[host] = outcome.map_or_else(Some, |is_whole| (!is_whole).then(|| stays_on(host)(cut)));
        outcome.ok()
    }

    /// Empties a host and closes it, if the rest then keep N+1 and a second look confirms the gain.
    fn retire(&mut self, retirement: Retirement) -> Result<(), Violation> {
        let host = retirement.host;
        let mark = self.draft.mark();
        let before = self.draft.scores.clone();
        let mut evacuation = self.evacuate(retirement)?;
        let verdict = self.draft.may_close(host);
        self.draft.switch(host, PowerState::Asleep, Reason::Consolidation);
        if let Err(blocker) = verdict {
            let price = retirement.may_make_room.then(|| self.make_room_for_spares()).flatten();
            evacuation.moves += price.filter(|_| self.has_spares()).ok_or(blocker)?;
        }
        evacuation.change.near += self.confirm(mark, &before).map_err(stays_on(host))?;
        self.pays(retirement, &evacuation)
    }

    /// The bundles on a host, if all of them may leave it.
    pub(super) fn leavers(&self, host: HostId) -> Result<Vec<BundleId>, Violation> {
        let bundles = self.draft.bundles_on(host);
        // A guest that can never move says more than one that has just moved.
        let held = bundles.iter().filter_map(|&bundle| self.draft.may_shift(bundle).err()).min_by_key(Violation::rule);
        held.map_or(Ok(bundles), Err)
    }

    /// What can be said against emptying a host without trying it.
    pub(super) fn may_empty(&self, host: HostId) -> Result<Vec<BundleId>, Violation> {
        let draft = &self.draft;
        let placement = &self.draft.placement;
        placement.may_rest(host).map_err(stays_on(host))?;
        let others = || placement.serving().filter(|&other| other != host);
        let free: Resources = others().map(|other| placement.free(other).zip(Resources::default(), i64::max)).sum();
        if others().next().is_some() {
            Memory::fits(placement.need(&placement.guests[host]), free).map_err(stays_on(host))?;
        }
        placement.could_suffice(host, draft.load_to_spare()).map_err(stays_on(host))?;
        let bundles = self.leavers(host)?;
        if !draft.placing {
            Pace::may_pack(self.snapshot, host).map_err(stays_on(host))?;
        }
        Ok(bundles)
    }

    /// Moves every guest off a host, largest first, and stops as soon as that cannot pay.
    fn evacuate(&mut self, retirement: Retirement) -> Result<Evacuation, Violation> {
        let Retirement { host, successor, .. } = retirement;
        if let Some(successor) = successor {
            require(self.draft.placement.may_wake(successor), Cost).map_err(stays_on(host))?;
            self.draft.switch(successor, PowerState::On, Reason::Frugality);
        }
        let bundles = self.may_empty(host)?;
        let mut evacuation = Evacuation {
            saving: self.objective.hourly[host] - successor.map_or(0.0, |successor| self.objective.hourly[successor]),
            moves: bundles.iter().map(|&bundle| self.price(bundle)).sum(),
            change: HostScore::default(),
            may_last: self.may_last(host),
        };
        evacuation.change.add_change(self.draft.scores[host], HostScore::default());
        self.excluded.push(host);
        let moved = self.draft.by_size(bundles).into_iter().try_for_each(|bundle| {
            let target = self.target(bundle).or_else(|refusal| {
                let (target, price) = self.make_room_for(bundle).ok_or(refusal)?;
                evacuation.moves += price;
                Ok(target)
            })?;
            evacuation.change.add_change(self.draft.scores[target.host], target.score);
            self.pays(retirement, &evacuation)?;
            self.draft.shift(bundle, target.host, Reason::Consolidation);
            Ok(())
        });
        self.excluded.pop();
        moved.map(|()| evacuation)
    }

    fn pays(&self, retirement: Retirement, evacuation: &Evacuation) -> Result<(), Violation> {
        if retirement.is_asked || self.objective.gain(evacuation) > 0.0 {
            return Ok(());
        }
        let without_peaks = self.objective.gain(&Evacuation { change: HostScore::default(), ..*evacuation });
        Err(if without_peaks > 0.0 { stays_on(retirement.host)(Cpu::Peaks) } else { stays_on(retirement.host)(Cost) })
    }

    /// Whether emptying a host may count on the longest span. Where load comes and goes, the host that gathers the idle
    /// guests may not: one with a few busy guests will give the same saving for fewer moves, once they calm down.
    fn may_last(&self, host: HostId) -> bool {
        let draft = &self.draft;
        let placement = &self.draft.placement;
        let guests: usize = placement.serving().map(|host| placement.guests[host].len()).sum();
        let is_crowded = placement.guests[host].len() * placement.serving().count() > CROWD * guests;
        !is_crowded || draft.placing || placement.serving().all(|host| draft.scores[host].unrelieved[0] == 0.0)
    }
}
