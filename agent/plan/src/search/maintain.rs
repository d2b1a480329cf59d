//! The moves of maintenance: off a host, and back again.

use plimsoll_site::Maintenance;

use super::bundle::BundleId;
use super::{Budget, Search};
use crate::constraint::{Pace, require};
use crate::{HostId, Reason, Refusal, Subject, Violation};

impl Search<'_> {
    /// Moves all that can move off each host in maintenance. One that only this plan would put there is emptied or left.
    pub(super) fn empty_hosts_in_maintenance(&mut self) {
        for (host, status) in self.snapshot.status.hosts.entries().filter(|(_, status)| status.is_draining()) {
            let (mut held, mut left) = (None, Vec::new());
            let emptied = self.attempt_in_parts(Budget::Asked, |search| {
                held = search.leavers(host).err();
                let statuses = &search.snapshot.status.guests;
                let mut bundles = search.draft.by_size(search.draft.bundles_on(host));
                bundles
                    .sort_by_key(|&bundle| search.draft.guests(bundle).iter().all(|&it| statuses[it].is_dispensable));
                for bundle in bundles {
                    left.extend(search.rehouse(bundle, Reason::Maintenance).err().map(|why| (bundle, why)));
                }
                require(left.is_empty() || status.maintenance != Some(Maintenance::Drain), ())
            });
            let is_put_off =
                (emptied == Ok(false)).then_some(Refusal::from(Pace::UnderWay).of(Subject::Shutdown(host)));
            self.blockers[host] = held.or(left.first().map(|&(_, why)| why)).or(is_put_off);
            self.leave_behind(left);
        }
    }

    /// Brings each guest to its home, as far as the rules and the load allow. One move may make room for the next.
    pub(super) fn bring_guests_home(&mut self) {
        let status = self.snapshot.status;
        let errand = |bundle: BundleId| {
            let home = self.draft.guests(bundle).iter().find_map(|&guest| status.guests[guest].home)?;
            (self.draft.host_of(bundle)? != home).then_some((bundle, home))
        };
        let mut away = Vec::from_iter(self.draft.bundles.ids().filter_map(errand));
        let mut left = Vec::new();
        let _: Result<bool, ()> = self.attempt_in_parts(Budget::Asked, |search| {
            loop {
                left.clear();
                let before = away.len();
                away.retain(|&(bundle, home)| {
                    search.go_home(bundle, home).map_err(|why| left.push((bundle, why))).is_err()
                });
                if away.len() == before {
                    return Ok(());
                }
            }
        });
        self.leave_behind(left);
    }

    fn go_home(&mut self, bundle: BundleId, home: HostId) -> Result<(), Violation> {
        self.draft.may_shift(bundle)?;
        let arrival = Subject::Arrival(self.draft.guests(bundle)[0], home);
        self.draft.entry(home, bundle).map_err(|refusal| refusal.of(arrival))?;
        self.draft.shift(bundle, home, Reason::Return);
        Ok(())
    }

    fn leave_behind(&mut self, bundles: Vec<(BundleId, Violation)>) {
        for (bundle, why) in bundles {
            self.left_behind.extend(self.draft.guests(bundle).iter().map(|&guest| (guest, why)));
        }
    }
}
