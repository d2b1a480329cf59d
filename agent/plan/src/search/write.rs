//! Turns the search's journal into a plan: wakes first, since hosts boot side by side; then each move with its
//! figures; and sleeps last, so that a failed move leaves every host on.

use super::Search;
use super::draft::{Draft, Entry, Mark, Shift};
use crate::constraint::{Cpu, Pace, Ready, exempt};
use crate::{Change, GuestId, HostId, Move, PerHost, Plan, PowerState, Refusal, Step, Subject, Violation};

impl Search<'_> {
    pub(super) fn into_plan(mut self) -> Plan {
        let mut overloaded: Vec<HostId> = self.draft.placement.running().collect();
        overloaded.retain(|&host| self.is_overloaded(host));
        let overloaded = overloaded.into_iter().map(|host| (host, self.why_overloaded(host))).collect();

        let wanted = self.draft.placement.power.clone();
        let journal = self.draft.rewind(Mark(0));
        let draft = &mut self.draft;
        let mut steps = Vec::new();
        let mut idle = Vec::new();
        let risks_before: PerHost<Option<f32>> = wanted.ids().map(|host| draft.risk(host)).collect();
        for &entry in &journal {
            if let Entry::Switch { host, reason, .. } = entry
                && wanted[host] == PowerState::On
                && draft.placement.may_wake(host)
            {
                draft.placement.power[host] = PowerState::On;
                steps.push(Step::Wake { host, reason });
            }
        }
        for entry in journal {
            if let Entry::Shift(shift) = entry {
                draft.write(shift, &mut steps);
            }
        }
        let is_closed = |&host: &HostId| {
            wanted[host] == PowerState::Asleep && self.snapshot.status.hosts[host].power == PowerState::On
        };
        for host in wanted.ids().filter(is_closed) {
            let now =
                Pace::may_switch_off(self.snapshot).map_err(|pace| Refusal::from(pace).of(Subject::Shutdown(host)));
            self.blockers[host] = now.and_then(|()| draft.placement.check(&Step::Sleep { host })).err();
            if self.blockers[host].is_none() {
                draft.placement.power[host] = PowerState::Asleep;
                steps.push(Step::Sleep { host });
            }
            idle.extend(now.is_err().then_some(host));
        }

        let placement = &draft.placement;
        let too_much_ready =
            |host| Some(Refusal::from(Ready::is_within(placement, host).err()?).of(Subject::Host(host)));
        let stays = |(host, blocker): (HostId, &Option<Violation>)| {
            Some((host, blocker.filter(|_| placement.power[host] != PowerState::Asleep)?))
        };
        Plan {
            steps,
            risks: wanted.ids().map(|host| Change { before: risks_before[host], after: draft.risk(host) }).collect(),
            blockers: self.blockers.entries().filter_map(stays).collect(),
            unmet: placement
                .broken(draft.load)
                .into_iter()
                .chain(self.homeless)
                .chain(placement.serving().filter_map(too_much_ready))
                .collect(),
            obstacles: self
                .obstacles
                .into_iter()
                .filter(|why| why.subject.guest().is_some_and(|guest| placement.misplaced(guest).is_some()))
                .collect(),
            left_behind: self.left_behind,
            overloaded,
            idle,
            exempt: exempt(placement),
        }
    }

    /// What holds the busiest guest of a host that stays above the limit.
    fn why_overloaded(&self, host: HostId) -> Violation {
        let draft = &self.draft;
        let Some(busiest) =
            draft.bundles_on(host).into_iter().max_by_key(|&bundle| draft.present(draft.guests(bundle)))
        else {
            return Refusal::from(Cpu::Limit).of(Subject::Host(host));
        };
        let now = Pace::may_relieve(self.snapshot).map_err(|pace| draft.holds(busiest, pace));
        let verdict = now.and_then(|()| draft.may_shift(busiest)).and_then(|()| self.target(busiest));
        verdict.err().unwrap_or(draft.holds(busiest, Cpu::NotEnough))
    }
}

impl Draft<'_> {
    fn risk(&self, host: HostId) -> Option<f32> {
        self.snapshot.stated_risk(host, &self.placement.guests[host], |extra| self.level(host, extra))
    }

    /// Makes a shift again, guest by guest, and notes each step.
    fn write(&mut self, Shift { bundle, from, to, reason }: Shift, steps: &mut Vec<Step>) {
        for guest in self.guests(bundle).to_vec() {
            let figures = |draft: &Self| from.map(|from| [draft.risk(from), draft.risk(to), draft.ready_of(guest)]);
            let before = figures(self);
            self.put(guest, Some(to));
            from.into_iter().chain([to]).for_each(|host| self.rescore(host));
            steps.push(match (from, before, figures(self)) {
                (Some(from), Some(before), Some(after)) => {
                    let [from_risk, to_risk, ready] =
                        std::array::from_fn(|figure| Change { before: before[figure], after: after[figure] });
                    Step::Move(Move { guest, from, to, reason, from_risk, to_risk, ready })
                }
                _ => Step::Place { guest, host: to },
            });
        }
    }

    /// A guest's predicted Ready where it is, at the present load.
    fn ready_of(&self, guest: GuestId) -> Option<f32> {
        let host = self.placement.host_of(guest)?;
        let fleet = self.snapshot.fleet;
        let cores = |guests: &[GuestId]| self.present(guests) as f32 / 1000.0;
        let curve = self.outlook.ready.curve(fleet.hosts[host].cores)?;
        curve
            .ready(fleet.guests[guest].vcpus, cores(&[guest]), cores(&self.placement.guests[host]))
            .map(|ready| ready.get())
    }
}
