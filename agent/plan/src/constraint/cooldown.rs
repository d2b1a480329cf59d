//! A guest that has just moved stays put, and a host that has just woken stays on, unless a person asks otherwise.

use super::{Binds, Constraint, Subject, require};
use crate::{Goal, GuestId, HostId, Placement, Snapshot};

/// It is too soon.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cooldown;

fn is_over(at: &Placement<'_>, since: Option<jiff::Timestamp>) -> bool {
    let status = at.snapshot.status;
    !status.is_within(since, at.fleet.rules.cooldown_minutes)
        || matches!(status.goal, Goal::Keep(_) | Goal::Maintain | Goal::Confirm)
}

impl Constraint for Cooldown {
    const NAME: &'static str = "cool-down";
    const BINDS: Binds = Binds::Never;

    fn may_leave(at: &Placement<'_>, guest: GuestId, host: HostId) -> Result<(), Self> {
        let cannot_wait =
            at.is_draining(host) || at.snapshot.status.hosts[host].memory_free_gib.is_some_and(|free| free < 0.0);
        require(is_over(at, at.snapshot.status.guests[guest].moved) || cannot_wait, Self)
    }

    fn may_rest(at: &Placement<'_>, host: HostId) -> Result<(), Self> {
        require(is_over(at, at.snapshot.status.hosts[host].woken), Self)
    }

    fn explain(self, _: &Snapshot<'_>, subject: Subject) -> String {
        format!("it has just {} (cool-down)", if subject.guest().is_some() { "moved" } else { "woken" })
    }
}
