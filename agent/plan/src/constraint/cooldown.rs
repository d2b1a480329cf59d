//! A guest that has just moved stays put, and a host that has just woken stays on, unless a person asks otherwise.
//! A guest may leave a saturated host all the same, but only once in a cool-down, so that it is not passed around.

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

/// By what was measured, and by no forecast.
fn is_saturated(at: &Placement<'_>, host: HostId) -> bool {
    let snapshot = at.snapshot;
    let load: f64 = snapshot.residents[host].iter().map(|&guest| f64::from(snapshot.outlook.present(guest))).sum();
    snapshot.status.hosts[host].saturated || load / 1000.0 >= snapshot.cores[host]
}

impl Constraint for Cooldown {
    const NAME: &'static str = "cool-down";
    const BINDS: Binds = Binds::Never;

    fn may_leave(at: &Placement<'_>, guest: GuestId, host: HostId) -> Result<(), Self> {
        let cannot_wait =
            at.is_draining(host) || at.snapshot.status.hosts[host].memory_free_gib.is_some_and(|free| free < 0.0);
        let status = &at.snapshot.status.guests[guest];
        let may_flee = || is_over(at, status.moved_before) && is_saturated(at, host);
        require(is_over(at, status.moved) || cannot_wait || may_flee(), Self)
    }

    fn may_rest(at: &Placement<'_>, host: HostId) -> Result<(), Self> {
        require(is_over(at, at.snapshot.status.hosts[host].woken), Self)
    }

    fn explain(self, _: &Snapshot<'_>, subject: Subject) -> String {
        format!("it has just {} (cool-down)", if subject.guest().is_some() { "moved" } else { "woken" })
    }
}
