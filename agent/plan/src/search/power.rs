//! Which hosts must be on. A host that the draft has closed is switched off only if it is still closed at the end.

use super::{Budget, Search};
use crate::constraint::{Spare, all_suffice};
use crate::policy::Algorithm;
use crate::{Goal, HostId, PowerState, Reason, Refusal, Rule, Subject};

impl Search<'_> {
    /// Closes each empty host that the rules can do without, so that using it again has to pay like any wake.
    pub(super) fn close_empty_hosts(&mut self) {
        if let Algorithm::Balance(_) = self.snapshot.settings.policy.algorithm() {
            return;
        }
        let mut empty = self.serving();
        let hourly = &self.objective.hourly;
        empty.retain(|&host| self.draft.placement.guests[host].is_empty());
        empty.sort_by(|&a, &b| hourly[b].total_cmp(&hourly[a]).then(b.cmp(&a)));
        for host in empty {
            match self.draft.may_close(host) {
                Ok(()) => self.draft.switch(host, PowerState::Asleep, Reason::Consolidation),
                Err(blocker) => self.blockers[host] = Some(blocker),
            }
        }
    }

    /// Opens the hosts that are always on, then others until the rules have enough. Where only a gap is lacking for
    /// N+1, a few moves come before another host, except in maintenance, which would only take them back.
    pub(super) fn open_required_hosts(&mut self) {
        for host in self.draft.closed().into_iter().filter(|&host| self.snapshot.fleet.hosts[host].always_on) {
            self.draft.switch(host, PowerState::On, Reason::Rule(Rule::Duty));
        }
        loop {
            let hosts = self.serving();
            let placement = &self.draft.placement;
            let refusals: Vec<Refusal> = all_suffice(placement, &hosts, self.draft.load).collect();
            let lacks_a_gap = matches!(refusals[..], [Refusal::Spare(Spare::Room { .. })])
                && crate::constraint::could_suffice(placement, &hosts, self.draft.load).is_ok();
            if lacks_a_gap
                && self.snapshot.status.goal != Goal::Maintain
                && self.attempt_in_parts(Budget::Needed, |search| search.make_room_for_spares().map(drop).ok_or(()))
                    == Ok(true)
            {
                return;
            }
            let helper = refusals.into_iter().find_map(|refusal| {
                Some((self.draft.closed().into_iter().find(|&host| self.helps(host, refusal))?, refusal))
            });
            let Some((host, refusal)) = helper else { return };
            self.draft.switch(host, PowerState::On, Reason::Rule(refusal.rule()));
            self.blockers[host] = Some(refusal.of(Subject::Shutdown(host)));
        }
    }

    /// Whether opening a closed host would do anything against a refusal.
    fn helps(&mut self, host: HostId, refusal: Refusal) -> bool {
        match refusal {
            Refusal::Quorum(_) => {
                self.snapshot.status.voters.iter().any(|voter| voter.host == Some(host) && voter.votes > 0)
            }
            Refusal::Spare(Spare::Room { .. }) if self.draft.placement.could_suffice(host, self.draft.load).is_ok() => {
                let mark = self.draft.mark();
                let before = self.shortfall().0;
                self.draft.switch(host, PowerState::On, Reason::Rule(Rule::Spare));
                let after = self.shortfall().0;
                self.draft.rewind(mark);
                // With several spares, the host itself may be among those that fail.
                after < before || self.snapshot.fleet.spare_hosts > 1
            }
            _ => true,
        }
    }
}
